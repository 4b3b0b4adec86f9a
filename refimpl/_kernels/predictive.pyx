# The twin of predictive_python.py.
#
# The reference makes a whole matrix for each operation. Here one row's draws stay in cache and go
# through the lanes twice: once for the log densities and their largest, once for the sum.

import numpy as np

from libc.math cimport INFINITY, M_PI, log

from refimpl._kernels.dense cimport dot
from refimpl._kernels.links cimport RowTerms, load_padded, log_terms, logit_terms, mills_ratio
from refimpl._kernels.simd cimport (
    LANES, lane_max, lane_sum, less, load, splat, store, vabs, vec, vexp, vlog, vmax, where,
)


cdef inline vec rarer(bint logit, vec eta) noexcept nogil:
    """The smaller of the probabilities of success and of failure."""
    if logit:
        return -logit_terms(-vabs(eta), splat(0.0)).score
    return vexp(splat(-0.5) * eta * eta - splat(0.9189385332046728)) * mills_ratio(vabs(eta))


cdef inline vec probability(bint logit, vec eta) noexcept nogil:
    cdef vec tail = rarer(logit, eta)
    return where(less(eta, splat(0.0)), tail, splat(1.0) - tail)


def mean_probabilities(str link, const double[:, ::1] eta, const double[::1] weights):
    cdef Py_ssize_t i, s, draws = eta.shape[1], whole = draws - draws % LANES
    cdef bint logit = link == "logit"
    cdef double[::1] means = np.empty(eta.shape[0])
    cdef vec total
    with nogil:
        for i in range(eta.shape[0]):
            total = splat(0.0)
            for s in range(0, whole, 4):
                total = total + load(&weights[s]) * probability(logit, load(&eta[i, s]))
            if whole < draws:
                total = total + load_padded(&weights[whole], draws - whole) * probability(
                    logit, load_padded(&eta[i, whole], draws - whole)
                )
            means[i] = lane_sum(total)
    return np.asarray(means)


cdef inline double log_mixture(
    const double* density, const double* a, Py_ssize_t draws, vec top
) noexcept nogil:
    """log(a @ exp(density)), where the largest density is in a lane of `top`."""
    cdef Py_ssize_t s
    cdef vec total = splat(0.0)
    top = splat(lane_max(top))
    for s in range(0, draws, 4):
        total = total + vexp(load(density + s) - top) * load_padded(a + s, draws - s)
    return lane_max(top) + log(lane_sum(total))


def gaussian_scores(
    const double[:, ::1] mean,
    const double[:] y,
    const double[:] precision,
    sigma,
    const double[:, ::1] weights,
    const Py_ssize_t[:] which,
):
    cdef Py_ssize_t i, s, n = mean.shape[0], draws = mean.shape[1]
    cdef Py_ssize_t vectors = (draws + LANES - 1) // LANES
    result, work = np.empty((2, n)), np.zeros((3, vectors * LANES))
    work[0, :draws], work[1, :draws], work[1, draws:] = 1 / sigma, -np.log(sigma), -INFINITY
    cdef double[:, ::1] scores = result, table = work
    cdef const double* sharpness = &table[0, 0]
    cdef const double* height = &table[1, 0]
    cdef double* density = &table[2, 0]
    cdef const double* mu
    cdef const double* a
    cdef vec response, half, centre, z, top, average
    with nogil:
        for i in range(n):
            mu, a = &mean[i, 0], &weights[which[i], 0]
            response, half = splat(y[i]), splat(precision[i] / 2)
            top, average = splat(-INFINITY), splat(0.0)
            for s in range(0, draws, 4):
                centre = load_padded(mu + s, draws - s)
                z = (response - centre) * load(sharpness + s)
                z = load(height + s) - half * z * z
                store(density + s, z)
                top = vmax(top, z)
                average = average + centre * load_padded(a + s, draws - s)
            scores[0, i] = log_mixture(density, a, draws, top) + log(precision[i] / (2 * M_PI)) / 2
            scores[1, i] = lane_sum(average)
    return result


def canonical_scores(
    str link,
    const double[:, ::1] eta,
    const double[:] y,
    const double[:] trials,
    const double[:, ::1] weights,
    const Py_ssize_t[:] which,
):
    cdef Py_ssize_t i, s, n = eta.shape[0], draws = eta.shape[1]
    cdef bint logit = link == "logit"
    result, work = np.empty((2, n)), np.zeros((2, draws + LANES))
    work[0, draws:] = -INFINITY
    cdef double[:, ::1] scores = result, table = work
    cdef const double* padding = &table[0, 0]
    cdef double* density = &table[1, 0]
    cdef const double* a
    cdef vec response, count, x, top, average
    cdef RowTerms row
    with nogil:
        for i in range(n):
            a, response, count = &weights[which[i], 0], splat(y[i]), splat(trials[i])
            top, average = splat(-INFINITY), splat(0.0)
            for s in range(0, draws, 4):
                x = load_padded(&eta[i, s], draws - s)
                row = logit_terms(x, response) if logit else log_terms(x, response)
                x = count * row.log_likelihood + load(padding + s)
                store(density + s, x)
                top = vmax(top, x)
                average = average + (response - row.score) * load_padded(a + s, draws - s)
            scores[0, i], scores[1, i] = log_mixture(density, a, draws, top), lane_sum(average)
    return result


