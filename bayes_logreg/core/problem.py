"""Everything an estimator needs, and nothing about where it came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_logreg.families.family import Family, Fitted
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import split_space, unit_rows
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.priors.joint import Priors


@dataclass(frozen=True)
class Grouping:
    """One intercept for each of `size` groups; `index` gives each row's group."""

    index: Array
    size: int


class Parts(NamedTuple):
    """The pieces of a parameter vector. Leading axes, such as draws, are kept."""

    coef: Array  # (..., equations, terms)
    effects: list[Array]  # (..., groups) for each grouping
    log_spreads: Array  # (..., spreads): each grouping's SD, then the learned scale


@dataclass(frozen=True)
class Shape:
    """How the parameters are laid out in one vector, called a point."""

    equations: int
    terms: int
    group_sizes: tuple[int, ...] = ()

    @cached_property
    def coefficients(self) -> int:
        return self.equations * self.terms

    def split(self, point: Array) -> Parts:
        """Cut points into coefficients, group intercepts and log spreads."""
        ends = np.cumsum([self.coefficients, *self.group_sizes])
        coef, *effects, log_spreads = np.split(point, ends, axis=-1)
        coef = coef.reshape(*point.shape[:-1], self.equations, self.terms)
        return Parts(coef, effects, log_spreads)


@dataclass(frozen=True)
class Problem:
    """A logistic regression in working units. A refit is a `dataclasses.replace`.

    0/1 rows, weights, grouped counts and several classes are all one case: each row counts
    how often each class was seen. Class 0 is the baseline, so binary data are
    (failures, successes).
    """

    design: Array  # (rows, terms)
    counts: Array  # (classes, rows)
    offset: Array  # (equations, rows)
    scaling: Scaling
    priors: Priors
    family: Family
    names: tuple[str, ...]  # of the design's columns, for messages
    groups: tuple[Grouping, ...] = ()  # the one with most groups last

    @property
    def rows(self) -> int:
        return len(self.design)

    @cached_property
    def shape(self) -> Shape:
        sizes = tuple(grouping.size for grouping in self.groups)
        return Shape(self.family.equations, self.design.shape[1], sizes)

    @cached_property
    def trials(self) -> Array:
        return self.counts.sum(axis=0)

    @cached_property
    def to_user(self) -> Array:
        """User's coefficients = to_user @ working coefficients, both flattened."""
        return self.scaling.for_equations(self.shape.equations)

    @cached_property
    def reach(self) -> Array:
        """For each coefficient, the most that a unit of it adds to any row's log odds."""
        furthest = np.maximum(self.scaling.highest, -self.scaling.lowest)
        return np.concatenate([furthest] * self.shape.equations)

    def take(self, rows: Array) -> "Problem":
        """The problem on some of the rows, under the same priors."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            design=self.design.T.take(rows, axis=1).T,
            counts=self.counts.take(rows, axis=1),
            offset=self.offset[:, rows],
            groups=tuple(replace(g, index=g.index[rows]) for g in self.groups),
        )

    def holding_at_zero(self, functionals: Array) -> "Problem":
        """The likelihood of a smaller model. The same functionals are zero in every equation."""
        by_term = functionals.reshape(-1, self.shape.terms)
        involved = by_term.any(axis=0)
        mixed = self.design[:, involved] @ split_space(unit_rows(by_term[:, involved]))[1]
        design = np.asfortranarray(np.hstack([self.design[:, ~involved], mixed]))
        zeros, ones = np.zeros(design.shape[1]), np.ones(design.shape[1])
        extremes = design.min(axis=0), design.max(axis=0)
        scaling = Scaling(self.scaling.intercept, zeros, ones, design.mean(axis=0), *extremes, ones)
        return replace(self, design=design, scaling=scaling, names=("",) * len(ones))

    def with_counts(self, row: int, counts: Array) -> "Problem":
        """The problem with one row's counts changed; a row left with none is dropped."""
        if not counts.any():
            return self.take(np.delete(np.arange(self.rows), row))
        changed = self.counts.copy()
        changed[:, row] = counts
        return replace(self, counts=changed)

    def linear_predictor(self, points: Array, rows: slice | Array = slice(None)) -> Array:
        """(..., equations, rows) log odds, offset and group effects included."""
        terms, start = self.shape.terms, self.shape.coefficients
        eta = points[..., :start].reshape(-1, terms) @ self.design[rows].T
        eta = eta.reshape(*points.shape[:-1], self.shape.equations, -1)
        eta += self.offset[:, rows]
        for grouping in self.groups:
            eta += points[..., None, start + grouping.index[rows]]
            start += grouping.size
        return eta

    def fitted(self, points: Array, rows: slice | Array = slice(None)) -> Fitted:
        """The rows' likelihood at one point or several."""
        return self.family.at(self.linear_predictor(points, rows))

    def simulate(self, points: Array, random: np.random.Generator) -> Array:
        """(..., classes, rows) outcomes for the problem's rows."""
        return self.family.simulate(self.linear_predictor(points), self.trials, random)


@dataclass(frozen=True)
class Rows:
    """Encoded rows to predict for."""

    design: Array  # (rows, terms), in working units
    offset: Array
    groups: list[Array]  # each row's group, or -1 for a new one

    @classmethod
    def of(cls, problem: Problem) -> "Rows":
        """A problem's own rows."""
        return cls(problem.design, problem.offset[0], [g.index for g in problem.groups])

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.design[rows], self.offset[rows], [index[rows] for index in self.groups])
