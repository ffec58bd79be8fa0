"""The rows of a model in every form needed later, and the step that adds the priors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_logreg.core.problem import Grouping, Problem
from bayes_logreg.design import stated_priors
from bayes_logreg.design.coding import Coding
from bayes_logreg.design.groupings import GroupEffect
from bayes_logreg.design.joint_prior import joint_prior
from bayes_logreg.design.options import Options
from bayes_logreg.design.outcome import Outcome
from bayes_logreg.design.schema import Schema, slope_columns
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError, listing
from bayes_logreg.families import find_family
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.formula.encoder import Encoder, check_size
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.priors.correlations import Correlations
from bayes_logreg.priors.group_effects import GroupEffects
from bayes_logreg.priors.joint import Priors
from bayes_logreg.reading.columns import Column, Labels


class _DesignColumns(Mapping[str, Column]):
    """The columns of a plain array, turned back from its working design when asked for."""

    def __init__(self, names: list[str], design: Array, scaling: Scaling) -> None:
        self._positions = {name: j for j, name in enumerate(names) if j}
        self._design, self._scaling = design, scaling

    def __getitem__(self, name: str) -> Array:
        j = self._positions[name]
        return self._design[:, j] * self._scaling.scale[j] + self._scaling.centre[j]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


@dataclass(frozen=True)
class Dataset:
    """The rows used: as a problem, as the user's columns, and by their place in the table."""

    problem: Problem
    schema: Schema
    positions: Array | None = None  # None if every row was used
    index: pd.Index | None = None  # a frame's own labels for these rows
    path: Path | None = None
    stored_columns: Mapping[str, Column] | None = field(default=None, repr=False)
    labels: Mapping[str, str] = field(default_factory=dict)  # of variables, from Stata or SPSS

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The predictors. Plain arrays are not kept twice: they come back from the design."""
        if self.stored_columns is not None:
            return self.stored_columns
        return _DesignColumns(self.schema.columns, self.problem.design, self.schema.scaling)

    @property
    def population(self) -> tuple[Mapping[str, Column], Array]:
        """The rows that an effect is averaged over, and their weights."""
        return self.columns, self.problem.trials

    def row_label(self, row: int) -> object:
        """A frame's index label, or a file's row number counting from 1."""
        if self.index is not None:
            return self.index[row]
        return int(row if self.positions is None else self.positions[row]) + (
            self.stored_columns is not None
        )

    def with_priors(self, priors: Priors) -> "Dataset":
        """The same rows under other priors."""
        problem, schema = (
            replace(self.problem, priors=priors),
            replace(self.schema, joint_prior=priors),
        )
        return replace(self, problem=problem, schema=schema)


def assemble(
    *,
    encoder: Encoder,
    design: Array,
    scaling: Scaling,
    outcome: Outcome,
    counts: Array,
    offset: Array | None,
    variables: dict[str, Variable],
    groups: Sequence[tuple[GroupEffect, Labels]],
    options: Options,
    columns: Mapping[str, Column] | None = None,
    sets: Array | None = None,
) -> tuple[Problem, Schema]:
    """Add the priors to an encoded table."""
    family, names = find_family(outcome.family).of(len(counts)), [c.name for c in encoder.columns]
    if sets is not None:
        family = Conditional.in_sets(sets, counts)
    elif not family.by_row:
        raise InputError("For matched sets, add strata(column) to the formula.")
    if family.equations > 1 and (groups or offset is not None):
        raise InputError("Groups and offsets need a binary or ordinal outcome; leave them out.")
    if family.ordered and not scaling.intercept:
        raise InputError("The cuts of an ordinal outcome are its intercepts; remove the 0 or -1.")
    outer = [each.effect.size for each, _ in groups if each.grouping != groups[-1][0].grouping]
    check_size(1, family.equations * len(names) + sum(outer))
    stated, group_priors = stated_priors.assign(
        options.priors,
        encoder.aliases,
        scaling.intercept,
        [(each.name, each.grouping) for each, _ in groups],
    )
    effects = [
        each._replace(effect=each.effect.in_own_units()) if by_name else each
        for (each, _), (_, by_name) in zip(groups, group_priors, strict=True)
    ]
    trials = counts.sum(axis=0)
    if columns is None:
        columns = _DesignColumns(names, design, scaling)
    coding = Coding(encoder, columns, design, scaling, trials)
    priors = joint_prior(
        coding,
        stated,
        slope_columns(encoder),
        0.0 if offset is None else offset @ trials / trials.sum(),
        family.mixing,
    )
    groupings = tuple(
        Grouping(labels.codes, each.effect)
        for each, (_, labels) in zip(effects, groups, strict=True)
    )
    priors = replace(
        priors.with_gaps(family.gaps) if family.gaps else priors,
        groups=tuple(
            (GroupEffects(sd), g.size) for (sd, _), g in zip(group_priors, groupings, strict=True)
        ),
        correlations=Correlations(tuple(each.effect.correlated for each in effects)),
    )
    offset = np.broadcast_to(0.0 if offset is None else offset, (family.equations, len(design)))
    problem = Problem(design, counts, offset, scaling, priors, family, tuple(names), groupings)
    notes = []
    if scaling.intercept and scaling.constant.any():
        notes.append(f"Constant in the rows used: {listing(np.array(names)[scaling.constant])}.")
    return problem, Schema(
        encoder,
        names,
        outcome,
        variables,
        scaling,
        priors,
        RowsUsed(len(design), counts.sum(axis=1).tolist(), notes=notes),
        {each.grouping: list(labels.levels) for each, labels in groups},
        effects=effects,
        missing=list(options.missing),
        products={names[j]: made for j, made in coding.products.items() if names[j] in variables},
    )
