"""Profile intervals: the values of a coefficient that the likelihood does not reject.

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayes_logreg import progress
from bayes_logreg.core.blocks import Array
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.optimise import Objective, Optimum, Restricted, minimise, with_ridge
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import Separation
from bayes_logreg.estimators.estimate import Intervals

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100): a few seconds of profiling
WALD_AGREEMENT = 0.02  # standard errors, as are the next two
PRECISION = 1e-5
SLOW_PRECISION = 1e-3


# Given the point at a limit, its functional and points to start from: rough values and places
# of other minima that have that limit, the lowest first.
type Valleys = Callable[[Array, Array, Sequence[Array]], list[tuple[float, Array]]]


class Found(NamedTuple):
    point: Array
    value: float
    converged: bool


def critical_value(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 95%."""
    return float(-special.ndtri((1 - level) / 2))


def _walk(
    objective: Objective,
    at: Optimum,
    functional: Array,
    height: float,
    bend: Array,
    precision: float = PRECISION,
) -> Array | None:
    """Step to the upper limit's point using the curvature at the optimum; None if that is too poor.

    This is the iteration of Venzon and Moolgavkar (1988), started `bend` away from the Wald
    limit. Errors in the other coefficients reach the limit only squared, so it takes few steps.
    """
    heading = functional @ at.root
    heading /= np.linalg.norm(heading)
    rise = height - at.value
    z = heading * np.sqrt(2 * rise) + bend
    previous = np.inf
    for _ in range(15):
        value, gradient = objective(at.point + at.root @ z)
        gradient = gradient @ at.root
        slope = gradient @ heading
        sideways = gradient - slope * heading
        slack = sideways @ sideways
        reached = value - slack / 2 - at.value
        if not (slope > 0 and reached > 0 and z @ heading > 0 and slack < max(previous, 1e-6)):
            return None
        # The root of the rise is nearly linear in the coefficient, so take Newton's step on it.
        forward = 2 * (np.sqrt(rise * reached) - reached) / slope
        error = slack * (np.sqrt(slack / previous) if 1e-6 < previous < np.inf else 1)
        if error < 4 * precision and forward**2 < precision:
            return at.point + at.root @ (z + forward * heading - sideways)
        z = z * (1 + forward / (z @ heading)) - sideways
        previous = slack
    return None


def _lowest_on_plane(objective: Objective, functional: Array, value: float, guess: Array) -> Found:
    """Minimise with `functional . coef` held at a value."""
    others = linalg.null_space(functional[None])
    origin = functional * value / (functional @ functional)
    best = minimise(
        Restricted(objective, origin, others), guess @ others, precision=1e-4, rounds=30
    )
    return Found(origin + others @ best.point, best.value, best.converged)


def _search(
    objective: Objective, start: Array, functional: Array, stride: float, height: float
) -> Array | None:
    """The point at the upper limit, from a start below `height`. Slow, but it needs no luck.

    Every trial continues from the farthest point known to be inside, so that the search follows
    one valley of the objective. None if it does not converge.
    """
    inside, trend = start, functional / (functional @ functional)
    low, low_excess = functional @ start, objective(start)[0] - height
    high = high_excess = np.inf
    failures = 0
    for trial in range(150):
        if np.isinf(high):
            value, stride = low + stride, 2 * stride
        elif high - low < 1e-9 * stride:  # the point outside was in another valley
            value, high, stride = high, np.inf, stride / 8
        else:  # interpolate, with every third step a bisection so that both ends move
            share = low_excess / (low_excess - high_excess) if trial % 3 else 0.5
            value = low + (high - low) * np.clip(share, 0.001, 0.999)
        found = _lowest_on_plane(objective, functional, value, inside + trend * (value - low))
        if abs(found.value - height) < 1e-6 and found.converged:
            return found.point
        if (failures := failures + (not found.converged)) > 15:
            break
        if found.value < height:
            trend = (found.point - inside) / (value - low) if value - low > 1e-4 * stride else trend
            inside, low, low_excess = found.point, value, found.value - height
        else:
            high, high_excess = value, np.nan_to_num(found.value - height, nan=1e9, posinf=1e9)
    return None


def _ends(
    objective: Objective,
    at: Optimum,
    functional: Array,
    height: float,
    likeness: tuple[Objective, Optimum] | None,
    precision: float,
) -> Iterator[Array | None]:
    """The points at the lower and the upper limit, in the optimum's own valley."""
    se, rise = float(np.linalg.norm(functional @ at.root)), height - at.value
    bend = np.zeros(len(functional))
    for outward in (-functional, functional):
        wald = outward @ at.root / se * np.sqrt(2 * rise)
        rehearsal = _walk(*likeness, outward, likeness[1].value + rise, bend) if likeness else None
        if rehearsal is not None:
            bend = (rehearsal - at.point) @ at.curvature @ at.root - wald
        end = _walk(objective, at, outward, height, bend, precision)
        if end is None:
            end = _search(objective, at.point, outward, se, height)
        else:  # to second order, both limits depart from their Wald limits in the same way
            bend = (end - at.point) @ at.curvature @ at.root - wald
        yield end


