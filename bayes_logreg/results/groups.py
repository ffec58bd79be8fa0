"""Each group's own effects."""

import numpy as np
import pandas as pd

from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.draws import Draws, centre_and_spread
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.results.effects import header

NEW_GROUP = "(a new group)"


def _index(keys: list[tuple[str, str]]) -> pd.MultiIndex:
    return pd.MultiIndex.from_tuples(keys, names=["grouping", "group"])


def deviations(estimate: Draws, schema: Schema, level: float) -> pd.DataFrame:
    """In log odds, or log odds per unit."""
    pairs = zip(schema.effects, estimate.basis.shape.split(estimate.points).effects, strict=True)
    draws = np.hstack([values / each.effect.unit for each, values in pairs])
    keys = [(each.name, label) for each in schema.effects for label in schema.groups[each.grouping]]
    table = [*centre_and_spread(draws, robust=False), *equal_tailed(draws, level)]
    return pd.DataFrame(np.transpose(table), _index(keys), header(level, "equal-tailed"))


def slopes(estimate: Draws, schema: Schema, level: float) -> pd.DataFrame:
    """The overall coefficient plus each group's deviation, exponentiated."""
    known, new = (
        estimate.basis.shape.split(estimate.points).effects,
        estimate.new_group(estimate.points),
    )
    keys, parts = [], []
    for each, *values in zip(schema.effects, known, new, strict=True):
        if each.effect.column is not None:
            overall = estimate.values()[:, [schema.terms.index(each.term)]]
            parts.append(overall + np.hstack(values) / each.effect.unit)
            keys += [(each.name, label) for label in [*schema.groups[each.grouping], NEW_GROUP]]
    if not parts:
        raise InputError("No slope varies by group; write (1 + variable | column) in the formula.")
    table = np.exp([(draws := np.hstack(parts)).mean(axis=0), *equal_tailed(draws, level)])
    return pd.DataFrame(table.T, _index(keys), header(level, "equal-tailed").drop("se"))
