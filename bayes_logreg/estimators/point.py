"""An optimum with its covariance: Wald intervals, and the delta method for anything curved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_logreg.core.observations import Observations, gradients, own_log_odds
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.estimators.estimate import Estimate, Intervals, Quantities, Scale
from bayes_logreg.families.family import Limits
from bayes_logreg.numerics.blocks import Array

STEP = 1e-4  # standard errors, for numerical derivatives
SCALES = {"log": (np.log, np.exp), "logit": (special.logit, special.expit)}


def critical_value(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 95%."""
    return float(-special.ndtri((1 - level) / 2))


@dataclass(frozen=True, eq=False)
class Point(Estimate):
    """The estimate is taken to be Normal about `point`."""

    point: Array
    covariance: Array
    normal_kind: ClassVar[str] = "Wald"

    @property
    def centre(self) -> Array:
        return self.point

    @property
    def spread(self) -> Array:
        return self.covariance

    @property
    def width(self) -> int:
        return len(self.point)

    def _functionals(self, functionals: Array | None) -> Array:
        return self.basis.to_user if functionals is None else functionals

    def moments(self, functionals: Array | None = None) -> tuple[Array, Array]:
        functionals = self._functionals(functionals)
        variances = np.vecdot(functionals @ self.covariance, functionals)
        return functionals @ self.point, np.sqrt(np.abs(variances))

    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        centre, se = self.moments(functionals)
        margin = critical_value(level) * se
        return Intervals(centre - margin, centre + margin, [self.normal_kind] * len(se))

    @cached_property
    def _root(self) -> Array:
        """Its columns are one standard error along each axis of the covariance."""
        size = np.sqrt(np.diag(self.covariance))
        variances, axes = np.linalg.eigh(self.covariance / np.outer(size, size))
        return size[:, None] * axes * np.sqrt(np.abs(variances))

    def _differentiated(self, quantities: Quantities, point: Array) -> tuple[Array, Array]:
        """The quantities at a point, and (axes, quantities) their derivatives along `_root`."""
        steps = STEP * self._root.T
        values = quantities(point + np.vstack([0 * point, steps, -steps]))
        up, down = np.split(values[1:], 2)
        return values[0], (up - down) / (2 * STEP)

    def of(
        self, quantities: Quantities, scales: Sequence[Scale], level: float
    ) -> tuple[Array, str]:
        values, slopes = self._differentiated(quantities, self.point)
        table = []
        for value, se, scale in zip(values, np.linalg.norm(slopes, axis=0), scales, strict=True):
            link, inverse = SCALES.get(scale, (np.array, np.array))
            slope = {"log": value, "logit": value * (1 - value)}.get(scale, 1)
            margin = critical_value(level) * se / slope
            table.append([value, se, *inverse(link(value) + np.array([-margin, margin]))])
        return np.array(table), "delta method"

    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        """One Newton step away from each observation (Pregibon, 1981)."""
        steps = gradients(problem, self.point, scored) @ self.covariance
        points = self.point + steps * np.minimum(1, scored.count)[:, None]
        chances = problem.family.probabilities(own_log_odds(problem, points, scored.row))
        return chances, points, np.full(len(scored), np.nan)

    def log_odds(self, points: Array, rows: Rows) -> Array:
        return points.reshape(len(points), -1, rows.design.shape[1]) @ rows.design.T + rows.offset

    def _limits(self, rows: Rows) -> Limits | None:
        return None

    def _predict(self, rows: Rows, level: float | None) -> Array:
        eta, spread, x = self.log_odds(self.point[None], rows)[0], None, rows.design
        if level is not None:
            blocks = self.covariance.reshape((len(eta), x.shape[1]) * 2)
            spread = np.einsum("rjkb,rb->jkr", np.tensordot(x, blocks, (1, 1)), x)
            spread *= critical_value(level) ** 2
        return self.basis.family.plug_in(eta, spread, self._limits(rows))
