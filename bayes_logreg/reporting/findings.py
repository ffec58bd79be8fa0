"""The report's prose: what was found, and a methods paragraph. Each clause depends on results."""

import platform
from importlib.metadata import version

import numpy as np

from bayes_logreg import __version__
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.display import number, percent
from bayes_logreg.errors import listing, plural
from bayes_logreg.estimators.methods import METHODS, TITLES
from bayes_logreg.reporting import wording
from bayes_logreg.reporting.comparison import caveats, conflict_sentences
from bayes_logreg.reporting.priors import prior_sentence
from bayes_logreg.results.fit import Fit

MOST_FINDINGS = 10
PRIOR_FINDINGS = {
    "prior decides": "the answer depends on the prior",
    "direction holds": "the size of the effect depends on the prior",
    "borderline": "the interval ends so near an odds ratio of 1 that the finding is borderline",
}


def leading_fit(comparison: Comparison) -> Fit:
    """The fit that the findings rest on: the posterior, unless its sampling failed."""
    fits = [
        comparison.fits[m] for m in ("posterior", "firth", "map", "mle") if m in comparison.fits
    ]
    sound = [fit for fit in fits if not fit._estimate.complaints]
    return (sound or fits)[0]


def _effect_sentences(fit: Fit, level: float) -> list[str]:
    schema = fit.schema
    table = fit.summary(level).loc[schema.slope_terms]
    outcome = schema.outcome
    event = outcome.name if schema.rows.binomials else f"{outcome.name} = {outcome.event}"
    odds = (
        f"odds of {event}"
        if outcome.event is not None
        else f"odds of its class against {outcome.classes[0]}"
    )
    unknown = table[["estimate", "lower", "upper"]].isna().any(axis="columns")
    clear = ((table["lower"] > 0) | (table["upper"] < 0)) & ~unknown
    said = []
    for term, row in table[clear].head(MOST_FINDINGS).iterrows():
        size = (
            "no finite estimate"
            if np.isinf(row.estimate)
            else f"odds ratio {wording.ratio(row.estimate)}"
        )
        said.append(
            f"{term} goes with {'higher' if row.lower > 0 else 'lower'} {odds}: {size} "
            f"({percent(level)} interval {wording.ratio_span(row.lower, row.upper)})."
        )
    if clear.sum() > MOST_FINDINGS:
        said.append(f"The tables give {clear.sum() - MOST_FINDINGS} more with a clear direction.")
    if len(unclear := table.index[~clear & ~unknown]):
        said.append(
            f"The data do not settle the direction of {listing(unclear)}: the {percent(level)} "
            "interval includes an odds ratio of 1. That does not show that there is no effect."
        )
    if unknown.any():
        said.append(
            "This method gives no usable estimate and interval for "
            f"{listing(table.index[unknown])}."
        )
    if any(len(term) > 1 for term in schema.encoder.formula.terms):
        said.append(
            "With an interaction, a term's own odds ratio holds where the others in it are "
            "zero or at their reference."
        )
    return said


def findings(comparison: Comparison, sensitivity: Sensitivity | None) -> list[str]:
    """What a co-author should know first."""
    fit, level, said = leading_fit(comparison), comparison.level, conflict_sentences(comparison)
    posterior = comparison.posterior
    if posterior and posterior.require_posterior("A verdict").complaints:
        said.append(posterior.verdict)
    if fit.schema.slope_terms:
        said.append(
            f"These findings rest on {METHODS[fit.method].description}. Odds ratios are per unit "
            "or against "
            "the reference level, with any other terms held fixed; they show association, "
            "not cause."
        )
        said += _effect_sentences(fit, level)
    else:
        said.append("The model has no slopes, so there are no odds ratios to report.")
    if fit._estimate.draws:
        for name, spread in zip(fit.schema.groups, fit.schema.spreads, strict=False):
            row = fit.summary(level).loc[spread]
            said.append(
                f"Intercepts vary over {name} with an SD of {number(row.estimate, 2)} in log odds "
                f"({percent(level)} interval {number(row.lower, 2)} to {number(row.upper, 2)})."
            )
    if comparison.separation.kind != "none":
        said.append(comparison.separation.sentence)
    if sensitivity and fit._estimate.draws:
        verdicts = sensitivity.conclusions["verdict"]
        for verdict, finding in PRIOR_FINDINGS.items():
            if (verdicts == verdict).any():
                said.append(f"For {listing(verdicts.index[verdicts == verdict])}, {finding}.")
        if len(verdicts) and verdicts.isin(["holds", "unclear throughout"]).all():
            said.append("No finding changes when the slopes' priors are made 16 times wider.")
    return [*said, *caveats(comparison)]


def _sampling_sentence(fit: Fit) -> str:
    estimate = fit.require_posterior("A methods paragraph")
    run, found = estimate.chains, estimate.diagnostics
    own = plural(run.divergences, "divergent transition")
    if run.sampler != "nuts":
        own = f"an acceptance rate of {run.stats['accepted'].mean():.0%}"
    return (
        f"The posterior was sampled by {wording.SAMPLER_NAMES[run.sampler]} "
        f"({plural(len(run.points), 'chain')} of "
        f"{run.points.shape[1]:,} draws, seed {estimate.seed}) and summarised by its "
        f"{'median' if estimate.heavy_tailed else 'mean'}. The largest R-hat was "
        f"{found['r_hat'].max():.3f} "
        "and the smallest bulk and tail effective sample sizes were "
        f"{found['ess_bulk'].min():,.0f} and "
        f"{found['ess_tail'].min():,.0f}, with {own}"
        f"{'; these diagnostics are inadequate' if estimate.complaints else ''}."
    )


def methods_paragraph(comparison: Comparison) -> str:
    """The analysis as a paper would describe it."""
    schema, fits = comparison.data.schema, comparison.fits
    kind = comparison.data.problem.family.title
    dropped = sum(schema.rows.dropped.values())
    how = (
        f"{METHODS[fit.method].description} ({fit.interval_label(comparison.level)} intervals)"
        for m, fit in fits.items()
    )
    separation = "no" if comparison.separation.kind == "none" else comparison.separation.kind
    said = [
        f"We fitted the {kind} regression {schema.encoder.text} to "
        f"{plural(schema.rows.used, 'row')}"
        + (f", after excluding {dropped:,} ({listing(schema.rows.dropped)})" if dropped else "")
        + (f", with the offset {schema.offset.strip('`')}" if schema.offset else "")
        + f", by {listing(how)}.",
        f"An exact check found {separation} separation.",
    ]
    if comparison.unavailable:
        said.append(f"{listing(TITLES[m] for m in comparison.unavailable)} could not be applied.")
    if comparison.uses_priors:
        said.append(prior_sentence(schema))
    libraries = ["SciPy"]
    if posterior := comparison.posterior:
        said.append(_sampling_sentence(posterior))
        is_nuts = posterior.require_posterior("A sampler").chains.sampler == "nuts"
        libraries += [*(["PyMC", "nutpie"] if is_nuts else []), "ArviZ"]
    software = [
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in libraries),
    ]
    return " ".join([*said, f"We used bayes_logreg {__version__} with {listing(software)}."])
