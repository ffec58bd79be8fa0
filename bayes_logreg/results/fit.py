"""The result of fitting a model by one method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.separation import aliased_directions
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.new_outcomes import read_cases
from bayes_logreg.design.new_rows import read_new_rows, read_population
from bayes_logreg.design.options import Tokens
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Displayable
from bayes_logreg.errors import InputError, Unavailable, check_probability, option
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Estimate, Intervals
from bayes_logreg.estimators.methods import METHODS, MethodName, Sampling, estimate
from bayes_logreg.imputation.completed import complete_cases, require_one_table
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.reading.columns import Column
from bayes_logreg.results import coefficients, effects, groups, hypotheses, idata
from bayes_logreg.results.contrasts import By, Contrasts, Population, contrasts
from bayes_logreg.results.crossing import crossing
from bayes_logreg.results.guesses import AnswersGuesses
from bayes_logreg.results.prediction import predict_table, training_rows, unsupported
from bayes_logreg.results.validation import Validation, on_new_rows

if TYPE_CHECKING:
    from xarray import DataTree

TEXT = pd.StringDtype(na_value=np.nan)  # pandas would infer this, slowly


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Displayable, AnswersGuesses):
    """Estimates by one method, in the columns' own units. Made by `Model.fit` or `load`."""

    worded_by = "fit"
    method: MethodName
    _estimate: Estimate  # in working units; for the package's own use
    schema: Schema
    data: Dataset | None = None  # None for a fit that was saved without its rows
    _intervals: dict[float, Intervals] = field(default_factory=dict)  # by level
    _from_rows: dict[str, Any] = field(default_factory=dict)  # what a saved fit must remember

    def _remembered[T](self, name: str, what: str, compute: Callable[[Dataset], T]) -> T:
        if name not in self._from_rows:
            with single_threaded_blas:
                self._from_rows[name] = compute(self.require_data(what))
        return self._from_rows[name]

    @cached_property
    def _index(self) -> pd.Index:
        spreads = self.schema.spreads + self.schema.correlations if self._estimate.draws else []
        return pd.Index([*self.schema.terms, *spreads], dtype=TEXT, name="term")

    @property
    def coef(self) -> pd.Series:
        """Estimates by term. An infinite MLE is +inf or -inf, and an undetermined one is NaN."""
        return pd.Series(self._estimate.moments()[0], self._index, name=self.method)

    @property
    def se(self) -> pd.Series:
        """Standard errors, or posterior SDs, by term. NaN where the estimate is not finite."""
        return pd.Series(self._estimate.moments()[1], self._index, name="se")

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' covariance, by term. NaN where an estimate is not finite."""
        to_user, terms = self._estimate.basis.to_user, self._index[: len(self.schema.terms)]
        known = np.where(self.se.iloc[: len(terms)].isna(), np.nan, 1)
        matrix = to_user @ self._estimate.spread @ to_user.T * np.outer(known, known)
        return pd.DataFrame(matrix, terms, terms)

    @property
    def log_likelihood(self) -> float:
        """At the estimate, with no penalty. Counts out of trials include the binomial constant."""

        def of(data: Dataset) -> float:
            constant = data.problem.family.log_constant(data.problem.counts).sum()
            return float(constant - self._estimate.loss(NegativeLogLikelihood(data.problem)))

        return self._remembered("log_likelihood", "The log-likelihood", of)

    @property
    def _aliased(self) -> Array:
        """(terms, k): directions of which the rows say nothing, such as an empty cell's."""

        def of(data: Dataset) -> Array:
            crossed = any(len(term) > 1 for term in self.schema.encoder.formula.terms)
            wide = data.problem.rows < data.problem.shape.terms  # there every new row is unlike
            return aliased_directions(data.problem) if crossed or not wide else none

        none = np.empty((len(self.schema.columns), 0))
        if not METHODS[self.method].has_prior or not (self.data or "aliased" in self._from_rows):
            return none
        return self._remembered("aliased", "", of)

    @property
    def _from_prior(self) -> Array:
        """Which coefficients the rows alone could not determine."""
        by_column = unsupported(self.schema.scaling.to_user, self._aliased)
        return by_column[self.schema.term_columns]

    @property
    def _deciding_row(self) -> str | None:
        """The label of a row that by itself picks among several maxima."""
        if (row := self._estimate.details.get("deciding_row")) is None:
            return None
        return self._remembered("deciding_row", "", lambda data: str(data.row_label(row)))

    def _work_out_what_needs_rows(self) -> None:
        """So that it is remembered by a fit that is saved without them."""
        self.intervals()
        if self.data:
            _ = self.log_likelihood, self._deciding_row, self._tests

    @property
    def notes(self) -> tuple[str, ...]:
        """Anything unusual about this fit, in words."""
        return self._words.notes(self)

    def intervals(self, level: float = 0.95) -> Intervals:
        """Each term's `lower` and `upper` limit and their `kinds`, computed on first use."""
        check_probability("level", level)
        if level not in self._intervals:
            self._intervals[level] = self._estimate.intervals(level)
        return self._intervals[level]

    def interval_label(self, level: float = 0.95) -> str:
        """What the intervals are, such as '95% profile'."""
        return self._words.interval_label(self._index, self.intervals(level).kinds, level)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """estimate, se, lower and upper by term, and ArviZ's diagnostics for the posterior.

        The columns' name says what kind of interval it is. A limit that was not found is NaN.
        """
        limits = self.intervals(level)
        centre, se = self._estimate.moments()
        columns = {"estimate": centre, "se": se, "lower": limits.lower, "upper": limits.upper}
        draws, label = self._estimate.draws, self.interval_label(level)
        label = f"median, {label}" if draws and draws.heavy_tailed else label
        table = pd.DataFrame(columns | self._estimate.diagnostics, self._index)
        return table.rename_axis(columns=label)

    def odds_ratios(
        self, level: float = 0.95, per: Mapping[str, float] | None = None
    ) -> pd.DataFrame:
        """exp(estimate) with its interval, and a row for each factor's reference level.

        `per={"age": 10}` gives the odds ratio for ten years.
        """
        return coefficients.odds_ratios(
            self.summary(level), self.schema, per or {}, self._from_prior
        )

    def _population(self, data: object = None) -> Population:
        """The rows that an effect is averaged over, fetched only if they are needed."""

        def rows() -> tuple[Mapping[str, Column], Array]:
            if data is not None:
                return read_population(data, self.schema)
            return self.require_data("This effect").population

        return rows

    def _contrasts(self, variable: str, per: float | None = None, by: By = None) -> Contrasts:
        return contrasts(self.schema, self._population(), variable, per=per, by=by)

    def odds_ratio(
        self,
        variable: str,
        baseline: object = None,
        comparison: object = None,
        *,
        by: By = None,
        per: float | None = None,
        level: float = 0.95,
        data: object = None,
    ) -> pd.DataFrame:
        """A variable's odds ratio with its interval, through any transform or interaction.

        With no values: each level against the reference, per one unit or `per`, or for a curve
        its upper quartile against its lower. `by` names a column, for a row in each subgroup, or
        is {column: values}. Log odds ratios are averaged over the rows, or over those of `data`.
        """
        check_probability("level", level)
        asked = contrasts(
            self.schema, self._population(data), variable, (baseline, comparison), per, by
        )
        logs = asked.estimated(self._estimate, level, self._aliased)
        label = self._words.interval_label(logs.index, list(logs["interval"]), level)
        with np.errstate(over="ignore"):
            table = np.exp(logs[["estimate", "lower", "upper"]]).rename_axis(columns=label)
        return coefficients.with_notes(table, logs["from_prior"].to_numpy())

    @property
    def _tests(self) -> dict[str, dict[str, float | str]]:
        if METHODS[self.method].has_prior:
            return {}
        return self._remembered(
            "tests", "A test", partial(hypotheses.test_variables, self._estimate)
        )

    def tests(self) -> pd.DataFrame:
        """For MLE and Firth, a likelihood-ratio test of each variable: statistic, df and p.

        A method with a prior has no p. It gives the probability that each variable's odds ratios,
        and each interaction's coefficients, are `positive` or `negative` as logarithms.
        """
        if not METHODS[self.method].has_prior:
            return hypotheses.as_table(self._tests)
        chances = {}
        if each := [self._contrasts(name) for name in self.schema.predictors]:
            asked = Contrasts.joined(each)
            labels = (
                c.variable if len(own.rows) == 1 else f"{c.variable}: {c.label}"
                for own in each
                for c in own.rows
            )
            found = self._estimate.probability_positive(asked.functionals, asked.shifts)
            chances = dict(zip(labels, found, strict=True))
        columns, by_term = self.schema.encoder.columns, self.probability_positive()
        crossed = [len(columns[j].parts) > 1 for j in self.schema.term_columns]
        positive = pd.Series(chances | by_term[crossed & self.schema.slopes].to_dict(), dtype=float)
        return pd.DataFrame({"positive": positive, "negative": 1 - positive}).rename_axis(
            "variable"
        )

    def probability_positive(self) -> pd.Series:
        """The probability that each coefficient is above zero (posterior and MAP only)."""
        values = self._estimate.probability_positive(self._estimate.basis.to_user)
        return pd.Series(values, self._index[: len(values)], name="probability_positive")

    def predict(
        self, new: Any = None, level: float = 0.95, threshold: float = 0.5, missing: Tokens = ()
    ) -> pd.DataFrame:
        """For each row of a frame, file or array: probability, lower, upper, predicted class,
        whether it is outside the training range, and a note where one is due.

        With no `new`, for the rows that were fitted. `missing` adds to the tokens for a missing
        cell that the model was given.
        """
        if new is None:
            rows = training_rows(self.require_data("A prediction"))
        else:
            rows = read_new_rows(new, self.schema, missing)
        return predict_table(self._estimate, self.schema, rows, self._aliased, level, threshold)

    def validate(
        self,
        new: Any,
        y: Any = None,
        *,
        trials: str | int | None = None,
        level: float = 0.95,
        missing: Tokens = (),
    ) -> Validation:
        """Score the predictions for new rows, against their outcome column or else `y`.

        `trials` is needed only if the model's totals were not a column of its table.
        """
        cases = read_cases(new, self.schema, y, trials, missing)
        return on_new_rows(self.method, self._estimate, self.schema, cases, level)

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
        columns, weights = self._population(data)()
        values = [baseline, comparison]
        return effects.risk_contrast(
            self._estimate, self.schema, columns, weights, self._aliased, predictor, values, level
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
        return crossing(self._estimate, self.schema, predictor, probability, at or {}, level)

    @cached_property
    def _complete_cases(self) -> "Fit":
        data = complete_cases(self.require_data("A fit to the complete cases"))
        draws = self._estimate.draws
        found = estimate(data.problem, self.method, Sampling(seed=draws.seed if draws else 0))
        return Fit(self.method, found, data.schema, data)

    def complete_cases(self) -> "Fit":
        """The same method, coding and prior on the rows in which nothing was imputed."""
        return self._complete_cases if self.schema.rows.imputations else self

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's shrunken intercept and slopes, as differences from the overall ones."""
        check_probability("level", level)
        if not self.schema.groups:
            raise InputError("The model has no groups; add (1 | column) to the formula.")
        estimate = self.require_posterior("Group effects")
        return groups.deviations(estimate, self.schema, level)

    def group_slopes(self, level: float = 0.95) -> pd.DataFrame:
        """For each slope that varies: each group's own, as an odds ratio, then a new group's."""
        check_probability("level", level)
        return groups.slopes(self.require_posterior("Group slopes"), self.schema, level)

    def to_idata(self, log_likelihood: bool | None = None) -> "DataTree":
        """As `idata`; `log_likelihood=True` builds the rows x draws matrix however large."""
        estimate = self.require_posterior("An ArviZ DataTree")
        if log_likelihood:
            require_one_table(self.require_data("The log-likelihood"), "Each row's log-likelihood")
        return idata.build(estimate, self.schema, log_likelihood)

    @cached_property
    def idata(self) -> "DataTree":
        """The draws as a DataTree for ArviZ. Per-row groups are included only on small data."""
        return self.to_idata()

    @property
    def verdict(self) -> str:
        """One line on whether the posterior's draws can be trusted."""
        return self._words.sampling_verdict(self.require_posterior("A sampling verdict"))

    def require_posterior(self, what: str) -> Draws:
        """The draws, or an error saying that `what` needs them."""
        if (draws := self._estimate.draws) is None:
            raise Unavailable(f"{what} needs draws; fit the model with method 'posterior'.")
        return draws

    def require_data(self, what: str) -> Dataset:
        """The training rows, or an error saying that `what` needs them."""
        if self.data is None:
            raise Unavailable(
                f"{what} needs rows, and this fit was saved without them; pass data, or save "
                f"with {option('include_data', True)}."
            )
        return self.data
