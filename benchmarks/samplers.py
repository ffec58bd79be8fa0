"""One tool on one posterior, in a process of its own: python samplers.py TOOL PROBLEM

It prints a JSON line for each fit. Peers get this project's default priors, columns already
centred and scaled, 500 tuning steps, and 4 chains of 1,000 draws.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from datasets import (
    as_frame,
    default_scales,
    formula_for,
    public,
    public_arrays,
    simulate,
    with_factor,
)

TUNE, FITS, BUDGET = 500, 6, 25


def load(name):
    """A frame, a formula, and keywords for Model."""
    if name == "womenlf":
        return (
            public("carData", "Womenlf"),
            "partic ~ hincome + children",
            {"family": "multinomial"},
        )
    if name == "cbpp":
        return public("lme4", "cbpp"), "incidence ~ C(period) + (1 | herd)", {"trials": "size"}
    if name == "5,000 rows in 200 groups":
        return with_factor(5000, 200), "y ~ x0 + x1 + x2 + (1 | g)", {}
    if name == "birthwt":
        arrays = public_arrays("MASS", "birthwt", "low", 1, drop=["bwt"])
    else:
        arrays = simulate(*(int(size.replace(",", "")) for size in name.split(" x ")))
    frame = as_frame(*arrays)
    return frame, formula_for(frame), {}


def standardised(frame):
    """Columns on which the default prior is Normal(0, 2.5), and the map back for their draws."""
    X = frame.drop(columns="y").to_numpy()
    scale = default_scales(X) / 2.5

    def to_user(draws):
        slopes = draws[..., 1:] * scale
        return np.concatenate(
            [draws[..., :1] - (slopes @ X.mean(axis=0))[..., None], slopes], axis=-1
        )

    return as_frame((X - X.mean(axis=0)) * scale, frame.y), to_user


def timed(fit):
    def run(seed):
        start = time.perf_counter()
        draws = fit(seed)
        return time.perf_counter() - start, draws

    return run


def ours(frame, formula, keywords, sampler="auto"):
    import arviz_stats.base  # noqa: F401  (imports are not timed, for any tool)
    import pymc  # noqa: F401

    from bayes_logreg import Model

    return timed(
        lambda seed: (
            Model(formula, frame, **keywords).fit(seed=seed, sampler=sampler)._estimate.reported
        )
    )


def bambi(frame, formula, keywords):
    import bambi as bmb
    import nutpie  # noqa: F401

    family, to_user, names = "bernoulli", lambda draws: draws, []
    if "trials" in keywords:
        family, formula = "binomial", formula.replace("incidence", "p(incidence, size)")
    elif keywords:
        family, frame = (
            "categorical",
            frame.assign(hincome=frame.hincome / (2 * frame.hincome.std())),
        )
    elif "|" in formula:
        frame = standardised(frame.drop(columns="g"))[0].assign(g=frame.g)
    else:
        frame, to_user = standardised(frame)
        names = ["Intercept", *frame.columns[:-1]]

    def fit(seed):
        priors = {
            "Intercept": bmb.Prior("Normal", mu=0, sigma=2.5),
            "common": bmb.Prior("Normal", mu=0, sigma=2.5),
            "group_specific": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Exponential", lam=1)),
        }
        model = bmb.Model(formula, frame, family=family, priors=priors)
        posterior = model.fit(
            tune=TUNE,
            chains=4,
            cores=2,
            random_seed=seed,
            inference_method="nutpie",
            progressbar=False,
        ).posterior
        kept = names or [
            name for name in posterior.data_vars if "|" not in name or name.endswith("sigma")
        ]
        return to_user(
            np.concatenate(
                [posterior[name].to_numpy().reshape(4, 1000, -1) for name in kept], axis=-1
            )
        )

    return timed(fit)


def numpyro(frame, formula, keywords, reuse=False):
    import numpyro as npr

    npr.set_host_device_count(4)
    npr.enable_x64()
    import jax

    frame, to_user = standardised(frame)
    X, y = frame.drop(columns="y").to_numpy(), frame.y.to_numpy()

    def model(X, y):
        coef = npr.sample("coef", npr.distributions.Normal(0, 2.5).expand([X.shape[1] + 1]))
        npr.sample("y", npr.distributions.Bernoulli(logits=coef[0] + X @ coef[1:]), obs=y)

    def chain(key, X, y):
        kernel = npr.infer.NUTS(model, dense_mass=X.shape[1] < len(X))
        sampler = npr.infer.MCMC(kernel, num_warmup=TUNE, num_samples=1000, progress_bar=False)
        sampler.run(key, X, y)
        return sampler.get_samples()["coef"]

    # MCMC.run compiles for every fit. Keeping one pmap skips that, for data of the same shape.
    kept = jax.pmap(chain, in_axes=(0, None, None))

    def fit(seed):
        chains = kept if reuse else jax.pmap(partial(chain), in_axes=(0, None, None))
        return to_user(np.asarray(chains(jax.random.split(jax.random.PRNGKey(seed), 4), X, y)))

    return timed(fit)


def rstanarm(frame, formula, keywords):
    frame, to_user = standardised(frame)
    folder = Path(tempfile.mkdtemp())
    frame.to_csv(folder / "data.csv", index=False)
    session = subprocess.Popen(
        ["Rscript", Path(__file__).with_name("rstanarm.R"), folder, str(TUNE)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def run(seed):
        print(seed + 1, file=session.stdin, flush=True)
        elapsed = float(session.stdout.readline())
        return elapsed, to_user(
            np.fromfile(folder / "draws").reshape(-1, 4, 1000).transpose(1, 2, 0)
        )

    return run


TOOLS = {
    "ours": ours,
    "independence": partial(ours, sampler="independence"),
    "Bambi": bambi,
    "NumPyro": numpyro,
    "NumPyro, reused": partial(numpyro, reuse=True),
    "rstanarm": rstanarm,
}

if __name__ == "__main__":
    run, spent = TOOLS[sys.argv[1]](*load(sys.argv[2])), 0
    from arviz_stats.base import array_stats

    for seed in range(FITS):
        elapsed, draws = run(seed)
        ess = array_stats.ess(np.moveaxis(draws, -1, 0), method="bulk").min()
        print(
            json.dumps({"seconds": elapsed, "ess": ess, "mean": draws[..., 1].mean()}), flush=True
        )
        if (spent := spent + elapsed) > BUDGET and seed:
            break
