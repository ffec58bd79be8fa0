"""Coordinates z in which the posterior is close to a standard Normal.

Under fixed priors this is the Laplace approximation: point = mode + axes @ z.

With unknown spreads, everything that they govern follows them, as it does in the Laplace
approximation given those spreads. That removes both the funnel of a centred model and the ridge
of a non-centred one. Let t be a precision, 1 / spread^2, and t0 its value at the centre. The inner
intercepts, those of the largest grouping, have information h and mode m; C is their cross-curvature
with the outer variables, along the axes. The axes can follow one more spread, f:

    log spread = spread_centre + spread_width z
    v          = 1 / (h + t)                       the inner variance
    e          = m (h + t0)                        the data's evidence for the inner intercepts
    c          = curvature + t_f followed_curvature - v @ C^2
    g          = (t0_f - t_f) followed_gradient - (e v - m) @ C
    a          = g / c + z / sqrt(c)
    outer      = centre + axes @ a
    inner      = (e - C @ a) v + z sqrt(v)

Any further grouping is simply stretched with its spread. All this is only a change of variables:
a poor approximation costs speed, never correctness.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bayes_logreg.core.hierarchy import approximate, scaled_by
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.optimise import inverse_root
from bayes_logreg.sampling.fields import Matrix, Vector


class Whitening(NamedTuple):
    """Inner and outer are as in `core.hierarchy`. Curvatures are along the axes."""

    centre: Vector  # (outer,)
    axes: Matrix  # (outer, outer)
    spread_centre: Vector = np.empty(0)  # (spreads,), on the log scale
    spread_width: Vector = np.empty(0)
    curvature: Vector = np.empty(0)  # (outer,), less the followed spread's prior
    followed_curvature: Vector = np.empty(0)  # (outer,) that prior's, at a spread of 1
    followed_gradient: Vector = np.empty(0)  # (outer,) and its gradient
    stretched: Matrix = np.empty((0, 0))  # (spreads, outer): 1 where a plain multiple of the spread
    inner_centre: Vector = np.empty(0)  # (inner,)
    inner_information: Vector = np.empty(0)
    cross: Matrix = np.empty((0, 0))  # (inner, outer)
    cross_squared: Matrix = np.empty((0, 0))

    @property
    def dimension(self) -> int:
        return len(self.centre) + len(self.inner_centre) + len(self.spread_centre)


def _followed(groupings: int, spreads: int) -> int | None:
    """The one outer spread that the axes can follow: the learned scale, else a second grouping."""
    if spreads > groupings:
        return spreads - 1
    return groupings - 2 if groupings > 1 else None


def following_spreads(problem: Problem) -> Whitening:
    """The coordinates for a problem with unknown spreads."""
    at = approximate(problem)
    groupings, spreads, outer = len(problem.groups), len(at.log_spreads), len(at.outer)
    root = inverse_root(at.marginal_curvature)
    followed = _followed(groupings, spreads)
    members = np.zeros((1, outer))
    if followed is not None:
        members = scaled_by(problem, followed, outer)

    # Turn the axes so that the curvature stays diagonal as the spreads change.
    by_followed, by_inner = members @ root, at.cross @ root / at.inner_precision[:, None]
    change = by_followed.T @ by_followed
    tie_break = 1e-6 * np.trace(change) / (np.sum(by_inner**2) or 1) or 1
    axes = root @ np.linalg.eigh(change + tie_break * by_inner.T @ by_inner)[1]

    followed_curvature = ((members @ axes) ** 2).sum(axis=0)
    curvature = ((at.outer_curvature @ axes) * axes).sum(axis=0)
    if followed is not None:
        curvature = np.maximum(
            curvature - followed_curvature * np.exp(-2 * at.log_spreads[followed]), 0
        )
    stretched = np.zeros((spreads, outer))
    for k in set(range(groupings - 1)) - {followed}:
        stretched[k] = scaled_by(problem, k, outer).sum(axis=0)
    sizes = [block.parts for block in problem.priors.scaled_blocks]
    cross = at.cross @ axes
    return Whitening(
        at.outer,
        axes,
        spread_centre=at.log_spreads,
        spread_width=1 / np.sqrt(2 + np.array(sizes) / 2),
        curvature=curvature,
        followed_curvature=followed_curvature,
        followed_gradient=(members @ at.outer) @ members @ axes,
        stretched=stretched,
        inner_centre=at.inner,
        inner_information=at.inner_information,
        cross=cross,
        cross_squared=cross**2,
    )


def unwhiten(
    z: Any, w: Whitening, groupings: int, spreads: int, xp: ModuleType = np
) -> tuple[Any, Any]:
    """Points from whitened coordinates (..., dimension), and the log Jacobian up to a constant.

    `xp` is NumPy or `pytensor.tensor`: the sampler's gradient and the draws use this one map.
    """
    if not spreads:
        return w.centre + z @ w.axes.T, 0.0
    outer = w.centre.shape[0]
    z_outer, z_inner, z_spreads = z[..., :outer], z[..., outer:-spreads], z[..., -spreads:]
    log_spreads = w.spread_centre + w.spread_width * z_spreads
    precision, precision_at_centre = xp.exp(-2 * log_spreads), xp.exp(-2 * w.spread_centre)
    curvature, gradient, log_jacobian = w.curvature, 0.0, 0.0

    if (k := _followed(groupings, spreads)) is not None:
        curvature = curvature + precision[..., k, None] * w.followed_curvature
        gradient = (precision_at_centre[k] - precision[..., k, None]) * w.followed_gradient
    if groupings:
        variance = 1 / (w.inner_information + precision[..., groupings - 1, None])
        evidence = w.inner_centre * (w.inner_information + precision_at_centre[groupings - 1])
        curvature = curvature - variance @ w.cross_squared
        gradient = gradient - (evidence * variance - w.inner_centre) @ w.cross

    along_axes = gradient / curvature + z_outer / xp.sqrt(curvature)
    parts = [w.centre + along_axes @ w.axes.T]
    log_jacobian = -xp.log(curvature).sum(axis=-1) / 2
    if spreads > 2:
        log_stretch = (log_spreads - w.spread_centre) @ w.stretched
        parts[0] = parts[0] * xp.exp(log_stretch)
        log_jacobian = log_jacobian + log_stretch.sum(axis=-1)
    if groupings:
        parts.append((evidence - along_axes @ w.cross.T) * variance + z_inner * xp.sqrt(variance))
        log_jacobian = log_jacobian + xp.log(variance).sum(axis=-1) / 2
    return xp.concatenate([*parts, log_spreads], axis=-1), log_jacobian
