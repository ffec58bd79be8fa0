"""Hamiltonian Monte Carlo (Neal, 2011) on the PyMC model, with many walkers in step.

A walker is given a random momentum, and glides over the log density by leapfrog steps. Where it
stops is accepted or not by Metropolis' rule, which makes the draws exact. All the walkers take the
same number of steps, so that NumPy can move them together (Hoffman, Radul and Sountsov, 2021).

The warm-up sets each coordinate's scale, the step size and the length of a glide. After it the
walkers are independent. A chain is the draws of several walkers, end to end.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_logreg import progress
from bayes_logreg.numerics.blocks import Array
from bayes_logreg.sampling.target import Target

STAGES = 4  # of the warm-up; the scales and the length are set after each but the last
MOST_STEPS = 1000  # in one glide
GLIDE = 0.3, 0.85  # the range of its length, as shares of the time after which walkers turn back
JITTER = 0.1, 1.1, 1.3  # a walker's share of the step size; a small one frees it from a tight spot
DIVERGENT = 1000  # a rise in energy
STUCK = 5  # rejections in a row after which, in the warm-up, a walker joins another


class State(NamedTuple):
    """Walkers run along the last axis."""

    z: Array
    gradient: Array
    log_density: Array


def _kinetic(momentum: Array) -> Array:
    return np.ones(len(momentum)) @ np.square(momentum, dtype=float) / 2


class Walkers:
    """They stay where a run left them, so a longer run builds on a shorter one."""

    def __init__(self, target: Target, random: np.random.Generator) -> None:
        self._target, self._random = target, random
        z = random.uniform(-1, 1, (target.dimension, target.points))
        self._state = State(z, target.gradient(z), target.log_density(z))
        self._scale = np.ones((target.dimension, 1))
        self._step, self._turning_time = target.dimension**-0.25, math.pi  # right for a Normal

    def _glide(self) -> tuple[Array, dict[str, Array]]:
        """Move every walker once. Returns each one's chance of acceptance, and its statistics."""
        random, before = self._random, self._state
        time = random.uniform(*GLIDE) * self._turning_time
        steps = min(max(round(time / self._step), 1), MOST_STEPS)
        size = self._step * random.triangular(*JITTER, self._target.points)
        precision = before.gradient.dtype
        momentum = random.standard_normal(before.z.shape, precision)
        energy = _kinetic(momentum) - before.log_density

        stride, z = (size * self._scale).astype(precision), before.z.astype(precision)
        momentum += stride / 2 * before.gradient
        for left in reversed(range(steps)):
            z += stride * momentum
            gradient = self._target.gradient(z)
            momentum += (stride if left else stride / 2) * gradient
        after = State(z, gradient, self._target.log_density(z))

        rise = _kinetic(momentum) - after.log_density - energy
        rise[~(np.isfinite(after.log_density) & (rise < np.inf))] = np.inf
        accepted = rise < random.standard_exponential(len(rise))
        self._state = State(
            *(np.where(accepted, *pair) for pair in zip(after, before, strict=True))
        )
        stats = {
            "accepted": accepted,
            "diverging": rise > DIVERGENT,
            "energy": np.where(accepted, energy + rise, energy),
            "n_steps": np.full(len(rise), steps),
            "step_size": size,
        }
        return np.exp(-np.maximum(rise, 0)), stats

    def _time_to_turn(self) -> float:
        """How long the walkers, taken together, keep moving away from where they set out."""
        (start, gradient, _), stride = self._state, self._step * self._scale
        z, momentum = start, self._random.standard_normal(start.shape) + stride / 2 * gradient
        turned_at = np.full(self._target.points, np.inf)
        for steps in range(MOST_STEPS):
            z = z + stride * momentum
            outward = np.nan_to_num(np.vecdot((z - start).T / self._scale.T, momentum.T))
            turned_at[(outward <= 0) & (turned_at > steps)] = steps
            trimmed = np.sort(outward)[len(outward) // 10 :][: -len(outward) // 10]
            # A few runaways can keep the mean positive long after most walkers have turned.
            if trimmed.mean() <= 0 or (turned_at < steps / 2).mean() > 0.6:
                return max((steps + 0.5) * self._step, math.pi)
            momentum += stride * self._target.gradient(z)
        return MOST_STEPS * self._step

    def _rescue(self, stuck: Array) -> None:
        if stuck.any() and not stuck.all():
            sources = np.arange(len(stuck))
            sources[stuck] = self._random.choice(sources[~stuck], stuck.sum())
            self._state = State(*(part[..., sources] for part in self._state))

    def warm_up(self, glides: int, acceptance: float) -> None:
        """Tune the sampler, so that about this share of the glides is accepted."""
        length, rejections = glides // STAGES, np.zeros(self._target.points)
        with progress.task("Warming up", STAGES * length) as report:
            for stage in range(STAGES):
                seen, log_steps = list[State](), []
                for done in range(length):
                    chances, stats = self._glide()
                    miss = (chances.mean() - acceptance) / (1 - acceptance)
                    self._step *= math.exp(max(miss, -2.5) / (4 + done))
                    rejections = np.where(stats["accepted"], 0, rejections + 1)
                    self._rescue(rejections >= STUCK)
                    if done >= length // 3:
                        seen.append(self._state)
                        log_steps.append(math.log(self._step))
                    report(stage * length + done)
                self._step = math.exp(np.mean(log_steps))
                if stage < STAGES - 1:
                    # A Normal's SD is that of its draws, and also one over that of its gradients.
                    z, gradient = (np.hstack([state[k] for state in seen]) for k in (0, 1))
                    ratio = z.std(axis=1, keepdims=True) / gradient.std(axis=1, keepdims=True)
                    self._scale = np.where((ratio > 0) & (ratio < np.inf), ratio**0.5, self._scale)
                    self._turning_time = self._time_to_turn()

    def sample(self, draws: int, chains: int, thin: int = 1) -> tuple[Array, dict[str, Array]]:
        """(chains, draws, dimension), and the statistics. Only every `thin`-th glide is kept."""
        length, kept = math.ceil(draws * chains / self._target.points), []
        with progress.task("Sampling", length) as report:
            for done in range(length):
                glides = [self._glide()[1] for _ in range(thin)]
                diverging = np.any([stats["diverging"] for stats in glides], axis=0)
                kept.append(glides[-1] | {"diverging": diverging, "z": self._state.z})
                report(done + 1)

        def by_chain(name: str) -> Array:
            walks = np.moveaxis(np.array([each.pop(name) for each in kept]), -1, 0)
            return walks.reshape(chains, -1, *walks.shape[2:])[:, :draws]

        return by_chain("z"), {name: by_chain(name) for name in list(kept[0])}
