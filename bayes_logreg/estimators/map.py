"""Maximum a posteriori: the coefficients that minimise NLL - log prior.

A Normal(0, s) prior adds coef^2 / (2 s^2) to the NLL, which is a ridge penalty. The sum rises
in every direction, so the minimum exists even when the data are separated. The inverse Hessian
there gives Laplace standard errors.
"""

from dataclasses import replace

import numpy as np

from bayes_logreg.core.hierarchy import approximate
from bayes_logreg.core.mode import posterior_mode, require_proper_posterior
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.estimate import PointEstimate, not_converged, refuse_groups


def fit(problem: Problem) -> PointEstimate:
    """The posterior mode. A learned scale is first fixed at its most probable value."""
    refuse_groups(problem.shape)
    require_proper_posterior(problem)
    scale = None
    if problem.priors.learned_scale:
        scale = float(np.exp(approximate(problem, precision=1e-4).log_spreads[0]))
        problem = replace(problem, priors=problem.priors.given_scale(scale))
    best = posterior_mode(problem)
    if not best.converged:
        raise not_converged("MAP")
    return PointEstimate(best.point, best.covariance, learned_scale=scale)
