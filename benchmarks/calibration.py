"""Simulation-based calibration: python benchmarks/calibration.py [DATA_SETS]

Parameters are drawn from the documented priors, written out afresh here, and data from the
parameters. If the posterior is right, each true value's rank among the draws is uniform.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bayes_logreg as blr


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


def two_predictors(random, rows):
    """A number and a 0/1 column; their true slopes; and log odds that are 0 at the means."""
    frame = pd.DataFrame({"x": random.normal(50, 10, rows), "d": np.arange(rows) % 2})
    slopes = random.normal(0, [2.5 / (2 * frame.x.std()), 2.5])
    return frame, slopes, (frame - frame.mean()).to_numpy() @ slopes


def ranks(model, truth, seed):
    estimate = model.fit(seed=seed)._estimate
    return (estimate.reported < truth).mean(axis=(0, 1)), not estimate.complaints


def matched_sets(random, seed):
    sets, size = int(random.integers(5, 21)), int(random.integers(2, 5))
    frame, slopes, eta = two_predictors(random, sets * size)
    appeal = (eta + random.gumbel(size=len(eta))).reshape(sets, size)
    frame["y"] = (appeal == appeal.max(axis=1, keepdims=True)).ravel()
    frame["set"] = np.arange(len(eta)) // size
    return ranks(blr.Model("y ~ x + d + strata(set)", frame), slopes, seed)


def ordered_classes(random, seed):
    frame, slopes, eta = two_predictors(random, int(random.integers(12, 41)))
    cuts = np.sort(random.normal(0, 2.5, 3))
    truth = [*cuts + frame.mean() @ slopes, *slopes]
    frame["y"] = np.searchsorted(cuts, eta + random.logistic(size=len(eta)))
    if frame.y.nunique() < 4:
        return None
    return ranks(blr.Model("y ~ x + d", frame, family="ordinal"), truth, seed)


def group_slopes(random, seed):
    frame, slopes, eta = two_predictors(random, int(random.integers(21, 81)))
    intercept, sds, r = random.normal(0, 2.5), random.exponential(size=2), 2 * random.beta(2, 2) - 1
    truth = [intercept - frame.mean() @ slopes, *slopes, *sds, r]
    frame["g"] = np.arange(len(eta)) % 5
    own = (sds * random.multivariate_normal([0, 0], [[1, r], [r, 1]], 5))[frame.g]
    eta += intercept + own[:, 0] + own[:, 1] * (frame.d - frame.d.mean()).to_numpy()
    frame["y"] = eta + random.logistic(size=len(eta)) > 0
    return ranks(blr.Model("y ~ x + d + (1 + d | g)", frame), truth, seed)


def horseshoe(random, seed):
    """Eight correlated numbers, of which two are expected to matter."""
    rows = int(random.integers(7, 61))
    X = random.normal(50, 10, (rows, 8)) + random.normal(0, 7, (rows, 1))
    scale = abs(random.standard_cauchy()) * 2 / (8 - 2) * 4 / np.sqrt(rows)
    widths = ((scale * random.standard_cauchy(8)) ** -2 + 5**-2) ** -0.5
    slopes, level = random.normal(0, widths) / (2 * X.std(axis=0, ddof=1)), random.normal(0, 2.5)
    eta = level + (X - X.mean(axis=0)) @ slopes
    frame = pd.DataFrame(X).add_prefix("x").assign(y=eta + random.logistic(size=rows) > 0)
    truth = [level - X.mean(axis=0) @ slopes, *slopes, scale]
    return ranks(blr.Model("y ~ .", frame, priors=blr.Horseshoe(2)), truth, seed)


DESIGNS = {
    "factor, interaction, spline": with_structure,
    "matched sets": matched_sets,
    "ordered classes": ordered_classes,
    "group slopes": group_slopes,
    "horseshoe": horseshoe,
}
KINDS = ("binary", "multinomial", "groups", "learned scale", *DESIGNS)


def simulate_and_fit(kind, seed):
    """The share of draws below each true value, and whether sampling was sound."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    if kind in DESIGNS:
        return DESIGNS[kind](random, seed)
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

    return ranks(blr.Model(formula, frame, **keywords), truth, seed)


def calibrate(kind, count):
    """Each parameter's 95% coverage and test of uniform ranks, and the share of sound runs."""
    results, seed = [], 0
    while len(results) < count:
        results += filter(None, [simulate_and_fit(kind, seed)])
        seed += 1
    shares, sound = map(np.array, zip(*results, strict=True))
    coverage = (np.abs(shares - 0.5) < 0.475).mean(axis=0)
    return coverage, stats.kstest(shares, "uniform", axis=0).pvalue, sound.mean()


if __name__ == "__main__":
    print("| Model | Coverage of 95% intervals | Smallest p of uniform ranks | Sound runs |")
    print("|---|---|---|---|")
    for name in KINDS:
        covered, p_values, share = calibrate(name, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(
            f"| {name} | {covered.min():.1%} to {covered.max():.1%} | {p_values.min():.2f} "
            f"| {share:.1%} |"
        )
