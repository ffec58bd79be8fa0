"""Decide what a column holds: numbers or levels, and which cells are missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_logreg.errors import InputError, listing
from bayes_logreg.limits import LARGEST_VALUE
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels, level_key, level_order
from bayes_logreg.reading.labelled import with_labels
from bayes_logreg.reading.numerals import (
    could_be_thousands,
    plain_numbers,
    read_numbers,
    sample_of_text,
)
from bayes_logreg.reading.table import Table

USUAL_MISSING = ("na", "n/a", "nan", "null", ".", "#n/a", "<na>")
MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
DATE = (
    r"(\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}\.?|\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d{4}|\d{2})"
    rf"|\d{{1,2}}(st|nd|rd|th)?[-/. ]*{MONTH}([-/, ]*\d{{2,4}})?|([a-z]+,? )?{MONTH}[-/ ]*\d.*"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|\d{1,2}/(19|20)\d\d|\d{4} ?[년年].*\d ?[일日월月])([ t,:].*)?"
    r"|([02-9]|[012]\d):[0-5]\d(:\d\d)?( ?[ap]m)?"  # not 1:16, which is a titre
)
DECORATED_NUMBER = r"[^\w]{0,2}\d[\d.,]*\s?\D{0,6}"


@dataclass
class CellReader:
    """Reads the columns of one table. `missing` are the user's own tokens for a missing cell."""

    table: Table
    missing: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    found_missing: bool = False  # whether any cell matched one of the user's tokens

    @cached_property
    def _usual(self) -> tuple[str, ...]:
        return () if "" in self.missing else USUAL_MISSING

    @cached_property
    def _stated(self) -> list[str]:
        return [token.strip().lower() for token in self.missing if token.strip()]

    @cached_property
    def _stated_numbers(self) -> Array:
        tokens = pd.Series(self._stated, dtype="str").str.replace(",", ".")
        return pd.to_numeric(tokens, errors="coerce").dropna().to_numpy(float)

    def _cells(self, name: str) -> pd.Series:
        """A column, with Stata's or SPSS's labels put in where they apply."""
        cells, labels = self.table[name], self.table.labels(name)
        return with_labels(self._without_stated_codes(name), labels) if labels else cells

    def _without_stated_codes(self, name: str) -> pd.Series:
        cells, labels = self.table[name], self.table.labels(name)
        codes = [code for code, label in labels.items() if label.strip().lower() in self._stated]
        stated = cells.isin([*codes, *self._stated_numbers])
        self.found_missing |= stated.any()
        return cells.mask(stated)

    def _checked(self, name: str, numbers: Array) -> Array:
        if self._stated and (stated := np.isin(numbers, self._stated_numbers)).any():
            numbers, self.found_missing = np.where(stated, np.nan, numbers), True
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
        if numbers is None or could_be_thousands(cells):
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
        stated = text.str.lower().isin(self._stated).to_numpy()
        if len(self._stated_numbers):
            stated = (
                stated | pd.to_numeric(text, errors="coerce").isin(self._stated_numbers).to_numpy()
            )
        self.found_missing |= stated.any()
        return stated | (text == "").to_numpy()

    def _is_usual(self, text: pd.Series) -> Array:
        return text.str.lower().isin(self._usual).to_numpy()

    def _numbers_of(self, name: str, text: pd.Series) -> Array:
        lower = text.str.lower()
        if lower.isin(["true", "false", "", *self._stated, *self._usual]).all():
            return lower.map({"true": 1.0, "false": 0.0}).to_numpy(float)
        return read_numbers(text, name, self.table)

    def _stray(
        self, name: str, codes: Array, text: pd.Series, stray: Array, levels: bool = False
    ) -> InputError:
        row = int(stray[codes].argmax())
        cell = text[codes[row]]
        return InputError(
            f"Column {name!r} should hold numbers, but {self.table.where(row)} has {cell[:60]!r}; "
            "correct the cell, or declare it missing with --missing"
            + f", or write C({name}) if the values are levels" * levels
            + "."
        )

    def numbers(self, name: str) -> Array:
        """A column that must be numeric."""
        cells = self._cells(name)
        if self.table.labels(name) and cells.dtype == "category":
            cells = self._without_stated_codes(name)
        if (numbers := self._already_numbers(name, cells)) is not None:
            return numbers
        codes, text = self._distinct(cells)
        numbers, absent = self._numbers_of(name, text), self._is_stated(text) | self._is_usual(text)
        if (stray := np.isnan(numbers) & ~absent)[codes].any():
            raise self._stray(name, codes, text, stray)
        return self._checked(name, np.where(absent, np.nan, numbers)[codes])

    def column(self, name: str, *, as_factor: bool = False, outcome: bool = False) -> Column:
        """A column of either kind. `as_factor` means the user has said that it holds levels."""
        cells = self._cells(name)
        if cells.dtype.kind == "c":
            raise InputError(f"Column {name!r} holds complex numbers; give real ones.")
        kind = cells.cat.categories.dtype if cells.dtype == "category" else cells.dtype
        if (kind.kind in "mM" or isinstance(kind, pd.PeriodDtype)) and not as_factor:
            raise self._refuse_dates(name, cells.iloc[0])

        def lose_labels(numbers: Array, truths: bool) -> bool:
            """True and False keep their names; long IDs, or 250.1 and 250.10, would collide."""
            if truths or not as_factor:
                return truths and (as_factor or outcome)
            numbers = numbers[~np.isnan(numbers)]
            return bool(np.any(np.abs(numbers) >= 2**53)) or len(set(numbers.tolist())) < len(
                numbers
            )

        quick = None if as_factor and cells.dtype == "str" else self._already_numbers(name, cells)
        if quick is not None and not lose_labels(
            np.unique(quick) if as_factor else quick, cells.dtype.kind == "b"
        ):
            return quick

        codes, text = self._distinct(cells)
        absent, usual = self._is_stated(text), self._is_usual(text)
        frequency = np.bincount(codes, minlength=len(text)) * ~(absent | usual)
        categorical = cells.dtype == "category"
        if not categorical:
            numbers = self._numbers_of(name, text)
            numeric, stray = (
                (frequency > 0) & ~np.isnan(numbers),
                (frequency > 0) & np.isnan(numbers),
            )
            if not stray.any() and not lose_labels(
                numbers[numeric], text[numeric].str.isalpha().any()
            ):
                return self._checked(name, np.where(absent | usual, np.nan, numbers)[codes])
            mostly_numbers = 2 * frequency[numeric].sum() >= frequency.sum() or numeric.sum() > 10
            if stray.any() and mostly_numbers and not as_factor:
                raise self._stray(name, codes, text, stray, levels=not outcome)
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
            rest = sample.str.lower()
            rest = rest[~rest.isin(["", *self._usual, *self._stated])]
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
                if (len(spellings) == 1 and len(key) <= 2) or any(
                    re.fullmatch(r"(?i:([a-z])\1)", x) and x.istitle() for x in seen
                ):
                    raise InputError(
                        f"In column {name!r}, {variants} differ only by case and may be one level "
                        "or several; spell them the same, or give them distinct names."
                    )
                self.notes.append(f"In {name}, {variants} were read as one level.")
        levels = list(chosen.values()) if keep_order else sorted(chosen.values(), key=level_order)
        position = {level_key(level): i for i, level in enumerate(levels)}
        new_codes = np.where(present, [position.get(key, -1) for key in keys], -1)
        return Labels(new_codes[codes], tuple(levels))

    def known_levels(self, name: str, levels: Sequence[str]) -> Labels:
        """New rows of a column that had these levels. Any others are added after them."""
        codes, text = self._distinct(self._cells(name))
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
