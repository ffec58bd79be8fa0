"""Do the data contradict a stated prior? Box's (1980) check, in Laplace's approximation.

At the mode, the data pull on a prior's coefficients exactly as hard as the prior pulls back. If the
truth came from the prior, that gradient g would have the variance C - C V C, where C is the prior's
curvature and V the posterior covariance. For a Normal prior on one coefficient the statistic is
(MLE - mu)^2 / (se^2 + sigma^2), but this form needs no finite MLE.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayes_logreg.core.hierarchy import approximate
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.map import posterior_mode
from bayes_logreg.numerics.blocks import single_threaded_blas
from bayes_logreg.numerics.optimise import inverse_root
from bayes_logreg.priors.joint import Statement
from bayes_logreg.priors.normal import DEFAULT

PLAINLY = 0.002  # the chance of any alarm when the truth does come from the priors


@single_threaded_blas
@np.errstate(all="ignore")
def conflicts(problem: Problem) -> list[Statement]:
    """The stated priors under which data like these would almost never occur."""
    priors, size = problem.priors, problem.shape.coefficients
    stated = [
        s for s in priors.statements if s.prior != DEFAULT and s.prior.proper and not s.prior.spread
    ]
    if not stated:
        return []
    problem = replace(problem, priors=(priors := priors.without_local_scales()))
    if priors.spreads:
        at = approximate(problem)
        point, root = at.outer[:size], inverse_root(at.marginal_curvature)[:size]
    else:
        point = posterior_mode(problem).point
        information = NegativeLogLikelihood(problem).curvature(point)
        root = inverse_root(information + priors.curvature(point, convex=True))
    z, root = priors.to_standard(point), priors.jacobian @ root
    position = np.arange(size).reshape(len(priors.order), -1)[np.argsort(priors.order)]
    found = []
    for statement in stated:
        own = position[list(statement.rows)].ravel()
        gradient = statement.prior.gradient(z[None, own])[0]
        curvature = statement.prior.curvature(z[None, own], convex=True)[0]
        explained = curvature @ root[own]
        variances, axes = np.linalg.eigh(curvature - explained @ explained.T)
        informed = variances > 1e-13 * curvature.max()
        along, chance = gradient @ axes[:, informed], PLAINLY / len(stated)
        p_value = special.chdtrc(len(along), np.sum(along**2 / variances[informed]))
        # Where the data alone would put z must be far out for a heavy-tailed prior too.
        distance = np.linalg.norm(along / variances[informed])
        if p_value < chance and distance > (statement.prior.quantile(1 - chance / 2) or 0):
            found.append(statement)
    return found
