"""Odds ratios of the user's variables. They go through the formula, as differences in log odds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, option
from bayes_logreg.estimators.estimate import Estimate, Intervals
from bayes_logreg.estimators.intervals.profile import PROFILES
from bayes_logreg.formula.expressions import find_level
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.reading.columns import Column, Labels, number_label
from bayes_logreg.results.prediction import ENCODED_CELLS, unsupported
from bayes_logreg.results.scenarios import (
    filled,
    levels_of,
    require_predictor,
    scenario,
    typical_columns,
    typical_rows,
)

MOST_SUBGROUPS = 12  # of a numeric column; one with more values is taken at its quartiles

type Value = str | float
type By = str | Mapping[str, Sequence[Value]] | None
type Population = Callable[[], tuple[Mapping[str, Column], Array]]  # rows and their weights


def value_text(value: Value | None) -> str:
    return number_label(float(f"{value:.6g}")) if isinstance(value, float) else str(value)


class Contrast(NamedTuple):
    """`comparison` against `baseline` or, if they are None, an increase of `per`."""

    variable: str
    baseline: Value | None
    comparison: Value | None
    per: float | None = None
    by: tuple[str, Value] | None = None  # the subgroup
    outcome: str | None = None  # the class, against the first, if there are several

    @property
    def label(self) -> str:
        text = value_text
        label = (
            f"per {self.per:g}" if self.per else f"{text(self.comparison)} vs {text(self.baseline)}"
        )
        label += f", {self.by[0]} = {text(self.by[1])}" if self.by else ""
        return f"{self.outcome}: {label}" if self.outcome else label


@dataclass(frozen=True)
class Contrasts:
    """Each one's log odds ratio is `functional . coef + shift`. The shift is the offset's part."""

    rows: list[Contrast]
    functionals: Array
    shifts: Array

    @classmethod
    def joined(cls, parts: "Sequence[Contrasts]") -> "Contrasts":
        rows = [row for part in parts for row in part.rows]
        functionals = np.vstack([part.functionals for part in parts])
        return cls(rows, functionals, np.concatenate([part.shifts for part in parts]))

    def in_model(self, schema: Schema, rows: Population) -> "Contrasts":
        """The same overall comparisons, through another formula."""
        asked = list(dict.fromkeys(row._replace(outcome=None) for row in self.rows))
        found = _by_class(schema, asked, _averaged(schema, asked, None, False, rows))
        order = [found.rows.index(row) for row in self.rows]
        return Contrasts(self.rows, found.functionals[order], found.shifts[order])

    def _intervals(self, estimate: Estimate, level: float, known: Intervals | None) -> Intervals:
        """A multiple of one coefficient takes its interval from those `known`, with no search."""
        used, to_user = self.functionals != 0, estimate.basis.to_user
        columns = used.argmax(axis=1)
        terms = len(to_user) - 1 - (to_user[::-1, columns] != 0).argmax(axis=0)  # not the intercept
        alone = (used.sum(axis=1) == 1) & (np.count_nonzero(to_user[terms], axis=1) == 1)
        # Where a budget cut the known ones short, these few can still afford to be exact.
        if known and alone.all() and not {known.kinds[j] for j in terms} & {*PROFILES[1:]}:
            multiples = self.functionals[used] / to_user[terms, columns]
            limits = np.array([known.lower[terms], known.upper[terms]]) * multiples
            lower, upper = np.where(multiples > 0, limits, limits[::-1])
            return Intervals(lower, upper, [known.kinds[j] for j in terms])
        return estimate.intervals(level, self.functionals)

    def estimated(
        self, estimate: Estimate, level: float, aliased: Array, known: Intervals | None = None
    ) -> pd.DataFrame:
        """Log odds ratios: estimate, se, lower, upper, interval, and whether `from_prior`."""
        centre, se = estimate.moments(self.functionals)
        limits = self._intervals(estimate, level, known)
        slopes = self.functionals[:, : estimate.basis.shape.equations * len(aliased)]
        by_term = slopes.reshape(len(centre), -1, len(aliased)).sum(axis=1)
        table = {
            "estimate": centre + self.shifts,
            "se": se,
            "lower": limits.lower + self.shifts,
            "upper": limits.upper + self.shifts,
            "interval": limits.kinds,
            "from_prior": unsupported(by_term, aliased),
        }
        return pd.DataFrame(
            table, pd.Index([row.label for row in self.rows], name=self.rows[0].variable)
        )


def made_from(schema: Schema, product: str) -> set[str]:
    """The columns of which a column is a square or product."""
    variables = {factor.label: factor.variables for factor in schema.encoder.formula.factors}
    parts = (part for j in schema.products[product][:2] for part in schema.encoder.columns[j].parts)
    return {name for label, _ in parts for name in variables[label]}


def partners(schema: Schema, name: str) -> set[str]:
    """The other columns on which a variable's odds ratio can depend."""
    sets = [
        {v for factor in term for v in factor.variables} for term in schema.encoder.formula.terms
    ]
    sets.append(set(schema.offset_expression.variables if schema.offset_expression else ()))
    for made in schema.products:
        sources = made_from(schema, made)
        sets = [each | sources if made in each else each for each in sets] + [sources | {made}]
    reached = {v for each in sets if name in each for v in each}
    if reached & schema.products.keys():  # one product may be made from another
        reached |= {v for each in sets if each & reached & schema.products.keys() for v in each}
    return reached - {name} - schema.products.keys()


