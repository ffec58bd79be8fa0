"""One self-contained HTML file."""

import base64
import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from matplotlib.figure import Figure

from bayes_logreg.analysis.checks import Checks
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.curves import predictors
from bayes_logreg.analysis.focus import Per
from bayes_logreg.analysis.rehearsal import Rehearsal
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.display import Block, Heading, templates
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import ALL, TITLES
from bayes_logreg.estimators.posterior import SamplingOptions
from bayes_logreg.files import PathLike, check_destination, replacing
from bayes_logreg.model import Model
from bayes_logreg.reporting import complete_cases, imputation, paper_table, plots, wording
from bayes_logreg.reporting.citations import references
from bayes_logreg.reporting.comparison import (
    caveats,
    conflict_sentences,
    estimate_blocks,
    posterior_blocks,
    prior_blocks,
    test_blocks,
)
from bayes_logreg.reporting.findings import findings
from bayes_logreg.reporting.methods import methods_paragraph
from bayes_logreg.reporting.sensitivity import headlines
from bayes_logreg.results.validation import Validation

MOST_CURVES = 4


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    images: list[tuple[str, str]] = field(default_factory=list)  # description, base64 PNG


def _image(description: str, figure: Figure) -> tuple[str, str]:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return description, base64.b64encode(buffer.getvalue()).decode()


def _untitled(blocks: list[Block]) -> list[Block]:
    return blocks[1:] if blocks and isinstance(blocks[0], Heading) else blocks


def _python_call(model: Model, keywords: dict[str, Any], results: Iterable[str]) -> str:
    options = "".join(f", {name}={value!r}" for name, value in keywords.items())
    options += "".join(f", {name}={name}" for name in results)
    write = f'blr.write_report(model, "report.html"{options})'
    return f"import bayes_logreg as blr\n\nmodel = {model.call}\n{write}"


def _results(comparison: Comparison) -> list[Section]:
    """The paper's table and the pictures that go with it."""
    if not comparison.data.schema.predictors:
        return []
    table, focus = comparison.paper_table, comparison.focus
    table = table if table.with_crude else replace(table, with_crude=True)
    pictures = [_image("Odds ratios by method", plots.forest(comparison))]
    curves = [e.variable for e in table.entries if e.kind == "curve" and not e.by]
    for name in curves[:MOST_CURVES]:
        by = focus.by if (name, focus.by) in focus.subgroups(comparison.data.schema) else None
        figure = plots.odds_ratio(comparison, name, by=by)
        pictures.append(_image(f"The odds ratio along {name}", figure))
    blocks = [
        *_untitled(paper_table.blocks(table)),
        *complete_cases.blocks(comparison),
        *test_blocks(comparison),
    ]
    return [Section(paper_table.title(table), blocks, pictures)]


def _performance(validation: Validation | None, rehearsal: Rehearsal | None) -> list[Section]:
    sections = []
    if validation:
        picture = _image("Calibration and net benefit", plots.validation(validation))
        title = f"Validation ({TITLES[validation.method]})"
        sections.append(Section(title, _untitled(validation.blocks()), [picture]))
    if rehearsal:
        picture = _image("Simulated estimates around the truth", plots.rehearsal(rehearsal))
        sections.append(Section("Rehearsal", _untitled(rehearsal.blocks()), [picture]))
    return sections


def _appendix(
    comparison: Comparison, sensitivity: Sensitivity | None, checks: Checks | str
) -> list[Section]:
    data, pictures = comparison.data, []
    with suppress(Unavailable):  # not every model has absolute risks
        if predictors(data):
            figure = plots.curves(comparison, comparison.focus.exposure)
            pictures.append(_image("Observed and predicted rates", figure))
    about = [*wording.data_sentences(data.schema), *comparison.separation.blocks()]
    sections = [
        Section("data", about, pictures),
        Section("coefficients", [*estimate_blocks(comparison), *prior_blocks(comparison)]),
    ]
    if (posterior := comparison.posterior) and sensitivity:
        pictures = [
            _image("Each prior against its posterior", plots.prior_posterior(posterior)),
            _image("Traces of the chains", plots.chains(posterior, most=4)),
        ]
        widening = _image("Estimates as the prior widens", plots.widening(sensitivity))
        sections.append(Section("prior sensitivity", _untitled(sensitivity.blocks()), [widening]))
        sections.append(Section("the posterior", posterior_blocks(comparison), pictures))
    title = f"checks ({TITLES[comparison.leading.method]})"
    if isinstance(checks, str):
        return [*sections, Section(title, [checks])]
    by_row = data.problem.family.by_row
    pictures = [_image("Calibration", plots.calibration(checks))] if by_row else []
    return [*sections, Section(title, _untitled(checks.blocks()), pictures)]


def write_report(
    model: Model,
    path: PathLike,
    *,
    methods: str | Iterable[str] = ALL,
    level: float = 0.95,
    exposure: str | None = None,
    by: str | None = None,
    per: Per = None,
    labels: Mapping[str, str] | None = None,
    validation: Validation | None = None,
    rehearsal: Rehearsal | None = None,
    command: str | None = None,
    **sampling: Unpack[SamplingOptions],
) -> None:
    """Write findings, the paper's table, plots, a methods paragraph and an appendix as HTML.

    The results of `validate` and `rehearse`, if given, each add a section.
    `command` is shown as the way to reproduce it; by default that is the Python call. Other
    keywords are those of `Model.compare`.
    """
    check_destination(path, [model.data.path])
    given = {"exposure": exposure, "by": by, "per": per, "labels": labels}
    keywords: dict[str, Any] = {name: value for name, value in given.items() if value}
    keywords |= {"level": level, **sampling}
    comparison = model.compare(methods, **keywords)
    summary = [*conflict_sentences(comparison), *findings(comparison), *caveats(comparison)]
    sensitivity = None
    if comparison.posterior:
        sensitivity = replace(model.sensitivity(level=level, **sampling), focus=comparison.focus)
        if comparison.leading is comparison.posterior:
            summary += headlines(sensitivity, comparison.tested)
    checks: Checks | str
    try:
        checks = model.check(comparison.leading.method, **sampling)
    except Unavailable as reason:
        checks = str(reason)
    else:
        summary += checks.predictive_sentences if checks.misfits else []

    summary += [validation.conclusion] if validation else []
    added = ["validation"] * bool(validation) + ["rehearsal"] * bool(rehearsal)
    paragraph, asked = methods_paragraph(comparison), [*comparison.fits, *comparison.unavailable]
    paragraph = " ".join(
        [paragraph, *imputation.methods_sentences(model.data.schema, comparison.fits)]
    )
    page = (
        templates()
        .get_template("report.html")
        .render(
            formula=model.data.schema.encoder.text,
            findings=summary,
            results=[*_results(comparison), *_performance(validation, rehearsal)],
            methods=paragraph,
            references=references(paragraph),
            appendix=_appendix(comparison, sensitivity, checks),
            command=command or _python_call(model, {"methods": asked, **keywords}, added),
        )
    )
    with replacing(path, [model.data.path]) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
