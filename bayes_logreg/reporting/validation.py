"""A validation, as text and as JSON."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bayes_logreg.display import Block, Grid, Heading, number, percent, span
from bayes_logreg.errors import listing, plural
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting.export import json_ready
from bayes_logreg.results.validation import Resamples, Validation

NAMES = {  # and each one's ideal value
    "auc": ("AUC", "1"),
    "brier": ("Brier score", "0"),
    "log_loss": ("log loss", "0"),
    "calibration_slope": ("calibration slope", "1"),
    "calibration_intercept": ("calibration intercept", "0"),
}


def _interval(lower: float, upper: float) -> str:
    return "-" if np.isnan([lower, upper]).all() else span(lower, upper)


def conclusion(validation: Validation) -> str:
    """The main scores, in one sentence."""
    said = [
        f"the {NAMES[name][0]} is {number(value, 3)} ({_interval(*limits)})"
        for name in ("auc", "calibration_slope")
        for value, *limits in [validation.scores.loc[name].tolist()]
        if np.isfinite([value, *limits]).all()
    ]
    where = "Corrected for optimism" if validation.resamples else "On the new rows"
    return f"{where}, {listing(said) or 'the scores have no intervals'}."


def _on_new_rows(validation: Validation) -> list[str]:
    scored, outcome = validation.scored, validation.schema.outcome
    said = [f"Scored on {plural(scored.count.sum(), 'new observation')}."]
    if validation.incomplete:
        said.append(f"Left out for a missing value: {plural(validation.incomplete, 'row')}.")
    for k in scored.classes:
        what = "Events" if outcome.event else f"Class {outcome.classes[k]}"
        seen, expected = scored.count @ (scored.seen == k), scored.count @ scored.chances[k]
        said.append(f"{what}: {seen:,.0f} seen, {expected:,.1f} predicted.")
    return [*said, *validation.notes]


def _by_bootstrap(validation: Validation, resamples: Resamples) -> list[str]:
    said = [f"The model was built afresh on each of {resamples.total:,} bootstrap resamples."]
    if groups := validation.schema.groups:
        said.append(f"They hold whole groups, and the scores are for a new {listing(groups)}.")
    if resamples.out_of_bag:
        said.append(
            "It fits its own rows so closely that the usual correction would flatter it, so each "
            "refit was scored only on the rows that its resample left out. That errs on the "
            "gloomy side."
        )
    if resamples.infinite:
        said.append(
            f"The MLE was infinite in {resamples.infinite:,} of them. Those are the most "
            "overfitted and cannot be scored, so the scores flatter the MLE."
        )
    if resamples.failed:
        said.append(f"Left out for lacking an outcome, or a fit: {resamples.failed:,}.")
    if resamples.incomplete:
        said.append(
            f"In {resamples.incomplete:,} a term could not be estimated, as when a rare level is "
            "absent, and the model was fitted without it."
        )
    return said


def blocks(validation: Validation) -> list[Block]:
    """The validation as headings, sentences and tables."""
    resamples, apparent, rows = validation.resamples, validation.apparent, []
    for name, (title, ideal) in NAMES.items():
        value, *limits = validation.scores.loc[name].tolist()
        before = [] if apparent is None else [number(round(apparent[name], 6), 3)]
        rows.append([title, ideal, *before, number(value, 3), _interval(*limits)])
    values = ["apparent", "corrected"] if resamples else ["estimate"]
    notes = ["A slope below 1 means that the risks are too extreme, and above 1 too timid."]
    if len(validation.scored.classes) > 1:
        notes.append("The AUC and the calibration line are means over each class against the rest.")
    if not np.isfinite(validation.scores.loc["calibration_slope", "estimate"]):
        notes.append(
            "It has no finite value if the risks are all equal, or sort the rows perfectly."
        )
    if validation.stability is not None:
        moves = 100 * validation.stability["move"]
        notes.append(
            f"Between refits a row's risk moves by {moves.mean():.1f} percentage points on "
            f"average, and the least steady row's by {moves.max():.1f}."
        )
    return [
        Heading(f"Validation ({TITLES[validation.method]})"),
        " ".join(_by_bootstrap(validation, resamples) if resamples else _on_new_rows(validation)),
        Grid(["score", "ideal", *values, f"{percent(validation.level)} interval"], rows),
        " ".join(notes),
    ]


def to_dict(validation: Validation) -> dict[str, Any]:
    """What `--json --validate` adds."""
    resamples, apparent, stability = validation.resamples, validation.apparent, validation.stability
    return json_ready(
        {
            "method": validation.method,
            "kind": "bootstrap" if resamples else "new rows",
            "level": validation.level,
            "observations": validation.scored.count.sum(),
            "incomplete_rows": validation.incomplete,
            "scores": validation.scores.to_dict("index"),
            "apparent": None if apparent is None else apparent.to_dict(),
            "resamples": asdict(resamples) if resamples else None,
            "mean_move": None if stability is None else stability["move"].mean(),
            "calibration": validation.calibration,
            "net_benefit": validation.net_benefit,
            "conclusion": conclusion(validation),
        }
    )
