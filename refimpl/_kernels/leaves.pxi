# The leaves of the tree: from a model's rank and residual to its weight and its sums.

from libc.math cimport log
from libc.stdlib cimport free

from refimpl._kernels.notable cimport Best, Entry, Sample, keep, next_gap, offer, set_threshold
from refimpl._kernels.random cimport Random, random_bits
from refimpl._kernels.simd cimport vexp, vmin
from refimpl._kernels.table cimport Table, interpolate_four, locate, view

ENTRY = np.dtype([("mask", np.uint64), ("value", np.float64)])


cdef struct Models:  # one in each lane
    bits cell[VECTORS]
    vec place[VECTORS]
    vec u[VECTORS]
    vec volume[VECTORS]
    vec logs[VECTORS]
    vec shrinkage[VECTORS]
    vec square[VECTORS]
    vec spread[VECTORS]
    vec weight[VECTORS]


cdef inline vec weight_of(vec log_weight, vec volume) noexcept nogil:
    volume = where(less(splat(-600.0), log_weight), volume, splat(0.0))
    return volume * vexp(vmin(log_weight, splat(600.0)))


cdef inline void add_model(vec* S, const Models* m, Py_ssize_t v, vec* noise) noexcept nogil:
    cdef vec w = m.weight[v], lost = w * m.shrinkage[v]
    S[WEIGHT], S[SHRINKAGE] = S[WEIGHT] + w, S[SHRINKAGE] + lost
    S[SQUARE], S[SPREAD] = S[SQUARE] + w * m.square[v], S[SPREAD] + w * m.spread[v]
    noise[0] = noise[0] + (lost + (w - lost) * m.u[v])


