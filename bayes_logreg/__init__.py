"""Logistic regression for small, sparse or separated data.

    import bayes_logreg as blr
    blr.Model("passed ~ hours", blr.study_hours()).compare()

Names are imported on first use, so that `--help` does not wait for NumPy.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.version_info < (3, 12):  # noqa: UP036
    raise ImportError("bayes_logreg needs Python 3.12 or newer, as PyMC 6 does.")

if TYPE_CHECKING:
    from bayes_logreg.core.distributions import (
        Exponential,
        Flat,
        HalfNormal,
        HalfStudentT,
        LearnedScale,
        Normal,
        StudentT,
    )
    from bayes_logreg.core.likelihood import logit, sigmoid
    from bayes_logreg.errors import InputError, Unavailable
    from bayes_logreg.model import Model, compare_formulas
    from bayes_logreg.reading.examples import study_hours
    from bayes_logreg.reporting import plots
    from bayes_logreg.reporting.export import write_table
    from bayes_logreg.reporting.report import write_report
    from bayes_logreg.results.fit import Fit
    from bayes_logreg.storage.saving import load, save

__version__ = "0.2.0"
__all__ = [
    "Exponential", "Fit", "Flat", "HalfNormal", "HalfStudentT", "InputError", "LearnedScale",
    "Model", "Normal", "StudentT", "Unavailable", "compare_formulas", "load", "logit", "plots",
    "save", "sigmoid", "study_hours", "write_report", "write_table",
]  # fmt: skip

_HOMES = {
    "core.distributions": "Exponential Flat HalfNormal HalfStudentT LearnedScale Normal StudentT",
    "core.likelihood": "logit sigmoid",
    "errors": "InputError Unavailable",
    "model": "Model compare_formulas",
    "reporting.export": "write_table",
    "reporting.report": "write_report",
    "results.fit": "Fit",
    "storage.saving": "load save",
    "reading.examples": "study_hours",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("bayes_logreg.reporting.plots")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"bayes_logreg.{home}"), name)
    raise AttributeError(f"module 'bayes_logreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
