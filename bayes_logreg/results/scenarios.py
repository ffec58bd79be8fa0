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
    if name in schema.groups and schema.salt:  # its labels are not known, only their digests
        return Labels(np.zeros(rows, dtype=int), (str(value),))
    if levels is not None:
        return Labels(np.full(rows, find_level(value, tuple(levels), name)), tuple(levels))
    if not (isinstance(value, int | float | np.number | np.bool_) and np.isfinite(value)):
        raise InputError(f"{name} is numeric, so give it a number, not {value!r}.")
    return np.full(rows, float(value))


def levels_of(schema: Schema, name: str) -> list[Any] | None:
    """The values that a categorical column can take, the reference first; None if numeric."""
    levels, encoder = schema.variables[name].levels, schema.encoder
    for factor in encoder.formula.factors:
        if name in (factor.declared_factor, factor.label) and factor.label in encoder.levels:
            reference = encoder.references[factor.label]
            ordered = sorted(encoder.levels[factor.label], key=lambda level: level != reference)
            return ordered if levels else [float(level) for level in ordered]
    return levels


def typical_rows(schema: Schema, name: str, values: Column, at: Mapping[str, Any]) -> Rows:
    """Rows that differ in one column. The others are at `at`, or their mean or reference level."""
    for other in at:
        if other not in schema.variables:
            raise unknown("predictor", other, schema.variables)
    columns = {name: values}
    for other in schema.variables.keys() - {name}:
        if other in schema.groups and other not in at:
            columns[other] = Labels(np.zeros(len(values), dtype=int), ("",))  # a new group
        else:
            default = (levels_of(schema, other) or [schema.variables[other].typical])[0]
            columns[other] = filled(schema, other, at.get(other, default), len(values))
    return schema.encode(columns, len(values), asked_for)
