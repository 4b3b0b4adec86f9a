"""Sample Gaussian models with the birth-and-death kernel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from refimpl._backend import twin
from refimpl._types import Backend, Bools, Ints
from refimpl.averaging.chains import CHAINS, Sampled, average_chains
from refimpl.averaging.gaussian import GaussianScorer
from refimpl.averaging.listing import log_weights
from refimpl.averaging.posterior import Run
from refimpl.averaging.space import Space, no_models, pack
from refimpl.averaging.tabulate import tabulate
from refimpl.reference.birth_death import Batch, Chain, Target
from refimpl.reference.table import Table
from refimpl.reference.tolerance import RANK_TOLERANCE

_TASK_SECONDS = 0.03
_ROUNDS = 1500  # the default budget, which is about three minutes of processor time


@dataclass(frozen=True)
class _State:
    chain: Chain
    max_rank: int
    least: float
    """With `max_rank`, the extent of this chain's table."""


@dataclass(frozen=True)
class _Advance:
    """Wide data could need a vast table, so each chain's grows only when the chain asks past it."""

    target: Target
    scorer: GaussianScorer
    most_steps: int
    backend: Backend
    tables: dict[tuple[int, float], Table] = field(default_factory=dict)
    idle_caches: list[dict[str, Any]] = field(default_factory=list)
    """A task borrows one, so chains that share a thread share what the kernel has worked out."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "idle_caches": []}

    def __call__(
        self, state: _State, rng: np.random.Generator, followed: Ints
    ) -> tuple[_State, list[Batch]]:
        run_batch = twin("birth_death", self.backend).run_batch
        batches: list[Batch] = []
        try:
            cache = self.idle_caches.pop()
        except IndexError:
            cache = {}
        while len(batches) < 8:
            target = replace(self.target, table=self.table(state.max_rank, state.least))
            steps, chain = self.steps(state.chain.model), replace(state.chain, cache=cache)
            # An odd stride keeps models of both odd and even size.
            batch = run_batch(target, chain, rng.random(steps), followed, steps // 48 | 1)
            if chain.least_residual <= RANK_TOLERANCE**2:
                self.scorer.require_noise(chain.model)
            rank, least = state.max_rank, state.least
            if rank < min(chain.highest_rank, self.scorer.max_rank):
                rank = min(self.scorer.max_rank, 2 ** (2 * chain.highest_rank - 1).bit_length())
            if (
                chain.least_residual
                < least
                > max(self.scorer.setting.full_residual, RANK_TOLERANCE**2)
            ):
                least = least * 1e-6
            if (rank, least) == (state.max_rank, state.least):
                batches.append(batch)
            state = _State(chain, rank, least)
        self.idle_caches.append(cache)
        return replace(state, chain=replace(state.chain, cache={})), batches

    def table(self, max_rank: int, least: float) -> Table:
        if (max_rank, least) not in self.tables:
            prior, setting = self.scorer.prior, self.scorer.setting
            self.tables[max_rank, least] = tabulate(
                prior, setting, max_rank, least, self.scorer.backend
            )
        return self.tables[max_rank, least]

    def steps(self, model: Bools) -> int:
        """For one batch, from a model of the cost and never from a clock."""
        (columns, rows), size = self.target.columns.shape, model[self.target.owners].sum() + 2.0
        seconds = 1e-9 * (300 + columns * (5 + 0.3 * size) + rows * size + size**3 / 30)
        return int(min(max(_TASK_SECONDS / 8 / seconds, min(4 * size, 64)), self.most_steps))


def sample_gaussian(
    space: Space,
    scorer: GaussianScorer,
    rng: np.random.Generator,
    run: Run,
    max_steps: int | None,
    tolerance: float,
) -> Sampled:
    reduced, firsts = scorer.reduced, space.geometry.starts[:-1]
    order = np.r_[firsts, np.setdiff1d(np.arange(len(space.owners)), firsts)]
    supported = space.log_size > -np.inf
    sizes, known = np.arange(len(supported)), np.flatnonzero(supported)
    # Sizes that the prior rules out are stepping stones: gaps are bridged, and the chain leaves
    # those below the smallest at once.
    log_size = np.interp(sizes, known, space.log_size[known], right=-np.inf)
    log_size -= 500 * np.maximum(known[0] - sizes, 0)

    starts = _starting_models(space, scorer, rng)
    rank = min(scorer.max_rank, max(32, 2 * int(scorer.fit(starts, solve=False)[1].rank.max())))
    table = tabulate(scorer.prior, scorer.setting, rank, 1e-3, scorer.backend)
    target = Target(
        columns=reduced.columns if len(order) == space.terms else reduced.columns[order],
        owners=space.owners[order],
        response=reduced.response,
        table=table,
        log_size=log_size,
        supported=supported,
        log_in=space.log_in,
        required=space.required,
        volume=space.volume,
        features=space.features,
        edges=space.edges,
    )
    most_steps = max(1, (max_steps or 2**62) // (4 * 8 * CHAINS))
    if space.backend == "reference":
        most_steps = min(most_steps, 50)
    advance = _Advance(target, scorer, most_steps, space.backend, {(rank, 1e-3): table})
    states = [_State(Chain(model), rank, 1e-3) for model in starts]
    scorer = replace(scorer, size=min(scorer.size, 16))
    rounds = None if max_steps else _ROUNDS
    return average_chains(
        space, scorer, advance, states, rng, max_steps or 2**62, run, tolerance, rounds
    )


def _starting_models(space: Space, scorer: GaussianScorer, rng: np.random.Generator) -> Bools:
    """From the smallest model to a large random one, so that chains which are stuck disagree."""
    largest = min(space.max_size, scorer.max_rank * 3 // 4, 64 if space.terms <= 200 else 8)
    too_large = np.arange(space.terms + 1) > space.max_size
    flat, models = replace(space, log_size=np.where(too_large, -np.inf, 0)), []
    for size in np.linspace(0, largest, CHAINS).astype(int).tolist():
        while True:
            model = space.with_parents(rng.permutation(space.terms)[None] < size)
            if log_weights(flat, scorer, pack(model))[0] > -np.inf:
                break
            if size == 0:
                raise no_models()
            size = size * 2 // 3
        models.append(model[0])
    return np.array(models)
