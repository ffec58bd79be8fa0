"""A rehearsal, as text and as JSON."""

from typing import Any

import numpy as np

from bayes_logreg.analysis.rehearsal import Rehearsal
from bayes_logreg.analysis.truth import WIDENING
from bayes_logreg.display import Block, Grid, Heading, number, percent
from bayes_logreg.errors import listing, option, plural
from bayes_logreg.estimators.methods import METHODS, TITLES
from bayes_logreg.reporting.export import json_ready

MOST_TERMS = 12
SOURCES = {
    "firth": "Firth's estimate, which owes nothing to the prior",
    "mle": "the MLE, which stands in because Firth's method cannot fit this model",
}


def shown_terms(rehearsal: Rehearsal) -> list[str]:
    """The first few slopes, led by any whose truth was stated."""
    schema = rehearsal.schema
    terms = dict.fromkeys([*rehearsal.stated, *(schema.slope_terms or schema.terms)])
    return list(terms)[:MOST_TERMS]


def _share(value: float) -> str:
    if np.isnan(value):
        return "-"
    return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"


def _with_error(value: float, error: float) -> str:
    return f"{number(value, 3)} ({number(error, 1)})" if np.isfinite(value) else "-"


def _setting(rehearsal: Rehearsal) -> str:
    schema = rehearsal.schema
    design = "your own predictors"
    if rehearsal.rows:
        about = "whole groups to about " if schema.groups else ""
        design += f", resampled {'in ' if about else 'to '}{about}{rehearsal.rows:,} observations"
    source = SOURCES.get(
        rehearsal.source,
        f"the {'MAP estimate' if rehearsal.source == 'map' else 'posterior mean'} under a prior "
        f"{WIDENING} times as wide. It stands in because no method without a prior can fit this "
        "model, and may still favour the prior",
    )
    truth = f"The truth is {source}."
    if rehearsal.stated:
        stated = listing(f"{term} = {value:g}" for term, value in rehearsal.stated.items())
        others = set(schema.slope_terms) - set(rehearsal.stated)
        truth = f"The truth is {stated}, as you stated."
        truth += f" For the other slopes it is {source}." if others else ""
    return f"Outcomes were simulated {rehearsal.repeats:,} times for {design}. {truth}"


def _against_reference(rehearsal: Rehearsal) -> list[str]:
    """The error with the prior as a share of that without it, in both settings."""
    slopes = rehearsal.schema.slope_terms
    with_prior = [method for method in rehearsal.methods if METHODS[method].has_prior]
    without = [method for method in ("firth", "mle") if method in rehearsal.methods]
    if not (slopes and with_prior and without):
        return []
    rmse = [
        table["rmse"].unstack("method").loc[slopes]
        for table in (rehearsal.table, rehearsal.no_effect)
    ]
    ratios = [(each[with_prior[-1]] / each[without[0]]).median() for each in rmse]
    if np.isnan(ratios).any():
        return []
    ours = "the posterior" if METHODS[with_prior[-1]].samples else TITLES[with_prior[-1]]
    theirs = "Firth's" if without[0] == "firth" else "the finite MLEs'"
    coverage = rehearsal.table["coverage"].unstack("method").loc[slopes, with_prior[-1]]
    which, least = "the median slope", f"at least {_share(coverage.min())} ({coverage.idxmin()})"
    if len(slopes) == 1:
        which, least = slopes[0], _share(coverage.min())
    return [
        f"For {which}, the RMSE of {ours} was {ratios[0]:.2f} times {theirs} at this truth, and "
        f"{ratios[1]:.2f} times with no effect. Its {percent(rehearsal.level)} intervals held "
        f"this truth in {least} of the studies."
    ]


