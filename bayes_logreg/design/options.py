"""The keywords of `Model`, each read in one place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from bayes_logreg.design import stated_priors
from bayes_logreg.design.outcome import FAMILIES
from bayes_logreg.errors import InputError


@dataclass(frozen=True)
class Options:
    """The keywords of `Model`."""

    event: object = None
    trials: Any = None
    weights: Any = None
    offset: Any = None
    priors: stated_priors.PriorSpec = None
    family: str = "binary"
    missing: Sequence[str] = ()
    encoding: str | None = None
    arrays: bool = False  # X and y: weights may be fractional, and every column is used

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise InputError(
                f"The family is 'binary' (also for counts) or 'multinomial', not {self.family!r}."
            )
        if self.trials is not None and (self.family != "binary" or self.event is not None):
            raise InputError(
                "With --trials the outcome counts successes, so --event and --family multinomial "
                "do not apply; for one class to a row, give the counts as --weights."
            )

    def as_keywords(self) -> str:
        """The options that were given, as the end of a Python call. Arrays appear by name only."""
        written = ""
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in ("trials", "weights", "offset") and not isinstance(value, str | None):
                written += f", {option.name}={option.name}"
            elif value not in (option.default, []) and option.name != "arrays":
                code = (
                    re.sub(r"\b(?=[A-Z]\w+\((\w+=|\)))", "blr.", repr(value))
                    if option.name == "priors"
                    else repr(value)
                )
                written += f", {option.name}={code}"
        return written