cdef inline void mix_unordered(
    const double* eta, const double* a, Py_ssize_t draws, Py_ssize_t count, double* work,
    double* means,
) noexcept nogil:
    """`work` holds `count` + 1 rows of draws, padded to whole vectors: the odds, then their sum."""
    cdef Py_ssize_t c, s, length = (draws + 3) // 4 * 4
    cdef double* totals = work + count * length
    cdef vec top, odds
    for c in range(1, count):
        for s in range(draws):
            work[c * length + s] = eta[s * (count - 1) + c - 1]
    for s in range(0, length, 4):
        top = splat(0.0)
        store(work + s, top)
        store(totals + s, top)
        for c in range(1, count):
            top = vmax(top, load(work + c * length + s))
        for c in range(count):
            store(work + c * length + s, load(work + c * length + s) - top)
    for c in range(count):
        for s in range(0, length, 4):
            odds = vexp(load(work + c * length + s))
            store(work + c * length + s, odds)
            store(totals + s, load(totals + s) + odds)
    for s in range(0, length, 4):
        store(totals + s, load_padded(a + s, draws - s) / load(totals + s))
    for c in range(count):
        means[c] = dot(work + c * length, totals, length)


cdef inline void mix_ordered(
    bint logit, const double* eta, const double* cuts, const double* a, Py_ssize_t draws,
    Py_ssize_t count, double* work, double* means,
) noexcept nogil:
    """`cuts` has a padded row for each cutpoint. `work` carries the two tails of the last."""
    cdef Py_ssize_t c, s, length = (draws + 3) // 4 * 4
    cdef vec end, tail, below, above, weight, mean
    for s in range(0, length, 4):
        store(work + s, splat(0.0))
        store(work + length + s, splat(1.0))
    for c in range(count - 1):
        mean = splat(0.0)
        for s in range(0, length, 4):
            end = load(cuts + c * length + s) - load_padded(eta + s, draws - s)
            tail, weight = rarer(logit, end), load_padded(a + s, draws - s)
            below = where(less(end, splat(0.0)), tail, splat(1.0) - tail)
            above = where(less(end, splat(0.0)), splat(1.0) - tail, tail)
            mean = mean + weight * (below * load(work + length + s) - above * load(work + s))
            store(work + s, below)
            store(work + length + s, above)
        means[c] = lane_sum(mean)
    means[count - 1] = dot(a, work + length, draws)


def category_scores(
    str model,
    const double[:, :, ::1] eta,
    const double[:] y,
    cuts,
    const double[:, ::1] weights,
    const Py_ssize_t[:] which,
):
    cdef bint ordered = model != "categorical", logit = model == "logit"
    cdef Py_ssize_t i, draws = eta.shape[1], count = 1 + eta.shape[2] + cuts.shape[1]
    cdef double[:, ::1] ends = np.zeros((count, (draws + 3) // 4 * 4))
    cdef double[:, ::1] work = np.zeros((count + 1, ends.shape[1]))
    cdef double[:, ::1] scores = np.empty((eta.shape[0], 1 + count))
    cdef const double* a
    np.asarray(ends)[1 : 1 + cuts.shape[1], :draws] = cuts.T
    with nogil:
        for i in range(eta.shape[0]):
            a = &weights[which[i], 0]
            if ordered:
                mix_ordered(
                    logit, &eta[i, 0, 0], &ends[0, 0], a, draws, count, &work[0, 0], &scores[i, 1]
                )
            else:
                mix_unordered(&eta[i, 0, 0], a, draws, count, &work[0, 0], &scores[i, 1])
            scores[i, 0] = log(scores[i, 1 + <Py_ssize_t> y[i]] + 1e-300)
    return np.asarray(scores).T


def pareto_shapes(const double[:, ::1] theta, const double[:, ::1] excess):
    cdef Py_ssize_t i, j, s, length = excess.shape[1]
    result = np.empty((theta.shape[0], theta.shape[1]))
    cdef double[:, ::1] shapes = result
    cdef vec total, slope
    with nogil:
        for i in range(theta.shape[0]):
            for j in range(theta.shape[1]):
                total, slope = splat(0.0), splat(theta[i, j])
                for s in range(0, length, 4):
                    total = total + vlog(
                        splat(1.0) - slope * load_padded(&excess[i, s], length - s)
                    )
                shapes[i, j] = lane_sum(total) / length
    return result
