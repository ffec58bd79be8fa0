"""Tell the rows of data from what people put around them: titles, notes and summaries."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import filterfalse

import numpy as np
import pandas as pd

from bayes_logreg.errors import InputError, listing
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import name_key

EDGE_ROWS = 50  # how far from the top or the bottom anything but data is looked for
NUMERAL = re.compile(r"[-+\u2212]?[.,]?\d[-+e\d.,' ]*%?", re.IGNORECASE)
WORDS = re.compile(r"(?!(n/?a|nan|null)$).*[^\W\d]", re.IGNORECASE | re.DOTALL)
NOTE = re.compile(r"((sources?|notes?)\s*:|[*#\u2020] |```)", re.IGNORECASE)
TOTAL = r"(\w+ )?(sub-?)?total(s|e|es)?( \w+)?|sum|summe|gesamt|overall|all|합계|총계|소계"
AVERAGE = r"([a-z]+ )?(mean|average|avg|median)( [a-z]+)?|평균"
# These are also names, states and answers, so one of them alone proves nothing.
STATISTIC = r"(min|max)(imum)?( [a-z]+)?|n|count|s\.?[de]|st(an)?d(ard)?\.? ?(dev\w*)?|range"
SUMMARY = f"{TOTAL}|{AVERAGE}|{STATISTIC}"


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def names_found(cells: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted column names a row holds."""
    if not any(NUMERAL.fullmatch(name_key(name)) for name in wanted):  # far quicker on wide rows
        cells = list(filterfalse(NUMERAL.fullmatch, cells))
    return len({name_key(cell) for cell in cells} & {name_key(name) for name in wanted})


