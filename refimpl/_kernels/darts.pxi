# The known models, in a hash table.

from refimpl._kernels.random cimport bisect, word


@cython.final
cdef class Known:
    cdef const Py_ssize_t[:, ::1] terms
    cdef const double[::1] cumulative
    cdef uint64_t[::1] slots  # each holds a key, or 0
    cdef uint64_t key  # of the chain's model

    def __init__(self, darts, start):
        cdef Py_ssize_t i, k
        self.terms, self.cumulative = darts.terms, darts.shares.cumsum()
        self.slots = np.zeros(4 << len(darts.shares).bit_length(), dtype=np.uint64)
        for i in range(self.terms.shape[0]):
            self.key = 1
            for k in range(self.terms.shape[1]):
                if self.terms[i, k] >= 0:
                    self.toggle(self.terms[i, k])
            self.slots[self.slot()] = self.key
        self.key = 1
        for k in np.flatnonzero(start):
            self.toggle(k)

    cdef inline void toggle(self, Py_ssize_t term) noexcept nogil:
        self.key ^= word(term)

    cdef inline Py_ssize_t slot(self) noexcept nogil:
        """Where the key is, or where it would go."""
        cdef Py_ssize_t last = self.slots.shape[0] - 1, i = self.key & last
        while self.slots[i] and self.slots[i] != self.key:
            i = (i + 1) & last
        return i

    cdef inline bint has_model(self) noexcept nogil:
        return self.slots[self.slot()] != 0

    cdef const Py_ssize_t* draw(self, double uniform) noexcept nogil:
        cdef double total = self.cumulative[self.terms.shape[0] - 1]
        return &self.terms[bisect(self.cumulative, uniform * total), 0]
