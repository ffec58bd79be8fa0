"""The numbers behind the plots: fitted curves along a predictor, and surfaces over two terms."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Rows
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.map import posterior_mode
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.reading.columns import Labels, as_labels, number_label
from bayes_logreg.results.contrasts import (
    By,
    Contrast,
    Contrasts,
    Value,
    contrasts,
    quantiles,
    value_text,
)
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.scenarios import filled, levels_of, require_predictor, typical_rows

SHOWN_ROWS = 1500
AVERAGED_DRAWS = 500
CURVE_POINTS = 41


@dataclass(frozen=True)
class Sweep:
    """Rows that run along one predictor, and the data to draw behind them."""

    name: str
    x: Array
    rows: Rows
    tick_labels: list[str] | None  # given if the predictor is categorical
    data_x: Array
    data_rates: Array  # (classes, points)
    data_weights: Array
    bins: Array | None = None  # each row's point, if the rows differ in other variables too


def predictors(data: Dataset) -> list[str]:
    """The columns that a curve can run along, those with many numeric values first."""
    schema = data.schema

    def few_values(name: str) -> bool:
        return (
            bool(levels_of(schema, name))
            or len(np.unique(np.asarray(data.columns[name][:5000]))) < 3
        )

    return sorted(
        (n for n in schema.encoder.formula.variables if n not in schema.encoder.formula.groups),
        key=few_values,
    )


def _alone(data: Dataset, along: str | None) -> Sweep:
    """Vary one predictor over its range, with the others at their mean or reference level."""
    schema, problem = data.schema, data.problem
    if not problem.family.by_row:
        raise Unavailable("Matched sets give no absolute risk to draw; plot the odds ratios.")
    if along is None:
        if not (choices := predictors(data)):
            raise Unavailable("The model has no predictor to draw a curve along; add one.")
        along = choices[0]
    require_predictor(schema, along)
    column = data.columns[along]
    labels = as_labels(column) if isinstance(column, Labels) else None
    if labels is None and (levels_of(schema, along) or len(np.unique(np.asarray(column))) <= 2):
        labels = as_labels(column)
    if labels is None:
        assert not isinstance(column, Labels)
        x = np.linspace(column.min(), column.max(), 241)
        shown = spread_out_rows(problem.rows, SHOWN_ROWS)
        rates = problem.counts[:, shown] / problem.trials[shown]
        return Sweep(
            along,
            x,
            typical_rows(schema, along, x, {}),
            None,
            column[shown],
            rates,
            problem.trials[shown],
        )

    x = np.arange(len(labels.levels))
    values: Any = Labels(x, labels.levels) if isinstance(column, Labels) else np.unique(column)
    names = list(labels.levels) if isinstance(column, Labels) else list(map(number_label, values))
    totals = np.array([np.bincount(labels.codes, counts, len(x)) for counts in problem.counts])
    size = totals.sum(axis=0)
    return Sweep(along, x, typical_rows(schema, along, values, {}), names, x, totals / size, size)


def sweep(data: Dataset, along: str | None = None) -> Sweep:
    """With other variables in the model, the data are rates within levels or bands of this one."""
    line, problem = _alone(data, along), data.problem
    if len(data.schema.variables) == 1 and not problem.offset.any():
        return line
    column = data.columns[line.name]
    if line.tick_labels:
        return replace(line, bins=as_labels(column).codes)
    values, bands = np.asarray(column), int(np.clip(problem.trials.sum() // 20, 3, 10))
    edges = quantiles(values, problem.trials, np.linspace(0, 1, bands + 1)[1:-1].tolist())
    few = len(np.unique(values)) <= bands
    bins = np.unique(values if few else np.searchsorted(edges, values), return_inverse=True)[1]
    totals = np.array([np.bincount(bins, counts) for counts in problem.counts])
    size = totals.sum(axis=0)
    centres = np.bincount(bins, values * problem.trials) / size
    return replace(line, data_x=centres, data_rates=totals / size, data_weights=size, bins=bins)


def averaged(estimate: Estimate, data: Dataset, bins: Array, level: float) -> Array:
    """(3, classes, bins): the mean prediction for each bin's rows, with limits if from draws."""
    problem, rows = data.problem, Rows.of(data.problem)
    shares = problem.trials / np.bincount(bins, problem.trials)[bins]
    draws = estimate.draws.thinned(AVERAGED_DRAWS) if estimate.draws else None
    total: Any = 0
    for block in slices(problem.rows, 2000):
        if estimate.infinite and estimate.infinite.ruled_out is not None:  # its own rows' limits
            eta = problem.linear_predictor(estimate.centre[None], block)
            chances = problem.family.probabilities(
                eta + problem.family.ruling_out(estimate.infinite.ruled_out[:, block])
            )
        else:
            chances = draws.chances(rows[block]) if draws else estimate.predict(rows[block], None)
        weights = (bins[block, None] == np.arange(bins.max() + 1)) * shares[block, None]
        total = total + np.nan_to_num(chances) @ weights
        total = np.where(np.isnan(chances) @ weights > 0, np.nan, total)
    centre = total.mean(axis=0)
    limits = equal_tailed(total.reshape(len(total), -1), level) if draws else np.nan * total[[0, 0]]
    return np.array([centre, *np.reshape(limits, (2, *centre.shape))])


