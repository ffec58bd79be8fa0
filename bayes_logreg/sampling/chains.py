"""What a sampler returns, and ArviZ's verdict on it."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayes_logreg.numerics.blocks import Array, map_blocks
from bayes_logreg.sampling import many_parameters

ONE_BY_ONE = 20  # parameters, up to which ArviZ is quick enough
FEW_PARAMETERS = 50
LARGEST_R_HAT = 1.01  # among that few
SMALLEST_ESS = 400
LEAST_ACCEPTANCE = 0.25
LARGEST_PARETO_K = 0.7


@dataclass(frozen=True)
class Chains:
    """Draws in working units, with the sampler's own statistics for each."""

    points: Array  # (chains, draws, parameters)
    sampler: str  # "hmc", "nuts" or "independence"
    stats: dict[str, Array] = field(default_factory=dict)  # each (chains, draws)
    pareto_k: float = np.nan  # of the independence sampler's weights

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    @property
    def complaints(self) -> list[str]:
        """What the sampler itself saw go wrong."""
        found = []
        if self.divergences:
            found.append(f"{self.divergences} of the draws diverged")
        if (acceptance := np.mean(self.stats.get("accepted", 1))) < LEAST_ACCEPTANCE:
            found.append(f"only {acceptance:.0%} of proposals were accepted")
        if self.pareto_k > LARGEST_PARETO_K:
            found.append(f"Pareto k is {self.pareto_k:.2f} (should be at most {LARGEST_PARETO_K})")
        return found


def _at_least_two_chains(draws: Array) -> Array:
    """R-hat compares chains, so the halves of a single one stand in. Chains are the middle axis."""
    if draws.shape[1] > 1:
        return draws
    return draws[..., draws.shape[-1] % 2 :].reshape(len(draws), 2, -1)


def diagnose(draws: Array) -> dict[str, Array]:
    """ArviZ's diagnostics for each parameter of (chains, draws, parameters)."""
    chains, length, size = draws.shape
    if size > ONE_BY_ONE and chains > 1:

        def of(some: slice) -> Array:
            with np.errstate(all="ignore"):
                return many_parameters.diagnose(np.moveaxis(draws[..., some], -1, 0).copy())

        found = np.hstack(list(map_blocks(of, size, 4 * chains * length, 1)))
        return dict(zip(("mcse_mean", "ess_bulk", "ess_tail", "r_hat"), found, strict=True))

    from arviz_stats.base import array_stats

    by_parameter = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    # ArviZ takes a parameter whose range is below 1e-15 for a constant, so remove the units.
    unit = by_parameter.std(axis=(1, 2))
    unit[unit == 0] = 1
    by_parameter = by_parameter / unit[:, None, None]
    with np.errstate(all="ignore"):
        return {
            "mcse_mean": array_stats.mcse(by_parameter) * unit,
            "ess_bulk": array_stats.ess(by_parameter, method="bulk"),
            "ess_tail": array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(_at_least_two_chains(by_parameter)),
        }


def rough_diagnostics(draws: Array) -> tuple[Array, Array]:
    """Each parameter's ESS by batch means, and its plain split R-hat, for all of them at once."""
    chains, length, _ = draws.shape
    centred = np.subtract(np.moveaxis(draws, -1, 0), draws[0, 0, :, None, None], order="C")
    variance = centred.var(axis=(1, 2))

    def between(size: int) -> Array:
        """The variance of the means of runs of `size` draws, as a share of the whole variance."""
        runs = centred[..., length % size :].reshape(len(centred), -1, size)
        return runs.mean(axis=-1).var(axis=-1, ddof=1) / variance

    batch = min(math.isqrt(chains * length), length // 2)
    half, halves = length // 2, between(length // 2)
    within = 1 - halves * (1 - 1 / (2 * chains))
    r_hat = np.sqrt((1 - 1 / half) * (1 + halves / within))
    return chains * (length // batch) / between(batch), r_hat


def largest_r_hat(parameters: int) -> float:
    """The largest of many is larger by chance, so the limit grows to keep false alarms as rare.

    Between eight half chains that have mixed, R-hat - 1 goes as a chi-square on 7 degrees.
    """
    many, few = special.chdtri(
        7, 0.05 / np.array([max(parameters, FEW_PARAMETERS), FEW_PARAMETERS])
    )
    return round(1 + (LARGEST_R_HAT - 1) * many / few, 3)


def poor_mixing(diagnostics: dict[str, Array]) -> list[str]:
    """What R-hat and ESS find wrong; empty if nothing is."""
    r_hat, limit = diagnostics["r_hat"].max(), largest_r_hat(len(diagnostics["r_hat"]))
    ess = np.minimum(diagnostics["ess_bulk"], diagnostics["ess_tail"]).min()
    found = []
    if not r_hat <= limit:
        found.append(f"R-hat is {r_hat:.3f} (should be at most {limit})")
    if not ess >= SMALLEST_ESS:
        found.append(f"ESS is {ess:.0f} (should be at least {SMALLEST_ESS})")
    return found
