"""From a formula and a table to a `Dataset`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.design.dataset import Dataset, assemble
from bayes_logreg.design.options import Options
from bayes_logreg.design.outcome import (
    Outcome,
    check_counts,
    class_counts,
    success_counts,
)
from bayes_logreg.design.schema import (
    numeric_values,
)
from bayes_logreg.design.variables import Variable
from bayes_logreg.errors import InputError, listing
from bayes_logreg.formula.encoder import Encoder, Locator, check_size
from bayes_logreg.formula.expressions import Evaluator, Expression, Factor
from bayes_logreg.formula.parsing import mentioned, parse_expression
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.scaling import standardise
from bayes_logreg.reading.cells import CellReader
from bayes_logreg.reading.columns import Column, Labels, as_labels, is_missing, level_key
from bayes_logreg.reading.sources import read_table
from bayes_logreg.reading.table import Table, name_key

ROLES = ("trials", "weights", "offset")


def in_row_order(given: Any, table: Table) -> Array:
    """One value for each row: by index if a Series has the table's rows, else by position."""
    index = table.frame.index
    if isinstance(given, pd.Series) and given.index.is_unique and index.isin(given.index).all():
        return given.loc[index].to_numpy()
    return np.asarray(given)


def _roles(table: Table, options: Options) -> tuple[Table, dict[str, Expression]]:
    """Trials, weights and offset as expressions. Any given as arrays become columns."""
    roles = {}
    for role in ROLES:
        given = getattr(options, role)
        if isinstance(given, str):
            is_column = name_key(given) in map(name_key, table.names)
            roles[role] = Expression.column(given) if is_column else parse_expression(given)
        elif given is not None:
            if np.shape(given) != (len(table.frame),):
                raise InputError(f"Give {role} as a column's name, or as one number for each row.")
            name = role if role not in table.names else f"{role} given"
            values = in_row_order(given, table)
            table = replace(table, frame=table.frame.assign(**{name: values}))
            roles[role] = Expression.column(name)
    return table, roles


def _dot_columns(
    text: str, table: Table, roles: Mapping[str, Expression], unnamed: bool
) -> list[str]:
    """What `.` stands for: every named column with no other job, spelled as in the formula."""
    spelled: dict[int, str] = {}
    for name in mentioned(text):
        if (other := spelled.setdefault(table.position(name), name)) != name:
            raise InputError(f"{other!r} and {name!r} are the same column; spell it one way.")
    if "." not in text:
        return []
    formula = Encoder(text, ["any"]).formula
    taken = [*formula.outcome.variables, *formula.groups]
    taken += [name for expression in roles.values() for name in expression.variables]
    excluded = {table.position(name) for name in taken}
    return [
        spelled.get(position, name)
        for position, name in enumerate(table.names)
        if position not in excluded and name and (unnamed or not name.startswith("Unnamed: "))
    ]


def _read_columns(
    reader: CellReader, encoder: Encoder, roles: Mapping[str, Expression]
) -> dict[str, Column]:
    formula = encoder.formula
    check_size(len(reader.table.frame), len(formula.terms))
    columns: dict[str, Column] = {}
    for name in formula.outcome.variables:
        columns[name] = (
            reader.numbers(name) if "trials" in roles else reader.column(name, outcome=True)
        )
    declared = {factor.declared_factor for factor in formula.factors} | set(formula.groups)
    for name in formula.variables:
        columns[name] = reader.column(name, as_factor=name in declared)
    for expression in roles.values():
        columns.update({name: reader.numbers(name) for name in expression.variables})
    return columns


def _complete_rows(table: Table, columns: Mapping[str, Column]) -> tuple[Array, dict[str, int]]:
    """The rows that have every column used, and how many others lack which."""
    keep, dropped = np.ones(len(table.frame), dtype=bool), {}
    gaps = {name: is_missing(column) for name, column in columns.items()}
    unfilled = np.flatnonzero(np.logical_and.reduce(list(gaps.values())))
    if len(unfilled) and table.lines is not None:  # a file's blank rows are not data
        blank = table.frame.iloc[unfilled].apply(
            lambda cells: cells.astype("str").str.strip() == ""
        )
        keep[unfilled[blank.all(axis="columns").to_numpy()]] = False
    if not keep.any():
        raise InputError("The table has no rows of data; check that the file is complete.")
    for name, gap in gaps.items():
        if gap.all():
            raise InputError(f"Column {name!r} has no values; fill it in or leave it out.")
        if count := int(np.count_nonzero(gap & keep)):
            dropped[f"missing {name}"] = count
            keep &= ~gap
    return np.flatnonzero(keep), dropped


def _take(columns: Mapping[str, Column], rows: Array) -> dict[str, Column]:
    """Some rows of each column, without levels that no longer occur."""
    taken = {
        name: column[rows] if len(rows) < len(column) else column
        for name, column in columns.items()
    }
    return {n: c.without_unused() if isinstance(c, Labels) else c for n, c in taken.items()}


def _refuse_identifiers(encoder: Encoder, columns: Mapping[str, Column], counted: bool) -> None:
    for factor in encoder.formula.factors:
        column = columns.get(factor.label)
        if isinstance(column, Labels):
            levels, rows = len(column.levels), len(column)
            nearly_unique = levels > 0.8 * rows and levels >= (30 if counted else 5)
            if nearly_unique or (levels > 0.45 * rows and levels >= 30):
                raise InputError(
                    f"Column {factor.label!r} has {levels:,} different values in {rows:,} rows, "
                    f"like an ID; leave it out, or write (1 | {factor.label}) for repeated "
                    "measures."
                )


