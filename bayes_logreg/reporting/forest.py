"""The forest plot. It is drawn in log odds and labelled in odds ratios, so nothing overflows."""

from typing import Any

import numpy as np
from matplotlib import ticker

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.display import percent
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reporting.style import COLOURS, MARKERS, PRIOR, short

MOST_TERMS = 40


def _terms(comparison: Comparison) -> list[str]:
    return comparison.data.schema.slope_terms or comparison.data.schema.terms


def forest_height(comparison: Comparison) -> float:
    """Inches."""
    return 1.5 + min(len(_terms(comparison)), MOST_TERMS) * (0.14 + 0.11 * len(comparison.fits))


def _label_as_ratios(axes: Any, low: float, high: float) -> None:
    decades = (high - low) / np.log(10)
    if decades > 3:
        powers = ticker.MaxNLocator(7, integer=True).tick_values(
            low / np.log(10), high / np.log(10)
        )
        ticks = powers * np.log(10)
        labels = [f"{10.0**power:g}" if abs(power) < 5 else f"1e{power:.6g}" for power in powers]
    else:
        ratios: Array = np.outer(10.0 ** np.arange(-3, 4), [1, 2, 5]).ravel()
        if decades < 1:
            ratios = np.asarray(ticker.MaxNLocator(6).tick_values(np.exp(low), np.exp(high)))
        ticks, labels = (
            np.log(ratios[ratios > 0]),
            [f"{ratio:.12g}" for ratio in ratios[ratios > 0]],
        )
    axes.set_xticks(ticks, labels)
    axes.set_xlim(low, high)


def draw_forest(axes: Any, comparison: Comparison) -> None:
    """One row for each slope, and within it one line for each method."""
    every = _terms(comparison)
    terms = every[:MOST_TERMS]
    values = comparison.table.loc[terms, ["estimate", "lower", "upper"]]
    finite = np.append(values.to_numpy()[np.isfinite(values.to_numpy())], 0)
    margin = 0.12 * (np.ptp(finite) or 1)
    low, high = finite.min() - margin, finite.max() + margin
    methods = list(comparison.fits)
    for (term, method), row in values.iterrows():
        y = terms.index(term) + 0.75 * ((methods.index(method) + 0.5) / len(methods) - 0.5)
        colour = COLOURS[method]
        if np.isnan(row.estimate):
            axes.text(0, y, "undetermined", color=colour, fontsize=7, ha="center", va="center")
            continue
        ends = np.clip(np.where(np.isnan(row.iloc[1:]), row.estimate, row.iloc[1:]), low, high)
        axes.plot(ends, [y, y], color=colour, linewidth=1.5)
        if np.isfinite(row.estimate):
            axes.plot(row.estimate, y, MARKERS[method], color=colour, markersize=5)
        for edge, sign, arrow in ((low, -1, "<"), (high, 1, ">")):
            if (row == sign * np.inf).any():
                axes.plot(edge, y, arrow, color=colour, markersize=8, clip_on=False)
                if np.isinf(row.estimate):
                    word = "infinite" if sign > 0 else "zero"
                    side = "right" if sign > 0 else "left"
                    axes.annotate(
                        word,
                        (edge, y),
                        (-7 * sign, 2),
                        textcoords="offset points",
                        color=colour,
                        fontsize=8,
                        ha=side,
                        va="bottom",
                    )
    for i in range(1, len(terms), 2):
        axes.axhspan(i - 0.5, i + 0.5, color=PRIOR, alpha=0.1, linewidth=0)
    axes.axvline(0, color=PRIOR, linewidth=1, zorder=0)
    axes.set_yticks(range(len(terms)), [short(term) for term in terms])
    axes.set_ylim(len(terms) - 0.5, -0.65)
    _label_as_ratios(axes, low, high)
    what = "odds ratio per unit" if comparison.data.schema.slope_terms else "odds"
    cut = f"; first {MOST_TERMS} of {len(every)} terms" if len(every) > MOST_TERMS else ""
    axes.set_xlabel(f"{what}, {percent(comparison.level)} interval (log scale{cut})")
