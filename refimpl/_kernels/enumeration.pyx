"""Twin of reference/enumeration.py.

The twin fits each model on its own. This walks the tree on the factor, as `minors.subsets` does,
so that a model costs the same whatever the number of terms. A node's masks sit in vector lanes and
share one depth-first walk over the terms that are left. On the way back up, each node turns its
children's sums into its own (moments.pxd). Branches that a bound shows to be light are skipped
(branch.pxd), and the leaves (leaves.pxi) keep only a few models by name.
"""

import numpy as np

from refimpl.reference.enumeration import Node, Sums
from refimpl.reference.moments import mix
from refimpl.reference.tolerance import RANK_TOLERANCE

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from refimpl._kernels.branch cimport Bound, Branch, Term, most_weight, smallest_residual
from refimpl._kernels.factor cimport VECTORS, WIDTH, at, exclude, popcount, spread
from refimpl._kernels.moments cimport (
    SHRINKAGE, SPREAD, SQUARE, WEIGHT, add_slope, collect, is_tame, substitute, sum_at, weight_at,
)
from refimpl._kernels.simd cimport LANES, any_lane, bits, lane_sum, less, splat, vec, vmax, where

include "leaves.pxi"

cdef enum:
    UNROLLED = 4  # nodes with at most this many rows, 15 of every 16, get code of their own


cdef enum Found:  # what a branch's sums hold
    NOTHING = 0
    NO_SLOPES = 1  # only their head; the rest is zero, or is not wanted
    SLOPES = 2


