"""Open a file or take a data frame."""

import bz2
import gzip
import io
import lzma
import os
import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from bayes_logreg.errors import InputError, option
from bayes_logreg.reading import delimited
from bayes_logreg.reading.labelled import read_labelled
from bayes_logreg.reading.table import Table

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# A table holds too little text to tell more code pages apart; others are named by the user.
CODE_PAGES = ["cp1252", "cp949"]
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
LABELLED = (".dta", ".sav", ".zsav")
COMPRESSED: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
}
OTHER_FORMATS = {
    suffix: name
    for name, suffixes in {
        "an R data file": ".rds .rda .rdata",
        "a SAS file": ".sas7bdat .xpt",
        "a portable SPSS file": ".por",
        "a JSON file": ".json .jsonl .ndjson",
        "an Arrow or Feather file": ".arrow .feather",
        "an HDF5 or netCDF file": ".h5 .hdf5 .nc",
        "a pickle": ".pkl .pickle",
        "a NumPy or MATLAB file": ".npy .npz .mat",
        "a database": ".db .sqlite .duckdb .mdb .accdb .dbf",
        "an archive": ".zip .tar .tgz .7z .rar .zst",
        "an Apple Numbers file": ".numbers",
        "a document": ".pdf .doc .docx .html .htm .xml",
    }.items()
    for suffix in suffixes.split()
}
SIGNATURES = {
    b"PK\x03\x04": "an .xlsx or .ods workbook, or a .zip archive",
    b"\xd0\xcf\x11\xe0": "an .xls workbook",
    b"PAR1\x15": "a .parquet file",
    b"<stata_dta>": "a Stata .dta file",
    b"$FL2@": "an SPSS .sav file",
    b"\x1f\x8b": "a compressed .gz file",
}


def _text_table(content: bytes, wanted: Collection[str], encoding: str | None) -> Table:
    import chardet

    for start, kind in SIGNATURES.items():
        if content.startswith(start):
            raise InputError(f"The input is {kind}, not text; give a file with its true extension.")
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
            f"The file is not text in {encoding or 'a known encoding'}; save it as UTF-8 CSV, "
            f"give it its true extension, or name its encoding with {option('encoding')}."
        ) from error
    table = delimited.parse(text, wanted)
    if encoding or str(used).lower() in UNICODE:
        return table
    guess = f"The file was read as {used}; if names look wrong, give {option('encoding')}."
    return replace(table, notes=[guess, *table.notes], doubt=guess)


def _arrow_table(arrow: pa.Table) -> Table:
    """From Parquet, polars or Arrow, with every integer exact and every cell printable."""
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    frame = arrow.to_pandas(types_mapper=exact.get)
    frame = frame.reset_index(drop=not any(frame.index.names))
    # Other writers list an unordered category's levels as they meet them.
    order_chosen = {b"pandas", b"r"} & set(arrow.schema.metadata or ())
    for j, (_, cells) in enumerate(frame.items()):
        if cells.dtype == "category" and not (order_chosen or cells.cat.ordered):
            frame.isetitem(j, cells.astype("str"))
        elif pd.api.types.infer_dtype(cells) == "bytes":
            frame.isetitem(j, cells.str.decode("utf-8", "backslashreplace"))
    return Table(frame)


def _file_table(
    path: Path, wanted: Collection[str], encoding: str | None, sheet: str | None
) -> Table:
    suffix = path.suffix.lower()
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix
    try:
        with path.open("rb") as file:
            content = b"" if suffix in (*WORKBOOKS, *PARQUET, *LABELLED) else file.read()
    except FileNotFoundError as error:
        raise InputError(f"There is no file {path}; check the name and the folder.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); give a data file.") from error
    if inner in OTHER_FORMATS:
        raise InputError(
            f"{path} is {OTHER_FORMATS[inner]} ({inner}), which is not supported; save the table "
            "as CSV, Excel, Parquet, Stata or SPSS."
        )
    if inner != suffix and inner in (*WORKBOOKS, *PARQUET, *LABELLED):
        raise InputError(f"{path} is a compressed {inner} file; unpack it first.")
    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix in WORKBOOKS:
                from bayes_logreg.reading.workbooks import read_workbook

                return read_workbook(path, wanted, sheet)
            if suffix in PARQUET:
                from pyarrow import parquet

                return _arrow_table(parquet.read_table(path))
            if suffix in LABELLED:
                return read_labelled(path, encoding)
            content = COMPRESSED.get(suffix, bytes)(content)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own exceptions for a damaged file
        or_encoding = f", or check {option('encoding')}" * (suffix in LABELLED)
        raise InputError(
            f"{path} is damaged or not a {suffix} file; save it again, or as CSV{or_encoding}."
        ) from error
    return _text_table(content, wanted, encoding)


def _table(source: Any, wanted: Collection[str], encoding: str | None, sheet: str | None) -> Table:
    if isinstance(source, pd.DataFrame):
        return Table(source)
    if isinstance(source, str) and source == "-":
        return _text_table(sys.stdin.buffer.read(), wanted, encoding)
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        return replace(_file_table(path, wanted, encoding, sheet), path=path)
    if isinstance(source, io.IOBase):
        content = source.read()
        if isinstance(content, str):
            return delimited.parse(content, wanted)
        return _text_table(content, wanted, encoding)
    if hasattr(source, "to_pandas"):
        try:
            arrow = source.to_arrow() if hasattr(source, "to_arrow") else source
            return _arrow_table(arrow) if isinstance(arrow, pa.Table) else Table(source.to_pandas())
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"pandas cannot hold these data ({error}); cast the column."
            ) from error
    if isinstance(source, Mapping):
        try:
            single_row = all(pd.api.types.is_scalar(value) for value in source.values())
            return Table(pd.DataFrame([source] if single_row else source))
        except ValueError as error:
            raise InputError(f"These columns do not make a table: {error}.") from error
    raise InputError(
        f"Give the data as a data frame or a file's path, not {type(source).__name__}."
    )


def read_table(
    source: object,
    wanted: Collection[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Take a path, '-' for standard input, a pandas or polars frame, or a dict of columns."""
    if isinstance(source, Table):
        return source
    if sheet is not None and not str(source).lower().endswith(WORKBOOKS):
        raise InputError(f"Only a workbook has sheets; leave out {option('sheet')}.")
    return replace(_table(source, wanted, encoding, sheet), decimal=decimal)
