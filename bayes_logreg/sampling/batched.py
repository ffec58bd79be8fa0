"""Evaluate a PyTensor graph at many points at once, in NumPy, with nothing to compile.

PyTensor works out the graph once, at a single point. That gives every shape, and all that does not
depend on the point. The rest becomes a list of NumPy calls on arrays with one more axis, the last,
which runs over the points. They share each call's overhead, and a product of a matrix and a vector
becomes one of two matrices.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from pytensor import scalar
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, elemwise, subtensor
from pytensor.tensor.math import Dot, Max, Sum
from pytensor.tensor.shape import Reshape, Shape, SpecifyShape
from scipy import sparse

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.sparsity import sparse_if_cheaper

type Call = Callable[..., Array]
type Rule = tuple[Call | None, Sequence[Any]]  # None passes its one variable on unchanged

SELECTIONS = (  # they only pick and arrange their first input's elements
    *(elemwise.DimShuffle, Reshape, SpecifyShape, basic.Split, basic.Alloc),
    *(basic.ExtractDiag, basic.ScalarFromTensor, basic.TensorFromScalar, TypeCastingOp),
    *(subtensor.Subtensor, subtensor.AdvancedSubtensor, CheckAndRaise),
)
MOST_REPEATED = 2**20  # cells of a constant that is written out for every point


def _sigmoid(x: Array) -> Array:
    """In place, this is twice as fast as SciPy's."""
    np.exp(result := -x, out=result)
    result += 1
    return np.divide(1, result, out=result)


def _combined(function: Call, *arrays: Array) -> Array:
    return reduce(function, arrays)


FUNCTIONS: dict[type, Call] = {
    scalar.Sigmoid: _sigmoid,
    scalar.Softplus: lambda x: np.maximum(x, 0) + np.log(1 + np.exp(-np.abs(x))),
    scalar.Log1mexp: lambda x: np.log(-np.expm1(x)),
    scalar.Add: partial(_combined, np.add),
    scalar.Mul: partial(_combined, np.multiply),
}
NEUTRAL = {scalar.Add: 0, scalar.Mul: 1}


def _perform(node: Any, inputs: Sequence[Any]) -> list[Array]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


@np.errstate(all="ignore")
def traced(nodes: Sequence[Any], inputs: Mapping[Any, Any]) -> dict[Any, Any]:
    """The value of every variable, given those of the inputs."""
    values = dict(inputs)
    for node in nodes:
        values |= {v: v.data for v in node.inputs if isinstance(v, Constant)}
        found = _perform(node, [values[v] for v in node.inputs])
        values |= zip(node.outputs, found, strict=True)
    return values


class _Step(NamedTuple):
    call: Call
    reads: list[int]
    writes: int


