"""Expected-posterior priors. The one whose imaginary data come from the null model is Intrinsic."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar

import numpy as np

from refimpl._checks import require_count
from refimpl._types import Backend, Floats, Ints
from refimpl.errors import InputError
from refimpl.priors.base import Prior, ResidualPrior, Scorer, Setting
from refimpl.priors.conjugate import Stated
from refimpl.priors.factor import Factor, require_rows, triangular
from refimpl.priors.mixtures import Intrinsic
from refimpl.priors.scoring import MixtureScorer, Posterior, log_det
from refimpl.problem import Problem
from refimpl.reference.expected_posterior import log_flat_marginal, log_two_g_marginal, transferred
from refimpl.reference.mixtures import Conditional, summary
from refimpl.reference.quadrature import fitted_rule
from refimpl.reference.tolerance import RANK_TOLERANCE

MAX_SAMPLES = 20_000
_NEW_DIRECTION = 1e-7
"""A unit row adds to others if its residual on them is longer than this."""


@dataclass(frozen=True)
class IntrinsicFromAbove(ResidualPrior):
    """Compare each model with the full one, whose intrinsic prior is centred on that model.

    The full model's prior changes with each comparison, so the weights are not the posterior of
    any one prior. Each model's own prior is flat: it gets least-squares estimates with their
    usual variances.
    """

    plug_in: ClassVar[bool] = True

    def pole(self, setting: Setting) -> float:
        return setting.full_residual * (1 - 1 / (setting.rank + setting.forced + 1))

    def conditional(self, setting: Setting, size: int, u: Floats) -> Conditional:
        return self._posterior(setting, np.full(len(u), size), u, "cython")

    def summarise(self, setting: Setting, sizes: Ints, u: Floats, backend: Backend) -> Floats:
        return summary(self._posterior(setting, sizes, u, backend), self.plug_in)

    def _posterior(self, setting: Setting, sizes: Ints, u: Floats, backend: Backend) -> Conditional:
        n, forced, full = setting.n, setting.forced, setting.full_residual
        if n <= forced + setting.rank or full <= RANK_TOLERANCE**2:
            raise InputError(
                "IntrinsicFromAbove compares each model with the full one, which fits these data "
                "perfectly. Use Intrinsic(), which compares each with the null model."
            )
        # The full model's Bayes factor against each model, and last against the null.
        base, left = np.append(sizes, 0), full / np.append(u, 1)
        logs = Intrinsic().against(n, forced + base, setting.rank - base, left, backend)[:, :1]
        freedom = n - forced - sizes[:, None]
        return Conditional(logs[-1] - logs[:-1], 0, 1, freedom / 2, u[:, None] / 2)


@dataclass(frozen=True)
class TrainingSamples(Prior):
    """The empirical expected-posterior prior: the mean of the posteriors of training samples.

    A training sample is a smallest set of rows that makes the full model's posterior proper under
    π(β, σ²) ∝ 1 / σ². All models share the same samples.

    Parameters
    ----------
    count : int
        How many to draw, at most 20,000. If the data have no more than that, all are used.
    seed : int
        Picks the samples, and so is a part of the prior.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"), prior=ri.priors.TrainingSamples(2000))
    >>> fit.top_models(1)["terms"].item()
    ('x1', 'x2')
    """

    count: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("count", self.count)
        if self.count > MAX_SAMPLES:
            raise InputError(f"count={self.count} is too many. Use at most {MAX_SAMPLES:,}.")
        require_count("seed", self.seed, 0)

    def scorer(self, problem: Problem, backend: Backend) -> Scorer:
        require_rows(problem, 1, "TrainingSamples")
        factor = Factor(problem)
        factor.require_independent(factor.width, "TrainingSamples")
        if factor.residual(factor.width) <= RANK_TOLERANCE**2 * factor.residual(1):
            raise InputError(
                "The fit is perfect, so no training sample is proper. Use Intrinsic()."
            )
        rows = factor.rows(problem)[np.lexsort([*problem.X.T, problem.y])]  # whatever their order
        return _Trained(problem, factor, rows[self._samples(rows)], backend)

    def _samples(self, rows: Floats) -> Ints:
        n, size = rows.shape
        units = np.linalg.qr(rows)[0]
        units /= np.linalg.norm(units, axis=1, keepdims=True)
        if math.comb(n, size) <= self.count:
            every = np.array(list(combinations(range(n), size)))
            pivots = triangular(units[every].swapaxes(1, 2)).diagonal(axis1=1, axis2=2)
            return every[np.abs(pivots).min(axis=1) > _NEW_DIRECTION]
        rng = np.random.default_rng(self.seed)
        return np.array([_independent_rows(units, rng) for _ in range(self.count)])


def _independent_rows(units: Floats, rng: np.random.Generator) -> list[int]:
    """Draw rows one by one, each uniformly from those outside the span of the earlier ones."""
    n, size = units.shape
    chosen: list[int] = []
    outside = np.eye(size)
    while len(chosen) < size:
        row = int(rng.integers(n))
        if np.linalg.norm(outside @ units[row]) <= _NEW_DIRECTION:
            row = rng.choice(
                np.flatnonzero(np.linalg.norm(units @ outside, axis=1) > _NEW_DIRECTION)
            )
        new = outside @ (outside @ units[row])
        outside -= np.outer(new, new) / (new @ new)
        chosen.append(row)
    return chosen


class _Trained(MixtureScorer):
    """A sample's posterior is conjugate, and updating it is a fit to the sample and the data."""

    def __init__(self, problem: Problem, factor: Factor, samples: Floats, backend: Backend) -> None:
        super().__init__(problem, factor, backend)
        data = np.broadcast_to(factor.T, (len(samples), *factor.T.shape))
        self.samples, self.joined = triangular(samples), triangular(np.hstack([data, samples]))
        self.batch, self.effort = 1 + 2048 // len(samples), 1.5 * len(samples)

    def fit(self, columns: Ints) -> Posterior:
        n, k = self.factor.n, columns.shape[1]
        count, freedom = len(self.samples), self.samples.shape[1] - k
        before, after = (self.triangles(T, columns, [-1]) for T in (self.samples, self.joined))
        triangle, rss = after[..., :k, :k], after[..., k, k] ** 2
        log_weight = (
            log_flat_marginal(log_det(triangle), rss, n + freedom)
            - log_flat_marginal(log_det(before[..., :k, :k]), before[..., k, k] ** 2, freedom)
            + (self.factor.log_weights / 2 - math.log(count))
        )
        shape = (n + freedom) / 2
        return Posterior(columns, log_weight, triangle, after[..., :k, k], shape, rss / 2)


