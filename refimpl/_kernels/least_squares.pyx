"""Twin of least_squares_python.py.

A subset reuses the basis of the leading columns that it shares with the one before it. Draws
read each subset's root where it lies, and make no copy of it for each.
"""

import numpy as np

from refimpl._kernels.least_squares_python import Fits
from refimpl.reference.tolerance import RANK_TOLERANCE

from libc.math cimport log
from libc.string cimport memcpy

from refimpl._kernels.dense cimport dot
from refimpl._kernels.span cimport Span, invert, push, remove_span

include "reader.pxi"


def fit_subsets(columns, const double[::1] y, const Py_ssize_t[:, ::1] chosen, bint solve=True):
    cdef Reader reader = Reader(columns)
    cdef Py_ssize_t count = chosen.shape[0], width = chosen.shape[1], n = y.shape[0]
    cdef Py_ssize_t room = min(width, n) + 1, i, j, k, shared, kept
    cdef Py_ssize_t[::1] rank = np.empty(count, dtype=np.intp)
    cdef double[::1] residual = np.empty(count), log_volume = np.zeros(count)
    cdef double[:, ::1] slopes = np.zeros((count, width * solve))
    cdef double[:, :, ::1] root = np.zeros((count, width * solve, width * solve))
    cdef double[:, ::1] Q = np.empty((room, n)), R = np.empty((room, room))
    cdef double[:, ::1] inverse = np.empty((room, room))
    cdef double[::1] left = np.empty(n), z = np.empty(room), log_pivot = np.empty(width + 1)
    cdef Py_ssize_t[::1] place = np.empty(room, dtype=np.intp)  # of each basis vector in `chosen`
    cdef Span span = Span(n, room, 0, RANK_TOLERANCE**2, &Q[0, 0], &R[0, 0])
    with nogil:
        for i in range(count):
            shared = 0
            while i and shared < width and 0 <= chosen[i, shared] == chosen[i - 1, shared]:
                shared += 1
            while span.rank and place[span.rank - 1] >= shared:
                span.rank -= 1
            kept = span.rank
            for j in range(width):
                if chosen[i, j] < 0:
                    break
                if j >= shared:
                    place[span.rank] = j
                    log_pivot[j] = log(push(&span, reader.column(chosen[i, j])))
                log_volume[i] += log_pivot[j]
            memcpy(&left[0], &y[0], n * sizeof(double))
            rank[i], residual[i] = span.rank, remove_span(&span, &left[0], &z[0])
            if solve:
                invert(&span, &inverse[0, 0], kept)
                for j in range(span.rank):
                    for k in range(j, span.rank):
                        root[i, place[j], place[k]] = inverse[k, j]
                        slopes[i, place[j]] += inverse[k, j] * z[k]
    return Fits(*map(np.asarray, (rank, residual, log_volume, slopes, root)))


def perturb_slopes(
    fits, const Py_ssize_t[:, ::1] chosen, const Py_ssize_t[::1] subset, const double[::1] shares,
    const double[:, ::1] noise, Py_ssize_t columns,
):
    cdef const double[:, ::1] slopes = fits.slopes
    cdef const double[:, :, ::1] root = fits.root
    cdef double[:, ::1] result = np.zeros((len(subset), columns))
    cdef Py_ssize_t i, j, m, width = chosen.shape[1]
    with nogil:
        for i in range(subset.shape[0]):
            m = subset[i]
            for j in range(width):
                if chosen[m, j] < 0:
                    break
                result[i, chosen[m, j]] = shares[i] * slopes[m, j] + dot(
                    &root[m, j, j], &noise[i, j], width - j
                )
    return np.asarray(result)
