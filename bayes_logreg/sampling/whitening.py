"""Coordinates z in which the posterior is close to a standard Normal.

Under fixed priors this is the Laplace approximation: point = mode + axes @ z.

With unknown spreads, everything that they govern follows them, as it does in the Laplace
approximation given those spreads. That removes both the funnel of a centred model and the ridge
of a non-centred one. Let t be a prior precision, and t0 its value at the centre. The inner effects,
those of the largest grouping, have in each group the information H and the mode m; C is their
cross-curvature with the outer variables, along the axes. The axes can follow one more spread, f:

    log spread = spread_centre + spread_width z    and likewise the angles of correlations
    V          = inverse(H + t)                    the inner variance
    e          = (H + t0) m                        the data's evidence for the inner effects
    c          = curvature + t_f followed_curvature - sum of diag(C' V C)
    g          = (t0_f - t_f) followed_gradient - sum of C' (V e - m)
    a          = g / c + z / sqrt(c)
    outer      = centre + axes @ a
    inner      = V (e - C a) + root(V) z

Any further effect is simply stretched with its spread. So are the coefficients with a learned
scale, for the share of its change by which the likelihood flattens, as it does near separation.

The width of an ordered class, which is w0 (1 + u) so far, becomes w0 exp(u), and so stays positive.
A distance u along which only a heavy-tailed prior holds the posterior becomes sinh(u), which makes
the tail light. All this is only a change of variables: a poor approximation costs speed, never
correctness.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bayes_logreg.core.hierarchy import approximate, scaled_by
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.shape import Shape
from bayes_logreg.numerics import small_matrices as small
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import inverse_root
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.numerics.small_matrices import Small
from bayes_logreg.priors.correlations import Correlations
from bayes_logreg.sampling.fields import Indices, Matrix, Vector

TAIL_START = 1.5  # SDs at the mode
FLATTENING = 0.3, 0.7  # variances of the log odds, from none of it to all
PINNING = 4, 20  # directions that the rows see, likewise: a few need no stretching


class Whitening(NamedTuple):
    """Inner and outer are as in `core.hierarchy`. Curvatures are along the axes."""

    centre: Vector  # (outer,)
    axes: Matrix  # (outer, outer less the locally scaled)
    spread_centre: Vector = np.empty(0)  # the log spreads, then the angles
    spread_width: Vector = np.empty(0)
    curvature: Vector = np.empty(0)  # (outer,), less the followed spread's prior
    followed_curvature: Vector = np.empty(0)  # (outer,) that prior's, at a spread of 1
    followed_gradient: Vector = np.empty(0)  # (outer,) and its gradient
    stretched: Matrix = np.empty((0, 0))  # (spreads, outer): the power of each spread
    anchor: Vector = np.empty(0)  # (outer,) which stretching leaves where it is
    flattening: Vector = np.zeros(1)  # the share of the learned scale's change that stretches
    inner_centre: Matrix = np.empty((0, 0))  # (effects, groups)
    evidence: Matrix = np.empty((0, 0))
    inner_information: Matrix = np.empty((0, 0))  # (effects x effects, groups)
    cross: Matrix = np.empty((0, 0))  # (effects x groups, outer)
    cross_products: Matrix = np.empty((0, 0))  # (effects x effects x groups, outer)
    to_widths: Matrix = np.empty((0, 0))  # (classes' widths, outer): gives their u
    width_axes: Matrix = np.empty((0, 0))  # what a unit of each u adds
    to_tails: Matrix = np.empty((0, 0))  # these two likewise, for heavy tails
    tail_axes: Matrix = np.empty((0, 0))
    local_axes: Matrix = np.empty((0, 0))  # (outer, locally scaled); see `local_scales.py`
    local_information: Vector = np.empty(0)
    local_index: Indices = np.empty((0, 0), dtype=int)
    local_centre: Vector = np.empty(0)  # the log global scale, then the log local ones
    local_parameters: Vector = np.empty(0)

    @property
    def dimension(self) -> int:
        scales = len(self.spread_centre) + len(self.local_centre)
        outer = self.axes.shape[1] + self.local_axes.shape[1]
        return outer + self.inner_centre.size + scales


class Form(NamedTuple):
    """What the map's formulas depend on."""

    effects: int
    inner: int  # how many of them are the largest grouping's
    spreads: int  # less the one that goes with local scales
    correlations: Correlations
    ordered: bool
    heavy_tails: bool

    @classmethod
    def of(cls, problem: Problem) -> "Form":
        shape, spreads = (
            problem.shape,
            len(problem.priors.spreads) - bool(problem.shape.local_scales),
        )
        return cls(
            len(shape.effects),
            shape.inner,
            spreads,
            shape.correlations,
            shape.gaps > 0,
            not problem.priors.gaussian,
        )

    @property
    def followed(self) -> int | None:
        """The one outer spread that the axes can follow: the learned scale, else an effect's."""
        if self.spreads > self.effects:
            return self.spreads - 1
        return self.effects - self.inner - 1 if self.effects > self.inner else None


