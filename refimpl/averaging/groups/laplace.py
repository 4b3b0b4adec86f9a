"""Marginal likelihoods of generalized linear mixed models, under the priors of an ordinary GLM.

Each model is fitted at the central θ, where Laplace's approximation integrates its coefficients as
it did its effects. How the result changes with θ is read from one quadratic for each node, which
all models share. A rough scorer takes the central value from the shared quadratic too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.groups.base import NEGLIGIBLE, MixedModel, NodeScorer, Working
from refimpl.averaging.groups.glmm import LaplaceLikelihood, Quadratic, RowExpansion
from refimpl.averaging.groups.rule import Rule
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import padded
from refimpl.core import costs
from refimpl.core.groups import Groups
from refimpl.core.newton import NormalPrior
from refimpl.priors.base import Scores
from refimpl.priors.g_prior import Criterion


class _Bases(NamedTuple):
    """A row for each model: its candidate columns, and the way to them from orthonormal ones."""

    chosen: Ints
    rank: Ints
    places: Ints
    """Among all the columns, the fixed ones first."""
    transform: Floats
    """Zero for padding, and for a redundant column."""


class _Normal(NamedTuple):
    """Posteriors, with the log of each one's marginal likelihood."""

    log_marginal: Floats
    mean: Floats
    root: Floats


