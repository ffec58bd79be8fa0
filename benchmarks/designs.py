"""Matched sets, ordered outcomes and group slopes: python benchmarks/designs.py RSCRIPT

R needs the packages survival and ordinal. Every tool starts from a table in memory.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from timing import add_row, seconds, start_table

import bayes_logreg as blr

NAMES = [f"x{j}" for j in range(5)]
ORDERED = pd.CategoricalDtype(range(4), ordered=True)
TERMS = "y ~ " + " + ".join(NAMES)


def simulate(kind, rows):
    """Sets of four rows; the outcome is one case in each, four classes, or varies by set."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, len(NAMES))), columns=NAMES)
    eta, sets = frame.to_numpy() @ random.normal(0, 0.5, len(NAMES)), np.arange(rows) // 4
    if kind == "matched":
        appeal = (eta + random.gumbel(size=rows)).reshape(-1, 4)
        y = (appeal == appeal.max(axis=1, keepdims=True)).ravel()
    elif kind == "ordered":
        y = np.searchsorted([-1, 0, 1.5], eta + random.logistic(size=rows))
    else:
        sets //= 5
        own = random.normal(0, 0.7, (2, sets.max() + 1))[:, sets]
        y = eta + own[0] + own[1] * frame.x0 + random.logistic(size=rows) > 0
    return frame.assign(y=y.astype(int), set=sets)


def model(kind, frame):
    more = {"matched": " + strata(set)", "ordered": "", "slopes": " + (1 + x0 | set)"}[kind]
    return blr.Model(TERMS + more, frame, family="ordinal" if kind == "ordered" else "binary")


def ours(kind, frame):
    return model(kind, frame).fit("mle").se


def by_statsmodels(kind, frame):
    if kind == "matched":
        return ConditionalLogit(frame.y, frame[NAMES], groups=frame.set).fit(disp=0).bse
    return OrderedModel(frame.y, frame[NAMES], distr="logit").fit(method="bfgs", disp=0).bse


def seconds_in_r(rscript, kind, frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "rows.csv", index=False)
        command = [rscript, Path(__file__).with_suffix(".R"), kind, path]
        return float(subprocess.check_output(command))


def mle_table(rscript):
    start_table("MLE with standard errors, ms", "Design", "Rows", "Ours", "R", "statsmodels")
    for kind in ("matched", "ordered"):
        for rows in (500, 50_000):
            frame = simulate(kind, rows)
            times = (
                seconds(partial(ours, kind, frame), budget=1),
                seconds_in_r(rscript, kind, frame),
                seconds(partial(by_statsmodels, kind, frame), budget=1, least=1),
            )
            add_row(kind, rows, *(1000 * each for each in times))


def our_rate(kind, frame):
    """The least bulk ESS of the slopes, for each second of a fit after a first."""
    model(kind, frame.head(100)).fit(sampler="hmc")
    start = time.perf_counter()
    fit = model(kind, frame).fit()
    spent = time.perf_counter() - start
    return fit.summary().ess_bulk[NAMES].min() / spent


def bambis_rate(kind, frame):
    """Its second fit, with the slopes' prior that ours has on these columns."""
    import arviz as az
    import bambi as bmb

    if kind == "ordered":
        formula, family, frame = TERMS, "cumulative", frame.astype({"y": ORDERED})
    else:
        formula, family = TERMS + " + (1 + x0 | set)", "bernoulli"
    spread = bmb.Prior("Exponential", lam=1)
    priors = {
        "common": bmb.Prior("Normal", mu=0, sigma=1.25),
        "group_specific": bmb.Prior("Normal", mu=0, sigma=spread),
    }
    for draws in (10, 1000):
        start = time.perf_counter()
        found = bmb.Model(formula, frame, family=family, priors=priors).fit(
            draws, draws // 2, chains=4, cores=2, inference_method="nutpie", progressbar=False
        )
    spent = time.perf_counter() - start
    return min(az.ess(found, var_names=NAMES)[name].item() for name in NAMES) / spent


def posterior_table():
    start_table("Posterior, effective draws a second", "Design", "Rows", "Ours", "Bambi")
    for kind in ("matched", "ordered", "slopes"):
        for rows in (500, 5_000):
            frame = simulate(kind, rows)
            beside = kind != "matched" and rows == 500  # Bambi has no conditional likelihood
            add_row(kind, rows, our_rate(kind, frame), bambis_rate(kind, frame) if beside else None)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    mle_table(sys.argv[1])
    posterior_table()
