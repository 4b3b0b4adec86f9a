"""The single-linkage tree of the terms, and its weights, in memory linear in their number.

The twin sorts every pair. Here the inner products come a band of rows at a time, and each row is
taken into the tree and forgotten. A pair changes the tree only if it is closer than the height at
which the tree already joins it. Few are, so among many columns a bound from rounded ones rules out
the rest. Merges of equal height may come in another order, which changes neither the clusters nor
the weights.
"""

import numpy as np

from refimpl.core.compact import gram_of
from refimpl.reference.tolerance import RANK_TOLERANCE

from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY
from libc.string cimport memcpy

from refimpl._kernels.dense cimport add_multiple, dot
from refimpl._kernels.simd cimport (
    LANES, any_lane, lane, lane_max, less, load, splat, vec, vmax, vmin, where
)

include "reader.pxi"
include "bands.pxi"

cdef Py_ssize_t BAND = 256
cdef Py_ssize_t MANY = 2048  # columns, up to which all the products are taken in double precision
cdef double CLOSE = 1e-3  # below this, 1 - rho has lost three digits and is taken from the residual
cdef double MARGIN = 1e-4  # more than single precision can add to 1 - rho
cdef double DOUBTFUL = 0.03  # the share of pairs that bounds may leave open, and still save time
cdef double ZERO = RANK_TOLERANCE**2


def single_linkage(columns, starts, gram=None):
    cdef _Linkage tree = _Linkage(columns, starts)
    cdef Py_ssize_t p = len(starts) - 1, count = len(columns)
    if gram is None and count > MANY:
        _link_in_bands(tree)
    elif p:
        _link[double](tree, gram_of(columns) if gram is None else gram, 0, p, False)
    tree.survey(p - 1)
    order = np.argsort(tree.height, kind="stable")[:p - 1]
    return np.column_stack([order, np.take(tree.pointer, order)]), np.take(tree.height, order)


cdef _link_in_bands(_Linkage tree):
    cdef Reader U = tree.columns
    cdef const Py_ssize_t[::1] start = tree.start
    cdef Py_ssize_t p = start.shape[0] - 1, first = 0, last
    cdef bint screened = HAS_BYTES and p == U.count and LANES <= U.length <= LONGEST
    cdef Rounded rounded = Rounded(U) if screened else None
    out = np.empty((BAND + np.diff(start).max(), U.count + PANEL), np.float32)
    cdef float[:, ::1] products = out
    while first < p:
        last = first + 1
        while last < p and start[last] - start[first] < BAND:
            last += 1
        if screened:
            with nogil:
                rounded.bound(first, last, products)
        else:
            multiply_floats(U, start[first], start[last], out)
        _link[float](tree, products, first, last, screened)
        screened &= tree.measured < DOUBTFUL * last * p / 2
        first = last


