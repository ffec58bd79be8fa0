"""Draw parameters from the prior, and outcomes from parameters."""

import numpy as np

from bayes_logreg.core.distributions import (
    Exponential,
    GroupPrior,
    HalfNormal,
    HalfStudentT,
    LearnedScale,
)
from bayes_logreg.core.likelihood import probabilities
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array


def _draw_spread(
    prior: GroupPrior | LearnedScale, count: int, random: np.random.Generator
) -> Array:
    match prior:
        case Exponential():
            return random.exponential(1 / prior.rate, count)
        case HalfNormal():
            return np.abs(random.normal(0, prior.sigma, count))
        case HalfStudentT():
            return np.abs(prior.sigma * random.standard_t(prior.df, count))
        case LearnedScale():
            return random.lognormal(np.log(prior.median), prior.log_sd, count)


def draw_prior(problem: Problem, count: int, random: np.random.Generator) -> Array:
    """(count, parameters) points. What is drawn for a term with a flat prior means nothing."""
    priors, shape = problem.priors, problem.shape
    spreads = [_draw_spread(prior, count, random)[:, None] for prior in problem.spread_priors]
    standard = random.standard_normal((count, shape.contrasts, shape.terms))
    heavy = np.isfinite(priors.df)
    df = priors.df[heavy]
    standard[..., heavy] *= np.sqrt(df / random.chisquare(df, (count, 1, len(df))))
    if priors.learned_scale:
        standard[..., priors.learned] *= spreads[-1][..., None]
    effects = [
        spreads[k] * random.standard_normal((count, n)) for k, n in enumerate(shape.group_sizes)
    ]
    coef = priors.from_standard(standard).reshape(count, -1)
    return np.hstack([coef, *effects, *map(np.log, spreads)])


def draw_counts(problem: Problem, points: Array, random: np.random.Generator) -> Array:
    """(..., classes, rows) outcomes for the problem's rows."""
    chances = np.moveaxis(probabilities(problem.linear_predictor(points)), -2, -1)
    return np.moveaxis(random.multinomial(np.ceil(problem.trials).astype(int), chances), -1, -2)
