"""The eigenvalues of W^½ K W^½ for the dilution prior, with no p by p matrix on wide data."""

from collections.abc import Iterator

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.model_priors.base import Geometry
from refimpl.reference.tolerance import RANK_TOLERANCE

MOST_FACTORS = 2000
"""Past this many distinct terms of several columns, their spectrum is summarised."""

_BAND = 128
_KRYLOV_STEPS = 8


def spectrum(geometry: Geometry, weights: Floats) -> tuple[Floats, Floats]:
    """The positive eigenvalues and their multiplicities, for plain columns and then wider terms."""
    widths = np.diff(geometry.starts)
    plain, wide = (widths == 1) & (weights > 0), (widths > 1) & (weights > 0)
    columns = geometry.basis.T[geometry.starts[:-1][plain]]
    columns *= np.sqrt(weights[plain])[:, None]
    values = _squared_singular_values(columns)
    counts = np.ones(len(values))
    if wide.any():
        U = geometry.basis.T[np.repeat(wide, widths)]
        # With these lengths, summing squared inner products over two terms gives sqrt(w w') ρ.
        U *= np.repeat((weights[wide] / widths[wide]) ** 0.25, widths[wide])[:, None]
        solver = _every_eigenvalue if wide.sum() <= MOST_FACTORS else _summary
        more, repeats = solver(U, np.append(0, widths[wide].cumsum()))
        values, counts = np.append(values, more), np.append(counts, repeats)
    return values, counts


def _squared_singular_values(A: Floats) -> Floats:
    """From the Gram matrix of the shorter side, at a fraction of the cost of an SVD.

    That matrix has lost the small ones, so they are measured again on A itself.
    """
    A = A if len(A) >= A.shape[1] else A.T
    values, vectors = np.linalg.eigh(A.T @ A)
    small = values < 1e-4 * values.max(initial=0)
    if small.any():
        values[small] = np.linalg.svd(A @ vectors[:, small], compute_uv=False) ** 2
    # Keeping rounding error is harmless, as larger models have no volume; dropping more is not.
    return values[values > (RANK_TOLERANCE / 100) ** 2]


def _bands(U: Floats, starts: Ints) -> Iterator[tuple[int, Floats]]:
    """The kernel among wide terms, a band of rows at a time, as far as the diagonal block."""
    for first in range(0, len(starts) - 1, _BAND):
        edges = starts[: first + _BAND + 1]
        squares = U[: edges[-1]] @ U[edges[first] : edges[-1]].T
        squares *= squares
        yield first, _sum_rows(_sum_rows(squares, edges).T, edges[first:] - edges[first])


def _sum_rows(A: Floats, edges: Ints) -> Floats:
    """`np.add.reduceat` along rows, which is several times slower on short runs."""
    total, widths = A[edges[:-1]], np.diff(edges)
    for offset in range(1, widths.max()):
        longer = slice(None) if offset < widths.min() else widths > offset
        total[longer] += A[edges[:-1][longer] + offset]
    return total


def _every_eigenvalue(U: Floats, starts: Ints) -> tuple[Floats, Floats]:
    L = np.zeros((len(starts) - 1,) * 2)
    for first, band in _bands(U, starts):
        L[first : first + len(band), : band.shape[1]] = band
    return np.maximum(np.linalg.eigvalsh(L), RANK_TOLERANCE**2), np.ones(len(L))


def _summary(U: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """The leading Ritz values, and one repeated value that makes tr L and tr L² exact.

    The kernel ρ has no n by n side. With thousands of terms the bulk of its eigenvalues enters
    c_s through θλ, which is small, so two moments describe it. The Krylov space starts from
    sqrt(w), which keeps the summary free of copies, coding and the order of rows and terms.
    """
    widths = np.diff(starts)
    lengths = np.einsum("ij,ij->i", U, U)
    diagonal = np.add.reduceat(lengths**2, starts[:-1])

    def times(v: Floats) -> Floats:
        mixed = U.T @ (U * np.repeat(v, widths)[:, None])
        return np.add.reduceat(np.einsum("ij,ij->i", U @ mixed, U), starts[:-1])

    Q, images = np.sqrt(diagonal / diagonal.sum())[None], []
    for _ in range(_KRYLOV_STEPS):
        images.append(v := times(Q[-1]))
        for _ in range(2):
            v = v - (Q @ v) @ Q
        if np.linalg.norm(v) < 1e-8 * np.linalg.norm(images[-1]):
            break
        Q = np.vstack([Q, v / np.linalg.norm(v)])
    ritz = np.linalg.eigvalsh(Q[: len(images)] @ np.transpose(images))
    square = sum(2 * np.sum(b[:, :i] ** 2) + np.sum(b[:, i:] ** 2) for i, b in _bands(U, starts))
    rest, rest_square = np.maximum([diagonal.sum() - ritz.sum(), square - ritz @ ritz], 1e-300)
    count = np.clip(rest**2 / rest_square, 1, len(widths))
    values = np.maximum(np.append(ritz, rest / count), RANK_TOLERANCE**2)
    return values, np.append(np.ones(len(ritz)), count)
