"""Every method side by side."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.core.likelihood import NegativeLogLikelihood, probabilities
from bayes_logreg.core.separation import Separation
from bayes_logreg.core.starting import gentle_fit
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Block, Displayable, Grid, Heading, number, percent, span
from bayes_logreg.errors import Unavailable, listing, unknown
from bayes_logreg.estimators.estimate import PosteriorEstimate
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.numerics.optimise import minimise, with_ridge
from bayes_logreg.results import wording
from bayes_logreg.results.fit import Fit

SHOWN_GROUPS = 30


def json_ready(value: Any) -> Any:
    """Strict JSON: infinities become "+inf" and "-inf", and NaN becomes null."""
    if isinstance(value, pd.DataFrame):
        return json_ready(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else number(value)
    return None if value is pd.NA else value


@dataclass(frozen=True, repr=False)
class SeparationVerdict(Displayable):
    """Whether the MLE exists. `kind` is "none", "quasi-complete" or "complete"."""

    separation: Separation
    schema: Schema

    @property
    def kind(self) -> str:
        """ "none", "quasi-complete" or "complete"."""
        return self.separation.kind

    @property
    def terms(self) -> dict[str, str]:
        """For each term: "finite", "+inf", "-inf" or "undetermined"."""
        limits = zip(self.schema.terms, self.separation.limits, strict=True)
        return {term: number(to, absent="undetermined") if to else "finite" for term, to in limits}

    @property
    def sentence(self) -> str:
        """The verdict in words."""
        return wording.separation_sentence(self.separation, self.schema)

    def blocks(self) -> list[Block]:
        """The verdict as a sentence."""
        return [self.sentence]


@dataclass(frozen=True, repr=False)
class Comparison(Displayable):
    """The fits of several methods. `comparison["map"]` is one of them."""

    data: Dataset
    separation: SeparationVerdict
    fits: dict[str, Fit]
    unavailable: dict[str, str]  # the reason, by method
    level: float

    def __getitem__(self, method: str) -> Fit:
        if method in self.unavailable:
            raise Unavailable(self.unavailable[method])
        if method not in self.fits:
            raise unknown("method", method, self.fits)
        return self.fits[method]

    @property
    def estimates(self) -> pd.DataFrame:
        """A row for each term and a column for each method."""
        return pd.concat([fit.coef for fit in self.fits.values()], axis="columns")

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each term and method: estimate, interval, and both as odds ratios."""
        schema, parts = self.data.schema, {}
        for method, fit in self.fits.items():
            part = fit.summary(self.level)[["estimate", "se", "lower", "upper"]]
            is_slope = part.index.isin(schema.slope_terms)
            with np.errstate(over="ignore"):
                ratios = np.exp(part[["estimate", "lower", "upper"]][is_slope])
            parts[method] = part.assign(
                odds_ratio=ratios["estimate"],
                odds_ratio_lower=ratios["lower"],
                odds_ratio_upper=ratios["upper"],
                interval=[
                    f"{percent(self.level)} {kind}" for kind in fit.intervals(self.level).kinds
                ],
            ).rename_axis(columns=None)
        table = pd.concat(parts, names=["method"]).swaplevel()
        order = self.estimates.index.get_indexer(table.index.get_level_values("term"))
        return table.iloc[np.argsort(order, kind="stable")]

    @cached_property
    def overdispersion(self) -> dict[str, float] | None:
        """For grouped counts: Pearson's chi-square over its degrees of freedom, and its p-value."""
        problem, binomials = self.data.problem, self.data.schema.rows.binomials
        df = (binomials or 0) - problem.shape.terms
        if df <= 0 or problem.groups or binomials == problem.trials.sum():
            return None
        # A fit with no prior, whichever methods were asked for. The faint ridge keeps it finite.
        point = minimise(
            with_ridge(NegativeLogLikelihood(problem), 1e-8), gentle_fit(problem).point, rounds=10
        ).point
        expected = np.maximum(
            problem.trials * probabilities(problem.linear_predictor(point)), 1e-300
        )
        pearson = float(((problem.counts - expected) ** 2 / expected).sum())
        return {"ratio": pearson / df, "df": df, "p_value": float(special.chdtrc(df, pearson))}

    def overdispersion_sentences(self) -> list[str]:
        """What `overdispersion` means, if it applies."""
        if not (found := self.overdispersion):
            return []
        figures = f"Pearson chi-square / df = {found['ratio']:.2f}, p = {found['p_value']:.2g}"
        if found["p_value"] >= 0.05:
            return [f"No clear overdispersion ({figures})."]
        return [
            f"Overdispersion ({figures}): the counts vary more than the model allows, so these "
            "intervals are too narrow. Add a missing predictor, or a group intercept such "
            "as (1 | clinic)."
        ]

    def caveats(self) -> list[str]:
        """Methods that could not run, and anything unusual about those that did."""
        by_reason: dict[str, list[str]] = {}
        for method, reason in self.unavailable.items():
            by_reason.setdefault(reason, []).append(TITLES[method])
        said = [f"{listing(names)} unavailable: {reason}" for reason, names in by_reason.items()]
        said += [note for fit in self.fits.values() for note in fit.notes]
        if self.table[["lower", "upper"]].isna().any(axis=None):
            said.append("A limit shown as 'not found' is one whose search did not converge.")
        return [*said, *self.overdispersion_sentences()]

    def estimate_blocks(self) -> list[Block]:
        """The side-by-side table, then the intervals."""
        header = ["term", *(TITLES[method] for method in self.fits)]
        side_by_side = [
            [
                term,
                *(
                    number(
                        row[m],
                        absent="undetermined"
                        if m == "mle" and term in self.data.schema.terms
                        else "-",
                    )
                    for m in self.fits
                ),
            ]
            for term, row in self.estimates.iterrows()
        ]
        rows, previous = [], None
        for (term, method), row in self.table.iterrows():
            cells = [number(row.se, 3), span(row.lower, row.upper), ""]
            if not np.isnan([row.odds_ratio, row.odds_ratio_lower]).all():
                ratios = wording.ratio(row.estimate), wording.ratio_span(row.lower, row.upper)
                cells[-1] = "{} ({})".format(*ratios)
            rows.append([term if term != previous else "", TITLES[method], *cells])
            previous = term
        kinds = listing(
            f"{TITLES[m]} {fit.interval_label(self.level)}" for m, fit in self.fits.items()
        )
        return [
            Heading("Estimates (log odds)"),
            Grid(header, side_by_side),
            Heading("Uncertainty"),
            Grid(
                ["term", "method", "se", f"{percent(self.level)} interval", "odds ratio"], rows, 2
            ),
            f"Intervals: {kinds}.",
        ]

    def posterior_blocks(self) -> list[Block]:
        """ArviZ's summary with its verdict, and any group intercepts."""
        if (fit := self.fits.get("posterior")) is None:
            return []
        robust = fit.require_posterior("A summary").heavy_tailed
        shown: list[Block] = [Heading("ArviZ summary of the posterior")]
        shown += [wording.arviz_grid(fit.summary(self.level), robust), fit.verdict]
        if self.data.schema.groups:
            groups = fit.group_effects(self.level)
            shown.append(Heading("Group intercepts (log odds, relative to the overall intercept)"))
            if len(groups) > SHOWN_GROUPS:
                shown.append(
                    f"The {SHOWN_GROUPS} largest of {len(groups):,}; --json and "
                    "group_effects() give all."
                )
                groups = groups.loc[groups["estimate"].abs().nlargest(SHOWN_GROUPS).index]
            rows = [
                [*key, number(r.estimate, 3), span(r.lower, r.upper)]
                for key, r in groups.iterrows()
            ]
            shown.append(
                Grid(["grouping", "group", "mean", f"{percent(self.level)} interval"], rows, 2)
            )
        return shown

    def prior_blocks(self) -> list[Block]:
        """The priors, if any method used them."""
        if not self.fits.keys() & {"map", "posterior"}:
            return []
        return [Heading("Priors"), *wording.prior_blocks(self.data.schema, self.level)]

    def blocks(self) -> list[Block]:
        """The comparison as headings, sentences and tables."""
        schema = self.data.schema
        return [
            Heading(schema.encoder.text),
            *wording.data_sentences(schema),
            self.separation.sentence,
            *self.prior_blocks(),
            *self.estimate_blocks(),
            *self.caveats(),
            *self.posterior_blocks(),
        ]

    def _method_json(self, fit: Fit) -> dict[str, Any]:
        terms = fit.summary(self.level).to_dict("index")
        for row, kind in zip(terms.values(), fit.intervals(self.level).kinds, strict=True):
            lost = np.isnan([row["lower"], row["upper"]]).any()
            row["interval"] = f"{kind} (did not converge)" if lost else kind
            if np.isnan(row["estimate"]):
                row["estimate"] = "undetermined"
        return terms

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        schema = self.data.schema
        result: dict[str, Any] = {
            "formula": schema.encoder.text,
            "level": self.level,
            "data": {
                "rows_used": schema.rows.used,
                "rows_dropped": sum(schema.rows.dropped.values()),
                "dropped": schema.rows.dropped,
                "event": schema.outcome.event,
                "classes": dict(zip(schema.outcome.classes, schema.rows.class_totals, strict=True)),
                "notes": schema.rows.notes,
            },
            "separation": {"kind": self.separation.kind, "terms": self.separation.terms},
            "priors": {
                prior.term: {
                    "prior": wording.prior_name(prior),
                    "location": prior.location,
                    "scale": prior.scale,
                    "odds_ratio_range": wording.prior_odds_ratios(prior, self.level),
                }
                for prior in schema.priors
            },
            "methods": {method: self._method_json(fit) for method, fit in self.fits.items()},
            "unavailable": self.unavailable,
            "overdispersion": self.overdispersion,
            "notes": self.caveats(),
        }
        if (fit := self.fits.get("posterior")) and isinstance(fit.estimate, PosteriorEstimate):
            run = fit.estimate.chains
            result["sampling"] = {
                "sampler": run.sampler,
                "chains": len(run.points),
                "draws": run.points.shape[1],
                "seed": fit.estimate.seed,
                "divergences": run.divergences,
                "estimate": "median" if fit.estimate.heavy_tailed else "mean",
                "sound": not fit.estimate.complaints,
                "verdict": fit.verdict,
                "set_aside": fit.estimate.attempts,
            }
            if schema.groups:
                result["groups"] = fit.group_effects(self.level).reset_index()
        return json_ready(result)
