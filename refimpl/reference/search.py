"""Forward search, and the two ways to cross-validate it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from refimpl._types import Array
from refimpl.reference.projection import project_gaussian


def squared_miss(X: Array, mu: Array, S: list[int]) -> Any:
    """What a constant and the columns S cannot make of the means mu."""
    return project_gaussian(_with_constant(X, S), mu)[1]


def forward_search(loss: Callable[[list[int]], Any], p: int, size: int) -> list[int]:
    """Add, again and again, the one of p terms that lowers the loss most."""
    S: list[int] = []
    for _ in range(size):
        losses = {j: loss([*S, j]) for j in range(p) if j not in S}
        S.append(min(losses, key=losses.__getitem__))
    return S


def held_out_error(X: Array, y: Array, size: int, search_again: bool) -> Any:
    """The leave-one-out mean squared error of a search that fits y itself, with no shrinkage."""
    n, p = X.shape
    S, errors = forward_search(partial(squared_miss, X, y), p, size), []
    for i in range(n):
        rest = np.arange(n) != i
        if search_again:
            S = forward_search(partial(squared_miss, X[rest], y[rest]), p, size)
        columns = _with_constant(X, S)
        beta, _ = project_gaussian(columns[rest], y[rest])
        errors.append((y[i] - columns[i] @ beta) ** 2)
    return sum(errors) / n


def _with_constant(X: Array, S: list[int]) -> Array:
    return np.column_stack([np.ones(len(X), dtype=int), X[:, S]])
