"""Metropolis moves between models. Each flips a small set of terms, so it is its own inverse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.space import Space
from refimpl.core.compact import rough

_PARTNERS = 8
_EIGHT = np.arange(8)
_BITS = np.arange(256)[:, None] >> _EIGHT & 1


class Rates(NamedTuple):
    """How often each term is proposed. Row 0 is for when it is out, and both rows end in zeros."""

    by_term: Floats
    weighted: Floats
    """Times the weight of the term's moves."""
    by_byte: Floats
    """The sum of that over each byte of a packed model, for each of the byte's 256 values."""


@dataclass(frozen=True)
class Moves:
    """Single terms; pairs of similar terms, which swap or come together; joint sets."""

    terms: Ints
    """A row for each move, padded with -1. Move j flips term j alone."""
    likeness: Floats
    """For a pair, the share of the narrower term that the other explains; 1 for a joint set."""
    paired: Bools
    """Whether a move is of a pair of similar terms."""
    totals: Floats
    """For each term, the weight of the moves that flip it."""
    by_term: Ints
    """The moves that flip each term, one term after another."""
    edges: Floats
    """Term j's moves share the interval from j to j + 1 by weight; these are their right ends."""

    @classmethod
    def build(cls, space: Space, joint: Ints, rng: np.random.Generator) -> Moves:
        p = space.terms
        pairs, likeness = _pairs(space, rng)
        affinity = likeness**2 + 0.01
        degrees = np.maximum(np.bincount(pairs.ravel(), np.repeat(affinity, 2), p), 0.5)
        pair_weights = affinity / np.sqrt(degrees[pairs].prod(axis=1))
        terms = np.full((p + len(pairs) + len(joint), joint.shape[1]), -1)
        terms[:p, 0], terms[p : p + len(pairs), :2] = np.arange(p), pairs
        terms[p + len(pairs) :] = joint
        family_weights = np.full(len(joint), min(0.3, 2 * p / (1 + len(joint))))
        weights = np.r_[np.ones(p), pair_weights, family_weights]

        moves, places = np.nonzero(terms >= 0)
        order = np.argsort(terms[moves, places], kind="stable")
        moves, owners = moves[order], terms[moves, places][order]
        totals = np.bincount(owners, weights[moves]).astype(float)
        edges = np.cumsum(weights[moves] / totals[owners])
        edges[-1] = np.inf
        likeness = np.r_[np.zeros(p), likeness, np.ones(len(joint))]
        paired = np.repeat([False, True, False], [p, len(pairs), len(joint)])
        return cls(terms, likeness, paired, totals, moves, edges)

    def rates(self, births: Floats, deaths: Floats) -> Rates:
        """The rates of proposals, given each term's when it is out and when it is in."""
        by_term = np.pad(np.array([births, deaths]), ((0, 0), (0, -len(births) % 8 + 8)))
        weighted = by_term * np.pad(self.totals, (0, by_term.shape[1] - len(births)))
        out, inside = weighted[:, :-8].reshape(2, -1, 8)
        return Rates(by_term, weighted, out @ (1 - _BITS.T) + inside @ _BITS.T)

    def propose(self, packed: Array, rates: Rates, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """A move for each model, with the log of the ratio of the chances of return and of going.

        A move's chance is its weight times the sum of its terms' rates.
        """
        rows, (first, second, third) = np.arange(len(packed)), rng.random((3, len(packed)))
        ends = rates.by_byte.take(packed + 256 * np.arange(packed.shape[1])).cumsum(axis=1)
        total = ends[:, -1]
        byte = (ends >= (first * total)[:, None]).argmax(axis=1)
        ends = rates.weighted[_BITS[packed[rows, byte]], 8 * byte[:, None] + _EIGHT].cumsum(axis=1)
        anchors = 8 * byte + (ends > second[:, None] * ends[:, -1:]).argmax(axis=1)
        moves = self.by_term[self.edges.searchsorted(anchors + third)]
        terms = self.terms[moves]
        inside = packed[rows[:, None], terms >> 3] >> (terms & 7) & 1
        before, after = (rates.by_term[state, terms].sum(axis=1) for state in (inside, 1 - inside))
        change = (rates.weighted[1 - inside, terms] - rates.weighted[inside, terms]).sum(axis=1)
        return moves, np.log(after * total / (before * (total + change)))

    def apply(self, packed: Array, moves: Ints) -> Array:
        """Each packed model after its move."""
        result, rows = packed.copy(), np.arange(len(packed))
        for terms in self.terms[moves].T:
            result[rows, terms >> 3] ^= ((terms >= 0) << (terms & 7)).astype(np.uint8)
        return result


def _pairs(space: Space, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Each term with those most like it, and with one more that joins all the terms in a ring."""
    p, columns, starts = space.terms, rough(space.geometry.columns), space.geometry.starts
    if p < 2:
        return np.zeros((0, 2), dtype=np.intp), np.zeros(0)
    count, step, widths = min(_PARTNERS, p - 1), max(1, 2**22 // len(columns)), np.diff(starts)
    ring = rng.permutation(p)
    following = np.empty_like(ring)
    following[ring] = np.roll(ring, 1)
    # The jitter spreads ties, so that many copies do not all choose the same few partners.
    jitter = rng.random(p + step, dtype=np.float32) * np.float32(1e-3)
    pairs, values = [], []
    for start in range(0, p, step):
        own = np.arange(start, min(start + step, p))
        band = np.asarray(columns[starts[start] : starts[own[-1] + 1]], np.float32)
        likeness = np.square((columns @ band.T).T, order="C")
        if len(columns) > p:
            likeness = np.add.reduceat(likeness, starts[own] - starts[start], axis=0)
            likeness = np.add.reduceat(likeness, starts[:-1], axis=1)
            likeness /= np.minimum.outer(widths[own], widths)
        likeness[own - start, own] = -1
        shaken = likeness + np.lib.stride_tricks.sliding_window_view(jitter, p)[: len(own)]
        partners = np.c_[np.argpartition(shaken, -count)[:, -count:], following[own]]
        pairs.append(np.c_[np.repeat(own, count + 1), partners.ravel()])
        values.append(np.take_along_axis(likeness, partners, axis=1).ravel())
    distinct, first = np.unique(np.sort(np.concatenate(pairs)), axis=0, return_index=True)
    return distinct, np.concatenate(values)[first].astype(float)
