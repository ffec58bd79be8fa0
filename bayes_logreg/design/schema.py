"""All that a fit must remember about its table: enough to name terms and to read new rows."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from bayes_logreg.core.problem import Rows
from bayes_logreg.design.groupings import GroupEffect, group_labels
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.design.products import Product
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError
from bayes_logreg.families import find_family
from bayes_logreg.formula.encoder import Encoder, Locator, unseen_level
from bayes_logreg.formula.expressions import Evaluator, Expression
from bayes_logreg.formula.parsing import parse_expression
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.priors.correlations import Correlations
from bayes_logreg.priors.joint import Priors
from bayes_logreg.priors.prior import Distribution
from bayes_logreg.reading.columns import Column, Labels, level_key

LEARNED_SCALE = "scale(slopes)"


class PriorUsed(NamedTuple):
    """What the joint prior says of one term, in the user's units."""

    term: str
    prior: Distribution | Correlations
    location: float | None = None
    scale: float | None = None


def slope_columns(encoder: Encoder) -> Array:
    """Which design columns give log odds ratios. The others give log odds.

    Those are the intercept or, in its place, a term that has every combination of its levels.
    """
    terms = [tuple(label for label, _ in column.parts) for column in encoder.columns]
    levels = {
        term: size == math.prod(len(encoder.levels.get(label, ())) for label in term)
        for term, size in Counter(terms).items()
    }
    return np.array([not levels[term] for term in terms])


def group_key(label: str, salt: str) -> str:
    """What identifies a group: its label, or in a saved fit a salted digest of that."""
    key = level_key(label)
    return hashlib.sha256(f"{salt}{key}".encode(errors="replace")).hexdigest()[:24] if salt else key


@dataclass(frozen=True)
class Schema:
    """Names, levels, ranges and scales. It holds no rows."""

    encoder: Encoder
    columns: list[str]  # of the design
    outcome: Outcome
    variables: dict[str, Variable]
    scaling: Scaling
    joint_prior: Priors
    rows: RowsUsed
    groups: dict[str, list[str]] = field(default_factory=dict)  # levels, in the problem's order
    offset: str | None = None
    missing: list[str] = field(default_factory=list)
    salt: str = ""  # given if the groups' labels have been replaced by digests
    products: dict[str, Product] = field(default_factory=dict)  # columns computed beforehand
    effects: list[GroupEffect] = field(default_factory=list)  # in the problem's order

    @cached_property
    def _terms(self) -> list[tuple[str, int]]:
        return find_family(self.outcome.family).terms(self.outcome.classes, self.columns)

    @cached_property
    def terms(self) -> list[str]:
        """The name of each coefficient."""
        return [name for name, _ in self._terms]

    @cached_property
    def term_columns(self) -> list[int]:
        """The design column of each coefficient."""
        return [column for _, column in self._terms]

    @cached_property
    def predictors(self) -> list[str]:
        """The user's variables: the columns in the terms, less any that are products of others."""
        names = (name for factor in self.encoder.formula.factors for name in factor.variables)
        derived = {*self.products, *self.encoder.absorbed}
        return [name for name in dict.fromkeys(names) if name not in derived]

    @cached_property
    def factor_of(self) -> dict[str, str]:
        """For each column that the formula takes as categorical, that factor's label."""
        factors = [
            f for f in reversed(self.encoder.formula.factors) if f.label in self.encoder.levels
        ]
        return {name: f.label for f in factors for name in (f.declared_factor, f.label) if name}

    @cached_property
    def plain(self) -> dict[str, int]:
        """The numeric variables that are one design column and have no other part, and which."""
        variables = {factor.label: factor.variables for factor in self.encoder.formula.factors}
        parts = [column.parts for column in self.encoder.columns]
        uses = Counter(name for each in parts for label, _ in each for name in variables[label])
        uses.update(
            [*self.products, *(self.offset_expression.variables if self.offset_expression else ())]
        )
        made_from = {j for made in self.products.values() for j in made[:2]}
        return {
            each[0][0]: j
            for j, each in enumerate(parts)
            if len(each) == 1
            and each[0][1] is None
            and uses[each[0][0]] == 1
            and j not in made_from
        }

    @property
    def spreads(self) -> list[str]:
        """The name of each unknown standard deviation."""
        names = [f"sd({effect.name})" for effect in self.effects] + [LEARNED_SCALE]
        return names[: len(self.joint_prior.spreads)]

    @property
    def correlations(self) -> list[str]:
        """The name of each correlation between group effects."""
        pairs = ((self.effects[b], self.effects[a]) for a, b in self.joint_prior.correlations.pairs)
        return [f"corr({first.grouping}: {first.term}, {second.term})" for first, second in pairs]

    @cached_property
    def priors(self) -> list[PriorUsed]:
        """For each design column, then each spread. The intercept's is at the columns' means."""
        joint, scale = self.joint_prior, self.scaling.scale
        to_coef = joint.inverse[: len(scale)] / scale[:, None]
        centres, shares = to_coef @ (joint.location - joint.shift), to_coef * joint.scale
        widths = np.linalg.norm(shares, axis=1)
        if self.scaling.intercept:
            centres[0], widths[0], shares[0] = (
                joint.location[0],
                joint.scale[0],
                np.eye(1, len(joint.scale)),
            )
        kinds = {row: statement.prior for statement in joint.statements for row in statement.rows}
        deciding = np.where(joint.flat & (shares != 0), np.inf, np.abs(shares)).argmax(axis=1)
        used = [
            PriorUsed(name, kinds[row], *((centre, width) if kinds[row].proper else ()))
            for name, row, centre, width in zip(
                self.columns, deciding, (centres + 0.0).tolist(), widths.tolist(), strict=True
            )
        ]
        return used + list(map(PriorUsed, self.spreads, joint.spreads))

    @cached_property
    def slopes(self) -> Array:
        """Which coefficients are log odds ratios."""
        return slope_columns(self.encoder)[self.term_columns]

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
            if not (levels and isinstance(column, Labels)) or name in self.encoder.formula.groups:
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
        groups = {}
        for name, grouped_by in {each.grouping: each.columns for each in self.effects}.items():
            labels, known = group_labels(columns, grouped_by), self._group_codes[name]
            codes = [known.get(group_key(label, self.salt), -1) for label in labels.levels]
            groups[name] = labels.recoded(codes, self.groups[name]).codes
        return Rows(design, offset, [groups[each.grouping] for each in self.effects])

    @cached_property
    def _group_codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {x if self.salt else level_key(x): code for code, x in enumerate(levels)}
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
