"""A Laplace approximation for models whose prior spreads are themselves unknown.

The joint mode of such a model is useless: it runs to a spread of zero. So this alternates
Newton steps on everything else with MacKay's (1992) update of the spreads, which climbs
their approximate marginal posterior.

The largest grouping is called inner. Its part of the Hessian has one small block for each group,
and is never built as a whole. The coefficients and any smaller groupings are outer. Correlations
are taken as zero.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import null_point
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import inverse_root
from bayes_logreg.priors.prior import Spread


@dataclass(frozen=True)
class Laplace:
    """The mode given the spreads, and the Hessian of the negative log posterior there."""

    outer: Array
    inner: Array  # (groups, effects)
    log_spreads: Array
    outer_curvature: Array  # (outer, outer), priors included
    cross: Array  # (groups, effects, outer)
    inner_information: Array  # (groups, effects, effects), from the likelihood alone
    inner_precision: Array  # the same, prior included

    @cached_property
    def inner_variance(self) -> Array:
        return np.linalg.inv(self.inner_precision)

    @cached_property
    def response(self) -> Array:
        """(groups, effects, outer): how far the inner mode falls as an outer variable rises."""
        return self.inner_variance @ self.cross

    @property
    def marginal_curvature(self) -> Array:
        """The outer curvature once the inner effects are integrated out."""
        return self.outer_curvature - np.tensordot(self.cross, self.response, ((0, 1), (0, 1)))

    @property
    def point(self) -> Array:
        return np.concatenate([self.outer, self.inner.T], axis=None)


def scaled_by(problem: Problem, spread: int, outer: int) -> Array:
    """(members, outer): the map to the outer variables that are Normal(0, this spread)."""
    block, jacobian = problem.priors.scaled_blocks[spread], problem.priors.jacobian
    if spread == len(problem.groups):
        return np.pad(jacobian[block.span], [(0, 0), (0, outer - len(jacobian))])
    return np.eye(block.parts, outer, k=block.start)


def _expand(problem: Problem, point: Array, log_spreads: Array) -> tuple[Laplace, Array]:
    """The second-order expansion of the negative log posterior at a point, with its gradient."""
    shape, likelihood = problem.shape, NegativeLogLikelihood(problem)
    priors = problem.priors.given_scale(np.exp(log_spreads[-1]))
    coef, effects = np.split(point, [shape.coefficients])
    gradient = likelihood(point)[1] + priors.penalty(coef)[1]
    curvature = likelihood.curvature(point) + priors.curvature(coef, convex=True)
    if not problem.groups:
        blocks = np.empty((0, 1, 1))
        cross = np.empty((0, 1, len(coef)))
        return Laplace(coef, blocks[:, 0], log_spreads, curvature, cross, blocks, blocks), gradient

    fitted, rows, ones = problem.fitted(point), np.arange(problem.rows), np.ones(problem.rows)
    membership = [
        sparse.csr_array(
            (ones * g.effect.multiplier(problem.design), (g.index, rows)), (g.size, len(rows))
        )
        for g in problem.groups
    ]
    every, (weights, mixed) = (
        sparse.vstack(membership, format="csr"),
        fitted.shift_curvature(problem.counts, problem.trials),
    )
    precision = np.repeat(np.exp(-2 * log_spreads[: len(problem.groups)]), shape.group_sizes)
    slope = (
        every @ fitted.residuals(problem.counts, problem.trials).sum(axis=0) + precision * effects
    )
    weighted, inner = (every * weights).tocsr(), membership[-shape.inner :]
    small = len(effects) - shape.inner * shape.group_sizes[-1]
    cross = np.hstack(
        [weighted @ problem.design, every @ mixed, (weighted @ every[:small].T).toarray()]
    )
    curvature = np.vstack([np.hstack([curvature, cross[:small, : len(coef)].T]), cross[:small]])
    curvature[len(coef) :, len(coef) :] += np.diag(precision[:small])
    information = np.array([[(a * b) @ weights for a in inner] for b in inner]).T
    laplace = Laplace(
        point[: len(coef) + small],
        effects[small:].reshape(shape.inner, -1).T,
        log_spreads,
        curvature,
        cross[small:].reshape(shape.inner, -1, cross.shape[1]).swapaxes(0, 1),
        information,
        information + np.diag(precision[small :: shape.group_sizes[-1]]),
    )
    return laplace, np.concatenate([gradient, slope])


def _newton_step(problem: Problem, at: Laplace, gradient: Array, root: Array) -> Array:
    """The next point: a Newton step, shortened if that is better."""
    inner_slope = gradient[len(at.outer) :].reshape(at.inner.T.shape).T
    outer = -root @ ((gradient[: len(at.outer)] - np.tensordot(inner_slope, at.response)) @ root)
    inner = -np.matvec(at.inner_variance, inner_slope) - at.response @ outer
    lengths = np.array([1, 0.5, 0.2, 0.05, 0.005, 0])[:, None]
    points = at.point + lengths * np.concatenate([outer, inner.T], axis=None)
    rest = np.pad(at.log_spreads, (0, len(problem.priors.correlations.pairs)))
    full = np.hstack([points, np.tile(rest, (len(points), 1))])
    costs = NegativeLogLikelihood(problem).at_each(full) - problem.priors.log_density(full)
    return points[np.nan_to_num(costs, nan=np.inf).argmin()]


def _best_log_spread(prior: Spread, determined: float, squares: float) -> float:
    """MacKay's update, for members of which `determined` are pinned down by the data."""

    def cost(log_spread: float) -> float:
        spread = np.exp(log_spread)
        log_prior = prior.log_density(spread) + log_spread
        return float(determined * log_spread + squares / spread**2 / 2 - log_prior)

    return optimize.minimize_scalar(cost, bounds=(-12, 8), method="bounded").x


def _updated_spreads(problem: Problem, at: Laplace, root: Array, point: Array) -> Array:
    outer, inner = np.split(point, [len(at.outer)])
    updated = []
    for k, prior in enumerate(problem.priors.spreads):
        if 0 <= (a := k - len(problem.groups) + problem.shape.inner) < problem.shape.inner:
            members = inner.reshape(problem.shape.inner, -1)[a]
            variances = at.inner_variance[:, a, a] + ((at.response[:, a] @ root) ** 2).sum(axis=1)
        else:
            select = scaled_by(problem, k, len(outer))
            members, variances = select @ outer, ((select @ root) ** 2).sum(axis=1)
        determined = np.sum(1 - variances * np.exp(-2 * at.log_spreads[k]))
        updated.append(_best_log_spread(prior, determined, float(members @ members)))
    return np.array(updated)


def approximate(problem: Problem) -> Laplace:
    """Iterate until the point and the log spreads hardly move."""
    point = np.pad(null_point(replace(problem, groups=())), (0, sum(problem.shape.group_sizes)))
    log_spreads = np.array([_best_log_spread(prior, 0, 0) for prior in problem.priors.spreads])
    log_spreads = np.minimum(log_spreads, 1)
    for _ in range(200):
        at, gradient = _expand(problem, point, log_spreads)
        root = inverse_root(at.marginal_curvature)
        moved = _newton_step(problem, at, gradient, root)
        log_spreads = _updated_spreads(problem, at, root, moved)
        distance = np.sqrt(abs(gradient @ (moved - point)))
        if max(distance / 10, np.abs(log_spreads - at.log_spreads).max()) < 0.02:
            break
        point = moved
    return _expand(problem, moved, log_spreads)[0]
