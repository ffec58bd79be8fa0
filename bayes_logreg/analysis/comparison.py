"""Every method side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.analysis import parallel_slopes
from bayes_logreg.analysis.conflict import conflicts
from bayes_logreg.analysis.focus import Focus
from bayes_logreg.analysis.paper_table import PaperTable
from bayes_logreg.analysis.shortlist import ranking
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.separation import Separation, aliased_directions
from bayes_logreg.core.starting import gentle_fit
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Displayable, number, percent
from bayes_logreg.errors import Unavailable, unknown
from bayes_logreg.estimators.methods import METHODS
from bayes_logreg.numerics.optimise import minimise, with_ridge
from bayes_logreg.priors.joint import Statement
from bayes_logreg.results.contrasts import Contrast, Value
from bayes_logreg.results.fit import Fit

FALSE_ALARMS = 0.05  # the rate at which a check may reject a true model
PREFERRED = ("posterior", "firth", "map", "mle")
QUICK_CRUDE = 10_000  # variables x (rows + 500), up to which crude fits are made unasked
MOST_RISKS = 12


@dataclass(frozen=True, repr=False)
class SeparationVerdict(Displayable):
    """Whether the MLE exists. `kind` is "none", "quasi-complete" or "complete"."""

    worded_by = "separation"
    separation: Separation
    schema: Schema

    @property
    def kind(self) -> str:
        """ "none", "quasi-complete" or "complete"."""
        return self.separation.kind

    @property
    def terms(self) -> dict[str, str]:
        """For each term: "finite", "+inf", "-inf" or "undetermined"."""
        limits = zip(self.schema.terms, self.separation.limits, strict=True)
        return {term: number(to, absent="undetermined") if to else "finite" for term, to in limits}

    @property
    def sentence(self) -> str:
        """The verdict in words."""
        return self._words.sentence(self)


@dataclass(frozen=True, repr=False)
class Comparison(Displayable):
    """The fits of several methods. `comparison["map"]` is one of them.

    As with a dict, `in`, `len` and iteration are over the names of the methods that were fitted.
    """

    worded_by = "comparison"
    data: Dataset
    separation: SeparationVerdict
    fits: dict[str, Fit]
    unavailable: dict[str, str]  # the reason, by method
    level: float
    lists_groups: bool = False  # a group's name may identify a patient
    focus: Focus = field(default_factory=Focus)

    @classmethod
    def of(cls, fit: Fit, level: float = 0.95) -> "Comparison":
        """One fit by itself, for a plot. Its verdict on separation is the fit's own."""
        data = fit.require_data("This plot")
        separation = fit._estimate.infinite or Separation("none", np.zeros(len(fit.schema.terms)))
        verdict = SeparationVerdict(separation, fit.schema)
        return cls(data, verdict, {fit.method: fit}, {}, level, focus=Focus.on(data))

    def __getitem__(self, method: str) -> Fit:
        if method in self.unavailable:
            raise Unavailable(self.unavailable[method])
        if method not in self.fits:
            raise unknown("method", method, self.fits)
        return self.fits[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each term and a column for each method."""
        return pd.concat([fit.coef for fit in self.fits.values()], axis="columns")

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each term and method: estimate, interval, and both as odds ratios."""
        schema, parts = self.data.schema, {}
        for method, fit in self.fits.items():
            part = fit.summary(self.level)[["estimate", "se", "lower", "upper"]]
            is_slope = part.index.isin(schema.slope_terms)
            with np.errstate(over="ignore"):
                ratios = np.exp(part[["estimate", "lower", "upper"]][is_slope])
            parts[method] = part.assign(
                odds_ratio=ratios["estimate"],
                odds_ratio_lower=ratios["lower"],
                odds_ratio_upper=ratios["upper"],
                interval=[
                    f"{percent(self.level)} {kind}" for kind in fit.intervals(self.level).kinds
                ],
            ).rename_axis(columns=None)
        table = pd.concat(parts, names=["method"]).swaplevel()
        order = self.estimates.index.get_indexer(table.index.get_level_values("term"))
        return table.iloc[np.argsort(order, kind="stable")]

    @property
    def uses_priors(self) -> bool:
        return any(METHODS[fit.method].has_prior for fit in self.fits.values())

    @property
    def posterior(self) -> Fit | None:
        """The fit that has draws, if there is one."""
        return next((fit for fit in self.fits.values() if fit._estimate.draws), None)

    @cached_property
    def ranking(self) -> pd.DataFrame | None:
        """Under a horseshoe, its variables by `size`, with the probability of being `large`."""
        return ranking(self.posterior)

    @property
    def _by_preference(self) -> list[Fit]:
        return [self.fits[method] for method in PREFERRED if method in self.fits]

    @property
    def leading(self) -> Fit:
        """The fit that the findings rest on: the posterior, unless its sampling failed."""
        return min(self._by_preference, key=lambda fit: bool(fit._estimate.complaints))

    @property
    def tested(self) -> Fit | None:
        """The fit whose tests the findings quote."""
        return next((fit for fit in self._by_preference if fit._tests), None)

    @cached_property
    def paper_table(self) -> PaperTable:
        """The leading fit's table, with crude odds ratios if they take no noticeable time."""
        problem = self.data.problem
        self.leading.intervals(self.level)  # most of the table's are these
        work = len(self.data.schema.predictors) * (problem.rows * problem.family.cost + 500)
        quick = (
            work * max(self.data.schema.rows.imputations, 1) <= QUICK_CRUDE
            and not problem.priors.spreads
        )
        return PaperTable(self.leading, self.focus, self.level, quick, self.focus.most)

    @cached_property
    def risks(self) -> dict[Contrast, tuple[list[Value], pd.DataFrame]]:
        """For the exposure's contrasts: the two values, and the average risks at them."""
        if not self.data.problem.family.by_row:
            return {}
        table = self.paper_table
        entries = [entry for entry in table.entries if entry.variable == self.focus.exposure]
        asked = [ratio.contrast for entry in entries for ratio in entry.adjusted][:MOST_RISKS]
        found = {}
        for contrast in asked:
            if risks := table.risks(contrast):
                found[contrast] = risks
            elif not found:  # the fit has none to give
                break
        return found

    @cached_property
    def conflicts(self) -> list[Statement]:
        """The stated priors that the data plainly contradict."""
        return conflicts(self.data.problem) if self.uses_priors else []

    @cached_property
    def overdispersion(self) -> dict[str, float] | None:
        """For grouped counts: Pearson's chi-square over its degrees of freedom, and its p-value."""
        problem, binomials = self.data.problem, self.data.schema.rows.binomials
        if (
            not binomials
            or problem.groups
            or not problem.family.by_row
            or binomials == problem.trials.sum()
        ):
            return None
        rank = problem.shape.terms - aliased_directions(problem).shape[1]
        if (df := binomials - rank) <= 0:
            return None
        # A fit with no prior, whichever methods were asked for. The faint ridge keeps it finite.
        point = minimise(
            with_ridge(NegativeLogLikelihood(problem), 1e-8), gentle_fit(problem).point, rounds=10
        ).point
        expected = np.maximum(problem.trials * problem.fitted(point).probabilities(), 1e-300)
        relative = (problem.counts - expected) / expected
        pearson = float((expected * relative**2).sum())
        statistic, scale = pearson, 1.0
        if binomials == problem.rows:  # with weights, the size of each binomial is not known here
            # Farrington (1996): without this, a few rare events pass for overdispersion.
            statistic, scale = pearson - relative.sum(), np.mean(1 - 1 / problem.trials)
        p_value = float(special.chdtrc(df / scale, max(statistic, 0) / scale))
        return {"ratio": pearson / df, "df": df, "p_value": p_value}

    @property
    def overdispersed(self) -> bool:
        """Whether grouped counts clearly vary more than binomial ones."""
        return self.overdispersion is not None and self.overdispersion["p_value"] < FALSE_ALARMS

    @cached_property
    def proportional_odds(self) -> pd.Series | None:
        """For ordered classes: each variable's p for one slope at every cut, adjusted."""
        return parallel_slopes.p_values(self.data)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self._words.to_dict(self)
