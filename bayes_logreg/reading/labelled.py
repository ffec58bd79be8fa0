"""Stata and SPSS files, whose columns hold numeric codes with labels on some or all of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.reading.table import Table


def read_labelled(path: Path) -> Table:
    """The codes, with the labels kept beside them."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame: Any
    frame, about = read(str(path))
    for name, kind in about.readstat_variable_types.items():
        if kind == "float":  # single precision, in which the user's 0.1 is 0.10000000149
            frame[name] = frame[name].to_numpy(np.float32).astype(str).astype(float)
    return Table(frame.infer_objects(), path, value_labels=about.variable_value_labels)


def with_labels(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """A factor in code order if every code has a label; otherwise still numbers.

    A label far outside the other values, such as 999 = Unknown, is left as text so that it
    is reported rather than fitted.
    """
    seen = sorted(codes.dropna().unique())
    plain = [code for code in seen if code not in labels]
    if not plain:
        levels = list(dict.fromkeys(labels[code] for code in seen))
        return pd.Series(pd.Categorical(codes.map(labels), levels), codes.index)
    if codes.dtype.kind not in "iuf":
        return codes.replace(labels)
    reach = max((plain[-1] - plain[0]) / 2, 1)
    far = {
        c: text
        for c, text in labels.items()
        if c in seen and not plain[0] - reach <= c <= plain[-1] + reach
    }
    return codes.astype(object).replace(far) if far else codes