def with_positive_widths(whitening: Whitening, shape: Shape) -> Whitening:
    """The same coordinates, bent so that the cuts of ordered classes stay in order."""
    gaps = np.eye(shape.gaps, len(whitening.centre), k=shape.coefficients - shape.gaps)
    differences = np.diff(gaps, axis=0, prepend=0)
    widths = (differences @ whitening.centre)[:, None]
    axes = gaps[::-1].cumsum(axis=0)[::-1] * widths
    return whitening._replace(to_widths=differences / widths, width_axes=axes)


def with_light_tails(w: Whitening, problem: Problem, loose: Array) -> Whitening:
    """The same coordinates, bent along the (coefficients, k) directions that are `loose`."""
    jacobian, padding = problem.priors.jacobian, [(0, 0), (0, len(w.centre) - len(loose))]
    pivots = linalg.qr((jacobian @ loose).T, mode="r", pivoting=True)[1] if loose.size else []
    own = jacobian[pivots[: loose.shape[1]]]  # each direction gets a standard variable to itself
    axes, own = np.pad(np.linalg.solve((own @ loose).T, loose.T), padding), np.pad(own, padding)
    units = TAIL_START * np.linalg.norm(own @ w.axes, axis=1, keepdims=True)
    return w._replace(to_tails=own / units, tail_axes=axes * units)


def _flattening(problem: Problem, axes: Array) -> float:
    """The likelihood is no longer a bell where the rows' log odds are uncertain by about 1."""
    moves = problem.shape.log_odds(axes.T, problem.design[spread_out_rows(problem.rows, 1000)])
    share = np.interp(np.sum(moves**2) / moves[0].size, FLATTENING, (0, 1))
    seen = min(problem.shape.coefficients, moves[0].size)
    return float(share * np.interp(seen, PINNING, (0, 1)))


def holding(root: Array, held: Array) -> Array:
    """Axes as white as `root`'s, along which some functionals of the coefficients stay fixed."""
    if not len(held):
        return root
    return root @ np.linalg.qr((held @ root[: held.shape[1]]).T, mode="complete")[0][:, len(held) :]


def following_spreads(problem: Problem, held: Array) -> Whitening:
    """The coordinates for a problem with unknown spreads."""
    at, form = approximate(problem), Form.of(problem)
    root = holding(inverse_root(at.marginal_curvature), held)
    outer, followed = len(at.outer), form.followed
    members = np.zeros((1, outer)) if followed is None else scaled_by(problem, followed, outer)

    # Turn the axes so that the curvature stays diagonal as the spreads change.
    by_followed, by_inner = members @ root, at.response.reshape(-1, outer) @ root
    change = by_followed.T @ by_followed
    tie_break = 1e-6 * np.trace(change) / (np.sum(by_inner**2) or 1) or 1
    axes = root @ np.linalg.eigh(change + tie_break * by_inner.T @ by_inner)[1]

    followed_curvature = ((members @ axes) ** 2).sum(axis=0)
    curvature = ((at.outer_curvature @ axes) * axes).sum(axis=0)
    if followed is not None:
        prior_part = followed_curvature * np.exp(-2 * at.log_spreads[followed])
        curvature = np.maximum(curvature - prior_part, 0)
    stretched = np.zeros((form.spreads, outer))
    for k in set(range(form.effects - form.inner)) - {followed}:
        stretched[k] = scaled_by(problem, k, outer).sum(axis=0)
    learned = form.spreads > form.effects and not len(held)
    share = _flattening(problem, axes) if learned else 0.0
    stretched[-1:, : problem.shape.coefficients] += share
    sizes = np.array([block.parts for block in problem.priors.scaled_blocks])
    cross, angles = at.cross.swapaxes(0, 1) @ axes, np.zeros(len(form.correlations.pairs))
    return Whitening(
        at.outer,
        axes,
        spread_centre=np.append(at.log_spreads, angles),
        spread_width=np.append(1 / np.sqrt(2 + sizes / 2), 1 + angles),
        curvature=curvature,
        followed_curvature=followed_curvature,
        followed_gradient=(members @ at.outer) @ members @ axes,
        stretched=stretched,
        anchor=np.zeros(outer),
        flattening=np.array([share]),
        inner_centre=at.inner.T,
        evidence=np.matvec(at.inner_precision, at.inner).T,
        inner_information=at.inner_information.reshape(-1, len(cross) ** 2).T,
        cross=np.concatenate(cross),
        cross_products=np.concatenate([a * b for a in cross for b in cross]),
    )


