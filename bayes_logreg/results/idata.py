"""The posterior as a DataTree that ArviZ's functions accept."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from bayes_logreg.core.likelihood import log_likelihoods
from bayes_logreg.core.shape import Shape
from bayes_logreg.design.schema import Schema
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling import variables

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

SMALL_CELLS = 10_000_000  # rows x draws; beyond this, per-row groups are left out unless asked for
DRAW = ("chain", "draw")

type Variables = dict[str, tuple[tuple[str, ...], Array]]


def parameters(shape: Shape, schema: Schema, points: Array) -> Variables:
    """The coefficients in the user's units, the spreads and the group intercepts."""
    coef, effects, _, _ = shape.split(points)
    found: Variables = {"coef": ((*DRAW, "term"), coef @ variables.to_user(schema).T)}
    hidden = np.moveaxis(shape.spreads_and_correlations(points), -1, 0)
    for name, values in zip(schema.spreads + schema.correlations, hidden, strict=True):
        found[variables.safe(name)] = DRAW, values
    for each, values in zip(schema.effects, effects, strict=True):
        found[variables.effect(each)] = (
            (*DRAW, variables.levels(each.grouping)),
            values / each.effect.unit,
        )
    return found


def _free_spreads(shape: Shape, schema: Schema, points: Array) -> Variables:
    _, _, log_spreads, angles = shape.split(points)
    found: Variables = {
        name: (DRAW, np.exp(log_spreads[..., k]))
        for k, name in enumerate(variables.spreads(schema))
    }
    if shape.local_scales:
        local = np.exp(schema.joint_prior.log_local_scales(points))
        found[variables.LOCAL_SCALES] = (*DRAW, variables.LOCAL_TERM), local
    if angles.size:
        found[variables.PARTIAL_CORRELATIONS] = (*DRAW, "pair"), special.expit(angles)
    return found


def _free(schema: Schema, points: Array, normal: bool) -> Variables:
    """The PyMC model's other free variables, which it would otherwise draw from their priors."""
    blocks = zip(variables.free_variables(schema), schema.joint_prior.by_block(points), strict=True)
    wanted = islice(blocks, len(schema.joint_prior.coefficient_blocks) * normal, None)
    return {
        free.name: (
            (*DRAW, *free.dims),
            free.mu + free.sigma * z.reshape(*z.shape[:2], *free.mu.shape),
        )
        for free, (_, z, _) in wanted
    }


def _log_prior(schema: Schema, points: Array) -> Variables:
    """The top-level priors, which are the ones to power-scale."""
    priors, total = schema.joint_prior, np.zeros(points.shape[:2])
    found: Variables = {"coef": (DRAW, total)}
    for block, z, log_spread in priors.by_block(points):
        if spread := block.prior.spread:
            name = schema.spreads[priors.scaled_blocks.index(block)]
            found[variables.safe(name)] = DRAW, spread.log_density(np.exp(log_spread))
        else:
            total += block.prior.log_density(z).sum(axis=-1)
    return found


def labelled(group: Variables, schema: Schema, sampler: str) -> "Dataset":
    """One group of the tree."""
    import xarray as xr

    bare = xr.Dataset(group, attrs={"sampler": sampler, "sample_dims": list(DRAW)})
    labels = variables.coordinates(schema)
    return bare.assign_coords(
        {dim: labels.get(str(dim), range(n)) for dim, n in bare.sizes.items()}
    )


def build(
    estimate: Draws, schema: Schema, log_likelihood: bool | Array | None = None
) -> "DataTree":
    """The tree. `log_likelihood` is whether to include each row's, or an array of totals."""
    import xarray as xr

    points, problem, shape = estimate.chains.points, estimate.basis.problem, estimate.basis.shape
    normal = variables.normal_prior(schema)
    groups: dict[str, Variables] = {
        "posterior": parameters(shape, schema, points)
        | _free_spreads(shape, schema, points)
        | _free(schema, points, bool(normal)),
        **({"constant_data": normal} if normal else {}),
        "sample_stats": {name: (DRAW, values) for name, values in estimate.chains.stats.items()},
        "log_prior": _log_prior(schema, points),
    }
    if isinstance(log_likelihood, np.ndarray):
        groups["log_likelihood"] = {"outcome": (DRAW, log_likelihood)}
    elif problem is not None:
        small = problem.rows * points[..., 0].size <= SMALL_CELLS
        if log_likelihood or (log_likelihood is None and small):
            groups["log_likelihood"] = {
                "outcome": (
                    (*DRAW, "row" if problem.family.by_row else "set"),
                    log_likelihoods(problem, estimate.points).reshape(*points.shape[:2], -1),
                )
            }
        if small:
            random, whole = np.random.default_rng(estimate.seed), problem.counts.astype(int)
            dims, replicated = problem.family.observed(problem.simulate(points, random))
            groups["posterior_predictive"] = {"outcome": ((*DRAW, *dims), replicated)}
            seen = whole if (whole == problem.counts).all() else problem.counts
            groups["observed_data"] = {"outcome": problem.family.observed(seen)}
            if not problem.priors.flat.any():
                groups["prior"] = parameters(shape, schema, problem.priors.draw(2000, random)[None])
    sampler = estimate.chains.sampler
    return xr.DataTree.from_dict(
        {k: labelled(group, schema, sampler) for k, group in groups.items()}
    )
