"""Maximum a posteriori: the coefficients that minimise NLL - log prior.

A Normal(0, s) prior adds coef^2 / (2 s^2) to the NLL, which is a ridge penalty. The sum rises
in every direction, so the minimum exists even when the data are separated. The inverse Hessian
there gives Laplace standard errors.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from bayes_logreg.core.distributions import LearnedScale
from bayes_logreg.core.hierarchy import approximate
from bayes_logreg.core.mode import posterior_mode, require_proper_posterior
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.estimate import PointEstimate, not_converged, refuse_groups
from bayes_logreg.numerics.optimise import log_determinant


def _given_scale(problem: Problem, scale: float) -> Problem:
    return replace(problem, priors=problem.priors.given_scale(scale))


def _most_probable_scale(problem: Problem, prior: LearnedScale) -> float:
    """Where the log scale's marginal posterior peaks, by Laplace's approximation to it."""
    members = problem.priors.learned.sum() * problem.shape.contrasts

    def cost(log_scale: float) -> float:
        mode = posterior_mode(_given_scale(problem, np.exp(log_scale)))
        evidence = log_determinant(mode.root) - mode.value - members * log_scale
        return -float(evidence + prior.log_density(np.exp(log_scale)) + log_scale)

    near = approximate(problem).log_spreads[0]
    return float(
        np.exp(
            optimize.minimize_scalar(cost, bounds=(near - 2, near + 2), options={"xatol": 1e-4}).x
        )
    )


def fit(problem: Problem) -> PointEstimate:
    """The posterior mode. A learned scale is first fixed at its most probable value."""
    refuse_groups(problem.shape)
    require_proper_posterior(problem)
    scale = None
    if problem.priors.learned_scale:
        scale = _most_probable_scale(problem, problem.priors.learned_scale)
        problem = _given_scale(problem, scale)
    best = posterior_mode(problem)  # scipy.optimize on NLL - log prior
    if not best.converged:
        raise not_converged("MAP")
    return PointEstimate(best.point, best.covariance, learned_scale=scale)
