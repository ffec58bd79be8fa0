"""Build a model again from the rows of another: a resample, the imputations, or fewer terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bayes_logreg.core.problem import Problem
from bayes_logreg.design.dataset import Dataset, assemble
from bayes_logreg.design.groupings import GroupEffect, group_effects, group_labels
from bayes_logreg.design.options import Options
from bayes_logreg.design.schema import Schema
from bayes_logreg.design.variables import Variable
from bayes_logreg.formula.encoder import Encoder, Locator
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling, standardise
from bayes_logreg.reading.columns import Column, Labels


def rebuild(
    data: Dataset,
    encoder: Encoder,
    rows: Array,
    columns: Mapping[str, Column],
    counts: Array,
    options: Options,
    where: Locator,
    groups: Callable[[Scaling], Sequence[tuple[GroupEffect, Labels]]] | None = None,
) -> tuple[Problem, Schema]:
    """With a trained `encoder`. `rows` says which of the data's each of the `columns`' rows is.

    The scaling and the priors are learned afresh, and so are the `groups` unless they are given.
    """
    formula, trials, old = encoder.formula, counts.sum(axis=0), data.schema
    raw, intercept = encoder.encode(columns, len(rows), where), formula.intercept
    design, scaling = standardise(
        raw[:, int(intercept) :], trials, intercept, raw, bool(formula.strata)
    )
    problem, schema = assemble(
        encoder=encoder,
        design=design,
        scaling=scaling,
        outcome=old.outcome,
        counts=counts,
        offset=data.problem.offset[0, rows] if old.offset else None,
        variables={
            name: replace(Variable.of(column, trials), codes=old.variables[name].codes)
            for name, column in columns.items()
        },
        groups=groups(scaling)
        if groups
        else group_effects(encoder, columns, design, scaling, trials),
        options=options,
        columns=columns,
        sets=group_labels(columns, formula.strata).codes if formula.strata else None,
    )
    return problem, replace(schema, offset=old.offset)
