"""Everything an estimator needs, and nothing about where it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayes_logreg.core.shape import Effect, Shape
from bayes_logreg.families.family import Family, Fitted
from bayes_logreg.numerics.blocks import Array, sum_blocks
from bayes_logreg.numerics.cone import split_space, unit_rows
from bayes_logreg.numerics.scaling import Scaling, spread_out_rows
from bayes_logreg.numerics.sparsity import is_sparse
from bayes_logreg.priors.joint import Priors


@dataclass(frozen=True)
class Grouping:
    """An effect that varies by group; `index` gives each row's group."""

    index: Array
    effect: Effect

    @property
    def size(self) -> int:
        return self.effect.size


@dataclass(frozen=True)
class Problem:
    """A logistic regression in working units. A refit is a `dataclasses.replace`.

    0/1 rows, weights, grouped counts and several classes are all one case: each row counts
    how often each class was seen. Class 0 is the baseline, so binary data are
    (failures, successes).
    """

    design: Array  # (rows, terms)
    counts: Array  # (classes, rows)
    offset: Array  # (1 or predictors, rows)
    scaling: Scaling
    priors: Priors
    family: Family
    names: tuple[str, ...]  # of the design's columns, for messages
    groups: tuple[Grouping, ...] = ()  # the largest grouping's effects last

    @property
    def rows(self) -> int:
        return len(self.design)

    @cached_property
    def shape(self) -> Shape:
        effects = tuple(grouping.effect for grouping in self.groups)
        family, terms = self.family, self.design.shape[1]
        return Shape(family.equations, terms, effects, family.gaps, self.priors.local_scales)

    @cached_property
    def trials(self) -> Array:
        return self.counts.sum(axis=0)

    @cached_property
    def to_user(self) -> Array:
        """User's coefficients = to_user @ working coefficients, both flattened."""
        return self.family.to_user(self.scaling.to_user)

    @cached_property
    def reach(self) -> Array:
        """For each coefficient, the most that a unit of it adds to any row's log odds."""
        furthest = np.maximum(self.scaling.highest, -self.scaling.lowest)
        return np.concatenate([furthest] * self.shape.equations + [np.ones(self.shape.gaps)])

    @cached_property
    def _sparse_design(self) -> Any:
        wide = self.shape.terms > 30 and self.family.by_row and not self.groups
        sample = self.design[spread_out_rows(self.rows, 1000)] if wide else None
        return sparse.csr_array(self.design) if sample is not None and is_sparse(sample) else None

    def matrix(self, rows: slice | Array) -> Any:
        """Some rows of the design, to multiply by. With a large factor the zeros are left out."""
        if (held := self._sparse_design) is None:
            return self.design[rows]
        whole = isinstance(rows, slice) and rows.indices(self.rows) == (0, self.rows, 1)
        return held if whole else held[rows]

    @property
    def row_length(self) -> int:
        """How many numbers a row of `matrix` holds."""
        held = self._sparse_design
        return self.shape.terms if held is None else held.nnz // self.rows + 1

    def take(self, rows: Array) -> "Problem":
        """The problem on some of the rows, under the same priors."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        counts = self.counts.take(rows, axis=1)
        return replace(
            self,
            design=self.design.T.take(rows, axis=1).T,
            counts=counts,
            family=self.family.for_rows(rows, counts),
            offset=self.offset[:, rows],
            groups=tuple(replace(g, index=g.index[rows]) for g in self.groups),
        )

    def holding_at_zero(self, functionals: Array) -> "Problem":
        """The likelihood of a smaller model. The same functionals are zero in every equation."""
        by_term = functionals[:, : self.shape.terms]
        involved = by_term.any(axis=0)
        mixed = self.design[:, involved] @ split_space(unit_rows(by_term[:, involved]))[1]
        design = np.asfortranarray(np.hstack([self.design[:, ~involved], mixed]))
        scaling = Scaling.as_it_is(design, self.scaling.intercept)
        return replace(self, design=design, scaling=scaling, names=("",) * design.shape[1])

    def with_counts(self, rows: Array, counts: Array) -> "Problem":
        """The problem with some rows' counts changed; a row left with none is dropped."""
        changed = self.counts.copy()
        changed[:, rows] = counts
        return replace(self, counts=changed).take(changed.any(axis=0))

    def linear_predictor(self, points: Array, rows: slice | Array = slice(None)) -> Array:
        """(..., predictors, rows) log odds, offset and group effects included."""
        design, start = self.matrix(rows), self.shape.coefficients
        eta = self.shape.log_odds(points, design)
        eta += self.offset[:, rows]
        for grouping in self.groups:
            effects = points[..., None, start + grouping.index[rows]]
            eta += (
                effects
                if grouping.effect.column is None
                else effects * grouping.effect.multiplier(design)
            )
            start += grouping.size
        return eta

    def sum_over_rows(self, work: Callable[[slice], Array], width: int) -> Array:
        """`work` summed over blocks of rows, if the rows' likelihoods are independent."""
        return sum_blocks(work, self.rows, width) if self.family.by_row else work(slice(None))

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
    groups: list[Array]  # by effect: each row's group, or -1 for a new one

    @classmethod
    def of(cls, problem: Problem) -> "Rows":
        """A problem's own rows."""
        return cls(problem.design, problem.offset[0], [g.index for g in problem.groups])

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.design[rows], self.offset[rows], [index[rows] for index in self.groups])
