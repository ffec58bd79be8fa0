"""Two classes. For y events in n trials at log odds eta, with p = sigmoid(eta):

loss = n log(1 + exp(eta)) - y eta,    residual = n p - y,    weight = n p (1 - p)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_logreg.families.family import Family, Fitted, Limits
from bayes_logreg.families.odds import Odds, sigmoid
from bayes_logreg.numerics.blocks import Array


def _with_baseline(event: Array) -> Array:
    """(3 or 1, 2, rows) from the event's probability and limits; the baseline's limits swap."""
    return np.stack([1 - event[[0, 2, 1][: len(event)]], event], axis=1)


class Binomial(Family):
    """Events and non-events, one to a row or counted."""

    names = ("binary", "binomial")
    title = "logistic"
    has_event = True
    inverse_link = staticmethod(sigmoid)

    def at(self, eta: Array) -> Fitted:
        return Odds(eta)

    def link(self, chances: Array) -> Array:
        return np.log(chances[1:] / chances[0])

    def plug_in(self, eta: Array, spread: Array | None, limits: Limits | None) -> Array:
        eta = eta + limits(np.ones(1)) if limits else eta
        if spread is not None:
            margin = np.where(np.isfinite(eta), np.sqrt(np.abs(spread[0])), np.nan)
            eta = np.vstack([eta, eta - margin, eta + margin])
        return _with_baseline(self.inverse_link(eta))

    def mean_and(self, limits: Callable[[Array], Array] | None, eta: Array) -> Array:
        chances = self.inverse_link(eta[:, 0])
        mean = chances.mean(axis=-1)[None]
        return _with_baseline(np.concatenate([mean, limits(chances.T)]) if limits else mean)

    @staticmethod
    def pymc_log_likelihood(eta: Any, gaps: Any, counts: Any, trials: Any, index: Any) -> Any:
        import pytensor.tensor as pt

        return (counts[1] * eta - trials * pt.softplus(eta)).sum()

    def pymc_outcome(self, eta: Any, counts: Array, trials: Any) -> None:
        import pymc as pm

        pm.Binomial("outcome", n=trials, logit_p=eta, observed=counts[1], dims="row")

    def observed(self, counts: Array) -> tuple[tuple[str, ...], Array]:
        return ("row",), counts[..., 1, :]
