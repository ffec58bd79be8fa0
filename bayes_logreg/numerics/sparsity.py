"""Large factors make matrices that are mostly zeros."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayes_logreg.numerics.blocks import Array

FEWEST_CELLS = 20_000  # on fewer, SciPy's overhead is more than the saving
DENSEST = 0.06  # BLAS does a dense product's arithmetic about 15 times as fast


def is_sparse(matrix: Array) -> bool:
    """Whether its products are quicker if the zeros are skipped."""
    return bool(matrix.size >= FEWEST_CELLS and np.count_nonzero(matrix) <= DENSEST * matrix.size)


def sparse_if_cheaper(matrix: Array) -> Any:
    return sparse.csr_array(matrix) if is_sparse(matrix) else matrix


def inverse_of(matrix: Array) -> Array:
    if not is_sparse(matrix):
        return np.linalg.inv(matrix)
    return splu(sparse.csc_array(matrix)).solve(np.eye(len(matrix)))
