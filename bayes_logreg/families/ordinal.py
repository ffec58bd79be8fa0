"""Ordered classes, by proportional odds (McCullagh, 1980): logit P(Y > k) = x . coef - cut_k.

With eta_k for that, a class lies between two cuts, and

    P(Y = k) = sigmoid(eta_(k-1)) sigmoid(-eta_k) (1 - exp(eta_k - eta_(k-1)))

So the loss is a binary one at each cut, between the two classes that meet there, plus a term in
each class's width. Nothing is lost to cancellation.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from bayes_logreg.families.family import RULED_OUT, Family, Fitted, Inequalities, Limits
from bayes_logreg.families.odds import Odds, gram, sigmoid
from bayes_logreg.numerics.blocks import Array


class _Cuts:
    """The `Fitted` of ordered classes. Cuts out of order give a loss that is not finite."""

    def __init__(self, eta: Array) -> None:
        self._eta = eta

    @cached_property
    def _widths(self) -> Array:
        return self._eta[..., :-1, :] - self._eta[..., 1:, :]

    @cached_property
    def _sides(self) -> tuple[Array, Array]:
        """The probabilities of being below and above each cut."""
        return sigmoid(-self._eta), sigmoid(self._eta)

    def loss(self, counts: Array, trials: Array) -> Array:
        total = np.zeros(self._eta.shape[:-2])
        for k, (below, above) in enumerate(pairwise(counts)):
            near = np.flatnonzero(below + above)  # a row meets only the cuts around its class
            pair = counts[k : k + 2, near]
            total += Odds(self._eta[..., k : k + 1, near]).loss(pair, pair.sum(axis=0))
            if k and len(seen := np.flatnonzero(below)):
                width = self._eta[..., k - 1, seen] - self._eta[..., k, seen]
                total -= np.log(-np.expm1(-width)) @ below[seen]
        return total

    def _squeeze(self, counts: Array) -> Array:
        """How hard each middle class's rows push its cuts apart."""
        return np.where(counts[1:-1] > 0, counts[1:-1] / np.expm1(self._widths), 0)

    def residuals(self, counts: Array, trials: Array) -> Array:
        (below, above), squeeze = self._sides, self._squeeze(counts)
        residuals = counts[:-1] * above - counts[1:] * below
        residuals[..., :-1, :] -= squeeze
        residuals[..., 1:, :] += squeeze
        return residuals

    def shift_curvature(self, counts: Array, trials: Array) -> tuple[Array, Array]:
        weights = (counts[:-1] + counts[1:]) * self._sides[0] * self._sides[1]
        return weights.sum(axis=0), -weights[1:].T

    def information(self, design: Array, counts: Array, trials: Array) -> Array:
        """The observed information, which differs from the expected for this link."""
        (weights, mixed), squeeze = self.shift_curvature(counts, trials), self._squeeze(counts)
        stiffness = np.where(squeeze, squeeze / -np.expm1(-self._widths), 0).sum(axis=1)
        to_widths = np.eye(len(stiffness)) - np.eye(len(stiffness), k=-1)
        own = (to_widths.T * stiffness) @ to_widths - np.diag(mixed.sum(axis=0))
        return np.block([[gram(design, weights), design.T @ mixed], [mixed.T @ design, own]])

    def log_probabilities(self) -> Array:
        result = np.zeros((*self._eta.shape[:-2], self._eta.shape[-2] + 1, self._eta.shape[-1]))
        result[..., 1:, :] += special.log_expit(self._eta)
        result[..., :-1, :] += special.log_expit(-self._eta)
        with np.errstate(all="ignore"):
            result[..., 1:-1, :] += np.log(-np.expm1(-np.maximum(self._widths, 0)))
        return result

    def probabilities(self) -> Array:
        below, above = self._sides
        middle = above[..., :-1, :] * below[..., 1:, :] * -np.expm1(-np.maximum(self._widths, 0))
        return np.concatenate([below[..., :1, :], middle, above[..., -1:, :]], axis=-2)

    def weights(self, trials: Array) -> Array:
        raise NotImplementedError("Firth's method is for two classes.")

    def skew(self) -> Array:
        raise NotImplementedError("Firth's method is for two classes.")


