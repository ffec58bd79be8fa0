"""The analysis as a paper's methods section would describe it."""

import platform
from importlib.metadata import version

from bayes_logreg import __version__
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import percent
from bayes_logreg.errors import listing, plural
from bayes_logreg.estimators.methods import METHODS, TITLES
from bayes_logreg.families import find_family
from bayes_logreg.priors.normal import DEFAULT
from bayes_logreg.reporting import wording
from bayes_logreg.reporting.groups import has_slopes
from bayes_logreg.reporting.priors import prior_sentence, spread_priors
from bayes_logreg.results.fit import Fit

SOURCES = {
    "firth": " (Firth, 1993; Heinze and Schemper, 2002)",
    "hmc": " (Neal, 2011)",
    "nuts": " (Hoffman and Gelman, 2014)",
    "independence": " (Tierney, 1994)",
}
LIBRARIES = {"hmc": ["PyMC"], "nuts": ["PyMC", "nutpie"], "independence": []}


def rows_sentence(schema: Schema) -> str:
    """How many rows were used, and how many lost."""
    rows = schema.rows
    cells = listing(f"{name} in {plural(count, 'row')}" for name, count in rows.imputed.items())
    imputed = (
        f" Missing values ({cells}) were imputed {rows.imputations} times"
        f"{'' if rows.imputed_elsewhere else ' by chained equations'}, and the results pooled."
    ) * bool(rows.imputations)
    if not (lost := sum(rows.dropped.values())):
        return f"All {plural(rows.used, 'row')} were used." + (imputed or " None lacked a value.")
    reasons = listing(f"{count:,} with {reason}" for reason, count in rows.dropped.items())
    if sum(rows.missing.values()) > lost and not imputed:
        reasons += f": {listing(f'{name} in {n:,}' for name, n in rows.missing.items())}"
    return (
        f"{lost:,} of {plural(rows.used + lost, 'row')} ({100 * lost / (rows.used + lost):.3g}%) "
        f"{'was' if lost == 1 else 'were'} left out ({reasons}), leaving {rows.used:,}"
        + (" for a complete-case analysis." if rows.missing and not imputed else f".{imputed}")
    )


def subject_specific(schema: Schema) -> list[str]:
    """What an odds ratio means when there are groups."""
    if not schema.groups:
        return []
    return [
        f"The odds ratios are subject-specific: they compare rows within the same "
        f"{listing(schema.groups)}. Those for the whole population "
        + ("may differ." if has_slopes(schema) else "lie nearer to 1.")
    ]


def prior_summary(schema: Schema) -> str:
    """The default prior in a sentence, and any other in full."""
    joint = schema.joint_prior
    if any(statement.prior != DEFAULT for statement in joint.statements):
        return prior_sentence(schema)
    baseline = "each cut" if find_family(schema.outcome.family).ordered else "the mean log odds"
    baseline = "" if schema.encoder.formula.strata else f"{baseline}, and for "
    shaped = any(each.crossed or each.meaning == "bends" for each in joint.statements)
    return (
        "The priors were weakly informative, scaled as in Gelman et al., 2008: Normal(0, 2.5) for "
        f"{baseline}the log odds ratio between two levels or over two standard deviations of a "
        "number"
        + ", with curves and interactions scaled to match" * shaped
        + "".join(f"; {used.prior} for {used.term}" for used in spread_priors(schema))
        + "."
    )


def _sampling_sentence(fit: Fit) -> str:
    estimate = fit.require_posterior("A methods paragraph")
    run, found = estimate.chains, estimate.diagnostics
    own = plural(run.divergences, "divergent transition")
    if "diverging" not in run.stats:
        own = f"an acceptance rate of {run.stats['accepted'].mean():.0%}"
    return (
        f"The posterior was sampled by {wording.SAMPLER_NAMES[run.sampler]}"
        f"{SOURCES.get(run.sampler, '')} in {plural(len(run.points), 'chain')} of "
        f"{run.points.shape[1]:,} draws with seed {estimate.seed}, and log odds ratios were "
        f"summarised by their {'median' if estimate.heavy_tailed else 'mean'}. The largest R-hat "
        f"(Vehtari et al., 2021) was {found['r_hat'].max():.3f} and the smallest bulk and tail "
        f"effective sample sizes were {found['ess_bulk'].min():,.0f} and "
        f"{found['ess_tail'].min():,.0f}, with {own}"
        f"{'; these diagnostics are inadequate' if estimate.complaints else ''}."
    )


def _method_phrase(fit: Fit, level: float) -> str:
    method = METHODS[fit.method]
    kinds = " or ".join(dict.fromkeys(fit.intervals(level).kinds))
    kind = "credible" if method.has_prior else "confidence"
    source = SOURCES.get(fit.method, "")
    return f"{method.description}{source}, with {percent(level)} {kinds} {kind} intervals"


def _model_sentence(comparison: Comparison) -> str:
    schema, focus = comparison.data.schema, comparison.focus
    outcome = schema.outcome
    what = str(focus.labels.get(outcome.name, outcome.name))
    what += f" = {outcome.event}" if outcome.event and not schema.rows.binomials else ""
    names = listing((focus.labels.get(n, n) for n in focus.variables(schema)), 20)
    return (
        f"We modelled {what} by {comparison.data.problem.family.title} regression"
        + (f" on {names}" if names else "")
        + (f", with Normal random effects for {listing(schema.groups)}" if schema.groups else "")
        + (f", with the offset {schema.offset.strip('`')}" if schema.offset else "")
        + f" (formula: {schema.encoder.text})."
    )


def methods_paragraph(comparison: Comparison) -> str:
    """Model, missing data, estimation, intervals, tests, priors and software."""
    schema, leading, level = comparison.data.schema, comparison.leading, comparison.level
    separation = "no" if comparison.separation.kind == "none" else comparison.separation.kind
    said = [
        _model_sentence(comparison),
        rows_sentence(schema),
        f"An exact check found {separation} separation (Albert and Anderson, 1984).",
        f"We report odds ratios from {_method_phrase(leading, level)}.",
    ]
    if comparison.uses_priors:
        said.append(prior_summary(schema))
    libraries = ["SciPy"]
    if posterior := comparison.posterior:
        said.append(_sampling_sentence(posterior))
        libraries += [*LIBRARIES[posterior.require_posterior("A sampler").chains.sampler], "ArviZ"]
    if others := [fit for fit in comparison.fits.values() if fit is not leading]:
        phrases = "; ".join(_method_phrase(fit, level) for fit in others)
        said.append(f"For comparison we also used {phrases}.")
    if tested := comparison.tested:
        kinds = " or ".join(dict.fromkeys(str(test["test"]) for test in tested._tests.values()))
        said.append(
            f"Each variable was tested as a whole by a {kinds} test under "
            f"{METHODS[tested.method].description}, after all terms that do not contain it, with "
            "no correction for multiple tests."
        )
    if comparison.focus.exposure and comparison.risks:
        said.append("Risks were standardised: predicted for every row at each value, and averaged.")
    if comparison.unavailable:
        said.append(f"{listing(TITLES[m] for m in comparison.unavailable)} could not be applied.")
    software = [
        f"Python {platform.python_version()}",
        *(f"{name} {version(name)}" for name in libraries),
    ]
    return " ".join([*said, f"We used bayes_logreg {__version__} with {listing(software)}."])
