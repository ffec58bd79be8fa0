"""All that a fit must remember about its table: enough to name terms and to read new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError
from bayes_logreg.formula.encoder import Encoder, Locator, unseen_level
from bayes_logreg.formula.expressions import Evaluator, Expression
from bayes_logreg.formula.parsing import parse_expression
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.reading.columns import Column, Labels, as_labels, level_key

LEARNED_SCALE = "scale(slopes)"


@dataclass(frozen=True)
class TermPriorUsed:
    """A prior as it was really used, in the user's units."""

    term: str
    kind: str  # "Normal", "StudentT", "Flat", "LearnedScale", or a spread's prior in full
    location: float | None = None
    scale: float | None = None
    df: float | None = None


@dataclass(frozen=True)
class Rows:
    """Encoded rows to predict for."""

    design: Array  # (rows, terms), in working units
    offset: Array
    groups: list[Array]  # each row's group, or -1 for a new one

    @classmethod
    def of(cls, problem: Problem) -> "Rows":
        """A problem's own rows."""
        return cls(problem.design, problem.offset[0], [g.index for g in problem.groups])

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.design[rows], self.offset[rows], [index[rows] for index in self.groups])


@dataclass(frozen=True)
class Schema:
    """Names, levels, ranges and scales. It holds no rows."""

    encoder: Encoder
    columns: list[str]  # of the design
    outcome: Outcome
    variables: dict[str, Variable]
    scaling: Scaling
    priors: list[TermPriorUsed]
    rows: RowsUsed
    groups: dict[str, list[str]] = field(default_factory=dict)  # levels, in the problem's order
    offset: str | None = None
    missing: list[str] = field(default_factory=list)

    @cached_property
    def terms(self) -> list[str]:
        """The name of each coefficient."""
        return self.outcome.term_names(self.columns)

    @property
    def spreads(self) -> list[str]:
        """The name of each unknown standard deviation."""
        learned = any(prior.kind == "LearnedScale" for prior in self.priors)
        return [f"sd({name})" for name in self.groups] + [LEARNED_SCALE] * learned

    @property
    def coefficient_priors(self) -> list[TermPriorUsed]:
        """The prior of each coefficient."""
        return self.priors[: len(self.columns)] * (len(self.outcome.classes) - 1)

    @cached_property
    def slopes(self) -> Array:
        """Which coefficients are log odds ratios, rather than log odds.

        In a model with no intercept, the first factor's levels take its place.
        """
        is_slope = np.arange(len(self.columns)) > 0
        if not self.scaling.intercept:
            is_slope = np.array(
                [
                    "[T." in column.name
                    or any(label not in self.encoder.levels for label, _ in column.parts)
                    for column in self.encoder.columns
                ]
            )
        return np.tile(is_slope, len(self.outcome.classes) - 1)

    @property
    def slope_terms(self) -> list[str]:
        """The names of the coefficients that are not intercepts."""
        return list(compress(self.terms, self.slopes))

    @cached_property
    def offset_expression(self) -> Expression | None:
        return parse_expression(self.offset) if self.offset else None

    def encode(self, columns: Mapping[str, Column], rows: int, where: Locator) -> Rows:
        """Encode complete rows with the training state."""
        for name, column in columns.items():
            levels = self.variables[name].levels
            if not (levels and isinstance(column, Labels)) or name in self.groups:
                continue
            if (unseen := column.codes >= len(levels)).any():
                row = int(unseen.argmax())
                raise unseen_level(name, column.levels[column.codes[row]], where(row), levels)
        design = self.scaling.apply(self.encoder.encode(columns, rows, where))
        offset = np.zeros(rows)
        if self.offset_expression:
            offset = numeric_values(
                self.offset_expression, Evaluator(columns, self.encoder.state), where
            )
        groups = []
        for name, levels in self.groups.items():
            labels = as_labels(columns[name])
            known = self._group_codes[name]
            groups.append(
                labels.recoded([known.get(level_key(x), -1) for x in labels.levels], levels).codes
            )
        return Rows(design, offset, groups)

    @cached_property
    def _group_codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {level_key(level): code for code, level in enumerate(levels)}
            for name, levels in self.groups.items()
        }


def numeric_values(expression: Expression, evaluate: Evaluator, where: Locator) -> Array:
    """An expression that must give one finite number for each row."""
    values = evaluate(expression)
    if not isinstance(values, np.ndarray):
        raise InputError(f"{expression.label} must give one number for each row.")
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"{expression.label} is undefined or infinite in {where(int(finite.argmin()))}; "
            "correct that row or change the transform."
        )
    return values
