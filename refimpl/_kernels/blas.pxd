# The kernels' only calls to BLAS, on C-ordered arrays.

from scipy.linalg.cython_blas cimport dsyrk


cdef inline void lower_gram(const double* A, int m, int n, double* out) noexcept nogil:
    """The lower triangle of out = A @ A.T, for A of m rows and n columns."""
    cdef double one = 1, zero = 0
    dsyrk("U", "T", &m, &n, &one, <double*> A, &n, &zero, out, &m)
