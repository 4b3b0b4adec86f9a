"""Exact draws from a k-DPP, in about 2 k**3 operations each, whatever the number of items.

The law is the twin's, but the random numbers are used differently. The twin tosses a coin for
every eigenvector; here a search of the table jumps to the next one chosen. The twin measures the
height of every item at every step; here an item is proposed by its squared length, which bounds
its squared height, and accepted with their ratio. That takes about k log k proposals in all.
"""

import numpy as np

from libc.math cimport copysign, log, sqrt
from libc.string cimport memset

from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.random cimport Random, seeded, uniform
from refimpl._kernels.simd cimport load, splat, store, transpose, vec

cdef enum:
    AHEAD = 8  # proposals made together, so that their waits for memory overlap


cdef struct Source:
    const double* vectors
    const double* cumulative
    Py_ssize_t items, rank


def draw(spectrum, const Py_ssize_t[::1] sizes, rng):
    cdef Py_ssize_t i, most = np.max(sizes, initial=0) + 4, done = 0
    cdef Py_ssize_t[::1] items = np.empty(np.sum(sizes), dtype=np.intp)
    if len(items) == 0:
        return np.asarray(items)
    cdef const double[:, ::1] U = spectrum.vectors, cumulative = spectrum.cumulative
    cdef const double[:, ::1] table = spectrum.table
    cdef Py_ssize_t[::1] chosen = np.empty(most, dtype=np.intp)
    cdef double[::1] work = np.empty((most + AHEAD + 2) * most)
    cdef Source source = Source(&U[0, 0], &cumulative[0, 0], U.shape[0], U.shape[1])
    cdef Random random = seeded(rng)
    with nogil:
        for i in range(sizes.shape[0]):
            _choose_eigenvectors(&table[0, 0], source.rank, sizes[i], &chosen[0], &random)
            _choose_items(&source, &chosen[0], sizes[i], &items[0] + done, &work[0], &random)
            done += sizes[i]
    return np.asarray(items)


cdef void _choose_eigenvectors(const double* table, Py_ssize_t rank, Py_ssize_t k,
                               Py_ssize_t* chosen, Random* random) noexcept nogil:
    """Row k of the table is the log distribution function of the last of k eigenvectors."""
    cdef Py_ssize_t low, length, half, end = rank
    cdef const double* row
    cdef double level
    while k:
        row = table + k * (rank + 1)
        level = row[end] + log(uniform(random))
        low, length = k - 1, end - k + 1
        while length > 1:
            half = length >> 1
            low += half * (row[low + half] < level)
            length -= half
        k -= 1
        chosen[k] = end = low


cdef void _propose(const Source* source, const Py_ssize_t* chosen, Py_ssize_t k, Py_ssize_t width,
                   Py_ssize_t* proposed, double* rows, Random* random) noexcept nogil:
    """Items by squared length: a uniform one of the eigenvectors, then an item by its square."""
    cdef const double* sums[AHEAD]
    cdef double level[AHEAD]
    cdef const double* row
    cdef Py_ssize_t a, j, half, length = source.items
    for a in range(AHEAD):
        sums[a] = source.cumulative + chosen[<Py_ssize_t> (uniform(random) * k)] * length
        level[a] = uniform(random) * sums[a][length - 1]
        proposed[a] = 0
    while length > 1:
        half = length >> 1
        for a in range(AHEAD):
            proposed[a] += half * (sums[a][proposed[a] + half - 1] < level[a])
        length -= half
    for a in range(AHEAD):
        row = source.vectors + proposed[a] * source.rank
        for j in range(k):
            rows[a * width + j] = row[chosen[j]]


cdef void _choose_items(const Source* source, const Py_ssize_t* chosen, Py_ssize_t k,
                        Py_ssize_t* items, double* work, Random* random) noexcept nogil:
    """The first `left` rows of B are an orthonormal basis of what no item taken so far spans."""
    cdef Py_ssize_t width = (k + 3) & ~3, left = k, a = AHEAD, i
    cdef Py_ssize_t proposed[AHEAD]
    cdef double* B = work
    cdef double* rows = B + width * width
    cdef double* z = rows + AHEAD * width
    cdef double* v
    cdef double height
    memset(work, 0, (width + AHEAD) * width * sizeof(double))
    for i in range(k):
        B[i * width + i] = 1
    while left:
        if a == AHEAD:
            _propose(source, chosen, k, width, proposed, rows, random)
            a = 0
        v = rows + a * width
        _multiply(B, left, width, v, z)
        height = dot(z, z, left)
        if uniform(random) * dot(v, v, width) < height:
            i = k - left
            while i and items[i - 1] > proposed[a]:
                items[i] = items[i - 1]
                i -= 1
            items[i] = proposed[a]
            _drop_direction(B, left, width, z, sqrt(height), z + width)
            left -= 1
        a += 1


cdef inline void _multiply(const double* B, Py_ssize_t rows, Py_ssize_t width, const double* v,
                           double* z) noexcept nogil:
    """z = B @ v, four rows at a time; both arrays have room for the excess."""
    cdef Py_ssize_t i, j
    cdef vec a, b, c, d, x
    for i in range(0, rows, 4):
        a = b = c = d = splat(0)
        for j in range(0, width, 4):
            x = load(v + j)
            a = a + x * load(B + i * width + j)
            b = b + x * load(B + (i + 1) * width + j)
            c = c + x * load(B + (i + 2) * width + j)
            d = d + x * load(B + (i + 3) * width + j)
        transpose(&a, &b, &c, &d)
        store(z + i, (a + b) + (c + d))


cdef inline void _drop_direction(double* B, Py_ssize_t rows, Py_ssize_t width, const double* z,
                                 double length, double* w) noexcept nogil:
    """Reflect the rows of B so that the last one is the direction z, and can be forgotten."""
    cdef Py_ssize_t i, j, last = rows - 1
    cdef double pivot = z[last] + copysign(length, z[last])
    cdef const double* r
    for j in range(0, width, 4):
        store(w + j, splat(pivot) * load(B + last * width + j))
    for i in range(0, last - 3, 4):
        r = B + i * width
        for j in range(0, width, 4):
            store(w + j, load(w + j)
                  + splat(z[i]) * load(r + j) + splat(z[i + 1]) * load(r + width + j)
                  + splat(z[i + 2]) * load(r + 2 * width + j)
                  + splat(z[i + 3]) * load(r + 3 * width + j))
    for i in range(last & ~3, last):
        add_multiple(w, z[i], B + i * width, width)
    pivot = -1 / (length * abs(pivot))
    for i in range(last):
        add_multiple(B + i * width, pivot * z[i], w, width)
