# The twins of the likelihoods in families/cox.py, which have the form of families/risk_sets.py.


cdef inline vec find_risks(RowSum rows, double* risk) noexcept nogil:
    """Leave the weighted exp(eta), with eta less its largest value. Return the sum of y * eta."""
    cdef Py_ssize_t i
    cdef vec eta, top = splat(-INFINITY), value = splat(0.0)
    for i in range(rows.n, rows.length):
        rows.eta[0, i] = rows.eta[0, 0]
    for i in range(0, rows.length, 4):
        top = vmax(top, load(&rows.eta[0, i]))
    top = splat(lane_max(top))
    for i in range(0, rows.length, 4):
        eta = vmax(load(&rows.eta[0, i]) - top, splat(-300.0))
        value = value + load(&rows.y[0, i]) * eta
        store(risk + i, load(&rows.weights[i]) * vexp(eta))
    return value


cdef class _Cox(RowSum):
    """Rows are held by stratum, latest first, with the events at a time after those censored there.

    A risk set is then a running sum from the start of its stratum, and Efron's is a weighted mean
    of two: that to the last of the tied events, and that to the row before the first.
    """

    cdef Py_ssize_t events, padded
    cdef const Py_ssize_t[::1] last, before  # `before` is the spare place n if there is no such row
    cdef const double[::1] carried  # 0 at the first row of a stratum, else 1
    cdef double[::1] fraction, counts, risk, totals, running, negated
    cdef double[:, ::1] means

    def __init__(self, rows, width):
        sets, n = rows.likelihood().sets, len(rows.y)
        carried = np.ones(n)
        carried[sets.strata[sets.strata < n]] = 0
        first = sets.last + 1 - np.repeat(sets.sizes, sets.sizes)
        self.last, self.before = sets.last, np.where(carried[first], first - 1, n)
        self.carried, self.fraction = carried, sets.fraction
        RowSum.__init__(self, rows, width, rows.weights * rows.y[:, 1], order=sets.order)
        self.events = len(sets.rows)
        self.padded = (self.events + 15) // 16 * 16
        self.counts = np.pad(sets.counts, (0, self.padded - self.events))
        self.negated, self.totals = np.negative(self.counts), np.ones(self.padded)
        self.risk, self.running = _aligned(self.stride), _aligned(4 * n + 4)
        self.means = _aligned(width + 4, self.padded + 8)

    cdef double evaluate(self, const double* free, bint derivatives) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.n
        cdef double* running = &self.running[0]
        cdef double total = 0, share
        cdef vec value = find_risks(self, &self.risk[0])
        for i in range(n):
            running[i] = total = self.carried[i] * total + self.risk[i]
        running[n] = 0
        for j in range(self.events):
            share = self.fraction[j]
            self.totals[j] = (1 - share) * running[self.last[j]] + share * running[self.before[j]]
        for j in range(0, self.padded, 4):
            value = value - load(&self.counts[j]) * vlog(load(&self.totals[j]))
        if derivatives:
            memset(running, 0, n * sizeof(double))
            for j in range(self.events):
                share = self.counts[j] / self.totals[j]
                running[self.last[j]] += share * (1 - self.fraction[j])
                running[self.before[j]] += share * self.fraction[j]
            total = 0
            for i in range(n - 1, -1, -1):
                total += running[i]
                self.curvature[0, 0, i] = total * self.risk[i]
                self.score[0, i] = self.y[0, i] - total * self.risk[i]
                total *= self.carried[i]
        return lane_sum(value)

    cdef void couple(self, const double* X, Py_ssize_t k, double* H) noexcept nogil:
        """Take away the squares of the columns' means in each risk set, four columns at a time."""
        cdef Py_ssize_t i, j, c, v, s = self.stride
        cdef double* running = &self.running[0]
        cdef const double* x
        cdef vec total, share
        store(running + 4 * self.n, splat(0.0))
        for c in range(0, k, 4):
            x, total = X + c * s, splat(0.0)
            for i in range(self.n):
                share = splat(self.risk[i]) * vpack(x[i], x[s + i], x[2 * s + i], x[3 * s + i])
                total = splat(self.carried[i]) * total + share
                store(running + 4 * i, total)
            for j in range(self.events):
                share = splat(self.fraction[j])
                total = (splat(1.0) - share) * load(running + 4 * self.last[j])
                total = total + share * load(running + 4 * self.before[j])
                total = total * splat(1 / self.totals[j])
                for v in range(4):
                    self.means[c + v, j] = lane(total, v)
        add_gram(H, k, 1, &self.means[0, 0], self.padded + 8, self.padded, k, &self.negated[0])


