"""Exact draws from a k-DPP: choose k eigenvectors, then k items from the space that they span."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.reference.ensembles import log_elementary_table
from refimpl.reference.linalg import residual


@dataclass(frozen=True, eq=False)
class Spectrum:
    """L = exp(log_scale) * U diag(exp(log_values)) U', over the positive eigenvalues."""

    vectors: Floats
    """U, in C order: a row for each item."""
    log_values: Floats
    log_scale: float = 0

    @cached_property
    def table(self) -> Floats:
        return log_elementary_table(self.log_values, len(self.log_values))

    @cached_property
    def log_totals(self) -> Floats:
        """log e_k: the sum of det L_S over the sets of size k, up to the rank."""
        return self.table[:, -1] + self.log_scale * np.arange(len(self.table))

    @cached_property
    def cumulative(self) -> Floats:
        """Running sums of each eigenvector's squares, from which the kernel proposes items."""
        squares = np.square(self.vectors.T, order="C")
        return np.cumsum(squares, axis=1, out=squares)


def choose_eigenvectors(table: Floats, k: int, rng: np.random.Generator) -> list[int]:
    """k of them, with probability proportional to the product of their eigenvalues."""
    chosen = []
    for m in reversed(range(len(table) - 1)):
        # Of the mass e_k of the first m + 1, the sets without the last hold e_k of the first m.
        if rng.random() >= np.exp(table[k, m] - table[k, m + 1]):
            chosen.append(m)
            k -= 1
    return chosen


def choose_items(V: Floats, rng: np.random.Generator) -> list[int]:
    """For V with k orthonormal rows, k columns with probability det(V_S)²: base times height."""
    chosen: list[int] = []
    for _ in V:
        heights = np.sum(residual(V[:, chosen], V) ** 2, axis=0)
        chosen.append(int(rng.choice(len(heights), p=heights / heights.sum())))
    return sorted(chosen)


def draw(spectrum: Spectrum, sizes: Ints, rng: np.random.Generator) -> Ints:
    """One sorted draw of each size, end to end."""
    items = []
    for k in sizes:
        items += choose_items(spectrum.vectors.T[choose_eigenvectors(spectrum.table, k, rng)], rng)
    return np.array(items, dtype=np.intp)
