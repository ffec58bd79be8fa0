"""How much the answers depend on the prior's width and on any single observation."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.comparison import Comparison, json_ready
from bayes_logreg.analysis.influence import Change, Moved
from bayes_logreg.analysis.refits import WIDTH_LABELS, Observations
from bayes_logreg.design.schema import Schema
from bayes_logreg.display import Block, Displayable, Grid, Heading, number
from bayes_logreg.errors import listing
from bayes_logreg.estimators.methods import TITLES, Sampling
from bayes_logreg.results import wording
from bayes_logreg.results.fit import Fit

LARGE_MOVE = 0.5  # posterior standard deviations


def widening_table(fits: dict[float, Fit], level: float) -> pd.DataFrame:
    """The posterior summaries of the slopes, by term and then by the prior's width."""
    schema = fits[1].schema
    table = pd.concat(
        {
            WIDTH_LABELS[width]: fit.summary(level).rename_axis(columns=None)
            for width, fit in fits.items()
        },
        names=["prior"],
    ).swaplevel()
    terms = schema.slope_terms or schema.terms
    return table.loc[[(term, WIDTH_LABELS[width]) for term in terms for width in fits]]


def varied_slopes(schema: Schema) -> list[str]:
    """The slopes that have a prior to widen."""
    proper = [prior.kind != "Flat" for prior in schema.coefficient_priors]
    return list(compress(schema.terms, schema.slopes & proper))


def _widening_clause(table: pd.DataFrame) -> str:
    usual, wide = (table.xs(width, level="prior") for width in ("x1", "x16"))
    distance, growth = (
        (wide["estimate"] - usual["estimate"]).abs() / usual["se"],
        wide["se"] / usual["se"],
    )
    if distance.max() > LARGE_MOVE:
        term, column, what = distance.idxmax(), "estimate", distance.idxmax()
    elif growth.max() > 1 + LARGE_MOVE:
        term, column, what = growth.idxmax(), "se", f"the SD of {growth.idxmax()}"
    else:
        return (
            f"a prior 16 times as wide moves no slope by more than {distance.max():.2f} "
            "posterior SD, so the data decide them"
        )
    return (
        f"a prior 16 times as wide takes {what} from {number(usual[column][term], 3)} to "
        f"{number(wide[column][term], 3)}, so the prior is what steadies it"
    )


def poor_refits(fits: dict[float, Fit]) -> list[str]:
    """A warning for each width at which sampling failed."""
    return [
        f"At {WIDTH_LABELS[width]}: {fit.verdict}"
        for width, fit in fits.items()
        if fit.require_posterior("A verdict").complaints
    ]


