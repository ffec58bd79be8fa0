"""Plots along one variable: of risks against the data, and of its odds ratio."""

import numpy as np
from matplotlib.axes import Axes

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.curves import Sweep, averaged, odds_ratio_curves, sweep
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import percent
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting import variables as words
from bayes_logreg.reporting.forest import label_as_ratios
from bayes_logreg.reporting.style import COLOURS, DASHES, INK, MARKERS, PRIOR, SUBGROUPS, short
from bayes_logreg.results.contrasts import By, value_text

MOST_CLASSES = 12
BESIDE = -0.16, -0.08, 0.08, 0.16  # the methods' markers, around a level's own dot


def shown_classes(schema: Schema) -> list[int]:
    return schema.outcome.shown_classes[:MOST_CLASSES]


def label_risks(axes: Axes, line: Sweep, schema: Schema, k: int) -> None:
    outcome = schema.outcome
    label = outcome.name if schema.rows.binomials else f"{outcome.name} = {outcome.classes[k]}"
    axes.set(xlabel=short(line.name), ylabel=f"P({short(label, 28)})", ylim=(-0.04, 1.04))
    if line.tick_labels and len(line.x) <= 30:
        axes.set_xticks(
            line.x, [short(name, 14) for name in line.tick_labels], rotation=45 * (len(line.x) > 5)
        )


def draw_data(axes: Axes, line: Sweep, k: int) -> None:
    size = 8 + 22 * np.sqrt(line.data_weights / line.data_weights.max())
    opacity = float(np.clip(30 / len(size), 0.2, 0.8))
    axes.scatter(line.data_x, line.data_rates[k], size, INK, alpha=opacity, linewidths=0, zorder=3)


def draw_curves(all_axes: list[Axes], comparison: Comparison, along: str | None) -> None:
    """With other variables in the model, each prediction is a mean over the rows of its dot."""
    schema, line, level = comparison.data.schema, sweep(comparison.data, along), comparison.level
    by_class = list(zip(all_axes, shown_classes(schema), strict=True))
    for axes, k in by_class:
        draw_data(axes, line, k)
        label_risks(axes, line, schema, k)
        axes.set_xlabel(short(words.name_of(comparison.focus, line.name), 50))
    for i, (method, fit) in enumerate(comparison.fits.items()):
        if line.bins is None:
            x, predicted = line.x, fit._estimate.predict(line.rows, level)
        else:
            x, predicted = line.data_x, averaged(fit._estimate, comparison.data, line.bins, level)
        for axes, k in by_class:
            (centre, lower, upper), colour = predicted[:, k], COLOURS[method]
            if line.tick_labels:
                beside = x + BESIDE[i]
                axes.vlines(beside, lower, upper, colour, linewidth=1.2)
                axes.plot(beside, centre, MARKERS[method], color=colour, markersize=5)
                axes.set_xlim(x[0] - 0.5, x[-1] + 0.5)
                continue
            axes.plot(x, centre, color=colour, linestyle=DASHES[method], linewidth=2)
            if fit._estimate.draws:
                axes.fill_between(x, lower, upper, color=colour, alpha=0.15, linewidth=0)
    captions = ["Dots: the data" if line.bins is None else "Dots: observed rates"]
    if line.tick_labels and (comparison.posterior or line.bins is None):
        captions[0] += f". Bars: {percent(level)} intervals"
    elif comparison.posterior:
        captions[0] += f". Band: {percent(level)} posterior"
    if line.bins is not None:
        captions.append("Predictions are averaged over the same rows")
    if schema.rows.imputations:
        captions.append("The rows are those of the first imputation")
    all_axes[0].set_title("\n".join(captions), loc="left", fontsize=9)


def draw_odds_ratio(
    axes: Axes, comparison: Comparison, variable: str, reference: object, by: By
) -> None:
    """The leading fit's odds ratio at each value against the reference, a line to a subgroup."""
    fit, focus = comparison.leading, comparison.focus
    found = odds_ratio_curves(fit, variable, reference, by, comparison.level)
    every = np.concatenate(list(found.curves.values()), axis=None)
    finite = np.append(every[np.isfinite(every)], 0)
    margin = 0.06 * (np.ptp(finite) or 1)
    low, high = finite.min() - margin, finite.max() + margin
    for i, (key, values) in enumerate(found.curves.items()):
        colour = COLOURS[fit.method] if len(found.curves) == 1 else SUBGROUPS[i % len(SUBGROUPS)]
        label = short(", ".join(filter(None, [words.subgroup(focus, key), key.outcome])))
        centre, (lower, upper) = values[0], np.clip(values[1:], low, high)
        if found.tick_labels:
            x = found.x + 0.6 * ((i + 0.5) / len(found.curves) - 0.5)
            axes.vlines(x, lower, upper, colour)
            axes.plot(x, centre, "o", color=colour, label=label)
        else:
            axes.plot(found.x, centre, color=colour, linewidth=2, label=label)
            axes.fill_between(found.x, lower, upper, color=colour, alpha=0.15, linewidth=0)
    axes.axhline(0, color=PRIOR, linewidth=1, zorder=0)
    if found.tick_labels:
        names = [short(name, 14) for name in found.tick_labels]
        axes.set_xticks(found.x, names, rotation=45 * (len(names) > 5))
    else:
        axes.plot(found.rug, [low] * len(found.rug), "|", color=INK, alpha=0.3, markersize=10)
    label_as_ratios(axes.yaxis, low, high)
    axes.set(ylim=(low, high), xlabel=short(words.name_of(focus, variable), 50))
    axes.set_ylabel(f"odds ratio against {short(value_text(found.reference), 20)} (log scale)")
    caption = f"{words.odds_of(fit.schema, focus)}\n{TITLES[fit.method]}, "
    caption += f"{percent(comparison.level)} interval"
    caption += "; infinite estimates are not drawn" * bool(fit._estimate.infinite)
    axes.set_title(f"Odds ratio for {caption}", loc="left", fontsize=9)
    if len(found.curves) > 1:
        axes.legend(frameon=False, fontsize=9)
