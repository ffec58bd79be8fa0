"""Maximum likelihood: the coefficients that minimise the negative log-likelihood (NLL).

    NLL(coef) = sum over rows of  log(1 + exp(x . coef)) - y x . coef

If the data are separated, the NLL keeps falling along some direction and has no minimum. An
optimiser would stop at a large number and call it converged. So existence is settled first.
"""

from functools import partial

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import (
    Separation,
    find_separation,
    overlapping_part,
    proves_overlap,
    require_enough_rows,
    require_full_rank,
    trial_fit,
)
from bayes_logreg.estimators import profile
from bayes_logreg.estimators.estimate import PointEstimate, not_converged, refuse_groups
from bayes_logreg.numerics.cone import split_space
from bayes_logreg.numerics.optimise import Restricted, minimise, settle


def fit(problem: Problem) -> PointEstimate:
    """The MLE, or its limit if it is infinite."""
    refuse_groups(problem.shape)
    require_enough_rows(problem)
    nll = NegativeLogLikelihood(problem)

    best = trial_fit(problem)  # scipy.optimize on the NLL
    if not proves_overlap(problem, best):
        require_full_rank(problem)
        separation = find_separation(problem)
        if separation.kind != "none":
            return _limit(problem, separation)
        best = minimise(nll, best.point, precision=1e-8)
    if not best.converged:
        raise not_converged("maximum likelihood")
    best = settle(nll, best, problem.reach)
    intervals = partial(profile.intervals, problem, nll, [best], problem.to_user)
    return PointEstimate(best.point, best.covariance, profile=intervals)


def _limit(problem: Problem, separation: Separation) -> PointEstimate:
    """In the limit the separated rows fit perfectly, and the others decide the finite terms."""
    assert separation.cone is not None
    assert separation.ruled_out is not None
    origin = np.zeros(problem.shape.coefficients)
    finite = split_space(separation.cone.basis.T)[1]
    nll = NegativeLogLikelihood(overlapping_part(problem, separation.ruled_out))
    if not finite.size:
        value = nll(origin)[0] if nll.problem.rows else 0.0
        intervals = partial(profile.limit_intervals, problem, separation, origin, value, None)
        return PointEstimate(origin, np.outer(origin, origin), separation, intervals)

    remaining = Restricted(nll, origin, finite)
    best = settle(remaining, minimise(remaining, np.zeros(finite.shape[1])))
    if not best.converged:
        raise not_converged("maximum likelihood")
    point = finite @ best.point
    intervals = partial(
        profile.limit_intervals, problem, separation, point, best.value, (remaining, best)
    )
    return PointEstimate(point, finite @ best.covariance @ finite.T, separation, intervals)
