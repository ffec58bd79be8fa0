"""`Model`: a formula, its rows and its priors, and everything that can be asked of them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayes_logreg.analysis import by_set, imputed, steadiness
from bayes_logreg.analysis.checks import Checks
from bayes_logreg.analysis.comparison import Comparison, SeparationVerdict
from bayes_logreg.analysis.focus import Focus, Per
from bayes_logreg.analysis.leave_one_out import held_out
from bayes_logreg.analysis.paper_table import PaperTable
from bayes_logreg.analysis.refits import widened_posteriors
from bayes_logreg.analysis.rehearsal import Rehearsal, rehearse
from bayes_logreg.analysis.repeats import REPEATS
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.analysis.shortlist import shortlisted
from bayes_logreg.analysis.validation import by_bootstrap
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.core.separation import Separation
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.from_arrays import from_arrays
from bayes_logreg.design.new_rows import read_new_rows
from bayes_logreg.design.options import Options, PerRow, Tokens, read_order, read_tokens
from bayes_logreg.design.stated_priors import PriorSpec
from bayes_logreg.display import Displayable
from bayes_logreg.errors import InputError, Unavailable, check_probability
from bayes_logreg.estimators.gradient_descent import descend
from bayes_logreg.estimators.methods import (
    ALL,
    METHODS,
    MethodName,
    Sampling,
    check_methods,
    estimate,
)
from bayes_logreg.estimators.posterior import Sampler, SamplingOptions
from bayes_logreg.imputation.completed import require_one_table, require_unimputed_rows
from bayes_logreg.imputation.sources import read_rows
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.validation import Validation


class Model(Displayable):
    """A logistic regression, ready to be fitted by any method.

    Args:
        formula: such as "low ~ age + C(race) + (1 | clinic)".
        data: a pandas or polars frame, or a file's path. It is never modified. A list of them
            is one table imputed several times, and the results are pooled.
        event: which outcome value is the event. 0/1, true/false and yes/no need none.
        trials: the column of totals, or one total, for a count or a proportion of successes.
        weights: the column of frequency weights.
        offset: a column, or an expression such as "log(time)", added to the log odds.
        priors: one prior for every slope, or a dict by term, in which "*" means the other slopes.
        family: "binary" (or "binomial"), "multinomial" or "ordinal".
        order: an ordinal outcome's classes, from lowest to highest. Numbers need none.
        missing: more cell values that mean missing; "" alone means that only empty cells do.
        real: numbers, such as 999, that look like a code for a missing value and are not.
        encoding: of a text, Stata or SPSS file, if it is guessed wrongly.
        sheet: the name of a workbook's sheet.
        decimal: "." or ",", for numbers such as 1,250 that can be read both ways.
        impute: True to impute missing predictors 20 times and pool the results, or a number.
        impute_seed: the same seed gives the same imputations.

    Raises:
        InputError: if any of these cannot be used. So does every method.
    """

    worded_by = "model"

    def __init__(
        self,
        formula: str,
        data: object,
        *,
        event: object = None,
        trials: PerRow = None,
        weights: PerRow = None,
        offset: PerRow = None,
        priors: PriorSpec = None,
        family: str = "binary",
        missing: Tokens = None,
        real: Tokens = None,
        encoding: str | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        impute: bool | int = False,
        impute_seed: int = 0,
        order: Tokens = None,
    ) -> None:
        options = Options(
            event=event,
            trials=trials,
            weights=weights,
            offset=offset,
            priors=priors,
            family=family,
            missing=read_tokens(missing),
            real=read_tokens(real),
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            impute=impute,
            impute_seed=impute_seed,
            order=read_order(order),
        )
        dataset = read_rows(formula, data, options)
        source = repr(str(dataset.path)) if dataset.path else "data"
        self._hold(dataset, options, f"blr.Model({formula!r}, {source}{options.as_keywords()})")

    def _hold(self, data: Dataset, options: Options, call: str) -> None:
        self.data = data
        self._options = options
        self.call = call  # the Python that makes this model, for a report
        self._fits: dict[tuple[str, Sampling | None], Fit] = {}
        self._widened: dict[Sampling, dict[float, Fit]] = {}

    @classmethod
    def from_arrays(
        cls,
        X: Any,  # noqa: N803
        y: Any,
        *,
        event: object = None,
        trials: PerRow = None,
        weights: PerRow = None,
        offset: PerRow = None,
        priors: PriorSpec = None,
        family: str = "binary",
    ) -> "Model":
        """A model of `y` on the columns of `X`, to which an intercept is added.

        Terms keep a frame's names, and are otherwise x0, x1 and so on. `trials`, `weights` and
        `offset` are arrays, and weights may be fractional.
        """
        options = Options(event, trials, weights, offset, priors, family, arrays=True)
        model = cls.__new__(cls)
        model._hold(
            from_arrays(X, y, options),
            options,
            f"blr.Model.from_arrays(X, y{options.as_keywords()})",
        )
        return model

    def fit(
        self,
        method: MethodName = "posterior",
        *,
        seed: int = 0,
        sampler: Sampler = "auto",
        draws: int | None = None,
        chains: int = 4,
    ) -> Fit:
        """Fit by "mle", "firth", "map" or "posterior". The keywords are for the posterior.

        `sampler` is "auto", "hmc", "nuts" or "independence". `draws` is per chain, 1,000 by
        default; more are taken if the diagnostics are poor. The same seed gives the same draws.
        """
        (method,) = check_methods([method])
        return self._fit(method, Sampling(sampler, draws, chains, seed))

    def _fit(self, method: MethodName, sampling: Sampling) -> Fit:
        key = method, sampling if METHODS[method].samples else None
        if key in self._fits:
            return self._fits[key]
        fit = Fit(
            method, estimate(self.data.problem, method, sampling), self.data.schema, self.data
        )
        if key[1]:  # keep one set of draws, so that a loop over seeds does not fill the memory
            self._fits = {k: kept for k, kept in self._fits.items() if k[1] is None}
            self._widened.clear()
        self._fits[key] = fit
        return fit

    @cached_property
    def _separation(self) -> Separation:
        if mle := self._fits.get(("mle", None)):
            return mle._estimate.infinite or Separation("none", np.zeros(len(mle._estimate.centre)))
        return imputed.separation(self.data.problem)

    def separation(self) -> SeparationVerdict:
        """Whether the data are separated, and which terms have no finite MLE."""
        return SeparationVerdict(self._separation, self.data.schema)

    def compare(
        self,
        methods: str | Iterable[str] = ALL,
        *,
        level: float = 0.95,
        groups: bool = False,
        exposure: str | None = None,
        by: str | None = None,
        per: Per = None,
        labels: Mapping[str, str] | None = None,
        **sampling: Unpack[SamplingOptions],
    ) -> Comparison:
        """Fit several methods. One that cannot be applied is listed with the reason.

        With `groups`, it lists each group by name when printed and in `to_dict()`.
        `exposure`, `by`, `per` and `labels` shape what is printed, as in `paper_table`.
        Other keywords, here and below, are the sampling options of `fit`.
        """
        check_probability("level", level)
        focus = Focus.on(self.data, exposure, by, per, labels)
        options, fits, unavailable = Sampling(**sampling), dict[str, Fit](), dict[str, str]()
        for method in check_methods(methods):
            try:
                fits[method] = self._fit(method, options)
            except Unavailable as reason:
                unavailable[method] = str(reason)
        if not fits:
            raise Unavailable(next(iter(unavailable.values())))
        focus = shortlisted(focus, fits.get("posterior"))
        return Comparison(self.data, self.separation(), fits, unavailable, level, groups, focus)

    def paper_table(
        self,
        method: MethodName = "posterior",
        *,
        per: Per = None,
        labels: Mapping[str, str] | None = None,
        exposure: str | None = None,
        by: str | None = None,
        level: float = 0.95,
        **sampling: Unpack[SamplingOptions],
    ) -> PaperTable:
        """Events, crude and adjusted odds ratios for each variable and level, with footnotes.

        `per={"age": 10}` or `{"age": "10 years"}` gives units, and `labels` names variables.
        `exposure` comes first, and is also shown within each subgroup of `by`.
        """
        check_probability("level", level)
        focus = Focus.on(self.data, exposure, by, per, labels)
        if not self.data.schema.predictors:
            raise Unavailable("The model has no variables, so there are no odds ratios to list.")
        fit = self.fit(method, **sampling)
        return PaperTable(fit, shortlisted(focus, fit), level)

    def _widened_posteriors(self, sampling: Sampling) -> dict[float, Fit]:
        posterior = self._fit("posterior", sampling)
        if sampling not in self._widened:
            self._widened[sampling] = widened_posteriors(self.data, posterior, sampling)
        return self._widened[sampling]

    def steadiness(
        self,
        methods: str | Iterable[str] = ALL,
        *,
        level: float = 0.95,
        **sampling: Unpack[SamplingOptions],
    ) -> steadiness.Steadiness:
        """How the answers move under wider priors, or with one observation dropped or flipped."""
        comparison, options = self.compare(methods, level=level, **sampling), Sampling(**sampling)
        widened = self._widened_posteriors(options) if comparison.posterior else {}
        measure = imputed.steadiness if self.data.schema.rows.imputations else steadiness.measure
        return measure(comparison, widened, options)

    def sensitivity(
        self, *, level: float = 0.95, **sampling: Unpack[SamplingOptions]
    ) -> Sensitivity:
        """For each variable: does the conclusion hold, or does the prior decide it?"""
        check_probability("level", level)
        kind = imputed.PooledSensitivity if self.data.schema.rows.imputations else Sensitivity
        return kind(self._widened_posteriors(Sampling(**sampling)), level, Focus.on(self.data))

    def check(
        self, method: MethodName = "posterior", **sampling: Unpack[SamplingOptions]
    ) -> Checks:
        """Leave-one-out scores and calibration, and for the posterior a predictive check."""
        require_unimputed_rows(self.data)
        fit = self.fit(method, **sampling)
        if not self.data.problem.family.by_row:
            return by_set.check(fit, Sampling(**sampling))
        return Checks(fit, held_out(fit, Sampling(**sampling)))

    def validate(
        self,
        method: MethodName = "posterior",
        *,
        repeats: int = REPEATS,
        level: float = 0.95,
        **sampling: Unpack[SamplingOptions],
    ) -> Validation:
        """How well the model would predict new rows, by bootstrap, corrected for optimism."""
        require_unimputed_rows(self.data)
        fit = self.fit(method, **sampling)
        return by_bootstrap(fit, self._options, repeats, level, Sampling(**sampling))

    def rehearse(
        self,
        methods: str | Iterable[str] = ALL,
        *,
        truth: Mapping[str, float] | None = None,
        rows: int | None = None,
        repeats: int = REPEATS,
        level: float = 0.95,
        **sampling: Unpack[SamplingOptions],
    ) -> Rehearsal:
        """Simulate outcomes for these predictors, and see how well each method finds the truth.

        The truth is Firth's estimate, but for any log odds ratios given in `truth`. `rows`
        resamples the predictors to another number of observations.
        """
        require_one_table(self.data, "A rehearsal")
        comparison = self.compare(methods, level=level, **sampling)
        stated = {} if truth is None else truth
        return rehearse(comparison, stated, rows, repeats, Sampling(**sampling))

    def descend(
        self, *, per_row: bool = False, rate: float | None = None, epochs: int = 2000
    ) -> pd.DataFrame:
        """The path of gradient descent from zero: the coefficients after epochs 0 to `epochs`."""
        require_one_table(self.data, "Gradient descent")
        path = descend(self.data.problem, rate=rate, epochs=epochs, per_row=per_row)
        return pd.DataFrame(path, columns=self.data.schema.terms).rename_axis("epoch")

    def design(self, new: Any = None) -> pd.DataFrame:
        """The design matrix in the user's units: of the rows in use, or of complete new rows."""
        schema, design = self.data.schema, self.data.problem.design
        if new is None:
            require_one_table(self.data, "A design matrix")
        else:
            rows = read_new_rows(new, schema)
            if rows.incomplete.any():
                where = rows.table.where(int(rows.incomplete.argmax()))
                raise InputError(f"A predictor is missing in {where}; give complete rows.")
            design = schema.encode(rows.columns, len(rows.incomplete), rows.table.where).design
        raw = design * schema.scaling.scale + schema.scaling.centre
        return pd.DataFrame(raw, columns=schema.columns)

    def to_pymc(self, extra: Callable[[], Any] | None = None) -> Any:
        """The `pymc.Model`, to sample or extend. Its data and `coef` are in the user's units.

        `extra` is called inside the model, and what it returns is added to the log odds.
        """
        from bayes_logreg.sampling.pymc_model import build_model

        require_one_table(self.data, "A PyMC model")
        require_proper_posterior(self.data.problem)
        return build_model(self.data.problem, self.data.schema, extra)
