"""Read text cells as numbers, whichever decimal mark the column uses."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bayes_logreg.errors import InputError, option
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import Table

SAMPLE_ROWS = 1000
# Numbers that could be read with either mark, such as 1,234 or 1.234.
EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Full-width forms, odd spaces and dashes. Unicode's own folding would also turn 10² into 102.
PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\xa0\u2007\u2009\u202f\u2019", "--    '"
)


def plain_numbers(cells: pd.Series) -> Array | None:
    """The quick reading, for cells that are all empty or ordinary finite numbers."""
    text = pa.array(cells)
    try:
        for part in (text[:SAMPLE_ROWS], text):  # Arrow is slow to fail on a long column of text
            empty = compute.equal(part, "")
            filled = compute.if_else(empty, None, part) if compute.any(empty).as_py() else part
            numbers = filled.cast(pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    if compute.all(compute.is_finite(numbers)).as_py() is False:
        return None
    return numbers.to_numpy(zero_copy_only=False)


def as_typed(cells: pd.Series) -> Array:
    """Floats from a numeric column. In single precision, 0.2 stands for 0.2, not 0.200000003."""
    if cells.dtype.kind == "f" and cells.dtype.itemsize == 4:
        shortest = pa.array(cells.to_numpy(np.float32, na_value=np.nan)).cast(pa.string())
        return np.array(shortest.cast(pa.float64()))
    return np.array(cells.to_numpy(float, na_value=np.nan))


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


def could_be_thousands(cells: pd.Series, table: Table) -> bool:
    """Whether the points in a column of plain numbers might mark thousands, as in 1.250."""
    if table.decimal or table.delimiter == ",":
        return table.decimal == ","
    if any("." in c and not re.fullmatch(EITHER, c) for c in cells.head(100).dropna().tolist()):
        return False
    return bool(cells.str.contains(".", regex=False).any())


def could_be_lists(cells: pd.Series, table: Table) -> bool:
    """Whether cells such as 1,2 might be several answers ticked, rather than decimals."""
    if table.decimal or table.delimiter == ";":
        return False
    pairs = cells[cells.str.fullmatch(r"[-+]?\d*,\d+")]
    return len(pairs) > 0 and bool(pairs.str.fullmatch(r"1?\d,([1-9]|1\d)").all())


def _has_decimal_commas(table: Table) -> bool:
    cells = pd.concat([pd.Series([], dtype="str"), *sample_of_text(table)])
    return bool((cells.str.fullmatch(r"[-+]?\d+,\d+") & ~cells.str.fullmatch(EITHER)).any())


def _usual_mark(example: str, cells: pd.Series, name: str, table: Table) -> str:
    """The mark of a column that reads both ways. Other columns can raise a doubt, not settle it."""
    if "," in example:
        if table.delimiter == ";":
            return ","
        if table.delimiter == "," and cells.str.fullmatch(r"[-+]?[1-9]\d\d").any():  # 980, 1,250
            return "."
    elif table.delimiter == "," or not (table.delimiter == ";" or _has_decimal_commas(table)):
        return "."
    raise InputError(
        f"In column {name!r}, {example!r} could be a decimal or a number of thousands; name the "
        f"decimal mark with {option('decimal', '.')} or {option('decimal', ',')} or save the "
        "file without thousands separators."
    )


def read_numbers(cells: pd.Series, name: str, table: Table) -> tuple[Array, bool]:
    """Numbers from stripped cells, nan where a cell is not one; and were commas decimal marks?"""
    if (unusual := ~cells.str.isascii()).any():
        cells = cells.mask(unusual, cells[unusual].str.translate(PLAIN))
    point, comma = _read_with(cells, "."), _read_with(cells, ",")
    dots, commas = (
        cells.str.contains(mark, regex=False).to_numpy() & ~np.isnan(np.fmax(point, comma))
        for mark in ".,"
    )
    typed = table.position(name) in table.typed
    surplus = np.isnan(comma).sum() - np.isnan(point).sum()
    differing = np.flatnonzero((point != comma) & ~np.isnan(point + comma))
    if table.decimal and not typed:
        # A column that can be read only with the other mark, such as 250.1, has settled it.
        mark = table.decimal if len(differing) or not surplus else ".,"[int(surplus < 0)]
    elif dots.any() and commas.any() and not (dots & commas).any():
        # Both marks, but never in one number: the rarer is a slip, not a thousands separator.
        mark = "." if typed or dots.sum() >= commas.sum() else ","
        point, comma = np.where(commas, np.nan, point), np.where(dots, np.nan, comma)
    elif typed or surplus or not len(differing):
        mark = "," if surplus < 0 and not typed else "."
    else:
        mark = _usual_mark(cells.iloc[differing[0]], cells, name, table)
    return (comma, bool(commas.any())) if mark == "," else (point, False)
