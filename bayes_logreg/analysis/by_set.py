"""Leave-one-out for matched sets: how well the other sets predict which members are the cases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.checks import Checks, weighted_total
from bayes_logreg.analysis.leave_one_out import HeldOut
from bayes_logreg.analysis.refits import refit_changed, run_all
from bayes_logreg.core.likelihood import log_likelihoods
from bayes_logreg.core.observations import Observations, changed, gradients
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import MethodName, Sampling
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.chains import LARGEST_PARETO_K
from bayes_logreg.sampling.importance import smoothed_weights

MOST_SCORED = 10_000


@dataclass(frozen=True)
class _HeldOutSets(HeldOut):
    """`chances` holds each set's log probability, because a large set's would underflow."""

    @property
    def losses(self) -> Array:
        return -self.chances


def _members(problem: Problem, sets: Observations) -> Problem:
    assert problem.family.sets is not None
    return problem.take(np.isin(problem.family.sets, problem.family.sets[sets.row]))


def _by_refitting(problem: Problem, row: int, method: MethodName, sampling: Sampling) -> float:
    result = refit_changed(problem, row, 1, None, method, sampling)
    if result is None or result.infinite:
        return np.nan
    points = result.draws.points if result.draws else result.centre[None]
    own = log_likelihoods(problem.take(changed(problem, row, 1, None)[0]), points)
    return float(special.logsumexp(own) - np.log(len(points)))


def _approximate(fit: Fit, problem: Problem, scored: Observations) -> tuple[Array, Array]:
    """By importance weights, with their Pareto k; or by one Newton step away from each set."""
    estimate, found = fit._estimate, np.full((2, len(scored)), np.nan)
    if draws := estimate.draws:
        for block in slices(len(scored), 64):
            own = log_likelihoods(_members(problem, scored[block]), draws.points).T
            weights, found[1, block] = smoothed_weights(-own)
            found[0, block] = special.logsumexp(own, axis=1, b=weights)
    else:
        part, points = (
            _members(problem, scored),
            gradients(problem, estimate.centre, scored) @ estimate.spread,
        )
        eta = np.vecdot(part.design, (estimate.centre + points)[part.family.sets]) + part.offset
        found[0] = part.family.log_likelihoods(part.family.at(eta), part.counts)
    return found[0], found[1]


@dataclass(frozen=True, repr=False)
class SetChecks(Checks):
    """The baseline is that any members of a set are as likely as any others to be its cases."""

    worded_by = "by_set"

    @property
    def size(self) -> float:
        return self.held_out.total

    @cached_property
    def _baseline_losses(self) -> Array:
        part = _members(self._problem, self.held_out.observations)
        return -part.family.log_likelihoods(part.family.at(np.zeros((1, part.rows))), part.counts)

    @cached_property
    def scores(self) -> pd.Series:
        """Held-out elpd with its SE, and the log loss for each set beside the baseline's."""
        losses = self.held_out.losses
        elpd, se = weighted_total(-losses, self.held_out.observations.count, self.size)
        by_set = {"log_loss": losses.mean(), "baseline_log_loss": self._baseline_losses.mean()}
        return pd.Series({"elpd_loo": elpd, "elpd_se": se, **by_set})

    @cached_property
    def calibration(self) -> pd.DataFrame:
        raise Unavailable("Matched sets give no absolute risk, so there is none to calibrate.")

    @cached_property
    def predictive(self) -> None:
        return None


def check(fit: Fit, sampling: Sampling) -> SetChecks:
    """Approximate every set's prediction, then refit wherever that is least safe."""
    fit._estimate.require_finite("leave-one-out predictions")
    problem = fit.require_data("Leave-one-out checking").problem
    sets, budget = Observations.of(problem), influence.affordable_refits(problem)
    scored = sets[spread_out_rows(len(sets), MOST_SCORED)]
    found, pareto_k = _approximate(fit, problem, scored)
    exact = [i for i in np.argsort(-pareto_k)[:budget] if pareto_k[i] > LARGEST_PARETO_K]
    if not fit._estimate.draws:
        exact = influence.most_influential(problem, fit._estimate, scored, budget).tolist()
    jobs = [(scored.row[i], fit.method, sampling) for i in exact]
    found[exact] = run_all(_by_refitting, jobs, problem, "Leaving one set out")
    if np.isnan(found).any():
        raise Unavailable(
            "Without one of the sets this method has no finite estimate, so it has no "
            "leave-one-out score; use MAP or the posterior."
        )
    refitted, none = np.isin(np.arange(len(scored)), exact), np.empty(0)
    return SetChecks(fit, _HeldOutSets(scored, found, none, none, pareto_k, refitted, len(sets)))
