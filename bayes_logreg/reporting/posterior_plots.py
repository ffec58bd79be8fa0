"""Plots of the draws themselves."""

import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from bayes_logreg.analysis.refits import WIDTH_LABELS
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.display import percent
from bayes_logreg.errors import Unavailable, option
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.reporting.style import (
    COLOURS,
    MOST_PANELS,
    PRIOR,
    finish,
    new_figure,
    panels,
    short,
)
from bayes_logreg.results.fit import Fit


def _density(draws: Array) -> tuple[Array, Array]:
    """ArviZ's density estimate, without the farthest draws, which would flatten it."""
    from arviz_stats.base import array_stats

    low, high = np.quantile(draws, [0.0005, 0.9995])
    width = high - low or 1
    x, density, _ = array_stats.kde((draws[(draws >= low) & (draws <= high)] - low) / width)
    return low + width * x, density / width


def _title_panels(figure: Figure, title: str, total: int) -> None:
    figure.suptitle(
        title + (f" (first {MOST_PANELS} of {total})" if total > MOST_PANELS else ""), fontsize=11
    )


def prior_posterior(fit: Fit) -> Figure:
    """Each slope's prior against its posterior."""
    estimate, problem = fit.require_posterior("This plot"), fit.require_data("This plot").problem
    slopes = np.flatnonzero(fit.schema.slopes if fit.schema.slopes.any() else ~fit.schema.slopes)
    flat = [not fit.schema.priors[column].scale for column in fit.schema.term_columns]
    prior = problem.priors.draw(20_000, np.random.default_rng(0))
    prior = prior[:, : len(flat)] @ problem.to_user[slopes[:MOST_PANELS]].T
    figure, all_axes = panels(prior.shape[1])
    for axes, j, before in zip(all_axes, slopes, prior.T, strict=False):
        x, density = _density(estimate.values()[:, j])
        axes.fill_between(x, density, color=COLOURS["posterior"], alpha=0.5, linewidth=0)
        if not flat[j]:
            low, high = np.quantile(before, [0.02, 0.98])
            edges = np.linspace(min(low, x[0]), max(high, x[-1]), 31)
            heights = np.histogram(before, edges)[0] / len(before) / np.diff(edges)
            smooth = np.convolve(np.pad(heights, 1, mode="edge"), [0.25, 0.5, 0.25], "valid")
            axes.plot((edges[1:] + edges[:-1]) / 2, smooth, color=PRIOR, linewidth=2)
        axes.set(
            xlabel=short(fit.schema.terms[j], 28) + " (flat prior)" * bool(flat[j]),
            yticks=[],
            ylim=(0, None),
        )
    _title_panels(figure, "Prior (grey line) and posterior (blue), in log odds", len(slopes))
    return finish(figure)


def widening(result: Sensitivity | Steadiness) -> Figure:
    """Each slope's posterior estimate and interval as the prior widens."""
    table = result.refits if isinstance(result, Sensitivity) else result.widening
    if table.empty:
        raise Unavailable(f"This plot needs the posterior; include it in {option('methods')}.")
    terms = table.index.unique("term")
    figure, all_axes = panels(min(len(terms), MOST_PANELS))
    for axes, term in zip(all_axes, terms, strict=False):
        rows, x = table.loc[term], range(len(WIDTH_LABELS))
        axes.axhline(0, color=PRIOR, linewidth=1)
        axes.vlines(x, rows["lower"], rows["upper"], COLOURS["posterior"])
        axes.plot(x, rows["estimate"], "o-", color=COLOURS["posterior"])
        axes.set_xticks(x, rows.index)
        axes.set_title(short(term, 28), fontsize=10)
    level = percent(result.comparison.level if isinstance(result, Steadiness) else result.level)
    figure.supxlabel("the prior's width", fontsize=10)
    figure.supylabel(f"log odds ratio, {level} interval", fontsize=10)
    _title_panels(figure, "The posterior as the prior widens", len(terms))
    return finish(figure)


def chains(fit: Fit, most: int = 6) -> Figure:
    """Each chain's trace and density, for the `most` terms that mixed worst."""
    estimate, summary = fit.require_posterior("This plot"), fit.summary()
    shown = np.sort(np.argsort(summary["ess_bulk"].to_numpy())[:most])
    figure = new_figure(8, 1.15 * len(shown) + 0.8)
    grid = figure.subplots(len(shown), 2, squeeze=False, sharey="row", width_ratios=[5, 1])
    shades = ["#003F63", "#0072B2", "#56B4E9", "#777777"]
    for (trace, side), j in zip(grid, shown, strict=True):
        for c, draws in enumerate(estimate.reported[:8, :, j]):
            trace.plot(draws, color=shades[c % 4], linewidth=0.4, alpha=0.6)
            if np.ptp(draws) > 0:
                side.plot(*_density(draws)[::-1], color=shades[c % 4], linewidth=1)
        row = summary.iloc[j]
        title = f"{short(str(summary.index[j]))}: R-hat {row.r_hat:.3f}, ESS {row.ess_bulk:,.0f}"
        trace.set_title(title, loc="left", fontsize=9)
        trace.yaxis.set_major_locator(ticker.MaxNLocator(3))
        side.set_xticks([])
    grid[-1, 0].set_xlabel("draw")
    if len(shown) < len(summary):
        figure.suptitle(f"The {len(shown)} of {len(summary):,} that mixed worst", fontsize=11)
    return finish(figure)
