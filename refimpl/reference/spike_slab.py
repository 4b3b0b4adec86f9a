"""Spike and slab: every slope is in every model, with a small variance or a large one."""

from typing import Any

import numpy as np

from refimpl._types import Array
from refimpl.reference.linalg import det, identity, solve


def prior_variances(included: Array, v0: Any, v1: Any) -> Array:
    """The variance of each slope, over σ²."""
    return np.where(included, v1, v0)


def ridge_evidence(X: Array, y: Array, variances: Array) -> tuple[Any, Any]:
    """det V and y' V⁻¹ y for the covariance V = I + X diag(variances) X', with no n by n matrix.

    For centred X and y, the marginal likelihood is proportional to det^(-1/2) form^(-(n-1)/2).
    """
    A = identity(X.shape[1]) + X.T @ X * variances
    slopes = variances * solve(A, X.T @ y)
    return det(A), y @ (y - X @ slopes)
