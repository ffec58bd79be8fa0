"""What the estimators return: numbers in working units, with no names attached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_logreg.core.problem import Shape
from bayes_logreg.core.separation import Separation
from bayes_logreg.errors import Unavailable
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.chains import Chains, diagnose, poor_mixing


@dataclass(frozen=True)
class Intervals:
    """Limits for each coefficient in the user's units; nan where one did not converge."""

    lower: Array
    upper: Array
    kinds: list[str]


@dataclass(frozen=True)
class PointEstimate:
    """An optimum and its covariance. Under separation, `point` is the finite part of the limit."""

    point: Array
    covariance: Array
    separation: Separation | None = None  # given only if the estimate is infinite
    profile: Callable[[float], Intervals] | None = None
    deciding_row: int | None = None  # a row that by itself picks among several optima
    optima: int = 1
    learned_scale: float | None = None


@dataclass(frozen=True)
class PosteriorEstimate:
    """Draws from the posterior."""

    chains: Chains
    shape: Shape
    to_user: Array  # (terms, terms)
    seed: int
    heavy_tailed: bool = False  # the mean or the variance may not exist
    attempts: tuple[str, ...] = ()  # why earlier runs were set aside

    @property
    def points(self) -> Array:
        """(draws, parameters), the chains one after another."""
        return self.chains.points.reshape(-1, self.chains.points.shape[-1])

    @cached_property
    def reported(self) -> Array:
        """(chains, draws, ...): the coefficients in the user's units, then the spreads."""
        coef, _, log_spreads = self.shape.split(self.chains.points)
        coef = (coef.reshape(-1, self.shape.terms) @ self.to_user.T).reshape(*coef.shape[:2], -1)
        return np.concatenate([coef, np.exp(log_spreads)], axis=-1)

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        return diagnose(self.reported)

    @property
    def complaints(self) -> list[str]:
        return poor_mixing(self.diagnostics) + self.chains.complaints


type Estimate = PointEstimate | PosteriorEstimate


def not_converged(method: str) -> Unavailable:
    """The error for a search that found no optimum, although one exists."""
    return Unavailable(
        f"The search for the {method} estimate did not converge; look for extreme values or "
        "nearly collinear columns."
    )


def refuse_groups(shape: Shape) -> None:
    """Point estimates cannot serve a model with group intercepts."""
    if shape.group_sizes:
        raise Unavailable(
            "Group intercepts must be averaged over, and optimising them would shrink their "
            "spread to zero; use the posterior."
        )
