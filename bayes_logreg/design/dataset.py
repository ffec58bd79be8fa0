"""The rows of a model in every form needed later, and the step that adds the priors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_logreg.core.distributions import Flat, GroupPrior, LearnedScale, TermPrior
from bayes_logreg.core.priors import Priors
from bayes_logreg.core.problem import Grouping, Problem
from bayes_logreg.design import stated_priors
from bayes_logreg.design.options import Options
from bayes_logreg.design.outcome import (
    Outcome,
)
from bayes_logreg.design.schema import (
    LEARNED_SCALE,
    Schema,
    TermPriorUsed,
)
from bayes_logreg.design.variables import RowsUsed, Variable
from bayes_logreg.errors import InputError, listing
from bayes_logreg.formula.encoder import Encoder, check_size
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.reading.columns import Column, Labels


@dataclass(frozen=True)
class Dataset:
    """The rows used: as a problem, as the user's columns, and by their place in the table."""

    problem: Problem
    schema: Schema
    positions: Array | None = None  # None if every row was used
    index: pd.Index | None = None  # a frame's own labels for these rows
    path: Path | None = None
    stored_columns: Mapping[str, Column] | None = field(default=None, repr=False)

    @cached_property
    def columns(self) -> Mapping[str, Column]:
        """The predictors. Plain arrays are not kept twice: they come back from the design."""
        if self.stored_columns is not None:
            return self.stored_columns
        scaling = self.schema.scaling
        raw = self.problem.design * scaling.scale + scaling.centre
        return dict(zip(self.schema.columns[1:], raw.T[1:], strict=True))

    def row_label(self, row: int) -> object:
        """A frame's index label, or a file's row number counting from 1."""
        if self.index is not None:
            return self.index[row]
        return int(row if self.positions is None else self.positions[row]) + (
            self.stored_columns is not None
        )

    def with_priors(self, priors: Priors) -> "Dataset":
        """The same rows under other priors."""
        return replace(self, problem=replace(self.problem, priors=priors))


def _priors_used(
    names: list[str], stated: list[TermPrior], problem: Problem, groups: Mapping[str, GroupPrior]
) -> list[TermPriorUsed]:
    priors, scale = problem.priors, problem.scaling.scale
    used = [
        TermPriorUsed(name, "Flat")
        if isinstance(prior, Flat)
        else TermPriorUsed(name, type(prior).__name__, location, width, df if df < np.inf else None)
        for name, prior, location, width, df in zip(
            names,
            stated,
            (priors.location / scale).tolist(),
            (priors.scale / scale).tolist(),
            priors.df.tolist(),
            strict=True,
        )
    ]
    used += [TermPriorUsed(f"sd({name})", str(prior)) for name, prior in groups.items()]
    if isinstance(priors.learned_scale, LearnedScale):
        used.append(TermPriorUsed(LEARNED_SCALE, str(priors.learned_scale)))
    return used


def assemble(
    *,
    encoder: Encoder,
    aliases: list[list[str]],
    design: Array,
    scaling: Scaling,
    outcome: Outcome,
    counts: Array,
    offset: Array | None,
    variables: dict[str, Variable],
    groups: Mapping[str, Labels],
    options: Options,
) -> tuple[Problem, Schema]:
    """Add the priors to an encoded table."""
    contrasts, names = len(counts) - 1, [names[0] for names in aliases]
    if outcome.family != "binary" and (groups or offset is not None):
        raise InputError("Group intercepts and offsets need a binary outcome; leave them out.")
    groups = dict(sorted(groups.items(), key=lambda item: len(item[1].levels)))
    check_size(1, contrasts * len(names) + sum(len(g.levels) for g in list(groups.values())[:-1]))
    stated, group_priors = stated_priors.assign(
        options.priors, aliases, scaling.intercept, list(groups)
    )
    problem = Problem(
        design,
        counts,
        np.broadcast_to(0.0 if offset is None else offset, (contrasts, len(design))),
        scaling,
        Priors.of(stated, scaling, contrasts),
        tuple(names),
        tuple(
            Grouping(labels.codes, len(labels.levels), prior)
            for labels, prior in zip(groups.values(), group_priors, strict=True)
        ),
    )
    notes = []
    if scaling.intercept and scaling.constant.any():
        notes.append(f"Constant in the rows used: {listing(np.array(names)[scaling.constant])}.")
    return problem, Schema(
        encoder,
        names,
        outcome,
        variables,
        scaling,
        _priors_used(names, stated, problem, dict(zip(groups, group_priors, strict=True))),
        RowsUsed(len(design), counts.sum(axis=1).tolist(), notes=notes),
        {name: list(labels.levels) for name, labels in groups.items()},
        missing=list(options.missing),
    )
