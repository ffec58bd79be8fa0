"""The forest plot. It is drawn in log odds and labelled in odds ratios, so nothing overflows."""

from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.paper_table import PaperTable
from bayes_logreg.display import percent
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reporting import variables
from bayes_logreg.reporting.style import COLOURS, INK, MARKERS, PRIOR, short
from bayes_logreg.reporting.variables import odds_of
from bayes_logreg.results.groups import NEW_GROUP

MOST_ROWS = 40

type ForestRows = list[tuple[str, dict[str, Array]]]  # a label, and each method's three numbers


def forest_rows(comparison: Comparison) -> ForestRows:
    """Log odds ratios by variable, lines per a round unit. With no variable, the log odds."""
    data, fits, level = comparison.data, comparison.fits, comparison.level
    if not data.schema.predictors:
        table = comparison.table[["estimate", "lower", "upper"]]
        return [(t, {m: table.loc[t, m].to_numpy() for m in fits}) for t in data.schema.terms]
    focus = comparison.focus.rounded(data)
    rows: ForestRows = []
    tables = [PaperTable(fit, focus, level, False, focus.most) for fit in fits.values()]
    for entries in zip(*(table.entries for table in tables), strict=True):
        for ratios in zip(*(entry.adjusted for entry in entries), strict=True):
            numbers = (np.array([each.estimate, each.lower, each.upper]) for each in ratios)
            label = variables.compared(focus, ratios[0].contrast)
            rows.append((label, dict(zip(fits, numbers, strict=True))))
    return rows


def forest_height(rows: ForestRows) -> float:
    """Inches."""
    return 1.65 + sum(max(0.14 + 0.11 * len(by_method), 0.33) for _, by_method in rows[:MOST_ROWS])


def label_as_ratios(axis: Any, low: float, high: float) -> None:
    """Label an axis of log odds ratios."""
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
    axis.set_ticks(ticks, labels)


def draw_forest(axes: Any, rows: ForestRows, comparison: Comparison) -> None:
    """One row for each odds ratio, and within it one line for each method."""
    shown = rows[:MOST_ROWS]
    values = [(i, *each) for i, (_, by_method) in enumerate(shown) for each in by_method.items()]
    every = np.ravel([row for _, _, row in values])
    finite = np.append(every[np.isfinite(every)], 0)
    margin = 0.12 * (np.ptp(finite) or 1)
    low, high = finite.min() - margin, finite.max() + margin
    methods = list(comparison.fits)
    for i, method, row in values:
        estimate = row[0]
        y = i + 0.75 * ((methods.index(method) + 0.5) / len(methods) - 0.5)
        colour = COLOURS[method]
        if np.isnan(estimate):
            axes.text(0, y, "undetermined", color=colour, fontsize=7, ha="center", va="center")
            continue
        ends = np.clip(np.where(np.isnan(row[1:]), estimate, row[1:]), low, high)
        axes.plot(ends, [y, y], color=colour, linewidth=1.5)
        if np.isfinite(estimate):
            axes.plot(estimate, y, MARKERS[method], color=colour, markersize=5)
        for edge, sign, arrow in ((low, -1, "<"), (high, 1, ">")):
            if (row == sign * np.inf).any():
                axes.plot(edge, y, arrow, color=colour, markersize=8, clip_on=False)
                if np.isinf(estimate):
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
    for i in range(1, len(shown), 2):
        axes.axhspan(i - 0.5, i + 0.5, color=PRIOR, alpha=0.1, linewidth=0)
    axes.axvline(0, color=PRIOR, linewidth=1, zorder=0)
    labels = ["\n".join(wrap(short(label, 76), 40, break_long_words=False)) for label, _ in shown]
    axes.set_yticks(range(len(shown)), labels, fontsize=9)
    label_as_ratios(axes.xaxis, low, high)
    axes.set(xlim=(low, high), ylim=(len(shown) - 0.5, -0.65))
    what = "odds ratio" if comparison.data.schema.predictors else "odds"
    cut = f"; first {MOST_ROWS}" if len(rows) > MOST_ROWS else ""
    of = short(odds_of(comparison.data.schema, comparison.focus), 45)
    axes.set_xlabel(f"{what} for {of}\n{percent(comparison.level)} interval (log scale{cut})")


def draw_groups(axes: Any, table: pd.DataFrame) -> None:
    """Groups in order of their estimates, with a new group last. Many are left unnamed."""
    new = table.index == NEW_GROUP
    table = pd.concat([table[~new].sort_values("estimate"), table[new]])
    rows, colours = range(len(table)), np.where(new, INK, COLOURS["posterior"])
    axes.hlines(rows, table.lower, table.upper, colours, linewidth=min(1.5, 150 / len(table)))
    axes.scatter(table.estimate, rows, min(20, 1000 / len(table)), colours)
    axes.axvline(0, color=PRIOR, linewidth=1, zorder=0)
    named = [k for k in rows if new[k] or len(table) <= MOST_ROWS]
    axes.set_yticks(named, [short(table.index[k]) for k in named], fontsize=9)
    low, high = axes.get_xlim()
    label_as_ratios(axes.xaxis, low, high)
    axes.set(xlim=(low, high), ylim=(len(table), -1))
