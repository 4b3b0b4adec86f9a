"""A birth-and-death process on models, in continuous time, whose stationary law is the posterior.

A move is one term, or a set of terms that enter and leave together. Each move whose terms are in
dies at rate 1. Each whose terms are out is born at a rate equal to their posterior odds given the
others, which balances the two flows. So even a term with overwhelming evidence dies regularly. The
chain then spends next to no time without it, and the birth that follows picks among the term and
its rivals by their odds: an informed swap. A move's pace multiplies both of its rates, which keeps
the balance.

Among many terms, only some are live at a time. Which they are is an auxiliary variable of a Gibbs
sampler: a term that is out is live with a chance of its own, and so is one that is in. Given the
live terms, the posterior is the usual one on them, with each one's odds multiplied by the ratio of
its two chances. They are drawn afresh at a rate that depends on the model alone.

A last move darts among some known models: from any of them to any other, in proportion to their
exact probabilities. It joins modes that births and deaths would seldom pass between.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._kernels.table_python import Table, look_up
from refimpl._types import Bools, Floats, Ints

PICKS = 2**16  # whether a term is live is decided by a random number below this


@dataclass(frozen=True)
class Target:
    """A Gaussian posterior over models."""

    columns: Floats
    """A row for each column, in the order of their terms."""
    owners: Ints
    response: Floats
    table: Table
    log_parts: Floats
    """By size, the prior's two parts. The first is multiplied by the volume and the `weights`."""
    supported: Bools
    """By size. The chain may cross other sizes, as `log_parts` weighs them; they do not count."""
    log_in: Floats
    required: Bools
    weights: Floats | None
    """None if the prior has no volume, and so allows linearly dependent columns."""
    features: Floats | None
    edges: Ints
    """Rows of (child, parent)."""
    originals: Ints
    """The first of each term's exact copies."""
    gram: Floats | None
    """The columns' inner products, if they are at hand."""
    cache: dict[str, Any] = field(default_factory=dict)
    """The kernel's, to keep work from one call to the next. Like the two above, it saves time."""


class Darts(NamedTuple):
    """The known models."""

    terms: Ints
    """A row for each, padded with -1."""
    shares: Floats
    """In proportion to their posterior probabilities."""


NO_DARTS = Darts(np.zeros((0, 1), dtype=np.intp), np.zeros(0))


class LiveMoves(NamedTuple):
    """Moves of one term are numbered first, and then those of several."""

    chances: Floats
    """By term: its chance of being live when it is out and, in a second row, when it is in. Each
    is a multiple of 1 / PICKS."""
    joint: Ints
    """The terms of each move of several, padded with -1. They are always live."""
    pace: Floats
    stretch: float = 16.0
    """About so many steps pass before the live terms are drawn afresh."""
    darts: Darts = NO_DARTS
    dart_rate: float = 0.0


class Stretches(NamedTuple):
    """Where a chain ended, and integrals over the time that it ran."""

    model: Bools
    steps: Ints
    """By batch, as are the next four."""
    times: Floats
    inclusion: Floats
    """Of each term's probability given the others."""
    births: Floats
    deaths: Floats
    """With `births`, of each move's rate."""
    exposure: Floats
    """The time for which each move was live."""
    products: Floats
    """Of the outer product of [which followed terms are in, size, 1] and [their probability, 1]."""
    models: Bools
    weights: Floats
    batch_of: Ints
    """Some of the states, weights whose sum estimates the time, and the batch that each is from."""
    highest_rank: int
    least_residual: float
    """With `highest_rank`, the extremes that were asked of the table."""


