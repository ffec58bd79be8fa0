"""Decide what a column holds: numbers or levels, and which cells are missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_logreg.core.blocks import Array
from bayes_logreg.errors import InputError, listing
from bayes_logreg.tables.limits import LARGEST_VALUE
from bayes_logreg.tables.numerals import (
    could_be_thousands,
    plain_numbers,
    read_numbers,
    sample_of_text,
)
from bayes_logreg.tables.table import Table, spelling_key

USUAL_MISSING = ("na", "n/a", "nan", "null", ".")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = (
    r"(\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}\.?|\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d{4}|\d{2})"
    rf"|\d{{1,2}}(st|nd|rd|th)?[-/. ]*{MONTH}([-/, ]*\d{{2,4}})?|([a-z]+,? )?{MONTH}[-/ ]+\d.*"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|\d{1,2}/(19|20)\d\d|\d{4} ?[년年].*\d ?[일日월月])([ t,].*)?"
    r"|\d{1,2}:\d\d(:\d\d)?( ?[ap]m)?"
)
DECORATED_NUMBER = r"[^\w]{0,2}\d[\d.,]*\s?\D{0,6}"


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


def number_label(number: float) -> str:
    """2.0 as '2'."""
    return (
        str(int(number)) if number == round(number) and abs(number) < 1e16 else repr(float(number))
    )


def level_key(level: object) -> str:
    """Spellings with one key are one level: ' Yes.' and 'yes', or '2.0' and 2."""
    key = spelling_key(str(level))
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?(e[-+]?\d\d?)?", key):
        return number_label(float(key))
    return key.rstrip(".") or key


def as_labels(column: Column) -> Labels:
    """Numbers become levels, in numerical order."""
    if isinstance(column, Labels):
        return column
    codes, values = pd.factorize(column, sort=True)
    if column.dtype == bool:
        return Labels(codes, tuple(str(value) for value in values))
    return Labels(codes, tuple(map(number_label, values)))


@dataclass
class CellReader:
    """Reads the columns of one table. `missing` are the user's own tokens for a missing cell."""

    table: Table
    missing: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _usual(self) -> tuple[str, ...]:
        return () if "" in self.missing else USUAL_MISSING

    @cached_property
    def _stated(self) -> list[str]:
        return ["", *(token.strip().lower() for token in self.missing)]

    def _checked(self, name: str, numbers: Array) -> Array:
        if self.missing:
            codes = pd.to_numeric(pd.Series(self._stated), errors="coerce").dropna()
            numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
        if (extreme := np.abs(numbers) > LARGEST_VALUE).any():
            row = int(extreme.argmax())
            raise InputError(
                f"Column {name!r} has an infinite or enormous value ({numbers[row]:g}) in "
                f"{self.table.where(row)}; correct it, or leave the cell empty."
            )
        return numbers

    def _refuse_dates(self, name: str, example: object) -> InputError:
        return InputError(
            f"Column {name!r} holds dates or times, such as {str(example)!r}; turn them into "
            f"numbers (days since a start, say), or write C({name}) to make each one a level."
        )

    def _already_numbers(self, name: str, cells: pd.Series) -> Array | None:
        """The column as floats, if that needs no cell-by-cell look."""
        if cells.dtype.kind in "iufb":
            return self._checked(name, np.array(cells.to_numpy(float, na_value=np.nan)))
        numbers = plain_numbers(cells) if cells.dtype == "str" else None
        if numbers is None or (self.table.delimiter != "," and could_be_thousands(numbers)):
            return None
        return self._checked(name, numbers)

    def _distinct(self, cells: pd.Series) -> tuple[Array, pd.Series]:
        """Codes, and the stripped text of each distinct cell. A null becomes an empty cell."""
        if isinstance(cells.dtype, pd.CategoricalDtype):
            codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories
        else:
            codes, distinct = pd.factorize(cells.astype("str"))
        text = pd.concat([pd.Series(distinct).astype("str"), pd.Series([""], dtype="str")])
        text = text.str.strip(" \t\r\n\x00\xa0\u3000\u200b").reset_index(drop=True)
        return np.where(codes < 0, len(text) - 1, codes.astype(int)), text

    def _is_stated(self, text: pd.Series) -> Array:
        return text.str.lower().isin(self._stated).to_numpy()

    def _is_usual(self, text: pd.Series) -> Array:
        return text.str.lower().isin(self._usual).to_numpy()

    def _numbers_of(self, name: str, text: pd.Series) -> Array:
        lower = text.str.lower()
        if lower.isin(["true", "false", *self._stated, *self._usual]).all():
            return lower.map({"true": 1.0, "false": 0.0}).to_numpy(float)
        return read_numbers(text, name, self.table)

    def _stray(self, name: str, codes: Array, text: pd.Series, stray: Array) -> InputError:
        row = int(stray[codes].argmax())
        cell = text[codes[row]]
        return InputError(
            f"Column {name!r} should hold numbers, but {self.table.where(row)} has {cell[:60]!r}; "
            "correct the cell, or declare it missing with --missing."
        )

    def numbers(self, name: str) -> Array:
        """A column that must be numeric."""
        cells = self.table[name]
        if (numbers := self._already_numbers(name, cells)) is not None:
            return numbers
        codes, text = self._distinct(cells)
        numbers, absent = self._numbers_of(name, text), self._is_stated(text) | self._is_usual(text)
        if (stray := np.isnan(numbers) & ~absent)[codes].any():
            raise self._stray(name, codes, text, stray)
        return self._checked(name, np.where(absent, np.nan, numbers)[codes])

    def column(self, name: str, *, as_factor: bool = False, outcome: bool = False) -> Column:
        """A column of either kind. `as_factor` means the user has said that it holds levels."""
        cells = self.table[name]
        if cells.dtype.kind == "c":
            raise InputError(f"Column {name!r} holds complex numbers; give real ones.")
        if cells.dtype.kind in "mM" and not as_factor:
            raise self._refuse_dates(name, cells.iloc[0])

        def lose_labels(numbers: Array, truths: bool) -> bool:
            """True and False should keep their names, and long IDs would collide as floats."""
            too_long = as_factor and np.any(np.abs(numbers) >= 2**53)
            return bool(too_long or (truths and (as_factor or outcome)))

        quick = self._already_numbers(name, cells)
        if quick is not None and not lose_labels(quick, cells.dtype.kind == "b"):
            return quick

        codes, text = self._distinct(cells)
        absent, usual = self._is_stated(text), self._is_usual(text)
        frequency = np.bincount(codes, minlength=len(text)) * ~(absent | usual)
        categorical = isinstance(cells.dtype, pd.CategoricalDtype)
        # Stata and SPSS columns with only some values labelled arrive as mixed categories.
        if not categorical or cells.cat.categories.inferred_type in ("mixed", "mixed-integer"):
            numbers = self._numbers_of(name, text)
            numeric, stray = (
                (frequency > 0) & ~np.isnan(numbers),
                (frequency > 0) & np.isnan(numbers),
            )
            if not stray.any() and not lose_labels(numbers, text[numeric].str.isalpha().any()):
                return self._checked(name, np.where(absent | usual, np.nan, numbers)[codes])
            mostly_numbers = 2 * frequency[numeric].sum() >= frequency.sum() or numeric.sum() > 10
            if stray.any() and mostly_numbers and not as_factor:
                raise self._stray(name, codes, text, stray)
            if not (as_factor or outcome):
                self._refuse_disguised(name, codes, text, frequency)

        for token in [] if outcome else text[usual & ~absent]:
            self._require_missing_elsewhere(name, token)
        return self._levels(name, codes, text, ~(absent | usual), keep_order=categorical)

    def _refuse_disguised(self, name: str, codes: Array, text: pd.Series, frequency: Array) -> None:
        """Dates, and numbers with a unit or a currency sign, are not levels."""
        dates = text.str.lower().str.fullmatch(DATE).to_numpy() & (frequency > 0)
        if 2 * frequency[dates].sum() > frequency.sum():
            raise self._refuse_dates(name, text[dates].iloc[0])
        decorated = text.str.fullmatch(DECORATED_NUMBER).to_numpy() & (frequency > 0)
        if decorated.sum() > 12 and 2 * frequency[decorated].sum() > frequency.sum():
            raise self._stray(
                name, codes, text, decorated & ~text.str.fullmatch(r"[\d.]+").to_numpy()
            )

    @cached_property
    def _tokens_beside_numbers(self) -> set[str]:
        """The usual tokens that stand in some numeric or yes/no column of the file."""
        found: set[str] = set()
        frame = self.table.frame
        text_columns = [j for j, kind in enumerate(frame.dtypes) if kind == "str"]
        for j, sample in zip(text_columns, sample_of_text(self.table), strict=True):
            rest = sample[~(self._is_usual(sample) | self._is_stated(sample))].str.lower()
            if (
                len(rest)
                and rest.str.fullmatch(r"[-+]?[.,]?\d[-+e\d.,]*|true|false|yes|no|y|n").all()
            ):
                found.update(set(frame.iloc[:, j].str.strip().str.lower()) & set(self._usual))
        return found

    def _require_missing_elsewhere(self, name: str, token: str) -> None:
        if token.lower() not in self._tokens_beside_numbers:
            raise InputError(
                f"In column {name!r}, {token!r} could be a level or a missing value; give "
                f"--missing {token} if it is missing, or --missing '' if it is a level."
            )

    def _levels(
        self, name: str, codes: Array, text: pd.Series, present: Array, keep_order: bool
    ) -> Labels:
        """Merge spellings that differ only by case, under the commonest of them."""
        frequency = np.bincount(codes, minlength=len(text))
        spellings: dict[str, Counter[str]] = {}
        tidy = [unicodedata.normalize("NFC", cell) for cell in text.tolist()]
        keys = [level_key(cell) for cell in tidy]
        for i in np.flatnonzero(present & (frequency > 0)):
            spellings.setdefault(keys[i], Counter())[tidy[i]] += frequency[i]
        chosen = {}
        for key, seen in spellings.items():
            chosen[key] = min(seen, key=lambda spelling: (-seen[spelling], spelling))
            if len(seen) > 1:
                variants = listing(map(repr, sorted(seen)))
                # AA, Aa and aa are three genotypes.
                if (len(spellings) == 1 and len(key) <= 2) or re.fullmatch(r"([a-z])\1", key):
                    raise InputError(
                        f"In column {name!r}, {variants} differ only by case and may be one level "
                        "or several; spell them the same, or give them distinct names."
                    )
                self.notes.append(f"In {name}, {variants} were read as one level.")
        levels = list(chosen.values()) if keep_order else sorted(chosen.values())
        position = {level_key(level): i for i, level in enumerate(levels)}
        new_codes = np.where(present, [position.get(key, -1) for key in keys], -1)
        return Labels(new_codes[codes], tuple(levels))

    def known_levels(self, name: str, levels: Sequence[str]) -> Labels:
        """New rows of a column that had these levels. Any others are added after them."""
        codes, text = self._distinct(self.table[name])
        position = {level_key(level): i for i, level in enumerate(levels)}
        found, new_codes = list(levels), []
        absent, usual = self._is_stated(text), self._is_usual(text)
        for i, cell in enumerate(text.tolist()):
            key = level_key(cell)
            if key not in position and not (absent[i] or usual[i]):
                position[key] = len(found)
                found.append(cell)
            new_codes.append(position.get(key, -1))
        return Labels(np.array(new_codes)[codes], tuple(found))
