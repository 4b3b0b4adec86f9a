"""Gaussian models under a prior that sees only their size and residual, fitted one by one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import Fits, fit_subsets, perturb_slopes
from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Array, Backend, Bools, Floats, Ints
from refimpl.averaging.geometry import Reduced
from refimpl.averaging.space import held, padded, unpack
from refimpl.core import costs
from refimpl.core.problem import Problem
from refimpl.errors import InputError, PerfectFit
from refimpl.priors.base import Evidence, ResidualPrior, Scorer, Scores, Setting
from refimpl.priors.g_prior import Criterion, size_limit
from refimpl.reference.moments import Moments
from refimpl.reference.tolerance import RANK_TOLERANCE


def describe(problem: Problem, reduced: Reduced, backend: Backend, fit_all: bool = True) -> Setting:
    """What a prior needs to know of the data. Refuses data that have no posterior.

    Without `fit_all`, the full model is not fitted, and its rank and residual are only bounded.
    """
    data = problem.factored
    n, forced, columns = data.rows, len(reduced.forced_rows), reduced.columns
    if n - forced < 3:
        raise InputError(
            f"Too few rows: {n}, with {forced} columns in every model, the intercept counted. "
            f"A fit needs at least {forced + 3}; add rows or force fewer terms."
        )
    rank, residual = min(len(columns), n - forced), 0.0
    if fit_all or not reduced.total:
        every = np.arange(len(columns))
        full = twin(fit_subsets, backend)(columns, reduced.response, every[None], False)
        rank, residual = int(full.rank[0]), min(float(full.residual[0]), 1)
        if rank < n - forced and residual <= RANK_TOLERANCE**2:
            raise _perfect_fit(reduced, every, backend)
    gain = max(reduced.centred_total - reduced.total, 0) * (forced > 1)
    return Setting(
        n=n,
        forced=forced,
        columns=len(problem.columns_of(problem.candidates)),
        rank=rank,
        full_residual=residual,
        total=reduced.total,
        forced_fit=reduced.mean**2 * data.total_weight + gain,
        forced_gain=gain,
        log_weights=data.log_weights,
    )


def _perfect_fit(reduced: Reduced, columns: Ints, backend: Backend) -> PerfectFit:
    slopes = twin(fit_subsets, backend)(reduced.columns, reduced.response, columns[None]).slopes[0]
    ends = np.searchsorted(reduced.geometry.starts, columns[np.abs(slopes) > 1e-8], side="right")
    names = tuple(reduced.geometry.names[end - 1] for end in np.unique(ends))
    shown = ", ".join(map(repr, names[:8])) + " and others" * (len(names) > 8)
    shown = shown or "the terms in `include`"
    return PerfectFit(
        f"The response {reduced.response_name!r} is an exact linear function of {shown}, so no "
        "noise is left to weigh models by. Remove the predictor that was computed from it.",
        names,
    )


@dataclass(frozen=True)
class _SparseScores(Scores):
    """A model's row has only its own coefficients, since wide data have thousands that are zero."""

    places: Ints
    """Of those among all the coefficients, padded with -1."""
    width: int

    def mixed(self, weights: Floats) -> Moments:
        total = float(weights.sum())
        shares = weights / (total or 1)

        def average(values: Floats) -> Floats:
            terms = (shares[:, None] * values).ravel()
            return np.bincount(self.places.ravel() + 1, terms, self.width + 1)[1:].astype(float)

        mean = average(self.mean)
        variance = average(self.variance + (self.mean - mean[self.places]) ** 2)
        absent = np.maximum(1 - average(np.ones(self.places.shape)), 0)
        return Moments(total, mean, variance + absent * (absent > 1e-13) * mean**2)


