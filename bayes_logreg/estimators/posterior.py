"""The full posterior: choose a sampler, check its draws, and try harder if they are poor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Literal, TypedDict, get_args

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.core.separation import aliased_directions, analyse
from bayes_logreg.errors import InputError, listing, unknown
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Basis
from bayes_logreg.estimators.map import posterior_mode
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.sampling import independence, unseen
from bayes_logreg.sampling.chains import SMALLEST_ESS, Chains, rough_diagnostics
from bayes_logreg.sampling.local_scales import following_local_scales
from bayes_logreg.sampling.whitening import (
    Whitening,
    following_spreads,
    holding,
    with_positive_widths,
)

Sampler = Literal["auto", "nuts", "independence"]
SAMPLERS = get_args(Sampler)
DRAWS = 1000
QUICK_NUTS_WORK = 80_000  # equations x rows x (terms + 36): about a second of one core's time
MOST_DRAWN_VALUES = 500_000_000
MOST_THINNED_VALUES = 100_000_000  # the sampler holds every draw until it is done
# Each NUTS attempt: how many times the draws, tuning steps, target acceptance.
EFFORTS = ((1, 150, 0.8), (2, 500, 0.92), (4, 1000, 0.99))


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


def whiten(problem: Problem) -> Whitening:
    """The coordinates to sample in."""
    problem = replace(problem, counts=problem.family.with_a_mode(problem.counts))
    if problem.shape.local_scales:
        return with_positive_widths(following_local_scales(problem, _laplace), problem.shape)
    return with_positive_widths(_laplace(problem, np.empty((0, 0))), problem.shape)


def _heavy_tailed(problem: Problem) -> bool:
    """Whether a prior without a variance is all that holds some term in."""
    priors = problem.priors
    heavy = unit_rows(priors.matrix[priors.marked(lambda stated: not stated.prior.has_variance)])
    if not len(heavy):
        return False
    cone, functionals = analyse(problem).cone, np.kron(np.eye(problem.shape.equations), heavy)
    separated = cone is not None and (cone.limits(functionals) != 0).any()
    return bool(
        separated
        or (np.abs(heavy[:, : problem.shape.terms] @ aliased_directions(problem)) > 1e-6).any()
    )


def _nuts_is_quick(problem: Problem) -> bool:
    return problem.family.cost * problem.rows * (problem.shape.terms + 36) <= QUICK_NUTS_WORK


def _thinning(problem: Problem, values: int) -> int:
    """Where terms outnumber rows, they take turns to escape the horseshoe, and do so slowly."""
    wanted = min(math.ceil(4 * problem.shape.local_scales / problem.rows), 8)
    return max(min(wanted, MOST_THINNED_VALUES // values), 1)


def _runs(problem: Problem, whitening: Whitening, sampling: Sampling) -> Iterator[Chains]:
    """Ever more careful runs, for as long as the caller asks for another."""
    sampler, draws, chains = sampling.sampler, sampling.draws, sampling.chains
    random = np.random.default_rng(sampling.seed)
    forced = sampler == "independence"
    bell_shaped = not problem.shape.local_scales  # or no proposal would come close
    if forced or (sampler == "auto" and bell_shaped and not _nuts_is_quick(problem)):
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
        from bayes_logreg.sampling import nuts

        for multiple, tune, target_accept in EFFORTS:
            length = multiple * (draws or DRAWS)
            thin = _thinning(problem, length * chains * whitening.dimension)
            yield nuts.sample(
                problem,
                whitening,
                draws=length,
                chains=chains,
                seed=int(random.integers(2**63)),
                tune=max(tune, 50 * thin),
                target_accept=target_accept,
                thin=thin,
            )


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
    whitening, heavy_tailed = whiten(problem), _heavy_tailed(problem)
    if (sampling.draws or DRAWS) * sampling.chains * whitening.dimension > MOST_DRAWN_VALUES:
        raise InputError(
            f"Draws x chains x parameters may not exceed {MOST_DRAWN_VALUES:,}; ask for "
            "fewer draws."
        )
    attempts: list[str] = []
    whitening, aside = unseen.set_aside(problem, whitening)
    for sampled in _runs(problem, whitening, sampling):
        run = unseen.restore(sampled, aside, int(sampling.seed))
        estimate = Draws(Basis.of(problem), run, int(sampling.seed), heavy_tailed, tuple(attempts))
        if plainly_mixed(estimate) or not estimate.complaints:
            break
        attempts.append(f"{run.sampler}: {listing(estimate.complaints)}")
    return estimate
