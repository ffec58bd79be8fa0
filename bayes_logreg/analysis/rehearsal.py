"""Simulate outcomes for the model's own predictors, and see how each method finds the truth.

The measures and their Monte Carlo errors are those of Morris, White and Crowther (2019).
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis import truth as truths
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.refits import quick_refit, run_all
from bayes_logreg.analysis.repeats import check_count, seeds
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.resampling import resample
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Displayable
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import MethodName, Sampling
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.correlations import mixed

MEASURES = ("bias", "rmse", "coverage", "infinite", "power")
MOST_ROWS = 10_000_000


def _mean(values: Array, counted: Array) -> tuple[Array, Array]:
    """Along the first axis, over the entries counted: the mean and its Monte Carlo error."""
    size = counted.sum(axis=0)
    mean = np.where(counted, values, 0).sum(axis=0) / size
    squares = np.where(counted, (values - mean) ** 2, 0).sum(axis=0)
    return mean, np.sqrt(squares / (size - 1) / size)


@dataclass(frozen=True)
class Studies:
    """What each method made of the data sets simulated from one truth."""

    truth: Array  # (terms,), in the user's units
    results: Array  # (repeats, methods, 3, terms): estimate, lower and upper
    fitted: Array  # (repeats, methods)
    separated: Array  # (repeats, methods): whether any estimate was infinite

    @np.errstate(all="ignore")
    def measures(self) -> dict[str, Array]:
        """Each (methods, terms). A limit that was not found rules nothing out."""
        estimates, lower, upper = np.moveaxis(self.results, 2, 0)
        errors, finite = estimates - self.truth, np.isfinite(estimates)
        fitted = np.broadcast_to(self.fitted[..., None], errors.shape)
        square, square_error = _mean(errors**2, finite)
        found = [
            _mean(errors, finite),
            (np.sqrt(square), square_error / (2 * np.sqrt(square))),
            _mean(~((self.truth < lower) | (upper < self.truth)), fitted),
            _mean(~finite, fitted),
            _mean((lower > 0) | (upper < 0), fitted),
        ]
        return {
            "truth": np.broadcast_to(self.truth, errors.shape[1:]),
            **{name: value for name, (value, _) in zip(MEASURES, found, strict=True)},
            **{f"{name}_mcse": error for name, (_, error) in zip(MEASURES, found, strict=True)},
            "failed": 1 - fitted.mean(axis=0),
        }


@dataclass(frozen=True, repr=False)
class Rehearsal(Displayable):
    """Made by `Model.rehearse`. See `table` and `no_effect`."""

    worded_by = "rehearsal"
    schema: Schema
    methods: list[MethodName]
    unavailable: dict[str, str]  # the reason, by method
    source: MethodName  # whose estimate is the truth
    stated: dict[str, float]  # the terms whose truth the user gave instead
    rows: int | None
    level: float
    at_truth: Studies
    at_zero: Studies

    @property
    def repeats(self) -> int:
        return len(self.at_truth.results)

    def _table(self, studies: Studies) -> pd.DataFrame:
        names = ["method", "term"]
        index = pd.MultiIndex.from_product([self.methods, self.schema.terms], names=names)
        return pd.DataFrame({name: v.ravel() for name, v in studies.measures().items()}, index)

    @cached_property
    def table(self) -> pd.DataFrame:
        """By method and term: truth, bias, rmse, coverage, infinite and power, with their mcse.

        Bias and RMSE are of the finite estimates. `failed` is the share of data sets that the
        method could not fit; the other figures are of the rest.
        """
        return self._table(self.at_truth)

    @cached_property
    def no_effect(self) -> pd.DataFrame:
        """As `table`, when every slope is zero. `power` is then the rate of false alarms."""
        return self._table(self.at_zero)

    @property
    def sentences(self) -> list[str]:
        """What the rehearsal found, in words."""
        return self._words.sentences(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json --rehearse` adds."""
        return self._words.to_dict(self)


