"""A design matrix that stays sparse, or in 8 bits, until some of its rows or columns are needed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Floats, Ints

_CELLS = 2**19  # that a product turns into floats at one time


@dataclass(frozen=True, eq=False)
class CompactMatrix:
    """Stands in for an array of float64. Indexing gives that part, and any other use the whole.

    So code that reads a few rows at a time never holds all of them as floats.
    """

    stored: Any
    """A CSR array with no duplicates, or an array of one-byte integers or booleans."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape[0], self.stored.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        # SciPy 1.13 cannot give a sparse row or column one dimension.
        if isinstance(key, int | np.integer):
            return self[[key]][0]
        if isinstance(key, tuple) and isinstance(key[1], int | np.integer):
            return self[:, [key[1]]][key[0], 0]
        return _dense(self.stored[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return _dense(self.stored)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(_dense(self.stored), name)

    def __matmul__(self, other: Floats) -> Floats:
        return np.concatenate([self[rows] @ other for rows in chunks(*self.shape)])

    def rows(self, index: Ints) -> Any:
        """Some of the rows, still compact."""
        return CompactMatrix(self.stored[index])

    def ranges(self) -> Floats:
        """Each column's largest value less its smallest."""
        return (_dense(self.stored.max(axis=0)) - _dense(self.stored.min(axis=0))).ravel()

    def beside(self, y: Floats, weights: Floats) -> tuple[Any, Floats]:
        """The columns of [X y], each less an origin and times the weights' roots; and the origins.

        An origin lies within its column's range, so that a constant column becomes exact zeros.
        """
        (n, p), root, stored = self.shape, np.sqrt(weights), self.stored
        if isinstance(stored, np.ndarray):
            origin = stored.min(axis=0)
            stored = np.subtract(stored.T.view("u1"), origin.view("u1")[:, None], order="C")
        else:  # only a column with no zeros is moved
            stored = stored.T.astype(np.float64).tocsr()
            origin = np.clip(0, _dense(stored.min(axis=1)), _dense(stored.max(axis=1))).ravel()
            stored.data -= origin.repeat(np.diff(stored.indptr))
            stored.indptr, stored.indices = (
                index.astype(np.intc, copy=False) for index in (stored.indptr, stored.indices)
            )
        origin, which = np.r_[origin, y[weights.argmax()]], np.arange(p + 1) % p
        scale, loadings = np.r_[np.ones(p), 0], -np.eye(p + 1, 1, -p)
        response = ((y - origin[-1]) * root).reshape(1, n)  # the one shared vector, so far
        return CompactColumns(stored, which, scale, root, loadings, response), origin


@dataclass(frozen=True, eq=False)
class CompactColumns:
    """Stands in for the standardized columns of a wide `CompactMatrix`, a column to a row.

    Row j is `scale[j] * root * stored[which[j]] - loadings[j] @ shared`. Indexing gives some rows
    as floats, and `columns @ vectors` reads a few at a time. Kernels read it through reader.pxi.
    """

    stored: Any
    """A CSR array of floats, or a C-ordered array of unsigned bytes."""
    which: Ints
    scale: Floats
    root: Floats
    loadings: Floats
    shared: Floats
    """A few vectors, such as the intercept and the forced columns."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.which), len(self.root)

    @property
    def size(self) -> int:
        return len(self.which) * len(self.root)

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, key: Any) -> Floats:
        which = self.which[key]
        rows = _dense(self.stored[which.ravel()])
        rows *= self.root
        rows *= self.scale[key].reshape(-1, 1)
        rows -= np.dot(self.loadings[key].reshape(len(rows), len(self.shared)), self.shared)
        return rows.reshape(*which.shape, len(self.root))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[:]

    def __matmul__(self, vectors: Floats) -> Floats:
        """In the precision of the vectors."""
        kind, count = vectors.dtype, vectors.size // len(vectors)
        result, overlap = np.empty((len(self), *vectors.shape[1:]), kind), self.shared @ vectors
        weighted = np.ascontiguousarray((vectors.T * self.root).T, kind)
        for some in chunks(*self.shape, _CELLS):
            cells = self.stored[self.which[some]]
            if hasattr(cells, "nnz") and cells.nnz * count > prod(cells.shape) * (4 + count / 16):
                cells = cells.astype(kind).toarray()  # BLAS repays that
            result[some] = ((cells @ weighted).T * self.scale[some]).T
            result[some] -= self.loadings[some] @ overlap
        return result

    @cached_property
    def squares(self) -> Floats:
        parts = map(self.__getitem__, chunks(*self.shape, 4 * FEW_CELLS))
        return np.concatenate([np.zeros(0), *(np.einsum("ij,ij->i", x, x) for x in parts)])

    def only(self, key: slice | Ints) -> CompactColumns:
        """Some of the rows, still compact."""
        own = {name: getattr(self, name)[key] for name in ("which", "scale", "loadings")}
        return replace(self, **own)

    def less(self, overlap: Floats, vectors: Floats, factors: Floats) -> Any:
        """`(self - overlap @ vectors) * factors[:, None]`, still compact."""
        loadings = np.hstack([self.loadings, overlap]) * factors[:, None]
        used = loadings.any(axis=0)
        loadings, shared = loadings.compress(used, axis=1), np.vstack([self.shared, vectors])[used]
        return replace(self, scale=self.scale * factors, loadings=loadings, shared=shared)

    def unweighted(self, factor: float) -> Any:
        """`self * factor / root`, still compact."""
        scale, shared = self.scale * factor, self.shared * (factor / self.root)
        return replace(self, scale=scale, root=np.ones(len(self.root)), shared=shared)


def residuals_of(columns: Any, which: Ints, Q: Floats) -> tuple[Floats, Floats]:
    """What the orthonormal rows Q leave of some rows, and their coordinates there."""
    if isinstance(columns, CompactColumns):
        overlap = (some := columns.only(which)) @ Q.T
        return some.less(overlap, Q, np.ones(len(which))), overlap
    overlap = (rows := columns[which]) @ Q.T
    return np.subtract(rows, overlap @ Q, out=rows), overlap


def rough(columns: Floats) -> Any:
    """For quick products with vectors in single precision."""
    return columns if isinstance(columns, CompactColumns) else columns.astype(np.float32)


def squares_of(columns: Floats | CompactColumns) -> Floats:
    """The squared length of each row."""
    if isinstance(columns, CompactColumns):
        return columns.squares
    return np.einsum("ij,ij->i", columns, columns)


def gram_of(columns: Floats | CompactColumns) -> Floats:
    """The inner products of the rows."""
    if not isinstance(columns, CompactColumns):
        return columns @ columns.T
    gram = np.empty((len(columns), len(columns)))
    for some in chunks(*columns.shape, _CELLS):
        gram[: some.stop, some] = columns.only(slice(some.stop)) @ columns[some].T
        gram[some, : some.start] = gram[: some.start, some].T
    return gram


def _dense(part: Any) -> Floats:
    return np.asarray(part.toarray() if hasattr(part, "toarray") else part, dtype=np.float64)
