"""One large job in a process of its own: python scale.py JOB. It prints seconds and peak MiB."""

import json
import resource
import sys
import time
from functools import partial

import numpy as np
from datasets import as_frame, simulate, with_factor

import bayes_logreg as blr

ALL = "mle,firth,map,posterior"


def in_pieces(rows, predictors):
    """Simulated in place, so that making the data does not set the peak memory."""
    X, y = np.empty((rows, predictors)), np.empty(rows)
    base_X, base_y = simulate(100_000, predictors)
    random = np.random.default_rng(0)
    for start in range(0, rows, 100_000):
        X[start : start + 100_000] = base_X * random.normal(
            1, 0.01 * (np.arange(predictors) % 5 != 4), base_X.shape
        )
        y[start : start + 100_000] = base_y
    return X, y


def fitting(rows, method):
    X, y = in_pieces(rows, 20)
    return lambda: blr.Model.from_arrays(X, y).fit(method).summary()


def separated(complete, methods=None):
    X, y = simulate(100_000, 20)
    score = (X - X.mean(axis=0)) / X.std(axis=0) @ np.random.default_rng(1).normal(size=20)
    y = score > 0 if complete else np.maximum(y, X[:, 4])
    if methods:
        return lambda: blr.Model.from_arrays(X, y).compare(methods).table
    return lambda: blr.Model.from_arrays(X, y).fit("mle").coef


def predicting(rows):
    X, y = in_pieces(rows, 20)
    return partial(blr.Model.from_arrays(X[:3000], y[:3000]).fit().predict, X)


def analysing(rows, analysis):
    model = blr.Model("y ~ .", as_frame(*simulate(rows, 10)))
    fit = model.compare()["posterior"]
    return {
        "steadiness": lambda: str(model.steadiness()),
        "sensitivity": lambda: str(model.sensitivity()),
        "leave-one-out": lambda: str(model.check()),
        "risk difference": lambda: fit.risk_contrast("x4"),
    }[analysis]


def many_levels(rows):
    frame = with_factor(rows, 200)
    return lambda: blr.Model("y ~ .", frame).compare().table


def classifier(rows, method):
    from bayes_logreg.sklearn import BayesianLogisticRegression

    X, y = in_pieces(rows, 20)
    return lambda: BayesianLogisticRegression(method).fit(X, y).predict_proba(X)


JOBS = {
    "MAP, 1,000,000 x 20": partial(fitting, 1_000_000, "map"),
    "MAP, 10,000,000 x 20": partial(fitting, 10_000_000, "map"),
    "Posterior, 100,000 x 20": partial(fitting, 100_000, "posterior"),
    "Posterior, 1,000,000 x 20": partial(fitting, 1_000_000, "posterior"),
    "Complete separation, 100,000 x 20": partial(separated, True),
    "Quasi-complete separation, 100,000 x 20": partial(separated, False),
    "All four methods, complete separation, 100,000 x 20": partial(separated, True, ALL),
    "All four methods, quasi-complete separation, 100,000 x 20": partial(separated, False, ALL),
    "Posterior predictions, 100,000 x 20": partial(predicting, 100_000),
    "Posterior predictions, 1,000,000 x 20": partial(predicting, 1_000_000),
    "All four methods, 200 levels in 5,000 rows": partial(many_levels, 5000),
    "All four methods, 200 levels in 50,000 rows": partial(many_levels, 50_000),
    **{
        f"{analysis.capitalize()}, {rows:,} x 10": partial(analysing, rows, analysis)
        for analysis in ("steadiness", "sensitivity", "leave-one-out", "risk difference")
        for rows in (200, 10_000, 100_000)
    },
    "scikit-learn class, MAP, fit and predict, 1,000,000 x 20": partial(
        classifier, 1_000_000, "map"
    ),
    "scikit-learn class, posterior, fit and predict, 100,000 x 20": partial(
        classifier, 100_000, "posterior"
    ),
}

if __name__ == "__main__":
    work = JOBS[sys.argv[1]]()
    blr.Model("passed ~ hours", blr.study_hours()).fit("map")  # imports are not timed
    start = time.perf_counter()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": time.perf_counter() - start, "peak": peak}))
