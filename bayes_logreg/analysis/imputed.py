"""The analyses that differ when predictors are imputed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_logreg.analysis import influence
from bayes_logreg.analysis.comparison import Comparison
from bayes_logreg.analysis.sensitivity import Sensitivity
from bayes_logreg.analysis.steadiness import Steadiness
from bayes_logreg.core.observations import Observations
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import Separation, analyse
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators.methods import Sampling
from bayes_logreg.estimators.pooled import merged
from bayes_logreg.imputation.completed import ImputedProblem
from bayes_logreg.results.fit import Fit


def separation(problem: Problem) -> Separation:
    """The verdict. Imputed rows are separated if any imputation is."""
    tables = problem.completed if isinstance(problem, ImputedProblem) else [problem]
    verdicts = list(map(analyse, tables))
    return verdicts[0] if len(verdicts) == 1 else merged(verdicts)


@dataclass(frozen=True, repr=False)
class PooledSensitivity(Sensitivity):
    """The refits are pooled over the same imputations."""

    @cached_property
    def power_scaling(self) -> pd.DataFrame:
        """The likelihood's column is NaN: each imputation has a likelihood of its own."""
        return super().power_scaling.assign(likelihood=np.nan)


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
    return Steadiness(
        comparison,
        widened,
        changes,
        {m: influence.answer(fit._estimate, fit.schema, watched) for m, fit in fits.items()},
        {
            m: influence.after_changes(problem, fit, changes, watched, sampling)
            for m, fit in fits.items()
        },
    )
