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


@dataclass(frozen=True)
class HeldOut:
    """Leave-one-out predictions."""

    observations: Observations
    chances: Array  # (classes, observations)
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
) -> tuple[Array, Array]:
    """PSIS-LOO, a block of rows at a time, so that no rows x draws matrix is built."""
    chances, pareto_k = np.empty((len(problem.counts), len(scored))), np.empty(len(scored))
    for block in slices(len(scored), 64):
        part = scored[block]
        log_chances = log_probabilities(problem, posterior.points, part.row)
        own = log_chances[:, part.seen, np.arange(len(part))] * np.minimum(1, part.count)
        weights, pareto_k[block] = smoothed_weights(-own.T)
        chances[:, block] = np.einsum("is,ski->ki", weights, np.exp(log_chances))
    return chances, pareto_k


def _by_one_step(problem: Problem, estimate: PointEstimate, scored: Observations) -> Array:
    """Each observation's prediction after one Newton step away from it."""
    steps = influence.pulls(problem, estimate.point, scored) @ estimate.covariance
    steps = steps.reshape(len(scored), problem.shape.contrasts, -1)
    shift = np.einsum(
        "ikj,ij,i->ki", steps, problem.design[scored.row], np.minimum(1, scored.count)
    )
    return probabilities(problem.linear_predictor(estimate.point, scored.row) + shift)


def _by_refitting(problem: Problem, row: int, seen: int, method: str, sampling: Sampling) -> Array:
    result = refit_changed(problem, row, seen, None, method, sampling)
    if result is None:
        return np.full(len(problem.counts), np.nan)
    return predict_rows(result, Rows.of(problem)[row : row + 1], None)[0, :, 0]


def held_out(fit: Fit, sampling: Sampling) -> HeldOut:
    """Approximate every prediction, then refit wherever the approximation is least safe."""
    require_finite(fit.estimate, "leave-one-out predictions")
    problem = fit.require_data("Leave-one-out checking").problem
    if problem.trials.sum() <= 1 and problem.rows == 1:
        raise Unavailable("With one observation, leaving it out leaves nothing to fit.")
    everything = Observations.of(problem)
    scored = everything[spread_out_rows(len(everything), MOST_SCORED)]
    budget = influence.affordable_refits(problem)
    if isinstance(fit.estimate, PosteriorEstimate):
        chances, pareto_k = _by_reweighting(problem, fit.estimate, scored)
        worst = np.argsort(-pareto_k)[:budget]
        exact = worst[pareto_k[worst] > LARGEST_PARETO_K]
    else:
        chances, pareto_k = (
            _by_one_step(problem, fit.estimate, scored),
            np.full(len(scored), np.nan),
        )
        exact = influence.most_influential(problem, fit.estimate, scored, budget)
    jobs = [(scored.row[i], scored.seen[i], fit.method, sampling) for i in exact]
    for i, found in zip(
        exact, run_all(_by_refitting, jobs, problem, "Leaving one out"), strict=True
    ):
        chances[:, i] = found
    if np.isnan(chances).any():
        raise Unavailable(
            "Without one of the rows this method cannot predict that row, so it has no "
            "leave-one-out score; use MAP or the posterior."
        )
    return HeldOut(
        scored, chances, pareto_k, np.isin(np.arange(len(scored)), exact), len(everything)
    )
