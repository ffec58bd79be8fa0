"""The independence sampler's proposal, and how it is fitted to the posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.densities import t_log_density

STRETCHED_SHARE = 0.1
PILOT, HOPELESS = 64, 3  # so many proposals, and an interquartile range of their log weights
WEAKLY_INFORMED = 0.15  # a coefficient's SD as a share of its prior's


@dataclass(frozen=True)
class Proposal:
    """A multivariate t in whitened coordinates. A few draws are stretched along one of `tails`."""

    centre: Array
    axes: Array
    df: float
    efficiency: float = np.nan  # share of proposals that count, by their importance weights
    tails: Array | None = None  # (tails, dimension): a direction, times 1 / its stretch

    def with_prior_tails(self, standard: Array) -> "Proposal":
        """Reach as far as the prior does along each coefficient that the data hardly inform.

        On one side of a rare exposure the likelihood is flat, so the posterior has the prior's
        tail there. `standard` maps whitened coordinates to the priors' standard variables.
        """
        tails = standard @ self.axes
        shares = np.linalg.norm(tails, axis=1)
        tails = tails[(shares > WEAKLY_INFORMED) & (shares < 0.9)]
        return replace(self, tails=tails) if len(tails) else self

    def draw(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Proposals, and their log density up to a constant."""
        t = random.standard_normal((count, len(self.centre)))
        t *= np.sqrt(self.df / random.chisquare(self.df, (count, 1)))
        if self.tails is None:
            return self.centre + t @ self.axes.T, self._log_density(np.vecdot(t, t))

        stretches = 1 / np.linalg.norm(self.tails, axis=1)
        directions = self.tails * stretches[:, None]
        chosen = np.flatnonzero(random.random(count) < STRETCHED_SHARE)
        k = random.integers(len(stretches), size=len(chosen))
        extra = (stretches[k] - 1) * np.vecdot(t[chosen], directions[k])
        t[chosen] += extra[:, None] * directions[k]

        squared = np.vecdot(t, t)
        unstretched = squared - (1 - stretches[:, None] ** -2) * (directions @ t.T) ** 2
        densities = self._log_density(np.vstack([squared, unstretched]))
        shares = np.append(1 - STRETCHED_SHARE, STRETCHED_SHARE / len(stretches) / stretches)
        highest = densities.max(axis=0)
        return self.centre + t @ self.axes.T, highest + np.log(shares @ np.exp(densities - highest))

    def _log_density(self, squared: Array) -> Array:
        return t_log_density(squared, self.df, len(self.centre))


# Given a proposal and a count: that many draws from it, and their log importance weights.
type Trial = Callable[[Proposal, int], tuple[Array, Array]]


def _normalised(log_weights: Array) -> tuple[Array, float]:
    """Weights that sum to 1, and the number of equal ones that would be worth as much."""
    weights = special.softmax(log_weights)
    return weights, 1 / (weights @ weights)


def _recentred(z: Array, log_weights: Array, laplace: Proposal) -> Proposal:
    """Move the Laplace approximation from the mode to the mean, given a trial run from it.

    Moving a standard Normal by m adds m . z to its log density, so m is the slope of the misfit
    on z. Regression finds it with far less noise than a weighted mean does.
    """
    squared, size = (z * z).sum(axis=1), z.shape[1]
    misfit = log_weights + t_log_density(squared, laplace.df, size) + squared / 2
    weights, _ = _normalised(log_weights)
    root, line = np.sqrt(weights), np.column_stack([z, np.ones(len(z))])
    slopes = np.linalg.lstsq(line * root[:, None], misfit * root)[0]
    left = misfit - line @ slopes
    # Heavy tails are a misfit of their own, so they may be lighter where there is little other.
    df = 2 + size / np.clip(1.3 * np.linalg.norm(left * root), 0.05, 0.5)
    return Proposal(slopes[:-1], laplace.axes, df, _normalised(left)[1] / len(z))


def fitted(trial: Trial, size: int) -> Proposal:
    """Start from the Laplace approximation. Move it, or if that is too little, match moments."""
    proposal = Proposal(np.zeros(size), np.eye(size), df=2 + 6 * size)
    if (
        size > PILOT
        and np.subtract(*np.quantile(trial(proposal, PILOT)[1], [0.75, 0.25])) > HOPELESS
    ):
        return replace(proposal, efficiency=0.0)
    for repeat, count in enumerate((max(200, 5 * size), 1500, 1500)):
        z, log_weights = trial(proposal, count)
        weights, effective = _normalised(log_weights)
        if not repeat and effective > max(3 * size, count / 3):
            moved = _recentred(z, log_weights, proposal)
            if moved.efficiency > 0.85:
                return moved
        if effective > 0.75 * count or effective < 0.02 * count:
            break
        # Noise in a moment grows with the dimension, so trust the trial run only in part.
        centre = proposal.centre + effective / (effective + size) * (weights @ z - proposal.centre)
        trust = effective / (effective + size**2)
        seen = (z - centre).T * weights @ (z - centre)
        kept = proposal.axes @ proposal.axes.T
        kept *= np.trace(seen) / np.trace(kept)
        proposal = Proposal(
            centre, np.linalg.cholesky(trust * seen + (1 - trust) * kept), 4 + 2 * size
        )
        if repeat and effective > 0.5 * count:
            break
    return Proposal(proposal.centre, proposal.axes, proposal.df, effective / count)
