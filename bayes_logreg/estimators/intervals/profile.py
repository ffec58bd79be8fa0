"""Profile intervals: the values that the likelihood does not reject (Venzon and Moolgavkar, 1988).

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.estimate import Intervals
from bayes_logreg.estimators.intervals.contour import PRECISION, Valleys, both_ends, push_outward
from bayes_logreg.estimators.point import Point, critical_value
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.optimise import Objective, Optimum, Restricted

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100): a few seconds of profiling
WALD_AGREEMENT = 0.02  # standard errors, as is the next
SLOW_PRECISION = 1e-3


@dataclass(frozen=True)
class Surface:
    """An objective to be profiled. Its point p stands for the coefficients `axes @ p`."""

    problem: Problem  # in the objective's own columns
    objective: Objective
    optima: Sequence[Optimum]  # the best first
    axes: Array
    valleys: Valleys | None = None  # finds other minima
    surrogate: Objective | None = None  # these two only save time; see `contour`
    fewer_rows: Objective | None = None

    @property
    def is_slow(self) -> bool:
        size = self.axes.shape[1]
        return self.problem.rows * size**2 * (size + 100) >= SLOW_WORK

    def wald_stands_in(self, functionals: Array, z: float) -> Array:
        """Where profiling is slow, and the NLL is quadratic out to the Wald limits."""
        best = self.optima[0]
        if not self.is_slow or len(self.optima) > 1 or self.fewer_rows:
            return np.zeros(len(functionals), dtype=bool)  # any agreement would be a coincidence
        steps = functionals @ self.axes @ best.covariance
        steps *= z / np.sqrt(np.vecdot(steps, functionals @ self.axes))[:, None]
        steps, centre = np.vstack([steps, -steps]), best.point
        if isinstance(self.objective, Restricted):
            steps, centre = steps @ self.axes.T, self.axes @ centre
        nll = NegativeLogLikelihood(self.problem)
        value, gradient = nll(centre)
        rises = nll.at_each(centre + steps) - value - steps @ gradient
        return (np.abs(np.sqrt(2 * np.abs(rises)) - z) < WALD_AGREEMENT).reshape(2, -1).all(axis=0)

    def ends(self, functionals: Array, z: float) -> Array:
        """(functionals, 2, coefficients): the points at the limits; nan where none was found."""
        best, own = self.optima[0], functionals @ self.axes
        height, ends = best.value + z**2 / 2, list[Array | None]()
        guide = None
        if self.surrogate:
            guide = self.surrogate, replace(best, value=self.surrogate(best.point)[0])
        precision = SLOW_PRECISION if self.is_slow else PRECISION
        with progress.task("Profile intervals", 2 * len(own)) as report:
            for row in own:
                ends += both_ends(
                    self.objective, best, row, height, guide, self.fewer_rows, precision
                )
                report(len(ends))
            if self.valleys:
                outwards = np.kron(own, [[-1], [1]])
                push_outward(self.objective, self.optima, outwards, ends, height, self.valleys)
        found = [np.nan * best.point if end is None else end for end in ends]
        return np.reshape(found, (len(own), 2, len(best.point))) @ self.axes.T


@dataclass(frozen=True, eq=False)
class Maximum(Point):
    """A maximum of the likelihood. Without the rows, its intervals are Wald."""

    kind = "maximum"

    def _make_surface(self, problem: Problem) -> Surface:
        nll = NegativeLogLikelihood(problem)
        return Surface(problem, nll, [Optimum.at(nll, self.point)], np.eye(len(self.point)))

    @cached_property
    def surface(self) -> Surface | None:
        return self._make_surface(self.basis.problem) if self.basis.problem else None

    @single_threaded_blas
    @np.errstate(all="ignore")
    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        functionals, z = self._functionals(functionals), critical_value(level)
        found = super().intervals(level, functionals)
        if self.surface is None:
            return found
        profiled = np.flatnonzero(np.isfinite(found.lower) & (found.lower < found.upper))
        profiled = profiled[~self.surface.wald_stands_in(functionals[profiled], z)]
        limits = np.matvec(self.surface.ends(functionals[profiled], z), functionals[profiled])
        found.lower[profiled], found.upper[profiled] = limits.T
        for j in profiled:
            found.kinds[j] = "profile"
        return found
