"""The unit that is left out or changed: one observation, or one matched set."""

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
        if (sets := problem.family.sets) is not None:  # each set, by its first case
            cases = np.flatnonzero(problem.counts[1])
            row = cases[np.unique(sets[cases], return_index=True)[1]]
            return cls(np.ones_like(row), row, np.ones(len(row)))
        row, seen = np.nonzero(problem.counts.T)
        return cls(seen, row, problem.counts[seen, row])

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Array | slice) -> "Observations":
        return Observations(self.seen[which], self.row[which], self.count[which])


def gradients(problem: Problem, point: Array, observations: Observations) -> Array:
    """(observations, coefficients): the gradient of each one's NLL."""
    if (sets := problem.family.sets) is not None:
        residuals, totals = (
            problem.fitted(point).residuals(problem.counts, problem.trials)[0],
            np.zeros((sets.max() + 1, len(point))),
        )
        np.add.at(totals, sets, residuals[:, None] * problem.design)
        return totals[sets[observations.row]]
    counts = np.eye(len(problem.counts))[:, observations.seen]
    residuals = problem.fitted(point, observations.row).residuals(counts, counts.sum(axis=0))
    gradient = residuals.T[:, :, None] * problem.design[observations.row][:, None, :]
    return problem.shape.functionals(gradient.reshape(len(observations), -1))


def own_log_odds(problem: Problem, points: Array, rows: Array) -> Array:
    """(equations, rows): each row's log odds at its own one of the points."""
    blocks = (problem.linear_predictor(points[b], rows[b]) for b in slices(len(rows), 64))
    return np.hstack([block.diagonal(axis1=0, axis2=2) for block in blocks])


def changed(problem: Problem, row: int, seen: int, becomes: int | None) -> tuple[Array, Array]:
    """The rows affected, and their counts, once an observation is dropped or put in another class.

    A matched set is dropped whole, or its case changes places with its last control.
    """
    sets = problem.family.sets
    rows = np.array([row]) if sets is None else np.flatnonzero(sets == sets[row])
    counts, moved = problem.counts[:, rows], min(1.0, problem.counts[seen, row])
    if sets is not None and becomes is None:
        return rows, 0 * counts
    if sets is not None:
        counts[:, np.flatnonzero(counts[0])[-1]] += [-moved, moved]
    counts[seen, rows == row] -= moved
    if becomes is not None:
        counts[becomes, rows == row] += moved
    return rows, counts
