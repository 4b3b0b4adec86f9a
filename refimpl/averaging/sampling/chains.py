"""Run several Markov chains until every inclusion probability is precise enough."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from refimpl._parallel import ordered_map, progress_bar
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.averaging.enumeration.listing import coefficient_moments, log_weights
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.space import Space, unpack
from refimpl.core import costs
from refimpl.priors.base import Scorer
from refimpl.reference.moments import thin

ROUND = 8  # batches from each chain
STANDARD_ERROR = 0.002
_BINS = 64  # a chain's batches are pooled into between half this many bins and this many
_FOLLOWED = 96  # the most terms that get control variates
_SKEW_ALLOWANCE = 1.5  # skewness s stretches a t statistic's tail at z by about 1 + s z / 3


class Controls(NamedTuple):
    """The sums that fit control variates for G: the followed terms' indicators, and the size."""

    products: Floats
    """Of the outer product of [G, 1] and [the followed terms' probabilities, 1]."""
    flows: Floats
    """The Dirichlet form: of each move's death rate times the outer product of its change in G."""


class Batch(NamedTuple):
    """Sums over a stretch of one chain, each state weighted by the time spent in it."""

    steps: int
    time: float
    inclusion: Floats
    """Of each term's probability given the others, or of any other unbiased estimate of it."""
    models: Array
    weights: Floats
    """Some of the states, packed eight terms to a byte, with weights whose sum estimates `time`."""
    drift: Floats | None = None
    """Of each term's rate of entry less its rate of exit, and last of their sum. With a row for
    each of several kinds of move, each row has its own multiples."""
    controls: Controls | None = None


Advance: TypeAlias = Callable[[Any, np.random.Generator, Ints, int], tuple[Any, list[Batch]]]
"""Takes a chain's state, a generator, the terms to follow and a batch's length. Runs for a
fraction of a second, and returns the new state and any finished batches: as many for each chain."""

Confer: TypeAlias = Callable[[list[Any], float, Callable[[], tuple[Array, Floats]]], None]
"""Takes the chains' states, their largest error over the target, and a function that gives the
distinct models so far with their weights. It updates the states."""


@dataclass(frozen=True, kw_only=True)
class Sampled(Posterior):
    """Answers from a weighted sample of distinct models, sharpened by what is known exactly."""

    log_weight: Callable[[Array], Floats]
    """The exact unnormalized log posterior of packed models."""
    steps: int

    def any_of(self, terms: list[int]) -> float:
        # The expected count is known better than the sample knows it, so regress on it.
        counts, inclusion = self.count_held(terms), self.inclusion[terms]
        centred = counts - self.weights @ counts
        spread = self.weights @ centred**2
        slope = self.weights @ (centred * (counts > 0)) / spread if spread > 1e-12 else 0
        estimate = self.weights @ (counts > 0) + slope * (inclusion.sum() - self.weights @ counts)
        return float(np.clip(estimate, inclusion.max(initial=0), min(1, inclusion.sum())))

    def top(self, count: int) -> tuple[Bools, Floats]:
        # Ratios among the models seen most are exact; only their total comes from the sample.
        common = np.argsort(-self.weights, kind="stable")[: max(2000, 4 * count)]
        logs = self.log_weight(self.models[common])
        best = np.argsort(-logs, kind="stable")
        exact = np.exp(logs[best] - logs.max())
        heavy = max(1, np.count_nonzero(self.weights > min(5 / len(self.weights), 0.002)))
        exact /= max(exact[:heavy].sum() / self.weights[common[best[:heavy]]].sum(), exact.sum())
        return unpack(self.models[common[best[:count]]], len(self.inclusion)), exact[:count]


