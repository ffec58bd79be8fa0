"""Firth's method: maximum likelihood under Jeffreys' penalty, which is always finite.

    objective = NLL - log det(I) / 2,    I = X' W X,  W = diag(n p (1 - p))
    gradient  = X' (n p - y - h (1/2 - p)),    h = diag(W X inv(I) X')

The objective is not convex. A row far from the others can either be fitted perfectly or be
held near p = 1/2, where it adds much information, and each choice is a local optimum.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bayes_logreg.core.blocks import Array, map_blocks, sum_blocks
from bayes_logreg.core.likelihood import NegativeLogLikelihood, Odds, logit, matrix_width
from bayes_logreg.core.optimise import Optimum, inverse_root, log_determinant, minimise
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import (
    orthogonalising,
    require_enough_rows,
    require_full_rank,
    well_conditioned,
)
from bayes_logreg.core.starting import gentle_fit, null_point, starting_point
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators import profile
from bayes_logreg.estimators.estimate import PointEstimate, not_converged, refuse_groups

PRECISION = 1e-5  # standard errors
ALIKE = 30  # the variance inflation beyond which the columns are made orthogonal
LOOSE_ROW = 2.0  # a row whose log odds have more variance than this may make another optimum
LOOSE_ROW_AT_LIMIT = 8.0
SEARCH_WORK = 2e7  # rows x terms^2 x loose rows tried


@dataclass
class FirthObjective:
    """The penalised NLL. The information stands in for its Hessian."""

    problem: Problem
    _last: tuple[bytes, Array] = field(default=(b"", np.empty(0)), repr=False)

    def curvature(self, point: Array) -> Array:
        key, information = self._last
        if key != point.tobytes():
            information = NegativeLogLikelihood(self.problem).curvature(point)
            self._last = point.tobytes(), information
        return information

    def __call__(self, point: Array) -> tuple[float, Array]:
        problem = self.problem
        root = inverse_root(self.curvature(point))

        def on(rows: slice) -> Array:
            odds = Odds(problem.linear_predictor(point, rows))
            counts, trials = problem.counts[:, rows], problem.trials[rows]
            leverage = odds.weights(trials) * _variances(problem, root, rows)
            p = odds.probabilities(baseline=False)[0]
            adjusted = odds.residuals(counts, trials)[0] - leverage * (0.5 - p)
            return np.append(odds.loss(counts, trials), adjusted @ problem.design[rows])

        both = sum_blocks(on, problem.rows, matrix_width(problem))
        return both[0] + log_determinant(root), both[1:]


def _variances(problem: Problem, root: Array, rows: slice) -> Array:
    """x inv(I) x' for each row: the variance of its fitted log odds."""
    whitened = root.T @ problem.design[rows].T
    return np.einsum("ji,ji->i", whitened, whitened)


def _other_starts(
    problem: Problem, point: Array, root: Array, held: Array | None = None
) -> list[Array]:
    """Starts that may lead to another optimum; none if every row's log odds are well pinned down.

    They are flatter, steeper, and with each loosest row held or let go. All keep `held . coef`
    as it is.
    """
    parts = map_blocks(partial(_variances, problem, root), problem.rows, len(point))
    variance = np.concatenate(list(parts))
    affordable = int(np.clip(SEARCH_WORK / (problem.rows * len(point) ** 2), 1, 4))
    loose = np.flatnonzero(variance > (LOOSE_ROW if held is None else LOOSE_ROW_AT_LIMIT))
    if not len(loose):
        return []

    covariance, null = root @ root.T, null_point(problem)
    starts = [null, 2.5 * point - 1.5 * null]
    if held is not None:
        along = covariance @ held / (held @ covariance @ held)
        starts = [null, *(start + along * (held @ (point - start)) for start in starts)]
        covariance = covariance - np.outer(along, held @ covariance)
    eta = problem.linear_predictor(point)[0]
    for row in loose[np.argsort(-variance[loose])][:affordable]:
        x = problem.design[row]
        own = logit((problem.counts[1, row] + 0.5) / (problem.trials[row] + 1))
        if abs(eta[row]) < 3 and held is None and problem.rows > 1:
            starts.append(gentle_fit(problem.take(np.arange(problem.rows) != row)).point)
        elif x @ covariance @ x > LOOSE_ROW:
            target = own if abs(eta[row]) > 3 else np.copysign(6, own)
            starts.append(point + covariance @ x * (target - eta[row]) / (x @ covariance @ x))
    return starts


def _restarts(objective: FirthObjective, point: Array, held: Array) -> list[Array]:
    """`_other_starts` at a profile limit, if there is time: each of 2 x terms limits asks."""
    problem = objective.problem
    if problem.rows * len(point) ** 3 > SEARCH_WORK / 10:
        return []
    return _other_starts(problem, point, inverse_root(objective.curvature(point)), held)


def _deciding_row(problem: Problem, best: Optimum, rival: Optimum) -> int | None:
    """The row, if there is one, that nearly alone holds one optimum and is let go at the other."""
    held = []
    for optimum in (best, rival):
        weights = Odds(problem.linear_predictor(optimum.point)).weights(problem.trials)
        held.append(weights * _variances(problem, optimum.root, slice(None)))
    change = np.abs(held[0] - held[1])
    return int(change.argmax()) if change.max() > 0.5 else None


def _optima(objective: FirthObjective, rough: Array) -> list[Optimum]:
    """The distinct optima reached from several starts, the best first."""
    first = minimise(objective, rough, precision=PRECISION, free_curvature=True)
    optima = [first] if first.converged else []
    if starts := _other_starts(objective.problem, first.point, first.root):
        starts.append(minimise(NegativeLogLikelihood(objective.problem), rough, rounds=1).point)
    for start in starts:
        found = minimise(objective, start, rounds=30, precision=PRECISION)
        gaps = [found.point - known.point for known in optima]
        if found.converged and all(gap @ found.curvature @ gap > 1e-4 for gap in gaps):
            optima.append(found)
    if not optima:
        raise not_converged("Firth")
    return sorted(optima, key=lambda optimum: optimum.value)


def fit(problem: Problem) -> PointEstimate:
    """The highest optimum found from several starts."""
    refuse_groups(problem.shape)
    if problem.shape.contrasts > 1:
        raise Unavailable(
            "Firth's method is implemented for two classes only; MAP and the posterior also "
            "give finite estimates."
        )
    require_enough_rows(problem)
    objective, rough = FirthObjective(problem), gentle_fit(problem, *starting_point(problem)).point
    information, basis = objective.curvature(rough), np.eye(problem.shape.terms)
    if not well_conditioned(problem, information):
        require_full_rank(problem)
    if (np.diag(inverse_root(information)) ** 2 * np.diag(information)).max() > ALIKE:
        # The estimate does not depend on the basis, but the determinant's rounding does.
        basis = orthogonalising(problem)
        objective = FirthObjective(replace(problem, design=problem.design @ basis))
        rough = gentle_fit(objective.problem).point

    best, *others = optima = _optima(objective, rough)
    restarts = partial(_restarts, objective)
    return PointEstimate(
        basis @ best.point,
        basis @ best.covariance @ basis.T,
        profile=partial(
            profile.intervals,
            objective.problem,
            objective,
            optima,
            problem.to_user @ basis,
            restarts=restarts,
        ),
        deciding_row=_deciding_row(objective.problem, best, others[0]) if others else None,
        optima=len(optima),
    )
