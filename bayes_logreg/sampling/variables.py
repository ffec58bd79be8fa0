"""The names and dimensions that the PyMC model and a fit's ArviZ tree share."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayes_logreg.design.groupings import GroupEffect
from bayes_logreg.design.schema import Schema
from bayes_logreg.families import find_family
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.joint import Statement


def safe(name: str) -> str:
    """A DataTree reads a slash as a path, and PyMC a double colon as a scope."""
    return name.replace("/", "_").replace("::", "_")


def effect(each: GroupEffect) -> str:
    return safe(f"{'intercept' if each.effect.column is None else 'slope'}({each.name})")


def spreads(schema: Schema) -> list[str]:
    """The free variables behind the spreads. A slope's is on the standard coding."""
    units = [each.effect.unit for each in schema.effects] + [1]
    return [
        safe("standard_" * (unit != 1) + name)
        for name, unit in zip(schema.spreads, units, strict=False)
    ]


PARTIAL_CORRELATIONS = "partial_correlation_shares"  # (1 + each partial correlation) / 2
LOCAL_SCALES, LOCAL_TERM = "local_scale", "local_term"


def levels(grouping: str) -> str:
    return safe(f"{grouping}_level")


class Free(NamedTuple):
    """A block of the joint prior as a PyMC variable, `mu + sigma * z`, before any spread."""

    name: str
    dims: tuple[str, ...]
    labels: list[str]
    mu: Array
    sigma: Array


def to_user(schema: Schema) -> Array:
    family = find_family(schema.outcome.family).of(len(schema.outcome.classes))
    return family.to_user(schema.scaling.to_user)


def coefficient_prior(schema: Schema) -> tuple[Array, Array]:
    """The user's coefficients are `root @ z + mean`, for z by equation and standard coefficient."""
    priors = schema.joint_prior
    root = to_user(schema) @ np.kron(priors.mixing, priors.inverse * priors.scale)
    return root, to_user(schema) @ priors.from_standard(np.zeros(len(root)))


def normal_prior(schema: Schema) -> dict[str, tuple[tuple[str, ...], Array]]:
    """If the coefficients are jointly Normal: their means, SDs and a root of their correlation."""
    priors = schema.joint_prior
    if any(
        not b.prior.gaussian or not b.prior.proper or b.prior.spread
        for b in priors.coefficient_blocks
    ):
        return {}
    root, mean = coefficient_prior(schema)
    sd = np.linalg.norm(root, axis=1)
    triangle = np.linalg.qr(root.T / sd, mode="r").T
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
    by_row = [
        x + f", cut {by_row[: k + 1].count(x)}" * (by_row[0] == x and by_row.count(x) > 1)
        for k, x in enumerate(by_row)
    ]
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
    for each in schema.effects:
        ones, name = np.ones(each.effect.size), each.grouping
        found.append(
            Free(safe(f"z_sd({each.name})"), (levels(name),), schema.groups[name], 0 * ones, ones)
        )
    return found


def coordinates(schema: Schema) -> dict[str, list[str]]:
    """The labels along each dimension that has them."""
    named = {"term": schema.terms, "column": schema.columns, "class": schema.outcome.classes}
    named |= {"equation": schema.outcome.classes[1:], "other_term": schema.terms}
    if local := schema.joint_prior.local_statements:
        named[LOCAL_TERM] = [s.term + " bends" * (s.meaning == "bends") for s in local]
    for free in free_variables(schema):
        named |= {free.dims[-1]: [str(k + 1) for k in range(free.mu.shape[-1])]}
        named |= {free.dims[0]: free.labels}
    return named