def header_position(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first well-filled row with most of the wanted names. Titles above it are skipped."""
    filled = [_filled(cells) for cells in rows]
    fullest = max(filled, default=0)
    if not fullest:
        raise InputError("The table is empty; it needs a header row and rows of data.")
    found = [names_found(cells, wanted) for cells in rows[:EDGE_ROWS]]
    return max(
        range(len(found)),
        key=lambda i: (found[i] if found[i] > 1 or 2 * filled[i] > fullest else -1, -i),
    )


def blank_rows(frame: pd.DataFrame, among: Array | None = None) -> Array:
    """The positions of the rows in which every cell is empty text."""
    rows = np.arange(len(frame)) if among is None else among
    for _, cells in frame.items():
        if len(rows):
            cells = cells if len(rows) == len(cells) else cells.iloc[rows]
            rows = rows[(cells.astype("str").str.strip() == "").to_numpy()]
    return rows


@dataclass(frozen=True)
class _Row:
    position: int
    line: int
    cells: list[str]
    after_gap: bool


def _rows_at(body: pd.DataFrame, positions: Array, blank: Array) -> list[_Row]:
    grid = body.iloc[positions].to_numpy().tolist()
    return [
        _Row(i, body.index[i], [cell.strip() for cell in cells], i > 0 and blank[i - 1])
        for i, cells in zip(positions, grid, strict=True)
    ]


def _extra_headers(top: list[_Row]) -> list[_Row]:
    """Questions or units below the names: a different text over each column of numbers."""
    for count, row in enumerate(top[:4]):
        if numeric := [j for j, cell in enumerate(row.cells) if NUMERAL.fullmatch(cell)]:
            words = [
                {above.cells[j] for j in numeric if WORDS.match(above.cells[j])}
                for above in top[:count]
            ]
            # A row of data with no number in it still shares its levels with other rows.
            below = {(j, cell) for later in top[count:] for j, cell in enumerate(later.cells)}
            shared = any(
                cell and (j, cell) in below
                for above in top[:count]
                for j, cell in enumerate(above.cells)
            )
            if not shared and all(len(texts) > 1 for texts in words):
                return top[:count]
            break
    # Qualtrics marks the last of its three header rows.
    marked = [i for i, row in enumerate(top[:2]) if row.cells[0].startswith('{"ImportId"')]
    return top[: marked[0] + 1] if marked else []


def _first_note(bottom: list[_Row], widths: Array, width: int) -> int:
    """Where prose begins below the data: after a blank row, or plainly not a row."""
    first = len(bottom)
    for i, row in reversed(list(enumerate(bottom))):
        text, cells = row.cells[0], widths[row.position]
        if (cells >= width and _filled(row.cells[1:])) or re.fullmatch(r"[-+.,\d\s]*", text):
            break
        if NOTE.match(text) or (" " in text and (row.after_gap or cells == 1)):
            first = i
    return first


def _label(row: _Row, words: str) -> int | None:
    """The column of a row's first text, if that is one of these words."""
    for j, cell in enumerate(row.cells):
        if cell and not NUMERAL.fullmatch(cell):
            return j if re.fullmatch(rf"(?i)({words})[.:]?( ?\(.*\))?", cell) else None
    return None


def _first_use(row: _Row, column: int, body: pd.DataFrame) -> int:
    """The position of the first row that has this one's label."""
    return int((body.iloc[:, column].str.strip() == row.cells[column]).argmax())


def _summary_error(row: _Row, column: int) -> InputError:
    return InputError(
        f"Line {row.line} is labelled {row.cells[column]!r}, like a summary of other rows; delete "
        "such rows, or give them another label if they are data."
    )


def _adds_up(row: _Row, body: pd.DataFrame) -> bool:
    """Whether most of a row's numbers are the sums of the cells above them."""
    matches = []
    for j in (j for j, cell in enumerate(row.cells) if NUMERAL.fullmatch(cell)):
        cells = body.iloc[: row.position + 1, j].str.replace(",", ".")
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        matches.append(np.isclose(np.nansum(numbers[:-1]), numbers[-1]))
    return sum(matches) > max(len(matches) / 2, 1)


def _summary_below_gap(bottom: list[_Row], body: pd.DataFrame, blank: Array) -> int | None:
    """Where a last block of rows such as Min and Median begins, below a blank row."""
    labels = [_label(row, SUMMARY) for row in bottom]
    for i in range(1, len(bottom)):
        if not bottom[i].after_gap or bottom[i - 1].after_gap:  # or is just double spacing
            continue
        start = i + (_filled(bottom[i].cells) == 1 and labels[i] is None)  # past a heading
        block = labels[start:]
        if block and (column := block[0]) is not None and 2 * block.count(None) < len(block):
            first_use = _first_use(bottom[start], column, body)
            if first_use == bottom[start].position:
                return i
            if blank[blank.argmin() : first_use].any():  # each group of rows has its own
                raise _summary_error(bottom[start], column)
    return None


def _last_total(bottom: list[_Row], body: pd.DataFrame, wanted: Collection[str]) -> int:
    """Where summaries begin straight below the data. Only a Total can prove that it is one."""
    labelled: list[tuple[_Row, int]] = []
    for row in reversed(bottom[2:]):
        column = _label(row, SUMMARY)
        if column is None or _first_use(row, column, body) < row.position:
            break
        labelled.insert(0, (row, column))
    if labelled:
        (row, column), first = labelled[0], len(bottom) - len(labelled)
        if _label(row, TOTAL) is not None and _adds_up(row, body):
            return first
        above, name = bottom[first - 1].cells[column], body.columns[column]
        is_level = names_found([name], wanted) and not NUMERAL.fullmatch(above)
        if not is_level and (len(labelled) > 1 or _label(row, STATISTIC) is None):
            raise _summary_error(row, column)
    return len(bottom)


def data_rows(
    body: pd.DataFrame, widths: Array, wanted: Collection[str]
) -> tuple[slice, list[str]]:
    """Which of the rows below a header are data, and notes on those that are not.

    `body` holds text and is indexed by line. `widths` is how many cells each row was written with.
    """
    if body.shape[1] < 2:
        return slice(None), []
    blank = np.zeros(len(body), dtype=bool)
    blank[blank_rows(body)] = True
    filled = np.flatnonzero(~blank)
    headers = _extra_headers(_rows_at(body, filled[:EDGE_ROWS], blank))
    bottom = _rows_at(body, filled[len(headers) :][-EDGE_ROWS:], blank)
    prose = _first_note(bottom, widths, body.shape[1])
    end = _summary_below_gap(bottom[:prose], body, blank) or _last_total(
        bottom[:prose], body, wanted
    )
    notes = [
        f"Left out as {what}: line{'s' * (len(rows) > 1)} {listing(row.line for row in rows)}."
        for what, rows in (("part of the header", headers), ("a summary", bottom[end:prose]))
        if rows
    ]
    stop = len(body) if end == len(bottom) else bottom[end - 1].position + 1 if end else 0
    return slice(headers[-1].position + 1 if headers else 0, stop), notes
