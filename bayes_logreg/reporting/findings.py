"""What was found, in sentences.

Draws give numbers and never choose the words: only tests, which no seed changes, sort the
variables into clear and unclear.
"""

import numpy as np

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.paper_table import Entry, Ratio
from bayes_logreg.display import percent
from bayes_logreg.errors import listing
from bayes_logreg.estimators.methods import METHODS
from bayes_logreg.reporting import groups, methods
from bayes_logreg.reporting import variables as words
from bayes_logreg.reporting.shortlist import ranking_sentences
from bayes_logreg.results.contrasts import partners, value_text

MOST_FINDINGS = 10
MOST_CONTRASTS = 4  # of one variable, unless it is the exposure


def _ratio_sentence(comparison: Comparison, ratio: Ratio) -> str:
    said = f"{words.compared(comparison.focus, ratio.contrast)}: "
    interval = f"{percent(comparison.level)} interval "
    if np.isnan(ratio.estimate):
        return f"{said}the data do not determine the odds ratio."
    said += "no finite estimate; " * bool(np.isinf(ratio.estimate))
    said += f"odds ratio {words.with_interval(ratio, interval)}"
    if ratio.contrast.variable == comparison.focus.exposure and not ratio.contrast.by:
        said += f" for {words.odds_of(comparison.data.schema, comparison.focus)}"
    if not np.isnan(ratio.positive):
        said += f", above 1 with probability {words.chance(ratio.positive)}"
    return said + ", from the prior alone" * ratio.from_prior + "."


def _risk_sentence(comparison: Comparison, ratio: Ratio) -> str:
    if not (found := comparison.risks.get(ratio.contrast)):
        return ""
    (first, second), table = found
    said = []
    classes = [table.iloc[start : start + 4] for start in range(0, len(table), 4)]
    for label, part in zip(
        comparison.data.schema.outcome.classes[::-1], classes[::-1], strict=False
    ):
        if ratio.contrast.outcome in (None, label):
            before, after, difference, _ = (100 * part[["estimate", "lower", "upper"]]).to_numpy()
            at = f" at {value_text(second)} and {value_text(first)}" * bool(ratio.contrast.per)
            of = f" for {comparison.data.schema.outcome.name} = {label}:" * (len(classes) > 1)
            said.append(
                " Risk difference{} {:+.1f} percentage points ({:+.1f} to {:+.1f}): ".format(
                    of, *difference
                )
                + f"average risks of {after[0]:.1f}% and {before[0]:.1f}%{at}."
            )
    return "".join(reversed(said))


def _ends(entry: Entry) -> list[Ratio]:
    """Of a curve, only the farthest points."""
    if entry.kind != "curve" or entry.by:
        return entry.adjusted
    values = entry.adjusted[0].contrast.comparison, entry.adjusted[-1].contrast.comparison
    return [ratio for ratio in entry.adjusted if ratio.contrast.comparison in values]


def exposure_sentences(comparison: Comparison) -> list[str]:
    """The exposure's odds ratios and risk differences: overall, then in subgroups."""
    focus, schema, said = comparison.focus, comparison.data.schema, []
    for entry in comparison.paper_table.entries:
        asked = entry.by == focus.by and focus.by and not focus.exposure
        if entry.variable == focus.exposure or asked:
            shown = _ends(entry)[: None if entry.by == focus.by else 2 * MOST_FINDINGS]
            said += [_ratio_sentence(comparison, r) + _risk_sentence(comparison, r) for r in shown]
    if focus.exposure and focus.by and focus.by not in partners(schema, focus.exposure):
        said.append(
            f"The formula has no interaction of {focus.exposure} with {focus.by}, so it does not "
            "ask whether the odds ratio differs between these subgroups."
        )
    return said


def _variable_sentences(comparison: Comparison) -> list[str]:
    """A line or two for each variable, if no exposure was named."""
    entries = [entry for entry in comparison.paper_table.entries if not entry.by]
    brief = [e for e in entries if 0 < len(_ends(e)) <= MOST_CONTRASTS][:MOST_FINDINGS]
    said = [_ratio_sentence(comparison, ratio) for entry in brief for ratio in _ends(entry)]
    shown = {entry.variable for entry in brief}
    if rest := [name for name in comparison.data.schema.predictors if name not in shown]:
        said.append(
            f"The model also has {listing(words.name_of(comparison.focus, n) for n in rest)}."
        )
    return said


def test_sentences(comparison: Comparison) -> list[str]:
    """Which variables the tests find; with an exposure, only it and its interactions."""
    if not (fit := comparison.tested):
        return []
    focus, clear, unclear = comparison.focus, list[str](), list[str]()
    for key, test in fit._tests.items():
        names = [key] if key in fit.schema.variables else key.split(":")
        if focus.exposure in (None, *names) and not np.isnan(test["p"]):
            name = " with ".join(words.name_of(focus, name) for name in names)
            name = f"the interaction of {name}" if len(names) > 1 else name
            p = float(test["p"])
            (clear if p < 1 - comparison.level else unclear).append(f"{name} ({words.p_clause(p)})")
    found = [f"evidence for {listing(clear, MOST_FINDINGS)}"] if clear else []
    found += [f"no clear evidence for {listing(unclear, MOST_FINDINGS)}"] if unclear else []
    caution = " That does not show that there is no effect." * bool(unclear)
    method = METHODS[fit.method].description + ", with no prior," * comparison.uses_priors
    return [f"Tests by {method} find {'; they find '.join(found)}.{caution}"] * bool(found)


def findings(comparison: Comparison, each_variable: bool = True) -> list[str]:
    """The answer first, then what it rests on. `each_variable` repeats the table in words."""
    fit, focus, schema = comparison.leading, comparison.focus, comparison.data.schema
    posterior = comparison.posterior
    said = [posterior.verdict] if posterior and posterior._estimate.complaints else []
    if not schema.predictors:
        said.append("The model has no slopes, so there are no odds ratios to report.")
    else:
        answer, tests = exposure_sentences(comparison), test_sentences(comparison)
        answer += ranking_sentences(comparison.ranking, focus)
        if focus.exposure:
            said += [*answer, *tests]
        else:
            said += [*answer, *tests, *(_variable_sentences(comparison) if each_variable else [])]
        others = [words.name_of(focus, n) for n in schema.predictors if n != focus.exposure]
        held = f", adjusted for {listing(others)}" if focus.exposure and others else ""
        held = held or ", each adjusted for the other variables" * (len(others) > 1)
        said.append(
            f"Odds ratios are for {words.odds_of(schema, focus)}{held}. They rest on "
            f"{METHODS[fit.method].description}."
        )
        if each_variable and any(len(term) > 1 for term in schema.encoder.formula.terms):
            said.append("With an interaction, an overall odds ratio is an average over the rows.")
        said += methods.subject_specific(schema)
    said += groups.spread_sentences(fit, comparison.level)
    if schema.rows.dropped or schema.rows.imputations:
        lost = bool(schema.rows.missing) and not schema.rows.imputations
        caution = " If rows with gaps differ from the others, the results may be biased."
        said.append(methods.rows_sentence(schema) + caution * lost)
    if comparison.separation.kind != "none":
        said.append(comparison.separation.sentence)
    return said
