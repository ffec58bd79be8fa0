"""Do ordered classes have the same slopes at every cut? A score test (Peterson and Harrell, 1990).

Each variable is tested for slopes of its own at each cut, and the smallest p is adjusted for
their number. One test of all variables together raises too many false alarms on small data.
"""

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.starting import gentle_fit
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.numerics.blocks import Array, single_threaded_blas
from bayes_logreg.numerics.optimise import minimise, with_ridge
from bayes_logreg.results.hypotheses import hypotheses

LEAST_INFORMATION = 0.8  # on a departure of one unit; with less, chi-square is not safe
MOST_WORK = 2e10  # rows x classes x (terms x classes)^2


def _score_and_information(data: Dataset) -> tuple[Array, Array]:
    """Of a model with its own terms at each cut, at the proportional fit with no prior."""
    problem = data.problem
    objective = with_ridge(NegativeLogLikelihood(problem), 1e-6)  # which keeps it finite
    fitted = problem.fitted(minimise(objective, gentle_fit(problem).point, rounds=10).point)
    expected, information = problem.trials * fitted.probabilities(), np.zeros(())
    for counts, weights in zip(np.eye(len(expected))[..., None], expected, strict=True):
        residuals = fitted.residuals(counts + 0 * expected, np.ones(problem.rows)) * np.sqrt(
            weights
        )
        scores = (residuals[:, None] * problem.design.T).reshape(-1, problem.rows)
        information = information + scores @ scores.T
    return (fitted.residuals(problem.counts, problem.trials) @ problem.design).ravel(), information


@single_threaded_blas
@np.errstate(all="ignore")
def p_values(data: Dataset) -> pd.Series | None:
    """By variable, for those that the data can test. None if the model has no such assumption."""
    problem, shape = data.problem, data.problem.shape
    if not shape.gaps:
        return None
    found: dict[str, float] = {}
    if not problem.groups and problem.rows * shape.terms**2 * (shape.gaps + 2) ** 3 < MOST_WORK:
        score, information = _score_and_information(data)
        shared = shape.functionals(np.eye(len(score)))
        left = (
            np.eye(len(score))
            - shared @ linalg.pinvh(shared.T @ information @ shared) @ shared.T @ information
        )
        for name, hypothesis in hypotheses(data).items():
            if not len(hypothesis.assumed):  # otherwise it is tested within its interaction
                columns = (
                    hypothesis.tested[:, : shape.terms]
                    * problem.scaling.scale
                    / problem.scaling.unit
                )
                departures = left @ np.kron(linalg.helmert(shape.gaps + 1) * np.sqrt(2), columns).T
                sizes, axes = np.linalg.eigh(departures.T @ information @ departures)
                if (safe := sizes > LEAST_INFORMATION).any():
                    statistic = np.sum((score @ departures @ axes[:, safe]) ** 2 / sizes[safe])
                    found[name] = float(special.chdtrc(safe.sum(), statistic))
    return 1 - (1 - pd.Series(found, dtype=float, name="p_value")) ** len(found)
