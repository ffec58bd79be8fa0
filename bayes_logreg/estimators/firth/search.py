"""Look for the other valleys of Firth's objective.

The objective is not convex. A row far from the others can either be fitted perfectly or be
held near p = 1/2, where it adds much information, and each choice of rows to hold is a local
optimum. On small data a NumPy call costs more than its arithmetic, so many starts descend at once.
"""

from collections.abc import Sequence

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import null_point
from bayes_logreg.estimators.firth.objective import FirthObjective, variances
from bayes_logreg.numerics.blocks import Array, map_blocks
from bayes_logreg.numerics.optimise import inverse_root, minimise

LOOSE_ROW = 2.0  # a row whose log odds have more variance than this may make another optimum
SEARCH_WORK = 2e7  # rows x terms^2 x starts
STEEPER = (2.5, 6, 15, 40)  # starts at these multiples of the slopes
TOWARD_MLE = (1, 0.3, 3)  # and at these shares of the way to the MLE
MOST_OF_A_KIND = 24  # starts; there are four kinds
SCATTER = (1, 0.5)  # the mean and SD of the log of a random start's distance, in standard errors
RELEASE = 2  # standard errors of the other rows' fit by which a row is let go
NOT_HELD = 0.3  # a row with less leverage than this is a candidate for being held
MOST_STEPS = 40
SHORT_STEP = 0.6  # of a Newton step; the information understates the curvature by up to half
GROWTH, SHRINKAGE = 3, 0.3  # bounds on how a step length changes after a step that went down
ROOM = 4  # a step moves no row's log odds by more than their own size and this
SMALL_FALL = 1e-3  # in the objective: a descent that expects less is over
SAME_VALLEY = 0.05  # squared standard errors


def _within(root: Array, held: Array | None) -> Array:
    """Roots of the covariance given `held . coef`, so that moves along them keep it as it is."""
    if held is None:
        return root
    along = held @ root
    along /= np.linalg.norm(along, axis=-1, keepdims=True)
    return root - (root @ along[..., None]) * along[..., None, :]


def _row_starts(problem: Problem, point: Array, root: Array, loose: Array, count: int) -> Array:
    """Starts that let go of the rows held most, and that hold those nearest to being held."""
    eta, whitened = problem.linear_predictor(point), problem.design[loose] @ root
    weights, variance = (
        problem.family.at(eta).weights(problem.trials),
        np.vecdot(whitened, whitened),
    )
    moves, leverage = whitened @ root.T, weights[loose] * variance

    # A row is let go as far as the other rows allow, which for an outlier is very far.
    freed = np.argsort(-leverage)[: min(count, len(point))]
    resistance = (moves[freed] @ problem.design.T) ** 2 * weights
    resistance[np.arange(len(freed)), loose[freed]] = 0
    outward = np.sign(problem.counts[1] - problem.counts[0])[loose[freed]]
    releases = moves[freed] * (RELEASE * outward / np.sqrt(resistance.sum(axis=1)))[:, None]

    free = np.flatnonzero(leverage < NOT_HELD)
    taken = free[np.argsort(eta[0, loose[free]] ** 2 / variance[free])[:count]]
    holds = -moves[taken] * (eta[0, loose[taken]] / variance[taken])[:, None]
    return point + np.vstack([releases, holds])


def _affordable_starts(problem: Problem, at_limit: bool) -> int:
    terms = problem.shape.terms
    return int(SEARCH_WORK / (problem.rows * terms**2) / (2 * terms if at_limit else 1))


