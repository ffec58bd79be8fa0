"""The posterior over imputations: equally many draws from each (Zhou and Reiter, 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem
from bayes_logreg.estimators.draws import Draws, centre_and_spread
from bayes_logreg.estimators.pooled import missing_information
from bayes_logreg.imputation.completed import ImputedProblem, no_held_out
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.chains import Chains, diagnose

KEPT_PER_CHAIN = 4000  # from all the imputations together, unless more draws were asked for
FEWEST_KEPT = 200  # from each, so that R-hat can be judged within it


def thinned_for_pooling(part: Draws, count: int, asked: int | None) -> Draws:
    """One imputation's evenly spaced share of the draws. No divergence is lost from the count."""
    run, length = part.chains, part.chains.points.shape[1]
    share = min(max(max(KEPT_PER_CHAIN, 4 * (asked or 0)) // count, FEWEST_KEPT), asked or 1000)
    kept = np.arange(share) * length // share
    stats = {
        name: np.add.reduceat(values.astype(int), kept, 1)
        if name == "diverging"
        else values[:, kept]
        for name, values in run.stats.items()
    }
    return replace(part, chains=replace(run, points=run.points[:, kept], stats=stats))


@dataclass(frozen=True, eq=False)
class PooledDraws(Draws):
    """The statistic `imputation` says which one each draw came from."""

    troubles: Sequence[str] = ()  # what was wrong with any one imputation's sampling
    kind = "pooled draws"

    @property
    def details(self) -> dict[str, Any]:
        return super().details | {"troubles": self.troubles}

    @classmethod
    def of_parts(cls, parts: Sequence[Draws], seed: int, troubles: Sequence[str]) -> "PooledDraws":
        """Draws are shuffled along each chain, so that any stretch of it has every imputation."""
        runs = [part.chains for part in parts]
        chains, length, _ = runs[0].points.shape
        labels = np.random.default_rng(seed).permutation(np.repeat(range(len(runs)), length))
        order = np.argsort(np.argsort(labels, kind="stable"))
        stats = {
            name: np.hstack([run.stats[name] for run in runs])[:, order] for name in runs[0].stats
        }
        pooled = Chains(
            np.hstack([run.points for run in runs])[:, order],
            runs[0].sampler,
            stats | {"imputation": np.tile(labels, (chains, 1))},
            float(np.max([run.pareto_k for run in runs])),
        )
        return cls(
            replace(parts[0].basis, problem=None),  # no one table has these draws' likelihood
            pooled,
            seed,
            any(part.heavy_tailed for part in parts),
            max((part.attempts for part in parts), key=len),
            troubles,
        )

    def _by_imputation(self, values: Array) -> Array:
        """(draws, imputations, ...) from (draws, ...). Each one's are still chain after chain."""
        labels = self.chains.stats["imputation"].ravel()
        ordered = values[np.argsort(labels, kind="stable")]
        return ordered.reshape(labels.max() + 1, -1, values.shape[1]).swapaxes(0, 1)

    @property
    def centres(self) -> Array:
        """(imputations, parameters): each one's mean."""
        return self._by_imputation(self.points).mean(axis=0)

    def fmi(self, functionals: Array | None = None) -> Array:
        """The fraction of missing information."""
        draws = self._by_imputation(self.values(functionals))
        (means, sds), count = centre_and_spread(draws, self.heavy_tailed), draws.shape[1]
        increase = (1 + 1 / count) * means.var(axis=0, ddof=1) / (sds**2).mean(axis=0)
        return missing_information(increase, count)

    @cached_property
    def diagnostics(self) -> dict[str, Array]:
        """R-hat and ESS judge the sampler, so each imputation is first put on its own scale.
        The Monte Carlo error includes that of having only so many imputations."""
        draws, chains = self._by_imputation(self.values()), len(self.chains.points)
        (means, sds), (_, count, size) = centre_and_spread(draws, self.heavy_tailed), draws.shape
        centres = means.copy()
        if (k := self._global_scale) is not None:
            centres[:, k], sds[:, k] = centre_and_spread(draws[..., k], robust=True)
        scores = (draws - centres) / np.where(sds > 0, sds, 1)
        found = diagnose(scores.swapaxes(0, 1).reshape(count * chains, -1, size))
        sampled = found["mcse_mean"] ** 2 * (sds**2).mean(axis=0)
        error = np.sqrt(sampled + means.var(axis=0, ddof=1) / count)
        return found | {"mcse_mean": error, "fmi": self.fmi()}

    @property
    def complaints(self) -> list[str]:
        return [*self.troubles] or super().complaints

    def held_out(self, problem: Problem, scored: Observations) -> tuple[Array, Array, Array]:
        raise no_held_out()

    def loss(self, nll: NegativeLogLikelihood) -> float:
        """The mean over the imputations."""
        assert isinstance(nll.problem, ImputedProblem)
        return super().loss(NegativeLogLikelihood(nll.problem.stacked))
