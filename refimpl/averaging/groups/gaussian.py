"""The Gaussian mixed model. Given θ it is an ordinary linear model, once it is whitened.

With V the covariance of the response in units of σ², a model's slopes have the g-prior
N(0, g σ² inv(X'V⁻¹X)). The group sds in θ are relative to that of a row of average weight.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._parallel import chunks
from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.enumeration.tree import MAX_COLUMNS, fits_in_a_tree, forward_order
from refimpl.averaging.geometry import reduce
from refimpl.averaging.groups.base import MixedModel, NodeScorer, Working
from refimpl.averaging.groups.rule import Rule
from refimpl.averaging.pooling import PooledScorer
from refimpl.averaging.scoring.gaussian import GaussianScorer, describe
from refimpl.averaging.space import Space, padded
from refimpl.core import costs
from refimpl.core.groups import Groups
from refimpl.core.mixed import CrossProducts, EffectsPrecision
from refimpl.core.problem import Problem
from refimpl.core.standard import Factored, Scaling, standardize
from refimpl.priors.g_prior import Criterion, GLaw
from refimpl.reference.tolerance import RANK_TOLERANCE


@dataclass(frozen=True)
class _Whitened(Problem):
    """A problem that has a factor, and no rows."""

    data: Factored = field(kw_only=True)

    @property
    def factored(self) -> Factored:
        return self.data


@dataclass(frozen=True)
class GaussianNodes(NodeScorer, PooledScorer):
    """The ordinary scorer of each node's whitened problem."""

    scorers: tuple[GaussianScorer, ...]
    points: Floats

    def draw_nodes(
        self, models: Bools, counts: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        coefficients, sigma, nodes = self.draw_parts(models, counts, rng)
        return coefficients, sigma.reshape(-1, 1), self.points[nodes]


@dataclass(frozen=True)
class GaussianMixed(MixedModel):
    """The weighted, standardized columns [1 X y] are QR. Whitening touches only Q, so X'X is never
    formed, and no row is read again."""

    largest_sd = 1e4
    space: Space
    plain: GaussianScorer
    """Of the problem without its group terms."""
    scaling: Scaling
    R: Floats
    sums: Floats
    """Z'Q, weighted."""
    cross: CrossProducts

    @classmethod
    def build(
        cls, problem: Problem, groups: Groups, prior: GLaw | Criterion, space: Space
    ) -> GaussianMixed:
        weights = problem.weights / problem.weights.mean()
        columns, scaling = standardize(np.c_[problem.X, problem.y - problem.offset], weights)
        columns *= np.sqrt(weights)
        Q, R = np.linalg.qr(columns.T)
        Q *= np.sqrt(weights)[:, None]
        plain, cross = _scorer(problem, prior, space), CrossProducts.of(groups, weights)
        return cls(problem, groups, prior, space, plain, scaling, R, groups.transposed @ Q, cross)

    @cached_property
    def _owners(self) -> Ints:
        """The candidate term of each column of R; -1 for the others."""
        return np.r_[self.plain.reduced.owners, -1]

    def unit(self, aux: Floats) -> Floats:
        return aux[:, 0] / np.sqrt(self.problem.weights.mean())

    def seconds(self) -> float:
        return costs.whitening(self.groups.size, self.groups.blocks[0].effects.stop, 0)

    def log_prior(self, points: Floats) -> Floats:
        return self.groups.log_prior(points, relative=True)

    def log_marginals(self, points: Floats, models: Bools) -> Floats:
        plain, forced = self.plain, self.plain.setting.forced
        held = np.column_stack([models, np.zeros(len(models), dtype=bool)])[:, self._owners]
        used = np.flatnonzero(held.any(axis=0))
        # With y just after the forced columns, what they leave of it is one axis at every point.
        Q, R = np.linalg.qr(self.R[:, np.r_[plain.reduced.forced_rows, -1, used]])
        sums, chosen = self.sums @ Q, padded(held[:, used])
        logs, response = np.empty((len(points), len(models))), np.eye(len(R) - forced)[0]
        for part in chunks(len(points), R.size + chosen.size, 2**19):
            whitened = [self._whiten(theta, sums, R) for theta in points[part]]
            factors, log_dets = map(np.array, zip(*whitened, strict=True))
            columns = factors[:, forced:, forced + 1 :].swapaxes(1, 2)
            columns = columns / (
                np.linalg.norm(factors[..., forced + 1 :], axis=1)[..., None] + 1e-300
            )
            columns = np.ascontiguousarray(columns.reshape(-1, len(response)))
            every = np.where(
                chosen < 0, -1, chosen + len(used) * np.arange(len(factors))[:, None, None]
            )
            every = every.reshape(len(factors) * len(models), chosen.shape[1])
            rank, u = twin(fit_subsets, plain.backend)(columns, response, every, False)[:2]
            u, fits = u.clip(RANK_TOLERANCE**2, 1), rank <= plain.max_rank
            own = self.prior.summarise(plain.setting, rank * fits, u, plain.backend)[:, 0]
            logs[part] = np.where(fits, own, -np.inf).reshape(len(factors), -1)
            logs[part] += self._log_null(factors, log_dets)[:, None]
        return logs

    def scorer(self, rule: Rule) -> GaussianNodes:
        whitened = [self._whiten(theta, self.sums, self.R) for theta in rule.points]
        factors, log_dets = map(np.array, zip(*whitened, strict=True))
        null = np.array(np.linalg.qr(factors[..., np.r_[self.plain.reduced.forced_rows, -1]], "r"))
        log_masses = rule.log_widths + self.log_prior(rule.points) + self._log_null(null, log_dets)
        scorers = (_scorer(self._problem(factor), self.prior, self.space) for factor in factors)
        return GaussianNodes(tuple(scorers), log_masses, rule.points)

    def working(self, theta: Floats, coefficients: Floats) -> Working:
        weights = self.problem.weights / self.problem.weights.mean()
        precision = EffectsPrecision(self.cross, self.groups.root(theta))
        return Working(precision, weights, weights * (self.problem.y - self.problem.offset))

    def _whiten(self, theta: Floats, sums: Floats, R: Floats) -> tuple[Floats, float]:
        """The triangular factor of the columns under V⁻¹, and log det V."""
        precision = EffectsPrecision(self.cross, self.groups.root(theta))
        H = precision.forward(sums)
        return np.linalg.cholesky(np.eye(len(R)) - H.T @ H).T @ R, precision.log_det

    def _log_null(self, factors: Floats, log_dets: Floats) -> Floats:
        """The likelihood of the forced columns: restricted, or under a criterion at its maximum."""
        n, forced = self.plain.setting.n, self.plain.setting.forced
        logs = np.log(np.abs(np.diagonal(factors, axis1=1, axis2=2)[:, : forced + 1]))
        if isinstance(self.prior, Criterion):
            return -log_dets / 2 - n * logs[:, -1]
        return -log_dets / 2 - (n - forced) * logs[:, -1] - logs[:, :-1].sum(axis=1)

    def _problem(self, factor: Floats) -> Problem:
        own, (centre, scale) = self.problem, (self.scaling.centre[1:], self.scaling.scale[1:])
        lengths, unit = np.linalg.norm(factor[1:, 1:], axis=0), float(own.weights.mean())
        data = Factored(
            columns=np.ascontiguousarray((factor[1:, 1:] / (lengths + 1e-300)).T),
            means=centre + scale * factor[0, 1:] / factor[0, 0],
            lengths=lengths * scale * np.sqrt(unit),
            rows=own.n,
            total_weight=factor[0, 0] ** 2 * unit,
        )
        names, none = (own.terms, own.column_names, own.response_name), np.zeros(0)
        return _Whitened(none, none, none, none, *names, summarized=own.n, data=data)


def _scorer(problem: Problem, prior: GLaw | Criterion, space: Space) -> GaussianScorer:
    reduced = reduce(problem, problem.n, space.backend)
    small = fits_in_a_tree(space)
    setting = describe(problem, reduced, space.backend, small)
    order, size = forward_order(reduced, space, MAX_COLUMNS * small), min(setting.rank, 16)
    return GaussianScorer(reduced, setting, prior, order, size, space.backend)
