"""The negative log-likelihood (NLL) of a problem, with its gradient and Hessian.

The family gives each row's loss, residual and weight at its linear predictor eta = x . coef:

    NLL = sum of the losses,    gradient = X' residuals,    Hessian = X' diag(weights) X
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array, sum_blocks


def matrix_width(problem: Problem, points: Array) -> int:
    """The width for `map_blocks` when a block meets a terms x terms matrix for each point."""
    return (min(problem.shape.terms, 128) // 2 + 1) * math.prod(points.shape[:-1])


@dataclass(frozen=True)
class NegativeLogLikelihood:
    """The NLL of a problem, as a function of its flattened coefficients."""

    problem: Problem

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        problem = self.problem

        def on(rows: slice) -> Array:
            fitted = problem.fitted(point, rows)
            observed = problem.counts[:, rows], problem.trials[rows]
            gradient = fitted.residuals(*observed) @ problem.design[rows]
            return np.concatenate([fitted.loss(*observed), gradient], axis=None)

        both = sum_blocks(on, problem.rows, width=max(8, problem.shape.terms // 3))
        return both[0], both[1:]

    def curvature(self, point: Array) -> Array:
        """The Hessian, which is also the Fisher information. Several points give one each."""
        problem, shape, each = self.problem, self.problem.shape, point.shape[:-1]

        def on(rows: slice) -> Array:
            fitted = problem.fitted(point, rows)
            hessian = np.empty(each + (shape.equations, shape.terms) * 2)
            for j, k in combinations_with_replacement(range(shape.equations), 2):
                # A matrix times its own transpose takes half the time of X' W X as written.
                weights = fitted.weights(problem.trials[rows], j, k)
                half = problem.design[rows].T * np.sqrt(weights)[..., None, :]
                gram = half @ half.mT
                hessian[..., j, :, k, :] = hessian[..., k, :, j, :] = gram if j == k else -gram
            return hessian.reshape(*each, shape.coefficients, -1)

        return sum_blocks(on, problem.rows, matrix_width(problem, point))

    def at_each(self, points: Array) -> Array:
        """The value alone, at each of several points."""
        problem = self.problem

        def on(rows: slice) -> Array:
            return problem.fitted(points, rows).loss(problem.counts[:, rows], problem.trials[rows])

        return sum_blocks(on, problem.rows, len(points))
