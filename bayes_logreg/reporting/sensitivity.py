"""Prior sensitivity, as text and as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from bayes_logreg.analysis.focus import term_variables
from bayes_logreg.analysis.refits import WIDTH_LABELS
from bayes_logreg.analysis.sensitivity import LARGE_MOVE, Sensitivity, sides
from bayes_logreg.display import Block, Grid, Heading, number, percent
from bayes_logreg.errors import listing
from bayes_logreg.reporting import variables
from bayes_logreg.reporting.export import json_ready
from bayes_logreg.results.fit import Fit

SIDES = {1: "is above zero", -1: "is below zero", 0: "includes zero"}
SENTENCES = {  # by the reason for the verdict
    "flat": "its prior is flat, so there is none to vary",
    "sign imposed": "the prior decides it; even at x16 it rules out the other direction by itself",
    "sign varies": "the prior decides the conclusion; {interval}",
    "no sign, moves": "no conclusion; {interval}, and the prior decides its size ({sizes})",
    "no sign": "no conclusion; {interval}, and a wider prior barely moves it",
    "borderline": "borderline; a wider prior barely moves it, yet {interval}",
    "moves": "{direction} from x1 to x16, but the prior decides its size ({sizes})",
    "steady": "the conclusion holds; it is {direction}, and a wider prior barely moves it",
}


def _in_words(result: Sensitivity, name: str) -> str:
    contrast = result.claims[name].contrast
    return variables.compared(result.focus, contrast) if contrast else name


def sentence(result: Sensitivity, term: str) -> str:
    """One claim's verdict."""
    by_width = result.by_claim.loc[term]
    side = sides(by_width)
    cases = (f"{SIDES[s]} at {listing(side.index[side == s])}" for s in side.unique())
    said = SENTENCES[result.reasons[term]].format(
        interval=f"the {percent(result.level)} interval {' but '.join(cases)}",
        direction="positive" if side.iloc[0] > 0 else "negative",
        sizes="; ".join(
            f"{number(row.estimate, 3)} with SD {number(row.se, 2)} at {width}"
            for width, row in by_width.loc[["x1", "x16"]].iterrows()
        ),
    )
    return f"{_in_words(result, term)}: {said}."


def _nuisances(result: Sensitivity) -> dict[str, str]:
    """The terms that involve a factor with many levels, each with that factor."""
    schema = result.widened[1].schema
    many = {name for name in schema.predictors if result.focus.kind(schema, name) == "nuisance"}
    return {term: n for term, names in term_variables(schema).items() for n in names if n in many}


def _verdict_sentences(result: Sensitivity) -> list[str]:
    """A factor with many levels gets one line."""
    nuisances, said, tallies = _nuisances(result), [], dict[str, Counter[str]]()
    for name, (verdict, text) in result.variables.iterrows():
        if factor := next((nuisances[t] for t in result.claims[name].terms if t in nuisances), ""):
            tallies.setdefault(factor, Counter())[verdict] += 1
        else:
            said.append(text)
    for factor, tally in tallies.items():
        counted = listing(f"'{verdict}' for {count:,}" for verdict, count in tally.items())
        said.append(f"Of the odds ratios of {factor}, the verdict is {counted}.")
    return said


def sceptic_sentences(result: Sensitivity) -> dict[str, str]:
    """By variable: what one would have to believe to doubt it."""
    said = {}
    for variable, row in result.sceptic.iterrows():
        *ends, limit = variables.ratio_texts(*np.log([row.lower, row.upper, row.limit]))
        refit = (
            "which is 1 within sampling error" if row.confirmed else "so this is only a rough guide"
        )
        said[variable] = (
            f"{_in_words(result, row.odds_ratio)}: to doubt this, you would have to be "
            f"{percent(result.level)} sure beforehand that the odds ratio lies between "
            f"{' and '.join(ends)}. Refitted with that prior, the interval ends at "
            f"{limit}, {refit}."
        )
    return said


