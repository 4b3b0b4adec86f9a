# The twin of reference/glm_projection.py. It reaches the same optimum by a cheaper road.
#
# - The design is packed once, for all draws, into tiles of 16 rows. One visit to a tile gives its
#   linear predictor, link, log-likelihood and share of the gradient, in vector lanes.
# - Lanes run over rows, not draws. So each draw stops when it has converged, and a search with a
#   single cluster fills the lanes too.
# - The Hessian costs more than all the rest, so it is kept for as long as the steps shrink fast.

import numpy as np

from refimpl.reference.glm_projection import DAMPING, MAX_ITERATIONS
from refimpl.reference.links import LINKS

from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

from refimpl._kernels.dense cimport cholesky, dot, solve_lower, solve_upper
from refimpl._kernels.links cimport CLOGLOG, LOG, LOGIT, PROBIT, RowTerms, row_terms
from refimpl._kernels.simd cimport lane_sum, load, splat, store, vec

cdef enum:
    TILE = 16


cdef struct Fit:
    int link, iterations
    Py_ssize_t n, tiles, room, k  # rows; tiles; the most columns; the columns in use
    double tolerance, damping, log_likelihood, size
    double* X  # column j of tile t starts at (t * room + j) * TILE
    double* mu
    double* weights
    double* offset
    double* curvature
    double* sums  # lanes that are still to be added up
    double* H
    double* gradient
    double* step
    double* trial
    double* beta


cdef inline vec tile_dot(const double* x, const vec* y) noexcept nogil:
    return (load(x) * y[0] + load(x + 4) * y[1]) + (load(x + 8) * y[2] + load(x + 12) * y[3])


cdef inline double evaluate_link(const Fit* fit, const double* beta, int link) noexcept nogil:
    cdef Py_ssize_t t, j, v, row, k = fit.k
    cdef vec eta[4]
    cdef vec score[4]
    cdef vec b, w, total = splat(0.0)
    cdef RowTerms terms
    cdef const double* x
    cdef double* sums = fit.sums
    memset(sums, 0, 4 * k * sizeof(double))
    for t in range(fit.tiles):
        x = fit.X + t * fit.room * TILE
        for v in range(4):
            eta[v] = load(fit.offset + t * TILE + 4 * v)
        for j in range(k):
            b = splat(beta[j])
            for v in range(4):
                eta[v] = eta[v] + b * load(x + j * TILE + 4 * v)
        for v in range(4):
            row = t * TILE + 4 * v
            terms = row_terms(link, eta[v], load(fit.mu + row))
            w = load(fit.weights + row)
            total = total + w * terms.log_likelihood
            score[v] = w * terms.score
            store(fit.curvature + row, w * terms.curvature)
        for j in range(k):
            store(sums + 4 * j, load(sums + 4 * j) + tile_dot(x + j * TILE, score))
    for j in range(k):
        fit.gradient[j] = lane_sum(load(sums + 4 * j))
    return lane_sum(total)


cdef double evaluate(const Fit* fit, const double* beta) noexcept nogil:
    """Return the log-likelihood at beta, and leave its gradient and the rows' curvatures."""
    if fit.link == LOGIT:  # each link gets a loop of its own
        return evaluate_link(fit, beta, LOGIT)
    if fit.link == LOG:
        return evaluate_link(fit, beta, LOG)
    if fit.link == PROBIT:
        return evaluate_link(fit, beta, PROBIT)
    return evaluate_link(fit, beta, CLOGLOG)


cdef bint factor_hessian(const Fit* fit) noexcept nogil:
    """H = cholesky((X.T * curvature) @ X). False if the curvatures are not numbers."""
    cdef Py_ssize_t t, i, j, v, k = fit.k
    cdef vec weighted[4]
    cdef const double* x
    cdef double* sums
    cdef double trace, damping = fit.damping
    memset(fit.sums, 0, 2 * k * (k + 1) * sizeof(double))
    for t in range(fit.tiles):
        x, sums = fit.X + t * fit.room * TILE, fit.sums
        for i in range(k):
            for v in range(4):
                weighted[v] = load(fit.curvature + t * TILE + 4 * v) * load(x + i * TILE + 4 * v)
            for j in range(i + 1):
                store(sums, load(sums) + tile_dot(x + j * TILE, weighted))
                sums += 4
    while damping < 1:
        trace, sums = 0, fit.sums
        for i in range(k):
            for j in range(i + 1):
                fit.H[i * k + j] = lane_sum(load(sums))
                sums += 4
            trace += fit.H[i * k + i]
        for i in range(k):
            fit.H[i * k + i] += damping * trace + 1e-300
        if cholesky(fit.H, k, 0):
            return True
        damping *= 100
    return False


cdef inline double largest(const double* x, Py_ssize_t k) noexcept nogil:
    cdef double result = 0
    cdef Py_ssize_t j
    for j in range(k):
        result = max(result, fabs(x[j]))
    return result


cdef double newton_step(Fit* fit) noexcept nogil:
    """Leave the step and its size, and return twice the gain that it promises."""
    memcpy(fit.step, fit.gradient, fit.k * sizeof(double))
    solve_lower(fit.H, fit.step, fit.k)
    solve_upper(fit.H, fit.step, fit.k)
    fit.size = largest(fit.step, fit.k)
    return dot(fit.step, fit.gradient, fit.k)


