"""How a model's parameters are laid out in one vector, called a point.

A point is the coefficients, then each group effect's values, then the logs of the unknown spreads,
then those of any local scales, then the angles of any correlations. The coefficients are each
equation's terms and then, for ordered classes, the gaps from the first cut to each of the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.priors.correlations import Correlations


class Effect(NamedTuple):
    """An intercept or a slope for each of `size` groups."""

    size: int
    column: int | None = None  # a slope multiplies (this working column - centre) x factor
    centre: float = 0.0
    factor: float = 1.0
    unit: float = 1.0  # so it is the effect of so many of the user's units
    same_groups: bool = False  # as the effect before it
    correlated: bool = False  # with that one, and with those that that one is

    def on(self, old: Scaling, new: Scaling) -> "Effect":
        """The same effect for a design whose columns are centred and scaled otherwise."""
        if (j := self.column) is None:
            return self
        centre = (old.centre[j] + self.centre * old.scale[j] - new.centre[j]) / new.scale[j]
        return self._replace(centre=centre, factor=self.factor * new.scale[j] / old.scale[j])

    def in_own_units(self) -> "Effect":
        return self._replace(factor=self.factor * self.unit, unit=1.0)

    def multiplier(self, design: Array) -> Array | float:
        return 1.0 if self.column is None else (design[:, self.column] - self.centre) * self.factor


class Parts(NamedTuple):
    """The pieces of a point. Leading axes, such as draws, are kept."""

    coef: Array  # (..., coefficients)
    effects: list[Array]  # (..., groups) each
    log_spreads: Array  # (..., spreads): each effect's SD, then any learned scale
    angles: Array


@dataclass(frozen=True)
class Shape:
    equations: int
    terms: int
    effects: tuple[Effect, ...] = ()
    gaps: int = 0
    local_scales: int = 0

    @cached_property
    def coefficients(self) -> int:
        return self.equations * self.terms + self.gaps

    @property
    def group_sizes(self) -> tuple[int, ...]:
        return tuple(effect.size for effect in self.effects)

    @cached_property
    def correlations(self) -> Correlations:
        return Correlations(tuple(effect.correlated for effect in self.effects))

    @property
    def inner(self) -> int:
        """How many effects the last grouping, which is the largest, has."""
        shared = [effect.same_groups for effect in reversed(self.effects)]
        return shared.index(False) + 1 if shared else 0

    def split(self, point: Array) -> Parts:
        ends = np.cumsum([self.coefficients, *self.group_sizes]).tolist()
        last = point.shape[-1] - len(self.correlations.pairs)
        ends += [last - self.local_scales, last]
        coef, *effects, log_spreads, _, angles = np.split(point, ends, axis=-1)
        return Parts(coef, effects, log_spreads, angles)

    def spreads_and_correlations(self, point: Array) -> Array:
        """As they are reported: a slope's SD is in its column's own units."""
        _, _, log_spreads, angles = self.split(point)
        spreads = np.exp(log_spreads)
        spreads[..., : len(self.effects)] /= [effect.unit for effect in self.effects]
        return np.concatenate([spreads, self.correlations.values(angles)], axis=-1)

    def log_odds(self, points: Array, design: Array) -> Array:
        """(..., equations + gaps, rows), from the coefficients alone."""
        size = self.equations * self.terms
        eta = points[..., :size].reshape(-1, self.terms) @ design.T
        eta = np.ascontiguousarray(eta).reshape(*points.shape[:-1], self.equations, -1)
        if not self.gaps:
            return eta
        return np.concatenate([eta, eta - points[..., size : size + self.gaps, None]], axis=-2)

    @cached_property
    def _tie(self) -> Array:
        """Every cut's log odds have the same slopes, and an intercept less its gap."""
        gaps = np.kron(np.eye(self.gaps + 1)[:, 1:], np.eye(self.terms, 1))
        return np.hstack([np.tile(np.eye(self.terms), (self.gaps + 1, 1)), -gaps])

    def functionals(self, by_term: Array) -> Array:
        """From weights on each linear predictor's terms, (..., predictors x terms)."""
        return by_term @ self._tie if self.gaps else by_term

    def in_each_equation(self, rows: Array) -> Array:
        """Functionals that weigh the terms by `rows`, equation by equation."""
        return np.pad(np.kron(np.eye(self.equations), rows), [(0, 0), (0, self.gaps)])
