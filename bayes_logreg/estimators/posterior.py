"""The full posterior: choose a sampler, check its draws, and try harder if they are poor."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np

from bayes_logreg.core.mode import require_proper_posterior
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import aliased_terms, analyse
from bayes_logreg.errors import InputError, listing, unknown
from bayes_logreg.estimators.estimate import PosteriorEstimate
from bayes_logreg.sampling import independence
from bayes_logreg.sampling.chains import SMALLEST_ESS, Chains, rough_diagnostics
from bayes_logreg.sampling.whitening import Whitening, whiten

SAMPLERS = ("auto", "nuts", "independence")
DRAWS = 1000
QUICK_NUTS_WORK = 80_000  # contrasts x rows x (terms + 36): about a second of one core's time
MOST_DRAWN_VALUES = 500_000_000
# Each NUTS attempt: how many times the draws, tuning steps, target acceptance.
EFFORTS = ((1, 150, 0.8), (2, 500, 0.92), (4, 1000, 0.99))


def check_options(sampler: str, draws: int | None, chains: int, seed: int) -> None:
    """Refuse sampling options that cannot work."""
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    limits = [("chains", chains, 1, 256), ("seed", seed, 0, 2**63 - 1)]
    if draws is not None:
        limits.append(("draws", draws, 10, 1_000_000))
    for name, value, least, most in limits:
        if not (isinstance(value, Integral) and least <= value <= most):
            raise InputError(
                f"Give {name} as a whole number from {least} to {most:,}, not {value}."
            )


def _heavy_tailed(problem: Problem) -> bool:
    """Whether a prior without a variance is all that holds some term in."""
    heavy = problem.priors.df <= 2
    if not heavy.any():
        return False
    loose = (analyse(problem).limits != 0).reshape(-1, len(heavy)).any(axis=0)
    loose |= aliased_terms(problem)
    return bool((heavy & loose).any())


def _nuts_is_quick(problem: Problem) -> bool:
    return problem.shape.contrasts * problem.rows * (problem.shape.terms + 36) <= QUICK_NUTS_WORK


def _runs(
    problem: Problem, whitening: Whitening, sampler: str, draws: int | None, chains: int, seed: int
) -> Iterator[Chains]:
    """Ever more careful runs, for as long as the caller asks for another."""
    random = np.random.default_rng(seed)
    forced = sampler == "independence"
    if forced or (sampler == "auto" and not _nuts_is_quick(problem)):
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
            yield nuts.sample(
                problem,
                whitening,
                draws=multiple * (draws or DRAWS),
                chains=chains,
                seed=int(random.integers(2**63)),
                tune=tune,
                target_accept=target_accept,
            )


def _plainly_mixed(estimate: PosteriorEstimate) -> bool:
    """A quick screen for independence draws, whose full diagnostics cost more than they did."""
    run = estimate.chains
    if run.sampler != "independence" or run.complaints or run.pareto_k > 0.5:
        return False
    ess, r_hat = rough_diagnostics(estimate.reported)
    return bool(ess.min() > 3 * SMALLEST_ESS and r_hat.max() < 1.005)  # a wide margin on both


def fit(
    problem: Problem,
    *,
    sampler: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    seed: int = 0,
) -> PosteriorEstimate:
    """Draw from the posterior. `draws` is per chain; left out, it is 1,000 or more as needed."""
    check_options(sampler, draws, chains, seed)
    require_proper_posterior(problem)
    whitening, heavy_tailed = whiten(problem), _heavy_tailed(problem)
    if (draws or DRAWS) * chains * whitening.dimension > MOST_DRAWN_VALUES:
        raise InputError(
            f"Draws x chains x parameters may not exceed {MOST_DRAWN_VALUES:,}; ask for "
            "fewer draws."
        )
    attempts: list[str] = []
    for run in _runs(problem, whitening, sampler, draws, chains, seed):
        estimate = PosteriorEstimate(
            run, problem.shape, problem.scaling.to_user, int(seed), heavy_tailed, tuple(attempts)
        )
        if _plainly_mixed(estimate) or not estimate.complaints:
            break
        attempts.append(f"{run.sampler}: {listing(estimate.complaints)}")
    return estimate
