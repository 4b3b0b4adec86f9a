"""The horseshoe's Gibbs sampler.

It has its twin's stationary law, but other random numbers, and it departs from it for speed: the
residual is carried from move to move; each move computes only the terms of the density that it
changes; a sweep runs forward or backward, not in any order, and repeats the cheap moves of τ; a
slope that the data barely see takes its proposal from the prior alone; a block is factored by
Cholesky, or left to the other moves if that would lose too many digits; and where Hamiltonian paths
move τ and the large scales, the other moves that do so are made a quarter as often.
"""

import numpy as np

from refimpl._kernels import horseshoe_logistic_python as horseshoe_logistic
from refimpl._kernels import horseshoe_moves_python as horseshoe_moves

from cython cimport final
from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memcpy, memset

from refimpl._kernels.blas cimport lower_gram
from refimpl._kernels.columns cimport add_gram, combine
from refimpl._kernels.dense cimport add_multiple, cholesky, dot, solve_lower, solve_upper
from refimpl._kernels.links cimport load_padded, logit_terms
from refimpl._kernels.random cimport (
    Random, exponential, normal, random_polya_gamma, seeded, uniform
)
from refimpl._kernels.simd cimport (
    lane, lane_sum, less, load, splat, store, vabs, vec, vexp, vlog, vmin, vpack, vsqrt, where
)

cdef enum:
    TAU, SLAB, SIGMA

cdef double PIVOT_TOLERANCE = 1e-12
cdef Py_ssize_t SWAPPED = horseshoe_moves.SWAPPED, SWAPS = horseshoe_moves.SWAPS
cdef Py_ssize_t COLLAPSED = horseshoe_moves.COLLAPSED


def polya_gamma(const double[::1] trials, const double[::1] eta, rng):
    cdef Random random = seeded(rng)
    return np.array([random_polya_gamma(&random, b, c) for b, c in zip(trials, eta)])


cdef double _sum_of_logs(const double* s, Py_ssize_t p, double scale) noexcept nogil:
    """np.log(1 + (s / scale)**2).sum()"""
    cdef vec total = splat(0), inverse = splat(1 / scale), product, ratio
    cdef Py_ssize_t first, i
    for first in range(0, p, 16):
        product = splat(1)
        for i in range(first, min(first + 16, p), 4):
            ratio = load_padded(s + i, p - i) * inverse
            product = product * (splat(1) + ratio * ratio)
        total = total + vlog(product)
    return lane_sum(total)


cdef class _Moves:
    """What all the moves read and write."""

    cdef const double[:, ::1] columns
    cdef double[::1] beta, scales, hyper
    cdef Py_ssize_t[::1] block
    cdef Py_ssize_t n, p, m, fixed
    cdef double global_scale, slab_scale, slab_df
    cdef Random random

    def __init__(self, model, state, rng):
        self.columns, self.fixed, self.global_scale = model.columns, model.fixed, model.global_scale
        self.slab_scale, self.slab_df = model.slab_scale, model.slab_df
        self.beta, self.scales, self.hyper = state
        self.p, self.n = model.columns.shape
        self.block = np.empty(self.p + 1, dtype=np.intp)
        self.random = seeded(rng)

    @final
    cdef inline double variance(self, Py_ssize_t j) noexcept nogil:
        cdef double s2 = self.scales[j] ** 2, slab2 = self.hyper[SLAB] ** 2
        return s2 if j < self.fixed else s2 * slab2 / (s2 + slab2)

    @final
    cdef void choose_top(self, Py_ssize_t count) noexcept nogil:
        """The fixed columns, and so many of those with the largest scales."""
        cdef Py_ssize_t i, j, most = min(self.fixed + count, self.p)
        for j in range(self.p):
            i = min(j, most)
            while i > self.fixed and self.scales[self.block[i - 1]] < self.scales[j]:
                self.block[i] = self.block[i - 1]
                i -= 1
            self.block[i] = j
        self.m = most


include "horseshoe_logistic.pxi"


