"""Twin of birth_death_python.py.

The twin refits every neighbouring model at every step. This updates one fit (neighbours.pxi), reads
all the neighbours off it, and turns them into rates four at a time.
"""

import numpy as np

from refimpl._kernels.birth_death_python import PICKS, Stretches
from refimpl.reference.tolerance import RANK_TOLERANCE

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, exp
from libc.stdint cimport uint16_t, uint32_t, uint64_t

from refimpl._kernels.simd cimport bits, lane_max, lane_sum, vexp, vmax, vmin, where
from refimpl._kernels.table cimport Table, interpolate, locate, view

include "darts.pxi"
include "reader.pxi"
include "gram.pxi"
include "neighbours.pxi"


cdef struct Generator:  # NumPy's bitgen_t, which gives the twin's random numbers
    void* state
    uint64_t (*next_uint64)(void*) noexcept nogil
    uint32_t (*next_uint32)(void*) noexcept nogil
    double (*next_double)(void*) noexcept nogil


cdef struct Sized:  # the prior at one size is exp(log) * (hedge + first * the change in volume)
    double log, hedge, first


@cython.final
cdef class Process:
    cdef Neighbours fit, features
    cdef Table table
    cdef Known known
    cdef Generator* rng
    cdef bint by_volume, has_features
    cdef const double[::1] log_first, log_hedge
    cdef const unsigned char[::1] supported
    cdef const Py_ssize_t[:, ::1] joint
    cdef const Py_ssize_t[::1] kin, kin_starts  # each term's parents, and then its children
    cdef const Py_ssize_t[::1] lengths, inner_edges  # of each joint move
    cdef double highest_rank, least_residual, log_weights
    # These are by term, live or not.
    cdef const int[:, ::1] chances  # out of PICKS
    cdef const double[:, ::1] constants  # by move: log_in, weight, pace, and rate of redrawing
    cdef uint64_t[::1] picks
    cdef Py_ssize_t[::1] missing, holding  # what keeps it out, and what keeps it in
    cdef Py_ssize_t[::1] places  # among the live terms, if it is live
    cdef unsigned char[::1] model
    # These number the live terms from 0, and then the joint moves.
    cdef Py_ssize_t terms, fixed, moves, size, deaths
    cdef Py_ssize_t[::1] names  # the term or the move that each is; then the fixed terms
    cdef Py_ssize_t[::1] members, dying  # the terms that are in; the moves that may die
    cdef Py_ssize_t[:, ::1] parts  # of each joint move
    cdef double[::1] log_in, weights, pace, free, gains, rates, probability, cells
    cdef double unit, total  # a rate of 1, and the sum of all rates, on the scale of `rates`
    cdef double redraw, dart  # the rates of the two moves that end a stretch

    def __init__(self, target, moves, start, rng):
        cdef Py_ssize_t p = len(start), count = len(moves.pace)
        joint, edges, weights, cache = moves.joint, target.edges, target.weights, target.cache
        self.joint, self.chances = joint, (PICKS * moves.chances).astype(np.intc)
        self.rng = <Generator*> PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")
        self.picks, self.known = np.empty((p + 3) // 4, np.uint64), Known(moves.darts, start)
        redraws = 2 * moves.pace[:p] * moves.chances[1] / moves.stretch
        self.redraw, self.dart = 1 / moves.stretch + redraws @ start, moves.dart_rate
        self.table, self.by_volume = view(target.table), weights is not None
        self.model, self.least_residual = start.astype(np.uint8), 1
        parts = np.full((2, p + 1 + joint.shape[1]), -np.inf)
        parts[:, :p + 1] = target.log_parts
        self.log_first, self.log_hedge = parts
        self.supported = np.append(target.supported, False).view(np.uint8)
        self.constants = np.array([
            by_move(target.log_in + np.log(moves.chances[1] / moves.chances[0]), joint, np.add),
            by_move(weights if self.by_volume else np.ones(p), joint, np.multiply),
            moves.pace,
            np.append(redraws, np.zeros(len(joint))),
        ])
        child, parent = edges.T
        lists = np.append(2 * child, 2 * parent + 1)
        self.kin = np.append(parent, child)[np.argsort(lists)]
        self.kin_starts = np.sort(lists).searchsorted(np.arange(2 * p + 1))
        self.holding = np.bincount(parent[start[child]], minlength=p) + target.required
        self.missing = np.bincount(child[~start[parent]], minlength=p) + (target.log_in == -np.inf)
        self.lengths, self.parts = (joint >= 0).sum(axis=1), np.empty_like(joint)
        self.inner_edges = np.zeros(len(joint), dtype=np.intp)
        if len(edges):
            pairs = joint[:, :, None] * (p + 1) + joint[:, None]
            self.inner_edges = np.isin(pairs, edges @ [p + 1, 1]).sum(axis=(1, 2))
        self.places, self.names, self.members, self.dying = np.empty((4, count + 1), dtype=np.intp)
        self.log_in, self.weights, self.pace, self.free = np.zeros((4, count + LANES))
        self.gains, self.rates, self.probability, self.cells = np.zeros((4, count + LANES))

        self.has_features = target.features is not None
        if not cache:
            cache["fit"] = Gram(
                target.columns, target.response, target.owners, target.originals, target.gram
            )
            if self.has_features:
                each = np.arange(p)
                cache["features"] = Gram(target.features, 0 * target.features[0], each, each, None)
        self.fit = Neighbours(cache["fit"], joint, int(self.table.max_rank))
        if self.has_features:
            self.features = Neighbours(cache["features"], joint, target.features.shape[1])

    cdef void choose_live(self) noexcept nogil:
        """Draw the live terms, and fit the model afresh with the others in it first."""
        cdef Py_ssize_t i, j, k, t = 0, fixed = 0, p = self.model.shape[0]
        cdef Py_ssize_t* names = &self.names[0]
        cdef Py_ssize_t* others = &self.dying[0]
        cdef const unsigned char* model = &self.model[0]
        cdef const int* chances = &self.chances[0, 0]
        cdef const unsigned char* picks = <unsigned char*> &self.picks[0]
        cdef uint16_t pick
        cdef bint is_live
        for j in range(self.picks.shape[0]):
            self.picks[j] = self.rng.next_uint64(self.rng.state)
        for j in range(p):
            memcpy(&pick, picks + 2 * j, 2)
            is_live = pick < chances[model[j] * p + j]
            names[t], others[fixed], self.places[j] = j, j, t if is_live else -1
            t, fixed = t + is_live, fixed + (model[j] > is_live)
        memcpy(names + t, others, fixed * sizeof(t))
        self.terms, self.fixed, self.moves = t, fixed, t + self.joint.shape[0]
        for i in range(self.joint.shape[0]):
            for k in range(self.joint.shape[1]):
                self.parts[i, k] = self.places[self.joint[i, k]] if k < self.lengths[i] else -1
        for t in range(self.moves):
            j = self.move(t)
            self.log_in[t], self.weights[t] = self.constants[0, j], self.constants[1, j]
            self.pace[t], self.free[t] = self.constants[2, j], j < p and self.missing[j] == 0
        store(&self.free[self.moves], splat(0.0))
        cdef Live live = Live(
            names, self.terms, fixed, &self.parts[0, 0], self.moves, self.parts.shape[1]
        )
        self.fit.restart(&live)
        if self.has_features:
            self.features.restart(&live)
        self.size, self.log_weights = fixed, 0
        for i in range(fixed):
            self.log_weights += log(self.constants[1, names[self.terms + i]])
        for t in range(self.terms):
            if model[names[t]]:
                self.refit(t, 1)

    cdef inline Py_ssize_t move(self, Py_ssize_t live) noexcept nogil:
        """A live move's number among all moves."""
        return self.names[live] if live < self.terms else live - self.terms + self.model.shape[0]

    cdef void refit(self, Py_ssize_t term, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t place = 0, count = self.size - self.fixed
        while place < count and self.members[place] != term:
            place += 1
        self.members[place] = term if step > 0 else self.members[count - 1]
        self.size += step
        self.fit.flip(term, step > 0)
        if self.has_features:
            self.features.flip(term, step > 0)
        self.log_weights += step * log(self.weights[term])
        self.free[term] = step < 0 and self.missing[self.names[term]] == 0

    cdef void toggle(self, Py_ssize_t name) noexcept nogil:
        """Put a term in or take it out, and leave the fit as it is."""
        cdef Py_ssize_t i, child, step = -1 if self.model[name] else 1
        self.model[name] = step > 0
        self.redraw += step * self.constants[3, name]
        self.known.toggle(name)
        for i in range(self.kin_starts[2 * name], self.kin_starts[2 * name + 1]):
            self.holding[self.kin[i]] += step
        for i in range(self.kin_starts[2 * name + 1], self.kin_starts[2 * name + 2]):
            child = self.kin[i]
            self.missing[child] -= step
            if self.places[child] >= 0:
                self.free[self.places[child]] = not (self.missing[child] or self.model[child])

    cdef void flip(self, Py_ssize_t term) noexcept nogil:
        self.toggle(self.names[term])
        self.refit(term, 1 if self.model[self.names[term]] else -1)

    cdef bint make_a_move(self) noexcept nogil:
        """False if it ends the stretch."""
        cdef Py_ssize_t k, move = self.choose(self.rng.next_double(self.rng.state))
        cdef const Py_ssize_t* terms
        if move < self.terms:
            self.flip(move)
        elif move < self.moves:
            for k in range(self.lengths[move - self.terms]):
                self.flip(self.parts[move - self.terms, k])
        elif move > self.moves:
            for k in range(self.fixed):
                self.toggle(self.names[self.terms + k])
            for k in range(self.size - self.fixed):
                self.toggle(self.names[self.members[k]])
            terms = self.known.draw(self.rng.next_double(self.rng.state))
            for k in range(self.known.terms.shape[1]):
                if terms[k] >= 0:
                    self.toggle(terms[k])
        return move < self.moves

    cdef void find_moves(self) noexcept nogil:
        """List the moves that may die, and mark the joint ones that may be born."""
        cdef Py_ssize_t i, k, t, inside, missing, holding
        self.deaths = 0
        for i in range(self.size - self.fixed):
            self.dying[self.deaths] = self.members[i]
            self.deaths += self.holding[self.names[self.members[i]]] == 0
        for i in range(self.moves - self.terms):
            inside = missing = holding = 0
            for k in range(self.lengths[i]):
                t = self.joint[i, k]
                inside, missing = inside + self.model[t], missing + self.missing[t]
                holding += self.holding[t]
            self.free[self.terms + i] = (
                inside == 0 and missing == self.inner_edges[i]
                and self.is_possible(self.size + self.lengths[i])
            )
            if inside == self.lengths[i] and holding == self.inner_edges[i]:
                self.dying[self.deaths] = self.terms + i
                self.deaths += 1

    cdef inline bint is_possible(self, Py_ssize_t size) noexcept nogil:
        return max(self.log_first[size], self.log_hedge[size]) > -INFINITY

    cdef inline Sized sized(self, Py_ssize_t size, double log_volume) noexcept nogil:
        cdef double first = self.log_first[size] + log_volume, hedge = self.log_hedge[size]
        cdef double top = max(first, hedge, -1e300)
        return Sized(top, exp(hedge - top), exp(first - top))

    cdef void find_gains(self) noexcept nogil:
        """Each neighbour's log Bayes factor against this model. `rates` marks possible births."""
        cdef Py_ssize_t t
        cdef const double* free = &self.free[0]
        cdef const double* ranks = &self.fit.rank[0]
        cdef const double* shares = &self.fit.share[0]
        cdef double* gains = &self.gains[0]
        cdef double* rates = &self.rates[0]
        cdef bits* cells = <bits*> &self.cells[0]
        cdef Table table = self.table
        cdef bits cell, is_free
        cdef vec place, rank, own, logs, a, b, c, zero = splat(0.0), one = splat(1.0)
        cdef vec highest = splat(self.highest_rank), least = splat(self.least_residual)
        cdef bint room = self.is_possible(self.size + 1)
        if room:
            self.fit.try_births(free, self.terms)
        self.fit.try_deaths(&self.members[0], self.size - self.fixed)
        if self.has_features:
            self.features.try_births(free, self.terms)
            self.features.try_deaths(&self.members[0], self.size - self.fixed)
        locate(&table, splat(self.fit.size), splat(self.fit.u), &cell, &place)
        interpolate(table.coefficients, &cell, &place, &own, &a, &b, &c)
        for t in range(0, self.moves, 4):
            is_free = less(zero, load(free + t) * splat(room))
            rank = load(ranks + t)
            highest = vmax(highest, where(is_free, rank, zero))
            least = vmin(least, where(is_free, load(shares + t), one))
            is_free = is_free & ~less(splat(table.max_rank), rank)
            if self.by_volume:
                is_free = is_free & less(zero, load(&self.fit.volume[t]))
            a = load(&self.features.volume[t]) if self.has_features else one
            store(rates + t, where(is_free, a, zero))
            locate(&table, rank, load(shares + t), cells + t // 4, <vec*> (gains + t))
        for t in range(0, self.moves, 4):
            interpolate(
                table.coefficients, cells + t // 4, <vec*> (gains + t), &logs, &a, &b, &c
            )
            store(gains + t, logs - own)
        self.highest_rank, self.least_residual = lane_max(highest), -lane_max(-least)

    cdef void find_rates(self) noexcept nogil:
        """Fill in the rates of all moves, and each term's probability given the others."""
        cdef Py_ssize_t i, t
        cdef double* rates = &self.rates[0]
        cdef double* gains = &self.gains[0]
        cdef const double* volume = &self.fit.volume[0]
        cdef const double* weights = &self.weights[0]
        cdef const double* log_in = &self.log_in[0]
        cdef double odds, top, log_volume = self.fit.log_volume() + self.log_weights
        cdef Sized other, prior = self.sized(self.size, log_volume)
        cdef double own = prior.log + log(prior.hedge + prior.first)
        cdef vec x, zero = splat(0.0), most = zero, total = zero
        cdef vec counted = splat(self.supported[self.size + 1])
        self.find_moves()
        self.find_gains()
        prior = self.sized(self.size + 1, log_volume)
        for t in range(self.terms, self.moves):  # so that the loops below can treat them as single
            if rates[t] > 0:
                other = self.sized(self.size + self.lengths[t - self.terms], log_volume)
                odds = weights[t] * volume[t]
                gains[t] += other.log - prior.log
                rates[t] *= (other.hedge + other.first * odds) / (prior.hedge + prior.first * odds)
        for t in range(0, self.moves, 4):
            x = load(gains + t) + load(log_in + t) + splat(prior.log - own)
            most = vmax(most, where(less(zero, load(rates + t)), x, zero))
        top = lane_max(most)
        self.unit = exp(-top)
        for t in range(0, self.moves, 4):
            x = vmin(load(gains + t) + load(log_in + t) + splat(prior.log - own - top), zero)
            x = vexp(x) * (
                splat(prior.hedge) + splat(prior.first) * load(weights + t) * load(volume + t)
            )
            x = where(less(zero, load(rates + t)), load(rates + t) * x, zero)
            store(rates + t, x * load(&self.pace[t]))
            total = total + load(rates + t)
            store(&self.probability[t], counted * x / (x + splat(self.unit + 1e-300)))
        self.total = lane_sum(total)
        prior = self.sized(max(self.size - 1, 0), log_volume)
        for i in range(self.size - self.fixed):
            t, odds = self.members[i], 0
            if self.holding[self.names[t]] == 0 and self.supported[self.size - 1]:
                odds = exp(gains[t] - log_in[t] + prior.log - own)
                if self.by_volume:
                    odds *= prior.hedge + prior.first / (weights[t] * volume[t])
                if self.has_features:
                    odds /= self.features.volume[t]
            self.probability[t] = 1 / (1 + odds)
        for i in range(self.deaths):
            rates[self.dying[i]] = self.unit * self.pace[self.dying[i]]
            self.total += rates[self.dying[i]]
        rates[self.moves] = self.unit * self.redraw + 1e-300
        rates[self.moves + 1] = self.unit * self.dart * self.known.has_model()
        self.total += rates[self.moves] + rates[self.moves + 1]

    cdef Py_ssize_t choose(self, double uniform) noexcept nogil:
        """A move, with a chance in proportion to its rate."""
        cdef const double* rates = &self.rates[0]
        cdef double part, left = uniform * self.total * (1 - 1e-12)
        cdef Py_ssize_t t = 0
        while t + 4 <= self.moves:
            part = lane_sum(load(rates + t))
            if left < part:
                break
            left, t = left - part, t + 4
        while left >= rates[t] and t < self.moves + (rates[self.moves + 1] > 0):
            left, t = left - rates[t], t + 1
        return t


cdef by_move(values, joint, combine):
    """Each term's value, and then each joint move's combination of its terms'."""
    return np.append(values, combine.reduce(np.append(values, combine.identity)[joint], axis=1))


@cython.final
cdef class Integrals:
    """What a chain adds up as it runs. Sums by live move are handed in at the end of a stretch."""

    cdef const Py_ssize_t[::1] followed
    cdef Py_ssize_t[::1] steps, batch_of
    cdef double[::1] times, exposure, weights, seen, live_inclusion, live_flows
    cdef double[:, ::1] inclusion, flows, deaths, products
    cdef unsigned char[:, ::1] models
    cdef Py_ssize_t kept
    cdef double time

    def __init__(self, batches, terms, moves, followed, most_kept):
        self.followed, self.seen = followed, np.ones(len(followed) + 1)
        self.steps, self.times = np.zeros(batches, dtype=np.intp), np.zeros(batches)
        self.exposure, self.live_inclusion, self.live_flows = np.zeros((3, moves))
        self.inclusion = np.zeros((batches, terms))
        self.flows, self.deaths = np.zeros((2, batches, moves))
        self.products = np.zeros((len(followed) + 2, len(followed) + 1))
        self.models = np.empty((most_kept, terms), dtype=np.uint8)
        self.weights, self.batch_of = np.empty(most_kept), np.empty(most_kept, dtype=np.intp)

    cdef void add(self, Process state, Py_ssize_t batch, double stay, double scale) noexcept nogil:
        """A stay in one model. `scale` turns the state's rates into expected numbers of jumps."""
        cdef Py_ssize_t i, t, count = self.followed.shape[0]
        self.time += stay
        self.steps[batch] += 1
        add_multiple(&self.live_inclusion[0], stay, &state.probability[0], state.terms)
        add_multiple(&self.live_flows[0], scale, &state.rates[0], state.moves)
        for i in range(state.deaths):
            t = state.dying[i]
            self.deaths[batch, state.move(t)] += scale * state.rates[t]
        for i in range(count):
            self.seen[i] = state.probability[state.places[self.followed[i]]]
        for i in range(count):
            if state.model[self.followed[i]]:
                add_multiple(&self.products[i, 0], stay, &self.seen[0], count + 1)
        add_multiple(&self.products[count, 0], stay * state.size, &self.seen[0], count + 1)
        add_multiple(&self.products[count + 1, 0], stay, &self.seen[0], count + 1)

    cdef void keep(self, Process state, Py_ssize_t batch, double weight) noexcept nogil:
        memcpy(&self.models[self.kept, 0], &state.model[0], state.model.shape[0])
        self.weights[self.kept], self.batch_of[self.kept] = weight, batch
        self.kept += 1

    cdef void hand_in(self, Process state, Py_ssize_t batch) noexcept nogil:
        cdef Py_ssize_t t
        for t in range(state.terms + state.fixed):
            self.inclusion[batch, state.names[t]] += (
                self.live_inclusion[t] if t < state.terms else self.time
            )
        for t in range(state.moves):
            self.flows[batch, state.move(t)] += self.live_flows[t]
            self.exposure[state.move(t)] += self.time
            self.live_flows[t] = self.live_inclusion[t] = 0
        self.times[batch] += self.time
        self.time = 0


def run_process(
    target, moves, start, Py_ssize_t batches, Py_ssize_t length, followed, Py_ssize_t stride, rng
):
    cdef Py_ssize_t batch, step = 0, steps = batches * length
    cdef Process state = Process(target, moves, start, rng)
    cdef Integrals sums = Integrals(
        batches, len(start), len(moves.pace), followed, 2 * steps // stride + 1
    )
    cdef bint is_live = False
    cdef double stay
    with nogil:
        while step < steps or is_live:
            if not is_live:
                state.choose_live()
            state.find_rates()
            batch = min(step // length, batches - 1)
            stay = max(state.unit / state.total, 1e-300) * state.supported[state.size]
            sums.add(state, batch, stay, 1 / state.total)
            if step % stride == stride // 2 and step < 2 * steps:
                sums.keep(state, batch, stay * stride)
            is_live, step = state.make_a_move(), step + 1
            if not is_live or step % length == 0:
                sums.hand_in(state, batch)
    return Stretches(
        np.array(state.model, dtype=bool),
        *map(np.asarray, [sums.steps, sums.times, sums.inclusion]),
        np.subtract(sums.flows, sums.deaths).clip(0),
        *map(np.asarray, [sums.deaths, sums.exposure, sums.products]),
        np.asarray(sums.models)[:sums.kept].view(bool),
        np.asarray(sums.weights)[:sums.kept],
        np.asarray(sums.batch_of)[:sums.kept],
        int(state.highest_rank),
        state.least_residual,
    )
