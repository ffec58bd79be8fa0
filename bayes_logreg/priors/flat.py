"""No prior."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.prior import Prior


@dataclass(frozen=True)
class Flat(Prior):
    """No prior information. Refused where it would leave the posterior improper."""

    name = "flat"
    gaussian = True  # of infinite width
    proper = False

    def log_density(self, z: Array) -> Array:
        return np.zeros(z.shape[:-1])

    def gradient(self, z: Array) -> Array:
        return np.zeros_like(z)

    def curvature(self, z: Array, convex: bool) -> Array:
        return 0 * super().curvature(z, convex)

    def quantile(self, share: float) -> None:
        return None

    @staticmethod
    def pymc_variable(name: str, mu: Any, sigma: Any, parameters: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.Flat(name, **shape)
