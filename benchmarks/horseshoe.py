"""The horseshoe on sparse truths: python benchmarks/horseshoe.py [DATA_SETS | ours | NumPyro]

A number compares its predictions with others'. A tool's name times that tool at 60 x 500.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from datasets import as_frame, public_arrays
from held_out import SAFE, WIDE, tuned
from scipy.special import expit
from timing import add_row, start_table

import bayes_logreg as blr
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Basis
from bayes_logreg.estimators.posterior import whiten
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.sampling.hmc import Walkers
from bayes_logreg.sampling.local_scales import to_points
from bayes_logreg.sampling.target import Target

EXPECTED, SLAB = 5, 5.0
SLABS = SLAB, SLAB / 2
SETTINGS = [(60, 100, 3, 2.0), (100, 100, 5, 1.0), (60, 500, 3, 2.0)]


def sparse_truth(rows, columns, matter, slope, seed):
    """Independent standard Normal columns, of which the first few matter; and the true risks."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    risk = expit(slope * X[:, :matter].sum(axis=1))
    return X, (random.random(rows) < risk).astype(int), risk


def short_fit(X, y, slab, seed):
    """One short run, which is enough for a mean risk."""
    data = blr.Model.from_arrays(X, y, priors=blr.Horseshoe(EXPECTED, slab)).data
    whitening = whiten(data.problem)
    walkers = Walkers(Target(data.problem, whitening, 16), np.random.default_rng(seed))
    with np.errstate(all="ignore"):
        walkers.warm_up(100, 0.8)
        z, stats = walkers.sample(400, 4)
    run = Chains(to_points(z, whitening, data.problem)[0], "hmc", stats)
    return blr.Fit("posterior", Draws(Basis.of(data.problem), run, seed), data.schema, data)


def simulated(rows, columns, matter, slope, seed):
    """The training rows, then 1,000 new ones with their true risks."""
    X, y, risk = sparse_truth(rows + 1000, columns, matter, slope, seed)
    return X[:rows], y[:rows], X[rows:], risk[rows:]


def alzheimers(seed):
    """60 rows of `ad_data`, then the others with their outcomes."""
    X, y = public_arrays(*WIDE[0])
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [60])
    X = X[:, X[train].std(axis=0) > 0]
    return X[train], y[train], X[test], y[test]


def losses(split, seed):
    """Each method's log loss on the new rows."""
    X, y, new, risk = split(seed)
    predicted = {
        "lasso": tuned(1, X, y, new, seed, False)[0],
        **{s: short_fit(X, y, s, seed).predict(new).probability.to_numpy() for s in SLABS},
    }
    clipped = pd.DataFrame(predicted).clip(SAFE, 1 - SAFE)
    return -(risk @ np.log(clipped) + (1 - risk) @ np.log1p(-clipped)) / len(risk)


def report_predictions(count):
    start_table(
        "Log loss (SE of the gap to lasso)", "Data", "Tuned lasso", *(f"slab={s:g}" for s in SLABS)
    )
    splits = {
        "{} x {}, {} slopes of {:g}".format(*each): partial(simulated, *each) for each in SETTINGS
    }
    for name, split in (splits | {"ad_data, 60 x 129": alzheimers}).items():
        found = np.array([losses(split, seed) for seed in range(count)])
        means, errors = found.mean(axis=0), (found - found[:, :1]).std(axis=0, ddof=1) / count**0.5
        cells = (f"{mean:.3f} ({se:.3f})" for mean, se in zip(means[1:], errors[1:], strict=True))
        add_row(name, f"{means[0]:.3f}", *cells)


def ours(X, y):
    def run(seed):
        model = blr.Model("y ~ .", as_frame(X, y), priors=blr.Horseshoe(EXPECTED))
        estimate = model.fit(seed=seed)._estimate
        return estimate.reported[..., 1:], estimate.chains.divergences

    blr.Model.from_arrays(X[:, :8], y, priors=blr.Horseshoe(1)).fit()  # imports are not timed
    return run


def numpyro(X, y):
    """The same model, non-centred, run as long as ours: 4 chains of 8,000 thinned to 1,000."""
    import numpyro as npr

    npr.set_host_device_count(4)
    npr.enable_x64()
    import jax
    from numpyro.distributions import Bernoulli, HalfCauchy, Normal

    (rows, terms), units = X.shape, 2 * X.std(axis=0, ddof=1)
    standard, prior = (X - X.mean(axis=0)) / units, EXPECTED / (terms - EXPECTED) * 4 / rows**0.5

    def model():
        scales = npr.sample("global", HalfCauchy(prior))
        scales *= npr.sample("local", HalfCauchy(1).expand([terms]))
        z = npr.sample("z", Normal().expand([terms]))
        slopes = npr.deterministic("slopes", z * scales / (1 + (scales / SLAB) ** 2) ** 0.5)
        level = npr.sample("level", Normal(0, 2.5))
        npr.sample("y", Bernoulli(logits=level + standard @ slopes), obs=y)

    def chain(key):
        kernel = npr.infer.NUTS(model)
        sampler = npr.infer.MCMC(kernel, num_warmup=400, num_samples=8000, progress_bar=False)
        sampler.run(key)
        drawn = sampler.get_samples()
        both = jax.numpy.column_stack([drawn["slopes"] / units, drawn["global"]])
        return both[7::8], sampler.get_extra_fields()["diverging"].sum()

    def keys(seed):
        return jax.random.split(jax.random.PRNGKey(seed), 4)

    compiled = jax.pmap(chain).lower(keys(0)).compile()

    def run(seed):
        draws, divergences = map(np.asarray, compiled(keys(seed)))
        return draws, divergences.sum()

    return run


def report_speed(tool, seeds=3):
    """ESS is the least over the slopes and the global scale."""
    run = {"ours": ours, "NumPyro": numpyro}[tool](*sparse_truth(60, 500, 5, 2.0, 0)[:2])
    header = "CPU seconds", "Bulk ESS", "ESS per CPU second", "R-hat", "Divergences"
    start_table(f"{tool} at 60 x 500", *header)
    for seed in range(seeds):
        start = time.process_time()
        draws, divergences = run(seed)
        seconds, draws = time.process_time() - start, np.moveaxis(draws, -1, 0)
        ess, r_hat = array_stats.ess(draws, method="bulk").min(), array_stats.rhat(draws).max()
        add_row(seconds, ess, ess / seconds, f"{r_hat:.3f}", str(divergences))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    asked = sys.argv[1] if sys.argv[1:] else "10"
    report_predictions(int(asked)) if asked.isdigit() else report_speed(asked)
