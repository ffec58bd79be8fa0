"""How well does a fit predict, and could it have produced these data?"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.comparison import json_ready
from bayes_logreg.analysis.leave_one_out import HeldOut
from bayes_logreg.core.likelihood import probabilities
from bayes_logreg.core.simulate import draw_counts
from bayes_logreg.display import Block, Displayable, Grid, Heading, number
from bayes_logreg.errors import plural
from bayes_logreg.estimators.estimate import PosteriorEstimate
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.chains import LARGEST_PARETO_K

REPLICATED_ROWS = 5000
REPLICATIONS = 500


def area_under_curve(score: Array, positive: Array, weight: Array) -> float:
    """The chance that a positive outscores a negative, ties counting half."""
    rank = np.unique(score, return_inverse=True)[1]
    positives, negatives = (np.bincount(rank, weight * which) for which in (positive, ~positive))
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else np.nan


def _bins(score: Array, weight: Array) -> Array:
    """Up to ten bands of about equal weight, with about 15 or more in each."""
    count = int(np.clip(weight.sum() // 15, 2, 10))
    edges = np.quantile(score, np.arange(1, count) / count, weights=weight, method="inverted_cdf")
    return np.unique(np.searchsorted(edges, score), return_inverse=True)[1]


def weighted_total(values: Array, weight: Array, scale: float) -> tuple[float, float]:
    """The sum over all the data of a per-observation value, and its standard error."""
    with np.errstate(invalid="ignore"):
        mean = np.average(values, weights=weight)
        variance = np.average((values - mean) ** 2, weights=weight)
    return float(mean * scale), float(scale * np.sqrt(variance / weight.sum()))


@dataclass(frozen=True, repr=False)
class Checks(Displayable):
    """Made by `Model.check`. See `scores`, `calibration`, `pointwise` and `predictive`."""

    fit: Fit
    held_out: HeldOut

    @cached_property
    def scores(self) -> pd.Series:
        """Held-out elpd with its SE, log loss, Brier score and AUC, and a baseline log loss."""
        held, seen = self.held_out, self.held_out.observations
        totals = np.array(self.fit.schema.rows.class_totals)
        elpd, se = weighted_total(-held.losses, seen.count, totals.sum())
        errors = sum(
            (held.chances[k] - (seen.seen == k)) ** 2 for k in self.fit.schema.outcome.shown_classes
        )
        areas = [
            area_under_curve(held.chances[k], seen.seen == k, seen.count)
            for k in self.fit.schema.outcome.shown_classes
        ]
        # The rate among the other observations, kept off zero by half a count for each class.
        one = np.minimum(seen.count, 1)
        rate = (totals[seen.seen] - one / 2) / (totals.sum() - one + one * len(totals) / 2)
        return pd.Series(
            {
                "elpd_loo": elpd,
                "elpd_se": se,
                "log_loss": -elpd / totals.sum(),
                "brier": np.average(errors, weights=seen.count),
                "auc": np.mean(areas),
                "baseline_log_loss": np.average(-np.log(rate), weights=seen.count),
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
            band = _bins(self.held_out.chances[k], seen.count)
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
        """Posterior predictive p-values: how often replicated data misfit more than the real."""
        posterior = self.fit.estimate
        if not isinstance(posterior, PosteriorEstimate):
            return None
        problem = self.fit.require_data("A check").problem
        if (problem.counts % 1).any():  # fractional weights are not counts that can be simulated
            return None
        problem = problem.take(spread_out_rows(problem.rows, REPLICATED_ROWS))
        points = posterior.points[spread_out_rows(len(posterior.points), REPLICATIONS)]
        expected = problem.trials * probabilities(problem.linear_predictor(points))
        replicated = draw_counts(problem, points, np.random.default_rng(posterior.seed))
        band = _bins(expected[:, -1].mean(axis=0) / problem.trials, problem.trials)
        poolings = {
            "overall rate": np.ones((problem.rows, 1)),
            "bands of risk": np.eye(band.max() + 1)[band],
        }

        def p_value(observed: Array, replicated: Array, expected: Array) -> float:
            real, fake = (
                ((counts - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(1, 2))
                for counts in (observed, replicated)
            )
            return float(np.mean(fake > real) + np.mean(fake == real) / 2)

        found = {
            name: p_value(problem.counts @ pool, replicated @ pool, expected @ pool)
            for name, pool in poolings.items()
        }
        # With weights too, a row is several binomials, which cannot be told apart here.
        if self.fit.schema.rows.binomials == self.fit.schema.rows.used:
            found["spread of counts"] = p_value(problem.counts, replicated, expected)
        return pd.Series(found, name="p_value")

    @property
    def conclusion(self) -> str:
        """Whether the predictors help, in one sentence."""
        loss, baseline = self.scores["log_loss"], self.scores["baseline_log_loss"]
        verdict = (
            "better"
            if loss < baseline - 0.005
            else "worse"
            if loss > baseline + 0.005
            else "no better"
        )
        return (
            f"On held-out observations the model predicts {verdict} than the overall rate alone "
            f"(log loss {number(loss, 3)} against {number(baseline, 3)})."
        )

    @property
    def predictive_sentences(self) -> list[str]:
        """The posterior predictive check in words; none for a point fit."""
        if self.predictive is None:
            return []
        values = ", ".join(f"{name} p = {p:.2f}" for name, p in self.predictive.items())
        if self.predictive.min() < 0.025:
            return [
                f"Data simulated from the posterior differ from the real data ({values}), "
                "so the model misses something."
            ]
        return [f"Data simulated from the posterior resemble the real data ({values})."]

    def _method_sentence(self) -> str:
        held = self.held_out
        refits = f"{plural(held.refitted.sum(), 'exact refit')}"
        if isinstance(self.fit.estimate, PosteriorEstimate):
            said = f"By PSIS-LOO, with {refits} for a Pareto k above {LARGEST_PARETO_K}."
            if left := np.count_nonzero((held.pareto_k > LARGEST_PARETO_K) & ~held.refitted):
                said += (
                    f" {left} more had a high k and were not refitted, so the scores may flatter."
                )
        else:
            said = (
                f"By {refits}{'' if held.refitted.all() else ', and one Newton step for the rest'}."
            )
        if len(held.observations) < held.total:
            said += (
                f" Scored on {len(held.observations):,} of {held.total:,} observations, "
                "spread over the table."
            )
        return said

    def blocks(self) -> list[Block]:
        """The checks as headings, sentences and tables."""
        scores = self.scores
        figures = [number(scores[name], 3) for name in ("log_loss", "brier", "auc")]
        elpd = f"{number(scores['elpd_loo'])} (SE {number(scores['elpd_se'], 2)})"
        bands = [
            [
                row["class"],
                f"{row['count']:,.0f}",
                f"{row['predicted']:.3f}",
                f"{row['observed']:.3f}",
            ]
            for _, row in self.calibration.iterrows()
        ]
        return [
            Heading(f"Leave-one-out checks ({TITLES[self.fit.method]})"),
            self._method_sentence(),
            Grid(["elpd", "log loss", "Brier", "AUC"], [[elpd, *figures]], labels=0),
            "Calibration, in bands of held-out risk:",
            Grid(["class", "observations", "predicted", "observed"], bands),
            self.conclusion,
            *self.predictive_sentences,
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--json --checks` adds."""
        predictive = None if self.predictive is None else self.predictive.to_dict()
        tables = {
            "scores": self.scores.to_dict(),
            "calibration": self.calibration,
            "predictive": predictive,
        }
        return json_ready({"method": self.fit.method, **tables, "conclusion": self.conclusion})


def rank_checks(checks: dict[str, Checks]) -> pd.DataFrame:
    """Models of the same rows, best first, each against the best."""
    best = max(checks.values(), key=lambda check: check.scores["elpd_loo"])
    total = sum(best.fit.schema.rows.class_totals)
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
