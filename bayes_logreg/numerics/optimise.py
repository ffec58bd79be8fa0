"""Minimise a smooth objective with scipy, in coordinates where it looks like a round bowl."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, optimize

from bayes_logreg.numerics.blocks import Array

STEPS_PER_ROUND = 12
FEW_COEFFICIENTS = 60
LARGE_VALUE = 1e3
ROUNDING = 1e-15
SETTLED = 1e-5


class Objective(Protocol):
    """A function to minimise."""

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""

    def curvature(self, point: Array) -> Array:
        """The Hessian, or a positive stand-in for it."""


@dataclass(frozen=True)
class Optimum:
    """Where the search ended."""

    point: Array
    value: float
    curvature: Array
    root: Array  # root @ root.T is the inverse of the curvature
    last_step: Array  # the Newton step from where the curvature was taken
    converged: bool

    @cached_property
    def covariance(self) -> Array:
        return self.root @ self.root.T


@dataclass(frozen=True)
class Restricted:
    """An objective on the plane `origin + basis @ point`."""

    objective: Objective
    origin: Array
    basis: Array

    def __call__(self, point: Array) -> tuple[float, Array]:
        value, gradient = self.objective(self.origin + self.basis @ point)
        return value, gradient @ self.basis

    def curvature(self, point: Array) -> Array:
        return (
            self.basis.T @ self.objective.curvature(self.origin + self.basis @ point) @ self.basis
        )


@dataclass(frozen=True)
class Penalised:
    """An objective plus a penalty, given as its value with gradient and its Hessian."""

    objective: Objective
    penalty: Callable[[Array], tuple[float, Array]]
    penalty_curvature: Callable[[Array], Array]

    def __call__(self, point: Array) -> tuple[float, Array]:
        (value, gradient), (extra, extra_gradient) = self.objective(point), self.penalty(point)
        return value + extra, gradient + extra_gradient

    def curvature(self, point: Array) -> Array:
        return self.objective.curvature(point) + self.penalty_curvature(point)


def with_ridge(objective: Objective, ridge: float, centre: Array | float = 0.0) -> Penalised:
    """An objective plus ridge |point - centre|^2 / 2."""
    return Penalised(
        objective,
        lambda point: (ridge * np.sum((point - centre) ** 2) / 2, ridge * (point - centre)),
        lambda point: ridge * np.eye(len(point)),
    )


def inverse_root(curvature: Array) -> Array:
    """A triangular R with R' curvature R = I. Flat or concave directions get a little bend."""
    if not curvature.size:
        return curvature
    upper, failed = linalg.lapack.dpotrf(curvature)
    if not failed and (upper.diagonal() ** 2 > 1e-14 * curvature.diagonal()).all():
        return linalg.lapack.dtrtri(upper)[0]
    size = np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-30))
    values, vectors = np.linalg.eigh(curvature / np.outer(size, size))
    root = vectors / np.sqrt(np.maximum(np.abs(values), 1e-13))
    return linalg.rq(root, mode="r", check_finite=False) / size[:, None]


def inverse_roots(curvatures: Array) -> Array:
    """`inverse_root` for a stack of matrices, all at once and a little less exactly."""
    bent = curvatures + (1e-14 * curvatures + 1e-100) * np.eye(curvatures.shape[-1])
    try:
        return np.linalg.inv(np.linalg.cholesky(bent, upper=True))
    except np.linalg.LinAlgError:
        return np.array([inverse_root(np.nan_to_num(each)) for each in curvatures])


def log_determinant(root: Array) -> Array:
    """log det of an `inverse_root`, which is minus half that of its curvature."""
    return np.log(np.abs(root.diagonal(axis1=-2, axis2=-1))).sum(axis=-1)


def _stretch(distance: float, value: float) -> float:
    """A logistic loss flattens as it falls, so a Newton step that removes much of it is short."""
    return 1 + min(distance**2 / max(abs(value), 1), 0.5)


