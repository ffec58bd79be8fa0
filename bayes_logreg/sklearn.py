"""A scikit-learn classifier. It needs the `sklearn` extra."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.new_rows import read_new_rows
from bayes_logreg.design.stated_priors import PriorSpec
from bayes_logreg.errors import InputError, check_probability
from bayes_logreg.estimators.methods import MethodName
from bayes_logreg.estimators.posterior import Sampler
from bayes_logreg.model import Model
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.reading.sources import read_table
from bayes_logreg.results.prediction import ENCODED_CELLS

MERGED_ROWS = 5000


def _has_text(X: Any) -> bool:
    return hasattr(X, "columns") and any(k.kind not in "iufb" for k in read_table(X).frame.dtypes)


def _merge_repeats(X: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Each distinct row once, so that row order and weights for repeats give the same draws."""
    distinct, position = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)
    return distinct[:, :-1], distinct[:, -1], np.bincount(position, weights).astype(float)


class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic regression for two or more classes, under a prior that ignores the columns' units.

    Args:
        method: "posterior", "map", "firth" or "mle".
        priors: as for `Model`. Columns of an array are named x0, x1 and so on.
        sampler, draws, chains: as for `Model.fit`.
        random_state: the sampler's seed.

    Attributes:
        classes_: the labels, sorted.
        coef_, intercept_: one row for two classes; else one per class, the first being zero.
        fit_: the `Fit`, with its summary, odds ratios and draws.
    """

    def __init__(
        self,
        method: MethodName = "posterior",
        priors: PriorSpec = None,
        *,
        sampler: Sampler = "auto",
        draws: int | None = None,
        chains: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.priors = priors
        self.sampler = sampler
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array or a data frame, in which text columns become factors."""
        if text := _has_text(X):
            validate_data(self, X, y, skip_check_array=True)
            X, y = read_table(X).frame, column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, X, y)
        check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = check_array(
                sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True
            )
            if sample_weight.ndim != 1 or not sample_weight.any():
                raise InputError("sample_weight must be one weight for each row, and not all zero.")
        check_consistent_length(X, y, sample_weight)
        codes, self.classes_ = pd.factorize(y, sort=True)
        if len(self.classes_) < 2:
            raise InputError("y has only one class; a classifier needs two or more.")

        if not text:
            if self.method == "posterior" and len(X) <= MERGED_ROWS:
                X, codes, sample_weight = _merge_repeats(X, codes, sample_weight)
            if sample_weight is not None and not (used := sample_weight > 0).all():
                X, codes, sample_weight = X[used], codes[used], sample_weight[used]
            if hasattr(self, "feature_names_in_"):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        family = "binary" if len(self.classes_) == 2 else "multinomial"
        model = Model.from_arrays(
            X, codes, weights=sample_weight, priors=self.priors, family=family
        )
        if gaps := [
            reason for reason in model.data.schema.rows.dropped if reason != "zero weights"
        ]:
            raise InputError(f"X has NaN or empty cells ({gaps[0]}); impute or drop them first.")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.fit_ = model.fit(
            self.method, seed=seed, sampler=self.sampler, draws=self.draws, chains=self.chains
        )

        self._numeric = not text
        self._fitted_classes = np.array(self.fit_.schema.outcome.classes).astype(int)
        coef = np.zeros((len(self.classes_), len(self.fit_.schema.columns)))
        coef[self._fitted_classes[1:]] = (
            self.fit_.coef.iloc[: len(self.fit_.schema.terms)].to_numpy().reshape(-1, coef.shape[1])
        )
        coef = coef[1:] if family == "binary" else coef
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
        return self

    def _encoded(self, X: Any) -> Iterator[Rows]:
        """X in working units; an array a block at a time, so that it is never held twice."""
        schema = self.fit_.schema
        if self._numeric:
            X = validate_data(self, X, reset=False)
            for block in slices(len(X), ENCODED_CELLS // len(schema.columns)):
                ones = np.ones(len(X[block]))
                yield Rows(schema.scaling.apply(np.column_stack([ones, X[block]])), 0 * ones, [])
            return
        validate_data(self, X, reset=False, skip_check_array=True)
        new = read_new_rows(X, schema)
        if new.incomplete.any():
            raise InputError("X has NaN or empty cells; impute or drop them first.")
        yield schema.encode(new.columns, len(new.incomplete), new.table.where)

    def _predict(self, X: Any, level: float | None) -> Array:
        check_is_fitted(self)
        found = np.concatenate(
            [self.fit_._estimate.predict(rows, level) for rows in self._encoded(X)], axis=-1
        )
        if np.isnan(found[0]).any():
            raise InputError(
                "The MLE is infinite and cannot predict some rows; use another method."
            )
        result = np.zeros((len(found), found.shape[-1], len(self.classes_)))
        result[..., self._fitted_classes] = found.transpose(0, 2, 1)
        return result

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes) probabilities. The posterior averages over its draws."""
        return self._predict(X, None)[0]

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """Both limits: (rows, 2) for `classes_[1]`, or (rows, classes, 2) for several classes."""
        check_probability("level", level)
        limits = np.moveaxis(self._predict(X, level)[1:], 0, -1)
        return limits[:, 1] if len(self.classes_) == 2 else limits
