# The twin of reference/projection.py.
#
# The reference orthogonalises X, then makes whole matrices of coordinates and residuals. Here 16
# draws at a time sit in the lanes of four vectors, and go from means to coefficients and squared
# residual while they are in cache. That residual is |mu|^2 - |Q'mu|^2, unless the submodel is so
# nearly exact that the difference would lose digits. Then it is summed from explicit residuals.

import numpy as np

from refimpl.reference.tolerance import RANK_TOLERANCE

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from refimpl._kernels.columns cimport BLOCK, multiply
from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.simd cimport load, splat, store, vec
from refimpl._kernels.span cimport Span, invert, push

cdef double LEAST_SHARE = 1e-3  # a residual with less of the squared length is formed in full


cdef inline double normalize(const double* column, double* unit, Py_ssize_t n) noexcept nogil:
    """Return the column's length. A column of zeros stays so."""
    cdef Py_ssize_t i
    cdef double length = sqrt(dot(column, column, n)), scale = 1 / length if length else 0
    for i in range(n):
        unit[i] = column[i] * scale
    return length


cdef class Basis:
    """The memory of a Span, for columns of any length."""

    cdef Span span
    cdef double[:, ::1] Q, R
    cdef double[::1] unit

    def __init__(self, Py_ssize_t length, Py_ssize_t room):
        room += 1  # never empty
        self.Q, self.R = np.empty((room, length)), np.zeros((room, room))
        self.unit = np.empty(length)
        self.span = Span(length, room, 0, RANK_TOLERANCE**2, &self.Q[0, 0], &self.R[0, 0])

    cdef double add(self, const double* column) noexcept nogil:
        """Return the column's length, or 0 if it is redundant."""
        cdef double length = normalize(column, &self.unit[0], self.span.length)
        return length if push(&self.span, &self.unit[0]) else 0


cdef inline void sum_squares(const double* A, Py_ssize_t rows, double* out) noexcept nogil:
    """out = (A ** 2).sum(axis=0)"""
    cdef Py_ssize_t i, v
    cdef vec total[4]
    for v in range(4):
        total[v] = splat(0.0)
    for i in range(rows):
        for v in range(4):
            total[v] = total[v] + load(A + i * BLOCK + 4 * v) * load(A + i * BLOCK + 4 * v)
    for v in range(4):
        store(out + 4 * v, total[v])


def project_gaussian(X, const double[:, :] mu):
    cdef const double[:, ::1] columns = np.ascontiguousarray(X.T, dtype=float)
    cdef Py_ssize_t k = columns.shape[0], n = mu.shape[0], draws = mu.shape[1]
    cdef Py_ssize_t i, j, rank, first = 0, width, padded = (draws // BLOCK + 1) * BLOCK
    cdef Basis basis = Basis(n, k)
    cdef double[::1] lengths = np.empty(k)
    cdef double[:, ::1] solver = np.zeros((k + 1, k + 1))  # coordinates @ solver = coefficients
    with nogil:
        for j in range(k):
            lengths[j] = basis.add(&columns[j, 0])
        rank = basis.span.rank
        invert(&basis.span, &solver[0, 0], 0)
    if rank == k:
        np.asarray(solver)[:, :k] /= lengths
    elif rank:
        # The shortest solution lies in the row space of X.
        Q, R = np.linalg.qr(columns @ np.asarray(basis.Q)[:rank].T)
        np.asarray(solver)[:rank, :k] = np.linalg.solve(R, Q.T)

    beta_array, squares_array = np.empty((k, padded)), np.empty(padded)
    cdef double[:, ::1] beta = beta_array, work = np.zeros((2 * (n + k + 1), BLOCK))
    cdef double[BLOCK] whole, inside
    cdef bint cancels
    cdef double[::1] squares = squares_array
    cdef double* means = &work[0, (64 - <size_t> &work[0, 0] % 64) // 8]  # on a cache line
    cdef double* fitted = means + n * BLOCK
    cdef double* coordinates = fitted + n * BLOCK
    cdef double* coefficients = coordinates + k * BLOCK
    with nogil:
        while first < draws:
            width = min(BLOCK, draws - first)
            for i in range(n):
                if width == BLOCK and mu.strides[1] == sizeof(double):
                    memcpy(means + i * BLOCK, &mu[i, first], BLOCK * sizeof(double))
                else:
                    for j in range(width):
                        means[i * BLOCK + j] = mu[i, first + j]
            multiply(basis.span.Q, 1, n, rank, n, means, coordinates, False)
            sum_squares(means, n, whole)
            sum_squares(coordinates, rank, inside)
            cancels = False
            for j in range(width):
                squares[first + j] = whole[j] - inside[j]
                cancels |= squares[first + j] < LEAST_SHARE * whole[j]
            if cancels:
                multiply(basis.span.Q, n, 1, n, rank, coordinates, fitted, False)
                add_multiple(fitted, -1, means, n * BLOCK)
                sum_squares(fitted, n, &squares[first])
            multiply(&solver[0, 0], k + 1, 1, k, rank, coordinates, coefficients, rank == k)
            for j in range(k):
                memcpy(&beta[j, first], coefficients + j * BLOCK, BLOCK * sizeof(double))
            first += BLOCK
    return beta_array[:, :draws], squares_array[:draws]


def project_normal(X, mu, variance):
    beta, squares = project_gaussian(X, mu)
    squares /= len(X)
    return beta, variance + squares, np.log1p(squares / variance) / 2


def new_directions(
    const double[:, ::1] columns,
    const Py_ssize_t[::1] chosen,
    const Py_ssize_t[::1] offered,
    const Py_ssize_t[::1] starts,
):
    cdef Py_ssize_t j, term, rank, widest = 0, n = columns.shape[1]
    for term in range(starts.shape[0] - 1):
        widest = max(widest, starts[term + 1] - starts[term])
    cdef Basis basis = Basis(n, chosen.shape[0] + widest)
    result = np.empty((offered.shape[0], n))
    cdef double[:, ::1] directions = result
    cdef Span own = basis.span
    with nogil:
        for j in range(chosen.shape[0]):
            basis.add(&columns[chosen[j], 0])
        rank = basis.span.rank
        for j in range(offered.shape[0]):
            normalize(&columns[offered[j], 0], &directions[j, 0], n)
    if rank:
        Q = np.asarray(basis.Q)[:rank]
        result -= result @ Q.T @ Q
    with nogil:
        # That leaves a term's own earlier columns; or all again, if much of the column cancels.
        own.Q, own.tolerance = own.Q + rank * n, 0.01
        for term in range(starts.shape[0] - 1):
            own.rank = 0
            for j in range(starts[term], starts[term + 1]):
                basis.span.rank = rank + own.rank
                if not push(&own, &directions[j, 0]):
                    if not push(&basis.span, &directions[j, 0]):
                        memset(&directions[j, 0], 0, n * sizeof(double))
                        continue
                    own.rank += 1
                memcpy(&directions[j, 0], own.Q + (own.rank - 1) * n, n * sizeof(double))
    return result