cdef void maximise(Fit* fit) noexcept nogil:
    """Move beta to the optimum, and leave the log-likelihood and the last step's size."""
    cdef Py_ssize_t j, k = fit.k
    cdef int iteration
    cdef double promise = 0, previous = 0, length, reached, floor
    fit.log_likelihood = evaluate(fit, fit.beta)
    for iteration in range(fit.iterations):
        if iteration:
            promise = newton_step(fit)
        if not iteration or (fit.size >= fit.tolerance and promise > 0.02 * previous):
            if not factor_hessian(fit):
                fit.size = INFINITY
                return
            promise = newton_step(fit)
        if fit.size < fit.tolerance or (fit.size < 1e-8 and promise > 0.5 * previous):
            for j in range(k):  # close enough, or only rounding error is left
                fit.beta[j] += fit.step[j]
            fit.log_likelihood += promise / 2
            return
        length = min(1.0, (4 + largest(fit.beta, k)) / fit.size)
        floor = fit.log_likelihood - 1e-12 * (1 + fabs(fit.log_likelihood))
        while True:
            for j in range(k):
                fit.trial[j] = fit.beta[j] + length * fit.step[j]
            reached = evaluate(fit, fit.trial)
            if reached >= floor:
                break
            length /= 2
            if not length * fit.size > 1e-16:
                return
        memcpy(fit.beta, fit.trial, k * sizeof(double))
        fit.log_likelihood, previous = reached, promise


cdef void set_column(const Fit* fit, Py_ssize_t j, const double* column) noexcept nogil:
    cdef Py_ssize_t t, full = fit.n // TILE
    for t in range(full):
        memcpy(fit.X + (t * fit.room + j) * TILE, column + t * TILE, TILE * sizeof(double))
    for t in range(fit.n % TILE):
        fit.X[(full * fit.room + j) * TILE + t] = column[full * TILE + t]


cdef object prepare(
    Fit* fit, str link, const double[:, ::1] columns, const double[::1] weights,
    const double[::1] offset, double tolerance, Py_ssize_t room,
):
    """Set up a fit, and return its memory. Rows that pad the last tile have weight zero."""
    fit.link, fit.iterations = LINKS.index(link), MAX_ITERATIONS
    fit.tolerance, fit.damping = tolerance, DAMPING
    fit.k, fit.n, fit.room = columns.shape[0], columns.shape[1], room
    fit.tiles = (fit.n + TILE - 1) // TILE
    cdef Py_ssize_t j, rows = fit.tiles * TILE
    cdef double[::1] memory = np.zeros((room + 4) * rows + 3 * room * (room + 2) + 8)
    fit.X = &memory[0] + (-(<size_t> &memory[0]) % 64) // sizeof(double)  # on a cache line
    fit.mu = fit.X + room * rows
    fit.weights = fit.mu + rows
    fit.offset = fit.weights + rows
    fit.curvature = fit.offset + rows
    fit.sums = fit.curvature + rows
    fit.H = fit.sums + 2 * room * (room + 1)
    fit.gradient = fit.H + room * room
    fit.step = fit.gradient + room
    fit.trial = fit.step + room
    fit.beta = fit.trial + room
    memcpy(fit.weights, &weights[0], fit.n * sizeof(double))
    memcpy(fit.offset, &offset[0], fit.n * sizeof(double))
    for j in range(fit.k):
        set_column(fit, j, &columns[j, 0])
    return memory


def project_glm(
    str link,
    const double[:, ::1] columns,
    const double[:, ::1] mu,
    const double[::1] weights,
    const double[::1] offset,
    start,
    double tolerance,
):
    cdef Fit fit
    cdef Py_ssize_t s, k = columns.shape[0]
    _memory = prepare(&fit, link, columns, weights, offset, tolerance, k)
    result = np.array(start, dtype=float, order="C"), np.empty(len(mu)), np.empty(len(mu))
    cdef double[:, ::1] beta = result[0]
    cdef double[::1] log_likelihood = result[1], size = result[2]
    with nogil:
        for s in range(mu.shape[0]):
            memcpy(fit.mu, &mu[s, 0], fit.n * sizeof(double))
            fit.beta = &beta[s, 0]
            maximise(&fit)
            log_likelihood[s], size[s] = fit.log_likelihood, fit.size
    return result


def project_extensions(
    str link,
    const double[:, ::1] columns,
    const double[:, ::1] mu,
    const double[::1] weights,
    const double[::1] offset,
    const double[:, ::1] start,
    double tolerance,
    const double[:, ::1] directions,
    const Py_ssize_t[::1] starts,
    wanted,
):
    cdef Fit fit
    cdef Py_ssize_t s, t, j, k = columns.shape[0]
    cdef const unsigned char[:, :] asked = wanted.view(np.uint8)
    _memory = prepare(&fit, link, columns, weights, offset, tolerance, k + np.diff(starts).max())
    result = np.full(wanted.shape, -np.inf)
    cdef double[:, ::1] log_likelihood = result
    with nogil:
        for s in range(mu.shape[0]):
            memcpy(fit.mu, &mu[s, 0], fit.n * sizeof(double))
            for t in range(asked.shape[1]):
                if not asked[s, t]:
                    continue
                fit.k = k + starts[t + 1] - starts[t]
                memcpy(fit.beta, &start[s, 0], k * sizeof(double))
                for j in range(k, fit.k):
                    set_column(&fit, j, &directions[starts[t] + j - k, 0])
                    fit.beta[j] = 0
                maximise(&fit)
                log_likelihood[s, t] = fit.log_likelihood
    return result
