"""Turn columns into the design matrix, the same way for training rows and for new ones."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from bayes_logreg.errors import InputError, listing, option
from bayes_logreg.formula.expressions import Evaluator, Factor
from bayes_logreg.formula.parsing import Formula, Term, parse_formula
from bayes_logreg.limits import LARGEST_VALUE, MOST_DESIGN_CELLS, MOST_TERMS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, level_key

type Locator = Callable[[int], str]
type Values = dict[str, Factor | Array | dict[str, Array]]
type Coding = dict[str, bool]  # for each factor of a product: is its reference level left out?


@dataclass(frozen=True)
class DesignColumn:
    """One column: the product of a level, a basis column or the values of each factor."""

    name: str
    parts: tuple[tuple[str, int | str | None], ...]


def check_size(rows: int, terms: int) -> None:
    """Refuse a design that is too large to fit."""
    if terms > MOST_TERMS:
        raise InputError(
            f"The model has {terms:,} terms and the limit is {MOST_TERMS:,}; use fewer, or give "
            "a column with many levels as a group, (1 | name)."
        )
    if rows * terms > MOST_DESIGN_CELLS:
        raise InputError(
            f"{rows:,} rows x {terms:,} terms is over the limit of {MOST_DESIGN_CELLS:,} cells; "
            f"use fewer terms, or count identical rows with {option('weights')}."
        )


@dataclass
class Encoder:
    """A formula and all that it learned from the training rows. Every field is plain JSON."""

    text: str
    dot: list[str] = field(default_factory=list)  # the columns that `.` stands for
    state: dict[str, Any] = field(default_factory=dict)  # of center(), poly() and the like
    levels: dict[str, list[str]] = field(default_factory=dict)  # by categorical factor
    references: dict[str, str] = field(default_factory=dict)
    bases: dict[str, list[str]] = field(default_factory=dict)  # column suffixes, by factor
    absorbed: list[str] = field(default_factory=list)  # columns constant within every matched set

    @classmethod
    def of_numbers(cls, outcome: str, names: list[str]) -> "Encoder":
        """For an intercept and plain columns. Parsing would take as long as a small fit."""
        encoder = cls(f"`{outcome}` ~ {'.' if names else '1'}", names)
        plain = (DesignColumn(name, ((name, None),)) for name in names)
        encoder.columns = [DesignColumn("Intercept", ()), *plain]
        encoder.aliases = [[column.name] for column in encoder.columns]
        return encoder

    @cached_property
    def formula(self) -> Formula:
        return parse_formula(self.text, self.dot)

    def _codings(self, term: Term, spanned: set[frozenset[str]]) -> list[Coding]:
        """How to code a term so that it repeats nothing that earlier terms span.

        A categorical factor spans the constant and its contrasts, so a term spans one product
        for each subset of them. The new ones are kept, and merged where they can be. This is
        the rule of formulaic and patsy.
        """
        labels = [factor.label for factor in term]
        choices = [(True, False) if label in self.levels else (True,) for label in labels]
        subsets = [
            [label for label, kept in zip(labels, keep, strict=True) if kept]
            for keep in product(*choices)
        ]
        codings: list[Coding] = []
        for subset in sorted(subsets, key=len):
            if frozenset(subset) in spanned:
                continue
            spanned.add(frozenset(subset))
            coding = {label: label in self.levels for label in subset}
            while merge := next(_mergers(coding, codings), None):
                codings.remove(merge[0])
                coding[merge[1]] = False
            codings.append(coding)
        return codings

    def _choices(self, label: str, reduced: bool) -> list[tuple[str, int | str | None]]:
        if label in self.bases:
            return [(f"{label}[{suffix}]", suffix) for suffix in self.bases[label]]
        if label not in self.levels:
            return [(label, None)]
        return [
            (f"{label}[T.{level}]" if reduced else f"{label}[{level}]", code)
            for code, level in enumerate(self.levels[label])
            if not (reduced and level == self.references[label])
        ]

    @cached_property
    def columns(self) -> list[DesignColumn]:
        """The design's columns, named as formulaic names them."""
        formula = self.formula
        spanned = {frozenset[str]()} if formula.intercept or formula.strata else set()
        columns = [DesignColumn("Intercept", ())] if formula.intercept else []
        for term in formula.terms:
            for coding in self._codings(term, spanned):
                if all(
                    name in self.absorbed for f in term if f.label in coding for name in f.variables
                ):
                    continue  # the sets' own intercepts take it up
                choices = [self._choices(label, reduced) for label, reduced in coding.items()]
                check_size(1, len(columns) + math.prod(map(len, choices)))
                for backwards in product(*reversed(choices)):
                    names, picks = zip(*reversed(backwards), strict=True)
                    parts = tuple(zip(coding, picks, strict=True))
                    columns.append(DesignColumn(":".join(names), parts))
        if len({column.name for column in columns}) < len(columns):
            raise InputError("Two terms have the same name; rename the column, such as Intercept.")
        return columns

    @cached_property
    def aliases(self) -> list[list[str]]:
        """The names by which a prior can reach each column: its own, its term's, its variable's."""
        variables, aliases = {factor.label: factor.variables for factor in self.formula.factors}, []
        for column in self.columns:
            labels = [label for label, _ in column.parts]
            names = [
                column.name,
                *(":".join(each) or column.name for each in (labels, labels[::-1])),
            ]
            if len(labels) == 1 and len(variables[labels[0]]) == 1:
                names.append(variables[labels[0]][0])
            aliases.append(names)
        return aliases

    def untrained(self, formula: Formula | None = None) -> "Encoder":
        """For the same formula or a part of it. Parsing again would take as long as a small fit."""
        fresh = Encoder(self.text, self.dot)
        fresh.formula = formula or self.formula
        return fresh

    def _evaluate(self, evaluate: Evaluator, where: Locator) -> Values:
        values: Values = {}
        for factor in self.formula.factors:
            value = values[factor.label] = evaluate(factor)
            if isinstance(value, Factor) or factor.label in evaluate.columns:
                continue
            for column in value.values() if isinstance(value, dict) else [value]:
                if not (usable := np.abs(column) <= LARGEST_VALUE).all():
                    row = int(usable.argmin())
                    raise InputError(
                        f"{factor.label} is {'undefined' if np.isnan(column[row]) else 'infinite'}"
                        f" in {where(row)}; correct that row or change the transform."
                    )
        return values

    def train(self, columns: Mapping[str, Column], trials: Array, where: Locator) -> Array:
        """Learn levels and transforms from the training rows, and return their design."""
        values = self._evaluate(Evaluator(columns, self.state, trials), where)
        for label, value in values.items():
            if isinstance(value, dict):
                self.bases[label] = list(value)
            elif isinstance(value, Factor):
                levels = self.levels[label] = list(value.labels.levels)
                self.references[label] = value.reference or levels[0]
                if len(levels) < 2:
                    raise InputError(
                        f"{label} is constant: every row used has {levels[0]!r}; drop it from "
                        "the formula."
                    )
        check_size(len(trials), len(self.columns))
        return self._fill(values, len(trials))

    def encode(self, columns: Mapping[str, Column], rows: int, where: Locator) -> Array:
        """The design of new rows."""
        values = self._evaluate(Evaluator(columns, self.state), where)
        for label, levels in self.levels.items():
            value = values[label]
            assert isinstance(value, Factor)
            known = {level_key(level): code for code, level in enumerate(levels)}
            codes = [known.get(level_key(level), -1) for level in value.labels.levels]
            labels = value.labels.recoded(codes, levels)
            if (labels.codes < 0).any():
                row = int(labels.codes.argmin())
                raise unseen_level(
                    label, value.labels.levels[value.labels.codes[row]], where(row), levels
                )
            values[label] = Factor(labels)
        return self._fill(values, rows)

    def _fill(self, values: Values, rows: int) -> Array:
        design = np.empty((rows, len(self.columns)), order="F")
        for out, column in zip(design.T, self.columns, strict=True):
            out[:] = 1
            for label, pick in column.parts:
                value = values[label]
                if isinstance(value, Factor):
                    out *= value.labels.codes == pick
                else:
                    out *= value[str(pick)] if isinstance(value, dict) else value
        return design


def unseen_level(name: str, level: str, where: str, levels: list[str]) -> InputError:
    """The error for a level that the fit knows nothing about."""
    return InputError(
        f"{name} is {level!r} in {where}, which the fit has not seen; its levels are "
        f"{listing(map(repr, levels))}."
    )


def _mergers(coding: Coding, earlier: list[Coding]) -> Iterator[tuple[Coding, str]]:
    """Earlier codings that lack just one of this one's reduced factors, with that factor."""
    for other in earlier:
        extra = coding.items() - other.items()
        if len(coding) == len(other) + 1 and len(extra) == 1:
            label, reduced = extra.pop()
            if reduced:
                yield other, label
