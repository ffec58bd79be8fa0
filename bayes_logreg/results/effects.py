"""Average risks. They go through the formula, so interactions and transforms come out right."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import percent
from bayes_logreg.errors import InputError, check_probability
from bayes_logreg.estimators.estimate import Estimate, Scale
from bayes_logreg.numerics.blocks import Array, sum_blocks
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.reading.columns import Column, number_label
from bayes_logreg.results.coefficients import with_notes
from bayes_logreg.results.prediction import unsupported
from bayes_logreg.results.scenarios import filled, levels_of, require_predictor, scenario

AVERAGED_CELLS = 50_000_000  # rows x draws
SCALES: list[Scale] = ["risk", "risk", "difference", "ratio"]


def header(level: float, kind: str) -> pd.Index:
    return pd.Index(["estimate", "se", "lower", "upper"], name=f"{percent(level)} {kind}")


def _average_risks(estimate: Estimate, points: Array, rows: Rows, weights: Array) -> Array:
    """(points, classes). On large data, how the average varies is judged from a sample of rows."""

    def average(at: Array, rows: Rows, weights: Array) -> Array:
        def total(block: slice) -> Array:
            return np.tensordot(
                weights[block],
                estimate.basis.family.probabilities(estimate.log_odds(at, rows[block]).T),
                1,
            ).T

        return sum_blocks(total, len(weights), 2 * len(at)) / weights.sum()

    sample = spread_out_rows(len(weights), AVERAGED_CELLS // len(points))
    risks = average(points, rows[sample], weights[sample])
    if len(sample) < len(weights):
        centre = points.mean(axis=0, keepdims=True)
        risks *= average(centre, rows, weights) / average(centre, rows[sample], weights[sample])
    return risks


def _default_values(schema: Schema, name: str, column: Column) -> list[Any]:
    values = levels_of(schema, name) or np.unique(np.asarray(column)).tolist()
    if len(values) != 2:
        raise InputError(f"{name} has more than two values; say which two to compare.")
    return values


@np.errstate(all="ignore")
def risk_contrast(
    estimate: Estimate,
    schema: Schema,
    columns: Mapping[str, Column],
    weights: Array,
    aliased: Array,
    name: str,
    values: list[Any],
    level: float,
) -> pd.DataFrame:
    """The average risk if every row had each of two values, their difference and their ratio."""
    check_probability("level", level)
    require_predictor(schema, name)
    estimate.require_finite("risk difference or ratio")
    if any(value is None for value in values):
        if any(value is not None for value in values):
            raise InputError(f"Give both values of {name} to compare, or neither.")
        values = _default_values(schema, name, columns[name])
    count, shown = len(weights), schema.outcome.shown_classes
    both = [
        scenario(schema, {**columns, name: filled(schema, name, value, count)}, count, name)
        for value in values
    ]

    def quantities(points: Array) -> Array:
        before, after = (_average_risks(estimate, points, rows, weights)[:, shown] for rows in both)
        return np.stack([before, after, after - before, after / before], -1).reshape(
            len(points), -1
        )

    table, kind = estimate.of(quantities, SCALES * len(shown), level)
    names = [f"risk at {name} = {number_label(v) if isinstance(v, float) else v}" for v in values]
    names += ["risk difference", "risk ratio"]
    if schema.outcome.event is None:
        names = [f"{label}: {each}" for label in schema.outcome.classes for each in names]
    alone = [bool(unsupported(rows.design, aliased).any()) for rows in both]
    frame = pd.DataFrame(table, names, header(level, kind))
    return with_notes(frame, [*alone, any(alone), any(alone)] * len(shown))