def _inner_root(w: Whitening, form: Form, hidden: Any, xp: ModuleType) -> Small:
    """A root of V: V[a][b] is the dot product of its a-th and b-th members."""
    first, size = form.effects - form.inner, form.inner
    root = form.correlations.root(hidden[..., form.spreads :], xp)
    prior = [
        [x * xp.exp(hidden[..., a, None]) for x in root[a][first:]]
        for a in range(first, form.effects)
    ]
    t = small.gram(small.inverse_columns(prior))
    precision = [
        [w.inner_information[a * size + b] + t[a][b] for b in range(a + 1)] for a in range(size)
    ]
    return small.inverse_columns(small.cholesky(precision, xp))


def _given_spreads(z: Any, w: Whitening, form: Form, xp: ModuleType) -> tuple[list[Any], Any]:
    outer, groups, count = (
        w.axes.shape[1],
        w.inner_centre.shape[1],
        form.spreads + len(form.correlations.pairs),
    )
    hidden = w.spread_centre + w.spread_width * z[..., -count:]
    curvature, gradient = w.curvature, 0.0
    if (k := form.followed) is not None:
        change = hidden[..., k, None] - w.spread_centre[k]
        precision = xp.exp(-2 * (w.spread_centre[k] + (1 - w.flattening[0]) * change))
        curvature = curvature + precision * w.followed_curvature
        gradient = (xp.exp(-2 * w.spread_centre[k]) - precision) * w.followed_gradient

    def joined(parts: list[Any]) -> Any:
        return xp.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]

    def by_effect(values: Any) -> list[Any]:
        return [values[..., a * groups : (a + 1) * groups] for a in range(form.inner)]

    if form.inner:
        variance = small.gram(root := _inner_root(w, form, hidden, xp))
        evidence = [w.evidence[a] for a in range(form.inner)]
        moves = [small.dot(row, evidence) - w.inner_centre[a] for a, row in enumerate(variance)]
        curvature = curvature - joined([v for row in variance for v in row]) @ w.cross_products
        gradient = gradient - joined(moves) @ w.cross

    along_axes = gradient / curvature + z[..., :outer] / xp.sqrt(curvature)
    parts, log_jacobian = [w.centre + along_axes @ w.axes.T], -xp.log(curvature).sum(axis=-1) / 2
    if form.spreads - form.inner > 1 or form.spreads > form.effects:
        log_stretch = (hidden - w.spread_centre)[..., : form.spreads] @ w.stretched
        parts[0] = w.anchor + (parts[0] - w.anchor) * xp.exp(log_stretch)
        log_jacobian = log_jacobian + log_stretch.sum(axis=-1)
    if form.inner:
        left = [
            e - pull for e, pull in zip(evidence, by_effect(along_axes @ w.cross.T), strict=True)
        ]
        for a in range(form.inner):
            parts.append(
                small.dot(variance[a], left) + small.dot(root[a], by_effect(z[..., outer:]))
            )
            log_jacobian = log_jacobian + xp.log(root[a][a]).sum(axis=-1)
    return [*parts, hidden], log_jacobian


def unwhiten(z: Any, w: Whitening, form: Form, xp: ModuleType = np) -> tuple[Any, Any]:
    """Points from whitened coordinates (..., dimension), and the log Jacobian up to a constant.

    `xp` is NumPy or `pytensor.tensor`: the sampler's gradient and the draws use this one map.
    """
    parts, log_jacobian = (
        _given_spreads(z, w, form, xp) if form.spreads else ([w.centre + z @ w.axes.T], 0.0)
    )
    if form.heavy_tails:
        u = (parts[0] - w.centre) @ w.to_tails.T
        parts[0] = parts[0] + (xp.sinh(u) - u) @ w.tail_axes
        log_jacobian = log_jacobian + xp.log(xp.cosh(u)).sum(axis=-1)
    if form.ordered:
        u = (parts[0] - w.centre) @ w.to_widths.T
        parts[0] = parts[0] + (xp.expm1(u) - u) @ w.width_axes
        log_jacobian = log_jacobian + u.sum(axis=-1)
    return xp.concatenate(parts, axis=-1) if form.spreads else parts[0], log_jacobian
