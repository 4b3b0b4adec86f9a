"""A design matrix that stays sparse, or in 8 bits, until some of its rows are needed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Floats, Ints


@dataclass(frozen=True, eq=False)
class CompactMatrix:
    """Stands in for an array of float64. Indexing gives that part, and any other use the whole.

    So code that reads a few rows at a time never holds all of them as floats.
    """

    stored: Any
    """A CSR array, or an array of one-byte integers or booleans."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.stored.shape[0], self.stored.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Floats:
        if isinstance(key, int | np.integer):  # SciPy 1.13 cannot give a sparse row one dimension
            return self[[key]][0]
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


def _dense(part: Any) -> Floats:
    return np.asarray(part.toarray() if hasattr(part, "toarray") else part, dtype=np.float64)
