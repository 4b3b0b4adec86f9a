"""Reduce a problem to orthonormal terms, so that nothing later depends on n, units or coding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import Fits, fit_subsets
from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.core.compact import CompactColumns
from refimpl.core.problem import Problem, Term
from refimpl.errors import InputError
from refimpl.model_priors.base import Geometry
from refimpl.reference.tolerance import RANK_TOLERANCE


@dataclass(frozen=True)
class Reduced:
    """The candidates' geometry, the response in it, and the way back to raw coefficients.

    Raw coefficients, intercept first, are `base` + `lift` @ slopes. Slopes are those of `response`
    on the basis, and `base` is the fit of the forced columns alone.
    """

    geometry: Geometry
    response_name: str
    response: Floats
    """What the forced columns leave of y, at unit length; zeros if they leave nothing."""
    total: float
    """Its squared length before scaling."""
    centred_total: float
    mean: float
    base: Floats
    owners: Ints
    """The candidate term of each raw coefficient; -1 for the intercept and the forced columns."""
    forced_rows: Ints
    """Where the intercept and the forced columns are among the raw coefficients."""
    forced_root: Floats
    """F, where F F' is the inverse of their weighted Gram matrix."""
    forced_lift: Floats
    sparse_lift: tuple[Ints, Ints, Floats]
    """The rest of `lift`, as rows, columns and values."""

    @property
    def columns(self) -> Floats:
        """The basis, a column to a row."""
        return self.geometry.columns

    def lift(self, columns: Ints) -> tuple[Ints, Floats]:
        """The raw coefficients that some basis columns touch, and that block of `lift`."""
        rows, sources, values = self.sparse_lift
        place = np.full(len(self.columns), -1)
        place[columns] = np.arange(len(columns))
        used = place[sources] >= 0
        touched = np.union1d(self.forced_rows, rows[used])
        block = np.zeros((len(touched), len(columns)))
        block[np.searchsorted(touched, rows[used]), place[sources[used]]] = values[used]
        block[np.searchsorted(touched, self.forced_rows)] += self.forced_lift[:, columns]
        return touched, block


def reduce(problem: Problem, sample_size: int, backend: Backend, bits: float = 1.0) -> Reduced:
    """Take its parents and the forced terms out of each candidate."""
    data = problem.factored
    Z, means, lengths = data.columns, data.means, np.where(data.lengths > 0, data.lengths, 1)

    forced = np.sort(problem.columns_of(problem.forced))
    root = _orthonormalise(Z, forced, backend).root[0]
    if not root.diagonal().all():
        name = problem.column_names[forced[np.argmin(root.diagonal() != 0)]]
        raise InputError(
            f"The forced column {name!r} is a linear function of the other forced columns, so its "
            "coefficient has no posterior. Leave its term out of `include`."
        )
    Q = root.T @ Z[forced]
    basis, overlap, starts, novelty, (rows, sources, values) = _term_bases(problem, Z, Q, backend)
    response, explained = _remove(Q, Z[-1:])
    left = float(np.linalg.norm(response))
    left *= left > RANK_TOLERANCE
    unit = left * lengths[-1]

    # Slopes of the scaled forced columns become raw ones, and the intercept takes up the means.
    raw = np.vstack([-means[forced], np.eye(len(forced))]) / lengths[forced] @ root
    forced_rows = np.r_[0, forced + 1]
    base = np.zeros(len(Z))
    base[forced_rows] = raw @ explained[0] * lengths[-1]
    base[0] += means[-1]
    values = values * unit / lengths[rows]
    forced_lift = -raw @ overlap.T * unit
    forced_lift[0] -= np.bincount(sources, values * means[rows], len(basis))
    level = np.eye(len(raw), 1) / np.sqrt(data.total_weight)
    owners = np.full(len(Z), -1)
    widths = [len(problem.terms[j].columns) for j in problem.candidates]
    owners[problem.columns_of(problem.candidates) + 1] = np.repeat(np.arange(len(widths)), widths)
    names = tuple(problem.terms[j].name for j in problem.candidates)
    freedom = max(sample_size - len(forced_rows), 1)
    return Reduced(
        geometry=Geometry(names, basis, starts, novelty, freedom, bits),
        response_name=problem.response_name,
        response=response[0] / (left or np.inf),
        total=float(unit**2),
        centred_total=float(data.lengths[-1] ** 2),
        mean=float(means[-1]),
        base=base,
        owners=owners,
        forced_rows=forced_rows,
        forced_root=np.hstack([level, raw]),
        forced_lift=forced_lift,
        sparse_lift=(rows + 1, sources, values),
    )


