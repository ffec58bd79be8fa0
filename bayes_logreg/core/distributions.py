"""The priors that a user can state."""

import math
from dataclasses import dataclass, field
from numbers import Real
from statistics import NormalDist

import numpy as np
from scipy.special import gammaln

from bayes_logreg.errors import InputError, check_probability
from bayes_logreg.numerics.blocks import Array

LARGEST = 1e100  # squares of anything beyond this, or below its inverse, leave the floats


def _check(prior: object, positive: str, real: str = "") -> None:
    for name in (*positive.split(), *real.split()):
        value, is_positive = getattr(prior, name), name in positive.split()
        least = 1 / LARGEST if is_positive else -LARGEST
        if not (isinstance(value, Real) and least <= float(value) <= LARGEST):
            kind = "positive finite" if is_positive else "finite"
            raise InputError(
                f"The {name} of a {type(prior).__name__} prior must be a {kind} number, "
                f"not {value!r}."
            )


def standard_log_density(squared: Array, df: Array | float, dimensions: int = 1) -> Array:
    """Log density of a standard Student t at a squared distance; a Normal where df is infinite."""
    normal = -(squared + dimensions * math.log(2 * math.pi)) / 2
    heavy = np.isfinite(df)
    if not heavy.any():
        return normal
    df = np.where(heavy, df, 1.0)
    power = (df + dimensions) / 2
    constant = gammaln(power) - gammaln(df / 2) - dimensions / 2 * np.log(df * math.pi)
    return np.where(heavy, constant - power * np.log1p(squared / df), normal)


@dataclass(frozen=True)
class Normal:
    """A Gaussian prior with mean `mu` and standard deviation `sigma`.

    It is in the column's own units. With `autoscale=True` it is in the default prior's
    units: per range of a two-valued column, else per two standard deviations.
    """

    mu: float = 0.0
    sigma: float = 2.5
    autoscale: bool = False
    df: float = field(default=math.inf, init=False, repr=False)

    def __post_init__(self) -> None:
        _check(self, positive="sigma", real="mu")

    def __str__(self) -> str:
        return f"Normal({self.mu:.3g}, {self.sigma:.3g})"

    @classmethod
    def from_odds_ratios(
        cls, lower: float, upper: float, level: float = 0.95, autoscale: bool = False
    ) -> "Normal":
        """The prior under which the odds ratio lies between two limits with probability `level`."""
        check_probability("prior's level", level)
        if not 0 < lower < upper:
            raise InputError("An odds-ratio range needs two positive limits, the smaller first.")
        low, high = math.log(lower), math.log(upper)
        width = -2 * NormalDist().inv_cdf((1 - level) / 2)
        return cls((low + high) / 2, (high - low) / width if width else math.inf, autoscale)


@dataclass(frozen=True)
class StudentT:
    """A heavy-tailed prior with `df` degrees of freedom; 1 is the Cauchy. Units as for `Normal`."""

    df: float
    mu: float = 0.0
    sigma: float = 2.5
    autoscale: bool = False

    def __post_init__(self) -> None:
        _check(self, positive="df sigma", real="mu")

    def __str__(self) -> str:
        return f"StudentT({self.df:.3g}, {self.mu:.3g}, {self.sigma:.3g})"


@dataclass(frozen=True)
class Flat:
    """No prior information. Refused where it would leave the posterior improper."""

    def __str__(self) -> str:
        return "Flat"


@dataclass(frozen=True)
class LearnedScale:
    """Slopes share a Normal scale, in the default prior's units, that is learned from the data.

    The scale is log-normal, with this `median` and with `log_sd` as the SD of its logarithm.
    """

    median: float = 1.25
    log_sd: float = 0.75

    def __post_init__(self) -> None:
        _check(self, positive="median log_sd")

    def __str__(self) -> str:
        return f"LogNormal(median {self.median:.3g}, log SD {self.log_sd:.3g})"

    def log_density(self, spread: Array) -> Array:
        """Log density of the shared scale."""
        squared = (np.log(spread / self.median) / self.log_sd) ** 2
        return standard_log_density(squared, math.inf) - np.log(spread * self.log_sd)


@dataclass(frozen=True)
class Exponential:
    """A prior for a group standard deviation, with mean 1 / `rate`."""

    rate: float = 1.0

    def __post_init__(self) -> None:
        _check(self, positive="rate")

    def __str__(self) -> str:
        return f"Exponential({self.rate:.3g})"

    def log_density(self, spread: Array) -> Array:
        """Log density of the standard deviation."""
        return math.log(self.rate) - self.rate * spread


@dataclass(frozen=True)
class HalfNormal:
    """A prior for a group standard deviation: the positive half of Normal(0, `sigma`)."""

    sigma: float = 1.0

    def __post_init__(self) -> None:
        _check(self, positive="sigma")

    def __str__(self) -> str:
        return f"HalfNormal({self.sigma:.3g})"

    def log_density(self, spread: Array) -> Array:
        """Log density of the standard deviation."""
        return standard_log_density((spread / self.sigma) ** 2, math.inf) - math.log(self.sigma / 2)


@dataclass(frozen=True)
class HalfStudentT:
    """A prior for a group standard deviation: the positive half of StudentT(`df`, 0, `sigma`)."""

    df: float
    sigma: float = 1.0

    def __post_init__(self) -> None:
        _check(self, positive="df sigma")

    def __str__(self) -> str:
        return f"HalfStudentT({self.df:.3g}, {self.sigma:.3g})"

    def log_density(self, spread: Array) -> Array:
        """Log density of the standard deviation."""
        return standard_log_density((spread / self.sigma) ** 2, self.df) - math.log(self.sigma / 2)


type TermPrior = Normal | StudentT | Flat | LearnedScale
type GroupPrior = Exponential | HalfNormal | HalfStudentT
type Prior = TermPrior | GroupPrior

DEFAULT_SLOPE = Normal(0, 2.5, autoscale=True)
DEFAULT_INTERCEPT = Normal(0, 2.5)
DEFAULT_GROUP = Exponential(1)
