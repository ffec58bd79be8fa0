"""Polyhedral cones {d : faces @ d >= 0}, whose faces are rows of unit length.

Few faces matter to any one question, so each solver starts from a small working set and adds
the faces that its answer violates.
"""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

import numpy as np
from scipy import linalg, optimize

from bayes_logreg.errors import Unavailable
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.scaling import spread_out_rows
from bayes_logreg.numerics.sparsity import sparse_if_cheaper

TIE = 1e-9  # a smaller margin, on rows of unit length, counts as none
RANK_TOLERANCE = 1e-7
BUDGET = 1.5e9  # faces x dimension x faces used, over all the coefficients: a few seconds


def unit_rows(matrix: Array) -> Array:
    """Each row divided by its length; rows of zeros stay."""
    length = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(length > 0, length, 1)


def split_space(rows: Array) -> tuple[Array, Array]:
    """Orthonormal bases, as columns, of the rows' span and of the directions they miss."""
    size = rows.shape[1]
    if not len(rows):
        return np.empty((size, 0)), np.eye(size)
    _, singular, axes = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    rank = np.count_nonzero(singular > RANK_TOLERANCE * singular[0])
    return axes[:rank].T, axes[rank:].T


def _worst_violations(faces: Array, direction: Array, working: Array) -> Array:
    margins = faces @ direction
    margins[working] = 0
    violated = np.flatnonzero(margins < -TIE / 10)
    return violated[np.argsort(margins[violated])[: 5 * len(direction)]]


