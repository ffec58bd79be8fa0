"""Where to start optimising, so that large data take few passes and outliers do not mislead."""

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Optimum, minimise, with_ridge
from bayes_logreg.numerics.scaling import spread_out_rows

OUTLYING = 1e3  # typical deviations from the median
PILOT_ROWS_PER_COEFFICIENT = 150


def null_point(problem: Problem) -> Array:
    """No slopes, and intercepts that match the overall rates."""
    shape, point = problem.shape, np.zeros(problem.shape.coefficients)
    if problem.scaling.intercept:
        totals = problem.counts.sum(axis=1) + 0.5
        eta = problem.family.link(totals / totals.sum())
        intercepts = eta[: shape.equations] - problem.offset[: shape.equations].mean(axis=1)
        point[: shape.equations * shape.terms : shape.terms] = intercepts
        point[len(point) - shape.gaps :] = eta[0] - eta[shape.equations :]
    return point


def gentle_fit(problem: Problem, start: Array | None = None, guess: Array | None = None) -> Optimum:
    """A rough fit under a slight ridge, which exists whatever the data."""
    origin = null_point(problem)
    objective = with_ridge(NegativeLogLikelihood(problem), 0.1, origin)
    precision = max(0.3, len(origin) ** 0.5 / 5)  # a fifth of the fit's own sampling error
    start = origin if start is None else start
    return minimise(objective, start, guess, rounds=4, precision=precision)


def starting_point(problem: Problem) -> tuple[Array, Array | None]:
    """A start, and a guess at the NLL's curvature there if one came cheaply."""
    wanted = max(PILOT_ROWS_PER_COEFFICIENT * problem.shape.coefficients, problem.rows // 25, 2000)
    large = problem.rows > 4 * wanted and problem.family.by_row
    outliers = problem.reach.max() > OUTLYING
    if not (large or outliers):
        return null_point(problem), None

    pilot = problem.take(spread_out_rows(problem.rows, wanted)) if large else problem
    if outliers:
        ordinary = np.abs(pilot.design).max(axis=1) <= OUTLYING
        candidates = [null_point(problem)]
        if ordinary.any():
            candidates.append(gentle_fit(pilot.take(ordinary)).point)
        return candidates[
            NegativeLogLikelihood(problem).at_each(np.array(candidates)).argmin()
        ], None
    fit = gentle_fit(pilot)
    return fit.point, fit.curvature * problem.trials.sum() / pilot.trials.sum()
