"""Predict each observation from all the others."""

from dataclasses import dataclass

import numpy as np

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.refits import (
    predictive_refit,
    refit_changed,
    run_all,
)
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import MethodName, Sampling
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results.fit import Fit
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


def _by_refitting(
    problem: Problem, row: int, seen: int, method: MethodName, sampling: Sampling
) -> tuple[Array, Array | None]:
    """The row's chances, and the estimate if it is finite."""
    result = refit_changed(problem, row, seen, None, method, sampling, predictive_refit)
    if result is None:
        return np.full(len(problem.counts), np.nan), None
    chances = result.predict(Rows.of(problem)[row : row + 1], None)[0, :, 0]
    return chances, None if result.infinite else result.centre


def held_out(fit: Fit, sampling: Sampling) -> HeldOut:
    """Approximate every prediction, then refit wherever the approximation is least safe."""
    fit._estimate.require_finite("leave-one-out predictions")
    problem = fit.require_data("Leave-one-out checking").problem
    if problem.trials.sum() <= 1 and problem.rows == 1:
        raise Unavailable("With one observation, leaving it out leaves nothing to fit.")
    everything = Observations.of(problem)
    estimate, budget = fit._estimate, influence.affordable_refits(problem)
    point = estimate.centre
    most = min(MOST_SCORED, MOST_KEPT_VALUES // len(point))
    scored = everything[spread_out_rows(len(everything), most)]
    chances, points, pareto_k = estimate.held_out(problem, scored)
    worst = np.argsort(-pareto_k)[:budget]
    exact = worst[pareto_k[worst] > LARGEST_PARETO_K]
    if np.isnan(pareto_k).all():  # the approximation does not judge itself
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
