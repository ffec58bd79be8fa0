"""Does the prior decide the conclusion? Refits, power-scaling and a prior predictive check."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.claims import Claim, as_priors_widen, claims_of
from bayes_logreg.analysis.focus import Focus, term_variables
from bayes_logreg.analysis.refits import WIDTH_LABELS, WIDTHS, run_all, sampling_of
from bayes_logreg.analysis.sceptic import find_sceptic
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.design.schema import PriorUsed, Schema
from bayes_logreg.display import Displayable
from bayes_logreg.estimators.point import critical_value
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results import idata
from bayes_logreg.results.fit import Fit

ENOUGH_DRAWS = 4000
SCORED_CELLS = 400_000_000  # rows x draws for power-scaling
SCEPTIC_CELLS, MOST_SCEPTICS = 1_000_000, 10  # of the design, over all the variables tried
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


def prior_of(claim: Claim, priors: dict[str, PriorUsed], schema: Schema) -> PriorUsed | None:
    """The first of its coefficients' priors that is not flat."""
    return next(
        (priors[term] for term in claim.terms or schema.slope_terms if term in priors), None
    )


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
    """Made by `Model.sensitivity`. `variables` has a verdict and a sentence for each odds ratio."""

    worded_by = "sensitivity"
    widened: dict[float, Fit]
    level: float
    focus: Focus = field(default_factory=Focus)

    @cached_property
    def refits(self) -> pd.DataFrame:
        """The posterior summary of each slope under narrower and wider priors."""
        return widening_table(self.widened, self.level)

    @cached_property
    def claims(self) -> dict[str, Claim]:
        return {claim.name: claim for claim in claims_of(self.widened[1], self.focus)}

    @cached_property
    def by_claim(self) -> pd.DataFrame:
        """As `refits`, for the log odds ratios of the variables."""
        return as_priors_widen(list(self.claims.values()), self.widened, self.level)

    @cached_property
    def moves(self) -> pd.Series:
        """How far a prior 16 times as wide moves each claim or its SD, in posterior SDs."""
        return widening_moves(self.by_claim).max(axis="columns") if self.claims else pd.Series()

    @cached_property
    def reasons(self) -> dict[str, str]:
        """For each claim, a key of `VERDICTS`.

        They rest on the refits, because on small data power-scaling flags nearly every term.
        """
        schema = self.widened[1].schema
        priors = stated_priors(schema)
        return {
            name: _reason(
                sides(self.by_claim.loc[name]),
                self.moves[name] > LARGE_MOVE,
                prior_of(claim, priors, schema),
            )
            for name, claim in self.claims.items()
        }

    @cached_property
    def variables(self) -> pd.DataFrame:
        """A `verdict` and a `sentence` for each level, line, curve and interaction."""
        rows = [(VERDICTS[why], self._words.sentence(self, n)) for n, why in self.reasons.items()]
        index = pd.Index(self.reasons, name="odds_ratio")
        return pd.DataFrame(rows, index, ["verdict", "sentence"])

    @cached_property
    def conclusions(self) -> pd.DataFrame:
        """`variables` by slope. One that no claim speaks for gets its first variable's."""
        schema, claims = self.widened[1].schema, self.claims
        names = {term: name for name, claim in claims.items() for term in claim.terms}
        firsts = {c.contrast.variable: name for name, c in reversed(claims.items()) if c.contrast}
        made_of, terms = term_variables(schema), schema.slope_terms
        rows = self.variables.loc[[names.get(t) or firsts[made_of[t][0]] for t in terms]]
        return rows.set_axis(pd.Index(terms, name="term"))

    @cached_property
    def clear(self) -> list[Claim]:
        """For each variable with an interval that excludes 1, the claim that is plainest."""
        found: dict[str, tuple[float, Claim]] = {}
        for name, claim in self.claims.items():
            row = self.by_claim.loc[name, "x1"]
            if not claim.contrast or claim.shift or row.lower <= 0 <= row.upper:
                continue
            variable, plainness = claim.contrast.variable, abs(row.estimate / row.se)
            nuisance = self.focus.kind(self.widened[1].schema, variable) == "nuisance"
            if not nuisance and plainness > found.get(variable, (0, claim))[0]:
                found[variable] = plainness, claim
        return [claim for _, claim in found.values()]

    @cached_property
    def sceptic(self) -> pd.DataFrame:
        """By variable: the narrowest zero-centred Normal prior under which it stays clear.

        That prior has `sd` on the log scale, and puts the odds ratio between `lower` and `upper`.
        `limit` is where the interval ends in a refit under it, which is `confirmed` if about 1.
        """
        fit = self.widened[1]
        problem = fit.require_data("A sceptic's prior").problem
        cells = problem.design.size * max(fit.schema.rows.imputations, 1) ** 2
        claims = self.clear[: np.clip(SCEPTIC_CELLS // cells, 1, MOST_SCEPTICS)]
        jobs = [
            (c, *self.by_claim.loc[c.name, "x4"][["estimate", "se"]], self.level, sampling_of(fit))
            for c in claims
        ]
        found, z = (
            run_all(find_sceptic, jobs, problem, "The sceptic's prior"),
            critical_value(self.level),
        )
        with np.errstate(over="ignore"):
            rows = [
                (claim.name, sd, *np.exp([-z * sd, z * sd, limit]), confirmed)
                for claim, (sd, limit, confirmed) in zip(claims, found, strict=True)
            ]
        index = pd.Index([c.contrast.variable for c in claims if c.contrast], name="variable")
        return pd.DataFrame(
            rows, index, ["odds_ratio", "sd", "lower", "upper", "limit", "confirmed"]
        )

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
        thinned = estimate.thinned(
            min(max(SCORED_CELLS // problem.rows, 100 * chains), ENOUGH_DRAWS)
        )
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
