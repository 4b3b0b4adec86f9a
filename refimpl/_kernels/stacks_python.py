"""QR factors of many small matrices, and their inverses."""

import numpy as np

from refimpl._types import Floats, Ints


def triangulate(matrices: Floats, columns: Ints) -> Floats:
    """R[i, m] is the triangular factor of the columns `columns[i]` of matrix m.

    Each matrix is stored column by column: `matrices[m, j]` is its column j.
    """
    Q, k = matrices[:, columns].swapaxes(0, 1), columns.shape[1]
    R = np.zeros((*Q.shape[:2], k, k))
    for j in range(k):  # modified Gram–Schmidt
        length = np.linalg.norm(Q[..., j, :], axis=-1, keepdims=True)
        unit = Q[..., j, :] / np.where(length > 0, length, 1)
        R[..., j, j:] = np.einsum("...kr,...r->...k", Q[..., j:, :], unit)
        Q[..., j:, :] -= R[..., j, j:, None] * unit[..., None, :]
    return R


def invert(R: Floats) -> Floats:
    """The inverse of each upper triangular matrix in a stack."""
    return np.asarray(np.linalg.inv(R))