@dataclass(frozen=True, repr=False)
class Steadiness(Displayable):
    """Made by `Model.steadiness`. The tables are `widening`, `movement` and `refits`."""

    comparison: Comparison
    widened: dict[float, Fit]
    changes: list[Change]
    before: dict[str, Moved]
    after: dict[str, list[Moved | None]]

    @cached_property
    def widening(self) -> pd.DataFrame:
        """The posterior summary of each slope as the slopes' priors widen."""
        return (
            widening_table(self.widened, self.comparison.level) if self.widened else pd.DataFrame()
        )

    def _shift(self, before: Moved, after: Moved | None) -> dict[str, Any]:
        """The slope that moved most for its column's spread, and the largest probability change."""
        if after is None:
            return {"failed": True, "infinite": False}
        schema = self.comparison.data.schema
        with np.errstate(invalid="ignore"):
            shift = after.coef - before.coef
        shift[np.isfinite(before.coef) != np.isfinite(after.coef)] = np.inf
        moves = np.abs(after.chances - before.chances)
        moves[np.isnan(after.chances) != np.isnan(before.chances)] = 1  # it could be anything
        size = np.nan_to_num(np.abs(shift), nan=-1, posinf=np.inf)
        size = size * np.tile(schema.scaling.unit, len(schema.outcome.classes) - 1)
        j = int(np.where(schema.slopes | ~schema.slopes.any(), size, -np.inf).argmax())
        return {
            "term": schema.terms[j],
            "estimate_shift": abs(shift[j]),
            "scaled_shift": size[j],
            "probability_shift": np.fmax.reduce(moves, axis=None),
            "infinite": not np.isfinite(after.coef).all(),
            "failed": False,
        }

    @cached_property
    def refits(self) -> pd.DataFrame:
        """One row for each method and change. A shift to or from infinity is infinite."""
        columns = ["method", "change", "row", "term", "estimate_shift", "scaled_shift"]
        return pd.DataFrame(
            [
                {
                    "method": method,
                    "change": "drop" if change.becomes is None else "flip",
                    "row": self.comparison.data.row_label(change.row),
                    **self._shift(self.before[method], moved),
                }
                for method, results in self.after.items()
                for change, moved in zip(self.changes, results, strict=True)
            ],
            columns=[*columns, "probability_shift", "infinite", "failed"],
        )

    @cached_property
    def movement(self) -> pd.DataFrame:
        """For each method and kind of change: the largest shifts, and the row that matters most."""
        rows = {}
        for key, part in self.refits.groupby(["method", "change"], sort=False):
            by_slope = part.loc[part["scaled_shift"].fillna(-np.inf).idxmax()]
            by_chance = part.loc[part["probability_shift"].fillna(-1).idxmax()]
            rows[key] = {
                "term": by_slope["term"],
                "estimate_shift": by_slope["estimate_shift"],
                "probability_shift": by_chance["probability_shift"],
                "row": by_chance["row"] if by_chance["probability_shift"] > 0 else None,
                "infinite": int(part["infinite"].sum()),
                "failed": int(part["failed"].sum()),
                "refits": len(part),
            }
        table = pd.DataFrame(
            list(rows.values()), pd.MultiIndex.from_tuples(rows, names=["method", "change"])
        )
        return table.assign(
            row=pd.Series([row["row"] for row in rows.values()], table.index, object)
        )

    @property
    def scope(self) -> str:
        """Which observations were tried, and how."""
        total, tried = len(Observations.of(self.comparison.data.problem)), len(self.changes) // 2
        which = f"Each of the {total:,} distinct observations was"
        if tried < total:
            which = (
                f"To bound the work, only the {tried} most influential of {total:,} observations "
                "(by a first-order approximation) were"
            )
        said = f"{which} dropped, then flipped, with the priors held fixed."
        if self.comparison.data.problem.rows > influence.WATCHED_ROWS:
            said += (
                f" Probabilities were compared on those rows and {influence.WATCHED_ROWS} others."
            )
        return said

    @property
    def conclusion(self) -> str:
        """The findings in one sentence."""
        clauses = []
        worst = self.movement["probability_shift"].groupby("method", sort=False).max().dropna()
        if len(worst):
            moves = listing(
                f"{100 * shift:.2g} ({TITLES[m]})" if shift < 0.995 else f"100 ({TITLES[m]})"
                for m, shift in worst.items()
            )
            clauses.append(
                f"one changed observation moves a predicted probability by up to {moves} "
                "percentage points"
            )
        if "mle" in self.after:
            mle = self.movement.loc["mle"]
            clauses.append(
                f"the MLE is infinite in {mle['infinite'].sum()} of {mle['refits'].sum()} refits"
            )
        if self.widened and (terms := varied_slopes(self.comparison.data.schema)):
            clauses.append(_widening_clause(self.widening.loc[terms]))
        return f"In short, {'; '.join(clauses) or 'no method could be refitted'}."

    def movement_blocks(self) -> list[Block]:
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
            for (method, change), row in self.movement.iterrows()
        ]
        header = ["method", "change", "slope", "moves by", "probability", "worst row", "infinite"]
        failed = self.movement["failed"].groupby("method", sort=False).sum()
        return [
            Heading("Steadiness: one observation changed"),
            f"{self.scope} The table gives the largest move in any slope and in any "
            "predicted probability.",
            Grid(header, rows, labels=3),
            *(
                f"{TITLES[m]} could not be refitted after {n} of the changes."
                for m, n in failed.items()
                if n
            ),
        ]

    def blocks(self) -> list[Block]:
        """The analysis as headings, sentences and tables."""
        shown: list[Block] = []
        if self.widened:
            robust = self.widened[1].require_posterior("A summary").heavy_tailed
            shown += [
                Heading("Steadiness: the posterior as the slopes' priors widen"),
                wording.arviz_grid(self.widening, robust, ["term", "prior"]),
                *poor_refits(self.widened),
            ]
        return [*shown, *self.movement_blocks(), self.conclusion]

    def to_dict(self) -> dict[str, Any]:
        """What `--json --steadiness` adds."""
        tables = {"widening": self.widening.reset_index(), "movement": self.movement.reset_index()}
        return json_ready({**tables, "scope": self.scope, "conclusion": self.conclusion})


def measure(comparison: Comparison, widened: dict[float, Fit], sampling: Sampling) -> Steadiness:
    """Refit every method of a comparison after each change."""
    problem, fits = comparison.data.problem, comparison.fits
    guide = next(fits[method] for method in ("map", "posterior", "firth", "mle") if method in fits)
    changes = influence.choose_changes(problem, guide.estimate)
    watched = influence.watched_rows(problem, changes)
    return Steadiness(
        comparison,
        widened,
        changes,
        before={m: influence.answer(fit.estimate, fit.schema, watched) for m, fit in fits.items()},
        after={
            m: influence.after_changes(problem, fit, changes, watched, sampling)
            for m, fit in fits.items()
        },
    )
