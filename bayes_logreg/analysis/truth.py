"""The coefficients from which a rehearsal simulates. They must not favour the prior."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from numbers import Real

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.schema import Schema
from bayes_logreg.errors import InputError, Unavailable, listing, option, unknown
from bayes_logreg.estimators.methods import MethodName, Sampling, estimate
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Restricted, minimise

WIDENING = 4


def estimated(problem: Problem, sampling: Sampling) -> tuple[MethodName, Array]:
    """Firth's estimate; or else a finite MLE; or else a fit under a much wider prior."""
    widened = replace(problem, priors=problem.priors.widened(WIDENING))
    candidates: tuple[MethodName, ...] = ("firth", "mle", "map")
    for method in candidates:
        with suppress(Unavailable):
            if not (found := estimate(widened, method, sampling)).infinite:
                return method, found.centre
    return "posterior", estimate(widened, "posterior", sampling).centre


def by_term(stated: Mapping[str, float], schema: Schema) -> dict[str, float]:
    """The stated log odds ratios. A variable with one coefficient may stand for that term."""
    if not isinstance(stated, Mapping):
        raise InputError(f"Give {option('truth')} a log odds ratio by term, as in {{'age': 0.1}}.")
    by_column = schema.encoder.aliases
    aliases = {
        term: by_column[j] for term, j in zip(schema.terms, schema.term_columns, strict=True)
    }
    found: dict[str, float] = {}
    for name, value in stated.items():
        terms = [name] if name in schema.terms else [t for t in aliases if name in aliases[t]]
        if len(terms) > 1:
            raise InputError(f"{name} has several terms; give the truth of {listing(terms)}.")
        if not terms:
            raise unknown("term", name, schema.terms)
        if not (isinstance(value, Real) and np.isfinite(float(value))):
            raise InputError(f"The truth of {name} must be a finite log odds ratio, not {value!r}.")
        found[terms[0]] = float(value)
    return found


def with_values(data: Dataset, point: Array, values: Mapping[str, float]) -> Array:
    """The point with some coefficients changed, and intercepts that keep the outcome's rate."""
    problem, terms = data.problem, data.schema.terms
    to_working, named = np.linalg.inv(problem.to_user), np.isin(terms, list(values))
    coef = problem.to_user @ point[: len(terms)]
    coef[named] = [values[term] for term in terms if term in values]
    start, free = to_working @ coef, to_working[:, ~(data.schema.slopes | named)]
    if free.size:
        # Half an observation of each class keeps the intercept finite if one was never seen.
        counts = problem.counts + 0.5 * problem.trials / problem.trials.sum()
        groups_only = np.concatenate([0 * start, point[len(terms) :]])
        offset = problem.linear_predictor(groups_only)
        nll = NegativeLogLikelihood(replace(problem, counts=counts, offset=offset, groups=()))
        start += free @ np.linalg.lstsq(free, point[: len(terms)] - start)[0]
        start += free @ minimise(Restricted(nll, start, free), np.zeros(free.shape[1])).point
    return np.concatenate([start, point[len(terms) :]])
