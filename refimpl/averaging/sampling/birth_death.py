"""Sample Gaussian models with the birth-and-death kernel."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.birth_death_python import (
    NO_DARTS,
    PICKS,
    Darts,
    LiveMoves,
    Stretches,
    Target,
    run_process,
)
from refimpl._kernels.table_python import Table
from refimpl._numerics.quadrature import normalized
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.enumeration.listing import log_weights
from refimpl.averaging.posterior import Run
from refimpl.averaging.sampling.chains import ROUND, Batch, Controls, Sampled, average_chains
from refimpl.averaging.sampling.experience import Experience
from refimpl.averaging.sampling.starts import plan_chains
from refimpl.averaging.sampling.subsets import busy_moves
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.tabulate import tabulate
from refimpl.averaging.space import Space, pack, padded, unpack
from refimpl.core import costs
from refimpl.reference.linkage import clusters
from refimpl.reference.tolerance import RANK_TOLERANCE

_LONGEST = 64  # the longest batch, in units of the first
_SHORTEST = 64  # steps in a first batch; later ones grow, to spread the set-up of a round
_RESTARTS = 1 / 4  # the time spent in drawing the live terms afresh, over the time in steps
_DARTS = 3  # for each time that the live terms are drawn afresh, while the model is a known one
_KNOWN, _MOST_KNOWN = 64, 4096  # models to dart among: for each round so far, and at most


@dataclass
class _ChainState:
    """Where a chain is, and what it has learnt."""

    model: Bools
    extent: tuple[int, float]
    """Its table's largest rank and least residual."""
    shared: Experience
    """What all the chains knew when they last met."""
    known: Experience
    darts: Darts = NO_DARTS
    tasks: int = 0
    used_subsets: bool = False


