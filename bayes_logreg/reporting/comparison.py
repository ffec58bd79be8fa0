"""A comparison of methods, as text and as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from bayes_logreg.analysis.comparison import FALSE_ALARMS, Comparison
from bayes_logreg.analysis.focus import MOST_LEVELS, MOST_VARIABLES, curve_terms, term_variables
from bayes_logreg.analysis.shortlist import unlisted_terms
from bayes_logreg.display import Block, Grid, Heading, number, percent, span
from bayes_logreg.errors import listing, option, plural
from bayes_logreg.estimators.intervals.profile import NOT_PROFILED
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting import complete_cases, groups, paper_table, priors, variables, wording
from bayes_logreg.reporting.export import json_ready
from bayes_logreg.reporting.findings import findings
from bayes_logreg.reporting.shortlist import ranking_blocks
from bayes_logreg.results.fit import Fit
from bayes_logreg.results.scenarios import levels_of


def overdispersion_sentences(comparison: Comparison) -> list[str]:
    """What `overdispersion` means, if it applies."""
    if not (found := comparison.overdispersion):
        return []
    figures = f"Pearson chi-square / df = {found['ratio']:.2f}, p = {found['p_value']:.2g}"
    if not comparison.overdispersed:
        return [f"No clear overdispersion ({figures})."]
    return [
        f"Overdispersion ({figures}): the counts vary more than the model allows, so these "
        "intervals are too narrow. Add a missing predictor, or a group intercept such "
        "as (1 | clinic)."
    ]


def proportional_odds_sentences(comparison: Comparison) -> list[str]:
    """Whether one odds ratio serves for every cut between ordered classes."""
    if (tests := comparison.proportional_odds) is None:
        return []
    if tests.empty:
        return ["Proportional odds are assumed, and could not be checked on these data."]
    if len(failed := tests[tests < FALSE_ALARMS]):
        names = listing(f"{name} ({variables.p_clause(p)})" for name, p in failed.items())
        return [
            f"The odds are not proportional for {names}: one odds ratio hides different ones at "
            f"different cuts. Try {option('family', 'multinomial')}, or fit each cut alone."
        ]
    return [
        f"No clear departure from proportional odds for {listing(tests.index)} "
        f"(smallest {variables.p_clause(tests.min())}). Small data can hide one."
    ]


def caveats(comparison: Comparison) -> list[str]:
    """Methods that could not run, and anything unusual about those that did."""
    by_reason: dict[str, list[str]] = {}
    for method, reason in comparison.unavailable.items():
        by_reason.setdefault(reason, []).append(TITLES[method])
    said = [f"{listing(names)} unavailable: {reason}" for reason, names in by_reason.items()]
    said += dict.fromkeys(note for fit in comparison.fits.values() for note in fit.notes)
    skipped = comparison.table["interval"].str.endswith(NOT_PROFILED)
    for method, count in Counter(skipped[skipped].index.get_level_values("method")).items():
        said.append(
            f"{TITLES[method]}: the intervals of {plural(count, 'term')} are not profiled. With so "
            "many terms this near to separation each is slow, and nothing quicker comes close. "
            "In Python, fit.odds_ratio(name) gives any one."
        )
    if comparison.table.loc[~skipped, ["lower", "upper"]].isna().any(axis=None):
        said.append("A limit shown as 'not found' is one whose search did not converge.")
    return [*said, *overdispersion_sentences(comparison), *proportional_odds_sentences(comparison)]


def test_blocks(comparison: Comparison) -> list[Block]:
    """Each variable's test by each method that has tests."""
    tests = {TITLES[m]: fit._tests for m, fit in comparison.fits.items() if fit._tests}
    if not tests:
        return []
    rows, first = [], next(iter(tests.values()))
    for name in list(first)[:MOST_VARIABLES]:
        rows.append([name, str(first[name]["df"])])
        for test in (each[name] for each in tests.values()):
            kind = str(test["test"]).removeprefix("pooled").removesuffix("likelihood ratio").strip()
            statistic = f"{test['statistic']:.2f}" + f" ({kind})" * bool(kind)
            rows[-1] += (
                [kind, ""]
                if kind == NOT_PROFILED
                else [statistic, variables.p_value(float(test["p"]))]
            )
    header = ["variable", "df", *(f"{m} {what}" for m in tests for what in ("chi-square", "p"))]
    left = [f"{len(first) - len(rows):,} more are in the JSON."] * (len(first) > len(rows))
    return [Heading("Likelihood-ratio tests"), Grid(header, rows), *left]


def _nuisance_terms(comparison: Comparison) -> dict[str, str]:
    """The coefficients of factors with many levels or off a shortlist, each with its source."""
    schema = comparison.data.schema
    many = {name for name in schema.predictors if len(levels_of(schema, name) or ()) > MOST_LEVELS}
    many.discard(comparison.focus.exposure or "")
    hidden = {term: n for term, names in term_variables(schema).items() for n in names if n in many}
    return hidden | dict.fromkeys(unlisted_terms(comparison.focus, schema), "the smaller variables")


