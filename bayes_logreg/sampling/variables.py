"""The names and dimensions that the PyMC model and a fit's ArviZ tree share."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayes_logreg.design.schema import Schema
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.joint import Statement


def safe(name: str) -> str:
    """A DataTree reads a slash as a path, and PyMC a double colon as a scope."""
    return name.replace("/", "_").replace("::", "_")


def intercepts(grouping: str) -> str:
    return safe(f"intercept({grouping})")


def levels(grouping: str) -> str:
    return safe(f"{grouping}_level")


class Free(NamedTuple):
    """A block of the joint prior as a PyMC variable, `mu + sigma * z`, before any spread."""

    name: str
    dims: tuple[str, ...]
    labels: list[str]
    mu: Array
    sigma: Array


def normal_prior(schema: Schema) -> dict[str, tuple[tuple[str, ...], Array]]:
    """If the coefficients are jointly Normal: their means, SDs and a root of their correlation."""
    priors = schema.joint_prior
    if any(
        not b.prior.gaussian or not b.prior.proper or b.prior.spread
        for b in priors.coefficient_blocks
    ):
        return {}
    to_coef = schema.scaling.to_user @ priors.inverse
    root = np.kron(priors.mixing, to_coef * priors.scale)
    sd = np.linalg.norm(root, axis=1)
    triangle = np.linalg.qr(root.T / sd, mode="r").T
    mean = np.tile(to_coef @ (priors.location - priors.shift), len(priors.mixing))
    return {
        "prior_mean": (("term",), mean),
        "prior_sd": (("term",), sd),
        "prior_cholesky": (("term", "other_term"), triangle * np.sign(triangle.diagonal())),
    }


def _labels(statement: Statement) -> list[str]:
    term, meaning, _, unit, rows, _ = statement
    name = {"mean": "mean log odds", "intercept": "log odds at the means"}.get(meaning, term)
    name += f" per {unit:.3g}" * (unit != 1) + f" {meaning}" * (meaning in ("bends", "aliased"))
    return [name] if len(rows) == 1 else [f"{name} {k + 1}" for k in range(len(rows))]


def free_variables(schema: Schema) -> list[Free]:
    """One for each block. Without a spread, it is the standard coefficients themselves."""
    priors, equations = schema.joint_prior, len(schema.joint_prior.mixing)
    rows = np.repeat(priors.order, equations)
    by_row = [label for statement in priors.statements for label in _labels(statement)]
    labels = [
        by_row[row] + f" ({k % equations + 1})" * (equations > 1) for k, row in enumerate(rows)
    ]
    found, seen = [], Counter[str]()
    for block in priors.coefficient_blocks:
        seen[name := block.prior.name] += 1
        name += f"_{seen[name]}" * (seen[name] > 1)
        dims, own = [f"{name}_term"], labels[block.span]
        mu, sigma = priors.location[rows][block.span], priors.scale[rows][block.span]
        if block.joint:
            dims, own = [*dims, f"{name}_axis"], own[:: block.size]
            mu, sigma = mu.reshape(block.parts, -1), sigma.reshape(block.parts, -1)
        found.append(Free(f"{name}_coef", tuple(dims), own, mu, sigma))
    for name, groups in schema.groups.items():
        ones = np.ones(len(groups))
        found.append(Free(safe(f"z_sd({name})"), (levels(name),), groups, 0 * ones, ones))
    return found


def coordinates(schema: Schema) -> dict[str, list[str]]:
    """The labels along each dimension that has them."""
    named = {"term": schema.terms, "column": schema.columns, "class": schema.outcome.classes}
    named |= {"equation": schema.outcome.classes[1:], "other_term": schema.terms}
    for free in free_variables(schema):
        named |= {free.dims[-1]: [str(k + 1) for k in range(free.mu.shape[-1])]}
        named |= {free.dims[0]: free.labels}
    return named
