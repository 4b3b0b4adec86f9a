"""The dilution prior: P(S) = c_|S| * (product of w_j over S) * det K_S."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from refimpl._types import Array, Floats, Ints
from refimpl.reference.ensembles import probability
from refimpl.reference.linalg import gram_schmidt, subsets
from refimpl.reference.linkage import dissimilarity, single_linkage, tree_weights
from refimpl.reference.tolerance import RANK_TOLERANCE
from refimpl.reference.volume import squared_volume


def dilution_prior(basis: Floats, starts: Ints, novelty: Floats | float = 1) -> Floats:
    """The probability of every subset of terms, in the order of `subsets`.

    Columns `starts[j]:starts[j + 1]` of `basis` are an orthonormal basis of term j.
    """
    p = len(starts) - 1
    w = tree_weights(*single_linkage(basis, starts)) * novelty
    eigenvalues = np.linalg.eigvalsh(np.sqrt(np.outer(w, w)) * term_kernel(basis, starts))
    c = np.exp(log_size_constants(np.maximum(eigenvalues, RANK_TOLERANCE**2), p))
    term = np.repeat(np.arange(p), np.diff(starts))
    mass = [
        c[len(S)] * w[S].prod() * squared_volume(basis[:, np.isin(term, S)]) for S in subsets(p)
    ]
    return np.array(mass) / sum(mass)  # the sum is 1 already if every term is one column


def term_kernel(basis: Floats, starts: Ints) -> Floats:
    """r among terms of one column, ρ among wider terms, and 0 between the two kinds."""

    def entry(U: Floats, V: Floats) -> Any:
        if U.shape[1] == V.shape[1] == 1:
            return U[:, 0] @ V[:, 0]
        return 1 - dissimilarity(U, V) if min(U.shape[1], V.shape[1]) > 1 else 0

    terms = [basis[:, a:b] for a, b in pairwise(starts)]
    return np.array([[entry(U, V) for V in terms] for U in terms], dtype=float)


def component(omega: Any, w: Array, K: Array, S: list[int]) -> Any:
    """P(S) under the L-ensemble that the dilution prior mixes over a uniform ω.

    Its kernel is θ W^½ K W^½ with θ = ω / (1 - ω). θ W K has the same minors and needs no roots.
    """
    return probability(omega / (1 - omega) * w[:, None] * K, S)


def uniform_prior(p: int) -> list[Fraction]:
    """Every subset alike: the prior that copies distort most."""
    return [Fraction(1, 2**p)] * 2**p


def any_of(law: Sequence[Any], terms: set[int]) -> Any:
    """The probability that at least one of `terms` is in, for a law in the order of `subsets`."""
    p = len(law).bit_length() - 1
    return sum(mass for mass, S in zip(law, subsets(p), strict=True) if terms & set(S))


def log_size_constants(eigenvalues: Floats, largest: int, counts: Floats | float = 1) -> Floats:
    """log c_s for s = 0, ..., largest, where c_s = ∫ θ^s / ∏(1 + θ λ) dω over 0 < ω < 1.

    Each positive λ is repeated `counts` times. In t = log θ the integrand is a smooth bump, at
    least 2 / sqrt(rank + 2) wide and with exponential tails, so the trapezoid rule is exact to
    rounding error.
    """
    # dω = θ / (1 + θ)² dt, which is one more power of θ and the eigenvalue 1 twice.
    counts = np.append(counts * np.ones(len(eigenvalues)), 2)
    eigenvalues = np.append(eigenvalues, 1)
    step = min(0.4, 1.5 / np.sqrt(counts.sum()))
    low, high = -np.log(np.sum(counts * eigenvalues)), np.log(np.sum(counts / eigenvalues))
    t = np.arange(low - 36, high + 36, step)
    log_det = np.concatenate(
        [np.log1p(np.outer(np.exp(part), eigenvalues)) @ counts for part in _in_parts(t)]
    )
    log_c = []
    for s in _in_parts(np.arange(largest + 1.0)):
        log_f = np.outer(s + 1, t) - log_det
        peak = log_f.max(axis=1)
        log_c.append(peak + np.log(step * np.exp(np.maximum(log_f.T - peak, -50)).sum(axis=0)))
    return np.concatenate(log_c)


def _in_parts(x: Floats) -> list[Floats]:
    """Slices short enough that an outer product with them stays small."""
    return [x[i : i + 256] for i in range(0, len(x), 256)]


def term_basis(columns: Floats, given: Floats) -> Floats:
    """An orthonormal basis of what a term adds to `given`: the intercept, forced terms, parents."""
    Q = gram_schmidt(np.column_stack([given, columns]))[:, given.shape[1] :]
    Q = Q[:, Q.any(axis=0)]
    return Q / np.linalg.norm(Q, axis=0)