@dataclass(frozen=True)
class OddsRatioCurves:
    """Log odds ratios against a reference: (3, values) of estimates and limits, by subgroup."""

    x: Array
    reference: Value | None
    tick_labels: list[str] | None
    curves: dict[Contrast, Array]
    rug: Array


def odds_ratio_curves(fit: Fit, name: str, reference: Any, by: By, level: float) -> OddsRatioCurves:
    """At each level, or from the 1st centile to the 99th. The default reference is the first
    level, or the median."""
    schema, data = fit.schema, fit.require_data("This plot")
    require_predictor(schema, name)
    column, variable, values = data.columns[name], schema.variables[name], levels_of(schema, name)
    if not values and variable.typical == variable.lowest:
        values = [variable.lowest, variable.highest]
    if values:
        x, labels, rug = np.arange(len(values)), list(map(value_text, values)), np.empty(0)
        reference = values[0] if reference is None else reference
    else:
        low, median, high = quantiles(column, data.problem.trials, [0.01, 0.5, 0.99])
        reference = median if reference is None else reference
        filled(schema, name, reference, 1)  # which refuses all but a number
        x, labels = np.union1d(np.linspace(low, high, CURVE_POINTS), [reference]), None
        values, rug = x.tolist(), np.asarray(column)[spread_out_rows(len(column), SHOWN_ROWS)]
        rug = rug[(rug >= x[0]) & (rug <= x[-1])]
    asked = Contrasts.joined(
        [contrasts(schema, fit._population(), name, (reference, v), by=by) for v in values]
    )
    logs = asked.estimated(fit._estimate, level, fit._aliased)[["estimate", "lower", "upper"]]
    by_value = logs.to_numpy().reshape(len(values), -1, 3)
    curves = dict(zip(asked.rows, by_value.transpose(1, 2, 0), strict=False))
    return OddsRatioCurves(x, asked.rows[0].baseline, labels, curves, rug)


@dataclass(frozen=True)
class Surfaces:
    """Log densities on a grid of two coefficients, each relative to its highest value there."""

    first: Array
    second: Array
    log_densities: dict[str, Array]  # (second, first)
    mode: Array


def surfaces(data: Dataset, including: Array) -> Surfaces:
    """The likelihood, prior and posterior, on a grid that takes in the points `including`."""
    problem = data.problem
    if problem.shape.coefficients != 2 or problem.priors.spreads:
        raise Unavailable(
            "Contours need a model with two coefficients and fixed priors, like 'y ~ x'."
        )
    require_proper_posterior(problem)
    best, to_user = posterior_mode(problem), problem.to_user
    mode, se = to_user @ best.point, np.linalg.norm(to_user @ best.root, axis=1)
    near = including[(np.abs(including - mode) < 12 * se).all(axis=1)]
    corners = np.vstack([mode - 4 * se, mode + 4 * se, near])
    low, high = corners.min(axis=0), corners.max(axis=0)
    size = 160 if problem.rows <= 5000 else 40
    first, second = np.linspace(low - (high - low) / 20, high + (high - low) / 20, size).T
    points = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2) @ np.linalg.inv(to_user).T
    likelihood, prior = (
        -NegativeLogLikelihood(problem).at_each(points),
        problem.priors.log_density(points),
    )
    named = {"likelihood": likelihood, "prior": prior, "posterior": likelihood + prior}
    return Surfaces(
        first, second, {k: (v - v.max()).reshape(size, size) for k, v in named.items()}, mode
    )
