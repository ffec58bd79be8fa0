"""What every method returns. Whatever is asked of a fit is asked through these methods.

Estimates are in working units and have no names. A "functional" is a row of weights on the
flattened coefficients. Where functionals may be left out, the reported parameters are meant.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.core.separation import Separation
from bayes_logreg.core.shape import Shape
from bayes_logreg.errors import Unavailable
from bayes_logreg.families.family import Family
from bayes_logreg.numerics.blocks import Array, map_blocks
from bayes_logreg.numerics.scaling import Scaling

if TYPE_CHECKING:
    from bayes_logreg.estimators.draws import Draws

type Quantities = Callable[[Array], Array]  # from (points, parameters) to (points, quantities)
# What a quantity is: a risk, a difference or ratio of risks, or a quotient that can be anything.
type Scale = Literal["risk", "difference", "ratio", "quotient"]


@dataclass(frozen=True)
class Intervals:
    """Limits in the user's units, and each one's kind. A limit that was not found is nan."""

    lower: Array
    upper: Array
    kinds: list[str]


class Hypothesis(NamedTuple):
    """That the functionals `tested` are zero, given that `assumed` are. All are independent."""

    assumed: Array
    tested: Array


@dataclass(frozen=True)
class Basis:
    """What an estimate's numbers are coefficients of."""

    family: Family
    shape: Shape
    scaling: Scaling
    problem: Problem | None  # None for a fit that was saved without its rows

    @classmethod
    def of(cls, problem: Problem) -> "Basis":
        return cls(problem.family, problem.shape, problem.scaling, problem)

    @property
    def to_user(self) -> Array:
        return self.family.to_user(self.scaling.to_user)


@dataclass(frozen=True, eq=False)
class Estimate(ABC):
    """An optimum, the limit of an infinite one, or draws."""

    basis: Basis
    kind: ClassVar[str]  # in saved fits
    detail_names: ClassVar[tuple[str, ...]] = ()

    @property
    def details(self) -> dict[str, Any]:
        """The few plain values that are particular to this kind."""
        return {name: getattr(self, name) for name in self.detail_names}

    @property
    @abstractmethod
    def centre(self) -> Array:
        """One point to stand for it."""

    @property
    @abstractmethod
    def spread(self) -> Array:
        """The covariance of the coefficients."""

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers it takes to predict one row."""

    @abstractmethod
    def moments(self, functionals: Array | None = None) -> tuple[Array, Array]:
        """Estimates and standard errors."""

    @abstractmethod
    def intervals(self, level: float, functionals: Array | None = None) -> Intervals:
        """The method's own kind of interval."""

    @abstractmethod
    def of(
        self, quantities: Quantities, scales: Sequence[Scale], level: float
    ) -> tuple[Array, str]:
        """(quantities, 4): estimate, standard error, lower and upper; and the intervals' kind."""

    @abstractmethod
    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        """Without each observation in turn, approximately: (classes, observations) its own
        probabilities, (observations, parameters) the centre, and a Pareto k or else nan."""

    @abstractmethod
    def log_odds(self, points: Array, rows: Rows) -> Array:
        """(points, equations, rows)."""

    @abstractmethod
    def _predict(self, rows: Rows, level: float | None) -> Array: ...

    def predict(self, rows: Rows, level: float | None) -> Array:
        """(3, classes, rows): probability, lower limit and upper limit. With no level, (1, ...)."""
        parts = map_blocks(
            lambda part: self._predict(rows[part], level), len(rows.design), self.width
        )
        return np.concatenate(list(parts), axis=-1)

    def loss(self, nll: NegativeLogLikelihood) -> float:
        """The NLL at the estimate."""
        return float(nll.at_each(self.centre[None])[0])

    def probability_positive(self, functionals: Array, shifts: Array | float = 0.0) -> Array:
        raise Unavailable(
            "Only a method with a prior gives an effect a probability; use the posterior."
        )

    def test(self, hypotheses: Sequence[Hypothesis]) -> list[tuple[float, str]] | None:
        """Each one's chi-square statistic and the kind of test; None if the method has no tests."""
        return None

    @property
    def diagnostics(self) -> dict[str, Array]:
        """More columns for the summary."""
        return {}

    @property
    def complaints(self) -> list[str]:
        """Reasons not to rely on it."""
        return []

    @property
    def infinite(self) -> Separation | None:
        """The separation that makes it infinite, if it is."""
        return None

    @property
    def draws(self) -> "Draws | None":
        """Itself, if it consists of draws."""
        return None

    def without_rows(self) -> Self:
        return replace(self, basis=replace(self.basis, problem=None))

    def require_finite(self, what: str) -> None:
        if self.infinite:
            raise Unavailable(
                f"The MLE is infinite, so it gives no {what}; use Firth, MAP or the posterior."
            )


def not_converged(method: str) -> Unavailable:
    """The error for a search that found no optimum, although one exists."""
    return Unavailable(
        f"The search for the {method} estimate did not converge; look for extreme values or "
        "nearly collinear columns."
    )


def refuse_groups(shape: Shape) -> None:
    """Point estimates cannot serve a model with group intercepts."""
    if shape.group_sizes:
        raise Unavailable(
            "Group effects must be averaged over, and optimising them would shrink their "
            "spread to zero; use the posterior."
        )
