"""Held-out log loss on small samples of public data: python benchmarks/held_out.py [SPLITS]"""

import sys
import warnings

import numpy as np
import pandas as pd
from datasets import public_arrays
from sklearn.linear_model import LogisticRegression
from timing import add_row, start_table

import bayes_logreg as blr

DATA_SETS = [
    ("MASS", "birthwt", "low", 1, ["bwt"]),
    ("MASS", "Pima.te", "type", "Yes"),
    ("MASS", "biopsy", "class", "malignant", ["ID"]),
    ("carData", "Mroz", "lfp", "yes"),
    ("carData", "Cowles", "volunteer", "yes"),
    ("carData", "Wells", "switch", "yes"),
    ("carData", "TitanicSurvival", "survived", "yes"),
    ("carData", "Arrests", "released", "Yes"),
    ("AER", "SwissLabor", "participation", "yes"),
    ("AER", "HMDA", "deny", "yes"),
    ("rpart", "kyphosis", "Kyphosis", "present"),
    ("Stat2Data", "ICU", "Survive", 1, ["ID", "AgeGroup"]),
]
MOST_TEST_ROWS = 300
SAFE = 1e-6  # predictions are kept this far from 0 and 1, or one miss by an infinite MLE is fatal


def predictions(X, y, new, seed):
    """Each method's probabilities. The two peers' prior scales are sampled by our own sampler."""
    per_sd = {f"x{j}": blr.Normal(0, 2.5 / sd) for j, sd in enumerate(X.std(axis=0, ddof=1))}
    # Bambi 0.21 gives a factor's dummy an SD of 1, and any other column 1 / its SD.
    widths = np.where(np.isin(X, [0, 1]).all(axis=0), 1, 1 / X.std(axis=0))
    bambi = {f"x{j}": blr.Normal(0, width) for j, width in enumerate(widths)}
    fits = {
        "MLE": ("mle", None),
        "Firth": ("firth", None),
        "MAP": ("map", None),
        "Posterior": ("posterior", None),
        "LearnedScale": ("posterior", blr.LearnedScale()),
        "rstanarm's scales": ("posterior", per_sd),
        "Bambi's scales": ("posterior", {**bambi, "Intercept": blr.Normal(0, 1.5)}),
    }
    found = {}
    for name, (method, priors) in fits.items():
        fit = blr.Model.from_arrays(X, y, priors=priors).fit(method, seed=seed, draws=300)
        found[name] = fit.predict(new).probability.fillna(0.5).to_numpy()
    found["scikit-learn"] = LogisticRegression(max_iter=10_000).fit(X, y).predict_proba(new)[:, 1]
    return found


def losses(X, y, rows, splits):
    """Mean log loss by method, over samples with both outcomes and no collinear columns."""
    random, results = np.random.default_rng(0), []
    while len(results) < splits:
        train, test = np.split(random.permutation(len(y))[: rows + MOST_TEST_ROWS], [rows])
        varying = np.ptp(X[train], axis=0) > 0
        try:
            if np.ptp(y[train]):
                found = predictions(
                    X[train][:, varying], y[train], X[test][:, varying], len(results)
                )
                chance = pd.DataFrame(found).clip(SAFE, 1 - SAFE)
                results.append(-np.log(chance.sub(1 - y[test], axis=0).abs()).mean())
        except blr.Unavailable:
            continue
    return pd.concat(results, axis=1).mean(axis=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for rows in (30, 60):
        table = {
            item: losses(
                *public_arrays(package, item, *rest), rows, int(sys.argv[1]) if sys.argv[1:] else 20
            )
            for package, item, *rest in DATA_SETS
        }
        table = pd.DataFrame(table).T
        start_table(f"Trained on {rows} rows", "Data", *table.columns)
        for name, row in [*table.iterrows(), ("**Mean**", table.mean())]:
            add_row(name, *(f"{loss:.3f}" for loss in row))
