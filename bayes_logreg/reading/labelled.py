"""Stata and SPSS files, whose columns hold numeric codes with labels on some or all of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.reading.table import Code, Table


def read_labelled(path: Path, encoding: str | None) -> Table:
    """The codes, with the labels kept beside them."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame: Any
    frame, about = read(str(path), encoding=encoding)
    single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    frame = frame.infer_objects()
    frame = frame.astype({name: np.float32 for name in single if frame[name].dtype == float})
    labels: dict[str, Any] = about.variable_value_labels
    return Table(frame, value_labels=labels, column_labels=about.column_names_to_labels)


def with_labels(codes: pd.Series, labels: Mapping[Code, str]) -> pd.Series:
    """A factor in code order if every code has a label; otherwise numbers stay numbers."""
    seen = sorted(codes.dropna().unique())
    if all(code in labels for code in seen):
        levels = list(dict.fromkeys(labels[code] for code in seen))
        return pd.Series(pd.Categorical(codes.map(labels), levels), codes.index)
    return codes if codes.dtype.kind in "iuf" else codes.replace(labels)
