"""Coefficients as odds ratios."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, unknown
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results.prediction import PRIOR_ALONE


def with_notes(table: pd.DataFrame, from_prior: Array | list[bool]) -> pd.DataFrame:
    """The table with a column `note`, if any of its rows rests on the prior alone."""
    return table.assign(note=np.where(from_prior, PRIOR_ALONE, "")) if any(from_prior) else table


def odds_ratios(
    summary: pd.DataFrame, schema: Schema, per: Mapping[str, float], from_prior: Array
) -> pd.DataFrame:
    """Exponentiate the slopes, and put each factor's reference level above its others."""
    encoder = schema.encoder
    numeric = [c.name for c in encoder.columns if c.parts and all(p is None for _, p in c.parts)]
    for name, unit in per.items():
        if name not in numeric:
            raise unknown("numeric term", name, numeric)
        if not (isinstance(unit, int | float | np.number) and 0 < unit < np.inf):
            raise InputError(f"The unit for {name} must be a positive number, not {unit!r}.")
    values = summary[["estimate", "lower", "upper"]].to_numpy()
    rows: dict[str, tuple[Array, bool]] = {}
    for j, term in enumerate(schema.terms):
        column = encoder.columns[schema.term_columns[j]]
        if (
            schema.slopes[j]
            and len(column.parts) == 1
            and (factor := column.parts[0][0]) in encoder.levels
        ):
            prefix = term.removesuffix(column.name)
            rows.setdefault(
                f"{prefix}{factor}[{encoder.references[factor]}] (reference)",
                (np.array([0, np.nan, np.nan]), False),
            )
        if column.name in per:
            rows[f"{term} (per {per[column.name]:g})"] = values[j] * per[column.name], from_prior[j]
        elif schema.slopes[j]:
            rows[term] = values[j], from_prior[j]
    with np.errstate(over="ignore"):
        table = np.exp(np.reshape([row for row, _ in rows.values()], (-1, 3)))
    header = pd.Index(["odds_ratio", "lower", "upper"], name=summary.columns.name)
    frame = pd.DataFrame(table, pd.Index(list(rows), name="term"), header)
    return with_notes(frame, [flag for _, flag in rows.values()])
