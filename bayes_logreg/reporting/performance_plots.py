"""Plots of a rehearsal and of a validation."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_logreg.analysis.rehearsal import Rehearsal
from bayes_logreg.display import percent
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reporting.rehearsal import shown_terms
from bayes_logreg.reporting.style import COLOURS, INK, PRIOR, finish, panels, short
from bayes_logreg.results.validation import Validation

MOST_CLASSES = 6
MOST_DOTS = 300


def _draw_spread(axes: Axes, estimates: Array, truth: float, methods: list[str]) -> None:
    """`estimates` is (studies, methods). Those beyond the axis are counted at its edge."""
    ends = np.quantile(np.append(estimates[np.isfinite(estimates)], truth), [0.005, 0.995])
    reach = 1.1 * np.abs(ends - truth).max() or 1.0
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, MOST_DOTS)
    for y, (method, values) in enumerate(zip(methods, estimates.T, strict=True)):
        dots, colour = values[:MOST_DOTS], COLOURS[method]
        axes.scatter(dots, y + jitter[: len(dots)], 6, colour, alpha=0.35, linewidths=0)
        if len(known := values[~np.isnan(values)]):
            quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="nearest")
            low, middle, high = np.clip(quartiles, truth - 2 * reach, truth + 2 * reach)
            axes.plot([low, high], [y, y], color=INK, linewidth=1.5)
            axes.plot(middle, y, "o", color=colour, markeredgecolor=INK, markersize=5)
        for side, align in ((-1, "left"), (1, "right")):
            beyond = side * (values - truth) > reach
            if (infinite := np.mean(values == side * np.inf)) or beyond.mean() > 0.02:
                text = (
                    f"{100 * infinite:.3g}% infinite" if infinite else f"{beyond.mean():.0%} beyond"
                )
                axes.text(
                    truth + 0.96 * side * reach, y - 0.3, text, ha=align, size=7, color=colour
                )
    axes.axvline(truth, color=INK, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(methods)), [TITLES[method] for method in methods])
    axes.set(xlim=(truth - reach, truth + reach), ylim=(len(methods) - 0.5, -0.65))
    axes.locator_params(axis="x", nbins=5)


def rehearsal(result: Rehearsal) -> Figure:
    """Each method's estimates around the truth, a panel for each slope."""
    terms, studies = shown_terms(result), result.at_truth
    height = 0.6 + 0.4 * len(result.methods)
    figure, grid = panels(len(terms), height=height, sharey=True)
    for axes, term in zip(grid, terms, strict=True):
        j = result.schema.terms.index(term)
        _draw_spread(axes, studies.results[:, :, 0, j], studies.truth[j], list(result.methods))
        axes.set_title(short(term), size=10)
    figure.suptitle(f"Estimates from {result.repeats:,} simulated studies", size=11)
    figure.supxlabel("Log odds ratio. Dashed: the truth. Bar: the middle half.", size=9)
    return finish(figure)


def _draw_calibration(
    axes: Axes, curve: pd.DataFrame, risks: Array, count: Array, colour: str
) -> None:
    top = min(1.0, 1.1 * np.nanmax([risks.max(), *curve["observed"]]))
    heights, edges = np.histogram(risks, 40, (0, top), weights=count)
    floor = -0.14 * top
    bars = -0.9 * floor * heights / heights.max()
    axes.bar(edges[:-1], bars, np.diff(edges), floor, align="edge", color=PRIOR)
    axes.plot([0, top], [0, top], color=INK, linewidth=0.8, linestyle="--")
    x = curve["predicted"]
    axes.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, curve["observed"], color=colour, marker="o" if len(x) == 1 else "")
    axes.set_yticks([tick for tick in axes.get_yticks() if tick >= 0])
    axes.set(xlim=(0, top), ylim=(floor, top), ylabel="Observed rate")
    axes.set(xlabel="Predicted risk (grey: how many)")


def _draw_benefit(axes: Axes, table: pd.DataFrame, highest: float, colour: str) -> None:
    x, most = table["threshold"], table["treat_all"].max()
    axes.plot(x, table["model"], color=colour, label="by the model", zorder=3)
    axes.plot(x, table["treat_all"], color=PRIOR, label="everyone")
    axes.axhline(0, color=INK, linewidth=0.8, linestyle="--", label="no one")
    most = max(most, table["model"].max(), 1e-3)
    axes.set(xlim=(0, min(1, max(0.05, highest))), ylim=(-0.2 * most, 1.1 * most))
    axes.set(xlabel="Risk at which to treat", ylabel="Net benefit")
    axes.legend(frameon=False, fontsize=8, title="Treat", title_fontsize=8)


def _draw_stability(axes: Axes, table: pd.DataFrame, level: float, colour: str) -> None:
    top, opacity = table["upper"].max(), float(np.clip(60 / len(table), 0.1, 0.8))
    axes.vlines(table["risk"], table["lower"], table["upper"], colour, alpha=opacity, linewidth=1)
    axes.plot([0, top], [0, top], color=INK, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Each row's predicted risk", ylabel=f"Its risk in {percent(level)} of refits")


def validation(result: Validation) -> Figure:
    """The calibration curve, net benefit and, after a bootstrap, how far each risk moves."""
    scored, outcome, colour = result.scored, result.schema.outcome, COLOURS[result.method]
    classes, across = scored.classes[:MOST_CLASSES], 2 + (result.stability is not None)
    figure, grid = panels(across * len(classes), across, height=2.8)
    for i, k in enumerate(classes):
        row, label, risks = grid[across * i :], outcome.classes[k], scored.chances[k]
        curve, benefit = (t[t["class"] == label] for t in (result.calibration, result.net_benefit))
        _draw_calibration(row[0], curve, risks, scored.count, colour)
        _draw_benefit(row[1], benefit, 1.1 * curve["predicted"].max(), colour)
        if (moves := result.stability) is not None:
            _draw_stability(row[2], moves[moves["class"] == label], result.level, colour)
        for axes, title in zip(
            row[:across], ("Calibration", "Decisions", "Stability"), strict=False
        ):
            axes.set_title(title if outcome.event else f"{title}: {short(label, 20)}", size=10)
    where = "corrected for optimism" if result.resamples else "on new rows"
    figure.suptitle(f"{TITLES[result.method]}, {where}", size=11)
    return finish(figure)
