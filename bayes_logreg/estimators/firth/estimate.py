"""Find the highest of Firth's maxima."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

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
from bayes_logreg.estimators.estimate import Basis, not_converged, refuse_groups
from bayes_logreg.estimators.firth.objective import (
    FirthObjective,
    JointFirthObjective,
    inflation,
    leverages,
    surrogates,
)
from bayes_logreg.estimators.firth.search import STEEPER, other_valleys
from bayes_logreg.estimators.intervals.profile import Maximum
from bayes_logreg.estimators.intervals.surface import Surface, Surrogates
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Objective, Optimum, inverse_root, minimise, stretch

PRECISION = 1e-5  # standard errors
ALIKE = 1000  # the variance inflation beyond which the columns are made orthogonal
SPARSE_ALIKE = 1e6  # which would fill in the zeros of a large factor
RIVALS = 10  # valleys followed to the bottom after each search
LEADERS, CLOSE = 3, 1.0  # so many optima are searched around, if this near the best in value
SAME_OPTIMUM = 1e-4  # squared standard errors


def _deciding_row(problem: Problem, best: Optimum, rival: Optimum) -> int | None:
    """The row, if there is one, that nearly alone holds one optimum and is let go at the other."""
    here, there = (leverages(problem, optimum.point, optimum.root) for optimum in (best, rival))
    change = np.abs(here - there)
    return int(change.argmax()) if change.max() > 0.5 else None


def _scoring(objective: Objective, point: Array) -> Array:
    """Fisher scoring, for as long as it closes in quickly. The value gives the information free."""
    (value, gradient), before = objective(point), np.inf
    while True:
        root = inverse_root(objective.curvature(point))
        distance = float(np.linalg.norm(gradient @ root))
        if not PRECISION < distance < 0.7 * before:
            return point
        trial = point - root @ (gradient @ root) * stretch(distance, value)
        there = objective(trial)
        if not there[0] < value:
            return point
        point, (value, gradient), before = trial, there, distance


def _optima(
    objective: Objective, rough: Array, rivals: Callable[[Optimum], list[Array]]
) -> list[Optimum]:
    """The distinct optima found, the best first. The best few are searched around in turn."""
    around = minimise(objective, _scoring(objective, rough), precision=PRECISION)
    optima, searched = [around] if around.converged else [], []
    while True:
        searched.append(around)
        for start in rivals(around)[:RIVALS]:
            found = minimise(objective, start, rounds=30, precision=PRECISION)
            gaps = [found.point - known.point for known in optima]
            if found.converged and all(gap @ found.curvature @ gap > SAME_OPTIMUM for gap in gaps):
                optima.append(found)
        if not optima:
            raise not_converged("Firth")
        optima.sort(key=lambda optimum: optimum.value)
        close = [each for each in optima[:LEADERS] if each.value < optima[0].value + CLOSE]
        waiting = [each for each in close if not any(each is done for done in searched)]
        if not waiting:
            return optima
        around = waiting[0]


def _survey(problem: Problem) -> Surface:
    """The objective with the optima that were found of it."""
    rough, axes = gentle_fit(problem, *starting_point(problem)).point, np.eye(problem.shape.terms)
    kind = FirthObjective if problem.family.by_row else JointFirthObjective
    objective = kind(problem)
    information = objective.curvature(rough)
    if not well_conditioned(problem, information):
        require_full_rank(problem)
    sparse = problem.row_length < problem.shape.terms
    if inflation(information, inverse_root(information)) > (SPARSE_ALIKE if sparse else ALIKE):
        # The estimate does not depend on the basis, but the determinant's rounding does.
        axes = orthogonalising(problem)
        objective = kind(replace(problem, design=problem.design @ axes))
        rough = gentle_fit(objective.problem).point
    if not isinstance(objective, FirthObjective):
        optima = _optima(
            objective, rough, lambda at: [factor * at.point for factor in (0, *STEEPER[:2])]
        )
        return Surface(objective.problem, objective, optima, axes, convex=False)
    valleys = partial(other_valleys, objective)
    optima = _optima(
        objective, rough, lambda at: [start for _, start in valleys(at.point, root=at.root)]
    )
    return Surface(objective.problem, objective, optima, axes, valleys, convex=False)


@dataclass(frozen=True, eq=False)
class PenalisedMaximum(Maximum):
    """The highest of `optima` maxima."""

    optima: int = 1
    deciding_row: int | None = None  # a row that by itself picks among them
    survey: Surface | None = field(default=None, repr=False)  # kept only to save repeating it
    kind = "penalised maximum"
    detail_names = ("optima", "deciding_row")

    def without_rows(self) -> Self:
        return replace(super().without_rows(), survey=None)

    def _make_surface(self, problem: Problem) -> Surface:
        survey = self.survey or _survey(problem)
        if not problem.family.by_row:
            return survey
        best = survey.optima[0]
        near = near_the_boundary(survey.problem, best.point)
        cheaper = Surrogates(*surrogates(survey.problem, best.point, best.root))
        return replace(
            survey, surrogates=cheaper, fewer_rows=FirthObjective(near) if near else None
        )


def fit(problem: Problem) -> PenalisedMaximum:
    """The highest optimum found from several starts."""
    refuse_groups(problem.shape)
    if problem.family.classes > 2:
        raise Unavailable(
            "Firth's method is implemented for two classes only; MAP and the posterior also "
            "give finite estimates."
        )
    require_enough_rows(problem)
    survey = _survey(problem)
    (best, *others), axes = survey.optima, survey.axes
    return PenalisedMaximum(
        Basis.of(problem),
        axes @ best.point,
        axes @ best.covariance @ axes.T,
        len(survey.optima),
        _deciding_row(survey.problem, best, others[0])
        if others and problem.family.by_row
        else None,
        survey,
    )
