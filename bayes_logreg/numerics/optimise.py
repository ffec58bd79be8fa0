"""Minimise a smooth objective with scipy, in coordinates where it looks like a round bowl."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, optimize

from bayes_logreg.numerics.blocks import Array, on_all_cores

STEPS_PER_ROUND = 12
LARGE_VALUE = 1e3
ROUNDING = 1e-15
SETTLED = 1e-5

type Function = Callable[[Array], tuple[float, Array]]  # a value and its gradient


class Objective(Protocol):
    """A function to minimise."""

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The value and the gradient."""

    def at_many(self, points: Array) -> tuple[Array, Array]:
        """The same for each row."""

    def curvature(self, point: Array) -> Array:
        """The Hessian, or a positive stand-in for it."""


def one_by_one(function: Function, points: Array, shared: bool = False) -> tuple[Array, Array]:
    """At each row; if `shared`, on all cores."""
    found = on_all_cores(function, points) if shared else map(function, points)
    values, gradients = zip(*found, strict=True)
    return np.array(values), np.array(gradients)


@dataclass(frozen=True)
class Optimum:
    """Where the search ended."""

    point: Array
    value: float
    curvature: Array
    root: Array  # root @ root.T is the inverse of the curvature
    last_step: Array  # the Newton step from where the curvature was taken
    converged: bool

    @classmethod
    def at(cls, objective: Objective, point: Array) -> "Optimum":
        """For a point that is known to be a minimum."""
        curvature = objective.curvature(point)
        return cls(point, objective(point)[0], curvature, inverse_root(curvature), 0 * point, True)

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

    def at_many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.objective.at_many(self.origin + points @ self.basis.T)
        return values, gradients @ self.basis

    def curvature(self, point: Array) -> Array:
        return (
            self.basis.T @ self.objective.curvature(self.origin + self.basis @ point) @ self.basis
        )


