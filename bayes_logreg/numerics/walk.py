"""Follow many profiles at once, with only the curvature at the optimum.

In coordinates z that it whitens, a functional is a heading, and its profile at a distance t is the
least value with heading . z = t. Steps sideways find that least value. Steps forward change t until
it has risen enough, as in Venzon and Moolgavkar (1988). Errors sideways reach a limit only squared,
so steps are few. Each profile learns how its own curvature differs, by L-BFGS (Nocedal, 1980).
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.cone import unit_rows
from bayes_logreg.numerics.optimise import Objective, Optimum

PRECISION = 1e-5  # standard errors
MOST_STEPS = 100
MEMORY = 10
FAR = 4  # times the rise that is wanted


class Reached(NamedTuple):
    """One row for each profile; nan where it did not converge."""

    points: Array
    rises: Array
    evaluations: Array


def _newton_steps(gradients: Array, memory: deque[tuple[Array, Array, Array]], own: Array) -> Array:
    """L-BFGS's two loops. `memory` has each step, its change in gradient, and their weight."""
    steps, pairs, shares = -gradients, [[part[own] for part in each] for each in memory], []
    for step, change, weight in reversed(pairs):
        shares.append(weight * np.vecdot(step, steps))
        steps -= shares[-1][:, None] * change
    for step, change, weight in pairs:
        steps += (shares.pop() - weight * np.vecdot(change, steps))[:, None] * step
    return steps


def walk(
    objective: Objective,
    at: Optimum,
    functionals: Array,
    rise: float | None,
    starts: Array | None = None,
    precision: float = PRECISION,
) -> Reached:
    """To where each functional is highest for a given `rise`, or with none, to where it is zero."""
    headings = unit_rows(along := functionals @ at.root)
    if rise is None:
        z = -headings * (functionals @ at.point / np.vecdot(along, headings))[:, None]
    else:
        z = headings * np.sqrt(2 * rise)
    if starts is not None:
        z = np.where(np.isnan(starts), z, (starts - at.point) @ at.curvature @ at.root)

    def evaluate(z: Array, headings: Array) -> tuple[Array, Array, Array]:
        values, gradients = objective.at_many(at.point + z @ at.root.T)
        slopes = np.vecdot(gradients := gradients @ at.root, headings)
        return values - at.value, slopes, gradients - slopes[:, None] * headings

    rises, slopes, sideways = evaluate(z, headings)
    ends, heights = np.full(z.shape, np.nan), np.full(len(z), np.nan)
    memory, lengths, own = (
        deque[tuple[Array, Array, Array]](maxlen=MEMORY),
        np.ones(len(z)),
        np.arange(len(z)),
    )
    evaluations = np.ones(len(z))
    for _ in range(MOST_STEPS):
        steps = _newton_steps(sideways[own], memory, own)
        slack, t = -np.vecdot(steps, sideways[own]), np.vecdot(z[own], headings[own])
        least, forward = rises[own] - slack / 2, np.zeros(len(own))
        done, onward, far = slack < 4 * precision, forward > 0, forward > 0
        if rise is not None:
            # The root of the rise is nearly linear in t, and from far out so is the rise itself.
            gap, far = rise - least, (rises[own] > FAR * rise) & (lengths[own] == 1)
            done &= gap**2 < precision * rise
            onward = far | (
                (slack < np.abs(gap) / 3 + 4 * precision) & (least > 0) & (slopes[own] > 0)
            )
            forward = np.minimum(2 * (np.sqrt(rise * least) - least) / slopes[own], t)
            ray_slope = slopes[own] + np.vecdot(sideways[own], z[own]) / t
            forward = np.where(
                far, (2 * rise - rises[own]) / ray_slope, np.maximum(forward, -t / 2)
            )
            forward = np.where(onward, forward, 0)
        steps *= np.where(far, 0, lengths[own])[:, None]
        trials = (z[own] + steps) * (1 + np.nan_to_num(forward / t))[:, None]
        ends[own[done]], heights[own[done]] = trials[done], least[done]

        going = ~done & np.isfinite(rises[own] + slack) & (lengths[own] > 1e-8)
        going &= rises[own] > -1  # or the objective falls away, and has no profile here
        if not len(own := own[going]):
            break
        trials, steps, onward = trials[going], steps[going], onward[going]
        value, slope, side = evaluate(trials, headings[own])
        evaluations[own] += 1

        pair = np.zeros(z.shape), np.zeros(z.shape), np.zeros(len(z))
        bend = np.vecdot(steps, side - sideways[own])
        if (useful := ~onward & (bend > 0) & (bend < np.inf)).any():
            learner = own[useful]
            pair[0][learner], pair[1][learner] = steps[useful], side[useful] - sideways[learner]
            pair[2][learner] = 1 / bend[useful]
            memory.append(pair)
        better = np.where(onward, np.isfinite(value), value < rises[own])
        lengths[own] = np.where(better, np.minimum(4 * lengths[own], 1), lengths[own] / 4)
        moved = own[better]
        z[moved], rises[moved] = trials[better], value[better]
        slopes[moved], sideways[moved] = slope[better], side[better]
    return Reached(at.point + ends @ at.root.T, heights, evaluations)
