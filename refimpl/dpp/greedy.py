"""The greedy search for a likely set. Both routines give its items and the logs of their pivots."""

from __future__ import annotations

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.greedy_python import pivot_items
from refimpl._types import Backend, Floats, Ints
from refimpl.reference.tolerance import RANK_TOLERANCE


def by_cholesky(
    A: Floats, features: bool, most: int, least: float, backend: Backend
) -> tuple[Ints, Floats] | None:
    """As `pivot_items`, but None too if `least` is 0 and there are fewer than `most` items."""
    room = min(most, 64) if least else most  # a search that may stop early starts in little memory
    while found := twin(pivot_items, backend)(A, features, room, least):
        if len(found[0]) == most or (least and len(found[0]) < room):
            return found[0], np.log(found[1])
        if len(found[0]) < room:
            break
        room = min(most, 4 * room)
    return None


def search_matrix(L: Floats, size: int | None, backend: Backend) -> Ints | None:
    """The greedy set of this size, or of the best size; None if only a factor of L can tell."""
    most, least = (len(L), 1.0) if size is None else (size, 0.0)
    found = by_cholesky(L, False, most, least, backend) if most <= len(L) else None
    return None if found is None else np.sort(found[0])


def by_gram_schmidt(
    features: Floats, log_quality: Floats, most: int, log_least: float
) -> tuple[Ints, Floats]:
    """The same search on unit features: slower, but exact for near copies and for any qualities."""
    from scipy.linalg.blas import dger

    R, path, gains = np.array(features, order="F"), [], []
    for _ in range(most):
        heights = np.einsum("ij,ij->j", R, R)
        live = np.flatnonzero(heights > RANK_TOLERANCE**2)
        gain = np.log(heights[live]) + 2 * log_quality[live]
        if len(live) == 0 or gain.max() < log_least:
            break
        path.append(item := live[gain.argmax()])
        gains.append(gain.max())
        direction = R[:, item] / np.sqrt(heights[item])
        R = dger(-1, direction, direction @ R, a=R, overwrite_a=True)
    return np.array(path, dtype=np.intp), np.array(gains)