@final
cdef class _Gibbs(_Moves):
    cdef const double[:, ::1] gram, X
    cdef const double[::1] y
    cdef double[:, ::1] weighted
    cdef double[::1] residual, norms, old_residual, old_scales, old_beta, step, gathered, factor
    cdef double[::1] cauchy, coins, normals, disc
    cdef const Py_ssize_t[:, ::1] partners
    cdef Py_ssize_t largest
    cdef double rows, left_over, squares
    cdef _Logistic logistic

    def __init__(self, model, state, rng):
        super().__init__(model, state, rng)
        self.X, self.y, self.gram, self.partners = self.columns, model.y, model.gram, model.partners
        self.rows, self.left_over = model.rows, model.left_over
        if len(model.trials):
            self.logistic = _Logistic(model, state, rng)
            self.weighted = np.empty((self.p, self.n))
            self.X = self.weighted
        self.residual, self.old_residual = np.empty((2, self.n))
        self.norms, self.old_scales, self.old_beta, self.step = np.empty((4, self.p))
        self.largest = min(self.p, self.fixed + max(min(2 * self.n, 1000), COLLAPSED))
        self.gathered = np.empty(0 if len(model.gram) else self.largest * self.n)
        self.factor = np.empty(self.largest**2)
        self.cauchy, self.coins, self.normals = ahead = np.empty((3, (self.p + 7) // 8 * 8))
        self.disc = np.empty(ahead.size)

    cdef void refresh(self) noexcept nogil:
        """Compute the columns' squared lengths and the residual of a Gaussian model."""
        cdef Py_ssize_t j
        memcpy(&self.residual[0], &self.y[0], 8 * self.n)
        for j in range(self.p):
            add_multiple(&self.residual[0], -self.beta[j], &self.X[j, 0], self.n)
            self.norms[j] = dot(&self.X[j, 0], &self.X[j, 0], self.n)

    cdef void augment(self) noexcept nogil:
        """Compute the same, and the design, of the Gaussian model that Pólya–Gamma draws give."""
        cdef Py_ssize_t i, j, n = self.n
        cdef double* root = &self.old_residual[0]
        cdef double* out
        cdef const double* x
        cdef double eta, trials
        for i in range(n):
            eta, trials = self.logistic.fitted[i] + self.logistic.offset[i], self.logistic.trials[i]
            root[i] = sqrt(random_polya_gamma(&self.random, trials, eta) + 1e-300)
            self.residual[i] = trials * (self.y[i] - 0.5) / root[i] - eta * root[i]
        for j in range(self.p):
            x, out = &self.columns[j, 0], &self.weighted[j, 0]
            for i in range(n):
                out[i] = x[i] * root[i]
            self.norms[j] = dot(out, out, n)

    cdef inline double rss(self) noexcept nogil:
        return dot(&self.residual[0], &self.residual[0], self.n)

    cdef void draw_ahead(self) noexcept nogil:
        """A half-Cauchy, a uniform and a normal variable for each column, from points in a disc."""
        cdef Py_ssize_t i = 0, count = self.coins.shape[0]
        cdef double* x = &self.disc[0]
        cdef double* y = x + count + count // 2
        cdef Random random = self.random
        cdef double u, v
        cdef vec a, b, radius
        while i < count + count // 2:
            u, v = 2 * uniform(&random) - 1, 2 * uniform(&random) - 1
            x[i], y[i] = u, v
            i += u * u + v * v < 1
        self.random = random
        for i in range(0, count, 4):  # a point's slope and its squared radius are independent
            a, b = load(x + i), load(y + i)
            store(&self.cauchy[i], vabs(a / b))
            store(&self.coins[i], a * a + b * b)
        for i in range(0, count // 2, 4):  # Marsaglia's polar method
            a, b = load(x + count + i), load(y + count + i)
            radius = a * a + b * b
            radius = vsqrt(splat(-2) * vlog(radius) / radius)
            store(&self.normals[2 * i], a * radius)
            store(&self.normals[2 * i + 4], b * radius)

    cdef inline double next_scale(self, Py_ssize_t j, double a, double b) noexcept nogil:
        """It returns the slope's new prior variance."""
        cdef double tau = self.hyper[TAU], tau2 = tau * tau, s = self.scales[j]
        cdef double new = self.cauchy[j], before = self.variance(j)
        cdef double odds = 1, wide, after
        if b * b > 4 * a or a * tau2 > 1:
            wide = sqrt(b * b + a) / a
            new *= wide if uniform(&self.random) < 0.5 else tau
            odds = ((tau + wide * (tau2 + s * s) / (wide * wide + s * s))
                    / (tau + wide * (tau2 + new * new) / (wide * wide + new * new)))
        else:
            new *= tau
        self.scales[j] = new
        after = self.variance(j)
        # Most slopes are far too small to matter, and this lower bound on the odds accepts them.
        if self.coins[j] < odds * (1 - (a * after + b * b * before) / 2):
            return after
        odds *= sqrt((1 + a * before) / (1 + a * after))
        odds *= exp(b * b * (after - before) / (2 * (1 + a * before) * (1 + a * after)))
        if self.coins[j] < odds:
            return after
        self.scales[j] = s
        return before

    cdef void move_each(self, bint backward) noexcept nogil:
        cdef double noise = 1 / self.hyper[SIGMA] ** 2, a, b, v, slope
        cdef Py_ssize_t i, j
        self.draw_ahead()
        for i in range(self.fixed, self.p):
            j = self.p - 1 - i + self.fixed if backward else i
            a = self.norms[j] * noise
            b = dot(&self.X[j, 0], &self.residual[0], self.n) * noise + a * self.beta[j]
            v = self.next_scale(j, a, b)
            v /= 1 + a * v
            slope = b * v + sqrt(v) * self.normals[j]
            add_multiple(&self.residual[0], self.beta[j] - slope, &self.X[j, 0], self.n)
            self.beta[j] = slope

    cdef inline double standard_error(self) noexcept nogil:
        return self.hyper[SIGMA] / sqrt(self.norms[0])

    cdef void choose_above(self, double threshold) noexcept nogil:
        cdef Py_ssize_t j
        self.m = self.p + 1
        while self.m > self.largest:
            self.m = 0
            for j in range(self.p):
                self.block[self.m] = j
                self.m += j < self.fixed or self.scales[j] > threshold
            threshold *= 1.5

    cdef double factor_block(self) noexcept nogil:
        """Leave the block's Cholesky factor and whitened gradient, and return its log marginal."""
        cdef double noise = 1 / self.hyper[SIGMA] ** 2, prior, total = 0, volume = 1
        cdef double* A = &self.factor[0]
        cdef double* step = &self.step[0]
        cdef Py_ssize_t i, j, k, m = self.m
        if m and self.gram.shape[0] == 0:
            for i in range(m):
                memcpy(&self.gathered[i * self.n], &self.X[self.block[i], 0], 8 * self.n)
            lower_gram(&self.gathered[0], m, self.n, A)
        for i in range(m):
            j = self.block[i]
            for k in range(i + 1):
                if self.gram.shape[0]:
                    A[i * m + k] = self.gram[j, self.block[k]]
                A[i * m + k] *= noise
            prior = 1 / self.variance(j)
            A[i * m + i] += prior
            step[i] = dot(&self.X[j, 0], &self.residual[0], self.n) * noise - prior * self.beta[j]
        if not cholesky(A, m, PIVOT_TOLERANCE):
            return -INFINITY
        solve_lower(A, step, m)
        for i in range(m):
            volume *= A[i * m + i] * sqrt(self.variance(self.block[i]))
            if not 1e-100 < volume < 1e100:
                total, volume = total - log(volume), 1
        return total - log(volume) + (dot(step, step, m) - self.rss() * noise) / 2

    cdef void draw_block(self) noexcept nogil:
        cdef double* step = &self.step[0]
        cdef Py_ssize_t i
        if self.factor_block() == -INFINITY:
            return
        for i in range(self.m):
            step[i] += normal(&self.random)
        solve_upper(&self.factor[0], step, self.m)
        for i in range(self.m):
            self.beta[self.block[i]] += step[i]
            add_multiple(&self.residual[0], -step[i], &self.X[self.block[i], 0], self.n)

    cdef void swap(self, Py_ssize_t j, Py_ssize_t k) noexcept nogil:
        cdef double gap = self.beta[j] - self.beta[k]
        cdef Py_ssize_t i
        add_multiple(&self.residual[0], gap, &self.X[j, 0], self.n)
        add_multiple(&self.residual[0], -gap, &self.X[k, 0], self.n)
        self.beta[j], self.beta[k] = self.beta[k], self.beta[j]
        self.scales[j], self.scales[k] = self.scales[k], self.scales[j]
        for i in range(self.m):
            if self.block[i] == j or self.block[i] == k:
                self.block[i] = j + k - self.block[i]

    cdef void move_swaps(self) noexcept nogil:
        self.choose_top(SWAPPED)
        cdef Py_ssize_t _step, j, k, free = self.m - self.fixed
        cdef double before = self.factor_block(), after
        # A residual of 1e8 variances would leave too few digits in the log marginal.
        cdef double most = 1e8 * self.hyper[SIGMA] ** 2
        for _step in range(SWAPS if before > -INFINITY else 0):
            j = self.block[self.fixed + <int> (free * uniform(&self.random))]
            k = self.partners[j, <int> (self.partners.shape[1] * uniform(&self.random))]
            if j == k:
                continue
            self.swap(j, k)
            after = self.factor_block()
            if after - before > -exponential(&self.random) and self.rss() < most:
                before = after
            else:
                self.swap(j, k)
        self.draw_block()

    cdef void move_small(self, bint collapse) noexcept nogil:
        cdef double tau = self.hyper[TAU], slab2 = self.hyper[SLAB] ** 2
        cdef double low = 2 if collapse else -0.5
        cdef double t = self.standard_error() * exp(low + 2 * uniform(&self.random))
        cdef double* r = &self.residual[0]
        cdef double s, factor, product = 1
        cdef Py_ssize_t j, large = 0, k = self.fixed, shrunk = self.p - self.fixed
        for j in range(k, self.p):
            large += self.scales[j] >= t
        cdef double rho = exp(normal(&self.random) * 2.5 / sqrt(1 + large))
        self.m = 0
        if collapse:
            self.choose_top(COLLAPSED)
        cdef double gain = _sum_of_logs(&self.scales[k], shrunk, tau) - self.factor_block()
        memcpy(&self.old_residual[0], r, 8 * self.n)
        for j in range(k, self.p):
            s = self.old_scales[j] = self.scales[j]
            self.old_beta[j] = self.beta[j]
            if s < t:
                factor = rho * t / (t + (rho - 1) * s)
                self.scales[j] = s * factor
                self.beta[j] *= factor * sqrt((slab2 + s * s) / (slab2 + (s * factor) ** 2))
                add_multiple(r, self.old_beta[j] - self.beta[j], &self.X[j, 0], self.n)
                product *= factor * factor / rho
                if not 1e-100 < product < 1e100:
                    gain, product = gain + log(product), 1
        gain += log(product) - _sum_of_logs(&self.scales[k], shrunk, rho * tau)
        gain += self.log_global(rho * tau) - self.log_global(tau) + self.factor_block()
        if -exponential(&self.random) < gain < INFINITY:
            self.hyper[TAU] *= rho
        else:
            memcpy(r, &self.old_residual[0], 8 * self.n)
            memcpy(&self.scales[k], &self.old_scales[k], 8 * shrunk)
            memcpy(&self.beta[k], &self.old_beta[k], 8 * shrunk)
        if collapse:
            self.draw_block()

    cdef double log_global(self, double tau) noexcept nogil:
        """The terms of the density of log τ that do not hold a local scale."""
        cdef double scale = self.global_scale * self.hyper[SIGMA]
        return (1 + self.fixed - self.p) * log(tau) - log(scale * scale + tau * tau)

    cdef double log_density(self, int which, double x) noexcept nogil:
        """The conditional density of the log of τ, c or σ."""
        cdef double* scales = &self.scales[self.fixed]
        if which == TAU:
            return self.log_global(x) - _sum_of_logs(scales, self.p - self.fixed, x)
        if which == SLAB:
            return (_sum_of_logs(scales, self.p - self.fixed, x) - self.squares / (x * x)) / 2 - (
                self.slab_df * log(x))
        return ((2 - self.rows) * log(x) - x - self.squares / (2 * x * x)
                - log((self.global_scale * x) ** 2 + self.hyper[TAU] ** 2))

    cdef void move_hyper(self, int which) noexcept nogil:
        cdef double* slopes = &self.beta[self.fixed]
        if which == SLAB:
            self.squares = dot(slopes, slopes, self.p - self.fixed)
            self.squares += self.slab_df * self.slab_scale**2
        elif which == SIGMA:
            if self.rows == 0:
                return
            self.squares = self.left_over + self.rss()
        cdef double x = self.hyper[which], step
        cdef double level = self.log_density(which, x) - exponential(&self.random)
        cdef double low = -4 * uniform(&self.random), high = low + 4
        while high - low > 1e-12:
            step = low + (high - low) * uniform(&self.random)
            if self.log_density(which, x * exp(step)) >= level:
                self.hyper[which] = x * exp(step)
                return
            low, high = (step, high) if step < 0 else (low, step)

    cdef void sweep(self) noexcept nogil:
        cdef bint backward = uniform(&self.random) < 0.5
        cdef bint paths = self.logistic is not None and self.logistic.leaps > 0
        cdef int i, move
        cdef int count = 7 if self.partners.shape[1] == 0 else 12 if self.p > 2 * COLLAPSED else 8
        for i in range(count):
            move = count - 1 - i if backward else i
            if paths and move not in (TAU, SLAB, 5, 6) and uniform(&self.random) > 0.25:
                continue
            if move < 3:
                self.move_hyper(move)
            elif move < 5:
                self.move_small(False)
            elif move == 5:
                self.choose_above(self.standard_error() / 2)
                self.draw_block()
            elif move == 6:
                self.move_each(backward)
            elif move == 7:
                self.move_swaps()
            else:
                self.move_small(True)


def advance(model, state, Py_ssize_t count, Py_ssize_t thin, rng):
    cdef _Gibbs chain = _Gibbs(model, state, rng)
    cdef double[:, ::1] draws = np.empty((count, chain.p + 3))
    cdef Py_ssize_t i, sweep
    with nogil:
        for i in range(count):
            for sweep in range(thin):
                if chain.logistic is not None:
                    chain.logistic.sweep()
                    chain.augment()
                elif (i * thin + sweep) % 64 == 0:  # only now and then, to shed rounding errors
                    chain.refresh()
                chain.sweep()
            memcpy(&draws[i, 0], &chain.beta[0], 8 * chain.p)
            memcpy(&draws[i, chain.p], &chain.hyper[0], 8 * 3)
    return np.asarray(draws)
