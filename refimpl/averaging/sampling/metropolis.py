"""MCMC over models that a scorer fits one by one.

Chains run in groups. Those of a group leave one model together and then step independently. Their
common start makes a mode that is hard to leave show as disagreement between the groups, as it would
between single chains. Where a kernel takes the steps, a group is a single chain.

The chains walk on a rough posterior. At each of their stops, an importance weight corrects it.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logsumexp

from refimpl._backend import twin
from refimpl._parallel import ordered_map
from refimpl._types import Array, Backend, Bools, Floats, Ints
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.sampling.chains import ROUND, Batch, Controls, average_chains
from refimpl.averaging.sampling.moves import Moves, Rates
from refimpl.averaging.sampling.starts import as_rows, as_sets, plan_chains
from refimpl.averaging.sampling.walks import SAMPLES, Weights, walk
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import Space, no_models, pack, unpack
from refimpl.core import costs
from refimpl.priors.base import Scorer

_WARM_UP = 4  # batches
_FEWEST_WATCHED, _MOST_WATCHED = 16, 48


@dataclass
class _Group:
    """Parallel chains, and what they have learnt."""

    models: Array
    inclusion: Floats
    """A running estimate, over `batches` batches."""
    batches: int = 0
    stops: int = 0
    log_ratio: float = 0.0
    """About the log of the mean importance weight."""
    caches: tuple[dict[bytes, float], ...] = field(default_factory=lambda: ({}, {}))
    """Of the rough and of the exact log weights."""
    rates: Rates = field(init=False)
    watched: Ints = field(init=False)
    looks: Ints = field(init=False)
    paces: Floats = field(init=False)
    """For single and then for joint moves: the pace at which each look flips a watched term."""

    def adapt(self, moves: Moves) -> None:
        """Set the rates of proposals, and look at the moves of the terms most in doubt."""
        # These rates would suit the terms if they were independent.
        odds = (self.inclusion + 1e-9) / (1 + 1e-9 - self.inclusion)
        births, deaths = np.clip(odds, min(0.3, 2 / len(odds)), 1), np.clip(1 / odds, 0.3, 1)
        # The terms most in doubt have the largest errors, so both of their rates are raised.
        doubt = self.inclusion * (1 - self.inclusion)
        pace = (doubt + 0.002) ** 0.25
        self.rates = moves.rates(pace * births, pace * deaths)
        count = np.clip(np.sum(doubt > doubt.max() / 6), _FEWEST_WATCHED, _MOST_WATCHED)
        self.watched = np.argsort(-doubt, kind="stable")[:count]
        joint = (moves.likeness > 0.2) & np.isin(moves.terms, self.watched).any(axis=1)
        self.looks = np.r_[self.watched, np.flatnonzero(joint)]
        flips = (moves.terms[self.looks, :, None] == self.watched).any(axis=1)
        kinds = np.array([self.looks < len(doubt), moves.likeness[self.looks]])
        self.paces = kinds[..., None] * flips


def sample_scored(
    space: Space,
    scorer: Scorer,
    rough: Scorer,
    response: Floats,
    rng: np.random.Generator,
    run: Run,
    max_steps: int | None,
    target: float,
) -> Posterior:
    """Run chains until `target` is met, or until `max_steps` models have been looked at.

    The posterior is that of `scorer`, and the chains walk on that of `rough`, which may be it.
    """
    starts, joint = plan_chains(space, rough, response, rng, run)
    design = rough.design if isinstance(rough, GlmScorer) and not space.function else None
    compiled = design is not None and design.rows.compiled and not design.compact
    seconds = costs.metropolis_step(rough.seconds, space.terms, compiled)
    budget = max_steps or max(int(costs.SAMPLING_SECONDS / seconds), 10**6)
    # A batch must outlast a visit to a rare mode, however few the terms.
    stride = int(np.clip(space.terms // SAMPLES, 16 if compiled else 5, 32))
    affordable = budget // (8 * len(starts) * ROUND * SAMPLES * stride)
    most = min(4e-3 / rough.seconds, affordable, 256)  # stops in a batch
    stops = int(np.clip(min(most, 0.16 / target), 1, 64))
    longest = 2 ** int(np.log2(max(most / stops, 1))) if compiled else 1
    if longest > 1:  # such a run may end after half as many batches
        stops, longest = 2 * stops, longest // 2
    chains, backend = (1, space.backend) if compiled else (stops, "reference")
    moves = Moves.build(space, joint, rng)
    sampler = _Sampler(space, scorer, rough, backend, moves, chains, stops // chains, stride)
    tasks = list(zip(starts, rng.integers(2**63, size=len(starts)), strict=True))
    groups = list(ordered_map(sampler.start, tasks, run.n_jobs))
    modes = np.array([group.models[0] for group in groups])
    if (logs := Weights(space, rough, {}).of(modes)).max() == -np.inf:
        raise no_models()
    # Starts stay apart if they might all matter. A hopeless one could only trap its group.
    kept = np.where(logs > logs.max() - 15, np.arange(len(logs)), logs.argmax())
    groups, modes = [deepcopy(groups[i]) for i in kept], modes[kept]
    if compiled and not max_steps and isinstance(rough, GlmScorer):  # the models' size is now known
        size = unpack(modes, space.terms)[:, rough.owners].sum(axis=1).mean() + 2
        budget = max(int(costs.SAMPLING_SECONDS / rough.seconds_at(size)), 10**5)
    # One move leads from each mode to each other.
    gaps = unpack(np.unique(np.concatenate(modes ^ modes[:, None]), axis=0), space.terms)
    if jumps := [tuple(np.flatnonzero(gap).tolist()) for gap in gaps if gap.sum() > 1]:
        joint = as_rows(as_sets(joint) + jumps)
        sampler = replace(sampler, moves=Moves.build(space, joint, rng))
    result = average_chains(
        space, scorer, sampler.advance, groups, rng, budget, run, target, longest=longest
    )
    # What no chain met leaves no trace in the errors, and may be as common as three in all.
    unseen = min(3 / sum(group.stops for group in groups), target / 4)
    return replace(
        result,
        inclusion=np.where(space.required, 1, result.inclusion),
        inclusion_error=np.maximum(result.inclusion_error, unseen),
    )


@dataclass(frozen=True)
class _Sampler:
    space: Space
    scorer: Scorer
    rough: Scorer
    backend: Backend
    moves: Moves
    chains: int
    stops: int
    """Of each chain, in the shortest batch."""
    stride: int

    def start(self, task: tuple[Bools, int]) -> _Group:
        """Climb from a model by single and joint moves, for as long as the gains are clear."""
        space, rng = self.space, np.random.default_rng(task[1])
        away = 500.0 * (space.log_size == -np.inf)
        slope = Weights(replace(space, log_size=space.bridged_sizes() - away), self.rough, {})
        moves = np.flatnonzero(~self.moves.paired)
        model = pack(task[0][None])
        log = slope.of(model)[0]
        while True:
            near = self.moves.apply(np.repeat(model, len(moves), axis=0), moves)
            logs = slope.of(near)
            if not logs.max() > log + 1:
                break
            best = np.argmax(np.where(logs > log + 1, logs + rng.gumbel(size=len(logs)), -np.inf))
            model, log = near[[best]], logs[best]
        chances = np.zeros(space.terms + 1)
        np.maximum.at(chances, self.moves.terms[moves], expit(logs - log)[:, None])
        inclusion = np.abs(unpack(model, space.terms)[0] - chances[:-1])
        return _Group(np.repeat(model, self.chains, axis=0), inclusion)

    def advance(
        self, group: _Group, rng: np.random.Generator, followed: Ints, length: int
    ) -> tuple[_Group, list[Batch]]:
        """One batch, so that Ctrl-C need not wait long. The first few are warm-up."""
        counted = group.batches - _WARM_UP
        if counted < 0 or counted % ROUND == 0:  # rules that followed closely would bias the walk
            group.adapt(self.moves)
        batch = self._batch(group, rng, followed, self.stops * length)
        return group, [batch] * (counted >= 0)

    def _batch(self, group: _Group, rng: np.random.Generator, followed: Ints, stops: int) -> Batch:
        """A term's estimate is its share of the steps or, if it is watched, its probability given
        the other terms at each stop."""
        weights, watched = Weights(self.space, self.rough, group.caches[0]), group.watched
        done = twin(walk, self.backend)(
            weights, self.moves, group.rates, group.models, stops, self.stride, group.looks, rng
        )
        group.models, count = done.models[-1, :, -1], done.logs.size
        sample = done.models.reshape(count, SAMPLES, -1)
        models = unpack(sample[:, -1], self.space.terms)
        flows = expit(done.near - done.logs[..., None]).reshape(count, -1)
        drifts = np.zeros((count, 2, self.space.terms + 1))
        drifts[..., watched] = np.swapaxes(flows @ group.paces * (1 - 2 * models[:, watched]), 0, 1)
        chances = models + drifts[:, 0, :-1]

        inclusion = (shares := done.visits / (SAMPLES * self.stride)).copy()
        inclusion[watched] = chances[:, watched].sum(axis=0)
        group.batches, group.stops = group.batches + 1, group.stops + count
        # Later batches count for more.
        latest = (shares + inclusion) / (2 * count)
        group.inclusion = group.inclusion + 2 / (group.batches + 3) * (latest - group.inclusion)

        ratios = np.ones(count)
        if self.scorer is not self.rough:
            sample = sample[:, -1:]
            ratios = self._ratios(group, sample[:, 0], done.logs.ravel())
        return Batch(
            steps=count * SAMPLES * self.stride + int(np.count_nonzero(flows)),
            time=ratios.sum(),
            inclusion=inclusion + (ratios - 1) @ models,
            models=sample.reshape(-1, sample.shape[2]),
            weights=np.repeat(ratios / sample.shape[1], sample.shape[1]),
            drift=drifts.sum(axis=0),
            controls=_least_squares(drifts[..., np.append(followed, -1)], chances[:, followed]),
        )

    def _ratios(self, group: _Group, packed: Array, rough: Floats) -> Floats:
        """Importance weights. Their scale is set in warm-up, to make their mean about 1."""
        logs = Weights(self.space, self.scorer, group.caches[1]).of(packed.copy()) - rough
        if group.batches <= _WARM_UP and (mean := logsumexp(logs) - np.log(len(logs))) > -np.inf:
            group.log_ratio += 2 / (group.batches + 1) * (mean - group.log_ratio)
        return np.exp(logs - group.log_ratio)


def _least_squares(drifts: Floats, chances: Floats) -> Controls:
    """The normal equations of the multiples that best cancel the swings of `chances`.

    The stops are nearly independent, and are no path of the process whose drifts these are. So the
    drifts' own products stand in for its Dirichlet form. The ridge keeps a drift that is nearly
    always tiny, and owes its zero mean to rare events, from being blown up.
    """
    ones, drifts = np.ones(len(drifts)), drifts.reshape(len(drifts), -1)
    flows = drifts.T @ drifts + 1e-3 * len(drifts) * np.eye(drifts.shape[1])
    return Controls(np.c_[-drifts, ones].T @ np.c_[chances, ones], flows.astype(np.float32))
