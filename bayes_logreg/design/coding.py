"""The standard coding, which belongs to a model's variables and not to its formula's spelling.

Every function of a variable is a constant plus a combination of that variable's standard columns.
A design column is a product of such functions, so Kronecker products give its standard
coefficients. Gelman, Jakulin, Pittau and Su (2008) likewise scale inputs before multiplying them.
"""

import ast
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from itertools import product

import numpy as np
from scipy import linalg

from bayes_logreg.design.products import Product, find_products
from bayes_logreg.formula.encoder import Encoder
from bayes_logreg.formula.expressions import Evaluator, Expression, Factor
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling, standardise
from bayes_logreg.priors.joint import Meaning
from bayes_logreg.reading.columns import Column, Labels

NEGLIGIBLE = 1e-10

type Atom = tuple[str, int | str | None]  # a factor's label, and its level or basis column
type Function = tuple[Atom, ...]  # their product
type Sum = dict[Function, float]


@dataclass(frozen=True, eq=False)
class Axes:
    """Standard columns of one variable that belong together."""

    variable: str
    meaning: Meaning  # "line", "levels" or "bends"
    unit: float
    direction: Array  # the standard coefficients of "an effect of one"


# A function of one variable: its constant under None, and its coefficients on each set of axes.
type Coded = dict[Axes | None, Array]


@dataclass
class Part:
    """The standard coefficients of a main effect or an interaction, from the user's."""

    axes: tuple[Axes, ...]
    by_column: dict[int, Array] = field(default_factory=dict)
    own: list[int] = field(default_factory=list)  # the design columns that are of no higher part

    @property
    def term(self) -> str:
        return ":".join(axes.variable for axes in self.axes)

    @property
    def meaning(self) -> Meaning:
        order: list[Meaning] = ["line", "levels", "bends"]
        return max((axes.meaning for axes in self.axes), key=order.index)

    @property
    def unit(self) -> float:
        return math.prod(axes.unit for axes in self.axes)

    @property
    def direction(self) -> Array:
        return reduce(np.kron, (axes.direction for axes in self.axes))

    def matrix(self, terms: int) -> Array:
        matrix = np.zeros((len(self.direction), terms))
        matrix[:, list(self.by_column)] = np.transpose(list(self.by_column.values()))
        return matrix


def _code_factor(name: str, labels: Labels, reference: int, trials: Array) -> list[Coded]:
    """For each level. Any two levels differ by as much as one standard coefficient."""
    contrasts = -np.sqrt(2) * linalg.helmert(len(labels.levels))
    shares = np.bincount(labels.codes, trials, len(labels.levels)) / trials.sum()
    axes = Axes(name, "levels", 1.0, -contrasts[:, reference])
    return [{None: shares[[k]], axes: column} for k, column in enumerate(contrasts.T)]


def _code_numbers(name: str, values: Array, straight: Array, trials: Array) -> list[Coded]:
    """For each column of `values`. Several make a curve, whose trend is nearest to `straight`."""
    working, scaling = standardise(np.column_stack([values, straight]), trials, intercept=True)
    means = (scaling.mean * scaling.scale + scaling.centre)[1:-1]
    if values.shape[1] == 1:
        line = Axes(name, "line", scaling.unit[1], np.ones(1))
        return [{None: means, line: scaling.unit[1:2]}]

    weights = np.sqrt(trials / (trials.sum() - 1 if trials.sum() >= 2 else trials.sum() / 2))
    triangle = np.linalg.qr((working - scaling.mean)[:, 1:] * weights[:, None], mode="r")
    lengths = np.linalg.norm(triangle, axis=0)
    basis = linalg.orth(triangle[:, :-1] / np.where(lengths > 0, lengths, 1)[:-1], NEGLIGIBLE)
    coordinates = 2 * basis.T @ triangle * scaling.scale[1:]  # on columns with an SD of one half
    functions, trend = coordinates[:, :-1], coordinates[:, -1:]
    sets = {}
    if len(functions) == 1:  # one function after all, which may have two values
        first = np.abs(functions[0]).argmax()
        unit = scaling.unit[1 + first]
        sets[Axes(name, "line", unit, np.ones(1))] = functions / functions[0, first] * unit
    elif len(functions):
        bends = np.eye(len(functions))
        if (size := np.linalg.norm(trend)) > 1e-8 * lengths[-1] * scaling.scale[-1]:
            sets[Axes(name, "line", scaling.unit[-1], np.ones(1))] = trend.T @ functions / size
            bends = linalg.null_space(trend.T).T
        sets[Axes(name, "bends", 1.0, np.zeros(len(bends)))] = len(bends) ** 0.5 * bends @ functions
    least = NEGLIGIBLE * np.linalg.norm(functions, axis=0)
    return [
        {None: means[[j]]}
        | {a: m[:, j] for a, m in sets.items() if np.abs(m[:, j]).max() > least[j]}
        for j in range(len(means))
    ]


def _times(first: Sum, second: Sum) -> Sum:
    result: Sum = {}
    for (a, x), (b, y) in product(first.items(), second.items()):
        function = tuple(sorted(a + b, key=str))
        result[function] = result.get(function, 0) + x * y
    return result


