"""What rehearsal and validation share: hundreds of seeded refits, made quickly."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import InputError, option
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.methods import METHODS, MethodName, Sampling, estimate
from bayes_logreg.estimators.posterior import DRAWS

REPEATS = 200
FEWEST_REPEATS = 20


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number in the range."""
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(
            f"Give {option(name)} a whole number from {least} to {most:,}, not {value!r}."
        )


def seeds(sampling: Sampling, repeats: int) -> list[int]:
    """One for each repeat, so that no result depends on which worker made it."""
    check_count("repeats", repeats, FEWEST_REPEATS, 100_000)
    return np.random.default_rng(sampling.seed).integers(2**63, size=repeats).tolist()


def quick_estimate(problem: Problem, method: MethodName, sampling: Sampling) -> Estimate:
    """As `estimate`, but the independence sampler, ten times as fast, is tried before HMC."""
    bell_shaped = not problem.shape.local_scales
    if METHODS[method].samples and sampling.sampler == "auto" and bell_shaped:
        quick = replace(sampling, sampler="independence", draws=sampling.draws or DRAWS)
        found = estimate(problem, method, quick)
        if not (found.details.get("attempts") and found.complaints):
            return found
    return estimate(problem, method, sampling)
