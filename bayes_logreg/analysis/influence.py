"""How far each method moves when one observation is dropped or its outcome flipped."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_logreg.analysis.refits import (
    refit_changed,
    run_all,
)
from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.observations import Observations, changed, gradients
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.design.schema import Schema
from bayes_logreg.estimators.draws import Draws
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.methods import MethodName, Sampling
from bayes_logreg.numerics.blocks import Array, map_blocks
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.chains import LARGEST_PARETO_K
from bayes_logreg.sampling.importance import smoothed_weights

MOST_CHANGED = 200
REFIT_WORK = 2e8  # observations tried x rows x coefficients x (10 + coefficients / 5)
WATCHED_ROWS = 300
CURVE_DRAWS = 500  # a faint curve needs few, and refits are many


@dataclass(frozen=True)
class Change:
    """Drop one observation of class `seen` from a row, or make it class `becomes`."""

    row: int
    seen: int
    becomes: int | None


@dataclass(frozen=True)
class Moved:
    """A method's answer after one change."""

    coef: Array  # in the user's units
    chances: Array  # (classes, watched rows)
    estimate: Estimate  # to draw its curve
    weights: Array | None = None  # of the draws, if they stand in for a refit


def most_influential(
    problem: Problem, estimate: Estimate, observations: Observations, count: int
) -> Array:
    """Positions of the observations whose loss or flip moves the estimate most, to first order."""
    if len(observations) <= count:
        return np.arange(len(observations))
    point, covariance = estimate.centre, estimate.spread

    def scores(block: slice) -> Array:
        part = observations[block]
        gradient, x = gradients(problem, point, part), problem.design[part.row]
        leverage = ((x @ covariance[: x.shape[1], : x.shape[1]]) * x).sum(axis=1)
        return np.array([((gradient @ covariance) * gradient).sum(axis=1), leverage])

    both = np.hstack(
        list(map_blocks(scores, len(observations), len(covariance) if problem.family.by_row else 1))
    )
    in_turn = np.argsort(-both, axis=1, kind="stable")[:, :count].T.ravel()
    return np.sort(list(dict.fromkeys(in_turn.tolist()))[:count])


def affordable_refits(problem: Problem) -> int:
    """How many observations there is time to refit without."""
    size = problem.shape.coefficients
    return int(np.clip(REFIT_WORK / (problem.rows * size * (10 + size / 5)), 2, MOST_CHANGED))


def choose_changes(problem: Problem, guide: Estimate) -> list[Change]:
    """Drops and flips of every observation, or of the most influential if there are many."""
    observations = Observations.of(problem)
    chosen = observations[
        most_influential(problem, guide, observations, affordable_refits(problem))
    ]
    chances = problem.fitted(guide.centre).probabilities()[:, chosen.row]
    chances[chosen.seen, np.arange(len(chosen))] = np.inf
    least_likely = chances.argmin(axis=0).tolist()
    pairs = list(zip(chosen.row.tolist(), chosen.seen.tolist(), strict=True))
    drops = [Change(row, seen, None) for row, seen in pairs]
    return drops + [Change(*pair, other) for pair, other in zip(pairs, least_likely, strict=True)]


def watched_rows(problem: Problem, changes: list[Change]) -> Problem:
    """The rows whose predictions are compared: the changed ones, and others from all over."""
    positions = np.union1d(spread_out_rows(problem.rows, WATCHED_ROWS), [c.row for c in changes])
    sets = problem.family.sets
    return problem.take(positions if sets is None else np.isin(sets, sets[positions]))


def _by_draw(watched: Problem, points: Array) -> Array:
    """(points, classes, rows) probabilities."""
    width = watched.rows * watched.family.cost
    parts = map_blocks(
        lambda some: watched.fitted(points[some]).probabilities(), len(points), width, 1
    )
    return np.concatenate(list(parts))


def answer(estimate: Estimate, schema: Schema, watched: Problem) -> Moved:
    """An estimate's coefficients and predictions. In matched sets those are within the set."""
    coef = estimate.moments()[0][: len(schema.terms)]
    if watched.family.by_row:
        return Moved(coef, estimate.predict(Rows.of(watched), None)[0], estimate)
    chances = _by_draw(watched, estimate.draws.points if estimate.draws else estimate.centre[None])
    return Moved(coef, chances.mean(axis=0) * (np.nan if estimate.infinite else 1), estimate)


def fan(before: Moved, after: list[Moved | None], rows: Rows) -> Array:
    """(1 + refits, classes, rows): what `predict` gives with all the data, then each change."""
    answers = [before, *filter(None, after)]
    if draws := before.estimate.draws:
        by_draw = draws.chances(rows).copy()
    return np.array(
        [
            moved.estimate.predict(rows, None)[0]
            if moved.weights is None
            else np.tensordot(moved.weights, by_draw, 1)
            for moved in answers
        ]
    )


def _reweighted(
    problem: Problem, posterior: Draws, changes: list[Change], watched: Problem
) -> dict[Change, Moved]:
    """The changed posteriors that the present draws can represent, by importance weights."""
    ratios = np.empty((len(changes), len(posterior.points)))
    for ratio, change in zip(ratios, changes, strict=True):
        rows, counts = changed(problem, change.row, change.seen, change.becomes)
        before = problem.take(rows)
        ratio[:] = NegativeLogLikelihood(before).at_each(posterior.points)
        if counts.any():
            ratio -= NegativeLogLikelihood(replace(before, counts=counts)).at_each(posterior.points)
    weights, pareto_k = smoothed_weights(ratios)
    draws = posterior.values(posterior.basis.to_user)
    chances = np.tensordot(weights, _by_draw(watched, posterior.points), 1)
    usable = (pareto_k <= LARGEST_PARETO_K) & (1 / (weights**2).sum(axis=1) > 200)
    found = {}
    for i in np.flatnonzero(usable):
        if posterior.heavy_tailed:
            coef = np.quantile(draws, 0.5, axis=0, weights=weights[i], method="inverted_cdf")
        else:
            coef = weights[i] @ draws
        found[changes[i]] = Moved(coef, chances[i], posterior, weights[i])
    return found


def _refitted(
    problem: Problem,
    change: Change,
    method: MethodName,
    schema: Schema,
    watched: Problem,
    sampling: Sampling,
) -> Moved | None:
    result = refit_changed(problem, change.row, change.seen, change.becomes, method, sampling)
    if result is None:
        return None
    moved = answer(result, schema, watched)
    return replace(moved, estimate=result.draws.thinned(CURVE_DRAWS)) if result.draws else moved


def after_changes(
    problem: Problem, fit: Fit, changes: list[Change], watched: Problem, sampling: Sampling
) -> list[Moved | None]:
    """A method's answer after each change; None where it could not be refitted."""
    found: dict[Change, Moved | None] = {}
    if draws := fit._estimate.draws:
        found |= _reweighted(problem, draws, changes, watched)
    remaining = [change for change in changes if change not in found]
    jobs = [(change, fit.method, fit.schema, watched, sampling) for change in remaining]
    found |= zip(
        remaining, run_all(_refitted, jobs, problem, f"Refitting ({fit.method})"), strict=True
    )
    return [found[change] for change in changes]
