"""Several completions of one table, under one coding, one scaling and one prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.options import Options
from bayes_logreg.design.rebuilding import rebuild
from bayes_logreg.design.variables import RowsUsed
from bayes_logreg.errors import Unavailable
from bayes_logreg.formula.encoder import Locator, check_size
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels

type Columns = Mapping[str, Column]


def _with_design(problem: Problem, design: Array) -> dict[str, Any]:
    return {each.name: getattr(problem, each.name) for each in fields(Problem)} | {"design": design}


@dataclass(frozen=True, kw_only=True)
class ImputedProblem(Problem):
    """A problem with a design for each imputation. Its own `design` is the first of them."""

    designs: tuple[Array, ...]
    complete: Array  # which rows are the same in all of them

    def __post_init__(self) -> None:
        if not (self.design is self.designs[0] or np.array_equal(self.design, self.designs[0])):
            raise Unavailable("This cannot be pooled over imputations.")  # one was recoded alone

    @cached_property
    def completed(self) -> list[Problem]:
        """An ordinary problem for each imputation."""
        return [Problem(**_with_design(self, design)) for design in self.designs]

    @property
    def complete_cases(self) -> Problem:
        return self.completed[0].take(self.complete)

    @property
    def stacked(self) -> Problem:
        """The problem whose log-likelihood is the mean of the imputations'."""
        rows, share = stacking(self.complete, len(self.designs))
        first = self.completed[0].take(rows)
        others = [design[~self.complete] for design in self.designs[1:]]
        design = np.asfortranarray(np.vstack([self.design, *others]))
        return replace(first, design=design, counts=first.counts * share)

    def take(self, rows: Array) -> "ImputedProblem":
        parts = [each.take(rows) for each in self.completed]
        return ImputedProblem.of(parts[0], [part.design for part in parts], self.complete[rows])

    @classmethod
    def of(cls, first: Problem, designs: Sequence[Array], complete: Array) -> "ImputedProblem":
        return cls(**_with_design(first, designs[0]), designs=tuple(designs), complete=complete)

    @classmethod
    def unstacked(
        cls, stacked: Problem, counts: Array, complete: Array, count: int
    ) -> "ImputedProblem":
        """From a problem whose rows are as `stacking` has them. `counts` are one table's."""
        rows = np.tile(np.arange(len(complete)), (count, 1))
        rows[1:, ~complete] = np.arange(len(complete), stacked.rows).reshape(count - 1, -1)
        first = replace(stacked.take(rows[0]), counts=counts)
        return cls.of(first, [np.asfortranarray(stacked.design[each]) for each in rows], complete)


@dataclass(frozen=True, kw_only=True)
class ImputedDataset(Dataset):
    """Its `columns` are the first imputation's."""

    problem: ImputedProblem
    gaps: Mapping[str, Array] = field(repr=False)  # for each imputed column: which rows
    stack: tuple[Columns, Array] = field(repr=False)  # every imputation's rows, and their weights

    @property
    def population(self) -> tuple[Columns, Array]:
        return self.stack


def no_held_out() -> Unavailable:
    """The error for any score of predictions on the rows that were imputed."""
    return Unavailable(
        "Imputed values were drawn knowing each row's outcome, so predictions of those rows would "
        "look better than they are; run this on the complete cases, without imputing."
    )


def require_unimputed_rows(data: Dataset) -> None:
    """Refuse to score predictions on a model's own rows, if they were imputed."""
    if data.schema.rows.imputations:
        raise no_held_out()


def require_one_table(data: Dataset, what: str) -> None:
    """Refuse what would silently be of the first imputation alone."""
    if count := data.schema.rows.imputations:
        raise Unavailable(
            f"{what} needs one table, and there are {count} imputed ones; run this on the "
            "complete cases, without imputing."
        )


def complete_cases(data: Dataset) -> Dataset:
    """The rows in which nothing was imputed, under the same coding and prior."""
    assert isinstance(data, ImputedDataset)
    kept, problem, rows = data.problem.complete, data.problem.complete_cases, data.schema.rows
    if not problem.counts.any(axis=1).all():
        raise Unavailable(
            "The complete rows lack a class of the outcome."
            if kept.any()
            else "No row is complete."
        )
    rows = RowsUsed(
        problem.rows,
        problem.counts.sum(axis=1).tolist(),
        rows.dropped | {"a missing predictor": rows.used - problem.rows},
    )
    return Dataset(
        problem,
        replace(data.schema, rows=rows),
        np.asarray(data.positions)[kept],
        None if data.index is None else data.index[kept],
        data.path,
        {name: column[kept] for name, column in data.columns.items()},
    )


def stacking(complete: Array, count: int) -> tuple[Array, Array]:
    """The first imputation's rows, then the others' incomplete ones; and each one's weight."""
    rows = np.append(np.arange(len(complete)), np.tile(np.flatnonzero(~complete), count - 1))
    return rows, np.where(complete[rows], 1, 1 / count)


def cells(column: Column) -> Array:
    """Its numbers, or its levels' codes."""
    return column.codes if isinstance(column, Labels) else column


def like(column: Column, values: Array) -> Column:
    """A column of the same kind with other `cells`."""
    return Labels(values, column.levels) if isinstance(column, Labels) else values


def locator(data: Dataset, rows: Array) -> Locator:
    """Names the row of the user's table that each of `rows` came from."""
    return lambda row: f"row {data.row_label(int(rows[row]))} once it is imputed"


def combine(
    draft: Dataset,
    fillings: Mapping[str, Array],
    gaps: Mapping[str, Array],
    options: Options,
    elsewhere: bool = False,
) -> ImputedDataset:
    """`fillings` has (imputations, gaps) of `cells` for each column that has `gaps`.

    Knots and the like are learned from the first completed table. The scaling and the prior
    come from all of them, with each row counting once.
    """
    problem, schema, count = draft.problem, draft.schema, len(next(iter(fillings.values())))
    check_size(count * problem.rows, problem.shape.terms)
    complete = ~np.logical_or.reduce(list(gaps.values()))
    (rows, share), size = stacking(complete, count), problem.rows
    columns = {name: column[rows] for name, column in draft.columns.items()}
    for name, filling in fillings.items():
        cells(columns[name])[gaps[name][rows]] = filling.ravel()
    first = {name: column[:size] for name, column in columns.items()}

    encoder, where = schema.encoder.untrained(), locator(draft, rows)
    encoder.train(first, problem.trials, where)
    counts = problem.counts[:, rows] * share
    stacked, pooled = rebuild(draft, encoder, rows, columns, counts, options, where)
    used = replace(
        schema.rows,
        imputations=count,
        imputed={name: int(gap.sum()) for name, gap in gaps.items()},
        complete=int(complete.sum()),
        imputed_elsewhere=elsewhere,
    )
    return ImputedDataset(
        problem=ImputedProblem.unstacked(stacked, problem.counts, complete, count),
        schema=replace(pooled, rows=used),
        positions=draft.positions,
        index=draft.index,
        path=draft.path,
        stored_columns=first,
        labels=draft.labels,
        gaps=gaps,
        stack=(columns, stacked.trials),
    )
