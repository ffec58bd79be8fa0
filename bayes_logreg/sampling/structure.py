"""Split a problem into the form of its PyMC model and the numbers that go into it.

Problems of one form share one graph, whatever their size.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_logreg.core.problem import Problem
from bayes_logreg.families.family import Family
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.sparsity import is_sparse
from bayes_logreg.priors.prior import LocallyScaled, Prior, Spread
from bayes_logreg.sampling.fields import Function, Indices, Matrix, Vector
from bayes_logreg.sampling.whitening import Form

MOST_PARAMETERS = 4  # of one prior


class BlockForm(NamedTuple):
    """A block of the joint prior, without its numbers."""

    prior: type[Prior]
    joint: bool  # whether each part is a multivariate variable
    spread: int | None  # which of the spreads multiplies it


class Structure(NamedTuple):
    """What the model's graph depends on."""

    family: type[Family]
    several_equations: bool
    blocks: tuple[BlockForm, ...]  # the groupings' come last
    spreads: tuple[type[Spread], ...]
    slopes: tuple[bool, ...]  # which group effects are slopes
    form: Form

    @property
    def locally_scaled(self) -> type[LocallyScaled] | None:
        return next((b.prior for b in self.blocks if issubclass(b.prior, LocallyScaled)), None)


class Numbers(NamedTuple):
    """The model's data. The priors' locations and scales are folded into the first three."""

    to_design: Matrix  # from the standard variables z; the identity unless the design is sparse
    design: Matrix  # (terms, rows)
    offset: Matrix  # (equations, rows)
    to_gaps: Matrix  # (gaps, 1 + terms): a constant, then the weights of z
    counts: Matrix  # these two are as the family wants them
    outcome_index: Indices
    trials: Vector
    mixing: Matrix
    shapes: Indices  # (blocks, 2): parts and size
    parameters: Matrix  # a row for each block, then for each spread
    group_index: Indices  # (effects, rows)
    multipliers: Matrix  # (effects, rows)
    log_likelihood: Function  # of eta, with its gradient, for a family whose PyMC term loops


def _log_likelihood(problem: Problem, eta: Array) -> tuple[Array, Array]:
    fitted, seen = problem.family.at(eta[..., None, :]), (problem.counts, problem.trials)
    return -fitted.loss(*seen), -fitted.residuals(*seen)[..., 0, :]


def describe(problem: Problem) -> tuple[Structure, Numbers]:
    """The form and the numbers of a problem."""
    priors, groups, scaled = problem.priors, problem.groups, problem.priors.scaled_blocks
    structure = Structure(
        type(problem.family),
        problem.family.equations > 1,
        tuple(
            BlockForm(type(b.prior), b.joint, scaled.index(b) if b in scaled else None)
            for b in priors.blocks
        ),
        tuple(map(type, priors.spreads)),
        tuple(grouping.effect.column is not None for grouping in groups),
        Form.of(problem),
    )
    stated = [block.prior.shape_parameters for block in priors.blocks]
    stated += [tuple(spread.stated.values()) for spread in priors.spreads]
    family, terms = problem.family, problem.shape.terms
    counts, index = (Family if family.pymc_loops else type(family)).pymc_data(
        family, problem.counts
    )
    to_coef = (priors.inverse * priors.scale)[:, priors.order]
    centre, ones = priors.inverse @ (priors.location - priors.shift), np.ones(problem.rows)
    sparse = is_sparse(problem.design)
    return structure, Numbers(
        to_design=to_coef[:terms].T if sparse else np.eye(len(to_coef)),
        design=problem.design.T if sparse else to_coef[:terms].T @ problem.design.T,
        log_likelihood=partial(_log_likelihood, problem),
        offset=problem.offset + problem.design @ centre[:terms],
        to_gaps=np.column_stack([centre, to_coef])[terms:],
        counts=counts,
        outcome_index=index,
        multipliers=np.reshape(
            [ones * g.effect.multiplier(problem.design) for g in groups], (-1, len(ones))
        ),
        trials=problem.trials,
        mixing=priors.mixing,
        shapes=np.array([(block.parts, block.size) for block in priors.blocks]),
        parameters=np.array([(*row, *[0] * MOST_PARAMETERS)[:MOST_PARAMETERS] for row in stated]),
        group_index=np.array([g.index for g in groups], dtype=int).reshape(-1, problem.rows),
    )
