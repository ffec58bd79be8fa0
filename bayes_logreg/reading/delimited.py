"""Find the table in a CSV file or a sheet: its separator, its header, and where it ends."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_logreg.errors import InputError, plural
from bayes_logreg.reading.table import Table, name_key

DELIMITERS = "\t;|,"  # a tie goes to the earlier, because commas also occur in numbers
NOTE = re.compile(r"\s*((sources?|notes?)\s*:|[*#\u2020] |```)", re.IGNORECASE)
HEAD_ROWS = 200
HEAD_CHARACTERS = 2**20

type Row = tuple[int, list[str]]  # the line number and the cells


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, cells
        line = reader.line_num + 1


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def names_found(cells: Sequence[str], wanted: Collection[str]) -> int:
    """How many of the wanted column names a row holds."""
    return len({name_key(cell) for cell in cells} & {name_key(name) for name in wanted})


def _choose_delimiter(head: str, wanted: Collection[str]) -> str:
    """The separator that shows the wanted names and gives most rows the same number of cells."""

    def score(delimiter: str) -> tuple[int, int]:
        try:
            rows = [cells for _, cells in islice(_rows(head, delimiter), HEAD_ROWS)]
        except csv.Error:
            return 0, 0
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        found = max((names_found(cells, wanted) for cells in rows[:50]), default=0)
        return found, max(widths.values(), default=0)

    first_line = head.lstrip().partition("\n")[0].strip()
    if len(wanted) == 1 and names_found([first_line], wanted):
        return "\t"  # one column, in which a comma is a decimal mark
    scores = {delimiter: score(delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if not scores[best][1] and score(" ") > scores[best] and score(" ")[0] > scores[best][0]:
        return " "
    return best


def header_position(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first well-filled row with most of the wanted names. Titles above it are skipped."""
    filled = [_filled(cells) for cells in rows]
    fullest = max(filled, default=0)
    if not fullest:
        raise InputError("The table is empty; it needs a header row and rows of data.")
    found = [names_found(cells, wanted) for cells in rows[:50]]
    return max(
        range(len(found)),
        key=lambda i: (found[i] if found[i] > 1 or 2 * filled[i] > fullest else -1, -i),
    )


def _without_notes(body: list[Row], width: int) -> list[Row]:
    """Cut off lines of prose below the data: after a blank row, or plainly not a row."""
    end = len(body)
    for i in reversed(range(len(body))):
        cells = body[i][1]
        if not _filled(cells):
            continue
        if (len(cells) >= width and _filled(cells[1:])) or re.fullmatch(r"[-+.,\d\s]*", cells[0]):
            break
        after_gap = i > 0 and not _filled(body[i - 1][1])
        if NOTE.match(cells[0]) or (" " in cells[0].strip() and (after_gap or len(cells) == 1)):
            end = i
    while 0 < end < len(body) and not _filled(body[end - 1][1]):
        end -= 1
    return body[:end]


def assemble(header: list[str], body: list[Row], path: Path | None, delimiter: str = "") -> Table:
    """Make a table of text cells, without blank lines or notes below the data."""
    if len(header) > 1:
        body = [
            row for row in _without_notes(body, len(header)) if len(row[1]) > 1 or _filled(row[1])
        ]
    while body and not body[-1][1]:  # in a single column, other blank lines are missing values
        body.pop()
    # R's write.table numbers the rows in a column that has no name.
    if (
        delimiter != ","
        and body
        and all(len(c) == len(header) + 1 and c[0].isdigit() and c[-1] for _, c in body)
    ):
        header = ["", *header]
    width, named = len(header), max(i for i, name in enumerate(header) if name.strip()) + 1
    for line, cells in body:
        if len(cells) != width:
            if _filled(cells[width:]) or (len(cells) < named and _filled(cells)):
                raise InputError(
                    f"Line {line} has {plural(len(cells), 'cell')} but the header has {width}; "
                    "give every row one cell per column, and quote any that contain the separator."
                )
            cells[:] = [*cells, *[""] * width][:width]
    frame = pd.DataFrame([cells for _, cells in body], columns=header, dtype="str")
    return Table(frame, path, np.array([line for line, _ in body], dtype=int), delimiter)


def _refuse_swallowed_rows(body: list[Row], width: int, delimiter: str) -> None:
    """A stray quotation mark turns the rows after it into one cell."""
    for line, cells in body:
        if "\n" in (text := delimiter.join(cells)):
            later = [part.count(delimiter) for part in text.split("\n")[1:] if part.strip()]
            if later and min(later) >= max(width - 1, 1):
                raise InputError(
                    f"A quotation mark on line {line} swallows the rows below; remove it."
                )


def _regular_body(text: str, header: Row, delimiter: str) -> pd.DataFrame | None:
    """Parse a large file with Arrow, if it is one row to a line with nothing unusual."""
    from pyarrow import csv as arrow_csv

    line, names = header
    if len(names) < 2 or delimiter == " " or f'{delimiter} "' in text[:HEAD_CHARACTERS]:
        return None
    text = text.rstrip("\r\n")
    keys = [str(i) for i in range(len(names))]
    try:
        parsed = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(skip_rows=line, column_names=keys),
            arrow_csv.ParseOptions(delimiter=delimiter),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if parsed.num_rows != text.count("\n") + 1 - line:
        return None
    return parsed.to_pandas().set_axis(names, axis="columns")


def parse(text: str, wanted: Collection[str], path: Path | None) -> Table:
    """Read delimited text. `wanted` names columns that the header should have."""
    head = text[:HEAD_CHARACTERS]
    delimiter = _choose_delimiter(head, wanted)
    try:
        top = list(islice(_rows(head, delimiter), HEAD_ROWS))
        position = header_position([cells for _, cells in top], wanted)
        line, header = top[position]
        frame = _regular_body(text, top[position], delimiter) if text != head else None
        if frame is not None:
            return Table(frame, path, line + 1 + np.arange(len(frame)), delimiter)
        body = list(islice(_rows(text, delimiter), position + 1, None))
    except csv.Error as error:
        raise InputError(
            f"The file is not a table ({error}); check its quotation marks."
        ) from error
    if '"' in text:
        _refuse_swallowed_rows(body, len(header), delimiter)
    return assemble(header, body, path, delimiter)
