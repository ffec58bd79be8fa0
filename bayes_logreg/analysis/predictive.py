"""Could the posterior have produced these data?"""

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayes_logreg.analysis.ranking import equal_bands
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.reading.columns import Labels

CHECKED_ROWS = 5000
CHECKED_DRAWS = 2000
REPLICATIONS = 500
RISK_EDGES = special.ndtri(np.arange(1, 8) / 8)  # in SDs of the rows' log risk
BAND_INFORMATION = 1.5  # the least variance of a band's count for which chi-square is safe
LEAST_FREEDOM = 0.15  # a smaller share of a contrast's variance is lost in Monte Carlo error


def _pearson_p(observed: Array, replicated: Array, expected: Array) -> float:
    """How often replicated data misfit more than the real (Gelman, Meng and Stern 1996)."""
    real, fake = (
        ((counts - expected) ** 2 / np.maximum(expected, 1e-12)).sum(axis=(1, 2))
        for counts in (observed, replicated)
    )
    return float(np.mean(fake > real) + np.mean(fake == real) / 2)


def _by_risk(counts: list[Array], risk: Array, trials: Array) -> list[Array]:
    """Each of (draws, classes, rows) counts, summed over bands of that draw's own risks.

    Bands of the posterior mean would have seen the outcomes, through the group intercepts.
    """
    score = np.log(np.maximum(risk, 1e-300) / np.maximum(1 - risk, 1e-16))
    score -= np.average(score, axis=1, weights=trials, keepdims=True)
    spread = np.sqrt(np.average(score**2, axis=1, weights=trials, keepdims=True))
    band = np.searchsorted(RISK_EDGES, score / np.maximum(spread, 1e-6))[:, None]
    return [
        np.stack([(each * (band == b)).sum(axis=-1) for b in range(len(RISK_EDGES) + 1)], axis=-1)
        for each in counts
    ]


def _curve_p(x: Array, residuals: Array, variance: Array) -> float | None:
    """A score test (Tsiatis 1980) that bands of x add nothing; None if the data cannot tell.

    `residuals` is (draws, equations, rows), and `variance` is (equations, equations, rows).
    A contrast of residuals has the counts' variance at the true parameters. Its posterior mean
    has that less its posterior variance, which allows for all that was fitted, groups included.
    """
    weight = np.trace(variance)
    count = int(min(variance.sum(axis=-1).diagonal().min() / BAND_INFORMATION, 5))
    if count < 3 or (band := equal_bands(x, weight, count)).max() < 2:
        return None
    # Take out the straight line, which a prior may shrink without there being a curve.
    root = np.sqrt(weight)[:, None] + 1e-150
    line = linalg.orth(root * np.vander((x - x.mean()) / x.std(), 2))
    bands = root * np.eye(band.max() + 1)[band]
    bends = linalg.orth(bands - line @ (line.T @ bands), rcond=1e-6) / root
    scores = (residuals.reshape(-1, len(x)) @ bends).reshape(len(residuals), -1)
    total = np.einsum("jkr,ra,rb->jakb", variance, bends, bends).reshape(scores.shape[1], -1)
    freedom, axes = linalg.eigh(total - np.atleast_2d(np.cov(scores.T)), total)
    if not (free := freedom > LEAST_FREEDOM).any():
        return None
    statistic = ((scores.mean(axis=0) @ axes[:, free]) ** 2 / freedom[free]).sum()
    return float(special.chdtrc(free.sum(), statistic))


def _curve_ps(problem: Problem, points: Array, columns: dict[str, Array]) -> dict[str, float]:
    chances = problem.fitted(points).probabilities()[:, 1:]
    variance = -np.einsum("sjr,skr->jkr", chances, chances) / len(points)
    variance[np.diag_indices(len(variance))] = (chances * (1 - chances)).mean(axis=0)
    variance *= problem.trials
    residuals = np.ascontiguousarray(problem.counts[1:] - problem.trials * chances)
    found = {name: _curve_p(x, residuals, variance) for name, x in columns.items()}
    return {f"curve in {name}": p for name, p in found.items() if p is not None}


def p_values(data: Dataset, posterior: Draws) -> pd.Series:
    """A p-value for each way to misfit, adjusted for their number by Sidak's rule."""
    schema, rows = data.schema, spread_out_rows(data.problem.rows, CHECKED_ROWS)
    problem, draws = data.problem.take(rows), posterior.points
    points = draws[spread_out_rows(len(draws), REPLICATIONS)]
    chances = problem.fitted(points).probabilities()
    replicated = problem.simulate(points, np.random.default_rng(posterior.seed))
    counts = [problem.counts, replicated, problem.trials * chances]
    found = {
        "overall rate": _pearson_p(*(each.sum(axis=-1, keepdims=True) for each in counts)),
        "bands of risk": _pearson_p(*_by_risk(counts, chances[:, -1], problem.trials)),
    }
    # With weights too, a row is several binomials, which cannot be told apart here.
    if schema.rows.binomials == schema.rows.used:
        found["spread of counts"] = _pearson_p(*counts)
    numeric = {
        name: column[rows]
        for name in schema.encoder.formula.variables
        if name not in schema.encoder.formula.groups
        and not isinstance(column := data.columns[name], Labels)
    }
    found |= _curve_ps(problem, draws[spread_out_rows(len(draws), CHECKED_DRAWS)], numeric)
    # The overall rate is not counted: an intercept fits it, so it raises no false alarms.
    return 1 - (1 - pd.Series(found, name="p_value")) ** (len(found) - 1)
