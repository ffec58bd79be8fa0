"""Profile intervals: the values of a coefficient that the likelihood does not reject.

Fix `functional . coef` at a value and minimise over everything else. A limit is where that
minimum has risen by z^2 / 2 above the best fit, z being the Normal quantile of the level.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import linalg, optimize, special

from bayes_logreg import progress
from bayes_logreg.core.blocks import Array
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.optimise import Objective, Optimum, Restricted, minimise, with_ridge
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import Separation
from bayes_logreg.estimators.estimate import Intervals

SLOW_WORK = 2e9  # rows x coefficients^2 x (coefficients + 100): a few seconds of profiling
WALD_AGREEMENT = 0.02  # standard errors


class _NoConvergence(Exception):
    """The search for a limit failed."""


def critical_value(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 95%."""
    return float(-special.ndtri((1 - level) / 2))


def _walk(objective: Objective, at: Optimum, functional: Array, height: float) -> float | None:
    """Step toward the upper limit using the curvature at the optimum; None if that is too poor.

    This is the iteration of Venzon and Moolgavkar (1988). Errors in the other coefficients
    reach the limit only squared, so three or four steps are usually enough.
    """
    heading = functional @ at.root
    se = np.linalg.norm(heading)
    heading /= se
    rise = height - at.value
    z = heading * np.sqrt(2 * rise)
    previous = np.inf
    for _ in range(15):
        value, gradient = objective(at.point + at.root @ z)
        gradient = gradient @ at.root
        slope = gradient @ heading
        sideways = gradient - slope * heading
        slack = sideways @ sideways
        reached = value - slack / 2 - at.value
        if not (slope > 0 and reached > 0 and slack < max(previous, 1e-6)):
            return None
        # The root of the rise is nearly linear in the coefficient, so take Newton's step on it.
        forward = 2 * (np.sqrt(rise * reached) - reached) / slope
        if slack < 2e-5 and abs(forward) < 1e-3:
            return float(functional @ at.point + se * (z @ heading + forward))
        z = z * (1 + forward / (z @ heading)) - sideways
        previous = slack
    return None


def _search(
    objective: Objective, start: Array, functional: Array, stride: float, height: float
) -> float:
    """The upper limit by bracketing, from a start below `height`. Slower, but it needs no luck."""
    others = linalg.null_space(functional[None])
    heading = functional / (functional @ functional)
    origin = functional @ start
    solved = {origin: start}

    @cache
    def excess(value: float) -> float:
        nearest, *rest = sorted(solved, key=lambda known: abs(known - value))
        guesses = [solved[nearest], start]
        if rest:
            trend = (solved[nearest] - solved[rest[0]]) / (nearest - rest[0])
            guesses.append(solved[nearest] + trend * (value - nearest))
        plane = Restricted(objective, heading * value, others)
        guess = min((guess @ others for guess in guesses), key=lambda guess: plane(guess)[0])
        best = minimise(plane, guess, precision=1e-4)
        if not best.converged and best.value > height:
            raise _NoConvergence
        solved[value] = plane.origin + others @ best.point
        return best.value - height

    low = origin
    try:
        for _ in range(80):
            if excess(low + stride) > 0:
                limit = optimize.brentq(excess, low, low + stride, xtol=1e-9 * stride, rtol=1e-8)
                return limit if abs(excess(limit)) < 1e-3 else np.nan
            low, stride = low + stride, 2 * stride
    except (_NoConvergence, ValueError):
        pass
    return np.nan


def _limits(objective: Objective, optima: Sequence[Optimum], functional: Array, z: float) -> Array:
    """Both limits. With several optima inside the interval, it spans them all."""
    height = optima[0].value + z**2 / 2

    def upper(at: Optimum, heading: Array) -> float:
        quick = _walk(objective, at, heading, height)
        if quick is not None:
            return quick
        return _search(objective, at.point, heading, np.linalg.norm(heading @ at.root), height)

    inside = [at for at in optima if at.value < height]
    return np.array(
        [sign * np.max([upper(at, sign * functional) for at in inside]) for sign in (-1, 1)]
    )


def _wald_agrees(
    objective: Objective, problem: Problem, at: Optimum, functionals: Array, z: float
) -> Array:
    """Which Wald intervals may stand in: profiling is slow, and the NLL is quadratic out to them."""
    size = len(at.point)
    if problem.rows * size**2 * (size + 100) < SLOW_WORK:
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


def _finite_intervals(
    problem: Problem, objective: Objective, optima: Sequence[Optimum], functionals: Array, z: float
) -> Intervals:
    best = optima[0]
    margin = z * np.linalg.norm(functionals @ best.root, axis=1)
    limits = (functionals @ best.point)[:, None] + np.outer(margin, [-1, 1])
    wald = _wald_agrees(objective, problem, best, functionals, z) & (len(optima) == 1)
    with progress.task("Profile intervals", len(functionals)) as report:
        for j in np.flatnonzero(~wald):
            limits[j] = _limits(objective, optima, functionals[j], z)
            report(j + 1)
    return Intervals(limits[:, 0], limits[:, 1], ["Wald" if used else "profile" for used in wald])


def intervals(
    problem: Problem, objective: Objective, optima: Sequence[Optimum], level: float
) -> Intervals:
    """Intervals for every coefficient of a finite estimate. The best optimum comes first."""
    return _finite_intervals(problem, objective, optima, problem.to_user, critical_value(level))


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
        found = _finite_intervals(problem, remaining, [best], functionals, z)
        lower[finite], upper[finite], kinds[finite] = found.lower, found.upper, found.kinds

    # Other terms may run off to infinity too. A ridge too faint to change the limit stops them.
    height, nll = value + z**2 / 2, NegativeLogLikelihood(problem)
    start = _inside_interval(nll, point, height)
    objective = with_ridge(nll, 1e-8 / (1 + start @ start))
    with progress.task("One-sided intervals", size) as report:
        for j in np.flatnonzero(np.isinf(separation.limits)):
            inward = -np.sign(separation.limits[j]) * problem.to_user[j]
            stride = max(abs(inward @ (start - point)) / 2, 1e-3 * np.linalg.norm(inward))
            limit = _search(objective, start, inward, stride, height)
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
