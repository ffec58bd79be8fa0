"""Read rows to predict for, as the training rows were read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.design.from_arrays import as_matrix
from bayes_logreg.design.options import Tokens, read_tokens
from bayes_logreg.design.outcome import as_counts
from bayes_logreg.design.schema import Schema, numeric_values
from bayes_logreg.errors import InputError, listing
from bayes_logreg.formula.expressions import Evaluator
from bayes_logreg.formula.parsing import parse_expression
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.cells import CellReader
from bayes_logreg.reading.columns import Column, incomplete_rows
from bayes_logreg.reading.sources import read_table
from bayes_logreg.reading.table import Table


def _as_table(source: Any, names: list[str]) -> Table:
    """Rows to predict for: any table, or an array with the columns `names` in order."""
    unnamed = isinstance(source, pd.DataFrame) and all(isinstance(c, int) for c in source.columns)
    if isinstance(source, pd.Series):
        source = source.to_frame() if source.name in names else source.to_frame().T
    if unnamed and set(names) <= {f"x{label}" for label in source.columns}:
        return Table(source.add_prefix("x"))
    if unnamed and not set(names) <= set(map(str, source.columns)):
        frame = source
    elif isinstance(source, list) and source and isinstance(source[0], dict):
        return Table(pd.DataFrame(source))
    elif isinstance(source, np.ndarray | list | tuple) or hasattr(source, "toarray"):
        matrix = as_matrix(source)  # computed, not typed, so single precision is taken as it is
        frame = pd.DataFrame(matrix.astype(float) if matrix.dtype == "f4" else matrix, copy=False)
    else:
        return read_table(source, names)
    if frame.shape[1] != len(names):
        raise InputError(
            f"The new rows have {frame.shape[1]} columns, but the fit needs {listing(names)}; "
            "give one column for each, in that order."
        )
    return Table(frame.set_axis(names, axis="columns"))


@dataclass(frozen=True)
class NewRows:
    """The columns that a prediction needs, each of the kind that it was in training."""

    table: Table
    columns: dict[str, Column]
    incomplete: Array  # which rows lack a predictor


def read_new_rows(source: object, schema: Schema, missing: Tokens = None) -> NewRows:
    """`missing` adds to the tokens for a missing cell that the model was given."""
    table = _as_table(source, list(schema.variables))
    reader = CellReader(table, [*schema.missing, *read_tokens(missing)])
    columns: dict[str, Column] = {}
    for name, variable in schema.variables.items():
        if variable.levels is not None:
            columns[name] = reader.known_levels(name, variable.levels, variable.codes)
            continue
        numbers = columns[name] = reader.numbers(name)
        if table.labels(name):
            reader.refuse_codes(name, numbers, trained_on=(variable.lowest, variable.highest))
    table.notes[:] = reader.notes()
    return NewRows(table, columns, incomplete_rows(columns, len(table.frame)))


def read_population(source: object, schema: Schema) -> tuple[dict[str, Column], Array]:
    """The complete rows to average over, and how many observations each stands for.

    That is its trials times its weight, each of which is 1 if its column is absent.
    """
    new = read_new_rows(source, schema)
    reader, expressions = CellReader(new.table, schema.missing), schema.rows.counted_by
    present = [
        expression
        for expression in map(parse_expression, expressions)
        if all(name in new.table for name in expression.variables)
    ]
    sizes = {name: reader.numbers(name) for found in present for name in found.variables}
    rows = np.flatnonzero(~(new.incomplete | incomplete_rows(sizes, len(new.incomplete))))
    evaluate = Evaluator({name: size[rows] for name, size in sizes.items()}, schema.encoder.state)

    def where(row: int) -> str:
        return new.table.where(rows[row])

    weights = np.ones(len(rows))
    for expression in present:
        values = numeric_values(expression, evaluate, where)
        weights *= as_counts(f"The column {expression.label!r}", values, where, whole=False)
    rows, weights = rows[weights > 0], weights[weights > 0]
    if not len(rows):
        raise InputError("No row of the data is complete and counts for anything; give some.")
    return {name: column[rows] for name, column in new.columns.items()}, weights
