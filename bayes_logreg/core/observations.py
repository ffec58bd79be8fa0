"""The unit that is left out or changed: one observation."""

from dataclasses import dataclass

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array, slices


@dataclass(frozen=True)
class Observations:
    """The distinct observations: each is a class seen in a row, `count` times.

    Dropping or flipping one of them gives the same answer however the rows are grouped.
    """

    seen: Array
    row: Array
    count: Array

    @classmethod
    def of(cls, problem: Problem) -> "Observations":
        row, seen = np.nonzero(problem.counts.T)
        return cls(seen, row, problem.counts[seen, row])

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Array | slice) -> "Observations":
        return Observations(self.seen[which], self.row[which], self.count[which])


def gradients(problem: Problem, point: Array, observations: Observations) -> Array:
    """(observations, coefficients): the gradient of each one's NLL."""
    counts = np.eye(len(problem.counts))[:, observations.seen]
    residuals = problem.fitted(point, observations.row).residuals(counts, counts.sum(axis=0))
    gradient = residuals.T[:, :, None] * problem.design[observations.row][:, None, :]
    return gradient.reshape(len(observations), -1)


def own_log_odds(problem: Problem, points: Array, rows: Array) -> Array:
    """(equations, rows): each row's log odds at its own one of the points."""
    blocks = (problem.linear_predictor(points[b], rows[b]) for b in slices(len(rows), 64))
    return np.hstack([block.diagonal(axis1=0, axis2=2) for block in blocks])
