"""Estimates, standard errors and intervals in the user's units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, Unavailable, unknown
from bayes_logreg.estimators.estimate import Estimate, Intervals, PointEstimate, PosteriorEstimate
from bayes_logreg.estimators.profile import critical_value
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.quantiles import equal_tailed

MAD_TO_SD = 1.482602218505602


def centre_and_spread(draws: Array, robust: bool) -> tuple[Array, Array]:
    """Mean and SD along the first axis; if `robust`, the median and the scaled MAD."""
    if not robust:
        return draws.mean(axis=0), draws.std(axis=0, ddof=1)
    median = np.median(draws, axis=0)
    return median, MAD_TO_SD * np.median(np.abs(draws - median), axis=0)


def flat_draws(estimate: PosteriorEstimate) -> Array:
    """(draws, reported parameters)."""
    return estimate.reported.reshape(-1, estimate.reported.shape[-1])


def estimates(estimate: Estimate, schema: Schema) -> tuple[Array, Array]:
    """Each term's estimate and standard error. An infinite term has no standard error."""
    if isinstance(estimate, PosteriorEstimate):
        return centre_and_spread(flat_draws(estimate), estimate.heavy_tailed)
    to_user = schema.scaling.for_contrasts(len(schema.outcome.classes) - 1)
    coef = to_user @ estimate.point
    se = np.sqrt(np.abs(((to_user @ estimate.covariance) * to_user).sum(axis=1)))
    if estimate.separation:
        finite = estimate.separation.limits == 0
        return np.where(finite, coef, estimate.separation.limits), np.where(finite, se, np.nan)
    return coef, se


@single_threaded_blas
@np.errstate(all="ignore")
def intervals(estimate: Estimate, schema: Schema, method: str, level: float) -> Intervals:
    """The method's own kind of interval."""
    if isinstance(estimate, PosteriorEstimate):
        lower, upper = equal_tailed(flat_draws(estimate), level)
        return Intervals(lower, upper, ["equal-tailed"] * len(lower))
    if estimate.profile:
        return estimate.profile(level)
    coef, se = estimates(estimate, schema)
    margin = critical_value(level) * se
    return Intervals(
        coef - margin, coef + margin, ["Laplace" if method == "map" else "Wald"] * len(se)
    )


def probability_positive(estimate: Estimate, schema: Schema, method: str) -> Array:
    """The posterior probability that each coefficient is above zero."""
    if isinstance(estimate, PosteriorEstimate):
        return (flat_draws(estimate)[:, : len(schema.terms)] > 0).mean(axis=0)
    if method != "map":
        raise Unavailable(
            "Only a method with a prior gives an effect a probability; use the posterior."
        )
    coef, se = estimates(estimate, schema)
    return special.ndtr(coef / se)


def odds_ratios(summary: pd.DataFrame, schema: Schema, per: Mapping[str, float]) -> pd.DataFrame:
    """Exponentiate the slopes, and put each factor's reference level above its others."""
    encoder = schema.encoder
    numeric = [c.name for c in encoder.columns if c.parts and all(p is None for _, p in c.parts)]
    for name, unit in per.items():
        if name not in numeric:
            raise unknown("numeric term", name, numeric)
        if not (isinstance(unit, int | float | np.number) and 0 < unit < np.inf):
            raise InputError(f"The unit for {name} must be a positive number, not {unit!r}.")
    values = summary[["estimate", "lower", "upper"]].to_numpy()
    rows: dict[str, Array] = {}
    for j, term in enumerate(schema.terms):
        column = encoder.columns[j % len(schema.columns)]
        if len(column.parts) == 1 and column.name.startswith(
            f"{(factor := column.parts[0][0])}[T."
        ):
            prefix = term.removesuffix(column.name)
            rows.setdefault(
                f"{prefix}{factor}[{encoder.references[factor]}] (reference)",
                np.array([0, np.nan, np.nan]),
            )
        if column.name in per:
            rows[f"{term} (per {per[column.name]:g})"] = values[j] * per[column.name]
        elif schema.slopes[j]:
            rows[term] = values[j]
    with np.errstate(over="ignore"):
        table = np.exp(np.array(list(rows.values())).reshape(-1, 3))
    header = pd.Index(["odds_ratio", "lower", "upper"], name=summary.columns.name)
    return pd.DataFrame(table, pd.Index(list(rows), name="term"), header)


def require_finite(estimate: Estimate, what: str) -> None:
    """Refuse a quantity that an infinite MLE does not have."""
    if isinstance(estimate, PointEstimate) and estimate.separation:
        raise Unavailable(
            f"The MLE is infinite, so it gives no {what}; use Firth, MAP or the posterior."
        )
