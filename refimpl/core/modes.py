"""Find good sets of columns that adding one column at a time would miss.

Some columns help only together, as a total and its parts do when the response follows what is left
between them. A sampler that moves one column at a time never meets such a set, so the samplers
start from the models found here, and move these sets as wholes. The searches are heuristics on a
least-squares fit: they choose a chain's starts and moves, and never its stationary law.

`columns` has a row of unit length, or of zeros, for each column. `freedom` is the number of rows of
data less the columns that were regressed out.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Floats, Ints
from refimpl.core.compact import gram_of, rough, squares_of
from refimpl.reference.tolerance import RANK_TOLERANCE

_DEPENDENT = 1e-13  # a squared residual that differences of inner products cannot tell from zero
_HOPELESS = 100  # a rise in the extended BIC after which forward selection gives up
_MANY = 256  # columns, above which backward elimination drops half at once, and not a fifth
_MOST_PARTS = 16
_PURSUIT_WORK = 10**8  # multiplications for one step of all the pursuits


class Modes(NamedTuple):
    """Arrays of column indices."""

    forward: Ints
    """The best model on the path of forward selection."""
    backward: Ints
    """The best on the path of backward elimination; empty if the columns outnumber the rows."""
    sets: list[Ints]
    """Sets of two or more columns that may help only together."""


def find_modes(
    columns: Floats, y: Floats, freedom: int, pairs: Ints, gram: Floats | None = None
) -> Modes:
    """`pairs` are similar columns, the most similar first, as `single_linkage` gives them.

    `gram` is `columns @ columns.T`, if that is at hand.
    """
    if not y.any():
        return Modes(np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), [])
    order, residuals, criteria = [], [y], np.zeros(1)
    steps = _forward_steps(columns, y, np.log(freedom) / freedom, np.arange(len(columns)))
    for column, residual in islice(steps, min(freedom // 2, 64)):
        order.append(column)
        residuals.append(residual)
        criteria = _extended_bic(np.square(residuals).sum(axis=1), len(columns), freedom)
        if criteria[-1] > criteria.min() + _HOPELESS:
            break
    size = criteria.argmin()
    forward, left = np.array(order[:size], dtype=np.intp), residuals[size]
    backward = _backward_elimination(columns, y, freedom, gram)
    # A remainder is of interest if its t statistic is 3, alone or after the forward model.
    wanted = np.array([y, left]) * np.sqrt(freedom) / 3
    wanted /= np.linalg.norm([y, left], axis=1, keepdims=True) + 1e-300
    found = [backward, *_helpful_pairs(columns, wanted, pairs), *_pursue(columns, wanted, pairs)]
    sets = {
        (*sorted({*one.tolist()} - known),) for one in found for known in (set(), {*order[:size]})
    }
    sets.add((*np.setdiff1d(forward, backward).tolist(),) if len(backward) else ())
    return Modes(forward, backward, [np.array(one) for one in sorted(sets) if len(one) > 1])


def forward_selection(
    columns: Floats, y: Floats, steps: int, least_gain: float = 0.0, ranks: Ints | None = None
) -> tuple[Ints, Floats]:
    """The columns in order of entry, and y's residual before each and after the last.

    It stops once no column removes more than `least_gain` of the residual. Ties go to the first
    column, or to the one that is lowest in `ranks`.
    """
    ranks = np.arange(len(columns)) if ranks is None else ranks
    path = list(islice(_forward_steps(columns, y, least_gain, ranks), steps))
    return np.array([j for j, _ in path], dtype=np.intp), np.array([y, *(r for _, r in path)])


def _forward_steps(
    columns: Floats, y: Floats, least_gain: float, ranks: Ints
) -> Iterator[tuple[int, Floats]]:
    squares, products = squares_of(columns), columns @ y
    Q, preference = columns[:0], 1 - 1e-8 * ranks
    for _ in columns:
        gains = products**2 / np.where(squares > RANK_TOLERANCE**2, squares, np.inf) * preference
        if gains[best := int(gains.argmax())] <= max(least_gain * (y @ y), 1e-20):
            return
        q = columns[best] - (Q @ columns[best]) @ Q
        q -= (Q @ q) @ Q
        q /= np.linalg.norm(q)
        Q, y, explained = np.vstack([Q, q]), y - (y @ q) * q, y @ q
        yield best, y
        overlaps = columns @ q
        squares, products = squares - overlaps**2, products - overlaps * explained
        squares[best] = np.inf  # a column that is in can gain no more
        if (close := squares < 1e-6).any():  # these differences have lost digits: take them again
            left = columns[close] - columns[close] @ Q.T @ Q
            squares[close], products[close] = np.einsum("ij,ij->i", left, left), left @ y


def _extended_bic(squares: Floats, columns: int, freedom: int) -> Floats:
    """Along a path with these residual sums of squares."""
    size = np.arange(len(squares))
    penalty = np.log(freedom * ((columns - size[:-1]) / size[1:]) ** 2).cumsum()
    misfit = (freedom - size) * np.log(np.maximum(squares / squares[0], _DEPENDENT))
    return misfit + np.append(0, penalty)


def _backward_elimination(columns: Floats, y: Floats, freedom: int, gram: Floats | None) -> Ints:
    """From the full model, drop the columns with the least t statistics, a share at a time."""
    if not 0 < len(columns) < freedom:
        return np.zeros(0, dtype=np.intp)
    from scipy.linalg import lapack

    gram, products = gram_of(columns) if gram is None else gram, columns @ y
    U, pivots, rank, _ = lapack.dpstrf(gram, tol=100 * _DEPENDENT)
    kept, order, U = pivots[:rank].astype(np.intp) - 1, [], np.triu(U[:rank, :rank])
    while len(kept):
        root = lapack.dtrtri(U)[0]
        t = (root @ (products[kept] @ root)) ** 2 / np.einsum("ij,ij->i", root, root)
        weakest = np.argsort(t, kind="stable")[: 1 + len(kept) // (2 if len(kept) > _MANY else 5)]
        order += kept[weakest].tolist()
        kept = np.delete(kept, weakest)
        U = np.linalg.cholesky(gram[np.ix_(kept, kept)]).T
    path = np.array(order[::-1], dtype=np.intp)[: min(freedom // 2, _MANY)]
    explained = products[path] @ lapack.dtrtri(np.linalg.cholesky(gram[np.ix_(path, path)]).T)[0]
    squares = y @ y - np.r_[0, np.cumsum(explained**2)]
    return path[: _extended_bic(squares, len(columns), freedom).argmin()]


def _helpful_pairs(columns: Floats, wanted: Floats, pairs: Ints) -> Ints:
    """The pairs in which one column's residual on the other is of interest."""
    r, products = np.empty(len(pairs)), (columns @ wanted.T).T
    for some in chunks(len(pairs), columns.shape[1], FEW_CELLS):
        r[some] = np.einsum("ij,ij->i", *columns[pairs[some].T])
    remainders = products[:, pairs[:, 0]] - r * products[:, pairs[:, 1]]
    return pairs[(remainders**2 > np.maximum(1 - r**2, _DEPENDENT)).any(axis=0)]


