"""Read text cells as numbers, whichever decimal mark the file uses."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import Table

SAMPLE_ROWS = 1000
# Numbers that could be read with either mark, such as 1,234 or 1.234.
EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def plain_numbers(cells: pd.Series) -> Array | None:
    """The quick reading, for cells that are all empty or ordinary finite numbers."""
    text = pa.array(cells)
    try:
        numbers = compute.cast(compute.if_else(compute.equal(text, ""), None, text), pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    if compute.all(compute.is_finite(numbers)).as_py() is False:
        return None
    return numbers.to_numpy(zero_copy_only=False)


def _read_with(cells: pd.Series, mark: str) -> Array:
    """Numbers under one convention, nan where a cell is not one."""
    other = "," if mark == "." else "."
    grouped = cells.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}([{other} ']\d{{3}})+([{mark}]\d+)?")
    cells = cells.mask(grouped, cells.str.replace(f"[{other} ']", "", regex=True))
    pattern = rf"[-+]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)"
    valid = cells.str.fullmatch(pattern, case=False) & cells.str.isascii()
    return cells.where(valid).str.replace(",", ".").astype(float).to_numpy()


def sample_of_text(table: Table) -> list[pd.Series]:
    """The first cells of every text column, stripped."""
    head = table.frame.head(SAMPLE_ROWS)
    columns = (head.iloc[:, j] for j, kind in enumerate(head.dtypes) if kind == "str")
    return [column.dropna().str.strip() for column in columns]


def _marks_in_file(table: Table) -> set[str]:
    """The decimal marks that the file uses beyond doubt."""
    cells = pd.concat([pd.Series([], dtype="str"), *sample_of_text(table)])
    clear = cells[~cells.str.fullmatch(EITHER)]
    return {mark for mark in ".," if clear.str.fullmatch(rf"[-+]?\d+[{mark}]\d+").any()}


def could_be_thousands(cells: pd.Series) -> bool:
    """Whether every point in a column of plain numbers might mark thousands, as in 1.250."""
    dotted = [cell for cell in cells.head(SAMPLE_ROWS).dropna().tolist() if "." in cell]
    return bool(dotted) and all(re.fullmatch(EITHER, cell) for cell in dotted)


def read_numbers(cells: pd.Series, name: str, table: Table) -> Array:
    """Numbers from stripped cells, nan where a cell is not one."""
    unusual = ~cells.str.isascii()
    if unusual.any():
        tidy = cells[unusual].str.normalize("NFKC").str.replace("[\u2212\u2013]", "-", regex=True)
        cells = cells.mask(unusual, tidy)
    point, comma = _read_with(cells, "."), _read_with(cells, ",")
    dots, commas = (
        cells.str.contains(mark, regex=False).to_numpy() & ~np.isnan(np.fmax(point, comma))
        for mark in ".,"
    )
    if dots.any() and commas.any() and not (dots & commas).any():
        # Both marks, but never in one number: the rarer is a slip, not a thousands separator.
        return (
            np.where(commas, np.nan, point)
            if dots.sum() >= commas.sum()
            else np.where(dots, np.nan, comma)
        )
    surplus = np.isnan(comma).sum() - np.isnan(point).sum()
    differing = np.flatnonzero((point != comma) & ~np.isnan(point + comma))
    if surplus or not len(differing):
        return comma if surplus < 0 else point

    example, marks = cells.iloc[differing[0]], _marks_in_file(table)
    if "." in example and ("." in marks or not (marks or table.delimiter == ";")):
        return point
    if "," in example and (marks == {","} or (table.delimiter == ";" and not marks)):
        return comma
    if "," in example and marks == {"."}:
        return point
    raise InputError(
        f"In column {name!r}, {example!r} could be a decimal or a number of thousands; "
        "save the file without thousands separators, or with decimal points."
    )
