# Vector loops and a Cholesky factor for sizes at which a call to BLAS costs more than the work.

from libc.math cimport sqrt

from refimpl._kernels.simd cimport lane_sum, load, splat, store, vec


cdef inline double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    cdef vec a = splat(0), b = a, c = a, d = a
    cdef Py_ssize_t i = 0
    while i + 16 <= n:
        a = a + load(x + i) * load(y + i)
        b = b + load(x + i + 4) * load(y + i + 4)
        c = c + load(x + i + 8) * load(y + i + 8)
        d = d + load(x + i + 12) * load(y + i + 12)
        i += 16
    while i + 4 <= n:
        a = a + load(x + i) * load(y + i)
        i += 4
    cdef double total = lane_sum((a + b) + (c + d))
    while i < n:
        total += x[i] * y[i]
        i += 1
    return total


cdef inline void add_multiple(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    """y += a * x"""
    cdef Py_ssize_t i = 0
    while i + 4 <= n:
        store(y + i, load(y + i) + splat(a) * load(x + i))
        i += 4
    while i < n:
        y[i] += a * x[i]
        i += 1


cdef inline bint cholesky(double* A, Py_ssize_t m, double tolerance) noexcept nogil:
    """Overwrite the lower triangle of the m x m matrix A by L, where A = L L'.

    False if a pivot falls below `tolerance` times its diagonal entry.
    """
    cdef Py_ssize_t i, j
    cdef double pivot
    for j in range(m):
        pivot = A[j * m + j] - dot(A + j * m, A + j * m, j)
        if not pivot > tolerance * A[j * m + j]:
            return False
        A[j * m + j] = sqrt(pivot)
        pivot = 1 / A[j * m + j]
        for i in range(j + 1, m):
            A[i * m + j] = (A[i * m + j] - dot(A + i * m, A + j * m, j)) * pivot
    return True


cdef inline void solve_lower(const double* L, double* x, Py_ssize_t m) noexcept nogil:
    """x = inv(L) @ x"""
    cdef Py_ssize_t i
    for i in range(m):
        x[i] = (x[i] - dot(L + i * m, x, i)) / L[i * m + i]


cdef inline void solve_upper(const double* L, double* x, Py_ssize_t m) noexcept nogil:
    """x = inv(L.T) @ x"""
    cdef Py_ssize_t i
    for i in range(m - 1, -1, -1):
        x[i] /= L[i * m + i]
        add_multiple(x, -x[i], L + i * m, i)
