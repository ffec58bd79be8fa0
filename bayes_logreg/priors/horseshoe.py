"""The regularised horseshoe (Piironen and Vehtari, 2017), with a slab of fixed width.

    coefficient ~ Normal(0, width),    1 / width^2 = 1 / (global x local)^2 + 1 / slab^2
    local ~ half-Cauchy(1),            global ~ half-Cauchy(global_scale)

A small global scale pulls every coefficient to zero. A local scale's heavy tail lets a few escape,
and the slab holds those in, as separated data cannot.
"""

import math
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np

from bayes_logreg.errors import InputError
from bayes_logreg.priors.prior import LocallyScaled, Spread
from bayes_logreg.priors.spreads import HalfCauchy

PSEUDO_SD = 2.0  # of one trial's log odds at a risk of 1/2, so that the prior ignores the outcome
COLUMN_SD = 0.5  # of a standard column


@dataclass(frozen=True)
class Horseshoe(LocallyScaled):
    """Most slopes are near zero, and about `expected` of them matter. For the posterior only.

    Those that matter have about Normal(0, `slab`), in the default prior's units. `global_scale`
    follows from `expected` and the size of the table, unless it is given.
    """

    expected: float
    slab: float = 5.0
    global_scale: float | None = None
    name = "horseshoe"
    local = HalfCauchy(1.0)

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in super().stated.items() if self._is_given(name)}

    def _is_given(self, name: str) -> bool:
        return name != "global_scale" or self.global_scale is not None

    def sized(self, terms: int, trials: float) -> Self:
        if self.global_scale is not None:
            return self
        if self.expected >= terms:
            raise InputError(
                f"The horseshoe expects {self.expected:g} terms to matter, but is the prior of "
                f"only {terms}; expect fewer, or use another prior."
            )
        odds = self.expected / (terms - self.expected)
        return replace(self, global_scale=odds * PSEUDO_SD / (COLUMN_SD * math.sqrt(trials)))

    @property
    def spread(self) -> Spread:
        return HalfCauchy(self.global_scale or 1.0)

    @property
    def shape_parameters(self) -> tuple[float, ...]:
        return (self.slab,)

    def typical_width(self, terms: int) -> float:
        return self.slab * math.sqrt(min(self.expected / terms, 1))

    @staticmethod
    def widths(scales: Any, parameters: Any, xp: ModuleType = np) -> Any:
        return scales / xp.sqrt(1 + (scales / parameters[0]) ** 2)

    def describe(self, mu: float, sigma: float) -> str:
        return f"Horseshoe({self.expected:g}, slab {self.slab * sigma:.3g})"
