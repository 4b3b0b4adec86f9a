"""Score the models of any family but the Gaussian, one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Array, Backend, Bools, Floats, Ints
from refimpl.averaging.scoring.glm_fits import LaplaceFits, fit_models
from refimpl.averaging.scoring.glm_posteriors import Approximations, sampled_share
from refimpl.averaging.scoring.glm_prior import GlmDesign, RawScale, prepare, ridge_laws
from refimpl.averaging.space import padded, unpack
from refimpl.core import costs
from refimpl.core.problem import Problem
from refimpl.core.standard import Factored
from refimpl.errors import InputError
from refimpl.families import Family
from refimpl.priors.base import Prior, Scorer, Scores
from refimpl.priors.g_prior import AIC, Criterion, GLaw, size_limit
from refimpl.priors.mixtures import ZellnerSiow
from refimpl.reference.moments import Moments, thin

NO_ESTIMATE = 1e5
"""Above this skew the likelihood has no maximum, or none that a normal law could describe."""
FEWEST_POINTS, MOST_POINTS = 256, 2048
PAIRS = 512
"""Of draws, behind a prediction from normal posteriors."""


class _Fitted(NamedTuple):
    """The posteriors of some of the models that were asked for."""

    rows: Ints
    log_marginal: Floats
    laws: Approximations


@dataclass(frozen=True)
class _GlmScores(Scores):
    sampled: Bools
    rescore: Callable[[Ints], Scores]

    def mixed(self, weights: Floats) -> Moments:
        """Sampled models that carry much of the weight get their moments from more points.

        The weights are probabilities, or are relative to the largest.
        """
        if len(heavy := np.flatnonzero(self.sampled & (weights > max(weights.sum() / 4, 0.02)))):
            better = self.rescore(heavy)
            self.mean[heavy], self.variance[heavy] = better.mean, better.variance
        return super().mixed(weights)


@dataclass(frozen=True)
class GlmScorer(Scorer):
    """Bayes factors against the model of the forced terms alone."""

    problem: Problem
    design: GlmDesign
    raw: RawScale
    prior: GLaw | Criterion
    backend: Backend
    effort: int
    """The number of points that integrate a skewed posterior. With 0, the scorer is rough: it
    gives Laplace's values, and no moments.
    """

    @classmethod
    def build(
        cls, problem: Problem, factored: Factored, family: Family, prior: Prior, backend: Backend
    ) -> GlmScorer:
        """`factored` is that of any problem with the same columns and weights."""
        if not isinstance(prior, GLaw | Criterion):
            raise InputError(
                f"{type(prior).__name__} is a prior for Gaussian responses. For a {family.name} "
                "one use ZellnerSiow, HyperG, HyperGN, Robust, Intrinsic, PEP, GPrior, "
                "FromDensity, BIC or AIC."
            )
        effort = max(MOST_POINTS >> max(len(problem.candidates) - 4, 0), FEWEST_POINTS)
        return cls(problem, *prepare(problem, factored, family, backend), prior, backend, effort)

    @cached_property
    def owners(self) -> Ints:
        """The candidate term of each of the design's columns."""
        widths = [len(self.problem.terms[j].columns) for j in self.problem.candidates]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def seconds(self) -> float:
        return self.seconds_at(min(len(self.owners) / 2, 12))

    def seconds_at(self, size: float) -> float:
        """For a model of so many candidate columns."""
        design = self.design
        fit, point = costs.glm(len(design.rows.y), len(design.fixed) + size, *design.rows.kind)
        if fit * 2 ** min(len(self.owners), 60) < 0.002:  # too little work to be worth a trial
            return fit
        trial = np.random.default_rng(0).random((8, len(self.problem.candidates)))
        trial[:, 32:] = np.inf  # so that few columns are read
        fits = self._fit(self._chosen(trial * np.sum(self.owners < 32) < size), solve=True)
        sampled = sampled_share(fits.skew, design.head + fits.rank * len(design.metric)) > 0
        if isinstance(self.prior, Criterion):
            sampled = fits.skew > NO_ESTIMATE
        # A skewed model is fitted under three ridges, and then sampled twice.
        return float(fit + sampled.mean() * (2 * fit + point * self.effort * 1.5))

    @cached_property
    def max_rank(self) -> int:
        """Of a model's candidate columns. Only auxiliary parameters need a residual."""
        design, n, forced = self.design, self.design.n, len(self.design.fixed)
        room = n - forced - 1 if design.rows.auxiliaries else len(design.rows.y) - forced
        if isinstance(self.prior, GLaw):
            return room
        if not design.rows.auxiliaries:  # a large count holds many observations' information
            n = max(n, round(design.information()))
        return min(room, self.prior.most_slopes(n, forced, len(self.owners)))

    def limit(self) -> str:
        most = min(len(self.owners), len(self.problem.y) - len(self.design.fixed))
        return size_limit(self.prior, self.max_rank) * (self.max_rank < most)

    def rough(self) -> GlmScorer:
        return replace(self, effort=0)

    def arrange(self, models: Array) -> Ints:
        """As a Gray code whose last terms change most often, since a fit reuses the first ones."""
        ranks = np.bitwise_xor.accumulate(unpack(models, len(self.problem.candidates)), axis=1)
        return (
            np.lexsort(np.packbits(ranks, axis=1).T[::-1])
            if ranks.size
            else super().arrange(models)
        )

    def mode(self, model: Bools) -> tuple[Floats, Floats]:
        """Under the default prior: the shared parameters, and each column's K coefficients."""
        chosen, head = self._chosen(model[None]), self.design.head
        fit = replace(self, prior=ZellnerSiow(), effort=0)._fit(chosen, solve=True)
        coefficients = np.zeros((len(self.owners), K := len(self.design.metric)))
        coefficients[chosen[0]] = fit.basis[0] @ fit.mode[0, head:].reshape(-1, K)
        return fit.mode[0, :head], coefficients

    def log_marginal(self, models: Bools) -> Floats:
        return self._log_marginal(models) - self.null

    def score(self, models: Bools) -> Scores:
        if not self.effort:  # the coefficients will come from exact fits
            return Scores(self.log_marginal(models), *np.zeros((2, len(models), 0)))
        logs, sampled = np.empty(len(models)), np.zeros(len(models), dtype=bool)
        # Padding is written to one more column, which is then dropped.
        mean, variance = np.zeros(
            (2, len(models), len(self.raw.places) + 1, len(self.design.metric))
        )
        for rows, logs[rows], laws in self._groups(models):
            corrected, sampled[rows] = laws.correct(logs[rows], self.effort), laws.share > 0
            if isinstance(self.prior, GLaw):
                logs[rows] = corrected
            for part in chunks(len(rows), laws.root[0].size, FEW_CELLS):
                some, own = laws.only(part), rows[part, None]
                places, raw = self._on_raw_scale(some, np.dstack([some.mean, some.root]))
                mean[own, places] = raw[..., 0]
                variance[own, places] = np.einsum("mckj,mckj->mck", *[raw[..., 1:]] * 2)
        mean, variance = (part[:, :-1].reshape(len(models), -1) for part in (mean, variance))
        return _GlmScores(
            logs - self.null,
            mean,
            variance,
            sampled & (self.effort < MOST_POINTS),
            lambda some: replace(self, effort=MOST_POINTS).score(models[some]),
        )

    def draw(self, models: Bools, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        parts = [
            (np.repeat(rows, counts[rows]), *self._draws(laws, counts[rows], rng, paired=False))
            for rows, laws in self._by_rank(models)
        ]
        owners, coefficients, free = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(owners, kind="stable")
        return coefficients[order], self._auxiliary(coefficients[order], free[order], rng)

    def points(self, models: Bools, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Coefficients, auxiliary parameters and masses, over which a prediction is averaged.

        They are pairs of opposite draws. Under BIC and AIC an estimate stands for its posterior.
        """
        rng, parts = np.random.default_rng(0), []
        for rows, laws in self._by_rank(models):
            pairs = np.ceil(weights[rows] * np.where(laws.share > 0, 2 * MOST_POINTS, PAIRS))
            counts = 2 * pairs.astype(np.intp)
            if laws.ridges is None:
                counts, laws = np.ones_like(counts), replace(laws, root=0 * laws.root)
            masses = np.repeat(weights[rows] / counts, counts)
            parts.append((*self._draws(laws, counts, rng, paired=True), masses))
        coefficients, free, masses = map(np.concatenate, zip(*parts, strict=True))
        return coefficients, self._auxiliary(coefficients, free, None), masses

    def remark(self, models: Array, weights: Floats) -> str:
        """Say how much of the posterior lies on models that separate the response, and why."""
        terms, (kept, weights) = self.problem.candidates, thin(weights, 16)
        models, flat = unpack(models[kept], len(terms)), replace(self, prior=AIC())

        def separate(models: Bools) -> Bools:
            return flat._fit(self._chosen(models), solve=True).skew > NO_ESTIMATE

        found = separate(models)
        if (share := weights[found].sum() / weights.sum()) < 0.01:
            return ""
        model = models[found][weights[found].argmax()]
        for j in np.flatnonzero(model)[::-1]:  # drop each term that the separation can spare
            model[j] = False
            model[j] = not separate(model[None])[0]
        names = ", ".join(repr(self.problem.terms[terms[j]].name) for j in np.flatnonzero(model))
        return (
            f"In models with about {share:.0%} of the probability the response is separated or "
            f"nearly so, for example by {names or 'the forced terms'}; the sizes of such slopes "
            "come from the prior."
        )

    @cached_property
    def null(self) -> float:
        """The log marginal likelihood of the forced terms alone."""
        return float(self._log_marginal(np.zeros((1, len(self.problem.candidates)), bool))[0])

    @cached_property
    def fitted(self) -> GlmDesign:
        """The design as it is fitted: under BIC and AIC, without its priors."""
        return self.design.without_priors() if isinstance(self.prior, Criterion) else self.design

    def _log_marginal(self, models: Bools) -> Floats:
        if not self.effort or isinstance(self.prior, Criterion):
            return self._penalized(self._fit(self._chosen(models), solve=False))
        logs = np.empty(len(models))
        for rows, logs[rows], laws in self._groups(models):
            logs[rows] = laws.correct(logs[rows], self.effort)
        return logs

    def _groups(self, models: Bools) -> Iterator[_Fitted]:
        """Each model once. One that has no estimate borrows the default prior's posterior."""
        chosen, criterion = self._chosen(models), isinstance(self.prior, Criterion)
        size = self.design.head + chosen.shape[1] * len(self.design.metric)
        for part in chunks(len(chosen), size**2, 2**18):
            modes, rows = self._fit(chosen[part], solve=True), np.arange(len(chosen))[part]
            logs, lost = self._penalized(modes), criterion & ~(modes.skew <= NO_ESTIMATE)
            if lost.any():
                modes = LaplaceFits._make(field[~lost] for field in modes)
            how = self.design, None if criterion else self.laws, self.backend
            if not lost.all():
                laws = Approximations.of(*how, chosen[part][~lost], modes)
                yield _Fitted(rows[~lost], logs[~lost], laws)
            if lost.any():
                default = replace(self, prior=ZellnerSiow())
                for own, _, laws in default._groups(models[rows[lost]]):
                    yield _Fitted(rows[lost][own], logs[lost][own], laws)

    def _by_rank(self, models: Bools) -> Iterator[tuple[Ints, Approximations]]:
        for rows, _, padded_laws in self._groups(models):
            for own, laws in padded_laws.by_rank():
                yield rows[own], laws

    def _chosen(self, models: Bools) -> Ints:
        """Each model's columns, padded with -1."""
        return padded(models if len(self.owners) == models.shape[1] else models[:, self.owners])

    def laws(self, slopes: int) -> Floats:
        """The table of `ridge_laws`, for at least so many slopes."""
        most = (slopes // 32 + 1) * 32  # so that few tables are made
        return ridge_laws(self.prior, self.design.n, len(self.design.fixed), len(self.owners), most)

    def table(self, columns: int) -> Floats | None:
        """`laws` for models of up to so many columns; None under BIC and AIC."""
        flat = isinstance(self.prior, Criterion)
        return None if flat else self.laws(columns * len(self.design.metric))

    @property
    def tolerance(self) -> float:
        """Of Newton's method. The error of a log determinant is about its root, the last step."""
        return 1e-13 if isinstance(self.prior, Criterion) else 1e-11 if self.effort else 1e-5

    @property
    def penalty(self) -> float:
        """What BIC or AIC takes from a log marginal likelihood for each independent column."""
        if not isinstance(self.prior, Criterion):
            return 0
        return len(self.design.metric) * self.prior.penalty(self.design.n) / 2

    def _fit(self, chosen: Ints, solve: bool) -> LaplaceFits:
        fit = twin(fit_models, self.backend if self.design.rows.compiled else "reference")
        return fit(*self.fitted.holding(chosen), self.table(chosen.shape[1]), self.tolerance, solve)

    def _penalized(self, modes: LaplaceFits) -> Floats:
        logs = modes.log_marginal - modes.rank * self.penalty
        return np.where((modes.rank <= self.max_rank) & (logs > -np.inf), logs, -np.inf)

    def _on_raw_scale(self, laws: Approximations, parameters: Floats) -> tuple[Ints, Floats]:
        """Raw coefficients with their places, as models by columns by predictors by points."""
        unfolded = laws.unfold(parameters)[:, self.design.rows.auxiliaries :]
        shape = len(unfolded), -1, len(self.design.metric), unfolded.shape[2]
        return self.raw(laws.chosen, unfolded.reshape(shape))

    def _draws(
        self, laws: Approximations, counts: Ints, rng: np.random.Generator, paired: bool
    ) -> tuple[Floats, Floats]:
        """Raw coefficients, and unconstrained auxiliary parameters."""
        drawn = laws.draw(counts, self.effort or FEWEST_POINTS, rng, paired)
        owners = np.repeat(np.arange(len(counts)), counts)
        result = np.zeros((len(drawn), len(self.raw.places) + 1, len(self.design.metric)))
        for part in chunks(len(drawn), drawn.shape[1] ** 2):
            places, raw = self._on_raw_scale(laws.only(owners[part]), drawn[part, :, None])
            result[part][np.arange(len(raw))[:, None], places] = raw[..., 0]
        return result[:, :-1].reshape(len(drawn), -1), drawn[:, : self.design.rows.auxiliaries]

    def _auxiliary(
        self, coefficients: Floats, free: Floats, rng: np.random.Generator | None
    ) -> Floats:
        rows, X = self.design.rows, self.problem.X
        if not rows.family.profiled:
            return rows.family.constrain(free)
        likelihood, parts = rows.likelihood(), []
        for part in chunks(len(free), len(X)):
            used = np.flatnonzero(coefficients[part, 1:].any(axis=0))
            eta = coefficients[part, :1] + coefficients[part, 1 + used] @ X[:, used].T + rows.offset
            parts.append(likelihood.auxiliary(eta, free[part], rng))
        return np.concatenate(parts)
