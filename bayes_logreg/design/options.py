"""The keywords of `Model`, each read in one place."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from bayes_logreg.design import stated_priors
from bayes_logreg.errors import InputError, option
from bayes_logreg.families import find_family

ROLES = ("trials", "weights", "offset")

type PerRow = str | ArrayLike | None  # a column, an expression, one number, or one for each row
type Tokens = str | float | Iterable[str | float] | None


def read_order(given: Tokens) -> tuple[str, ...]:
    """Classes as a list, or as text with commas between them."""
    return read_tokens([x.strip() for x in given.split(",")] if isinstance(given, str) else given)


def read_tokens(given: Tokens) -> tuple[str, ...]:
    """One cell value or several, as text."""
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(map(str, given))


@dataclass(frozen=True)
class Options:
    """The keywords of `Model`."""

    event: object = None
    trials: PerRow = None
    weights: PerRow = None
    offset: PerRow = None
    priors: stated_priors.PriorSpec = None
    family: str = "binary"
    missing: Sequence[str] = ()
    encoding: str | None = None
    real: Sequence[str] = ()
    sheet: str | None = None
    decimal: str | None = None
    impute: bool | int = False
    impute_seed: int = 0
    order: Sequence[str] = ()
    arrays: bool = False  # X and y: weights may be fractional, and every column is used

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        object.__setattr__(self, "family", find_family(self.family).names[0])
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))
        if np.ndim(np.array(self.event, dtype=object)):
            raise InputError(f"{option('event')} takes one value of the outcome, not several.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")

    def as_keywords(self) -> str:
        """The options that were given, as the end of a Python call. Arrays appear by name only."""
        written = ""
        for keyword in fields(self):
            name, value = keyword.name, getattr(self, keyword.name)
            if name in ROLES and np.ndim(value):
                written += f", {name}={name}"
            elif value not in (keyword.default, []) and name != "arrays":
                with np.printoptions(legacy="1.25"):  # 2.5, not np.float64(2.5)
                    code = repr(list(value) if name in ("missing", "real", "order") else value)
                if name == "priors":
                    code = re.sub(r"\b(?=[A-Z]\w+\((\w+=|\)))", "blr.", code)
                written += f", {name}={code}"
        return written