def is_straight(schema: Schema, name: str) -> bool:
    """Whether the log odds are a straight line in a numeric variable, so that "per unit" holds."""
    if name in schema.plain:
        return True
    variable, at = schema.variables[name], {}
    for other in partners(schema, name):  # away from the reference, where a product may vanish
        at[other] = (levels_of(schema, other) or [schema.variables[other].highest])[-1]
    x = np.linspace(variable.lowest, variable.highest, 33)
    rows = typical_rows(schema, name, x, at)
    along = np.column_stack([rows.design, rows.offset])
    return bool((np.abs(np.diff(along, 2, axis=0)) <= 1e-8 * (1 + np.abs(along).max(axis=0))).all())


def quantiles(
    values: Column, weights: Array, shares: Sequence[float] = (0.25, 0.5, 0.75)
) -> list[float]:
    """Values that occur; by default the quartiles."""
    return np.quantile(np.asarray(values), shares, weights=weights, method="inverted_cdf").tolist()


def _asked(
    schema: Schema, name: str, values: tuple[Any, Any], per: float | None, rows: Population
) -> list[Contrast]:
    """What to compare. A curve has no one odds ratio per unit, so by default its quartiles are."""
    variable, levels = schema.variables[name], levels_of(schema, name)
    if per is not None:
        if levels or values != (None, None):
            raise InputError(f"{option('per')} is for a numeric variable, in place of two values.")
        if not (isinstance(per, Real) and 0 < per < np.inf):
            raise InputError(f"The unit for {name} must be a positive number, not {per!r}.")
        return [Contrast(name, None, None, float(per))]
    if values != (None, None):
        if None in values:
            raise InputError(f"Give both values of {name} to compare, or neither.")
        first, second = (filled(schema, name, value, 1) for value in values)
        if isinstance(first, Labels) and isinstance(second, Labels):
            return [Contrast(name, first.levels[first.codes[0]], second.levels[second.codes[0]])]
        for value in values if levels else ():
            find_level(value, tuple(map(number_label, levels or ())), name)
        return [Contrast(name, float(values[0]), float(values[1]))]
    if levels:
        return [Contrast(name, levels[0], level) for level in levels[1:]]
    if variable.typical == variable.lowest < variable.highest:  # it has two values
        return [Contrast(name, variable.lowest, variable.highest)]
    if is_straight(schema, name):
        return [Contrast(name, None, None, 1.0)]
    columns, weights = rows()
    low, _, high = quantiles(columns[name], weights)
    return [Contrast(name, *((low, high) if low < high else (variable.lowest, variable.highest)))]


def _subgroups(
    schema: Schema, by: str | Mapping[str, Sequence[Value]], rows: Population
) -> list[tuple[str, Value]]:
    if not isinstance(by, str) and not (isinstance(by, Mapping) and len(by) == 1):
        raise InputError(f"{option('by')} takes one column's name, or {{name: values}}.")
    name = by if isinstance(by, str) else next(iter(by))
    require_predictor(schema, name)
    if not isinstance(by, str):
        return [(name, value) for value in np.atleast_1d(by[name]).tolist()]
    if levels := levels_of(schema, name):
        return [(name, level) for level in schema.variables[name].levels or sorted(levels)]
    columns, weights = rows()
    values = np.unique(np.asarray(columns[name])).tolist()
    few = (
        values
        if len(values) <= MOST_SUBGROUPS
        else dict.fromkeys(quantiles(columns[name], weights))
    )
    return [(name, value) for value in few]


def _codes(column: Column) -> Array:
    return column.codes if isinstance(column, Labels) else column


