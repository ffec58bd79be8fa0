"""The story of the seven students. Every number in it is computed as it is told."""

import numpy as np
import pandas as pd

from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.display import Block, Grid, Heading, Verbatim, number, percent, span
from bayes_logreg.families.odds import sigmoid
from bayes_logreg.model import Model
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors import Flat, Normal
from bayes_logreg.reading.examples import study_hours
from bayes_logreg.reporting import wording
from bayes_logreg.reporting.priors import prior_name, prior_range

FORMULA = "passed ~ hours"
PLOT_HEIGHT, PLOT_WIDTH, LAST_HOUR = 9, 65, 16


def _text_plot(curves: dict[str, Array], students: pd.DataFrame) -> Verbatim:
    """Curves by symbol, each with a value for every column, and the students on top."""
    canvas = np.full((PLOT_HEIGHT, PLOT_WIDTH), " ")
    top = PLOT_HEIGHT - 1
    for symbol, curve in curves.items():
        canvas[top - np.rint(top * curve).astype(int), np.arange(PLOT_WIDTH)] = symbol
    canvas[top - top * students["passed"], students["hours"] * (PLOT_WIDTH - 1) // LAST_HOUR] = "O"
    labels = {0: "1.0", top // 2: "0.5", top: "0.0"}
    lines = [f"{labels.get(i, ''):>4} |{''.join(row)}" for i, row in enumerate(canvas)]
    ticks = "".join(f"{hour:<8}" for hour in range(0, LAST_HOUR + 1, 2)).rstrip()
    key = "P(pass):  O students   . per-row descent   + scikit-learn   # posterior"
    return Verbatim("\n".join([key, *lines, f"     +{'-' * PLOT_WIDTH}", f"      {ticks} hours"]))


def lesson(model: Model, comparison: Comparison) -> list[Block]:
    """Why three ways of fitting one curve give three answers."""
    students = study_hours()
    per_row, batch = model.descend(per_row=True), model.descend()
    disguised = (
        Model(FORMULA, students, priors={"hours": Normal(0, 1), "Intercept": Flat()})
        .fit("map")
        .coef
    )
    attempts = {
        "per-row descent, epoch 1000": per_row.loc[1000],
        "per-row descent, epoch 2000": per_row.loc[2000],
        "full-batch descent, epoch 1000": batch.loc[1000],
        "full-batch descent, epoch 2000": batch.loc[2000],
        "scikit-learn's default": disguised,
    }
    titles = {"mle": "MLE", "firth": "Firth", "map": "MAP", "posterior": "posterior mean"}
    honest = []
    for method, title in titles.items():
        table = comparison[method].summary(comparison.level)
        slope, kind = table.loc["hours"], comparison[method].intervals(comparison.level).kinds[1]
        honest.append(
            [title, kind, *map(number, table["estimate"][::-1]), span(slope.lower, slope.upper)]
        )

    hours, posterior = np.linspace(0, LAST_HOUR, PLOT_WIDTH), comparison["posterior"]
    curves = {
        ".": sigmoid(per_row.loc[2000] @ [np.ones_like(hours), hours]),
        "+": sigmoid(disguised @ [np.ones_like(hours), hours]),
        "#": posterior.predict({"hours": hours})["probability"].to_numpy(),
    }
    helps = posterior.probability_positive()["hours"]
    prior = model.data.schema.priors[1]
    lowest, highest = np.exp(prior_range(prior, comparison.level) or [-np.inf, np.inf])
    return [
        Heading("Seven students, three answers"),
        "They studied 2, 4, 6, 8, 10, 12 and 14 hours, and the last four passed. Fit "
        "P(pass) = sigmoid(a*hours + b) in the usual ways, and the answers disagree:",
        Grid(
            ["fitted by", "a", "b"], [[name, *map(number, c[::-1])] for name, c in attempts.items()]
        ),
        "The data are completely separated: a line at 7 hours splits the fails from the passes. A "
        "steeper curve always fits better, so the MLE does not exist. Gradient descent walks "
        "toward infinity and reports wherever it stopped. scikit-learn's default is a MAP "
        "estimate in disguise, with a Normal(0, 1) prior on a.",
        Heading("A prior makes the question well posed"),
        f"Ours is {prior_name(prior)} on a, which says that an hour of study "
        "multiplies the "
        f"odds by {span(lowest, highest)} "
        f"({percent(comparison.level)} range).",
        Grid(
            ["method", "interval", "a", "b", f"{percent(comparison.level)} interval for a"],
            honest,
            2,
        ),
        "Firth's method penalises curves that the data cannot pin down. MAP is the posterior's "
        "peak. A profile interval holds the slopes that fit nearly as well as the best; Laplace's "
        "treats the peak as a bell curve; an equal-tailed one is the middle "
        f"{percent(comparison.level)} of the posterior.",
        _text_plot(curves, students),
        wording.arviz_grid(posterior.summary(comparison.level), robust=False),
        posterior.verdict,
        f"Study probably helps: P(a > 0) is {helps:.0%}. Seven students cannot say by how much. "
        "Add --steadiness to see how much the prior holds, or give a file and a formula of your "
        "own.",
    ]