def headlines(result: Sensitivity, tested: Fit | None) -> list[str]:
    """For the findings. Whether an interval just excludes 1 may be the seed's doing, and is left
    to the appendix."""
    exposure, claims = result.focus.exposure, result.claims
    judged = {name: claims[name].contrast for name, why in result.reasons.items() if why != "flat"}
    made_of = term_variables(result.widened[1].schema)
    moved = [
        variables.name_of(result.focus, contrast.variable)
        if contrast
        else " by ".join(variables.name_of(result.focus, each) for each in made_of[name])
        for name, contrast in judged.items()
        if result.moves[name] > LARGE_MOVE or result.reasons[name] == "sign imposed"
    ]
    said = [f"For {listing(dict.fromkeys(moved))}, the size of the effect depends on the prior."]
    if not moved:
        said = ["Priors 16 times as wide barely move any odds ratio."] * bool(judged)
    test = tested._tests.get(exposure or "") if tested else None
    if test and float(test["p"]) < (1 - result.level) / 2:
        said += [text for name, text in sceptic_sentences(result).items() if name == exposure]
    return said


def poor_refits(fits: dict[float, Fit]) -> list[str]:
    """A warning for each width at which sampling failed."""
    return [
        f"At {WIDTH_LABELS[width]}: {fit.verdict}"
        for width, fit in fits.items()
        if fit.require_posterior("A verdict").complaints
    ]


def _prior_predictive_sentences(result: Sensitivity) -> list[str]:
    if result.prior_predictive is None:
        reason = "a flat prior cannot be simulated from"
        if result.widened[1].schema.encoder.formula.strata:
            reason = "the design fixed how many cases each set has"
        return [f"There is no prior predictive check, because {reason}."]
    binary = result.widened[1].schema.outcome.event is not None
    return [
        f"Before seeing the outcomes, the priors put the rate of {'the event' if binary else label}"
        f" between {row.lower:.1%} and {row.upper:.1%} ({percent(result.level)} range). The "
        f"observed {row.observed_rate:.1%} is {'inside' if row.inside else 'outside'} that, and "
        f"{row.near_certain:.0%} of their predictions are beyond 1% or 99%."
        for label, row in result.prior_predictive.iterrows()
    ]


def blocks(result: Sensitivity) -> list[Block]:
    """The analysis as headings, sentences and tables."""
    hidden = _nuisances(result)
    rows = [
        [
            term,
            *(number(value, 3) for value in result.refits.loc[term]["estimate"]),
            *(f"{value:.2f}" if value >= 0 else "-" for value in result.power_scaling.loc[term]),
        ]
        for term in result.refits.index.unique("term")
        if term not in hidden
    ]
    sceptics = list(sceptic_sentences(result).values())
    if left := [c.contrast.variable for c in result.clear[len(sceptics) :] if c.contrast]:
        sceptics.append(f"To bound the work, none was sought for {listing(left)}.")
    return [
        Heading("Prior sensitivity"),
        "Posterior estimates with the slopes' priors narrowed and widened, then ArviZ's "
        "power-scaling sensitivity to the prior and to the likelihood. The verdicts rest on "
        "x1, x4 and x16.",
        Grid(["term", *WIDTH_LABELS.values(), "prior", "likelihood"], rows),
        *poor_refits(result.widened),
        *_prior_predictive_sentences(result),
        *_verdict_sentences(result),
        *([Heading("The sceptic's prior")] if sceptics else []),
        *sceptics,
    ]


def to_dict(result: Sensitivity) -> dict[str, Any]:
    """What `--json --sensitivity` adds."""
    names = ("refits", "power_scaling", "prior_predictive", "conclusions", "variables", "sceptic")
    tables = {name: getattr(result, name) for name in names}
    return json_ready({name: t if t is None else t.reset_index() for name, t in tables.items()})
