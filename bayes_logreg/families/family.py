"""What a kind of outcome must say about itself. Nothing else knows a link function.

A row has one linear predictor, eta, for each of the family's equations. Arrays of eta are
(..., equations, rows), and arrays of counts or probabilities are (..., classes, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy import special

from bayes_logreg.numerics.blocks import Array

# For a combination of the equations: where it goes in each row under separation. That is
# 0 if it stays finite, +inf, -inf, or nan if it can go either way.
type Limits = Callable[[Array], Array]


class Fitted(Protocol):
    """The likelihood of some rows at given linear predictors."""

    def loss(self, counts: Array, trials: Array) -> Array:
        """(...): the negative log-likelihood of all the rows, without `log_constant`."""

    def residuals(self, counts: Array, trials: Array) -> Array:
        """(..., equations, rows): the loss's derivative in eta."""

    def weights(self, trials: Array, j: int = 0, k: int = 0) -> Array:
        """(..., rows): the size of its second derivative, which is negative if j != k."""

    def skew(self) -> Array:
        """(..., rows): the derivative of log(weights). Only Firth's method asks for it."""

    def probabilities(self) -> Array: ...

    def log_probabilities(self) -> Array: ...


@dataclass(frozen=True)
class Family(ABC):
    """A kind of outcome. A row counts how often each class was seen; class 0 is the baseline."""

    classes: int = 2
    names: ClassVar[tuple[str, ...]]  # what users call it; the first is the one that is saved
    title: ClassVar[str]  # of the regression, in a methods paragraph
    has_event: ClassVar[bool]  # whether results speak of one class, the event, or of each

    @classmethod
    def of(cls, classes: int) -> "Family":
        """The likelihood for an outcome with so many classes."""
        return cls(classes)

    @property
    def equations(self) -> int:
        """How many linear predictors a row has. Offsets, groups and Firth need exactly one."""
        return self.classes - 1

    @property
    def mixing(self) -> Array:
        """A root of the prior correlation between the equations' coefficients."""
        return np.eye(self.equations)

    @abstractmethod
    def at(self, eta: Array) -> Fitted:
        """The likelihood at these linear predictors."""

    @abstractmethod
    def link(self, chances: Array) -> Array:
        """(equations,): the eta that gives the classes these probabilities."""

    @abstractmethod
    def plug_in(self, eta: Array, spread: Array | None, limits: Limits | None) -> Array:
        """(3, classes, rows): probabilities with lower and upper Wald limits.

        `spread` is eta's covariance, (equations, equations, rows), times the squared critical
        value. Without it there are no limits, and the first axis has length 1.
        """

    @staticmethod
    @abstractmethod
    def pymc_log_likelihood(eta: Any, counts: Any, trials: Any) -> Any:
        """Minus the loss, in PyTensor. eta is (equations, rows), or (rows,) for one equation."""

    @abstractmethod
    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        """Add the observed variable "outcome" to the open PyMC model."""

    @abstractmethod
    def observed(self, counts: Array) -> tuple[tuple[str, ...], Array]:
        """The last dimensions of that variable, and counts as it holds them."""

    def probabilities(self, eta: Array) -> Array:
        return self.at(eta).probabilities()

    def mean_and(self, limits: Callable[[Array], Array] | None, eta: Array) -> Array:
        """As `plug_in`, from eta at many draws, (rows, equations, draws), and their `limits`."""
        chances = self.probabilities(eta)
        mean = chances.mean(axis=-1).T[None]
        return np.concatenate([mean, limits(chances.T)]) if limits else mean

    def log_constant(self, counts: Array) -> Array:
        """What the loss leaves out of each row's log-likelihood: its number of orderings."""
        return special.gammaln(counts.sum(axis=0) + 1) - special.gammaln(counts + 1).sum(axis=0)

    def simulate(self, eta: Array, trials: Array, random: np.random.Generator) -> Array:
        """Counts drawn from the model."""
        chances = np.moveaxis(self.probabilities(eta), -2, -1)
        return np.moveaxis(random.multinomial(np.ceil(trials).astype(int), chances), -1, -2)

    def inequalities(self, counts: Array) -> tuple[Array, Array, Array]:
        """What it takes to fit no row worse: each class seen must not lose to any rival.

        Returns the combination of eta that must not fall, the rival, and the row.
        """
        each = np.eye(self.classes)
        seen, rival, row = np.nonzero((counts > 0)[:, None] & (each == 0)[..., None])
        return (each[seen] - each[rival])[:, 1:], rival, row

    def ruling_out(self, ruled_out: Array) -> Array:
        """An offset so large that the classes marked in (classes, rows) have no probability."""
        return 1e5 * (ruled_out[0].astype(float) - ruled_out[1:])
