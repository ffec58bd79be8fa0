"""Slopes that share a Normal prior, whose scale is learned from the data."""

from collections.abc import Callable
from dataclasses import dataclass

from bayes_logreg.priors.prior import Distribution, Prior, Spread
from bayes_logreg.priors.spreads import LogNormal


@dataclass(frozen=True)
class LearnedScale(Prior):
    """Slopes share a Normal scale, in the default prior's units, that is learned from the data.

    The scale is log-normal, with this `median` and with `log_sd` as the SD of its logarithm.
    """

    median: float = 1.25
    log_sd: float = 0.75
    name = "learned_scale"
    gaussian = True
    autoscale = True

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Distribution]]:
        return {"learned_scale": cls, "learned": cls}

    @property
    def spread(self) -> Spread:
        return LogNormal(self.median, self.log_sd)

    def describe(self, mu: float, sigma: float) -> str:
        return f"Normal(0, {sigma:.3g} x scale)"

    def quantile(self, share: float) -> None:
        return None
