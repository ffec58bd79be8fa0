"""The joint prior on the working coefficients.

Each term has a standard variable z, Normal or Student t, and

    coefficient = location + scale * z

except that the intercept's prior sits at the columns' means. With more than two classes z is
a vector, mixed so that every pair of classes differs by the same distribution. No class is
special, and two classes give exactly the binary prior.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from bayes_logreg.core.distributions import (
    Flat,
    LearnedScale,
    TermPrior,
    standard_log_density,
)
from bayes_logreg.errors import InputError
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling


@cache
def _mixing_and_inverse(contrasts: int) -> tuple[Array, Array]:
    """Differences from a baseline of independent classes have correlation one half."""
    mixing = np.linalg.cholesky((np.eye(contrasts) + 1) / 2)
    return mixing, np.linalg.inv(mixing)


@dataclass(frozen=True)
class Priors:
    """Arrays have one entry per term. Coefficients are (..., contrasts, terms)."""

    location: Array
    scale: Array
    df: Array  # infinite for a Normal
    flat: Array
    learned: Array  # these terms' scales are multiplied by one unknown
    anchor: Array  # slopes @ anchor moves the intercept to the columns' means
    slope: Array
    contrasts: int  # classes - 1
    learned_scale: LearnedScale | None = None

    @classmethod
    def of(cls, stated: Sequence[TermPrior], scaling: Scaling, contrasts: int) -> "Priors":
        """Convert one stated prior per term into working units."""
        rows = []
        for prior, scale, unit in zip(stated, scaling.scale, scaling.unit, strict=True):
            if isinstance(prior, Flat):
                rows.append((0, 1, np.inf))
            elif isinstance(prior, LearnedScale):
                rows.append((0, scale / unit, np.inf))
            else:
                factor = scale / unit if prior.autoscale else scale
                rows.append((prior.mu * factor, prior.sigma * factor, prior.df))
        shared = {prior for prior in stated if isinstance(prior, LearnedScale)}
        if len(shared) > 1:
            raise InputError("The slopes share one learned scale; give them the same LearnedScale.")
        location, scale, df = np.array(rows, dtype=float).T
        slope = np.arange(len(stated)) >= scaling.intercept
        return cls(
            location,
            scale,
            df,
            flat=np.array([isinstance(prior, Flat) for prior in stated]),
            learned=np.array([isinstance(prior, LearnedScale) for prior in stated]),
            anchor=scaling.mean * slope * scaling.intercept,
            slope=slope,
            contrasts=contrasts,
            learned_scale=shared.pop() if shared else None,
        )

    def widened(self, factor: float) -> "Priors":
        """The same priors with every slope's scale multiplied by `factor`."""
        return replace(self, scale=np.where(self.slope, factor * self.scale, self.scale))

    def given_scale(self, spread: float) -> "Priors":
        """Ordinary Normal priors, with the learned scale fixed at `spread`."""
        scale = np.where(self.learned, spread * self.scale, self.scale)
        return replace(self, scale=scale, learned=np.zeros_like(self.learned), learned_scale=None)

    @property
    def mixing(self) -> Array:
        return _mixing_and_inverse(self.contrasts)[0]

    @property
    def _unmixing(self) -> Array:
        return _mixing_and_inverse(self.contrasts)[1]

    def to_standard(self, coef: Array) -> Array:
        """The standard variables z that give these coefficients."""
        shifted = coef - self.location
        shifted[..., 0] += coef @ self.anchor
        return self._unmixing @ (shifted / self.scale)

    def from_standard(self, standard: Array) -> Array:
        """The coefficients that these standard variables give."""
        coef = self.location + self.scale * (self.mixing @ standard)
        coef[..., 0] -= coef @ self.anchor
        return coef

    @cached_property
    def jacobian(self) -> Array:
        """The derivative of `to_standard`, both sides flattened."""
        by_term = np.diag(1 / self.scale)
        by_term[0] += self.anchor / self.scale[0]
        return np.kron(self._unmixing, by_term) if self.contrasts > 1 else by_term

    def log_density(self, coef: Array, spread: Array | float = 1.0) -> Array:
        """(..., terms) log densities. `spread` is the learned scale, one for each draw."""
        stretch = np.where(self.learned, np.asarray(spread)[..., None], 1.0)
        squared = (self.to_standard(coef) ** 2).sum(axis=-2) / stretch**2
        volume = self.contrasts * np.log(self.scale * stretch) + np.log(np.diag(self.mixing)).sum()
        return np.where(
            self.flat, 0, standard_log_density(squared, self.df, self.contrasts) - volume
        )

    @cached_property
    def _origin(self) -> Array:
        return self.to_standard(np.zeros((self.contrasts, len(self.scale))))

    @cached_property
    def _pull_at_centre(self) -> Array:
        return ~self.flat * (1 + self.contrasts / self.df)

    @cached_property
    def heavy_tailed(self) -> bool:
        """Whether any term has a Student t prior."""
        return bool(np.isfinite(self.df).any())

    def _standard_and_pull(self, point: Array) -> tuple[Array, Array, Array]:
        """z, each term's squared length of it, and the pull in -d log density / dz = pull * z.

        The pull is 1 for a Normal, and fades in a t's tails.
        """
        standard = self._origin + (self.jacobian @ point).reshape(self.contrasts, -1)
        squared = np.where(self.flat, 0, (standard * standard).sum(axis=0))
        return standard, squared, self._pull_at_centre / (1 + squared / self.df)

    def _bend(self, pull: Array) -> Array:
        return (self.jacobian.T * np.tile(pull, self.contrasts)) @ self.jacobian

    @cached_property
    def _bend_at_centre(self) -> Array:
        return self._bend(self._pull_at_centre)

    def penalty(self, point: Array) -> tuple[float, Array]:
        """The negative log density, up to a constant, and its gradient at a flattened point."""
        standard, squared, pull = self._standard_and_pull(point)
        value = -standard_log_density(squared, self.df, self.contrasts).sum()
        return value, (pull * standard).ravel() @ self.jacobian

    def curvature(self, point: Array, convex: bool = False) -> Array:
        """The Hessian of `penalty`; with `convex`, without the part that a t's tails subtract."""
        if not self.heavy_tailed:
            return self._bend_at_centre  # a Normal's is the same everywhere
        standard, _, pull = self._standard_and_pull(point)
        hessian = self._bend(pull)
        if convex:
            return hessian
        by_class = self.jacobian.reshape(*standard.shape, -1)
        radial = np.einsum("kj,kjd->jd", standard, by_class)
        return hessian - (radial.T * (2 * pull**2 / (self.df + self.contrasts))) @ radial
