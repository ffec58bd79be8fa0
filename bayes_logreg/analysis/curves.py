"""The numbers behind the plots: fitted curves along a predictor, and surfaces over two terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Rows
from bayes_logreg.core.propriety import require_proper_posterior
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.map import posterior_mode
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.reading.columns import Labels, as_labels, number_label
from bayes_logreg.results.scenarios import levels_of, require_predictor, typical_rows

SHOWN_ROWS = 1500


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


def sweep(data: Dataset, along: str | None = None) -> Sweep:
    """Vary one predictor over its range, with the others at their mean or reference level."""
    schema, problem = data.schema, data.problem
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
