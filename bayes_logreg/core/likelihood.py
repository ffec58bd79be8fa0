"""The negative log-likelihood (NLL) of a problem, with its gradient and Hessian.

The family gives each row's loss, residual and weight at its linear predictor eta = x . coef:

    NLL = sum of the losses,    gradient = X' residuals,    Hessian = X' diag(weights) X
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array, map_blocks, sum_blocks


def matrix_width(problem: Problem, points: Array) -> int:
    """The width for `map_blocks` when a block meets a terms x terms matrix for each point."""
    return (min(problem.row_length, 128) // 2 + 1) * math.prod(points.shape[:-1])


@dataclass(frozen=True)
class NegativeLogLikelihood:
    """The NLL of a problem, as a function of its flattened coefficients."""

    problem: Problem

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        value, gradient = self.at_many(point)
        return float(value), gradient

    def at_many(self, points: Array) -> tuple[Array, Array]:
        problem, each = self.problem, points.shape[:-1]

        def on(rows: slice) -> Array:
            fitted = problem.fitted(points, rows)
            observed = problem.counts[:, rows], problem.trials[rows]
            residuals = fitted.residuals(*observed)
            gradient = residuals.reshape(-1, residuals.shape[-1]) @ problem.matrix(rows)
            gradient = problem.shape.functionals(gradient.reshape(*each, -1))
            return np.concatenate([fitted.loss(*observed)[..., None], gradient], axis=-1)

        width = max(8, problem.row_length // 3, math.prod(each) * problem.family.cost)
        both = problem.sum_over_rows(on, width)
        return both[..., 0], both[..., 1:]

    def curvature(self, point: Array) -> Array:
        """The Hessian, which is also the Fisher information. Several points give one each."""
        problem = self.problem

        def on(rows: slice) -> Array:
            observed = problem.counts[:, rows], problem.trials[rows]
            return problem.fitted(point, rows).information(problem.matrix(rows), *observed)

        return problem.sum_over_rows(on, matrix_width(problem, point))

    def at_each(self, points: Array) -> Array:
        """The value alone, at each of several points."""
        problem = self.problem

        def on(rows: slice, some: slice = slice(None)) -> Array:
            fitted = problem.fitted(points[some], rows)
            return fitted.loss(problem.counts[:, rows], problem.trials[rows])

        if problem.family.by_row:
            return sum_blocks(on, problem.rows, len(points) * (1 + problem.shape.gaps))
        width = problem.rows * problem.family.cost
        return np.concatenate(list(map_blocks(partial(on, slice(None)), len(points), width, 1)))


def log_likelihoods(problem: Problem, points: Array) -> Array:
    """(points, units): of each row, or of each set of rows that are not independent."""

    def at(some: slice) -> Array:
        return problem.family.log_likelihoods(problem.fitted(points[some]), problem.counts)

    return np.concatenate(list(map_blocks(at, len(points), problem.rows * problem.family.cost, 1)))
