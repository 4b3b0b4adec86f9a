"""Groups of terms that can stand in for one another."""

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.errors import InputError
from refimpl.model_priors.base import Geometry
from refimpl.reference.linkage import clusters
from refimpl.reference.tolerance import RANK_TOLERANCE

MOST_IN_A_CHAIN = 5000
"""A longer chain of similar terms is first cut into runs, which bounds the memory."""


def redundant_groups(
    geometry: Geometry, threshold: float = 0.8, backend: Backend = "cython"
) -> list[list[int]]:
    """Groups of two or more terms in which every pair has ρ >= threshold, by their first term.

    For two plain columns ρ is their squared correlation. The groups are those of complete linkage.
    Each lies within one cluster of the single-linkage tree, so only those need a matrix of ρ.
    """
    if not isinstance(threshold, int | float | np.number) or not 0 <= threshold <= 1:
        raise InputError(f"threshold={threshold!r} is a squared correlation. Give one from 0 to 1.")
    if len(geometry.names) < 2:
        return []
    pairs, heights = geometry.tree(backend)
    first, groups = clusters(pairs[heights <= 1 - threshold], len(geometry.names)), []
    for leader in np.flatnonzero(np.bincount(first) > 1):
        chain = np.flatnonzero(first == leader)
        for run in np.array_split(chain, 1 + (len(chain) - 1) // MOST_IN_A_CHAIN):
            found = _complete_linkage(similarities(geometry, run, run), threshold - 1e-12)
            groups += [sorted(run[group].tolist()) for group in found if len(group) > 1]
    return sorted(groups)


def overlapping_terms(geometry: Geometry) -> tuple[int, int] | None:
    """Two terms that share part of their spans but not all of either, if there are any.

    Factors do so when a level such as "no garage" has the same rows in both.
    """
    widths = np.diff(geometry.starts)
    wide = np.flatnonzero(widths > 1)[:MOST_IN_A_CHAIN]
    for rows in chunks(len(wide), 4 * len(wide), 2**20):
        some = wide[rows]
        squares = similarities(geometry, some, wide) * np.sqrt(np.outer(widths[some], widths[wide]))
        partial = (squares > 1 - 1e-9) & (
            squares < np.minimum.outer(widths[some], widths[wide]) - 1e-9
        )
        partial &= np.add.outer(widths[some], widths[wide]) <= geometry.freedom  # else they must
        for i, j in zip(*np.nonzero(partial & (some[:, None] < wide)), strict=True):
            U, V = (geometry.columns[geometry.owners == k].T for k in (some[i], wide[j]))
            if np.linalg.svd(V - U @ (U.T @ V), compute_uv=False).min() < RANK_TOLERANCE:
                return int(some[i]), int(wide[j])
    return None


def similarities(geometry: Geometry, some: Ints, others: Ints) -> Floats:
    """ρ between each of some terms and each of the others."""

    def columns_of(terms: Ints) -> tuple[Ints, Ints, Ints]:
        widths = geometry.starts[terms + 1] - geometry.starts[terms]
        edges = widths.cumsum() - widths
        shifts = np.repeat(geometry.starts[terms] - edges, widths)
        return np.arange(widths.sum()) + shifts, edges, widths

    (U, rows, heights), (V, columns, widths) = columns_of(some), columns_of(others)
    basis, gram = geometry.columns, geometry.gram
    rho = np.square(basis[U] @ basis[V].T if gram is None else gram[U][:, V])
    if rho.shape == (len(some), len(others)):
        return rho
    rho = np.add.reduceat(np.add.reduceat(rho, rows), columns, axis=1)
    return rho / np.sqrt(np.outer(heights, widths))


def _complete_linkage(rho: Floats, threshold: float) -> list[list[int]]:
    """Follow nearest neighbours until two groups are each other's, and merge them, in `rho`."""
    if rho.min() >= threshold:
        return [list(range(len(rho)))]
    np.fill_diagonal(rho, -1)
    growing, finished = {i: [i] for i in range(len(rho))}, []
    path: list[int] = []
    while growing:
        path = path or [next(iter(growing))]
        nearest = int(rho[path[-1]].argmax())
        if rho[path[-1], nearest] < threshold:
            finished.append(growing.pop(path.pop()))
        elif len(path) == 1 or rho[path[-1], nearest] > rho[path[-1], path[-2]]:
            path.append(nearest)
        else:
            i, j = path.pop(), path.pop()
            growing[i] += growing.pop(j)
            rho[i] = rho[:, i] = np.minimum(rho[i], rho[j])
            rho[:, j] = -1
    return finished
