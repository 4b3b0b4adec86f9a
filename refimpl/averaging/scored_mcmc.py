"""MCMC over models that a scorer fits one by one.

A chain is a flock of walkers that leave one model together and then step independently, so that
each call of the scorer has many models to fit. Their common start makes a mode that is hard to
leave show as disagreement between chains, as it would with one walker each.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from refimpl._parallel import ordered_map
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.chains import CHAINS, Sampled, average_chains
from refimpl.averaging.listing import split
from refimpl.averaging.posterior import Run
from refimpl.averaging.scored_moves import Moves
from refimpl.averaging.space import Space, no_models, pack, unpack
from refimpl.priors.base import Scorer
from refimpl.reference.birth_death import Batch

_BATCHES = 8  # in a round
_SAMPLES = 4  # of each walker's models in a batch
_CACHE_BYTES = 2**24
_BUDGET_SECONDS = 240


@dataclass
class _Flock:
    """A chain's walkers, and what it has learnt."""

    models: Array
    logs: Floats
    inclusion: Floats
    """Its running estimate, from `batches` batches."""
    batches: int = 0
    products: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    """The sum of outer products of [drifts, probabilities, 1], for the followed terms."""
    cache: dict[bytes, float] = field(default_factory=dict)


def sample_scored(
    space: Space,
    scorer: Scorer,
    rng: np.random.Generator,
    run: Run,
    max_steps: int | None,
    target: float,
) -> Sampled:
    """Run chains until `target` is met, or until `max_steps` models have been looked at."""
    seconds = scorer.seconds + 1e-5 + 2e-9 * space.terms
    budget = max_steps or max(int(_BUDGET_SECONDS / seconds), 10**6)
    stride = int(np.clip(space.terms // _SAMPLES, 2, 16))
    affordable = budget // (8 * CHAINS * _BATCHES * _SAMPLES * stride)
    walkers = int(np.clip(min(1e-3 / scorer.seconds, affordable), 1, 64))
    sampler = _Sampler(space, scorer, Moves.build(space, rng), walkers, stride)

    sizes = [0, 2, 5, space.terms if space.terms <= 64 else 10]
    tasks = list(zip(sizes, rng.integers(2**63, size=CHAINS), strict=True))
    flocks = list(ordered_map(sampler.start, tasks, run.n_jobs))
    best = max(flocks, key=lambda flock: flock.logs[0])
    if best.logs[0] == -np.inf:
        raise no_models()
    # Starts stay apart if they might all matter. A hopeless one could only trap its chain.
    flocks = [f if f.logs[0] > best.logs[0] - 15 else replace(best, cache={}) for f in flocks]
    return average_chains(space, scorer, sampler.advance, flocks, rng, budget, run, target)


@dataclass(frozen=True)
class _Sampler:
    space: Space
    scorer: Scorer
    moves: Moves
    walkers: int
    stride: int

    def start(self, task: tuple[int, int]) -> _Flock:
        """Climb from a random model of about the given size, for as long as the gains are clear."""
        cache: dict[bytes, float] = {}
        rng, singles = np.random.default_rng(task[1]), np.arange(self.space.terms)
        model = pack(_random_model(self.space, task[0], rng))
        log = self._weigh(model, cache)[0]
        while True:
            near = self.moves.apply(np.repeat(model, len(singles), axis=0), singles)
            logs = self._weigh(near, cache)
            if not logs.max() > log + 1:
                break
            best = np.argmax(np.where(logs > log + 1, logs + rng.gumbel(size=len(logs)), -np.inf))
            model, log = near[[best]], logs[best]
        chances = _chance(logs, max(log, -1e300))
        inclusion = np.abs(unpack(model, len(singles))[0] - chances)
        flock = np.repeat(model, self.walkers, axis=0), np.full(self.walkers, log)
        return _Flock(*flock, inclusion, cache=cache)

    def advance(
        self, flock: _Flock, rng: np.random.Generator, followed: Ints
    ) -> tuple[_Flock, list[Batch]]:
        warm_up = 0 if flock.batches else _BATCHES // 2
        if len(flock.products) != 3 * len(followed) + 1:
            flock.products = np.zeros((3 * len(followed) + 1,) * 2)
        batches = [self._batch(flock, rng, followed) for _ in range(warm_up + _BATCHES)]
        return flock, batches[warm_up:]

    def _batch(self, flock: _Flock, rng: np.random.Generator, followed: Ints) -> Batch:
        # Terms are proposed at the rates that would suit them if they were independent.
        odds = (flock.inclusion + 1e-9) / (1 + 1e-9 - flock.inclusion)
        births = np.clip(odds, min(0.05, 2 / self.space.terms), 1)
        deaths = np.clip(1 / odds, 0.1, 1)
        seen = []
        for _ in range(_SAMPLES):
            for _ in range(self.stride):
                models = unpack(flock.models, self.space.terms)
                moves, log_ratio = self.moves.propose(models, births, deaths, rng)
                proposals = self.moves.apply(flock.models, moves)
                logs = self._weigh(proposals, flock.cache)
                accept = logs - flock.logs + log_ratio > -rng.exponential(size=self.walkers)
                flock.models = np.where(accept[:, None], proposals, flock.models)
                flock.logs = np.where(accept, logs, flock.logs)
            seen.append(flock.models)
        plain, steadied, looks = self._measure(flock, rng, followed)
        flock.batches += 1
        flock.inclusion = flock.inclusion + (plain - flock.inclusion) * 2 / (flock.batches + 2)
        sample = np.concatenate(seen)
        weights = np.full(len(sample), 1 / len(sample))
        return Batch(len(sample) * self.stride + looks, 1.0, steadied, sample, weights)

    def _measure(
        self, flock: _Flock, rng: np.random.Generator, followed: Ints
    ) -> tuple[Floats, Floats, int]:
        """Two unbiased estimates of the inclusion probabilities, and the models that they took.

        The first averages each term's probability given the others. The second adds control
        variates: under the posterior, the net rate at which any reversible process would bring a
        term in has mean zero, and these drifts predict the swings among rival terms.
        """
        models, count = unpack(flock.models, self.space.terms), len(followed)
        doubt = flock.inclusion * (1 - flock.inclusion)
        doubt[followed] = 1
        # A term that is hardly in doubt is looked at by few of the walkers.
        lookers = np.clip(np.ceil(self.walkers * np.sqrt(doubt / 0.1) * 0.5), 1, self.walkers)
        turns = np.arange(self.walkers)[:, None] + rng.integers(self.walkers, size=len(doubt))
        walker, term = np.nonzero(turns % self.walkers < lookers)
        chances = np.zeros(models.shape)
        chances[walker, term] = np.abs(models[walker, term] - self._rates(flock, walker, term))
        plain = chances.sum(axis=0) / lookers

        swap_drifts, looks = self._swap_drifts(flock, models, followed)
        probabilities = chances[:, followed]
        drifts = np.hstack([probabilities - models[:, followed], swap_drifts])
        steadied = plain.copy()
        # The multiples come from earlier batches. The ridge keeps a drift that is nearly always
        # tiny, and owes its zero mean to rare events, from being blown up.
        products, rows = flock.products, flock.products[-1, -1]
        if count and rows:
            square, cross = (
                products[: 2 * count, : 2 * count],
                products[: 2 * count, 2 * count : -1],
            )
            cross = cross - np.outer(products[-1, : 2 * count], products[-1, 2 * count : -1] / rows)
            multiples = np.linalg.solve(square + (0.5 + 1e-3 * rows) * np.eye(2 * count), cross)
            steadied[followed] -= drifts.mean(axis=0) @ multiples
        table = np.hstack([drifts, probabilities, np.ones((self.walkers, 1))])
        flock.products = products + table.T @ table
        return plain, steadied, len(walker) + looks

    def _swap_drifts(self, flock: _Flock, models: Bools, followed: Ints) -> tuple[Floats, int]:
        """Each followed term's net rate of entry by swaps with similar followed terms."""
        place = np.full(self.space.terms + 1, -1)
        place[followed] = np.arange(len(followed))
        ends = self.moves.terms[:, :2]
        pairs = (self.moves.terms >= 0).sum(axis=1) == 2
        swaps = np.flatnonzero(pairs & (self.moves.likeness > 0.2) & (place[ends] >= 0).all(axis=1))
        first, second = ends[swaps].T
        walker, swap = np.nonzero(models[:, first] != models[:, second])
        flow = self._rates(flock, walker, swaps[swap]) * self.moves.likeness[swaps[swap]]
        flow[models[walker, first[swap]]] *= -1
        drifts = np.zeros((self.walkers, len(followed)))
        np.add.at(drifts, (walker, place[first[swap]]), flow)
        np.add.at(drifts, (walker, place[second[swap]]), -flow)
        return drifts, len(walker)

    def _rates(self, flock: _Flock, walker: Ints, moves: Ints) -> Floats:
        """The probability of the model after each move, given that it is that one or the last."""
        logs = self._weigh(self.moves.apply(flock.models[walker], moves), flock.cache)
        return _chance(logs, flock.logs[walker])

    def _weigh(self, packed: Array, cache: dict[bytes, float]) -> Floats:
        """Log posterior weights, up to a constant."""
        keys = packed.view(f"V{packed.shape[1]}")[:, 0].tolist()
        if len(cache) * (packed.shape[1] + 100) > _CACHE_BYTES:
            cache.clear()
        new = {key: row for row, key in enumerate(keys) if key not in cache}
        if new:
            chunks = split(packed[list(new.values())], self.space, self.scorer)
            logs = np.concatenate(list(map(partial(_log_weights, self.space, self.scorer), chunks)))
            cache.update(zip(new, logs.tolist(), strict=True))
        return np.array([cache[key] for key in keys], dtype=float)


def _log_weights(space: Space, scorer: Scorer, packed: Array) -> Floats:
    models = unpack(packed, space.terms)
    logs = space.log_prior(models)
    if (possible := logs > -np.inf).any():
        logs[possible] += scorer.log_marginal(models[possible])
    return logs


def _chance(logs: Floats, other: Floats | float) -> Floats:
    return 1 / (1 + np.exp(np.minimum(other - logs, 700)))


def _random_model(space: Space, size: int, rng: np.random.Generator) -> Bools:
    """Add terms at random, with their parents, until the prior allows the size or it is `size`."""
    any_size = replace(space, log_size=np.zeros_like(space.log_size))
    model = space.required[None].copy()
    for j in np.flatnonzero(space.required):
        model[0, list(space.parents[j])] = True
    allowed = model
    for j in rng.permutation(space.terms):
        if space.log_size[model.sum()] > -np.inf:
            allowed = model
            if model.sum() >= size:
                return model
        grown = model.copy()
        grown[0, [j, *space.parents[j]]] = True
        if grown.sum() <= space.max_size and any_size.log_prior(grown)[0] > -np.inf:
            model = grown
    return model if space.log_size[model.sum()] > -np.inf else allowed
