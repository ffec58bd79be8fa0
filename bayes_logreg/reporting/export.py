"""Write tables and figures. A user's text stays text in every format."""

import io
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.display import harmless, number
from bayes_logreg.files import PathLike, check_extension, replacing
from bayes_logreg.numerics.blocks import slices
from bayes_logreg.reading.numerals import plain_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def _as_text(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    def cell(value: Any) -> str:
        return (
            number(value, absent="") if isinstance(value, float) else escape(harmless(str(value)))
        )

    return [
        [cell(value) for value in row] for row in [table.columns, *table.itertuples(index=False)]
    ]


def _markdown(table: pd.DataFrame) -> Iterable[str]:
    header, *rows = _as_text(table, lambda text: re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text))
    rule = ["---:" if kind.kind == "f" else ":---" for kind in table.dtypes]
    return (f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def _latex(table: pd.DataFrame) -> Iterable[str]:
    header, *rows = _as_text(table, lambda text: text.translate(str.maketrans(LATEX_ESCAPES)))
    columns = "".join("r" if kind.kind == "f" else "l" for kind in table.dtypes)
    head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    return (f"{line}\n" for line in lines)


TABLE_FORMATS = {".csv": csv_pieces, ".md": _markdown, ".tex": _latex}


def write_table(table: Comparison | pd.DataFrame | pd.Series, path: PathLike) -> None:
    """Write a comparison, or any table of results, as .csv, .md or .tex by the file's extension."""
    writer, source = TABLE_FORMATS[check_extension(path, TABLE_FORMATS)], None
    if isinstance(table, Comparison):
        frame, source = table.table, table.data.path
        frame = frame.assign(note=frame["estimate"].isna().map({True: "undetermined", False: ""}))
        frame = frame if frame["note"].any() else frame.drop(columns="note")
    else:
        frame = table.to_frame().T if isinstance(table, pd.Series) else table
        if frame.columns.name:
            frame = frame.assign(interval=frame.columns.name)
    plain_index = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    with replacing(path, [source]) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(writer(frame.reset_index(drop=plain_index, allow_duplicates=True)))


def write_figure(figure: "Figure", path: PathLike) -> None:
    """Write a figure in the format that the file's extension names."""
    extension = check_extension(path, FIGURE_FORMATS)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=extension[1:], dpi=150)
