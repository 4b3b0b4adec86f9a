"""Twin of stacks_python.py.

It works on four matrices at once, one in each lane, because their columns are too short to
vectorise along. It also skips the zeros that end a column, as in those of a triangular factor.
Unlike the least_squares kernel it judges no rank, and each lane may hold a different matrix.
"""

import numpy as np

from refimpl._kernels.simd cimport LANES, lane, less, splat, vec, vpack, vsqrt, where


def triangulate(const double[:, :, ::1] matrices, const Py_ssize_t[:, ::1] columns):
    cdef Py_ssize_t each = matrices.shape[0], rows = matrices.shape[2], k = columns.shape[1]
    cdef Py_ssize_t count = columns.shape[0] * each, block, i, j, r, m
    result = np.empty((columns.shape[0], each, k, k))
    cdef double[:, ::1] out = result.reshape(count, k * k)
    cdef double[::1] work = np.zeros(LANES * k * (rows + k) + 1)
    cdef vec* Q = <vec*> &work[0]
    cdef vec* R = Q + k * rows
    cdef const double* a[4]
    cdef Py_ssize_t[4] model, matrix
    with nogil:
        for block in range((count + LANES - 1) // LANES):
            for i in range(LANES):
                m = min(LANES * block + i, count - 1)
                model[i], matrix[i] = m // each, m % each
            for j in range(k):
                for i in range(LANES):
                    a[i] = &matrices[matrix[i], columns[model[i], j], 0]
                for r in range(rows):
                    Q[j * rows + r] = vpack(a[0][r], a[1][r], a[2][r], a[3][r])
            _gram_schmidt(Q, R, rows, k)
            _unpack(R, &out[LANES * block, 0], k * k, min(LANES, count - LANES * block))
    return result


def invert(const double[:, :, :] R):
    cdef Py_ssize_t count = R.shape[0], k = R.shape[1], block, i, j, c
    result = np.empty((count, k, k))
    cdef double[:, ::1] out = result.reshape(count, k * k)
    cdef double[::1] work = np.zeros(LANES * k * k + 1)
    cdef vec* inverse = <vec*> &work[0]
    cdef vec entry
    cdef Py_ssize_t[4] m
    with nogil:
        for block in range((count + LANES - 1) // LANES):
            for i in range(LANES):
                m[i] = min(LANES * block + i, count - 1)
            for i in range(k - 1, -1, -1):
                for c in range(i, k):
                    inverse[i * k + c] = splat(c == i)
                for j in range(i + 1, k):
                    entry = vpack(R[m[0], i, j], R[m[1], i, j], R[m[2], i, j], R[m[3], i, j])
                    _subtract(inverse + i * k + j, entry, inverse + j * k + j, k - j)
                entry = splat(1) / vpack(R[m[0], i, i], R[m[1], i, i], R[m[2], i, i], R[m[3], i, i])
                for c in range(i, k):
                    inverse[i * k + c] = inverse[i * k + c] * entry
            _unpack(inverse, &out[LANES * block, 0], k * k, min(LANES, count - LANES * block))
    return result


cdef inline void _gram_schmidt(vec* Q, vec* R, Py_ssize_t rows, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t j, c, used
    cdef vec* q
    cdef vec length, inverse, along
    for j in range(k):
        q, used = Q + j * rows, rows
        while used and _is_zero(q[used - 1]):
            used -= 1
        length = vsqrt(_dot(q, q, used))
        inverse = splat(1) / where(less(splat(0), length), length, splat(1))
        R[j * k + j] = length
        for c in range(j + 1, k):
            along = _dot(q, Q + c * rows, used) * inverse
            R[j * k + c] = along
            _subtract(Q + c * rows, along * inverse, q, used)


cdef inline bint _is_zero(vec x) noexcept nogil:
    return lane(x, 0) == 0 and lane(x, 1) == 0 and lane(x, 2) == 0 and lane(x, 3) == 0


cdef inline vec _dot(const vec* x, const vec* y, Py_ssize_t n) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i
    for i in range(n // 2):
        even = even + x[2 * i] * y[2 * i]
        odd = odd + x[2 * i + 1] * y[2 * i + 1]
    if n % 2:
        even = even + x[n - 1] * y[n - 1]
    return even + odd


cdef inline void _subtract(vec* y, vec a, const vec* x, Py_ssize_t n) noexcept nogil:
    """y -= a * x"""
    cdef Py_ssize_t i
    for i in range(n):
        y[i] = y[i] - a * x[i]


cdef inline void _unpack(const vec* x, double* out, Py_ssize_t n, Py_ssize_t lanes) noexcept nogil:
    """Write each of the first `lanes` lanes of x as a row of n."""
    cdef Py_ssize_t i, j
    for i in range(lanes):
        for j in range(n):
            out[i * n + j] = (<const double*> x)[LANES * j + i]
