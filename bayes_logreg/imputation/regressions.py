"""The regressions of chained equations. Each use draws its parameters afresh, given the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.families.multinomial import Multinomial
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Penalised, minimise

PROPOSALS = 16  # of coefficients, from which one is picked
CANDIDATES = 8  # for a missing number, the present value among them
LEVEL_PRIOR_SD = 2.5  # of a log odds ratio per SD
LEAST_SQUARES = 1e-8  # keeps a residual SD above zero
MOST_SKEW, MOST_KURTOSIS = 1, 6

type Transform = Callable[[Array], Array]


def pick(log_weights: Array, random: np.random.Generator) -> Array:
    """A position along the first axis, with these relative chances (the Gumbel-max trick)."""
    return (log_weights + random.gumbel(size=log_weights.shape)).argmax(axis=0)


@dataclass
class Logistic:
    """A logistic regression with a Normal prior, which keeps it finite under separation."""

    centre: Array
    precision: Array
    mode: Array

    def _penalty(self, point: Array) -> tuple[float, Array]:
        gradient = self.precision @ (point - self.centre)
        return (point - self.centre) @ gradient / 2, gradient

    def draw(self, problem: Problem, random: np.random.Generator) -> Array:
        """Coefficients from Laplace's approximation, resampled by their importance weights."""
        nll = NegativeLogLikelihood(problem)
        objective = Penalised(nll, self._penalty, lambda _: self.precision)
        best = minimise(objective, self.mode, precision=0.3)
        self.mode, z = best.point, random.standard_normal((PROPOSALS, len(best.point)))
        away = (points := best.point + z @ best.root.T) - self.centre
        prior = np.vecdot(away @ self.precision, away) / 2
        return points[pick(np.vecdot(z, z) / 2 - nll.at_each(points) - prior, random)]


def _normalising(seen: Array) -> tuple[Transform, Transform]:
    """To a scale on which the values are nearly Normal, and back.

    That is their own or their logarithm's, by Box and Cox's (1964) likelihood. If that is still
    skewed or has outliers, it is the Normal scores of their ranks.
    """
    logged = seen.min() > 0 and np.log(np.log(seen).std() / seen.std()) < -np.log(seen).mean()
    scores = np.log(seen) if logged else seen
    z = (scores - scores.mean()) / scores.std()
    if abs(np.mean(z**3)) <= MOST_SKEW and np.mean(z**4) <= MOST_KURTOSIS:
        return (np.log, np.exp) if logged else (np.positive, np.positive)
    values, counts = np.unique(seen, return_counts=True)
    scores = special.ndtri((counts.cumsum() - counts / 2) / len(seen))
    return lambda x: np.interp(x, values, scores), lambda z: np.interp(z, scores, values)


class Numbers:
    """A Normal linear regression. On standardised columns the coefficients are Normal(0, 1)."""

    def __init__(self, seen: Array) -> None:
        self._forward, self._back = _normalising(seen)
        scores = self._forward(seen)
        self._mean, self._sd, self._variance = scores.mean(), scores.std(), 1.0

    def features(self, values: Array) -> Array:
        """(rows, 1): the column as a predictor of the others."""
        return (self._forward(values)[:, None] - self._mean) / self._sd

    def candidates(
        self, values: Array, gap: Array, others: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        """(candidates, gaps): the present values and draws from the regression; log weights."""
        target = self.features(values)[:, 0]
        lower = np.linalg.cholesky(others.T @ others / self._variance + np.eye(others.shape[1]))
        half = linalg.solve_triangular(
            lower, target @ others / self._variance, lower=True, check_finite=False
        )
        noisy = half + random.standard_normal(len(half))
        fitted = others @ linalg.solve_triangular(lower.T, noisy, check_finite=False)
        squares = np.sum((target - fitted) ** 2) + LEAST_SQUARES
        self._variance = squares / random.chisquare(len(target))
        noise = random.standard_normal((CANDIDATES - 1, len(gap)))
        drawn = self._mean + self._sd * (fitted[gap] + self._variance**0.5 * noise)
        found = np.vstack([values[gap], self._back(drawn)])
        return found, np.zeros(found.shape)


class Levels:
    """A multinomial regression of a column that keeps to the values seen in it."""

    def __init__(self, seen: Array, template: Problem) -> None:
        self._values, counts = np.unique(seen, return_counts=True)
        self._shares, self._template = counts / len(seen), template
        self._regression: Logistic | None = None

    def features(self, values: Array) -> Array:
        """(rows, levels - 1): centred indicators, with an SD of 1 if two levels are as common."""
        return 2 * ((values[:, None] == self._values[1:]) - self._shares[1:])

    def candidates(
        self, values: Array, gap: Array, others: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        """(levels, gaps): every value, and its log probability."""
        family, terms = Multinomial.of(len(self._values)), others.shape[1]
        if self._regression is None:
            # Any two levels differ alike, so it does not matter which is the first.
            spread = np.kron(family.mixing @ family.mixing.T, LEVEL_PRIOR_SD**2 * np.eye(terms))
            centre = np.outer(family.link(self._shares), np.eye(1, terms)).ravel()
            self._regression = Logistic(centre, np.linalg.inv(spread), centre)
        problem = replace(
            self._template,
            design=others,
            counts=(values == self._values[:, None]).astype(float),
            offset=np.zeros((family.equations, len(values))),
            family=family,
        )
        chances = problem.fitted(self._regression.draw(problem, random), gap).log_probabilities()
        return np.repeat(self._values[:, None], len(gap), axis=1), chances