def _aliases(encoder: Encoder) -> list[list[str]]:
    """The names by which a prior can reach each column: its own, its term's, its variable's."""
    variables = {factor.label: factor.variables for factor in encoder.formula.factors}
    aliases = []
    for column in encoder.columns:
        labels = [label for label, _ in column.parts]
        names = [
            column.name,
            ":".join(labels) or column.name,
            ":".join(reversed(labels)) or column.name,
        ]
        if len(labels) == 1 and len(variables[labels[0]]) == 1:
            names.append(variables[labels[0]][0])
        aliases.append(names)
    return aliases


def _counts(
    outcome: Expression,
    evaluate: Evaluator,
    given: Mapping[str, Array],
    options: Options,
    where: Locator,
) -> tuple[Outcome, Array]:
    value = evaluate(outcome)
    column = value.labels if isinstance(value, Factor) else numeric_values(outcome, evaluate, where)
    if "trials" in given and not isinstance(column, Labels):
        described, counts = success_counts(outcome.label, column, given["trials"], where)
    else:
        described, counts = class_counts(outcome.label, column, options.family, options.event)
    return described, counts * given["weights"] if "weights" in given else counts


@single_threaded_blas
def from_table(text: str, source: Any, options: Options) -> Dataset:
    """Read, clean and encode the rows that a formula needs."""
    extras = [value for role in ROLES if isinstance(value := getattr(options, role), str)]
    table = read_table(source, [*mentioned(text), *extras], options.encoding)
    table, roles = _roles(table, options)
    encoder = Encoder(text, _dot_columns(text, table, roles, unnamed=options.arrays))
    formula, reader = encoder.formula, CellReader(table, options.missing)
    columns = _read_columns(reader, encoder, roles)
    if any(options.missing) and not reader.found_missing:
        reader.notes.append(
            f"No cell in use is {listing(map(repr, filter(None, options.missing)))}."
        )
    by_code = {
        level_key(code): label for code, label in table.labels(formula.outcome.variables[0]).items()
    }
    if options.event is not None and isinstance(columns[formula.outcome.variables[0]], Labels):
        options = replace(options, event=by_code.get(level_key(options.event), options.event))
    rows, dropped = _complete_rows(table, columns)
    columns = _take(columns, rows)

    def where(row: int) -> str:
        return table.where(rows[row])

    given: dict[str, Array] = {}
    for role, expression in roles.items():  # the offset comes last, after rows have been dropped
        given[role] = numeric_values(
            expression, Evaluator(columns, encoder.state, np.ones(len(rows))), where
        )
        if role != "offset":
            whole = not options.arrays or role == "trials"
            check_counts(f"The {role} column {expression.label!r}", given[role], where, whole)
            if role == "trials":
                _counts(formula.outcome, Evaluator(columns), given, options, where)
            if not given[role].all():
                kept = np.flatnonzero(given[role])
                dropped[f"zero {role}"] = len(rows) - len(kept)
                rows, columns = rows[kept], _take(columns, kept)
                given = {name: values[kept] for name, values in given.items()}
    if not len(rows):
        reasons = listing(f"{count:,} with {reason}" for reason, count in dropped.items())
        raise InputError(f"No row is left to fit ({reasons}); check those columns.")

    outcome, counts = _counts(
        formula.outcome, Evaluator(columns, {}, np.ones(len(rows))), given, options, where
    )
    trials = counts.sum(axis=0)
    _refuse_identifiers(encoder, columns, counted=trials.max() > 1)
    design = encoder.train(columns, trials, where)
    design, scaling = standardise(
        design[:, int(formula.intercept) :], trials, formula.intercept, design
    )
    needed = [*formula.variables, *(roles["offset"].variables if "offset" in roles else ())]
    columns = {name: columns[name] for name in needed}
    groups = {name: as_labels(columns[name]) for name in formula.groups}
    for name, labels in groups.items():
        if len(labels.levels) < 2:
            raise InputError(
                f"Every row has the same {name!r}, so there are no groups; drop (1 | {name})."
            )
    problem, schema = assemble(
        encoder=encoder,
        aliases=_aliases(encoder),
        design=design,
        scaling=scaling,
        outcome=outcome,
        counts=counts,
        offset=given.get("offset"),
        variables={name: Variable.of(column, trials) for name, column in columns.items()},
        groups=groups,
        options=options,
    )
    notes = [*table.notes, *reader.notes, *schema.rows.notes]
    binomials = float(np.sum(given.get("weights", len(rows)))) if "trials" in given else None
    schema = replace(
        schema,
        rows=replace(schema.rows, dropped=dropped, notes=notes, binomials=binomials),
        offset=_offset_text(roles.get("offset")),
    )
    from_file = table.path is not None or table.lines is not None
    return Dataset(
        problem, schema, rows, None if from_file else table.frame.index[rows], table.path, columns
    )


def _offset_text(offset: Expression | None) -> str | None:
    if offset is None:
        return None
    return f"`{offset.label}`" if offset.label in offset.variables else offset.label
