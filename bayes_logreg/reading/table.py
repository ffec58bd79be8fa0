"""A table as the user gave it: cells not yet interpreted, and a way to point at them."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import pandas as pd

from bayes_logreg.errors import InputError, unknown
from bayes_logreg.numerics.blocks import Array

type Code = float | str


def spelling_key(text: str) -> str:
    """What is left of a name or level when case, padding and Unicode form are ignored."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub("[\x00\u200b\ufeff]", "", folded).split())


@lru_cache(2**14)
def name_key(name: str) -> str:
    """As `spelling_key`, and `birth weight` is also `birth_weight`."""
    return spelling_key(name.replace("_", " "))


@dataclass(frozen=True)
class Table:
    """A frame, and where it came from."""

    frame: pd.DataFrame
    path: Path | None = None
    lines: Array | None = None  # each row's line in the file
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    value_labels: dict[str, dict[Code, str]] = field(default_factory=dict)  # by column
    column_labels: dict[str, str | None] = field(default_factory=dict)  # what each column holds
    decimal: str | None = None  # the decimal mark, if the user has named it
    typed: frozenset[int] = frozenset()  # columns whose decimal points we wrote, from a sheet
    doubt: str = ""  # why a name may have been misread

    @cached_property
    def names(self) -> list[str]:
        return [str(name).strip() for name in self.frame.columns]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def position(self, name: str) -> int:
        """Find a column by its exact name or, failing that, in another letter case."""
        alike = self._positions.get(name_key(name), [])
        found = [position for position in alike if self.names[position] == name] or alike
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {name!r}; rename all but one.")
        if found:
            return found[0]
        for other in self.names:
            if other.startswith(name) and not re.match(r"[\w.]", other[len(name) :]):
                raise InputError(f"There is no column {name!r}; write `{other}` in backticks.")
        raise InputError(
            f"{unknown('column', name, filter(None, self.names))} {self.doubt}".strip()
        )

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def __getitem__(self, name: str) -> pd.Series:
        return self.frame[self.frame.columns[self.position(name)]]

    def labels(self, name: str) -> dict[Code, str]:
        """A Stata or SPSS column's labels, by code."""
        return (
            self.value_labels.get(self.names[self.position(name)], {}) if self.value_labels else {}
        )

    def descriptions(self, names: Iterable[str]) -> dict[str, str]:
        """The variable labels that a Stata or SPSS file has for any of these names."""
        known = (name for name in names if name in self) if self.column_labels else ()
        found = {name: self.column_labels.get(self.names[self.position(name)]) for name in known}
        return {name: label.strip() for name, label in found.items() if label and label.strip()}

    def where(self, row: int) -> str:
        """Name a row so that the user can find it."""
        if self.lines is not None:
            return f"row {row + 1} (line {self.lines[row]} of the file)"
        if self.path is not None:
            return f"row {row + 1}"
        return f"the row with index {self.frame.index[row]}"
