"""Gradient descent as a learner would write it: in the user's units, from zero, at a fixed rate.

    coef <- coef - rate * (p - y) x

It is here to be watched, not trusted. On separated data it never settles.
"""

import numpy as np

from bayes_logreg.core.likelihood import Odds
from bayes_logreg.core.problem import Problem
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.estimate import refuse_groups
from bayes_logreg.numerics.blocks import Array


def descend(problem: Problem, *, rate: float, epochs: int, per_row: bool) -> Array:
    """The coefficients at the end of each epoch, numbered 0 to `epochs`.

    An epoch takes one step for each row in order (stochastic descent), or one step down the
    mean gradient of all rows (full-batch descent).
    """
    refuse_groups(problem.shape)
    if not (0 < rate < np.inf and 0 <= epochs <= 10_000_000):
        raise InputError("Descent needs a positive rate and from 0 to 10 million epochs.")
    design = problem.design * problem.scaling.scale + problem.scaling.centre
    selections = [slice(i, i + 1) for i in range(problem.rows)] if per_row else [slice(None)]
    batches = [
        (design[rows], problem.offset[:, rows], problem.counts[:, rows], problem.trials[rows])
        for rows in selections
    ]
    step = rate if per_row else rate / problem.trials.sum()
    coef = np.zeros((problem.shape.contrasts, problem.shape.terms))
    path = np.empty((epochs + 1, coef.size))
    for epoch in range(epochs + 1):
        for x, offset, counts, trials in batches:
            coef -= step * Odds(coef @ x.T + offset).residuals(counts, trials) @ x
        path[epoch] = coef.ravel()
    return path
