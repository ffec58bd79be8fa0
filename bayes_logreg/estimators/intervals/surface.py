"""An objective that is to be profiled, and what to do when that would take minutes.

Wald's limits stand in where rows are many and the objective is checked to be quadratic. Firth's
objective needs a determinant at every step, so with many terms a surrogate's limits stand in, as
far as a sample shows them to be close. What is still left when the budget is spent is not given.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import null_point
from bayes_logreg.estimators.intervals.contour import Valleys, push_outward, search
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.numerics.optimise import Objective, Optimum, Restricted, minimise
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.numerics.walk import PRECISION, Reached, walk

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100)
MANY_ROWS = 100  # for each coefficient
WALD_AGREEMENT, CLOSE, SLOW_PRECISION = 0.02, 0.1, 2e-3  # standard errors
RARE = 0.05  # of the rows
TOGETHER = 128
TRIED = 24  # of a surrogate's limits
# In multiplications, of which 1e10 take about a second.
QUICK, BUDGET = 3e9, 6e10
SEARCH = 100  # evaluations that a limit's slow search is charged as

EXACT, APPROXIMATE, SKIPPED = range(3)


class Surrogates(NamedTuple):
    """Cheap objectives with the same optimum: one convex, and one that curves as the real one."""

    convex: Objective
    close: Objective


@dataclass(frozen=True)
class Surface:
    """Its point p stands for the coefficients `axes @ p`."""

    problem: Problem  # in the objective's own columns
    objective: Objective
    optima: Sequence[Optimum]  # the best first
    axes: Array
    valleys: Valleys | None = None  # finds other minima
    surrogates: Surrogates | None = None
    fewer_rows: Objective | None = None  # see `contour.search`
    convex: bool = True  # the NLL is; Firth's objective is not, and needs a determinant too

    @property
    def is_slow(self) -> bool:
        size = self.axes.shape[1]
        return self.problem.rows * size**2 * (size + 100) >= SLOW_WORK

    def wald_stands_in(self, functionals: Array, z: float) -> Array:
        """Where profiling is slow, and the NLL is quadratic out to the Wald limits."""
        best = self.optima[0]
        plenty = self.problem.rows >= MANY_ROWS * len(best.point)
        if not (self.is_slow and plenty and len(functionals)) or self.optima[1:] or self.fewer_rows:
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

    @cached_property
    def _guide(self) -> Optimum:
        """The optimum, with the best curvature that is to be had."""
        best = self.optima[0]
        if not self.surrogates:
            return best
        return replace(Optimum.at(self.surrogates.close, best.point), value=best.value)

    @property
    def _work(self) -> float:
        """Of one evaluation of an objective that needs a determinant."""
        size, problem = self.axes.shape[1], self.problem
        by_row = min(10 * problem.row_length, size) * problem.family.cost
        return size * (size**2 / 2 + problem.rows * by_row)

    @property
    def _precision(self) -> float:
        return SLOW_PRECISION if self.is_slow else PRECISION

    def _walked(self, objective: Objective, own: Array, rise: float | None) -> Reached:
        """On an objective that is cheap."""
        best, parts = self.optima[0], []
        at = best if objective is self.objective else Optimum.at(objective, best.point)
        with progress.task("Profiling", len(own)) as report:
            for some in slices(len(own), TOGETHER):
                parts.append(walk(objective, at, own[some], rise, precision=self._precision))
                report(some.stop)
        return Reached(*map(np.concatenate, zip(*parts, strict=True)))

    def _trusted(self, rough: Reached, own: Array, convex: Objective) -> Array:
        """Those that lean on the surrogate's correction less than any of a sample that fails."""
        known = np.flatnonzero(~np.isnan(rough.rises))
        trusted, guide = np.zeros(len(own), dtype=bool), self._guide
        if len(known) < 2 * TRIED:
            return trusted
        stated = np.sqrt(2 * np.abs(rough.rises))
        plain = convex.at_many(rough.points[known])[0] - convex(guide.point)[0]
        known = known[np.argsort(np.sqrt(2 * np.abs(plain)) - stated[known])]
        tried = known[np.linspace(0, len(known) - 1, TRIED).astype(int)]
        values, gradients = self.objective.at_many(rough.points[tried])
        gradients, headings = gradients @ guide.root, unit_rows(own[tried] @ guide.root)
        slack = np.vecdot(gradients, gradients) - np.vecdot(gradients, headings) ** 2
        errors = np.sqrt(2 * np.abs(values - guide.value - slack / 2)) - stated[tried]
        passed = np.logical_and.accumulate(
            np.abs(errors) < CLOSE * np.maximum(stated[tried] / 2, 1)
        )
        trusted[known[: (passed.sum() - 1) * (len(known) - 1) // (TRIED - 1) + 1]] = passed[0]
        return trusted

    def reach(self, own: Array, rise: float | None) -> tuple[Reached, Array]:
        """As `walk`, and how each was found. The first come first in the budget."""
        how = np.full(len(own), EXACT)
        if self.convex:
            return self._walked(self.objective, own, rise), how
        # A large factor's levels are seldom the question, so they are the first to give way.
        sample = self.problem.design[spread_out_rows(self.problem.rows, 1000)]
        rare = ((sample != 0).mean(axis=0) < RARE)[np.abs(own).argmax(axis=1)]
        found = Reached(np.full(own.shape, np.nan), *np.full((2, len(own)), np.nan))
        if self.surrogates:
            convex, close = self.surrogates
            found = self._walked(convex, own, rise)
            if len(own) * self._work > QUICK:
                rough = found if close is convex else self._walked(close, own, rise)
                trusted = self._trusted(rough, own, convex) & (rare | (np.sum(~rare) > TRIED))
                how[trusted] = APPROXIMATE
                found.points[trusted], found.rises[trusted] = (part[trusted] for part in rough[:2])

        left, affordable = np.flatnonzero(how == EXACT), BUDGET / self._work / (1 if rise else 2)
        left = left[np.argsort(rare[left], kind="stable")]
        with progress.task("Profiling", len(left)) as report:
            for some in slices(len(left), 2 * int(np.clip(affordable // 200, 1, TOGETHER / 2))):
                if affordable < 0 or not len(part := left[some]):
                    how[left[some]] = SKIPPED
                    continue
                exact = walk(
                    self.objective,
                    self._guide,
                    own[part],
                    rise,
                    found.points[part],
                    self._precision,
                )
                found.points[part], found.rises[part] = exact[:2]
                affordable -= exact.evaluations.sum() + SEARCH * np.isnan(exact.rises).sum()
                if affordable < 0 and len(own) > 2:
                    how[part[np.isnan(exact.rises)]] = SKIPPED
                report(some.stop)
        found.points[how == SKIPPED], found.rises[how == SKIPPED] = np.nan, np.nan
        return found, how

    def ends(self, functionals: Array, z: float) -> tuple[Array, Array]:
        """(functionals, 2, coefficients): the points at the limits, or nan; and their kinds."""
        best, outwards = self.optima[0], np.kron(functionals @ self.axes, [[-1], [1]])
        height, (walked, how) = best.value + z**2 / 2, self.reach(outwards, z**2 / 2)
        ends = [None if np.isnan(end[0]) else end for end in walked.points]
        lost = np.flatnonzero(np.isnan(walked.rises) & (how == EXACT))
        with progress.task("Profiling", len(lost)) as report:
            for done, k in enumerate(lost):
                se = float(np.linalg.norm(outwards[k] @ best.root))
                ends[k] = search(
                    self.objective,
                    best.point,
                    outwards[k],
                    se,
                    height,
                    self.fewer_rows,
                    self.convex,
                )
                report(done)
            if self.valleys:
                push_outward(self.objective, self.optima, outwards, ends, height, self.valleys)
        found = np.array([np.nan * best.point if end is None else end for end in ends])
        return (found @ self.axes.T).reshape(len(functionals), 2, -1), how.reshape(-1, 2).max(
            axis=1
        )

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
        # A search that runs away can end on a value that is all rounding error.
        found = min(ends, key=lambda end: (not end.converged, np.nan_to_num(end.value, nan=np.inf)))
        if self.valleys and len(held) == 1:
            known = [optimum.point for optimum in self.optima]
            for _, start in self.valleys(free @ found.point, held[0], known)[:2]:
                rival = minimise(plane, start @ best.curvature @ free, precision=1e-4)
                found = rival if rival.converged and rival.value < found.value else found
        return found.value
