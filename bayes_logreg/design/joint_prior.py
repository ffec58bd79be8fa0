"""Put each stated prior on the coefficients that it is meant for, and join them.

A prior in a column's own units is on that coefficient as named. All others are on the standard
coding. There is always exactly one standard coefficient for each of the user's.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayes_logreg.design.coding import Coding, Part
from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.priors.joint import Meaning, Priors, Statement
from bayes_logreg.priors.normal import DEFAULT
from bayes_logreg.priors.prior import LocallyScaled, Prior

TOLERANCE = 1e-9


@dataclass
class _Piece:
    """A prior on `matrix @ working coefficients + shift`, centred at `prior.mu * direction`."""

    position: int  # among the design's columns, for the order of listing
    term: str
    meaning: Meaning
    prior: Prior
    unit: float
    matrix: Array
    direction: Array
    shift: float = 0.0
    crossed: bool = False

    def along(self, axes: Array) -> "_Piece":
        """The same prior on some orthonormal combinations of its rows."""
        return replace(self, matrix=axes.T @ self.matrix, direction=self.direction @ axes)


def _stack(pieces: Sequence[_Piece], mixing: Array) -> Priors:
    sizes, statements, start = [len(piece.matrix) for piece in pieces], [], 0
    for piece, size in zip(pieces, sizes, strict=True):
        rows = tuple(range(start, start := start + size))
        statements.append(
            Statement(
                piece.term, piece.meaning, piece.prior, float(piece.unit), rows, piece.crossed
            )
        )
    numbers = [(piece.shift, piece.prior.mu, piece.prior.sigma) for piece in pieces]
    shift, mu, sigma = np.repeat(np.array(numbers, dtype=float), sizes, axis=0).T
    direction = np.concatenate([piece.direction for piece in pieces])
    matrix = np.concatenate([piece.matrix for piece in pieces])
    return Priors(tuple(statements), matrix, shift, mu * direction, sigma, mixing)


def _fill(pieces: list[_Piece], candidates: list[_Piece], units: Array) -> list[_Piece]:
    """Add what each candidate says beyond the pieces so far, and return what it repeats."""
    known = np.concatenate([np.empty((0, len(units))), *(piece.matrix for piece in pieces)])
    free, repeats = np.linalg.qr(unit_rows(known).T, mode="complete")[0][:, len(known) :], []
    for piece in candidates:
        left, sizes, right = np.linalg.svd(piece.matrix @ free)
        rank = np.count_nonzero(sizes > TOLERANCE * np.linalg.norm(piece.matrix))
        if rank == len(piece.matrix):
            pieces.append(piece)
        else:
            pieces += [piece.along(left[:, :rank])] if rank else []
            repeats.append(piece.along(left[:, rank:]))
        free = free @ right[rank:].T
    if free.size:  # two columns are one function, and their shares of it change no prediction
        shares = linalg.orth(units[:, None] * free).T * units
        pieces.append(
            _Piece(len(units), "", "aliased", DEFAULT, 1.0, shares, np.zeros(len(shares)))
        )
    return repeats


def _absorb(priors: Priors, repeat: _Piece) -> Priors:
    """Multiply in a Gaussian prior on a combination of standard coefficients that have one."""
    prior = repeat.prior
    slopes = repeat.matrix @ priors.inverse * priors.scale / prior.sigma
    touched = np.abs(slopes).max(axis=0) > TOLERANCE
    alike = priors.marked(
        lambda s: s.prior.autoscale and (s.prior.name, s.prior.spread) == (prior.name, prior.spread)
    )
    if not prior.gaussian or isinstance(prior, LocallyScaled) or (touched & ~alike).any():
        return priors  # the stated priors have the last word
    at_centre = repeat.matrix @ priors.inverse @ (priors.location - priors.shift)
    gap = (at_centre + repeat.shift - prior.mu * repeat.direction) / prior.sigma
    slopes, scale = slopes[:, touched], priors.scale[touched]
    _, sizes, axes = np.linalg.svd(slopes, full_matrices=False)
    root = np.eye(len(scale)) + (axes.T * (np.sqrt(1 + sizes**2) - 1)) @ axes
    change = scale[:, None] * root / scale
    matrix, shift, location = priors.matrix.copy(), priors.shift.copy(), priors.location[touched]
    matrix[touched] = change @ matrix[touched]
    shift[touched] = location + change @ (shift[touched] - location)
    shift[touched] += scale * np.linalg.solve(root, gap @ slopes)
    return replace(priors, matrix=matrix, shift=shift)


@single_threaded_blas
def joint_prior(
    coding: Coding, stated: Sequence[Prior], slopes: Array, mean_offset: float, mixing: Array
) -> Priors:
    """The joint prior from one stated prior for each design column."""
    if len({prior for prior in stated if prior.spread}) > 1:
        raise InputError(
            "The slopes share one learned scale; give them the same LearnedScale or Horseshoe."
        )
    scaling, names = coding.scaling, [column.name for column in coding.encoder.columns]
    per_unit, one = np.diag(1 / scaling.scale), np.ones(1)

    def by_itself(j: int, unit: float) -> _Piece:
        unit = unit if stated[j].autoscale else 1.0
        meaning: Meaning = "named" if slopes[j] else "level"
        return _Piece(j, names[j], meaning, stated[j], unit, unit * per_unit[j : j + 1], one)

    def whole(part: Part, prior: Prior) -> _Piece:
        matrix = part.matrix(len(names)) / scaling.scale
        position = min(part.own or part.by_column)
        crossed = any(set(part.axes) < set(other.axes) for other in parts)
        numbers = part.unit, matrix, part.direction
        return _Piece(position, part.term, part.meaning, prior, *numbers, crossed=crossed)

    level = stated[0] if scaling.intercept else DEFAULT
    mean = _Piece(-1, "Intercept", "intercept", level, 1.0, scaling.mean[None], one)
    if level.autoscale:
        mean.meaning, mean.shift = "mean", mean_offset
    plain, parts = coding.parts()
    pieces = [mean] * scaling.intercept + [by_itself(j, scaling.unit[j]) for j in plain]

    # A part with no columns of its own, or too few, is added only as far as it says something new.
    candidates = []
    for part in sorted(parts, key=lambda part: (not part.own, -len(part.axes))):
        scaled = Counter(stated[j] for j in part.own or part.by_column if stated[j].autoscale)
        prior = scaled.most_common(1)[0][0] if scaled else None
        apart = [j for j in part.own if stated[j] != prior]
        pieces += [by_itself(j, float(np.linalg.norm(part.by_column[j]))) for j in apart]
        if prior is None:
            continue
        piece, own = whole(part, prior), [j for j in part.own if j not in apart]
        if apart:
            piece = piece.along(linalg.null_space(piece.matrix[:, apart].T))
        size = len(piece.matrix)
        if own and size == len(own) and not any(a.meaning == "bends" for a in part.axes):
            pieces.append(piece)
        elif size:
            candidates.append(piece)

    candidates += (
        [] if scaling.intercept or coding.in_sets else [replace(mean, term="mean log odds")]
    )
    complete = not candidates and sum(len(piece.matrix) for piece in pieces) == len(names)
    repeats = [] if complete else _fill(pieces, candidates, scaling.unit / scaling.scale)
    terms, trials = Counter(piece.prior for piece in pieces), float(coding.trials.sum())
    for piece in pieces:
        piece.prior = piece.prior.sized(terms[piece.prior], trials)
    priors = _stack(sorted(pieces, key=lambda p: (p.position, p.meaning == "bends")), mixing)
    for repeat in repeats:
        priors = _absorb(priors, repeat)
    return priors
