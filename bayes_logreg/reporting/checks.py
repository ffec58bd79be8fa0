"""Leave-one-out and predictive checks, as text and as JSON."""

from typing import Any

import numpy as np

from bayes_logreg.analysis.checks import Checks
from bayes_logreg.display import Block, Grid, Heading, number
from bayes_logreg.errors import listing, plural
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting.export import json_ready
from bayes_logreg.sampling.chains import LARGEST_PARETO_K

VERDICTS = {
    "better": "predicts better",
    "worse": "predicts worse",
    "unclear": "is not clearly better or worse",
}


def conclusion(checks: Checks) -> str:
    """Whether the predictors help, in one sentence."""
    loss, baseline = (number(checks.scores[name], 3) for name in ("log_loss", "baseline_log_loss"))
    (gain, se), groups = checks.gain, checks.fit.schema.groups
    known = f" from known groups of {listing(groups)} (not new groups)" if groups else ""
    return (
        f"On held-out observations{known} the model {VERDICTS[checks.verdict]} than the overall "
        f"rate alone (log loss {loss} against {baseline}; elpd difference {number(gain, 3)}, "
        f"SE {number(se, 2)})."
    )


def predictive_sentences(checks: Checks) -> list[str]:
    """The posterior predictive check in words; none for a point fit."""
    if (found := checks.predictive) is None:
        return []
    if not checks.misfits:
        return [
            f"The posterior predictive check finds no misfit (it tried {listing(found.index)}; "
            f"smallest p = {found.min():.2f})."
        ]
    values = listing(
        f"{name} p = {p:.2g}" if p >= 0.01 else f"{name} p < 0.01"
        for name, p in found[checks.misfits].items()
    )
    return [
        f"The data differ from what the posterior expects ({values}), "
        "so the model misses something."
    ]


def method_sentence(checks: Checks, units: str = "observations") -> str:
    """How the held-out predictions were found."""
    held = checks.held_out
    refits = plural(held.refitted.sum(), "exact refit")
    if checks.fit._estimate.draws:
        said = f"By PSIS-LOO, with {refits} for a Pareto k above {LARGEST_PARETO_K}."
        if left := np.count_nonzero((held.pareto_k > LARGEST_PARETO_K) & ~held.refitted):
            said += f" {left} more had a high k and were not refitted, so the scores may flatter."
    else:
        said = f"By {refits}{'' if held.refitted.all() else ', and one Newton step for the rest'}."
    if len(held.observations) < held.total:
        said += (
            f" Scored on {len(held.observations):,} of {held.total:,} {units}, "
            "spread over the table."
        )
    return said


def blocks(checks: Checks) -> list[Block]:
    """The checks as headings, sentences and tables."""
    scores = checks.scores
    figures = [number(scores[name], 3) for name in ("log_loss", "brier", "auc")]
    elpd = f"{number(scores['elpd_loo'])} (SE {number(scores['elpd_se'], 2)})"
    bands = [
        [
            row["class"],
            f"{row['count']:,.0f}",
            f"{row['predicted']:.3f}",
            f"{row['observed']:.3f}",
        ]
        for _, row in checks.calibration.iterrows()
    ]
    return [
        Heading(f"Leave-one-out checks ({TITLES[checks.fit.method]})"),
        method_sentence(checks),
        Grid(["elpd", "log loss", "Brier", "AUC"], [[elpd, *figures]], labels=0),
        "Calibration, in bands of held-out risk:",
        Grid(["class", "observations", "predicted", "observed"], bands),
        checks.conclusion,
        *checks.predictive_sentences,
    ]


def to_dict(checks: Checks) -> dict[str, Any]:
    """What `--json --checks` adds."""
    predictive = None if checks.predictive is None else checks.predictive.to_dict()
    tables = {
        "scores": checks.scores.to_dict(),
        "calibration": checks.calibration,
        "predictive": predictive,
        "misfits": checks.misfits,
        "gain": dict(zip(("elpd", "se"), checks.gain, strict=True)),
        "verdict": checks.verdict,
    }
    return json_ready({"method": checks.fit.method, **tables, "conclusion": checks.conclusion})
