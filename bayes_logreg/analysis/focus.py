"""Which odds ratios stand for a model's variables, and in what units."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, option, unknown
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column
from bayes_logreg.results.contrasts import (
    Contrasts,
    contrasts,
    is_straight,
    made_from,
    partners,
    quantiles,
)
from bayes_logreg.results.scenarios import levels_of

MOST_LEVELS = 20  # a factor with more is taken for a nuisance, unless it is the exposure
MOST_VARIABLES = 40  # in what is shown unasked
CURVE_SHARES = [0.1, 0.25, 0.5, 0.75, 0.9]

type Per = Mapping[str, float | str] | None
type Kind = Literal["levels", "line", "curve", "nuisance"]


class Unit(NamedTuple):
    size: float
    name: str = ""  # such as "years"


def _read_unit(variable: str, given: object) -> Unit:
    """From 10 or '10 years'."""
    match = re.fullmatch(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*([^\d,.].*)?", str(given))
    if isinstance(given, str | Real) and match and 0 < float(match[1]) < np.inf:
        return Unit(float(match[1]), (match[2] or "").strip())
    raise InputError(f"The unit for {variable} must be a positive number, not {given!r}.")


@dataclass(frozen=True)
class Focus:
    """What the reader cares about, and calls things."""

    exposure: str | None = None
    by: str | None = None
    units: Mapping[str, Unit] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    order: tuple[str, ...] = ()  # of the variables, if they are ranked
    most: int = MOST_VARIABLES

    @classmethod
    def on(
        cls,
        data: Dataset,
        exposure: str | None = None,
        by: str | None = None,
        per: Per = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Focus":
        """Check the user's choices against the model."""
        schema, names = data.schema, data.schema.predictors
        if not all(isinstance(each, Mapping | None) for each in (per, labels)):
            raise InputError(f"{option('per')} and {option('labels')} are by name: {{'age': ...}}.")
        for name in (exposure, None if by in schema.encoder.absorbed else by, *(per or ())):
            if name is not None and name not in names:
                raise unknown("predictor", name, names)
        for name in labels or ():
            if name not in (known := [*schema.variables, schema.outcome.name]):
                raise unknown("variable", name, known)
        for name in per or ():
            if levels_of(schema, name):
                raise InputError(f"{name} is a factor, and {option('per')} is for numbers.")
        if by is not None and by == exposure:
            raise InputError(f"{option('by')} must name another variable than {by}.")
        if by is not None and exposure is None and not partners(schema, by):
            raise InputError(
                f"Nothing interacts with {by}, so no odds ratio differs by it; add an interaction "
                f"to the formula, or give {option('exposure')} for its risks in each subgroup."
            )
        units = {name: _read_unit(name, given) for name, given in (per or {}).items()}
        return cls(exposure, by, units, {**data.labels, **(labels or {})})

    def variables(self, schema: Schema) -> list[str]:
        """The exposure first."""
        return sorted(self.order or schema.predictors, key=lambda name: name != self.exposure)

    def subgroups(self, schema: Schema) -> list[tuple[str, str]]:
        """(variable, by): those asked for, and one for each other pair that interacts."""
        names, pairs = self.variables(schema), {}
        order = [*names, *schema.variables].index
        if self.exposure and self.by:
            pairs[frozenset((self.exposure, self.by))] = self.exposure, self.by
        for term in schema.encoder.formula.terms:
            if len(crossed := {name for factor in term for name in factor.variables}) == 2:
                # What was matched on has no odds ratio, but can have subgroups.
                first, by = sorted(crossed, key=lambda n: (n not in names, n == self.by, order(n)))
                if first in names and by not in schema.products:
                    pairs.setdefault(frozenset(crossed), (first, by))
        for name in names if self.by and not self.exposure else ():
            if self.by and name in partners(schema, self.by):
                pairs.setdefault(frozenset((name, self.by)), (name, self.by))
        return list(pairs.values())

    def rounded(self, data: Dataset) -> "Focus":
        """With a round unit near its SD for each straight line, so that lines can be compared."""
        shown = self.variables(data.schema)[: self.most]
        lines = (name for name in shown if self.kind(data.schema, name) == "line")
        return replace(self, units={n: self.units.get(n) or _round_unit(data, n) for n in lines})

    def kind(self, schema: Schema, name: str) -> Kind:
        variable = schema.variables[name]
        if levels := levels_of(schema, name):
            many = len(levels) > MOST_LEVELS or name in schema.encoder.formula.groups
            return "nuisance" if many and name != self.exposure else "levels"
        if name in self.units:
            return "line"
        if variable.typical == variable.lowest < variable.highest:
            return "levels"
        return "line" if is_straight(schema, name) else "curve"


