"""How much the answers depend on the prior's width and on any single observation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.claims import Claim, as_priors_widen, claims_of
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.focus import term_variables
from bayes_logreg.analysis.influence import Change, Moved
from bayes_logreg.analysis.sensitivity import (
    LARGE_MOVE,
    prior_of,
    stated_priors,
    widening_moves,
    widening_table,
)
from bayes_logreg.display import Displayable
from bayes_logreg.estimators.methods import Sampling
from bayes_logreg.results.fit import Fit


@dataclass(frozen=True, repr=False)
class Steadiness(Displayable):
    """Made by `Model.steadiness`. The tables are `widening`, `movement` and `refits`."""

    worded_by = "steadiness"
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

    def _shift(self, before: Moved, after: Moved | None) -> dict[str, object]:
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
        size = size * schema.scaling.unit[schema.term_columns]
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

    @property
    def least_steady(self) -> str | None:
        """A variable of the term that moved most, under any method."""
        moved = self.refits.dropna(subset="scaled_shift").sort_values("scaled_shift")["term"]
        variables = term_variables(self.comparison.data.schema)
        return next((name for term in moved[::-1] for name in variables.get(term, [])), None)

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

    @cached_property
    def claims(self) -> dict[str, Claim]:
        """The odds ratios that have a prior to widen; none without the posterior."""
        schema = self.comparison.data.schema
        found = claims_of(self.widened[1], self.comparison.focus) if self.widened else []
        priors = stated_priors(schema)
        return {claim.name: claim for claim in found if prior_of(claim, priors, schema)}

    @cached_property
    def by_claim(self) -> pd.DataFrame:
        """As `widening`, for the log odds ratios of the variables."""
        return as_priors_widen(list(self.claims.values()), self.widened, self.comparison.level)

    @cached_property
    def prior_moves(self) -> pd.DataFrame:
        """`widening_moves` for each claim."""
        return widening_moves(self.by_claim) if self.claims else pd.DataFrame()

    @property
    def held_by_prior(self) -> tuple[str, str] | None:
        """The claim that the prior holds most, with "estimate" or "se"; None if it holds none."""
        large = (name for name, moves in self.prior_moves.items() if moves.max() > LARGE_MOVE)
        return next(((self.prior_moves[name].idxmax(), name) for name in large), None)

    @property
    def scope(self) -> str:
        """Which observations were tried, and how."""
        return self._words.scope(self)

    @property
    def conclusion(self) -> str:
        """The findings in one sentence."""
        return self._words.conclusion(self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json --steadiness` adds."""
        return self._words.to_dict(self)


def measure(comparison: Comparison, widened: dict[float, Fit], sampling: Sampling) -> Steadiness:
    """Refit every method of a comparison after each change."""
    problem, fits = comparison.data.problem, comparison.fits
    guide = next(fits[method] for method in ("map", "posterior", "firth", "mle") if method in fits)
    changes = influence.choose_changes(problem, guide._estimate)
    watched = influence.watched_rows(problem, changes)
    return Steadiness(
        comparison,
        widened,
        changes,
        before={m: influence.answer(fit._estimate, fit.schema, watched) for m, fit in fits.items()},
        after={
            m: influence.after_changes(problem, fit, changes, watched, sampling)
            for m, fit in fits.items()
        },
    )