def _pursue(columns: Floats, wanted: Floats, pairs: Ints) -> list[Ints]:
    """Orthogonal matching pursuit of some columns by the others, while it makes fast progress.

    It returns the sets that a large step completes, and whose remainder is of interest. Where not
    all columns can be pursued, those with close neighbours are.
    """
    distinct = pairs.ravel()[np.sort(np.unique(pairs, return_index=True)[1])]
    members = distinct[: max(64, _PURSUIT_WORK // max(columns.size, 1)), None]
    rounded, left, found = rough(columns), columns[members[:, 0]], []
    Q = np.zeros((len(left), 0, columns.shape[1]))
    for remaining in range(min(_MOST_PARTS, len(columns) - 1), 0, -1):
        overlaps = np.abs(rounded @ left.T.astype(np.float32)).T
        np.put_along_axis(overlaps, members, -1, axis=1)
        q = columns[best := overlaps.argmax(axis=1)]
        q -= np.einsum("mk,mkn->mn", np.einsum("mkn,mn->mk", Q, q), Q)
        q /= np.linalg.norm(q, axis=1, keepdims=True) + 1e-12
        r = np.einsum("mn,mn->m", left, q)
        left -= r[:, None] * q
        lengths = np.linalg.norm(left, axis=1)
        # One of k equal parts explains 1 / k of their total.
        going = (r**2 > 0.75 / max(remaining, 4)) & (lengths > 1e-8)
        left, members = left[going] / lengths[going, None], np.c_[members, best][going]
        Q = np.concatenate([Q[going], q[going, None]], axis=1)
        found += list(members[(np.abs(wanted @ left.T) > 1).any(axis=0) & (r[going] ** 2 > 0.25)])
        if not going.any():
            break
    return found
