"""How good are some predictions? Validation and the leave-one-out checks both ask here.

Each measure comes with every observation's influence on it (Hampel, 1974). Influences add up
within a group, so one formula gives standard errors for independent and for grouped rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayes_logreg.design.from_arrays import from_arrays
from bayes_logreg.design.options import Options
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import Sampling, estimate
from bayes_logreg.numerics.blocks import Array

SCORES = ("auc", "brier", "log_loss", "calibration_slope", "calibration_intercept")
NEAREST = 1e-15  # to 0 or 1 that a probability is told apart from it
SPAN = 2 / 3  # of the observations, in each local fit of the calibration curve
MOST_BINS = 400


@dataclass(frozen=True)
class Measure:
    """A value, and how to find what one observation of each kind adds to it."""

    value: float
    influence: Callable[[], Array]


def average(measures: list[Measure]) -> Measure:
    return Measure(
        float(np.mean([m.value for m in measures])),
        lambda: np.mean([m.influence() for m in measures], axis=0),
    )


def concordance(risk: Array, event: Array, count: Array) -> Measure:
    """The AUC, with ties as halves. The influences are those of DeLong and others (1988)."""
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = (np.bincount(rank, count * side) for side in (event, ~event))
    below = (controls.cumsum() - controls / 2) / controls.sum()
    above = 1 - (cases.cumsum() - cases / 2) / cases.sum()
    area = float(cases @ below / cases.sum())
    by_side = (below - area) / cases.sum(), (above - area) / controls.sum()
    return Measure(area, lambda: np.where(event, by_side[0][rank], by_side[1][rank]))


@dataclass(frozen=True)
class Scored:
    """Predictions beside what happened. An observation is a class `seen`, `count` times."""

    chances: Array  # (classes, observations)
    seen: Array
    count: Array
    classes: list[int]  # those that are scored, each against the rest

    @classmethod
    def of(cls, chances: Array, counts: Array, classes: list[int]) -> "Scored":
        """From (classes, rows) of each. Observations are in the order of their rows."""
        row, seen = np.nonzero(counts.T)
        return cls(chances[:, row], seen, counts[seen, row], classes)

    def mean(self, values: Array) -> Measure:
        value = float(np.average(values, weights=self.count))
        return Measure(value, lambda: (values - value) / self.count.sum())

    @property
    def brier(self) -> Measure:
        errors = [self.chances[k] - (self.seen == k) for k in self.classes]
        return self.mean(np.square(errors).sum(axis=0))

    @property
    def log_loss(self) -> Measure:
        own = self.chances[self.seen, np.arange(len(self.seen))]
        return self.mean(-np.log(np.maximum(own, NEAREST)))

    @cached_property
    def _log_odds(self) -> Array:
        """Rounded, so that risks which are equal but for the last bit tie."""
        chances = np.clip(self.chances, NEAREST, 1 - NEAREST)
        return np.round(np.log(chances) - np.log1p(-chances), 10)

    @property
    def auc(self) -> Measure:
        return average(
            [concordance(self._log_odds[k], self.seen == k, self.count) for k in self.classes]
        )

    def _line(self, k: int) -> list[Measure]:
        """Cox's (1958) logistic regression of the outcome on the predicted log odds."""
        x, event = self._log_odds[k], self.seen == k
        problem = from_arrays(x, event, Options(weights=self.count, arrays=True)).problem
        unknown = partial(np.full, len(x), np.nan)
        try:
            found = estimate(problem, "mle", Sampling())
        except Unavailable:  # every risk is the same
            return [Measure(np.nan, unknown)] * 2

        def influence(j: int) -> Array:
            fitted, steps = problem.fitted(found.centre), problem.design @ found.spread
            one = np.minimum(1, self.count)
            leverage = np.vecdot(steps, problem.design) * fitted.weights(one)
            residuals = -fitted.residuals(problem.counts / self.count, np.ones(len(x)))[0]
            return steps @ problem.to_user[j] * residuals / (1 - leverage)

        values = found.moments()[0]
        return [
            Measure(values[j], unknown if found.infinite else partial(influence, j)) for j in (1, 0)
        ]

    @property
    def calibration_line(self) -> list[Measure]:
        """The slope and the intercept, fitted together."""
        return [average(list(each)) for each in zip(*map(self._line, self.classes), strict=True)]

    def curve(self, k: int, risks: Array) -> Iterator[Measure]:
        """The observed rate at each risk, by local lines (Cleveland, 1979); nan out of range."""
        x, event = self.chances[k], self.seen == k
        values, position = np.unique(self._log_odds[k], return_inverse=True)
        position = position * min(len(values), MOST_BINS) // len(values)
        size = np.bincount(position, self.count)
        centre, rate = (np.bincount(position, self.count * v) / size for v in (x, event))
        gap = centre - risks[:, None]
        order = np.abs(gap).argsort(axis=1)
        enough = (size[order].cumsum(axis=1) >= SPAN * size.sum()).argmax(axis=1)
        reach = np.abs(centre[order[np.arange(len(risks)), enough]] - risks)[:, None]
        weight = size * np.clip(1 - (np.abs(gap) / (1.001 * reach + 1e-12)) ** 3, 0, 1) ** 3
        weight /= weight.sum(axis=1, keepdims=True)
        middle = np.vecdot(weight, gap)[:, None]
        spread = np.vecdot(weight, (gap - middle) ** 2)[:, None]
        shares = weight * (1 - middle * (gap - middle) / (spread + 1e-12))
        inside = (x.min() - 1e-9 <= risks) & (risks <= x.max() + 1e-9)
        found = np.where(inside, np.clip(shares @ rate, 0, 1), np.nan)

        def influence(share: Array) -> Array:
            return (share / size)[position] * (event - x)  # the predicted risk gives the noise

        return (Measure(v, partial(influence, s)) for v, s in zip(found, shares, strict=True))

    def net_benefit(self, k: int, thresholds: Array) -> Array:
        """Of treating those at or above each risk (Vickers and Elkin, 2006)."""
        passed = np.searchsorted(thresholds, self.chances[k], side="right")
        found, needless = (
            np.bincount(passed, self.count * side, len(thresholds) + 1)[:0:-1].cumsum()[::-1]
            for side in (self.seen == k, self.seen != k)
        )
        return (found - needless * thresholds / (1 - thresholds)) / self.count.sum()
