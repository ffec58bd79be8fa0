"""The posterior as a DataTree that ArviZ's functions accept."""

from typing import Any

import numpy as np

from bayes_logreg.core.likelihood import Odds, log_orderings
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.simulate import draw_counts, draw_prior
from bayes_logreg.design.schema import Schema
from bayes_logreg.estimators.estimate import PosteriorEstimate
from bayes_logreg.numerics.blocks import Array, map_blocks

SMALL_CELLS = 10_000_000  # rows x draws; beyond this, per-row groups are left out unless asked for
DRAW = ("chain", "draw")

type Variables = dict[str, tuple[tuple[str, ...], Array]]


def _safe(name: str) -> str:
    return name.replace("/", "_")  # a DataTree reads a slash as a path


def _parameters(estimate: PosteriorEstimate, schema: Schema, points: Array) -> Variables:
    coef, effects, log_spreads = estimate.shape.split(points)
    found: Variables = {
        "coef": ((*DRAW, "term"), (coef @ estimate.to_user.T).reshape(*points.shape[:2], -1))
    }
    for k, name in enumerate(schema.spreads):
        found[_safe(name)] = DRAW, np.exp(log_spreads[..., k])
    for name, effect in zip(schema.groups, effects, strict=True):
        found[_safe(f"intercept({name})")] = (*DRAW, _safe(f"{name}_level")), effect
    return found


def _log_prior(problem: Problem, schema: Schema, points: Array) -> Variables:
    """The top-level priors, which are the ones to power-scale. The intercept's is at the means."""
    coef, _, log_spreads = problem.shape.split(points)
    density = problem.priors.log_density(coef) * ~problem.priors.learned / problem.shape.contrasts
    found: Variables = {"coef": ((*DRAW, "term"), np.tile(density, problem.shape.contrasts))}
    for k, (name, prior) in enumerate(zip(schema.spreads, problem.spread_priors, strict=True)):
        found[_safe(name)] = DRAW, prior.log_density(np.exp(log_spreads[..., k]))
    return found


def _log_likelihood(problem: Problem, points: Array) -> Array:
    result = np.empty((*points.shape[:2], problem.rows))

    def fill(rows: slice) -> None:
        counts = problem.counts[:, rows]
        log_chances = Odds(problem.linear_predictor(points, rows)).log_probabilities()
        result[..., rows] = log_orderings(counts) + (counts * log_chances).sum(axis=-2)

    list(map_blocks(fill, problem.rows, points[..., 0].size))
    return result


def _observed(problem: Problem, counts: Array) -> tuple[tuple[str, ...], Array]:
    if problem.shape.contrasts == 1:
        return ("row",), counts[..., 1, :]
    return ("class", "row"), counts


def build(
    estimate: PosteriorEstimate,
    schema: Schema,
    problem: Problem | None = None,
    log_likelihood: bool | Array | None = None,
) -> Any:
    """The tree. `log_likelihood` is whether to include each row's, or an array of totals."""
    import xarray as xr

    points = estimate.chains.points
    groups: dict[str, Variables] = {
        "posterior": _parameters(estimate, schema, points),
        "sample_stats": {name: (DRAW, values) for name, values in estimate.chains.stats.items()},
    }
    if problem is not None:
        groups["log_prior"] = _log_prior(problem, schema, points)
        small = problem.rows * points[..., 0].size <= SMALL_CELLS
        if isinstance(log_likelihood, np.ndarray):
            groups["log_likelihood"] = {"outcome": (DRAW, log_likelihood)}
        elif log_likelihood or (log_likelihood is None and small):
            groups["log_likelihood"] = {
                "outcome": ((*DRAW, "row"), _log_likelihood(problem, points))
            }
        if small and not isinstance(log_likelihood, np.ndarray):
            random = np.random.default_rng(estimate.seed)
            dims, replicated = _observed(problem, draw_counts(problem, points, random))
            groups["posterior_predictive"] = {"outcome": ((*DRAW, *dims), replicated)}
            whole = problem.counts.astype(int)
            seen = whole if (whole == problem.counts).all() else problem.counts
            groups["observed_data"] = {"outcome": _observed(problem, seen)}
            if not problem.priors.flat.any():
                groups["prior"] = _parameters(
                    estimate, schema, draw_prior(problem, 2000, random)[None]
                )

    labels = {_safe(f"{name}_level"): levels for name, levels in schema.groups.items()}
    labels |= {"term": schema.terms, "class": schema.outcome.classes}

    def dataset(variables: Variables) -> Any:
        bare = xr.Dataset(
            variables, attrs={"sampler": estimate.chains.sampler, "sample_dims": list(DRAW)}
        )
        return bare.assign_coords(
            {dim: labels.get(str(dim), range(n)) for dim, n in bare.sizes.items()}
        )

    return xr.DataTree.from_dict({name: dataset(variables) for name, variables in groups.items()})
