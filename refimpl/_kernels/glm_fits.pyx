# The twin of averaging/scoring/glm_fits.py. It reaches the same modes, but each model borrows from
# the one before: the orthonormal basis of the columns with which both begin, and its fitted values
# as a start. If they differ by one column, the start is moved by what that column did the last time
# it came or went. Both are worked out on the design's short rows.

import numpy as np

from refimpl.averaging.scoring import glm_fits as reference
from refimpl.reference.tolerance import RANK_TOLERANCE

from cython cimport final
from libc.math cimport INFINITY, NAN, exp, log, sqrt
from libc.string cimport memcpy, memset

from refimpl._kernels.columns cimport combine
from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.newton cimport Newton
from refimpl._kernels.simd cimport lane_sum, load, splat, store, vabs, vec, vexp, vlog
from refimpl._kernels.span cimport Span, invert, push

include "reader.pxi"

cdef enum:
    TRACKED = 24  # the columns whose effects are kept


cdef Newton _with_fixed(design, Py_ssize_t width, double ridge):
    cdef const double[:, ::1] fixed = design.fixed
    cdef Py_ssize_t j
    cdef Newton fit = Newton(design.rows, len(fixed) + width, design.with_slopes(width, ridge))
    for j in range(fixed.shape[0]):
        fit.likelihood.hold(&fit.X[j, 0], &fixed[j, 0])
    return fit


cdef double normalize(const double* logs, double* weights, Py_ssize_t count) noexcept nogil:
    """Leave weights that sum to 1, and return the log of what they summed to."""
    cdef Py_ssize_t j
    cdef double top = -INFINITY, total = 0
    for j in range(count):
        top = max(top, logs[j])
    for j in range(0, count, 4):
        store(weights + j, vexp(load(logs + j) - splat(top)))
        total += lane_sum(load(weights + j))
    for j in range(0, count, 4):
        store(weights + j, load(weights + j) * splat(1 / total))
    return top + log(total)


