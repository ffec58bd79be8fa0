"""Priors for a standard deviation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.densities import normal_log_density, t_log_density
from bayes_logreg.priors.prior import Spread


@dataclass(frozen=True)
class Exponential(Spread):
    """A prior for a group standard deviation, with mean 1 / `rate`."""

    rate: float = 1.0
    name = "exponential"

    def log_density(self, spread: Array) -> Array:
        return math.log(self.rate) - self.rate * spread

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return random.exponential(1 / self.rate, count)

    @staticmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.Exponential(name, lam=stated[0], **shape)


@dataclass(frozen=True)
class HalfNormal(Spread):
    """A prior for a group standard deviation: the positive half of Normal(0, `sigma`)."""

    sigma: float = 1.0
    name = "half_normal"

    def log_density(self, spread: Array) -> Array:
        return normal_log_density(spread / self.sigma) - math.log(self.sigma / 2)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return np.abs(random.normal(0, self.sigma, count))

    @staticmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.HalfNormal(name, sigma=stated[0], **shape)


@dataclass(frozen=True)
class HalfStudentT(Spread):
    """A prior for a group standard deviation: the positive half of StudentT(`df`, 0, `sigma`)."""

    df: float
    sigma: float = 1.0
    name = "half_student_t"

    def log_density(self, spread: Array) -> Array:
        return t_log_density((spread / self.sigma) ** 2, self.df) - math.log(self.sigma / 2)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return np.abs(self.sigma * random.standard_t(self.df, count))

    @staticmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.HalfStudentT(name, nu=stated[0], sigma=stated[1], **shape)


@dataclass(frozen=True)
class HalfCauchy(Spread):
    """The prior of the horseshoe's scales."""

    sigma: float
    name = "half_cauchy"

    def log_density(self, spread: Array) -> Array:
        return -np.log1p((spread / self.sigma) ** 2) - math.log(math.pi * self.sigma / 2)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return np.abs(self.sigma * random.standard_cauchy(count))

    @staticmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.HalfCauchy(name, beta=stated[0], **shape)


@dataclass(frozen=True)
class LogNormal(Spread):
    """The prior of a learned scale."""

    median: float
    log_sd: float
    name = "log_normal"

    def __str__(self) -> str:
        return f"LogNormal(median {self.median:.3g}, log SD {self.log_sd:.3g})"

    def log_density(self, spread: Array) -> Array:
        z = np.log(spread / self.median) / self.log_sd
        return normal_log_density(z) - np.log(spread * self.log_sd)

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return random.lognormal(math.log(self.median), self.log_sd, count)

    @staticmethod
    def pymc_variable(name: str, stated: Any, **shape: Any) -> Any:
        import pymc as pm

        return pm.LogNormal(name, pm.math.log(stated[0]), stated[1], **shape)
