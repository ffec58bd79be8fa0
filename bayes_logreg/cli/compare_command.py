"""`compare`: fit, print, and write the files asked for."""

import json
import os
import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from bayes_logreg import progress
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.cli import performance
from bayes_logreg.cli.lesson import FORMULA, lesson
from bayes_logreg.design.options import Options
from bayes_logreg.display import as_text
from bayes_logreg.errors import InputError, check_probability, option
from bayes_logreg.estimators.methods import Sampling, check_methods
from bayes_logreg.files import check_destination, check_extension
from bayes_logreg.model import Model
from bayes_logreg.reading.examples import study_hours
from bayes_logreg.reporting import export
from bayes_logreg.storage.saving import save

SAMPLING_OPTIONS = ("sampler", "draws", "chains", "seed")


def _check_outputs(options: Namespace) -> None:
    """Find out before the work, not after it, that a file cannot be written."""
    tables, figures = (options.table, options.paper_table), (options.plot, options.groups_plot)
    paths = [p for p in (*tables, *figures, options.report, options.save) if p is not None]
    source = (
        "/dev/stdin" if options.data == "-" else options.data and os.path.expanduser(options.data)
    )
    new_rows = os.path.expanduser(options.validate) if isinstance(options.validate, str) else None
    if len({check_destination(path, [source, new_rows]) for path in paths}) < len(paths):
        raise InputError("Two outputs have the same file name; give each its own.")
    for table in filter(None, tables):
        check_extension(table, export.TABLE_FORMATS)
    for figure in filter(None, figures):
        check_extension(figure, export.FIGURE_FORMATS)
    if options.save_data and not options.save:
        raise InputError("--save-data needs a file; give --save FILE.nc as well.")


def _build_model(options: Namespace) -> Model:
    keywords = {f.name: getattr(options, f.name) for f in fields(Options) if f.name in options}
    if options.impute:
        keywords["impute_seed"] = options.seed
    if options.data is None:
        return Model(FORMULA, study_hours(), priors=options.prior, **keywords)
    if options.formula is None:
        raise InputError(
            "Give a data file and then a formula, such as: data.csv 'outcome ~ age + dose'."
        )
    if "~" in options.data and "~" not in options.formula and Path(options.formula).suffix:
        raise InputError("The data file comes first and the formula second; swap them.")
    with progress.task("Reading the data"):
        return Model(options.formula, options.data, priors=options.prior, **keywords)


def _by_name(flag: str, pairs: list[str] | None, model: Model) -> dict[str, str]:
    """From NAME=VALUE. Either may itself hold an equals sign."""
    found, names = {}, [*model.data.schema.variables, model.data.schema.outcome.name]
    for pair in pairs or ():
        name = next((n for n in names if pair.startswith(f"{n}=")), pair.partition("=")[0])
        if not (value := pair[len(name) + 1 :].strip()):
            raise InputError(f"Give {flag} as NAME=VALUE, not {pair!r}.")
        found[name.strip()] = value
    return found


def _write_plot(comparison: Comparison, path: str) -> None:
    from bayes_logreg.reporting import plots

    export.write_figure(plots.overview(comparison), path)


def _write_groups_plot(comparison: Comparison, path: str) -> None:
    from bayes_logreg.reporting import plots

    export.write_figure(plots.groups(comparison, level=comparison.level), path)


def _write_report(model: Model, path: str, arguments: list[str], **keywords: Any) -> None:
    from bayes_logreg.reporting.report import write_report

    command = f"python -m bayes_logreg.compare {shlex.join(arguments[1:])}"
    with progress.task("Writing the report"):
        write_report(model, path, command=command, **keywords)


def _text_then_failures(text: str, failures: list[str]) -> Iterator[str]:
    yield f"{text}\n"
    if failures:
        raise InputError(" ".join(failures))


def run(options: Namespace, arguments: list[str]) -> Iterator[str]:
    """The text to print. A step that fails after the fit is reported last, and stops no other."""
    methods = check_methods(options.methods)
    sampling = {name: getattr(options, name) for name in SAMPLING_OPTIONS}
    Sampling(**sampling)
    check_probability("level", options.level)
    _check_outputs(options)
    performance.check_options(options)

    model = _build_model(options)
    if (options.groups or options.groups_plot) and not model.data.schema.groups:
        raise InputError("--groups needs groups to list; add (1 | column) to the formula.")
    asked = {"level": options.level, **sampling}
    focus: dict[str, Any] = {
        "exposure": options.exposure,
        "by": options.by,
        "per": _by_name("--per", options.per, model),
        "labels": _by_name("--label", options.label, model),
    }
    with progress.task("Fitting"):
        comparison = model.compare(methods, groups=options.groups, **focus, **asked)
    extras: dict[str, Any] = {}
    steps: dict[str, Callable[[], Any]] = {
        "steadiness": lambda: model.steadiness(methods, **asked),
        "sensitivity": lambda: replace(model.sensitivity(**asked), focus=comparison.focus),
        "checks": lambda: model.check(methods[-1], **sampling),
        "validate": lambda: performance.validate(model, methods[-1], options, asked),
        "rehearse": lambda: performance.rehearse(model, options, asked),
        "save": lambda: save(comparison[methods[-1]], options.save, include_data=options.save_data),
        "table": lambda: export.write_table(comparison, options.table),
        "paper_table": lambda: export.write_table(
            model.paper_table(methods[-1], **focus, **asked), options.paper_table
        ),
        "plot": lambda: _write_plot(comparison, options.plot),
        "groups_plot": lambda: _write_groups_plot(comparison, options.groups_plot),
        "report": lambda: _write_report(
            model,
            options.report,
            arguments,
            validation=extras.get("validate"),
            rehearsal=extras.get("rehearse"),
            methods=methods,
            **focus,
            **asked,
        ),
    }
    failures = []
    for name, step in steps.items():
        try:
            with progress.task(option(name)):
                if getattr(options, name) and (extra := step()):
                    extras[name] = extra
        except InputError as error:
            failures.append(f"{option(name)} failed: {error}")

    if options.json:
        with progress.task("Writing up"):
            result = comparison.to_dict() | {name: each.to_dict() for name, each in extras.items()}
        return _text_then_failures(json.dumps(result, indent=1, allow_nan=False), failures)
    as_taught = (
        options.data is None
        and not any(focus.values())
        and len(methods) == 4
        and model.call == Model(FORMULA, study_hours()).call
    )
    with progress.task("Writing up"):
        blocks = lesson(model, comparison) if as_taught else comparison.blocks()
        blocks += [block for extra in extras.values() for block in extra.blocks()]
    return _text_then_failures(as_text(blocks), failures)
