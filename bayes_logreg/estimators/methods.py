"""The four methods by name."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import InputError, unknown
from bayes_logreg.estimators import firth, mle, posterior
from bayes_logreg.estimators import map as map_
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.numerics.blocks import single_threaded_blas

TITLES = {"mle": "MLE", "firth": "Firth", "map": "MAP", "posterior": "Posterior"}
METHODS = tuple(TITLES)


@dataclass(frozen=True)
class Sampling:
    """How to draw from the posterior. The other methods ignore it."""

    sampler: str = "auto"
    draws: int | None = None
    chains: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        posterior.check_options(**asdict(self))


def check_methods(methods: str | Iterable[str]) -> list[str]:
    """Method names from a list or from 'mle,map', in order and without repeats."""
    given = methods.split(",") if isinstance(methods, str) else methods
    names = list(dict.fromkeys(filter(None, (str(name).strip().lower() for name in given))))
    for name in names:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    if not names:
        raise InputError(f"Name at least one method of {', '.join(METHODS)}.")
    return names


@single_threaded_blas
@np.errstate(all="ignore")  # searches try wild points, and check their own results
def estimate(problem: Problem, method: str, sampling: Sampling) -> Estimate:
    """Fit a problem by one method."""
    if method == "posterior":
        return posterior.fit(problem, **asdict(sampling))
    return {"mle": mle.fit, "firth": firth.fit, "map": map_.fit}[method](problem)
