"""One self-contained HTML file."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Unpack

from matplotlib.figure import Figure

from bayes_logreg.analysis.curves import predictors
from bayes_logreg.display import Block, Heading, templates
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import ALL, TITLES
from bayes_logreg.estimators.posterior import SamplingOptions
from bayes_logreg.files import PathLike, check_destination, replacing
from bayes_logreg.model import Model
from bayes_logreg.reporting import plots, wording
from bayes_logreg.reporting.comparison import (
    caveats,
    estimate_blocks,
    posterior_blocks,
    prior_blocks,
)
from bayes_logreg.reporting.findings import findings, leading_fit, methods_paragraph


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


def _python_call(model: Model, keywords: dict[str, Any]) -> str:
    options = "".join(f", {name}={value!r}" for name, value in keywords.items())
    write = f'blr.write_report(model, "report.html"{options})'
    return f"import bayes_logreg as blr\n\nmodel = {model.call}\n{write}"


def write_report(
    model: Model,
    path: PathLike,
    *,
    methods: str | Iterable[str] = ALL,
    level: float = 0.95,
    command: str | None = None,
    **sampling: Unpack[SamplingOptions],
) -> None:
    """Write findings, tables, plots, checks and a methods paragraph as one HTML file.

    `command` is shown as the way to reproduce it; by default that is the Python call. Other
    keywords are the sampling options of `Model.fit`.
    """
    check_destination(path, [model.data.path])
    comparison = model.compare(methods, level=level, **sampling)
    leading, posterior = leading_fit(comparison), comparison.posterior
    sensitivity = model.sensitivity(level=level, **sampling) if posterior else None
    summary = findings(comparison, sensitivity)

    pictures = [_image("Odds ratios by method", plots.forest(comparison))]
    if predictors(model.data):
        pictures.append(_image("The data and the fitted curves", plots.curves(comparison)))
    sections = [
        Section("Data", wording.data_sentences(model.data.schema)),
        Section("Separation", comparison.separation.blocks()),
        Section(
            "Results",
            [*estimate_blocks(comparison), *caveats(comparison), *prior_blocks(comparison)],
            pictures,
        ),
    ]
    if posterior and sensitivity:
        pictures = [
            _image("Each prior against its posterior", plots.prior_posterior(posterior)),
            _image("Traces of the chains", plots.chains(posterior, most=4)),
        ]
        widening = _image("Estimates as the prior widens", plots.widening(sensitivity))
        sections.append(Section("The posterior", posterior_blocks(comparison), pictures))
        sections.append(Section("Prior sensitivity", _untitled(sensitivity.blocks()), [widening]))
    title = f"Checks ({TITLES[leading.method]})"
    try:
        checks = model.check(leading.method, **sampling)
    except Unavailable as reason:
        sections.append(Section(title, [str(reason)]))
    else:
        sections.append(
            Section(
                title,
                _untitled(checks.blocks()),
                [_image("Calibration", plots.calibration(checks))],
            )
        )
        summary += [checks.conclusion, *checks.predictive_sentences]

    asked = [*comparison.fits, *comparison.unavailable]
    page = (
        templates()
        .get_template("report.html")
        .render(
            formula=model.data.schema.encoder.text,
            findings=summary,
            sections=sections,
            methods=methods_paragraph(comparison),
            command=command or _python_call(model, {"methods": asked, "level": level, **sampling}),
        )
    )
    with replacing(path, [model.data.path]) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")
