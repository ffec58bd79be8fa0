"""Pareto-smoothed importance weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""

from importlib import import_module

import numpy as np
from scipy.special import logsumexp

from bayes_logreg.numerics.blocks import Array


def load_arviz() -> None:
    """Call before starting threads.

    If JAX is installed, ArviZ leaves a lazy stand-in that SciPy's next call loads. A second thread
    would meanwhile see it half loaded.
    """
    import_module("arviz_stats.base")
    logsumexp(np.zeros(2))


def smoothed_weights(log_ratios: Array) -> tuple[Array, Array]:
    """ArviZ's Pareto-smoothed weights along the last axis, summing to 1, and their Pareto k."""
    from arviz_stats.base import array_stats

    weights = np.exp(log_ratios - log_ratios.max(axis=-1, keepdims=True))
    pareto_k = np.zeros(len(weights))
    # Weights that are nearly equal need no smoothing, and have too little tail to fit.
    for i in np.flatnonzero(weights.mean(axis=-1) < 0.8):
        try:
            with np.errstate(all="ignore"):
                smoothed, pareto_k[i] = array_stats.psislw(-log_ratios[i])  # it negates them
            weights[i] = np.exp(smoothed)
        except ValueError:  # a tail of repeated draws, or of too few: they cannot be trusted
            pareto_k[i] = np.inf
    return weights / weights.sum(axis=-1, keepdims=True), np.nan_to_num(pareto_k, nan=np.inf)
