"""How far apart two models are, and how much mass lies near one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from refimpl._types import Array
from refimpl.reference.linalg import orthogonal_basis, residual


def squared_subspace_distance(A: Array, B: Array) -> Any:
    """|P_A - P_B|² / 2 with no n by n matrix: the squared sines of the principal angles, summed,
    plus one half for each dimension that one span has more than the other."""

    def outside(X: Array, Y: Array) -> Any:
        Q = orthogonal_basis(X)
        return np.sum(residual(Y, Q) ** 2 / (Q * Q).sum(axis=0))

    return (outside(A, B) + outside(B, A)) / 2


def squared_predictive_distance(A: Array, B: Array, y: Array) -> Any:
    """|(P_A - P_B) y|² / |y|², for centred columns and a centred y."""
    gap = residual(B, y) - residual(A, y)
    return gap @ gap / (y @ y)


def ball_mass(
    law: Sequence[Any],
    models: Sequence[Array],
    centre: Array,
    radius: float,
    squared_distance: Callable[[Array, Array], Any] = squared_subspace_distance,
) -> Any:
    """The total probability of the models, given by their columns, within `radius` of `centre`."""
    pairs = zip(law, models, strict=True)
    return sum(mass for mass, X in pairs if squared_distance(centre, X) <= radius**2)
