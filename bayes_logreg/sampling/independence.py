"""Independence Metropolis (Tierney, 1994), with t proposals from the Laplace approximation.

Proposals do not depend on the chain's state, so all are scored at once in matrix products.
The accept step then makes the draws exact. It works only when the proposal is close to the
posterior, which `Chains.complaints` judges.
"""

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import BLOCK_CELLS, Array, map_blocks, slices
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.sampling.importance import smoothed_weights
from bayes_logreg.sampling.local_scales import to_points
from bayes_logreg.sampling.proposal import Proposal, fitted
from bayes_logreg.sampling.whitening import Whitening

WARM_UP = 25


def _losses(problem: Problem, whitening: Whitening, z: Array, points: Array) -> Array:
    """The NLL of every proposal.

    Single precision is three times as fast. It is used on the whitened design, where nothing
    cancels, and only on rows whose losses are small. Its error is then far below Monte Carlo's.
    """
    bent = problem.priors.spreads or problem.shape.gaps or len(whitening.to_tails)
    if bent or not problem.family.by_row:
        return NegativeLogLikelihood(problem).at_each(points)
    shape = problem.shape
    axes = whitening.axes.T.reshape(-1, shape.terms)
    extended = np.vstack([z.T, np.ones(len(z))])
    single = extended.astype(np.float32, order="C")

    def on(rows: slice) -> Array:
        at_mode = problem.linear_predictor(whitening.centre, rows)
        slopes = (axes @ problem.design[rows].T).reshape(z.shape[1], -1)
        small = np.abs(problem.trials[rows] * (1 + np.abs(at_mode))).max() < 100
        proposals = single if small else extended
        basis, counts, trials = (
            array.astype(proposals.dtype)
            for array in (
                np.vstack([slopes, at_mode.ravel()]),
                problem.counts[:, rows],
                problem.trials[rows],
            )
        )
        losses = np.empty(len(z))
        for tile in slices(len(z), 2 * BLOCK_CELLS // at_mode.size):
            eta = (basis.T @ proposals[:, tile]).T  # in memory the proposals run fastest
            losses[tile] = problem.family.at(eta.reshape(-1, *at_mode.shape)).loss(counts, trials)
        return losses

    total = np.zeros(len(z))
    width = 256 if problem.rows > 1024 else 2048  # blocks of 1,024 rows, or fewer to use every core
    with progress.task("Sampling", problem.rows) as report:
        for done, losses in enumerate(map_blocks(on, problem.rows, width)):
            total += losses
            report(done * BLOCK_CELLS / width)
    return total


def _propose(
    problem: Problem,
    whitening: Whitening,
    proposal: Proposal,
    count: int,
    random: np.random.Generator,
) -> tuple[Array, Array, Array]:
    """Proposals in whitened and in working coordinates, with their log importance weights."""
    z, density = proposal.draw(count, random)
    with np.errstate(all="ignore"):
        points, jacobian = to_points(z, whitening, problem)
        posterior = (
            problem.priors.log_density(points) + jacobian - _losses(problem, whitening, z, points)
        )
    log_weights = np.nan_to_num(posterior - density, nan=-1e300, posinf=-1e300, neginf=-1e300)
    return z, points, log_weights - log_weights.max()


def tune(problem: Problem, whitening: Whitening, random: np.random.Generator) -> Proposal:
    """Fit a proposal to the posterior by trial runs."""

    def trial(proposal: Proposal, count: int) -> tuple[Array, Array]:
        z, _, log_weights = _propose(problem, whitening, proposal, count, random)
        return z, log_weights

    proposal, priors = fitted(trial, whitening.dimension), problem.priors
    if problem.priors.spreads:
        return proposal
    proper = np.repeat(~priors.flat[priors.order], problem.family.equations)
    return proposal.with_prior_tails(priors.jacobian[proper] @ whitening.axes)


def _accept(log_weights: Array, random: np.random.Generator) -> list[int]:
    """Metropolis-Hastings over a list of proposals: which one the chain holds at each step."""
    weights = log_weights.tolist()
    hurdles = (log_weights + random.standard_exponential(len(weights))).tolist()
    held, path = 0, []
    for step, hurdle in enumerate(hurdles):
        if hurdle > weights[held]:
            held = step
        path.append(held)
    return path


def sample(
    problem: Problem,
    whitening: Whitening,
    proposal: Proposal,
    *,
    draws: int,
    chains: int,
    random: np.random.Generator,
) -> Chains:
    """Run the chains."""
    steps = WARM_UP + draws
    _, points, log_weights = _propose(problem, whitening, proposal, chains * steps, random)
    held = np.array([_accept(part, random) for part in log_weights.reshape(chains, steps)])
    accepted = (held == np.arange(steps))[:, WARM_UP:]
    pareto_k = float(smoothed_weights(log_weights[None])[1][0])
    positions = held[:, WARM_UP:] + steps * np.arange(chains)[:, None]
    return Chains(points[positions], "independence", {"accepted": accepted}, pareto_k)
