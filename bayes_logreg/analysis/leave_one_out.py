"""Predict each observation from all the others."""

from dataclasses import dataclass

import numpy as np

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.refits import (
    Observations,
    log_probabilities,
    refit_changed,
    run_all,
    smoothed_weights,
)
from bayes_logreg.core.likelihood import probabilities
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.schema import Rows
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.estimate import PointEstimate, PosteriorEstimate
from bayes_logreg.estimators.methods import Sampling
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results.coefficients import require_finite
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.prediction import predict_rows
from bayes_logreg.sampling.chains import LARGEST_PARETO_K

MOST_SCORED = 10_000
MOST_KEPT_VALUES = 50_000_000  # observations x parameters


@dataclass(frozen=True)
class HeldOut:
    """Leave-one-out predictions."""

    observations: Observations
    chances: Array  # (classes, observations)
    point: Array  # the estimate from all the data
    moves: Array  # (observations, parameters): how it changes without each
    pareto_k: Array  # nan for a point fit
    refitted: Array
    total: int  # observations in the data, of which these may be a sample

    @property
    def losses(self) -> Array:
        """Each observation's negative log probability."""
        with np.errstate(divide="ignore"):
            return -np.log(self.chances[self.observations.seen, np.arange(len(self.observations))])


def _by_reweighting(
    problem: Problem, posterior: PosteriorEstimate, scored: Observations
) -> tuple[Array, Array, Array]:
    """PSIS-LOO (Vehtari, Gelman and Gabry 2017): chances, posterior means and Pareto k."""
    chances, pareto_k = np.empty((len(problem.counts), len(scored))), np.empty(len(scored))
    means = np.empty((len(scored), posterior.points.shape[1]))
    for block in slices(len(scored), 64):  # so that no rows x draws matrix is built
        part = scored[block]
        log_chances = log_probabilities(problem, posterior.points, part.row)
        own = log_chances[:, part.seen, np.arange(len(part))] * np.minimum(1, part.count)
        weights, pareto_k[block] = smoothed_weights(-own.T)
        chances[:, block] = np.einsum("is,ski->ki", weights, np.exp(log_chances))
        means[block] = weights @ posterior.points
    return chances, means, pareto_k


def own_log_odds(problem: Problem, points: Array, rows: Array) -> Array:
    """(contrasts, rows): each row's log odds at its own one of the points."""
    blocks = (problem.linear_predictor(points[b], rows[b]) for b in slices(len(rows), 64))
    return np.hstack([block.diagonal(axis1=0, axis2=2) for block in blocks])


def _by_refitting(
    problem: Problem, row: int, seen: int, method: str, sampling: Sampling
) -> tuple[Array, Array | None]:
    """The row's chances, and the estimate if it is finite."""
    result = refit_changed(problem, row, seen, None, method, sampling)
    if result is None:
        return np.full(len(problem.counts), np.nan), None
    chances = predict_rows(result, Rows.of(problem)[row : row + 1], None)[0, :, 0]
    infinite = isinstance(result, PointEstimate) and result.separation
    return chances, None if infinite else influence.centre_and_covariance(result)[0]


def held_out(fit: Fit, sampling: Sampling) -> HeldOut:
    """Approximate every prediction, then refit wherever the approximation is least safe."""
    require_finite(fit.estimate, "leave-one-out predictions")
    problem = fit.require_data("Leave-one-out checking").problem
    if problem.trials.sum() <= 1 and problem.rows == 1:
        raise Unavailable("With one observation, leaving it out leaves nothing to fit.")
    everything = Observations.of(problem)
    estimate, budget = fit.estimate, influence.affordable_refits(problem)
    point, covariance = influence.centre_and_covariance(estimate)
    most = min(MOST_SCORED, MOST_KEPT_VALUES // len(point))
    scored = everything[spread_out_rows(len(everything), most)]
    if isinstance(estimate, PosteriorEstimate):
        chances, points, pareto_k = _by_reweighting(problem, estimate, scored)
        worst = np.argsort(-pareto_k)[:budget]
        exact = worst[pareto_k[worst] > LARGEST_PARETO_K]
    else:  # one Newton step away from each observation (Pregibon 1981)
        steps = influence.gradients(problem, point, scored) @ covariance
        points = point + steps * np.minimum(1, scored.count)[:, None]
        chances = probabilities(own_log_odds(problem, points, scored.row))
        pareto_k = np.full(len(scored), np.nan)
        exact = influence.most_influential(problem, estimate, scored, budget)
    jobs = [(scored.row[i], scored.seen[i], fit.method, sampling) for i in exact]
    refits = run_all(_by_refitting, jobs, problem, "Leaving one out")
    for i, (found, refitted) in zip(exact, refits, strict=True):
        chances[:, i], points[i] = found, points[i] if refitted is None else refitted
    if np.isnan(chances).any():
        raise Unavailable(
            "Without one of the rows this method cannot predict that row, so it has no "
            "leave-one-out score; use MAP or the posterior."
        )
    was_refitted = np.isin(np.arange(len(scored)), exact)
    return HeldOut(scored, chances, point, points - point, pareto_k, was_refitted, len(everything))
