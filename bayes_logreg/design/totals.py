"""Refuse rows that only add up other rows, wherever they stand in a table of counts."""

from collections.abc import Mapping

import numpy as np

from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels
from bayes_logreg.reading.layout import TOTAL
from bayes_logreg.reading.table import Table


def refuse_totals(table: Table, rows: Array, counts: Array, columns: Mapping[str, Column]) -> None:
    """Totals, subtotals and margins together count every observation a whole number of times."""
    labelled = np.zeros(len(rows), dtype=bool)
    for _, cells in table.frame.items():
        if cells.dtype in ("str", "category"):
            named = cells.astype("str").str.fullmatch(rf"\s*({TOTAL})[:\s]*", case=False)
            labelled |= named.to_numpy(bool)[rows]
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
