"""L-ensembles: laws on subsets that are proportional to a determinant."""

from typing import Any

from refimpl._types import Array
from refimpl.reference.linalg import det, identity, minor


def normalizer(L: Array) -> Any:
    """The sum of det L_S over all 2**p subsets, as one determinant."""
    return det(identity(len(L)) + L)


def probability(L: Array, S: list[int]) -> Any:
    """The probability that the L-ensemble draws exactly S."""
    return minor(L, S) / normalizer(L)
