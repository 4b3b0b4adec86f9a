# Products of the k columns of a design, which start `stride` apart and hold a multiple of 16 rows.

from refimpl._kernels.simd cimport lane_sum, load, splat, store, vec

cdef enum:
    BLOCK = 16


cdef inline void combine(
    double* out, const double* base, const double* X, Py_ssize_t stride, Py_ssize_t rows,
    Py_ssize_t k, const double* beta, Py_ssize_t step,
) noexcept nogil:
    """out = base + X @ beta[::step]"""
    cdef Py_ssize_t i, j, v
    cdef vec b
    cdef vec sums[4]
    for i in range(0, rows, 16):
        for v in range(4):
            sums[v] = load(base + i + 4 * v)
        for j in range(k):
            b = splat(beta[j * step])
            for v in range(4):
                sums[v] = sums[v] + b * load(X + j * stride + i + 4 * v)
        for v in range(4):
            store(out + i + 4 * v, sums[v])


cdef inline void multiply(
    const double* A, Py_ssize_t across, Py_ssize_t down, Py_ssize_t rows, Py_ssize_t inner,
    const double* B, double* out, bint triangular,
) noexcept nogil:
    """out = A @ B, where B and out have BLOCK columns and A[i, j] is at i * down + j * across.

    A `triangular` A is zero below its diagonal.
    """
    cdef Py_ssize_t i = 0, j, other, v
    cdef vec upper[4]
    cdef vec lower[4]
    cdef vec a, b, x
    while i < rows:
        other = min(i + 1, rows - 1)
        for v in range(4):
            upper[v] = splat(0.0)
            lower[v] = splat(0.0)
        for j in range(i if triangular else 0, inner):
            a = splat(A[i * down + j * across])
            b = splat(A[other * down + j * across])
            for v in range(4):
                x = load(B + j * BLOCK + 4 * v)
                upper[v] = upper[v] + a * x
                lower[v] = lower[v] + b * x
        for v in range(4):
            store(out + i * BLOCK + 4 * v, upper[v])
            store(out + other * BLOCK + 4 * v, lower[v])
        i += 2


cdef inline void add_gram(
    double* H, Py_ssize_t down, Py_ssize_t across, const double* X, Py_ssize_t stride,
    Py_ssize_t rows, Py_ssize_t k, const double* weights,
) noexcept nogil:
    """Add entry (i, j) of (X.T * weights) @ X to H[i * down + j * across], for j <= i.

    It works on blocks of 3 x 3 that stay in registers, over as many rows as stay in cache. So X
    must have room for a multiple of three columns.
    """
    cdef Py_ssize_t first, count, row, i, j, a, b
    cdef const double* x
    cdef double weighted[3][520]
    cdef vec block[9]
    cdef vec left[3]
    cdef vec right
    for first in range(0, rows, 512):
        count, x = min(512, rows - first), X + first
        for i in range(0, k, 3):
            for row in range(0, count, 4):
                right = load(weights + first + row)
                for a in range(3):
                    store(&weighted[a][row], right * load(x + (i + a) * stride + row))
            for j in range(0, i + 1, 3):
                for a in range(9):
                    block[a] = splat(0.0)
                for row in range(0, count, 4):
                    for a in range(3):
                        left[a] = load(&weighted[a][row])
                    for b in range(3):
                        right = load(x + (j + b) * stride + row)
                        for a in range(3):
                            block[3 * a + b] = block[3 * a + b] + left[a] * right
                for a in range(3):
                    for b in range(3):
                        if j + b <= i + a < k:
                            H[(i + a) * down + (j + b) * across] += lane_sum(block[3 * a + b])
