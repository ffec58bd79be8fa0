"""Decide exactly whether the data are separated, and so whether the MLE exists.

Take all directions in which moving the coefficients fits no row worse. They form a cone. If
it holds more than the origin, the likelihood rises for ever along it and has no maximum.
See Albert and Anderson (1984), and Konis (2007) for the linear programme.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.core.starting import starting_point
from bayes_logreg.errors import Unavailable, listing, plural
from bayes_logreg.numerics.blocks import Array, map_blocks, single_threaded_blas
from bayes_logreg.numerics.cone import Cone, essential_faces, split_space, strict_faces, unit_rows
from bayes_logreg.numerics.optimise import Optimum, minimise
from bayes_logreg.numerics.scaling import spread_out_rows

TRIAL_ROUNDS = 3  # enough to find most MLEs that exist


@dataclass(frozen=True)
class Separation:
    """The verdict on a data set."""

    kind: str  # "none", "quasi-complete" or "complete"
    limits: Array  # for each coefficient: 0 if it is finite, +inf, -inf, or nan if undetermined
    rows: int = 0  # how many rows are separated
    cone: Cone | None = None
    ruled_out: Array | None = None  # (classes, rows): probabilities that go to zero
    unsettled: int = 0  # of the undetermined: how many are so because deciding would be slow


def well_conditioned(problem: Problem, information: Array) -> bool:
    """Whether the data clearly inform every direction, which also rules out collinearity."""
    floor = 1e-9 * max(np.trace(information), problem.trials.mean())
    return not linalg.lapack.dpotrf(information - floor * np.eye(len(information)))[1]


def proves_overlap(problem: Problem, fit: Optimum) -> bool:
    """Whether an NLL fit shows that nothing is separated or collinear.

    If a Newton step would hardly move any linear predictor, the stepped residuals are positive
    weights that balance the rows, and by Stiemke's lemma no separating direction exists.
    """
    moves = (np.abs(fit.last_step) * problem.reach).reshape(problem.shape.equations, -1).sum(axis=1)
    return bool(fit.converged and moves.max() < 0.1 and well_conditioned(problem, fit.curvature))


def find_separation(problem: Problem, guess: Array | None = None, signs: bool = True) -> Separation:
    """Classify every row by linear programming and, for `signs`, every coefficient.

    A `guess` that already sorts every row correctly saves the programme.
    """
    by_term, ruled_out_by = problem.family.inequalities(problem.design, problem.counts)
    faces = unit_rows(problem.shape.functionals(by_term))
    if guess is not None and (faces @ guess).min(initial=np.inf) > 1e-6 * np.linalg.norm(guess):
        strict, inside = np.ones(len(faces), dtype=bool), guess / np.abs(guess).max()
    else:
        strict, inside = strict_faces(faces)
    if not strict.any():
        return Separation("none", np.zeros(problem.shape.coefficients))
    basis = split_space(faces[~strict])[1]
    if not basis.size:  # the margins were rounding error: the other rows pin every direction
        return Separation("none", np.zeros(problem.shape.coefficients))
    inside = inside @ basis
    cone = Cone(basis, essential_faces(unit_rows(faces[strict] @ basis), inside), inside)
    ruled_out = ruled_out_by(strict)
    kind = "complete" if strict.all() else "quasi-complete"
    limits, unsettled = cone.fates(problem.to_user if signs else problem.to_user[:0])
    return Separation(
        kind, limits, int(ruled_out.any(axis=0).sum()), cone, ruled_out, int(unsettled.sum())
    )


@single_threaded_blas
@np.errstate(all="ignore")
def analyse(problem: Problem, signs: bool = True) -> Separation:
    """The verdict, skipping the linear programme when a short search proves overlap."""
    problem = replace(problem, groups=())
    if problem.rows > problem.shape.terms:
        trial = minimise(
            NegativeLogLikelihood(problem), *starting_point(problem), rounds=TRIAL_ROUNDS
        )
        if proves_overlap(problem, trial):
            return Separation("none", np.zeros(problem.shape.coefficients))
        return find_separation(problem, trial.point, signs)
    return find_separation(problem, signs=signs)


def overlapping_part(problem: Problem, ruled_out: Array) -> Problem:
    """What is left to fit once every separated probability has reached zero."""
    limit = replace(problem, offset=problem.offset + problem.family.ruling_out(ruled_out))
    return limit.take((~ruled_out).sum(axis=0) > 1)


def near_the_boundary(problem: Problem, point: Array) -> Problem | None:
    """The rows that are not fitted all but perfectly, if they are a small part of many."""
    least = max(2000, 50 * len(point))
    if problem.rows < 4 * least or not problem.family.by_row:
        return None
    doubt = problem.fitted(point).log_probabilities()
    doubt[problem.counts == problem.trials] = -np.inf
    doubt = doubt.max(axis=0)  # the log probability of a row's likeliest wrong class
    kept = doubt >= min(-40, np.partition(doubt, -least)[-least])
    return problem.take(kept) if kept.mean() < 0.25 else None


def _triangle(problem: Problem) -> Array:
    """The R of a QR factorisation of the design, with its rows at unit length."""

    design = problem.family.identifying(problem.design)

    def of(rows: slice) -> Array:
        return np.linalg.qr(unit_rows(design[rows]), mode="r")

    parts = map_blocks(of, problem.rows, min(problem.shape.terms, 16))
    return np.linalg.qr(np.vstack(list(parts)), mode="r")


def aliased_directions(problem: Problem) -> Array:
    """(terms, k): combinations of coefficients that change no row's prediction."""
    sample = spread_out_rows(problem.rows, 1000 + 2 * problem.shape.terms)
    if (
        len(sample) < problem.rows / 4
        and not (none := aliased_directions(problem.take(sample))).size
    ):
        return none
    return split_space(_triangle(problem))[1]


def aliased_terms(problem: Problem) -> Array:
    """Which working coefficients take part in `aliased_directions`."""
    return np.linalg.norm(aliased_directions(problem), axis=1) > 1e-6


def orthogonalising(problem: Problem) -> Array:
    """A basis in which a full-rank design's columns are unlike, and the first is unchanged."""
    triangle = _triangle(problem)
    return linalg.solve_triangular(triangle, triangle[0, 0] * np.eye(len(triangle)))


def require_enough_rows(problem: Problem) -> None:
    """Refuse a likelihood-only fit with more terms than rows."""
    if problem.shape.terms > problem.rows:
        raise Unavailable(
            f"There are {problem.shape.terms} terms but only {plural(problem.rows, 'row')}, so "
            "the data alone cannot determine them; use fewer terms, or MAP or the posterior."
        )


def require_full_rank(problem: Problem) -> None:
    """Refuse a likelihood-only fit whose columns cannot be told apart."""
    require_enough_rows(problem)
    names = np.array(problem.names)
    aliased = aliased_directions(problem)
    if not aliased.size:
        return
    involved = np.linalg.norm(unit_rows(problem.scaling.to_user) @ aliased, axis=1) > 1e-6
    constant = involved & problem.scaling.constant
    involved[: int(problem.scaling.intercept)] = False
    causes = []
    if constant.any():
        verb = "is" if constant.sum() == 1 else "are"
        causes.append(f"{listing(names[constant], 30)} {verb} constant")
    if (involved & ~constant).any() or not causes:
        causes.append(f"{listing(names[involved & ~constant], 30) or 'The columns'} are collinear")
    raise Unavailable(
        f"{', and '.join(causes)}, so the data alone cannot tell the effects apart; drop a "
        "redundant term, or use MAP or the posterior."
    )
