"""One intercept for each group, drawn from a Normal whose standard deviation is unknown."""

from dataclasses import dataclass

from bayes_logreg.priors.prior import Prior, Spread


@dataclass(frozen=True)
class GroupEffects(Prior):
    """Normal(0, sd), with this prior on sd."""

    sd: Spread
    name = "group_effects"
    gaussian = True

    def __post_init__(self) -> None:
        """Its one argument has checked itself."""

    @property
    def spread(self) -> Spread:
        return self.sd

    def quantile(self, share: float) -> None:
        return None
