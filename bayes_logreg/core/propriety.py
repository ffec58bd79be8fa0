"""Check that there is a posterior at all."""

from dataclasses import replace

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import aliased_terms, analyse
from bayes_logreg.errors import InputError, listing
from bayes_logreg.numerics.scaling import standardise


def require_proper_posterior(problem: Problem) -> None:
    """Refuse flat priors on terms that the data, by themselves, do not hold in."""
    priors = problem.priors
    if not priors.flat.any():
        return
    flat = [s for s in priors.statements if not s.prior.proper and s.rows[0] < problem.shape.terms]
    intercept, names = flat[0].meaning == "intercept", np.array([s.term for s in flat])
    free = priors.inverse[
        : problem.shape.terms, [statement.rows[0] for statement in flat[intercept:]]
    ]
    design, scaling = standardise(problem.design @ free, problem.trials, intercept)
    part = replace(problem, design=design, scaling=scaling, names=tuple(names))
    loose = aliased_terms(part)
    cause = "collinear"
    if not loose.any():
        if cone := analyse(part, signs=False).cone:
            limits = cone.limits(part.shape.in_each_equation(scaling.to_user))
            loose = (limits != 0).reshape(-1, len(names)).any(axis=0)
        cause = "separated"
    if loose[int(intercept) :].any():
        loose[: int(intercept)] = False  # the intercept at the means moves with any loose slope
    if loose.any():
        raise InputError(
            f"The flat prior on {listing(names[loose])} leaves the posterior improper, because "
            f"the data are {cause} there; give a proper prior such as normal(0, 2.5)."
        )
