"""The rows of a model in every form needed later, and the step that adds the priors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_logreg.core.blocks import Array
from bayes_logreg.core.distributions import Flat, GroupPrior, LearnedScale, TermPrior
from bayes_logreg.core.priors import Priors
from bayes_logreg.core.problem import Grouping, Problem
from bayes_logreg.core.scaling import Scaling
from bayes_logreg.errors import InputError, listing
from bayes_logreg.tables import stated_priors
from bayes_logreg.tables.columns import Column, Labels
from bayes_logreg.tables.encoder import Encoder, check_size
from bayes_logreg.tables.outcome import (
    FAMILIES,
    Outcome,
)
from bayes_logreg.tables.schema import (
    LEARNED_SCALE,
    RowsUsed,
    Schema,
    TermPriorUsed,
    Variable,
)


@dataclass(frozen=True)
class Options:
    """The keywords of `Model`."""

    event: object = None
    trials: Any = None
    weights: Any = None
    offset: Any = None
    priors: stated_priors.PriorSpec = None
    family: str = "binary"
    missing: Sequence[str] = ()
    encoding: str | None = None
    arrays: bool = False  # X and y: weights may be fractional, and every column is used

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise InputError(
                f"The family is 'binary' (also for counts) or 'multinomial', not {self.family!r}."
            )
        if self.trials is not None and (self.family != "binary" or self.event is not None):
            raise InputError(
                "With --trials the outcome counts successes, so --event and --family multinomial "
                "do not apply; for one class to a row, give the counts as --weights."
            )

    def as_keywords(self) -> str:
        """The options that were given, as the end of a Python call. Arrays appear by name only."""
        written = ""
        for option in fields(self):
            value = getattr(self, option.name)
            if option.name in ("trials", "weights", "offset") and not isinstance(value, str | None):
                written += f", {option.name}={option.name}"
            elif value not in (option.default, []) and option.name != "arrays":
                code = (
                    re.sub(r"\b(?=[A-Z]\w+\((\w+=|\)))", "blr.", repr(value))
                    if option.name == "priors"
                    else repr(value)
                )
                written += f", {option.name}={code}"
        return written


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
