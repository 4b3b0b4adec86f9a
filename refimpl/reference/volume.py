"""Determinants as volumes."""

from typing import Any

import numpy as np

from refimpl._types import Array
from refimpl.reference.linalg import gram_schmidt


def squared_volume(V: Array) -> Any:
    """The squared volume of the box that the columns span: base times height, column by column."""
    heights = gram_schmidt(V)
    return np.prod([h @ h for h in heights.T] or 1)


def pair_volume(K: Array, j: int, k: int) -> Any:
    """The squared area that items j and k span, from their inner products K."""
    return K[j, j] * K[k, k] - K[j, k] ** 2
