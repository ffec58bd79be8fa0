"""The negative log-likelihood (NLL) with its gradient and Hessian.

For y successes in n trials at log odds eta = x . coef, with p = sigmoid(eta):

    NLL      = sum of  n log(1 + exp(eta)) - y eta
    gradient = X' (n p - y)
    Hessian  = X' diag(n p (1 - p)) X

With more classes, eta has one entry for each class but the baseline, whose own is zero, and
the sigmoid becomes a softmax. Arrays of eta are (..., classes - 1, rows).
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayes_logreg.core.blocks import Array, map_blocks
from bayes_logreg.core.problem import Problem


def sigmoid(log_odds: ArrayLike) -> Array:
    """The probability 1 / (1 + exp(-log_odds))."""
    return special.expit(log_odds)


def logit(probability: ArrayLike) -> Array:
    """The log odds log(p / (1 - p)); the inverse of `sigmoid`."""
    return special.logit(probability)


def with_baseline(eta: Array) -> Array:
    """(..., classes, rows): eta with the baseline's zero put first."""
    return np.concatenate([np.zeros_like(eta[..., :1, :]), eta], axis=-2)


def softmax(scores: Array) -> Array:
    """Turn (..., classes, rows) log odds into probabilities, in place."""
    scores -= scores.max(axis=-2, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=-2, keepdims=True)
    return scores


def probabilities(eta: Array) -> Array:
    """(..., classes, rows) probabilities, the baseline's first."""
    return softmax(with_baseline(eta))


def _log_add_exp(larger: Array, gap: Array) -> Array:
    """log(exp(a) + exp(b)) from max(a, b) and a - b. Several times faster than NumPy's own."""
    tail = np.abs(gap)
    np.exp(np.negative(tail, out=tail), out=tail)
    tail += 1
    larger += np.log(tail, out=tail)
    return larger


def log_normaliser(eta: Array) -> Array:
    """(..., rows): log(1 + exp(eta)), the exponentials summed over the classes."""
    first = eta[..., 0, :]
    total = _log_add_exp(np.maximum(first, np.zeros(first.shape[-1], first.dtype)), first)
    for k in range(1, eta.shape[-2]):
        total = _log_add_exp(np.maximum(total, eta[..., k, :]), total - eta[..., k, :])
    return total


def row_losses(eta: Array, counts: Array, trials: Array, normaliser: Array | None = None) -> Array:
    """(..., rows): each row's NLL, without the constant that counts orderings."""
    losses = trials * (log_normaliser(eta) if normaliser is None else normaliser)
    for k, seen in enumerate(counts[1:]):
        losses -= seen * eta[..., k, :]
    return losses


def log_orderings(counts: Array) -> Array:
    """The constant that `row_losses` leaves out: the log binomial coefficient of each row."""
    return special.gammaln(counts.sum(axis=0) + 1) - special.gammaln(counts + 1).sum(axis=0)


def residuals(eta: Array, counts: Array, trials: Array, normaliser: Array | None = None) -> Array:
    """(contrasts, rows) expected minus observed counts: the derivative of the NLL in eta."""
    return (
        trials * np.exp(eta - (log_normaliser(eta) if normaliser is None else normaliser))
        - counts[1:]
    )


def weights(chances: Array, trials: Array, j: int = 0, k: int = 0) -> Array:
    """The NLL's second derivative in eta_j and eta_k, from `probabilities`: n p (1 - p)."""
    if j != k:
        return -trials * chances[j + 1] * chances[k + 1]
    # Adding up the other classes keeps the precision that 1 - p would lose.
    rest = sum((chances[i] for i in range(1, len(chances)) if i != j + 1), start=chances[0])
    return trials * chances[j + 1] * rest


def weighted_gram(design: Array, weight: Array) -> Array:
    """X' diag(weight) X, for weights that all have one sign."""
    scaled = design.T * np.sqrt(np.abs(weight))
    return np.copysign(1, weight.sum()) * (scaled @ scaled.T)


@dataclass(frozen=True)
class NegativeLogLikelihood:
    """The NLL of a problem, as a function of its flattened coefficients."""

    problem: Problem

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        problem = self.problem

        def on(rows: slice) -> tuple[float, Array]:
            eta = problem.linear_predictor(point, rows)
            observed = problem.counts[:, rows], problem.trials[rows], log_normaliser(eta)
            gradient = residuals(eta, *observed) @ problem.design[rows]
            return row_losses(eta, *observed).sum(), gradient.ravel()

        values, gradients = zip(
            *map_blocks(on, problem.rows, width=max(8, problem.shape.terms // 3)), strict=True
        )
        return sum(values), sum(gradients[1:], start=gradients[0])

    def curvature(self, point: Array) -> Array:
        """The Hessian, which is also the Fisher information."""
        problem, shape = self.problem, self.problem.shape

        def on(rows: slice) -> Array:
            chances = probabilities(problem.linear_predictor(point, rows))
            hessian = np.empty((shape.contrasts, shape.terms) * 2)
            for j, k in combinations_with_replacement(range(shape.contrasts), 2):
                weight = weights(chances, problem.trials[rows], j, k)
                hessian[j, :, k] = hessian[k, :, j] = weighted_gram(problem.design[rows], weight)
            return hessian.reshape(shape.coefficients, -1)

        return sum(map_blocks(on, problem.rows, min(shape.terms, 128) // 2 + 1), start=np.zeros(()))

    def at_each(self, points: Array) -> Array:
        """The value alone, at each of several points."""
        problem = self.problem

        def on(rows: slice) -> Array:
            eta = problem.linear_predictor(points, rows)
            return row_losses(eta, problem.counts[:, rows], problem.trials[rows]).sum(axis=-1)

        return sum(map_blocks(on, problem.rows, 4 * len(points)), start=np.zeros(()))
