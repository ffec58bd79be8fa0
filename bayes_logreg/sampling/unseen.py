"""With more coefficients than log odds, the likelihood cannot see most directions.

Under fixed Gaussian priors the whitened posterior is exactly standard Normal along those, and
independent of the rest. So only the others are sampled, and these are drawn afterwards.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.chains import Chains
from bayes_logreg.sampling.whitening import Whitening


def set_aside(problem: Problem, whitening: Whitening) -> tuple[Whitening, Array]:
    """The coordinates that are left to sample, and the axes that were set aside."""
    priors, shape, axes = problem.priors, problem.shape, whitening.axes
    if problem.rows >= shape.terms or priors.spreads or shape.gaps or not priors.gaussian:
        return whitening, axes[:, :0]
    seen = shape.log_odds(axes.T, problem.design).reshape(len(axes), -1)
    turned, count = axes @ linalg.qr(seen)[0], seen.shape[1]
    return whitening._replace(axes=turned[:, :count]), turned[:, count:]


def restore(run: Chains, unseen: Array, seed: int) -> Chains:
    """Add independent draws along the axes that were set aside."""
    if not unseen.size:
        return run
    z = np.random.default_rng([seed, 1]).standard_normal((*run.points.shape[:2], unseen.shape[1]))
    return replace(run, points=run.points + z @ unseen.T)
