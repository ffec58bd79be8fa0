"""Maximum likelihood: the coefficients that minimise the negative log-likelihood (NLL).

    NLL(coef) = sum over rows of  log(1 + exp(x . coef)) - y x . coef
    gradient  = sum over rows of  (sigmoid(x . coef) - y) x

If the data are separated, the NLL keeps falling along some direction and has no minimum (Albert
and Anderson, 1984). An optimiser would stop at a large number and call it converged. So a result
counts only once the minimum is known to exist.
"""

from scipy import optimize

from bayes_logreg.core import separation
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import starting_point
from bayes_logreg.estimators.estimate import Basis, not_converged, refuse_groups
from bayes_logreg.estimators.intervals.limit import Limit
from bayes_logreg.estimators.intervals.profile import Maximum
from bayes_logreg.numerics.optimise import Optimum, Search, settle


def minimise_nll(nll: NegativeLogLikelihood, search: Search) -> Optimum:
    """scipy does the searching. `search` rescales the coefficients, so that it takes few steps."""
    while search.unfinished:
        result = optimize.minimize(
            search.whitened(nll), search.origin, jac=True, method="L-BFGS-B", options=search.options
        )
        search.move_to(result.x)
    return search.best


def fit(problem: Problem) -> Maximum:
    """The MLE, or its limit if it is infinite."""
    refuse_groups(problem.shape)
    separation.require_enough_rows(problem)
    nll = NegativeLogLikelihood(problem)

    best = minimise_nll(nll, Search(nll, *starting_point(problem), rounds=separation.TRIAL_ROUNDS))
    if not separation.proves_overlap(problem, best):
        separation.require_full_rank(problem)
        if (verdict := separation.find_separation(problem, best.point)).kind != "none":
            return Limit.along(problem, verdict)
        best = minimise_nll(nll, Search(nll, best.point, precision=1e-8))
    if not best.converged:
        raise not_converged("maximum likelihood")

    best = settle(nll, best, problem.reach)
    return Maximum(Basis.of(problem), best.point, best.covariance)  # the inverse of the curvature
