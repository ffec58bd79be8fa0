"""Sentences and tables that several results share."""

from itertools import compress

import numpy as np
import pandas as pd

from bayes_logreg.core.separation import Separation
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Block, Grid, number, span
from bayes_logreg.errors import listing, plural
from bayes_logreg.families import find_family
from bayes_logreg.reporting import imputation

SAMPLER_NAMES = {
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "NUTS",
    "independence": "independence Metropolis",
}

LARGEST_LOG = 700


def data_sentences(schema: Schema) -> list[Block]:
    """The rows used, the event, and anything done to the table on the way."""
    rows, outcome = schema.rows, schema.outcome
    total = sum(rows.class_totals)
    used = f"{plural(rows.used, 'row')} used"
    if total != rows.used:
        used += f", counting as {plural(total, 'observation')}"
    if rows.dropped:
        reasons = listing(f"{count:,} with {reason}" for reason, count in rows.dropped.items())
        used += f"; {sum(rows.dropped.values()):,} dropped ({reasons})"
    if outcome.event is None:
        sizes = (f"{c} ({n:,.0f})" for c, n in zip(outcome.classes, rows.class_totals, strict=True))
        first = "lowest" if find_family(outcome.family).ordered else "baseline"
        event = f"Classes of {outcome.name}: {listing(sizes)}; the {first} is {outcome.classes[0]}"
    else:
        what = (
            f"counted in {outcome.name}" if rows.binomials else f"{outcome.name} = {outcome.event}"
        )
        event = f"Event: {what} ({rows.class_totals[1]:,.0f} of {total:,.0f})"
    groups = [f"Groups in {name}: {len(levels):,}." for name, levels in schema.groups.items()]
    encoder = schema.encoder
    if compared := [
        f"{encoder.references[label]} for {label}"
        for label in dict.fromkeys(
            label
            for column in compress(schema.term_columns, schema.slopes)
            for label, _ in encoder.columns[column].parts
        )
        if label in encoder.references
    ]:
        groups.append(f"Reference level{'s' * (len(compared) > 1)}: {listing(compared, 20)}.")
    return [
        " ".join([f"{used}. {event}.", *groups, *rows.notes, *imputation.data_sentences(schema)])
    ]


def separation_sentence(separation: Separation, schema: Schema) -> str:
    """The verdict, with the terms that it affects."""
    if separation.kind == "none":
        return "No separation: no combination of the predictors sorts the outcomes perfectly."
    terms, limits = np.array(schema.terms), separation.limits
    fates = [
        f"{listing(terms[which])} {one if which.sum() == 1 else several}"
        for which, one, several in (
            (limits > 0, "goes to +inf", "go to +inf"),
            (limits < 0, "goes to -inf", "go to -inf"),
            (np.isnan(limits), "is undetermined", "are undetermined"),
        )
        if which.any()
    ]
    if separation.kind == "complete":
        cause = "Complete separation: every outcome can be predicted perfectly"
    else:
        certain = "the outcome" if len(schema.outcome.classes) == 2 else "the absence of a class"
        cause = (
            f"Quasi-complete separation: in {plural(separation.rows, 'row')} {certain} can "
            "be predicted perfectly"
        )
    rest = " The other terms are given at their limits." if (limits == 0).any() else ""
    if separation.unsettled:
        rest += (
            f" For {separation.unsettled:,} of those shown as undetermined, finding out whether "
            "they go only one way would have taken minutes, and was not done."
        )
    return f"{cause}, so the MLE does not exist: {'; '.join(fates)}.{rest}"


def _ratio_digits(*ratios: float) -> int:
    """Enough digits to show how far from 1 the farthest is."""
    distance = max(abs(ratio - 1) for ratio in ratios)
    return int(np.clip(2 - np.floor(np.log10(distance)), 3, 6)) if 0 < distance < 0.1 else 3


def _beyond_floats(log_odds: float) -> bool:
    return LARGEST_LOG < abs(log_odds) < np.inf


def ratio(log_odds: float) -> str:
    """An odds ratio from its logarithm. A finite one is never shown as 0 or +inf."""
    if _beyond_floats(log_odds):
        return f"exp({number(log_odds, 3)})"
    return number(np.exp(log_odds), _ratio_digits(np.exp(log_odds)))


def ratio_span(lower: float, upper: float) -> str:
    """A range of odds ratios from their logarithms."""
    if _beyond_floats(lower) or _beyond_floats(upper):
        return " to ".join("not found" if np.isnan(end) else ratio(end) for end in (lower, upper))
    low, high = np.exp([lower, upper])
    return span(low, high, _ratio_digits(low, high))


def arviz_grid(summary: pd.DataFrame, robust: bool, labels: list[str] | None = None) -> Grid:
    """A posterior summary with ArviZ's diagnostics. The index supplies the first columns."""
    labels = labels or ["term"]
    rows = [
        [
            *(key if isinstance(key, tuple) else [key]),
            *(number(value, 3) for value in (row.estimate, row.se)),
            number(row.mcse_mean, 2),
            f"{row.ess_bulk:.0f}",
            f"{row.ess_tail:.0f}",
            f"{row.r_hat:.3f}",
        ]
        for key, row in summary.iterrows()
    ]
    centre = ["median", "mad"] if robust else ["mean", "sd"]
    return Grid([*labels, *centre, "mcse", "ess_bulk", "ess_tail", "r_hat"], rows, len(labels))
