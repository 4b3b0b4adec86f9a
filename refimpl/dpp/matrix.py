"""A kernel given as a matrix. It is factored only when its factor is needed."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from refimpl._types import Floats
from refimpl.dpp.arrays import real_array
from refimpl.dpp.factor import KernelFactor

_CHECKED_AT_ONCE = 256
"""A kernel of at most this many items is checked in full when its law is made."""
_SPOT_CHECKED = 64
"""Of a larger kernel, only so many evenly spaced items are."""
_ROUNDING, _INDEPENDENT = 1e-12, 1e-6
"""As shares of a diagonal entry: what rounding may take from it, and a pivot far above that."""


class KernelMatrix:
    """A private copy of L."""

    def __init__(self, given: ArrayLike) -> None:
        L = real_array("L", given, 2)
        self.L, self.single = L.copy(), np.asarray(given).dtype == np.float32
        checked = len(L) if len(L) <= _CHECKED_AT_ONCE else _SPOT_CHECKED
        self._least_rank = self._independent(checked) if L.shape[0] == L.shape[1] > 0 else 0
        if not self._least_rank:
            self.factor  # noqa: B018  (it raises if L is no kernel)

    @cached_property
    def factor(self) -> KernelFactor:
        return KernelFactor.of_kernel(self.L, self.single)

    def allows(self, size: int) -> bool:
        """Whether so many independent items are quickly found, which spares finding the rank."""
        if "factor" in vars(self):
            return False
        return size <= self._least_rank or size <= self._independent(size + size // 8 + 4)

    def _independent(self, count: int) -> int:
        """How many of `count` evenly spaced items are clearly independent.

        The answer is 0 unless their entries are clearly those of a kernel.
        """
        from scipy.linalg.lapack import dpotrf

        L: Floats = self.L
        if count < len(L):
            items = np.arange(count) * len(L) // count
            L = L.take(items, axis=0).take(items, axis=1)
        diagonal, A = L.diagonal(), L.T.copy()
        if (A != L).any() and np.any(np.square(A - L) > _ROUNDING * diagonal * diagonal[:, None]):
            return 0
        A.ravel()[:: len(A) + 1] += _ROUNDING * diagonal + 1e-300
        root, failed = dpotrf(A.T, lower=True, clean=False, overwrite_a=True)
        return (
            0 if failed else int(np.count_nonzero(root.diagonal() ** 2 > _INDEPENDENT * diagonal))
        )
