"""Plots. Each returns a matplotlib figure and shows nothing by itself.

Those with one panel draw on `ax` if it is given, and return its figure.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from bayes_logreg.analysis.checks import Checks
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.curves import predictors, surfaces, sweep
from bayes_logreg.analysis.focus import Focus, Per
from bayes_logreg.analysis.influence import fan
from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.display import percent
from bayes_logreg.errors import InputError, check_probability, option
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.model import Model
from bayes_logreg.reporting.curves import (
    draw_curves,
    draw_data,
    draw_odds_ratio,
    label_risks,
    shown_classes,
)
from bayes_logreg.reporting.forest import (
    MOST_ROWS,
    draw_forest,
    draw_groups,
    forest_height,
    forest_rows,
)
from bayes_logreg.reporting.groups import log_odds_ratios
from bayes_logreg.reporting.performance_plots import rehearsal, validation
from bayes_logreg.reporting.posterior_plots import chains, prior_posterior, widening
from bayes_logreg.reporting.style import (
    COLOURS,
    DASHES,
    INK,
    MARKERS,
    MOST_PANELS,
    PRIOR,
    finish,
    new_figure,
    panels,
    short,
)
from bayes_logreg.reporting.variables import odds_of
from bayes_logreg.results.contrasts import By
from bayes_logreg.results.fit import Fit

__all__ = [
    "calibration",
    "chains",
    "contours",
    "curves",
    "forest",
    "groups",
    "odds_ratio",
    "overview",
    "prior_posterior",
    "rehearsal",
    "steadiness",
    "validation",
    "widening",
]


def _as_comparison(result: Comparison | Fit) -> Comparison:
    return Comparison.of(result) if isinstance(result, Fit) else result


def _canvas(ax: Axes | None, count: int, width: float, height: float) -> tuple[Any, list[Axes]]:
    """The user's axes, or else a new figure with so many panels."""
    if ax is None:
        figure, all_axes = panels(count, height=height - 0.6)
        figure.set_figwidth(max(width, figure.get_figwidth()))
        return figure, all_axes
    if count > 1:
        raise InputError(f"This plot has {count} panels; leave out {option('ax')}.")
    return ax.get_figure(root=True), [ax]


def _method_legend(
    figure: FigureBase, comparison: Comparison, ax: Axes | None = None, dashed: bool = True
) -> None:
    handles = [
        Line2D(
            [],
            [],
            color=COLOURS[m],
            linestyle=DASHES[m] if dashed else "-",
            marker=MARKERS[m],
            markersize=5,
            label=TITLES[m],
        )
        for m in comparison.fits
    ]
    where: Any = {"fontsize": 8} if ax else {"loc": "outside lower center", "ncols": 4}
    (ax or figure).legend(handles=handles, frameon=False, handlelength=3, **where)


