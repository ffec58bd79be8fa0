"""With more slopes than rows, the likelihood cannot see most of their directions.

Standard variables z that share a Normal prior are as Normal in any rotation. Turn them so that the
rows see only the first few. Those make a smaller problem with the same likelihood, and the rest
keep their prior exactly, given any learned scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array, slices
from bayes_logreg.numerics.scaling import Scaling
from bayes_logreg.numerics.sparsity import sparse_if_cheaper
from bayes_logreg.priors.joint import Block, Priors, Statement
from bayes_logreg.priors.prior import LocallyScaled


@dataclass(frozen=True)
class Reduced:
    """A smaller `problem`. Its terms are the standard coefficients `kept`, then the turned z."""

    problem: Problem
    whole: Problem
    kept: Array
    turned: Array
    axes: Array  # (turned, rows), orthonormal
    spread: int | None  # which one multiplies the turned z

    def restore(self, points: Array, random: np.random.Generator | None = None) -> Array:
        """Points of the whole problem. What the rows cannot see is drawn, or else is zero."""
        priors, shape, small = self.whole.priors, self.whole.shape, self.problem.shape
        inverse = sparse_if_cheaper(priors.inverse[: shape.terms, : shape.terms])
        flat, size = points.reshape(-1, points.shape[-1]), small.equations * small.terms
        found = np.empty((len(flat), flat.shape[1] - size + shape.equations * shape.terms))
        for block in slices(len(flat), 256):
            part = flat[block]
            coef: Array = part[:, :size].reshape(len(part), small.equations, -1)
            z: Array = np.zeros((*coef.shape[:2], len(self.turned)))
            if random:
                z = priors.mixing @ random.standard_normal(z.shape)
                if self.spread is not None:
                    z *= np.exp(small.split(part).log_spreads[:, self.spread, None, None])
            z, coef = z.reshape(-1, z.shape[-1]), coef.reshape(-1, small.terms)
            z += (coef[:, len(self.kept) :] - z @ self.axes) @ self.axes.T
            standard = np.empty((shape.terms, len(z)))
            standard[self.kept] = coef[:, : len(self.kept)].T
            standard[self.turned] = (z * priors.scale[self.turned] + _centre(priors, self.turned)).T
            found[block] = np.hstack(
                [(inverse @ standard).T.reshape(len(part), -1), part[:, size:]]
            )
        return found.reshape(*points.shape[:-1], -1)


def _centre(priors: Priors, rows: Array) -> Array:
    return (priors.location - priors.shift)[rows]


def _normal_slopes(priors: Priors, block: Block) -> Array:
    """The block's standard coefficients that may be turned."""
    prior, rows = block.prior, np.repeat(priors.order, len(priors.mixing))[block.span]
    if not (prior.gaussian and prior.proper) or isinstance(prior, LocallyScaled):
        return rows[:0]
    return np.intersect1d(rows, np.flatnonzero(priors.marked(lambda each: each.is_slope)))


def reduce(problem: Problem) -> Reduced | None:
    """The smaller problem, if there is one."""
    priors, shape = problem.priors, problem.shape
    if problem.rows >= shape.terms or any(each.column is not None for each in shape.effects):
        return None
    block = max(priors.coefficient_blocks, key=lambda each: len(_normal_slopes(priors, each)))
    if len(turned := _normal_slopes(priors, block)) <= problem.rows:
        return None
    kept = np.setdiff1d(np.arange(shape.terms), turned)
    standard = problem.design @ priors.inverse[: shape.terms, : shape.terms]
    axes, triangle = np.linalg.qr((standard[:, turned] * priors.scale[turned]).T)
    design = np.asfortranarray(np.hstack([standard[:, kept], triangle.T]))

    position = {row: k for k, row in enumerate(kept.tolist())}
    statements = [
        each._replace(rows=tuple(map(position.__getitem__, each.rows)))
        for each in priors.statements
        if each.rows[0] in position
    ]
    statements.append(
        Statement("", "named", block.prior, 1.0, tuple(range(len(kept), len(design.T))))
    )
    smaller = replace(
        priors,
        statements=tuple(statements),
        matrix=np.eye(len(design.T)),
        shift=np.pad(priors.shift[kept], (0, problem.rows)),
        location=np.pad(priors.location[kept], (0, problem.rows)),
        scale=np.pad(priors.scale[kept], (0, problem.rows), constant_values=1),
    )
    small = replace(
        problem,
        design=design,
        offset=problem.offset + standard[:, turned] @ _centre(priors, turned),
        scaling=Scaling.as_it_is(design, problem.scaling.intercept),
        priors=smaller.with_gaps(shape.gaps) if shape.gaps else smaller,
        names=("",) * len(design.T),
    )
    spread = priors.scaled_blocks.index(block) if block.prior.spread else None
    return Reduced(small, problem, kept, turned, axes, spread)
