"""Profile intervals: the values of a coefficient that the likelihood does not reject.

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import Separation, near_the_boundary
from bayes_logreg.estimators.contour import PRECISION, Valleys, both_ends, push_outward, search
from bayes_logreg.estimators.estimate import Intervals
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Objective, Optimum, Restricted, minimise, with_ridge

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100): a few seconds of profiling
WALD_AGREEMENT = 0.02  # standard errors, as is the next
SLOW_PRECISION = 1e-3


def critical_value(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 95%."""
    return float(-special.ndtri((1 - level) / 2))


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
    fewer_rows: Objective | None = None,
) -> Intervals:
    """Intervals for each `functional . coef` of a finite estimate. The best optimum comes first.

    `valleys` finds other minima. `likeness` and `fewer_rows` only save time; see `contour`.
    """
    z = critical_value(level)
    best, height = optima[0], optima[0].value + z**2 / 2
    margin = z * np.linalg.norm(functionals @ best.root, axis=1)
    limits = (functionals @ best.point)[:, None] + np.outer(margin, [-1, 1])
    wald = _wald_agrees(objective, problem, best, functionals, z)
    wald &= len(optima) == 1 and not fewer_rows  # otherwise agreement would be a coincidence
    guide = (likeness, replace(best, value=likeness(best.point)[0])) if likeness else None
    precision = SLOW_PRECISION if _is_slow(problem, len(best.point)) else PRECISION
    ends: list[Array | None] = []
    with progress.task("Profile intervals", 2 * int(np.sum(~wald))) as report:
        for functional in functionals[~wald]:
            ends += both_ends(objective, best, functional, height, guide, fewer_rows, precision)
            report(len(ends))
        outwards = np.kron(functionals[~wald], [[-1], [1]])
        if valleys:
            push_outward(objective, optima, outwards, ends, height, valleys)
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
    ridge, near = 1e-8 / (1 + start @ start), near_the_boundary(problem, start)
    objective = with_ridge(nll, ridge)
    fewer_rows = with_ridge(NegativeLogLikelihood(near), ridge) if near else None
    with progress.task("One-sided intervals", size) as report:
        for j in np.flatnonzero(np.isinf(separation.limits)).tolist():
            inward = -np.sign(separation.limits[j]) * problem.to_user[j]
            stride = max(abs(inward @ (start - point)) / 2, 1e-3 * np.linalg.norm(inward))
            end = search(objective, start, inward, stride, height, fewer_rows)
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
