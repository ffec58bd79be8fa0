"""Several formulas for one outcome, ranked by how well they predict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.analysis.checks import rank_checks
from bayes_logreg.design.from_table import open_table
from bayes_logreg.design.options import ROLES, Options
from bayes_logreg.design.roles import in_row_order
from bayes_logreg.errors import InputError
from bayes_logreg.estimators.methods import MethodName
from bayes_logreg.model import Model


def compare_formulas(
    formulas: Sequence[str],
    data: Any,
    *,
    method: MethodName = "posterior",
    seed: int = 0,
    **keywords: Any,
) -> pd.DataFrame:
    """Rank formulas by leave-one-out prediction, on the rows that all of them can use.

    `elpd_diff` is each one's shortfall from the best, and `diff_se` its standard error. Other
    keywords go to `Model`.
    """
    if isinstance(formulas, str) or len(set(formulas)) < 2:
        raise InputError("Give a list of two or more different formulas to compare.")
    reading: dict[str, Any] = {
        name: keywords.get(name) for name in (*ROLES, "encoding", "sheet", "decimal")
    }
    table = open_table(formulas, data, Options(**reading))
    models = {formula: Model(formula, table, **keywords) for formula in formulas}
    uses = np.bincount(np.concatenate([np.asarray(m.data.positions) for m in models.values()]))
    common = np.flatnonzero(uses == len(models))
    if any(model.data.problem.rows > len(common) for model in models.values()):
        arrays = {
            role: in_row_order(keywords[role], table)[common]
            for role in ROLES
            if np.ndim(keywords.get(role, ""))
        }
        lines = None if table.lines is None else table.lines[common]
        table = replace(table, frame=table.frame.iloc[common], lines=lines)
        models = {formula: Model(formula, table, **{**keywords, **arrays}) for formula in formulas}
    first, *others = (model.data.problem.counts for model in models.values())
    if not all(np.array_equal(first, counts) for counts in others):
        raise InputError("Formulas can be compared only if they have the same outcome.")
    sets = [np.asarray(model.data.problem.family.sets) for model in models.values()]
    if not all(np.array_equal(sets[0], each) for each in sets):
        raise InputError("Formulas can be compared only if they have the same strata(), or none.")
    return rank_checks(
        {formula: model.check(method, seed=seed) for formula, model in models.items()}
    )
