# What newton.pyx shares with the kernels that fit a list of models.

from cython cimport final


cdef class RowSum:
    cdef Py_ssize_t n, length, stride  # rows; rows with their padding; from a column to the next
    cdef Py_ssize_t predictors, auxiliaries
    cdef double total_weight
    cdef const Py_ssize_t[::1] order  # the rows in the order in which they are held, or None
    cdef const double[:, :, ::1] all_y
    cdef const double[:, ::1] all_shared
    cdef const double* shared
    cdef double[::1] weights, offset, free_gradient
    cdef double[:, ::1] y, eta, score, corner
    cdef double[:, :, ::1] curvature, mixed

    cdef void hold(self, double* padded, const double* values) noexcept nogil
    cdef void aim(self, Py_ssize_t target) noexcept nogil
    cdef double evaluate(self, const double* free, bint derivatives) noexcept nogil
    cdef void couple(self, const double* X, Py_ssize_t k, double* H) noexcept nogil


@final
cdef class Newton:
    cdef RowSum likelihood
    cdef Py_ssize_t k, size  # the columns in use, and the parameters
    cdef int max_steps
    cdef bint fresh  # whether `root` is that of the last evaluation
    cdef double value, step_size, damping, rounding
    cdef const double[::1] centre
    cdef const double[:, ::1] precision
    cdef double[:, ::1] X, root  # root.T @ root is the inverse of the Hessian
    cdef double[::1] parameters, gradient, step, trial, hessian, scratch

    cdef void use(self, Py_ssize_t k) noexcept nogil
    cdef double log_likelihood(self, const double* parameters, bint derivatives) noexcept nogil
    cdef double evaluate(self, const double* parameters) noexcept nogil
    cdef bint invert(self, double damping) noexcept nogil
    cdef bint factorize(self) noexcept nogil
    cdef double solve(self, const double* x, double* out) noexcept nogil
    cdef double decrement(self) noexcept nogil
    cdef void climb(self, double tolerance) noexcept nogil
