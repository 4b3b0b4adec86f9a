"""The one way to centre, scale and factor a design, and to undo it.

Means and standard deviations are weighted by the rows' weights. A constant column becomes zeros.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Floats, Ints
from refimpl.core.compact import CompactColumns, CompactMatrix

_CHUNK = 2048  # rows that stay in cache while they are centred and factored


@dataclass(frozen=True)
class Scaling:
    """Each column's mean and standard deviation. The intercept comes first, with 0 and 1."""

    centre: Floats
    scale: Floats
    """1 for a constant column."""

    def __getitem__(self, columns: Ints) -> Scaling:
        return Scaling(self.centre[columns], self.scale[columns])

    def apply(self, X: Floats) -> Floats:
        """The intercept and the standardized columns of other rows, a column to a row."""
        return (np.vstack([np.ones(len(X)), X.T]) - self.centre[:, None]) / self.scale[:, None]

    def undo(self, coefficients: Floats) -> Floats:
        """From coefficients of the standardized columns, along the last axis, to raw ones."""
        raw = coefficients / self.scale
        raw[..., 0] -= raw @ self.centre
        return raw


@dataclass(frozen=True)
class Factored:
    """All that a Gaussian likelihood needs of the columns [X y], however many rows there were."""

    columns: Floats
    """A row for each column, of unit length or zero. Their inner products are the correlations.
    For wide data that are sparse or in 8 bits, `CompactColumns` stand in for the array."""
    means: Floats
    lengths: Floats
    """The root of each column's weighted sum of squares about its mean; 0 if it is constant."""
    rows: int
    total_weight: float
    log_weights: float = 0.0
    """The sum of the logs of the rows' weights."""

    @property
    def scaling(self) -> Scaling:
        """That of X, as `standardize` gives it."""
        scale = self.lengths[:-1] / np.sqrt(self.total_weight)
        return Scaling(np.r_[0, self.means[:-1]], np.r_[1, np.where(scale > 0, scale, 1)])


def standardize(X: Floats, weights: Floats) -> tuple[Floats, Scaling]:
    """The intercept and the standardized columns of X, a column to a row."""
    share = weights / weights.sum()
    Z = np.ones((1 + X.shape[1], len(X)))
    # Subtracting one row first is exact for a constant column, and for one with a distant origin.
    origin = X[share.argmax()]
    slopes = np.subtract(X.T, origin[:, None], out=Z[1:])
    shift = slopes @ share
    slopes -= shift[:, None]
    scale = _normalize(slopes, share)
    return Z, Scaling(np.r_[0, origin + shift], np.r_[1, np.where(scale > 0, scale, 1)])


def factor_design(X: Floats, y: Floats, weights: Floats) -> Factored:
    """Tall data shrink to the triangular factor of their QR decomposition, a chunk at a time.

    X'X is never formed, since it would lose half the digits between near copies.
    """
    tall = len(X) > 2 * (X.shape[1] + 2)
    if isinstance(X, CompactMatrix) and not tall:
        (Z, origin), ones = X.beside(y, weights), np.sqrt(weights)
    else:
        A, origin = _stacked(X, y, weights, tall)
        Z, ones = np.ascontiguousarray(A[1:]), A[0]
    # Centring is taking the residual on the intercept.
    shift, lengths = np.empty((2, len(Z)))
    for some in chunks(len(Z), len(ones), FEW_CELLS):
        part = Z[some]
        shift[some] = part @ ones / (ones @ ones)
        part -= np.outer(shift[some], ones)
        lengths[some] = _normalize(part, np.ones(len(ones)))
    if isinstance(Z, CompactColumns):  # its parts were copies
        Z = Z.less(shift[:, None], ones, 1 / np.where(lengths > 0, lengths, np.inf))
    total, log_weights = float(weights.sum()), float(np.log(weights).sum())
    return Factored(Z, origin + shift, lengths, len(X), total, log_weights)


def _stacked(X: Floats, y: Floats, weights: Floats, tall: bool) -> tuple[Floats, Floats]:
    """The weighted columns of [1 X y], a column to a row, and the origins of those of [X y]."""
    n, width = len(X), X.shape[1] + 2
    origin = np.r_[X[heaviest := weights.argmax()], y[heaviest]]
    step = max(_CHUNK, 4 * width) if tall else n
    A = np.empty((width, 0))
    for start in range(0, n, step):
        part = slice(start, start + step)
        stacked = np.empty((width, A.shape[1] + len(y[part])))
        stacked[:, : A.shape[1]], fresh = A, stacked[:, A.shape[1] :]
        fresh[0], fresh[-1] = 1, y[part] - origin[-1]
        np.subtract(X[part].T, origin[:-1, None], out=fresh[1:-1])
        fresh *= np.sqrt(weights[part])
        A = np.transpose(np.linalg.qr(stacked.T, mode="r")) if tall else stacked
    return A, origin


def centred_rows(root: Floats, fewest: int = 0) -> Floats:
    """Artificial rows whose columns have mean zero, and the inner products that `root`'s have."""
    # A reflection takes the first axis to the intercept, and so the others to centred vectors.
    rows = np.pad(root, ((1, max(0, fewest - 1 - len(root))), (0, 0)))
    axis = np.eye(len(rows), 1)[:, 0] - len(rows) ** -0.5
    return rows - np.outer(axis, axis @ rows * (2 / (axis @ axis)))


def _normalize(Z: Floats, weights: Floats) -> Floats:
    """Scale each row to a weighted length of 1, in place, and return the lengths that they had."""
    # Squares of numbers near 1e-200 or 1e200 would leave the range of floating point.
    largest = np.maximum(Z.max(axis=1, initial=0), -Z.min(axis=1, initial=0))
    Z /= np.where(largest > 0, largest, 1)[:, None]
    lengths = np.sqrt(np.einsum("ji,ji,i->j", Z, Z, weights))
    Z /= np.where(largest > 0, lengths, 1)[:, None]
    return largest * lengths
