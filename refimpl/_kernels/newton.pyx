# The twin of core/newton.py. It reaches the same maxima, one fit at a time, with the rows in vector
# lanes. The Hessian costs more than all the rest, so it is kept while the steps shrink fast.

import math

import numpy as np

from refimpl.core import newton as reference
from refimpl.families import negative_binomial
from refimpl.reference.links import LINKS

from cython cimport final
from libc.math cimport INFINITY, NAN, exp, expm1, fabs, log, log1p, sqrt
from libc.string cimport memcpy, memset

from refimpl._kernels.columns cimport add_gram, combine
from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.links cimport (
    CLOGLOG, LOG, LOGIT, PROBIT, RowTerms, logit_terms, mills_ratio, row_terms,
)
from refimpl._kernels.simd cimport (
    any_lane, bits, lane, lane_max, lane_sum, less, load, splat, store, vabs, vec, vexp, vlog,
    vmax, vmin, vpack, where,
)

include "likelihoods.pxi"
include "shapes.pxi"
include "categories.pxi"
include "risk_sets.pxi"

_LIKELIHOODS = dict.fromkeys(LINKS, _Exponential) | {
    "negative-binomial": _NegativeBinomial,
    "gamma": _Gamma,
    "student-t": _StudentT,
    "ordinal-logit": _Ordinal,
    "ordinal-probit": _Ordinal,
    "categorical": _Categorical,
    "cox": lambda rows, width: (_Cox if rows.targets is None else _CoxProjection)(rows, width),
}


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    """Up to a multiple of 16, as `combine` needs."""
    return (count + 15) // 16 * 16


cdef inline double largest(const double* x, Py_ssize_t count) noexcept nogil:
    cdef double result = 0
    cdef Py_ssize_t j
    for j in range(count):
        result = max(result, fabs(x[j]))
    return result


