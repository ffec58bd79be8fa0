"""Sums over all the ways to choose a matched set's cases, for many sets of like size at once.

With one case the sum is a softmax. With m, give the members independent chances
p = sigmoid(eta + tilt) that add up to about m. The sum is then a known multiple of P(exactly m),
which is not small, and that is a short Fourier sum of the characteristic function. So nothing
overflows or cancels, however large the set.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_logreg.families.odds import gram
from bayes_logreg.numerics.blocks import Array


class Batch(NamedTuple):
    """Sets padded to one size. One with more cases than controls has their roles swapped."""

    sets: Array
    members: Array  # (sets, size): rows
    trials: Array  # (sets, size): zero for padding
    chosen: Array  # (sets,): how many cases, or controls if they are fewer
    sign: Array  # (sets, 1): -1 where they are controls

    @property
    def waves(self) -> int:
        """An odd number of Fourier terms that is exact, or by Bernstein's bound within 1e-17."""
        size = self.trials.sum(axis=1)
        needed = np.minimum(size - self.chosen + 1, 14 + np.sqrt(169 + 78 * self.chosen))
        return int(needed.max()) | 1 if self.chosen.max() > 1 else 1


def batches(sets: Array, counts: Array) -> list[Batch]:
    """Those of the sets that have both cases and controls."""
    order, trials, sizes = np.argsort(sets, kind="stable"), counts.sum(axis=0), np.bincount(sets)
    controls, cases = (np.bincount(sets, each) for each in counts)
    chosen, starts, found = np.minimum(cases, controls), sizes.cumsum() - sizes, []
    kinds = np.where(chosen > 0, 100 * np.frexp(sizes - 1)[1] + np.frexp(chosen - 1)[1], -1)
    for kind in np.unique(kinds[kinds >= 0]):
        own = np.flatnonzero(kinds == kind)
        places = np.arange(sizes[own].max())
        members = order[starts[own, None] + np.minimum(places, sizes[own, None] - 1)]
        sign = np.where(cases[own] > controls[own], -1.0, 1.0)[:, None]
        found.append(
            Batch(own, members, trials[members] * (places < sizes[own, None]), chosen[own], sign)
        )
    return found


def tilted(eta: Array, batch: Batch) -> Array:
    """eta plus a constant for each set, so that about the right number would be chosen."""
    level = special.logit(batch.chosen / batch.trials.sum(axis=1))
    low, high = level - eta.max(axis=-1), level - eta.min(axis=-1)
    tilt = level - np.vecdot(eta, batch.trials) / batch.trials.sum(axis=1)
    for step in range(300):
        p = special.expit(eta + tilt[..., None])
        excess, variance = (
            np.vecdot(p, batch.trials) - batch.chosen,
            np.vecdot(p - p * p, batch.trials),
        )
        if not (far := excess**2 > 0.05 + variance / 2).any():
            break
        low, high = np.where(excess < 0, tilt, low), np.where(excess > 0, tilt, high)
        newton = tilt - excess / (variance + 1e-300)
        safe = (low < newton) & (newton < high) & (step % 4 < 3)
        tilt = np.where(far, np.where(safe, newton, (low + high) / 2), tilt)
    return eta + tilt[..., None]


class OneChosen:
    """`eta` is shifted within each set; `log_total` is the log of the sum at that eta."""

    def __init__(self, eta: Array, batch: Batch) -> None:
        self.eta, self._trials = eta - eta.max(axis=-1, keepdims=True), batch.trials
        self._odds = np.exp(self.eta)
        self._total = np.vecdot(self._odds, batch.trials)
        self.log_total = np.log(self._total)

    @cached_property
    def chances(self) -> Array:
        """(..., sets, size): that one of a row's trials is chosen."""
        return self._odds / self._total[..., None]

    def covariance(self, x: Array) -> Array:
        """Of the sum of the chosen rows of x, (sets, size, terms), summed over the sets."""
        weights = self.chances * self._trials
        centred = x - np.vecmat(weights, x)[:, None]
        return gram(centred.reshape(-1, x.shape[-1]), weights.ravel())

    def skewness(self, x: Array, root: Array) -> Array:
        """(sets, size): the derivative in eta of the trace of root' `covariance` root."""
        weights, whitened = (
            self.chances * self._trials,
            (x.reshape(-1, len(root)) @ root).reshape(x.shape),
        )
        centred = whitened - np.vecmat(weights, whitened)[:, None]
        leverages = weights * np.vecdot(centred, centred)
        return leverages - weights * leverages.sum(axis=1, keepdims=True)


class SeveralChosen:
    """As `OneChosen`."""

    def __init__(self, eta: Array, batch: Batch) -> None:
        self.eta, self._trials = tilted(eta, batch), batch.trials[..., None]
        angles = 2j * np.pi * np.arange(batch.waves // 2 + 1) / batch.waves  # the rest mirror these
        self._p, self._turns = (
            (special.expit(self.eta) * (batch.trials > 0))[..., None],
            np.exp(angles),
        )
        self._factors = 1 + self._p * (self._turns - 1)
        powers = self._factors if batch.trials.max() == 1 else self._factors**self._trials
        terms = powers.prod(axis=-2) * np.exp(-np.outer(batch.chosen, angles))
        terms *= np.where(angles, 2, 1) / batch.waves
        exactly = terms.real.sum(axis=-1)
        self._shares = terms / exactly[..., None]
        self.log_total = np.log(exactly) + np.vecdot(np.logaddexp(0, self.eta), batch.trials)

    @cached_property
    def _by_wave(self) -> Array:
        return self._p * self._turns / self._factors

    @cached_property
    def chances(self) -> Array:
        return np.matvec(self._by_wave, self._shares).real.clip(0, 1)

    def covariance(self, x: Array) -> Array:
        x = x - x.mean(axis=1, keepdims=True)
        q, flat = self._by_wave, x.reshape(-1, x.shape[-1])
        own = np.matvec(self._trials * q * (1 - q), self._shares).real.ravel()
        means = ((self._trials * (q - self.chances[..., None])).mT @ x).reshape(-1, x.shape[-1])
        return (flat.T * own) @ flat + ((means.T * self._shares.ravel()) @ means).real
