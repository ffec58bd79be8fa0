"""Tools for the analyses that fit a problem many times."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.likelihood import Odds
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.estimate import Estimate, PointEstimate
from bayes_logreg.estimators.methods import Sampling, estimate
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.results.fit import Fit, named

_THIS_PROCESS = uuid4().hex
WIDTHS = (0.25, 1.0, 4.0, 16.0)
WIDTH_LABELS = {0.25: "x1/4", 1.0: "x1", 4.0: "x4", 16.0: "x16"}
THREADED_CELLS = 50_000  # on smaller designs a refit is mostly Python, which threads only slow


def _as_at_home[T](home: str, work: Callable[..., T], *arguments: Any) -> T:
    """Dask delivers unaligned arrays, on which NumPy rounds differently and NUTS then strays."""
    return work(*(arguments if home == _THIS_PROCESS else deepcopy(arguments)))


def run_all[T](
    work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], problem: Problem, label: str
) -> list[T]:
    """`work(problem, *job)` for each job, through joblib, which `parallel_config` can redirect."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    configured = get_active_backend()[1] is not None
    workers = -1 if problem.design.size >= THREADED_CELLS and not configured else None
    work, results = partial(_as_at_home, _THIS_PROCESS, work), []
    with progress.task(label, len(jobs)) as report, single_threaded_blas:
        runner = Parallel(
            workers, prefer="threads", return_as="list" if configured else "generator"
        )
        for result in runner(delayed(work)(problem, *job) for job in jobs):
            results.append(result)
            report(len(results))
    return results


def _refit_widened(problem: Problem, width: float, sampling: Sampling) -> Estimate:
    return estimate(replace(problem, priors=problem.priors.widened(width)), "posterior", sampling)


def widened_posteriors(data: Dataset, posterior: Fit, sampling: Sampling) -> dict[float, Fit]:
    """The posterior with every slope's prior narrowed and widened by each of `WIDTHS`."""
    others = [width for width in WIDTHS if width != 1]
    found = run_all(
        _refit_widened, [(w, sampling) for w in others], data.problem, "Widening the prior"
    )
    fits = {
        width: named("posterior", result, data.with_priors(data.problem.priors.widened(width)))
        for width, result in zip(others, found, strict=True)
    }
    return {width: fits.get(width, posterior) for width in WIDTHS}


@dataclass(frozen=True)
class Observations:
    """The distinct observations: each is a class seen in a row, `count` times.

    Dropping or flipping one of them gives the same answer however the rows are grouped.
    """

    seen: Array
    row: Array
    count: Array

    @classmethod
    def of(cls, problem: Problem) -> "Observations":
        row, seen = np.nonzero(problem.counts.T)
        return cls(seen, row, problem.counts[seen, row])

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, which: Array | slice) -> "Observations":
        return Observations(self.seen[which], self.row[which], self.count[which])


def log_probabilities(problem: Problem, points: Array, rows: Array) -> Array:
    """(..., classes, rows), accurate even for a class that is all but impossible."""
    return Odds(problem.linear_predictor(points, rows)).log_probabilities()


def refit_changed(
    problem: Problem, row: int, seen: int, becomes: int | None, method: str, sampling: Sampling
) -> Estimate | None:
    """Refit with one observation dropped, or moved to another class. None if the method fails."""
    counts = problem.counts[:, row].copy()
    moved = min(1.0, counts[seen])
    counts[seen] -= moved
    if becomes is not None:
        counts[becomes] += moved
    changed = problem.with_counts(row, counts)
    try:
        result = estimate(changed, method, sampling) if changed.rows else None
    except InputError:
        return None
    if isinstance(result, PointEstimate):  # let go of the rows
        separation = result.separation and replace(result.separation, ruled_out=None)
        return replace(result, profile=None, separation=separation)
    return result


def smoothed_weights(log_ratios: Array) -> tuple[Array, Array]:
    """ArviZ's Pareto-smoothed weights along the last axis, summing to 1, and their Pareto k."""
    from arviz_stats.base import array_stats

    weights = np.exp(log_ratios - log_ratios.max(axis=-1, keepdims=True))
    pareto_k = np.zeros(len(weights))
    # Weights that are nearly equal need no smoothing, and have too little tail to fit.
    for i in np.flatnonzero(weights.mean(axis=-1) < 0.8):
        try:
            with np.errstate(all="ignore"):
                smoothed, pareto_k[i] = array_stats.psislw(-log_ratios[i])  # it negates them
            weights[i] = np.exp(smoothed)
        except ValueError:  # a tail of repeated draws, or of too few: the caller must refit
            pareto_k[i] = np.inf
    return weights / weights.sum(axis=-1, keepdims=True), np.nan_to_num(pareto_k, nan=np.inf)
