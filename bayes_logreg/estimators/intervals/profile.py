"""Profile intervals: the values that the likelihood does not reject (Venzon and Moolgavkar, 1988).

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.estimate import Hypothesis, Intervals
from bayes_logreg.estimators.intervals.surface import Surface
from bayes_logreg.estimators.point import Point, critical_value
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.numerics.optimise import Optimum

SLOW_TESTS = 2e9  # tests x rows x coefficients^2: a few seconds of refits
MANY_TESTS = 20  # of one coefficient each, which are then made together
NOT_PROFILED = "not profiled"
PROFILES = ("profile", "approximate profile", NOT_PROFILED)  # by how `Surface` found them
RATIOS = ("likelihood ratio", "approximate likelihood ratio", NOT_PROFILED)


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
        if len(profiled):
            ends, how = self.surface.ends(functionals[profiled], z)
            found.lower[profiled], found.upper[profiled] = np.matvec(ends, functionals[profiled]).T
            for j, k in zip(profiled, how, strict=True):
                found.kinds[j] = PROFILES[k]
        return found

    @single_threaded_blas
    def _farthest(self, functional: Array, z: float) -> tuple[Array, str]:
        if self.surface is None or self.surface.wald_stands_in(functional[None], z).all():
            return super()._farthest(functional, z)
        return self.surface.ends(functional[None], z)[0][0, 1], "profile"

    def _lowest(self, surface: Surface, zero: Array) -> float:
        return surface.lowest(zero)

    def _wald_statistic(self, zero: Array) -> float:
        spread = unit_rows(zero @ self._root)
        distance = np.linalg.solve(self._root, self.point) @ np.linalg.qr(spread.T)[0]
        return float(distance @ distance)

    def _gives_way(self, surface: Surface, hypothesis: Hypothesis, count: int) -> bool:
        """Whether refits would be slow, and Wald's test is as good."""
        work = count * surface.problem.rows * len(self.point) ** 2
        return work > SLOW_TESTS and all(surface.wald_stands_in(np.vstack(hypothesis), 2))

    def _tested_together(self, surface: Surface, functionals: Array) -> list[tuple[float, str]]:
        """The statistic for each being zero, or nan where that takes a search of its own."""
        found, how = surface.reach(functionals @ surface.axes, None)
        return [(2 * rise, RATIOS[k]) for rise, k in zip(found.rises, how, strict=True)]

    @single_threaded_blas
    @np.errstate(all="ignore")
    def test(self, hypotheses: Sequence[Hypothesis]) -> list[tuple[float, str]]:
        """Twice the rise in the objective, which is the scale that profile limits are on."""
        surface, size, found = self.surface, len(self.point), []
        known: dict[int, tuple[float, str]] = {}

        @cache
        def lowest(zero: bytes) -> float:
            assert surface is not None
            held = np.frombuffer(zero).reshape(-1, size)
            return self._lowest(surface, held) if zero else surface.optima[0].value

        single = [k for k, each in enumerate(hypotheses) if len(np.vstack(each)) == 1]
        if surface and len(single) >= MANY_TESTS and (surface.is_slow or not surface.optima[1:]):
            slow = [k for k in single if not self._gives_way(surface, hypotheses[k], len(single))]
            rows = np.reshape([hypotheses[k].tested for k in slow], (-1, size))
            known = dict(
                zip(slow, self._tested_together(surface, rows) if slow else (), strict=True)
            )

        with progress.task("Testing", len(hypotheses)) as report:
            for k, each in enumerate(hypotheses):
                both, (rise, kind) = np.vstack(each), known.get(k, (np.nan, RATIOS[0]))
                if np.isnan(rise) and (
                    not surface or self._gives_way(surface, each, len(hypotheses))
                ):
                    rise = self._wald_statistic(both) - self._wald_statistic(each.assumed)
                    kind = "Wald"
                elif np.isnan(rise) and kind != NOT_PROFILED:
                    rise = 2 * (lowest(both.tobytes()) - lowest(each.assumed.tobytes()))
                found.append((max(float(rise), 0.0), kind))
                report(len(found))
        return found
