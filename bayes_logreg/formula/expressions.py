"""Check and evaluate the expressions in a formula, such as `log(dose)` or `C(site)`.

A formula is data. Its syntax tree is walked here, and only what is listed can happen;
Python's `eval` is never called.
"""

import ast
import copy
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from bayes_logreg.errors import InputError, listing
from bayes_logreg.formula import splines
from bayes_logreg.limits import MOST_BASIS_COLUMNS
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reading.columns import Column, Labels, as_labels, level_key

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
# These remember something of the training rows. Centring keeps a spline apart from the intercept.
STATEFUL: dict[str, Callable[..., Any]] = {
    "center": transforms.center,
    "scale": transforms.scale,
    "poly": transforms.poly,
    "bs": splines.b_spline,
    "cr": splines.centred_spline,
    "ns": splines.natural_spline,
    "cc": partial(transforms.cyclic_cubic_spline, constraints="center"),
}
REFERENCES = ("Treatment", "contr.treatment")
FACTORS = ("C", "factor")
FUNCTIONS = ("I", *FACTORS, *ELEMENTWISE, *STATEFUL)
MOST_NODES = 300
MOST_REPEATED_ROWS = 5_000_000


def _function_name(call: ast.Call) -> str:
    return re.sub(r"^(np|numpy)\.", "", ast.unparse(call.func))


def _check_call(call: ast.Call) -> None:
    name = _function_name(call)
    if name == "offset":
        raise InputError("offset() must be a term of its own; add it with +.")
    codings = [*call.args[1:], *(k.value for k in call.keywords if k.arg == "contrasts")]
    if name in FACTORS and any(
        isinstance(coding, ast.Name)
        or (isinstance(coding, ast.Call) and _function_name(coding) not in REFERENCES)
        for coding in codings
    ):
        raise InputError(
            "Codings such as Sum, Helmert or Poly are unsupported: each level is compared with a "
            "reference. Write C(g), or C(g, ref='b') with the level in quotes."
        )
    if name not in (*FUNCTIONS, *REFERENCES):
        raise InputError(
            f"A formula cannot call {name[:40]}(); it may use {listing(FUNCTIONS, 20)}, and a name "
            "with brackets goes in `backticks`."
        )
    if any(not keyword.arg or keyword.arg.startswith("_") for keyword in call.keywords):
        raise InputError(f"{name}() was given an option that a formula cannot set.")


@dataclass(frozen=True)
class Expression:
    """An allowed syntax tree, whose names are those of columns."""

    tree: ast.expr
    label: str
    variables: tuple[str, ...]

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(ast.Name(name), name, (name,))

    @classmethod
    def checked(cls, tree: ast.expr, names: Mapping[str, str]) -> "Expression":
        """Refuse anything not allowed, and turn aliases back into `names`."""
        nodes: list[ast.AST] = [tree]
        variables: list[str] = []
        for node in nodes:
            if len(nodes) > MOST_NODES:
                raise InputError("An expression in the formula is too long; make it a column.")
            if isinstance(node, ast.Name) and node.id in names:
                variables.append(name := names[node.id])
                node.id = name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
            elif isinstance(node, ast.Call):
                if (
                    not isinstance(node.func, ast.Name | ast.Attribute)
                    or len(list(ast.walk(node.func))) > 6
                ):
                    raise InputError("A formula can call functions only by name.")
                _check_call(node)
                nodes += [*node.args, *(keyword.value for keyword in node.keywords)]
            elif isinstance(node, ast.Compare) and any(
                isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr)
                for side in (node.left, *node.comparators)
            ):
                raise InputError(
                    "Bracket each comparison around & or |, as in I((a > 1) & (b == 2))."
                )
            elif isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare | ast.List | ast.Tuple):
                nodes += ast.iter_child_nodes(node)
            elif isinstance(node, ast.BitXor):
                raise InputError("^ is not a power in a formula; write I(x**2).")
            elif not (isinstance(node, ast.Constant | ast.Load) or type(node) in OPERATORS):
                raise InputError(
                    "A formula may hold only columns, numbers, arithmetic, comparisons and "
                    f"the functions {listing(FUNCTIONS, 20)}."
                )
        if isinstance(tree, ast.Name):
            return cls.column(variables[0])
        return cls(tree, ast.unparse(tree), tuple(dict.fromkeys(variables)))

    @property
    def text(self) -> str:
        """What `parse_expression` reads back."""
        return f"`{self.label}`" if self.label in self.variables else self.label

    @property
    def declared_factor(self) -> str | None:
        """The column, if this is C(column, ...)."""
        tree = self.tree
        if isinstance(tree, ast.Call) and _function_name(tree) in FACTORS and tree.args:
            return self.variables[0] if isinstance(tree.args[0], ast.Name) else None
        return None