def _widest_direction(faces: Array) -> Array:
    """The direction in the cone and the unit box that has the largest total margin."""
    working = spread_out_rows(len(faces), 200 + 10 * faces.shape[1])
    total = faces.mean(axis=0)
    total /= np.abs(total).max() or 1
    while True:
        result = optimize.linprog(
            -total,
            A_ub=-faces[working],
            b_ub=np.zeros(len(working)),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
        if result.x is None:
            raise Unavailable(
                "Separation could not be decided, because the predictors span too many orders "
                "of magnitude; transform them, for example with log()."
            )
        extra = _worst_violations(faces, result.x, working)
        if not len(extra):
            return result.x
        working = np.concatenate([working, extra])


def strict_faces(faces: Array) -> tuple[Array, Array]:
    """Which faces some direction in the cone clears strictly, and a direction that clears all.

    Faces already cleared can be left out of the next programme: enough of the earlier
    direction, added to the next, clears them again.
    """
    strict = np.zeros(len(faces), dtype=bool)
    inside = np.zeros(faces.shape[1])
    while not strict.all():
        direction = _widest_direction(faces[~strict])
        margins = faces @ direction
        cleared = ~strict & (margins > TIE)
        if not cleared.any():
            break
        if strict.any():
            inside *= 1 + 2 * np.max(-margins[strict] / (faces @ inside)[strict], initial=0)
        inside += direction
        strict |= cleared
    return strict, inside


def _nearest_sum(faces: Array, target: Array) -> Array:
    """The non-negative amounts of the faces whose sum comes nearest to the target.

    `nnls` is quick, but among tied faces it can stop short without saying so. At the true
    optimum the gap points into the cone and away from the target, so that is checked.
    """
    amounts = optimize.nnls(faces.T, target, maxiter=50 * len(faces))[0]
    gap = amounts @ faces - target
    size = np.linalg.norm(gap)
    if size < TIE or ((faces @ gap).min() > -1e-6 * size and target @ gap < 0):
        return amounts
    return optimize.lsq_linear(faces.T, target, (0, np.inf), method="bvls", tol=1e-14).x


@dataclass(frozen=True)
class Cone:
    """The directions `basis @ d` with `faces @ d >= 0`; `inside` is strictly within them."""

    basis: Array  # (coefficients, dimension), orthonormal
    faces: Array  # (faces, dimension)
    inside: Array  # (dimension,)

    @cached_property
    def _nearest(self) -> Array:
        return np.argsort(self.faces @ self.inside)[: 50 + 20 * len(self.inside)]

    @cached_property
    def _span(self) -> Array:
        return linalg.orth(self.faces.T)

    def _settle(self, target: Array, others: Array) -> tuple[Array, Array, int]:
        """Decide whether target . d >= 0 all over the cone.

        By Farkas' lemma it is, exactly if the target is a non-negative sum of faces. Whichever
        proof turns up is tried on `others` too. Returns proved, disproved, and the work.
        """
        working, neither = self._nearest, np.zeros(len(others), dtype=bool)
        work = 0
        while True:
            faces = self.faces[working]
            amounts = _nearest_sum(faces, target)
            gap, work = amounts @ faces - target, work + faces.size * int(np.count_nonzero(amounts))
            if np.linalg.norm(gap) < TIE:
                used = faces[amounts > 0]
                shares = np.maximum(others @ np.linalg.pinv(used), 0)
                proved = np.linalg.norm(shares @ used - others, axis=1) < TIE
                proved[0] = True
                return proved, neither, work
            witness = gap / np.linalg.norm(gap)
            extra = _worst_violations(self.faces, witness, working)
            if not len(extra):
                disproved = others @ witness < -1e-6
                disproved[0] = True
                return neither, disproved, work
            working = np.concatenate([working, extra])

    def _one_sided(self, targets: Array, budget: float = np.inf) -> Array:
        """1 for each target that is never negative on the cone, else 0; nan once out of budget."""
        found = np.where(targets.any(axis=1), np.nan, 0)
        for block in slices(len(targets), 2048):
            pending = np.arange(len(targets))[block][np.isnan(found[block])]
            # Where no row's margin changes, a direction and its opposite are both in the cone.
            if len(pending) and len(self.faces) < len(self.inside):
                within = np.linalg.norm(targets[block] @ self._span, axis=1)[pending - block.start]
                found[pending[within < 1 - 1e-6]], pending = 0, pending[within >= 1 - 1e-6]
            while len(pending) and budget > 0:
                proved, disproved, work = self._settle(targets[pending[0]], targets[pending])
                found[pending[proved]], found[pending[disproved]] = 1, 0
                pending, budget = pending[~(proved | disproved)], budget - work
        return found

    @cached_property
    def _answers(self) -> dict[bytes, float]:
        return {}

    def fates(self, functionals: Array, remembered: bool = True) -> tuple[Array, Array]:
        """`limits`, and which are nan only because the time for them ran out.

        Coefficients are asked about again and again, so their answers are `remembered`.
        """
        targets = sparse_if_cheaper(functionals) @ self.basis
        lengths = np.sqrt(np.vecdot(targets, targets))
        moving = lengths > TIE * np.sqrt(np.vecdot(functionals, functionals))
        signs = np.sign(targets @ self.inside) * moving
        targets *= (signs / np.where(moving, lengths, 1))[:, None]
        if remembered:
            names = [sha256(row.round(9) + 0.0).digest() for row in targets]
            new = [
                k
                for k, name in enumerate(names)
                if name not in self._answers or (len(names) == 1 and np.isnan(self._answers[name]))
            ]
            self._answers.update(
                zip(
                    (names[k] for k in new),
                    self._one_sided(targets if len(new) == len(names) else targets[new], BUDGET),
                    strict=True,
                )
            )
            found = np.array([self._answers[name] for name in names])
        else:
            found = self._one_sided(targets)
        ends = np.where(found == 1, np.copysign(np.inf, signs), np.nan)
        return np.where(moving, ends, 0.0), np.isnan(found)

    def limits(self, functionals: Array) -> Array:
        """Where each row's `functional . coef` goes along the cone: 0, +inf, -inf or nan (both)."""
        return self.fates(functionals, remembered=False)[0]


def essential_faces(faces: Array, inside: Array) -> Array:
    """Drop the faces that are plainly redundant: repeats, and in a plane all but the outer two."""
    if len(faces) and faces.shape[1] == 2:
        angles = np.arctan2(faces @ [-inside[1], inside[0]], faces @ inside)
        faces = faces[[angles.argmin(), angles.argmax()]]
    keys = np.ascontiguousarray(faces.round(11) + 0.0)
    as_bytes = keys.view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    return faces[np.unique(as_bytes, return_index=True)[1]]