def _descend(
    objective: Objective, start: Array, value: float, gradient: Array, root: Array, tolerance: float
) -> tuple[Array, float, Array]:
    """A few L-BFGS steps, scaled so that the first one tried is about the Newton step."""
    distance = float(np.linalg.norm(gradient @ root))
    length = distance * _stretch(distance, value)
    best = start, value, gradient

    def scaled(z: Array) -> tuple[float, Array]:
        nonlocal best
        point = start + root @ z * length
        here, slope = objective(point) if z.any() else (value, gradient)
        if not np.isfinite(here + slope.sum()):  # far too long a step, so make scipy shorten it
            return 1e10, np.zeros_like(z)
        pull = slope @ root
        if here < best[1]:
            best = point, here, slope
            if pull @ pull < (0.7 * tolerance) ** 2:
                pull[:] = 0  # stop: scipy's own test of the gradient cannot see its length
        return (here - value) / length**2, pull / length

    ftol = ROUNDING * abs(value) / length**2
    options = {"maxiter": STEPS_PER_ROUND, "maxls": 60, "gtol": 0, "ftol": ftol}
    optimize.minimize(scaled, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return best


def _head_start(
    objective: Objective, point: Array, value: float, gradient: Array, until: float
) -> tuple[Array, float, Array, Array]:
    """Plain Newton steps for as long as they close in quickly, and the curvature at the end."""
    curvature, before = objective.curvature(point), np.inf
    for _ in range(6):
        root = inverse_root(curvature)
        pull = gradient @ root
        distance = float(np.linalg.norm(pull))
        if not until < distance < 0.7 * before:
            break
        trial = point - root @ pull * _stretch(distance, value)
        here, slope = objective(trial)
        if not here < value:
            break
        point, value, gradient, before = trial, here, slope, distance
        curvature = objective.curvature(point)
    return point, value, gradient, curvature


def _close_enough(value: float, root: Array) -> float:
    """On much data, the distance from which one Newton step is as good as more searching.

    Within it no working coefficient moves by 1e-4, so the curvature has all but settled.
    """
    if abs(value) < LARGE_VALUE:
        return 0.0
    largest_se = np.sqrt(np.einsum("ij,ij->i", root, root).max(initial=1e-12))
    return max(min(1e-4 / largest_se, 0.02), min(1e-7 * abs(value) ** 0.5, 1e-3))


def minimise(
    objective: Objective,
    start: Array,
    guess: Array | None = None,
    *,
    rounds: int = 100,
    precision: float = 1e-6,
    free_curvature: bool = False,
) -> Optimum:
    """Search from `start` until the minimum is within `precision` standard errors.

    Each round whitens by the curvature and hands over to `scipy.optimize`. A cheap `guess`
    at the curvature, if there is one, serves for the first round. Newton steps come first where
    they cost less than scipy's: on a small problem, or if the value gives `free_curvature`.
    """
    point = start
    value, gradient = objective(point)
    if free_curvature or (abs(value) < LARGE_VALUE and len(point) <= FEW_COEFFICIENTS):
        until = precision if free_curvature else max(precision, 0.01)
        point, value, gradient, curvature = _head_start(objective, point, value, gradient, until)
    else:
        curvature = objective.curvature(point) if guess is None else guess
    for remaining in range(rounds, -1, -1):
        root = inverse_root(curvature)
        distance = np.linalg.norm(gradient @ root)
        step = -root @ (gradient @ root)
        tolerance = max(precision, _close_enough(value, root))
        if distance < tolerance and curvature is not guess:
            value -= distance**2 / 2
            return Optimum(point + step, value, curvature, root, step, converged=True)
        if not remaining or not np.isfinite(distance):
            break
        if distance >= tolerance:
            before = value
            point, value, gradient = _descend(objective, point, value, gradient, root, tolerance)
            if value == before and curvature is not guess:
                if distance > 1e-2:
                    break
                point = point + step  # so near that rounding hides the gain
                value, gradient = objective(point)
        curvature = objective.curvature(point)
    return Optimum(point, value, curvature, root, step, converged=False)


def settle(objective: Objective, at: Optimum, reach: Array | float = 1e100) -> Optimum:
    """Take more Newton steps, until the curvature and so the standard errors stop changing.

    A step that is tiny in standard errors can still move a far-out row's log odds a long way.
    `reach` bounds how far each coefficient moves any of them, which usually shows that it did not.
    """
    for _ in range(100):
        se = np.linalg.norm(at.root, axis=1)
        allowed = np.where(reach * se > 1, SETTLED, 100 * SETTLED)  # less where one row can matter
        if not (at.converged and (np.abs(at.last_step) * reach > allowed).any()):
            break
        (value, gradient), curvature = objective(at.point), objective.curvature(at.point)
        root = inverse_root(curvature)
        pull = gradient @ root
        if not pull @ pull <= at.last_step @ at.curvature @ at.last_step:  # only rounding is left
            break
        change = np.abs(np.linalg.norm(root, axis=1) / se - 1).max()
        at = Optimum(at.point - root @ pull, value, curvature, root, -root @ pull, converged=True)
        if change < SETTLED:
            break
    return at
