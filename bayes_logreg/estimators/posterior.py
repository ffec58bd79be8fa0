"""The full posterior: choose a sampler, check its draws, and try harder if they are poor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, TypedDict, get_args

import numpy as np

from bayes_logreg.core import unseen
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.core.separation import aliased_directions, analyse
from bayes_logreg.errors import InputError, listing, unknown
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Basis
from bayes_logreg.estimators.map import posterior_mode
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import RANK_TOLERANCE, split_space, unit_rows
from bayes_logreg.sampling import hmc, independence, nuts
from bayes_logreg.sampling.chains import SMALLEST_ESS, Chains, rough_diagnostics
from bayes_logreg.sampling.local_scales import following_local_scales, to_points
from bayes_logreg.sampling.target import Target, work
from bayes_logreg.sampling.whitening import (
    Whitening,
    following_spreads,
    holding,
    with_light_tails,
    with_positive_widths,
)

Sampler = Literal["auto", "hmc", "nuts", "independence"]
SAMPLERS = get_args(Sampler)
DRAWS = 1000
QUICK_HMC_WORK = 80_000  # equations x rows x (terms + 36): about a second of one core's time
WALKERS = (500, 80), (3000, 40), (math.inf, 16)  # up to so much work, so many: each must warm up
WARM_UP, NUTS_WARM_UP = 60, 200
MOST_PROPOSED = 1000  # parameters; among more, or with local scales, no proposal comes close
MOST_DRAWN_VALUES = 500_000_000
MOST_THINNED_VALUES = 100_000_000  # the sampler holds every draw until it is done
EFFORTS = (1, 2, 4)  # how many times the draws each attempt takes
ACCEPTANCES = (0.85, 0.95, 0.99)  # the next is aimed for after a divergence


class SamplingOptions(TypedDict, total=False):
    """The keywords of every call that may sample."""

    sampler: Sampler
    draws: int | None
    chains: int
    seed: int


@dataclass(frozen=True)
class Sampling:
    """How to draw from the posterior. `draws` is per chain; left out, 1,000 or more as needed."""

    sampler: Sampler = "auto"
    draws: int | None = None
    chains: int = 4
    seed: int = 0
    hasty: bool = False  # one of many refits, so "auto" tries the quicker sampler on any size
    rough: bool = False  # one whose mean predictions are all that is wanted: a short run will do

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS:
            raise unknown("sampler", self.sampler, SAMPLERS)
        limits = [("chains", self.chains, 1, 256), ("seed", self.seed, 0, 2**63 - 1)]
        if self.draws is not None:
            limits.append(("draws", self.draws, 10, 1_000_000))
        for name, value, least, most in limits:
            if not (isinstance(value, Integral) and least <= value <= most):
                raise InputError(
                    f"Give {name} as a whole number from {least} to {most:,}, not {value}."
                )


def _laplace(problem: Problem, held: Array) -> Whitening:
    if problem.priors.spreads:
        return following_spreads(problem, held)
    mode = posterior_mode(problem)
    return Whitening(mode.point, holding(mode.root, held))


@np.errstate(all="ignore")
def whiten(problem: Problem) -> Whitening:
    """The coordinates to sample in."""
    problem = replace(problem, counts=problem.family.with_a_mode(problem.counts))
    if problem.shape.local_scales:
        w = following_local_scales(problem, _laplace)
    else:
        w = _laplace(problem, np.empty((0, 0)))
    return with_light_tails(with_positive_widths(w, problem.shape), problem, _loose(problem))


def _loose(problem: Problem) -> Array:
    """(coefficients, k): the directions in which only heavy-tailed priors hold the posterior."""
    priors, size = problem.priors, problem.shape.coefficients
    if priors.gaussian:
        return np.empty((size, 0))
    aliased = problem.shape.in_each_equation(aliased_directions(problem).T).T
    cone = analyse(problem, signs=False).cone
    free = split_space(np.hstack([aliased, cone.basis if cone else aliased]).T)[0]
    light = priors.marked(lambda stated: stated.prior.gaussian and stated.prior.proper)
    held = unit_rows(priors.jacobian[np.repeat(light[priors.order], len(priors.mixing))]) @ free
    return (
        free @ split_space(np.where(np.abs(held) > RANK_TOLERANCE, held, 0))[1]
        if free.size
        else free
    )


def _heavy_tailed(problem: Problem) -> bool:
    """Whether a prior without a variance is all that holds some term in."""
    priors = problem.priors
    heavy = unit_rows(priors.matrix[priors.marked(lambda stated: not stated.prior.has_variance)])
    if not len(heavy):
        return False
    cone, functionals = (
        analyse(problem, signs=False).cone,
        np.kron(np.eye(problem.shape.equations), heavy),
    )
    separated = cone is not None and (cone.limits(functionals) != 0).any()
    return bool(
        separated
        or (np.abs(heavy[:, : problem.shape.terms] @ aliased_directions(problem)) > 1e-6).any()
    )


def _hmc_is_quick(problem: Problem) -> bool:
    return problem.family.cost * problem.rows * (problem.shape.terms + 36) <= QUICK_HMC_WORK


def _thinning(problem: Problem, whitening: Whitening, values: int) -> int:
    """Where terms outnumber rows, they take turns to escape the horseshoe, and do so slowly.

    A learned scale moves slowly near separation.
    """
    wanted = min(math.ceil(4 * problem.shape.local_scales / problem.rows), 8)
    wanted = max(wanted, 1 + int(2 * whitening.flattening[0]))
    return max(min(wanted, MOST_THINNED_VALUES // values), 1)


def _runs(
    problem: Problem, whitening: Whitening, sampling: Sampling, random: np.random.Generator
) -> Iterator[Chains]:
    """Ever more careful runs, for as long as the caller asks for another."""
    sampler, draws, chains = sampling.sampler, sampling.draws, sampling.chains
    forced = sampler == "independence"
    hopeful = not problem.shape.local_scales and whitening.dimension <= MOST_PROPOSED
    if forced or (sampler == "auto" and hopeful and (sampling.hasty or not _hmc_is_quick(problem))):
        proposal = independence.tune(problem, whitening, random)
        # Independence draws repeat themselves, and on few rows they cost next to nothing.
        usual = draws or (4 * DRAWS if problem.rows <= 1000 else DRAWS)
        for multiple in (1, 4):
            if forced or proposal.efficiency > 0.2:
                run = independence.sample(
                    problem,
                    whitening,
                    proposal,
                    draws=multiple * usual,
                    chains=chains,
                    random=random,
                )
                yield run
                if run.complaints and not forced:
                    break
    if not forced:
        yield from _gliding_runs(problem, whitening, sampling, random)


def _gliding_runs(
    problem: Problem, whitening: Whitening, sampling: Sampling, random: np.random.Generator
) -> Iterator[Chains]:
    """Of HMC, or of NUTS if that was asked for."""
    chains, by_nuts = sampling.chains, sampling.sampler == "nuts"
    count = next(count for most, count in WALKERS if work(problem) < most)
    target = Target(problem, whitening, 1 if by_nuts else chains * math.ceil(count / chains))
    walkers = hmc.Walkers(target, random)
    cautions = iter(ACCEPTANCES[bool(len(whitening.to_tails)) :])  # a bent tail is steep behind
    acceptance = next(cautions)
    for multiple in EFFORTS:
        draws = multiple * (sampling.draws or DRAWS)
        thin = _thinning(problem, whitening, draws * chains * whitening.dimension)
        if by_nuts:
            seed, tune = int(random.integers(2**63)), max(NUTS_WARM_UP * multiple, 50 * thin)
            z, stats = nuts.sample(
                target,
                draws=draws,
                chains=chains,
                seed=seed,
                tune=tune,
                acceptance=acceptance,
                thin=thin,
            )
        else:
            walkers.warm_up(WARM_UP * (1 if sampling.rough else min(thin, 3)), acceptance)
            z, stats = walkers.sample(draws, chains, min(thin, 2) if sampling.rough else thin)
        yield Chains(to_points(z, whitening, problem)[0], "nuts" if by_nuts else "hmc", stats)
        if stats["diverging"].any():
            acceptance = next(cautions, acceptance)


def plainly_mixed(estimate: Draws) -> bool:
    """A quick screen for independence draws, whose full diagnostics cost more than they did."""
    run = estimate.chains
    if run.sampler != "independence" or run.complaints or run.pareto_k > 0.5:
        return False
    ess, r_hat = rough_diagnostics(estimate.reported)
    return bool(ess.min() > 3 * SMALLEST_ESS and r_hat.max() < 1.005)  # a wide margin on both


def fit(problem: Problem, sampling: Sampling) -> Draws:
    """Draw from the posterior."""
    require_proper_posterior(problem)
    size = problem.shape.coefficients + sum(problem.shape.group_sizes) + problem.shape.local_scales
    if (sampling.draws or DRAWS) * sampling.chains * size > MOST_DRAWN_VALUES:
        raise InputError(
            f"Draws x chains x parameters may not exceed {MOST_DRAWN_VALUES:,}; ask for "
            "fewer draws."
        )
    attempts: list[str] = []
    heavy_tailed, reduced = _heavy_tailed(problem), unseen.reduce(problem)
    seen, random = reduced.problem if reduced else problem, np.random.default_rng(sampling.seed)
    for run in _runs(seen, whiten(seen), sampling, random):
        run = replace(run, points=reduced.restore(run.points, random)) if reduced else run
        estimate = Draws(Basis.of(problem), run, int(sampling.seed), heavy_tailed, tuple(attempts))
        if (
            (sampling.rough and not run.complaints)
            or plainly_mixed(estimate)
            or not estimate.complaints
        ):
            break
        attempts.append(f"{run.sampler}: {listing(estimate.complaints)}")
    return estimate