cdef _link(_Linkage tree, const floating[:, ::1] products, Py_ssize_t first, Py_ssize_t last,
           bint screened):
    """Add the terms from `first` to `last`, given their columns' products or bounds on them."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(first, last):
            _distances(&products[tree.start[i] - tree.start[first], 0], products.shape[1],
                       &tree.start[0], &tree.scale[0], i, &tree.row[0])
            tree.add(i, screened)
    PyErr_CheckSignals()


cdef void _distances(const floating* products, Py_ssize_t stride, const Py_ssize_t* start,
                     const double* scale, Py_ssize_t i, double* row) noexcept nogil:
    """row[j] = 1 - rho between term i and each j before it."""
    cdef Py_ssize_t a, c, j
    cdef double total
    if start[i + 1] == i + 1:  # plain columns so far
        for j in range(i):
            row[j] = 1 - products[j] * products[j]
        return
    for c in range(start[i]):
        row[c] = products[c] * products[c]
    for a in range(1, start[i + 1] - start[i]):
        for c in range(start[i]):
            row[c] += products[a * stride + c] * products[a * stride + c]
    for j in range(i):  # in place, as start[j] >= j
        total = row[start[j]]
        for c in range(start[j] + 1, start[j + 1]):
            total += row[c]
        row[j] = 1 - total * scale[i] * scale[j]


@cython.final
cdef class _Linkage:
    """Each term points to a later one. Two terms join at the greatest height on the path between.

    After a `survey` these are Sibson's pointers: at height[j], j stops being the last of its
    cluster, and pointer[j] is.
    """

    cdef Reader columns
    cdef const Py_ssize_t[::1] start
    cdef const double[::1] scale
    cdef Py_ssize_t[::1] pointer
    cdef double[::1] height, row, own, work
    cdef double[::1] far  # no less than the height at which each term joins one of them, the hub
    cdef Py_ssize_t steps  # along paths since the last survey
    cdef Py_ssize_t measured  # pairs whose distance was worked out from their columns

    def __init__(self, columns, starts):
        self.columns, self.start = Reader(columns), np.ascontiguousarray(starts, dtype=np.intp)
        self.scale, self.pointer = np.diff(starts) ** -0.5, np.arange(1, len(starts))
        self.height, self.far = np.full(len(starts) - 1, INFINITY), np.zeros(len(starts) + LANES)
        self.row = np.zeros(len(columns) + LANES)
        self.own, self.work = np.empty((2, self.columns.length))

    cdef void add(self, Py_ssize_t i, bint screened) noexcept nogil:
        """Take in term i. `row` has its distances to those before it, or bounds from below."""
        cdef Py_ssize_t j, block
        cdef double least, joined, tie = INFINITY  # where i joins the hub
        cdef vec near
        if screened:
            memcpy(&self.own[0], self.columns.column(i), self.columns.length * sizeof(double))
        for block in range((i + LANES - 1) // LANES - 1, -1, -1):  # neighbours first
            near = load(&self.row[LANES * block])
            near = where(less(near, splat(CLOSE)), vmax(near - splat(MARGIN), splat(0)), near)
            if not any_lane(less(near, vmax(load(&self.far[LANES * block]), splat(tie)))):
                continue
            for j in range(min(LANES * block + LANES, i) - 1, LANES * block - 1, -1):
                least = lane(near, j % LANES)
                if least >= max(self.far[j], tie) or least >= (joined := self.joins(j, i)):
                    continue
                if (least := self.distance(i, j, screened)) < joined:
                    self.join(j, i, least)
                    tie = min(tie, max(self.far[j], least))
            if self.steps > i // 8 + 64 and tie < INFINITY:
                self.survey(i)
                tie = 0
        self.far[i] = tie if i else 0

    cdef double joins(self, Py_ssize_t j, Py_ssize_t last) noexcept nogil:
        cdef double most = 0
        while j != last:
            most, j = max(most, self.height[j]), self.pointer[j]
            self.steps += 1
        return most

    cdef void join(self, Py_ssize_t j, Py_ssize_t last, double height) noexcept nogil:
        """A link that is displaced moves up the path, until the highest of the cycle drops out."""
        cdef Py_ssize_t above
        while j != last:
            above = self.pointer[j]
            if height < self.height[j]:
                self.pointer[j], self.height[j], height = last, height, self.height[j]
            j = above

    cdef void survey(self, Py_ssize_t last) noexcept nogil:
        """Shorten the paths, and make the last term the hub."""
        cdef Py_ssize_t j, above
        self.far[max(last, 0)], self.steps = 0, 0
        for j in range(last - 1, -1, -1):
            above = self.pointer[j]
            while above != last and self.height[above] <= self.height[j]:
                above = self.pointer[above]
            self.pointer[j], self.far[j] = above, max(self.height[j], self.far[above])

    cdef double distance(self, Py_ssize_t i, Py_ssize_t j, bint screened) noexcept nogil:
        cdef Py_ssize_t width = self.start[i + 1] - self.start[i], n = self.columns.length
        cdef double distance = self.row[j]
        if screened:
            distance = 1 - dot(&self.own[0], self.columns.column(j), n) ** 2
            self.measured += 1
        if distance < CLOSE and self.start[j + 1] - self.start[j] == width:
            return _residual(self.columns, self.start[i], self.start[j], width, &self.work[0])
        return distance


cdef double _residual(Reader U, Py_ssize_t i, Py_ssize_t j, Py_ssize_t width,
                      double* work) noexcept nogil:
    """The mean squared residual of columns from i on those from j; zero at the rank tolerance."""
    cdef Py_ssize_t a, b, n = U.length
    cdef const double* v
    cdef double total = 0
    for a in range(width):
        memcpy(work, U.column(i + a), n * sizeof(double))
        for b in range(width):
            v = U.column(j + b)
            add_multiple(work, -dot(work, v, n), v, n)
        total += dot(work, work, n) / width
    return total if total > ZERO else 0


def tree_weights(const Py_ssize_t[:, ::1] pairs, const double[::1] heights):
    """Sharing in proportion keeps the ratios inside a cluster, so one total for each is enough.

    Totals go up the tree and shares come down it; the twin rescales every leaf at every merge.
    """
    cdef Py_ssize_t p = pairs.shape[0] + 1, root = 2 * p - 2, m, side, node
    cdef Py_ssize_t[::1] parent = np.arange(root + 1), top = np.arange(root + 1)
    cdef double[::1] height = np.concatenate([np.zeros(p), heights])
    cdef double[::1] held = np.zeros(root + 1), share = np.empty(root + 1)
    cdef double[::1] leaves = np.concatenate([np.ones(p), np.zeros(p - 1)])
    with nogil:
        for m in range(p, root + 1):
            for side in range(2):
                node = pairs[m - p, side]
                while top[node] != node:
                    top[node] = top[top[node]]
                    node = top[node]
                parent[node] = top[node] = m
                share[node] = held[node] + (height[m] - height[node])
                held[m] += share[node]
                leaves[m] += leaves[node]
        share[root] = held[root] + 1 - height[root]
        for node in range(root - 1, -1, -1):
            m = parent[node]
            share[node] = share[m] * (
                share[node] / held[m] if held[m] > 0 else leaves[node] / leaves[m])
    return np.asarray(share)[:p]
