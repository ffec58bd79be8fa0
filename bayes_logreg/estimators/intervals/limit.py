"""The limit of an infinite MLE: separated rows fit perfectly, and the others decide the rest."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.core.separation import (
    Separation,
    analyse,
    find_separation,
    near_the_boundary,
    overlapping_part,
)
from bayes_logreg.core.starting import null_point, starting_point
from bayes_logreg.estimators.estimate import Basis, Hypothesis, Intervals, not_converged
from bayes_logreg.estimators.intervals.contour import search
from bayes_logreg.estimators.intervals.profile import NOT_PROFILED, RATIOS, Maximum
from bayes_logreg.estimators.intervals.surface import TOGETHER, Surface
from bayes_logreg.estimators.point import critical_value
from bayes_logreg.families.family import Limits
from bayes_logreg.numerics.blocks import Array, single_threaded_blas, slices
from bayes_logreg.numerics.cone import Cone, split_space
from bayes_logreg.numerics.optimise import Optimum, Restricted, minimise, settle, with_ridge
from bayes_logreg.numerics.walk import walk

MANY_INFINITE = 5
MANY_TERMS = 50  # with more, the searches share a budget
BUDGET, OVERHEAD = 1.5e9, 2e7  # multiplications, in one Newton step of each


def _finite_part(problem: Problem, separation: Separation) -> Surface:
    """The NLL of the rows that are not separated, in the directions that stay finite."""
    if separation.ruled_out is None:  # a saved fit does not keep it
        separation = find_separation(problem, signs=False)
    assert separation.cone is not None
    assert separation.ruled_out is not None
    rest, axes = (
        overlapping_part(problem, separation.ruled_out),
        split_space(separation.cone.basis.T)[1],
    )
    nll, start = NegativeLogLikelihood(rest), null_point(problem) @ axes
    remaining = Restricted(nll, np.zeros(len(axes)), axes)
    if axes.size:
        best = settle(remaining, minimise(remaining, start))
    else:
        value, empty = nll(remaining.origin)[0] if rest.rows else 0.0, np.empty((0, 0))
        best = Optimum(start, value, empty, empty, start, converged=True)
    if not best.converged:
        raise not_converged("maximum likelihood")
    return Surface(rest, remaining, [best], axes)


def _inside_interval(nll: NegativeLogLikelihood, point: Array, height: float) -> Array:
    """A point of modest size whose NLL is below `height`, on the way to the infinite MLE."""
    for ridge in 10.0 ** -np.arange(1, 20):
        point = minimise(with_ridge(nll, ridge), point, precision=1e-2).point
        if nll(point)[0] < height - 1e-6:
            break
    return point


@dataclass(frozen=True, eq=False)
class Limit(Maximum):
    """`point` and `covariance` are those of the finite part."""

    separation: Separation
    kind = "limit"

    @classmethod
    def along(cls, problem: Problem, separation: Separation) -> "Limit":
        surface = _finite_part(problem, separation)
        axes, best = surface.axes, surface.optima[0]
        return cls(
            Basis.of(problem), axes @ best.point, axes @ best.covariance @ axes.T, separation
        )

    @property
    def infinite(self) -> Separation:
        return self.separation

    @cached_property
    def _cone(self) -> Cone:
        assert self.separation.cone is not None
        return self.separation.cone

    def without_rows(self) -> Self:
        return replace(super().without_rows(), separation=replace(self.separation, ruled_out=None))

    def _make_surface(self, problem: Problem) -> Surface:
        return _finite_part(problem, self.separation)

    def loss(self, nll: NegativeLogLikelihood) -> float:
        return (self.surface or self._make_surface(nll.problem)).optima[0].value

    @property
    def _affordable(self) -> int:
        """How many infinite coefficients there is time to search for, one by one."""
        problem, size = self.basis.problem, len(self.point)
        return (
            int(BUDGET / ((problem.rows + size) * size**2 + OVERHEAD)) + 1
            if problem and size > MANY_TERMS
            else sys.maxsize
        )

    def _gives_way(self, surface: Surface, hypothesis: Hypothesis, count: int) -> bool:
        return False  # Wald's test means nothing here

    def _tested_together(self, surface: Surface, functionals: Array) -> list[tuple[float, str]]:
        """What can go either way is zero at no cost, and what is finite leaves the cone alone."""
        limits, skipped = self._cone.fates(functionals)
        skipped[np.flatnonzero(np.isinf(limits))[self._affordable :]] = True
        found = [
            (np.nan, NOT_PROFILED) if skip else (0.0 if np.isnan(limit) else np.nan, RATIOS[0])
            for limit, skip in zip(limits, skipped, strict=True)
        ]
        if len(finite := np.flatnonzero(limits == 0)):
            for k, each in zip(
                finite, super()._tested_together(surface, functionals[finite]), strict=True
            ):
                found[k] = each
        return found

    def _lowest(self, surface: Surface, zero: Array) -> float:
        """The smaller model may be separated too, and then its own limit counts."""
        assert self.basis.problem is not None
        smaller = self.basis.problem.holding_at_zero(zero)
        nll = NegativeLogLikelihood(smaller)
        if not smaller.shape.terms:
            return float(smaller.family.at(smaller.offset).loss(smaller.counts, smaller.trials))
        if (separation := analyse(smaller, signs=False)).kind != "none":
            return _finite_part(smaller, separation).optima[0].value
        return minimise(nll, *starting_point(smaller)).value

    def _limits(self, rows: Rows) -> Limits:
        return lambda combination: self._cone.limits(
            self.basis.shape.functionals(np.kron(combination, rows.design))
        )

    def moments(self, functionals: Array | None = None) -> tuple[Array, Array]:
        """An infinite or undetermined estimate has no standard error."""
        limits = self.separation.limits if functionals is None else self._cone.fates(functionals)[0]
        centre, se = super().moments(functionals)
        return np.where(limits == 0, centre, limits), np.where(limits == 0, se, np.nan)

    @single_threaded_blas
    @np.errstate(all="ignore")
    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        """An infinite estimate has a limit on one side only, and an undetermined one has none."""
        found, centre = super().intervals(level, functionals), self.moments(functionals)[0]
        if (problem := self.basis.problem) is None or self.surface is None:
            return found
        for j in np.flatnonzero(~np.isfinite(centre)).tolist():
            found.lower[j], found.upper[j], found.kinds[j] = -np.inf, np.inf, "profile"
        for j in np.flatnonzero(self._cone.fates(self._functionals(functionals))[1]).tolist():
            found.lower[j], found.upper[j], found.kinds[j] = np.nan, np.nan, NOT_PROFILED
        if not np.isinf(centre).any():
            return found

        # Other terms may run off to infinity too. A ridge too faint to change the limit stops them.
        height = self.surface.optima[0].value + critical_value(level) ** 2 / 2
        nll = NegativeLogLikelihood(problem)
        start = _inside_interval(
            nll, null_point(problem) if problem.shape.gaps else self.point, height
        )
        ridge, near = 1e-8 / (1 + start @ start), near_the_boundary(problem, start)
        fewer_rows = with_ridge(NegativeLogLikelihood(near), ridge) if near else None
        infinite, objective = np.flatnonzero(np.isinf(centre)), with_ridge(nll, ridge)
        inwards = -np.sign(centre[infinite, None]) * self._functionals(functionals)[infinite]
        ends = np.full(inwards.shape, np.nan)
        with progress.task("One-sided intervals", len(infinite)) as report:
            if len(infinite) >= MANY_INFINITE and self.separation.kind != "complete":
                # Such are a factor's levels, each of which comes in without moving the others.
                far = minimise(objective, start, precision=1e-3)
                for some in slices(len(infinite), TOGETHER):
                    ends[some] = walk(objective, far, inwards[some], height - far.value).points
            left = np.flatnonzero(np.isnan(ends[:, 0]))
            for j in infinite[left[self._affordable :]].tolist():
                found.kinds[j] = NOT_PROFILED
            for k in left[: self._affordable]:
                inward = inwards[k]
                stride = max(abs(inward @ (start - self.point)) / 2, 1e-3 * np.linalg.norm(inward))
                end = search(objective, start, inward, stride, height, fewer_rows, convex=True)
                ends[k] = np.nan if end is None else end
                report(k + 1)
        for j, inward, end in zip(infinite.tolist(), inwards, ends, strict=True):
            (found.lower if centre[j] > 0 else found.upper)[j] = -np.sign(centre[j]) * inward @ end
        return found
