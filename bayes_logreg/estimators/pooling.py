"""Fit each imputation by one method, and pool the results."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import Unavailable, listing
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.point import Point
from bayes_logreg.estimators.pooled import Pooled
from bayes_logreg.estimators.pooled_draws import PooledDraws, thinned_for_pooling
from bayes_logreg.estimators.posterior import Sampling
from bayes_logreg.imputation.completed import ImputedProblem

type Fitter = Callable[[Problem, Sampling], Estimate]


def pool_points(
    problem: ImputedProblem, fit: Callable[[Problem], Estimate], has_prior: bool
) -> Pooled:
    """`fit` is the MLE, Firth's method or MAP."""
    parts: list[Point] = []
    with progress.task("Fitting the imputations", len(problem.designs)) as report:
        for each in problem.completed:
            try:
                part = fit(each)
            except Unavailable as reason:  # leaving it out would bias the others
                if not parts:
                    raise
                raise Unavailable(f"In imputation {len(parts) + 1}: {reason}") from reason
            assert isinstance(part, Point)
            parts.append(part)
            report(len(parts))
    return Pooled.of_parts(problem, parts, has_prior, fit)


def pool_draws(problem: ImputedProblem, fit: Fitter, sampling: Sampling) -> PooledDraws:
    """Each imputation has its own seed, and all have the same sampler."""
    count, parts, troubles = len(problem.designs), list[Draws](), []
    seeds = np.random.default_rng(sampling.seed).integers(2**63, size=count).tolist()
    with progress.task("Sampling the imputations", count) as report:
        for number, (each, seed) in enumerate(zip(problem.completed, seeds, strict=True), 1):
            part = fit(each, replace(sampling, seed=seed)).draws
            assert part is not None
            if parts and part.chains.sampler != parts[0].chains.sampler:
                return pool_draws(problem, fit, replace(sampling, sampler="hmc"))
            if part.complaints:
                troubles.append(f"in imputation {number}, {listing(part.complaints)}")
            parts.append(thinned_for_pooling(part, count, sampling.draws))
            report(number)
    return PooledDraws.of_parts(parts, int(sampling.seed), troubles[:2])
