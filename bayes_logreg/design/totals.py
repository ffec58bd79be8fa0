"""Refuse rows that only add up other rows, wherever they stand in a table of counts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels
from bayes_logreg.reading.layout import TOTAL
from bayes_logreg.reading.table import Table

LABEL = rf"\s*({TOTAL}|all \w+|combined|pooled)[:\s]*"


def _labelled(frame: pd.DataFrame) -> Array:
    """Which rows have a cell such as Total."""
    labelled = np.zeros(len(frame), dtype=bool)
    for _, cells in frame.items():
        if cells.dtype in ("str", "category"):
            labelled |= cells.astype("str").str.fullmatch(LABEL, case=False).to_numpy(bool)
    return labelled


def refuse_totals(table: Table, rows: Array, counts: Array, columns: Mapping[str, Column]) -> None:
    """Totals, subtotals and margins together count every observation a whole number of times."""
    sizes = counts.sum(axis=0)
    largest = rows[sizes == sizes.max()][[0, -1]]  # if any row is a total, one of these is
    any_totals = any(_labelled(table.frame.iloc[row : row + 1]) for row in largest)
    labelled = _labelled(table.frame)[rows] if any_totals else np.zeros(len(rows), dtype=bool)
    totals, others = counts[:, labelled].sum(axis=1), counts[:, ~labelled].sum(axis=1)
    times = round(totals.sum() / others.sum()) if others.any() else 0
    # A total stands for several rows, which a level that is merely called Total does not.
    if np.array_equal(totals, times * others) and 0 < labelled.sum() < times * (~labelled).sum():
        first = int(labelled.argmax())
        raise InputError(
            f"The rows labelled as a Total or the like, starting with {table.where(rows[first])}, "
            "add up the other rows; delete them."
        )
    if len(rows) > 3 and all(
        not isinstance(column, Labels) and column[-1] and np.isclose(column[:-1].sum(), column[-1])
        for column in columns.values()
    ):
        raise InputError(
            f"In every column used, {table.where(rows[-1])} is the Total of the rows above; "
            "delete it, or move it up if it is data."
        )
