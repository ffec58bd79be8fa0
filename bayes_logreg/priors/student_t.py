"""Student's t. A factor's levels, a curve's bends and a term's classes share one heavy tail."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.densities import t_log_density
from bayes_logreg.priors.prior import Distribution, Prior


@dataclass(frozen=True)
class StudentT(Prior):
    """A heavy-tailed prior with `df` degrees of freedom; 1 is the Cauchy. Units as for `Normal`."""

    df: float
    mu: float = 0.0
    sigma: float = 2.5
    autoscale: bool = False
    name = "student_t"

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Distribution]]:
        return {"student_t": cls, "t": cls, "cauchy": partial(cls, 1)}

    @property
    def has_variance(self) -> bool:
        return self.df > 2

    @property
    def shape_parameters(self) -> tuple[float, ...]:
        return (self.df,)

    def log_density(self, z: Array) -> Array:
        return t_log_density(np.vecdot(z, z), self.df, z.shape[-1])

    def _weight(self, z: Array) -> Array:
        """How much of a Normal's gradient each part has. It fades in the tails."""
        return ((self.df + z.shape[1]) / (self.df + np.vecdot(z, z)))[:, None]

    def gradient(self, z: Array) -> Array:
        return self._weight(z) * z

    def curvature(self, z: Array, convex: bool) -> Array:
        gradient, size = self.gradient(z), z.shape[1]
        tails = 0 if convex else 2 / (self.df + size) * gradient[:, None] * gradient[..., None]
        return self._weight(z)[..., None] * np.eye(size) - tails

    def draw(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        z = random.standard_normal(shape)
        return z * np.sqrt(self.df / random.chisquare(self.df, (*shape[:-1], 1)))

    def quantile(self, share: float) -> float:
        return float(special.stdtrit(self.df, share))

    @staticmethod
    def pymc_variable(name: str, mu: Any, sigma: Any, parameters: Any, **shape: Any) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        if np.ndim(mu) < 2:
            return pm.StudentT(name, nu=parameters[0], mu=mu, sigma=sigma, **shape)
        root = pt.as_tensor(sigma)[..., None] * pt.eye(mu.shape[1])
        return pm.MvStudentT(name, nu=parameters[0], mu=mu, chol=root, **shape)
