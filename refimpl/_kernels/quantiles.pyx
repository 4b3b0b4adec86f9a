"""Twin of reference/quantiles.py.

Newton's method, kept inside the twin's bracket, needs two or three passes where bisection needs
fifty. Each t law's tail is a table of cubics in |x| / (2 + |x|), good to 1e-10, so that a pass runs
in vectors.
"""

from functools import lru_cache

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

from refimpl._kernels.simd cimport (
    LANES, as_bits, bits, lane_sum, less, load, splat, transpose, vabs, vec, vmin, vpack, where,
)

cdef enum:
    CELLS = 512


@lru_cache(maxsize=512)
def tail_table(freedom):
    from scipy.special import stdtr

    nodes = np.array([0.02, 0.3, 0.7, 0.98])
    z = (np.arange(CELLS)[:, None] + nodes) / CELLS
    return stdtr(freedom, -2 * z / (1 - z)) @ np.linalg.inv(np.vander(nodes, increasing=True)).T


cdef inline vec padded(const double* x, Py_ssize_t left) noexcept nogil:
    if left >= LANES:
        return load(x)
    return vpack(x[0], x[1 % left], x[2 % left], x[0])


cdef (double, double) cdf_and_density(
    double at, const double* location, const double* scale, const double* weights,
    const double* first_cell, const vec* table, Py_ssize_t count,
) noexcept nogil:
    cdef vec whole = splat(4503599627370496.0)  # 2**52 + k ends in the bits of k
    cdef vec cdf = splat(0.0), density = cdf, gap, width, shrink, z, cell, a, b, c, d, tail, w
    cdef bits index
    cdef const uint64_t* i = <const uint64_t*> &index
    cdef Py_ssize_t k
    for k in range(0, count, 4):
        gap, width = splat(at) - padded(location + k, count - k), padded(scale + k, count - k)
        shrink = splat(1.0) / (width + width + vabs(gap))
        z = vmin(vabs(gap) * shrink * splat(CELLS), splat(CELLS - 1e-9))
        cell = (z + splat(-0.5) + splat(6755399441055744.0)) - splat(6755399441055744.0)
        z = z - cell
        index = as_bits(cell + load(first_cell + k) + whole) - as_bits(whole)
        a, b, c, d = table[i[0]], table[i[1]], table[i[2]], table[i[3]]
        transpose(&a, &b, &c, &d)
        tail, w = ((d * z + c) * z + b) * z + a, load(weights + k)
        cdf = cdf + w * where(less(gap, splat(0.0)), tail, splat(1.0) - tail)
        density = density - w * ((splat(3.0) * d * z + c + c) * z + b) * width * shrink * shrink
    return lane_sum(cdf), 2 * CELLS * lane_sum(density)


def mixture_quantile(location, scale, freedom, weights, double probability):
    from scipy.special import stdtrit

    cdef const double[:, ::1] centres = np.ascontiguousarray(location)
    cdef const double[:, ::1] widths = np.ascontiguousarray(np.broadcast_to(scale, location.shape))
    laws, law = np.unique(freedom, return_inverse=True)
    cdef const double[:, ::1] table = np.vstack([tail_table(float(df)) for df in laws])
    cdef const double[::1] own = stdtrit(laws, probability)[law]
    cdef const double[::1] first_cell = np.r_[law * float(CELLS), np.zeros(LANES)]
    cdef const double[::1] w = np.r_[weights, np.zeros(LANES)]
    cdef double[::1] result = np.empty(len(location))
    cdef Py_ssize_t row, k, _step, count = centres.shape[1]
    cdef double low, high, x, unit, point, cdf, density
    with nogil:
        for row in range(centres.shape[0]):
            low, high, x, unit = INFINITY, -INFINITY, 0, 0
            for k in range(count):
                point = centres[row, k] + widths[row, k] * own[k]
                low, high = min(low, point), max(high, point)
                x += w[k] * point
                unit += w[k] / widths[row, k]
            for _step in range(200):
                cdf, density = cdf_and_density(
                    x, &centres[row, 0], &widths[row, 0], &w[0], &first_cell[0],
                    <const vec*> &table[0, 0], count,
                )
                low, high = (x, high) if cdf < probability else (low, x)
                point = x + (probability - cdf) / density
                if fabs(point - x) * unit < 1e-4:
                    x = point
                    break
                x = point if low < point < high else (low + high) / 2
            result[row] = x
    return np.asarray(result)
