"""Twin of reference/enumeration.py.

The twin fits each model on its own. This walks the tree on the factor, as `minors.subsets` does,
so that a model costs the same whatever the number of terms. The subsets of the first five terms
sit in vector lanes and share one depth-first walk over the rest. On the way back up, each node
turns its children's sums into its own (moments.pxd). Branches that a bound shows to be light are
skipped, and only a few models are kept by name (notable.pxd).
"""

import numpy as np

from refimpl.reference.enumeration import Node, Sums
from refimpl.reference.moments import mix
from refimpl.reference.tolerance import RANK_TOLERANCE

cimport cython
from libc.math cimport INFINITY, log
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from refimpl._kernels.factor cimport (
    LANE_TERMS, VECTORS, WIDTH, at, exclude, lanes_without, popcount, spread,
)
from refimpl._kernels.moments cimport (
    SHRINKAGE, SPREAD, SQUARE, WEIGHT, add_slope, collect, is_tame, substitute, sum_at, weight_at,
)
from refimpl._kernels.notable cimport Best, Entry, Sample, keep, next_gap, offer, set_threshold
from refimpl._kernels.random cimport Random, random_bits
from refimpl._kernels.simd cimport (
    LANES, any_lane, as_bits, bits, lane_sum, less, shift_right, splat, vec, vexp, vmax, vmin,
    vpack, where,
)
from refimpl._kernels.table cimport Table, interpolate_four, locate, view

ENTRY = np.dtype([("mask", np.uint64), ("value", np.float64)])

cdef enum:
    UNROLLED = 4  # nodes with at most this many rows, 15 of every 16, get code of their own


cdef struct Term:
    Py_ssize_t row, width
    uint64_t parents, children, mates  # among the earlier terms that are not in lanes
    bint required, lanes_differ
    vec weight_in[VECTORS]  # zero in the lanes that may not include it
    vec weight_out[VECTORS]
    vec no_mate[VECTORS]
    vec inclusion, first


# A node of the tree. Nothing that it points to changes while its branch is walked.
cdef struct Branch:
    uint64_t mask
    Py_ssize_t size  # the number of terms in, not counting those in lanes
    const vec* factor
    const vec* features
    const vec* volume  # the prior's determinants and term weights; zero rules a lane out
    const vec* rank
    const vec* functionals  # NULL below the node at which moments start to go up instead