def estimate_blocks(comparison: Comparison) -> list[Block]:
    """The side-by-side table, then the intervals."""
    header = ["term", *(TITLES[method] for method in comparison.fits)]
    hidden, bases = _nuisance_terms(comparison), curve_terms(comparison.data.schema)
    left_out = (
        f"The {len(hidden):,} coefficients of {listing(dict.fromkeys(hidden.values()))} are left "
        "out here; the exported table of estimates and the JSON have them."
    )
    side_by_side = [
        [
            term,
            *(
                number(
                    row[m],
                    absent="undetermined" if term in comparison.data.schema.terms else "-",
                )
                for m in comparison.fits
            ),
        ]
        for term, row in comparison.estimates.drop(list(hidden)).iterrows()
    ]
    rows, previous = [], None
    for (term, method), row in comparison.table.drop(list(hidden), level="term").iterrows():
        cells = [number(row.se, 3), span(row.lower, row.upper), ""]
        if row.interval.endswith(NOT_PROFILED):
            cells[1] = NOT_PROFILED
        elif term not in bases and not np.isnan([row.odds_ratio, row.odds_ratio_lower]).all():
            ratios = wording.ratio(row.estimate), wording.ratio_span(row.lower, row.upper)
            cells[-1] = "{} ({})".format(*ratios)
        rows.append([term if term != previous else "", TITLES[method], *cells])
        previous = term
    kinds = listing(
        f"{TITLES[m]} {fit.interval_label(comparison.level)}" for m, fit in comparison.fits.items()
    )
    return [
        Heading("Estimates (log odds)"),
        Grid(header, side_by_side),
        *([left_out] if hidden else []),
        Heading("Uncertainty"),
        Grid(
            ["term", "method", "se", f"{percent(comparison.level)} interval", "odds ratio"], rows, 2
        ),
        f"Intervals: {kinds}.",
    ]


def posterior_blocks(comparison: Comparison) -> list[Block]:
    """ArviZ's summary with its verdict."""
    if (fit := comparison.posterior) is None:
        return []
    robust = fit.require_posterior("A summary").heavy_tailed
    summary = fit.summary(comparison.level).drop(list(_nuisance_terms(comparison)))
    grid = wording.arviz_grid(summary, robust)
    return [Heading("ArviZ summary of the posterior"), grid, fit.verdict]


def prior_blocks(comparison: Comparison) -> list[Block]:
    """The priors, if any method used them."""
    if not comparison.uses_priors:
        return []
    return priors.prior_blocks(comparison.data.schema, comparison.level)


def conflict_sentences(comparison: Comparison) -> list[str]:
    """A warning, if the data contradict a stated prior."""
    found = comparison.conflicts
    return [priors.conflict_sentence(found, comparison.data.schema)] if found else []


def blocks(comparison: Comparison) -> list[Block]:
    """The comparison as headings, sentences and tables."""
    schema = comparison.data.schema
    return [
        Heading(schema.encoder.text),
        *conflict_sentences(comparison),
        *findings(comparison, each_variable=False),
        *caveats(comparison),
        *wording.data_sentences(schema),
        *ranking_blocks(comparison.ranking, comparison.focus),
        *(paper_table.blocks(comparison.paper_table, in_full=False) if schema.predictors else []),
        *complete_cases.blocks(comparison),
        *test_blocks(comparison),
        Heading("Appendix"),
        *([comparison.separation.sentence] if comparison.separation.kind == "none" else []),
        *prior_blocks(comparison),
        *estimate_blocks(comparison),
        *posterior_blocks(comparison),
        *groups.blocks(comparison),
    ]


def _method_json(fit: Fit, level: float) -> dict[str, Any]:
    terms = fit.summary(level).to_dict("index")
    for row, kind in zip(terms.values(), fit.intervals(level).kinds, strict=True):
        lost = np.isnan([row["lower"], row["upper"]]).any() and kind != NOT_PROFILED
        row["interval"] = f"{kind} (did not converge)" if lost else kind
        if np.isnan(row["estimate"]):
            row["estimate"] = "undetermined"
    return terms


def to_dict(comparison: Comparison) -> dict[str, Any]:
    """What `--json` prints."""
    schema = comparison.data.schema
    result: dict[str, Any] = {
        "formula": schema.encoder.text,
        "level": comparison.level,
        "data": {
            "rows_used": schema.rows.used,
            "rows_dropped": sum(schema.rows.dropped.values()),
            "dropped": schema.rows.dropped,
            "missing": schema.rows.missing,
            "event": schema.outcome.event,
            "classes": dict(zip(schema.outcome.classes, schema.rows.class_totals, strict=True)),
            "notes": schema.rows.notes,
        },
        "separation": {"kind": comparison.separation.kind, "terms": comparison.separation.terms},
        "priors": priors.priors_json(schema, comparison.level),
        "prior_conflicts": [statement.term for statement in comparison.conflicts],
        "methods": {
            method: _method_json(fit, comparison.level) for method, fit in comparison.fits.items()
        },
        "tests": {m: fit._tests for m, fit in comparison.fits.items() if fit._tests},
        "imputation": complete_cases.to_dict(comparison),
        "unavailable": comparison.unavailable,
        "overdispersion": comparison.overdispersion,
        "notes": [*conflict_sentences(comparison), *caveats(comparison)],
    }
    focus = comparison.focus
    if focus.exposure or focus.by or focus.units:
        table = comparison.paper_table
        result["odds_ratios"] = {"method": table.fit.method, "rows": table.table.reset_index()}
    if focus.exposure:
        result["risks"] = {
            contrast.label: found.rename_axis("quantity").reset_index()
            for contrast, (_, found) in comparison.risks.items()
        }
    if (fit := comparison.posterior) and (draws := fit._estimate.draws):
        run = draws.chains
        result["sampling"] = {
            "sampler": run.sampler,
            "chains": len(run.points),
            "draws": run.points.shape[1],
            "seed": draws.seed,
            "divergences": run.divergences,
            "estimate": "median" if draws.heavy_tailed else "mean",
            "sound": not draws.complaints,
            "verdict": fit.verdict,
            "set_aside": draws.attempts,
        }
    if comparison.ranking is not None:
        result["ranking"] = comparison.ranking.reset_index()
    if (tests := comparison.proportional_odds) is not None:
        result["proportional_odds"] = tests.to_dict()
    return json_ready(result | groups.to_dict(comparison))
