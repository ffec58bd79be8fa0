"""Effects on the scale of probability. They go through the formula, so interactions and
transforms come out right."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from bayes_logreg.core.likelihood import logit, probabilities, sigmoid
from bayes_logreg.design.schema import Rows, Schema
from bayes_logreg.display import percent
from bayes_logreg.errors import InputError, Unavailable, check_probability, unknown
from bayes_logreg.estimators.estimate import Estimate, PointEstimate, PosteriorEstimate
from bayes_logreg.estimators.profile import critical_value
from bayes_logreg.formula.expressions import find_level
from bayes_logreg.numerics.blocks import Array, sum_blocks
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.reading.columns import Column, Labels, number_label
from bayes_logreg.results.coefficients import centre_and_spread, require_finite
from bayes_logreg.results.prediction import log_odds

AVERAGED_CELLS = 50_000_000  # rows x draws
STEP = 1e-4  # standard errors, for the delta method's derivatives
LINKS: dict[str, Any] = {
    "plain": (np.array, np.array),
    "log": (np.log, np.exp),
    "logit": (logit, sigmoid),
}
COLUMNS = ["estimate", "se", "lower", "upper"]


def require_predictor(schema: Schema, name: str) -> None:
    """Refuse a name that is not a column on the right of the formula."""
    if name not in schema.encoder.formula.variables:
        raise unknown("predictor", name, schema.encoder.formula.variables)


def filled(schema: Schema, name: str, value: Any, rows: int) -> Column:
    """A column that has one value in every row."""
    levels = schema.variables[name].levels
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
    return schema.encode(columns, len(values), lambda row: "the values asked for")


def _average_risks(estimate: Estimate, points: Array, rows: Rows, weights: Array) -> Array:
    """(points, classes). On large data, how the average varies is judged from a sample of rows."""

    def average(at: Array, rows: Rows, weights: Array) -> Array:
        def total(block: slice) -> Array:
            return np.tensordot(
                weights[block], probabilities(log_odds(estimate, at, rows[block]).T), 1
            ).T

        return sum_blocks(total, len(weights), 2 * len(at)) / weights.sum()

    sample = spread_out_rows(len(weights), AVERAGED_CELLS // len(points))
    risks = average(points, rows[sample], weights[sample])
    if len(sample) < len(weights):
        centre = points.mean(axis=0, keepdims=True)
        risks *= average(centre, rows, weights) / average(centre, rows[sample], weights[sample])
    return risks


def _stepped(estimate: PointEstimate) -> Array:
    """The estimate, then a small step up each axis of its covariance, then a step down each."""
    size = np.sqrt(np.diag(estimate.covariance))
    variances, axes = np.linalg.eigh(estimate.covariance / np.outer(size, size))
    steps = STEP * (axes * np.sqrt(np.abs(variances))).T * size
    return estimate.point + np.vstack([0 * steps[:1], steps, -steps])


def _summarise(estimate: Estimate, values: Array, scale: str, level: float) -> list[Any]:
    """A quantity from its value at every draw, or at every point of `_stepped`."""
    if isinstance(estimate, PosteriorEstimate):
        # A ratio of two small risks can have a very long tail, so it gets a median.
        return [*centre_and_spread(values, scale == "log"), *equal_tailed(values, level)]
    link, inverse = LINKS[scale]

    def se(of: Array) -> float:
        up, down = np.split(of[1:], 2)
        return float(np.linalg.norm(up - down) / (2 * STEP))

    margin = critical_value(level) * se(link(values))
    return [values[0], se(values), *inverse(link(values[0]) + np.array([-margin, margin]))]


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
    name: str,
    values: list[Any],
    level: float,
) -> pd.DataFrame:
    """The average risk if every row had each of two values, their difference and their ratio."""
    check_probability("level", level)
    require_predictor(schema, name)
    require_finite(estimate, "risk difference or ratio")
    if any(value is None for value in values):
        if any(value is not None for value in values):
            raise InputError(f"Give both values of {name} to compare, or neither.")
        values = _default_values(schema, name, columns[name])
    points = estimate.points if isinstance(estimate, PosteriorEstimate) else _stepped(estimate)
    risks, count = [], len(weights)
    for value in values:
        changed = {**columns, name: filled(schema, name, value, count)}
        rows = schema.encode(changed, count, lambda row: "the values asked for")
        risks.append(_average_risks(estimate, points, rows, weights))

    first, second = (number_label(v) if isinstance(v, float) else v for v in values)
    table = {}
    for k, label in enumerate(schema.outcome.classes):
        if schema.outcome.event is None or k == 1:
            prefix = "" if schema.outcome.event is not None else f"{label}: "
            before, after = risks[0][:, k], risks[1][:, k]
            table[f"{prefix}risk at {name} = {first}"] = _summarise(
                estimate, before, "logit", level
            )
            table[f"{prefix}risk at {name} = {second}"] = _summarise(
                estimate, after, "logit", level
            )
            table[f"{prefix}risk difference"] = _summarise(estimate, after - before, "plain", level)
            table[f"{prefix}risk ratio"] = _summarise(estimate, after / before, "log", level)
    return pd.DataFrame(list(table.values()), list(table), _header(estimate, level))


def _header(estimate: Estimate, level: float) -> pd.Index:
    kind = "equal-tailed" if isinstance(estimate, PosteriorEstimate) else "delta method"
    return pd.Index(COLUMNS, name=f"{percent(level)} {kind}")


@np.errstate(all="ignore")
def crossing(
    estimate: Estimate,
    schema: Schema,
    name: str,
    probability: float,
    at: Mapping[str, Any],
    level: float,
) -> pd.Series:
    """The value of a numeric predictor at which the event has a given probability."""
    check_probability("probability", probability)
    check_probability("level", level)
    require_predictor(schema, name)
    require_finite(estimate, "crossing point")
    variable = schema.variables[name]
    if (
        schema.outcome.event is None
        or levels_of(schema, name)
        or variable.lowest == variable.highest
    ):
        raise InputError(
            "A crossing point needs a binary outcome and a numeric predictor that varies."
        )
    is_posterior = isinstance(estimate, PosteriorEstimate)
    points = estimate.points if isinstance(estimate, PosteriorEstimate) else _stepped(estimate)

    def gap(x: Array, at_points: Array) -> Array:
        rows = typical_rows(schema, name, x, at)
        return log_odds(estimate, at_points, rows)[:, 0] - logit(probability)

    low, high = variable.lowest, variable.highest
    grid = np.geomspace(low, high, 1001) if 0 < 100 * low < high else np.linspace(low, high, 1001)
    gaps = gap(grid, points)
    slope = (gaps[:, -1] - gaps[:, 0]) / (high - low)
    if np.allclose(gaps, gaps[:, :1] + slope[:, None] * (grid - low), atol=1e-8):
        if np.median(np.abs(slope)) * (high - low) < 1e-5:
            raise Unavailable(f"The curve is flat along {name}, so it has no crossing point.")
        found = low - gaps[:, 0] / slope  # a straight line, which may cross outside the data
    else:
        found = _crossings_within(grid, gaps, name, robust=is_posterior)
        if not is_posterior:
            i = min(np.searchsorted(grid, found[0], side="right"), len(grid) - 1)
            root = optimize.brentq(
                lambda x: gap(np.array([x]), points[:1])[0, 0], grid[i - 1], grid[i]
            )
            found += root - found[0]
    if is_posterior:  # a ratio has no mean
        limits = np.quantile(found, [(1 - level) / 2, (1 + level) / 2], method="nearest")
        row = [*centre_and_spread(found, robust=True), *limits]
    else:
        row = _summarise(estimate, found, "plain", level)
    return pd.Series(
        row, _header(estimate, level), name=f"{name} at probability {probability:g}", dtype=float
    )


def _crossings_within(grid: Array, gaps: Array, name: str, robust: bool) -> Array:
    """Where each curve first changes sign; infinite, on the nearer side, if it never does."""
    changes = np.diff(gaps > 0, axis=1)
    counts = changes.sum(axis=1)
    if (np.median(counts) if robust else counts[0]) != 1:
        raise Unavailable(
            f"The curve does not cross that probability exactly once within the range of {name}; "
            "plot it, or choose another probability."
        )
    i, each = changes.argmax(axis=1), np.arange(len(gaps))
    before, after = gaps[each, i], gaps[each, i + 1]
    with np.errstate(all="ignore"):
        found = grid[i] + (grid[i + 1] - grid[i]) * before / (before - after)
    beyond = np.where(np.abs(gaps[:, 0]) < np.abs(gaps[:, -1]), -np.inf, np.inf)
    return np.where(counts > 0, found, beyond)
