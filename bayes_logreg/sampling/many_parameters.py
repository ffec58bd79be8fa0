"""ArviZ's diagnostics (Vehtari et al., 2021) for hundreds of parameters at once.

ArviZ takes them one by one, which would be most of a wide fit's time. A test holds the two equal.
Draws are (parameters, chains, draws).
"""

import numpy as np
from scipy import fft, special

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.quantiles import equal_tailed


def _halves(draws: Array) -> Array:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Array) -> Array:
    """Of the ranks. Repeated draws share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    size = flat.shape[1]
    order = (flat.argsort() + size * np.arange(len(flat))[:, None]).ravel()
    new = np.diff(flat.take(order), prepend=0) != 0
    new[::size] = True
    lengths = np.diff(starts := np.flatnonzero(new), append=flat.size)
    by_double_rank = special.ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.size)
    scores[order] = by_double_rank[2 * (starts % size) + lengths - 1].repeat(lengths)
    return scores.reshape(draws.shape)


def _r_hat(halves: Array) -> Array:
    between, within = halves.mean(axis=2).var(axis=1, ddof=1), halves.var(axis=2, ddof=1)
    return np.sqrt(between / within.mean(axis=1) + 1 - 1 / halves.shape[2])


def _ess(halves: Array) -> Array:
    """Autocorrelations are summed in pairs, while those are positive and falling (Geyer, 1992)."""
    _, chains, length = halves.shape
    means, size = halves.mean(axis=2), fft.next_fast_len(2 * length, real=True)
    waves = fft.rfft(halves - means[..., None], size)
    power = (waves.real**2 + waves.imag**2).mean(axis=1)
    covariances = fft.irfft(power, size)[:, :length] / length
    within = covariances[:, :1]
    total = within + means.var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (within * length / (length - 1) - covariances) / total
    rho[:, 0] = 1

    pairs = rho[:, : (length - 1) // 2 * 2].reshape(len(rho), -1, 2).sum(axis=2)
    counted = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    each, last = np.arange(len(rho)), counted.sum(axis=1)
    rest = np.where(pairs[each, last] >= 0, rho[each, 2 * last], rho[each, 2 * last].clip(0))
    time = 2 * np.vecdot(np.minimum.accumulate(pairs[:, :-1], axis=1), counted) - 1 + rest
    return chains * length / np.where(total[:, 0], time.clip(1 / np.log10(chains * length)), 1)


def diagnose(draws: Array) -> Array:
    """(4, parameters): the mean's Monte Carlo error, bulk ESS, tail ESS and R-hat."""
    halves, flat = _halves(draws), draws.reshape(len(draws), -1)
    scores = _normal_scores(halves)
    tails = [_ess(halves <= limit[:, None, None]) for limit in equal_tailed(flat.T, 0.9)]
    folded = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    error = flat.std(axis=1, ddof=1) / np.sqrt(_ess(halves))
    return np.array(
        [error, _ess(scores), np.minimum(*tails), np.maximum(*map(_r_hat, (scores, folded)))]
    )
