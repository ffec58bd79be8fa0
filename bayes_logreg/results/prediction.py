"""Probabilities with intervals for new rows."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.core.likelihood import probabilities, sigmoid, with_baseline
from bayes_logreg.design.new_rows import NewRows
from bayes_logreg.design.schema import Rows, Schema
from bayes_logreg.errors import check_probability
from bayes_logreg.estimators.estimate import Estimate, PointEstimate, PosteriorEstimate
from bayes_logreg.estimators.profile import critical_value
from bayes_logreg.numerics.blocks import Array, map_blocks, slices
from bayes_logreg.numerics.cone import Cone
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.reading.columns import Column, Labels
from bayes_logreg.reading.table import Table

FIELDS = ("probability", "lower", "upper")
ENCODED_CELLS = 2**21


def log_odds(estimate: Estimate, points: Array, rows: Rows) -> Array:
    """(points, contrasts, rows). A new group gets an intercept drawn from the groups' spread."""
    if isinstance(estimate, PointEstimate):
        coef = points.reshape(len(points), -1, rows.design.shape[1])
        return coef @ rows.design.T + rows.offset
    coef, effects, log_spreads = estimate.shape.split(points)
    # In memory the points run fastest: they are many, and a block of rows is short.
    eta = np.moveaxis(rows.design @ coef.transpose(1, 2, 0), 0, 1)
    eta += rows.offset[:, None, None]
    for k, (effect, index) in enumerate(zip(effects, rows.groups, strict=True)):
        eta[:, 0] += (effect[:, index] * (index >= 0)).T
        if (index < 0).any():
            # Evenly spaced Normal scores, in a fixed order that has nothing to do with the chains'.
            ranks = np.argsort(np.arange(len(points)) * np.sqrt(2 + k + k // 2) % 1)
            scores = special.ndtri((np.argsort(ranks) + 0.5) / len(points))
            eta[index < 0, 0] += np.exp(log_spreads[:, k]) * scores
    return eta.T


def _from_draws(
    estimate: PosteriorEstimate, rows: Rows, level: float | None, block: slice
) -> Array:
    eta = log_odds(estimate, estimate.points, rows[block]).T  # (rows, contrasts, draws)
    binary = eta.shape[1] == 1  # then the baseline's figures follow from the event's
    chances = sigmoid(eta) if binary else probabilities(eta)
    found = chances.mean(axis=-1).T[None]
    if level is not None:
        found = np.concatenate([found, equal_tailed(chances.T, level)])
    return np.concatenate([1 - found[[0, 2, 1][: len(found)]], found], axis=1) if binary else found


def _limit_penalties(cone: Cone, design: Array, classes: int) -> Array:
    """(classes, rows): -inf for a class that another overtakes for good; nan if undetermined."""
    penalty = np.zeros((classes, len(design)))
    undecided = {}
    for j, k in combinations(range(classes), 2):
        contrast = (np.eye(classes)[k] - np.eye(classes)[j])[1:]
        lead = cone.limits(np.kron(contrast, design))
        penalty[j, lead > 0] = penalty[k, lead < 0] = -np.inf
        undecided[j, k] = np.isnan(lead)
    alive = penalty == 0
    for (j, k), unknown in undecided.items():
        penalty[:, unknown & alive[j] & alive[k]] = np.nan
    return penalty


def _from_point(estimate: PointEstimate, rows: Rows, level: float | None, block: slice) -> Array:
    """Plug in the estimate, with a Wald interval on each class's log odds against the rest."""
    rows = rows[block]
    scores = with_baseline(log_odds(estimate, estimate.point[None], rows))[0]
    classes, terms = len(scores), rows.design.shape[1]
    if estimate.separation and estimate.separation.cone:
        scores += _limit_penalties(estimate.separation.cone, rows.design, classes)
    if level is None:
        return special.softmax(scores[None], axis=1)
    blocks = estimate.covariance.reshape(classes - 1, terms, classes - 1, terms)
    covariance = np.einsum("rjkb,rb->jkr", np.tensordot(rows.design, blocks, (1, 1)), rows.design)
    result = np.empty((3, *scores.shape))
    with np.errstate(invalid="ignore"):
        for k in range(classes):
            others = np.where(np.arange(classes)[:, None] == k, -np.inf, scores)
            rest = np.logaddexp.reduce(others)
            gradient = (np.eye(classes)[k, :, None] - np.exp(others - rest))[1:]
            variance = np.einsum("jr,jkr,kr->r", gradient, covariance, gradient)
            centre, margin = scores[k] - rest, critical_value(level) * np.sqrt(np.abs(variance))
            margin[~np.isfinite(centre)] = np.nan
            result[:, k] = sigmoid([centre, centre - margin, centre + margin])
    return result


def predict_rows(estimate: Estimate, rows: Rows, level: float | None) -> Array:
    """(3, classes, rows): probability, lower limit and upper limit. With no level, (1, ...)."""
    if isinstance(estimate, PointEstimate):
        work, width = partial(_from_point, estimate, rows, level), len(estimate.point)
    else:
        width = len(estimate.points) * estimate.shape.contrasts
        work = partial(_from_draws, estimate, rows, level)
    return np.concatenate(list(map_blocks(work, len(rows.design), width)), axis=-1)


def _outside_range(schema: Schema, columns: Mapping[str, Column], rows: int) -> Array:
    outside = np.zeros(rows, dtype=bool)
    for name in schema.encoder.formula.variables:
        column, variable = columns[name], schema.variables[name]
        if not isinstance(column, Labels) and name not in schema.groups:
            slack = 1e-12 * (abs(variable.lowest) + abs(variable.highest))
            outside |= (column < variable.lowest - slack) | (column > variable.highest + slack)
    return outside


def _class_labels(classes: list[str], codes: Array) -> pd.api.extensions.ExtensionArray:
    """Labels for class codes, -1 being none. Labels that were whole numbers are so again."""
    whole = all(label.removeprefix("-").isdecimal() and len(label) < 19 for label in classes)
    labels = pd.array(list(map(int, classes)), "Int64") if whole else pd.array(classes, "str")
    return labels.take(codes, allow_fill=True)


def predict_table(
    estimate: Estimate, schema: Schema, new: NewRows, level: float, threshold: float
) -> pd.DataFrame:
    """One row for each of the table's, empty where a predictor is missing."""
    check_probability("level", level)
    check_probability("threshold", threshold)
    table, columns, incomplete = new.table, new.columns, new.incomplete
    count, classes = len(table.frame), schema.outcome.classes
    complete = np.flatnonzero(~incomplete)

    result = np.full((3, len(classes), count), np.nan)
    new_group = np.zeros(count, dtype=bool)
    for block in slices(len(complete), ENCODED_CELLS // len(schema.columns) + 1):
        if len(positions := complete[block]):
            part = {name: column[positions] for name, column in columns.items()}
            rows = schema.encode(part, len(positions), partial(_locate, table, positions))
            result[..., positions] = predict_rows(estimate, rows, level)
            for index in rows.groups:
                new_group[positions] |= index < 0

    known = ~np.isnan(result[0]).any(axis=0)
    if schema.outcome.event is None:
        frame = {
            f"{name}[{label}]": result[i, k]
            for k, label in enumerate(classes)
            for i, name in enumerate(FIELDS)
        }
        chosen = np.nan_to_num(result[0]).argmax(axis=0)
    else:
        frame = dict(zip(FIELDS, result[:, 1], strict=True))
        chosen = (result[0, 1] >= threshold).astype(int)
    notes = {
        "": np.ones(count, dtype=bool),
        "new group": new_group,
        "the limit of an infinite MLE": np.isnan(result[1]).any(axis=0),
        "an infinite MLE cannot say": ~known,
        "missing predictor": incomplete,
    }
    last_that_applies = len(notes) - 1 - np.array(list(notes.values()))[::-1].argmax(axis=0)
    return pd.DataFrame(
        {
            **frame,
            "predicted": _class_labels(classes, np.where(known, chosen, -1)),
            "outside_range": _outside_range(schema, columns, count),
            "note": pd.array(list(notes), "str").take(last_that_applies),
        },
        index=table.frame.index,
    )


def _locate(table: Table, positions: Array, row: int) -> str:
    return table.where(positions[row])
