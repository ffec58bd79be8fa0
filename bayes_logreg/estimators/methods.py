"""The four methods by name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple, cast

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import InputError, Unavailable, unknown
from bayes_logreg.estimators import map as map_
from bayes_logreg.estimators import mle, pooling, posterior
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.firth import estimate as firth
from bayes_logreg.estimators.posterior import Sampling
from bayes_logreg.imputation.completed import ImputedProblem
from bayes_logreg.numerics.blocks import single_threaded_blas

MethodName = Literal["mle", "firth", "map", "posterior"]


class Method(NamedTuple):
    fit: Callable[[Problem, Sampling], Estimate]
    title: str
    description: str
    has_prior: bool
    samples: bool = False


METHODS: dict[MethodName, Method] = {
    "mle": Method(lambda problem, _: mle.fit(problem), "MLE", "maximum likelihood", False),
    "firth": Method(
        lambda problem, _: firth.fit(problem), "Firth", "Firth's penalised likelihood", False
    ),
    "map": Method(lambda problem, _: map_.fit(problem), "MAP", "the posterior mode", True),
    "posterior": Method(posterior.fit, "Posterior", "the full posterior", True, samples=True),
}
ALL = tuple(METHODS)
TITLES: dict[str, str] = {name: method.title for name, method in METHODS.items()}


def check_methods(methods: str | Iterable[str]) -> list[MethodName]:
    """Method names from a list or from 'mle,map', in order and without repeats."""
    given = methods.split(",") if isinstance(methods, str) else methods
    names = list(dict.fromkeys(filter(None, (str(name).strip().lower() for name in given))))
    for name in names:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    if not names:
        raise InputError(f"Name at least one method of {', '.join(METHODS)}.")
    return cast(list[MethodName], names)


@single_threaded_blas
@np.errstate(all="ignore")  # searches try wild points, and check their own results
def estimate(problem: Problem, method: MethodName, sampling: Sampling) -> Estimate:
    """Fit a problem by one method."""
    chosen = METHODS[method]
    if not chosen.samples and problem.family.with_a_mode(problem.counts) is not problem.counts:
        raise Unavailable(
            "No row is in one of the middle classes, so it has no width; use the posterior."
        )
    if not isinstance(problem, ImputedProblem):
        return chosen.fit(problem, sampling)
    if chosen.samples:
        return pooling.pool_draws(problem, chosen.fit, sampling)
    return pooling.pool_points(
        problem, partial(estimate, method=method, sampling=sampling), chosen.has_prior
    )
