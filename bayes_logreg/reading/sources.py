"""Open a file or take a data frame."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_logreg.errors import InputError
from bayes_logreg.reading import delimited
from bayes_logreg.reading.labelled import read_labelled
from bayes_logreg.reading.table import Table

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# A table holds too little text to tell more code pages apart; others are named by the user.
CODE_PAGES = ["cp1252", "cp949"]


def _text_table(
    content: bytes, wanted: Collection[str], path: Path | None, encoding: str | None
) -> Table:
    import chardet

    used = (
        encoding
        or chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=UNICODE + CODE_PAGES
        )["encoding"]
    )
    try:
        text = content.decode(used or "binary")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path or 'The input'} is not text in {encoding or 'a known encoding'}; save it as "
            "UTF-8 CSV, give it its true extension, or name its encoding with --encoding."
        ) from error
    table = delimited.parse(text.removeprefix("\ufeff"), wanted, path)
    if not encoding and str(used).lower() not in UNICODE:
        table.notes.append(f"The file was read as {used}; if names look wrong, give --encoding.")
    return table


def _workbook_table(path: Path, wanted: Collection[str]) -> Table:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine"
    )
    grids = {name: sheet.to_numpy().tolist() for name, sheet in sheets.items()}

    def found(name: str) -> int:
        return max((delimited.names_found(row, wanted) for row in grids[name][:50]), default=-1)

    name = max(grids, key=found)
    position = delimited.header_position(grids[name][: delimited.HEAD_ROWS], wanted)
    body = list(enumerate(grids[name], start=1))[position + 1 :]
    table = delimited.assemble(grids[name][position], body, path)
    if len(grids) > 1:
        table.notes.append(f"The data are from the sheet {name!r}.")
    return table


def _parquet_table(path: Path) -> Table:
    frame = pd.read_parquet(path)
    return Table(frame.reset_index(drop=not any(frame.index.names)), path)


def _foreign_table(source: Any) -> Table:
    """From polars or Arrow, where only an ordered category has an order that the user chose."""
    try:
        frame = source.to_pandas()
    except (ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"pandas cannot hold these data ({error}); cast the column.") from error
    unordered = [n for n, kind in frame.dtypes.items() if kind == "category" and not kind.ordered]
    return Table(frame.astype(dict.fromkeys(unordered, "str")))


FRAME_READERS: dict[str, Callable[[Path], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), _parquet_table),
    **dict.fromkeys((".dta", ".sav", ".zsav"), read_labelled),
}
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")


def _file_table(path: Path, wanted: Collection[str], encoding: str | None) -> Table:
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as file:
            if suffix not in (*FRAME_READERS, *WORKBOOKS):
                return _text_table(file.read(), wanted, path, encoding)
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}; check the name and the folder.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); give a data file.") from error
    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix in WORKBOOKS:
                return _workbook_table(path, wanted)
            return FRAME_READERS[suffix](path)
    except InputError:
        raise
    except Exception as error:  # each library has its own exceptions for a damaged file
        raise InputError(
            f"{path} is damaged or not a {suffix} file; save it again, or as CSV."
        ) from error


def read_table(source: Any, wanted: Collection[str] = (), encoding: str | None = None) -> Table:
    """Take a path, '-' for standard input, a pandas or polars frame, or a dict of columns."""
    if isinstance(source, Table):
        return source
    if isinstance(source, pd.DataFrame):
        return Table(source)
    if isinstance(source, str) and source == "-":
        return _text_table(sys.stdin.buffer.read(), wanted, None, encoding)
    if isinstance(source, str | os.PathLike):
        return _file_table(Path(os.path.expanduser(source)), wanted, encoding)
    if isinstance(source, io.IOBase):
        content = source.read()
        if isinstance(content, str):
            return delimited.parse(content, wanted, None)
        return _text_table(content, wanted, None, encoding)
    if hasattr(source, "to_pandas"):
        return _foreign_table(source)
    if isinstance(source, Mapping):
        try:
            single_row = all(pd.api.types.is_scalar(value) for value in source.values())
            return Table(pd.DataFrame([source] if single_row else source))
        except ValueError as error:
            raise InputError(f"These columns do not make a table: {error}.") from error
    raise InputError(
        f"Give the data as a data frame or a file's path, not {type(source).__name__}."
    )
