"""Logistic regression for small, sparse or separated data.

    import bayes_logreg as blr
    blr.Model("passed ~ hours", blr.study_hours()).compare()

Names are imported on first use, so that `--help` does not wait for NumPy.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.version_info < (3, 12):  # noqa: UP036
    raise ImportError("bayes_logreg needs Python 3.12 or newer, as PyMC 6 does.")

__version__ = "0.3.0"
__all__ = [
    "Checks", "Comparison", "Exponential", "Fit", "Flat", "HalfNormal", "HalfStudentT",
    "Horseshoe", "InputError", "LearnedScale", "Model", "Normal", "PaperTable", "Rehearsal",
    "Sensitivity", "SeparationVerdict", "Steadiness", "StudentT", "Unavailable", "Validation",
    "compare_formulas", "load", "logit", "plots", "save", "sigmoid", "study_hours", "write_report",
    "write_table",
]  # fmt: skip

_HOMES = {
    "analysis.checks": "Checks",
    "analysis.comparison": "Comparison SeparationVerdict",
    "analysis.rehearsal": "Rehearsal",
    "analysis.sensitivity": "Sensitivity",
    "analysis.steadiness": "Steadiness",
    "analysis.paper_table": "PaperTable",
    "errors": "InputError Unavailable",
    "families.odds": "logit sigmoid",
    "model": "Model",
    "ranking": "compare_formulas",
    "priors": "Exponential Flat HalfNormal HalfStudentT Horseshoe LearnedScale Normal StudentT",
    "reading.examples": "study_hours",
    "reporting.export": "write_table",
    "reporting.report": "write_report",
    "results.fit": "Fit",
    "results.validation": "Validation",
    "storage.loading": "load",
    "storage.saving": "save",
}

if TYPE_CHECKING:
    from bayes_logreg.analysis.checks import Checks
    from bayes_logreg.analysis.comparison import Comparison, SeparationVerdict
    from bayes_logreg.analysis.paper_table import PaperTable
    from bayes_logreg.analysis.rehearsal import Rehearsal
    from bayes_logreg.analysis.sensitivity import Sensitivity
    from bayes_logreg.analysis.steadiness import Steadiness
    from bayes_logreg.errors import InputError, Unavailable
    from bayes_logreg.families.odds import logit, sigmoid
    from bayes_logreg.model import Model
    from bayes_logreg.priors import (
        Exponential,
        Flat,
        HalfNormal,
        HalfStudentT,
        Horseshoe,
        LearnedScale,
        Normal,
        StudentT,
    )
    from bayes_logreg.ranking import compare_formulas
    from bayes_logreg.reading.examples import study_hours
    from bayes_logreg.reporting import plots
    from bayes_logreg.reporting.export import write_table
    from bayes_logreg.reporting.report import write_report
    from bayes_logreg.results.fit import Fit
    from bayes_logreg.results.validation import Validation
    from bayes_logreg.storage.loading import load
    from bayes_logreg.storage.saving import save
else:  # hidden from type checkers, which would take any misspelt name for one of ours

    def __getattr__(name: str) -> object:
        if name == "plots":
            return import_module("bayes_logreg.reporting.plots")
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"bayes_logreg.{home}"), name)
        raise AttributeError(f"module 'bayes_logreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