@cython.final
cdef class Walk:
    cdef Term terms[65]
    cdef Py_ssize_t count, max_size, functionals, depth, whole, put_off
    cdef Py_ssize_t above_pairs  # the last term but one, if the last suits `weigh_two`
    cdef uint64_t favourite
    cdef double tolerance, budget, visited, skipped
    cdef Leaves leaves
    cdef const double[::1] allowance
    cdef Bound bound
    cdef vec* z
    cdef vec* pooled
    cdef uint64_t[:, ::1] pending
    cdef double[::1] pending_bounds

    def __init__(self, tree, limits, node):
        cdef const double[:, :, ::1] values
        cdef Py_ssize_t i, p = len(tree.parents)
        self.count, self.functionals, self.depth = p, len(tree.functionals), node.depth
        cdef const uint64_t[::1] masks = np.resize(node.masks, WIDTH)
        sizes = np.array([popcount(masks[i]) for i in range(WIDTH)])
        self.leaves = Leaves(tree, limits, masks, sizes, node.depth)
        self.max_size = np.flatnonzero(tree.log_size > -np.inf).max() - sizes.min()
        self.tolerance = RANK_TOLERANCE**2
        self.describe(tree)
        self.budget, self.whole, self.favourite = limits.budget, limits.whole, limits.favourite
        self.pending = np.empty((2 * p + 2, 2), dtype=np.uint64)
        self.pending_bounds, self.allowance = np.full(2 * p + 2, np.inf), limits.allowance
        if limits.bound is not None:
            values, self.bound.bits, self.bound.least, self.bound.scale = limits.bound
            self.bound.values = &values[0, 0, 0]
            self.bound.sizes, self.bound.cells = values.shape[1], values.shape[2]
            for i in range(WIDTH):
                (<uint64_t*> self.bound.lane_cells)[i] = popcount(masks[i]) * self.bound.cells

    cdef Found visit(self, Py_ssize_t j, const Branch* node, vec* S, vec* spare) noexcept nogil:
        """Write the sums of the branch that decides terms j and up to S."""
        cdef Py_ssize_t left = self.count - j, r = self.terms[j].row
        cdef double allowance = self.allowance[left], larger = INFINITY, own
        cdef Branch other = node[0]
        cdef Found found
        if node.size == self.max_size:
            larger = 0
        elif allowance > 0:  # no model fits better than the largest, whose residual is at hand
            larger = most_weight(&self.bound, node, left, node.factor)
        if larger <= allowance:
            smallest_residual(node.factor, r, spare)
            own = most_weight(&self.bound, node, 0, spare) if allowance > 0 else INFINITY
            if larger + own <= allowance:
                self.skipped += larger + own
                return NOTHING
            if self.terms[j].all_may_leave:  # only the smallest model can matter
                other.factor = spare
                self.leaves.weigh_one(&other, S)
                self.skipped, self.visited = self.skipped + larger, self.visited + WIDTH
                if node.functionals != NULL:
                    collect(S, 0, node.functionals, self.functionals, self.pooled)
                return NO_SLOPES
        if left > self.whole and self.visited > self.budget and j > self.depth:
            self.pending[self.put_off, 0], self.pending[self.put_off, 1] = j, node.mask
            self.pending_bounds[self.put_off] = larger
            self.put_off += 1
            return NOTHING
        if node.functionals != NULL and is_tame(
            node.factor, r, node.volume, self.leaves.table.freedom, self.z
        ):
            other.functionals, other.slopes = NULL, True
        found = self.split(j, &other, S, spare)
        if found and other.functionals != node.functionals:
            collect(S, r if found == SLOPES else 0, node.functionals, self.functionals, self.pooled)
            return NO_SLOPES
        return found

    cdef Found split(self, Py_ssize_t j, const Branch* node, vec* S, vec* spare) noexcept nogil:
        cdef vec z[UNROLLED + 1]
        cdef Py_ssize_t r = self.terms[j].row, width = self.terms[j].width
        if r == 0:
            self.leaves.weigh_one(node, S)
            return NO_SLOPES
        if r > UNROLLED or r == 1 or width > 1:
            return self.fork(j, node, S, spare, r, width, self.z)
        if r == 2:
            return self.fork(j, node, S, spare, 2, 1, z)
        if r == 3:
            return self.fork(j, node, S, spare, 3, 1, z)
        return self.fork(j, node, S, spare, 4, 1, z)

    cdef inline Found fork(
        self, Py_ssize_t j, const Branch* node, vec* S, vec* spare,
        Py_ssize_t r, Py_ssize_t width, vec* z,
    ) noexcept nogil:
        """Walk both children of a node whose term has `width` columns, from row r down."""
        cdef Term* term = &self.terms[j]
        cdef Py_ssize_t i, v, _side, shared = sum_at(r - width + 1, 0)
        cdef vec* without = spare
        cdef vec total = splat(0.0), alone = splat(0.0)
        cdef Branch child
        cdef Found inside = NOTHING, outside = NOTHING
        cdef bint including = self.favourite >> j & 1
        cdef bint slopes = node.slopes
        spare += shared
        for _side in range(2):
            child = node[0]
            if including:
                inside = self.descend(j, &child, S, self.take_in(j, &child, spare, r, width))
            else:
                outside = self.descend(
                    j, &child, without, self.leave_out(j, &child, spare, r, width, z)
                )
            including = not including
        if not inside:
            if outside:
                memcpy(S, without, (shared if outside == SLOPES else sum_at(1, 0)) * sizeof(vec))
            if outside == SLOPES:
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
            if inside == NO_SLOPES:
                memset(S + sum_at(1, 0), 0, (shared - sum_at(1, 0)) * sizeof(vec))
            for i in range(r - width + 1, r + 1):
                for v in range(VECTORS):
                    add_slope(S + v, node.factor + at(i, 0) + v, i, z)
        if outside:
            for i in range(sum_at(1, 0)):
                S[i] = S[i] + without[i]
        if outside == SLOPES:
            for i in range(sum_at(1, 0), shared):
                S[i] = S[i] + without[i]
        return SLOPES if slopes else NO_SLOPES

    cdef inline Found descend(
        self, Py_ssize_t j, const Branch* child, vec* S, vec* spare
    ) noexcept nogil:
        cdef Term* term = &self.terms[j + 1]
        if spare == NULL:
            return NOTHING
        if j != self.above_pairs or child.functionals != NULL or term.parents & ~child.mask:
            return self.visit(j + 1, child, S, spare)
        self.leaves.weigh_two(child, S, term, <uint64_t> 1 << j + 1)
        self.visited += WIDTH
        return SLOPES if child.slopes else NO_SLOPES

    cdef inline vec* take_in(
        self, Py_ssize_t j, Branch* node, vec* spare, Py_ssize_t r, Py_ssize_t width
    ) noexcept nogil:
        """Turn a node into its child with term j. Return the memory left, or NULL if ruled out."""
        cdef const Term* term = &self.terms[j]
        cdef Py_ssize_t i, v
        cdef const vec* F = node.factor
        cdef vec volume, rank, pivot, zero = splat(0.0), most = zero
        cdef vec max_rank = splat(self.leaves.table.max_rank)
        cdef bint by_volume = self.leaves.volume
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

    cdef void describe(self, tree):
        """Fill in `terms`. What a term needs of the terms in lanes becomes weights by lane."""
        cdef const uint64_t[::1] parents = tree.parents, mates = tree.mates
        cdef const Py_ssize_t[::1] starts = tree.starts
        cdef const double[::1] weight_in = tree.weight_in
        cdef uint64_t required = tree.required, children, earlier, lanes = 0, mask
        cdef Py_ssize_t i, j, k
        cdef Term* term
        for j in range(self.count):
            term, earlier, children = &self.terms[j], (<uint64_t> 1 << j) - 1, 0
            for k in range(j):
                children |= (parents[k] >> j & 1) << k
            lanes = earlier if j <= self.depth else lanes
            term.row, term.width = starts[self.count] - starts[j], starts[j + 1] - starts[j]
            term.parents, term.children = parents[j] & earlier & ~lanes, children & ~lanes
            term.mates, term.required = mates[j] & ~lanes, required >> j & 1
            term.lanes_differ = children & lanes != 0
            for i in range(WIDTH):
                mask = self.leaves.masks[i]
                (<double*> term.weight_in)[i] = weight_in[j] * (parents[j] & lanes & ~mask == 0)
                (<double*> term.weight_out)[i] = children & mask == 0 and not term.required
                (<double*> term.no_mate)[i] = mates[j] & mask == 0
            plain = term.width == 1 and tree.features is None and not (children or term.required)
            self.above_pairs = j - 1 if plain else -1
        self.terms[self.count].all_may_leave = True
        for j in range(self.count - 1, -1, -1):
            term = &self.terms[j]
            plain = not (term.required or term.children or term.lanes_differ)
            term.all_may_leave = plain and self.terms[j + 1].all_may_leave

    cdef vec* fill_lanes(self, Py_ssize_t j, Branch* node, vec* spare) noexcept nogil:
        """Include term j in the lanes whose masks have it, and leave it out of the others."""
        cdef vec leaving[VECTORS]
        cdef const Term* term = &self.terms[j]
        cdef Branch inside = node[0]
        cdef vec* F = <vec*> node.factor
        cdef Py_ssize_t i, v, leavers = 0
        cdef bits out
        for i in range(WIDTH):
            (<double*> leaving)[i] = ~self.leaves.masks[i] >> j & 1
            leavers += ~self.leaves.masks[i] >> j & 1
        inside.functionals, inside.size = NULL, -2**30
        self.take_in(j, &inside, spare, term.row, term.width)
        for v in range(VECTORS):
            out = less(splat(0.5), leaving[v])
            spare[v] = where(out, node.volume[v] * term.weight_out[v], spare[v])
            spare[VECTORS + v] = where(out, node.rank[v], spare[VECTORS + v])
        node.volume, node.rank = spare, spare + VECTORS
        spare += 2 * VECTORS
        if node.functionals != NULL and leavers < WIDTH:
            self.rewrite(j, node, <vec*> node.functionals, leaving)
        if node.features != NULL and leavers:
            self.without_feature(j, node, <vec*> node.features, leaving)
        if leavers:
            exclude(F, F, term.row, term.width, leaving, self.z, self.tolerance)
        return spare

    cdef bint start(self, Branch* node, vec* S, vec* spare) noexcept nogil:
        """Go down from the root to the walk's first node, and walk its branch."""
        cdef Py_ssize_t j
        for j in range(self.depth):
            spare = self.fill_lanes(j, node, spare)
        return self.max_size >= 0 and self.visit(self.depth, node, S, spare) != NOTHING


