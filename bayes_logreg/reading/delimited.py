"""Split delimited text into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_logreg.errors import InputError, plural
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.layout import (
    EDGE_ROWS,
    blank_rows,
    data_rows,
    header_position,
    names_found,
)
from bayes_logreg.reading.table import Table

DELIMITERS = "\t;|,"  # a tie goes to the earlier, because commas also occur in numbers
HEAD_ROWS = 200
HEAD_CHARACTERS = 2**20
QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'


def _head(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """A look at the first rows: the line on which each ends, and its cells."""
    source = io.StringIO(text[:HEAD_CHARACTERS])
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, cells) for cells in islice(reader, HEAD_ROWS)]


def _choose_delimiter(text: str, wanted: Collection[str]) -> str:
    """The separator that shows the wanted names and gives most rows the same number of cells."""

    def score(delimiter: str) -> tuple[int, int]:
        try:
            rows = [cells for _, cells in _head(text, delimiter)]
        except csv.Error:
            return 0, 0
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        found = max((names_found(cells, wanted) for cells in rows[:EDGE_ROWS]), default=0)
        return found, max(widths.values(), default=0)

    first_line = text[:HEAD_CHARACTERS].lstrip().partition("\n")[0].strip()
    if len(wanted) == 1 and names_found([first_line], wanted):
        return "\t"  # one column, in which a comma is a decimal mark
    scores = {delimiter: score(delimiter) for delimiter in DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if not scores[best][1] and score(" ")[0] > scores[best][0]:
        return " "
    return best


def _without_padding(text: str, delimiter: str) -> str:
    """Remove the spaces that would hide an opening quote, or count as separators."""
    if delimiter == " ":
        return re.sub(rf"(?m)({QUOTED})|^ +| +$|( ) +", r"\1\2", text)
    if " " in text and '"' in text and ' "' in text:  # single characters are found fastest
        return re.sub(rf"(?m)(?:^|(?<=[{delimiter}])) *({QUOTED})", r"\1", text)
    return text


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a record spans these lines through a stray quote, not a line break in a cell."""
    try:
        list(csv.reader((f"{line.rstrip()}\n" for line in lines), delimiter=delimiter, strict=True))
    except csv.Error:
        return True
    first, *later = (line for line in lines if line.strip())
    prose = f"{delimiter} " not in first and all(f"{delimiter} " in line for line in later)
    counts = {line.count(delimiter) for line in (first, *later)}
    return width > 1 and counts == {width - 1} and not prose


def _cells(text: str, delimiter: str, width: int, first_line: int) -> tuple[pd.DataFrame, Array]:
    """Every row, cut or padded to `width` and indexed by line, and how many cells each had."""
    from pyarrow import csv as arrow_csv

    def read(rows: str, cells: int) -> pd.DataFrame:
        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged.setdefault(row.actual_columns, {})[row.number - 1] = row.text
            return "skip"

        content, keys = f"{rows}\n".encode(), list(map(str, range(cells)))
        return arrow_csv.read_csv(
            pa.py_buffer(content),
            # Threads would lose the numbers of the rows set aside.
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        ).to_pandas()

    ragged: dict[int, dict[int, str]] = {}  # by number of cells, then position
    frame = read(text, width)
    widths = np.full(len(frame) + sum(map(len, ragged.values())), width)
    if ragged:
        frame.index = np.delete(np.arange(len(widths)), [i for at in ragged.values() for i in at])
        parts = [frame]
        for cells, rows in list(ragged.items()):
            part, positions = read("\n".join(rows.values()), cells), np.array(list(rows))
            if len(part) < len(rows):  # the last has a quote that never closes
                raise csv.Error("a quotation mark is never closed")
            widths[positions] = cells
            widths[positions[blank_rows(part.iloc[:, width:])]] = min(cells, width)
            parts.append(part.iloc[:, :width].set_axis(positions))
        frame = pd.concat(parts).sort_index().fillna("")

    starts, blank = np.arange(len(frame)), blank_rows(frame)
    if len(blank) or ('"' in text and text.count("\n") >= len(frame)):
        lines = text.split("\n")
        breaks = sum(cells.str.count("\n").to_numpy() for _, cells in frame.items()) + 0 * starts
        for rows in ragged.values():
            breaks[list(rows)] = [row.count("\n") for row in rows.values()]
        starts += breaks.cumsum() - breaks
        for start, extra in zip(starts[breaks > 0], breaks[breaks > 0], strict=True):
            if _swallows_rows(lines[start : start + extra + 1], delimiter, width):
                raise InputError(
                    f"A quotation mark on line {first_line + start} swallows the rows below; "
                    "remove it."
                )
        widths[[i for i in blank if not lines[starts[i]]]] = 1
    return frame.set_axis(first_line + starts), widths


def _has_row_names(text: str, header_line: str, rows: list[list[str]], delimiter: str) -> bool:
    """R's write.table starts each row with its name, and gives that column no header."""
    names = [cells[0] for cells in rows]
    quoted = header_line.startswith('"') and text.startswith('"')
    numbered = delimiter != "," and all(map(str.isdigit, names))
    return (quoted or numbered) and len(set(names)) == len(rows) and any(c[-1] for c in rows)


def _parse(text: str, wanted: Collection[str]) -> Table:
    delimiter = _choose_delimiter(text, wanted)
    text = _without_padding(text, delimiter).rstrip("\n")
    top = _head(text, delimiter)
    position = header_position([cells for _, cells in top], wanted)
    line, header = top[position]
    header_line, _, text = text.split("\n", line - 1)[-1].partition("\n")
    if not text:
        return Table(pd.DataFrame(columns=header, dtype="str"), lines=np.zeros(0, dtype=int))
    rows = [cells for _, cells in top[position + 1 :] if len(cells) > 1]
    if {len(cells) for cells in rows} == {len(header) + 1} and _has_row_names(
        text, header_line, rows, delimiter
    ):
        header = ["", *header]

    width = len(header)
    body, widths = _cells(text, delimiter, width, line + 1)
    kept, notes = data_rows(body.set_axis(header, axis="columns"), widths, wanted)
    body, widths = body.iloc[kept], widths[kept]
    named = max((j + 1 for j, name in enumerate(header) if name.strip()), default=0)
    empty = blank_rows(body, np.flatnonzero(widths < width))
    if len(wrong := np.setdiff1d(np.flatnonzero((widths < named) | (widths > width)), empty)):
        raise InputError(
            f"Line {body.index[wrong[0]]} has {plural(widths[wrong[0]], 'cell')} but the header "
            f"has {width}; give every row one cell per column, and quote any that contain the "
            "separator."
        )
    if len(empty):  # a row of bare separators stays, as a row of missing values
        body = body.drop(body.index[empty[widths[empty] == 1]])
    frame = body.set_axis(header, axis="columns").reset_index(drop=True)
    return Table(frame, lines=body.index.to_numpy(), delimiter=delimiter, notes=notes)


def parse(text: str, wanted: Collection[str]) -> Table:
    """Read delimited text. `wanted` names columns that the header should have."""
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    try:
        return _parse(text.removeprefix("\ufeff"), wanted)
    except (csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"The file is not a table ({error}); check its quotation marks."
        ) from error
