"""Coordinates for coefficients that each have a scale of their own, as under the horseshoe.

Given its prior width s, a coefficient about which the rows have the information h is

    coefficient = u / sqrt(h + 1 / s^2)

so u has about unit curvature whatever s is. Near zero that is the non-centred form, which has no
funnel. Once the coefficient has escaped it is the centred form, which has no narrow ridge. HMC can
then keep long steps without diverging. Nothing is dense in these coefficients, which may be many.

The coordinates are the log global scale, the log local scales, each u, and then those of
`whitening.py` for the rest of the model.
"""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from bayes_logreg.core.likelihood import NegativeLogLikelihood
from bayes_logreg.core.problem import Problem
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.priors.prior import LocallyScaled
from bayes_logreg.sampling.whitening import Form, Whitening, unwhiten


class Shrunk(NamedTuple):
    """The locally scaled part of a point, and the coordinates that are left."""

    log_global: Any
    log_locals: Any
    standard: Any  # the coefficients over their widths
    widths: Any
    log_jacobian: Any  # of `standard`
    rest: Any


def following_local_scales(
    problem: Problem, whiten: Callable[[Problem, Array], Whitening]
) -> Whitening:
    """`whiten` gives coordinates for a Normal stand-in, in which some functionals are held."""
    priors, block = problem.priors, problem.priors.scaled_blocks[-1]
    held = priors.jacobian[block.span]
    w = whiten(replace(problem, priors=priors.without_local_scales()), held)
    axes = np.linalg.inv(priors.jacobian)[:, block.span]
    information = NegativeLogLikelihood(problem).curvature(np.append(w.centre, w.inner_centre))
    determined = min(problem.rows / len(held), 1)  # the rows cannot inform more than their number
    padded = np.pad(axes, [(0, len(w.centre) - len(axes)), (0, 0)])
    spread = priors.spreads[-1].draw(101, np.random.default_rng(0))
    return w._replace(
        centre=w.centre - padded @ priors.to_standard(w.centre[: len(axes)])[block.span],
        local_axes=padded,
        local_information=determined * ((information @ axes) * axes).sum(axis=0),
        local_index=priors.local_index[None],
        local_centre=np.pad(np.log([np.median(spread)]), (0, priors.local_scales)),
        local_parameters=np.array(block.prior.shape_parameters, dtype=float),
    )


def shrunk(z: Any, w: Whitening, kind: type[LocallyScaled], xp: ModuleType = np) -> Shrunk:
    """From whitened coordinates (..., dimension). `xp` is as for `unwhiten`."""
    scales = w.local_centre.shape[0]
    end = scales + w.local_information.shape[0]
    log_global, log_locals = z[..., 0] + w.local_centre[0], z[..., 1:scales]
    products = xp.exp(log_global)[..., None] * xp.exp(log_locals)
    widths = kind.widths(products, w.local_parameters, xp)[..., w.local_index[0]]
    narrowing = 1 + w.local_information * widths**2
    standard = z[..., scales:end] / xp.sqrt(narrowing)
    log_jacobian = -xp.log(narrowing).sum(axis=-1) / 2
    return Shrunk(log_global, log_locals, standard, widths, log_jacobian, z[..., end:])


def to_points(z: Array, w: Whitening, problem: Problem) -> tuple[Array, Array]:
    """`unwhiten` for any problem, with local scales or without."""
    form = Form.of(problem)
    if (prior := problem.priors.locally_scaled) is None:
        return unwhiten(z, w, form)
    own = shrunk(z, w, type(prior))
    points, log_jacobian = unwhiten(own.rest, w, form)
    points[..., : len(w.centre)] += (own.standard * own.widths) @ w.local_axes.T
    before, angles = np.split(points, [points.shape[-1] - len(form.correlations.pairs)], axis=-1)
    return (
        np.concatenate([before, own.log_global[..., None], own.log_locals, angles], axis=-1),
        log_jacobian + own.log_jacobian + np.log(own.widths).sum(axis=-1),
    )