def term_variables(schema: Schema) -> dict[str, list[str]]:
    """For each coefficient of a design column, the user's variables that it is made from."""
    factors = {factor.label: factor.variables for factor in schema.encoder.formula.factors}
    by_column = []
    for column in schema.encoder.columns:
        names = [name for label, _ in column.parts for name in factors[label]]
        sources = (sorted(made_from(schema, n)) if n in schema.products else [n] for n in names)
        by_column.append(list(dict.fromkeys(name for each in sources for name in each)))
    return {term: by_column[j] for term, j in zip(schema.terms, schema.term_columns, strict=True)}


def curve_terms(schema: Schema) -> set[str]:
    """The coefficients that mean nothing by themselves: those of powers and spline bases."""
    by_term, equations = term_variables(schema), len(schema.joint_prior.mixing)
    alone = Counter(names[0] for names in by_term.values() if len(names) == 1)
    curves = {n for n, count in alone.items() if count > equations and not levels_of(schema, n)}
    curves |= {n for f in schema.encoder.formula.factors if f.label in schema.encoder.bases
               for n in f.variables}  # fmt: skip
    return {term for term, names in by_term.items() if curves & {*names}}


def _round_unit(data: Dataset, name: str) -> Unit:
    """The largest of 1, 5, 10, 50 and so on within one SD. Whole numbers get at least 1."""
    values = np.asarray(data.columns[name])
    if not (sd := _sd(data, name)):
        return Unit(1.0)
    power = 10.0 ** np.floor(np.log10(sd))
    size = float(f"{power * (5 if sd >= 5 * power else 1):.1g}")
    return Unit(max(size, 1.0) if (values == values.round()).all() else size)


def _sd(data: Dataset, name: str) -> float:
    values, weights = np.asarray(data.columns[name]), data.problem.trials
    deviations = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(deviations**2, weights=weights)))


def curve_points(data: Dataset, name: str) -> tuple[float, list[float]]:
    """The median, and the values to compare with it."""
    found = quantiles(data.columns[name], data.problem.trials, CURVE_SHARES)
    variable, median = data.schema.variables[name], found[len(found) // 2]
    others = sorted({*found} - {median}) or sorted({variable.lowest, variable.highest} - {median})
    return median, others or [median]


def odds_ratios_of(data: Dataset, focus: Focus, name: str, by: str | None = None) -> Contrasts:
    """Each level against the reference, a line per its unit, or a curve against its median."""
    schema, kind = data.schema, focus.kind(data.schema, name)

    def rows() -> tuple[Mapping[str, Column], Array]:
        return data.population

    if kind == "line":
        # One unit is the custom, unless its odds ratio would be 1.000 or astronomical.
        usual = Unit(1.0) if 0.1 <= _sd(data, name) < 100 else _round_unit(data, name)
        return contrasts(schema, rows, name, per=focus.units.get(name, usual).size, by=by)
    if kind != "curve":
        return contrasts(schema, rows, name, by=by)
    median, others = curve_points(data, name)
    values = [others[0], others[-1]] if by and len(others) > 2 else others
    return Contrasts.joined([contrasts(schema, rows, name, (median, x), by=by) for x in values])