@dataclass(frozen=True)
class GaussianScorer(Scorer):
    reduced: Reduced
    setting: Setting
    prior: ResidualPrior
    order: Ints
    """The terms in the order that they enter a fit. Of dependent ones, the first get the slopes."""
    size: int
    """How many columns a large model has, which sets the cost."""
    backend: Backend

    @property
    def seconds(self) -> float:
        return costs.least_squares(len(self.reduced.response), self.size, len(self.reduced.base))

    @property
    def max_rank(self) -> int:
        """A model keeps at least one residual degree of freedom."""
        n, forced, rank = self.setting.n, self.setting.forced, self.setting.rank
        limit = self.prior.most_slopes(n, forced, rank) if isinstance(self.prior, Criterion) else n
        return min(rank, n - forced - 1, limit)

    def limit(self) -> str:
        return size_limit(self.prior, self.max_rank) * (self.max_rank < self.setting.rank)

    @cached_property
    def layout(self) -> Ints:
        """The basis columns in `order`."""
        return np.argsort(np.argsort(self.order)[self.reduced.geometry.owners], kind="stable")

    @cached_property
    def forced_parts(self) -> tuple[Floats, Floats]:
        """The forced columns' fit, split into what the prior leaves alone and what it shrinks."""
        base, fixed = self.reduced.base, np.zeros(len(self.reduced.base))
        fixed[0] = self.reduced.mean * self.prior.keeps_mean
        return (fixed, base - fixed) if self.prior.shrinks_forced else (base, 0 * base)

    def forced_variance(self, spread: Floats, noise: Floats, rows: Ints | slice) -> Floats:
        """The variance that the forced coefficients among `rows` have, given the slopes."""
        if self.prior.flat_on_forced and not self.prior.plug_in:
            spread = noise / (self.setting.n - self.setting.forced - 2)
        each = np.zeros(len(self.reduced.base))
        each[self.reduced.forced_rows] = np.sum(self.reduced.forced_root**2, axis=1)
        return spread * self.reduced.total * each[rows]

    def arrange(self, models: Array) -> Ints:
        """Sorted by their first terms, since a fit reuses the leading columns of the one before."""
        return np.lexsort([np.zeros(len(models)), *held(models, self.order[:32][::-1]).T])

    def fit(self, models: Bools, solve: bool = True) -> tuple[Ints, Fits]:
        """Each model's basis columns, padded with -1, and its least-squares fit."""
        chosen = np.r_[self.layout, -1][padded(models, self.reduced.geometry.owners[self.layout])]
        fits = twin(fit_subsets, self.backend)(
            self.reduced.columns, self.reduced.response, chosen, solve
        )
        floor = max(self.setting.full_residual, RANK_TOLERANCE**2)
        return chosen, fits._replace(residual=np.clip(fits.residual, floor, 1))

    def require_noise(self, model: Bools) -> None:
        """With more columns than rows, a perfect fit by a few shows only once they are found."""
        chosen, fits = self.fit(model[None], solve=False)
        if fits.residual[0] <= RANK_TOLERANCE**2 and fits.rank[0] < self.max_rank:
            raise _perfect_fit(self.reduced, chosen[0], self.backend)

    def log_marginal(self, models: Bools) -> Floats:
        return self._summaries(self.fit(models, solve=False)[1])[0]

    def reweighting(self, packed: Array, weights: Floats) -> Evidence:
        """From a sample of this prior's posterior, any prior's log evidence less this one's."""
        packed, weights = packed[weights > 0], weights[weights > 0]
        parts = [
            self.fit(unpack(packed[part], len(self.order)), solve=False)[1][:2]
            for part in chunks(len(packed), len(self.order), 2**21)
        ]
        rank, u = map(np.concatenate, zip(*parts, strict=True))
        base = np.log(weights) - self.prior.summarise(self.setting, rank, u, self.backend)[:, 0]

        def evidence(prior: ResidualPrior) -> float:
            logs = base + prior.summarise(self.setting, rank, u, self.backend)[:, 0]
            return float(normalized(logs[None])[0][0])

        return evidence

    def score(self, models: Bools) -> Scores:
        chosen, fits = self.fit(models)
        log_marginal, shrinkage, square, spread = self._summaries(fits)
        rows, width = padded(models, self.reduced.owners), len(self.reduced.base)
        touched, lift, place = self.lift(chosen)
        row_place = np.full(width + 1, -1)
        row_place[touched] = np.arange(len(touched))
        lift = np.pad(lift, (0, 1))[row_place[rows][:, :, None], place[:, None]]  # by model
        estimates = np.einsum("mrk,mk->mr", lift, fits.slopes) + self.forced_parts[1][rows]
        noise = fits.residual + shrinkage * (1 - fits.residual)
        variance = self.forced_variance(spread[:, None], noise[:, None], rows)
        roots = lift @ fits.root
        variance += spread[:, None] * np.einsum("mrk,mrk->mr", roots, roots)
        variance += np.maximum(square - shrinkage**2, 0)[:, None] * estimates**2
        mean = self.forced_parts[0][rows] + (1 - shrinkage)[:, None] * estimates
        return _SparseScores(log_marginal, mean, variance, rows, width)

    def draw(self, models: Bools, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        chosen, fits = self.fit(models)
        model = np.repeat(np.arange(len(models)), counts)
        kept, spread, shape, scale = self.components(fits, model, rng.random(len(model)))
        variance = scale / rng.gamma(shape)
        rows, lift, place = self.lift(chosen)
        noise = rng.standard_normal((len(model), chosen.shape[1]))
        noise *= np.sqrt(variance * spread)[:, None]
        slopes = twin(perturb_slopes, self.backend)(
            fits, place, model, np.ascontiguousarray(kept), noise, lift.shape[1]
        )
        fixed, shrunk = self.forced_parts
        coefficients = np.outer(shrunk, kept) + fixed[:, None]  # a column for each draw
        coefficients[rows] += lift @ slopes.T
        sigma = np.sqrt(variance * self.reduced.total)
        width = sigma if self.prior.flat_on_forced else sigma * np.sqrt(spread)
        noise = rng.standard_normal((len(self.reduced.forced_rows), len(model)))
        coefficients[self.reduced.forced_rows] += self.reduced.forced_root @ noise * width
        return coefficients.T, sigma

    def lift(self, chosen: Ints) -> tuple[Ints, Floats, Ints]:
        """`Reduced.lift` of the columns in `chosen`, and `chosen` as places among those columns."""
        used = np.flatnonzero(np.bincount(chosen.ravel() + 1, minlength=1)[1:])
        place = np.full(len(self.reduced.columns) + 1, -1)
        place[used] = np.arange(len(used))
        return *self.reduced.lift(used), place[chosen]

    def components(self, fits: Fits, model: Ints, quantiles: Floats) -> Floats:
        """Rows of 1 - shrinkage, spread, shape and scale, at quantiles of each model's mixture."""
        sizes, u = fits.rank[model], fits.residual[model]
        result = self.prior.pick(self.setting, sizes, u, quantiles, self.backend)
        result[0] = 1 - result[0]
        return result

    def _summaries(self, fits: Fits) -> Floats:
        result = np.zeros((len(fits.rank), 4))
        result[:, 0] = -np.inf
        valid = fits.rank <= self.max_rank
        ranks, u = fits.rank[valid], fits.residual[valid]
        result[valid] = self.prior.summarise(self.setting, ranks, u, self.backend)
        return result.T
