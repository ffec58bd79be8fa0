"""NUTS (Hoffman and Gelman, 2014) on the compiled PyMC model, in whitened coordinates."""

import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import pyarrow

from bayes_logreg import progress
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import Unavailable
from bayes_logreg.numerics.blocks import Array, cores
from bayes_logreg.sampling import native
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.sampling.local_scales import to_points
from bayes_logreg.sampling.structure import describe
from bayes_logreg.sampling.whitening import Whitening

KEPT_STATS = ("diverging", "energy", "n_steps", "step_size")
ENGINE = "nutpie._lib"


def _engine() -> Any:
    """nutpie's sampler itself. Its Python layer would import all of ArviZ, and so pyplot."""
    if ENGINE not in sys.modules:
        package = find_spec("nutpie")
        spec = package and PathFinder.find_spec(ENGINE, package.submodule_search_locations)
        if not (spec and spec.loader):
            raise ImportError("NUTS needs nutpie 0.16.")
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[ENGINE] = module
    return sys.modules[ENGINE]


nutpie = _engine()


def compiled_model(problem: Problem, whitening: Whitening) -> tuple[Any, Array, list[Array]]:
    """The shared log density, the table that points it at this problem, and the table's arrays."""
    structure, numbers = describe(problem)
    priors, coef = problem.priors, slice(problem.shape.coefficients)
    w = Whitening(*(array.copy() for array in whitening))
    w.centre[coef] = priors.to_standard(w.centre[coef])  # the model has z in their place
    w.axes[coef] = priors.jacobian @ w.axes[coef]
    if problem.shape.gaps:
        w.to_widths[:, coef] = (
            w.to_widths[:, coef] @ (priors.inverse * priors.scale)[:, priors.order]
        )
        w.width_axes[:, coef] = w.width_axes[:, coef] @ priors.jacobian.T
    table, arrays = native.pack(numbers, w)
    return native.log_density(structure), table, arrays


def _nutpie_model(problem: Problem, whitening: Whitening) -> Any:
    density, table, _ = kept_alive = compiled_model(problem, whitening)
    size, address = whitening.dimension, table.ctypes.data
    sizes = {"axis": size}
    return nutpie.PyMcModel(
        nutpie.LogpFunc(density.address, address, kept_alive),
        nutpie.ExpandFunc(size, size, native.keep_draw().address, address, kept_alive),
        nutpie.PyVariable.new_variables(["z"], ["float64"], [(size,)], sizes, {"z": ["axis"]}),
        size,
        sizes,
        {},
        lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        None,
    )


def sample(
    problem: Problem,
    whitening: Whitening,
    *,
    draws: int,
    chains: int,
    seed: int,
    tune: int,
    target_accept: float,
    thin: int = 1,
) -> Chains:
    """Run the chains. The same seed gives the same draws on any number of cores.

    Only every `thin`-th draw is kept, and it counts as diverging if any since the last one was.
    """
    draws, kept = draws * thin, slice(tune + thin - 1, None, thin)
    model, settings = _nutpie_model(problem, whitening), nutpie.PyNutsSettings.Diag(seed)
    settings.update(
        {"num_tune": tune, "num_draws": draws, "num_chains": chains, "target_accept": target_accept}
    )
    with progress.task("Sampling", chains * (tune + draws)) as report:
        sampler = nutpie.PySampler.from_pymc(
            settings,
            min(chains, cores()),
            model,
            nutpie.ProgressType.none(),
            lambda states: report(sum(state.finished_draws for state in states)),
            100,  # milliseconds between reports
            nutpie.PyStorage.arrow(),
        )
        trace = None
        try:
            while trace is None:
                with suppress(TimeoutError):  # short waits let Ctrl-C through
                    sampler.wait(0.2)
                    trace = sampler.take_results()
        except RuntimeError as error:
            raise Unavailable(
                "The sampler could not start; check for extreme values in the predictors, "
                "the offset or the priors."
            ) from error
        finally:
            if not sampler.is_empty(ignore_error=True):
                sampler.abort()

    positions, statistics = trace.get_arrow_trace()
    z = np.stack([_column(batch, "z").reshape(tune + draws, -1)[kept] for batch in positions])
    stats = {name: np.stack([_column(b, name)[kept] for b in statistics]) for name in KEPT_STATS}
    diverging = np.stack([_column(batch, "diverging")[tune:] for batch in statistics])
    stats["diverging"] = diverging.reshape(chains, -1, thin).any(axis=-1)
    points, _ = to_points(z, whitening, problem)
    return Chains(points, "nuts", stats)


def _column(batch: object, name: str) -> Array:
    column = pyarrow.record_batch(batch)[name]
    return (column.flatten() if name == "z" else column).to_numpy(zero_copy_only=False)