def average_chains(
    space: Space,
    scorer: Scorer,
    advance: Advance,
    states: list[Any],
    rng: np.random.Generator,
    budget: int,
    run: Run,
    target: float = STANDARD_ERROR,
    max_rounds: int | None = None,
    longest: int = 1,
    confer: Confer | None = None,
) -> Sampled:
    """Advance a chain from each state, in rounds, until `target` is met or a budget ends.

    Batches grow with the run, from a length of 1 to `longest`, so that an easy run ends early.
    After each round, `confer` lets the chains share what they have learnt.
    """
    chains = [_Chain(space.terms) for _ in states]
    followed = np.zeros(0, dtype=np.intp)
    steps, rounds, next_look, shown = 0, 0, 2, 0.0
    with progress_bar(1, "Sampling", run.progress) as show:
        while True:
            length = min(chains[0].next_span, longest)
            made = _round(advance, states, (followed, length), rng, run)
            for chain, batches in zip(chains, made, strict=True):
                steps += sum(batch.steps for batch in batches)
                chain.extend(batches, length)
            rounds += 1
            spent = max(steps / budget, rounds / (max_rounds or np.inf))
            if rounds == 1 or rounds >= next_look or spent >= 1:
                # The terms most in doubt have the largest errors, so the rest wait for the end.
                for count in 2 * _FOLLOWED, space.terms:
                    inclusion, error = _estimate(chains, followed, count)
                    worst = error.max(initial=0)
                    done = spent >= 1 or (worst <= target and rounds >= (2 if longest > 1 else 4))
                    if not done:
                        break
                if done:
                    break
                followed = _follow(followed, inclusion)
                next_look = rounds + max(1, rounds // 5)
                progress = max(shown, min(1, target / max(worst, target)) ** 2, spent)
                show(progress - shown)
                shown = progress
            if confer:
                confer(states, worst / target, partial(_distinct, chains))

    models, weights = _distinct(chains)
    models, weights = models[order := scorer.arrange(models)], weights[order]
    affordable = max(2**10, costs.MOMENTS_SECONDS / scorer.seconds) if run.reported else 1
    kept, shares = thin(weights, int(min(affordable, 2**8 + 0.25 / target**2)))
    _, mean, variance = coefficient_moments(space, scorer, models[kept], shares, run)
    account = (
        f"MCMC, {len(chains)} chains and {steps:,} steps in all; inclusion probabilities have a "
        f"Monte Carlo standard error of at most {worst:.2g}."
    )
    return Sampled(
        method="mcmc",
        account=account + budget_warning(worst, target),
        converged=bool(worst <= target),
        inclusion=inclusion,
        inclusion_error=error,
        mean=mean,
        variance=variance,
        log_evidence=np.nan,
        models=models,
        weights=weights,
        steps=steps,
        log_weight=partial(log_weights, space, scorer),
    )


def budget_warning(error: float, target: float) -> str:
    return f" THE BUDGET ENDED before that reached {target:g}: raise max_steps." * bool(
        error > target
    )


def _round(
    advance: Advance,
    states: list[Any],
    request: tuple[Ints, int],
    rng: np.random.Generator,
    run: Run,
) -> list[list[Batch]]:
    """At least `ROUND` more batches from each chain. It updates `states`."""
    made: list[list[Batch]] = [[] for _ in states]
    while len(made[0]) < ROUND:
        seeds = rng.integers(2**63, size=len(states))
        tasks = [(state, seed, *request) for state, seed in zip(states, seeds, strict=True)]
        for i, done in enumerate(ordered_map(partial(_task, advance), tasks, run.n_jobs)):
            states[i], batches = done
            made[i] += batches
    return made


def _task(advance: Advance, task: tuple[Any, int, Ints, int]) -> tuple[Any, list[Batch]]:
    state, seed, followed, length = task
    return advance(state, np.random.default_rng(seed), followed, length)


class _Chain:
    """One chain's history in bins of equal length, which doubles whenever they are too many."""

    def __init__(self, terms: int) -> None:
        self.bins: list[Batch] = []
        self.span = self.filled = 1
        self.sample_size = int(np.clip(2**18 // max(terms, 1), 32, 256))

    @property
    def next_span(self) -> int:
        return self.span * (2 if len(self.bins) == _BINS and self.filled == self.span else 1)

    def extend(self, batches: list[Batch], length: int) -> None:
        for batch in batches:
            if self.filled < self.span:
                self.bins[-1] = self._join(self.bins[-1], batch)
                self.filled += length
                continue
            if len(self.bins) == _BINS:
                self.bins = list(map(self._join, self.bins[::2], self.bins[1::2]))
                self.span *= 2
            self.bins.append(batch)
            self.filled = length

    def settled(self) -> list[Batch]:
        """All but the first eighth, which is warm-up."""
        return self.bins[len(self.bins) // 8 :]

    def _join(self, a: Batch, b: Batch) -> Batch:
        weights = np.concatenate([a.weights, b.weights])
        kept, weights = (
            thin(weights, self.sample_size) if weights.any() else (slice(0), weights[:0])
        )
        return Batch(
            a.steps + b.steps,
            a.time + b.time,
            a.inclusion + b.inclusion,
            np.concatenate([a.models, b.models])[kept],
            weights,
            None if a.drift is None or b.drift is None else a.drift + b.drift,
            _pooled([a, b]),
        )


def _pooled(batches: list[Batch]) -> Controls | None:
    """The sum of the latest controls. Terms are only ever appended to those that are followed."""
    parts = [batch.controls for batch in batches if batch.controls]
    parts = [part for part in parts if len(part.flows) == len(parts[-1].flows)]
    return Controls(*map(sum, zip(*parts, strict=True))) if parts else None  # type: ignore[arg-type]


def _follow(followed: Ints, inclusion: Floats) -> Ints:
    """Add the terms that are most in doubt."""
    doubt = inclusion * (1 - inclusion)
    doubt[followed] = 0
    new = np.argsort(-doubt, kind="stable")[: _FOLLOWED - len(followed)]
    new = new[doubt[new] > 0.002]
    return np.r_[followed, new] if (doubt[new] > 0.02).any() else followed


def _estimate(chains: list[_Chain], followed: Ints, count: int) -> tuple[Floats, Floats]:
    """Inclusion probabilities, and standard errors for the `count` terms that are most in doubt."""
    bins = [batch for chain in chains for batch in chain.settled()]
    time = np.reshape([batch.time for batch in bins], (len(chains), -1))
    inclusion = sum(batch.inclusion for batch in bins) / time.sum()
    error, terms = np.zeros(len(inclusion)), np.argsort(np.abs(inclusion - 0.5))[:count]
    terms = np.append(followed, terms[~np.isin(terms, followed)])
    sums = np.reshape([batch.inclusion[terms] for batch in bins], (*time.shape, -1))
    error[terms] = _ratio(sums, time)[1]
    controls = _pooled(
        sorted(bins, key=lambda batch: len(batch.controls.flows) if batch.controls else 0)
    )
    if len(followed) and controls and controls.products.shape[1] == len(followed) + 1:
        # A function's drift, its expected rate of change, averages to zero. Adding the multiples of
        # Dellaportas and Kontoyiannis (2012) cancels the chain's slow swings among rival terms.
        products, flows = controls
        means = products[-1, :-1] / products[-1, -1]
        covariance = products[:-1, :-1] - np.outer(products[:-1, -1], means)
        multiples = np.linalg.solve(flows + np.diag(1e-6 * flows.diagonal() + 1e-3), covariance)
        drifts, places = [b.drift for b in bins if b.drift is not None], np.append(followed, -1)
        changes = np.array([drift[..., places].ravel() for drift in drifts]) @ multiples
        plain = sums[..., : len(followed)]
        steadier, smaller = _ratio(plain + changes.reshape(plain.shape), time)
        better = smaller < error[followed]
        inclusion[followed[better]], error[followed[better]] = steadier[better], smaller[better]
    return np.clip(inclusion, 0, 1), error


def _ratio(sums: Floats, time: Floats) -> tuple[Floats, Floats]:
    """Σ sums / Σ time over chains and bins, with Geyer's initial-sequence standard error.

    Residuals are about the mean of all chains, so chains that disagree show as autocorrelation.
    A run that meets too few of a term's rare bursts understates both its probability and its
    variance, so the error is widened by the estimate's skewness, which is 1 / √k for k bursts.
    """
    estimate = sums.sum(axis=(0, 1)) / time.sum()
    residuals = sums - time[..., None] * estimate
    length = time.shape[1]

    def lagged(part: Floats, lag: int) -> Floats:
        return np.einsum("cbj,cbj->j", part[:, lag:], part[:, : length - lag])

    open_, part, plain = np.arange(len(estimate)), residuals, lagged(residuals, 0)
    variance = plain + 2 * lagged(residuals, 1)
    for lag in range(2, length - 1, 2):
        pair = lagged(part, lag) + lagged(part, lag + 1)
        open_, part = open_[pair > 0], part[..., pair > 0]
        variance[open_] += 2 * pair[pair > 0]
        if not len(open_):
            break
    variance = np.maximum(variance, plain)
    # A burst that spans m bins makes the variance m times, and the third moment m² times, as large.
    third = np.einsum("cbj,cbj,cbj->j", residuals, residuals, residuals)
    skewness = np.minimum(np.abs(third) * np.sqrt(variance) / (plain**2 + 1e-300), 1)
    return estimate, np.sqrt(variance) * (1 + _SKEW_ALLOWANCE * skewness) / time.sum()


def _distinct(chains: list[_Chain]) -> tuple[Array, Floats]:
    batches = [batch for chain in chains for batch in chain.settled()]
    models = np.concatenate([batch.models for batch in batches])
    weights = np.concatenate([batch.weights for batch in batches])
    models, weights = models[weights > 0], weights[weights > 0]
    keys = np.ascontiguousarray(models).view(f"V{models.shape[1]}")[:, 0]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    kept, weights = thin(np.bincount(inverse, weights).astype(float), 2**14)
    return models[first[kept]], weights / weights.sum()
