"""Held-out measures that put observations in order of risk: the AUC and calibration bands.

Leaving an event out lowers its own prediction. Ordered by those predictions alone, rows that
the model cannot tell apart would be sorted into events and the rest.
"""

import numpy as np

from bayes_logreg.analysis.leave_one_out import HeldOut
from bayes_logreg.core.observations import own_log_odds
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.results.scores import concordance

MOST_RIVALS = 1000  # that one observation is paired with
BAND_SIZE = 15
KEPT_TOGETHER = 8  # so many observations with the same predictors always share a band


def _against_rest(problem: Problem, eta: Array, k: int) -> Array:
    """(..., rows): the log odds of class k against all the others."""
    scores = problem.family.at(eta).log_probabilities()
    return scores[..., k, :] - np.logaddexp.reduce(np.delete(scores, k, axis=-2), axis=-2)


def area_under_curve(problem: Problem, held: HeldOut, k: int) -> float:
    """The chance that an observation of class k outscores another, when both are left out.

    This is the leave-pair-out AUC of Airola et al. (2011), with the two observations' moves of
    the estimate added. As in Efron and Tibshirani (1997), the correction for overfitting stops
    at the no-information rate, one half.
    """
    seen = held.observations
    cases, controls = np.flatnonzero(seen.seen == k), np.flatnonzero(seen.seen != k)
    if not (len(cases) and len(controls)):
        return np.nan
    points = held.point + held.moves
    fitted = problem.linear_predictor(held.point, seen.row)
    own_move = own_log_odds(problem, points, seen.row) - fitted

    def scores(of: Array, without: Array) -> Array:
        eta = problem.linear_predictor(points[without], seen.row[of])
        return _against_rest(problem, eta + own_move[:, of], k)

    wins, pairs, stride = 0.0, 0.0, -(-len(controls) // MOST_RIVALS)
    for turn, block in enumerate(slices(len(cases), 16)):
        some = cases[block]
        rivals = controls if len(cases) < MOST_RIVALS else controls[turn % stride :: stride]
        leads = scores(some, rivals).T - scores(rivals, some)
        wins += seen.count[some] @ np.heaviside(np.round(leads, 10), 0.5) @ seen.count[rivals]
        pairs += seen.count[some].sum() * seen.count[rivals].sum()
    apparent = concordance(_against_rest(problem, fitted, k).round(10), seen.seen == k, seen.count)
    return float(max(wins / pairs, min(apparent.value, 0.5)))


def equal_bands(score: Array, weight: Array, count: int) -> Array:
    """Each score's band, of up to `count` with about equal weight. Ties share a band."""
    edges = np.quantile(
        score, np.arange(1, count + 1) / count, weights=weight, method="inverted_cdf"
    )
    return np.unique(np.searchsorted(edges[:-1], score), return_inverse=True)[1]


def calibration_bands(problem: Problem, held: HeldOut, k: int) -> Array:
    """Each observation's band of held-out risk of class k.

    There are fewer bands where the risks differ by little more than one outcome sways its own.
    """
    seen, risk = held.observations, held.chances[k]
    columns = [problem.design, problem.offset.T, *(g.index[:, None] for g in problem.groups)]
    predictors = np.hstack([column[seen.row] for column in columns])
    pattern = np.unique(predictors, axis=0, return_inverse=True)[1]
    size = np.bincount(pattern, seen.count)
    shared = np.bincount(pattern, seen.count * risk) / size
    score = np.where(size[pattern] < KEPT_TOGETHER, risk, shared[pattern])

    fitted = problem.fitted(held.point, seen.row).probabilities()[k]
    moved = problem.family.probabilities(own_log_odds(problem, held.point + held.moves, seen.row))[
        k
    ]
    alone = seen.count * (size[pattern] < KEPT_TOGETHER)
    sway = alone @ np.abs(moved - fitted) / (seen.count @ np.abs((seen.seen == k) - fitted))
    spread = np.sqrt(np.cov(fitted, aweights=seen.count, ddof=0))
    count = np.clip(seen.count.sum() // BAND_SIZE, 2, 10)
    return equal_bands(score, seen.count, int(min(count, 1.5 + spread / sway) if sway else count))
