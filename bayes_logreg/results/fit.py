"""The result of fitting a model by one method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.new_rows import read_new_rows, read_population
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Block, Displayable, Grid, Heading, number, percent, span
from bayes_logreg.errors import InputError, Unavailable, check_probability, listing
from bayes_logreg.estimators.estimate import Estimate, Intervals, PointEstimate, PosteriorEstimate
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.results import coefficients, effects, idata, wording
from bayes_logreg.results.prediction import predict_table

TEXT = pd.StringDtype(na_value=np.nan)  # pandas would infer this, slowly


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Displayable):
    """Estimates by one method, in the columns' own units. Made by `Model.fit` or `load`."""

    method: str
    estimate: Estimate
    schema: Schema
    data: Dataset | None = None  # None for a fit that was saved without its rows
    notes: tuple[str, ...] = ()
    known_intervals: dict[float, Intervals] = field(default_factory=dict)  # by level

    @cached_property
    def _index(self) -> pd.Index:
        spreads = self.schema.spreads if isinstance(self.estimate, PosteriorEstimate) else []
        return pd.Index([*self.schema.terms, *spreads], dtype=TEXT, name="term")

    @property
    def coef(self) -> pd.Series:
        """Estimates by term. An infinite MLE is +inf or -inf, and an undetermined one is NaN."""
        return pd.Series(
            coefficients.estimates(self.estimate, self.schema)[0], self._index, name=self.method
        )

    def intervals(self, level: float = 0.95) -> Intervals:
        """Each term's `lower` and `upper` limit and their `kinds`, computed on first use."""
        check_probability("level", level)
        if level not in self.known_intervals:
            found = coefficients.intervals(self.estimate, self.schema, self.method, level)
            self.known_intervals[level] = found
        return self.known_intervals[level]

    def interval_label(self, level: float = 0.95) -> str:
        """What the intervals are, such as '95% profile'."""
        kinds = np.array(self.intervals(level).kinds)
        if len(set(kinds)) == 1:
            return f"{percent(level)} {kinds[0]}"
        return f"{percent(level)} Wald (profile for {listing(self._index[kinds == 'profile'], 4)})"

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """estimate, se, lower and upper by term, and ArviZ's diagnostics for the posterior.

        The columns' name says what kind of interval it is. A limit that was not found is NaN.
        """
        limits = self.intervals(level)
        centre, se = coefficients.estimates(self.estimate, self.schema)
        columns = {"estimate": centre, "se": se, "lower": limits.lower, "upper": limits.upper}
        label = self.interval_label(level)
        if isinstance(self.estimate, PosteriorEstimate):
            columns |= self.estimate.diagnostics
            label = f"median, {label}" if self.estimate.heavy_tailed else label
        return pd.DataFrame(columns, self._index).rename_axis(columns=label)

    def odds_ratios(
        self, level: float = 0.95, per: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """exp(estimate) with its interval, and a row for each factor's reference level.

        `per={"age": 10}` gives the odds ratio for ten years.
        """
        return coefficients.odds_ratios(self.summary(level), self.schema, per or {})

    def probability_positive(self) -> pd.Series:
        """The probability that each coefficient is above zero (posterior and MAP only)."""
        values = coefficients.probability_positive(self.estimate, self.schema, self.method)
        return pd.Series(values, self._index[: len(values)], name="probability_positive")

    def predict(
        self, new: Any, level: float = 0.95, threshold: float = 0.5, missing: Sequence[str] = ()
    ) -> pd.DataFrame:
        """For each row of a frame, file or array: probability, lower, upper, predicted class,
        whether it is outside the training range, and a note where one is due.

        `missing` adds to the tokens for a missing cell that the model was given.
        """
        return predict_table(
            self.estimate, self.schema, read_new_rows(new, self.schema, missing), level, threshold
        )

    def risk_contrast(
        self,
        predictor: str,
        baseline: Any = None,
        comparison: Any = None,
        *,
        level: float = 0.95,
        data: Any = None,
    ) -> pd.DataFrame:
        """The average risk difference and risk ratio between two values of a predictor.

        Every training row, or every complete row of `data`, is predicted at each value. The
        values may be left out for a predictor that has only two.
        """
        if data is None:
            rows = self.require_data("An average effect")
            columns, weights = rows.columns, rows.problem.trials
        else:
            columns, weights = read_population(data, self.schema)
        values = [baseline, comparison]
        return effects.risk_contrast(
            self.estimate, self.schema, columns, weights, predictor, values, level
        )

    def crossing(
        self,
        predictor: str,
        probability: float = 0.5,
        *,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.Series:
        """The value of a predictor at which the event has this probability, such as an LD50.

        Other predictors are held at `at`, or else at their mean or reference level.
        """
        return effects.crossing(self.estimate, self.schema, predictor, probability, at or {}, level)

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's shrunken intercept, as a difference in log odds from the overall one."""
        check_probability("level", level)
        if not self.schema.groups:
            raise InputError("The model has no groups; add (1 | column) to the formula.")
        estimate = self.require_posterior("Group effects")
        draws = np.hstack(estimate.shape.split(estimate.points).effects)
        table = [
            *coefficients.centre_and_spread(draws, False),
            *equal_tailed(draws, level),
        ]
        index = [(name, label) for name, labels in self.schema.groups.items() for label in labels]
        header = pd.Index(effects.COLUMNS, name=self.interval_label(level))
        return pd.DataFrame(
            np.transpose(table),
            pd.MultiIndex.from_tuples(index, names=["grouping", "group"]),
            header,
        )

    def to_idata(self, log_likelihood: bool | None = None) -> Any:
        """As `idata`; `log_likelihood=True` builds the rows x draws matrix however large."""
        estimate = self.require_posterior("An ArviZ DataTree")
        data = self.require_data("The log-likelihood") if log_likelihood else self.data
        return idata.build(estimate, self.schema, data.problem if data else None, log_likelihood)

    @cached_property
    def idata(self) -> Any:
        """The draws as a DataTree for ArviZ. Per-row groups are included only on small data."""
        return self.to_idata()

    @property
    def verdict(self) -> str:
        """One line on whether the posterior's draws can be trusted."""
        return wording.sampling_verdict(self.require_posterior("A sampling verdict"))

    def require_posterior(self, what: str) -> PosteriorEstimate:
        """The draws, or an error saying that `what` needs them."""
        if isinstance(self.estimate, PointEstimate):
            raise Unavailable(f"{what} needs draws; fit the model with method 'posterior'.")
        return self.estimate

    def require_data(self, what: str) -> Dataset:
        """The training rows, or an error saying that `what` needs them."""
        if self.data is None:
            raise Unavailable(
                f"{what} needs rows, and this fit was saved without them; pass data, or save "
                "with include_data=True."
            )
        return self.data

    def blocks(self) -> list[Block]:
        """The fit as headings, sentences and tables."""
        rows = [
            [
                str(term),
                number(row.estimate, absent="undetermined"),
                number(row.se),
                span(row.lower, row.upper, 4),
            ]
            for term, row in self.summary().iterrows()
        ]
        shown: list[Block] = [Heading(f"{TITLES[self.method]}: {self.schema.encoder.text}")]
        shown += [
            *wording.data_sentences(self.schema),
            Grid(["term", "estimate", "se", self.interval_label()], rows),
        ]
        if isinstance(self.estimate, PosteriorEstimate):
            shown.append(self.verdict)
        elif self.estimate.separation:
            shown.append(wording.separation_sentence(self.estimate.separation, self.schema))
        return [*shown, *self.notes]


def named(method: str, estimate: Estimate, data: Dataset) -> Fit:
    """Give an estimate its names, and put anything unusual about it into words."""
    notes = []
    if isinstance(estimate, PosteriorEstimate):
        if estimate.heavy_tailed:
            notes.append(
                "The posterior is summarised by its median and scaled MAD, because with so "
                "heavy-tailed a prior its mean or SD may not exist on these data."
            )
    elif estimate.optima > 1:
        note = (
            f"Firth's objective has {estimate.optima} maxima or more here; the highest "
            "found is reported."
        )
        if estimate.deciding_row is not None:
            note += (
                f" Row {data.row_label(estimate.deciding_row)} alone decides between them, "
                "so check that row."
            )
        notes.append(note)
    elif estimate.learned_scale:
        notes.append(
            f"MAP holds the learned scale at its most probable value, {estimate.learned_scale:.3g}."
        )
    return Fit(method, estimate, data.schema, data, tuple(notes))
