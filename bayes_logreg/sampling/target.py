"""The PyMC model's log density and its gradient, for one problem, in whitened coordinates."""

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bayes_logreg import progress
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import Unavailable
from bayes_logreg.numerics.blocks import Array, on_all_cores, slices
from bayes_logreg.sampling.structure import describe
from bayes_logreg.sampling.whitening import Whitening

SINGLE_PRECISION_WORK = 2000  # from this much, the arithmetic takes longer than the calls
SHARED_WORK = 30_000  # and from this much it is worth sharing among cores
BATCH = 8  # walkers to a core
MOST_CELLS = 2**24  # rows x walkers, in one array
ROUGHEST = 0.02  # the most that single precision may change a gradient

_building = threading.Lock()


@cache
def _home_for_pytensor() -> TemporaryDirectory[str] | None:
    """PyTensor cannot be imported without a folder to write in, so lend it one if need be."""
    usual = Path(os.path.expanduser("~/.pytensor"))
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if "compiledir" in flags or (usual.is_dir() and os.access(usual, os.W_OK)):
        return None
    lent = TemporaryDirectory()
    os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={lent.name}".lstrip(",")
    return lent


def work(problem: Problem) -> float:
    """Roughly how many elementwise operations one gradient costs, in tens."""
    shape = problem.shape
    by_row = problem.family.cost * problem.rows * (1 + shape.terms / 100)
    return by_row + 4 * (sum(shape.group_sizes) + shape.local_scales) + shape.coefficients**2 / 100


def _on_standard_variables(problem: Problem, whitening: Whitening) -> Whitening:
    """The PyMC model has the priors' z in place of the coefficients."""
    priors, coef = problem.priors, slice(problem.shape.coefficients)
    w = Whitening(*(array.copy() for array in whitening))
    w.centre[coef] = priors.to_standard(w.centre[coef])
    w.axes[coef] = priors.jacobian @ w.axes[coef]
    if len(w.anchor):
        w.anchor[coef] = priors.to_standard(w.anchor[coef])
    for functionals, axes in ((w.to_widths, w.width_axes), (w.to_tails, w.tail_axes)):
        if len(axes):
            functionals[:, coef] = np.linalg.solve(priors.jacobian.T, functionals[:, coef].T).T
            axes[:, coef] = axes[:, coef] @ priors.jacobian.T
    return w


class Target:
    """Both functions take (dimension, `points`) positions.

    The gradient only steers, so on large data it is in single precision. The density, which decides
    what is accepted, never is.
    """

    def __init__(self, problem: Problem, whitening: Whitening, points: int) -> None:
        self.dimension, self.points = whitening.dimension, points
        structure, numbers = describe(problem)
        arrays = (np.zeros(self.dimension), *numbers, *_on_standard_variables(problem, whitening))
        with _building, progress.task("Building the PyMC model"):
            _home_for_pytensor()
            from bayes_logreg.sampling import batched, log_density

            graph = log_density.graph(structure)
            values = batched.traced(graph.nodes, dict(zip(graph.inputs, arrays, strict=True)))
        if not np.isfinite(values[graph.density] + values[graph.gradient].sum()):
            raise Unavailable(
                "The sampler could not start; check for extreme values in the predictors, "
                "the offset or the priors."
            )

        size = points if work(problem) < SHARED_WORK else BATCH
        size = max(
            k
            for k in range(1, size + 1)
            if points % k == 0 and (k == 1 or k * problem.rows <= MOST_CELLS)
        )
        self._batches = slices(points, size)

        def function(output: Any, dtype: type) -> Any:
            return batched.Batched(graph.inputs[0], output, values, size, dtype)

        self._density = function(graph.density, np.float64)
        self._exact = self._quick = function(graph.gradient, np.float64)
        if work(problem) >= SINGLE_PRECISION_WORK:
            single = function(graph.gradient, np.float32)
            z = np.random.default_rng(0).uniform(-1, 1, (self.dimension, size))
            if np.abs(single(z) - self._exact(z)).max() < ROUGHEST:
                self._quick = single

    def _in_batches(self, function: Any, z: Array) -> Array:
        if len(self._batches) == 1:
            return function(z)
        parts = on_all_cores(lambda some: function(np.ascontiguousarray(z[:, some])), self._batches)
        return np.concatenate(list(parts), axis=-1)

    def log_density(self, z: Array) -> Array:
        """Up to a constant. Where it cannot be worked out, it is minus infinity."""
        return np.fmax(self._in_batches(self._density, z), -np.inf)

    def gradient(self, z: Array) -> Array:
        found = self._in_batches(self._quick, z)
        if self._quick is not self._exact and not np.isfinite(found.sum()):  # it overflowed
            exact = self._in_batches(self._exact, z)
            return np.where(np.isfinite(found), found, exact.astype(found.dtype))
        return found
