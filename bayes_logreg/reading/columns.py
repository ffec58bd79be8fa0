"""A column once it has been read: an array of floats, or `Labels`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.table import spelling_key


@dataclass(frozen=True)
class Labels:
    """A column of levels. Code -1 is a missing cell."""

    codes: Array
    levels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def recoded(self, new_codes: Sequence[int] | Array, levels: Sequence[str]) -> "Labels":
        """The column with old level i turned into level `new_codes[i]`."""
        return Labels(np.append(new_codes, -1).astype(int)[self.codes], tuple(levels))

    def without_unused(self) -> "Labels":
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        return self.recoded(
            used.cumsum() - 1, [x for x, u in zip(self.levels, used, strict=True) if u]
        )


type Column = Array | Labels


def is_missing(column: Column) -> Array:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def incomplete_rows(columns: Mapping[str, Column], rows: int) -> Array:
    """Which rows lack a value in any of the columns."""
    incomplete = np.zeros(rows, dtype=bool)
    for column in columns.values():
        incomplete |= is_missing(column)
    return incomplete


def number_label(number: float) -> str:
    """2.0 as '2'."""
    return str(int(number)) if number % 1 == 0 and abs(number) < 1e16 else repr(float(number))


def level_key(level: object) -> str:
    """Spellings with one key are one level: ' Yes.' and 'yes', or '2.0' and 2."""
    key = spelling_key(str(level))
    if re.fullmatch(r"[-+]?\d{1,15}(\.0*|(\.\d*)?e[-+]?\d\d?)?", key):  # 250.10 is not 250.1
        return number_label(float(key))
    return key.rstrip(".") or key


def level_order(level: str) -> tuple[float, str]:
    """Numerals by value, before other text."""
    return float(level) if re.fullmatch(r"-?\d+(\.\d*)?", level) else np.inf, level


def as_labels(column: Column) -> Labels:
    """Numbers become levels, in numerical order."""
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column, sort=True)
    if column.dtype == bool:
        return Labels(codes, tuple(str(value) for value in values))
    return Labels(codes, tuple(map(number_label, values.tolist())))
