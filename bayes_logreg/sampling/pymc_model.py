"""The model as a PyMC user would write it. For two classes and Normal priors it is

    with pm.Model(coords=...):
        design = pm.Data("design", X, dims=("row", "term"))
        coef = pm.MvNormal("coef", prior_mean, chol=prior_root, dims="term")
        log_odds = pm.Deterministic("log_odds", design @ coef, dims="row")
        pm.Binomial("outcome", n=1, logit_p=log_odds, observed=y, dims="row")

Other priors, group effects and the family each add their own variables. `log_density.py` compiles
the same model for the package's own sampler.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.transforms import Transform

from bayes_logreg.core.problem import Problem
from bayes_logreg.design.schema import Schema
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling import variables


def build_model(problem: Problem, schema: Schema, extra: Callable[[], Any] | None) -> pm.Model:
    """Data and `coef` are in the user's units. `extra()` is added to the log odds."""
    family, priors, scaling = problem.family, problem.priors, problem.scaling
    several = family.equations > 1
    with pm.Model(coords=variables.coordinates(schema)) as model:
        raw = problem.design * scaling.scale + scaling.centre
        design = pm.Data("design", raw, dims=("row", "column" if several else "term"))
        spreads = [
            prior.pymc_variable(variables.safe(name), tuple(prior.stated.values()))
            for name, prior in zip(schema.spreads, priors.spreads, strict=True)
        ]
        coef = _coefficients(schema, spreads)
        eta = coef.reshape((family.equations, -1)) @ design.T if several else design @ coef
        if problem.offset.any():
            eta += pm.Data("offset", problem.offset[0], dims="row")
        for k, (name, grouping) in enumerate(zip(schema.groups, problem.groups, strict=True)):
            effect = _deviations(schema, k - len(schema.groups), spreads)
            effect = pm.Deterministic(
                variables.intercepts(name), effect, dims=variables.levels(name)
            )
            eta += effect[pm.Data(variables.safe(f"{name}_index"), grouping.index, dims="row")]
        if extra:
            eta += extra()
        eta = pm.Deterministic("log_odds", eta, dims=("equation", "row") if several else "row")

        counts, trials = problem.counts.astype(int), problem.trials.astype(int)
        if (counts != problem.counts).any():  # fractional weights are no distribution's outcome
            pm.Potential("outcome", family.pymc_log_likelihood(eta, problem.counts, problem.trials))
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


def _deviations(schema: Schema, k: int, spreads: list[Any]) -> Any:
    """Add the k-th block's variable. Returns how far its values are from their centre."""
    priors, free = schema.joint_prior, variables.free_variables(schema)[k]
    prior = priors.blocks[k].prior
    mu, sigma = (x[0] if x.ndim == 1 and not np.ptp(x) else x for x in (free.mu, free.sigma))
    value = prior.pymc_variable(free.name, mu, sigma, prior.shape_parameters, dims=free.dims)
    spread = spreads[priors.scaled_blocks.index(priors.blocks[k])] if prior.spread else 1
    return (value - free.mu).ravel() * spread


def _coefficients(schema: Schema, spreads: list[Any]) -> Any:
    """Add `coef`: a Normal variable if it is one, else a function of the priors' variables."""
    priors = schema.joint_prior
    to_coef = schema.scaling.to_user @ priors.inverse
    if normal := variables.normal_prior(schema):
        mean, sd, cholesky = (pm.Data(name, x, dims=dims) for name, (dims, x) in normal.items())
        axes = _Standardised(mean.get_value(), np.kron(priors.mixing, to_coef * priors.scale))
        return pm.MvNormal("coef", mean, chol=sd[:, None] * cholesky, dims="term", transform=axes)
    blocks = [_deviations(schema, k, spreads) for k in range(len(priors.coefficient_blocks))]
    unmixed = pm.math.concatenate(blocks).reshape((len(priors.order), -1))
    standard = priors.location + priors.mixing @ unmixed[np.argsort(priors.order)].T
    return pm.Deterministic("coef", ((standard - priors.shift) @ to_coef.T).ravel(), dims="term")
