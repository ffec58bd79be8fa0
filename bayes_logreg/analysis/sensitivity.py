"""Does the prior decide the conclusion? Refits, power-scaling and a prior predictive check."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.comparison import json_ready
from bayes_logreg.analysis.refits import WIDTH_LABELS
from bayes_logreg.analysis.steadiness import LARGE_MOVE, poor_refits, widening_table
from bayes_logreg.core.likelihood import NegativeLogLikelihood, probabilities
from bayes_logreg.core.simulate import draw_prior
from bayes_logreg.design.schema import TermPriorUsed
from bayes_logreg.display import Block, Displayable, Grid, Heading, number, percent
from bayes_logreg.errors import listing
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results import idata
from bayes_logreg.results.fit import Fit

SCORED_CELLS = 400_000_000  # rows x draws for power-scaling


def _judge(
    term: str, by_width: pd.DataFrame, prior: TermPriorUsed, level: float
) -> tuple[str, str]:
    """A verdict and a sentence from one term's refits."""
    side = np.sign(by_width["lower"]).clip(lower=0) + np.sign(by_width["upper"]).clip(upper=0)
    usual, widest = by_width.loc["x1"], by_width.loc["x16"]
    interval = f"{percent(level)} interval"
    if prior.kind == "Flat":
        return "no prior", f"{term}: its prior is flat, so there is none to vary."
    if prior.scale and prior.location is not None and prior.kind != "LearnedScale":
        if prior.df is None and widest.se > 0.9 * 16 * prior.scale:
            return (
                "prior decides",
                f"{term}: the prior decides it; even at x16 the data hardly narrow the prior.",
            )
        if side.nunique() == 1 and side.iloc[0] * prior.location > 2 * 16 * prior.scale:
            return (
                "prior decides",
                f"{term}: the prior decides it; even at x16 it rules out the other "
                "direction by itself.",
            )
    if side.nunique() > 1:
        phrases = {1: "is above zero", -1: "is below zero", 0: "includes zero"}
        cases = [f"{phrases[int(s)]} at {listing(side.index[side == s])}" for s in side.unique()]
        return (
            "prior decides",
            f"{term}: the prior decides the conclusion; the {interval} {' but '.join(cases)}.",
        )
    if not side.any():
        return (
            "unclear throughout",
            f"{term}: the conclusion holds; the {interval} includes zero under every prior tried.",
        )
    direction = "positive" if side.iloc[0] > 0 else "negative"
    if abs(widest.estimate - usual.estimate) > LARGE_MOVE * usual.se:
        return "direction holds", (
            f"{term}: {direction} under every prior tried, but the prior decides its size "
            f"({number(usual.estimate, 3)} at x1, {number(widest.estimate, 3)} at x16)."
        )
    return (
        "holds",
        f"{term}: the conclusion holds; it is {direction} under every prior tried, and a "
        "wider prior barely moves it.",
    )


