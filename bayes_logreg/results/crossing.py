"""The value of a predictor at which the event has a given probability, such as an LD50."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, Unavailable, check_probability
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results.effects import header
from bayes_logreg.results.scenarios import levels_of, require_predictor, typical_rows

FAR = np.geomspace(1e-3, 1e12, 300)  # how far beyond the training range to look, in ranges


def _root(function: Callable[[float], float], grid: Array, values: Array) -> float:
    """Where a function first changes sign on a grid; infinite, on the nearer side, if never."""
    if not len(changes := np.flatnonzero(np.diff(values > 0))):
        return -np.inf if abs(values[0]) < abs(values[-1]) else np.inf
    low, high = grid[changes[0] : changes[0] + 2]
    return optimize.brentq(function, low, high, xtol=1e-13 * (high - low))


def _model_scale(rows_at: Callable[[Array], Rows], grid: Array) -> Callable[[Array], Array] | None:
    """The one monotone transform of the predictor in which the log odds are straight, if any."""

    def columns(x: Array) -> Array:
        return np.column_stack([(rows := rows_at(x)).design, rows.offset])

    along = columns(grid)
    change = along[-1] - along[0]
    j = np.abs(change).argmax()
    share = (along[:, j] - along[0, j]) / change[j]
    straight = np.allclose(along - along[0], np.outer(share, change), 0, 1e-9 * abs(change[j]))
    if straight and (np.diff(share) > 0).all():
        return lambda x: (columns(x)[:, j] - along[0, j]) / change[j]
    return None


def _inverse(scale: Callable[[Array], Array], grid: Array) -> Callable[[float], float]:
    """Of a rising function, as far beyond the grid as it is defined and goes on rising."""
    low, high = grid[0], grid[-1]
    below = [low - (high - low) * FAR[::-1], low / (1 + FAR[::-1])]
    for wider in (np.append(below[0], grid), np.append(below[1], grid)):
        with suppress(InputError):
            if (np.diff(wider) > 0).all() and (np.diff(scale(wider)) >= 0).all():
                grid = wider
                break
    with suppress(InputError):
        if (np.diff(scale(wider := np.append(grid, high + (high - low) * FAR))) >= 0).all():
            grid = wider
    values = scale(grid)
    return lambda t: _root(lambda x: scale(np.array([x]))[0] - t, grid, values - t)


def _first_crossings(grid: Array, gaps: Array) -> Array:
    """For each curve, by interpolation; beyond the grid's nearer end if it never crosses."""
    changes = np.diff(gaps > 0, axis=1)
    i, each = changes.argmax(axis=1), np.arange(len(gaps))
    before, after = gaps[each, i], gaps[each, i + 1]
    found = grid[i] + (grid[i + 1] - grid[i]) * before / (before - after)
    beyond = np.where(np.abs(gaps[:, 0]) < np.abs(gaps[:, -1]), -1e100, 1e100)
    return np.where(changes.any(axis=1), found, beyond)


@np.errstate(all="ignore")
def crossing(
    estimate: Estimate,
    schema: Schema,
    name: str,
    probability: float,
    at: Mapping[str, Any],
    level: float,
) -> pd.Series:
    """Its interval is found on the model's own scale, such as log2(dose), and turned back."""
    check_probability("probability", probability)
    check_probability("level", level)
    require_predictor(schema, name)
    estimate.require_finite("crossing point")
    low, high = schema.variables[name].lowest, schema.variables[name].highest
    if schema.outcome.event is None or levels_of(schema, name) or low == high:
        raise InputError(
            "A crossing point needs a binary outcome and a numeric predictor that varies."
        )
    target = estimate.basis.family.link(np.array([1 - probability, probability]))

    def gaps(points: Array, x: Array) -> Array:
        return estimate.log_odds(points, typical_rows(schema, name, x, at))[:, 0] - target

    grid = np.geomspace(low, high, 1001) if 0 < 100 * low < high else np.linspace(low, high, 1001)
    central = gaps(estimate.centre[None], grid)[0]
    if np.ptp(central) < 1e-5:
        raise Unavailable(f"The curve is flat along {name}, so it has no crossing point.")

    if scale := _model_scale(lambda x: typical_rows(schema, name, x, at), grid):

        def shares(points: Array) -> Array:
            first, last = gaps(points, grid[[0, -1]]).T
            return (first / (first - last))[:, None]

        ((share, se, *limits),), kind = estimate.of(shares, ["quotient"], level)
        back, step = _inverse(scale, grid), 1e-4 * se
        row = [back(share), (back(share + step) - back(share - step)) / 2e-4, *map(back, limits)]
    elif np.count_nonzero(np.diff(central > 0)) == 1:
        found, kind = estimate.of(
            lambda points: _first_crossings(grid, gaps(points, grid))[:, None], ["quotient"], level
        )
        row = np.where(np.abs(found[0]) > 1e50, found[0] * np.inf, found[0]).tolist()
    else:
        raise Unavailable(
            f"The curve does not cross that probability exactly once within the range of {name}; "
            "plot it, or choose another probability."
        )
    title = f"{name} at probability {probability:g}"
    return pd.Series(row, header(level, kind), name=title, dtype=float)
