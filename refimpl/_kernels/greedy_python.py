"""Greedy search for a likely set: add, again and again, the item that multiplies det L_S most.

That factor is the item's pivot, so the search is a Cholesky factorization with pivoting (Chen,
Zhang and Zhou, 2018).
"""

import numpy as np

from refimpl._types import Floats, Ints

SOUND = 1e-4
"""A pivot above this share of its diagonal entry is no rounding error, even in single precision."""


@np.errstate(all="ignore")
def pivot_items(A: Floats, features: bool, most: int, least: float) -> tuple[Ints, Floats] | None:
    """In order, at most `most` items with pivots above `least`, and those pivots.

    The kernel is A or, with `features`, A'A. The answer is None if rounding may have decided an
    item, or if the entries that were read are not those of a kernel.
    """
    diagonal = np.einsum("ij,ij->j", A, A) if features else A.diagonal().copy()
    if not (np.isfinite(diagonal) & (diagonal >= 0)).all():
        return None
    pivots, factor, path = diagonal.copy(), np.empty((most, len(diagonal))), np.arange(0)
    for done in range(most):
        if not pivots[item := pivots.argmax()] > least:
            break
        gaps = 0 if features else A[item, path] - A[path, item]
        symmetric = (gaps**2 <= SOUND**2 * diagonal[item] * diagonal[path]).all()
        if not (symmetric and pivots[item] > SOUND * diagonal[item]):
            return None
        row = A[:, item] @ A if features else A[item]
        factor[done] = (row - factor[:done, item] @ factor[:done]) / np.sqrt(pivots[item])
        pivots -= factor[done] ** 2
        if not (pivots >= -SOUND * diagonal).all():
            return None
        pivots[item], path = 0, np.append(path, item)
    return path, factor[np.arange(len(path)), path] ** 2
