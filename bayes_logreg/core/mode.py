"""The posterior mode under fixed priors, and the check that there is a posterior at all."""

from dataclasses import replace

import numpy as np

from bayes_logreg.core.distributions import Flat
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.priors import Priors
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import aliased_terms, analyse
from bayes_logreg.core.starting import starting_point
from bayes_logreg.errors import InputError, listing
from bayes_logreg.numerics.optimise import Optimum, Penalised, minimise, settle
from bayes_logreg.numerics.scaling import standardise


def require_proper_posterior(problem: Problem) -> None:
    """Refuse flat priors on terms that the data, by themselves, do not hold in."""
    flat = problem.priors.flat
    if not flat.any():
        return
    intercept = bool(problem.scaling.intercept and flat[0])
    slopes = flat & problem.priors.slope
    columns = problem.design[:, slopes] - problem.priors.anchor[slopes]
    design, scaling = standardise(columns, problem.trials, intercept)
    priors = Priors.of([Flat()] * flat.sum(), scaling, problem.shape.contrasts)
    names = np.array(problem.names)[flat]
    part = replace(problem, design=design, scaling=scaling, priors=priors, names=tuple(names))
    loose = aliased_terms(part)
    cause = "collinear"
    if not loose.any():
        loose = (analyse(part).limits != 0).reshape(-1, len(names)).any(axis=0)
        cause = "separated"
    if loose[int(intercept) :].any():
        loose[: int(intercept)] = False  # the intercept at the means moves with any loose slope
    if loose.any():
        raise InputError(
            f"The flat prior on {listing(names[loose])} leaves the posterior improper, because "
            f"the data are {cause} there; give a proper prior such as normal(0, 2.5)."
        )


def posterior_mode(problem: Problem) -> Optimum:
    """Minimise NLL - log prior."""
    priors = problem.priors
    objective = Penalised(NegativeLogLikelihood(problem), priors.penalty, priors.curvature)
    start, guess = starting_point(problem)
    best = minimise(objective, start, None if guess is None else guess + priors.curvature(start))
    if priors.heavy_tailed:
        # A heavy tail can give one mode near the prior's centre and another near the data's.
        wide = replace(priors, df=np.full_like(priors.df, np.inf)).widened(30)
        centre = priors.from_standard(np.zeros((priors.contrasts, len(priors.scale)))).ravel()
        for other in (centre, posterior_mode(replace(problem, priors=wide)).point):
            rival = minimise(objective, other)
            if rival.converged and (rival.value < best.value - 1e-9 or not best.converged):
                best = rival
    return settle(objective, best, problem.reach)