@dataclass(frozen=True)
class Factor:
    """A categorical value, and the level that the others are compared with."""

    labels: Labels
    reference: str | None = None


def find_level(wanted: object, levels: tuple[str, ...], column: str) -> int:
    """The position of a level, in any letter case."""
    if isinstance(wanted, Labels | np.ndarray):
        raise InputError(f"Put the level of {column} in quotes; without them it names a column.")
    keys = [level_key(level) for level in levels]
    if level_key(wanted) not in keys:
        shown = level_key(wanted) if isinstance(wanted, float) else wanted
        raise InputError(f"{column} has no level {shown!r}; it has {listing(map(repr, levels))}.")
    return keys.index(level_key(wanted))


def _reference(reference: Any = None, base: Any = None) -> Any:
    return base if reference is None else reference


def _plain(state: Any) -> Any:
    """A transform's state as JSON can hold it."""
    if isinstance(state, dict):
        return {str(key): _plain(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray | np.generic) else state


@dataclass
class Evaluator:
    """Evaluates expressions on columns. Given `repeats`, it is training and fills in `state`."""

    columns: Mapping[str, Column]
    state: dict[str, Any] = field(default_factory=dict)
    repeats: Array | None = None  # how many trials each row stands for

    def __call__(self, expression: Expression) -> Factor | Array | dict[str, Array]:
        if isinstance(expression.tree, ast.Name):
            value = self.columns[expression.variables[0]]
            return Factor(value) if isinstance(value, Labels) else value
        try:
            with np.errstate(all="ignore"):
                result = self._value(expression.tree)
            if isinstance(result, Labels):
                return Factor(result)
            return (
                result if isinstance(result, Factor | dict) else self._numeric(result, vector=True)
            )
        except InputError:
            raise
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            reason = str(error).splitlines()[0].rstrip(".") if str(error) else "bad arguments"
            raise InputError(f"Cannot compute {expression.label}: {reason}.") from error

    def _numeric(self, value: Any, vector: bool = False) -> Array:
        if isinstance(value, Labels):
            raise TypeError(
                f"it needs numbers, not text such as {listing(map(repr, value.levels[:2]))}"
            )
        if not isinstance(value, np.ndarray if vector else np.ndarray | np.generic | int | float):
            raise TypeError("it needs one column of numbers")
        return np.asarray(value, dtype=float)

    def _value(self, node: ast.AST) -> Any:
        match node:
            case ast.Name():
                return self.columns[node.id.strip("`")]
            case ast.Constant():
                return node.value
            case ast.List() | ast.Tuple():
                return [self._value(item) for item in node.elts]
            case ast.UnaryOp():
                return OPERATORS[type(node.op)](self._numeric(self._value(node.operand)))
            case ast.BinOp():
                sides = (self._numeric(self._value(side)) for side in (node.left, node.right))
                return OPERATORS[type(node.op)](*sides)
            case ast.Compare(ops=[comparison], comparators=[other]):
                return self._compare(comparison, node.left, other)
            case ast.Call():
                return self._call(node)
        raise TypeError("write a < x < b as (a < x) & (x < b)")

    def _compare(self, comparison: ast.cmpop, left_node: ast.expr, right_node: ast.expr) -> Array:
        left, right = self._value(left_node), self._value(right_node)
        if isinstance(left, Labels) and isinstance(comparison, ast.Eq | ast.NotEq):
            right = find_level(right, left.levels, ast.unparse(left_node))
            left = left.codes
        left, right = self._numeric(left), self._numeric(right)
        result = OPERATORS[type(comparison)](left, right)
        undefined = np.isnan(left + right)
        return np.where(undefined, np.nan, result) if undefined.any() else result

    def _call(self, call: ast.Call) -> Any:
        name = _function_name(call)
        arguments = [self._value(argument) for argument in call.args]
        options = {str(keyword.arg): self._value(keyword.value) for keyword in call.keywords}
        if name in REFERENCES:
            return _reference(*arguments, **options)
        if name in FACTORS:
            return self._factor(ast.unparse(call.args[0]), *arguments, **options)
        if name in STATEFUL:
            return self._transform(call, self._numeric(arguments[0], True), arguments[1:], options)
        if len(arguments) != 1 or options:
            raise TypeError(f"{name}() takes one argument")
        return arguments[0] if name == "I" else getattr(np, name)(self._numeric(arguments[0]))

    def _factor(
        self, name: str, column: Any, contrasts: Any = None, *, ref: Any = None, levels: Any = None
    ) -> Factor:
        if not (isinstance(column, Labels) or np.isfinite(self._numeric(column, True)).all()):
            raise ValueError("some of its values are not finite")
        labels, reference = as_labels(column), _reference(contrasts, ref)
        if self.repeats is None:  # the encoder lines new rows up with the training levels
            return Factor(labels)
        if levels is not None:
            order = [find_level(level, labels.levels, name) for level in levels]
            if sorted(order) != list(range(len(labels.levels))):
                raise ValueError(f"levels= must list each of {listing(labels.levels)} once")
            labels = labels.recoded(np.argsort(order), [labels.levels[i] for i in order])
        if reference is not None:
            reference = labels.levels[find_level(reference, labels.levels, name)]
        return Factor(labels, reference)

    def _transform(
        self, call: ast.Call, x: Array, arguments: list[Any], options: dict[str, Any]
    ) -> Any:
        name, key = _function_name(call), ast.unparse(call)
        sizes = [options.get("df"), options.get("degree"), len(options.get("knots") or [])]
        sizes += [] if name == "scale" else [size for size in arguments if np.ndim(size) == 0]
        if any(size is not None and size > MOST_BASIS_COLUMNS for size in sizes):
            raise ValueError(f"a degree or df may be at most {MOST_BASIS_COLUMNS}")
        if not np.isfinite(x).all():
            return x  # so that the error names the row at fault, not every row
        if key not in self.state and self.repeats is not None:
            if name == "poly" and len(np.unique(x)) <= [*arguments, options.get("degree", 1)][0]:
                raise ValueError("the degree must be below the number of distinct values")
            thinning = min(1, MOST_REPEATED_ROWS / self.repeats.sum())
            learned: dict[str, Any] = {}
            per_trial = np.repeat(x, np.ceil(self.repeats * thinning).astype(int))
            STATEFUL[name](per_trial, *arguments, **options, _state=learned)
            self.state[key] = _plain(learned)

        state = copy.deepcopy(self.state[key])
        if name == "poly":
            state = {part: {int(k): v for k, v in values.items()} for part, values in state.items()}
        elif state.get("constraints") is not None:
            state["constraints"] = np.array(state["constraints"])
        result = STATEFUL[name](x, *arguments, **options, _state=state)
        if _plain(state) != self.state[key] and np.isfinite(np.sum(state.get("scale") or 0)):
            raise ValueError("what it learned from the training rows is incomplete")
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            return {str(suffix): column for suffix, column in result.items()}
        if result.ndim == 2:
            first = 0 if options.get("raw") else 1  # as formulaic numbers them
            return {str(first + j): column for j, column in enumerate(result.T)}
        return result