def rows_with(schema: Schema, columns: Mapping[str, Column], name: str, value: Value) -> Array:
    """Which rows have a value."""
    return _codes(columns[name]) == _codes(filled(schema, name, value, 1))


def _averaged(
    schema: Schema,
    asked: list[Contrast],
    by: tuple[str, Value] | None,
    own_rows: bool,
    rows: Population,
) -> Array:
    """(contrasts, terms + 1): the mean change in the design, then in the offset."""
    name, per = asked[0].variable, asked[0].per
    if (j := schema.plain.get(name)) is not None and not by:  # no need to encode every column
        steps = [per or float(c.comparison or 0) - float(c.baseline or 0) for c in asked]
        return np.outer(steps, np.eye(1, len(schema.columns) + 1, j) / schema.scaling.scale[j])
    varying = partners(schema, name) - {by[0] if by else ""}
    varying |= {name} if per and not is_straight(schema, name) else set()
    columns: dict[str, Column] = {}
    weights = np.ones(1)
    if varying:  # only their distinct combinations matter
        every, weights = rows()
        if by and own_rows:
            inside = rows_with(schema, every, *by)
            weights = weights * inside if inside.any() else weights
        keys = pd.DataFrame({other: _codes(every[other]) for other in varying})
        pattern = keys.groupby(list(varying), sort=False).ngroup().to_numpy()
        first = np.unique(pattern, return_index=True)[1]
        columns, weights = {v: every[v][first] for v in varying}, np.bincount(pattern, weights)

    @cache
    def mean(value: Value | None, shift: float) -> Array:
        total = np.zeros(len(schema.columns) + 1)
        for block in slices(len(weights), ENCODED_CELLS // len(total) + 1):
            count = len(weights[block])
            part = typical_columns(schema, dict([by] if by else []), count)
            part |= {other: column[block] for other, column in columns.items()}
            part[name] = (
                filled(schema, name, value, count)
                if value is not None
                else np.asarray(part[name]) + shift
            )
            encoded = scenario(schema, part, count, name)
            total += weights[block] @ np.column_stack([encoded.design, encoded.offset])
        return total / weights.sum()

    if not varying and not per:  # one row each, so all the levels can be encoded at once
        values = [asked[0].baseline, *(contrast.comparison for contrast in asked)]
        first_column = filled(schema, name, values[0], 1)
        codes = np.concatenate([_codes(filled(schema, name, value, 1)) for value in values])
        column = Labels(codes, first_column.levels) if isinstance(first_column, Labels) else codes
        encoded = typical_rows(schema, name, column, dict([by] if by else []))
        both = np.column_stack([encoded.design, encoded.offset])
        return both[1:] - both[0]
    return np.array([mean(c.comparison, per or 0) - mean(c.baseline, 0) for c in asked])


def _by_class(schema: Schema, asked: list[Contrast], changes: Array) -> Contrasts:
    changes[np.abs(changes) < 1e-13 * np.abs(changes).max(axis=1, keepdims=True)] = 0
    each = np.eye(len(schema.joint_prior.mixing))
    gaps = len(schema.terms) - len(each) * len(schema.columns)
    classes = schema.outcome.classes[1:] if len(each) > 1 else [None]
    return Contrasts(
        [contrast._replace(outcome=k) for k in classes for contrast in asked],
        np.pad(np.kron(each, changes[:, :-1]), [(0, 0), (0, gaps)]),
        np.tile(changes[:, -1], len(each)),
    )


def contrasts(
    schema: Schema,
    rows: Population,
    name: str,
    values: tuple[Any, Any] = (None, None),
    per: float | None = None,
    by: By = None,
) -> Contrasts:
    """A variable's odds ratios. Each is averaged, as a log, over the rows or its subgroup's."""
    require_predictor(schema, name)
    if name in schema.encoder.absorbed:
        raise InputError(
            f"{name} is constant within every set, so it has no odds ratio of its own."
        )
    if name in schema.encoder.formula.groups and name not in schema.predictors:
        raise InputError(f"{name} is a grouping, which has no odds ratio; see group_effects().")
    rows = cache(rows)
    asked = _asked(schema, name, values, per, rows)
    subgroups = [None] if by is None else _subgroups(schema, by, rows)
    if subgroups[0] and subgroups[0][0] == name:
        raise InputError(f"{option('by')} must name another variable than {name}.")
    changes = np.vstack(
        [_averaged(schema, asked, each, isinstance(by, str), rows) for each in subgroups]
    )
    return _by_class(schema, [c._replace(by=b) for b in subgroups for c in asked], changes)
