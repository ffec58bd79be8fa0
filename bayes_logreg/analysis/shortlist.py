"""Which variables escape a prior that shrinks most of them to nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_logreg.analysis.focus import Focus, term_variables
from bayes_logreg.design.schema import Schema
from bayes_logreg.results.fit import Fit

SHORTLIST = 10
LARGE_RATIO = 1.5  # an odds ratio, between two values or over two SDs


def _variables_of_terms(schema: Schema) -> list[list[str]]:
    """For each locally scaled term. A main effect also draws on its interactions' columns."""
    by_column = dict(zip(schema.term_columns, term_variables(schema).values(), strict=True))
    found = []
    for statement in schema.joint_prior.local_statements:
        weights = np.abs(schema.joint_prior.matrix[list(statement.rows)]).max(axis=0)
        used = (by_column.get(int(j)) for j in np.flatnonzero(weights > 1e-9 * weights.max()))
        found.append(min(filter(None, used), key=len, default=[]))
    return found


def ranking(fit: Fit | None) -> pd.DataFrame | None:
    """The shrunk variables, largest first; None unless the fit is a horseshoe's posterior.

    A variable's size is the length of its standard coefficients, its interactions' included.
    `size` is the mean of that, and `large` the probability that it exceeds log(`LARGE_RATIO`).
    """
    if not (fit and fit._estimate.draws and fit.schema.joint_prior.local_scales):
        return None
    priors, points = fit.schema.joint_prior, fit._estimate.draws.points
    z = priors.to_standard(points[:, : len(priors.jacobian)])
    squares = priors.scaled_blocks[-1].of(z).reshape(len(z), -1) ** 2
    totals: dict[str, np.ndarray] = {}
    for k, names in enumerate(_variables_of_terms(fit.schema)):
        for name in names:
            totals[name] = totals.get(name, 0) + squares[:, priors.local_index == k].sum(axis=1)
    sizes = pd.DataFrame(totals).rename_axis(columns="variable") ** 0.5
    table = pd.DataFrame({"size": sizes.mean(), "large": (sizes > np.log(LARGE_RATIO)).mean()})
    return table.sort_values("size", ascending=False, kind="stable")


def shortlisted(focus: Focus, fit: Fit | None) -> Focus:
    """With variables that have their own prior first, then the largest few of the shrunk ones."""
    if fit is None or (ranked := ranking(fit)) is None or len(ranked) <= SHORTLIST:
        return focus
    own = [n for n in fit.schema.predictors if n not in ranked.index or n == focus.exposure]
    order = tuple(dict.fromkeys([*own, *ranked.index]))
    return replace(focus, order=order, most=min(len(own), focus.most) + SHORTLIST)


def unlisted_terms(focus: Focus, schema: Schema) -> list[str]:
    """The coefficients of the variables that a shortlist leaves out."""
    if not (left := set(focus.order[focus.most :])):
        return []
    return [term for term, names in term_variables(schema).items() if left & {*names}]