class Batched:
    """One output of a traced graph, as a function of (size, points) values of the input `free`."""

    def __init__(
        self, free: Any, output: Any, values: Mapping[Any, Any], points: int, dtype: type
    ) -> None:
        self._values, self._points, self._dtype = values, points, dtype
        self._slots, steps = {free: 0}, list[_Step]()
        for node in toposort([output]):
            reads = node.inputs[1:] if _is_fill(node) else node.inputs
            if isinstance(node.op, Shape) or not any(v in self._slots for v in reads):
                continue
            for k, variable in enumerate(node.outputs):
                call, needed = self._rule(node, k)
                slots = [self._slots[v] for v in needed]
                if call and slots:
                    steps.append(_Step(call, slots, len(steps) + 1))
                if slots:
                    self._slots[variable] = len(steps) if call else slots[0]

        # Keep only the steps that matter, and free each array as soon as it has been used.
        self._result, self._size = self._slots[output], len(steps) + 1
        self._steps, wanted = list[tuple[Call, list[int], int, set[int]]](), {self._result}
        for step in reversed(steps):
            if step.writes in wanted:
                self._steps.insert(0, (*step, set(step.reads) - wanted))
                wanted |= set(step.reads)

    def __call__(self, free: Array) -> Array:
        arrays: list[Any] = [free.astype(self._dtype, copy=False)] * self._size
        for call, reads, writes, finished in self._steps:
            arrays[writes] = call(*[arrays[slot] for slot in reads])
            for slot in finished:
                arrays[slot] = None
        return arrays[self._result]

    def _shape(self, variable: Any) -> tuple[int, ...]:
        return *np.shape(self._values[variable]), self._points

    def _repeated(self, variable: Any, to: tuple[int, ...]) -> Array:
        """A constant for every point. NumPy is slow to broadcast along a short last axis."""
        view = np.broadcast_to(np.asarray(self._values[variable], self._dtype)[..., None], to)
        return view.copy() if view.size <= MOST_REPEATED else view

    def _with_constants(self, function: Call, inputs: Sequence[Any], known: list[Any]) -> Rule:
        """A function of all the inputs, as one of those that vary."""
        places = [k for k, v in enumerate(inputs) if v in self._slots]
        if len(inputs) == 2 and places == [0]:
            return lambda x: function(x, known[1]), inputs[:1]
        if len(inputs) == 2 and places == [1]:
            return partial(function, known[0]), inputs[1:]

        def call(*arrays: Array) -> Array:
            arguments = known.copy()
            for place, array in zip(places, arrays, strict=True):
                arguments[place] = array
            return function(*arguments)

        return call if len(places) < len(inputs) else function, [inputs[k] for k in places]

    def _rule(self, node: Any, k: int) -> Rule:
        op, (first, *_), to = node.op, node.inputs, self._shape(node.outputs[k])
        if _is_fill(node):
            filler = node.inputs[1]
            return None if self._shape(filler) == to else lambda x: np.broadcast_to(x, to), [filler]
        if isinstance(op, elemwise.Elemwise):
            return self._elementwise(node, to)
        if isinstance(op, SELECTIONS):
            return self._selection(node, k, to)
        if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor):
            return self._increment(node, to)
        if isinstance(op, Dot) and not all(v in self._slots for v in node.inputs):
            return self._product(node, to)
        if isinstance(op, Sum) and math.prod(to) == self._points:
            ones: Array = np.ones(np.size(self._values[first]), self._dtype)
            return lambda x: (ones @ x.reshape(-1, to[-1])).reshape(to), [first]
        if isinstance(op, Sum | Max):
            axes = tuple(range(first.ndim)) if op.axis is None else op.axis
            ufunc = np.add if isinstance(op, Sum) else np.maximum
            return lambda x: ufunc.reduce(x, axes), [first]

        known = [self._repeated(v, self._shape(v)) for v in node.inputs if hasattr(v, "ndim")]
        if isinstance(op, basic.Join):
            return self._with_constants(lambda *x: np.concatenate(x, op.axis), node.inputs, known)
        if isinstance(op, basic.MakeVector):
            return self._with_constants(lambda *x: np.array(x), node.inputs, known)
        if hasattr(op, "at_many"):
            function = self._values[node.inputs[1]]
            return lambda x: op.at_many(x, function)[k].astype(x.dtype), [first]
        return self._one_by_one(node, k)

    def _one_by_one(self, node: Any, k: int) -> Rule:
        """Any other operation is left to PyTensor."""

        def call(*arrays: Array) -> Array:
            varying = [v in self._slots for v in node.inputs]
            each = (
                [x[..., j] if own else x for x, own in zip(arrays, varying, strict=True)]
                for j in range(self._points)
            )
            return np.stack([_perform(node, inputs)[k] for inputs in each], axis=-1)

        return self._with_constants(call, node.inputs, [self._values[v] for v in node.inputs])

    def _elementwise(self, node: Any, to: tuple[int, ...]) -> Rule:
        kind, inputs, known = type(node.op.scalar_op), [], list[Any]()
        whole = np.broadcast_shapes(*(self._shape(v) for v in node.inputs if v in self._slots))
        for k, variable in enumerate(node.inputs):
            value = np.asarray(self._values[variable])
            if variable in self._slots:
                known.append(None)
            elif whole != to or not value.size or (value != value.flat[0]).any():
                known.append(self._repeated(variable, to))
            elif value.flat[0] == NEUTRAL.get(kind, 1 if kind is scalar.Pow and k else None):
                continue
            else:
                known.append(np.array(value.flat[0], self._dtype))
            inputs.append(variable)
        if len(inputs) == 1 and (kind in NEUTRAL or kind is scalar.Pow):
            return None, inputs
        if kind is scalar.Pow and known[0] is None and np.array_equal(known[1], 2):
            return np.square, inputs[:1]
        name = getattr(node.op.scalar_op, "nfunc_spec", None)
        function = FUNCTIONS.get(kind) or (name and getattr(np, name[0], None))
        if function and kind in NEUTRAL and len(inputs) == 2:
            function = np.add if kind is scalar.Add else np.multiply
        if function:
            return self._with_constants(function, inputs, known)
        return self._one_by_one(node, 0)

    def _positions(self, node: Any, op: Any, others: Sequence[Any], k: int = 0) -> Array:
        """Which of the first input's elements an operation selects, by trying it."""
        value = np.asarray(self._values[node.inputs[0]])
        numbers = np.arange(value.size, dtype=float).reshape(value.shape)
        picking = node if op is node.op else op.make_node(node.inputs[0], *others)
        return np.asarray(_perform(picking, [numbers, *map(self._values.get, others)])[k], int)

    def _selection(self, node: Any, k: int, to: tuple[int, ...]) -> Rule:
        source, points = node.inputs[:1], self._points
        positions = self._positions(node, node.op, node.inputs[1:], k).ravel()
        if not (run := _as_slice(positions)):
            return lambda x: x.reshape(-1, points).take(positions, axis=0).reshape(to), source
        if len(positions) < np.size(self._values[source[0]]):
            return lambda x: x.reshape(-1, points)[run].reshape(to), source
        return None if to == self._shape(source[0]) else lambda x: x.reshape(to), source

    def _increment(self, node: Any, to: tuple[int, ...]) -> Rule:
        """x, with y added at some positions."""
        (x, y, *indices), points = node.inputs, self._points
        plain = isinstance(node.op, subtensor.IncSubtensor)
        picker = (subtensor.Subtensor if plain else subtensor.AdvancedSubtensor)(node.op.idx_list)
        positions = self._positions(node, picker, indices)
        if node.op.set_instead_of_inc or positions.shape != self._shape(y)[:-1]:
            return self._one_by_one(node, 0)
        positions, count = positions.ravel(), positions.size
        run, size = _as_slice(positions), math.prod(to[:-1])
        scatter = sparse.csr_array(
            (np.ones(count, self._dtype), (positions, np.arange(count))), (size, count)
        )

        def call(x: Array, y: Array) -> Array:
            if not run:
                return x + (scatter @ y.reshape(-1, points)).reshape(to)
            if count == size:
                return x + y.reshape(to)
            total = x.copy()
            total.reshape(-1, points)[run] += y.reshape(-1, points)
            return total

        return self._with_constants(
            call, [x, y], [self._repeated(v, self._shape(v)) for v in (x, y)]
        )

    def _product(self, node: Any, to: tuple[int, ...]) -> Rule:
        """Of a constant matrix and one that varies."""
        left, right = node.inputs
        source, matrix = (
            (left, self._values[right].T) if left in self._slots else (right, self._values[left])
        )
        if matrix.shape == matrix.T.shape and np.array_equal(matrix, np.eye(len(matrix))):
            return None, [source]
        matrix = sparse_if_cheaper(matrix.astype(self._dtype, copy=False))
        if source is right or to[0] == 1:
            flat = matrix.shape[1], self._points * (to[1] if source is right else 1)
            return lambda x: (matrix @ x.reshape(flat)).reshape(to), [source]
        if sparse.issparse(matrix):
            return lambda x: np.array([matrix @ row for row in x]), [source]
        return lambda x: matrix @ x, [source]


def _is_fill(node: Any) -> bool:
    """Whether it is its second input, in the shape of both."""
    return isinstance(getattr(node.op, "scalar_op", None), scalar.Second)


def _as_slice(positions: Array) -> slice | None:
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return None
