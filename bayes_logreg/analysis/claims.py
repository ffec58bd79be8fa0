"""The odds ratios by which a model's variables are judged, whatever their coding."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_logreg.analysis.focus import Focus, curve_terms, odds_ratios_of, term_variables
from bayes_logreg.analysis.refits import WIDTH_LABELS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results.contrasts import Contrast
from bayes_logreg.results.fit import Fit


class Claim(NamedTuple):
    """A log odds ratio, and the coefficients that it speaks for. An interaction has no contrast."""

    name: str
    contrast: Contrast | None
    terms: list[str]
    functional: Array
    shift: float = 0.0


def _of_variable(fit: Fit, focus: Focus, name: str, terms: list[str]) -> list[Claim]:
    """One for each level or line. A curve is judged where it is plainest."""
    data, equations = fit.require_data("A verdict"), len(fit.schema.joint_prior.mixing)
    asked = odds_ratios_of(data, Focus(name, units=focus.units), name)
    centre, se = fit._estimate.moments(asked.functionals)
    plainness, claims = np.abs(centre + asked.shifts) / np.where(se > 0, se, np.inf), []
    outcomes = [row.outcome for row in asked.rows]
    for outcome, part in zip(
        dict.fromkeys(outcomes), np.split(np.array(terms), equations), strict=True
    ):
        own, chosen = part.tolist(), [k for k, each in enumerate(outcomes) if each == outcome]
        if focus.kind(fit.schema, name) == "curve":
            chosen = [max(chosen, key=plainness.__getitem__)]
        for position, k in enumerate(chosen):
            contrast = asked.rows[k]
            speaks_for = own if len(chosen) == 1 else own[position - len(chosen) :][:1]
            label = name if contrast.per and not outcome else f"{name}, {contrast.label}"
            claims.append(Claim(label, contrast, speaks_for, asked.functionals[k], asked.shifts[k]))
    return claims


def claims_of(fit: Fit, focus: Focus) -> list[Claim]:
    """Those of each variable, then each interaction's coefficients, unless they are a curve's."""
    schema, to_user = fit.schema, fit._estimate.basis.to_user
    by_term, bases, slopes = term_variables(schema), curve_terms(schema), set(schema.slope_terms)
    own: dict[str, list[str]] = {}
    for term, names in by_term.items():
        if len(names) == 1 and term in slopes:
            own.setdefault(names[0], []).append(term)
    names = focus.variables(schema)
    claims = [claim for n in names for claim in _of_variable(fit, focus, n, own.get(n, []))]
    return claims + [
        Claim(term, None, [term], to_user[j])
        for j, (term, names) in enumerate(by_term.items())
        if len(names) > 1 and term in slopes - bases
    ]


def as_priors_widen(claims: list[Claim], fits: dict[float, Fit], level: float) -> pd.DataFrame:
    """estimate, se, lower and upper, by the claim's name and then by the prior's width."""
    size = len(fits[1]._estimate.basis.to_user)
    functionals = np.reshape([claim.functional for claim in claims], (-1, size))
    shifts, parts = np.array([claim.shift for claim in claims]), []
    for fit in fits.values() if claims else ():
        centre, se = fit._estimate.moments(functionals)
        limits = fit._estimate.intervals(level, functionals)
        parts.append([centre + shifts, se, limits.lower + shifts, limits.upper + shifts])
    keys = [claim.name for claim in claims], [WIDTH_LABELS[width] for width in fits]
    return pd.DataFrame(
        np.reshape(parts, (len(fits), 4, len(claims))).transpose(2, 0, 1).reshape(-1, 4),
        pd.MultiIndex.from_product(keys, names=["term", "prior"]),
        ["estimate", "se", "lower", "upper"],
    )
