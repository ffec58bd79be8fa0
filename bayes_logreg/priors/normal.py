"""The Gaussian prior. On the NLL it is a ridge penalty."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

from bayes_logreg.errors import InputError, check_probability
from bayes_logreg.priors.prior import Distribution, Prior


@dataclass(frozen=True)
class Normal(Prior):
    """A Gaussian prior with mean `mu` and standard deviation `sigma`.

    It is in the column's own units. With `autoscale=True` it is in the default prior's
    units: per range of a two-valued column, else per two standard deviations.
    """

    mu: float = 0.0
    sigma: float = 2.5
    autoscale: bool = False
    name = "normal"
    gaussian = True

    @classmethod
    def from_odds_ratios(
        cls, lower: float, upper: float, level: float = 0.95, autoscale: bool = False
    ) -> "Normal":
        """The prior under which the odds ratio lies between two limits with probability `level`."""
        check_probability("prior's level", level)
        if not 0 < lower < upper:
            raise InputError("An odds-ratio range needs two positive limits, the smaller first.")
        low, high = math.log(lower), math.log(upper)
        width = -2 * NormalDist().inv_cdf((1 - level) / 2)
        return cls((low + high) / 2, (high - low) / width if width else math.inf, autoscale)

    @classmethod
    def spellings(cls) -> dict[str, Callable[..., Distribution]]:
        return {"normal": cls, "or": cls.from_odds_ratios, "odds_ratio": cls.from_odds_ratios}

    def quantile(self, share: float) -> float:
        return NormalDist().inv_cdf(share)


# Gelman, Jakulin, Pittau and Su (2008), with a Gaussian shape.
DEFAULT = Normal(0, 2.5, autoscale=True)
