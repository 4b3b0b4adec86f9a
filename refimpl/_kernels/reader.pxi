# How a kernel reads columns, whether they are an array of floats or `CompactColumns` (of
# core/compact.py). The second kind is turned into floats one column at a time.

cimport cython
from libc.string cimport memset

from refimpl._kernels.dense cimport add_multiple, dot


@cython.final
cdef class Reader:
    cdef Py_ssize_t count, length
    cdef bint is_compact, is_sparse
    cdef const double[:, ::1] floats, loadings, shared
    cdef const unsigned char[:, ::1] cells
    cdef const int[::1] ends, places
    cdef const double[::1] values, scale, root
    cdef const Py_ssize_t[::1] which
    cdef double[::1] work, weighted, overlap

    def __init__(self, columns):
        self.count, self.length = columns.shape
        self.is_compact = not isinstance(columns, np.ndarray)
        if not self.is_compact:
            self.floats = np.ascontiguousarray(columns)
            return
        self.which, self.scale, self.root = columns.which, columns.scale, columns.root
        self.loadings, self.shared, stored = columns.loadings, columns.shared, columns.stored
        self.work, self.weighted = np.empty((2, self.length))
        self.overlap, self.is_sparse = np.empty(len(self.shared)), hasattr(stored, "indptr")
        if self.is_sparse:
            self.ends, self.places, self.values = stored.indptr, stored.indices, stored.data
        else:
            self.cells = stored

    cdef inline const double* column(self, Py_ssize_t j) noexcept nogil:
        """It is good until the next is asked for."""
        return self.work_out(j) if self.is_compact else &self.floats[j, 0]

    cdef const double* work_out(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i, k, row = self.which[j]
        cdef double scale = self.scale[j]
        cdef double* x = &self.work[0]
        cdef const double* root = &self.root[0]
        cdef const unsigned char* cells
        if self.is_sparse:
            memset(x, 0, self.length * sizeof(double))
            for k in range(self.ends[row], self.ends[row + 1]):
                x[self.places[k]] = self.values[k] * root[self.places[k]] * scale
        else:
            cells = &self.cells[row, 0]
            for i in range(self.length):
                x[i] = cells[i] * root[i] * scale
        for k in range(self.shared.shape[0]):
            add_multiple(x, -self.loadings[j, k], &self.shared[k, 0], self.length)
        return x

    cdef void products(
        self, const double* x, const Py_ssize_t* others, Py_ssize_t count, double* out
    ) noexcept nogil:
        """The inner products of x with some columns or, if `others` is NULL, with the first few."""
        cdef Py_ssize_t i, j, n = self.length
        if not self.is_compact:
            for i in range(count):
                out[i] = dot(&self.floats[others[i] if others else i, 0], x, n)
            return
        for i in range(n):
            self.weighted[i] = self.root[i] * x[i]
        for i in range(self.shared.shape[0]):
            self.overlap[i] = dot(&self.shared[i, 0], x, n)
        for i in range(count):
            j = others[i] if others else i
            out[i] = self.scale[j] * self.stored_product(self.which[j], &self.weighted[0])
            out[i] -= dot(&self.loadings[j, 0], &self.overlap[0], self.shared.shape[0])

    cdef double stored_product(self, Py_ssize_t row, const double* x) noexcept nogil:
        cdef Py_ssize_t i, k, whole = self.length - self.length % 32
        cdef double total = 0
        cdef double[32] sums  # side by side, so that the compiler can make vectors of them
        if self.is_sparse:
            for k in range(self.ends[row], self.ends[row + 1]):
                total += self.values[k] * x[self.places[k]]
            return total
        cdef const unsigned char* cells = &self.cells[row, 0]
        memset(sums, 0, sizeof(sums))
        for i in range(0, whole, 32):
            for k in range(32):
                sums[k] += cells[i + k] * x[i + k]
        for i in range(whole, self.length):
            sums[i - whole] += cells[i] * x[i]
        for k in range(32):
            total += sums[k]
        return total
