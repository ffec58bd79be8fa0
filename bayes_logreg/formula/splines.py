"""Spline bases with the knots that R's `splines` package would choose."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from bayes_logreg.numerics.blocks import Array

centred_spline = partial(transforms.natural_cubic_spline, constraints="center")


def _bounds(x: Array, lower: float | None, upper: float | None) -> tuple[float, float]:
    bounds = float(x.min() if lower is None else lower), float(x.max() if upper is None else upper)
    if not bounds[0] < bounds[1]:
        raise ValueError("it needs a range of values")
    return bounds


def _inner_knots(
    x: Array, count: int | None, given: Sequence[float] | None, lower: float, upper: float
) -> list[float]:
    """The knots given, in order, or else `count` quantiles of all the values, ties included."""
    if count is None:
        knots = np.sort(np.array(given or [], dtype=float))
        if knots.ndim != 1 or not np.all((lower < knots) & (knots < upper)):
            raise ValueError(f"the knots must lie between {lower:g} and {upper:g}")
        return knots.tolist()
    if given is not None:
        raise ValueError("give df or knots, not both")
    if count < 0:
        raise ValueError("df is too small")
    knots = np.quantile(x[(lower <= x) & (x <= upper)], np.linspace(0, 1, count + 2)[1:-1])
    for bound in (lower, upper):
        if (tied := knots == bound).any():
            if tied.all():
                raise ValueError(f"so many values are {bound:g} that every knot is; give knots=")
            nearest = knots[~tied][0 if bound == lower else -1]
            knots[tied] += (nearest - bound) / 8  # R's step off the boundary
    return knots.tolist()


def b_spline(
    x: Array,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "extend",
    *,
    _state: dict[str, Any],
) -> dict[int, Array]:
    """R's `bs`."""
    inner = None
    if "knots" not in _state:
        count = None if df is None else df - degree - bool(include_intercept)
        inner = _inner_knots(x, count, knots, *_bounds(x, lower_bound, upper_bound))
    return transforms.basis_spline(
        x, None, inner, degree, include_intercept, lower_bound, upper_bound, extrapolation,
        _state=_state,
    )  # fmt: skip


def natural_spline(
    x: Array,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
    **centred_options: object,
) -> dict[int, Array]:
    """R's `ns`: cubic B-splines with no curvature at the bounds, and straight beyond them."""
    from scipy.interpolate import BSpline

    # Constraints belong to the centred basis, which is also what fits saved by 0.2.0 hold.
    if centred_options or "constraints" in _state:
        return centred_spline(
            x, df, knots, lower_bound, upper_bound, **centred_options, _state=_state
        )
    if "knots" not in _state:
        if df is None and knots is None:
            raise ValueError("give df or knots")
        lower, upper = _bounds(x, lower_bound, upper_bound)
        inner = _inner_knots(x, None if df is None else df - 1, knots, lower, upper)
        _state["knots"] = [lower, *inner, upper]
    padded, bounds = np.pad(_state["knots"], 3, "edge"), np.take(_state["knots"], [0, -1])
    without_first = np.eye(len(padded) - 4)[:, 1:]
    curvature = BSpline(padded, without_first, 3)(bounds, 2)
    basis = BSpline(padded, without_first @ np.linalg.qr(curvature.T, "complete").Q[:, 2:], 3)
    inside = np.clip(x, *bounds)
    return dict(enumerate((basis(inside) + (x - inside)[:, None] * basis(inside, 1)).T, start=1))