def _starts(
    problem: Problem, point: Array, root: Array, held: Array | None, known: Sequence[Array]
) -> Array:
    """(starts, terms); none if every row's log odds are well pinned down."""
    parts = map_blocks(lambda rows: variances(problem, root, rows), problem.rows, len(point))
    loose = np.flatnonzero(np.concatenate(list(parts)) > LOOSE_ROW)
    if not len(loose):
        return np.empty((0, len(point)))

    count = int(np.clip(_affordable_starts(problem, held is not None) // 4, 1, MOST_OF_A_KIND))
    null, inside = null_point(problem), _within(root, held)
    steeper = null + np.outer([0, *STEEPER[:count]], point - null)
    others = np.vstack([steeper, *known[-count:]])
    if held is None:  # with large counts, the way to the MLE is too narrow to hit by chance
        likelier = minimise(NegativeLogLikelihood(problem), point, rounds=1).point
        others = np.vstack([others, point + np.outer(TOWARD_MLE[:count], likelier - point)])
    else:
        along = root @ (held @ root) / np.sum((held @ root) ** 2)
        others += np.outer((point - others) @ held, along)
    random = np.random.default_rng(0)
    scatter = random.standard_normal((min(2 * count - 2, 6 * len(point)), len(point))) @ inside.T
    scatter *= random.lognormal(*SCATTER, (len(scatter), 1))
    starts = np.vstack([others, point + scatter, _row_starts(problem, point, inside, loose, count)])
    return starts[np.isfinite(starts).all(axis=1)]


def _descend(objective: FirthObjective, points: Array, held: Array | None) -> tuple[Array, Array]:
    """Rough minima and their values, by Newton steps whose lengths each start learns for itself."""
    problem = objective.problem
    values, gradients, roots = objective.at_each(points)
    lengths, active = np.full(len(points), SHORT_STEP), np.arange(len(points))
    for _ in range(MOST_STEPS):
        root = _within(roots[active], held)
        whitened = np.vecmat(gradients[active], root)
        fall = np.vecdot(whitened, whitened)
        if not (going := fall > SMALL_FALL).any():
            break
        active, fall, steps = active[going], fall[going], np.matvec(root, whitened)[going]
        # Where the weights are tiny so is the curvature, and a full step would be wild.
        room = ROOM + np.abs(problem.linear_predictor(points[active])[:, 0])
        length = np.minimum(lengths[active], (room / np.abs(steps @ problem.design.T)).min(axis=1))
        trials = points[active] - length[:, None] * steps
        value, gradient, root = objective.at_each(trials)
        lower = value < values[active]
        secant = fall / np.maximum(fall - np.vecdot(gradient, steps), 1e-9)
        longer = np.where(
            secant > GROWTH,
            np.maximum(GROWTH * length, SHORT_STEP),
            length * np.maximum(secant, SHRINKAGE),
        )
        lengths[active] = np.where(lower, longer, length / 4)
        moved = active[lower]
        points[moved], values[moved] = trials[lower], value[lower]
        gradients[moved], roots[moved] = gradient[lower], root[lower]
        active = active[lower | (length * fall > SMALL_FALL)]
    return points, values


def other_valleys(
    objective: FirthObjective,
    point: Array,
    held: Array | None = None,
    known: Sequence[Array] = (),
    *,
    root: Array | None = None,
) -> list[tuple[float, Array]]:
    """Rough values and places of minima apart from `point`, the lowest first.

    With `held`, they are minima among the points that have the same `held . coef`. `known` are
    more places to start from, and `root` is the `inverse_root` at the point, if it is at hand.
    """
    if held is not None and _affordable_starts(objective.problem, at_limit=True) < 4:
        return []
    root = inverse_root(objective.curvature(point)) if root is None else root
    starts = _starts(objective.problem, point, root, held, known)
    if not len(starts):
        return []
    points, values = _descend(objective, starts, held)
    # Two points are apart if either one's curvature says so: a held outlier shows in one only.
    informations = NegativeLogLikelihood(objective.problem).curvature(points)
    order = np.argsort(values)[: np.isfinite(values).sum()]
    centre, information = point, objective.curvature(point)
    found: list[tuple[float, Array]] = []
    while True:
        gaps = points[order] - centre
        squared = np.vecdot(np.matvec(informations[order] + information, gaps), gaps) / 2
        order = order[squared > SAME_VALLEY]
        if not len(order):
            return found
        centre, information = points[order[0]], informations[order[0]]
        found.append((float(values[order[0]]), centre))
