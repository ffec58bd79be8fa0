"""Read rows to predict for, as the training rows were read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.design.from_arrays import as_matrix
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, listing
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
        frame = pd.DataFrame(as_matrix(source), copy=False)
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


def read_new_rows(source: Any, schema: Schema, missing: Sequence[str] = ()) -> NewRows:
    """`missing` adds to the tokens for a missing cell that the model was given."""
    table = _as_table(source, list(schema.variables))
    reader = CellReader(table, [*schema.missing, *map(str, missing)])
    columns: dict[str, Column] = {}
    for name, variable in schema.variables.items():
        if variable.levels is None:
            columns[name] = reader.numbers(name)
        else:
            columns[name] = reader.known_levels(name, variable.levels)
    return NewRows(table, columns, incomplete_rows(columns, len(table.frame)))


def read_population(source: Any, schema: Schema) -> tuple[dict[str, Column], Array]:
    """The complete rows to average over, and how many observations each stands for."""
    new = read_new_rows(source, schema)
    complete = ~new.incomplete
    if not complete.any():
        raise InputError("No row of the data has every predictor; give complete rows.")
    return {name: column[complete] for name, column in new.columns.items()}, np.ones(complete.sum())
