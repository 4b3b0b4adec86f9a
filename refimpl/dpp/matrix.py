"""A kernel given as a matrix. A large one is factored only when its factor is needed."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from refimpl._backend import KernelsNotBuilt
from refimpl._types import Backend, Ints
from refimpl.dpp.arrays import real_array
from refimpl.dpp.factor import KernelFactor
from refimpl.dpp.features import square_root
from refimpl.dpp.greedy import search_matrix
from refimpl.errors import InputError

_FACTORED_AT_ONCE = 256
"""A kernel of at most this many items is factored, and so checked, when its law is made."""
_SPOT_CHECKED = 64
"""Of a larger kernel, only so many evenly spaced items are."""


class KernelMatrix:
    """A private copy of L, with the greedy searches that have been made on it."""

    def __init__(self, given: ArrayLike) -> None:
        L = real_array("L", given, 2)
        self.L, self.single = L.copy(), np.asarray(given).dtype == np.float32
        self._searches: dict[tuple[int | None, Backend], Ints | None] = {}
        if len(L) > _FACTORED_AT_ONCE and L.shape[0] == L.shape[1]:
            step = -(-len(L) // _SPOT_CHECKED)
            with suppress(InputError):
                square_root(L[::step, ::step], self.single)
                return
        self.factor  # noqa: B018  (it raises if L is no kernel)

    @cached_property
    def factor(self) -> KernelFactor:
        return KernelFactor.of_kernel(self.L, self.single)

    def greedy(self, size: int | None, backend: Backend) -> Ints | None:
        """What `search_matrix` finds."""
        if (size, backend) not in self._searches:
            self._searches[size, backend] = search_matrix(self.L, size, backend)
        found = self._searches[size, backend]
        return None if found is None else found.copy()

    def allows(self, size: int) -> bool:
        """Whether a search finds so many independent items, which spares finding the rank."""
        with suppress(KernelsNotBuilt):
            return "factor" not in vars(self) and self.greedy(size, "cython") is not None
        return False
