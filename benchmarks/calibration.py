"""Simulation-based calibration: python benchmarks/calibration.py [DATA_SETS]

Parameters are drawn from the documented priors, written out afresh here, and data from the
parameters. If the posterior is right, each true value's rank among the draws is uniform.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bayes_logreg as blr

KINDS = ("binary", "multinomial", "groups", "learned scale", "factor, interaction, spline")


def with_structure(random, seed):
    """A factor, its interaction with a number, and a spline. Log odds at six rows are ranked."""
    rows = int(random.integers(20, 61))
    g, (x, u) = np.arange(rows) % 3, random.normal(2000, 5, (2, rows))
    line = (x - x.mean())[:, None] / (2 * x.std(ddof=1))
    levels = (np.eye(3)[g] - np.eye(3)[g].mean(axis=0)) / np.sqrt(2)
    knot, t = 0.1, (u - u.mean()) / u.std()
    powers = np.column_stack([np.vander(t, 4, increasing=True), np.maximum(t - knot, 0) ** 3])
    curve = np.linalg.qr(powers)[0][:, 1:] * np.sqrt(rows - 1) / 2 / np.sqrt([1, 3, 3, 3])
    columns = np.hstack([levels, line, levels * line, curve])
    eta = (columns - columns.mean(axis=0)) @ random.normal(0, 2.5, 11) + random.normal(0, 2.5)
    frame = pd.DataFrame({"g": g, "x": x, "u": u, "y": eta + random.logistic(size=rows) > 0})
    model = blr.Model(f"y ~ C(g) * x + bs(u, knots=[{u.mean() + knot * u.std()}])", frame)
    estimate = model.fit(seed=seed)._estimate
    drawn = estimate.values() @ model.design().to_numpy()[:6].T
    return (drawn < eta[:6]).mean(axis=0), not estimate.complaints


def simulate_and_fit(kind, seed):
    """The share of draws below each true value, and whether sampling was sound."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    if kind == KINDS[4]:
        return with_structure(random, seed)
    rows, classes = int(random.integers(7, 41)), 3 if kind == "multinomial" else 2
    X = np.column_stack(
        [random.normal(50, 10, rows), np.arange(rows) < random.integers(2, rows // 2 + 1)]
    )
    scale = random.lognormal(np.log(1.25), 0.75) if kind == "learned scale" else 2.5
    sds = np.array([2.5, scale / (2 * X[:, 0].std(ddof=1)), scale])
    own = random.normal(size=(classes, 3)) * sds / np.sqrt(2)
    coef = own - own[0]
    coef[:, 0] -= coef[:, 1:] @ X.mean(axis=0)
    eta, truth = coef[:, 0] + X @ coef[:, 1:].T, list(coef[1:].ravel())

    frame = pd.DataFrame(X, columns=["x", "d"]).assign(g=np.arange(rows) % 5)
    formula, keywords = "y ~ x + d", {}
    if kind == "groups":
        truth.append(random.exponential())
        eta[:, 1] += random.normal(0, truth[-1], 5)[frame.g]
        formula += " + (1 | g)"
    elif kind == "learned scale":
        truth.append(scale)
        keywords["priors"] = blr.LearnedScale()
    frame["y"] = (eta + random.gumbel(size=eta.shape)).argmax(axis=1)
    if kind == "multinomial":
        if frame.y.nunique() < classes:
            return None  # leaving data sets out by their outcomes alone keeps the ranks uniform
        keywords["family"] = "multinomial"

    estimate = blr.Model(formula, frame, **keywords).fit(seed=seed)._estimate
    return (estimate.reported < truth).mean(axis=(0, 1)), not estimate.complaints


def calibrate(kind, count):
    """Each parameter's 95% coverage and test of uniform ranks, and the share of sound runs."""
    results, seed = [], 0
    while len(results) < count:
        results += filter(None, [simulate_and_fit(kind, seed)])
        seed += 1
    ranks, sound = map(np.array, zip(*results, strict=True))
    coverage = (np.abs(ranks - 0.5) < 0.475).mean(axis=0)
    return coverage, stats.kstest(ranks, "uniform", axis=0).pvalue, sound.mean()


if __name__ == "__main__":
    print("| Model | Coverage of 95% intervals | Smallest p of uniform ranks | Sound runs |")
    print("|---|---|---|---|")
    for name in KINDS:
        covered, p_values, share = calibrate(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(
            f"| {name} | {covered.min():.1%} to {covered.max():.1%} | {p_values.min():.2f} "
            f"| {share:.1%} |"
        )
