"""One point estimate from those of several imputations, by Rubin's (1987) rules.

    estimate = their mean,    covariance = their mean covariance + (1 + 1/M) between

where `between` is the covariance of the M estimates. Intervals and tests of the MLE and of Firth's
method come from the likelihoods instead, and so hold where an estimate is far from Normal.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.core.separation import Separation
from bayes_logreg.estimators.estimate import (
    Basis,
    Estimate,
    Hypothesis,
    Intervals,
    Quantities,
    Scale,
)
from bayes_logreg.estimators.intervals.combined import (
    combined_intervals,
    degrees_of_freedom,
    pooled_root,
)
from bayes_logreg.estimators.point import Point
from bayes_logreg.families.family import Limits
from bayes_logreg.imputation.completed import ImputedProblem, no_held_out
from bayes_logreg.numerics.blocks import Array


def missing_information(increase: Array, count: int) -> Array:
    """The fraction of it, from the relative increase in variance."""
    return (increase + 2 / (degrees_of_freedom(increase, count) + 3)) / (increase + 1)


def merged(verdicts: Sequence[Separation]) -> Separation:
    """The worst imputation's verdict, with every term that is not finite in some imputation."""
    limits = np.sum([each.limits for each in verdicts], axis=0)
    return replace(max(verdicts, key=lambda each: each.rows), limits=limits, ruled_out=None)


def _median(estimates: Array) -> float:
    """Of those that are determined, if most are."""
    known = estimates[~np.isnan(estimates)]
    return float(np.median(known)) if 2 * len(known) > len(estimates) else np.nan


