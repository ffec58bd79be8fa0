"""Parse a formula into terms. Nothing in it is run.

Column names are swapped for plain aliases before formulaic sees them, so any name works:
`pass`, `dose_µg`, `Sepal.Length`, or anything at all in backticks.
"""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from bayes_logreg.errors import InputError, option
from bayes_logreg.formula.expressions import Expression
from bayes_logreg.limits import (
    DEEPEST_NESTING,
    LONGEST_FORMULA,
    MOST_FACTORS_IN_TERM,
    MOST_TERMS,
)

TOKEN = re.compile(
    r"""Q\(\s*(?P<quote>["'])(?P<quoted>.+?)(?P=quote)\s*\)
      | `(?P<ticked>[^`]+)`
      | "[^"]*" | '[^']*'
      | (?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![^\s+\-*/:^~|(){}\[\],=<>!&%])
      | (?P<word>[^\s+\-*/:^~|(){}\[\],=<>!&%'"`]+)(?P<use>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
NOT_NAMES = {".", "in", "True", "False", "None"}
GROUPING = re.compile(r"\s*v\d+\s*(?:[:/]\s*v\d+\s*)*")
STRATA = re.compile(r"(?<![\w.])strata\s*\(\s*(v\d+\s*(?:,\s*v\d+\s*)*)\)")
EXAMPLE = "write it like 'outcome ~ age + C(group)', with unusual names in `backticks`"

type Term = tuple[Expression, ...]


@dataclass(frozen=True)
class GroupTerm:
    """`(1 + slopes | columns)`. A slope is a term of the formula, given by its factors' labels."""

    columns: tuple[str, ...]
    intercept: bool = True
    slopes: tuple[frozenset[str], ...] = ()
    correlated: bool = True

    @property
    def name(self) -> str:
        return ":".join(self.columns)


@dataclass(frozen=True)
class Formula:
    """`outcome ~ terms + (1 | group)`. A term is a product of expressions."""

    outcome: Expression
    terms: tuple[Term, ...]
    intercept: bool
    group_terms: tuple[GroupTerm, ...]
    failures: Expression | None = None  # of cbind(successes, failures)
    offsets: tuple[Expression, ...] = ()
    strata: tuple[str, ...] = ()  # the columns that name matched sets, which replace the intercept

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The columns that name groups or matched sets."""
        grouping = (name for term in self.group_terms for name in term.columns)
        return tuple(dict.fromkeys([*grouping, *self.strata]))

    @property
    def outcome_variables(self) -> list[str]:
        """The columns left of the ~."""
        return [*self.outcome.variables, *(self.failures.variables if self.failures else ())]

    @cached_property
    def factors(self) -> list[Expression]:
        return list({factor.label: factor for term in self.terms for factor in term}.values())

    @cached_property
    def variables(self) -> list[str]:
        """The columns that a prediction needs."""
        names = [name for factor in self.factors for name in factor.variables]
        return list(dict.fromkeys([*names, *self.groups]))


def _with_aliases(text: str) -> tuple[str, dict[str, str]]:
    """The text with each column name replaced by an alias, and the names by alias."""
    if not isinstance(text, str):
        raise InputError(f"The formula must be text, and comes before the data; {EXAMPLE}.")
    if len(text) > LONGEST_FORMULA:
        raise InputError(f"The formula is over {LONGEST_FORMULA:,} characters; try 'y ~ .'.")
    aliases: dict[str, str] = {}

    def replace(match: re.Match[str]) -> str:
        if match["use"] and match["word"] == "as.factor":
            return f"factor{match['use']}"
        if match["word"] in ("TRUE", "FALSE") and re.search(r"\w\s*=\s*$", text[: match.start()]):
            return match[0].title()  # an option, as R spells it
        word = None if match["use"] or match["word"] in NOT_NAMES else match["word"]
        name = match["quoted"] or match["ticked"] or word
        return f" {aliases.setdefault(name, f'v{len(aliases)}')} " if name else match[0]

    aliased, depth = TOKEN.sub(replace, text).replace("\n", " "), 0
    for bracket in re.findall(r"[()\[\]{}]", aliased):
        depth += 1 if bracket in "([{" else -1
        if depth > DEEPEST_NESTING:
            raise InputError(
                f"Brackets nest more than {DEEPEST_NESTING} deep; simplify the formula."
            )
    return aliased, {alias: name for name, alias in aliases.items()}


def mentioned(text: str) -> list[str]:
    """The column names that a formula or an expression mentions."""
    return list(_with_aliases(text)[1].values())


def _tree(aliased: str, names: dict[str, str]) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(aliased.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        shown = re.sub(r"\bv\d+\b", lambda match: names.get(match[0], match[0]), aliased)
        raise InputError(f"Cannot read {' '.join(shown.split())[:80]!r}; {EXAMPLE}.") from error


def _expression(aliased: str, names: dict[str, str]) -> Expression:
    return Expression.checked(_tree(aliased, names), names)


def _arguments(function: str, aliased: str, names: dict[str, str]) -> list[Expression]:
    """The arguments, if the text is one call of this function."""
    match _tree(aliased, names):
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name == function:
            return [Expression.checked(argument, names) for argument in arguments]
    return []


def parse_expression(text: str) -> Expression:
    """One expression, such as `log(exposure)`."""
    return _expression(*_with_aliases(text))


def _check_expansion(tree: Any, dot: int, names: dict[str, str]) -> None:
    """Count the terms that the operators would make, without making them."""
    order = [tree]
    for node in order:
        order.extend(getattr(node, "args", []))
    counts: dict[int, int] = {}
    for node in reversed(order):
        symbol = node.operator.symbol if hasattr(node, "args") else ""
        sizes = [counts[id(arg)] for arg in getattr(node, "args", [])]
        count = dot if symbol == "." else sum(sizes) or 1
        if symbol in ("*", ":"):
            count = sizes[0] * sizes[1] + count * (symbol == "*")
        elif symbol in ("**", "^"):
            base, power = (getattr(arg, "token", "") for arg in node.args)
            if sizes[0] == 1:
                wanted = f"{names.get(base, 'x')}**{power if power.isdigit() else 2}"
                raise InputError(
                    f"In a formula, {symbol} crosses terms and is not a power; write I({wanted})."
                )
            if not (re.fullmatch("[0-9]", power) and 0 < int(power) <= MOST_FACTORS_IN_TERM):
                raise InputError(
                    f"Terms can be crossed to a degree from 1 to {MOST_FACTORS_IN_TERM}."
                )
            count = sizes[0] ** int(power)
        elif symbol in ("|", "~"):
            raise InputError(
                f"The formula has a misplaced {symbol}; a group is written (1 | name)."
            )
        if count > 10 * MOST_TERMS:
            raise InputError(f"The formula makes more than {MOST_TERMS:,} terms; use fewer.")
        counts[id(node)] = count


def _expand(right: str, dot: list[str], names: dict[str, str]) -> list[list[str]]:
    """Each term's factors, as text, by formulaic's term algebra."""
    parser = DefaultFormulaParser()
    context = {"__formulaic_variables_available__": dot, "__formulaic_variables_used_lhs__": []}
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = parser.get_ast(right, context=context)
            _check_expansion(tree, len(dot), names)
            terms = parser.get_terms_from_ast(tree, context=context).root
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError, AttributeError, LookupError,
            RecursionError, MemoryError, StopIteration) as error:  # fmt: skip
        raise InputError(
            f"Cannot read the right side of the formula; {EXAMPLE} and arithmetic in I()."
        ) from error
    return [[factor.expr for factor in term.factors] for term in terms]


def _group_terms(inside: str, names: dict[str, str]) -> list[GroupTerm]:
    """From the text in the brackets. `a/b` gives the groupings `a` and `a:b`."""
    effects, bars, grouping = re.split(r"(\|+)", inside, maxsplit=1)
    grouping = re.sub(r"(?:C|factor)\(\s*(v\d+)\s*\)", r"\1", grouping)
    if len(bars) > 2 or not (effects.strip() and GROUPING.fullmatch(grouping)):
        raise InputError(
            "Write groups like (1 | site), (1 + arm | site), (1 | school/room) or (1 | a:b)."
        )
    expanded = _expand(effects, [], names)
    slopes = tuple(
        frozenset(_expression(factor, names).label for factor in factors)
        for factors in expanded
        if factors != ["1"]
    )
    nested = accumulate(re.findall(r"v\d+", level) for level in grouping.split("/"))
    return [
        GroupTerm(
            tuple(dict.fromkeys(names[a] for a in aliases)), ["1"] in expanded, slopes, bars == "|"
        )
        for aliases in nested
    ]


def _without_groups(right: str, names: dict[str, str]) -> tuple[str, list[list[GroupTerm]]]:
    """The text with `group_K` in place of each bracket that holds a bar, and what they held."""
    found: list[list[GroupTerm]] = []
    text, opened = "", []
    for character in right:
        text += character
        if character == "(":
            opened.append(len(text) - 1)
        elif character == ")" and opened:
            start = opened.pop()
            in_call = any(re.search(r"\w\s*$", text[:at]) for at in (*opened, start))
            if "|" in text[start:] and not in_call:
                found.append(_group_terms(text[start + 1 : -1], names))
                text = f"{text[:start]} group_{len(found) - 1} "
    return text, found


def parse_formula(text: str, dot: Sequence[str] = ()) -> Formula:
    """Parse a formula in which `.` stands for the columns `dot`."""
    aliased, names = _with_aliases(text)
    left, tilde, right = aliased.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise InputError(f"The formula needs an outcome, a ~ and predictors; {EXAMPLE}.")
    counts = _arguments("cbind", left, names)
    if ("cbind" in left and len(counts) != 2) or re.fullmatch(
        r"\s*v\d+\s*[+/]\s*v\d+\s*|.*\|.*", left
    ):
        raise InputError(
            "Put one column left of the ~; for counts, write cbind(successes, failures) or give "
            f"their totals as {option('trials')}."
        )
    outcome, failures = counts or (_expression(left, names), None)

    right, brackets = _without_groups(right, names)
    strata = [
        names[alias] for found in STRATA.findall(right) for alias in re.findall(r"v\d+", found)
    ]
    right = STRATA.sub(f" group_{len(brackets)} ", right)
    marks = {f"group_{k}": terms for k, terms in enumerate([*brackets, []])}
    alias_of = {name: alias for alias, name in names.items()}
    for name in dot:
        names[alias_of.setdefault(name, f"v{len(names)}")] = name
    expanded = _expand(right, [alias_of[name] for name in dot], names)

    terms, groups, offsets = [], [], []
    parsed: dict[str, Expression] = {}
    for factors in sorted(expanded, key=len):
        if len(factors) == 1 and factors[0] in marks:
            groups += marks[factors[0]]
        elif any(re.search(r"\bgroup_\d", factor) for factor in factors):
            raise InputError("Groups and strata() cannot be part of another term; add them with +.")
        elif len(factors) == 1 and len(found := _arguments("offset", factors[0], names)) == 1:
            offsets += found
        elif factors := [factor for factor in factors if factor != "1"]:
            for factor in set(factors) - set(parsed):
                parsed[factor] = _expression(factor, names)
            terms.append(tuple(parsed[factor] for factor in factors))
    intercept = ["1"] in expanded and not strata
    extras = failures, tuple(offsets), tuple(strata)
    formula = Formula(outcome, tuple(terms), intercept, tuple(dict.fromkeys(groups)), *extras)
    _check_terms(formula)
    return formula


def _check_terms(formula: Formula) -> None:
    if formula.strata and (formula.group_terms or not formula.terms):
        raise InputError("Matched sets need a predictor, and cannot have group effects as well.")
    if not (formula.terms or formula.intercept):
        raise InputError("The formula has no terms; keep the intercept or add a predictor.")
    if (
        len(formula.terms) > MOST_TERMS
        or max(map(len, formula.terms), default=0) > MOST_FACTORS_IN_TERM
    ):
        raise InputError(
            f"A formula may have {MOST_TERMS:,} terms, of up to {MOST_FACTORS_IN_TERM} factors "
            "each; use fewer."
        )
    for expression in (formula.outcome, *formula.factors, *formula.offsets):
        if not expression.variables:
            raise InputError(f"{expression.label} names no column; {EXAMPLE}.")
    if both := set(formula.outcome.variables) & set(formula.variables):
        raise InputError(f"{both.pop()!r} is on both sides of the formula; keep it on one.")
