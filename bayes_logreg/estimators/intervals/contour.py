"""Find how far `functional . coef` can go while an objective stays below a height.

The point where it gets farthest is called an end. Ends are the limits of profile intervals.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.optimise import Objective, Optimum, Restricted, inverse_root, minimise

MOST_NEWTON_STEPS = 200

# Given the point at a limit, its functional and points to start from: rough values and places
# of other minima that have that limit, the lowest first.
type Valleys = Callable[[Array, Array, Sequence[Array]], list[tuple[float, Array]]]


class Found(NamedTuple):
    point: Array
    value: float
    converged: bool


def _lowest_on_plane(objective: Objective, functional: Array, value: float, guess: Array) -> Found:
    """Minimise with `functional . coef` held at a value."""
    others = linalg.null_space(functional[None])
    origin = functional * value / (functional @ functional)
    best = minimise(
        Restricted(objective, origin, others), guess @ others, precision=1e-4, rounds=30
    )
    return Found(origin + others @ best.point, best.value, best.converged)


def _bracket(
    objective: Objective, start: Array, functional: Array, stride: float, height: float
) -> Array | None:
    """The point at the upper limit, from a start below `height`. Slow, but it needs no luck.

    Every trial continues from the farthest point known to be inside, so that the search follows
    one valley of the objective. None if it does not converge.
    """
    inside, trend = start, functional / (functional @ functional)
    low, low_excess = functional @ start, objective(start)[0] - height
    high = high_excess = np.inf
    failures = 0
    for trial in range(150):
        if np.isinf(high):
            value, stride = low + stride, 2 * stride
        elif high - low < 1e-9 * stride:  # the point outside was in another valley
            value, high, stride = high, np.inf, stride / 8
        else:  # interpolate, with every third step a bisection so that both ends move
            share = low_excess / (low_excess - high_excess) if trial % 3 else 0.5
            value = low + (high - low) * np.clip(share, 0.001, 0.999)
        found = _lowest_on_plane(objective, functional, value, inside + trend * (value - low))
        if abs(found.value - height) < 1e-6 and found.converged:
            return found.point
        if (failures := failures + (not found.converged)) > 15:
            break
        if found.value < height:
            trend = (found.point - inside) / (value - low) if value - low > 1e-4 * stride else trend
            inside, low, low_excess = found.point, value, found.value - height
        else:
            high, high_excess = value, np.nan_to_num(found.value - height, nan=1e9, posinf=1e9)
    return None


def _along_path(
    objective: Objective, point: Array, functional: Array, height: float
) -> Array | None:
    """As `_bracket`, in far fewer steps, if the objective is convex.

    The minimum of objective - pull x functional is on the profile, whatever the pull. So take
    Newton steps toward it, and whenever it is near, set the pull that would end at `height`.
    """
    (value, gradient), pull = objective(point), 0.0
    for _ in range(MOST_NEWTON_STEPS):
        root = inverse_root(objective.curvature(point))
        slope, heading = gradient @ root, functional @ root
        felt = slope @ heading / (heading @ heading)
        slack = np.sum((slope - felt * heading) ** 2)
        gap = height - value + slack / 2
        if slack < 0.1 or not pull:
            pull = np.sqrt(max(felt**2 + 2 * gap / (heading @ heading), felt**2 / 4))
        step = root @ (pull * heading - slope)
        if slack < 1e-6 and abs(gap) < 1e-6:
            return point
        for length in 0.5 ** np.arange(40):
            there = objective(point + length * step)
            if (
                there[0] - pull * length * functional @ step <= value + 1e-12
                and there[0] < height + 2
            ):
                break
        else:
            return None
        pull *= 1 if there[0] < height + 1 else 0.7
        point, (value, gradient) = point + length * step, there
    return None


def search(
    objective: Objective,
    start: Array,
    functional: Array,
    stride: float,
    height: float,
    fewer_rows: Objective | None = None,
    convex: bool = False,
) -> Array | None:
    """The point at the upper limit. The objective for `fewer_rows` is tried first."""
    if fewer_rows:
        end = search(fewer_rows, start, functional, stride, height, None, convex)
        if end is not None and abs(objective(end)[0] - height) < 1e-5:
            return end
    end = _along_path(objective, start, functional, height) if convex else None
    return _bracket(objective, start, functional, stride, height) if end is None else end


def push_outward(
    objective: Objective,
    optima: Sequence[Optimum],
    outwards: Array,
    ends: list[Array | None],
    height: float,
    valleys: Valleys,
) -> None:
    """Move each end outward for as long as another valley reaches farther below `height`.

    A valley found at one limit often matters at another, so the ends are starts for each other.
    """
    known = [optimum.point for optimum in optima if optimum.value < height]
    searched: set[int] = set()
    for _ in range(20):
        moved = False
        for k, outward in enumerate(outwards):
            if (end := ends[k]) is None:
                continue
            se, start = float(np.linalg.norm(outward @ optima[0].root)), None
            farthest = max(known, key=outward.dot)
            if outward @ (farthest - end) > 1e-3 * se:
                start = _lowest_on_plane(objective, outward, outward @ farthest, farthest).point
            elif k not in searched:
                searched.add(k)
                lower = valleys(end, outward, known)[:1]
                start = lower[0][1] if lower and lower[0][0] < height - 1e-3 else None
            if start is not None:
                ends[k] = end = search(objective, start, outward, se / 2, height)
                known += [] if end is None else [end]
                moved = True
                searched.discard(k)
        if not moved:
            return
