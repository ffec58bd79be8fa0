"""Profile intervals: the values that the likelihood does not reject (Venzon and Moolgavkar, 1988).

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import linalg

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import null_point
from bayes_logreg.estimators.estimate import Hypothesis, Intervals
from bayes_logreg.estimators.intervals.contour import PRECISION, Valleys, both_ends, push_outward
from bayes_logreg.estimators.point import Point, critical_value
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.numerics.optimise import Objective, Optimum, Restricted, minimise

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100): a few seconds of profiling
WALD_AGREEMENT = 0.02  # standard errors, as is the next
SLOW_PRECISION = 1e-3
SLOW_TESTS = 2e9  # tests x rows x coefficients^2: a few seconds of refits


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
        if not self.is_slow or len(self.optima) > 1 or self.fewer_rows or not len(functionals):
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

    def lowest(self, zero: Array) -> float:
        """The objective's minimum with some functionals held at zero."""
        best, held = self.optima[0], zero @ self.axes
        free = best.root @ linalg.null_space(unit_rows(held @ best.root), rcond=1e-13)
        starts = [optimum.point for optimum in self.optima[:3]]
        starts.append(null_point(self.problem))
        plane = Restricted(self.objective, 0 * best.point, free)
        if not free.size:
            return self.objective(plane.origin)[0]
        ends = [minimise(plane, start @ best.curvature @ free, precision=1e-4) for start in starts]
        found = min(ends, key=lambda end: np.nan_to_num(end.value, nan=np.inf))
        if self.valleys and len(held) == 1:
            known = [optimum.point for optimum in self.optima]
            for _, start in self.valleys(free @ found.point, held[0], known)[:2]:
                rival = minimise(plane, start @ best.curvature @ free, precision=1e-4)
                found = rival if rival.value < found.value else found
        return found.value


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

    @single_threaded_blas
    def _farthest(self, functional: Array, z: float) -> tuple[Array, str]:
        if self.surface is None or self.surface.wald_stands_in(functional[None], z).all():
            return super()._farthest(functional, z)
        return self.surface.ends(functional[None], z)[0, 1], "profile"

    def _lowest(self, surface: Surface, zero: Array) -> float:
        return surface.lowest(zero)

    def _wald_statistic(self, zero: Array) -> float:
        spread = unit_rows(zero @ self._root)
        distance = np.linalg.solve(self._root, self.point) @ np.linalg.qr(spread.T)[0]
        return float(distance @ distance)

    def _gives_way(self, surface: Surface, hypothesis: Hypothesis, count: int) -> bool:
        """Whether refits would be slow, and Wald's test agrees or they would take minutes."""
        work = count * surface.problem.rows * len(self.point) ** 2
        tested = np.vstack(hypothesis)
        return work > 50 * SLOW_TESTS or (
            work > SLOW_TESTS and all(surface.wald_stands_in(tested, 2))
        )

    @single_threaded_blas
    @np.errstate(all="ignore")
    def test(self, hypotheses: Sequence[Hypothesis]) -> list[tuple[float, str]]:
        """Twice the rise in the objective, which is the scale that profile limits are on."""
        surface, size, found = self.surface, len(self.point), []

        @cache
        def lowest(zero: bytes) -> float:
            assert surface is not None
            held = np.frombuffer(zero).reshape(-1, size)
            return self._lowest(surface, held) if zero else surface.optima[0].value

        with progress.task("Testing", len(hypotheses)) as report:
            for each in hypotheses:
                both = np.vstack(each)
                if surface is None or self._gives_way(surface, each, len(hypotheses)):
                    rise, kind = (
                        self._wald_statistic(both) - self._wald_statistic(each.assumed),
                        "Wald",
                    )
                else:
                    rise = 2 * (lowest(both.tobytes()) - lowest(each.assumed.tobytes()))
                    kind = "likelihood ratio"
                found.append((max(rise, 0.0), kind))
                report(len(found))
        return found