@dataclass(frozen=True)
class _BirthDeath:
    target: Target
    space: Space
    scorer: GaussianScorer
    most_steps: int
    least_time: float
    """With `most_steps`, the limits on one batch."""
    first_rate: float
    """A guess at the steps in a unit of time."""
    tables: dict[tuple[int, float], Table]
    """Wide data could need a vast table, so a chain's grows only when the chain asks past it."""
    idle_caches: list[dict[str, Any]] = field(default_factory=list)
    """A task borrows one, so chains that share a thread share what the kernel has worked out."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "idle_caches": []}

    def confer(
        self,
        states: list[_ChainState],
        shortfall: float,
        sample: Callable[[], tuple[Array, Floats]],
    ) -> None:
        """Pool what the chains know. Learn darts and joint moves whenever the run has doubled in
        length, if it has far enough to go to repay that."""
        shared = states[0].shared.pooled([state.known for state in states])
        ranks, residuals = zip(*(state.extent for state in states), strict=True)
        darts, rounds = states[0].darts, states[0].tasks
        if rounds > 2 and rounds.bit_count() == 1 and shortfall > (1.5 if len(darts.shares) else 4):
            models, weights = sample()
            commonest = np.argsort(-weights, kind="stable")[: min(_KNOWN * rounds, _MOST_KNOWN)]
            darts = self.darts_among(models[commonest])
            shared = shared.with_partners(models, weights)
        for state in states:
            state.shared, state.known, state.darts = shared, shared.copy(), darts
            state.extent = max(ranks), min(residuals)

    def darts_among(self, models: Array) -> Darts:
        logs = log_weights(self.space, self.scorer, models)
        return Darts(padded(unpack(models, self.space.terms)), normalized(logs[None])[1][0])

    def advance(
        self, state: _ChainState, rng: np.random.Generator, followed: Ints, length: int
    ) -> tuple[_ChainState, list[Batch]]:
        """A round of batches on the busiest moves. Now and then all moves are surveyed first."""
        known, p = state.known, len(state.model)
        target = replace(self.target, cache={})
        with suppress(IndexError):
            target.cache.update(self.idle_caches.pop())
        if state.tasks.bit_count() <= 1:
            rate = known.steps_in_a_unit(1) if state.tasks else self.first_rate
            time = np.clip(1.5 * self.least_time, 4, 16) / (2 if state.tasks else 1)
            steps = min(int(rate * time) + int(state.model.sum()), self.most_steps)
            every = LiveMoves(np.ones((2, p)), known.joint, known.paces, steps / 4)
            numbers = np.arange(len(known.joint))
            self.run(state, target, every, numbers, 1, steps, followed[:0], rng)
        state.tasks += 1

        moves, numbers = busy_moves(known, followed)
        moves, steps = self.plan(state, moves, length)
        done = self.run(state, target, moves, numbers, ROUND, steps, followed, rng)
        self.idle_caches.append(target.cache)
        return state, _as_batches(done, moves.joint, followed)

    def plan(self, state: _ChainState, some: LiveMoves, length: int) -> tuple[LiveMoves, int]:
        """The moves (of every term, unless that costs twice as much), and a batch's steps."""
        inclusion, (columns, rows) = state.known.probabilities, self.target.columns.shape
        shares = some.chances * [1 - inclusion, inclusion]
        absent, present = shares[:, self.target.owners].sum(axis=1)
        size, joint = inclusion[self.target.owners].sum(), 10 * np.sum(some.joint >= 0)
        rows *= self.target.gram is None
        cost = costs.birth_death_step(absent + present + joint, rows, present)
        whole = costs.birth_death_step(columns + joint, 0, size)
        chances = np.ceil(some.chances * PICKS) / PICKS
        if 2 * cost > whole:
            chances, cost = np.ones_like(chances), whole
        state.used_subsets |= cost < whole
        rate = state.known.steps_in_a_unit(chances[1])
        least = max(int(self.least_time * rate), _SHORTEST * min(state.tasks, 4))
        most = max(int(2 * costs.TASK_SECONDS / ROUND / cost), 16)
        steps = min(least * length, most, self.most_steps)
        stretch = costs.birth_death_restart(columns, absent + size, rows, size) / cost / _RESTARTS
        dart_rate = _DARTS * rate / stretch
        stretch = min(stretch if cost < whole else np.inf, steps)
        return LiveMoves(chances, some.joint, some.pace, stretch, state.darts, dart_rate), steps

    def run(
        self,
        state: _ChainState,
        target: Target,
        moves: LiveMoves,
        numbers: Ints,
        batches: int,
        steps: int,
        followed: Ints,
        rng: np.random.Generator,
    ) -> Stretches:
        """Update the state by some batches. `numbers` are the joint moves' among all known."""
        scorer, p = self.scorer, len(state.model)
        while True:
            if state.extent not in self.tables:
                table = tabulate(scorer.prior, scorer.setting, *state.extent, scorer.backend)
                self.tables[state.extent] = table
            target = replace(target, table=self.tables[state.extent])
            stride = steps // 48 | 1  # an odd one keeps models of both odd and even size
            done = twin(run_process, scorer.backend)(
                target, moves, state.model, batches, steps, followed, stride, rng
            )
            state.model = done.model
            if done.least_residual <= RANK_TOLERANCE**2:
                scorer.require_noise(state.model)
            extent, state.extent = state.extent, self.extent_for(done, *state.extent)
            if extent == state.extent:
                break
        known, places = state.known, np.r_[:p, p + numbers]
        known.time += done.times.sum()
        known.inclusion = known.inclusion + done.inclusion.sum(axis=0)
        births = done.births.sum(axis=0) / moves.pace
        births[:p] *= moves.chances[0] / moves.chances[1]
        known.births[places] += births
        known.exposure[places] += done.exposure
        return done

    def extent_for(self, done: Stretches, rank: int, least: float) -> tuple[int, float]:
        """The table's extent, or a larger one if the chain has asked past it."""
        if rank < min(done.highest_rank, self.scorer.max_rank):
            rank = min(self.scorer.max_rank, 2 ** (2 * done.highest_rank - 1).bit_length())
        if least > max(done.least_residual, self.scorer.setting.full_residual, RANK_TOLERANCE**2):
            least *= 1e-6
        return rank, least


