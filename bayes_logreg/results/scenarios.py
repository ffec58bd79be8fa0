"""Rows as they would be if a predictor had another value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, unknown
from bayes_logreg.formula.expressions import find_level
from bayes_logreg.reading.columns import Column, Labels


def asked_for(row: int) -> str:
    """Where such a row is, for a message."""
    return "the values asked for"


def require_predictor(schema: Schema, name: str) -> None:
    """Refuse a name that is not a column on the right of the formula."""
    if name not in schema.encoder.formula.variables:
        raise unknown("predictor", name, schema.encoder.formula.variables)


def filled(schema: Schema, name: str, value: Any, rows: int) -> Column:
    """A column that has one value in every row."""
    levels = schema.variables[name].levels
    if (
        name in schema.encoder.formula.groups and schema.salt
    ):  # its labels are not known, only their digests
        return Labels(np.zeros(rows, dtype=int), (str(value),))
    if levels is not None:
        return Labels(np.full(rows, find_level(value, tuple(levels), name)), tuple(levels))
    if not (isinstance(value, int | float | np.number | np.bool_) and np.isfinite(value)):
        raise InputError(f"{name} is numeric, so give it a number, not {value!r}.")
    return np.full(rows, float(value))


def levels_of(schema: Schema, name: str) -> list[Any] | None:
    """The values that a categorical column can take, the reference first; None if numeric."""
    levels, encoder = schema.variables[name].levels, schema.encoder
    if (label := schema.factor_of.get(name)) is None:
        return levels
    ordered = sorted(encoder.levels[label], key=lambda level: level != encoder.references[label])
    return ordered if levels else [float(level) for level in ordered]


def scenario(schema: Schema, columns: Mapping[str, Column], rows: int, changed: str) -> Rows:
    """Encode rows in which a column was changed. Squares and products of it change with it."""
    encoded = schema.encode(columns, rows, asked_for)
    following = {name: made for name, made in schema.products.items() if name != changed}
    for _ in following:  # one may be made from another
        raw = encoded.design * schema.scaling.scale + schema.scaling.centre
        columns = dict(columns)
        for name, (first, second, (w, w1, w2, w12)) in following.items():
            a, b = raw[:, first], raw[:, second]
            columns[name] = w + w1 * a + w2 * b + w12 * a * b
        before, encoded = encoded, schema.encode(columns, rows, asked_for)
        if np.array_equal(before.design, encoded.design):
            break
    return encoded


def typical_columns(schema: Schema, at: Mapping[str, Any], rows: int) -> dict[str, Column]:
    """Every column at `at`, or else at its mean or reference level."""
    for name in at:
        if name not in schema.variables:
            raise unknown("predictor", name, schema.variables)
    columns: dict[str, Column] = {}
    for name, variable in schema.variables.items():
        if (
            name in schema.encoder.formula.groups
            and name not in at
            and name not in schema.predictors
        ):
            columns[name] = Labels(np.zeros(rows, dtype=int), ("",))  # a new group
        else:
            default = (levels_of(schema, name) or [variable.typical])[0]
            columns[name] = filled(schema, name, at.get(name, default), rows)
    return columns


def typical_rows(schema: Schema, name: str, values: Column, at: Mapping[str, Any]) -> Rows:
    """Rows that differ in one column. The others are at `at`, or their mean or reference level."""
    columns = typical_columns(schema, at, len(values)) | {name: values}
    return scenario(schema, columns, len(values), name)
