"""Steadiness over imputations. It differs only in which rows are tried."""

from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.errors import plural
from bayes_logreg.reporting.steadiness import blocks, conclusion, to_dict

__all__ = ["blocks", "conclusion", "scope", "to_dict"]


def scope(result: Steadiness) -> str:
    """Which observations were tried, and how."""
    complete = result.comparison.data.schema.rows.complete or 0
    return (
        f"The {len(result.changes) // 2:,} most influential of {plural(complete, 'complete row')} "
        "were dropped, then flipped, with the priors held fixed and the imputations reweighted to "
        "follow. Rows with imputed values were not tried."
    )
