"""What a kind of outcome must say about itself. Nothing else knows a link function.

A row has a linear predictor, eta, for each class but the first. Arrays of eta are
(..., predictors, rows), and arrays of counts or probabilities are (..., classes, rows).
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
# Weights on each predictor's terms whose sum must not fall, and a function from the ones that
# rise for ever to (classes, rows) marks on the probabilities that then go to zero.
type Inequalities = tuple[Array, Callable[[Array], Array]]

RULED_OUT = 1e5  # log odds large enough to leave a class no probability at all


class Fitted(Protocol):
    """The likelihood of some rows at given linear predictors."""

    def loss(self, counts: Array, trials: Array) -> Array:
        """(...): the negative log-likelihood of all the rows, without `log_constant`."""

    def residuals(self, counts: Array, trials: Array) -> Array:
        """(..., equations, rows): the loss's derivative in eta."""

    def information(self, design: Array, counts: Array, trials: Array) -> Array:
        """(..., coefficients, coefficients): the loss's Hessian."""

    def shift_curvature(self, counts: Array, trials: Array) -> tuple[Array, Array]:
        """For group effects: each row's second derivative along a shift of all its predictors,
        and (rows, gaps) the mixed one with the gaps."""

    def weights(self, trials: Array) -> Array:
        """(..., rows): for Firth's method, the second derivative in a single predictor."""

    def skew(self) -> Array:
        """(..., rows): and the derivative of its logarithm."""

    def probabilities(self) -> Array: ...

    def log_probabilities(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """A kind of outcome. A row counts how often each class was seen; class 0 is the baseline."""

    classes: int = 2
    sets: Array | None = None  # for rows that are not independent: the set that each is in
    names: ClassVar[tuple[str, ...]]  # what users call it; the first is the one that is saved
    title: ClassVar[str]  # of the regression, in a methods paragraph
    has_event: ClassVar[bool]  # whether results speak of one class, the event, or of each
    ordered: ClassVar[bool] = False  # whether the classes have an order
    by_row: ClassVar[bool] = True  # whether rows are independent, each with a risk of its own
    pymc_loops: ClassVar[bool] = False  # if its PyMC term has a scan, samplers use `at` instead

    @classmethod
    def of(cls, classes: int) -> "Family":
        """The likelihood for an outcome with so many classes."""
        return cls(classes)

    def for_rows(self, rows: Array, counts: Array) -> "Family":
        """The likelihood for some of the rows, which have these counts."""
        return self

    @property
    def equations(self) -> int:
        """How many sets of slopes there are. Offsets and groups need exactly one."""
        return self.classes - 1

    @property
    def gaps(self) -> int:
        """How many more predictors there are, which differ from the first only in intercept."""
        return self.classes - 1 - self.equations

    @property
    def cost(self) -> int:
        """The work of scoring a row, if that of a binary one is 1."""
        return self.classes - 1

    @classmethod
    def terms(cls, classes: list[str], columns: list[str]) -> list[tuple[str, int]]:
        """Each reported coefficient's name and design column."""
        prefixes = [""] if cls.has_event else [f"{label}: " for label in classes[1:]]
        return [(prefix + name, j) for prefix in prefixes for j, name in enumerate(columns)]

    def to_user(self, by_column: Array) -> Array:
        """Those coefficients from working ones, given that map for one equation's terms."""
        return np.kron(np.eye(self.equations), by_column) if self.equations > 1 else by_column

    def identifying(self, design: Array) -> Array:
        """The part of the design that the likelihood depends on."""
        return design

    def with_a_mode(self, counts: Array) -> Array:
        """The counts themselves or, if they put the mode on a boundary, nearly the same ones."""
        return counts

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

    def pymc_data(self, counts: Array) -> tuple[Array, Array]:
        """A matrix of numbers and one of integers, in which the next method gets the outcomes."""
        return counts, np.zeros((1, 1), dtype=int)

    @staticmethod
    @abstractmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        """Minus the loss, in PyTensor. eta is (equations, rows), or (rows,) for one equation."""

    @abstractmethod
    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        """Add the observed "outcome" to the open PyMC model. eta has all the predictors."""

    def observed(self, counts: Array) -> tuple[tuple[str, ...], Array]:
        """The last dimensions of that variable, and counts as it holds them."""
        return ("row", "class"), counts.mT

    def probabilities(self, eta: Array) -> Array:
        return self.at(eta).probabilities()

    def mean_and(self, limits: Callable[[Array], Array] | None, eta: Array) -> Array:
        """As `plug_in`, from eta at many draws, (rows, equations, draws), and their `limits`."""
        chances = self.probabilities(eta)
        mean = chances.mean(axis=-1).T[None]
        return np.concatenate([mean, limits(chances.T)]) if limits else mean

    def log_likelihoods(self, fitted: Fitted, counts: Array) -> Array:
        """(..., units): of each part of the data that is independent of the others."""
        return self.log_constant(counts) + (counts * fitted.log_probabilities()).sum(axis=-2)

    def log_constant(self, counts: Array) -> Array:
        """What the loss leaves out of each row's log-likelihood: its number of orderings."""
        return special.gammaln(counts.sum(axis=0) + 1) - special.gammaln(counts + 1).sum(axis=0)

    def simulate(self, eta: Array, trials: Array, random: np.random.Generator) -> Array:
        """Counts drawn from the model."""
        chances = np.moveaxis(self.probabilities(eta), -2, -1)
        return np.moveaxis(random.multinomial(np.ceil(trials).astype(int), chances), -1, -2)

    def inequalities(self, design: Array, counts: Array) -> Inequalities:
        """What it takes to fit no row worse: each class seen must not lose to any rival."""
        each = np.eye(self.classes)
        seen, rival, row = np.nonzero((counts > 0)[:, None] & (each == 0)[..., None])
        faces = (each[seen] - each[rival])[:, 1:, None] * design[row][:, None, :]

        def ruled_out(strict: Array) -> Array:
            marks = np.zeros(counts.shape, dtype=bool)
            marks[rival[strict], row[strict]] = True
            return marks

        return faces.reshape(len(row), -1), ruled_out

    def ruling_out(self, ruled_out: Array) -> Array:
        """An offset so large that the classes marked in (classes, rows) have no probability."""
        return RULED_OUT * (ruled_out[0].astype(float) - ruled_out[1:])