class Ordinal(Family):
    """One class to a row, out of several that have an order."""

    names = ("ordinal",)
    title = "proportional-odds ordinal logistic"
    has_event = False
    ordered = True

    @property
    def equations(self) -> int:
        return 1

    @classmethod
    def terms(cls, classes: list[str], columns: list[str]) -> list[tuple[str, int]]:
        cuts = [(f"cut({below}|{above})", 0) for below, above in pairwise(classes)]
        return cuts + [(name, j) for j, name in enumerate(columns) if j]

    def to_user(self, by_column: Array) -> Array:
        """A cut is its gap less the intercept."""
        cuts = np.hstack([np.tile(-by_column[0], (self.gaps + 1, 1)), np.eye(self.gaps + 1)[:, 1:]])
        return np.vstack([cuts, np.pad(by_column[1:], [(0, 0), (0, self.gaps)])])

    def with_a_mode(self, counts: Array) -> Array:
        """A middle class that was never seen would be given no width."""
        empty = ~counts.any(axis=1)
        empty[[0, -1]] = False
        return counts + empty[:, None] / counts.shape[1] if empty.any() else counts

    def at(self, eta: Array) -> Fitted:
        return _Cuts(eta) if self.gaps else Odds(eta)

    def link(self, chances: Array) -> Array:
        return -special.logit(np.cumsum(chances)[:-1])

    @np.errstate(all="ignore")
    def plug_in(self, eta: Array, spread: Array | None, limits: Limits | None) -> Array:
        """The limits are on each class's log odds against the rest."""
        if limits:
            eta = eta + np.array([limits(cut) for cut in np.eye(len(eta))])
        above = np.pad(sigmoid(eta), [(1, 1), (0, 0)], constant_values=[(1, 0), (0, 0)])
        finite = np.isfinite(eta).all(axis=0)
        chances = np.where(finite, self.probabilities(eta), -np.diff(above, axis=0))
        if spread is None:
            return chances[None]
        sides = np.eye(self.classes, len(eta), k=-1) - np.eye(self.classes, len(eta))
        gradient = (
            sides[..., None] * sigmoid(eta) * sigmoid(-eta) / (chances * (1 - chances))[:, None]
        )
        margin = np.sqrt(np.abs(np.einsum("cjr,jkr,ckr->cr", gradient, spread, gradient)))
        centre = special.logit(chances)
        return np.array([chances, sigmoid(centre - margin), sigmoid(centre + margin)])

    def inequalities(self, design: Array, counts: Array) -> Inequalities:
        """A row must not move toward the cut below its class, nor toward the one above."""
        side, cut, row = np.nonzero(np.array([counts[:-1], counts[1:]]))
        faces = ((2 * side - 1)[:, None] * np.eye(self.classes - 1)[cut])[..., None] * design[row][
            :, None
        ]

        def ruled_out(strict: Array) -> Array:
            marks = np.zeros((2, *counts.shape), dtype=bool)
            marks[side[strict], (cut + 1 - side)[strict], row[strict]] = True
            higher, lower = marks[0].cumsum(axis=0), marks[1, ::-1].cumsum(axis=0)[::-1]
            return higher + lower > 0

        return faces.reshape(len(row), -1), ruled_out

    def ruling_out(self, ruled_out: Array) -> Array:
        none_below, none_above = ruled_out.cumprod(axis=0), ruled_out[::-1].cumprod(axis=0)[::-1]
        return RULED_OUT * (none_below[:-1] - none_above[1:])

    def pymc_data(self, counts: Array) -> tuple[Array, Array]:
        """For each cut that a row meets: the row and the cut, and its count, signed by the side."""
        side, cut, row = np.nonzero(sides := np.array([counts[:-1], counts[1:]]))
        totals = np.zeros(max(len(row), self.gaps))
        totals[: self.gaps] = counts[1:-1].sum(axis=1)
        return np.array([sides[side, cut, row], 2.0 * side - 1, totals]), np.array([row, cut])

    @staticmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        import pytensor.tensor as pt

        cuts = pt.concatenate([pt.zeros(1), gaps])
        margin = counts[1] * (eta[index[0]] - cuts[index[1]])
        sides = -counts[0] * pt.softplus(-margin)
        return sides.sum() + (counts[2, : gaps.shape[0]] * pt.log1mexp(cuts[:-1] - gaps)).sum()

    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        import pymc as pm

        above = pm.math.sigmoid(eta.reshape((self.classes - 1, -1)))
        above = pm.math.concatenate([1 + 0 * above[:1], above, 0 * above[:1]])
        chances = (above[:-1] - above[1:]).T
        pm.Multinomial("outcome", n=trials, p=chances, observed=counts.T, dims=("row", "class"))
