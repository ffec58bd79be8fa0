"""How well does a fit predict, and could it have produced these data?"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayes_logreg.analysis.comparison import FALSE_ALARMS
from bayes_logreg.analysis.leave_one_out import HeldOut
from bayes_logreg.analysis.predictive import p_values
from bayes_logreg.analysis.ranking import area_under_curve, calibration_bands
from bayes_logreg.core.problem import Problem
from bayes_logreg.display import Displayable
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.scores import Scored

CLEAR_ERRORS = 2
CLEAR_ELPD = 4  # the standard error of a smaller difference is unreliable (Sivula et al. 2020)


def weighted_total(values: Array, weight: Array, scale: float) -> tuple[float, float]:
    """The sum over all the data of a per-observation value, and its standard error."""
    with np.errstate(invalid="ignore"):
        mean = np.average(values, weights=weight)
        variance = np.average((values - mean) ** 2, weights=weight)
    return float(mean * scale), float(scale * np.sqrt(variance / weight.sum()))


@dataclass(frozen=True, repr=False)
class Checks(Displayable):
    """Made by `Model.check`. See `scores`, `calibration`, `pointwise` and `predictive`."""

    worded_by = "checks"
    fit: Fit
    held_out: HeldOut

    @property
    def _problem(self) -> Problem:
        return self.fit.require_data("A check").problem

    @property
    def size(self) -> float:
        """How many observations the totals are over."""
        return sum(self.fit.schema.rows.class_totals)

    @cached_property
    def _baseline_losses(self) -> Array:
        """By the rate among the other observations, kept off zero by half a count a class."""
        seen, totals = self.held_out.observations, np.array(self.fit.schema.rows.class_totals)
        one = np.minimum(seen.count, 1)
        return -np.log((totals[seen.seen] - one / 2) / (totals.sum() - one + one * len(totals) / 2))

    @cached_property
    def scores(self) -> pd.Series:
        """Held-out elpd with its SE, log loss, Brier score and AUC, and a baseline log loss."""
        held, seen = self.held_out, self.held_out.observations
        totals = np.array(self.fit.schema.rows.class_totals)
        elpd, se = weighted_total(-held.losses, seen.count, totals.sum())
        scored = Scored(held.chances, seen.seen, seen.count, self.fit.schema.outcome.shown_classes)
        areas = [area_under_curve(self._problem, held, k) for k in scored.classes]
        return pd.Series(
            {
                "elpd_loo": elpd,
                "elpd_se": se,
                "log_loss": scored.mean(held.losses).value,
                "brier": scored.brier.value,
                "auc": np.mean(areas),
                "baseline_log_loss": scored.mean(self._baseline_losses).value,
            }
        )

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """Each observation's held-out probability of what was seen, and how it was found."""
        held, data = self.held_out, self.fit.require_data("A check")
        return pd.DataFrame(
            {
                "observed": np.array(data.schema.outcome.classes)[held.observations.seen],
                "count": held.observations.count,
                "probability": np.exp(-held.losses),
                "pareto_k": held.pareto_k,
                "refitted": held.refitted,
            },
            pd.Index([data.row_label(row) for row in held.observations.row], name="row"),
        )

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """Held-out predicted risk against the observed rate, in bands of risk."""
        seen, parts = self.held_out.observations, []
        for k in self.fit.schema.outcome.shown_classes:
            band = calibration_bands(self._problem, self.held_out, k)
            size = np.bincount(band, seen.count)
            part = {
                "class": self.fit.schema.outcome.classes[k],
                "count": size,
                "predicted": np.bincount(band, seen.count * self.held_out.chances[k]) / size,
                "observed": np.bincount(band, seen.count * (seen.seen == k)) / size,
            }
            parts.append(pd.DataFrame(part))
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def predictive(self) -> pd.Series | None:
        """p-values for ways in which the posterior could misfit, adjusted for their number."""
        posterior, data = self.fit._estimate.draws, self.fit.require_data("A check")
        # Fractional weights are not counts that can be simulated.
        if posterior is None or (data.problem.counts % 1).any():
            return None
        return p_values(data, posterior)

    @property
    def misfits(self) -> list[str]:
        """The entries of `predictive` that reject the model."""
        found = {} if self.predictive is None else self.predictive
        return [name for name, p in found.items() if p < FALSE_ALARMS]

    @cached_property
    def gain(self) -> tuple[float, float]:
        """The elpd gained over the overall rate alone, and its standard error."""
        held, total = self.held_out, self.size
        return weighted_total(self._baseline_losses - held.losses, held.observations.count, total)

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"]:
        """How the model predicts against the overall rate alone."""
        gain, se = self.gain
        if abs(gain) < np.fmax(CLEAR_ERRORS * se, CLEAR_ELPD):
            return "unclear"
        return "better" if gain > 0 else "worse"

    @property
    def conclusion(self) -> str:
        """Whether the predictors help, in one sentence."""
        return self._words.conclusion(self)

    @property
    def predictive_sentences(self) -> list[str]:
        """The posterior predictive check in words; none for a point fit."""
        return self._words.predictive_sentences(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json --checks` adds."""
        return self._words.to_dict(self)


def rank_checks(checks: dict[str, Checks]) -> pd.DataFrame:
    """Models of the same rows, best first, each against the best."""
    best = max(checks.values(), key=lambda check: check.scores["elpd_loo"])
    total = best.size
    rows = {}
    for name, check in checks.items():
        gain = best.held_out.losses - check.held_out.losses
        difference, se = weighted_total(gain, best.held_out.observations.count, total)
        scores = check.scores.drop("baseline_log_loss")
        rows[name] = {
            **scores,
            "elpd_diff": difference,
            "diff_se": se,
            "rows": check.fit.schema.rows.used,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("formula")
    return table.sort_values("elpd_loo", ascending=False)
