"""Draws and predictions from a posterior over models."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from refimpl._backend import twin
from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.engine import Fitted
from refimpl.averaging.gaussian import GaussianScorer
from refimpl.averaging.listing import split
from refimpl.averaging.posterior import thin
from refimpl.averaging.space import unpack
from refimpl.families import Family

_FEW, _MANY = 32, 1024  # models in the mixture that gives an interval
_STRATA = 32  # the most values of g for one of them
_DRAWS = 8000  # behind an interval where the prior has no closed form

Locate: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From rows and their precisions to the locations and scales of a mixture's components."""


def draw(fitted: Fitted, count: int, rng: np.random.Generator) -> tuple[Floats, Floats | None]:
    """Independent draws of the raw coefficients, intercept first, and of sigma if there is one."""
    space, scorer, posterior = fitted.space, fitted.scorer, fitted.posterior
    ends = np.cumsum(posterior.weights)
    picks = np.searchsorted(ends, np.sort(rng.random(count)) * ends[-1])
    chosen, counts = np.unique(picks, return_counts=True)
    parts = [
        scorer.draw(unpack(posterior.models[chosen[part]], space.terms), counts[part], rng)
        for part in split(np.arange(len(chosen)), space, scorer, 8192)
    ]
    shuffle = rng.permutation(count)
    sigmas = [sigma for _, sigma in parts if sigma is not None]
    coefficients = np.concatenate([coefficients for coefficients, _ in parts])[shuffle]
    return coefficients, np.concatenate(sigmas)[shuffle] if sigmas else None


