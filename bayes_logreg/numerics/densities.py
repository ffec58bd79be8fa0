"""Log densities, without the wait for scipy.stats."""

import math

import numpy as np

from bayes_logreg.numerics.blocks import Array


def normal_log_density(z: Array) -> Array:
    """Of a standard Normal."""
    return -(z**2 + math.log(2 * math.pi)) / 2


def t_log_density(squared: Array, df: float, dimensions: int = 1) -> Array:
    """Of a standard Student t, at a squared distance from its centre."""
    power = (df + dimensions) / 2
    constant = math.lgamma(power) - math.lgamma(df / 2) - dimensions / 2 * math.log(df * math.pi)
    return constant - power * np.log1p(squared / df)
