"""Several unordered classes. Each has its own log odds against the baseline:

p = softmax(0, eta_1, eta_2, ...),    loss = -sum of count_k log(p_k)
"""

from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from bayes_logreg.families.binomial import Binomial
from bayes_logreg.families.family import Family, Fitted, Limits
from bayes_logreg.families.odds import Odds, sigmoid, with_baseline
from bayes_logreg.numerics.blocks import Array


class Multinomial(Family):
    """One class to a row, out of several."""

    names = ("multinomial",)
    title = "multinomial logistic"
    has_event = False

    @classmethod
    def of(cls, classes: int) -> Family:
        return cls(classes) if classes > 2 else Binomial()

    @property
    def mixing(self) -> Array:
        """Differences of independent classes from a baseline have correlation one half.

        So every pair of classes differs by the same distribution, and no class is special.
        """
        return np.linalg.cholesky((np.eye(self.equations) + 1) / 2)

    def at(self, eta: Array) -> Fitted:
        return Odds(eta)

    def link(self, chances: Array) -> Array:
        return np.log(chances[1:] / chances[0])

    def _overtaken(self, limits: Limits, rows: int) -> Array:
        """(classes, rows): -inf for a class that another overtakes for good; nan if unknown."""
        penalty, each, undecided = np.zeros((self.classes, rows)), np.eye(self.classes), {}
        for j, k in combinations(range(self.classes), 2):
            lead = limits((each[k] - each[j])[1:])
            penalty[j, lead > 0] = penalty[k, lead < 0] = -np.inf
            undecided[j, k] = np.isnan(lead)
        alive = penalty == 0
        for (j, k), unknown in undecided.items():
            penalty[:, unknown & alive[j] & alive[k]] = np.nan
        return penalty

    @np.errstate(invalid="ignore")
    def plug_in(self, eta: Array, spread: Array | None, limits: Limits | None) -> Array:
        """The limits are on each class's log odds against the rest."""
        scores = with_baseline(eta) + (self._overtaken(limits, eta.shape[1]) if limits else 0)
        if spread is None:
            return special.softmax(scores[None], axis=1)
        result = np.empty((3, *scores.shape))
        for k, own in enumerate(np.eye(self.classes)[..., None]):
            others = np.where(own, -np.inf, scores)
            rest = np.logaddexp.reduce(others)
            gradient, centre = (own - np.exp(others - rest))[1:], scores[k] - rest
            margin = np.sqrt(np.abs(np.einsum("jr,jkr,kr->r", gradient, spread, gradient)))
            margin[~np.isfinite(centre)] = np.nan
            result[:, k] = sigmoid([centre, centre - margin, centre + margin])
        return result

    @staticmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        import pytensor.tensor as pt
        from pytensor.gradient import disconnected_grad

        top = disconnected_grad(pt.maximum(eta.max(axis=0), 0))
        normaliser = top + pt.log(pt.exp(-top) + pt.exp(eta - top).sum(axis=0))
        return (counts[1:] * eta).sum() - (trials * normaliser).sum()

    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        import pymc as pm

        chances = pm.math.softmax(pm.math.concatenate([0 * eta[:1], eta]), axis=0)
        pm.Multinomial("outcome", n=trials, p=chances.T, observed=counts.T, dims=("row", "class"))
