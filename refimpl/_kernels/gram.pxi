# What the sampler needs of the columns whatever the model: their inner products, and the linear
# dependencies among them. Both are worked out when first needed, and then remembered.

from refimpl.core.compact import squares_of

cdef enum:
    SPANS = 4  # sets of terms that are remembered to span one column
    SPAN_TERMS = 6  # the most terms in such a set


@cython.final
cdef class Gram:
    cdef Reader columns
    cdef const double[:, ::1] rows
    cdef const double[::1] response, squares, products
    cdef const Py_ssize_t[::1] owners, starts, originals
    cdef Py_ssize_t[::1] held  # the column whose row of inner products is in each place
    cdef Py_ssize_t[::1] asked  # by column: how many have been computed one by one
    cdef int[:, :, ::1] spans  # by column: sets of originals, each plus 1 and ended by 0

    def __init__(self, columns, response, owners, originals, gram):
        count = len(columns)
        self.columns, self.response, self.products = Reader(columns), response, columns @ response
        self.owners, self.originals = owners, originals
        self.starts = np.searchsorted(owners, np.arange(len(originals) + 1))
        self.squares = squares_of(columns)
        self.rows = np.empty((min(count, 2**23 // count), count)) if gram is None else gram
        self.held = np.full(len(self.rows), -1) if gram is None else np.arange(count)
        self.asked = np.zeros(count, dtype=np.intp)
        self.spans = np.zeros((count, SPANS, SPAN_TERMS + 1), dtype=np.intc)

    cdef void fetch(
        self, Py_ssize_t column, const Py_ssize_t* others, Py_ssize_t count, double* out
    ) noexcept nogil:
        """A column's inner products with some others. Its row is kept once that would have paid."""
        cdef Py_ssize_t i, place = column % self.held.shape[0]
        cdef double* row = <double*> &self.rows[place, 0]
        if self.held[place] != column:
            self.asked[column] += count
            if self.asked[column] < self.columns.count:
                self.columns.products(self.columns.column(column), others, count, out)
                return
            self.columns.products(self.columns.column(column), NULL, self.columns.count, row)
            self.held[place], self.asked[column] = column, 0
        for i in range(count):
            out[i] = row[others[i]]

    cdef bint is_spanned(self, Py_ssize_t column, const Py_ssize_t* present) noexcept nogil:
        """Whether the terms `present` and its own term's earlier columns are known to span it."""
        cdef const int* terms
        cdef Py_ssize_t k
        if present[self.originals[self.owners[column]]] or self.squares[column] == 0:
            return True
        for k in range(SPANS):
            terms = &self.spans[column, k, 0]
            while terms[0] and present[terms[0] - 1]:
                terms += 1
                if not terms[0]:
                    return True
        return False

    cdef void remember(
        self, Py_ssize_t column, const Py_ssize_t* others, const double* slopes, Py_ssize_t count
    ) noexcept nogil:
        """Note that a column is the sum of some others times these slopes."""
        cdef int[SPAN_TERMS + 1] terms
        cdef Py_ssize_t i, k, size = 0
        for i in range(count):
            if abs(slopes[i]) < 1e-12:
                continue
            if self.owners[others[i]] == self.owners[column] and others[i] < column:
                continue
            k, terms[size] = 0, self.originals[self.owners[others[i]]] + 1
            while terms[k] != terms[size]:
                k += 1
            if k == SPAN_TERMS:
                return
            size += k == size
        terms[size] = 0
        memmove(&self.spans[column, 1, 0], &self.spans[column, 0, 0], (SPANS - 1) * sizeof(terms))
        memcpy(&self.spans[column, 0, 0], terms, sizeof(terms))
