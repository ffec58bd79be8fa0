"""Read a sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bayes_logreg.errors import InputError, listing, option, unknown
from bayes_logreg.reading.columns import number_label
from bayes_logreg.reading.layout import EDGE_ROWS, data_rows, header_position, names_found
from bayes_logreg.reading.table import Table, name_key


def _text(cell: object) -> str:
    return number_label(cell) if isinstance(cell, float) else str(cell)


def _choose_sheet(book: CalamineWorkbook, wanted: Collection[str], asked: str | None) -> str:
    """The sheet asked for, or else the one visible sheet with most of the wanted names."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if asked is not None:
        if alike := [name for name in names if name_key(name) == name_key(asked)]:
            return asked if asked in alike else alike[0]
        raise unknown("sheet", asked, names)
    if len(names) == 1:
        return names[0]

    def found(name: str) -> int:
        rows = book.get_sheet_by_name(name).to_python(nrows=EDGE_ROWS)
        return max((names_found(list(map(_text, row)), wanted) for row in rows), default=-1)

    scores = {name: found(name) for name in names}
    best = [name for name in names if scores[name] == max(scores.values())]
    visible = [s.name for s in sheets if s.name in best and s.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1 or (visible and scores[visible[0]] < 1):
        return visible[0]
    raise InputError(
        f"The data could be in the {'sheets' if visible else 'hidden sheet'} "
        f"{listing(map(repr, visible or best))}; say which, as in "
        f"{option('sheet', (visible or best)[0])}."
    )


def _refuse_merged_rows(path: Path) -> None:
    """calamine cannot say which of an OpenDocument file's cells are merged."""
    with zipfile.ZipFile(path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{path} has cells merged across rows; save it as .xlsx.")


def read_workbook(path: Path, wanted: Collection[str], sheet: str | None) -> Table:
    """The table in one sheet. A cell merged over several rows belongs to each of them."""
    with CalamineWorkbook.from_path(path) as book:
        name = _choose_sheet(book, wanted, sheet)
        found, several = book.get_sheet_by_name(name), len(book.sheet_names) > 1
    cells = found.to_python(skip_empty_area=False)
    if path.suffix.lower() == ".ods":
        _refuse_merged_rows(path)
    else:
        for (top, left), (bottom, _) in found.merged_cell_ranges:
            for row in cells[top + 1 : bottom + 1]:
                row[left : left + 1] = cells[top][left : left + 1]

    grid = [list(map(_text, row)) for row in cells]
    start = header_position(grid[: 4 * EDGE_ROWS], wanted) + 1
    header, lines = grid[start - 1], np.arange(start, len(grid)) + 1
    body = pd.DataFrame(grid[start:], lines, header, dtype="str")
    kept, notes = data_rows(body, np.full(len(body), len(header)), wanted)
    rows = cells[start:][kept]
    return Table(
        body.iloc[kept].reset_index(drop=True),
        lines=lines[kept],
        notes=[f"The data are from the sheet {name!r}."] * several + notes,
        typed=frozenset(
            j
            for j in range(len(header))
            if any(isinstance(cell := row[j], float) and cell % 1 for row in rows)
        ),
    )
