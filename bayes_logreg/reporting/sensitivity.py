"""Prior sensitivity, as text and as JSON."""

from typing import Any

from bayes_logreg.analysis.refits import WIDTH_LABELS
from bayes_logreg.analysis.sensitivity import Sensitivity, sides
from bayes_logreg.display import Block, Grid, Heading, number, percent
from bayes_logreg.errors import listing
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


def sentence(result: Sensitivity, term: str) -> str:
    """One slope's verdict."""
    by_width = result.refits.loc[term]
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
    return f"{term}: {said}."


def poor_refits(fits: dict[float, Fit]) -> list[str]:
    """A warning for each width at which sampling failed."""
    return [
        f"At {WIDTH_LABELS[width]}: {fit.verdict}"
        for width, fit in fits.items()
        if fit.require_posterior("A verdict").complaints
    ]


def _prior_predictive_sentences(result: Sensitivity) -> list[str]:
    if result.prior_predictive is None:
        return [
            "There is no prior predictive check, because a flat prior cannot be simulated from."
        ]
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
    rows = [
        [
            term,
            *(number(value, 3) for value in result.refits.loc[term]["estimate"]),
            *(f"{value:.2f}" if value >= 0 else "-" for value in result.power_scaling.loc[term]),
        ]
        for term in result.refits.index.unique("term")
    ]
    return [
        Heading("Prior sensitivity"),
        "Posterior estimates with the slopes' priors narrowed and widened, then ArviZ's "
        "power-scaling sensitivity to the prior and to the likelihood. The verdicts rest on "
        "x1, x4 and x16.",
        Grid(["term", *WIDTH_LABELS.values(), "prior", "likelihood"], rows),
        *poor_refits(result.widened),
        *_prior_predictive_sentences(result),
        *result.conclusions["sentence"],
    ]


def to_dict(result: Sensitivity) -> dict[str, Any]:
    """What `--json --sensitivity` adds."""
    names = ("refits", "power_scaling", "prior_predictive", "conclusions")
    tables = {name: getattr(result, name) for name in names}
    return json_ready({name: t if t is None else t.reset_index() for name, t in tables.items()})
