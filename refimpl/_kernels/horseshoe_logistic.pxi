# The horseshoe's moves under the logistic likelihood itself: the twin of
# horseshoe_logistic_python.py. Each keeps `fitted`, which is Xβ, up to date.

cdef Py_ssize_t RIVALS_PER_EXCHANGE = horseshoe_logistic.RIVALS_PER_EXCHANGE
cdef double FIXED_UNIT = horseshoe_logistic.FIXED_UNIT, SLAB_UNIT = horseshoe_logistic.SLAB_UNIT
cdef double SCALE_UNIT = horseshoe_logistic.SCALE_UNIT
cdef double DISTINCT_ROWS = horseshoe_logistic.DISTINCT_ROWS


cdef inline vec _exp(vec x) noexcept nogil:
    """A path that has diverged may ask for more than `vexp` can give."""
    return vexp(vmin(x, splat(700)))


@final
cdef class _Logistic(_Moves):
    cdef const double[::1] signs
    cdef const Py_ssize_t[::1] rivals
    cdef double[::1] y, trials, offset, fitted, new_fitted, score, zeros  # padded to `length`
    cdef double[::1] new_beta, new_scales, position, momentum, force, slopes, sds, weights
    cdef double[:, ::1] gathered, by_row, factors
    cdef double new_tau, new_slab, floor, step, dense
    cdef Py_ssize_t length, moved, leaps

    def __init__(self, model, state, rng):
        super().__init__(model, state, rng)
        self.rivals, self.signs, self.length = model.rivals, model.signs, (self.n + 15) // 16 * 16
        rows = np.zeros((7, self.length))
        rows[:3, : self.n] = model.y, model.trials, model.offset
        self.y, self.trials, self.offset = rows[:3]
        self.fitted, self.new_fitted, self.score, self.zeros = rows[3:]
        self.new_beta, self.new_scales = np.empty((2, self.p))
        self.moved, self.leaps, self.step, self.dense = horseshoe_logistic.plan(model)
        if self.leaps:
            size = 2 * self.moved + self.fixed + 2
            self.position, self.momentum, self.force, self.slopes, self.sds = np.empty((5, size))
            self.gathered = np.zeros((self.moved + self.fixed + 1, self.length))
            self.by_row = np.zeros((self.n + 2, (self.p + 3) // 4 * 4))
            np.asarray(self.by_row)[: self.n, : self.p] = model.columns.T
            self.weights, self.factors = np.zeros(self.p + 3), np.empty((2, self.n**2))

    cdef void sweep(self) noexcept nogil:
        cdef Py_ssize_t j
        memset(&self.fitted[0], 0, 8 * self.n)
        for j in range(self.p):
            add_multiple(&self.fitted[0], self.beta[j], &self.columns[j, 0], self.n)
        self.stretch()
        if self.leaps:
            self.move_dense()
            self.follow_path()
        self.exchange()

    cdef double log_likelihood(self, const double* fitted) noexcept nogil:
        cdef vec total = splat(0)
        cdef Py_ssize_t i
        for i in range(0, self.n, 4):
            total = total + load(&self.trials[i]) * logit_terms(
                load(&self.offset[i]) + load(fitted + i), load(&self.y[i])).log_likelihood
        return lane_sum(total)

    cdef double log_prior(
        self, const double* beta, const double* scales, double tau, double slab
    ) noexcept nogil:
        """Of the coefficients and of the logs of τ, c and the local scales, but for Σ log s."""
        cdef vec sums = splat(0), s, b, precision, spread
        cdef Py_ssize_t j
        cdef double total = (self.p - self.fixed + 1) * log(tau) - self.slab_df * log(slab)
        total -= log(self.global_scale**2 + tau * tau)
        total -= self.slab_df * (self.slab_scale / slab) ** 2 / 2
        for j in range(self.fixed):
            total -= (beta[j] / self.scales[j]) ** 2 / 2
        for j in range(self.fixed, self.p, 4):
            s, b = load_padded(scales + j, self.p - j), load_padded(beta + j, self.p - j)
            precision = splat(1) / (s * s) + splat(1 / (slab * slab))
            spread = s * s + splat(tau * tau)
            sums = sums + where(
                less(splat(0), s), vlog(precision / (spread * spread)) - b * b * precision, splat(0)
            )
        return total + lane_sum(sums) / 2

    cdef void propose(self, double rho, double kappa) noexcept nogil:
        """Multiply the coefficients, the local scales and τ by ρ, and c by κ."""
        cdef Py_ssize_t j
        self.new_tau, self.new_slab = rho * self.hyper[TAU], kappa * self.hyper[SLAB]
        for j in range(self.p):
            self.new_beta[j], self.new_scales[j] = rho * self.beta[j], rho * self.scales[j]
        memcpy(&self.new_scales[0], &self.scales[0], 8 * self.fixed)

    cdef void decide(self, double gain) noexcept nogil:
        """Metropolis's rule. `gain` has all of the log ratio but the prior and the likelihood."""
        gain += self.log_prior(&self.new_beta[0], &self.new_scales[0], self.new_tau, self.new_slab)
        gain -= self.log_prior(&self.beta[0], &self.scales[0], self.hyper[TAU], self.hyper[SLAB])
        gain += self.log_likelihood(&self.new_fitted[0]) - self.log_likelihood(&self.fitted[0])
        if -exponential(&self.random) < gain < INFINITY:
            self.hyper[TAU], self.hyper[SLAB] = self.new_tau, self.new_slab
            memcpy(&self.beta[0], &self.new_beta[0], 8 * self.p)
            memcpy(&self.scales[0], &self.new_scales[0], 8 * self.p)
            memcpy(&self.fitted[0], &self.new_fitted[0], 8 * self.n)

    cdef void stretch(self) noexcept nogil:
        cdef double rho = exp(0.3 * normal(&self.random))
        cdef Py_ssize_t i
        self.propose(rho, rho)
        for i in range(self.n):
            self.new_fitted[i] = rho * self.fitted[i]
        self.decide((2 * self.p - self.fixed) * log(rho))

    cdef void exchange(self) noexcept nogil:
        cdef Py_ssize_t _step, j, k, count = self.rivals.shape[0]
        cdef double reach = log(count + 1.0), before = self.log_likelihood(&self.fitted[0])
        cdef double after, sign
        cdef double* trial = &self.new_fitted[0]
        cdef vec ranks
        for _step in range(count // RIVALS_PER_EXCHANGE):
            ranks = vexp(splat(reach) * vpack(uniform(&self.random), uniform(&self.random), 0, 0))
            j = self.rivals[min(<Py_ssize_t> lane(ranks, 0), count) - 1]
            k = self.rivals[min(<Py_ssize_t> lane(ranks, 1), count) - 1]
            if j == k or max(fabs(self.beta[j]), fabs(self.beta[k])) <= 1:
                continue
            sign = self.signs[j] * self.signs[k]
            memcpy(trial, &self.fitted[0], 8 * self.n)
            add_multiple(trial, sign * self.beta[k] - self.beta[j], &self.columns[j, 0], self.n)
            add_multiple(trial, sign * self.beta[j] - self.beta[k], &self.columns[k, 0], self.n)
            after = self.log_likelihood(trial)
            if after - before > -exponential(&self.random):
                memcpy(&self.fitted[0], trial, 8 * self.n)
                self.beta[j], self.beta[k], before = sign * self.beta[k], sign * self.beta[j], after
                self.scales[j], self.scales[k] = self.scales[k], self.scales[j]

    # `position` holds, for the m columns that move, their gaps and then their standardized slopes;
    # then the fixed coefficients, log ρ and log κ. `gathered` holds those m columns, the fixed
    # ones, and the sum of all the others times their slopes.

    cdef void find_force(self) noexcept nogil:
        """Leave the `slopes`, `sds` and `new_fitted` at the position, and the gradient there."""
        cdef Py_ssize_t i, m = self.moved, k = self.fixed, last = 2 * m + k
        cdef double* q = &self.position[0]
        cdef double* force = &self.force[0]
        cdef double* slopes = &self.slopes[0]
        cdef double rho = exp(q[last]), slab = self.hyper[SLAB] * exp(SLAB_UNIT * q[last + 1])
        cdef double tau = rho * self.hyper[TAU]
        cdef vec gap, s, free, along, pull, on_scales = splat(0), on_slab = splat(0)
        for i in range(0, m, 4):
            store(force + i, _exp(splat(SCALE_UNIT) * load(q + i)))
            s = splat(rho) * (splat(self.floor) + load(force + i))
            store(&self.sds[i], s * splat(slab) / vsqrt(s * s + splat(slab * slab)))
            store(slopes + i, load(&self.sds[i]) * load(q + m + i))
        for i in range(m, m + k):
            slopes[i] = FIXED_UNIT * q[m + i]
        slopes[m + k] = rho
        combine(
            &self.new_fitted[0], &self.zeros[0], &self.gathered[0, 0], self.length, self.length,
            m + k + 1, slopes, 1,
        )
        for i in range(0, self.length, 4):
            store(&self.score[i], load(&self.trials[i]) * logit_terms(
                load(&self.offset[i]) + load(&self.new_fitted[i]), load(&self.y[i])).score)
        for i in range(m + k + 1):
            force[m + i] = dot(&self.gathered[i, 0], &self.score[0], self.length)
        for i in range(0, m, 4):
            gap, along = load(force + i), load(force + m + i)
            s, pull = splat(self.floor) + gap, along * load(slopes + i)
            free = splat(1) - load(&self.sds[i]) * load(&self.sds[i]) * splat(1 / (slab * slab))
            store(force + i, splat(SCALE_UNIT) * (splat(1) + gap * (
                pull * free / s - splat(2) * s / (splat(self.hyper[TAU] ** 2) + s * s))))
            store(force + m + i, along * load(&self.sds[i]) - load(q + m + i))
            on_scales, on_slab = on_scales + pull * free, on_slab + pull - pull * free
        for i in range(k):
            force[2 * m + i] = FIXED_UNIT * (force[2 * m + i] - slopes[m + i] / self.scales[i] ** 2)
        force[last] = rho * force[last] + lane_sum(on_scales)
        force[last] += 1 - 2 * tau * tau / (self.global_scale**2 + tau * tau)
        force[last + 1] = SLAB_UNIT * (
            lane_sum(on_slab) + self.slab_df * ((self.slab_scale / slab) ** 2 - 1))

    cdef void follow_path(self) noexcept nogil:
        cdef Py_ssize_t i, j, m = self.moved, k = self.fixed, size = 2 * m + k + 2
        cdef double* q = &self.position[0]
        cdef double* v = &self.momentum[0]
        cdef double* rest = &self.gathered[m + k, 0]
        cdef double step = self.step * 4 ** -uniform(&self.random), gain = 0, sd
        self.choose_top(m + 1)
        self.floor = self.scales[self.block[k + m]]
        memcpy(rest, &self.fitted[0], 8 * self.n)
        for i in range(m + k):
            j = self.block[k + i] if i < m else i - m
            memcpy(&self.gathered[i, 0], &self.columns[j, 0], 8 * self.n)
            add_multiple(rest, -self.beta[j], &self.columns[j, 0], self.n)
            sd = sqrt(self.variance(j)) if i < m else FIXED_UNIT
            q[m + i] = self.beta[j] / sd
            if i < m:
                q[i] = log(self.scales[j] - self.floor) / SCALE_UNIT
                gain -= SCALE_UNIT * q[i] + log(sd)
        q[size - 2] = q[size - 1] = 0
        for i in range(size):
            v[i] = normal(&self.random)
        gain += dot(v, v, size) / 2
        self.find_force()
        for i in range(self.leaps):
            add_multiple(v, step if i else step / 2, &self.force[0], size)
            add_multiple(q, step, v, size)
            self.find_force()
        add_multiple(v, step / 2, &self.force[0], size)
        self.propose(exp(q[size - 2]), exp(SLAB_UNIT * q[size - 1]))
        memcpy(&self.new_beta[0], &self.slopes[m], 8 * k)
        for i in range(m):
            j = self.block[k + i]
            self.new_beta[j] = self.slopes[i]
            self.new_scales[j] = self.slopes[m + k] * (self.floor + exp(SCALE_UNIT * q[i]))
            gain += SCALE_UNIT * q[i] + log(self.sds[i])
        self.decide(gain + (2 * (self.p - k) - m) * q[size - 2] - dot(v, v, size) / 2)

    cdef double collapsed(self, double rho, double growth, double* L) noexcept nogil:
        """The log density of log τ and Xβ if they grew so. It leaves the factor of X V X'."""
        cdef Py_ssize_t i, n = self.n, stride = self.by_row.shape[1]
        cdef double* eta = &self.new_fitted[0]
        cdef double s2, slab2 = self.hyper[SLAB] ** 2, tau = rho * self.hyper[TAU]
        for i in range(self.p):
            s2 = (rho * self.scales[i]) ** 2
            self.weights[i] = s2 * slab2 / (s2 + slab2)
        for i in range(self.fixed):
            self.weights[i] = self.scales[i] ** 2
        memset(L, 0, 8 * n * n)
        add_gram(L, n, 1, &self.by_row[0, 0], stride, stride, n, &self.weights[0])
        if not cholesky(L, n, DISTINCT_ROWS):
            return -INFINITY
        for i in range(n):
            eta[i] = growth * self.fitted[i]
        cdef double total = self.log_likelihood(eta) + log(tau / (self.global_scale**2 + tau * tau))
        solve_lower(L, eta, n)
        for i in range(n):
            total -= log(L[i * n + i]) + eta[i] * eta[i] / 2
        return total

    cdef void move_dense(self) noexcept nogil:
        cdef double ratio = self.hyper[TAU] / self.hyper[SLAB]
        cdef double rho = exp(1.5 * normal(&self.random))
        cdef double growth = sqrt(rho * (1 + ratio) / (1 + rho * ratio))
        if min(ratio, rho * ratio) < self.dense:
            return
        cdef double* L = &self.factors[0, 0]
        cdef double* gap = &self.new_fitted[0]
        cdef double before = self.collapsed(1, 1, L)
        cdef Py_ssize_t i, j, n = self.n
        if before == -INFINITY:
            return
        cdef double gain = self.collapsed(rho, growth, &self.factors[1, 0]) - before
        if gain + n * log(growth) > -exponential(&self.random):
            L = &self.factors[1, 0]
            self.hyper[TAU] *= rho
            for j in range(self.fixed, self.p):
                self.scales[j] *= rho
            for i in range(n):
                self.fitted[i] *= growth
        memcpy(gap, &self.fitted[0], 8 * n)
        for j in range(self.p):
            self.beta[j] = sqrt(self.variance(j)) * normal(&self.random)
            add_multiple(gap, -self.beta[j], &self.columns[j, 0], n)
        solve_lower(L, gap, n)
        solve_upper(L, gap, n)
        for j in range(self.p):
            self.beta[j] += self.variance(j) * dot(&self.columns[j, 0], gap, n)
