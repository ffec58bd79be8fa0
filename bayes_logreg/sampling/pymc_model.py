"""The PyMC model, and its log density as a function of whitened coordinates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace

from bayes_logreg.core.problem import Problem
from bayes_logreg.sampling.structure import Numbers, Structure, describe
from bayes_logreg.sampling.whitening import Whitening, unwhiten

SPREAD_PRIORS: dict[str, Callable[..., Any]] = {
    "Exponential": lambda name, rate, _: pm.Exponential(name, lam=rate),
    "HalfNormal": lambda name, sigma, _: pm.HalfNormal(name, sigma=sigma),
    "HalfStudentT": lambda name, df, sigma: pm.HalfStudentT(name, nu=df, sigma=sigma),
    "LearnedScale": lambda name, median, log_sd: pm.LogNormal(name, pt.log(median), log_sd),
}


def _standard_variable(kind: str, size: Any, form: Structure, data: Numbers) -> Any:
    """The z of `core.priors` for the terms of one kind: (terms,) or (terms, contrasts)."""
    name, contrasts = f"z_{kind}", data.mixing.shape[0]
    shape = (size, contrasts) if form.multiclass else (size,)
    if kind == "flat":
        return pm.Flat(name, shape=shape)
    if kind != "student":
        return pm.Normal(name, 0, 1, shape=shape)
    if form.multiclass:
        return pm.MvStudentT(name, nu=data.df, mu=pt.zeros(shape), chol=pt.eye(contrasts))
    return pm.StudentT(name, nu=data.df, mu=0, sigma=1, shape=shape)


def _add_parameters(form: Structure, data: Numbers, spread_names: Sequence[str]) -> tuple[Any, Any]:
    """Add the priors to the open model. Returns the working coefficients and the log odds."""
    spreads = [
        SPREAD_PRIORS[kind](name, data.spread_parameters[k, 0], data.spread_parameters[k, 1])
        for k, (kind, name) in enumerate(zip(form.spreads, spread_names, strict=True))
    ]
    parts = [
        _standard_variable(kind, data.sizes[k], form, data) for k, kind in enumerate(form.kinds)
    ]
    if "learned" in form.kinds:
        parts[-1] = parts[-1] * spreads[-1]
    standard = pt.concatenate(parts)[data.order] if len(parts) > 1 else parts[0]
    at_means = data.location + data.scale * (
        data.mixing @ standard.T if form.multiclass else standard
    )
    coef = at_means - (at_means * data.anchor[1]).sum(axis=-1, keepdims=True) * data.anchor[0]
    eta = pt.dot(coef, data.design) + (data.offset if form.multiclass else data.offset[0])
    for k in range(form.groupings):
        z = pm.Normal(f"z_{spread_names[k]}", 0, 1, shape=(data.sizes[len(form.kinds) + k],))
        eta = eta + (spreads[k] * z)[data.group_index[k]]
    return coef, eta


def _log_likelihood(form: Structure, data: Numbers, eta: Any) -> Any:
    """The Binomial or Multinomial log density without its constant. It allows any weights."""
    if form.multiclass:
        top = pytensor.gradient.disconnected_grad(pt.maximum(eta.max(axis=0), 0))
        normaliser = top + pt.log(pt.exp(-top) + pt.exp(eta - top).sum(axis=0))
        return (data.successes * eta).sum() - (data.trials * normaliser).sum()
    # In this form the value and the gradient share one exponential. The halves only change the
    # constant, and stop PyTensor from rewriting it as a softplus, which takes twice as long.
    size = pt.abs(eta)
    normaliser = (eta + size) / 2 + pt.log(0.5 + 0.5 * pt.exp(-size))
    return (data.successes[0] * eta - data.trials * normaliser).sum()


def build_model(problem: Problem, terms: Sequence[str], spread_names: Sequence[str]) -> pm.Model:
    """A model to extend. `coef` holds the coefficients by term, in the user's units."""
    form, numbers = describe(problem)
    names = [name.replace("/", "_").replace(":", "_") for name in spread_names]
    with pm.Model(coords={"term": list(terms), "row": range(problem.rows)}) as model:
        constants = Numbers(*(pt.as_tensor(np.array(array)) for array in numbers))
        data = constants._replace(design=pm.Data("design", problem.design).T, sizes=numbers.sizes)
        coef, eta = _add_parameters(form, data, names)
        pm.Deterministic("coef", pt.dot(coef, problem.scaling.to_user.T).ravel(), dims="term")
        counts, trials = problem.counts.astype(int), problem.trials.astype(int)
        if (counts != problem.counts).any():
            pm.Potential("outcome", _log_likelihood(form, data, eta))
        elif form.multiclass:
            chances = pt.special.softmax(pt.concatenate([pt.zeros_like(eta[:1]), eta]), axis=0)
            pm.Multinomial("outcome", n=trials, p=chances.T, observed=counts.T)
        else:
            pm.Binomial("outcome", n=trials, logit_p=eta, observed=counts[1], dims="row")
    return model


def _model_values(form: Structure, data: Numbers, point: Any) -> tuple[list[Any], Any]:
    """The model's free variables, in order of creation, and the log Jacobian of getting them.

    `point` has its coefficients as standard variables, sorted by kind.
    """
    count = len(form.spreads)
    log_spreads = [point[k - count] for k in range(count)]
    governed_by = [log_spreads[-1] if kind == "learned" else None for kind in form.kinds]
    values, log_jacobian, start = list(log_spreads), 0.0, 0
    for k, log_spread in enumerate([*governed_by, *log_spreads[: form.groupings]]):
        by_class = form.multiclass and k < len(form.kinds)
        length = data.sizes[k] * data.mixing.shape[0] if by_class else data.sizes[k]
        value = point[start : start + length] if count or len(form.kinds) > 1 else point
        start += length
        if log_spread is not None:
            value = value * pt.exp(-log_spread)
            log_jacobian -= length * log_spread
        values.append(value.reshape((data.sizes[k], -1)) if by_class else value)
    return values, log_jacobian


def compile_log_density(form: Structure, examples: tuple[Numbers, Whitening]) -> Any:
    """A numba function (z, *numbers, *whitening) -> (log density, gradient), for any shapes."""

    def like(array: Any) -> Any:
        return pt.tensor(dtype=array.dtype.name, shape=(None,) * array.ndim)

    z = pt.dvector()
    numbers, whitening = Numbers(*map(like, examples[0])), Whitening(*map(like, examples[1]))
    with pm.Model(check_bounds=False) as model:
        _, eta = _add_parameters(form, numbers, [f"spread_{k}" for k in range(len(form.spreads))])
        pm.Potential("outcome", _log_likelihood(form, numbers, eta))

    point, whitening_jacobian = unwhiten(z, whitening, form.groupings, len(form.spreads), pt)
    values, scaling_jacobian = _model_values(form, numbers, point)
    density = graph_replace(model.logp(), dict(zip(model.value_vars, values, strict=True)))
    density = rewrite_pregrad(density + whitening_jacobian + scaling_jacobian)
    function = pytensor.function(
        [z, *numbers, *whitening],
        [density, pt.grad(density, z)],
        mode="NUMBA",
        on_unused_input="ignore",
    )
    return function.vm.jit_fn