def _as_batches(done: Stretches, joint: Ints, followed: Ints) -> list[Batch]:
    p, net = len(done.model), done.births - done.deaths
    drift = net[:, :p]
    np.add.at(drift.T, joint[joint >= 0], net[:, p + np.nonzero(joint >= 0)[0]].T)
    drift = np.column_stack([drift, drift.sum(axis=1)])
    models, ends = pack(done.models), done.batch_of.searchsorted(np.arange(ROUND + 1))
    batches = [
        Batch(int(steps), time, inclusion, models[a:b], done.weights[a:b], net)
        for steps, time, inclusion, (a, b), net in zip(
            done.steps, done.times, done.inclusion, pairwise(ends), drift, strict=True
        )
    ]
    controls = Controls(done.products, _dirichlet_form(done.deaths.sum(axis=0), joint, followed))
    return [*batches[:-1], batches[-1]._replace(controls=controls)]


def _dirichlet_form(deaths: Floats, joint: Ints, followed: Ints) -> Floats:
    """`Controls.flows`, from the deaths of each move."""
    single, several = np.split(deaths, [len(deaths) - len(joint)])
    joint, several = joint[several > 0], several[several > 0]
    changes = np.column_stack(
        [(joint[:, :, None] == followed).any(axis=1), (joint >= 0).sum(axis=1)]
    )
    form = np.diag(own := np.append(single[followed], single.sum()))
    form[-1] = form[:, -1] = own
    return form + changes.T * several @ changes


def sample_gaussian(
    space: Space,
    scorer: GaussianScorer,
    rng: np.random.Generator,
    run: Run,
    max_steps: int | None,
    tolerance: float,
) -> Sampled:
    reduced, volume = scorer.reduced, space.volume
    fitted = replace(space, geometry=reduced.geometry)  # group terms change the columns
    starts, joint = plan_chains(fitted, scorer, reduced.response, rng, run)
    rank = min(scorer.max_rank, max(32, 2 * int(scorer.fit(starts, solve=False)[1].rank.max())))
    table = tabulate(scorer.prior, scorer.setting, *(extent := (rank, 1e-3)), scorer.backend)
    pairs, heights = reduced.geometry.tree(scorer.backend)
    target = Target(
        columns=reduced.columns,
        owners=space.owners,
        response=reduced.response,
        table=table,
        log_parts=space.bridged_sizes() + (volume.log_shares if volume else [[-np.inf], [0]]),
        supported=space.log_size > -np.inf,
        log_in=space.log_in,
        required=space.required,
        weights=volume.weights if volume else None,
        features=space.features,
        edges=space.edges,
        originals=clusters(pairs[heights == 0], space.terms),
        gram=reduced.geometry.gram,
    )
    most_steps = max(1, (max_steps or 2**62) // (2 * ROUND * len(starts)))
    # Models that the first two rounds never meet may hold about 3 / time of the probability.
    least_time = 3 / tolerance / (2 * ROUND * len(starts))
    rate = 2 + 2 * starts[0].sum()
    sampler = _BirthDeath(target, space, scorer, most_steps, least_time, rate, {extent: table})
    known = Experience.start(space.terms, joint)
    states = [_ChainState(one, extent, known, known.copy()) for one in starts]
    scorer = replace(scorer, size=min(scorer.size, max(16, starts[0, space.owners].sum())))
    rounds = None if max_steps else costs.ROUNDS
    budget = max_steps or 2**62
    result = average_chains(
        space,
        scorer,
        sampler.advance,
        states,
        rng,
        budget,
        run,
        tolerance,
        rounds,
        _LONGEST,
        sampler.confer,
    )
    # A term that was never live leaves no trace in its error. The surveys showed it to be light.
    unseen = tolerance / 10 * any(state.used_subsets for state in states) * (space.log_in > -np.inf)
    return replace(result, inclusion_error=np.maximum(result.inclusion_error, unseen))
