"""Combine the imputations' profile likelihoods (CLIP; Heinze, Ploner and Beyea, 2013).

In one imputation, the signed root of the likelihood-ratio statistic for a value is about standard
Normal, so Phi(root) is a distribution function for the coefficient. The pooled one is their mean.
That needs no standard error, and an imputation whose estimate is infinite still has its roots.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import optimize, special

from bayes_logreg.estimators.estimate import Estimate, Intervals
from bayes_logreg.estimators.point import critical_value
from bayes_logreg.numerics.blocks import Array

KNOTS = (1.0, 2.0)  # the roots at which each profile is worked out, in critical values
SEPARATED_KNOTS = (0.05, 0.25, 0.6, 1.0, 1.5, 2.0)  # a profile that never reaches zero bends more
FAR = 1000.0

type Curve = tuple[Array, Array]


def degrees_of_freedom(increase: Array | float, count: int) -> Array:
    """Rubin's (1987), from the relative increase in variance that the missing values cause."""
    return (count - 1) * (1 + 1 / np.maximum(increase, 1e-6)) ** 2


def pooled_root(roots: Array) -> float:
    """One standard Normal score from the imputations' signed roots.

    The mean of Phi would be right for endless imputations. Rubin's allowance for there being few
    is applied to it, with the roots' variance as the ratio of the between to the within variance.
    """
    count, between = len(roots), roots.var(ddof=1)
    side = -1.0 if special.ndtr(roots).mean() > 0.5 else 1.0  # work in the smaller tail
    score = special.ndtri_exp(np.logaddexp.reduce(special.log_ndtr(side * roots)) - np.log(count))
    increase = (1 + 1 / count) * between
    score *= np.sqrt((1 + (1 - 1 / count) * between) / (1 + increase))
    tail = special.stdtr(degrees_of_freedom(increase, count), score)
    return float(side * (special.ndtri(tail) if tail > 0 else score))


def _curves(values: Array, roots: Array) -> list[Curve]:
    """For each row of `values`, a fine table of values and their roots, far out on both sides.

    Towards an infinite estimate the root reaches zero and stays there.
    """
    from scipy.interpolate import PchipInterpolator

    curves = [(np.zeros(1), np.zeros(1))] * len(values)  # if the rows say nothing
    patterns, pattern = np.unique(np.isfinite(values), axis=0, return_inverse=True)
    for k, finite in enumerate(patterns):
        if finite.sum() < 2:
            continue
        which, known = np.flatnonzero(pattern == k), roots[finite]
        fine = np.linspace(known[0], known[-1], 81)
        x = PchipInterpolator(known, values[which][:, finite], axis=1)(fine)
        least, most = -FAR * (known[0] < 0), FAR * (known[-1] > 0)
        below = x[:, 0] + (x[:, 1] - x[:, 0]) * (least - fine[0]) / (fine[1] - fine[0])
        above = x[:, -1] + (x[:, -1] - x[:, -2]) * (most - fine[-1]) / (fine[1] - fine[0])
        for row, own in zip(which, np.column_stack([below, x, above]), strict=True):
            curves[row] = own, np.concatenate([[least], fine, [most]])
    return curves


def _limits(values: Array, curves: Sequence[Curve], z: float) -> list[float]:
    """Where the pooled root is -z and z, from one functional's (imputations, roots) of values."""
    if np.isnan(np.delete(values, values.shape[1] // 2, axis=1)).any():  # a search failed
        return [np.nan, np.nan]
    if not len(finite := values[np.isfinite(values)]):
        return [-np.inf, np.inf]
    if not (span := np.ptp(finite)):
        return [finite[0]] * 2

    @cache
    def root(value: float) -> float:
        return pooled_root(np.array([np.interp(value, *curve) for curve in curves]))

    def solve(target: float) -> float:
        for reach in span * (2.0 ** np.arange(10) - 1):
            low, high = finite.min() - reach, finite.max() + reach
            if root(low) <= target <= root(high):
                return optimize.brentq(lambda x: root(x) - target, low, high, xtol=1e-6 * span)
        return target * np.inf

    return [solve(-z), solve(z)]


def combined_intervals(parts: Sequence[Estimate], level: float, functionals: Array) -> Intervals:
    """Each profile is interpolated between its own estimate and its limits at a few levels."""
    z = critical_value(level)
    knots = z * np.array(SEPARATED_KNOTS if any(part.infinite for part in parts) else KNOTS)
    knots = np.minimum(knots, np.linspace(7, 8, len(knots)))  # beyond, a level rounds to 1
    values, profiled = [], False
    for part in parts:
        found = [part.intervals(1 - 2 * special.ndtr(-knot), functionals) for knot in knots]
        lower, upper = [each.lower for each in found], [each.upper for each in found]
        values.append([*lower[::-1], part.moments(functionals)[0], *upper])
        profiled |= any("profile" in kind for kind in found[0].kinds)
    roots = np.concatenate([-knots[::-1], [0], knots])
    table, count = np.moveaxis(np.array(values), -1, 0), len(parts)
    curves = _curves(table.reshape(-1, len(roots)), roots)
    limits = np.array(
        [_limits(each, curves[j * count : (j + 1) * count], z) for j, each in enumerate(table)]
    )
    kind = "pooled profile" if profiled else "pooled Wald"
    return Intervals(limits[:, 0], limits[:, 1], [kind] * len(limits))
