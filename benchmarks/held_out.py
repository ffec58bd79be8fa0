"""Error, coverage and log loss on small samples of real tables: python benchmarks/held_out.py [N]

Each large table is a population, whose own MLE is the truth. N samples of each size are drawn.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from datasets import default_scales, public_arrays
from scipy.special import expit
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold
from timing import add_row, start_table

import bayes_logreg as blr
from bayes_logreg.analysis.refits import quick_refit
from bayes_logreg.design.from_arrays import from_arrays
from bayes_logreg.design.options import Options
from bayes_logreg.estimators.methods import Sampling

POPULATIONS = [
    ("carData", "Mroz", "lfp", "yes"),
    ("carData", "Cowles", "volunteer", "yes"),
    ("carData", "Wells", "switch", "yes"),
    ("carData", "TitanicSurvival", "survived", "yes"),
    ("carData", "Arrests", "released", "Yes"),
    ("AER", "SwissLabor", "participation", "yes"),
    ("AER", "HMDA", "deny", "yes"),
    ("AER", "SmokeBan", "smoker", "yes"),
    ("AER", "HealthInsurance", "insurance", "yes", ["region", "ethnicity", "education"]),
    ("MASS", "biopsy", "class", "malignant", ["ID"]),
    ("survival", "nwtco", "rel", 1, ["seqno", "edrel", "in.subcohort"]),
    ("survival", "flchain", "death", 1, ["chapter", "futime", "mgus", "flc.grp"]),
]
WIDE = [  # too wide for their own MLE to be a truth, so only predictions are scored
    ("modeldata", "ad_data", "Class", "Impaired", ["Genotype"]),
    ("modeldata", "cells", "class", "WS", ["case"]),
    ("ISLR", "Caravan", "Purchase", "Yes"),
]
SIZES = (40, 120)
MOST_TEST_ROWS = 500
LARGE = 1  # log odds per two SDs, or between a column's two values
FEWEST = 3  # events, and non-events, in a sample: cross-validation needs some
SAFE = 1e-6  # predictions are kept this far from 0 and 1, or one miss by an infinite MLE is fatal


def standard(X):
    """Columns in the default prior's units."""
    return X * default_scales(X) / 2.5


def our_fit(X, y, method, seed, intercept=True, **options):
    data = from_arrays(X, y, Options(arrays=True, **options), intercept)
    sampling = Sampling("hmc", 500, 2, seed) if X.shape[1] > 30 else Sampling(seed=seed)
    found = quick_refit(data.problem, method, sampling)
    return blr.Fit(method, found, data.schema, data)


def slopes_of(fit, wanted):
    """(slopes, 3): estimate, lower and upper."""
    if wanted:
        return fit.summary()[["estimate", "lower", "upper"]].to_numpy()[1 : len(fit.schema.terms)]
    return None


def ours(method, priors=None):
    """`priors` may be a function of the sample's columns."""

    def run(X, y, new, seed, slopes):
        fit = our_fit(X, y, method, seed, priors=priors(X) if callable(priors) else priors)
        return fit.predict(new).probability.fillna(0.5).to_numpy(), slopes_of(fit, slopes)

    return run


def rstanarm_scales(X):
    return {f"x{j}": blr.Normal(0, 2.5 / sd) for j, sd in enumerate(X.std(axis=0, ddof=1))}


def bambi_scales(X):
    """Bambi 0.21 gives a factor's dummy an SD of 1, and any other column 1 / its SD."""
    dummy = [len(np.unique(column)) == 2 for column in X.T]
    widths = np.where(dummy, 1, 1 / X.std(axis=0))
    slopes = {f"x{j}": blr.Normal(0, width) for j, width in enumerate(widths)}
    return {**slopes, "Intercept": blr.Normal(0, 1.5)}


def log_f(X, y, new, seed, slopes):
    """Greenland and Mansournia (2015): half an event and half a non-event for each slope."""
    prior = np.column_stack([np.zeros(X.shape[1]), np.diag(2.5 / default_scales(X))])
    design = np.vstack([np.column_stack([np.ones(len(X)), X]), prior, prior])
    outcome = np.concatenate([y, np.repeat([0, 1], len(prior))])
    weights = np.where(np.arange(len(design)) < len(X), 1, 0.5)
    fit = our_fit(design, outcome, "mle", seed, intercept=False, weights=weights)
    return expit(fit.coef.iloc[0] + new @ fit.coef.to_numpy()[1:]), slopes_of(fit, slopes)


def tuned(l1_ratio, X, y, new, seed, slopes):
    """scikit-learn on standardised columns, its penalty chosen by cross-validated log loss."""
    mean, sd = X.mean(axis=0), X.std(axis=0)
    fit = LogisticRegressionCV(
        alphas=np.logspace(1.5, -1, 7) if l1_ratio else np.logspace(3, -1, 7),
        cv=StratifiedKFold(min(5, int(np.bincount(y.astype(int)).min()))),
        l1_ratios=[l1_ratio],
        solver="liblinear" if l1_ratio else "newton-cholesky",
        intercept_scaling=100,  # or liblinear would shrink the intercept too
        scoring="neg_log_loss",
    ).fit((X - mean) / sd, y)
    no_intervals = np.outer(fit.coef_.ravel() / sd, [1, np.nan, np.nan])
    return fit.predict_proba((new - mean) / sd)[:, 1], no_intervals