@dataclass(frozen=True, eq=False)
class Pooled(Point):
    """Without its `parts`, as when it was saved, its intervals are Rubin's."""

    between: Array
    imputations: int
    has_prior: bool
    parts: Sequence[Point] = field(default=(), repr=False)
    refit: Callable[[Problem], Estimate] | None = field(default=None, repr=False)
    kind = "pooled"
    detail_names = ("imputations", "has_prior")

    @classmethod
    def of_parts(
        cls,
        problem: ImputedProblem,
        parts: Sequence[Point],
        has_prior: bool,
        refit: Callable[[Problem], Estimate],
    ) -> "Pooled":
        points, count = np.array([part.point for part in parts]), len(parts)
        between = np.atleast_2d(np.cov(points, rowvar=False))
        total = sum(part.covariance for part in parts) / count + (1 + 1 / count) * between
        basis = Basis.of(problem)
        return cls(basis, points.mean(axis=0), total, between, count, has_prior, parts, refit)

    @property
    def centres(self) -> Array:
        """(imputations, coefficients)."""
        return np.array([part.point for part in self.parts])

    @property
    def _rubin_kind(self) -> str:
        return "pooled Laplace" if self.has_prior else "pooled Wald"

    @cached_property
    def infinite(self) -> Separation | None:
        verdicts = [part.infinite for part in self.parts if part.infinite]
        return merged(verdicts) if verdicts else None

    def without_rows(self) -> Self:
        parts = [part.without_rows() for part in self.parts]
        return replace(super().without_rows(), parts=parts)

    def moments(self, functionals: Array | None = None) -> tuple[Array, Array]:
        """What is infinite in some imputation has no mean, and gets the median."""
        centre, se = super().moments(functionals)
        if self.infinite:
            each = np.array([part.moments(functionals)[0] for part in self.parts])
            for j in np.flatnonzero(~np.isfinite(each).all(axis=0)):
                centre[j], se[j] = _median(each[:, j]), np.nan
        return centre, se

    def _increase(self, functionals: Array | None) -> Array:
        rows = self._functionals(functionals)
        added = (1 + 1 / self.imputations) * np.vecdot(rows @ self.between, rows)
        return added / np.maximum(self.moments(functionals)[1] ** 2 - added, 1e-300)

    def _freedom(self, functionals: Array | None) -> Array:
        return degrees_of_freedom(self._increase(functionals), self.imputations)

    def fmi(self, functionals: Array | None = None) -> Array:
        """The fraction of missing information."""
        return missing_information(self._increase(functionals), self.imputations)

    @property
    def diagnostics(self) -> dict[str, Array]:
        return {"fmi": self.fmi()}

    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        if self.parts and self.basis.problem and not self.has_prior:
            return combined_intervals(self.parts, level, self._functionals(functionals))
        centre, se = self.moments(functionals)
        margin = -special.stdtrit(self._freedom(functionals), (1 - level) / 2) * se
        return Intervals(centre - margin, centre + margin, [self._rubin_kind] * len(se))

    def probability_positive(self, functionals: Array, shifts: Array | float = 0.0) -> Array:
        if not self.has_prior:
            return super().probability_positive(functionals, shifts)
        centre, se = self.moments(functionals)
        return special.stdtr(self._freedom(functionals), (centre + shifts) / se)

    def _as_normal(self, level: float) -> float:
        """The Normal level that is as wide as Student's t for the least informed coefficient."""
        freedom = np.fmin.reduce(self._freedom(None), initial=np.inf)
        tail = special.ndtr(special.stdtrit(freedom, (1 - level) / 2))
        return min(float(1 - 2 * tail), 1 - 1e-15)

    def of(
        self, quantities: Quantities, scales: Sequence[Scale], level: float
    ) -> tuple[Array, str]:
        return super().of(quantities, scales, self._as_normal(level))[0], self._rubin_kind

    def predict(self, rows: Rows, level: float | None) -> Array:
        return super().predict(rows, level and self._as_normal(level))

    def _limits(self, rows: Rows) -> Limits | None:
        """Where the imputations go different ways, the MLE cannot say."""
        if not self.infinite:
            return None
        each = [part._limits(rows) or (lambda _: np.zeros(len(rows.design))) for part in self.parts]

        def agreed(combination: Array) -> Array:
            found = np.array([limits(combination) for limits in each])
            return np.where((found == found[0]).all(axis=0), found[0], np.nan)

        return agreed

    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        raise no_held_out()

    def loss(self, nll: NegativeLogLikelihood) -> float:
        """The mean of the imputations' own."""
        assert isinstance(nll.problem, ImputedProblem)
        pairs = zip(self.parts, nll.problem.completed, strict=True)
        return float(np.mean([part.loss(NegativeLogLikelihood(own)) for part, own in pairs]))

    @cached_property
    def _stacked(self) -> Estimate:
        assert self.refit
        assert isinstance(self.basis.problem, ImputedProblem)
        return self.refit(self.basis.problem.stacked)

    def _by_stacking(self, hypothesis: Hypothesis, statistics: Array) -> float:
        """Chan and Meng's (2022) test, which compares them with that of the mean likelihood."""
        ((stacked, _),), count = self._stacked.test([hypothesis]) or [], self.imputations
        df, lost = len(hypothesis.tested), max(statistics.mean() - stacked, 0)
        increase = (count + 1) / (df * (count - 1)) * lost
        statistic = stacked / (1 + increase)
        p = special.fdtrc(df, df * degrees_of_freedom(increase, count), statistic / df)
        return float(special.chdtri(df, p) if p > 0 else statistic)

    def test(self, hypotheses: Sequence[Hypothesis]) -> list[tuple[float, str]] | None:
        """Each statistic is the chi-square that has the pooled p. One coefficient's is from its
        combined profile, and so agrees with its interval."""
        if self.has_prior or not self.parts:
            return None
        found = []
        by_part = [part.test(hypotheses) or [] for part in self.parts]
        for hypothesis, results in zip(hypotheses, zip(*by_part, strict=True), strict=True):
            statistics = np.array([statistic for statistic, _ in results])
            if len(hypothesis.tested) == 1 and not len(hypothesis.assumed):
                signs = np.sign([part.moments(hypothesis.tested)[0][0] for part in self.parts])
                statistic = pooled_root(np.nan_to_num(signs) * np.sqrt(statistics)) ** 2
            else:
                statistic = self._by_stacking(hypothesis, statistics)
            found.append((statistic, f"pooled {max(kind for _, kind in results)}"))
        return found
