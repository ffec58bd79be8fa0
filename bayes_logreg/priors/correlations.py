"""The LKJ prior on the correlations among a grouping's effects.

It is stated on partial correlations, which are independent Beta variables on (-1, 1) (Lewandowski,
Kurowicka and Joe, 2009). Each is tanh(angle / 2). The matrices are tiny, so they are nested lists
of arrays, and the same code serves NumPy and, given `xp`, PyTensor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from bayes_logreg.numerics.blocks import Array
from bayes_logreg.numerics.small_matrices import Small, dot

CONCENTRATION = 2


@dataclass(frozen=True)
class Correlations:
    linked: tuple[bool, ...] = ()  # for each effect: whether it is correlated with the one before

    def __str__(self) -> str:
        return f"LKJ({CONCENTRATION})"

    @cached_property
    def _first(self) -> list[int]:
        """For each effect, the first that it is correlated with."""
        return [max(k for k in range(a + 1) if not self.linked[k]) for a in range(len(self.linked))]

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated effects, the later first."""
        return [(a, b) for a, first in enumerate(self._first) for b in range(first, a)]

    @cached_property
    def shapes(self) -> Array:
        """Both parameters of each partial correlation's Beta distribution."""
        later = [self._first[b + 1 :].count(self._first[b]) for _, b in self.pairs]
        return CONCENTRATION + (np.array(later, dtype=float) - 1) / 2

    def log_density(self, angles: Array) -> Array:
        return -2 * np.logaddexp(angles / 2, -angles / 2) @ self.shapes

    def draw(self, count: int, random: np.random.Generator) -> Array:
        return np.log(np.divide(*random.gamma(self.shapes, size=(2, count, len(self.pairs)))))

    def root(self, angles: Any, xp: ModuleType = np) -> Small:
        """The Cholesky factor. Entries are (..., 1), to go with (..., groups)."""
        root: Small = [[0.0] * a + [1.0] for a in range(len(self.linked))]
        for k, (a, b) in enumerate(self.pairs):
            half = angles[..., k, None] / 2
            root[a][b], root[a][a] = root[a][a] * xp.tanh(half), root[a][a] / xp.cosh(half)
        return root

    def values(self, angles: Array) -> Array:
        """(..., pairs): the correlations themselves."""
        root = self.root(angles)
        found = (sum(x * y for x, y in zip(root[a], root[b], strict=False)) for a, b in self.pairs)
        return np.concatenate([angles[..., :0], *found], axis=-1)


def mixed(root: Small, independent: Sequence[Any]) -> list[Any]:
    """Correlated values from independent ones."""
    return [dot(row, independent) for row in root]


def unmixed(root: Small, correlated: Sequence[Any]) -> list[Any]:
    found: list[Any] = []
    for row, value in zip(root, correlated, strict=True):
        found.append((value - dot(row, found)) / row[-1])
    return found