@dataclass(frozen=True)
class LaplaceMixed(MixedModel):
    """The quadratics are taken about `anchor`, the coefficients of a good model."""

    largest_sd = 30.0
    plain: GlmScorer
    """Of the problem without its group terms."""
    likelihood: LaplaceLikelihood
    X: Floats
    anchor: Floats
    near: RowExpansion

    @classmethod
    def build(cls, groups: Groups, plain: GlmScorer) -> LaplaceMixed:
        design = plain.design
        likelihood = LaplaceLikelihood(design.rows.likelihood(), groups, design.rows.offset)
        X = np.vstack([design.fixed, design.columns]).T
        free, anchor = np.split(
            np.pad(design.start, (0, len(design.columns))), [design.rows.auxiliaries]
        )
        near = likelihood.expand(X @ anchor + design.rows.offset, free)
        return cls(plain.problem, groups, plain.prior, plain, likelihood, X, anchor, near)

    @property
    def start(self) -> Floats:
        design = self.plain.design
        return np.r_[super().start, design.start[: design.rows.auxiliaries]]

    def about(self, model: Bools, theta: Floats) -> LaplaceMixed:
        bases, anchor = self.bases(model[None]), np.zeros(len(self.anchor))
        start = np.pad(self.anchor[: len(self.plain.design.fixed)], (0, bases.chosen.shape[1]))
        beta, mode, _ = self.likelihood.fit(
            self.columns(bases, 0), start, theta, self.normal_prior(len(start)), self.near
        )
        anchor[bases.places[0]] = bases.transform[0] @ beta
        return replace(self, anchor=anchor, near=mode.rows)

    def seconds(self) -> float:
        return 4 * costs.whitening(
            self.groups.size, self.groups.blocks[0].effects.stop, len(self.X)
        )

    def log_prior(self, points: Floats) -> Floats:
        (centre, precision), count = self.plain.design.prior, self.plain.design.rows.auxiliaries
        gap = points[:, self.groups.parameters :] - centre[:count]
        return (
            self.groups.log_prior(points, relative=False)
            - gap**2 @ precision.diagonal()[:count] / 2
        )

    def log_marginals(self, points: Floats, models: Bools) -> Floats:
        bases, logs = self.bases(models), np.empty((len(points), len(models)))
        for part in chunks(len(points), bases.transform.size + len(self.anchor) ** 2, 2**20):
            laws = self.normal(self.restrict(self.quadratics(points[part]), bases))
            logs[part] = laws.log_marginal + self.penalty(bases.rank)
        return logs

    def profile(self, points: Floats, model: Bools) -> Floats:
        bases, logs = self.bases(model[None]), []
        X, near = self.columns(bases, 0), self.near
        precise = replace(self.likelihood, tolerance=1e-8)
        beta = np.linalg.lstsq(X, self.X @ self.anchor)[0].astype(float)
        for theta in points:
            beta, mode, found = precise.fit(X, beta, theta, self.normal_prior(len(beta)), near)
            logs.append(self.normal(found).log_marginal)
            near = mode.rows
        return np.array(logs) + self.penalty(bases.rank)

    def scorer(self, rule: Rule) -> LaplaceScorer:
        log_masses = rule.log_widths + self.log_prior(rule.points)
        floor = rule.log_integrals.max(initial=-np.inf) - NEGLIGIBLE
        return LaplaceScorer(self, rule.points, log_masses, self.quadratics(rule.points), floor)

    def working(self, theta: Floats, coefficients: Floats) -> Working:
        """The tilt moves the effects from their mode to about their mean."""
        fixed = coefficients[0] + self.problem.X @ coefficients[1:]
        mode = self.likelihood.mode(fixed, theta, self.near)
        eta, _, score, weights, _ = mode.rows
        weighted = score + self.likelihood.tilt(mode) + weights * (eta - self.problem.offset)
        return Working(mode.precision, weights, weighted)

    def quadratics(self, points: Floats) -> Quadratic:
        fixed, likelihood = self.X @ self.anchor, self.likelihood
        modes = (likelihood.mode(fixed, theta, self.near) for theta in points)
        each = [likelihood.quadratic(self.X, self.anchor, mode) for mode in modes]
        return Quadratic(*map(np.array, zip(*each, strict=True)))

    def bases(self, models: Bools) -> _Bases:
        design, chosen = self.plain.design, padded(models[:, self.plain.owners])
        fits = twin(fit_subsets, self.plain.backend)(design.short, 0 * design.short[0], chosen)
        head, size = len(design.fixed), len(design.fixed) + chosen.shape[1]
        transform = np.tile(np.eye(size), (len(models), 1, 1))
        transform[:, head:, head:] = fits.root
        index = np.column_stack([np.tile(np.arange(head), (len(models), 1)), head + chosen])
        return _Bases(chosen, fits.rank, index, transform)

    def columns(self, bases: _Bases, model: int) -> Floats:
        return self.X[:, bases.places[model]] @ bases.transform[model]

    def restrict(self, whole: Quadratic, bases: _Bases) -> Quadratic:
        """To each model's orthonormal columns, as nodes by models."""
        index, T = bases.places, bases.transform
        hessian = T.swapaxes(1, 2) @ whole.hessian[:, index[:, :, None], index[:, None]] @ T
        linear = np.einsum("kmi,mij->kmj", whole.linear[:, index], T)
        return Quadratic(whole.constant[:, None], linear, hessian)

    def normal_prior(self, size: int) -> NormalPrior:
        """At g = n. Under a criterion it is only enough to keep a separating slope finite."""
        design, first = self.plain.design, self.plain.design.rows.auxiliaries
        centre, precision = design.with_slopes(size - len(design.fixed), 1.0)
        weight = 1e-7 if isinstance(self.prior, Criterion) else 1
        return NormalPrior(centre[first:], weight * precision[first:, first:])

    def normal(self, likelihood: Quadratic) -> _Normal:
        centre, precision = self.normal_prior(likelihood.linear.shape[-1])
        root = np.linalg.inv(np.linalg.cholesky(likelihood.hessian + precision)).swapaxes(-1, -2)
        z = np.einsum("...i,...ij->...j", likelihood.linear + precision @ centre, root)
        logs = likelihood.constant + np.sum(z * z, axis=-1) / 2
        if not isinstance(self.prior, Criterion):
            logs = logs + np.log(np.einsum("...ii->...i", root)).sum(axis=-1)
        return _Normal(logs, np.einsum("...ij,...j->...i", root, z), root)

    def penalty(self, rank: Ints) -> Floats:
        each = self.prior.penalty(self.plain.design.n) if isinstance(self.prior, Criterion) else 0
        return np.where(rank <= self.plain.max_rank, -rank * each / 2, -np.inf)

    def over_g(self, law: _Normal, rank: Ints) -> _Normal:
        """Mix posteriors at g = n over the prior's law of g, and match the mixture's moments."""
        head = len(self.plain.design.fixed)
        if isinstance(self.prior, Criterion) or law.mean.shape[1] == head:
            return law
        table = self.plain.laws(int(rank.max()))[rank]
        # In the slopes' principal axes, a change of ridge acts on each by itself.
        axes, sds, turn = np.linalg.svd(law.root[:, head:, head:])
        z = np.einsum("mi,mij->mj", law.mean[:, head:], axes)[:, None]
        change = table[:, 0, :, None] - 1
        kept = 1 / (1 + change * np.minimum(sds[:, None], 1) ** 2)
        logs = np.sum(np.log((1 + change) * kept) - change * kept * z * z, axis=2) / 2
        total, shares = normalized(logs + table[:, 1])
        moves = -change * kept * z * sds[:, None]
        move = np.einsum("mr,mrj->mj", shares, moves)
        moves -= move[:, None]
        covariance = np.einsum("mr,mri,mrj->mij", shares, moves, moves)
        covariance += np.einsum("mr,mrj->mj", shares, kept)[:, None] * np.eye(sds.shape[1])
        lift, root = law.root[:, :, head:] @ turn.swapaxes(1, 2), law.root.copy()
        root[:, :, head:] = lift @ np.linalg.cholesky(covariance)
        return _Normal(
            law.log_marginal + total, law.mean + np.einsum("mij,mj->mi", lift, move), root
        )