def sentences(rehearsal: Rehearsal) -> list[str]:
    """What was counted. No sentence claims more than the tables show."""
    said, both = _against_reference(rehearsal), (rehearsal.at_truth, rehearsal.at_zero)

    def counts(first: int, second: int) -> str:
        total = f"{rehearsal.repeats:,} studies"
        return f"{first:,} of {total} at this truth and {second:,} with no effect"

    for i, method in enumerate(rehearsal.methods):
        if any(infinite := [int(studies.separated[:, i].sum()) for studies in both]):
            said.append(
                f"The {TITLES[method]} was infinite in {counts(*infinite)}. Its bias and RMSE "
                "are of the finite estimates alone, which flatters it."
            )
        if any(failed := [int((~studies.fitted[:, i]).sum()) for studies in both]):
            said.append(
                f"{TITLES[method]} could not fit {counts(*failed)}; its figures are of the rest."
            )
    return said


def _grid(rehearsal: Rehearsal) -> Grid:
    rows = []
    for term in shown_terms(rehearsal):
        for i, method in enumerate(rehearsal.methods):
            row = rehearsal.table.xs((method, term))
            label = [term, f"= {number(row['truth'], 3)}"]
            label = [" ".join(label)] if len(rehearsal.methods) == 1 else label
            rows.append(
                [
                    label[i] if i < len(label) else "",
                    TITLES[method],
                    *(_with_error(row[name], row[f"{name}_mcse"]) for name in ("bias", "rmse")),
                    *(_share(row[name]) for name in ("coverage", "infinite", "power")),
                ]
            )
    return Grid(["term", "method", "bias", "RMSE", "cover", "inf", "power"], rows, labels=2)


def _null_grid(rehearsal: Rehearsal) -> Grid:
    table, rows = rehearsal.no_effect, []
    for term in (t for t in shown_terms(rehearsal) if t in rehearsal.schema.slope_terms):
        found = [table.xs((method, term)) for method in rehearsal.methods]
        rows.append([term, *(f"{number(row['rmse'], 3)}, {_share(row['power'])}" for row in found)])
    return Grid(["term", *(TITLES[method] for method in rehearsal.methods)], rows)


def blocks(rehearsal: Rehearsal) -> list[Block]:
    """The rehearsal as headings, sentences and tables."""
    slopes = rehearsal.schema.slope_terms
    key = (
        f"Bias and RMSE are in log odds. Cover is how often the {percent(rehearsal.level)} "
        "interval held the truth, inf how often the estimate was infinite, and power how often "
        "the interval left out zero. Monte Carlo errors are in brackets; those of the "
        f"percentages are at most {50 / rehearsal.repeats**0.5:.1f} points."
    )
    if hidden := len(set(slopes) - set(shown_terms(rehearsal))):
        key += f" The JSON and `.table` have {plural(hidden, 'more slope')}."
    null: list[Block] = [
        "With no effect at all: the RMSE, and how often the interval wrongly left out zero.",
        _null_grid(rehearsal),
    ]
    left_out = []
    if rehearsal.unavailable:
        names = listing(TITLES[method] for method in rehearsal.unavailable)
        left_out = [f"Not rehearsed, being unable to fit your own data: {names}."]
    hint = f"Try another truth with {option('truth')}, or another size with {option('rows')}."
    return [
        Heading("Rehearsal"),
        _setting(rehearsal),
        _grid(rehearsal),
        key,
        *(null if slopes else []),
        *sentences(rehearsal),
        *left_out,
        *([] if rehearsal.stated or rehearsal.rows else [hint]),
    ]


def to_dict(rehearsal: Rehearsal) -> dict[str, Any]:
    """What `--json --rehearse` adds."""
    return json_ready(
        {
            "repeats": rehearsal.repeats,
            "rows": rehearsal.rows,
            "level": rehearsal.level,
            "truth_from": rehearsal.source,
            "stated": rehearsal.stated,
            "table": rehearsal.table.reset_index(),
            "no_effect": rehearsal.no_effect.reset_index(),
            "unavailable": rehearsal.unavailable,
            "sentences": sentences(rehearsal),
        }
    )