@final
cdef class Fitter:
    def __init__(self, design, Py_ssize_t width, laws, double tolerance):
        self.laws, self.flat, self.unimodal = laws, laws is None, design.rows.family.unimodal
        nodes = 0 if self.flat else laws.shape[2]
        self.tolerance, self.sensitive = tolerance, reference.SENSITIVE
        self.slight = reference.SLIGHT * tolerance
        self.anchors, self.by_ridge = reference.ANCHORS, np.empty((8, nodes))
        self.fit, length = _with_fixed(design, width, 0), design.short.shape[1]
        self.precision = np.asarray(self.fit.precision).copy()
        self.fit.precision = self.precision
        self.columns, self.short = Reader(design.columns), Reader(design.short)
        self.metric = design.metric
        self.start, self.log_metric = design.start, np.linalg.slogdet(design.metric)[1]
        self.fixed, self.head, self.K = len(design.fixed), design.head, len(design.metric)
        self.Q, self.R = np.empty((width + 1, length)), np.empty((width + 1, width + 1))
        self.span = Span(length, width + 1, 0, RANK_TOLERANCE**2, &self.Q[0, 0], &self.R[0, 0])
        self.fitted, self.guess = np.zeros((2, self.head + self.K * length))
        self.fitted[: self.head] = self.start
        self.effects = np.zeros((min(TRACKED, len(design.columns)), len(self.fitted)))
        self.root, self.form = self.fit.root, np.empty((self.fixed + width, self.fixed + width))
        self.variance, self.nudge = np.zeros((self.K, self.fit.likelihood.stride)), reference.NUDGE
        self.scratch, self.pull, self.tangent = np.zeros((3, len(self.fit.step)))
        self.members, self.places = np.empty((2, width + 1), dtype=np.intp)
        self.residuals, self.overlaps = np.empty(len(design.rows.y)), np.empty(len(design.columns))
        self.fit.use(self.fixed)
        self.baseline = self.fit.evaluate(&self.start[0])

    cdef double log_marginal(
        self, const Py_ssize_t* row, Py_ssize_t width, double floor, double* shrinkage
    ) noexcept nogil:
        """Fit some columns. With `shrinkage`, it leaves the mode and the root that are reported.

        It leaves in `glimpse` what the first expansion gives. If that is under `floor`, it may
        stop there and return NaN.
        """
        self.choose(row, width)
        cdef Py_ssize_t k = self.span.rank * self.K
        if self.flat:
            self.set_ridge(0)
        else:
            self.set_ridge(self.laws[k, 0, 0] if self.laws[k, 1, 1] == -INFINITY else 1)
        self.begin()
        self.fit.climb(self.tolerance)
        # A fit that is bound for infinity is no start. Nor is any, if the start could decide
        # which maximum is found: a model's score must not depend on the order of the list.
        if self.unimodal and self.fit.step_size < 0.01:
            self.remember()
        if self.flat:
            self.glimpse = self.fit.value
            return self.glimpse
        return self.integrate(&self.laws[k, 0, 0], &self.laws[k, 1, 0], floor, shrinkage)

    cdef void foresee(self, const Py_ssize_t* row, Py_ssize_t width, double* gains) noexcept nogil:
        """What each column would add to these ones' log marginal likelihood, by a score test."""
        cdef Py_ssize_t i, a, count = self.overlaps.shape[0]
        cdef double information, cost
        self.choose(row, width)
        self.set_ridge(1)
        self.begin()
        self.fit.climb(self.tolerance)
        self.fit.evaluate(&self.fit.parameters[0])
        memset(gains, 0, count * sizeof(double))
        for a in range(self.K):
            information = 0
            for i in range(self.residuals.shape[0]):
                information += abs(self.fit.likelihood.curvature[a, a, i])
                self.residuals[
                    i if self.fit.likelihood.order is None else self.fit.likelihood.order[i]
                ] = self.fit.likelihood.score[a, i]
            information = 1 + information * self.fit.X[0, 0] ** 2
            (<Reader> self.columns).products(&self.residuals[0], NULL, count, &self.overlaps[0])
            cost, information = log(information) / 2, 0.5 / information
            for i in range(count):
                gains[i] += self.overlaps[i] * self.overlaps[i] * information - cost

    cdef void choose(self, const Py_ssize_t* row, Py_ssize_t width) noexcept nogil:
        """Make the basis that of these columns."""
        cdef Py_ssize_t i, j, k, same = 0, length = self.fit.likelihood.length
        cdef double* column
        cdef double scale
        while same < min(self.tried, width) and row[same] == self.members[same]:
            same += 1
        while self.span.rank and self.places[self.span.rank - 1] >= same:
            self.span.rank -= 1
        self.tried = same
        for j in range(same, width):
            if row[j] < 0:
                break
            self.members[j], self.tried, k = row[j], j + 1, self.span.rank
            if push(&self.span, (<Reader> self.short).column(row[j])):
                self.places[k], column, scale = j, &self.fit.X[self.fixed + k, 0], 1 / self.R[k, k]
                self.fit.likelihood.hold(column, (<Reader> self.columns).column(row[j]))
                for i in range(k):
                    self.scratch[i] = -self.R[k, i]
                combine(
                    column, column, &self.fit.X[self.fixed, 0], self.fit.likelihood.stride, length,
                    k, &self.scratch[0], 1,
                )
                for i in range(length):
                    column[i] *= scale
        self.fit.use(self.fixed + self.span.rank)
        self.tracked = 0
        for j in range(self.tried):
            self.tracked |= 1UL << min(self.members[j], TRACKED)

    cdef void set_ridge(self, double ridge) noexcept nogil:
        cdef Py_ssize_t i, a, K = self.K
        cdef double* block
        self.ridge = ridge
        for i in range(self.span.rank * K):
            block = &self.precision[self.head + i, self.head + i - i % K]
            for a in range(K):
                block[a] = ridge * self.metric[i % K, a]

    cdef double* effect(self) noexcept nogil:
        """The effect of the one column by which the model differs from `fitted`, or NULL."""
        cdef Py_ssize_t j
        if (self.tracked | self.remembered) >> TRACKED == 0:
            for j in range(self.effects.shape[0]):
                if self.tracked ^ self.remembered == 1UL << j:
                    return &self.effects[j, 0]
        return NULL

    cdef double sign(self) noexcept nogil:
        return 1 if self.tracked > self.remembered else -1

    cdef void begin(self) noexcept nogil:
        """Start from the last fit, unless the null model's is better."""
        cdef Py_ssize_t i, length = self.span.length, K = self.K, head = self.head
        cdef double* parameters = &self.fit.parameters[0]
        cdef double* guess = &self.guess[0]
        cdef double* effect = self.effect()
        memcpy(guess, &self.fitted[0], self.fitted.shape[0] * sizeof(double))
        if effect:
            add_multiple(guess, self.sign(), effect, self.fitted.shape[0])
        memcpy(parameters, guess, head * sizeof(double))
        for i in range(self.fit.likelihood.auxiliaries):  # a plateau would be slow to leave
            parameters[i] = min(parameters[i], self.start[i] + 5)
        for i in range(self.span.rank * K):
            parameters[head + i] = dot(&self.Q[i // K, 0], guess + head + i % K * length, length)
        self.fit.value = self.fit.evaluate(parameters)
        if not self.fit.value >= self.baseline:
            memset(parameters, 0, self.fit.size * sizeof(double))
            memcpy(parameters, &self.start[0], head * sizeof(double))
            self.fit.value = self.fit.evaluate(parameters)

    cdef void remember(self) noexcept nogil:
        cdef Py_ssize_t i, length = self.span.length, K = self.K, head = self.head
        cdef double* fitted = &self.guess[0]
        cdef double* effect = self.effect()
        memset(fitted, 0, self.guess.shape[0] * sizeof(double))
        memcpy(fitted, &self.fit.parameters[0], head * sizeof(double))
        for i in range(self.span.rank * K):
            add_multiple(
                fitted + head + i % K * length, self.fit.parameters[head + i], &self.Q[i // K, 0],
                length,
            )
        for i in range(self.guess.shape[0]):
            if effect:
                effect[i] = self.sign() * (fitted[i] - self.fitted[i])
            self.fitted[i] = fitted[i]
        self.remembered = self.tracked

    cdef double whiten(self) noexcept nogil:
        """Bring `root` up to date, and return its log determinant."""
        cdef Py_ssize_t i
        cdef double log_det = 0
        if not (self.fit.fresh or self.fit.factorize()):
            return -INFINITY
        for i in range(self.fit.size):
            log_det += log(self.root[i, i])
        return log_det

    cdef void keep_tangent(self) noexcept nogil:
        """Keep the mode in `guess`, and the direction in which a smaller ridge would move it."""
        memcpy(&self.guess[0], &self.fit.parameters[0], self.fit.size * sizeof(double))
        memset(&self.scratch[0], 0, self.scratch.shape[0] * sizeof(double))
        memcpy(&self.scratch[self.head], &self.pull[0], self.span.rank * self.K * sizeof(double))
        self.fit.solve(&self.scratch[0], &self.tangent[0])

    cdef void move_to(self, double ridge, double along) noexcept nogil:
        """Climb under another ridge, from where the expansion under the ridge 1 puts its mode."""
        cdef double* parameters = &self.fit.parameters[0]
        self.set_ridge(ridge)
        memcpy(parameters, &self.guess[0], self.fit.size * sizeof(double))
        add_multiple(parameters, 1 / (1 / (1 - ridge) - along), &self.tangent[0], self.fit.size)
        self.fit.value = self.fit.evaluate(parameters)
        if not self.fit.value >= self.baseline:
            memcpy(parameters, &self.guess[0], self.fit.size * sizeof(double))
            self.fit.value = self.fit.evaluate(parameters)
        self.fit.climb(self.tolerance)

    cdef double other_ridges(self, const double* ridges, double* logs) noexcept nogil:
        """It leaves a and b in `by_ridge`, and `along`."""
        cdef Py_ssize_t i, j, K = self.K, head = self.head, k = self.span.rank * K
        cdef const double* slopes = &self.fit.parameters[0] + head
        cdef const double* row
        cdef double square = 1e-300, typical = 0, along = 0
        cdef double value = self.fit.value + self.whiten() + self.span.rank * self.log_metric / 2
        cdef vec change, first, second, one = splat(1.0)
        for i in range(k):
            self.pull[i] = dot(&self.metric[i % K, 0], slopes + i - i % K, K)
            square += slopes[i] * self.pull[i]
        for i in range(k):
            row = &self.root[head + i, head]
            along += dot(row, &self.pull[0], i + 1) ** 2
            if K == 1:
                typical += dot(row, row, i + 1)
            else:
                for j in range(i + 1):
                    typical += row[j] * dot(&self.metric[j % K, 0], row + j - j % K, K)
        typical = min(typical / max(k, 1), 1 / self.ridge)
        self.along = along = min(along / square, 1 / self.ridge)
        for j in range(0, self.by_ridge.shape[1], 4):
            change = load(ridges + j) - splat(self.ridge)
            first = change / (one + change * splat(along))
            second = one / (one + change * splat(typical))
            store(&self.by_ridge[0, j], first)
            store(&self.by_ridge[1, j], second)
            second = splat(k / 2.0) * vlog(load(ridges + j) * second)
            store(logs + j, splat(value) + second - first * splat(square / 2))
        return along * max((k + 1) / self.sensitive, square)

    cdef double integrate(
        self, const double* ridges, const double* log_mass, double floor, double* shrinkage
    ) noexcept nogil:
        """The log marginal likelihood, from the mode under the first ridge."""
        cdef Py_ssize_t i, j, nodes = self.by_ridge.shape[1]
        cdef bint fixed = log_mass[1] == -INFINITY
        cdef double* first = &self.by_ridge[2, 0]
        cdef double* other = &self.by_ridge[3, 0]
        cdef double* weights = &self.by_ridge[4, 0]
        cdef double* nearness = &self.by_ridge[5, 0]
        cdef double* moves = &self.by_ridge[6, 0]
        cdef double* logs = &self.by_ridge[7, 0]
        cdef double share = min(max(self.other_ridges(ridges, first) - 1, 0), 1.0 - fixed)
        cdef double scale, total, along = self.along
        for j in range(nodes):
            logs[j] = first[j] + log_mass[j]
        self.glimpse = total = normalize(logs, weights, nodes)
        if share:
            if total < floor:
                return NAN
            memcpy(moves, &self.by_ridge[0, 0], nodes * sizeof(double))
            self.keep_tangent()
            for i in range(2):
                scale = 1 / (self.anchors[i] - 1) + along
                for j in range(nodes):
                    nearness[j] = share * min(max(moves[j] * scale, 0), 1)
                if i and dot(weights, nearness, nodes) < self.slight:
                    break
                self.move_to(self.anchors[i], along)
                self.other_ridges(ridges, other)
                for j in range(nodes):
                    logs[j] += nearness[j] * (other[j] - first[j])
                total = normalize(logs, weights, nodes)
        if shrinkage:
            if share:
                for j in range(0, nodes, 4):
                    store(other + j, vlog(load(ridges + j)))
                self.move_to(exp(share * dot(weights, other, nodes)), along)
                self.other_ridges(ridges, other)
            for i in range(2):
                shrinkage[i] = dot(weights, &self.by_ridge[i, 0], nodes)
            for j in range(nodes):
                shrinkage[2] += weights[j] * (self.by_ridge[0, j] - shrinkage[0]) ** 2
        return total

    cdef double skew(self, bint free_of_units) noexcept nogil:
        """The variance of eta is a quadratic form in each row, which `form` holds as a triangle."""
        cdef Py_ssize_t i, a, c, j, v, K = self.K, A = self.fit.likelihood.auxiliaries
        cdef Py_ssize_t stride = self.fit.likelihood.stride, k = self.fit.k
        cdef const double* X = &self.fit.X[0, 0]
        cdef const double* axis
        cdef vec w, total = splat(0.0), curvature = total
        cdef vec sums[4]
        cdef vec variance[4]
        for a in range(K):
            for i in range(k):
                memset(&self.form[i, 0], 0, (i + 1) * sizeof(double))
                for c in range(A + i * K + a, self.fit.size):
                    axis = &self.root[c, A + a]
                    for j in range(i + 1):
                        self.form[i, j] += 2 * axis[i * K] * axis[j * K]
                self.form[i, i] /= 2
            for i in range(0, self.fit.likelihood.length, 16):
                for v in range(4):
                    variance[v] = splat(0.0)
                for c in range(k):
                    for v in range(4):
                        sums[v] = splat(0.0)
                    for j in range(c + 1):
                        w = splat(self.form[c, j])
                        for v in range(4):
                            sums[v] = sums[v] + w * load(X + j * stride + i + 4 * v)
                    for v in range(4):
                        variance[v] = variance[v] + sums[v] * load(X + c * stride + i + 4 * v)
                for v in range(4):
                    w = vabs(load(&self.fit.likelihood.curvature[a, a, i + 4 * v]))
                    total = total + w * variance[v] * variance[v] * variance[v]
                    curvature = curvature + w
                    store(&self.variance[a, i + 4 * v], variance[v])
        cdef double unit = 4 * lane_sum(curvature) / K / self.fit.likelihood.total_weight
        return lane_sum(total) * (1 if free_of_units else unit * unit)

    cdef double weighted_curvature(self) noexcept nogil:
        cdef Py_ssize_t a, length = self.fit.likelihood.length
        cdef double total = 0
        for a in range(self.K):
            total += dot(&self.variance[a, 0], &self.fit.likelihood.curvature[a, a, 0], length)
        return total

    cdef double adjust_dispersions(self, Py_ssize_t count) noexcept nogil:
        """It needs the `variance` that `skew` leaves."""
        cdef Py_ssize_t a, c, size = self.fit.size
        cdef double* parameters = &self.fit.parameters[0]
        cdef double square, length, before = self.weighted_curvature()
        for a in range(count):
            parameters[a] += self.nudge
            self.fit.likelihood.evaluate(parameters, True)
            parameters[a] -= self.nudge
            self.scratch[a] = (before - self.weighted_curvature()) / (2 * self.nudge)
        for c in range(size):
            self.pull[c] = dot(&self.root[c, 0], &self.scratch[0], count)
        square = dot(&self.pull[0], &self.pull[0], size)
        length = 1 / sqrt(1 + square / 9)
        for c in range(size):
            add_multiple(parameters, length * self.pull[c], &self.root[c, 0], c + 1)
        self.fit.evaluate(parameters)
        self.whiten()
        return square * length * (1 - length / 2)


def fit_models(design, const Py_ssize_t[:, ::1] chosen, laws, double tolerance, bint solve):
    cdef Py_ssize_t i, j, m, size, width = chosen.shape[1], dispersions = design.dispersions
    cdef bint flat = laws is None, free_of_units = design.rows.family.unit_information is not None
    cdef Fitter fitter = Fitter(design, width, laws, tolerance)
    modes = reference.empty_modes(design, np.asarray(chosen), solve)
    cdef Py_ssize_t[::1] rank = modes.rank
    cdef double[::1] log_marginal = modes.log_marginal, skew = modes.skew
    cdef double[:, ::1] shrinkage = modes.shrinkage, mode = modes.mode
    cdef double[:, ::1] inverse = np.zeros((width + 1, width + 1))
    cdef double[:, :, ::1] root = modes.root, basis = modes.basis
    with nogil:
        for i in range(chosen.shape[0]):
            log_marginal[i] = fitter.log_marginal(
                &chosen[i, 0], width, -INFINITY, &shrinkage[i, 0] if solve else NULL
            )
            rank[i], size = fitter.span.rank, fitter.fit.size
            if solve:
                if flat:
                    fitter.whiten()
                skew[i] = fitter.skew(free_of_units)
                if dispersions and not flat:
                    log_marginal[i] += fitter.adjust_dispersions(dispersions)
                memcpy(&mode[i, 0], &fitter.fit.parameters[0], size * sizeof(double))
                for j in range(size):
                    for m in range(j + 1):
                        root[i, m, j] = fitter.root[j, m]
                invert(&fitter.span, &inverse[0, 0], 0)
                for j in range(rank[i]):
                    for m in range(j + 1):
                        basis[i, fitter.places[m], j] = inverse[j, m]
    return modes


def log_likelihoods(design, const Py_ssize_t[:, :] chosen, const double[:, :, ::1] points):
    cdef Py_ssize_t i, j, fixed = len(design.fixed), width = chosen.shape[1]
    cdef Reader columns = Reader(design.columns)
    cdef Newton fit = _with_fixed(design, width, 0)
    cdef double[:, ::1] result = np.empty((points.shape[0], points.shape[1]))
    with nogil:
        fit.use(fixed + width)
        for i in range(chosen.shape[0]):
            for j in range(width):  # padding has coefficients of zero
                fit.likelihood.hold(&fit.X[fixed + j, 0], columns.column(max(chosen[i, j], 0)))
            for j in range(points.shape[1]):
                result[i, j] = fit.log_likelihood(&points[i, j, 0], False)
    return np.asarray(result)
