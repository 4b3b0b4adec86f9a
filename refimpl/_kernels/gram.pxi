# Rows of the columns' Gram matrix, computed when first needed and kept in 64 MB.

cdef enum:
    TOGETHER = 8  # on wide data, this many rows cost no more than one: both wait for memory


@cython.final
cdef class Gram:
    cdef const double[:, ::1] columns
    cdef double[:, ::1] rows, wanted
    cdef Py_ssize_t[::1] held
    cdef const double[::1] squares, products

    def __init__(self, columns, response):
        slots = min(len(columns), max(64, 2**23 // len(columns)))
        self.columns, self.rows = columns, np.empty((slots, len(columns)))
        self.wanted, self.held = np.empty((len(response), TOGETHER)), np.full(slots, -1, np.intp)
        self.squares = np.einsum("ij,ij->i", columns, columns)
        self.products = np.einsum("ij,j->i", columns, response)

    cdef void times(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.columns.shape[0]):
            out[i] = dot(&self.columns[i, 0], x, self.columns.shape[1])

    cdef const double* row(self, Py_ssize_t column, const double[::1] urgency) noexcept nogil:
        """If it must be computed, so are the most urgent of the others that are missing."""
        cdef Py_ssize_t chosen[TOGETHER]
        cdef double best[TOGETHER]
        cdef Py_ssize_t i, k, slots = self.held.shape[0]
        if self.held[column % slots] != column:
            for k in range(TOGETHER):
                chosen[k], best[k] = column, 0
            for i in range(urgency.shape[0]):
                if urgency[i] > best[0] and self.held[i % slots] != i != column:
                    k = 0
                    while k < TOGETHER - 2 and best[k + 1] < urgency[i]:
                        chosen[k], best[k], k = chosen[k + 1], best[k + 1], k + 1
                    chosen[k], best[k] = i, urgency[i]
            self.compute(chosen)
        return &self.rows[column % slots, 0]

    cdef void compute(self, const Py_ssize_t* chosen) noexcept nogil:
        """Where two rows share a slot, the later one keeps it."""
        cdef Py_ssize_t count = self.columns.shape[0], n = self.columns.shape[1], i, j, k, block
        cdef const vec* wanted = <const vec*> &self.wanted[0, 0]
        cdef const double* x[4]
        cdef double* out[TOGETHER]
        cdef vec low[4]
        cdef vec high[4]
        for k in range(TOGETHER):
            self.held[chosen[k] % self.held.shape[0]] = chosen[k]
            out[k] = &self.rows[chosen[k] % self.held.shape[0], 0]
            for j in range(n):
                self.wanted[j, k] = self.columns[chosen[k], j]
        for block in range(0, count, 4):
            for i in range(4):
                x[i] = &self.columns[min(block + i, count - 1), 0]
                low[i] = high[i] = splat(0.0)
            for j in range(n):
                for i in range(4):
                    low[i] = low[i] + splat(x[i][j]) * wanted[2 * j]
                    high[i] = high[i] + splat(x[i][j]) * wanted[2 * j + 1]
            for i in range(4):
                j = min(block + i, count - 1)
                for k in range(LANES):
                    out[k][j] = lane(low[i], k)
                for k in range(LANES):
                    out[LANES + k][j] = lane(high[i], k)
