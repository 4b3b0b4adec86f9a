"""Metropolis walks over models, which stop now and then to look at some of their neighbours.

Here the chains step side by side, so that each call of a scorer has many models to fit. The kernel
serves the families that are compiled, and starts each fit from that of the chain's own model.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from refimpl._types import Array, Floats, Ints
from refimpl.averaging.enumeration.listing import log_weights
from refimpl.averaging.sampling.moves import Moves, Rates
from refimpl.averaging.space import Space, unpack
from refimpl.priors.base import Scorer

SAMPLES = 4
"""The models that are kept from one stop to the next. The last is that of the stop."""
CACHE_BYTES = 2**24


class Weights(NamedTuple):
    """A posterior over models, and the log weights that have been worked out so far."""

    space: Space
    scorer: Scorer
    cache: dict[Any, Any]

    def of(self, packed: Array) -> Floats:
        """Log weights, up to a constant."""
        keys, cache = packed.view(f"V{packed.shape[1]}")[:, 0].tolist(), self.cache
        if len(cache) * (packed.shape[1] + 100) > CACHE_BYTES:
            cache.clear()
        if new := {key: row for row, key in enumerate(keys) if key not in cache}:
            logs = log_weights(self.space, self.scorer, packed[list(new.values())])
            cache.update(zip(new, logs.tolist(), strict=True))
        return np.array([cache[key] for key in keys], dtype=float)


class Walked(NamedTuple):
    """All but `visits` are by stop, and then by chain."""

    visits: Floats
    """For each term, the number of steps after which it was in."""
    models: Array
    """Packed, with a third axis of `SAMPLES`."""
    logs: Floats
    near: Floats
    """The log weight after each move that was looked at; -inf where it does not apply."""


def walk(
    weights: Weights,
    moves: Moves,
    rates: Rates,
    models: Array,
    stops: int,
    stride: int,
    looks: Ints,
    rng: np.random.Generator,
) -> Walked:
    """Take `SAMPLES` times `stride` steps to each stop, from each of some packed models.

    A look at a pair applies if it is a swap, and any other if its terms are all in or all out. That
    holds after a move if it holds before it, so these moves would make a reversible process.
    """
    p, logs, terms = weights.space.terms, weights.of(models), moves.terms[looks]
    done = empty_walk(p, models, stops, looks)
    for stop in range(stops):
        for step in range(SAMPLES * stride):
            chosen, log_ratio = moves.propose(models, rates, rng)
            proposed = weights.of(proposals := moves.apply(models, chosen))
            accept = proposed - logs + log_ratio > -rng.exponential(size=len(models))
            models = np.where(accept[:, None], proposals, models)
            logs = np.where(accept, proposed, logs)
            done.visits[:] += unpack(models, p).sum(axis=0, dtype=np.uint16)
            done.models[stop, :, step // stride] = models
        inside = np.sum(unpack(models, p)[:, terms] & (terms >= 0), axis=2)
        together = (inside == 0) | (inside == np.sum(terms >= 0, axis=1))
        chain, look = np.nonzero(together != moves.paired[looks])
        done.near[stop, chain, look] = weights.of(moves.apply(models[chain], looks[look]))
        done.logs[stop] = logs
    return done


def empty_walk(terms: int, models: Array, stops: int, looks: Ints) -> Walked:
    shape = stops, len(models)
    kept = np.zeros((*shape, SAMPLES, models.shape[1]), dtype=np.uint8)
    return Walked(np.zeros(terms), kept, np.zeros(shape), np.full((*shape, len(looks)), -np.inf))
