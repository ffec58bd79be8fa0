"""The complete cases beside the answer that is pooled over imputations."""

from contextlib import suppress
from typing import Any

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.imputed import beside_complete_cases
from bayes_logreg.display import Block, Grid, Heading, percent
from bayes_logreg.errors import Unavailable, plural
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting import variables as words
from bayes_logreg.reporting.imputation import assumption


def blocks(comparison: Comparison) -> list[Block]:
    """The leading method's odds ratios, pooled and from the complete rows."""
    schema, fit = comparison.data.schema, comparison.leading
    if not schema.rows.imputations:
        return []
    found, failure = beside_complete_cases(comparison)
    rows = [
        [
            words.compared(comparison.focus, each.pooled.contrast),
            words.with_interval(each.pooled),
            words.with_interval(each.complete) if each.complete else "-",
            f"{each.fmi:.0%}" if each.fmi >= 0 else "-",
        ]
        for each in found
    ]
    complete = f"Complete ({plural(schema.rows.complete or 0, 'row')})"
    said = (
        f"{TITLES[fit.method]} odds ratios with {percent(comparison.level)} intervals. FMI is the "
        "fraction of missing information: the share of the variance that is due to the missing "
        f"values. {assumption(schema)} The data cannot test that."
    )
    return [
        Heading("Imputed against complete cases"),
        Grid(["Variable", f"Imputed ({plural(schema.rows.used, 'row')})", complete, "FMI"], rows),
        said + f" The complete cases cannot be fitted: {failure}" * bool(failure),
    ]


def to_dict(comparison: Comparison) -> dict[str, Any] | None:
    """What `--json` says of the imputations. A method that fails on complete cases is absent."""
    schema, complete = comparison.data.schema, {}
    if not schema.rows.imputations:
        return None
    for method, fit in comparison.fits.items():
        with suppress(Unavailable):
            table = fit.complete_cases().summary(comparison.level)
            complete[method] = table[["estimate", "se", "lower", "upper"]].to_dict("index")
    return {
        "imputations": schema.rows.imputations,
        "imputed": schema.rows.imputed,
        "complete_rows": schema.rows.complete,
        "assumption": assumption(schema),
        "complete_cases": complete,
    }