@dataclass(frozen=True)
class LaplaceScorer(NodeScorer):
    """Given a model and a node, the coefficients' posterior is normal."""

    mixed: LaplaceMixed
    points: Floats
    log_masses: Floats
    quadratics: Quadratic
    floor: float
    """Models whose rough log marginal likelihood is above this are fitted."""

    @cached_property
    def seconds(self) -> float:
        return 3e-5 * (1 + len(self.points)) + 2 * self.mixed.seconds() * (self.floor < np.inf)

    def limit(self) -> str:
        return self.mixed.plain.limit()

    def rough(self) -> LaplaceScorer:
        return replace(self, floor=np.inf)

    def log_marginal(self, models: Bools) -> Floats:
        laws = self._laws(self.mixed.bases(models))
        return np.logaddexp.reduce(laws.log_marginal, axis=0)

    def score(self, models: Bools) -> Scores:
        logs, shares, places, raw = self._on_raw_scale(models)
        mean, variance = np.zeros((2, len(models), len(self.mixed.anchor) + 1))
        centre, each = np.einsum("mk,mck->mc", shares, raw[..., 0]), np.arange(len(models))[:, None]
        raw[..., 0] -= centre[..., None]
        mean[each, places] = centre
        variance[each, places] = np.einsum("mk,mckj->mc", shares, raw**2)
        return Scores(logs, mean[:, :-1], variance[:, :-1])

    def draw_nodes(
        self, models: Bools, counts: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats, Floats]:
        _, shares, places, raw = self._on_raw_scale(models)
        cells = np.repeat(np.arange(shares.size), rng.multinomial(counts, shares).ravel())
        model, node = np.divmod(cells, len(self.points))
        noise = np.c_[np.ones(len(cells)), rng.standard_normal((len(cells), raw.shape[-1] - 1))]
        result = np.zeros((len(cells), len(self.mixed.anchor) + 1))
        for part in chunks(len(cells), raw.shape[-1] ** 2):
            values = np.einsum("dcj,dj->dc", raw[model[part], :, node[part]], noise[part])
            np.put_along_axis(result[part], places[model[part]], values, axis=1)
        free = self.points[node, self.mixed.groups.parameters :]
        return (
            result[:, :-1],
            self.mixed.plain.design.rows.family.constrain(free),
            self.points[node],
        )

    def _laws(self, bases: _Bases) -> _Normal:
        """As nodes by models."""
        mixed = self.mixed
        shared = mixed.normal(mixed.restrict(self.quadratics, bases))
        logs = shared.log_marginal + self.log_masses[:, None] + mixed.penalty(bases.rank)
        own = _Normal(*(part[0].copy() for part in shared))
        prior = mixed.normal_prior(own.mean.shape[1])
        for m in np.flatnonzero(np.logaddexp.reduce(logs, axis=0) > self.floor).tolist():
            X, theta = mixed.columns(bases, m), self.points[0]
            found = mixed.likelihood.fit(X, own.mean[m], theta, prior, mixed.near)[2]
            own.log_marginal[m], own.mean[m], own.root[m] = mixed.normal(found)
        own = mixed.over_g(own, bases.rank)
        # Each node's posterior is to the model's own as its shared one is to the central one.
        carry = shared.root @ np.linalg.inv(shared.root[0])
        mean = shared.mean + np.einsum("kmij,mj->kmi", carry, own.mean - shared.mean[0])
        return _Normal(logs + own.log_marginal - shared.log_marginal[0], mean, carry @ own.root)

    def _on_raw_scale(self, models: Bools) -> tuple[Floats, Floats, Ints, Floats]:
        """Log marginal likelihoods, each node's share, and the raw coefficients with their places.

        Those are by model, column and node: a mean, and then a root of the covariance.
        """
        bases = self.mixed.bases(models)
        laws = self._laws(bases)
        both = bases.transform @ np.concatenate([laws.mean[..., None], laws.root], axis=-1)
        logs = np.logaddexp.reduce(laws.log_marginal, axis=0)
        shares = np.exp(laws.log_marginal - np.where(logs > -np.inf, logs, 0)).T
        return logs, shares, *self.mixed.plain.raw(bases.chosen, both.transpose(1, 2, 0, 3))
