"""How well a fit predicts people that it has not seen."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.design.new_outcomes import Cases
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Displayable
from bayes_logreg.errors import check_probability
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.methods import MethodName
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results.scores import SCORES, Measure, Scored

COLUMNS = ["estimate", "lower", "upper"]
THRESHOLDS = np.arange(1, 200) / 200
CURVE_POINTS = 40


@dataclass(frozen=True)
class Resamples:
    """What became of the bootstrap's resamples. Each has one fate."""

    used: int
    infinite: int  # the MLE was
    failed: int  # an outcome was absent, or the method could not fit
    incomplete: int  # of those used, with a term that they could not estimate
    out_of_bag: bool  # whether each was scored only on the rows that it left out

    @property
    def total(self) -> int:
        return self.used + self.infinite + self.failed


@dataclass(frozen=True, repr=False)
class Validation(Displayable):
    """Made by `Fit.validate` or `Model.validate`.

    Attributes:
        scores: auc, brier, log_loss, calibration_slope and calibration_intercept, with limits.
        calibration: the smoothed observed rate at each predicted risk, with limits.
        net_benefit: at each threshold, of treating by the model and of treating everyone.
        apparent: by bootstrap only, the scores on the training rows, before correction.
        stability: by bootstrap only, each row's risk and how far it moves between refits.
    """

    worded_by = "validation"
    method: MethodName
    schema: Schema
    level: float
    scored: Scored
    scores: pd.DataFrame
    calibration: pd.DataFrame
    net_benefit: pd.DataFrame
    apparent: pd.Series | None = None
    stability: pd.DataFrame | None = None
    resamples: Resamples | None = None
    incomplete: int = 0  # new rows that were left out
    notes: list[str] = field(default_factory=list)

    @property
    def conclusion(self) -> str:
        """The main scores, in one sentence."""
        return self._words.conclusion(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json --validate` adds. It holds no row's own risk."""
        return self._words.to_dict(self)


def curve_risks(scored: Scored) -> dict[int, Array]:
    """Where to draw each class's calibration curve: across all but the most extreme risks."""
    ends = np.quantile(
        scored.chances, [0.02, 0.98], axis=1, weights=scored.count, method="inverted_cdf"
    )
    return {k: np.unique(np.linspace(ends[0, k], ends[1, k], CURVE_POINTS)) for k in scored.classes}


def score_table(limits: Array) -> pd.DataFrame:
    """From (scores, 3)."""
    return pd.DataFrame(limits, pd.Index(SCORES, name="score"), COLUMNS)


def curve_table(schema: Schema, risks: dict[int, Array], limits: Array) -> pd.DataFrame:
    """From (points of every class, 3)."""
    labels = [schema.outcome.classes[k] for k in risks for _ in risks[k]]
    found = dict(zip(["observed", "lower", "upper"], np.clip(limits, 0, 1).T, strict=True))
    return pd.DataFrame({"class": labels, "predicted": np.hstack(list(risks.values())), **found})


def benefits(scored: Scored) -> Array:
    """The net benefit at every class and threshold."""
    return np.hstack([scored.net_benefit(k, THRESHOLDS) for k in scored.classes])


def benefit_table(schema: Schema, scored: Scored, by_model: Array) -> pd.DataFrame:
    """From `benefits`, perhaps corrected."""
    everyone = Scored(np.ones_like(scored.chances), scored.seen, scored.count, scored.classes)
    return pd.DataFrame(
        {
            "class": [schema.outcome.classes[k] for k in scored.classes for _ in THRESHOLDS],
            "threshold": np.tile(THRESHOLDS, len(scored.classes)),
            "model": by_model,
            "treat_all": benefits(everyone),
        }
    )


@np.errstate(all="ignore")
def _limits(measure: Measure, scale: str, count: Array, unit: Array | None, level: float) -> Array:
    """The value and its t interval, formed on a scale where it has no bounds."""
    influence, value = measure.influence(), measure.value
    if unit is None:
        size, squares = count.sum(), count @ influence**2
    else:
        size, squares = len(np.unique(unit)), np.sum(np.bincount(unit, count * influence) ** 2)
    margin = special.stdtrit(size - 1, (1 + level) / 2) * np.sqrt(squares * size / (size - 1))
    steps = np.array([0, -margin, margin])
    if scale == "logit":
        return special.expit(special.logit(value) + steps / (value * (1 - value) or 1))
    return value * np.exp(steps / value) if scale == "log" else value + steps


def perfect_auc_limit(scored: Scored, level: float) -> float:
    """The lower limit of an AUC of 1, which has no standard error: all distinct pairs were won."""
    return float(((1 - level) / 2) ** (1 / np.bincount(scored.seen, scored.count).min()))


def on_new_rows(
    method: MethodName, estimate: Estimate, schema: Schema, cases: Cases, level: float
) -> Validation:
    """Score the estimate as it stands. Intervals allow for the new rows being a sample."""
    check_probability("level", level)
    estimate.require_finite("risks to validate")
    chances = estimate.predict(cases.rows, None)[0]
    scored = Scored.of(chances, cases.counts, schema.outcome.shown_classes)
    unit = None if cases.unit is None else cases.unit[np.nonzero(cases.counts.T)[0]]

    def limits(measure: Measure, scale: str = "plain") -> Array:
        return _limits(measure, scale, scored.count, unit, level)

    scores = [
        limits(scored.auc, "logit"),
        limits(scored.brier, "log"),
        limits(scored.log_loss, "log"),
    ]
    if (area := round(scores[0][0], 12)) in (0, 1):
        least = perfect_auc_limit(scored, level)
        scores[0][1:] = (least, 1) if area else (0, 1 - least)
    risks = curve_risks(scored)
    curve = [limits(point) for k in risks for point in scored.curve(k, risks[k])]
    return Validation(
        method,
        schema,
        level,
        scored,
        score_table(np.array([*scores, *map(limits, scored.calibration_line)])),
        curve_table(schema, risks, np.array(curve)),
        benefit_table(schema, scored, benefits(scored)),
        incomplete=cases.incomplete,
        notes=list(dict.fromkeys(cases.notes)),
    )
