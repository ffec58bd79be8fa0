"""Imputed predictors: what was done, and what was assumed."""

from collections.abc import Collection

import numpy as np

from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import listing, option, plural
from bayes_logreg.estimators.pooled import Pooled
from bayes_logreg.imputation.sources import unserved
from bayes_logreg.results.fit import Fit

MANY_LOST = 0.05  # of the rows
NOISY = 0.16  # standard errors of Monte Carlo error in an estimate
ENOUGH = 50  # imputations, whatever the fraction of missing information


def assumption(schema: Schema) -> str:
    if schema.rows.imputed_elsewhere:
        return (
            "Pooling assumes that the imputations allowed for the outcome, and for the formula's "
            "interactions and curves."
        )
    return (
        "Imputation assumes that values are missing at random: whether one is missing may depend "
        "on the outcome and the other predictors, but not on the value itself."
    )


def _rows_to_gain(schema: Schema) -> int:
    """At least so many rows were dropped only for lack of a predictor."""
    rows, offset = schema.rows, schema.offset_expression
    imputable = {*schema.encoder.formula.variables} - {*(offset.variables if offset else ())}
    others = sum(count for name, count in rows.missing.items() if name not in imputable)
    return sum(rows.dropped.values()) - others if rows.missing.keys() & imputable else 0


def data_sentences(schema: Schema) -> list[str]:
    """What was imputed, or that it could be."""
    rows = schema.rows
    if rows.imputations:
        cells = listing(f"{count:,} of {name}" for name, count in rows.imputed.items())
        where = " elsewhere" * rows.imputed_elsewhere
        return [
            f"Pooled over {rows.imputations} imputations{where} of missing values ({cells}) in "
            f"{plural(rows.used - (rows.complete or 0), 'row')}."
        ]
    total = rows.used + sum(rows.dropped.values())
    if _rows_to_gain(schema) > MANY_LOST * total and not unserved(schema):
        return [f"To keep the rows that lack only a predictor, add {option('impute', True)}."]
    return []


def notes(fit: Fit) -> list[str]:
    """Separation in some of the imputations, and whether there are too few."""
    said, estimate, count = [], fit._estimate, fit.schema.rows.imputations
    if isinstance(estimate, Pooled) and estimate.infinite:
        separated = sum(bool(part.infinite) for part in estimate.parts)
        said.append(
            f"The MLE is infinite in {separated} of the {count} imputations. An affected term is "
            "given at its median over them, with no SE; its interval combines them all."
        )
    if count and (np.nan_to_num(estimate.diagnostics["fmi"]) > count * NOISY**2).any():
        more = "more" if fit.schema.rows.imputed_elsewhere else option("impute", ENOUGH)
        said.append(
            f"With only {count} imputations, another set of them would give noticeably different "
            f"estimates; for steadier ones, use {more}."
        )
    return said


def fit_sentences(fit: Fit) -> list[str]:
    """What a comparison shows in its table of complete cases."""
    if not fit.schema.rows.imputations:
        return []
    fmi = fit.summary()["fmi"].dropna()
    most = (
        [f"The fraction of missing information is at most {fmi.max():.0%}, for {fmi.idxmax()}."]
        if len(fmi)
        else []
    )
    return [" ".join([*most, assumption(fit.schema), "Compare with complete_cases()."])]


def methods_sentences(schema: Schema, methods: Collection[str]) -> list[str]:
    """For a methods paragraph."""
    if not schema.rows.imputations:
        return []
    drawn = (
        "The imputation models included the outcome and were compatible with the analysis model "
        "(Bartlett et al., 2015), and values were assumed to be missing at random."
    )
    rules = {
        "point estimates by Rubin's rules (Rubin, 1987)": {*methods} - {"posterior"},
        "profile intervals by combining the imputations' likelihoods (Heinze et al., 2013)": (
            {*methods} & {"mle", "firth"}
        ),
        "the posterior by taking equally many draws from each imputation": "posterior" in methods,
    }
    pooled = f"We pooled {listing(rule for rule, used in rules.items() if used)}."
    return [pooled] if schema.rows.imputed_elsewhere else [drawn, pooled]
