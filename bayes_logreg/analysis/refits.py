"""Tools for the analyses that fit a problem many times."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from bayes_logreg import progress
from bayes_logreg.core.observations import changed
from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.methods import MethodName, Sampling, estimate
from bayes_logreg.estimators.posterior import DRAWS, plainly_mixed
from bayes_logreg.numerics.blocks import single_threaded_blas
from bayes_logreg.results.fit import Fit
from bayes_logreg.sampling.importance import load_arviz

_THIS_PROCESS = uuid4().hex
WIDTHS = (0.25, 1.0, 4.0, 16.0)
WIDTH_LABELS = {0.25: "x1/4", 1.0: "x1", 4.0: "x4", 16.0: "x16"}
THREADED_CELLS = 50_000  # on smaller designs a refit is mostly Python, which threads only slow


def _as_at_home[T](home: str, work: Callable[..., T], *arguments: Any) -> T:
    """Dask delivers unaligned arrays, on which NumPy rounds differently and HMC then strays."""
    return work(*(arguments if home == _THIS_PROCESS else deepcopy(arguments)))


def run_all[T](
    work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], problem: Problem, label: str
) -> list[T]:
    """`work(problem, *job)` for each job, through joblib, which `parallel_config` can redirect."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    configured = get_active_backend()[1] is not None
    workers = -1 if problem.design.size >= THREADED_CELLS and not configured else None
    if workers or configured:
        load_arviz()
    work, results = partial(_as_at_home, _THIS_PROCESS, work), []
    with progress.task(label, len(jobs)) as report, single_threaded_blas:
        runner = Parallel(
            workers, prefer="threads", return_as="list" if configured else "generator"
        )
        for result in runner(delayed(work)(problem, *job) for job in jobs):
            results.append(result)
            report(len(results))
    return results


def sampling_of(fit: Fit) -> Sampling:
    """Options that give a refit at least the usual draws, from the same seed."""
    if not (draws := fit._estimate.draws):
        return Sampling()
    chains, length, _ = draws.chains.points.shape
    return Sampling(
        "auto", min(length, 1_000_000) if length > 4 * DRAWS else None, chains, draws.seed
    )


def is_sound(found: Estimate) -> bool:
    """Full diagnostics cost more than a small refit, so they are made only if in doubt."""
    return bool(found.draws and plainly_mixed(found.draws)) or not found.complaints


def quick_refit(problem: Problem, method: MethodName, sampling: Sampling) -> Estimate:
    """As `estimate`, but the independence sampler, ten times as fast, is tried before HMC."""
    return estimate(problem, method, replace(sampling, hasty=True, draws=sampling.draws or DRAWS))


def predictive_refit(problem: Problem, method: MethodName, sampling: Sampling) -> Estimate:
    """For its mean predictions alone, which a quarter of the usual draws give well enough."""
    return quick_refit(
        problem, method, replace(sampling, rough=True, draws=sampling.draws or DRAWS // 4)
    )


def _refit_widened(problem: Problem, width: float, sampling: Sampling) -> Estimate:
    return estimate(replace(problem, priors=problem.priors.widened(width)), "posterior", sampling)


def widened_posteriors(data: Dataset, posterior: Fit, sampling: Sampling) -> dict[float, Fit]:
    """The posterior with every slope's prior narrowed and widened by each of `WIDTHS`."""
    others = [width for width in WIDTHS if width != 1]
    found = run_all(
        _refit_widened, [(w, sampling) for w in others], data.problem, "Widening the prior"
    )
    fits = {}
    for width, result in zip(others, found, strict=True):
        widened = data.with_priors(data.problem.priors.widened(width))
        fits[width] = Fit("posterior", result, widened.schema, widened)
    return {width: fits.get(width, posterior) for width in WIDTHS}


def refit_changed(
    problem: Problem,
    row: int,
    seen: int,
    becomes: int | None,
    method: MethodName,
    sampling: Sampling,
    refit: Callable[[Problem, MethodName, Sampling], Estimate] = quick_refit,
) -> Estimate | None:
    """Refit with one observation dropped, or moved to another class. None if the method fails."""
    altered = problem.with_counts(*changed(problem, row, seen, becomes))
    try:
        result = refit(altered, method, sampling) if altered.rows else None
    except InputError:
        return None
    return result.without_rows() if result else None