def curves(
    comparison: Comparison | Fit, along: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """The data with each method's predictions and the posterior band, along one predictor.

    An infinite MLE is drawn at its limits, with a gap where they are undetermined.
    """
    comparison = _as_comparison(comparison)
    figure, all_axes = _canvas(ax, len(shown_classes(comparison.data.schema)), 6.5, 4.0)
    draw_curves(all_axes, comparison, along)
    _method_legend(figure, comparison, ax)
    return finish(figure, ax)


def forest(comparison: Comparison | Fit, *, per: Per = None, ax: Axes | None = None) -> Figure:
    """Odds ratios by method on a log axis. An arrow marks an infinite estimate or limit.

    A number is shown per a round unit near its SD, or as `per` says.
    """
    comparison = _as_comparison(comparison)
    units = {**comparison.focus.units, **Focus.on(comparison.data, per=per).units}
    rows = forest_rows(replace(comparison, focus=replace(comparison.focus, units=units)))
    figure, (axes,) = _canvas(ax, 1, 7.5, forest_height(rows))
    draw_forest(axes, rows, comparison)
    _method_legend(figure, comparison, ax, dashed=False)
    return finish(figure, ax)


def groups(fit: Comparison | Fit, *, level: float = 0.95, ax: Axes | None = None) -> Figure:
    """Each group's shrunken odds ratio, and a new group's. With no slopes, its intercept."""
    comparison = _as_comparison(fit)
    tables = log_odds_ratios(comparison.leading, level)
    outcome = short(odds_of(comparison.data.schema, comparison.focus), 40)
    height = 1.5 + 0.22 * min(max(map(len, tables.values())), MOST_ROWS)
    figure, all_axes = _canvas(ax, len(tables), 6.5, height)
    for axes, (name, table) in zip(all_axes, tables.items(), strict=True):
        draw_groups(axes, table)
        axes.set_title(f"Odds of {outcome}, by group", loc="left", fontsize=9)
        axes.set_xlabel(f"{short(name, 60)}\n{percent(level)} interval (log scale)")
    return finish(figure, ax)


def odds_ratio(
    fit: Comparison | Fit,
    variable: str,
    reference: object = None,
    *,
    by: By = None,
    level: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The odds ratio at each value of a variable against `reference`, with its interval.

    The reference is the median or the first level, unless given. `by` is as in `Fit.odds_ratio`.
    """
    comparison = _as_comparison(fit)
    if level is not None:
        check_probability("level", level)
        comparison = replace(comparison, level=level)
    figure, (axes,) = _canvas(ax, 1, 6.5, 4.0)
    draw_odds_ratio(axes, comparison, variable, reference, by)
    return finish(figure, ax)


def overview(comparison: Comparison | Fit, along: str | None = None) -> Figure:
    """`curves` above `forest`, on one page."""
    comparison = _as_comparison(comparison)
    along, rows = along or comparison.focus.exposure, forest_rows(comparison)
    if not (predictors(comparison.data) and comparison.data.problem.family.by_row):
        return forest(comparison)
    count = len(shown_classes(comparison.data.schema))
    down = -(-count // 3)
    heights = [3.2 * down, forest_height(rows) - 0.4]
    figure = new_figure(7.5 if count < 3 else 9.5, sum(heights) + 0.4)
    grid = figure.add_gridspec(2, 1, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    draw_curves(
        [top.add_subplot(down, min(count, 3), i + 1) for i in range(count)], comparison, along
    )
    draw_forest(bottom.subplots(), rows, comparison)
    _method_legend(bottom, comparison)
    return finish(figure)


def contours(model: Model, epochs: int = 2000) -> Figure:
    """For two coefficients: likelihood, prior and posterior, with the path of gradient descent.

    On separated data the likelihood is a ridge with no summit.
    """
    terms = model.data.schema.terms
    walked = len(terms) == 2 and not model.data.problem.groups
    path = (
        model.descend(per_row=model.data.problem.rows <= 50, epochs=epochs).to_numpy()
        if walked
        else np.empty((0, 2))
    )
    found = surfaces(model.data, path)
    figure, all_axes = panels(3, height=3.2, sharex=True, sharey=True)
    colours = [COLOURS["mle"], PRIOR, COLOURS["posterior"]]
    levels = [0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95]
    for axes, (name, height), colour in zip(
        all_axes, found.log_densities.items(), colours, strict=True
    ):
        for level in levels:
            axes.contourf(
                found.second, found.first, np.exp(height.T), [level, 2], colors=[colour], alpha=0.16
            )
        axes.set(
            title=name,
            xlabel=short(terms[1]),
            xlim=found.second[[0, -1]],
            ylim=found.first[[0, -1]],
        )
    all_axes[0].set_ylabel(short(terms[0]))
    all_axes[0].plot(
        *np.vstack([[0, 0], path]).T[::-1], color=INK, label=f"descent, {epochs:,} epochs"
    )
    all_axes[0].plot(*path[-1, ::-1], "o", color=INK, markersize=4)
    all_axes[2].plot(
        *found.mode[::-1],
        MARKERS["map"],
        color=COLOURS["map"],
        markeredgecolor="white",
        markersize=9,
        label="MAP",
    )
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return finish(figure)


def steadiness(result: Steadiness, along: str | None = None) -> Figure:
    """The fan of curves refitted after one observation is dropped or flipped, by method.

    It runs along the variable whose estimate moved most, unless `along` names another.
    """
    schema = result.comparison.data.schema
    line = sweep(result.comparison.data, along or result.least_steady)
    k = len(schema.outcome.classes) - 1
    figure, all_axes = panels(len(result.after), across=2, height=2.7, sharex=True, sharey=True)
    figure.set_figwidth(max(figure.get_figwidth(), 7.5))
    for axes, (method, refits) in zip(all_axes, result.after.items(), strict=True):
        label_risks(axes, line, schema, k)
        if line.bins is None:  # or the rows would differ from the curves' in other variables
            draw_data(axes, line, k)
        whole, *changed = fan(result.before[method], refits, line.rows)[:, k]
        if changed:
            opacity = float(np.clip(8 / len(changed), 0.1, 0.6))
            axes.plot(
                line.x, np.transpose(changed), color=COLOURS[method], alpha=opacity, linewidth=1
            )
        axes.plot(line.x, whole, color=INK)
        axes.set_title(TITLES[method], fontsize=10)
        axes.label_outer()
    figure.suptitle("All the data (black), and with one observation changed", fontsize=11)
    return finish(figure)


def calibration(checks: Checks, *, ax: Axes | None = None) -> Figure:
    """Observed rates against held-out predictions. Bars show where 95% of rates should fall."""
    from scipy.stats import binom

    by_class = list(checks.calibration.groupby("class", sort=False))[:MOST_PANELS]
    figure, all_axes = _canvas(ax, len(by_class), 5.0, 4.2)
    method = checks.fit.method
    for axes, (label, bands) in zip(all_axes, by_class, strict=True):
        size = np.ceil(bands["count"])
        lower, upper = binom.interval(0.95, size, bands["predicted"].clip(0, 1)) / size.to_numpy()
        axes.plot([0, 1], [0, 1], color=PRIOR, linewidth=1)
        axes.vlines(bands["predicted"], lower, upper, PRIOR, linewidth=4, alpha=0.4)
        axes.plot(bands["predicted"], bands["observed"], MARKERS[method], color=COLOURS[method])
        axes.set(xlabel="held-out prediction", ylabel="observed rate")
        axes.set_title(short(label) if len(by_class) > 1 else "", fontsize=10)
    (ax.set_title if ax else figure.suptitle)(
        "Calibration (bars: 95% range if calibrated)", fontsize=11
    )
    return finish(figure, ax)
