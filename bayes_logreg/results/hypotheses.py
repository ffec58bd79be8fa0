"""One test for each variable, curve or interaction, whichever way the formula is written.

A variable is tested with all its columns at once, after every term that does not contain it
(type II; Fox, 2016). The hypotheses are about standard coefficients, so they do not depend on
reference levels or origins.
"""

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayes_logreg.design.coding import Coding
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.estimators.estimate import Estimate, Hypothesis
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import unit_rows


def _beyond(rows: Array, known: Array) -> Array:
    """Orthonormal rows for what `rows` say that the orthonormal `known` do not."""
    used = rows.any(axis=0) | known.any(axis=0)  # exact zeros stay so
    left = unit_rows(rows[:, used])
    left = left - left @ known[:, used].T @ known[:, used]
    _, sizes, axes = linalg.svd(left, full_matrices=False) if left.size else (0, np.empty(0), left)
    result = np.zeros((np.count_nonzero(sizes > 1e-10), len(used)))
    result[:, used] = axes[: len(result)]
    return result


def hypotheses(data: Dataset) -> dict[str, Hypothesis]:
    """By the column's name, or names joined by colons."""
    problem, schema = data.problem, data.schema
    coding = Coding(schema.encoder, data.columns, problem.design, problem.scaling, problem.trials)
    (plain, parts), terms = coding.parts(), problem.shape.terms
    pieces: list[tuple[tuple[str, ...], Array]]
    pieces = [((schema.encoder.columns[j].parts[0][0],), np.eye(1, terms, j)) for j in plain]
    for part in parts:
        pieces.append(
            (tuple(a.variable for a in part.axes), part.matrix(terms) / problem.scaling.scale)
        )
    by_columns: dict[frozenset[str], list[Array]] = {}
    for variables, rows in pieces:
        columns = frozenset(name for variable in variables for name in coding.sources(variable))
        by_columns.setdefault(columns, []).append(rows)

    position, found = {name: k for k, name in enumerate(schema.variables)}.__getitem__, {}
    none = np.empty((0, terms))
    interactions = [columns for columns in by_columns if len(columns) > 1]
    for columns in sorted(by_columns, key=lambda names: (len(names), sorted(map(position, names)))):
        higher = [rows for other in interactions if other > columns for rows in by_columns[other]]
        assumed = _beyond(np.vstack([none, *higher]), none)
        if len(tested := _beyond(np.vstack(by_columns[columns]), assumed)):
            name = ":".join(sorted(columns, key=position))
            found[name] = Hypothesis(*map(problem.shape.in_each_equation, (assumed, tested)))
    return found


def test_variables(estimate: Estimate, data: Dataset) -> dict[str, dict[str, float | str]]:
    """By variable: `statistic`, `df`, `p` and the kind of `test`."""
    asked = hypotheses(data)
    results = estimate.test(list(asked.values())) or []
    return {
        name: {
            "statistic": statistic,
            "df": len(hypothesis.tested),
            "p": float(special.chdtrc(len(hypothesis.tested), statistic)),
            "test": kind,
        }
        for (name, hypothesis), (statistic, kind) in zip(asked.items(), results, strict=False)
    }


def as_table(tests: dict[str, dict[str, float | str]]) -> pd.DataFrame:
    """The columns' name says what kind of test they are. If that varies, there is a column."""
    columns = ["statistic", "df", "p", "test"]
    table = pd.DataFrame(list(tests.values()), pd.Index(list(tests), name="variable"), columns)
    if table["test"].nunique() > 1:
        return table
    return table.drop(columns="test").rename_axis(columns=next(iter(table["test"]), None))