def run_process(
    target: Target,
    moves: LiveMoves,
    start: Bools,
    batches: int,
    length: int,
    followed: Ints,
    stride: int,
    rng: np.random.Generator,
) -> Stretches:
    """Run batches of `length` steps, and keep every `stride`-th state.

    The last batch goes on until the live terms are due to be drawn, so that none need be handed on.
    """
    p, model, asked, kept = len(start), start.copy(), [(0, 1.0)], []
    flips = np.array([np.isin(range(p), terms) for terms in [*range(p), *moves.joint]])
    darts = np.array([np.isin(range(p), terms) for terms in moves.darts.terms]).reshape(-1, p)
    target = replace(target, log_in=target.log_in + np.log(moves.chances[1] / moves.chances[0]))
    steps, times = np.zeros(batches, dtype=np.intp), np.zeros(batches)
    inclusion = np.zeros((batches, p))
    exposure, (births, deaths) = np.zeros(len(flips)), np.zeros((2, batches, len(flips)))
    products = np.zeros((len(followed) + 2, len(followed) + 1))
    live = None
    while (step := steps.sum()) < batches * length or live is not None:
        if live is None:
            picks = rng.bit_generator.random_raw((p + 3) // 4).view(np.uint16)[:p] / PICKS
            live = (flips <= (picks < np.where(model, *moves.chances[::-1]))).all(axis=1)
        dying, absent = live & (flips <= model).all(axis=1), live & (flips <= ~model).all(axis=1)
        gains, open_ = np.full(len(flips), -np.inf), dying | absent
        gains[open_] = [_log_weight(target, model ^ flip, asked) for flip in flips[open_]]
        gains -= _log_weight(target, model, asked)
        is_known = (darts == model).all(axis=1).any()
        redraw = (1 + 2 * (moves.pace[:p] * moves.chances[1]) @ model) / moves.stretch
        with np.errstate(divide="ignore"):
            log_rates = np.r_[np.where(dying & (gains > -np.inf), 0, gains), 0, 0]
            log_rates += np.log(np.r_[moves.pace, redraw, moves.dart_rate * is_known])
        log_total = np.logaddexp.reduce(log_rates)
        shares = np.exp(log_rates - log_total)
        # Each state counts for its expected stay.
        stay = max(np.exp(-log_total), 1e-300) * target.supported[model.sum()]

        counts = np.r_[target.supported, False][model.sum() + np.where(model, -1, 1)]
        flipped = np.exp(-np.logaddexp(0, -gains[:p])) * counts
        probability = np.where(model, 1 - flipped, flipped)
        batch = min(step // length, batches - 1)
        steps[batch] += 1
        times[batch] += stay
        inclusion[batch] += stay * probability
        births[batch] += shares[:-2] * absent
        deaths[batch] += shares[:-2] * dying
        exposure += stay * live
        state = np.r_[model[followed], model.sum(), 1]
        products += stay * np.outer(state, np.r_[probability[followed], 1])
        if step % stride == stride // 2 and step < 2 * batches * length:
            kept.append((model.copy(), stay * stride, batch))

        if (move := _draw(shares, rng)) < len(flips):
            model ^= flips[move]
        else:
            live = None
            if move > len(flips):
                model = darts[_draw(moves.darts.shares, rng)].copy()
    ranks, residuals = zip(*asked, strict=True)
    models, weights, batch_of = (np.array([one[k] for one in kept]) for k in range(3))
    sums = steps, times, inclusion, births, deaths, exposure, products
    sample = models.astype(bool).reshape(-1, p), weights, batch_of
    return Stretches(model, *sums, *sample, max(ranks), min(residuals))


def _draw(shares: Floats, rng: np.random.Generator) -> int:
    return int(np.searchsorted(shares.cumsum(), rng.random() * shares.sum(), "right"))


def _log_weight(target: Target, model: Bools, asked: list[tuple[int, float]]) -> float:
    """A model's unnormalized log posterior. Its rank and residual are added to `asked`."""
    (children, parents), members = target.edges.T, np.flatnonzero(model)[None]
    if (target.required & ~model).any() or (model[children] & ~model[parents]).any():
        return -np.inf
    first, hedge = target.log_parts[:, model.sum()] + target.log_in[model].sum()
    if max(first, hedge) == -np.inf:
        return -np.inf
    fit = fit_subsets(target.columns, target.response, np.flatnonzero(model[target.owners])[None])
    asked.append((rank := int(fit.rank[0]), fit.residual[0]))
    if rank >= len(target.table.coefficients):
        return -np.inf
    total = look_up(target.table, np.array([rank]), fit.residual)[0, 0]
    if target.features is not None:
        total += fit_subsets(target.features, 0 * target.features[0], members).log_volume[0]
    if target.weights is not None:
        first += np.log(target.weights[model]).sum() + fit.log_volume[0]
        hedge = hedge if fit.log_volume[0] > -np.inf else -np.inf
    return float(total + np.logaddexp(first, hedge))
