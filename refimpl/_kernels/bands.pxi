# Two ways to the inner products of a band of columns with all that come before its end, for
# linkage.pyx. Neither holds all the columns as floats.

from libc.math cimport fabsf, sqrt
from libc.stdint cimport int32_t

cdef extern from "bytes.h" nogil:
    enum:
        HAS_BYTES
        PANEL
        STRIP
    void multiply_bytes(const int32_t* strip, const int32_t* panel, Py_ssize_t depth, int32_t* out)

cdef Py_ssize_t TILE = 1024  # columns that are floats at one time
cdef double LEVELS = 126  # even, so that 0, 1 and 2 are rounded without error
cdef Py_ssize_t LONGEST = 2**17  # in longer columns, a sum of products might not fit in 32 bits


cdef multiply_floats(Reader U, Py_ssize_t first, Py_ssize_t stop, out):
    """In single precision, which is good to 1e-5."""
    band = _as_floats(U, first, stop)
    for start in range(0, stop, TILE):
        end = min(start + TILE, stop)
        np.matmul(band, _as_floats(U, start, end).T, out=out[:stop - first, start:end])


cdef _as_floats(Reader U, Py_ssize_t first, Py_ssize_t stop):
    cdef float[:, ::1] tile = np.empty((stop - first, U.length), np.float32)
    cdef Py_ssize_t i, j
    cdef const double* x
    with nogil:
        for j in range(stop - first):
            x = U.column(first + j)
            for i in range(tile.shape[1]):
                tile[j, i] = x[i]
    return np.asarray(tile)


@cython.final
cdef class Rounded:
    """Each column as low + step * integers, which multiply several times as fast as floats do."""

    cdef int32_t[:, :, ::1] panels
    cdef float[::1] low, step
    cdef float[::1] total  # of the rounded column, with half its low taken from each entry
    cdef float[::1] slack  # rounding moves a product by at most the sum of its two columns' slacks

    def __init__(self, Reader U):
        cdef Py_ssize_t j, k, depth = (U.length + 3) // 4, count = U.count // PANEL + 1
        cdef int32_t[::1] packed = np.zeros(depth, np.int32)
        cdef double[::1] work = np.empty(U.length)
        cells = np.zeros(count * depth * PANEL + 16, np.int32)
        cells = cells[-cells.ctypes.data % 64 // 4:]  # no vector straddles two lines of the cache
        self.panels = cells[:count * depth * PANEL].reshape(count, depth, PANEL)
        self.low, self.step, self.total, self.slack = np.zeros((4, count * PANEL), np.float32)
        with nogil:
            for j in range(U.count):
                self.round(j, U.column(j), U.length, <unsigned char*> &packed[0], &work[0])
                for k in range(depth):
                    self.panels[j // PANEL, k, j % PANEL] = packed[k]

    cdef void round(
        self, Py_ssize_t j, const double* x, Py_ssize_t n, unsigned char* cells, double* errors
    ) noexcept nogil:
        cdef Py_ssize_t i
        cdef int32_t level, total = 0
        cdef vec some, least = splat(x[0]), most = least
        for i in range(n // LANES + 1):
            some = load(x + min(LANES * i, n - LANES))
            least, most = vmin(least, some), vmax(most, some)
        cdef double low = -lane_max(-least), step = (lane_max(most) - low) / LEVELS + 1e-30
        cdef double inverse = 1 / step, largest = abs(low) + LEVELS * step
        for i in range(n):
            level = <int32_t> ((x[i] - low) * inverse + 0.5)
            cells[i], errors[i] = level, x[i] - low - step * level
            total += level
        cdef double error = sqrt(dot(errors, errors, n))
        self.low[j], self.step[j], self.total[j] = low, step, step * total + n * low / 2
        # The last term covers the arithmetic of `bound`, which is in single precision.
        self.slack[j] = error * (1 + error / 2) + 1e-6 * n * largest * largest

    cdef void bound(self, Py_ssize_t first, Py_ssize_t stop, float[:, ::1] out) noexcept nogil:
        """Upper bounds on the absolute products. `first` is at the start of a panel."""
        cdef Py_ssize_t i, j, a, b, depth = self.panels.shape[1]
        cdef int32_t[STRIP * PANEL] sums
        cdef float[PANEL] row
        for j in range((stop + PANEL - 1) // PANEL):
            j *= PANEL
            for i in range(first // STRIP, (stop + STRIP - 1) // STRIP):
                i *= STRIP
                multiply_bytes(&self.panels[i // PANEL, 0, i % PANEL],
                               &self.panels[j // PANEL, 0, 0], depth, sums)
                for a in range(i, i + STRIP):
                    for b in range(PANEL):
                        row[b] = self.slack[a] + self.slack[j + b] + fabsf(
                            self.step[a] * self.step[j + b] * sums[(a - i) * PANEL + b]
                            + self.low[a] * self.total[j + b] + self.total[a] * self.low[j + b])
                    memcpy(&out[a - first, j], row, sizeof(row))
