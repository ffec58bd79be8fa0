"""How groups differ, in sentences and tables."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Block, Grid, Heading, number, percent, span
from bayes_logreg.errors import option
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.groups import NEW_GROUP


def has_slopes(schema: Schema) -> bool:
    return any(each.effect.column is not None for each in schema.effects)


def spread_sentences(fit: Fit, level: float) -> list[str]:
    """The SDs and correlations, and what a new group may expect of each slope."""
    schema, said = fit.schema, []
    if not schema.effects:
        return []
    summary = fit.summary(level)
    slopes = fit.group_slopes(level) if has_slopes(fit.schema) else pd.DataFrame()

    def interval(row: Any) -> str:
        return f"({percent(level)} interval {number(row.lower, 2)} to {number(row.upper, 2)})"

    for each, name in zip(schema.effects, schema.spreads, strict=False):
        is_slope, row = each.effect.column is not None, summary.loc[name]
        said.append(
            f"{f'Slopes of {each.term}' if is_slope else 'Intercepts'} vary over {each.grouping} "
            f"with an SD of {number(row.estimate, 2)} in log odds {interval(row)}."
        )
        if is_slope:
            new = slopes.loc[each.name].iloc[-1]
            said[-1] += (
                f" In a new {each.grouping} its odds ratio lies from {span(new.lower, new.upper)} "
                f"with probability {percent(level)}."
            )
    for (a, b), name in zip(
        schema.joint_prior.correlations.pairs, schema.correlations, strict=True
    ):
        first, second, row = schema.effects[b], schema.effects[a], summary.loc[name]
        said.append(
            f"Over {first.grouping}, the correlation of {first.term} with {second.term} is "
            f"{number(row.estimate, 2)} {interval(row)}."
        )
    return said


def _grid(table: pd.DataFrame, centre: str, level: float) -> Grid:
    rows = [
        [*key, number(row.estimate, 3), span(row.lower, row.upper)] for key, row in table.iterrows()
    ]
    return Grid(["grouping", "group", centre, f"{percent(level)} interval"], rows, 2)


def blocks(comparison: Comparison) -> list[Block]:
    """Each group's name and effects, but only on request."""
    if not comparison.data.schema.groups:
        return []
    if not comparison.lists_groups:
        return [f"To list each group by name with its own effects, add {option('groups', True)}."]
    fit, level = comparison["posterior"], comparison.level
    found: list[Block] = [
        Heading("Group effects (log odds, relative to the overall ones)"),
        _grid(fit.group_effects(level), "mean", level),
    ]
    if has_slopes(fit.schema):
        found.append(Heading("Each group's own odds ratio, shrunken"))
        found.append(_grid(fit.group_slopes(level), "odds ratio", level))
    return found


def to_dict(comparison: Comparison) -> dict[str, Any]:
    """What groups add to the JSON. Without their names, only a new group's slopes are given."""
    if not comparison.data.schema.groups:
        return {}
    fit, level, found = comparison["posterior"], comparison.level, {}
    if comparison.lists_groups:
        found["groups"] = fit.group_effects(level).reset_index()
    if has_slopes(fit.schema):
        slopes = fit.group_slopes(level).reset_index()
        found["group_slopes"] = slopes[(slopes.group == NEW_GROUP) | comparison.lists_groups]
    return found


def log_odds_ratios(fit: Fit, level: float) -> dict[str, pd.DataFrame]:
    """For a forest plot, by what its axis measures: the slopes, or else the intercepts."""
    limits = ["estimate", "lower", "upper"]
    table = np.log(fit.group_slopes(level)) if has_slopes(fit.schema) else fit.group_effects(level)
    return {
        f"odds ratio of {each.term} in each {each.grouping}"
        if has_slopes(fit.schema)
        else f"odds against a typical {each.grouping}": table.loc[each.name, limits]
        for each in fit.schema.effects
        if each.name in table.index
    }
