"""The paper's table as text, with its footnotes."""

from collections.abc import Iterator

import numpy as np

from bayes_logreg.analysis.paper_table import Entry, PaperTable, Ratio
from bayes_logreg.display import INDENT, Block, Grid, Heading, percent
from bayes_logreg.errors import listing, option
from bayes_logreg.estimators.methods import METHODS
from bayes_logreg.reporting import methods
from bayes_logreg.reporting import variables as words
from bayes_logreg.results.contrasts import Value, partners, value_text
from bayes_logreg.results.scenarios import levels_of


def title(table: PaperTable) -> str:
    return f"Odds ratios for {words.odds_of(table.fit.schema, table.focus)}"


def _counts(table: PaperTable, outcome: str | None, *conditions: tuple[str, Value]) -> str:
    counts, described = table.counts(*conditions), table.fit.schema.outcome
    total, event = f"{counts.sum():,.0f}", outcome or described.event
    return total if event is None else f"{counts[described.classes.index(event)]:,.0f}/{total}"


def _cell(ratio: Ratio) -> str:
    return words.with_interval(ratio) + "*" * ratio.from_prior


def _rows(table: PaperTable, entry: Entry) -> Iterator[list[str]]:
    """Name, counts, crude, adjusted, and p or a probability."""
    focus, name = table.focus, entry.variable
    test = table.test(name, *filter(None, [entry.by]))
    p, heading = words.p_value(test["p"]) if test else "", words.name_of(focus, name)
    heading += f" by {words.name_of(focus, entry.by)}" if entry.by else ""
    if entry.kind == "nuisance":
        count = "" if entry.by else f" ({len(levels_of(table.fit.schema, name) or ()):,} levels)"
        yield [heading + count, "", "", "not shown", p]
        return

    def row(label: str, k: int, counts: str) -> list[str]:
        ratio = entry.adjusted[k]
        chance = "" if np.isnan(ratio.positive) else words.chance(ratio.positive)
        return [label, counts, _cell(entry.crude[k]) if entry.crude else "", _cell(ratio), chance]

    def level_counts(value: Value | None, outcome: str | None) -> str:
        countable = entry.kind == "levels" and value is not None
        return _counts(table, outcome, (name, value or 0.0)) if countable else ""

    for outcome in dict.fromkeys(ratio.contrast.outcome for ratio in entry.adjusted):
        own = {k: r.contrast for k, r in enumerate(entry.adjusted) if r.contrast.outcome == outcome}
        (k, first), suffix = next(iter(own.items())), f" (class {outcome})" if outcome else ""
        if entry.by:
            alike = len({each._replace(by=None) for each in own.values()}) == 1
            what = words.compared(focus, first._replace(by=None, outcome=None))
            yield [(f"{what}, by {words.name_of(focus, entry.by)}" if alike else heading) + suffix,
                   "", "", "", p]  # fmt: skip
            countable = focus.kind(table.fit.schema, entry.by) in ("levels", "nuisance")
            for k, each in own.items():
                assert each.by is not None
                label = value_text(each.by[1])
                label += "" if alike else f": {each._replace(by=None, outcome=None).label}"
                yield row(INDENT + label, k, _counts(table, outcome, each.by) if countable else "")
        elif first.per:
            *cells, chance = row(words.step(focus, first) + suffix, k, _counts(table, outcome))
            yield [*cells, p or chance]
        else:
            yield [heading + suffix, "", "", "", p]
            reference = [INDENT + value_text(first.baseline), level_counts(first.baseline, outcome)]
            rows = {first.baseline: [*reference, "Reference" * bool(entry.crude), "Reference", ""]}
            for k, each in own.items():
                label = INDENT + value_text(each.comparison)
                rows[each.comparison] = row(label, k, level_counts(each.comparison, outcome))
            yield from (rows[x] for x in (sorted(rows) if entry.kind == "curve" else rows))  # type: ignore[type-var]
        p = ""


