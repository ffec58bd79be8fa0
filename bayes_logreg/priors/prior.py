"""What a kind of prior must say about itself.

A prior is stated for coefficients, as `mu + sigma * z`, and does its work on the standard
variables z. They come as (..., parts, size): parts are independent, and each is spherical.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from numbers import Real
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array

LARGEST = 1e100  # squares of anything beyond this, or below its inverse, leave the floats


class Distribution(ABC):
    """A frozen dataclass of numbers. All but `mu` must be positive."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]  # in text, and in saved fits

    def __post_init__(self) -> None:
        for name, value in self.stated.items():
            if name == "autoscale":
                continue
            least, kind = (-LARGEST, "finite") if name == "mu" else (1 / LARGEST, "positive finite")
            if not (isinstance(value, Real) and least <= float(value) <= LARGEST):
                raise InputError(
                    f"The {name} of a {type(self).__name__} prior must be a {kind} number, "
                    f"not {value!r}."
                )

    @property
    def stated(self) -> dict[str, Any]:
        """The arguments that make it."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., "Distribution"]]:
        """How it is written in text, as in student_t(3, 0, 1)."""
        return {cls.name: cls}

    def __str__(self) -> str:
        numbers = [f"{value:.3g}" for name, value in self.stated.items() if name != "autoscale"]
        return type(self).__name__ + (f"({', '.join(numbers)})" if numbers else "")


class Spread(Distribution):
    """A prior for a standard deviation that is itself unknown."""

    @abstractmethod
    def log_density(self, spread: Array) -> Array: ...

    @abstractmethod
    def draw(self, count: int, random: np.random.Generator) -> Array: ...

    @staticmethod
    @abstractmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        """Add it to the open PyMC model. `stated` has its arguments, in order."""


class Prior(Distribution):
    """A prior for a block of coefficients. What is not overridden is the standard Normal's."""

    mu: float = 0.0
    sigma: float = 1.0
    autoscale: bool = False  # whether it is on the standard coding, or in the column's own units
    gaussian: ClassVar[bool] = False  # if so, independent variables are also jointly spherical
    proper: ClassVar[bool] = True

    @property
    def spread(self) -> Spread | None:
        """The prior of an unknown that multiplies z, if there is one."""
        return None

    @property
    def has_variance(self) -> bool:
        return True

    @property
    def shape_parameters(self) -> tuple[float, ...]:
        """Any numbers that z's distribution depends on."""
        return ()

    def sized(self, terms: int, trials: float) -> Self:
        """For a model with so many trials, in which it is the prior of so many terms."""
        return self

    def moved(self, **changes: float) -> Self:
        """With another `mu`, `sigma` or `autoscale`, as far as it has them."""
        return replace(self, **{k: v for k, v in changes.items() if k in self.stated})

    def describe(self, mu: float, sigma: float) -> str:
        """Its name and numbers at a given location and scale."""
        return str(self.moved(mu=mu, sigma=sigma))

    def log_density(self, z: Array) -> Array:
        """(..., parts)."""
        return -(np.vecdot(z, z) + z.shape[-1] * math.log(2 * math.pi)) / 2

    def gradient(self, z: Array) -> Array:
        """(parts, size): of minus the log density."""
        return z

    def curvature(self, z: Array, convex: bool) -> Array:
        """(parts, size, size): its Hessian; with `convex`, a positive stand-in for that."""
        return np.tile(np.eye(z.shape[1]), (len(z), 1, 1))

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return random.standard_normal(shape)

    @abstractmethod
    def quantile(self, share: float) -> float | None:
        """Of a single z; None if it has no fixed one."""

    @staticmethod
    def pymc_variable(name: str, mu: Any, sigma: Any, parameters: Any, **shape: Any) -> Any:
        """Add `mu + sigma * z` to the open PyMC model. A matrix `mu` has a part in each row."""
        import pymc as pm

        return pm.Normal(name, mu, sigma, **shape)


class LocallyScaled(Prior):
    """Normal, given a width for each term that comes from `spread` times a scale of its own."""

    local: ClassVar[Spread]  # the prior of each term's own scale
    autoscale = True
    gaussian = True

    @staticmethod
    @abstractmethod
    def widths(scales: Any, parameters: Any, xp: ModuleType = np) -> Any:
        """From those products and `shape_parameters`. `xp` is NumPy or `pytensor.tensor`."""

    @abstractmethod
    def typical_width(self, terms: int) -> float:
        """Of a Normal prior that can stand in for it in rough fits."""

    def quantile(self, share: float) -> None:
        return None
