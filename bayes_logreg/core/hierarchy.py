"""A Laplace approximation for models whose prior spreads are themselves unknown.

The joint mode of such a model is useless: it runs to a spread of zero. So this alternates
Newton steps on everything else with MacKay's (1992) update of the spreads, which climbs
their approximate marginal posterior.

The largest grouping is called inner. Its block of the Hessian is diagonal and is never built
as a matrix. The coefficients and any smaller groupings are outer.
"""

from dataclasses import dataclass, replace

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
    inner: Array
    log_spreads: Array
    outer_curvature: Array  # (outer, outer), priors included
    cross: Array  # (inner, outer)
    inner_information: Array  # (inner,), from the likelihood alone
    inner_precision: Array  # (inner,), prior included

    @property
    def marginal_curvature(self) -> Array:
        """The outer curvature once the inner intercepts are integrated out."""
        return self.outer_curvature - (self.cross.T / self.inner_precision) @ self.cross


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
        none = np.empty(0)
        return Laplace(
            coef, none, log_spreads, curvature, np.empty((0, len(coef))), none, none
        ), gradient

    fitted = problem.fitted(point)
    rows = np.arange(problem.rows)
    membership = sparse.vstack(
        [
            sparse.csr_array((np.ones(problem.rows), (g.index, rows)), (g.size, problem.rows))
            for g in problem.groups
        ],
        format="csr",
    )
    precision = np.repeat(np.exp(-2 * log_spreads[: len(problem.groups)]), shape.group_sizes)
    slope = membership @ fitted.residuals(problem.counts, problem.trials)[0] + precision * effects
    weighted = (membership * fitted.weights(problem.trials)).tocsr()
    small = len(effects) - shape.group_sizes[-1]
    cross = np.hstack([weighted @ problem.design, (weighted @ membership[:small].T).toarray()])
    curvature = np.vstack([np.hstack([curvature, cross[:small, : len(coef)].T]), cross[:small]])
    curvature[len(coef) :, len(coef) :] += np.diag(precision[:small])
    information = weighted[small:].sum(axis=1)
    outer, inner = np.split(point, [len(coef) + small])
    laplace = Laplace(
        outer,
        inner,
        log_spreads,
        curvature,
        cross[small:],
        information,
        information + precision[small:],
    )
    return laplace, np.concatenate([gradient, slope])


def _newton_step(problem: Problem, at: Laplace, gradient: Array, root: Array) -> Array:
    """The next point: a Newton step, shortened if that is better."""
    outer_slope, inner_slope = np.split(gradient, [len(at.outer)])
    outer = -root @ ((outer_slope - (inner_slope / at.inner_precision) @ at.cross) @ root)
    inner = -(inner_slope + at.cross @ outer) / at.inner_precision
    lengths = np.array([1, 0.5, 0.2, 0.05, 0.005])[:, None]
    points = np.concatenate([at.outer, at.inner]) + lengths * np.concatenate([outer, inner])
    full = np.hstack([points, np.tile(at.log_spreads, (len(points), 1))])
    return points[
        np.argmin(NegativeLogLikelihood(problem).at_each(full) - problem.priors.log_density(full))
    ]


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
        if k == len(problem.groups) - 1:
            shared = ((at.cross @ root) ** 2).sum(axis=1) / at.inner_precision**2
            members, variances = inner, 1 / at.inner_precision + shared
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
