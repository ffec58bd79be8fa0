"""The logit link, for two classes or more, with one exponential a row and no overflow."""

import math
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from bayes_logreg.numerics.blocks import Array

LARGE_LOG_ODDS = 20
MANY_VALUES = 4000


def sigmoid(log_odds: ArrayLike) -> Array:
    """The probability 1 / (1 + exp(-log_odds))."""
    with np.errstate(over="ignore"):  # 1 / inf is the right answer, 0
        return 1 / (1 + np.exp(np.multiply(log_odds, -1.0)))


def logit(probability: ArrayLike) -> Array:
    """The log odds log(p / (1 - p)); the inverse of `sigmoid`."""
    return special.logit(probability)


def _sum_of_logs(values: Array, weights: Array, largest_log: float) -> Array:
    """The weighted sum of log(values) along the last axis, for values that are not tiny.

    Logarithms are slow, so equally weighted values are first multiplied together, as many as
    cannot overflow: log a + log b = log ab.
    """
    if values.size < MANY_VALUES or (weights != 1).any():
        return np.log(values) @ weights
    together = min(int(np.log(np.finfo(values.dtype).max) / largest_log), 32)
    count = math.ceil(values.shape[-1] / together)
    left_over = values.shape[-1] % count
    products = values[..., left_over:].reshape(*values.shape[:-1], -1, count).prod(axis=-2)
    products[..., :left_over] *= values[..., :left_over]
    return np.log(products).sum(axis=-1)


def gram(design: Any, weights: Array) -> Array:
    """X' W X. A matrix times its own transpose takes half the time of that as written."""
    if sparse.issparse(design):
        each = [(design.T @ (design * w[:, None])).toarray() for w in np.atleast_2d(weights)]
        return np.reshape(each, (*weights.shape[:-1], *each[0].shape))
    half = design.T * np.sqrt(weights)[..., None, :]
    return half @ half.mT


class Odds:
    """The odds exp(eta) and their total 1 + exp(eta), from which everything else follows.

    If some eta is large, each row's odds are scaled to below 1, the baseline's included.
    That changes no probability, and nothing overflows.
    """

    def __init__(self, eta: Array) -> None:
        self._largest = float(eta.max(initial=0))
        self._shift = None
        self._baseline: Array | float = 1.0
        if not self._largest < LARGE_LOG_ODDS:
            self._shift = eta.max(axis=-2, initial=0) + 1  # exp is slow on a mix with exact zeros
            self._largest, self._baseline = 0.0, np.exp(-self._shift)
            eta = eta - self._shift[..., None, :]
        self._eta, self._odds = eta, np.exp(eta)
        self._total = self._baseline + self._odds[..., 0, :]
        for k in range(1, eta.shape[-2]):
            self._total += self._odds[..., k, :]

    def loss(self, counts: Array, trials: Array) -> Array:
        """(...): the NLL of all the rows, without the constant that counts orderings."""
        loss = _sum_of_logs(self._total, trials, self._largest + math.log(len(counts)))
        for k, seen in enumerate(counts[1:]):
            loss = loss - self._eta[..., k, :] @ seen
        return loss if self._shift is None else loss + self._shift @ counts[0]

    @cached_property
    def _rest(self) -> Array:
        """The odds of every class but each. Adding them up keeps the precision that 1 - p loses."""
        if self._odds.shape[-2] == 1 and self._shift is None:
            return np.ones((1, 1))
        rest = np.empty(self._odds.shape)
        rest[..., 0, :], after = self._baseline, np.zeros(1)
        for k in range(1, rest.shape[-2]):
            np.add(rest[..., k - 1, :], self._odds[..., k - 1, :], out=rest[..., k, :])
        for k in reversed(range(1, rest.shape[-2])):
            rest[..., k - 1, :] += (after := after + self._odds[..., k, :])
        return rest

    def residuals(self, counts: Array, trials: Array) -> Array:
        """(..., equations, rows): the NLL's derivative in eta, n p - y = (n - y) p - y (1 - p)."""
        residuals = (trials - counts[1:]) * self._odds
        residuals -= counts[1:] * self._rest
        residuals /= self._total[..., None, :]
        return residuals

    def weights(self, trials: Array, j: int = 0, k: int = 0) -> Array:
        """The size of the NLL's second derivative in eta: n p (1 - p), or n p_j p_k if j != k."""
        partner = (self._rest if j == k else self._odds)[..., k, :]
        return trials * self._odds[..., j, :] * partner / self._total**2

    def information(self, design: Array, counts: Array, trials: Array) -> Array:
        """X' W X for each pair of classes."""
        *each, equations, _ = self._odds.shape
        hessian = np.empty((*each, *(equations, design.shape[1]) * 2))
        for j, k in combinations_with_replacement(range(equations), 2):
            block = gram(design, self.weights(trials, j, k))
            hessian[..., j, :, k, :] = hessian[..., k, :, j, :] = block if j == k else -block
        return hessian.reshape(*each, equations * design.shape[1], -1)

    def shift_curvature(self, counts: Array, trials: Array) -> tuple[Array, Array]:
        return self.weights(trials), np.empty((len(trials), 0))

    def skew(self) -> Array:
        """The derivative of log(weights) in eta, for two classes: 1 - 2 p."""
        return (self._baseline - self._odds[..., 0, :]) / self._total

    def probabilities(self) -> Array:
        """(..., classes, rows), the baseline's first."""
        baseline = (self._baseline / self._total)[..., None, :]
        return np.concatenate([baseline, self._odds / self._total[..., None, :]], axis=-2)

    def log_probabilities(self) -> Array:
        """(..., classes, rows), accurate even for a class that is all but impossible."""
        scores = with_baseline(self._eta)
        if self._shift is not None:
            scores[..., 0, :] -= self._shift
        return scores - np.log(self._total)[..., None, :]


def with_baseline(eta: Array) -> Array:
    """(..., classes, rows): eta with the baseline's zero put first."""
    return np.concatenate([np.zeros_like(eta[..., :1, :]), eta], axis=-2)
