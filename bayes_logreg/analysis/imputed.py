"""The analyses that differ when predictors are imputed."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.focus import odds_ratios_of
from bayes_logreg.analysis.influence import Change, Moved
from bayes_logreg.analysis.paper_table import Ratio, ratios
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem, Rows
from bayes_logreg.core.separation import Separation, analyse
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.estimate import Estimate
from bayes_logreg.estimators.methods import Sampling
from bayes_logreg.estimators.pooled import Pooled, merged
from bayes_logreg.estimators.pooled_draws import PooledDraws
from bayes_logreg.imputation.completed import ImputedProblem
from bayes_logreg.results.fit import Fit


def separation(problem: Problem) -> Separation:
    """The verdict. Imputed rows are separated if any imputation is."""
    tables = problem.completed if isinstance(problem, ImputedProblem) else [problem]
    verdicts = list(map(analyse, tables))
    return verdicts[0] if len(verdicts) == 1 else merged(verdicts)


class Beside(NamedTuple):
    """One odds ratio with and without the incomplete rows."""

    pooled: Ratio
    complete: Ratio | None
    fmi: float


def beside_complete_cases(comparison: Comparison) -> tuple[list[Beside], str]:
    """The leading fit's odds ratios, and why the complete cases have none if they do not."""
    fit, found = comparison.leading, list[Beside]()
    assert isinstance(fit._estimate, Pooled | PooledDraws)
    try:
        complete, failure = fit.complete_cases(), ""
    except Unavailable as reason:
        complete, failure = None, str(reason)
    for entry in comparison.paper_table.entries:
        if entry.adjusted:  # both fits have one coding, and so the same contrasts
            asked = odds_ratios_of(comparison.data, comparison.focus, entry.variable, entry.by)
            alone = ratios(complete, asked, comparison.level) if complete else repeat(None)
            found += map(Beside, entry.adjusted, alone, fit._estimate.fmi(asked.functionals))
    return found, failure


@dataclass(frozen=True, repr=False)
class PooledSensitivity(Sensitivity):
    """The refits are pooled over the same imputations."""

    @cached_property
    def power_scaling(self) -> pd.DataFrame:
        """The likelihood's column is NaN: each imputation has a likelihood of its own."""
        return super().power_scaling.assign(likelihood=np.nan)


class PooledSteadiness(Steadiness):
    """Steadiness to changes in the complete rows."""

    worded_by = "pooled_steadiness"


def _imputations_following(
    problem: Problem, before: Estimate, change: Change, moved: Moved, watched: Problem
) -> Moved:
    """Add the move that imputing again would make, without the noise of doing so.

    Each imputation is weighted by how much likelier it finds the changed data, judged halfway
    along the refit's move. Draws that were reweighted have had this done already.
    """
    assert isinstance(before, Pooled | PooledDraws)
    if moved.weights is not None or before.infinite or moved.estimate.infinite:
        return moved
    centres, centre = before.centres, moved.estimate.centre
    halfway = centres + (centre - before.centre) / 2
    logs = problem.fitted(halfway, np.array([change.row])).log_probabilities()[..., 0]
    gain = (0 if change.becomes is None else logs[:, change.becomes]) - logs[:, change.seen]
    shift = special.softmax(gain) @ centres - centres.mean(axis=0)
    held, following = problem.family.probabilities(
        before.log_odds(np.array([centre, centre + shift]), Rows.of(watched))
    )
    coef = moved.coef + (problem.to_user @ shift[: problem.shape.coefficients])
    return replace(moved, coef=coef, chances=(moved.chances + following - held).clip(0, 1))


def steadiness(comparison: Comparison, widened: dict[float, Fit], sampling: Sampling) -> Steadiness:
    """Only complete rows are changed, as another's imputed values depend on its own outcome."""
    problem, fits = comparison.data.problem, comparison.fits
    assert isinstance(problem, ImputedProblem)
    if not len(rows := np.flatnonzero(problem.complete)):
        raise Unavailable("Steadiness changes complete rows, and every row has an imputed value.")
    guide = next(fits[m] for m in ("map", "posterior", "firth", "mle") if m in fits)._estimate
    complete = problem.complete_cases
    seen, budget = Observations.of(complete), influence.affordable_refits(problem)
    count = max(budget // len(problem.designs), 2)
    rows = rows[seen.row[influence.most_influential(complete, guide, seen, count)]]
    changes = [
        replace(change, row=int(rows[change.row]))
        for change in influence.choose_changes(problem.completed[0].take(rows), guide)
    ]
    watched = influence.watched_rows(problem, changes)
    before = {m: influence.answer(fit._estimate, fit.schema, watched) for m, fit in fits.items()}
    after = {}
    for method, fit in fits.items():
        refits = influence.after_changes(problem, fit, changes, watched, sampling)
        after[method] = [
            moved and _imputations_following(problem, fit._estimate, change, moved, watched)
            for change, moved in zip(changes, refits, strict=True)
        ]
    return PooledSteadiness(comparison, widened, changes, before, after)