METHODS = {
    "MLE": ours("mle"),
    "Firth": ours("firth"),
    "Default prior, MAP": ours("map"),
    "Default prior": ours("posterior"),
    "LearnedScale": ours("posterior", blr.LearnedScale()),
    "rstanarm's scales": ours("posterior", rstanarm_scales),
    "Bambi's scales": ours("posterior", bambi_scales),
    "log-F(1,1)": log_f,
    "Tuned ridge": partial(tuned, 0),
    "Tuned lasso": partial(tuned, 1),
}
NARROW_ONLY = ("MLE", "Firth", "rstanarm's scales", "Bambi's scales")  # no fit, or no time


def samples(X, y, rows, full_rank):
    """For ever: training rows, test rows, and the columns that vary in training."""
    random = np.random.default_rng(rows)
    while True:
        train, test = np.split(random.permutation(len(y))[: rows + MOST_TEST_ROWS], [rows])
        varying = np.ptp(X[train], axis=0) > 0
        rank = np.linalg.matrix_rank(X[train] - X[train].mean(axis=0))
        if FEWEST <= y[train].sum() <= rows - FEWEST and (rank == varying.sum() or not full_rank):
            yield train, test, varying


def study(source, rows, count, wide):
    """A record for each sample and method, of sums over the slopes."""
    X, y = public_arrays(*source)
    X = standard(X)
    truth = None if wide else blr.Model.from_arrays(X, y).fit("mle").coef.to_numpy()[1:]
    methods = {n: run for n, run in METHODS.items() if not (wide and n in NARROW_ONLY)}
    for seed, (train, test, used) in zip(range(count), samples(X, y, rows, not wide), strict=False):
        for name, run in methods.items():
            risk, slopes = run(X[train][:, used], y[train], X[test][:, used], seed, not wide)
            loss = -np.log(np.abs(risk.clip(SAFE, 1 - SAFE) - 1 + y[test])).mean()
            record = {"table": source[1], "sample": seed, "method": name, "loss": loss}
            if not wide:
                true, (value, lower, upper) = truth[used], slopes.T
                squares = np.where(np.isfinite(value), (value - true) ** 2, np.inf)
                covered = np.where(np.isnan(lower) & np.isnan(upper), np.nan, 1.0)
                covered *= ~((true < lower) | (upper < true))
                for kind, which in (("all", np.isfinite(true)), ("large", np.abs(true) > LARGE)):
                    record[f"{kind} slopes"] = which.sum()
                    record[f"{kind} squares"] = squares[which].sum()
                    record[f"{kind} covered"] = covered[which].sum()
            yield record


def loss_and_gap(records):
    """By method: the mean log loss, and the paired SE of its gap to the best method's."""
    losses = records.pivot(index=["table", "sample"], columns="method", values="loss")
    gaps = losses.sub(losses[losses.mean().idxmin()], axis=0)
    error = np.sqrt(gaps.groupby("table").var().mean() / len(gaps))
    return {name: f"{losses[name].mean():.3f} ({error[name]:.3f})" for name in losses}


def report_populations(rows, count):
    records = pd.DataFrame(r for source in POPULATIONS for r in study(source, rows, count, False))
    header = "Log loss", "RMSE", "Coverage", "RMSE, large", "Coverage, large"
    start_table(f"{rows} rows", "Method", *header)
    losses = loss_and_gap(records)
    for name, own in records.groupby("method", sort=False):
        cells = []
        for kind in ("all", "large"):
            squares, covered = (
                own[f"{kind} {what}"].to_numpy().sum() / own[f"{kind} slopes"].sum()
                for what in ("squares", "covered")
            )
            cells += [f"{np.sqrt(squares):.2f}", "-" if np.isnan(covered) else f"{covered:.1%}"]
        add_row(name, losses[name], *cells)
    mle = records[records.method == "MLE"]
    print(
        f"\n{mle['all slopes'].sum():,} slopes, {mle['large slopes'].sum():,} of them large. "
        f"The MLE was infinite in {np.isinf(mle['all squares']).mean():.0%} of the samples."
    )


def report_wide(count):
    columns = {
        f"{source[1]}, {rows} rows": loss_and_gap(pd.DataFrame(study(source, rows, count, True)))
        for source in WIDE
        for rows in SIZES
    }
    start_table("Wide tables: log loss", "Method", *columns)
    for name, row in pd.DataFrame(columns).reindex(METHODS).dropna().iterrows():
        add_row(name, *row)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    for rows in SIZES:
        report_populations(rows, count)
    report_wide(max(2, count // 4))
