"""Matched sets and ordered outcomes beside R and statsmodels: python benchmarks/designs.py RSCRIPT

R needs the packages survival and ordinal. Every tool starts from a table in memory.
"""

import subprocess
import sys
import tempfile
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


def posterior_table():
    start_table("Posterior, already compiled", "Design", "Rows", "Seconds", "Least bulk ESS")
    for kind in ("matched", "ordered", "slopes"):
        for rows in (500, 5_000):
            frame, least = simulate(kind, rows), []

            def work(kind=kind, frame=frame, least=least):
                least.append(model(kind, frame).fit().summary().ess_bulk.min())

            add_row(kind, rows, seconds(work, budget=0, least=1), least[-1])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    mle_table(sys.argv[1])
    posterior_table()