@dataclass(frozen=True, repr=False)
class Sensitivity(Displayable):
    """Made by `Model.sensitivity`. `conclusions` has a verdict and a sentence for each slope."""

    widened: dict[float, Fit]
    level: float

    @cached_property
    def refits(self) -> pd.DataFrame:
        """The posterior summary of each slope under narrower and wider priors."""
        return widening_table(self.widened, self.level)

    @cached_property
    def conclusions(self) -> pd.DataFrame:
        """The verdicts rest on the refits: on small data power-scaling flags nearly every term."""
        schema = self.widened[1].schema
        terms = schema.slope_terms
        priors = dict(zip(schema.terms, schema.coefficient_priors, strict=True))
        judged = [_judge(term, self.refits.loc[term], priors[term], self.level) for term in terms]
        return pd.DataFrame(judged, pd.Index(terms, name="term"), ["verdict", "sentence"])

    @cached_property
    def power_scaling(self) -> pd.DataFrame:
        """ArviZ's sensitivity of each term to the prior and to the likelihood; 0.05 is its flag."""
        from arviz_stats import psense

        fit = self.widened[1]
        problem, estimate = (
            fit.require_data("Power-scaling").problem,
            fit.require_posterior("Power-scaling"),
        )
        points = estimate.chains.points
        kept = max(SCORED_CELLS // (problem.rows * len(points)), 100)
        thinned = replace(
            estimate, chains=replace(estimate.chains, points=points[:, :kept], stats={})
        )
        totals = -NegativeLogLikelihood(problem).at_each(thinned.points).reshape(len(points), -1)
        tree = idata.build(thinned, fit.schema, problem, totals)
        table = {}
        for part in ("prior", "likelihood"):
            if part == "prior" and not any(
                values.std("draw").any() for values in tree["log_prior"].data_vars.values()
            ):
                table[part] = np.zeros(len(fit.schema.terms))  # every prior is flat
                continue
            with warnings.catch_warnings(action="ignore"):
                table[part] = psense(tree, var_names=["coef"], group=part)["coef"].to_numpy()
        return pd.DataFrame(table, pd.Index(fit.schema.terms, name="term"))

    @cached_property
    def prior_predictive(self) -> pd.DataFrame | None:
        """What the priors alone expect of each class; None if any prior is flat."""
        fit = self.widened[1]
        problem = fit.require_data("A prior predictive check").problem
        if problem.priors.flat.any():
            return None
        sample = problem.take(spread_out_rows(problem.rows, 1000))
        points = draw_prior(
            sample, 2000, np.random.default_rng(fit.require_posterior("A seed").seed)
        )
        chances = probabilities(sample.linear_predictor(points))
        weights = sample.trials / sample.trials.sum()
        lower, upper = equal_tailed(chances @ weights, self.level)
        table = {
            "observed_rate": problem.counts.sum(axis=1) / problem.trials.sum(),
            "lower": lower,
            "upper": upper,
            "near_certain": (np.abs(chances - 0.5) > 0.49).mean(axis=0) @ weights,
        }
        outcome = fit.schema.outcome
        return pd.DataFrame(table, pd.Index(outcome.classes, name="class")).iloc[
            outcome.shown_classes
        ]

    def _prior_predictive_sentences(self) -> list[Block]:
        if self.prior_predictive is None:
            return [
                "There is no prior predictive check, because a flat prior cannot be simulated from."
            ]
        return [
            f"Before seeing the outcomes, the priors put the rate of {label} between "
            f"{row.lower:.1%} and "
            f"{row.upper:.1%} ({percent(self.level)} range). The observed "
            f"{row.observed_rate:.1%} is "
            f"{'inside' if row.lower <= row.observed_rate <= row.upper else 'outside'} that, and "
            f"{row.near_certain:.0%} of their predictions are beyond 1% or 99%."
            for label, row in self.prior_predictive.rename(index=self._class_name).iterrows()
        ]

    def _class_name(self, label: str) -> str:
        return label if self.widened[1].schema.outcome.event is None else "the event"

    def blocks(self) -> list[Block]:
        """The analysis as headings, sentences and tables."""
        rows = [
            [
                term,
                *(number(value, 3) for value in self.refits.loc[term]["estimate"]),
                *(f"{value:.2f}" for value in self.power_scaling.loc[term]),
            ]
            for term in self.refits.index.unique("term")
        ]
        return [
            Heading("Prior sensitivity"),
            "Posterior estimates with the slopes' priors narrowed and widened, then ArviZ's "
            "power-scaling sensitivity to the prior and to the likelihood (it flags 0.05 "
            "and over).",
            Grid(["term", *WIDTH_LABELS.values(), "prior", "likelihood"], rows),
            *poor_refits(self.widened),
            *self._prior_predictive_sentences(),
            *self.conclusions["sentence"],
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--json --sensitivity` adds."""
        names = ("refits", "power_scaling", "prior_predictive", "conclusions")
        tables = {name: getattr(self, name) for name in names}
        return json_ready({name: t if t is None else t.reset_index() for name, t in tables.items()})