@dataclass
class Coding:
    """Works out the standard coding of a design."""

    encoder: Encoder
    columns: Mapping[str, Column]
    design: Array
    scaling: Scaling
    trials: Array

    def __post_init__(self) -> None:
        self._names = set(self.columns)
        self._evaluate = cache(
            lambda label: Evaluator(self.columns, self.encoder.state)(self._factors[label])
        )

    @cached_property
    def _factors(self) -> dict[str, Expression]:
        return {factor.label: factor for factor in self.encoder.formula.factors}

    def _variable(self, label: str) -> str:
        """The numeric column that a factor is made from, or else the factor itself."""
        if label in self._names or label in self.encoder.levels:
            return label
        name, *others = self._factors[label].variables
        return label if others or isinstance(self.columns[name], Labels) else name

    @property
    def in_sets(self) -> bool:
        """Whether matched sets take up the mean log odds."""
        return not self.scaling.intercept and bool(self.encoder.formula.strata)

    def sources(self, variable: str) -> tuple[str, ...]:
        """The table's columns that a variable is made from."""
        return (variable,) if variable in self._names else self._factors[variable].variables

    def _values(self, atom: Atom) -> Array:
        value = self._evaluate(atom[0])
        return np.asarray(value[str(atom[1])] if isinstance(value, dict) else value)

    def _straight(self, variable: str, label: str) -> Array:
        """What a curve is a curve in."""
        if isinstance(column := self.columns.get(variable), np.ndarray):
            return column
        tree = self._factors[label].tree
        if label in self.encoder.bases and isinstance(tree, ast.Call):
            inner = Expression(tree.args[0], label, self._factors[label].variables)
            return np.asarray(Evaluator(self.columns, self.encoder.state)(inner))
        return np.asarray(self._evaluate(label))

    def _code(self, variable: str, functions: list[Function]) -> dict[Function, Coded]:
        label = functions[0][0][0]
        if isinstance(factor := self._evaluate(label), Factor):
            levels = self.encoder.levels[label]
            position = {level: code for code, level in enumerate(levels)}
            labels = factor.labels.recoded([position[x] for x in factor.labels.levels], levels)
            reference = position[self.encoder.references[label]]
            by_level = _code_factor(label, labels, reference, self.trials)
            return {function: by_level[int(function[0][1] or 0)] for function in functions}
        values = np.column_stack([math.prod(map(self._values, f)) for f in functions])
        coded = _code_numbers(variable, values, self._straight(variable, label), self.trials)
        return dict(zip(functions, coded, strict=True))

    @cached_property
    def products(self) -> dict[int, Product]:
        """The design columns that are a square or product of other variables."""
        atoms = [column.parts for column in self.encoder.columns]
        numeric = np.array([len(parts) == 1 and parts[0][1] is None for parts in atoms])
        return {
            j: found
            for j, found in find_products(self.design, self.scaling, numeric).items()
            if len({self._variable(a[0]) for k in (j, *found[:2]) for a in atoms[k]}) > 1
        }

    def _sums(self) -> list[Sum]:
        """Each design column, with any square or product that was computed beforehand undone."""
        atoms = [column.parts for column in self.encoder.columns]
        made = {atoms[j][0]: found for j, found in self.products.items()}

        def expanded(parts: Function, within: Function = ()) -> Sum:
            total: Sum = {(): 1.0}
            for atom in parts:
                own: Sum = {(atom,): 1.0}
                if atom in made and atom not in within:
                    a, b = (expanded(atoms[k], (*within, atom)) for k in made[atom][:2])
                    own = {}
                    terms: list[Sum] = [{(): 1.0}, a, b, _times(a, b)]
                    for weight, term in zip(made[atom].weights, terms, strict=True):
                        own |= {f: own.get(f, 0) + weight * x for f, x in term.items()}
                total = _times(total, own)
            return total

        return [expanded(parts) if made else {parts: 1.0} for parts in atoms]

    def parts(self) -> tuple[list[int], list[Part]]:
        """The plain columns, each a numeric variable by itself, and the parts of all the others."""
        labels = {label for column in self.encoder.columns for label, _ in column.parts}
        sums, variables = self._sums(), {label: self._variable(label) for label in labels}

        def by_variable(function: Function) -> dict[str, Function]:
            names = dict.fromkeys(variables[label] for label, _ in function)
            return {n: tuple(atom for atom in function if variables[atom[0]] == n) for n in names}

        uses = Counter(variables[atom[0]] for each in sums for f in each for atom in f)
        plain, rest = [], {}
        functions: dict[str, dict[Function, None]] = {}
        for j, each in enumerate(sums):
            top = max(each, key=len)
            if len(top) == 1 and top[0][1] is None and uses[variables[top[0][0]]] == 1:
                plain.append(j)
            elif top:
                rest[j] = sorted(each.items(), key=lambda item: -len(item[0]))
                for function in each:
                    for name, own in by_variable(function).items():
                        functions.setdefault(name, {})[own] = None
        coded = {name: self._code(name, list(own)) for name, own in functions.items()}

        parts: dict[tuple[Axes, ...], Part] = {}
        position = list(coded).index
        for j, terms in rest.items():
            for rank, (function, weight) in enumerate(terms):
                factors = sorted(by_variable(function).items(), key=lambda item: position(item[0]))
                choices = list(product(*(coded[name][f].items() for name, f in factors)))
                for choice in choices:
                    if axes := tuple(a for a, _ in choice if a):
                        part = parts.setdefault(axes, Part(axes))
                        vector = weight * reduce(np.multiply.outer, (v for _, v in choice)).ravel()
                        part.by_column[j] = part.by_column.get(j, 0) + vector
                        if rank == 0 and choice is choices[-1]:
                            part.own.append(j)
        absorbed = set(self.encoder.absorbed)  # by matched sets, and so are their own effects
        return plain, [
            part
            for part in parts.values()
            if not (absorbed and all(absorbed >= set(self.sources(a.variable)) for a in part.axes))
        ]