def _farthest_ends(
    objective: Objective,
    optima: Sequence[Optimum],
    outwards: Array,
    ends: list[Array | None],
    height: float,
    valleys: Valleys,
) -> None:
    """Move each end outward for as long as another valley reaches farther below `height`.

    A valley found at one limit often matters at another, so the ends are starts for each other.
    """
    known = [optimum.point for optimum in optima if optimum.value < height]
    searched: set[int] = set()
    for _ in range(20):
        moved = False
        for k, outward in enumerate(outwards):
            if (end := ends[k]) is None:
                continue
            se, start = float(np.linalg.norm(outward @ optima[0].root)), None
            farthest = max(known, key=outward.dot)
            if outward @ (farthest - end) > 1e-3 * se:
                start = _lowest_on_plane(objective, outward, outward @ farthest, farthest).point
            elif k not in searched:
                searched.add(k)
                lower = valleys(end, outward, known)[:1]
                start = lower[0][1] if lower and lower[0][0] < height - 1e-3 else None
            if start is not None:
                ends[k] = end = _search(objective, start, outward, se / 2, height)
                known += [] if end is None else [end]
                moved = True
                searched.discard(k)
        if not moved:
            return


def _is_slow(problem: Problem, size: int) -> bool:
    return problem.rows * size**2 * (size + 100) >= SLOW_WORK


def _wald_agrees(
    objective: Objective, problem: Problem, at: Optimum, functionals: Array, z: float
) -> Array:
    """Where Wald may stand in: profiling is slow, and the NLL is quadratic out to its limits."""
    if not _is_slow(problem, len(at.point)):
        return np.zeros(len(functionals), dtype=bool)
    steps = functionals @ at.covariance
    steps *= z / np.sqrt((steps * functionals).sum(axis=1, keepdims=True))
    steps, centre = np.vstack([steps, -steps]), at.point
    if isinstance(objective, Restricted):
        steps, centre = steps @ objective.basis.T, objective.basis @ centre
        objective = objective.objective
        assert isinstance(objective, NegativeLogLikelihood)
        problem = objective.problem
    nll = NegativeLogLikelihood(problem)
    value, gradient = nll(centre)
    rises = nll.at_each(centre + steps) - value - steps @ gradient
    return (np.abs(np.sqrt(2 * np.abs(rises)) - z) < WALD_AGREEMENT).reshape(2, -1).all(axis=0)


def intervals(
    problem: Problem,
    objective: Objective,
    optima: Sequence[Optimum],
    functionals: Array,
    level: float,
    valleys: Valleys | None = None,
    likeness: Objective | None = None,
) -> Intervals:
    """Intervals for each `functional . coef` of a finite estimate. The best optimum comes first.

    `likeness` is a cheaper objective of much the same shape, on which each limit is found first.
    """
    z = critical_value(level)
    best, height = optima[0], optima[0].value + z**2 / 2
    margin = z * np.linalg.norm(functionals @ best.root, axis=1)
    limits = (functionals @ best.point)[:, None] + np.outer(margin, [-1, 1])
    wald = _wald_agrees(objective, problem, best, functionals, z) & (len(optima) == 1)
    guide = (likeness, replace(best, value=likeness(best.point)[0])) if likeness else None
    precision = SLOW_PRECISION if _is_slow(problem, len(best.point)) else PRECISION
    ends: list[Array | None] = []
    with progress.task("Profile intervals", 2 * int(np.sum(~wald))) as report:
        for functional in functionals[~wald]:
            ends += _ends(objective, best, functional, height, guide, precision)
            report(len(ends))
        outwards = np.kron(functionals[~wald], [[-1], [1]])
        if valleys:
            _farthest_ends(objective, optima, outwards, ends, height, valleys)
    reached = [np.nan if end is None else to @ end for to, end in zip(outwards, ends, strict=True)]
    limits[~wald] = np.reshape(reached, (-1, 2)) * [-1, 1]
    return Intervals(limits[:, 0], limits[:, 1], ["Wald" if used else "profile" for used in wald])


def limit_intervals(
    problem: Problem,
    separation: Separation,
    point: Array,
    value: float,
    finite_part: tuple[Restricted, Optimum] | None,
    level: float,
) -> Intervals:
    """Intervals for an infinite MLE, whose NLL approaches `value`.

    An infinite term has a limit on one side only, and an undetermined one has none.
    """
    z, size = critical_value(level), len(point)
    lower, upper, kinds = np.full(size, -np.inf), np.full(size, np.inf), np.full(size, "profile")
    finite = separation.limits == 0
    if finite_part is not None and finite.any():
        remaining, best = finite_part
        functionals = problem.to_user[finite] @ remaining.basis
        found = intervals(problem, remaining, [best], functionals, level)
        lower[finite], upper[finite], kinds[finite] = found.lower, found.upper, found.kinds

    # Other terms may run off to infinity too. A ridge too faint to change the limit stops them.
    height, nll = value + z**2 / 2, NegativeLogLikelihood(problem)
    start = _inside_interval(nll, point, height)
    objective = with_ridge(nll, 1e-8 / (1 + start @ start))
    with progress.task("One-sided intervals", size) as report:
        for j in np.flatnonzero(np.isinf(separation.limits)).tolist():
            inward = -np.sign(separation.limits[j]) * problem.to_user[j]
            stride = max(abs(inward @ (start - point)) / 2, 1e-3 * np.linalg.norm(inward))
            end = _search(objective, start, inward, stride, height)
            limit = np.nan if end is None else inward @ end
            if separation.limits[j] > 0:
                lower[j] = -limit
            else:
                upper[j] = limit
            report(j + 1)
    return Intervals(lower, upper, kinds.tolist())


def _inside_interval(nll: NegativeLogLikelihood, point: Array, height: float) -> Array:
    """A point of modest size whose NLL is below `height`, on the way to the infinite MLE."""
    for ridge in 10.0 ** -np.arange(1, 20):
        point = minimise(with_ridge(nll, ridge), point, precision=1e-2).point
        if nll(point)[0] < height - 1e-6:
            break
    return point
