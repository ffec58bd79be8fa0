"""Equal-tailed intervals for many rows of draws: `np.quantile`'s values, several times as fast."""

import numpy as np

from bayes_logreg.numerics.blocks import Array


def _smallest(draws: Array, count: int) -> Array:
    """(rows, at least `count`): each row's smallest draws, in order.

    Sorting is slow, so most draws are ruled out first. If they are dealt into piles, the
    `count`-th smallest of the piles' minima has at least `count` draws at or below it.
    """
    rows, length = draws.shape
    depth = max(length // (2 * count), 1)
    minima = draws[:, length % depth :].reshape(rows, depth, length // depth).min(axis=1)
    bound = np.partition(minima, count - 1)[:, count - 1, None]
    kept = np.flatnonzero(~(draws > bound))  # written so as to keep NaN
    sizes = np.bincount(kept // length, minlength=rows)
    tail = np.full((rows, sizes.max(initial=count)), np.inf)
    tail[np.arange(tail.shape[1]) < sizes[:, None]] = draws.ravel()[kept]
    tail[np.isnan(tail).any(axis=1)] = np.nan
    return np.sort(tail)


def equal_tailed(draws: Array, level: float) -> Array:
    """(2, ...): the lower and upper limits of draws that lie along the first axis."""
    flat = draws.T.reshape(-1, len(draws))
    position = (len(draws) - 1) * (1 - level) / 2
    rank = int(position)
    lower, upper = _smallest(flat, rank + 2), -_smallest(-flat, rank + 2)
    outer, inner = (np.column_stack([lower[:, k], upper[:, k]]) for k in (rank, rank + 1))
    return (outer + (position - rank) * (inner - outer)).reshape(*draws.T.shape[:-1], 2).T
