"""One fit, in words."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from bayes_logreg.analysis.focus import Focus
from bayes_logreg.analysis.shortlist import ranking, shortlisted, unlisted_terms
from bayes_logreg.design.schema import LEARNED_SCALE
from bayes_logreg.display import Block, Grid, Heading, number, percent, span
from bayes_logreg.errors import listing, plural
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting import imputation, wording
from bayes_logreg.reporting.shortlist import ranking_blocks
from bayes_logreg.results.fit import Fit


def interval_label(names: Sequence[str], kinds: list[str], level: float) -> str:
    """'95% profile', or which rows are of which kind."""
    if len(set(kinds)) < 2:
        return " ".join([percent(level), *kinds[:1]])
    terms: dict[str, list[str]] = {kind: [] for kind, _ in Counter(kinds).most_common()}
    for name, kind in zip(names, kinds, strict=True):
        terms[kind].append(name)
    usual, *others = terms
    exceptions = "; ".join(f"{kind} for {listing(terms[kind], 4)}" for kind in others)
    return f"{percent(level)} {usual} ({exceptions})"


def sampling_verdict(estimate: Draws) -> str:
    """One line on whether the draws can be trusted."""
    run, found = estimate.chains, estimate.diagnostics
    (chains, draws, _), glides = run.points.shape, "diverging" in run.stats
    how = f"{wording.SAMPLER_NAMES[run.sampler]}, {plural(chains, 'chain')} x {draws:,} draws"
    if estimate.attempts:
        how += f", after {plural(len(estimate.attempts), 'poorer run')}"
    if estimate.complaints:
        remedy = "try tighter priors or more draws" if glides else "use the hmc sampler"
        return (
            f"Sampling is POOR ({how}): {listing(estimate.complaints)}. Do not rely on the "
            f"posterior; {remedy}."
        )
    ess = min(found["ess_bulk"].min(), found["ess_tail"].min())
    own = "no divergences" if glides else f"{run.stats['accepted'].mean():.0%} accepted"
    return (
        f"Sampling is sound ({how}): R-hat at most {found['r_hat'].max():.3f}, ESS at "
        f"least {ess:,.0f}, {own}."
    )


def notes(fit: Fit) -> tuple[str, ...]:
    """Anything unusual about the estimate."""
    said, details = [], fit._estimate.details
    if details.get("heavy_tailed"):
        said.append(
            "The posterior is summarised by its median and scaled MAD, because with so "
            "heavy-tailed a prior its mean or SD may not exist on these data."
        )
    if fit.schema.joint_prior.local_scales:
        said.append(f"{LEARNED_SCALE} has no mean or SD, so its median and scaled MAD are given.")
    if (maxima := details.get("optima", 1)) > 1:
        row = fit._deciding_row
        said.append(
            f"Firth's objective has {maxima} maxima or more here; the highest found is reported."
            + f" Row {row} alone decides between them, so check that row." * (row is not None)
        )
    if scale := details.get("learned_scale"):
        said.append(f"MAP holds the learned scale at its most probable value, {scale:.3g}.")
    if loose := list(compress(fit.schema.terms, fit._from_prior & fit.schema.slopes)):
        said.append(f"The rows cannot determine {listing(loose)}; the prior does.")
    return (*said, *imputation.notes(fit))


def blocks(fit: Fit) -> list[Block]:
    """The fit as headings, sentences and tables."""
    focus = shortlisted(Focus(), fit)
    left = unlisted_terms(focus, fit.schema)
    rows = [
        [
            str(term),
            number(row.estimate, absent="undetermined"),
            number(row.se),
            span(row.lower, row.upper, 4),
        ]
        for term, row in fit.summary().drop(left).iterrows()
    ]
    draws, separation = fit._estimate.draws, fit._estimate.infinite
    return [
        Heading(f"{TITLES[fit.method]}: {fit.schema.encoder.text}"),
        *wording.data_sentences(fit.schema),
        *ranking_blocks(ranking(fit), focus),
        Grid(["term", "estimate", "se", fit.interval_label()], rows),
        *([f"{len(left):,} smaller ones are in summary()."] if left else []),
        *([sampling_verdict(draws)] if draws else []),
        *([wording.separation_sentence(separation, fit.schema)] if separation else []),
        *fit.notes,
        *imputation.fit_sentences(fit),
    ]
