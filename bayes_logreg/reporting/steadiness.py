"""Steadiness, as text and as JSON."""

from typing import Any

import numpy as np

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.core.observations import Observations
from bayes_logreg.display import Block, Grid, Heading, number
from bayes_logreg.errors import listing
from bayes_logreg.estimators.methods import TITLES
from bayes_logreg.reporting import variables, wording
from bayes_logreg.reporting.export import json_ready
from bayes_logreg.reporting.sensitivity import poor_refits


def _widening_clause(result: Steadiness) -> str:
    if result.held_by_prior is None:
        return (
            "a prior 16 times as wide moves no log odds ratio by more than "
            f"{result.prior_moves['estimate'].max():.2f} posterior SD, so the data decide them"
        )
    term, column = result.held_by_prior
    usual, wide = (number(result.by_claim[column][term, width], 3) for width in ("x1", "x16"))
    contrast = result.claims[term].contrast
    name = variables.compared(result.comparison.focus, contrast) if contrast else term
    return (
        f"a prior 16 times as wide takes {'the SD of ' * (column == 'se')}the log odds ratio "
        f"({name}) from {usual} to {wide}, so the prior is what steadies it"
    )


def scope(result: Steadiness) -> str:
    """Which observations were tried, and how."""
    total, tried = len(Observations.of(result.comparison.data.problem)), len(result.changes) // 2
    unit, change = "observation", "flipped"
    if not result.comparison.data.problem.family.by_row:
        unit, change = "set", "given another member as its case"
    which = f"Each of the {total:,} {unit}s was"
    if result.comparison.data.problem.trials.max() > 1:
        which = f"In each of the {total:,} counts of the table, one {unit} was"
    if tried < total:
        which = (
            f"To bound the work, only the {tried} most influential of {total:,} {unit}s "
            "(by a first-order approximation) were"
        )
    said = f"{which} dropped, then {change}, with the priors held fixed."
    if result.comparison.data.problem.rows > influence.WATCHED_ROWS:
        said += f" Probabilities were compared on those rows and {influence.WATCHED_ROWS} others."
    return said


def conclusion(result: Steadiness) -> str:
    """The findings in one sentence."""
    clauses = []
    worst = result.movement["probability_shift"].groupby("method", sort=False).max().dropna()
    if len(worst):
        moves = listing(
            f"{100 * shift:.2g} ({TITLES[m]})" if shift < 0.995 else f"100 ({TITLES[m]})"
            for m, shift in worst.items()
        )
        clauses.append(
            f"one changed observation moves a predicted probability by up to {moves} "
            "percentage points"
        )
    if "mle" in result.after:
        mle = result.movement.loc["mle"]
        clauses.append(
            f"the MLE is infinite in {mle['infinite'].sum()} of {mle['refits'].sum()} refits"
        )
    if not result.prior_moves.empty:
        clauses.append(_widening_clause(result))
    return f"In short, {'; '.join(clauses) or 'no method could be refitted'}."


def _movement_blocks(result: Steadiness) -> list[Block]:
    """The part about single observations."""
    rows = [
        [
            TITLES[method],
            change,
            "-" if np.isnan(row.estimate_shift) else row.term,
            number(row.estimate_shift, 3),
            number(row.probability_shift, 2),
            "-" if row.row is None else str(row.row),
            f"{row.infinite} of {row.refits}",
        ]
        for (method, change), row in result.movement.iterrows()
    ]
    header = ["method", "change", "slope", "moves by", "probability", "worst row", "infinite"]
    failed = result.movement["failed"].groupby("method", sort=False).sum()
    return [
        Heading("Steadiness: one observation changed"),
        f"{result.scope} The table gives the largest move in any slope and in any "
        "predicted probability.",
        Grid(header, rows, labels=3),
        *(
            f"{TITLES[m]} could not be refitted after {n} of the changes."
            for m, n in failed.items()
            if n
        ),
    ]


def blocks(result: Steadiness) -> list[Block]:
    """The analysis as headings, sentences and tables."""
    shown: list[Block] = []
    if result.widened:
        robust = result.widened[1].require_posterior("A summary").heavy_tailed
        shown += [
            Heading("Steadiness: the posterior as the slopes' priors widen"),
            wording.arviz_grid(result.widening, robust, ["term", "prior"]),
            *poor_refits(result.widened),
        ]
    return [*shown, *_movement_blocks(result), result.conclusion]


def to_dict(result: Steadiness) -> dict[str, Any]:
    """What `--json --steadiness` adds."""
    tables = {"widening": result.widening.reset_index(), "movement": result.movement.reset_index()}
    return json_ready({**tables, "scope": result.scope, "conclusion": result.conclusion})
