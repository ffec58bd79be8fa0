"""Decide what a column holds: numbers or levels, and which cells are missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_logreg.errors import InputError, listing, option, plural
from bayes_logreg.limits import LARGEST_VALUE
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels, level_key, level_order, number_label
from bayes_logreg.reading.labelled import with_labels
from bayes_logreg.reading.missing_codes import labelled_code, unlabelled_code
from bayes_logreg.reading.numerals import (
    as_typed,
    could_be_lists,
    could_be_thousands,
    plain_numbers,
    read_numbers,
    sample_of_text,
)
from bayes_logreg.reading.table import Table, name_key

USUAL_MISSING = ("na", "n/a", "nan", "null", ".", "#n/a", "<na>")
SPREADSHEET_ERRORS = ("#null!", "#div/0!", "#value!", "#ref!", "#name?", "#num!")
MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
DATE = (
    r"(\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}\.?|\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d{4}|\d{2})"
    rf"|\d{{1,2}}(st|nd|rd|th)?[-/. ]*{MONTH}([-/, ]*\d{{2,4}})?|([a-z]+,? )?{MONTH}[-/ ]*\d.*"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|\d{1,2}/(19|20)\d\d|\d{4} ?[년年].*\d ?[일日월月])([ t,:].*)?"
    r"|([02-9]|[012]\d):[0-5]\d(:\d\d)?( ?[ap]m)?"  # not 1:16, which is a titre
    r"|(-?\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(\.\d+)?"
)
DECORATED_NUMBER = r"[^\w]{0,2}\d[\d.,]*\s?\D{0,6}"
BEYOND_LIMIT = r"[<>≤≥]=? ?[-+]?[.,]?\d[\d.,]*"
RAISED = r"[-+]?\d[\d.,x ]*[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+"  # a power, or a footnote's mark
TRUTHS = {"1": "true", "0": "false"}


def _meant_as_numbers(text: pd.Series, frequency: Array, numeric: Array) -> bool:
    """Whether a column with some text in it is still a measurement, as 4.8 and <0.05 are."""
    others = text[(frequency > 0) & ~numeric]
    return bool(
        2 * frequency[numeric].sum() >= frequency.sum()
        or numeric.sum() > min(10, len(others) + 1)
        or (numeric.any() and others.str.fullmatch(BEYOND_LIMIT).any())
        or others.str.fullmatch(RAISED).all()
    )


@dataclass
class CellReader:
    """Reads the columns of one table.

    `missing` are the user's own tokens for a missing cell, and `real` the numbers that only look
    like one. Either may be for one column, as in 'age=99'.
    """

    table: Table
    missing: Sequence[str] = ()
    real: Sequence[str] = ()
    found_missing: bool = False  # whether any cell matched one of the user's tokens
    merged: list[str] = field(default_factory=list)  # notes on spellings read as one level
    decimal_commas: list[str] = field(default_factory=list)  # the columns that had them

    @cached_property
    def _usual(self) -> tuple[str, ...]:
        return () if "" in self.missing else USUAL_MISSING

    def _tokens(self, given: Sequence[str], name: str) -> list[str]:
        """Those that apply to a column."""
        tokens = []
        for token in given:
            column, _, value = token.partition("=")
            if not (column and value and column in self.table):
                tokens.append(token)
            elif name_key(column) == name_key(name):
                tokens.append(value)
        return [token.strip().lower() for token in tokens if token.strip()]

    def _values(self, given: Sequence[str], name: str) -> list[float]:
        """The numbers among a column's tokens, and the codes of its labels among them."""
        if not (tokens := self._tokens(given, name)):
            return []
        labels = self.table.labels(name).items()
        codes = [str(code) for code, label in labels if label.strip().lower() in tokens]
        text = pd.Series([*tokens, *codes], dtype="str").str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce").dropna().astype(float).tolist()

    def notes(self) -> list[str]:
        """What was done to the table, and to the columns read so far."""
        commas = listing(dict.fromkeys(self.decimal_commas))
        marks = [f"The decimal mark is a comma in {commas}."] * bool(commas)
        return list(dict.fromkeys([*self.table.notes, *self.merged, *marks]))

    def _cells(self, name: str) -> pd.Series:
        """A column, with Stata's or SPSS's labels put in where they apply."""
        cells, labels = self.table[name], self.table.labels(name)
        return with_labels(self._without_stated_codes(name), labels) if labels else cells

    def _without_stated_codes(self, name: str) -> pd.Series:
        cells = self.table[name]
        stated = cells.isin(self._values(self.missing, name))
        self.found_missing |= stated.any()
        return cells.mask(stated)

    def _checked(self, name: str, numbers: Array) -> Array:
        if self.missing and (stated := np.isin(numbers, self._values(self.missing, name))).any():
            numbers, self.found_missing = np.where(stated, np.nan, numbers), True
        if (extreme := np.abs(numbers) > LARGEST_VALUE).any():
            row = int(extreme.argmax())
            raise InputError(
                f"Column {name!r} has an infinite or enormous value ({numbers[row]:g}) in "
                f"{self.table.where(row)}; correct it, or leave the cell empty."
            )
        return numbers

    def refuse_codes(
        self, name: str, numbers: Array, trained_on: tuple[float, float] | None = None
    ) -> None:
        """Stop at a number that seems to stand for a missing value.

        In new rows only a label shows that, on a number outside the range `trained_on`.
        """
        if real := self._values(self.real, name):
            numbers = np.where(np.isin(numbers, real), np.nan, numbers)
        labels = self.table.labels(name)
        if trained_on:
            lowest, highest = trained_on
            labels = {
                code: label
                for code, label in labels.items()
                if not (isinstance(code, str) or lowest <= code <= highest)
            }
        code = labelled_code(np.append(numbers, trained_on or []), labels) if labels else None
        if code is None and not trained_on:
            code = unlabelled_code(numbers)
        if code is not None:
            shown, count = number_label(code), int(np.sum(numbers == code))
            label = f", labelled {labels[code]!r}," if code in labels else ""
            or_real = f", or {option('real', shown)} if it is a real value" * (not trained_on)
            raise InputError(
                f"Column {name!r} has {shown}{label} in {plural(count, 'row')}, which looks like "
                f"a code for a missing value; give {option('missing', shown)} if it is one "
                f"({option('missing', f'{name}={shown}')} for this column alone){or_real}."
            )

    def _refuse_dates(self, name: str, example: object) -> InputError:
        return InputError(
            f"Column {name!r} holds dates, times or durations, such as {str(example)!r}; "
            f"turn them into numbers (days since a start, say), or write C({name}) to make each "
            "one a level."
        )

    def _already_numbers(self, name: str, cells: pd.Series) -> Array | None:
        """The column as floats, if that needs no cell-by-cell look."""
        if cells.dtype.kind in "iufb":
            return self._checked(name, as_typed(cells))
        numbers = plain_numbers(cells) if cells.dtype == "str" else None
        if numbers is None or could_be_thousands(cells, self.table):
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

    def _is_stated(self, name: str, text: pd.Series) -> Array:
        """Which cells are missing beyond doubt: empty, an error's value, or declared so."""
        lower = text.str.lower()
        stated = lower.isin(self._tokens(self.missing, name)).to_numpy()
        if numbers := self._values(self.missing, name):
            stated = stated | pd.to_numeric(text, errors="coerce").isin(numbers).to_numpy()
        self.found_missing |= stated.any()
        return stated | lower.isin(["", *(SPREADSHEET_ERRORS if self._usual else ())]).to_numpy()

    def _is_usual(self, text: pd.Series) -> Array:
        return text.str.lower().isin(self._usual).to_numpy()

    def _numbers_of(self, name: str, text: pd.Series, absent: Array) -> tuple[Array, bool]:
        """As `read_numbers`. Missing cells say nothing about the decimal mark."""
        lower = text.str.lower()
        if lower[~absent].isin(["true", "false"]).all():
            return lower.map({"true": 1.0, "false": 0.0}).to_numpy(float), False
        return read_numbers(text.mask(absent, ""), name, self.table)

    def _stray(
        self, name: str, codes: Array, text: pd.Series, stray: Array, levels: bool = False
    ) -> InputError:
        row = int(stray[codes].argmax())
        cell = text[codes[row]]
        return InputError(
            f"Column {name!r} should hold numbers, but {self.table.where(row)} has {cell[:60]!r}; "
            f"correct the cell, or declare it missing with {option('missing', cell[:60])}"
            + ", or delete the row if it is part of the header"
            * (row == 0 and self.table.lines is not None)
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
        absent = self._is_stated(name, text) | self._is_usual(text)
        numbers, commas = self._numbers_of(name, text, absent)
        if (stray := np.isnan(numbers) & ~absent)[codes].any():
            raise self._stray(name, codes, text, stray)
        self.decimal_commas += [name] * commas
        return self._checked(name, numbers[codes])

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
        absent, usual = self._is_stated(name, text), self._is_usual(text)
        frequency = np.bincount(codes, minlength=len(text)) * ~(absent | usual)
        categorical = cells.dtype == "category"
        lists = could_be_lists(text, self.table)
        if lists and not (as_factor or outcome) and text[frequency > 0].str.match(r"\d").all():
            raise InputError(
                f"In column {name!r}, {text[text.str.contains(',')].iloc[0]!r} could be a list of "
                f"answers or a decimal; write C({name}) for answers, or give "
                f"{option('decimal', ',')} for decimals."
            )
        if not (categorical or (lists and (as_factor or outcome))):
            numbers, commas = self._numbers_of(name, text, absent | usual)
            numeric = (frequency > 0) & ~np.isnan(numbers)
            stray = (frequency > 0) & ~numeric
            if not stray.any() and not lose_labels(
                numbers[numeric], text[numeric].str.isalpha().any()
            ):
                self.decimal_commas += [name] * commas
                return self._checked(name, numbers[codes])
            if stray.any() and not as_factor and _meant_as_numbers(text, frequency, numeric):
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
            rest = rest[
                ~rest.isin(["", *self._usual, *self._tokens(self.missing, self.table.names[j])])
            ]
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
                f"{option('missing', token)} if it is missing, or {option('missing', '')} if it "
                "is a level."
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
                self.merged.append(f"In {name}, {variants} were read as one level.")
        levels = list(chosen.values()) if keep_order else sorted(chosen.values(), key=level_order)
        position = {level_key(level): i for i, level in enumerate(levels)}
        new_codes = np.where(present, [position.get(key, -1) for key in keys], -1)
        return Labels(new_codes[codes], tuple(levels))

    def known_levels(self, name: str, levels: Sequence[str], coded: Mapping[str, int]) -> Labels:
        """New rows of a column that had these levels and codes. Other levels are added after."""
        codes, text = self._distinct(self._cells(name))
        position = {level_key(level): i for i, level in enumerate(levels)}
        truths = {code: position[word] for code, word in TRUTHS.items() if word in position}
        # A label may itself be a numeral, so codes are tried only if the cells are not all levels.
        if any(level_key(cell) in coded.keys() - position for cell in text.tolist()):
            position |= coded
        position = truths | position
        found, new_codes = list(levels), []
        absent, usual = self._is_stated(name, text), self._is_usual(text)
        for i, cell in enumerate(text.tolist()):
            key = level_key(cell)
            if key not in position and not (absent[i] or usual[i]):
                position[key] = len(found)
                found.append(cell)
            new_codes.append(position.get(key, -1))
        return Labels(np.array(new_codes)[codes], tuple(found))
