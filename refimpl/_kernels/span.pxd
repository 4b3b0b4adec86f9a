# An orthonormal basis that grows a column at a time: `gram_schmidt` of reference/linalg.py,
# with the second pass taken only when the first one cancelled.

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from refimpl._kernels.dense cimport add_multiple, dot


cdef struct Span:
    Py_ssize_t length  # of each vector
    Py_ssize_t room  # the most vectors it can hold, and the stride of R
    Py_ssize_t rank
    double tolerance
    double* Q  # vector k starts at k * length
    double* R  # the coordinates of the k-th independent column start at k * room


cdef inline double remove_span(const Span* span, double* x, double* coordinates) noexcept nogil:
    """Replace x, of at most unit length, by its residual, and return the squared length."""
    cdef Py_ssize_t k, _pass, n = span.length
    cdef double overlap, left = 0
    memset(coordinates, 0, span.rank * sizeof(double))
    for _pass in range(2):
        for k in range(span.rank):
            overlap = dot(span.Q + k * n, x, n)
            add_multiple(x, -overlap, span.Q + k * n, n)
            coordinates[k] += overlap
        left = dot(x, x, n)
        if left > 0.01:
            break
    return left


cdef inline double push(Span* span, const double* column) noexcept nogil:
    """Add a column and return its pivot, or return 0 and add nothing if it is redundant."""
    cdef Py_ssize_t i
    cdef double* q = span.Q + span.rank * span.length
    cdef double* r = span.R + span.rank * span.room
    memcpy(q, column, span.length * sizeof(double))
    cdef double pivot = remove_span(span, q, r)
    if pivot <= span.tolerance:
        return 0
    r[span.rank] = sqrt(pivot)
    cdef double scale = 1 / r[span.rank]
    for i in range(span.length):
        q[i] *= scale
    span.rank += 1
    return pivot


cdef inline void invert(const Span* span, double* inverse, Py_ssize_t first) noexcept nogil:
    """Columns `first` and up of the inverse of R, stored as R is. Earlier ones must be there."""
    cdef Py_ssize_t j, k, room = span.room
    cdef double* column
    for j in range(first, span.rank):
        column = inverse + j * room
        memset(column, 0, j * sizeof(double))
        column[j] = 1 / span.R[j * room + j]
        for k in range(j):
            add_multiple(column, -span.R[j * room + k] * column[j], inverse + k * room, k + 1)
