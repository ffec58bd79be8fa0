"""Matched sets, by the exact conditional likelihood (Breslow and Day, 1980).

Given how many cases a set has, its own intercept cancels:

    P(these cases) = exp(sum of their eta) / the same summed over every choice of as many members
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import special

from bayes_logreg.errors import Unavailable
from bayes_logreg.families.family import Family, Fitted, Inequalities, Limits
from bayes_logreg.families.matched_sums import Batch, OneChosen, SeveralChosen, batches, tilted
from bayes_logreg.numerics.blocks import Array

MOST_CELLS = 100_000_000  # in the table of case-control pairs, or of members for PyMC


def _no_absolute_risk() -> NoReturn:
    raise Unavailable(
        "Matched sets give no absolute risk, because the design fixed how many cases each has; "
        "use odds ratios, or predictions within a set."
    )


class WithinSets:
    """The `Fitted` of all the rows of some sets."""

    def __init__(self, eta: Array, family: "Conditional") -> None:
        self._family, self._shape, self._sums = family, eta.shape, []
        for batch in family.batches:
            kind = OneChosen if batch.waves == 1 else SeveralChosen
            self._sums.append((batch, kind(batch.sign * eta[..., 0, batch.members], batch)))

    def by_set(self, counts: Array) -> Array:
        """(..., sets): each one's loss."""
        losses = np.zeros((*self._shape[:-2], self._family.sets.max(initial=-1) + 1))
        for batch, sums in self._sums:
            seen = np.where(batch.sign > 0, *counts[::-1, batch.members]) * (batch.trials > 0)
            losses[..., batch.sets] = sums.log_total - np.vecdot(sums.eta, seen)
        return losses

    def loss(self, counts: Array, trials: Array) -> Array:
        return self.by_set(counts).sum(axis=-1)

    @cached_property
    def _chances(self) -> Array:
        """(..., 1, rows): of being a case. It is certain in a set with only one kind."""
        counts = self._family.counts
        chances = np.zeros(self._shape) + counts[1] / counts.sum(axis=0)
        for batch, sums in self._sums:
            real = batch.trials > 0
            chosen = np.where(batch.sign > 0, sums.chances, 1 - sums.chances)
            chances[..., 0, batch.members[real]] = chosen[..., real]
        return chances

    def residuals(self, counts: Array, trials: Array) -> Array:
        return trials * self._chances - counts[1]

    def information(self, design: Array, counts: Array, trials: Array) -> Array:
        parts = (sums.covariance(design[batch.members]) for batch, sums in self._sums)
        return sum(parts, start=np.zeros((design.shape[1],) * 2))

    def log_determinant_gradient(self, design: Array, root: Array) -> Array | None:
        """Of the information, whose `inverse_root` is given; None unless each set has one case."""
        by_row = np.zeros(len(design))
        for batch, sums in self._sums:
            if not isinstance(sums, OneChosen):
                return None
            real = batch.trials > 0
            by_row[batch.members[real]] = (batch.sign * sums.skewness(design[batch.members], root))[
                real
            ]
        return by_row @ design

    def probabilities(self) -> Array:
        return np.concatenate([1 - self._chances, self._chances], axis=-2)

    def log_probabilities(self) -> Array:
        return np.log(self.probabilities())

    def shift_curvature(self, counts: Array, trials: Array) -> tuple[Array, Array]:
        raise NotImplementedError("A row has no curvature of its own.")

    def weights(self, trials: Array) -> Array:
        raise NotImplementedError("A row has no curvature of its own.")

    def skew(self) -> Array:
        raise NotImplementedError("A row has no curvature of its own.")