def walk(tree, limits, node):
    cdef Walk state = Walk(tree, limits, node)
    cdef Py_ssize_t i, j, k, p = state.count, q = state.functionals, m = len(tree.factor) - 1
    cdef const double[:, ::1] functionals = tree.functionals
    cdef const uint64_t[::1] masks = state.leaves.masks
    cdef bint found

    # Each depth may hold a factor, a second one, functionals, sums and four single entries.
    cdef Py_ssize_t room = m + p + 2 + (3 + 2 * q) * VECTORS
    for j in range(-1, p):
        k = m if j < 0 else state.terms[j].row
        room += at(k + 1, 0) + weight_at(k + 1, q) + sum_at(k + 1, 0) + 4 * VECTORS
        room += at(p - j, 0) if tree.features is not None else 0
    cdef double[::1] memory = np.empty((room + 2) * LANES)
    cdef vec* spare = <vec*> ((<size_t> &memory[0] + 63) & ~(<size_t> 63))
    state.z, state.pooled = spare, spare + m + p + 2
    spare = state.pooled + (1 + 2 * q) * VECTORS
    memset(state.pooled, 0, (3 + 2 * q) * VECTORS * sizeof(vec))
    cdef Branch root = Branch(0, 0, spare + 2 * VECTORS, NULL, spare, spare + VECTORS, NULL, False)
    for i in range(len(node.masks)):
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
        found = state.start(&root, spare, spare + sum_at(m + 1, 0))

    head = np.array(<double[:4, :WIDTH]> <double*> spare) if found else np.zeros((4, WIDTH))
    pooled = np.asarray(<double[:1 + 2 * q, :WIDTH]> <double*> state.pooled)
    cdef double[::1] inclusion = np.zeros(p), first = np.zeros(p), weights = head[0]
    for j in range(p):
        inclusion[j], first[j] = lane_sum(state.terms[j].inclusion), lane_sum(state.terms[j].first)
        for i in range(WIDTH if j < state.depth else 0):
            if masks[i] >> j & 1:
                inclusion[j] += weights[i]
                first[j] += weights[i] * (<double*> state.terms[j].no_mate)[i]
    pending, bounds = np.asarray(state.pending)[: state.put_off], np.asarray(state.pending_bounds)
    return Sums(
        mix(head[0], pooled[1::2].T, pooled[2::2].T),
        np.asarray(inclusion),
        np.asarray(first),
        head[3].sum(),
        lane_sum(state.leaves.noise),
        *state.leaves.notable(limits.bar),
        state.skipped,
        int(state.visited) + WIDTH * found,
        [
            Node(depth, node.masks | np.uint64(mask), bound)
            for (depth, mask), bound in zip(pending.tolist(), bounds.tolist())
        ],
    )
