"""The PyMC model with free shapes, as a function of whitened coordinates.

It has the priors and the likelihood of `pymc_model.py`, but its data are arguments, so that one
graph serves every problem of a structure.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.gradient import disconnected_type
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import MergeOptimizer, in2out, node_rewriter
from pytensor.link.c.type import generic

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.correlations import mixed, unmixed
from bayes_logreg.priors.prior import LocallyScaled
from bayes_logreg.sampling.fields import layout
from bayes_logreg.sampling.local_scales import Shrunk, shrunk
from bayes_logreg.sampling.structure import Numbers, Structure
from bayes_logreg.sampling.whitening import Whitening, unwhiten


class Graph(NamedTuple):
    inputs: list[Any]  # z, then the fields of `Numbers` and of `Whitening`
    nodes: list[Any]
    density: Any
    gradient: Any


class _InNumPy(Op):
    """A function of a vector that works out its own value and gradient."""

    __props__ = ()
    itypes, otypes = [pt.dvector, generic], [pt.dscalar, pt.dvector]

    @staticmethod
    def at_many(x: Array, function: Callable[[Array], tuple[Array, Array]]) -> tuple[Array, Array]:
        value, gradient = function(x.T.astype(float))
        return value, gradient.T

    def perform(self, node: Any, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for cell, found in zip(outputs, inputs[1](inputs[0]), strict=True):
            cell[0] = found

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, False], [False, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1], disconnected_type()]


def _model(structure: Structure, data: Numbers, w: Whitening) -> pm.Model:
    with pm.Model(check_bounds=False, model=None) as model:
        spreads = [
            kind.pymc_variable(f"spread_{k}", data.parameters[len(structure.blocks) + k])
            for k, kind in enumerate(structure.spreads)
        ]
        form, blocks = structure.form, []
        if pairs := len(form.correlations.pairs):
            shares = pm.Beta("correlations", *[form.correlations.shapes] * 2, shape=pairs)
        for k, block in enumerate(structure.blocks):
            parts, size = data.shapes[k, 0], data.shapes[k, 1]
            shape = (parts, size) if block.joint else (parts * size,)
            mu = pt.zeros(shape) if block.joint else 0.0
            z = block.prior.pymc_variable(
                f"z_{k}", mu, 1.0, data.parameters[k], shape=shape
            ).ravel()
            blocks.append(z)

        count = len(blocks) - form.effects
        if pairs:
            blocks[count:] = mixed(
                form.correlations.root(pm.math.logit(shares), pt), blocks[count:]
            )
        for k, block in enumerate(structure.blocks):
            if issubclass(kind := block.prior, LocallyScaled):
                stated, shape = tuple(kind.local.stated.values()), (w.local_centre.shape[0] - 1,)
                scales = spreads[-1] * kind.local.pymc_variable("local", stated, shape=shape)
                blocks[k] *= kind.widths(scales, w.local_parameters, pt)[w.local_index[0]]
            elif block.spread is not None:
                blocks[k] = blocks[k] * spreads[block.spread]
        z = pt.concatenate(blocks[:count]) if count > 1 else blocks[0]
        if structure.several_equations:
            by_equation = data.mixing @ z.reshape((data.design.shape[0], -1)).T
            eta = by_equation @ data.to_design @ data.design + data.offset
        else:
            eta = pt.dot(pt.dot(z, data.to_design), data.design) + data.offset[0]
        for k, effects in enumerate(blocks[count:]):
            own = effects[data.group_index[k]]
            eta = eta + (own * data.multipliers[k] if structure.slopes[k] else own)
        gaps = data.to_gaps[:, 0] + pt.dot(data.to_gaps[:, 1:], z) if form.ordered else pt.zeros(0)
        outcomes = data.counts, data.trials, data.outcome_index
        if structure.family.pymc_loops:
            pm.Potential("outcome", _InNumPy()(eta, data.log_likelihood)[0])
        else:
            pm.Potential("outcome", structure.family.pymc_log_likelihood(eta, gaps, *outcomes))
    return model


def _values(
    structure: Structure, data: Numbers, point: Any, own: Shrunk | None
) -> tuple[list[Any], Any]:
    """The model's free variables, in order of creation, and the log Jacobian of getting them."""
    form, pairs = structure.form, len(structure.form.correlations.pairs)
    count = form.spreads + pairs
    log_spreads = [point[k - count] for k in range(form.spreads)]
    log_spreads += [own.log_global] if own else []
    values, log_jacobian, start = [*log_spreads, *[point[-pairs:]] * bool(pairs)], 0.0, 0
    for k, block in enumerate(structure.blocks):
        length = data.shapes[k, 0] * data.shapes[k, 1]
        value = point[start : start + length] if count or len(structure.blocks) > 1 else point
        start += length
        if own and issubclass(block.prior, LocallyScaled):
            value, log_jacobian = own.standard, log_jacobian + own.log_jacobian
        elif block.spread is not None:
            value = value * pt.exp(-log_spreads[block.spread])
            log_jacobian -= length * log_spreads[block.spread]
        values.append(value.reshape((data.shapes[k, 0], -1)) if block.joint else value)
    if pairs:
        root = form.correlations.root(point[-pairs:], pt)
        values[-form.effects :] = unmixed(root, values[-form.effects :])
        for row, effects in zip(root, values[-form.effects :], strict=True):
            log_jacobian -= effects.shape[0] * pt.log(row[-1]).sum()
        values[len(log_spreads)] = pt.specify_shape(values[len(log_spreads)], pairs)
    return values + ([own.log_locals] if own else []), log_jacobian


def _symbols(record: Any) -> Any:
    kinds = layout(record).values()
    return record(*(pt.tensor(dtype=k[0], shape=(None,) * k[1]) if k else generic() for k in kinds))


@cache
@pytensor.config.change_flags(floatX="float64", cxx="")  # whatever the user's own settings are
def graph(structure: Structure) -> Graph:
    """The log density of z, and its gradient."""
    z, numbers, whitening = pt.dvector(), _symbols(Numbers), _symbols(Whitening)
    model, kind = _model(structure, numbers, whitening), structure.locally_scaled
    own = shrunk(z, whitening, kind, pt) if kind else None
    point, whitened = unwhiten(own.rest if own else z, whitening, structure.form, pt)
    values, scaled = _values(structure, numbers, point, own)
    density = graph_replace(model.logp(), dict(zip(model.value_vars, values, strict=True)))
    density = rewrite_pregrad(density + whitened + scaled)
    whole = FunctionGraph([z, *numbers, *whitening], [density, pt.grad(density, z)])
    in2out(node_rewriter([OpFromGraph])(lambda _, node: inline_ofg_node(node))).rewrite(whole)
    MergeOptimizer().rewrite(whole)
    return Graph(whole.inputs, whole.toposort(), *whole.outputs)