cdef class _CoxProjection(RowSum):
    """`ExpectedEvents`: `y` has those of each row, and `shared` those of each interval."""

    cdef Py_ssize_t count, padded
    cdef const Py_ssize_t[::1] last
    cdef const double[::1] spent, widths, carried  # `carried` is 0 at a stratum's last interval
    cdef double[::1] risk, totals, hazards, before, negated
    cdef double[:, ::1] bins, means

    def __init__(self, rows, width):
        expected = rows.likelihood()
        RowSum.__init__(self, rows, width, expected.by_row, expected.by_interval)
        intervals = expected.sets.intervals
        self.last, self.spent = expected.sets.last, expected.sets.spent
        self.widths = intervals.end - intervals.start
        self.carried = np.append(np.diff(intervals.stratum) == 0, 0.0)
        self.count, self.padded = len(intervals), padded(len(intervals))
        self.totals, self.hazards, self.before, self.negated = np.zeros((4, self.padded + 1))
        self.risk, self.bins = _aligned(self.stride), _aligned(self.count, 8)
        self.means = _aligned(width + 4, self.padded + 8)

    @final
    cdef inline void sum_up(self, const double* x, bint ones) noexcept nogil:
        """Leave at the start of each row of `bins` the `Exposures.sums` of risk times 4 columns."""
        cdef Py_ssize_t i, j, s = self.stride
        cdef double* own
        cdef vec share, later = splat(0.0)
        memset(&self.bins[0, 0], 0, 8 * self.count * sizeof(double))
        for i in range(self.n):
            own, share = &self.bins[self.last[i], 0], splat(self.risk[i])
            if not ones:
                share = share * vpack(x[i], x[s + i], x[2 * s + i], x[3 * s + i])
            add(own, share * splat(self.spent[i]))
            add(own + 4, share)
        for j in range(self.count - 1, -1, -1):
            later = later * splat(self.carried[j])
            add(&self.bins[j, 0], later * splat(self.widths[j]))
            later = later + load(&self.bins[j, 4])

    cdef double evaluate(self, const double* free, bint derivatives) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double expected, value = lane_sum(find_risks(self, &self.risk[0]))
        self.sum_up(NULL, True)
        for j in range(self.count):
            self.totals[j], self.negated[j] = max(self.bins[j, 0], 1e-150), -self.shared[j]
            value -= self.shared[j] * log(self.totals[j])
            self.hazards[j] = self.shared[j] / self.totals[j]
            expected = self.before[j] + self.hazards[j] * self.widths[j]
            self.before[j + 1] = self.carried[j] * expected
        for i in range(self.n if derivatives else 0):
            j = self.last[i]
            expected = self.risk[i] * (self.before[j] + self.hazards[j] * self.spent[i])
            self.curvature[0, 0, i], self.score[0, i] = expected, self.y[0, i] - expected
        return value

    cdef void couple(self, const double* X, Py_ssize_t k, double* H) noexcept nogil:
        cdef Py_ssize_t j, c, v
        for c in range(0, k, 4):
            self.sum_up(X + c * self.stride, False)
            for j in range(self.count):
                for v in range(4):
                    self.means[c + v, j] = self.bins[j, v] / self.totals[j]
        add_gram(H, k, 1, &self.means[0, 0], self.padded + 8, self.padded, k, &self.negated[0])
