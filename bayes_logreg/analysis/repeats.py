"""What rehearsal and validation share: hundreds of seeded refits."""

from numbers import Integral

import numpy as np

from bayes_logreg.errors import InputError, option
from bayes_logreg.estimators.methods import Sampling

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
