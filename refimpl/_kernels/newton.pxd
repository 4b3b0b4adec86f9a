# The pieces of Newton's method for a GLM, on a design packed into tiles of 16 rows. One visit to a
# tile gives its linear predictor, link, log-likelihood and share of the gradient, in vector lanes.

from libc.math cimport fabs
from libc.string cimport memcpy, memset

from refimpl._kernels.dense cimport cholesky, dot, solve_lower, solve_upper
from refimpl._kernels.links cimport CLOGLOG, LOG, LOGIT, PROBIT, RowTerms, row_terms
from refimpl._kernels.simd cimport lane_sum, load, splat, store, vec, vlog, vmax, vmin

cdef enum:
    TILE = 16


cdef struct Fit:
    int link, iterations
    Py_ssize_t n, tiles, room, k  # rows; tiles; the most columns; the columns in use
    double tolerance, damping, log_likelihood, size
    double ridge  # the precision of a normal prior on every coefficient but the first `flat`
    Py_ssize_t flat
    bint binary  # every weight is 1, so that one log serves the product of many rows
    bint fisher  # leave Fisher's weights in `curvature`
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


cdef inline void add_tile_dot(double* sums, const double* x, const vec* y) noexcept nogil:
    cdef vec total = load(sums) + load(x) * y[0]
    store(sums, total + load(x + 4) * y[1] + load(x + 8) * y[2] + load(x + 12) * y[3])


cdef inline double evaluate_link(
    const Fit* fit, const double* beta, int link, bint binary
) noexcept nogil:
    cdef Py_ssize_t t, j, v, row, k = fit.k
    cdef vec eta[4]
    cdef vec score[4]
    cdef vec b, y, w, total = splat(0.0), product = splat(1.0)
    cdef RowTerms terms
    cdef bint fisher = fit.fisher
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
            y, w = load(fit.mu + row), load(fit.weights + row)
            terms = row_terms(link, eta[v], y)
            if binary:  # take the log of the likelier outcome's probability later, in a product
                b = y - terms.score
                product = product * (splat(1.0) - w * vmin(b, splat(1.0) - b))
                total = total + w * (y * eta[v] - vmax(eta[v], splat(0.0)))
            else:
                total = total + w * terms.log_likelihood
            score[v] = w * terms.score
            store(fit.curvature + row, w * (terms.information if fisher else terms.curvature))
        if binary and (t % 64 == 63 or t == fit.tiles - 1):
            total, product = total + vlog(product), splat(1.0)
        for j in range(k):
            add_tile_dot(sums + 4 * j, x + j * TILE, score)
    for j in range(k):
        fit.gradient[j] = lane_sum(load(sums + 4 * j))
    if fit.ridge == 0:
        return lane_sum(total)
    for j in range(fit.flat, k):
        fit.gradient[j] -= fit.ridge * beta[j]
    return lane_sum(total) - fit.ridge * dot(beta + fit.flat, beta + fit.flat, k - fit.flat) / 2


cdef inline double evaluate(const Fit* fit, const double* beta) noexcept nogil:
    """Return the log-likelihood at beta, and leave its gradient and the rows' curvatures."""
    if fit.link == LOGIT:  # each link gets a loop of its own
        if fit.binary:
            return evaluate_link(fit, beta, LOGIT, True)
        return evaluate_link(fit, beta, LOGIT, False)
    if fit.link == LOG:
        return evaluate_link(fit, beta, LOG, False)
    if fit.link == PROBIT:
        return evaluate_link(fit, beta, PROBIT, False)
    return evaluate_link(fit, beta, CLOGLOG, False)


cdef inline bint factor_hessian(const Fit* fit) noexcept nogil:
    """H = cholesky((X.T * curvature) @ X). False if the curvatures are not numbers."""
    cdef Py_ssize_t t, i, j, v, k = fit.k
    cdef vec w
    cdef vec upper[4]
    cdef vec lower[4]
    cdef vec column[4]
    cdef double* below
    cdef const double* x
    cdef double* sums
    cdef double trace, damping = fit.damping
    memset(fit.sums, 0, 2 * k * (k + 1) * sizeof(double))
    for t in range(fit.tiles):
        x, sums = fit.X + t * fit.room * TILE, fit.sums
        if k % 2:
            for v in range(4):
                upper[v] = load(fit.curvature + t * TILE + 4 * v) * load(x + 4 * v)
            add_tile_dot(sums, x, upper)
            sums += 4
        for i in range(k % 2, k, 2):  # two rows of H share each load of a column
            for v in range(4):
                w = load(fit.curvature + t * TILE + 4 * v)
                upper[v] = w * load(x + i * TILE + 4 * v)
                lower[v] = w * load(x + (i + 1) * TILE + 4 * v)
            below = sums + 4 * (i + 1)
            for j in range(i + 1):
                for v in range(4):
                    column[v] = load(x + j * TILE + 4 * v)
                add_tile_dot(sums + 4 * j, <double*> column, upper)
                add_tile_dot(below + 4 * j, <double*> column, lower)
            add_tile_dot(below + 4 * (i + 1), x + (i + 1) * TILE, lower)
            sums = below + 4 * (i + 2)
    while damping < 1:
        trace, sums = 0, fit.sums
        for i in range(k):
            for j in range(i + 1):
                fit.H[i * k + j] = lane_sum(load(sums))
                sums += 4
            trace += fit.H[i * k + i]
        for i in range(k):
            fit.H[i * k + i] += damping * trace + (fit.ridge if i >= fit.flat else 0) + 1e-300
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


cdef inline double newton_step(Fit* fit) noexcept nogil:
    """Leave the step and its size, and return twice the gain that it promises."""
    memcpy(fit.step, fit.gradient, fit.k * sizeof(double))
    solve_lower(fit.H, fit.step, fit.k)
    solve_upper(fit.H, fit.step, fit.k)
    fit.size = largest(fit.step, fit.k)
    return dot(fit.step, fit.gradient, fit.k)


cdef inline void set_column(const Fit* fit, Py_ssize_t j, const double* column) noexcept nogil:
    cdef Py_ssize_t t, full = fit.n // TILE
    for t in range(full):
        memcpy(fit.X + (t * fit.room + j) * TILE, column + t * TILE, TILE * sizeof(double))
    for t in range(fit.n % TILE):
        fit.X[(full * fit.room + j) * TILE + t] = column[full * TILE + t]


cdef inline object prepare(
    Fit* fit, str link, const double[:, ::1] columns, const double[::1] weights,
    const double[::1] offset, double tolerance, Py_ssize_t room,
):
    """Set up a fit, and return its memory. Rows that pad the last tile have weight zero."""
    import numpy as np

    from refimpl.reference.glm_projection import DAMPING, MAX_ITERATIONS
    from refimpl.reference.links import LINKS

    fit.ridge, fit.flat, fit.fisher = 0, 0, False
    fit.binary = (np.asarray(weights) == 1).all()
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