def _term_bases(
    problem: Problem, Z: Floats, Q: Floats, backend: Backend
) -> tuple[Floats, Floats, Ints, Floats, tuple[Ints, Ints, Floats]]:
    """The basis as T' Z - overlap @ Q, with overlap, term starts, novelty and T's triplets."""
    terms = [problem.terms[j] for j in problem.candidates]
    plain = np.array([len(t.columns) == 1 and not t.parents for t in terms], dtype=bool)
    first = np.array([t.columns[0] for t in terms], dtype=np.intp)[plain]
    blocks = {j: _block(problem, terms[j], Z, Q, backend) for j in np.flatnonzero(~plain)}
    widths = np.ones(len(terms), dtype=np.intp)
    widths[list(blocks)] = [len(block[0]) for block in blocks.values()]
    starts = np.r_[0, np.cumsum(widths)].astype(np.intp)
    places, overlap = starts[:-1][plain], np.empty((starts[-1], len(Q)))
    squares = (problem.factored.lengths[first] > 0) * 1.0
    as_is = np.array_equal(first, np.arange(len(Z) - 1))  # there is nothing to take out
    copied = bool(blocks) or not (as_is or isinstance(Z, CompactColumns))
    basis = np.empty((starts[-1], Z.shape[1] * copied))
    for some in () if as_is else chunks(len(first), Z.shape[1], FEW_CELLS):
        single, overlap[places[some]] = _remove(Q, Z[first[some]])
        squares[some] = np.einsum("ij,ij->i", single, single)
        if copied:
            basis[places[some]] = single * _inverse_roots(squares[some])[:, None]
    scale = _inverse_roots(squares)
    if not copied:
        basis = Z.only(first).less(overlap, Q, scale) if isinstance(Z, CompactColumns) else Z[:-1]
    overlap[places] *= scale[:, None]
    novelty, triplets = np.zeros(len(terms)), [(first, places, scale)]
    novelty[plain] = squares * (scale > 0)
    for j, (vectors, removed, novelty[j], columns, T) in blocks.items():
        own = np.arange(starts[j], starts[j + 1])
        basis[own], overlap[own] = vectors, removed
        triplets.append((np.repeat(columns, len(own)), np.tile(own, len(columns)), T.ravel()))
    rows, sources, values = map(np.concatenate, zip(*triplets, strict=True))
    return basis, overlap, starts, novelty, (rows, sources, values)


def _inverse_roots(squares: Floats) -> Floats:
    return 1 / np.sqrt(np.where(squares > RANK_TOLERANCE**2, squares, np.inf))


def _block(
    problem: Problem, term: Term, Z: Floats, Q: Floats, backend: Backend
) -> tuple[Floats, Floats, float, Ints, Floats]:
    """One term of several columns, or with parents: its share of what `_term_bases` returns."""
    columns = np.r_[problem.columns_of(list(term.parents)), term.columns].astype(np.intp)
    T = _orthonormalise(Z, columns, backend).root[0][:, -len(term.columns) :]
    T = _nonzero_columns(T)
    vectors, overlap = _remove(Q, T.T @ Z[columns])
    again = _nonzero_columns(_orthonormalise(vectors, np.arange(len(vectors)), backend).root[0])
    novelty = float(np.sum(vectors**2)) / len(vectors) * again.any()
    return again.T @ vectors, again.T @ overlap, novelty, columns, T @ again


def _orthonormalise(Z: Floats, columns: Ints, backend: Backend) -> Fits:
    return twin(fit_subsets, backend)(Z, Z[-1], columns[None])


def _nonzero_columns(T: Floats) -> Floats:
    return T[:, T.any(axis=0)] if T.any() else T[:, :1]


def _remove(Q: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The residuals of `rows` on the orthonormal rows Q, and their coordinates there."""
    overlap = np.zeros((len(rows), len(Q)))
    for _ in range(2 if len(Q) else 0):
        more = rows @ Q.T
        rows, overlap = rows - more @ Q, overlap + more
    return rows, overlap
