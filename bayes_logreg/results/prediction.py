"""Probabilities with intervals for new rows."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.groupings import group_labels
from bayes_logreg.design.new_rows import NewRows
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import check_probability
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.imputation.completed import ImputedDataset
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.reading.columns import Column, Labels
from bayes_logreg.reading.table import Table

FIELDS = ("probability", "lower", "upper")
ENCODED_CELLS = 2**21
WITHIN_SET = "within its set: the chance of being the case, if the set has one"
PRIOR_ALONE = "rests on the prior: no rows are like this"


def unsupported(design: Array, aliased: Array) -> Array:
    """Which working rows reach into directions of which the training rows say nothing."""
    return np.linalg.norm(unit_rows(design) @ aliased, axis=1) > 1e-6


def within_sets(estimate: Estimate, rows: Rows, sets: Array, level: float) -> Array:
    """(3, 2, rows): as `Estimate.predict`, for being the one case among the rows of a set."""
    estimate.require_finite("predictions within sets")
    found, order = np.empty((3, len(sets))), np.argsort(sets, kind="stable")
    whole_sets = np.flatnonzero(np.diff(sets[order], prepend=-1))
    for part in np.split(order, whole_sets[200::200]) if len(sets) else ():
        _, first, own = np.unique(sets[part], return_index=True, return_inverse=True)
        one_case = np.isin(np.arange(len(part)), first)
        family = Conditional.in_sets(own, np.array([~one_case, one_case], dtype=float))

        def chances(points: Array, family: Conditional = family, part: Array = part) -> Array:
            return family.at(estimate.log_odds(points, rows[part])).probabilities()[:, 1]

        with np.errstate(all="ignore"):
            table = estimate.of(chances, ["risk"] * len(part), level)[0][:, [0, 2, 3]].T
        found[:, part] = np.where(np.isnan(table), table[0], table)  # a set of one is certain
    return np.stack([1 - found[[0, 2, 1]], found], axis=1)


def _outside_range(schema: Schema, columns: Mapping[str, Column], rows: int) -> Array:
    outside = np.zeros(rows, dtype=bool)
    for name in schema.encoder.formula.variables:
        column, variable = columns[name], schema.variables[name]
        if not isinstance(column, Labels) and name not in schema.encoder.formula.groups:
            slack = 1e-12 * (abs(variable.lowest) + abs(variable.highest))
            outside |= (column < variable.lowest - slack) | (column > variable.highest + slack)
    return outside


def _class_labels(classes: list[str], codes: Array) -> pd.api.extensions.ExtensionArray:
    """Labels for class codes, -1 being none. Labels that were whole numbers are so again."""
    whole = all(label.removeprefix("-").isdecimal() and len(label) < 19 for label in classes)
    labels = pd.array(list(map(int, classes)), "Int64") if whole else pd.array(classes, "str")
    return labels.take(codes, allow_fill=True)


def training_rows(data: Dataset) -> NewRows:
    """The rows that were fitted. One with an imputed value is incomplete, as a new row would be."""
    index = data.positions if data.index is None else data.index
    frame = pd.DataFrame(index=range(data.problem.rows) if index is None else index)
    imputed = isinstance(data, ImputedDataset) and ~data.problem.complete
    return NewRows(Table(frame), dict(data.columns), np.zeros(len(frame), dtype=bool) | imputed)


def predict_table(
    estimate: Estimate, schema: Schema, new: NewRows, aliased: Array, level: float, threshold: float
) -> pd.DataFrame:
    """One row for each of the table's, empty where a predictor is missing."""
    check_probability("level", level)
    check_probability("threshold", threshold)
    table, columns, incomplete = new.table, new.columns, new.incomplete
    count, classes = len(table.frame), schema.outcome.classes
    complete = np.flatnonzero(~incomplete)

    result = np.full((3, len(classes), count), np.nan)
    new_group, from_prior = np.zeros((2, count), dtype=bool)
    if strata := schema.encoder.formula.strata:
        part = {name: column[complete] for name, column in columns.items()}
        rows = schema.encode(part, len(complete), partial(_locate, table, complete))
        result[..., complete] = within_sets(estimate, rows, group_labels(part, strata).codes, level)
    for block in slices(len(complete), ENCODED_CELLS // len(schema.columns) + 1):
        if len(positions := complete[block]) and not strata:
            part = {name: column[positions] for name, column in columns.items()}
            rows = schema.encode(part, len(positions), partial(_locate, table, positions))
            result[..., positions] = estimate.predict(rows, level)
            from_prior[positions] = unsupported(rows.design, aliased)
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
        WITHIN_SET * bool(strata): np.ones(count, dtype=bool),
        "new group": new_group,
        PRIOR_ALONE: from_prior,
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
