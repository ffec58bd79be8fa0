"""Gradient descent as a learner would write it: in the user's units, from zero, at a fixed rate.

    coef <- coef - rate * (p - y) x

It is here to be watched, not trusted. On separated data it never settles.
"""

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import InputError, Unavailable, option
from bayes_logreg.estimators.estimate import refuse_groups
from bayes_logreg.numerics.blocks import Array

USUAL_RATE = 0.05
LAST_EPOCHS = 20  # in which a descent is seen to overshoot


def _walk(problem: Problem, design: Array, rate: float, epochs: int, per_row: bool) -> Array:
    selections = [slice(i, i + 1) for i in range(problem.rows)] if per_row else [slice(None)]
    batches = [
        (design[rows], problem.offset[:, rows], problem.counts[:, rows], problem.trials[rows])
        for rows in selections
    ]
    step = rate if per_row else rate / problem.trials.sum()
    coef = np.zeros((problem.shape.equations, problem.shape.terms))
    path = np.empty((epochs + 1, coef.size))
    for epoch in range(epochs + 1):
        for x, offset, counts, trials in batches:
            coef -= step * problem.family.at(coef @ x.T + offset).residuals(counts, trials) @ x
        path[epoch] = coef.ravel()
    return path


def descend(problem: Problem, *, rate: float | None, epochs: int, per_row: bool) -> Array:
    """The coefficients at the end of each epoch, numbered 0 to `epochs`.

    An epoch takes one step for each row in order (stochastic descent), or one step down the
    mean gradient of all rows (full-batch descent). With no `rate` it is 0.05, unless that
    overshoots: then it is one over the greatest curvature, at which an epoch cannot.
    """
    refuse_groups(problem.shape)
    if problem.family.ordered or not problem.family.by_row:
        raise Unavailable("Descent is shown only for binary and multinomial outcomes.")
    if not ((rate is None or 0 < rate < np.inf) and 0 <= epochs <= 10_000_000):
        raise InputError("Descent needs a positive rate and from 0 to 10 million epochs.")
    design = problem.design * problem.scaling.scale + problem.scaling.centre
    squared_size = np.linalg.norm(design * np.sqrt(problem.trials)[:, None], 2) ** 2
    squared_size /= 1 if per_row else problem.trials.sum()  # an epoch's steps by row add up
    safe_rate = (4 if problem.shape.equations == 1 else 2) / squared_size  # as p (1 - p) <= 1/4

    with np.errstate(all="ignore"):
        path = _walk(problem, design, rate or USUAL_RATE, epochs, per_row)
        start, *losses = (
            problem.family.at(coef.reshape(-1, design.shape[1]) @ design.T + problem.offset).loss(
                problem.counts, problem.trials
            )
            for coef in [0 * path[0], *path[-LAST_EPOCHS:]]
        )
        # Steps by row jitter at any rate, so they need only end lower than they began.
        downhill = losses[-1] <= start and (per_row or (np.diff(losses) <= 1e-9 * start).all())
    if downhill or (rate or USUAL_RATE) <= safe_rate:
        return path
    if rate is not None:
        raise InputError(
            f"Descent overshoots at {option('rate', rate)} and does not settle; use "
            f"{safe_rate:.2g} or less, or centre and scale the predictors."
        )
    return _walk(problem, design, safe_rate, epochs, per_row)
