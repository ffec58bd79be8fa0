"""Firth's method: maximum likelihood under Jeffreys' penalty, which is always finite.

`firth_objective` has the formulas. There can be several optima, so `firth_search` looks around.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.core.separation import (
    near_the_boundary,
    orthogonalising,
    require_enough_rows,
    require_full_rank,
    well_conditioned,
)
from bayes_logreg.core.starting import gentle_fit, starting_point
from bayes_logreg.errors import Unavailable
from bayes_logreg.estimators import profile
from bayes_logreg.estimators.estimate import Intervals, PointEstimate, not_converged, refuse_groups
from bayes_logreg.estimators.firth_objective import (
    FirthObjective,
    inflation,
    leverages,
    with_pseudo_counts,
)
from bayes_logreg.estimators.firth_search import other_valleys
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Optimum, inverse_root, minimise

PRECISION = 1e-5  # standard errors
ALIKE = 1000  # the variance inflation beyond which the columns are made orthogonal
RIVALS = 10  # valleys followed to the bottom after each search


def _deciding_row(problem: Problem, best: Optimum, rival: Optimum) -> int | None:
    """The row, if there is one, that nearly alone holds one optimum and is let go at the other."""
    here, there = (leverages(problem, optimum.point, optimum.root) for optimum in (best, rival))
    change = np.abs(here - there)
    return int(change.argmax()) if change.max() > 0.5 else None


def _optima(objective: FirthObjective, rough: Array) -> list[Optimum]:
    """The distinct optima found, the best first. The best few are searched around in turn."""
    around = minimise(objective, rough, precision=PRECISION, free_curvature=True)
    optima, searched = [around] if around.converged else [], []
    while True:
        searched.append(around)
        for _, start in other_valleys(objective, around.point, root=around.root)[:RIVALS]:
            found = minimise(objective, start, rounds=30, precision=PRECISION)
            gaps = [found.point - known.point for known in optima]
            if found.converged and all(gap @ found.curvature @ gap > 1e-4 for gap in gaps):
                optima.append(found)
        if not optima:
            raise not_converged("Firth")
        optima.sort(key=lambda optimum: optimum.value)
        close = [each for each in optima[:3] if each.value < optima[0].value + 1]
        waiting = [each for each in close if not any(each is done for done in searched)]
        if not waiting:
            return optima
        around = waiting[0]


def _intervals(
    objective: FirthObjective, optima: list[Optimum], functionals: Array, level: float
) -> Intervals:
    problem, best = objective.problem, optima[0]
    valleys = partial(other_valleys, objective)
    likeness = with_pseudo_counts(problem, best.point, best.root)
    near = near_the_boundary(problem, best.point)
    fewer_rows = FirthObjective(near) if near else None
    return profile.intervals(
        problem, objective, optima, functionals, level, valleys, likeness, fewer_rows
    )


def fit(problem: Problem) -> PointEstimate:
    """The highest optimum found from several starts."""
    refuse_groups(problem.shape)
    if problem.shape.contrasts > 1:
        raise Unavailable(
            "Firth's method is implemented for two classes only; MAP and the posterior also "
            "give finite estimates."
        )
    require_enough_rows(problem)
    objective, rough = FirthObjective(problem), gentle_fit(problem, *starting_point(problem)).point
    information, basis = objective.curvature(rough), np.eye(problem.shape.terms)
    if not well_conditioned(problem, information):
        require_full_rank(problem)
    if inflation(information, inverse_root(information)) > ALIKE:
        # The estimate does not depend on the basis, but the determinant's rounding does.
        basis = orthogonalising(problem)
        objective = FirthObjective(replace(problem, design=problem.design @ basis))
        rough = gentle_fit(objective.problem).point

    best, *others = optima = _optima(objective, rough)
    return PointEstimate(
        basis @ best.point,
        basis @ best.covariance @ basis.T,
        profile=partial(_intervals, objective, optima, problem.to_user @ basis),
        deciding_row=_deciding_row(objective.problem, best, others[0]) if others else None,
        optima=len(optima),
    )