@dataclass(frozen=True)
class Donor(Stated, Prior):
    """State a prior on the simplest model, and transfer it to the others through imaginary data.

    The donor is the model of the intercept and the terms in `include`. Its β given σ² is
    N(mean, g σ² inv(X'X)), and its σ² is inverse gamma (d/2, a/2). Every other model's prior is
    its mean posterior, given a smallest imaginary data set that the donor generates.

    Parameters
    ----------
    g, d, a, mean
        As for `Compatible`, but of the donor.

    Examples
    --------
    >>> import refimpl as ri
    >>> prior = ri.priors.Donor(g=25, d=5, a=400, mean={"Intercept": 80, "x1": 2})
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"), prior=prior, include=["x1"])
    >>> fit.top_models(1)["terms"].item()
    ('x1', 'x2')
    """

    def scorer(self, problem: Problem, backend: Backend) -> Scorer:
        require_rows(problem, 0, "Donor")
        factor = Factor(problem)
        factor.require_independent(factor.width, "Donor")
        return _Transferred(problem, factor, self, backend)


class _Transferred(MixtureScorer):
    batch, effort = 256, 10

    def __init__(self, problem: Problem, factor: Factor, prior: Donor, backend: Backend) -> None:
        super().__init__(problem, factor, backend)
        self.stated, b = prior.on(factor, factor.forced)
        self.b = np.pad(b, (0, factor.width - factor.forced))
        self.T = factor.T.copy()
        self.T[:, -1] -= self.T[:, :-1] @ self.b

    def fit(self, columns: Ints) -> Posterior:
        (g, d, a), n, forced = self.stated, self.factor.n, self.factor.forced
        k = columns.shape[1]
        R = self.triangles(self.T, columns, [-1])
        squares = [part.sum(axis=-1) for part in np.split(R[..., k] ** 2, [forced, k], axis=-1)]

        def given(x: Floats) -> tuple[Floats, ...]:
            along, across, a_z, log_density = transferred(np.exp(x), g, a, n, k - forced, forced)
            if k == forced:  # the donor keeps its own prior
                along, a_z, log_density = g + x, a + x, x
            log_fit = log_two_g_marginal(along, across, d, a_z, n, k - forced, forced, squares)
            return log_density + log_fit, along, across, a_z

        if k == forced:
            x = np.zeros((1, 1))
            log_weight = given(x)[0]
        else:
            scales = np.log(a / (1e-30 * np.sum(squares, axis=0) + squares[2]))[:, 0]
            x, log_weight = fitted_rule(
                lambda x: (given(x)[0], -x), scales.clip(max=0) - 70, scales.clip(0) + 70
            )
        _, along, across, a_z = given(x)
        g_each = np.where(np.arange(k) < forced, along[..., None], across[..., None])
        spread = g_each / (1 + g_each)
        scale = (a_z + squares[0] / (1 + along) + squares[1] / (1 + across) + squares[2]) / 2
        log_weight = log_weight + self.factor.log_weights / 2
        triangle, centre, origin = R[..., :k, :k], spread * R[..., :k, k], self.b[columns][:, None]
        return Posterior(
            columns, log_weight, triangle, centre, (d + n) / 2, scale, spread, origin=origin
        )
