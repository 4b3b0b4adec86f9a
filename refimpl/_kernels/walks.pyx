# The twin of averaging/sampling/walks.py, for a `GlmScorer` and a prior with no function. A term
# that enters joins the end of the model, so a fit keeps the basis of the terms before the change.
# Log weights are cached under the model's key. Some steps are informed by a score test, which
# the twin lacks: they reach the same posterior, but pass sooner in and out of its narrow peaks.

import numpy as np

from refimpl.averaging.sampling import walks as reference
from refimpl.averaging.sampling.starts import as_rows
from refimpl.averaging.space import unpack
from refimpl.reference.tolerance import RANK_TOLERANCE

from cython cimport final
from libc.math cimport INFINITY, exp, fabs, isnan, log, log1p
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

from refimpl._kernels.glm_fits cimport Fitter
from refimpl._kernels.random cimport Random, bisect, exponential, seeded, uniform, word
from refimpl._kernels.simd cimport LANES, load, store, vexp
from refimpl._kernels.span cimport Span, push

include "reader.pxi"

cdef enum:
    SLOTS = 1 << 16  # of the cache
    FORESEEN = 200  # the most columns whose gains are foreseen, on average over the steps
    LENIENCE = 1  # how far a glimpse may fall short, in log odds


@final
cdef class _Volume:
    """The log determinant of the inner products of some terms' rows."""

    cdef Reader rows
    cdef const Py_ssize_t[::1] starts
    cdef double[:, ::1] Q, R
    cdef double[::1] logs  # of the first so many rows of the span
    cdef Py_ssize_t[::1] held
    cdef Span span

    def __init__(self, rows, starts, Py_ssize_t terms):
        self.rows, self.starts = Reader(rows), starts
        room = min(np.sort(np.diff(starts))[::-1][:terms].sum(), rows.shape[1]) + 1
        self.Q, self.R = np.empty((room, rows.shape[1])), np.empty((room, room))
        self.logs, self.held = np.zeros(room + 1), np.empty(room, dtype=np.intp)
        self.span = Span(rows.shape[1], room, 0, RANK_TOLERANCE**2, &self.Q[0, 0], &self.R[0, 0])

    cdef double of(self, const Py_ssize_t* terms, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i, row, k = 0
        cdef double pivot
        for i in range(size):
            for row in range(self.starts[terms[i]], self.starts[terms[i] + 1]):
                if k == self.span.rank or self.held[k] != row:
                    self.span.rank, self.held[k] = k, row
                    pivot = push(&self.span, self.rows.column(row))
                    if not pivot:
                        return -INFINITY
                    self.logs[k + 1] = self.logs[k] + log(pivot)
                k += 1
        return self.logs[k]


@final
cdef class _Walker:
    cdef object space, scorer
    cdef Fitter fitter
    cdef _Volume volume, features
    cdef Random random
    cdef unsigned char[::1] model
    cdef const unsigned char[::1] required
    cdef Py_ssize_t[::1] members, columns
    cdef Py_ssize_t size, missing, room, max_rank  # `missing` counts the required terms left out
    cdef const Py_ssize_t[::1] starts, by_term
    cdef const Py_ssize_t[:, ::1] parents, terms
    cdef const double[::1] log_size, log_in, log_weights, edges, absent
    cdef const double[:, ::1] log_shares, rates, weighted
    cdef double[::1] gains, appeals
    cdef double informed  # the share of the steps that are `informed_step`
    cdef double penalty, null, glimpse, own_glimpse, own_log
    cdef double[::1] home  # the fitter's `fitted`, for the chain's own model
    cdef double[:, ::1] cached  # a glimpse and a log weight
    cdef unsigned long remembered
    cdef uint64_t key
    cdef uint64_t[::1] keys

    def __init__(self, weights, moves, rates, rng):
        self.space, self.scorer, cache = space, scorer, _ = weights
        cdef Py_ssize_t p = space.terms
        self.random = seeded(rng)
        if not cache:
            cache["table"] = np.zeros(SLOTS, dtype=np.uint64), np.zeros((SLOTS, 2))
        self.keys, self.cached = cache["table"]
        self.model, self.key = np.zeros(p, dtype=np.uint8), word(p)
        self.required, self.missing = space.required.view(np.uint8), space.required.sum()
        self.members, self.columns = np.empty((2, len(scorer.owners) + 1), dtype=np.intp)
        self.starts = np.searchsorted(scorer.owners, np.arange(p + 1))
        self.parents = as_rows(space.parents) if len(space.edges) else np.zeros((p, 0), np.intp)
        self.log_size, self.log_in = space.log_size, space.log_in
        if space.volume:
            self.log_shares = space.volume.log_shares
            with np.errstate(divide="ignore"):
                self.log_weights = np.log(space.volume.weights)
        self.penalty, self.null, self.max_rank = scorer.penalty, scorer.null, scorer.max_rank
        self.terms, self.by_term, self.edges = moves.terms, moves.by_term, moves.edges
        self.rates, self.weighted = rates.by_term, rates.weighted
        self.absent = rates.weighted[0, :p].cumsum()
        self.gains, self.appeals = np.empty(len(scorer.owners)), np.zeros(p + LANES)
        self.informed = min(0.25, FORESEEN / max(len(scorer.owners), 1.0))
        self.make_room(0)
        self.home = np.array(self.fitter.fitted)

    cdef int make_room(self, Py_ssize_t columns) except -1:
        space, scorer, self.room = self.space, self.scorer, 2 * columns + 32
        self.room = min(self.room, len(scorer.owners))
        self.fitter = Fitter(scorer.fitted, self.room, scorer.table(self.room), scorer.tolerance)
        if space.volume:
            self.volume = _Volume(space.geometry.columns, space.geometry.starts, self.room)
        if space.features is not None:
            self.features = _Volume(space.features, np.arange(space.terms + 1), self.room)
        return 0

    cdef void flip(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t* place = &self.members[0]
        self.model[j] ^= 1
        self.key ^= word(j)
        self.missing += self.required[j] * (1 - 2 * self.model[j])
        if self.model[j]:
            place[self.size] = j
            self.size += 1
            return
        while place[0] != j:
            place += 1
        self.size -= 1
        memmove(place, place + 1, (&self.members[self.size] - place) * sizeof(Py_ssize_t))

    cdef void apply(self, Py_ssize_t move) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.terms.shape[1]):
            if self.terms[move, i] < 0:
                return
            self.flip(self.terms[move, i])

    cdef double log_prior(self) noexcept nogil:
        cdef Py_ssize_t i, j, k, size = self.size
        cdef double first, hedge, total = -INFINITY if self.missing else self.log_size[size]
        for i in range(size):
            j = self.members[i]
            total += self.log_in[j]
            for k in range(self.parents.shape[1]):
                if self.parents[j, k] >= 0 and not self.model[self.parents[j, k]]:
                    return -INFINITY
        if self.features is not None and total > -INFINITY:
            total += self.features.of(&self.members[0], size)
        if self.volume is None or total == -INFINITY:
            return total
        first, hedge = self.volume.of(&self.members[0], size), self.log_shares[1, size]
        if first == -INFINITY:
            return first
        first += self.log_shares[0, size]
        for i in range(size):
            first += self.log_weights[self.members[i]]
        if first == -INFINITY:
            return total + hedge
        return total + max(first, hedge) + log1p(exp(-fabs(first - hedge)))

    cdef Py_ssize_t prepare(self) except -1 nogil:
        """List and count the columns of `model`, and have the fitter start from the chain's own."""
        cdef Py_ssize_t i, column, count = 0
        for i in range(self.size):
            for column in range(self.starts[self.members[i]], self.starts[self.members[i] + 1]):
                self.columns[count] = column
                count += 1
        if count > self.room:
            with gil:
                self.make_room(count)
        memcpy(&self.fitter.fitted[0], &self.home[0], self.home.shape[0] * sizeof(double))
        self.fitter.remembered = self.remembered
        return count

    cdef double weigh(self, double floor) except? -1 nogil:
        """The log weight of `model`. `floor` and `glimpse` are as for the fitter."""
        cdef Py_ssize_t slot = self.key % SLOTS
        cdef double* known = &self.cached[slot, 0]
        if self.keys[slot] == self.key and (known[0] < floor or not isnan(known[1])):
            self.glimpse = known[0]
            return known[1]
        cdef Py_ssize_t count = self.prepare()
        cdef double prior = self.log_prior() - self.null, found
        known[0] = known[1] = -INFINITY
        if prior > -INFINITY:
            found = self.fitter.log_marginal(&self.columns[0], count, floor - prior, NULL)
            if self.fitter.span.rank <= self.max_rank and self.fitter.glimpse > -INFINITY:
                prior -= self.penalty * self.fitter.span.rank
                known[0], known[1] = prior + self.fitter.glimpse, prior + found
        self.keys[slot], self.glimpse = self.key, known[0]
        return known[1]

    cdef void settle(self, double log_weight) noexcept nogil:
        """Make `model` the chain's own, and the last fit the start of those to come."""
        self.own_log, self.own_glimpse = log_weight, self.glimpse
        self.remembered = self.fitter.remembered
        memcpy(&self.home[0], &self.fitter.fitted[0], self.home.shape[0] * sizeof(double))

    cdef double chance(self, Py_ssize_t move) noexcept nogil:
        """Of proposing a move from `model`, but for the move's weight."""
        cdef Py_ssize_t i, j
        cdef double own = 0, total = self.absent[self.absent.shape[0] - 1]
        for i in range(self.size):
            total += self.weighted[1, self.members[i]] - self.weighted[0, self.members[i]]
        for i in range(self.terms.shape[1]):
            j = self.terms[move, i]
            own += self.rates[self.model[j], j] if j >= 0 else 0
        return own / total

    cdef Py_ssize_t pick(self) noexcept nogil:
        """A term, by its weighted rate. A birth that falls on a member is drawn again."""
        cdef Py_ssize_t i, j
        cdef double left, total = self.absent[self.absent.shape[0] - 1]
        for i in range(self.size):
            total += self.weighted[1, self.members[i]]
        while True:
            left = total * uniform(&self.random)
            for i in range(self.size):
                left -= self.weighted[1, self.members[i]]
                if left < 0:
                    return self.members[i]
            j = bisect(self.absent, left)
            if not self.model[j]:
                return j

    cdef double survey(self) except? -1 nogil:
        """Leave in `appeals` the running sum of each birth's foreseen odds. Return the total."""
        cdef Py_ssize_t j, column, count = self.prepare(), p = self.model.shape[0]
        cdef double gain, total = 0
        self.fitter.foresee(&self.columns[0], count, &self.gains[0])
        for j in range(p):
            gain = self.log_in[j]
            for column in range(self.starts[j], self.starts[j + 1]):
                gain += self.gains[column]
            self.appeals[j] = min(max(gain, -200.0), 200.0)
        for j in range(0, p, 4):
            store(&self.appeals[j], vexp(load(&self.appeals[j])))
        for j in range(p + LANES):
            total += self.appeals[j] if j < p and not self.model[j] else 0
            self.appeals[j] = total
        return total

    cdef inline double share(self, Py_ssize_t j, double total) noexcept nogil:
        return (self.appeals[j] - (self.appeals[j - 1] if j else 0)) / total

    cdef int informed_step(self) except -1 nogil:
        """The birth of a term that is drawn by its foreseen odds, or the death of any member."""
        cdef Py_ssize_t j
        cdef double total, proposed, bar = -exponential(&self.random)
        if uniform(&self.random) < 0.5:
            total = self.survey()
            j = bisect(self.appeals, total * uniform(&self.random))
            if j >= self.model.shape[0]:  # every term is in
                return 0
            bar += log(self.share(j, total) * (self.size + 1))
            self.flip(j)
            proposed = self.weigh(-INFINITY)
        elif self.size:
            j = self.members[<Py_ssize_t> (self.size * uniform(&self.random))]
            bar -= log(self.size)
            self.flip(j)
            proposed = self.weigh(-INFINITY)
            if proposed - self.own_log > bar:  # else it fails whatever its chance of returning
                total = self.survey()
                bar -= log(self.share(j, total))
        else:
            return 0
        if proposed - self.own_log > bar:
            self.settle(proposed)
        else:
            self.flip(j)
        return 0

    cdef int step(self) except -1 nogil:
        if uniform(&self.random) < self.informed:
            return self.informed_step()
        cdef Py_ssize_t move = self.pick()
        move = self.by_term[bisect(self.edges, move + uniform(&self.random))]
        cdef double forward = self.chance(move)
        self.apply(move)
        # Delayed acceptance: a move that is hopeless at a glimpse is refused unfinished. The move
        # back meets the same test, so this one is held back by as much as that would be.
        cdef double bar = -exponential(&self.random), lean = log(self.chance(move) / forward)
        cdef double proposed = self.weigh(self.own_glimpse - lean + bar - LENIENCE)
        cdef double first = self.glimpse - self.own_glimpse + lean
        cdef double second = proposed - self.own_log + lean + min(0, LENIENCE - first)
        if first + LENIENCE > bar and second > bar:
            self.settle(proposed)
        else:
            self.apply(move)
        return 0

    cdef double look(self, Py_ssize_t move, bint paired) except? -1 nogil:
        cdef Py_ssize_t i, first = self.terms[move, 0]
        cdef bint together = True
        for i in range(self.terms.shape[1]):
            if self.terms[move, i] >= 0 and self.model[self.terms[move, i]] != self.model[first]:
                together = False
        if together == paired:
            return -INFINITY
        self.apply(move)
        cdef double found = self.weigh(-INFINITY)
        found = -INFINITY if isnan(found) else found
        self.apply(move)
        return found


def walk(weights, moves, rates, models, Py_ssize_t stops, Py_ssize_t stride, looks, rng):
    cdef _Walker walker = _Walker(weights, moves, rates, rng)
    cdef Py_ssize_t chain, stop, sample, _step, i, j, p = weights.space.terms
    done = reference.empty_walk(p, models, stops, looks)
    cdef const unsigned char[:, ::1] starts = unpack(models, p).view(np.uint8)
    cdef const unsigned char[::1] paired = moves.paired.view(np.uint8)
    cdef const Py_ssize_t[::1] looked = looks
    cdef double[::1] visits = done.visits
    cdef unsigned char[:, :, :, ::1] kept = done.models
    cdef double[:, ::1] logs = done.logs
    cdef double[:, :, ::1] near = done.near
    with nogil:
        for chain in range(starts.shape[0]):
            for j in range(p):
                if walker.model[j] != starts[chain, j]:
                    walker.flip(j)
            walker.settle(walker.weigh(-INFINITY))
            for stop in range(stops):
                for sample in range(kept.shape[2]):
                    for _step in range(stride):
                        walker.step()
                        for i in range(walker.size):
                            visits[walker.members[i]] += 1
                    for i in range(walker.size):
                        j = walker.members[i]
                        kept[stop, chain, sample, j >> 3] |= 1 << (j & 7)
                logs[stop, chain] = walker.own_log
                for i in range(looked.shape[0]):
                    near[stop, chain, i] = walker.look(looked[i], paired[looked[i]])
    return done
