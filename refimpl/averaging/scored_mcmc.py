"""MCMC over models that a scorer fits one by one.

A chain is a flock of walkers that leave one model together and then step independently, so that
each call of the scorer has many models to fit. Their common start makes a mode that is hard to
leave show as disagreement between chains, as it would with one walker each.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from refimpl._parallel import ordered_map
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.chains import CHAINS, average_chains
from refimpl.averaging.listing import average_listed, log_weights
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.scored_moves import Moves
from refimpl.averaging.space import Space, no_models, pack, unpack
from refimpl.priors.base import Scorer
from refimpl.reference.birth_death import Batch

_BATCHES = 8  # in a round
_SAMPLES = 4  # of each walker's models in a batch
_FOLLOWED = 48
_CACHE_BYTES = 2**24
_BUDGET_SECONDS = 240


@dataclass
class _Flock:
    """A chain's walkers, and what it has learnt."""

    models: Array
    logs: Floats
    inclusion: Floats
    squares: Floats
    """Running means, over `batches` batches, of each term's probability given the others and of
    its square."""
    batches: int = 0
    followed: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """The terms that get control variates."""
    products: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    """The sum of outer products of their [drifts, probabilities, 1]."""
    cache: dict[bytes, float] = field(default_factory=dict)

    @property
    def variance(self) -> Floats:
        """Of each term's probability given the others."""
        return self.squares - self.inclusion**2

    def follow(self) -> None:
        """Take on the terms that vary most. Each change starts the regression again."""
        variance = self.variance
        worst = np.argsort(-variance, kind="stable")[:_FOLLOWED]
        urgent = worst[: _FOLLOWED // 2]
        if not np.isin(urgent[variance[urgent] > 0.003], self.followed).all():
            self.followed = worst[variance[worst] > 0.001]
            self.products = np.zeros((3 * len(self.followed) + 1,) * 2)


def sample_scored(
    space: Space,
    scorer: Scorer,
    rng: np.random.Generator,
    run: Run,
    max_steps: int | None,
    target: float,
) -> Posterior:
    """Run chains until `target` is met, or until `max_steps` models have been looked at."""
    if space.max_size == 0:  # there is one model, and nowhere to walk
        return average_listed(space, scorer, pack(np.zeros((1, space.terms), dtype=bool)), run)
    seconds = scorer.seconds + 1e-5 + 2e-9 * space.terms
    budget = max_steps or max(int(_BUDGET_SECONDS / seconds), 10**6)
    stride = int(np.clip(space.terms // _SAMPLES, 2, 16))
    affordable = budget // (8 * CHAINS * _BATCHES * _SAMPLES * stride)
    walkers = int(np.clip(min(4e-3 / scorer.seconds, 0.16 / target, affordable), 1, 64))
    sampler = _Sampler(space, scorer, Moves.build(space, rng), walkers, stride)

    sizes = [0, 2, 5, space.terms if space.terms <= 64 else 10]
    tasks = list(zip(sizes, rng.integers(2**63, size=CHAINS), strict=True))
    flocks = list(ordered_map(sampler.start, tasks, run.n_jobs))
    best = max(flocks, key=lambda flock: flock.logs[0])
    if best.logs[0] == -np.inf:
        raise no_models()
    # Starts stay apart if they might all matter. A hopeless one could only trap its chain.
    flocks = [f if f.logs[0] > best.logs[0] - 15 else replace(best, cache={}) for f in flocks]
    result = average_chains(space, scorer, sampler.advance, flocks, rng, budget, run, target)
    # What no walker met leaves no trace in the errors, and may be as common as three in all.
    unseen = min(3 / (walkers * sum(flock.batches for flock in flocks)), target / 10)
    return replace(result, inclusion_error=np.maximum(result.inclusion_error, unseen))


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
        chances = expit(logs - max(log, -1e300))
        inclusion = np.abs(unpack(model, len(singles))[0] - chances)
        flock = np.repeat(model, self.walkers, axis=0), np.full(self.walkers, log)
        return _Flock(*flock, inclusion, inclusion, cache=cache)

    def advance(
        self, flock: _Flock, rng: np.random.Generator, _: Ints
    ) -> tuple[_Flock, list[Batch]]:
        if not flock.batches:
            for _warm_up in range(_BATCHES // 2):
                flock.follow()
                self._batch(flock, rng)
        flock.follow()
        return flock, [self._batch(flock, rng) for _batch in range(_BATCHES)]

    def _batch(self, flock: _Flock, rng: np.random.Generator) -> Batch:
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
        inclusion, looks = self._measure(flock, rng)
        sample = np.concatenate(seen)
        weights = np.full(len(sample), 1 / len(sample))
        return Batch(len(sample) * self.stride + looks, 1.0, inclusion, sample, weights)

    def _measure(self, flock: _Flock, rng: np.random.Generator) -> tuple[Floats, int]:
        """An unbiased estimate of the inclusion probabilities, and how many models it took.

        It averages each term's probability given the others, and adds control variates: under the
        posterior, the net rate at which any reversible process would bring a term in has mean
        zero, and these drifts predict the swings among rival terms.
        """
        models, followed = unpack(flock.models, self.space.terms), flock.followed
        # A term whose probability hardly varies is looked at by few of the walkers.
        wanted = np.maximum(flock.variance / 0.015, 8 / self.space.terms)
        lookers = np.ceil(self.walkers * np.minimum(wanted, 1))
        lookers[followed] = self.walkers
        turns = np.arange(self.walkers)[:, None] + rng.integers(self.walkers, size=len(lookers))
        walker, term = np.nonzero(turns % self.walkers < lookers)
        chances = np.zeros(models.shape)
        chances[walker, term] = np.abs(models[walker, term] - self._rates(flock, walker, term))
        inclusion, squares = chances.sum(axis=0) / lookers, (chances**2).sum(axis=0) / lookers
        flock.batches += 1
        share = 2 / (flock.batches + 1.1)  # later batches count for more
        # Where the walkers are is known for free, and shows what the few lookers may have missed.
        blend = (1 - lookers / self.walkers) / 10
        present = blend * models.mean(axis=0)
        flock.inclusion = (1 - share) * flock.inclusion + share * (
            (1 - blend) * inclusion + present
        )
        flock.squares = (1 - share) * flock.squares + share * ((1 - blend) * squares + present)

        joint, looks = self._joint_drifts(flock, models)
        drifts = np.hstack([chances[:, followed] - models[:, followed], joint[:, followed]])
        inclusion[followed] -= drifts.mean(axis=0) @ _multiples(flock.products)
        table = np.hstack([drifts, chances[:, followed], np.ones((self.walkers, 1))])
        flock.products = flock.products + table.T @ table
        return inclusion, len(walker) + looks

    def _joint_drifts(self, flock: _Flock, models: Bools) -> tuple[Floats, int]:
        """Each term's net rate of entry by the swaps and families that touch a followed term."""
        terms, likeness = self.moves.terms, self.moves.likeness
        moves = np.flatnonzero((likeness > 0.2) & np.isin(terms, flock.followed).any(axis=1))
        real = terms[moves] >= 0
        inside = models[:, terms[moves]] & real
        counts = inside.sum(axis=2)
        # Both conditions hold after a move if they hold before it, as reversibility needs.
        together = (counts == 0) | (counts == real.sum(axis=1))
        walker, move = np.nonzero(together == self.moves.family[moves])
        flow = self._rates(flock, walker, moves[move]) * likeness[moves[move]]
        drifts = np.zeros((self.walkers, self.space.terms + 1))
        signed = np.where(inside[walker, move], -flow[:, None], flow[:, None])
        np.add.at(drifts, (walker[:, None], terms[moves[move]]), signed)
        return drifts, len(walker)

    def _rates(self, flock: _Flock, walker: Ints, moves: Ints) -> Floats:
        """The probability of the model after each move, given that it is that one or the last."""
        logs = self._weigh(self.moves.apply(flock.models[walker], moves), flock.cache)
        return expit(logs - flock.logs[walker])

    def _weigh(self, packed: Array, cache: dict[bytes, float]) -> Floats:
        """Log posterior weights, up to a constant."""
        keys = packed.view(f"V{packed.shape[1]}")[:, 0].tolist()
        if len(cache) * (packed.shape[1] + 100) > _CACHE_BYTES:
            cache.clear()
        new = {key: row for row, key in enumerate(keys) if key not in cache}
        if new:
            logs = log_weights(self.space, self.scorer, packed[list(new.values())])
            cache.update(zip(new, logs.tolist(), strict=True))
        return np.array([cache[key] for key in keys], dtype=float)


def _multiples(products: Floats) -> Floats:
    """The regression of the followed terms' probabilities on the drifts, in earlier batches."""
    count, rows = 2 * (len(products) // 3), products[-1, -1]
    means = products[-1, count:-1] / max(rows, 1)
    covariance = products[:count, count:-1] - np.outer(products[-1, :count], means)
    # The ridge keeps a drift that is nearly always tiny, and owes its zero mean to rare events,
    # from being blown up.
    ridge = (0.5 + 1e-3 * rows) * np.eye(count)
    return np.linalg.solve(products[:count, :count] + ridge, covariance).astype(float)


def _random_model(space: Space, size: int, rng: np.random.Generator) -> Bools:
    """Add terms at random, with their parents, until the prior allows the size or it is `size`."""
    any_size = replace(space, log_size=np.zeros_like(space.log_size))
    model = space.with_parents(np.zeros((1, space.terms), dtype=bool))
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
