"""Write tables and figures. A user's text stays text in every format."""

import io
import math
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.paper_table import PaperTable
from bayes_logreg.display import INDENT, Grid, harmless, number
from bayes_logreg.files import PathLike, check_extension, replacing
from bayes_logreg.numerics.blocks import slices
from bayes_logreg.reading.numerals import plain_numbers
from bayes_logreg.reporting import documents, paper_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Table = PaperTable | Comparison | pd.DataFrame | pd.Series
type Writer = Callable[[documents.Sheet, Path], None]

FIGURE_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def json_ready(value: Any) -> Any:
    """Strict JSON: infinities become "+inf" and "-inf", and NaN becomes null."""
    if isinstance(value, pd.DataFrame):
        return json_ready(value.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else number(value)
    return None if value is pd.NA else value


def _defused(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run, and spell out control codes."""
    if cells.dtype.kind in "iuf":
        return cells
    text = cells.astype("str")
    if plain_numbers(text) is not None:
        return text
    if (control := text.str.contains("[\x00-\x08\x0b-\x1f\x7f-\x9f]")).any():
        text = text.mask(control, text[control].map(harmless))
    if not (suspect := text.str.match(r"\s*[-=+@]")).any():
        return text
    numeral = text.str.fullmatch(r"\s*[-+]?[\d.,]*([eE][-+]?\d+)?\s*")
    return text.mask(suspect & ~numeral, "'" + text)


def _csv_rows(columns: list[pd.Series]) -> str:
    """By Arrow, which is ten times as fast as pandas. It quotes all text or none."""
    from pyarrow import csv

    table = pa.table({str(j): pa.array(_defused(cells)) for j, cells in enumerate(columns)})
    buffer = io.BytesIO()
    try:
        csv.write_csv(table, buffer, csv.WriteOptions(include_header=False, quoting_style="none"))
    except pa.ArrowInvalid:  # some cell holds a comma, a quote or a line break
        buffer = io.BytesIO()
        csv.write_csv(table, buffer, csv.WriteOptions(include_header=False))
    return buffer.getvalue().decode()


def csv_pieces(table: pd.DataFrame) -> Iterator[str]:
    """CSV text, some rows at a time."""
    yield _csv_rows([pd.Series([str(name)]) for name in table.columns])
    for block in slices(len(table), 100_000):
        yield _csv_rows([table.iloc[block, j] for j in range(table.shape[1])])


def _escaped(grid: Grid, escape: Callable[[str], str], indent: str) -> list[list[str]]:
    def cell(text: str) -> str:
        return indent * text.startswith(INDENT) + escape(harmless(text.removeprefix(INDENT)))

    return [[cell(text) for text in row] for row in [grid.header, *grid.rows]]


def _markdown(sheet: documents.Sheet) -> list[str]:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)

    header, *rows = _escaped(sheet.grid, escape, "&emsp;")
    rule = [":---" if j < sheet.grid.labels else "---:" for j in range(len(header))]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return lines + [f"\n{escape(harmless(note))}" for note in (sheet.title, *sheet.notes) if note]


def _latex(sheet: documents.Sheet) -> list[str]:
    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX_ESCAPES))

    rows = _escaped(sheet.grid, escape, r"\quad ")
    columns = ("l" * sheet.grid.labels).ljust(len(rows[0]), "r")
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline"]
    notes = [escape(harmless(note)) for note in (sheet.title, *sheet.notes) if note]
    return [*lines, r"\end{tabular}", *(f"\n{{\\footnotesize {note}}}" for note in notes)]


def _as_lines(lines: Callable[[documents.Sheet], list[str]]) -> Writer:
    def write(sheet: documents.Sheet, path: Path) -> None:
        path.write_text("".join(f"{line}\n" for line in lines(sheet)), encoding="utf-8")

    return write


WRITERS: dict[str, Writer] = {
    ".md": _as_lines(_markdown),
    ".tex": _as_lines(_latex),
    ".docx": documents.write_word,
    ".xlsx": documents.write_excel,
    ".html": documents.write_html,
}
TABLE_FORMATS = (".csv", *WRITERS)


def _frame(table: Table) -> pd.DataFrame:
    """With its index as columns."""
    if isinstance(table, PaperTable):
        frame, notes = table.cells, [paper_table.title(table), *table.footnotes]
        frame.iloc[:, 1] = frame.iloc[:, 1].str.replace("/", " of ")  # or 5/12 opens as a date
        return pd.concat([frame, pd.DataFrame({frame.columns[0]: notes})])
    if isinstance(table, Comparison):
        frame = table.table
        frame = frame.assign(note=frame["estimate"].isna().map({True: "undetermined", False: ""}))
        frame = frame if frame["note"].any() else frame.drop(columns="note")
    else:
        frame = table.to_frame().T if isinstance(table, pd.Series) else table
        if frame.columns.name:
            frame = frame.assign(interval=frame.columns.name)
    plain_index = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    return frame.reset_index(drop=plain_index, allow_duplicates=True)


def _sheet(table: Table) -> documents.Sheet:
    if isinstance(table, PaperTable):
        grid = paper_table.grid(table)
        return documents.Sheet(paper_table.title(table), grid, table.footnotes, grid.rows)
    frame = _frame(table)
    values = list(frame.itertuples(index=False))
    rows = [[number(v, absent="") if isinstance(v, float) else str(v) for v in r] for r in values]
    labels = len(list(takewhile(lambda kind: kind.kind != "f", frame.dtypes)))
    return documents.Sheet("", Grid(list(map(str, frame.columns)), rows, labels), [], values)


def write_table(table: Table, path: PathLike) -> None:
    """Write a paper's table, a comparison or any table of results.

    The file's extension chooses among .csv, .md, .tex, .docx, .xlsx and .html.
    """
    extension = check_extension(path, TABLE_FORMATS)
    source = table.data.path if isinstance(table, Comparison | PaperTable) else None
    with replacing(path, [source]) as scratch:
        if extension in WRITERS:
            WRITERS[extension](_sheet(table), scratch)
        else:
            with scratch.open("w", encoding="utf-8") as file:
                file.writelines(csv_pieces(_frame(table)))


def write_figure(figure: "Figure", path: PathLike) -> None:
    """Write a figure in the format that the file's extension names."""
    extension = check_extension(path, FIGURE_FORMATS)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=extension[1:], dpi=150)
