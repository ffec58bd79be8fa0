"""Split a problem into the form of its PyMC model and the numbers that go into it.

Problems of one form share one compiled log density, whatever their size.
"""

from dataclasses import astuple
from typing import Any, NamedTuple

import numpy as np

from bayes_logreg.core.priors import Priors
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array


class Structure(NamedTuple):
    """What the model's graph depends on."""

    multiclass: bool
    kinds: tuple[str, ...]  # of the coefficients' priors
    spreads: tuple[str, ...]  # class names of the spreads' priors
    groupings: int


class Numbers(NamedTuple):
    """The model's data, as arrays or as PyTensor variables."""

    design: Any  # (terms, rows)
    successes: Any  # (contrasts, rows)
    trials: Any
    offset: Any  # (contrasts, rows)
    location: Any
    scale: Any
    anchor: Any  # (2, terms): a 1 that marks the intercept, and `Priors.anchor`
    mixing: Any
    df: Any  # of the Student t terms
    spread_parameters: Any  # (spreads, 2)
    group_index: Any  # (groupings, rows)
    sizes: Any  # terms of each kind, then groups in each grouping
    order: Any  # where each term is when they are sorted by kind


def terms_by_kind(priors: Priors) -> dict[str, Array]:
    """The positions of the terms that have each kind of prior."""
    heavy = np.isfinite(priors.df)
    normal = ~(heavy | priors.flat | priors.learned)
    masks = {"normal": normal, "student": heavy, "flat": priors.flat, "learned": priors.learned}
    return {kind: np.flatnonzero(mask) for kind, mask in masks.items() if mask.any()}


def describe(problem: Problem) -> tuple[Structure, Numbers]:
    """The form and the numbers of a problem."""
    priors, kinds = problem.priors, terms_by_kind(problem.priors)
    structure = Structure(
        multiclass=problem.shape.contrasts > 1,
        kinds=tuple(kinds),
        spreads=tuple(type(prior).__name__ for prior in problem.spread_priors),
        groupings=len(problem.groups),
    )
    parameters = [(*astuple(prior), 0)[:2] for prior in problem.spread_priors]
    group_index = np.array([grouping.index for grouping in problem.groups], dtype=np.int64)
    return structure, Numbers(
        design=problem.design.T,
        successes=problem.counts[1:],
        trials=problem.trials,
        offset=problem.offset,
        location=priors.location,
        scale=priors.scale,
        anchor=np.array([~priors.slope, priors.anchor]),
        mixing=priors.mixing,
        df=priors.df[np.isfinite(priors.df)],
        spread_parameters=np.array(parameters, dtype=float).reshape(-1, 2),
        group_index=group_index.reshape(-1, problem.rows),
        sizes=np.array([*map(len, kinds.values()), *problem.shape.group_sizes], dtype=np.int64),
        order=np.argsort(np.concatenate(list(kinds.values()))).astype(np.int64),
    )
