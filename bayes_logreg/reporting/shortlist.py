"""The variables that escape the horseshoe, in words."""

import pandas as pd

from bayes_logreg.analysis.focus import Focus
from bayes_logreg.analysis.shortlist import LARGE_RATIO, SHORTLIST
from bayes_logreg.display import Block, Grid, Heading
from bayes_logreg.errors import listing
from bayes_logreg.reporting.variables import chance, name_of


def ranking_sentences(ranked: pd.DataFrame | None, focus: Focus) -> list[str]:
    """For the findings."""
    if ranked is None or not focus.order:
        return []
    first = listing(
        f"{name_of(focus, str(name))} ({chance(large)})"
        for name, large in ranked["large"].head(3).items()
    )
    return [
        f"Of the {len(ranked):,} variables under the horseshoe, the largest are {first}. Each "
        f"figure is the probability of an odds ratio beyond {LARGE_RATIO} either way, between two "
        "values or over two SDs."
    ]


def ranking_blocks(ranked: pd.DataFrame | None, focus: Focus) -> list[Block]:
    """The first few."""
    if ranked is None or not focus.order:
        return []
    rows = [
        [name_of(focus, name), f"{size:.2f}", chance(large)]
        for name, size, large in ranked.head(SHORTLIST).itertuples()
    ]
    return [
        Heading(f"The largest {SHORTLIST} of {len(ranked):,} shrunk variables"),
        Grid(["variable", "size", f"P(beyond an odds ratio of {LARGE_RATIO})"], rows),
        "Size is the mean absolute log odds ratio, between two values or over two SDs. Correlated "
        "variables share an effect, so a low rank does not show that there is none.",
    ]