@dataclass(frozen=True)
class Penalised:
    """An objective plus a penalty, given as its value with gradient and its Hessian."""

    objective: Objective
    penalty: Function
    penalty_curvature: Callable[[Array], Array]

    def __call__(self, point: Array) -> tuple[float, Array]:
        (value, gradient), (extra, extra_gradient) = self.objective(point), self.penalty(point)
        return value + extra, gradient + extra_gradient

    def at_many(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.objective.at_many(points)
        extras, extra_gradients = one_by_one(self.penalty, points)
        return values + extras, gradients + extra_gradients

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
    """A triangular R with R' curvature R = I. Flat or concave directions are given some."""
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
    lifted = curvatures + (1e-14 * curvatures + 1e-100) * np.eye(curvatures.shape[-1])
    try:
        return np.linalg.inv(np.linalg.cholesky(lifted, upper=True))
    except np.linalg.LinAlgError:
        return np.array([inverse_root(np.nan_to_num(each)) for each in curvatures])


def log_determinant(root: Array) -> Array:
    """log det of an `inverse_root`, which is minus half that of its curvature."""
    return np.log(np.abs(root.diagonal(axis1=-2, axis2=-1))).sum(axis=-1)


def stretch(distance: float, value: float) -> float:
    """A logistic loss flattens as it falls, so a Newton step that removes much of it is short."""
    return 1 + min(distance**2 / max(abs(value), 1), 0.5)


def _close_enough(value: float, root: Array) -> float:
    """On much data, the distance from which one Newton step is as good as more searching.

    Within it no working coefficient moves by 1e-4, so the curvature has all but settled.
    """
    if abs(value) < LARGE_VALUE:
        return 0.0
    largest_se = np.sqrt(np.einsum("ij,ij->i", root, root).max(initial=1e-12))
    return max(min(1e-4 / largest_se, 0.02), min(1e-7 * abs(value) ** 0.5, 1e-3))


class Search:
    """Keeps the coordinates for `scipy.optimize.minimize`, which does the searching.

    In each round, z = 0 is the point reached so far, and the curvature there whitens z. The search
    is over once the minimum is within `precision` standard errors. A cheap `guess` at the
    curvature, if there is one, serves for the first round.
    """

    def __init__(
        self,
        objective: Objective,
        start: Array,
        guess: Array | None = None,
        *,
        rounds: int = 100,
        precision: float = 1e-6,
    ) -> None:
        self._objective, self._rounds, self._precision = objective, rounds, precision
        self.origin = np.zeros(len(start))
        self._arrive(start, *objective(start), guess)

    def _arrive(self, point: Array, value: float, gradient: Array, guess: Array | None) -> None:
        curvature = self._objective.curvature(point) if guess is None else guess
        root = inverse_root(curvature)
        self._seen = {self.origin.tobytes(): (point, value, gradient)}
        self._guessed, self._distance = guess is not None, float(np.linalg.norm(gradient @ root))
        self._tolerance = max(self._precision, _close_enough(value, root))
        step, close = -root @ (gradient @ root), self._distance < self._tolerance
        if close and self._guessed:
            return self._arrive(point, value, gradient, None)
        if close:
            point, value = point + step, value - self._distance**2 / 2
        self.best = Optimum(point, value, curvature, root, step, converged=close)
        self._length = self._distance * stretch(self._distance, value)  # of the first step tried

    @property
    def unfinished(self) -> bool:
        return self._rounds > 0 and not self.best.converged and bool(np.isfinite(self._distance))

    @property
    def options(self) -> dict[str, float]:
        """For L-BFGS-B: a few steps, and no test of its own but that of rounding."""
        ftol = ROUNDING * abs(self.best.value) / self._length**2
        return {"maxiter": STEPS_PER_ROUND, "maxls": 60, "gtol": 0, "ftol": ftol}

    def whitened(self, objective: Function) -> Function:
        """The objective and its gradient, as a function of this round's z."""
        start, root, length = self.best, self.best.root, self._length

        def of(z: Array) -> tuple[float, Array]:
            if (key := z.tobytes()) not in self._seen:
                point = start.point + root @ z * length
                self._seen[key] = point, *objective(point)
            _, value, gradient = self._seen[key]
            if not np.isfinite(value + gradient.sum()):  # far too long a step, so have it shortened
                return 1e10, np.zeros_like(z)
            gradient = gradient @ root
            if value < start.value and gradient @ gradient < (0.7 * self._tolerance) ** 2:
                gradient[:] = 0  # stop: scipy's own test of the gradient cannot see its length
            return (value - start.value) / length**2, gradient / length

        return of

    def move_to(self, z: Array) -> None:
        """End a round where scipy did, and whiten afresh."""
        point, value, gradient = self._seen.get(z.tobytes(), self._seen[self.origin.tobytes()])
        self._rounds -= 1
        if not (value < self.best.value or self._guessed):
            if self._distance > 1e-2:
                self._rounds = 0
                return
            point = self.best.point + self.best.last_step  # so near that rounding hides the gain
            value, gradient = self._objective(point)
        self._arrive(point, value, gradient, None)


def minimise(
    objective: Objective,
    start: Array,
    guess: Array | None = None,
    *,
    rounds: int = 100,
    precision: float = 1e-6,
) -> Optimum:
    """Run a `Search` to its end."""
    search = Search(objective, start, guess, rounds=rounds, precision=precision)
    while search.unfinished:
        whitened, options = search.whitened(objective), search.options
        found = optimize.minimize(
            whitened, search.origin, jac=True, method="L-BFGS-B", options=options
        )
        search.move_to(found.x)
    return search.best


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
        whitened = gradient @ root
        if (
            not whitened @ whitened <= at.last_step @ at.curvature @ at.last_step
        ):  # only rounding is left
            break
        change = np.abs(np.linalg.norm(root, axis=1) / se - 1).max()
        at = Optimum(
            at.point - root @ whitened, value, curvature, root, -root @ whitened, converged=True
        )
        if change < SETTLED:
            break
    return at
