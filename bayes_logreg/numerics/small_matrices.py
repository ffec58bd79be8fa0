"""Algebra on many tiny matrices at once, held as nested lists of NumPy or PyTensor arrays."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

type Small = list[list[Any]]  # the rows of a lower triangle, or of a whole matrix


def dot(first: Sequence[Any], second: Sequence[Any]) -> Any:
    """As far as both go. Plain zeros are skipped, so that their partners may be of any shape."""
    pairs = zip(first, second, strict=False)
    return sum(x * y for x, y in pairs if not any(isinstance(v, float) and v == 0 for v in (x, y)))


def cholesky(matrix: Small, xp: ModuleType) -> Small:
    root: Small = []
    for a, row in enumerate(matrix):
        own: list[Any] = []
        for b in range(a):
            own.append((row[b] - dot(own, root[b])) / root[b][b])
        root.append([*own, xp.sqrt(row[a] - dot(own, own))])
    return root


def inverse_columns(lower: Small) -> Small:
    """The columns of a lower triangle's inverse, each at full length."""
    columns = []
    for b in range(len(lower)):
        column = [0.0] * b + [1 / lower[b][b]]
        for row in lower[b + 1 :]:
            column.append(-dot(row, column) / row[-1])
        columns.append(column)
    return columns


def gram(columns: Small) -> Small:
    return [[dot(first, second) for second in columns] for first in columns]
