"""The NLL under Jeffreys' penalty, which Firth's method minimises.

objective = NLL - log det(I) / 2,    I = X' W X,  W = diag(n p (1 - p))
gradient  = X' (n p - y - h (1/2 - p)),    h = diag(W X inv(I) X')
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from bayes_logreg.core.likelihood import NegativeLogLikelihood, matrix_width
from bayes_logreg.core.problem import Problem
from bayes_logreg.families.conditional import WithinSets
from bayes_logreg.numerics.blocks import Array, sum_blocks
from bayes_logreg.numerics.optimise import (
    Objective,
    Penalised,
    inverse_root,
    inverse_roots,
    log_determinant,
    one_by_one,
)

MANY_TERMS = 20
HAT_WORK = 2e10  # rows^2 x terms
STACKED_WORK = 2e5  # rows x terms^2, up to which many points are taken together
LOG_ODDS_STEP = 3e-3  # the most that a numerical derivative moves any row


def variances(problem: Problem, root: Array, rows: slice = slice(None)) -> Array:
    """x inv(I) x' for each row: the variance of its fitted log odds."""
    if sparse.issparse(x := problem.matrix(rows)):
        each = [np.vecdot(half := x @ one, half) for one in root.reshape(-1, *root.shape[-2:])]
        return np.reshape(each, (*root.shape[:-2], -1))
    whitened = root.mT @ x.T
    return np.einsum("...ji,...ji->...i", whitened, whitened)


def inflation(information: Array, root: Array) -> Array:
    """The largest factor by which collinearity inflates a coefficient's variance."""
    return (np.vecdot(root, root) * information.diagonal(axis1=-2, axis2=-1)).max(axis=-1)


def leverages(problem: Problem, point: Array, root: Array) -> Array:
    """Each row's h. They sum to the number of terms."""
    return problem.fitted(point).weights(problem.trials) * variances(problem, root)


def _shifting_leverages(problem: Problem, point: Array, root: Array) -> Array:
    """The curvature that the objective lacks because h moves with the coefficients.

    It is X' S (diag(h) - H * H) S X / 2, where H is the hat matrix and S = diag(1 - 2 p).
    """
    fitted = problem.fitted(point)
    half = problem.matrix(slice(None)) @ root * np.sqrt(fitted.weights(problem.trials))[:, None]
    skewed, half = (x.astype(np.float32) for x in (problem.design * fitted.skew()[:, None], half))

    def on(rows: slice) -> Array:
        squares = np.square(half[rows] @ half.T)
        return skewed[rows].T @ (squares.sum(axis=1)[:, None] * skewed[rows] - squares @ skewed)

    lost = sum_blocks(on, problem.rows, problem.rows // 8 + 1).astype(float)
    return (lost + lost.T) / 4


def surrogates(problem: Problem, point: Array, root: Array) -> tuple[Objective, Objective]:
    """The NLL with h/2 successes and failures added to each row, which has no determinant.

    It has the objective's gradient at the point. With many terms, the second has its curvature too.
    """
    counts = problem.counts + leverages(problem, point, root) / 2
    nll = NegativeLogLikelihood(replace(problem, counts=counts))
    if not MANY_TERMS <= len(point) <= HAT_WORK / problem.rows**2:
        return nll, nll
    lost = _shifting_leverages(problem, point, root)

    def correction(at: Array) -> tuple[float, Array]:
        return (point - at) @ (gradient := lost @ (point - at)) / -2, gradient

    return nll, Penalised(nll, correction, lambda _: -lost)


@dataclass
class FirthObjective:
    """The penalised NLL. The information stands in for its Hessian."""

    problem: Problem
    _last: tuple[bytes, Array] = field(default=(b"", np.empty(0)), repr=False)

    def curvature(self, point: Array) -> Array:
        key, information = self._last
        if key != point.tobytes():
            information = NegativeLogLikelihood(self.problem).curvature(point)
            self._last = point.tobytes(), information
        return information

    def __call__(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._given_roots(point, inverse_root(self.curvature(point)))
        return float(value), gradient

    def at_many(self, points: Array) -> tuple[Array, Array]:
        if self.problem.rows * points.shape[1] ** 2 > STACKED_WORK:
            return one_by_one(lambda point: FirthObjective(self.problem)(point), points, True)
        return self.at_each(points)[:2]

    def at_each(self, points: Array) -> tuple[Array, Array, Array]:
        """The value, the gradient and the `inverse_root` of the information at several points."""
        informations = NegativeLogLikelihood(self.problem).curvature(points)
        roots = inverse_roots(informations)
        values, gradients = self._given_roots(points, roots)
        # A determinant that is mostly rounding error would pass for a valley.
        values[~(inflation(informations, roots) < 1e10)] = np.inf
        return values, gradients, roots

    def _given_roots(self, points: Array, roots: Array) -> tuple[Array, Array]:
        problem = self.problem

        def on(rows: slice) -> Array:
            fitted = problem.fitted(points, rows)
            counts, trials = problem.counts[:, rows], problem.trials[rows]
            leverage = fitted.weights(trials) * variances(problem, roots, rows)
            adjusted = fitted.residuals(counts, trials)[..., 0, :] - leverage * fitted.skew() / 2
            loss = fitted.loss(counts, trials)[..., None]
            return np.concatenate([loss, adjusted @ problem.matrix(rows)], axis=-1)

        both = sum_blocks(on, problem.rows, matrix_width(problem, points))
        return both[..., 0] + log_determinant(roots), both[..., 1:]


@dataclass
class JointFirthObjective:
    """The same penalty for matched sets (Heinze and Puhr, 2010).

    With inv(I) = R R', its gradient is half the sum of the second derivatives of the NLL's gradient
    along R's columns. Where a set has several cases, those are taken numerically.
    """

    problem: Problem

    def curvature(self, point: Array) -> Array:
        return NegativeLogLikelihood(self.problem).curvature(point)

    def at_many(self, points: Array) -> tuple[Array, Array]:
        return one_by_one(self, points, self.problem.design.size > STACKED_WORK / 10)

    def __call__(self, point: Array) -> tuple[float, Array]:
        problem, root = self.problem, inverse_root(self.curvature(point))
        fitted, seen = problem.fitted(point), (problem.counts, problem.trials)
        assert isinstance(fitted, WithinSets)
        if (exact := fitted.log_determinant_gradient(problem.design, root)) is not None:
            gradient = fitted.residuals(*seen)[0] @ problem.design - exact / 2
            return float(fitted.loss(*seen) + log_determinant(root)), gradient
        lengths = LOG_ODDS_STEP / np.abs(problem.family.identifying(problem.design) @ root).max(
            axis=0
        )
        steps = (root * lengths).T
        fitted = problem.fitted(point + np.vstack([0 * point, steps, -steps]))
        gradients = fitted.residuals(problem.counts, problem.trials)[:, 0] @ problem.design
        third = (sum(np.split(gradients[1:], 2)) - 2 * gradients[0]) / lengths[:, None] ** 2
        value = fitted.loss(problem.counts, problem.trials)[0] + log_determinant(root)
        return float(value), gradients[0] - third.sum(axis=0) / 2
