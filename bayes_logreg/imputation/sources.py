"""From a table with gaps, or from tables that were completed elsewhere, to a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from os import PathLike

import numpy as np

from bayes_logreg.core.separation import aliased_terms
from bayes_logreg.design.coding import Coding
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.from_table import from_table, open_table
from bayes_logreg.design.options import Options
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, listing, option
from bayes_logreg.imputation import chained
from bayes_logreg.imputation.completed import Columns, cells, combine, like
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.reading.columns import Column, Labels, is_missing

USUAL_COUNT, MOST = 20, 1000
SERVED_FAMILIES = ("binary", "multinomial")


def unserved(schema: Schema) -> str | None:
    """What there is in a model that imputation cannot serve, if anything."""
    formula = schema.encoder.formula
    if formula.strata:
        return "matched sets, strata()"
    if schema.outcome.family not in SERVED_FAMILIES:
        return f"the {schema.outcome.family} family"
    if schema.groups:
        return f"groups, here {listing(schema.groups)}"
    if schema.rows.binomials or sum(schema.rows.class_totals) != schema.rows.used:
        return "trials or weights, because the people counted in one row may differ"
    return None


def _require_served(data: Dataset) -> None:
    if what := unserved(data.schema):
        raise InputError(f"Imputation cannot serve a model with {what}; fit the complete cases.")


def _count(options: Options) -> int:
    count, seed = USUAL_COUNT if options.impute is True else options.impute, options.impute_seed
    if not (isinstance(count, Integral) and 2 <= count <= MOST):
        raise InputError(
            f"{option('impute')} takes a number of imputations from 2 to {MOST:,}, not {count!r}."
        )
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"Give the imputations' seed as a whole number from 0, not {seed!r}.")
    return int(count)


def _refuse_derived(draft: Dataset, gaps: Mapping[str, Array]) -> None:
    """A sum or product that was computed beforehand would not follow what it is made of."""
    rows, schema = ~np.logical_or.reduce(list(gaps.values())), draft.schema
    if rows.sum() <= 2 * len(schema.columns):
        return
    part, columns = draft.problem.take(rows), {n: c[rows] for n, c in draft.columns.items()}
    coding = Coding(schema.encoder, columns, part.design, part.scaling, part.trials)
    for j, made in coding.products.items():
        name, first, second = (schema.columns[k] for k in (j, made.first, made.second))
        labels = [label for k in (j, *made[:2]) for label, _ in schema.encoder.columns[k].parts]
        if name in columns and gaps.keys() & {v for x in labels for v in coding.sources(x)}:
            term = f"I({first}**2)" if first == second else f"{first}:{second}"
            raise InputError(
                f"{name} is computed from {listing(dict.fromkeys([first, second]))}, and would "
                f"not follow their imputed values; write {term} in the formula in its place."
            )
    tied = aliased_terms(part) & (np.ptp(part.design, axis=0) > 0)
    if gaps.keys() & compress(schema.columns, tied & ~part.scaling.two_valued):
        raise InputError(
            f"{listing(compress(schema.columns, tied))} are collinear in the complete rows, so "
            "only imputed values would tell their effects apart; drop one of them."
        )


def _with_gaps(formula: str, source: object, options: Options) -> Dataset:
    count, gaps = _count(options), dict[str, Array]()
    table = open_table([formula], source, options)

    def fill(columns: Columns) -> dict[str, Column]:
        """Start each gap at a value that was seen."""
        filled, random = dict(columns), np.random.default_rng(0)
        for name, column in columns.items():
            if (gap := is_missing(column)).any():
                values = cells(column).copy()
                if len(np.unique(values[~gap])) < 2:
                    raise InputError(
                        f"Column {name!r} has {'one value' if (~gap).any() else 'no values'} in "
                        "the rows used, so it cannot be imputed; leave it out, or if an empty "
                        "cell means 'no', fill that in."
                    )
                values[gap] = random.choice(values[~gap], gap.sum())
                filled[name], gaps[name] = like(column, values), gap
        return filled

    # The imputations are the same whatever the priors, so the MLE does not depend on those.
    draft = from_table(formula, table, replace(options, priors=None), fill)
    _require_served(draft)
    if not gaps:
        note = "No predictor is missing in the rows used, so nothing was imputed."
        return _noting(from_table(formula, table, options), note)
    _refuse_derived(draft, gaps)
    return combine(draft, chained.impute(draft, gaps, count, options.impute_seed), gaps, options)


def _lined_up(first: Dataset, other: Dataset, number: int) -> Columns:
    """Another completed table's predictors, once it is known to have the first's rows."""
    same = (
        np.array_equal(first.positions, other.positions)  # type: ignore[arg-type]
        and first.schema.outcome == other.schema.outcome
        and np.array_equal(first.problem.counts, other.problem.counts)
    )
    if not same:
        raise InputError(
            f"Table {number} differs from the first in its rows or in {first.schema.outcome.name}. "
            "Give the same rows in the same order, and leave out those whose outcome was imputed."
        )
    if not np.array_equal(first.problem.offset, other.problem.offset):
        raise InputError(f"Table {number} has another offset than the first; it cannot be imputed.")
    if first.schema.variables.keys() != other.schema.variables.keys():
        raise InputError(f"Table {number} has other columns than the first; name the predictors.")
    columns = dict(other.columns)
    for name, column in columns.items():
        levels = first.schema.variables[name].levels or []
        if set(levels) != set(other.schema.variables[name].levels or []):
            raise InputError(f"{name} has other levels in table {number} than in the first.")
        if isinstance(column, Labels):
            columns[name] = column.recoded([levels.index(x) for x in column.levels], levels)
    return columns


def _from_completed(formula: str, sources: Sequence[object], options: Options) -> Dataset:
    if options.impute is not False:
        raise InputError(f"A list of tables is already imputed; leave out {option('impute')}.")
    if len(sources) < 2:
        raise InputError("Give two or more imputed tables to pool, or one table without a list.")
    first, *others = (from_table(formula, source, options) for source in sources)
    _require_served(first)
    tables = [first.columns, *(_lined_up(first, x, k) for k, x in enumerate(others, 2))]
    fillings, gaps = {}, {}
    for name in first.columns:
        values = np.array([cells(table[name]) for table in tables])
        if (gap := (values != values[0]).any(axis=0)).any():
            fillings[name], gaps[name] = values[:, gap], gap
    if not gaps:
        return _noting(first, "The tables have the same predictors, so there is nothing to pool.")
    return combine(first, fillings, gaps, options, elsewhere=True)


def _noting(data: Dataset, note: str) -> Dataset:
    rows = replace(data.schema.rows, notes=[*data.schema.rows.notes, note])
    return replace(data, schema=replace(data.schema, rows=rows))


def _is_table(source: object) -> bool:
    return isinstance(source, str | PathLike) or hasattr(source, "columns")


@single_threaded_blas
def read_rows(formula: str, source: object, options: Options) -> Dataset:
    """The complete cases, unless imputations are given or asked for."""
    if isinstance(source, list | tuple) and source and all(map(_is_table, source)):
        return _from_completed(formula, source, options)
    if options.impute is False:
        return from_table(formula, source, options)
    return _with_gaps(formula, source, options)