@dataclass(frozen=True, eq=False)
class Conditional(Family):
    """Cases and controls in sets. Only each set's totals of `counts` matter."""

    sets: Array = field(default_factory=lambda: np.empty(0, dtype=int))  # each row's
    counts: Array = field(default_factory=lambda: np.empty((2, 0)))
    names = ("conditional",)
    title = "conditional logistic"
    has_event = True
    by_row = False
    pymc_loops = True

    @staticmethod
    def in_sets(sets: Array, counts: Array) -> "Conditional":
        """The likelihood of rows in these sets."""
        one_each = np.minimum(*(np.bincount(sets, each) for each in counts)).max(initial=0) <= 1
        return (_OneEach if one_each else Conditional)(2, sets, counts)

    def for_rows(self, rows: Array, counts: Array) -> Family:
        return self.in_sets(np.unique(self.sets[rows], return_inverse=True)[1], counts)

    @cached_property
    def batches(self) -> list[Batch]:
        return batches(self.sets, self.counts)

    @property
    def cost(self) -> int:
        return max((batch.waves**2 // 2 + 1 for batch in self.batches), default=1)

    def at(self, eta: Array) -> Fitted:
        return WithinSets(eta, self)

    def identifying(self, design: Array) -> Array:
        """Differences within sets."""
        first = np.unique(self.sets, return_index=True)[1]
        return design - design[first[self.sets]]

    def log_likelihoods(self, fitted: Fitted, counts: Array) -> Array:
        assert isinstance(fitted, WithinSets)
        return np.bincount(self.sets, self.log_constant(counts)) - fitted.by_set(counts)

    def simulate(self, eta: Array, trials: Array, random: np.random.Generator) -> Array:
        """Independent outcomes, drawn again until each set has its number of cases."""
        cases = np.zeros(eta.shape) + self.counts[1]
        for batch in self.batches:
            p = special.expit(tilted(batch.sign * eta[..., 0, batch.members], batch))
            n, wanted = (
                np.broadcast_to(batch.trials.astype(int), p.shape),
                np.broadcast_to(batch.chosen, p.shape[:-1]),
            )
            drawn = random.binomial(n, p)
            while (wrong := drawn.sum(axis=-1) != wanted).any():
                drawn[wrong] = random.binomial(n[wrong], p[wrong])
            real = batch.trials > 0
            cases[..., 0, batch.members[real]] = np.where(batch.sign > 0, drawn, n - drawn)[
                ..., real
            ]
        return np.concatenate([trials - cases, cases], axis=-2)

    def inequalities(self, design: Array, counts: Array) -> Inequalities:
        """No case may lose to a control of its own set."""
        controls, cases = (np.flatnonzero(each) for each in counts)
        controls = controls[np.argsort(self.sets[controls], kind="stable")]
        first, last = (
            np.searchsorted(self.sets[controls], self.sets[cases], s) for s in ("left", "right")
        )
        if (last - first).sum() * design.shape[1] > MOST_CELLS:
            raise Unavailable(
                "The sets are too large to decide whether the data are separated; sets this large "
                "can be fitted as a factor."
            )
        case, ends = np.repeat(cases, last - first), np.cumsum(last - first)
        control = controls[np.arange(len(case)) + np.repeat(last - ends, last - first)]

        def ruled_out(strict: Array) -> Array:
            tied = np.isin(np.arange(len(design)), [case[~strict], control[~strict]])
            return (counts == 0) & ~tied

        return design[case] - design[control], ruled_out

    def link(self, chances: Array) -> Array:
        _no_absolute_risk()

    def probabilities(self, eta: Array) -> Array:
        _no_absolute_risk()

    def plug_in(self, eta: Array, spread: Array | None, limits: Limits | None) -> Array:
        _no_absolute_risk()

    def mean_and(self, limits: Callable[[Array], Array] | None, eta: Array) -> Array:
        _no_absolute_risk()

    def observed(self, counts: Array) -> tuple[tuple[str, ...], Array]:
        return ("row",), counts[..., 1, :]

    def pymc_data(self, counts: Array) -> tuple[Array, Array]:
        """(sets, members) with a place for each trial: 1 if it is chosen, 0 if not, -1 for padding;
        then each set's sign. And the members' rows."""
        totals = np.array([np.bincount(self.sets, each) for each in counts]).astype(int)
        sizes, swapped = totals.sum(axis=0), totals[1] > totals[0]
        if len(sizes) * sizes.max() * totals.min(axis=0).max() > MOST_CELLS:
            raise Unavailable("These sets are too large for a PyMC model; use fit().")
        order = np.argsort(self.sets, kind="stable")
        row, is_case = np.divmod(
            np.repeat(np.arange(counts.size), counts.T[order].astype(int).ravel()), 2
        )
        real = np.arange(sizes.max()) < sizes[:, None]
        chosen, members = np.full(real.shape, -1.0), np.zeros(real.shape, dtype=int)
        chosen[real], members[real] = is_case != swapped[self.sets[order[row]]], order[row]
        return np.column_stack([chosen, np.where(swapped, -1, 1)]), members

    @staticmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        """By the recursion of Gail, Lubin and Rubinstein (1981), in logarithms."""
        import pytensor
        import pytensor.tensor as pt

        chosen, never = pt.gt(counts[:, :-1], 0), -1e10
        own = pt.where(counts[:, :-1] < 0, never, counts[:, -1, None] * eta[index])
        number = chosen.sum(axis=1)
        start = pt.zeros((index.shape[0], 1)) + never * pt.gt(pt.arange(number.max() + 1), 0)

        def add_member(member: Any, sums: Any) -> Any:
            return sums[:, 1:].set(pt.logaddexp(sums[:, 1:], sums[:, :-1] + member[:, None]))

        sums = pytensor.scan(add_member, [own.T], [start], return_updates=False)[-1]
        return (own * chosen).sum() - sums[pt.arange(index.shape[0]), number].sum()

    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        import pymc as pm

        numbers, members = map(pm.math.as_tensor, self.pymc_data(counts))
        pm.Potential("outcome", self.pymc_log_likelihood(eta, None, numbers, trials, members))


class _OneEach(Conditional):
    """Sets with one case, or one control. PyMC needs no recursion for them."""

    pymc_loops = False

    @staticmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        import pytensor.tensor as pt

        chosen, own = pt.maximum(counts[:, :-1], 0), counts[:, -1, None] * eta[index]
        lead = own - (own * chosen).sum(axis=1, keepdims=True)
        odds = pt.exp(pt.where(counts[:, :-1] < 0, -700, lead))
        return -(chosen.sum(axis=1) * pt.log(odds.sum(axis=1))).sum()
