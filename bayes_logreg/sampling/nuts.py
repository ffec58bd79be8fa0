"""NUTS on the compiled PyMC model, by nutpie, in whitened coordinates."""

from contextlib import suppress

import numpy as np
import pyarrow

from bayes_logreg import progress
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import Unavailable
from bayes_logreg.numerics.blocks import Array, cores
from bayes_logreg.sampling import native
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.sampling.deferred import deferring
from bayes_logreg.sampling.structure import describe, terms_by_kind
from bayes_logreg.sampling.whitening import Whitening, unwhiten

# nutpie imports all of ArviZ, and so pyplot, for a conversion that is not used here.
with deferring("arviz"):
    import nutpie
    from nutpie.compile_pymc import CompiledPyMCModel

KEPT_STATS = ("diverging", "energy", "n_steps", "step_size")


def _in_model_coordinates(problem: Problem, whitening: Whitening) -> Whitening:
    """The same map, ending in the model's standard variables sorted by kind."""
    shape, priors = problem.shape, problem.priors
    terms = np.concatenate(list(terms_by_kind(priors).values()))
    order = (terms[:, None] + shape.terms * np.arange(shape.contrasts)).ravel()
    centre, axes = whitening.centre.copy(), whitening.axes.copy()
    coef = slice(shape.coefficients)
    centre[coef] = priors.to_standard(centre[coef].reshape(shape.contrasts, -1)).ravel()[order]
    axes[coef] = (priors.jacobian @ axes[coef])[order]
    return whitening._replace(centre=centre, axes=axes)


def compiled_model(problem: Problem, whitening: Whitening) -> CompiledPyMCModel:
    """The shared log density, pointed at this problem's arrays."""
    form, numbers = describe(problem)
    whitening = _in_model_coordinates(problem, whitening)
    arrays = [np.ascontiguousarray(array) for array in (*numbers, *whitening)]
    size = whitening.dimension

    def start(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-1, 1, size)

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=native.log_density(form, numbers, whitening),
        compiled_expand_func=native.keep_draw,
        initial_point_func=start,
        shared_data=dict(enumerate(arrays)),  # keeps them alive while nutpie holds addresses
        shared_var_keys={},
        user_data=native.address_table(arrays),
        n_expanded=size,
        shape_info=(["z"], [slice(size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=size,
        _shapes={"z": (size,)},
        _coords={},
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
) -> Chains:
    """Run the chains. The same seed gives the same draws on any number of cores."""
    model = compiled_model(problem, whitening)
    with progress.task("Sampling", chains * (tune + draws)) as report:
        sampler = nutpie.sample(
            model,
            draws=draws,
            tune=tune,
            chains=chains,
            cores=min(chains, cores()),
            seed=seed,
            target_accept=target_accept,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda states: report(sum(s.finished_draws for s in states)),
            return_raw_trace=True,
            blocking=False,  # nutpie's own wait would swallow Ctrl-C and return half a run
        )
        trace = None
        try:
            while trace is None:
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.2)
        except KeyboardInterrupt:
            sampler.cancel()
            raise
        except RuntimeError as error:
            raise Unavailable(
                "The sampler could not start; check for extreme values in the predictors, "
                "the offset or the priors."
            ) from error

    positions, statistics = trace.get_arrow_trace()
    z = np.stack([_column(batch, "z").reshape(tune + draws, -1)[tune:] for batch in positions])
    stats = {name: np.stack([_column(b, name)[tune:] for b in statistics]) for name in KEPT_STATS}
    points, _ = unwhiten(z, whitening, len(problem.groups), len(problem.spread_priors))
    return Chains(points, "nuts", stats)


def _column(batch: object, name: str) -> Array:
    column = pyarrow.record_batch(batch)[name]
    return (column.flatten() if name == "z" else column).to_numpy(zero_copy_only=False)