@final
cdef class Newton:
    """One fit at a time, of up to `width` columns, which the caller puts into `X`."""

    def __init__(self, rows, Py_ssize_t width, prior):
        self.likelihood = _LIKELIHOODS[rows.family.kernel](rows, width)
        self.X = _aligned(width + 3, self.likelihood.stride)
        size = rows.auxiliaries + width * rows.predictors + 1
        self.parameters, self.gradient, self.step, self.trial, self.scratch = np.zeros(
            (5, padded(size))
        )
        self.hessian = np.zeros(size * size)
        self.root = _aligned(size, padded(size) + 8)
        self.centre, self.precision = map(np.ascontiguousarray, prior)
        self.max_steps = reference.MAX_STEPS
        self.damping, self.rounding = reference.DAMPING, reference.ROUNDING

    cdef void use(self, Py_ssize_t k) noexcept nogil:
        self.k, self.size = k, self.likelihood.auxiliaries + k * self.likelihood.predictors
        memset(&self.gradient[0], 0, padded(self.size) * sizeof(double))

    cdef double log_likelihood(self, const double* parameters, bint derivatives) noexcept nogil:
        cdef Py_ssize_t a, K = self.likelihood.predictors
        for a in range(K):
            combine(
                &self.likelihood.eta[a, 0], &self.likelihood.offset[0], &self.X[0, 0],
                self.likelihood.stride, self.likelihood.length, self.k,
                parameters + self.likelihood.auxiliaries + a, K,
            )
        return self.likelihood.evaluate(parameters, derivatives)

    cdef double evaluate(self, const double* parameters) noexcept nogil:
        """Return the objective, and leave its gradient."""
        cdef Py_ssize_t i, j, a, K = self.likelihood.predictors, A = self.likelihood.auxiliaries
        cdef double pull, value = self.log_likelihood(parameters, True)
        cdef double* gradient = &self.gradient[0]
        memcpy(gradient, &self.likelihood.free_gradient[0], A * sizeof(double))
        for j in range(self.k):
            for a in range(K):
                gradient[A + j * K + a] = dot(
                    &self.X[j, 0], &self.likelihood.score[a, 0], self.likelihood.length
                )
        for i in range(self.size):
            self.scratch[i] = parameters[i] - self.centre[i]
        for i in range(self.size):
            pull = dot(&self.precision[i, 0], &self.scratch[0], self.size)
            gradient[i] -= pull
            value -= pull * self.scratch[i] / 2
        self.fresh = False
        return value

    cdef bint invert(self, double damping) noexcept nogil:
        """The inverse of Cholesky's factor of the damped `hessian`. False if it is not definite.

        A row holds the inverse up to the diagonal, and past it what is still needed of the
        transposed factor. Both parts are one combination of the rows above, which fills whole
        vectors. That is quicker than a factor alone and two substitutions, entry by entry.
        """
        cdef Py_ssize_t i, j, size = self.size, stride = self.root.shape[1], width = padded(size)
        cdef const double* H = &self.hessian[0]
        cdef double* multiples = &self.scratch[0]
        cdef double* R = &self.root[0, 0]
        cdef double* row
        cdef vec scale
        for j in range(size):
            for i in range(0, width, 4):
                store(R + j * stride + i, splat(0.0))
            for i in range(j + 1):
                R[i * stride + j] = H[j * size + i] + self.precision[j, i]
            R[j * stride + j] += damping * (fabs(R[j * stride + j]) + 1e-280)
        for j in range(size):
            row = R + j * stride
            for i in range(j):
                multiples[i] = -R[i * stride + j]
            combine(row, row, R, stride, width, j, multiples, 1)
            if not 0 < row[j] < INFINITY:
                return False
            scale = splat(1 / sqrt(row[j]))
            for i in range(0, width, 4):
                store(row + i, load(row + i) * scale)
            for i in range(j):
                R[i * stride + j] = 0
            row[j] = lane(scale, 0)
        return True

    cdef bint factorize(self) noexcept nogil:
        """Factor the damped Hessian of the last evaluation. False if it overflows."""
        cdef Py_ssize_t i, j, a, b, size = self.size, length = self.likelihood.length
        cdef Py_ssize_t K = self.likelihood.predictors, A = self.likelihood.auxiliaries
        cdef double* H = &self.hessian[0]
        cdef double* own = H + A * size + A
        cdef double damping = self.damping
        memset(H, 0, size * size * sizeof(double))
        for a in range(K):
            for b in range(a + 1):
                add_gram(
                    own + a * size + b, K * size, K, &self.X[0, 0], self.likelihood.stride, length,
                    self.k, &self.likelihood.curvature[a, b, 0],
                )
            for b in range(a):  # each block of K x K is symmetric
                for i in range(self.k):
                    for j in range(i):
                        own[(i * K + b) * size + j * K + a] = own[(i * K + a) * size + j * K + b]
        for a in range(A):
            memcpy(H + a * size, &self.likelihood.corner[a, 0], (a + 1) * sizeof(double))
            for i in range(size - A):
                H[(A + i) * size + a] = dot(
                    &self.X[i // K, 0], &self.likelihood.mixed[a, i % K, 0], length
                )
        self.likelihood.couple(&self.X[0, 0], self.k, H)
        while damping < 1e30:
            if self.invert(damping):
                self.fresh = True
                return True
            damping *= 1e4 if damping < 1e-4 else 4
        memset(&self.root[0, 0], 0, size * self.root.shape[1] * sizeof(double))
        return False

    cdef double solve(self, const double* x, double* out) noexcept nogil:
        """Leave inv(Hessian) @ x in `out`, and return its product with x. Both are padded."""
        cdef Py_ssize_t i, size = self.size
        cdef double* half = &self.scratch[0]
        cdef double square = 0
        for i in range(size):
            half[i] = dot(&self.root[i, 0], x, i + 4 - i % 4)
            square += half[i] * half[i]
        for i in range(0, padded(size), 4):
            store(out + i, splat(0.0))
        combine(out, out, &self.root[0, 0], self.root.shape[1], padded(size), size, half, 1)
        return square

    cdef double decrement(self) noexcept nogil:
        """Leave the step, and return the Newton decrement."""
        cdef double decrement = self.solve(&self.gradient[0], &self.step[0])
        self.step_size = largest(&self.step[0], self.size)
        return decrement

    cdef void climb(self, double tolerance) noexcept nogil:
        """Move `parameters`, which were evaluated last and gave `value`, to the maximum."""
        cdef Py_ssize_t j
        cdef int iteration
        cdef double decrement = INFINITY, previous = INFINITY, length, reached, noise
        for iteration in range(self.max_steps):
            if iteration:
                decrement = self.decrement()
            if not (decrement < tolerance or decrement < 0.02 * previous):
                if not self.factorize():
                    self.step_size = INFINITY
                    return
                decrement = self.decrement()
            noise = self.rounding * (1 + fabs(self.value))
            if decrement < tolerance or 0.9 * previous < decrement < 1e3 * noise:
                add_multiple(&self.parameters[0], 1, &self.step[0], self.size)
                self.value += decrement / 2
                return
            length = min(1.0, (4 + largest(&self.parameters[0], self.size)) / self.step_size)
            while True:
                for j in range(self.size):
                    self.trial[j] = self.parameters[j] + length * self.step[j]
                reached = self.evaluate(&self.trial[0])
                if reached >= self.value - noise:
                    break
                length /= 2
                if not 1e-16 < length * self.step_size < INFINITY:
                    self.evaluate(&self.parameters[0])
                    return
            memcpy(&self.parameters[0], &self.trial[0], self.size * sizeof(double))
            self.value, previous = reached, decrement


def newton(
    rows,
    const double[:, ::1] columns,
    const Py_ssize_t[:, :] chosen,
    const Py_ssize_t[:] which,
    start,
    prior,
    double tolerance,
):
    cdef Py_ssize_t i, j, row, width = chosen.shape[1]
    cdef Newton fit = Newton(rows, width, prior)
    result = reference.Maximum(np.array(start, float, order="C"), *np.empty((2, len(start))))
    cdef double[:, ::1] parameters = result.parameters
    cdef double[::1] value = result.value, step = result.step
    cdef bint projects = rows.targets is not None
    cdef Py_ssize_t[::1] held = np.full(width, -1, dtype=np.intp)
    with nogil:
        for i in range(parameters.shape[0]):
            row = min(i, chosen.shape[0] - 1)
            fit.use(0)
            for j in range(width):
                if chosen[row, j] >= 0:
                    fit.use(j + 1)
                    if held[j] != chosen[row, j]:
                        held[j] = chosen[row, j]
                        fit.likelihood.hold(&fit.X[j, 0], &columns[held[j], 0])
            if projects:
                fit.likelihood.aim(which[i])
            memcpy(&fit.parameters[0], &parameters[i, 0], fit.size * sizeof(double))
            fit.value = fit.evaluate(&fit.parameters[0])
            fit.climb(tolerance)
            memcpy(&parameters[i, 0], &fit.parameters[0], fit.size * sizeof(double))
            value[i], step[i] = fit.value, fit.step_size
    return result


def first_derivatives(rows, const double[:, :, ::1] eta, free):
    cdef RowSum likelihood = _LIKELIHOODS[rows.family.kernel](rows, 0)
    cdef Py_ssize_t i, a, count = eta.shape[0], n = likelihood.n, A = likelihood.auxiliaries
    cdef const double[:, ::1] own = np.hstack([free, np.zeros((count, 1))])
    cdef double[::1] value = np.empty(count)
    cdef double[:, :, ::1] score = np.empty_like(eta)
    cdef double[:, ::1] gradient = np.empty((count, A))
    with nogil:
        for i in range(count):
            likelihood.aim(i)
            for a in range(likelihood.predictors):
                likelihood.hold(&likelihood.eta[a, 0], &eta[i, a, 0])
            value[i] = likelihood.evaluate(&own[i, 0], True)
            for a in range(likelihood.predictors):
                memcpy(&score[i, a, 0], &likelihood.score[a, 0], n * sizeof(double))
            for a in range(A):
                gradient[i, a] = likelihood.free_gradient[a]
    return np.asarray(value), np.asarray(score), np.asarray(gradient)
