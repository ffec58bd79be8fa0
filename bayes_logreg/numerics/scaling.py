"""Put the design's columns on a common scale, and keep the one map back to the user's units.

Columns are centred at a median and divided by a median deviation. A mean and standard
deviation would let one huge outlier squash every other row into rounding error.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_logreg.numerics.blocks import Array, map_blocks

SAMPLE_ROWS = 400


@dataclass(frozen=True)
class Scaling:
    """working column = (user's column - centre) / scale. Every array has one entry per column."""

    intercept: bool
    centre: Array
    scale: Array
    mean: Array  # of the working columns, a row counting once per trial
    lowest: Array  # of the working columns
    highest: Array
    unit: Array  # in the user's units: the range of a two-valued column, else two SDs

    @classmethod
    def as_it_is(cls, design: Array, intercept: bool) -> "Scaling":
        """For a design that was made from a working one, and has no other units."""
        zeros, ones = np.zeros(design.shape[1]), np.ones(design.shape[1])
        return cls(
            intercept,
            zeros,
            ones,
            design.mean(axis=0),
            design.min(axis=0),
            design.max(axis=0),
            ones,
        )

    @cached_property
    def to_user(self) -> Array:
        """(terms, terms): user's coefficients = to_user @ working coefficients."""
        matrix = np.diag(1 / self.scale)
        matrix[0] -= self.intercept * self.centre / self.scale
        return matrix

    @property
    def constant(self) -> Array:
        """Which columns, other than the intercept, never vary."""
        return (self.lowest == self.highest) & (np.arange(len(self.scale)) >= self.intercept)

    @property
    def two_valued(self) -> Array:
        return self.unit == (self.highest - self.lowest) * self.scale

    def apply(self, columns: Array) -> Array:
        """Turn rows of the user's design, intercept included, into working rows."""
        return (columns - self.centre) / self.scale


def spread_out_rows(rows: int, wanted: int) -> Array:
    """Positions of about `wanted` rows from all over a table, in step with no pattern in it."""
    if rows <= wanted:
        return np.arange(rows)
    golden_ratio = (1 + 5**0.5) / 2
    strata = np.arange(wanted)
    chosen = ((strata + strata * golden_ratio % 1) * (rows / wanted)).astype(np.intp)
    return chosen[np.diff(chosen, prepend=-1) > 0]


def _typical_size(deviations: Array) -> Array:
    """The median of the non-zero absolute values along the last axis; zero where there are none."""
    ordered = np.sort(np.abs(deviations))
    middle = (ordered.shape[1] - 1 + (ordered == 0).sum(axis=1)) // 2
    return ordered[np.arange(len(ordered)), middle]


def standardise(
    columns: Array, trials: Array, intercept: bool, out: Array | None = None, centred: bool = False
) -> tuple[Array, Scaling]:
    """Return the working design and its scaling.

    `columns` is (rows, slopes), without the intercept. `out` is a column-major
    (rows, terms) array to fill; `columns` may be a view of it. Columns are centred if there is
    an intercept, or if the model is such that they may be `centred` without one.
    """
    rows, slopes = columns.shape
    design = np.empty((rows, slopes + intercept), order="F") if out is None else out
    working = design[:, int(intercept) :]

    sample = columns[spread_out_rows(rows, SAMPLE_ROWS)].T.astype(float, order="C")
    sample.sort()
    centre = sample[:, (sample.shape[1] - 1) // 2] * (intercept or centred)
    deviations = sample - centre[:, None]
    scale = _typical_size(deviations)
    for j in np.flatnonzero(np.count_nonzero(deviations, axis=1) < 3):  # too rare for the sample
        unusual = columns[columns[:, j] != centre[j], j] - centre[j]
        scale[j] = _typical_size(unusual[None])[0] if len(unusual) else 1

    def fill(block: slice) -> Array:
        part, weights = working[block].T, trials[block]
        np.subtract(columns[block].T, centre[:, None], out=part)
        part *= 1 / scale[:, None]
        design[block, : int(intercept)] = 1
        squares = np.square(part) @ weights
        return np.array([part @ weights, squares, part.min(axis=1), part.max(axis=1)])

    sums, squares, lows, highs = np.stack(list(map_blocks(fill, rows, slopes + 1)), axis=1)
    lowest, highest, total = lows.min(axis=0), highs.max(axis=0), trials.sum()
    mean = sums.sum(axis=0) / total
    degrees = total - 1 if total >= 2 else total / 2  # fractional weights can sum to less than 2
    unit = 2 * np.sqrt(np.maximum(squares.sum(axis=0) - total * mean**2, 0) / degrees)
    for j in np.flatnonzero((sample[:, 1:] != sample[:, :-1]).sum(axis=1) < 2):
        if np.all((working[:, j] == lowest[j]) | (working[:, j] == highest[j])):
            unit[j] = highest[j] - lowest[j] or 1

    def with_intercept(first: float, rest: Array) -> Array:
        return np.concatenate([[first] * intercept, rest])

    return design, Scaling(
        intercept,
        centre=with_intercept(0, centre),
        scale=with_intercept(1, scale),
        mean=with_intercept(1, mean),
        lowest=with_intercept(1, lowest),
        highest=with_intercept(1, highest),
        unit=with_intercept(1, unit * scale),
    )