@dataclass(frozen=True)
class _Plan:
    methods: Sequence[MethodName]
    sampling: Sampling
    level: float
    rows: int | None


def _simulated(problem: Problem, point: Array, rows: int | None, seed: int) -> Problem:
    """A new study. Its groups are new ones, drawn with the true spread."""
    random, (coef, _, log_spreads, angles) = np.random.default_rng(seed), problem.shape.split(point)
    if rows is not None:
        problem = resample(problem, random, rows).of(problem)
    independent = [random.standard_normal(size) for size in problem.shape.group_sizes]
    standard = mixed(problem.shape.correlations.root(angles), independent)
    effects = [sd * z for sd, z in zip(np.exp(log_spreads), standard, strict=False)]
    point = np.concatenate([coef, *effects, log_spreads, angles])
    return replace(problem, counts=problem.simulate(point, random).astype(float))


def _fit_each(problem: Problem, point: Array, seed: int, plan: _Plan) -> tuple[Array, Array, Array]:
    """One study's part of `Studies`."""
    study, terms = _simulated(problem, point, plan.rows, seed), problem.to_user
    results = np.full((len(plan.methods), 3, len(terms)), np.nan)
    fitted, separated = np.zeros((2, len(plan.methods)), dtype=bool)
    for i, method in enumerate(plan.methods):
        with suppress(Unavailable):
            found = quick_refit(study, method, replace(plan.sampling, seed=seed))
            limits = found.intervals(plan.level, terms)
            results[i] = found.moments(terms)[0], limits.lower, limits.upper
            fitted[i], separated[i] = True, bool(found.infinite)
    return results, fitted, separated


def _studies(problem: Problem, points: list[Array], each: list[int], plan: _Plan) -> list[Studies]:
    """For each truth. Few rows have few possible outcomes, so each is fitted only once."""
    jobs: list[tuple[Array, int, _Plan]] = []
    known: dict[object, int] = {}
    order: list[int] = []
    for point in points:
        for seed in each:
            key: object = len(order)
            if plan.rows is None and problem.rows <= 30:
                key = _simulated(problem, point, None, seed).counts.tobytes()
            order.append(known.setdefault(key, len(jobs)))
            if order[-1] == len(jobs):
                jobs.append((point, seed, plan))
    found = run_all(_fit_each, jobs, problem, "Rehearsing")
    parts = [np.array(part) for part in zip(*found, strict=True)]
    return [
        Studies(problem.to_user @ point[: len(problem.to_user)], *(part[own] for part in parts))
        for point, own in zip(points, np.reshape(order, (len(points), -1)), strict=True)
    ]


def rehearse(
    comparison: Comparison,
    stated: Mapping[str, float],
    rows: int | None,
    repeats: int,
    sampling: Sampling,
) -> Rehearsal:
    """Rehearse the methods of a comparison."""
    data, each = comparison.data, seeds(sampling, repeats)
    problem, schema = data.problem, data.schema
    if rows is not None:
        check_count("rows", rows, 2, MOST_ROWS)
    if (problem.trials % 1).any():
        raise Unavailable("Outcomes cannot be simulated for fractional weights; give counts.")
    values = truths.by_term(stated, schema)
    source, point = truths.estimated(problem, sampling)
    points = [
        truths.with_values(data, point, values) if values else point,
        truths.with_values(data, point, dict.fromkeys(schema.slope_terms, 0.0)),
    ]
    methods = [fit.method for fit in comparison.fits.values()]
    at_truth, at_zero = _studies(
        problem, points, each, _Plan(methods, sampling, comparison.level, rows)
    )
    # The round trip through working units must not turn a stated zero into 1e-17.
    at_zero.truth[schema.slopes] = 0
    at_truth.truth[[schema.terms.index(term) for term in values]] = list(values.values())
    return Rehearsal(
        schema,
        methods,
        comparison.unavailable,
        source,
        values,
        rows,
        comparison.level,
        at_truth,
        at_zero,
    )
