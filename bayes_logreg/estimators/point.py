"""An optimum with its covariance: its estimates, Wald intervals and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_logreg.core.observations import Observations, gradients, own_log_odds
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.estimators.estimate import Estimate, Intervals, Quantities, Scale
from bayes_logreg.families.family import Limits
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.sparsity import sparse_if_cheaper

STEP = 1e-4  # standard errors, for numerical derivatives
MOST_TURNS = 25


def critical_value(level: float) -> float:
    """The z of a two-sided interval: 1.96 for 95%."""
    return float(-special.ndtri((1 - level) / 2))


def _signed(quantities: Quantities, k: int, sign: int, points: Array) -> Array:
    return sign * quantities(points)[:, [k]]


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
        variances = np.vecdot(sparse_if_cheaper(functionals) @ self.covariance, functionals)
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

    def _farthest(self, functional: Array, z: float) -> tuple[Array, str]:
        """Where a functional is highest among the points that are not rejected, and by what."""
        along = functional @ self._root
        return self.point + z * self._root @ along / np.linalg.norm(along), self.normal_kind

    def _highest(self, quantity: Quantities, slope: Array, z: float) -> tuple[float, str]:
        """The most that a curved quantity is among those points, given its slope at the estimate.

        At that point its gradient is the functional that is highest there. So head along the
        gradient, and turn until the two agree.
        """
        best, heading, turn = -np.inf, slope / np.linalg.norm(slope), 1.0
        for _ in range(MOST_TURNS):
            end, kind = self._farthest(np.linalg.solve(self._root.T, heading), z)
            if np.isnan(end).any():
                break
            (value,), there = self._differentiated(quantity, end)
            best, turn = max(best, value), turn if value > best else turn / 2
            there = there[:, 0] / np.linalg.norm(there)
            if not np.linalg.norm(there - heading) * turn > 3e-3:  # the loss is its square
                break
            heading = heading + turn * (there - heading)
            heading /= np.linalg.norm(heading)
        return best if best > -np.inf else np.nan, kind

    def of(
        self, quantities: Quantities, scales: Sequence[Scale], level: float
    ) -> tuple[Array, str]:
        """A difference or ratio ranges over the points that the coefficients' intervals range
        over, so it cannot contradict them. Other intervals are by the delta method."""
        values, slopes = self._differentiated(quantities, self.point)
        z, table, kind = critical_value(level), [], "delta method"
        for k, (value, scale) in enumerate(zip(values, scales, strict=True)):
            se = np.linalg.norm(slopes[:, k])
            limits = value + np.array([-z, z]) * se
            if scale == "risk":
                limits = special.expit(special.logit(value) + (limits - value) / (value - value**2))
            elif scale != "quotient" and se > 0:
                for side, sign in enumerate((-1, 1)):
                    signed = partial(_signed, quantities, k, sign)
                    highest, kind = self._highest(signed, sign * slopes[:, k], z)
                    limits[side] = sign * highest
            table.append([value, se, *limits])
        return np.array(table), kind

    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        """One Newton step away from each observation (Pregibon, 1981)."""
        steps = gradients(problem, self.point, scored) @ self.covariance
        points = self.point + steps * np.minimum(1, scored.count)[:, None]
        chances = problem.family.probabilities(own_log_odds(problem, points, scored.row))
        return chances, points, np.full(len(scored), np.nan)

    def log_odds(self, points: Array, rows: Rows) -> Array:
        return self.basis.shape.log_odds(points, rows.design) + rows.offset

    def _limits(self, rows: Rows) -> Limits | None:
        return None

    def _predict(self, rows: Rows, level: float | None) -> Array:
        eta, spread, x = self.log_odds(self.point[None], rows)[0], None, rows.design
        if level is not None:
            tie = (
                self.basis.shape.functionals(np.eye(len(eta) * x.shape[1]))
                if self.basis.shape.gaps
                else None
            )
            blocks = (self.covariance if tie is None else tie @ self.covariance @ tie.T).reshape(
                (len(eta), x.shape[1]) * 2
            )
            spread = np.einsum("rjkb,rb->jkr", np.tensordot(x, blocks, (1, 1)), x)
            spread *= critical_value(level) ** 2
        return self.basis.family.plug_in(eta, spread, self._limits(rows))
