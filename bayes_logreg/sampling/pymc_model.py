"""The model as a PyMC user would write it. For two classes and Normal priors it is

    with pm.Model(coords=...):
        design = pm.Data("design", X, dims=("row", "term"))
        coef = pm.MvNormal("coef", prior_mean, chol=prior_root, dims="term")
        log_odds = pm.Deterministic("log_odds", design @ coef, dims="row")
        pm.Binomial("outcome", n=1, logit_p=log_odds, observed=y, dims="row")

Other priors, group effects and the family each add their own variables. `log_density.py` states
the same model with free shapes, for the package's own samplers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayes_logreg.core.problem import Problem
from bayes_logreg.design.schema import Schema
from bayes_logreg.families import find_family
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.correlations import mixed
from bayes_logreg.priors.prior import LocallyScaled, Prior
from bayes_logreg.sampling import variables


def build_model(problem: Problem, schema: Schema, extra: Callable[[], Any] | None) -> pm.Model:
    """Data and `coef` are in the user's units. `extra()` is added to the log odds."""
    family, priors, scaling = problem.family, problem.priors, problem.scaling
    several = family.equations > 1
    with pm.Model(coords=variables.coordinates(schema)) as model:
        raw = problem.design * scaling.scale + scaling.centre
        design = pm.Data(
            "design", raw, dims=("row", "column" if several or family.ordered else "term")
        )
        spreads = [
            prior.pymc_variable(name, tuple(prior.stated.values()))
            for name, prior in zip(variables.spreads(schema), priors.spreads, strict=True)
        ]
        coef = _coefficients(schema, spreads)
        plain = not (several or family.ordered)
        eta = design @ coef if plain else _by_predictor(problem, coef) @ design.T
        if problem.offset.any():
            eta += pm.Data("offset", problem.offset[0], dims="row")
        eta += _group_effects(problem, schema, design, spreads)
        if extra:
            eta += extra()
        eta = pm.Deterministic("log_odds", eta, dims="row" if plain else ("equation", "row"))

        counts, trials = problem.counts.astype(int), problem.trials.astype(int)
        if (counts != problem.counts).any():  # fractional weights are no distribution's outcome
            numbers, index = map(pm.math.as_tensor, family.pymc_data(problem.counts))
            first, gaps = (eta[0], eta[0, 0] - eta[1:, 0]) if family.ordered else (eta, None)
            pm.Potential(
                "outcome", family.pymc_log_likelihood(first, gaps, numbers, problem.trials, index)
            )
        else:
            n = 1 if (trials == 1).all() else pm.Data("trials", trials, dims="row")
            family.pymc_outcome(eta, counts, n)
    return model


class _Standardised(Transform):
    """Lets a sampler move in the prior's own axes, whatever units the columns have."""

    name = "standardised"
    ndim_supp = 1

    def __init__(self, mean: Array, root: Array) -> None:
        self._mean, self._root = mean, root

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self._mean) @ np.linalg.inv(self._root).T

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._mean + value @ self._root.T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return 0 * value.sum(axis=-1) + np.linalg.slogdet(self._root)[1]


def _by_predictor(problem: Problem, coef: Any) -> Any:
    """(predictors, columns): each linear predictor's coefficients, in the user's units."""
    each = np.kron(np.eye(problem.family.classes - 1), problem.scaling.to_user)
    spelled_out = problem.shape.functionals(each) @ np.linalg.inv(problem.to_user)
    return (spelled_out.round(6) @ coef).reshape((-1, problem.shape.terms))


def _standard(schema: Schema, k: int) -> Any:
    """Add the k-th block's variable. Returns its z, before any spread."""
    free, prior = variables.free_variables(schema)[k], schema.joint_prior.blocks[k].prior
    mu, sigma = (x[0] if x.ndim == 1 and not np.ptp(x) else x for x in (free.mu, free.sigma))
    value = prior.pymc_variable(free.name, mu, sigma, prior.shape_parameters, dims=free.dims)
    return ((value - free.mu) / free.sigma).ravel()


def _widths(schema: Schema, prior: Prior, spreads: list[Any]) -> Any:
    """What multiplies a block's z. Adds its local scales, if it has any."""
    if not isinstance(prior, LocallyScaled):
        return spreads[-1] if prior.spread else 1
    stated = tuple(prior.local.stated.values())
    local = prior.local.pymc_variable(variables.LOCAL_SCALES, stated, dims=variables.LOCAL_TERM)
    widths = prior.widths(spreads[-1] * local, prior.shape_parameters, pt)
    return widths[schema.joint_prior.local_index]


def _coefficients(schema: Schema, spreads: list[Any]) -> Any:
    """Add `coef`: a Normal variable if it is one, else a function of the priors' variables."""
    priors, (root, centre) = schema.joint_prior, variables.coefficient_prior(schema)
    if normal := variables.normal_prior(schema):
        mean, sd, cholesky = (pm.Data(name, x, dims=dims) for name, (dims, x) in normal.items())
        start = centre.copy()  # the cuts of ordered classes must start in order
        cuts = np.flatnonzero(~schema.slopes & find_family(schema.outcome.family).ordered)
        start[cuts] += 3 * (cuts - len(cuts) / 2 + 0.5)
        chol, axes = sd[:, None] * cholesky, _Standardised(centre, root / 2.5)
        return pm.MvNormal(
            "coef",
            mean,
            chol=chol,
            dims="term",
            transform=axes,
            initval=start if len(cuts) else None,
        )
    blocks = [
        _standard(schema, k) * _widths(schema, block.prior, spreads)
        for k, block in enumerate(priors.coefficient_blocks)
    ]
    z = pm.math.concatenate(blocks).reshape((len(priors.order), -1))[np.argsort(priors.order)]
    return pm.Deterministic("coef", centre + root @ z.T.ravel(), dims="term")


def _group_effects(problem: Problem, schema: Schema, design: Any, spreads: list[Any]) -> Any:
    """Add them, non-centred. Returns their part of each row's log odds."""
    correlations, scaling, total = problem.priors.correlations, problem.scaling, 0
    standard = [_standard(schema, k - len(schema.effects)) for k in range(len(schema.effects))]
    if count := len(correlations.pairs):
        shares = pm.Beta(variables.PARTIAL_CORRELATIONS, *[correlations.shapes] * 2, shape=count)
        standard = mixed(correlations.root(pm.math.logit(shares), pt), standard)
    for each, grouping, z, sd in zip(
        schema.effects, problem.groups, standard, spreads, strict=False
    ):
        name, (_, j, centre, _, unit, *_) = variables.safe(f"{each.grouping}_index"), each.effect
        if not each.effect.same_groups:
            index = pm.Data(name, grouping.index, dims="row")
        values = pm.Deterministic(
            variables.effect(each), sd * z / unit, dims=variables.levels(each.grouping)
        )
        along = 1 if j is None else design[:, j] - (scaling.centre[j] + centre * scaling.scale[j])
        total += values[index] * along
    return total
