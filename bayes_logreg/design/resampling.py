"""Draw a model's rows again, and learn again all that the model learned from them."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_logreg.core.problem import Grouping, Problem, Rows
from bayes_logreg.design.dataset import Dataset
from bayes_logreg.design.groupings import GroupEffect
from bayes_logreg.design.options import Options
from bayes_logreg.design.rebuilding import rebuild
from bayes_logreg.families.conditional import Conditional
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.reading.columns import Labels


def _lies_within(inner: Array, outer: Array) -> bool:
    """Whether rows that share a code of `inner` always share one of `outer`."""
    home = np.empty(inner.max() + 1, dtype=int)
    home[inner] = outer
    return bool(np.array_equal(home[inner], outer))


def units(groupings: list[Array]) -> Array | None:
    """Each row's unit, given each grouping's codes; None if observations are independent.

    Of nested groupings it is the outermost. Crossed ones cannot all be kept whole, so it is the
    one with most groups.
    """
    ordered = sorted(groupings, key=np.max)
    return next((codes for codes in ordered if _lies_within(ordered[-1], codes)), None)


def units_of(problem: Problem) -> Array | None:
    """What a resample of the problem keeps whole."""
    sets = problem.family.sets
    return units([grouping.index for grouping in problem.groups]) if sets is None else sets


@dataclass(frozen=True)
class Resample:
    """Rows of a problem, with the counts and the groups that they now have."""

    rows: Array
    counts: Array
    groups: tuple[Grouping, ...] = ()
    sets: Array | None = None

    def of(self, problem: Problem) -> Problem:
        """These rows, with the columns and priors that the problem has."""
        effects = tuple(
            (prior, grouping.size)
            for (prior, _), grouping in zip(problem.priors.groups, self.groups, strict=True)
        )
        priors = replace(problem.priors, groups=effects)
        taken = problem.take(self.rows)
        family = taken.family if self.sets is None else Conditional.in_sets(self.sets, self.counts)
        return replace(taken, counts=self.counts, groups=self.groups, priors=priors, family=family)


def resample(problem: Problem, random: np.random.Generator, size: int | None = None) -> Resample:
    """Draw units with replacement: as many as there are, or enough for `size` observations.

    A row that counts many observations is as many units. A group drawn twice is two groups.
    """
    total, unit = problem.trials.sum(), units_of(problem)
    if unit is None and not (problem.counts % 1).any():
        seen = problem.counts > 0
        counts = np.zeros(seen.shape)
        counts[seen] = random.multinomial(size or int(total), problem.counts[seen] / total)
        rows = np.flatnonzero(counts.any(axis=0))
        return Resample(rows, counts[:, rows])

    unit = np.arange(problem.rows) if unit is None else unit  # fractional weights stay with rows
    sizes = np.bincount(unit)
    chosen = random.integers(len(sizes), size=max(2, round(len(sizes) * (size or total) / total)))
    copy = np.repeat(np.arange(len(chosen)), sizes[chosen])
    back = np.cumsum(sizes[chosen])[copy] - np.arange(len(copy))
    rows = np.argsort(unit, kind="stable")[np.cumsum(sizes)[chosen][copy] - back]
    groups = []
    for grouping in problem.groups:
        apart = copy * grouping.size * _lies_within(grouping.index, unit)
        labels, index = np.unique(grouping.index[rows] + apart, return_inverse=True)
        groups.append(Grouping(index, grouping.effect._replace(size=len(labels))))
    return Resample(
        rows, problem.counts[:, rows], tuple(groups), None if problem.family.by_row else copy
    )


def relearn(data: Dataset, sample: Resample, options: Options) -> tuple[Dataset, Rows]:
    """The model of a resample, and all of the original rows as it encodes them, in new groups.

    Knots, centres, scaling and priors come from the resample alone. A level that it lacks keeps
    a column of zeros, so that rows with that level can still be predicted.
    """
    old, encoder = data.schema, data.schema.encoder.untrained()
    repeats = np.bincount(sample.rows, sample.counts.sum(axis=0), data.problem.rows)
    columns = {name: column[sample.rows] for name, column in data.columns.items()}

    def where(row: int) -> str:
        return "a resampled row"

    def groups(scaling: Scaling) -> list[tuple[GroupEffect, Labels]]:
        return [
            (
                each._replace(effect=grouping.effect.on(old.scaling, scaling)),
                Labels(grouping.index, tuple(map(str, range(grouping.size)))),
            )
            for each, grouping in zip(old.effects, sample.groups, strict=True)
        ]

    raw = encoder.train(data.columns, repeats, where)
    problem, schema = rebuild(
        data, encoder, sample.rows, columns, sample.counts, options, where, groups
    )
    everyone = replace(Rows.of(data.problem), design=schema.scaling.apply(raw))
    return Dataset(problem, schema, stored_columns=columns), in_new_groups(everyone)


def in_new_groups(rows: Rows) -> Rows:
    """The rows, as if none of their groups had been seen."""
    return replace(rows, groups=[np.full(len(index), -1) for index in rows.groups])