@dataclass(frozen=True)
class Predictor:
    """Keeps what predictions share, so that a second call is quick."""

    fitted: Fitted
    family: Family
    _mixtures: dict[int, tuple[Floats, Floats, Locate]] = field(default_factory=dict)

    def mean(self, X: Floats, offset: Floats) -> Floats:
        """The average over models of the inverse link at each one's mean coefficients."""
        if self.family.name == "gaussian":
            mean = self.fitted.posterior.mean
            return X @ mean[1:] + mean[0] + offset
        total = np.zeros(len(X))
        for weights, used, means in self._model_means:
            for rows in _row_chunks(len(X), len(weights)):
                eta = _with_ones(X[rows], used) @ means.T + offset[rows, None]
                total[rows] += self.family.mean(eta) @ weights
        return total

    def quantiles(
        self, X: Floats, offset: Floats, precision: Floats, levels: list[float]
    ) -> Floats:
        """Of a new Gaussian response, or of the mean of another; a row for each level."""
        result = np.empty((len(levels), len(X)))
        if self.family.name != "gaussian":
            used, coefficients, _ = self._draws
            for part in _row_chunks(len(X), _DRAWS):
                eta = _with_ones(X[part], used) @ coefficients.T
                result[:, part] = np.quantile(eta, levels, axis=1)
            return self.family.mean(result + offset)
        quantile = twin("quantiles", self.fitted.space.backend).mixture_quantile
        mean, left = self.mean(X, np.zeros(len(X))), np.arange(len(X))
        # Where the models all but agree, as they do with many rows, a few stand for them all.
        short_cut = isinstance(self.fitted.scorer, GaussianScorer) and min(levels) >= 0.004
        for size in (_FEW, _MANY) if short_cut else (_MANY,):
            if not len(left):
                break
            (weights, freedom, locate), done = self._mixture(size), np.ones(len(left), dtype=bool)
            for part in _row_chunks(len(left), 8 * len(weights)):
                rows = left[part]
                location, scale = locate(X[rows], precision[rows])
                if size == _FEW:
                    done[part] = agree = _agree(location - mean[rows, None], scale, weights)
                    rows, location, scale = rows[agree], location[agree], scale[agree]
                location -= (location @ weights)[:, None]  # the exact mean replaces the sample's
                result[:, rows] = [quantile(location, scale, freedom, weights, p) for p in levels]
            left = left[~done]
        return result + mean + offset

    @cached_property
    def _model_means(self) -> list[tuple[Floats, Ints, Floats]]:
        space, scorer, posterior = self.fitted.space, self.fitted.scorer, self.fitted.posterior
        heavy = np.flatnonzero(posterior.weights > 1e-10 / len(posterior.weights))
        kept, weights = thin(posterior.weights[heavy], 2**14)
        parts = []
        for chunk in split(np.arange(len(kept)), space, scorer):
            means = scorer.score(unpack(posterior.models[heavy[kept[chunk]]], space.terms)).mean
            used = _used(means)
            parts.append((weights[chunk] / weights.sum(), used, means[:, used]))
        return parts

    @cached_property
    def _draws(self) -> tuple[Ints, Floats, Floats | None]:
        count = min(_DRAWS, 2**25 // len(self.fitted.posterior.mean))
        coefficients, sigma = draw(self.fitted, count, np.random.default_rng(0))
        used = _used(coefficients)
        return used, coefficients[:, used], sigma

    def _mixture(self, size: int) -> tuple[Floats, Floats, Locate]:
        if isinstance(self.fitted.scorer, GaussianScorer):
            if size not in self._mixtures:
                self._mixtures[size] = _student_mixture(self.fitted, self.fitted.scorer, size)
            return self._mixtures[size]
        used, coefficients, sigma = self._draws
        assert sigma is not None

        def locate(X: Floats, precision: Floats) -> tuple[Floats, Floats]:
            return _with_ones(X, used) @ coefficients.T, np.outer(precision**-0.5, sigma)

        return np.full(len(sigma), 1 / len(sigma)), np.full(len(sigma), np.inf), locate

    def __getstate__(self) -> dict[str, object]:
        return {"fitted": self.fitted, "family": self.family, "_mixtures": {}}


def _student_mixture(
    fitted: Fitted, scorer: GaussianScorer, size: int
) -> tuple[Floats, Floats, Locate]:
    """Given a model and g, a new response follows a t law, so only those two are sampled."""
    posterior, reduced = fitted.posterior, scorer.reduced
    heavy = np.flatnonzero(posterior.weights > 1e-7 / len(posterior.weights))
    kept, weights = thin(posterior.weights[heavy], size)
    chosen, fits = scorer.fit(unpack(posterior.models[heavy[kept]], fitted.space.terms))
    strata = np.clip(np.round(weights * size), 1, _STRATA).astype(np.intp)
    model = np.repeat(np.arange(len(kept)), strata)
    starts = np.arange(len(kept)) * (np.sqrt(5) - 1) / 2 % 1  # evenly spread, in any stretch
    place = np.arange(len(model)) - (np.cumsum(strata) - strata - starts)[model]
    keep, spread, shape, scale = scorer.components(fits, model, place / strata[model])
    scale = scale / shape * reduced.total

    # Row x's fit and leverage under every model are linear in x @ lift.
    rows, lift, place = scorer.lift(chosen)
    slopes = np.zeros((1 + lift.shape[1], len(kept)))
    slopes[place, np.arange(len(kept))[:, None]] = fits.slopes
    slopes = (lift @ slopes[1:] + scorer.forced_parts[1][rows, None])[:, model] * keep
    forced_spread = 1.0 if scorer.prior.flat_on_forced else spread

    def locate(X: Floats, precision: Floats) -> tuple[Floats, Floats]:
        design = _with_ones(X, rows)
        coordinates = np.vstack([np.zeros(len(X)), lift.T @ design.T])
        whitened = fits.root.transpose(0, 2, 1) @ coordinates[place]
        leverage = np.einsum("mkr,mkr->rm", whitened, whitened)[:, model] / reduced.total
        forced = np.sum((_with_ones(X, reduced.forced_rows) @ reduced.forced_root) ** 2, axis=1)
        factor = 1 / precision[:, None] + forced[:, None] * forced_spread + leverage * spread
        return design @ slopes, np.sqrt(factor * scale)

    return (weights / strata)[model] / weights.sum(), 2 * shape, locate


def _agree(errors: Floats, scale: Floats, weights: Floats) -> Bools:
    """The rows whose components are too alike for their sampling to move a quantile by 0.3%."""
    typical = (scale @ weights)[:, None]
    errors = errors / typical
    alike = errors**2 @ weights / 0.1**2 + (scale / typical - 1) ** 2 @ weights / 0.005**2 < 1
    return alike & (np.abs(errors @ weights) < 0.01)


def _used(coefficients: Floats) -> Ints:
    return np.union1d([0], np.flatnonzero(coefficients.any(axis=0)))


def _with_ones(X: Floats, used: Ints) -> Floats:
    """The columns of [1 X] that `used` lists, which starts with the ones."""
    return np.column_stack([np.ones(len(X)), X[:, used[1:] - 1]])


def _row_chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(16, 2**19 // width)
    return (slice(start, start + step) for start in range(0, rows, step))