@cython.final
cdef class Walk:
    cdef Term terms[65]
    cdef Py_ssize_t count, max_size, functionals, depth, whole, put_off
    cdef bint volume
    cdef uint64_t favourite
    cdef double tolerance, budget, visited, skipped
    cdef Table table
    cdef const double[:, ::1] log_size  # by `Branch.size` and lane, less the shift
    cdef const double[::1] allowance
    cdef const double[:, :, ::1] bound
    cdef int bound_bits
    cdef double least, bound_scale
    cdef bits lane_cells[VECTORS]  # where each lane's own terms move it in `bound`
    cdef vec* z
    cdef vec* pooled
    cdef vec noise
    cdef Best best
    cdef Sample sample
    cdef vec gap[VECTORS]
    cdef double worth[WIDTH]
    cdef uint64_t[:, ::1] pending
    cdef double[::1] pending_bounds

    def __dealloc__(self):
        free(self.sample.entries)

    cdef bint visit(self, Py_ssize_t j, const Branch* node, vec* S, vec* spare) noexcept nogil:
        """Write the sums of the branch that decides terms j and up to S; False if it is empty."""
        cdef Py_ssize_t left = self.count - j, r = self.terms[j].row
        cdef Branch tame
        cdef double most
        if self.allowance[left] > 0:
            most = self.most_weight(node, j, self.allowance[left])
            if most <= self.allowance[left]:
                self.skipped += most
                return False
        if left > self.whole and self.visited > self.budget and j > self.depth:
            self.pending[self.put_off, 0], self.pending[self.put_off, 1] = j, node.mask
            if self.allowance[left] > 0:
                self.pending_bounds[self.put_off] = self.most_weight(node, j, INFINITY)
            self.put_off += 1
            return False
        if node.functionals != NULL:
            if is_tame(node.factor, r, node.volume, self.table.freedom, self.z):
                tame = node[0]
                tame.functionals = NULL
                if not self.split(j, &tame, S, spare):
                    return False
                collect(S, r, node.functionals, self.functionals, self.pooled)
                return True
        return self.split(j, node, S, spare)

    cdef bint split(self, Py_ssize_t j, const Branch* node, vec* S, vec* spare) noexcept nogil:
        cdef vec z[UNROLLED + 1]
        cdef Py_ssize_t r = self.terms[j].row, width = self.terms[j].width
        if r == 0:
            self.weigh(node, S)
            return True
        if r > UNROLLED or width > 1:
            return self.fork(j, node, S, spare, r, width, self.z)
        if r == 1:
            return self.fork(j, node, S, spare, 1, 1, z)
        if r == 2:
            return self.fork(j, node, S, spare, 2, 1, z)
        if r == 3:
            return self.fork(j, node, S, spare, 3, 1, z)
        return self.fork(j, node, S, spare, 4, 1, z)

    cdef inline bint fork(
        self, Py_ssize_t j, const Branch* node, vec* S, vec* spare,
        Py_ssize_t r, Py_ssize_t width, vec* z,
    ) noexcept nogil:
        """Walk both children of a node whose term has `width` columns, from row r down."""
        cdef Term* term = &self.terms[j]
        cdef Py_ssize_t i, v, _side, shared = sum_at(r - width + 1, 0)
        cdef vec* without = spare
        cdef vec total = splat(0.0), alone = splat(0.0)
        cdef Branch child
        cdef bint inside = False, outside = False, including = self.favourite >> j & 1
        cdef bint slopes = self.functionals > 0 and node.functionals == NULL
        spare += shared
        for _side in range(2):
            child = node[0]
            if including:
                inside = self.descend(j, &child, S, self.take_in(j, &child, spare, r, width), r)
            else:
                outside = self.descend(
                    j, &child, without, self.leave_out(j, &child, spare, r, width, z), r
                )
            including = not including
        if not inside:
            if outside:
                memcpy(S, without, (shared if slopes else sum_at(1, 0)) * sizeof(vec))
                if slopes:
                    memset(S + shared, 0, (sum_at(r + 1, 0) - shared) * sizeof(vec))
            return outside
        for v in range(VECTORS):
            total = total + S[WEIGHT + v]
        term.inclusion = term.inclusion + total
        if node.mask & term.mates == 0:
            for v in range(VECTORS):
                alone = alone + S[WEIGHT + v] * term.no_mate[v]
            term.first = term.first + alone
        if slopes:
            for i in range(r - width + 1, r + 1):
                for v in range(VECTORS):
                    add_slope(S + v, node.factor + at(i, 0) + v, i, z)
        if outside:
            for i in range(sum_at(1, 0)):
                S[i] = S[i] + without[i]
            if slopes:
                for i in range(sum_at(1, 0), shared):
                    S[i] = S[i] + without[i]
        return True

    cdef inline bint descend(
        self, Py_ssize_t j, const Branch* child, vec* S, vec* spare, Py_ssize_t r
    ) noexcept nogil:
        if spare == NULL:
            return False
        if r > 1 or child.functionals != NULL:
            return self.visit(j + 1, child, S, spare)
        self.weigh(child, S)
        return True

    cdef inline vec* take_in(
        self, Py_ssize_t j, Branch* node, vec* spare, Py_ssize_t r, Py_ssize_t width
    ) noexcept nogil:
        """Turn a node into its child with term j. Return the memory left, or NULL if ruled out."""
        cdef const Term* term = &self.terms[j]
        cdef Py_ssize_t i, v
        cdef const vec* F = node.factor
        cdef vec volume, rank, pivot, zero = splat(0.0), most = zero
        cdef vec max_rank = splat(self.table.max_rank)
        cdef bint by_volume = self.volume
        if node.size == self.max_size or term.parents & ~node.mask:
            return NULL
        for v in range(VECTORS):
            volume, rank = node.volume[v] * term.weight_in[v], node.rank[v]
            for i in range(r - width + 1, r + 1):
                pivot = F[at(i, i) + v]
                rank = rank + where(less(zero, pivot), splat(1.0), zero)
                volume = volume * pivot if by_volume else volume
            if node.features != NULL:
                volume = volume * node.features[at(self.count - j, self.count - j) + v]
            volume = where(less(max_rank, rank), zero, volume)
            spare[v], spare[VECTORS + v], most = volume, rank, vmax(most, volume)
        node.mask, node.size = node.mask | <uint64_t> 1 << j, node.size + 1
        node.volume, node.rank = spare, spare + VECTORS
        spare += 2 * VECTORS
        if not any_lane(less(zero, most)):
            return NULL
        return spare if node.functionals == NULL else self.rewrite(j, node, spare, NULL)

    cdef vec* rewrite(
        self, Py_ssize_t j, Branch* node, vec* spare, const vec* leaving
    ) noexcept nogil:
        cdef Py_ssize_t i, r = self.terms[j].row
        for i in range(r, self.terms[j + 1].row, -1):
            substitute(node.functionals, spare, self.functionals, node.factor, i, leaving)
            node.functionals = spare
        return spare + weight_at(r, self.functionals)

    cdef inline vec* leave_out(
        self, Py_ssize_t j, Branch* node, vec* spare, Py_ssize_t r, Py_ssize_t width, vec* z
    ) noexcept nogil:
        """Turn a node into its child without term j; returns as `take_in` does."""
        cdef const Term* term = &self.terms[j]
        cdef Py_ssize_t v
        if term.required or term.children & node.mask:
            return NULL
        if term.lanes_differ:
            for v in range(VECTORS):
                spare[v] = node.volume[v] * term.weight_out[v]
            node.volume = spare
            spare += VECTORS
        if node.features != NULL:
            spare = self.without_feature(j, node, spare, NULL)
        exclude(node.factor, spare, r, width, NULL, z, self.tolerance)
        node.factor = spare
        self.visited += WIDTH * (1 + r * r * width // 32)  # a long factor counts as many models
        return spare + at(r - width + 1, 0)

    cdef vec* without_feature(
        self, Py_ssize_t j, Branch* node, vec* spare, const vec* leaving
    ) noexcept nogil:
        exclude(node.features, spare, self.count - j, 1, leaving, self.z, self.tolerance)
        node.features = spare
        return spare + at(self.count - j, 0)

    cdef void weigh(self, const Branch* node, vec* S) noexcept nogil:
        """The sums of one model in each lane. Short loops keep many models in flight at once."""
        cdef bits cell[VECTORS]
        cdef vec place[VECTORS]
        cdef vec logs[VECTORS]
        cdef Table table = self.table
        cdef const vec* u = node.factor
        cdef const vec* volume = node.volume
        cdef const vec* prior = <const vec*> &self.log_size[node.size, 0]
        cdef vec x, w, lost, gap, zero = splat(0.0), noise = zero, heaviest = zero, closest = zero
        cdef Py_ssize_t v
        for v in range(VECTORS):
            locate(&table, node.rank[v], u[v], &cell[v], &place[v])
        for v in range(VECTORS):
            interpolate_four(
                table.coefficients, &cell[v], &place[v],
                &logs[v], S + SHRINKAGE + v, S + SQUARE + v, S + SPREAD + v,
            )
        for v in range(VECTORS):
            x = logs[v] + prior[v]
            w = where(less(splat(-600.0), x), volume[v] * vexp(vmin(x, splat(600.0))), zero)
            lost = w * S[SHRINKAGE + v]
            S[WEIGHT + v], S[SHRINKAGE + v] = w, lost
            S[SQUARE + v], S[SPREAD + v] = w * S[SQUARE + v], w * S[SPREAD + v]
            noise = noise + (lost + (w - lost) * u[v])
            gap = self.gap[v] - w
            self.gap[v], closest, heaviest = gap, vmin(closest, gap), vmax(heaviest, w)
        self.noise = self.noise + noise
        x = splat(min(self.best.threshold, self.sample.grain))
        if any_lane(less(closest, zero) | ~less(heaviest, x)):
            self.notice(node, <const double*> logs, <const double*> S)

    cdef void notice(self, const Branch* node, const double* logs, const double* w) noexcept nogil:
        cdef const double* volume = <const double*> node.volume
        cdef double* gap = <double*> self.gap
        cdef double grain = min(self.best.threshold, self.sample.grain), size
        cdef Py_ssize_t i
        for i in range(WIDTH):
            if (gap[i] >= 0 and w[i] < grain) or volume[i] == 0:
                continue
            if w[i] >= self.best.threshold:
                size = self.log_size[node.size, i] + self.best.shift
                offer(&self.best, node.mask | i, logs[i] + size + log(volume[i]))
            if w[i] >= self.sample.grain and w[i] > 0:
                keep(&self.sample, node.mask | i, w[i])
                gap[i] = next_gap(&self.sample, &self.worth[i])
            while gap[i] < 0:
                keep(&self.sample, node.mask | i, self.worth[i])
                gap[i] += next_gap(&self.sample, &self.worth[i])

    cdef double most_weight(self, const Branch* node, Py_ssize_t j, double enough) noexcept nogil:
        """Bound a branch's weight, or return early with a part of the bound that is past `enough`.

        No model fits better than the largest, whose residual is the last pivot. The smallest model
        often outweighs all the others, so it is taken at its own residual.
        """
        cdef vec u[VECTORS]
        cdef const vec* F = node.factor
        cdef Py_ssize_t v, r
        cdef double total = self.add_bounds(node, self.count - j, F)
        if total > enough:
            return total
        for v in range(VECTORS):
            u[v] = F[v]
        for r in range(1, self.terms[j].row + 1):
            for v in range(VECTORS):
                u[v] = u[v] + F[at(r, r) + v] * F[at(r, 0) + v] * F[at(r, 0) + v]
        return total + self.add_bounds(node, 0, u)

    cdef inline double add_bounds(
        self, const Branch* node, Py_ssize_t left, const vec* u
    ) noexcept nogil:
        cdef bits cell[VECTORS]
        cdef const uint64_t* i = <const uint64_t*> cell
        cdef const double* values = &self.bound[left, node.size, 0]
        cdef vec one = splat(1.0), total = splat(0.0), x
        cdef Py_ssize_t v
        for v in range(VECTORS):
            x = one + splat(self.bound_scale) * (vmin(u[v], one) - splat(self.least))
            cell[v] = shift_right(as_bits(vmax(x, one)) - as_bits(one), 52 - self.bound_bits)
            cell[v] = cell[v] + self.lane_cells[v]
        for v in range(VECTORS):
            x = vpack(values[i[0]], values[i[1]], values[i[2]], values[i[3]])
            total = total + node.volume[v] * x
            i += LANES
        return lane_sum(total)

    cdef void describe(self, tree):
        """Fill in `terms`. What a term needs of the terms in lanes becomes weights by lane."""
        cdef const uint64_t[::1] parents = tree.parents, mates = tree.mates
        cdef const Py_ssize_t[::1] starts = tree.starts
        cdef const double[::1] weight_in = tree.weight_in
        cdef uint64_t required = tree.required, children, earlier, i, lanes
        cdef Py_ssize_t j, k
        cdef Term* term
        for j in range(self.count):
            term, earlier, children = &self.terms[j], (<uint64_t> 1 << j) - 1, 0
            for k in range(j):
                children |= (parents[k] >> j & 1) << k
            lanes = earlier & WIDTH - 1
            term.row, term.width = starts[self.count] - starts[j], starts[j + 1] - starts[j]
            term.parents, term.children = parents[j] & earlier & ~lanes, children & ~lanes
            term.mates, term.required = mates[j] & ~lanes, required >> j & 1
            term.lanes_differ = children & lanes != 0
            for i in range(<uint64_t> WIDTH):
                (<double*> term.weight_in)[i] = weight_in[j] * (parents[j] & lanes & ~i == 0)
                (<double*> term.weight_out)[i] = children & i == 0 and not term.required
                (<double*> term.no_mate)[i] = mates[j] & i == 0

    cdef vec* fill_lanes(self, Py_ssize_t j, Branch* node, vec* spare) noexcept nogil:
        """Include term j in half of the lanes and leave it out of the others."""
        cdef vec leaving[VECTORS]
        cdef const Term* term = &self.terms[j]
        cdef Branch inside = node[0]
        cdef Py_ssize_t v
        cdef bits out
        lanes_without(j, leaving)
        inside.functionals, inside.size = NULL, -1
        self.take_in(j, &inside, spare, term.row, term.width)
        for v in range(VECTORS):
            out = less(splat(0.5), leaving[v])
            spare[v] = where(out, node.volume[v] * term.weight_out[v], spare[v])
            spare[VECTORS + v] = where(out, node.rank[v], spare[VECTORS + v])
        node.volume, node.rank = spare, spare + VECTORS
        spare += 2 * VECTORS
        if node.functionals != NULL:
            self.rewrite(j, node, <vec*> node.functionals, leaving)
        if node.features != NULL:
            self.without_feature(j, node, <vec*> node.features, leaving)
        exclude(
            node.factor, <vec*> node.factor, term.row, term.width, leaving, self.z, self.tolerance
        )
        return spare

    cdef bint start(
        self, Branch* node, Py_ssize_t depth, uint64_t mask, vec* S, vec* spare
    ) noexcept nogil:
        """Go down from the root to a node, and walk its branch."""
        cdef Py_ssize_t j
        cdef const Term* term
        for j in range(depth):
            term = &self.terms[j]
            if j < LANE_TERMS:
                spare = self.fill_lanes(j, node, spare)
            elif mask >> j & 1:
                spare = self.take_in(j, node, spare, term.row, term.width)
            else:
                spare = self.leave_out(j, node, spare, term.row, term.width, self.z)
            if spare == NULL:
                return False
        self.visited, self.depth = 0, depth
        return self.visit(depth, node, S, spare)


def walk(tree, limits, node):
    cdef Walk state = Walk()
    cdef Py_ssize_t i, j, k, p = len(tree.parents), m = len(tree.factor) - 1
    cdef Py_ssize_t q = len(tree.functionals), depth = node.depth
    cdef const double[:, ::1] functionals = tree.functionals
    cdef uint64_t mask = node.mask
    cdef bint found

    state.count, state.functionals, state.volume = p, q, tree.volume
    state.table, state.tolerance = view(tree.table), RANK_TOLERANCE**2
    state.max_size = np.flatnonzero(tree.log_size > -np.inf).max()
    state.describe(tree)
    lane_sizes = np.array([popcount(i) for i in range(WIDTH)])
    log_size = np.r_[tree.log_size - limits.shift, np.full(LANE_TERMS, -np.inf)]
    state.log_size = log_size[np.arange(p + 1)[:, None] + lane_sizes]
    state.budget, state.whole, state.favourite = limits.budget, limits.whole, limits.favourite
    state.pending = np.empty((2 * p + 2, 2), dtype=np.uint64)
    state.pending_bounds = np.full(2 * p + 2, np.inf)
    state.allowance = limits.allowance
    if limits.bound is not None:
        state.bound, state.bound_bits, state.least, state.bound_scale = limits.bound
        for i in range(WIDTH):
            (<uint64_t*> state.lane_cells)[i] = popcount(i) * state.bound.shape[2]

    heap = np.zeros(limits.keep, dtype=ENTRY)
    heap["value"] = limits.bar
    cdef uint64_t[::1] heap_words = heap.view(np.uint64)
    state.best = Best(<Entry*> &heap_words[0], limits.keep, limits.shift, 0)
    set_threshold(&state.best)
    state.sample.wanted, state.sample.grain = limits.sample, limits.grain
    state.sample.random = Random(mask, depth + 1, 0x9E3779B97F4A7C15ULL, 0xBF58476D1CE4E5B9ULL, 0)
    for _ in range(16):  # stir the seed
        random_bits(&state.sample.random)
    for i in range(WIDTH):
        (<double*> state.gap)[i] = next_gap(&state.sample, &state.worth[i])

    # Each depth may hold a factor, a second one, functionals, sums and three weights.
    cdef Py_ssize_t room = m + p + 2 + (3 + 2 * q) * VECTORS
    for j in range(-1, p):
        k = m if j < 0 else state.terms[j].row
        room += at(k + 1, 0) + weight_at(k + 1, q) + sum_at(k + 1, 0) + 3 * VECTORS
        room += at(p - j, 0) if tree.features is not None else 0
    cdef double[::1] memory = np.empty((room + 2) * LANES)
    cdef vec* spare = <vec*> ((<size_t> &memory[0] + 63) & ~(<size_t> 63))
    state.z, state.pooled = spare, spare + m + p + 2
    spare = state.pooled + (1 + 2 * q) * VECTORS
    memset(state.pooled, 0, (3 + 2 * q) * VECTORS * sizeof(vec))
    cdef Branch root = Branch(0, 0, spare + 2 * VECTORS, NULL, spare, spare + VECTORS, NULL)
    for i in range(min(WIDTH, 1 << min(p, LANE_TERMS))):
        (<double*> spare)[i] = 1
    spread(tree.factor, spare + 2 * VECTORS)
    spare += 2 * VECTORS + at(m + 1, 0)
    if tree.features is not None:
        spread(tree.features, spare)
        root.features, spare = spare, spare + at(p + 1, 0)
    if q:
        memset(spare, 0, weight_at(0, q) * sizeof(vec))
        for k in range(m + 1):
            for i in range(q * VECTORS):
                spare[weight_at(k, q) + i] = splat(
                    functionals[i // VECTORS, m - k] * (1 if k else -1)
                )
        root.functionals, spare = spare, spare + weight_at(m + 1, q)
    with nogil:
        found = state.start(&root, depth, mask, spare, spare + sum_at(m + 1, 0))
    if state.sample.failed:
        raise MemoryError

    head = np.array(<double[:4, :WIDTH]> <double*> spare) if found else np.zeros((4, WIDTH))
    pooled = np.asarray(<double[:1 + 2 * q, :WIDTH]> <double*> state.pooled)
    cdef double[::1] inclusion = np.zeros(p), first = np.zeros(p), weights = head[0]
    for j in range(p):
        inclusion[j], first[j] = lane_sum(state.terms[j].inclusion), lane_sum(state.terms[j].first)
        for i in range(WIDTH if j < depth else 0):
            if (mask | i) >> j & 1:
                inclusion[j] += weights[i]
                if mask & state.terms[j].mates == 0:
                    first[j] += weights[i] * (<double*> state.terms[j].no_mate)[i]
    sample = np.empty(state.sample.size, dtype=ENTRY)
    cdef uint64_t[::1] sample_words = sample.view(np.uint64)
    if state.sample.size:
        memcpy(&sample_words[0], state.sample.entries, state.sample.size * sizeof(Entry))
    heap = heap[heap["value"] > limits.bar]
    return Sums(
        mix(head[0], pooled[1::2].T, pooled[2::2].T),
        np.asarray(inclusion),
        np.asarray(first),
        head[3].sum(),
        lane_sum(state.noise),
        (heap["mask"], heap["value"]),
        (sample["mask"], sample["value"]),
        state.skipped,
        int(state.visited) + WIDTH * found,
        [
            Node(state.pending[i, 0], state.pending[i, 1], state.pending_bounds[i])
            for i in range(state.put_off)
        ],
    )
