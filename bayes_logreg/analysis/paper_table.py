"""A paper's table of results: counts, and crude and adjusted odds ratios, by variable."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_logreg import progress
from bayes_logreg.analysis.crude import crude_fit
from bayes_logreg.analysis.focus import MOST_LEVELS, Focus, Kind, odds_ratios_of
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.display import Displayable
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.methods import METHODS
from bayes_logreg.imputation.completed import ImputedProblem, stacking
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results import effects
from bayes_logreg.results.contrasts import Contrast, Contrasts, Value, rows_with
from bayes_logreg.results.fit import Fit


class Ratio(NamedTuple):
    """A log odds ratio. `positive` is its probability of being so, if the method has a prior."""

    contrast: Contrast
    estimate: float
    lower: float
    upper: float
    interval: str
    from_prior: bool
    positive: float


@dataclass(frozen=True)
class Entry:
    """One variable's part of the table, overall or within the subgroups of another."""

    variable: str
    kind: Kind
    by: str | None
    adjusted: list[Ratio]
    crude: list[Ratio]
    crude_failure: str = ""


def ratios(fit: Fit, asked: Contrasts, level: float) -> list[Ratio]:
    """Some contrasts as one fit estimates them."""
    table = asked.estimated(fit._estimate, level, fit._aliased, fit._intervals.get(level))
    table["positive"] = np.nan
    varies = asked.functionals.any(axis=1)  # two values on one step of a curve have a ratio of 1
    if METHODS[fit.method].has_prior and varies.any():
        chances = fit._estimate.probability_positive(
            asked.functionals[varies], asked.shifts[varies]
        )
        table.loc[varies, "positive"] = chances
    numbers = zip(*(table[name].tolist() for name in Ratio._fields[1:]), strict=True)
    return [Ratio(contrast, *row) for contrast, row in zip(asked.rows, numbers, strict=True)]


@dataclass(frozen=True, repr=False)
class PaperTable(Displayable):
    """Made by `Model.paper_table`. `table` has the numbers, `cells` the text, and `footnotes`."""

    worded_by = "paper_table"
    fit: Fit
    focus: Focus
    level: float
    with_crude: bool = True
    most: int | None = None  # variables

    @property
    def data(self) -> Dataset:
        return self.fit.require_data("A paper's table")

    def _entry(self, name: str, by: str | None = None) -> Entry:
        schema, focus = self.fit.schema, self.focus
        kind = focus.kind(schema, name)
        if kind == "nuisance" or (by and by != focus.by and focus.kind(schema, by) == "nuisance"):
            return Entry(name, "nuisance", by, [], [])
        asked = odds_ratios_of(self.data, focus, name, by)
        if by and by != focus.by and len(asked.rows) > MOST_LEVELS:
            return Entry(name, "nuisance", by, [], [])
        adjusted = ratios(self.fit, asked, self.level)
        if by or not self.with_crude:
            return Entry(name, kind, by, adjusted, [])
        try:
            alone = crude_fit(self.fit, name)
        except InputError as reason:
            return Entry(name, kind, by, adjusted, [], str(reason))
        same = asked.in_model(alone.schema, alone._population())
        return Entry(name, kind, by, adjusted, ratios(alone, same, self.level))

    @cached_property
    def entries(self) -> list[Entry]:
        """Each variable, then each pair that interacts."""
        schema, found = self.fit.schema, []
        names = self.focus.variables(schema)[: self.most]
        pairs = [pair for pair in self.focus.subgroups(schema) if pair[0] in names][: self.most]
        with progress.task("Odds ratios", len(names) + len(pairs)) as report:
            for name, by in [*((name, None) for name in names), *pairs]:
                found.append(self._entry(name, by))
                report(len(found))
        return found

    def counts(self, *conditions: tuple[str, Value]) -> Array:
        """How often each class was seen in the rows that have these values.

        Over imputations, it is the mean.
        """
        problem, (columns, weights) = self.data.problem, self.data.population
        for name, value in conditions:
            weights = weights * rows_with(self.fit.schema, columns, name, value)
        if isinstance(problem, ImputedProblem):
            weights = np.bincount(stacking(problem.complete, len(problem.designs))[0], weights)
        return problem.counts @ (weights / problem.trials)

    def test(self, *names: str) -> dict | None:
        """The test of a variable or an interaction, if the method has tests."""
        order = list(self.fit.schema.variables).index
        return self.fit._tests.get(":".join(sorted(names, key=order)))

    def risks(self, contrast: Contrast) -> tuple[list[Value], pd.DataFrame] | None:
        """The two values compared and `risk_contrast` between them, if the fit has risks.

        A step along a line starts from the mean.
        """
        schema, name, values = self.fit.schema, contrast.variable, list[Value]()
        if contrast.per:
            start = float(f"{schema.variables[name].typical:.{self._digits(contrast)}f}")
            values = [start, start + contrast.per]
        values = values or [v for v in (contrast.baseline, contrast.comparison) if v is not None]
        try:
            if not contrast.by:
                return values, self.fit.risk_contrast(name, *values, level=self.level)
            columns, weights = self.data.population
            if not (inside := rows_with(schema, columns, *contrast.by)).any():
                return None
            part = {other: column[inside] for other, column in columns.items()}, weights[inside]
            return values, effects.risk_contrast(
                self.fit._estimate, schema, *part, self.fit._aliased, name, values, self.level
            )
        except InputError:
            return None

    @staticmethod
    def _digits(contrast: Contrast) -> int:
        return max(0, 1 - int(np.floor(np.log10(contrast.per or 1))) - (contrast.per == 1))

    @cached_property
    def table(self) -> pd.DataFrame:
        """By variable and contrast: the odds ratios with their limits, and `p` or `positive`."""
        rows, limits = {}, ("estimate", "lower", "upper")
        for entry in self.entries:
            test = self.test(entry.variable, *filter(None, [entry.by]))
            for k, ratio in enumerate(entry.adjusted):
                both = {"crude": entry.crude[k]} if entry.crude else {}
                with np.errstate(over="ignore"):
                    row = {
                        f"{side}_{limit}".removesuffix("_estimate"): np.exp(getattr(each, limit))
                        for side, each in (both | {"adjusted": ratio}).items()
                        for limit in limits
                    }
                row |= {"p": test["p"]} if test else {"positive": ratio.positive}
                rows[entry.variable, ratio.contrast.label] = row
        index = pd.MultiIndex.from_tuples(list(rows), names=["variable", "contrast"])
        return pd.DataFrame(list(rows.values()), index).dropna(axis="columns", how="all")

    @property
    def cells(self) -> pd.DataFrame:
        """The table as it is printed."""
        grid = self._words.grid(self)
        return pd.DataFrame(grid.rows, columns=grid.header)

    @property
    def footnotes(self) -> list[str]:
        """The method, the prior, missing rows and whatever else a reader must know."""
        return self._words.footnotes(self)
