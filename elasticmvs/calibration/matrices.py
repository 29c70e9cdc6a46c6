"""Matrices over all cameras. Small ones are dense, since importing SciPy would take longer than solving them."""

from typing import Any

import numpy as np

from elasticmvs.geometry.arrays import Array

Matrix = Any  # NumPy's or SciPy's; both have @, + and .T

LARGEST_DENSE = 500  # rows


def matrix_from(entries: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> Matrix:
    """Entries at one place add up. The three arrays are broadcast."""
    entries, rows, columns = (own.ravel() for own in np.broadcast_arrays(entries, rows, columns))
    if shape[0] <= LARGEST_DENSE:
        return np.bincount(rows * shape[1] + columns, entries, shape[0] * shape[1]).reshape(shape)
    from scipy import sparse

    return sparse.csr_array((entries, (rows, columns)), shape=shape)


def damped_solution(matrix: Matrix, scales: Array, damping: float, right: Array) -> Array:
    """Solves (S `matrix` S + `damping` I) x = `right` for a positive semidefinite matrix, with S = diag(`scales`)."""
    if isinstance(matrix, np.ndarray):
        return np.linalg.solve(matrix * np.outer(scales, scales) + damping * np.eye(len(scales)), right)
    from scipy import sparse
    from scipy.sparse.linalg import splu

    normal = sparse.diags_array(scales) @ matrix @ sparse.diags_array(scales) + damping * sparse.eye_array(len(scales))
    factors = splu(normal.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return np.asarray(factors.solve(right))
