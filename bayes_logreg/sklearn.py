"""A scikit-learn classifier. It needs the `sklearn` extra."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.from_arrays import from_arrays
from bayes_logreg.design.new_rows import read_new_rows
from bayes_logreg.design.options import Options
from bayes_logreg.design.resampling import Resample, relearn
from bayes_logreg.design.stated_priors import PriorSpec
from bayes_logreg.errors import InputError, check_probability
from bayes_logreg.estimators.methods import METHODS, MethodName, Sampling, check_methods, estimate
from bayes_logreg.estimators.posterior import Sampler
from bayes_logreg.formula.encoder import check_size
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.reading.sources import read_table
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.prediction import ENCODED_CELLS

MERGED_ROWS = 5000


def _has_text(X: Any) -> bool:
    return hasattr(X, "columns") and any(k.kind not in "iufb" for k in read_table(X).frame.dtypes)


def _merge_repeats(X: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Array]:
    """Each distinct row once, so that row order and weights for repeats give the same draws."""
    distinct, position = np.unique(np.column_stack([X, y]), axis=0, return_inverse=True)
    return distinct[:, :-1], distinct[:, -1], np.bincount(position, weights).astype(float)


def _dataset(X: Any, codes: Array, options: Options, intercept: bool) -> Dataset:
    data = from_arrays(X, codes, options, intercept)
    if gaps := [reason for reason in data.schema.rows.dropped if reason != "zero weights"]:
        raise InputError(f"X has NaN or empty cells ({gaps[0]}); impute or drop them first.")
    return data


def _with_declared_levels(
    frame: pd.DataFrame, codes: Array, options: Options, intercept: bool
) -> Dataset:
    """Keep each level that a categorical declares: a test fold may have it, if this one has not.

    Rows are added to show those levels to the encoder, and are then left out of all it learns.
    """
    weights = np.ones(len(frame)) if options.weights is None else np.asarray(options.weights)
    used = np.flatnonzero(weights)
    lacking = {
        name: absent
        for name, cells in frame.iloc[used].items()
        if cells.dtype == "category" and len(absent := cells.cat.categories.difference(cells))
    }
    if not lacking:
        return _dataset(frame, codes, options, intercept)
    rows = np.concatenate([used, np.resize(used, max(map(len, lacking.values())))])
    padded = frame.iloc[rows].reset_index(drop=True)
    for name, absent in lacking.items():
        padded.loc[len(used) : len(used) + len(absent) - 1, name] = absent.tolist()
    data = _dataset(padded, codes[rows], replace(options, weights=weights[rows]), intercept)
    real = np.arange(len(used))
    return relearn(data, Resample(real, data.problem.counts[:, real]), options)[0]


class BayesianLogisticRegression(ClassifierMixin, BaseEstimator):
    """Logistic regression for two or more classes, under a prior that ignores the columns' units.

    Args:
        method: "posterior", "map", "firth" or "mle".
        priors: as for `Model`. Columns of an array are named x0, x1 and so on. The default,
            a scale learned from the data, predicts best; None gives the default of `Model`.
        fit_intercept: whether to add an intercept.
        class_weight: "balanced", or a weight for each label. It multiplies `sample_weight`.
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
        priors: PriorSpec = "learned",
        *,
        fit_intercept: bool = True,
        class_weight: str | dict[Any, float] | None = None,
        sampler: Sampler = "auto",
        draws: int | None = None,
        chains: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.priors = priors
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.sampler = sampler
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _weights(self, y: Array, codes: Array, sample_weight: Any) -> Array | None:
        if sample_weight is not None:
            sample_weight = check_array(
                sample_weight, ensure_2d=False, dtype=float, ensure_non_negative=True
            )
            if sample_weight.ndim != 1 or not sample_weight.any():
                raise InputError("sample_weight must be one weight for each row, and not all zero.")
            check_consistent_length(y, sample_weight)
        if self.class_weight is None:
            return sample_weight
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, sample_weight=sample_weight
        )
        return by_class[codes] * (1 if sample_weight is None else sample_weight)

    def _read(self, X: Any, codes: Array, weights: Array | None, method: MethodName) -> Dataset:
        if self._numeric:
            if sparse.issparse(X):
                check_size(*X.shape)
                X = X.toarray()
            if METHODS[method].samples and len(X) <= MERGED_ROWS:
                X, codes, weights = _merge_repeats(X, codes, weights)
            if weights is not None and not (used := weights > 0).all():
                X, codes, weights = X[used], codes[used], weights[used]
            if hasattr(self, "feature_names_in_"):
                X = pd.DataFrame(X, columns=self.feature_names_in_, copy=False)
        family = "binary" if len(self.classes_) == 2 else "multinomial"
        options = Options(weights=weights, priors=self.priors, family=family, arrays=True)
        # Only a prior can say anything of a level that has no rows.
        read = (
            _with_declared_levels if METHODS[method].has_prior and not self._numeric else _dataset
        )
        return read(X, codes, options, bool(self.fit_intercept))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a data frame, whose text columns become factors."""
        (method,) = check_methods([self.method])
        self._numeric = not _has_text(X)
        if self._numeric:
            X, y = validate_data(self, X, y, accept_sparse="csr")
        else:
            validate_data(self, X, y, skip_check_array=True)
            X, y = read_table(X).frame, column_or_1d(y, warn=True)
        check_classification_targets(y)
        check_consistent_length(X, y)
        codes, self.classes_ = pd.factorize(y, sort=True)
        weights = self._weights(y, codes, sample_weight)
        if len(self.classes_) < 2:
            raise InputError("y has only one class; a classifier needs two or more.")

        data, seed = self._read(X, codes, weights, method), self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        sampling, schema = Sampling(self.sampler, self.draws, self.chains, seed), data.schema
        self.fit_ = Fit(method, estimate(data.problem, method, sampling), schema, data)

        self._fitted_classes = np.array(schema.outcome.classes).astype(int)
        found = self.fit_.coef.iloc[: len(schema.terms)].to_numpy().reshape(-1, len(schema.columns))
        coef = np.zeros((len(self.classes_), found.shape[1] + (not self.fit_intercept)))
        coef[self._fitted_classes[1:], -found.shape[1] :] = found
        coef = coef[1:] if len(coef) == 2 else coef
        self.intercept_, self.coef_ = coef[:, 0], coef[:, 1:]
        return self

    def _encoded(self, X: Any) -> Iterator[Rows]:
        """X in working units; an array a block at a time, so that it is never held twice."""
        schema = self.fit_.schema
        if self._numeric:
            X = validate_data(self, X, reset=False, accept_sparse="csr")
            for block in slices(X.shape[0], ENCODED_CELLS // len(schema.columns)):
                part = X[block].toarray() if sparse.issparse(X) else X[block]
                design = np.column_stack(
                    [np.ones((len(part), int(schema.scaling.intercept))), part]
                )
                yield Rows(schema.scaling.apply(design), np.zeros(len(part)), [])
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

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, exact even where that rounds to 0 or 1."""
        check_is_fitted(self)
        found = self.fit_._estimate
        if found.infinite:
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        points = found.draws.points if found.draws else found.centre[None]
        parts = []
        for rows in self._encoded(X):
            for block in slices(len(rows.design), 1 + ENCODED_CELLS // found.width):
                logs = found.basis.family.at(
                    found.log_odds(points, rows[block])
                ).log_probabilities()
                parts.append(special.logsumexp(logs, axis=0).T - np.log(len(points)))
        result = np.full((sum(map(len, parts)), len(self.classes_)), -np.inf)
        result[:, self._fitted_classes] = np.concatenate(parts)
        return result

    def decision_function(self, X: Any) -> Array:
        """The log odds of `classes_[1]`, or (rows, classes) log probabilities of several."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """Both limits: (rows, 2) for `classes_[1]`, or (rows, classes, 2) for several classes."""
        check_probability("level", level)
        limits = np.moveaxis(self._predict(X, level)[1:], 0, -1)
        return limits[:, 1] if len(self.classes_) == 2 else limits
