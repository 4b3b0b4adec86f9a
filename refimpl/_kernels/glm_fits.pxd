# What glm_fits.pyx shares with the kernel that walks over models.

from cython cimport final

from refimpl._kernels.newton cimport Newton
from refimpl._kernels.span cimport Span


@final
cdef class Fitter:
    cdef Newton fit
    cdef Span span
    cdef object columns, short  # each a Reader
    cdef const double[:, ::1] metric
    cdef const double[:, :, ::1] laws
    cdef const double[::1] start
    cdef double[:, ::1] precision, Q, R, effects, root, form, variance, by_ridge
    cdef double[::1] fitted, guess, scratch, pull, tangent, residuals, overlaps
    cdef Py_ssize_t[::1] members, places  # the columns tried; where the independent ones stand
    cdef Py_ssize_t tried, fixed, head, K
    cdef unsigned long tracked, remembered  # bit sets of those columns: now, and in `fitted`
    cdef double ridge, baseline, log_metric, tolerance, sensitive, slight, along, nudge, glimpse
    cdef double anchors[2]
    cdef bint flat, unimodal

    cdef double log_marginal(
        self, const Py_ssize_t* row, Py_ssize_t width, double floor, double* shrinkage
    ) noexcept nogil
    cdef void foresee(self, const Py_ssize_t* row, Py_ssize_t width, double* gains) noexcept nogil
    cdef void choose(self, const Py_ssize_t* row, Py_ssize_t width) noexcept nogil
    cdef void set_ridge(self, double ridge) noexcept nogil
    cdef double* effect(self) noexcept nogil
    cdef double sign(self) noexcept nogil
    cdef void begin(self) noexcept nogil
    cdef void remember(self) noexcept nogil
    cdef double whiten(self) noexcept nogil
    cdef void keep_tangent(self) noexcept nogil
    cdef void move_to(self, double ridge, double along) noexcept nogil
    cdef double other_ridges(self, const double* ridges, double* logs) noexcept nogil
    cdef double integrate(
        self, const double* ridges, const double* log_mass, double floor, double* shrinkage
    ) noexcept nogil
    cdef double skew(self, bint free_of_units) noexcept nogil
    cdef double weighted_curvature(self) noexcept nogil
    cdef double adjust_dispersions(self, Py_ssize_t count) noexcept nogil
