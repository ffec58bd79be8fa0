"""Maximum a posteriori: the coefficients that minimise NLL - log prior.

    objective(coef) = NLL(coef) + sum over standard coefficients of  b^2 / (2 s^2)

That is for Normal(0, s) priors, which make it ridge regression. The sum rises in every direction,
so the minimum exists even when the data are separated. The inverse of the curvature there is
Laplace's approximation to the posterior's covariance (Tierney and Kadane, 1986).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from bayes_logreg.core import unseen
from bayes_logreg.core.hierarchy import approximate
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.core.starting import starting_point
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.estimate import Basis, not_converged, refuse_groups
from bayes_logreg.estimators.point import Point
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Optimum, Penalised, Search, log_determinant, settle


def _descend(problem: Problem, start: Array, information: Array | None = None) -> Optimum:
    """The nearest mode. scipy does the searching, and `search` rescales the coefficients for it."""
    nll, prior = NegativeLogLikelihood(problem), problem.priors
    objective = Penalised(nll, prior.penalty, prior.curvature)  # NLL - log prior

    guess = None if information is None else information + prior.curvature(start)
    search = Search(objective, start, guess)
    while search.unfinished:
        result = optimize.minimize(
            search.whitened(objective),
            search.origin,
            jac=True,
            method="L-BFGS-B",
            options=search.options,
        )
        search.move_to(result.x)
    return settle(objective, search.best, problem.reach)


def posterior_mode(problem: Problem) -> Optimum:
    """The highest mode under fixed priors."""
    if reduced := unseen.reduce(problem):  # more slopes than rows: search where the rows can see
        return _descend(problem, reduced.restore(posterior_mode(reduced.problem).point))
    best, priors = _descend(problem, *starting_point(problem)), problem.priors
    if not priors.gaussian:
        # A heavy tail can give one mode near the prior's centre and another near the data's.
        wide = priors.made_normal(lambda prior: not prior.gaussian, 1).widened(30)
        near_data = posterior_mode(replace(problem, priors=wide)).point
        near_prior, gaps = (
            priors.from_standard(0 * near_data),
            slice(len(near_data) - problem.shape.gaps, None),
        )
        near_prior[gaps] = near_data[gaps]  # the prior's centre gives ordered classes no width
        for start in (near_prior, near_data):
            rival = _descend(problem, start)
            if rival.converged and (rival.value < best.value - 1e-9 or not best.converged):
                best = rival
    return best


def _given_scale(problem: Problem, scale: float) -> Problem:
    return replace(problem, priors=problem.priors.given_scale(scale))


def _most_probable_scale(problem: Problem) -> float:
    """Where the log scale's marginal posterior peaks, by Laplace's approximation to it."""
    problem = reduced.problem if (reduced := unseen.reduce(problem)) else problem
    (block,), (prior,) = problem.priors.scaled_blocks, problem.priors.spreads

    def cost(log_scale: float) -> float:
        mode = posterior_mode(_given_scale(problem, np.exp(log_scale)))
        evidence = log_determinant(mode.root) - mode.value - block.parts * block.size * log_scale
        return -float(evidence + prior.log_density(np.exp(log_scale)) + log_scale)

    near = approximate(problem).log_spreads[0]
    found = optimize.minimize_scalar(cost, bounds=(near - 2, near + 2), options={"xatol": 1e-4})
    return float(np.exp(found.x))


@dataclass(frozen=True, eq=False)
class Mode(Point):
    """The mode, with a Normal approximation to the posterior around it."""

    learned_scale: float | None = None
    kind = "mode"
    detail_names = ("learned_scale",)
    normal_kind = "Laplace"

    def probability_positive(self, functionals: Array, shifts: Array | float = 0.0) -> Array:
        centre, se = self.moments(functionals)
        return special.ndtr((centre + shifts) / se)


def fit(problem: Problem) -> Mode:
    """The posterior mode. A learned scale is first fixed at its most probable value."""
    refuse_groups(problem.shape)
    if problem.shape.local_scales:
        raise Unavailable(
            "This prior's density is infinite at zero, so its mode would put every slope "
            "there whatever the data; use the posterior."
        )
    require_proper_posterior(problem)
    scale = _most_probable_scale(problem) if problem.priors.spreads else None
    best = posterior_mode(_given_scale(problem, scale) if scale else problem)
    if not best.converged:
        raise not_converged("MAP")
    return Mode(Basis.of(problem), best.point, best.covariance, scale)
