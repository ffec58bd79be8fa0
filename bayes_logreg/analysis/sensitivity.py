"""Does the prior decide the conclusion? Refits, power-scaling and a prior predictive check."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.refits import WIDTH_LABELS, WIDTHS
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.design.schema import PriorUsed, Schema
from bayes_logreg.display import Displayable
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results import idata
from bayes_logreg.results.fit import Fit

SCORED_CELLS = 400_000_000  # rows x draws for power-scaling
LARGE_MOVE = 0.5  # posterior standard deviations
JUDGED_WIDTHS = ["x1", "x4", "x16"]  # a narrow enough prior overrules any data, so x1/4 is left out
VERDICTS = {  # by the reason for it
    "flat": "no prior",
    "sign imposed": "prior decides",
    "sign varies": "prior decides",
    "no sign, moves": "prior decides",
    "no sign": "unclear throughout",
    "borderline": "borderline",
    "moves": "direction holds",
    "steady": "holds",
}


def widening_table(fits: dict[float, Fit], level: float) -> pd.DataFrame:
    """The posterior summaries of the slopes, by term and then by the prior's width."""
    schema = fits[1].schema
    table = pd.concat(
        {
            WIDTH_LABELS[width]: fit.summary(level).rename_axis(columns=None)
            for width, fit in fits.items()
        },
        names=["prior"],
    ).swaplevel()
    terms = schema.slope_terms or schema.terms
    return table.loc[[(term, WIDTH_LABELS[width]) for term in terms for width in fits]]


def widening_moves(refits: pd.DataFrame) -> pd.DataFrame:
    """By term: how far x16 moves the `estimate` and raises the `se`, in posterior SDs at x1."""
    usual, wide = (refits.xs(width, level="prior")[["estimate", "se"]] for width in ("x1", "x16"))
    return (wide - usual).abs().div(usual["se"], axis="index")


def stated_priors(schema: Schema) -> dict[str, PriorUsed]:
    """The priors of the slopes that have one to widen."""
    priors = {
        term: schema.priors[j] for term, j in zip(schema.terms, schema.term_columns, strict=True)
    }
    return {term: priors[term] for term in schema.slope_terms if priors[term].scale}


def sides(by_width: pd.DataFrame) -> pd.Series:
    """At each judged width: 1 for an interval above zero, -1 for one below, else 0."""
    limits = by_width.loc[JUDGED_WIDTHS]
    return (limits["lower"] > 0).astype(int) - (limits["upper"] < 0)


def _reason(side: pd.Series, moves: bool, prior: PriorUsed | None) -> str:
    if prior is None:
        return "flat"
    if side.nunique() > 1:  # a limit near zero crosses it by Monte Carlo error alone
        return "sign varies" if moves else "borderline"
    if not side.any():
        return "no sign, moves" if moves else "no sign"
    if side.iloc[0] * (prior.location or 0) > 2 * max(WIDTHS) * (prior.scale or 0):
        return "sign imposed"
    return "moves" if moves else "steady"


@dataclass(frozen=True, repr=False)
class Sensitivity(Displayable):
    """Made by `Model.sensitivity`. `conclusions` has a verdict and a sentence for each slope."""

    worded_by = "sensitivity"
    widened: dict[float, Fit]
    level: float

    @cached_property
    def refits(self) -> pd.DataFrame:
        """The posterior summary of each slope under narrower and wider priors."""
        return widening_table(self.widened, self.level)

    @cached_property
    def reasons(self) -> dict[str, str]:
        """For each slope, a key of `VERDICTS`.

        They rest on the refits, because on small data power-scaling flags nearly every term.
        """
        schema = self.widened[1].schema
        priors, moves = stated_priors(schema), widening_moves(self.refits).max(axis="columns")
        return {
            term: _reason(sides(self.refits.loc[term]), moves[term] > LARGE_MOVE, priors.get(term))
            for term in schema.slope_terms
        }

    @cached_property
    def conclusions(self) -> pd.DataFrame:
        """A `verdict` and a `sentence` for each slope."""
        rows = [(VERDICTS[why], self._words.sentence(self, t)) for t, why in self.reasons.items()]
        return pd.DataFrame(rows, pd.Index(self.reasons, name="term"), ["verdict", "sentence"])

    @cached_property
    def power_scaling(self) -> pd.DataFrame:
        """ArviZ's sensitivity of each term to the prior and to the likelihood; 0.05 is its flag."""
        from arviz_stats import psense

        fit = self.widened[1]
        problem, estimate = (
            fit.require_data("Power-scaling").problem,
            fit.require_posterior("Power-scaling"),
        )
        chains = len(estimate.chains.points)
        thinned = estimate.thinned(max(SCORED_CELLS // problem.rows, 100 * chains))
        totals = -NegativeLogLikelihood(problem).at_each(thinned.points).reshape(chains, -1)
        tree = idata.build(thinned, fit.schema, totals)
        table = {}
        for part in ("prior", "likelihood"):
            if part == "prior" and not any(
                values.std("draw").any() for values in tree["log_prior"].data_vars.values()
            ):
                table[part] = np.zeros(len(fit.schema.terms))  # every prior is flat
                continue
            try:
                with warnings.catch_warnings(action="ignore"):
                    table[part] = psense(tree, var_names=["coef"], group=part)["coef"].to_numpy()
            except ValueError:  # its Pareto smoothing refuses tied weights, and very few draws
                table[part] = np.full(len(fit.schema.terms), np.nan)
        return pd.DataFrame(table, pd.Index(fit.schema.terms, name="term"))

    @cached_property
    def prior_predictive(self) -> pd.DataFrame | None:
        """What the priors alone expect of each class; None if any prior is flat."""
        fit = self.widened[1]
        problem = fit.require_data("A prior predictive check").problem
        if problem.priors.flat.any() or not problem.family.by_row:
            return None
        sample = problem.take(spread_out_rows(problem.rows, 1000))
        random = np.random.default_rng(fit.require_posterior("A seed").seed)
        points = sample.priors.draw(2000, random)
        chances = sample.fitted(points).probabilities()
        weights = sample.trials / sample.trials.sum()
        # An observed rate has sampling error too, though less in all the rows than in a sample.
        error = (sample.simulate(points, random) / np.ceil(sample.trials) - chances) @ weights
        rates = chances @ weights + error * np.sqrt(sample.trials.sum() / problem.trials.sum())
        lower, upper = equal_tailed(rates, self.level).clip(0, 1)
        observed = problem.counts.sum(axis=1) / problem.trials.sum()
        table = {
            "observed_rate": observed,
            "lower": lower,
            "upper": upper,
            "near_certain": (np.abs(chances - 0.5) > 0.49).mean(axis=0) @ weights,
            "inside": np.isclose(observed, observed.clip(lower, upper)),
        }
        outcome = fit.schema.outcome
        return pd.DataFrame(table, pd.Index(outcome.classes, name="class")).iloc[
            outcome.shown_classes
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `--json --sensitivity` adds."""
        return self._words.to_dict(self)
