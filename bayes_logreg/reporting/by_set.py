"""Leave-one-out checks of matched sets, as text and as JSON."""

from typing import Any

from bayes_logreg.analysis.by_set import SetChecks
from bayes_logreg.display import Block, Heading, number
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting.checks import VERDICTS, method_sentence, predictive_sentences
from bayes_logreg.reporting.export import json_ready

__all__ = ["blocks", "conclusion", "predictive_sentences", "to_dict"]


def conclusion(checks: SetChecks) -> str:
    """Whether the predictors help to pick out the cases."""
    loss, baseline = (number(checks.scores[name], 3) for name in ("log_loss", "baseline_log_loss"))
    gain, se = checks.gain
    return (
        f"For the cases of a held-out set the model {VERDICTS[checks.verdict]} than chance (log "
        f"loss for each set {loss} against {baseline}; elpd difference {number(gain, 3)}, "
        f"SE {number(se, 2)})."
    )


def blocks(checks: SetChecks) -> list[Block]:
    """The checks as headings and sentences."""
    return [
        Heading(f"Leaving one set out ({TITLES[checks.fit.method]})"),
        method_sentence(checks, "sets"),
        checks.conclusion,
        "Matched sets give no absolute risk, so there is no calibration or predictive check.",
    ]


def to_dict(checks: SetChecks) -> dict[str, Any]:
    """What `--json --checks` adds."""
    gain = dict(zip(("elpd", "se"), checks.gain, strict=True))
    found = {"scores": checks.scores.to_dict(), "gain": gain, "verdict": checks.verdict}
    return json_ready({"method": checks.fit.method, **found, "conclusion": checks.conclusion})
