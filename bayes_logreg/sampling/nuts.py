"""nutpie's NUTS (Hoffman and Gelman, 2014): slower than `hmc.py`, and a second opinion on it."""

from contextlib import suppress

import numpy as np

from bayes_logreg import progress
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.target import Target

KEPT_STATS = ("diverging", "energy", "n_steps", "step_size")


def sample(
    target: Target, *, draws: int, chains: int, seed: int, tune: int, acceptance: float, thin: int
) -> tuple[Array, dict[str, Array]]:
    """As `Walkers.sample`, for a target of one point."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    @np.errstate(all="ignore")
    def both(z: Array) -> tuple[float, Array]:
        at = z[:, None]
        return float(target.log_density(at)[0]), target.gradient(at)[:, 0].astype(float)

    size = target.dimension
    model = from_pyfunc(
        size,
        lambda: both,
        lambda *seeds: lambda z: {"z": z.copy()},
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
    )
    with progress.task("Sampling", chains * (tune + draws * thin)) as report:
        sampler = nutpie.sample(
            model,
            draws=draws * thin,
            tune=tune,
            chains=chains,
            cores=1,  # more would only queue for the interpreter
            seed=seed,
            target_accept=acceptance,
            save_warmup=False,
            blocking=False,
            progress_bar=False,
            progress_callback=lambda states: report(sum(s.finished_draws for s in states)),
        )
        tree = None
        try:
            while tree is None:
                with suppress(TimeoutError):  # short waits let Ctrl-C through
                    tree = sampler.wait(timeout=0.2)
        finally:
            if tree is None:
                sampler.cancel()

    kept = slice(thin - 1, None, thin)
    stats = {name: tree.sample_stats[name].to_numpy() for name in KEPT_STATS}
    diverging = stats["diverging"].reshape(chains, draws, thin).any(axis=-1)
    stats = {name: values[:, kept] for name, values in stats.items()} | {"diverging": diverging}
    return tree.posterior["z"].to_numpy()[:, kept], stats