def grid(table: PaperTable) -> Grid:
    """Levels are indented under their variable."""
    fit, has_prior = table.fit, METHODS[table.fit.method].has_prior
    limits = f"OR ({percent(table.level)} {'CrI' if has_prior else 'CI'})"
    rows = [row for entry in table.entries for row in _rows(table, entry)]
    listed = {name for entry in table.entries if not entry.by for name in [entry.variable]}
    paired = {frozenset((e.variable, e.by)) for e in table.entries if e.by}
    for key, test in fit._tests.items():  # interactions that have no subgroups to show
        names = key.split(":")
        if len(names) > 1 and {*names} <= listed and frozenset(names) not in paired:
            label = " by ".join(words.name_of(table.focus, name) for name in names)
            rows.append([label, "", "", "", words.p_value(float(test["p"]))])
    counted = "Events/n" if any("/" in row[1] for row in rows) else "n"
    adjusted = len(fit.schema.predictors) > 1
    header = ["Variable", counted, f"Crude {limits}", "Adjusted " * adjusted + limits]
    header.append("P(OR>1)" if has_prior else "p")
    kept = [j for j in range(len(header)) if j != 2 or (table.with_crude and adjusted)]
    return Grid([header[j] for j in kept], [[row[j] for j in kept] for row in rows])


def _method_note(table: PaperTable) -> str:
    fit, method = table.fit, METHODS[table.fit.method]
    every = [ratio for entry in table.entries for ratio in (*entry.adjusted, *entry.crude)]
    kinds = " or ".join(dict.fromkeys(ratio.interval for ratio in every))
    said = f"OR: odds ratio, by {method.description}. "
    if method.has_prior:
        said += f"CrI: {kinds} credible interval. P(OR>1): the probability that it is above 1"
        return f"{said}{', adjusted' * (len(fit.schema.predictors) > 1)}."
    by_kind: dict[object, list[str]] = {}
    for name, test in fit._tests.items():
        by_kind.setdefault(test["test"], []).append(name)
    tests = "; ".join(
        f"{kind} test of {listing(names) if len(by_kind) > 1 else 'the whole variable'}"
        for kind, names in by_kind.items()
    )
    return f"{said}CI: {kinds} confidence interval." + f" p: {tests}, in the full model." * bool(
        tests
    )


def footnotes(table: PaperTable, in_full: bool = True) -> list[str]:
    """Without `in_full`, only what the rest of an output does not say."""
    fit, focus, entries = table.fit, table.focus, table.entries
    schema, said = fit.schema, [_method_note(table)]
    every = [ratio for entry in entries for ratio in (*entry.adjusted, *entry.crude)]

    def names(chosen: list[Entry]) -> str:
        return listing(words.name_of(focus, entry.variable) for entry in chosen)

    if len(schema.predictors) > 1:
        crude = " Crude: each variable alone, on the same rows." * table.with_crude
        said.append(f"Adjusted: for the model's other variables.{crude}")
    overall = [entry for entry in entries if entry.adjusted and not entry.by]
    if averaged := [entry for entry in overall if partners(schema, entry.variable)]:
        said.append(
            f"For {names(averaged)}, which the model lets interact, an overall odds ratio is "
            "averaged over the rows on the log scale."
            + " The p beside subgroups tests the interaction."
            * bool(fit._tests)
        )
    if curves := [entry for entry in overall if entry.kind == "curve"]:
        said.append(
            f"The curve in {names(curves)} is shown at its 10th, 25th, 75th and 90th centiles, "
            "where these differ, against the median."
        )
    if not np.isfinite([ratio.estimate for ratio in every]).all():
        said.append(
            "0, infinite, undetermined: the data are separated, so there is no finite estimate. "
            "A finite limit still holds."
        )
    if any(ratio.from_prior for ratio in every):
        said.append("* The rows cannot determine this odds ratio; it rests on the prior.")
    said += [f"No crude odds ratio for {names([e])}: {e.crude_failure}" for e in entries
             if e.crude_failure]  # fmt: skip
    if (left := len(schema.predictors) - (table.most or np.inf)) > 0:
        said.append(f"{left:,.0f} more variables are in {option('paper_table')}.")
    if in_full:
        said += methods.subject_specific(schema)
        said += [methods.prior_summary(schema)] * METHODS[fit.method].has_prior
        counted = " Counts are means over the imputations." * bool(schema.rows.imputations)
        said.append(methods.rows_sentence(schema) + counted)
        said += [fit.verdict] if fit._estimate.complaints else []
    return said


def blocks(table: PaperTable, in_full: bool = True) -> list[Block]:
    """The title, the table and its footnotes."""
    return [Heading(title(table)), grid(table), " ".join(footnotes(table, in_full))]