@cython.final
cdef class Leaves:
    cdef Table table
    cdef bint volume
    cdef const double[:, ::1] log_size  # by `Branch.size` and lane, less the shift
    cdef const uint64_t[::1] masks  # by lane, of the terms above the walk's first node
    cdef vec noise
    cdef object heap
    cdef Best best
    cdef Sample sample
    cdef vec gap[VECTORS]
    cdef double worth[WIDTH]

    def __init__(self, tree, limits, masks, sizes, Py_ssize_t depth):
        cdef Py_ssize_t i
        self.table, self.volume = view(tree.table), tree.volume
        log_size = np.append(tree.log_size - limits.shift, -np.inf)
        self.log_size = log_size.take(np.arange(len(log_size))[:, None] + sizes, mode="clip")
        self.masks = masks
        self.heap = np.zeros(limits.keep, dtype=ENTRY)
        self.heap["value"] = limits.bar
        cdef uint64_t[::1] words = self.heap.view(np.uint64)
        self.best = Best(<Entry*> &words[0], limits.keep, limits.shift, 0)
        set_threshold(&self.best)
        self.sample.wanted, self.sample.grain = limits.sample, limits.grain
        self.sample.random = Random(self.masks[0], depth + 1, 0x9E3779B97F4A7C15ULL, 1, 0)
        for _ in range(16):  # stir the seed
            random_bits(&self.sample.random)
        for i in range(WIDTH):
            (<double*> self.gap)[i] = next_gap(&self.sample, &self.worth[i])

    def __dealloc__(self):
        free(self.sample.entries)

    def notable(self, bar):
        """The best models and the sample, each as masks and values."""
        if self.sample.failed:
            raise MemoryError
        sample = np.empty(self.sample.size, dtype=ENTRY)
        cdef uint64_t[::1] words = sample.view(np.uint64)
        if self.sample.size:
            memcpy(&words[0], self.sample.entries, self.sample.size * sizeof(Entry))
        best = self.heap[self.heap["value"] > bar]
        return (best["mask"], best["value"]), (sample["mask"], sample["value"])

    cdef void weigh_one(self, const Branch* node, vec* S) noexcept nogil:
        self.weigh(node, S, False, NULL, 0)

    cdef void weigh_two(self, const Branch* node, vec* S, Term* last, uint64_t bit) noexcept nogil:
        """Both children of a node whose last term is a plain column: half of all nodes."""
        self.weigh(node, S, True, last, bit)

    cdef inline void weigh(
        self, const Branch* node, vec* S, bint two, Term* last, uint64_t bit
    ) noexcept nogil:
        # The loops are short so that the processor keeps many models in flight at once.
        cdef Models models[2]
        cdef Models* a = &models[0]  # without the last term
        cdef Models* b = &models[1]
        cdef Table table = self.table
        cdef const vec* F = node.factor
        cdef const vec* prior = <const vec*> &self.log_size[node.size, 0]
        cdef vec zero = splat(0.0), one = splat(1.0), pivot, rank, x, z
        cdef vec noise = zero, inside = zero, alone = zero, heaviest = zero, closest = zero
        cdef bits by_volume = less(zero, splat(self.volume))
        cdef Py_ssize_t v, i
        for v in range(VECTORS):
            a.u[v], a.volume[v], rank = F[v], node.volume[v], node.rank[v]
            if two:
                pivot, x = F[at(1, 1) + v], F[at(1, 0) + v]
                b.u[v], a.u[v] = a.u[v], a.u[v] + pivot * x * x
                x = rank + where(less(zero, pivot), one, zero)
                locate(&table, x, b.u[v], &b.cell[v], &b.place[v])
                pivot = a.volume[v] * last.weight_in[v] * where(by_volume, pivot, one)
                b.volume[v] = where(less(splat(table.max_rank), x), zero, pivot)
            locate(&table, rank, a.u[v], &a.cell[v], &a.place[v])
        for i in range(1 + two):
            for v in range(VECTORS):
                interpolate_four(
                    table.coefficients, &models[i].cell[v], &models[i].place[v], &models[i].logs[v],
                    &models[i].shrinkage[v], &models[i].square[v], &models[i].spread[v],
                )
        for v in range(VECTORS):
            a.weight[v] = weight_of(a.logs[v] + prior[v], a.volume[v])
            if two:
                b.weight[v] = weight_of(b.logs[v] + prior[VECTORS + v], b.volume[v])
        for v in range(VECTORS):
            S[WEIGHT + v] = S[SHRINKAGE + v] = S[SQUARE + v] = S[SPREAD + v] = splat(-0.0)
            if two:
                add_model(S + v, b, v, &noise)
                add_slope(S + v, F + at(1, 0) + v, 1, &z)
                inside, alone = inside + b.weight[v], alone + b.weight[v] * last.no_mate[v]
            add_model(S + v, a, v, &noise)
            heaviest, x = vmax(heaviest, S[WEIGHT + v]), self.gap[v] - S[WEIGHT + v]
            a.place[v], self.gap[v], closest = self.gap[v], x, vmin(closest, x)
        self.noise = self.noise + noise
        if two:
            last.inclusion = last.inclusion + inside
            if node.mask & last.mates == 0:
                last.first = last.first + alone
        x = splat(min(self.best.threshold, self.sample.grain))
        if any_lane(less(closest, zero) | ~less(heaviest, x)):
            memcpy(self.gap, a.place, sizeof(a.place))  # back to before these models
            for i in range(1 + two):
                self.notice(node.mask | i * bit, node.size + i, &models[i])

    cdef void notice(self, uint64_t mask, Py_ssize_t size, const Models* models) noexcept nogil:
        cdef const double* w = <const double*> models.weight
        cdef const double* volume = <const double*> models.volume
        cdef double* gap = <double*> self.gap
        cdef double x
        cdef Py_ssize_t i
        for i in range(WIDTH):
            if w[i] >= self.best.threshold and volume[i] > 0:
                x = (<const double*> models.logs)[i] + self.log_size[size, i] + self.best.shift
                offer(&self.best, mask | self.masks[i], x + log(volume[i]))
            if w[i] >= self.sample.grain and w[i] > 0:
                keep(&self.sample, mask | self.masks[i], w[i])
            else:
                gap[i] -= w[i]
            while gap[i] < 0:
                keep(&self.sample, mask | self.masks[i], self.worth[i])
                gap[i] += next_gap(&self.sample, &self.worth[i])
