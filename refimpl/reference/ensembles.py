"""L-ensembles: laws on subsets that are proportional to a determinant."""

from typing import Any

import numpy as np

from refimpl._types import Array, Floats
from refimpl.reference.linalg import det, identity, minor, solve


def normalizer(L: Array) -> Any:
    """The sum of det L_S over all 2**p subsets, as one determinant."""
    return det(identity(len(L)) + L)


def probability(L: Array, S: list[int]) -> Any:
    """The probability that the L-ensemble draws exactly S."""
    return minor(L, S) / normalizer(L)


def quality_kernel(V: Array, quality: Array) -> Array:
    """L_ij = q_i q_j v_i'v_j, where v_j is column j of V."""
    return np.outer(quality, quality) * (V.T @ V)


def marginal_kernel(L: Array) -> Array:
    """M = L (I + L)⁻¹, whose minor on T is the probability that a draw contains T."""
    return solve(identity(len(L)) + L, L)


def elementary_symmetric(eigenvalues: Array) -> list[Any]:
    """e_0, ..., e_p: the coefficients of ∏(1 + λt). Each λ is either left out or multiplied in."""
    e = [1]
    for value in eigenvalues:
        e = [out + value * within for out, within in zip([*e, 0], [0, *e], strict=True)]
    return e


def log_elementary_table(log_eigenvalues: Floats, largest: int) -> Floats:
    """Entry [k, m] is log e_k of the first m eigenvalues: the recursion, safe from overflow."""
    table = np.full((largest + 1, len(log_eigenvalues) + 1), -np.inf)
    table[0] = 0
    for k in range(1, largest + 1):
        table[k, k:] = np.logaddexp.accumulate(log_eigenvalues[k - 1 :] + table[k - 1, k - 1 : -1])
    return table


def size_distribution(eigenvalues: Array) -> Array:
    """The law of |S| under the L-ensemble: the number of heads among coins with odds λ."""
    law = np.ones(1, dtype=int)
    for value in eigenvalues:
        heads = value / (1 + value)
        law = np.append(law * (1 - heads), 0) + np.append(0, law * heads)
    return law


def sized_probability(L: Array, eigenvalues: Array, size_prior: Array, S: list[int]) -> Any:
    """P(S) when the size is drawn from `size_prior`, and then S from the k-DPP of that size."""
    return size_prior[len(S)] * minor(L, S) / elementary_symmetric(eigenvalues)[len(S)]
