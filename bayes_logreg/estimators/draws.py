"""Draws from a posterior: every quantity is worked out at each of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, islice
from typing import Any

import numpy as np
from scipy import special

from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.estimators.estimate import Estimate, Intervals, Quantities, Scale
from bayes_logreg.numerics.blocks import BLOCK_CELLS, Array, on_all_cores, slices
from bayes_logreg.numerics.quantiles import equal_tailed
from bayes_logreg.numerics.sparsity import sparse_if_cheaper
from bayes_logreg.priors.correlations import mixed
from bayes_logreg.sampling.chains import Chains, diagnose, poor_mixing
from bayes_logreg.sampling.importance import load_arviz, smoothed_weights

HELD_OUT_CELLS = 40_000_000  # observations x classes x draws
MAD_TO_SD = 1.482602218505602


def centre_and_spread(draws: Array, robust: bool) -> tuple[Array, Array]:
    """Mean and SD along the first axis; if `robust`, the median and the scaled MAD."""
    if not robust:
        return draws.mean(axis=0), draws.std(axis=0, ddof=1)
    median = np.median(draws, axis=0)
    return median, MAD_TO_SD * np.median(np.abs(draws - median), axis=0)


def normal_scores(draws: int, grouping: int) -> Array:
    """Evenly spaced Normal scores, in an order unrelated to the chains' or another grouping's.

    The order is that of the multiples of a square root, modulo 1. Square roots of numbers with
    no square factor have no rational relation to each other.
    """
    square_free = (n for n in count(2) if all(n % k**2 for k in range(2, n)))
    ranks = np.argsort(np.arange(draws) * np.sqrt(next(islice(square_free, grouping, None))) % 1)
    return special.ndtri((np.argsort(ranks) + 0.5) / draws)


@dataclass(frozen=True, eq=False)
class Draws(Estimate):
    """Summarised by means, or by medians if the posterior is so heavy-tailed as to have none."""

    chains: Chains
    seed: int
    heavy_tailed: bool = False
    attempts: Sequence[str] = ()  # why earlier runs were set aside
    kind = "draws"
    detail_names = ("seed", "heavy_tailed", "attempts")

    @property
    def draws(self) -> "Draws":
        return self

    @property
    def points(self) -> Array:
        """(draws, parameters), the chains one after another."""
        return self.chains.points.reshape(-1, self.chains.points.shape[-1])

    @cached_property
    def reported(self) -> Array:
        """(chains, draws, ...): the coefficients in the user's units, spreads and correlations."""
        shape, flat = self.basis.shape, self.points
        to_user, hidden = (
            sparse_if_cheaper(self.basis.to_user),
            shape.spreads_and_correlations(flat),
        )
        both = np.empty((len(flat), shape.coefficients + hidden.shape[1]))
        for some in slices(len(flat), 1 + BLOCK_CELLS // shape.coefficients):
            both[some] = np.hstack([flat[some, : shape.coefficients] @ to_user.T, hidden[some]])
        return both.reshape(*self.chains.points.shape[:2], -1)

    def values(self, functionals: Array | None = None) -> Array:
        """(draws, functionals)."""
        if functionals is None:
            return self.reported.reshape(len(self.points), -1)
        used = np.flatnonzero(functionals.any(axis=0))  # among thousands, most often are not
        return self.points[:, used] @ functionals[:, used].T

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        return diagnose(self.reported)

    @property
    def complaints(self) -> list[str]:
        return poor_mixing(self.diagnostics) + self.chains.complaints

    @property
    def centre(self) -> Array:
        return self.points.mean(axis=0)

    @property
    def spread(self) -> Array:
        return np.atleast_2d(np.cov(self.points[:, : self.basis.shape.coefficients], rowvar=False))

    @property
    def width(self) -> int:
        return len(self.points) * (self.basis.family.classes - 1)

    def _by_blocks(self, summary: Callable[[Array], Any], functionals: Array | None) -> Array:
        """Of thousands of parameters, a few at a time, so that their draws are not copied."""
        values = self.values(functionals)
        return np.hstack([summary(values[:, some]) for some in slices(values.shape[1], 128)])

    def moments(self, functionals: Array | None = None) -> tuple[Array, Array]:
        centre, spread = self._by_blocks(
            partial(centre_and_spread, robust=self.heavy_tailed), functionals
        )
        if functionals is None and (k := self._global_scale) is not None:
            centre[k], spread[k] = centre_and_spread(self.values()[:, k], robust=True)
        return centre, spread

    @property
    def _global_scale(self) -> int | None:
        """Where it is reported, if there are local scales. It has no mean or SD."""
        shape = self.basis.shape
        return -1 - len(shape.correlations.pairs) if shape.local_scales else None

    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        lower, upper = self._by_blocks(partial(equal_tailed, level=level), functionals)
        return Intervals(lower, upper, ["equal-tailed"] * len(lower))

    def probability_positive(self, functionals: Array, shifts: Array | float = 0.0) -> Array:
        return (self.values(functionals) + shifts > 0).mean(axis=0)

    def of(
        self, quantities: Quantities, scales: Sequence[Scale], level: float
    ) -> tuple[Array, str]:
        """A ratio or quotient may have no mean, so it gets a median."""
        values, robust = quantities(self.points), np.isin(scales, ["ratio", "quotient"])
        moments = np.array(centre_and_spread(values, robust=False))
        moments[:, robust] = centre_and_spread(values[:, robust], robust=True)
        return np.vstack([moments, equal_tailed(values, level)]).T, "equal-tailed"

    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        """PSIS-LOO (Vehtari, Gelman and Gabry, 2017)."""
        points = self.thinned(
            max(HELD_OUT_CELLS // len(scored) // len(problem.counts), 2000)
        ).points

        def of(block: slice) -> Array:  # so that no rows x draws matrix is built
            part = scored[block]
            log_chances = problem.fitted(points, part.row).log_probabilities()
            own = log_chances[:, part.seen, np.arange(len(part))] * np.minimum(1, part.count)
            weights, pareto_k = smoothed_weights(-own.T)
            chances = np.einsum("is,ski->ik", weights, np.exp(log_chances))
            return np.column_stack([pareto_k, chances, weights @ points])

        load_arviz()
        found = np.vstack(list(on_all_cores(of, slices(len(scored), 64))))
        return (
            found[:, 1 : 1 + len(problem.counts)].T,
            found[:, 1 + len(problem.counts) :],
            found[:, 0],
        )

    def new_group(self, points: Array) -> list[Array]:
        """For each effect, (points, 1): its value in a group that the fit has not seen."""
        shape = self.basis.shape
        _, effects, log_spreads, angles = shape.split(points)
        scores = [normal_scores(len(points), k)[:, None] for k in range(len(effects))]
        standard = mixed(shape.correlations.root(angles), scores)
        return [np.exp(log_spreads[:, [k]]) * values for k, values in enumerate(standard)]

    def log_odds(self, points: Array, rows: Rows) -> Array:
        """A new group gets effects drawn from the groups' distribution."""
        shape = self.basis.shape
        coef, effects, _, _ = shape.split(points)
        # In memory the points run fastest: they are many, and a block of rows is short.
        by_term = coef[:, : shape.equations * shape.terms].reshape(len(points), -1, shape.terms)
        eta = np.moveaxis(rows.design @ by_term.transpose(1, 2, 0), 0, 1)
        eta += rows.offset[:, None, None]
        if any((index < 0).any() for index in rows.groups):
            effects = [
                np.column_stack(pair) for pair in zip(effects, self.new_group(points), strict=True)
            ]
        for effect, values, index in zip(shape.effects, effects, rows.groups, strict=True):
            eta[:, 0] += (values[:, index] * effect.multiplier(rows.design)).T
        if shape.gaps:
            eta = np.concatenate([eta, eta - coef[:, -shape.gaps :].T], axis=1)
        return eta.T

    def chances(self, rows: Rows) -> Array:
        """(draws, classes, rows)."""
        return self.basis.family.probabilities(self.log_odds(self.points, rows))

    def thinned(self, wanted: int) -> "Draws":
        """With about so many draws in all."""
        kept = self.chains.points[:, :: max(len(self.points) // wanted, 1)].copy()
        return replace(self, chains=replace(self.chains, points=kept, stats={}))

    def _predict(self, rows: Rows, level: float | None) -> Array:
        limits = None if level is None else partial(equal_tailed, level=level)
        return self.basis.family.mean_and(limits, self.log_odds(self.points, rows).T)
