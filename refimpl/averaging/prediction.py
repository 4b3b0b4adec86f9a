"""Draws and predictions from a posterior over models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Array, Backend, Floats
from refimpl.averaging.engine import Fitted
from refimpl.averaging.enumeration.listing import split
from refimpl.averaging.pooling import Pooled
from refimpl.averaging.posterior import Posterior
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.glm import PAIRS, GlmScorer
from refimpl.averaging.space import unpack
from refimpl.core.intervals import Mixture, Sample
from refimpl.core.predictive import DrawnPredictive
from refimpl.families import Family
from refimpl.priors.g_prior import Criterion
from refimpl.reference.moments import thin

_MODELS = 1024  # in the mixture that gives an interval; for hard rows, up to 16 times as many
_DRAWS = 8000  # behind an interval where the prior has no closed form


def draw(fitted: Fitted, count: int, rng: np.random.Generator) -> tuple[Floats, Floats | None]:
    """Independent draws of the raw coefficients, intercept first, and of sigma if there is one."""
    space, scorer, posterior = fitted.space, fitted.scorer, fitted.posterior
    if isinstance(posterior, Pooled):
        each = zip(posterior.parts, rng.multinomial(count, posterior.shares), strict=True)
        parts = [draw(part, own, rng) for part, own in each if own]
    else:
        ends = np.cumsum(posterior.weights)
        picks = np.searchsorted(ends, np.sort(rng.random(count)) * ends[-1])
        chosen, counts = np.unique(picks, return_counts=True)
        parts = [
            scorer.draw(unpack(posterior.models[chosen[part]], space.terms), counts[part], rng)
            for part in split(np.arange(len(chosen)), space, scorer, 8192)
        ]
    shuffle = rng.permutation(count)
    sigmas = [sigma for _, sigma in parts if sigma is not None and sigma.size]
    coefficients = np.concatenate([coefficients for coefficients, _ in parts])[shuffle]
    return coefficients, np.concatenate(sigmas)[shuffle] if sigmas else None


def points(fitted: Fitted) -> list[tuple[Floats, Floats, Floats]]:
    """Batches of coefficients, auxiliary parameters and masses that stand for a GLM's posterior."""
    space, scorer = fitted.space, fitted.scorer
    if isinstance(pooled := fitted.posterior, Pooled):
        each = zip(pooled.parts, pooled.shares, strict=True)
        return [(c, aux, share * mass) for part, share in each for c, aux, mass in points(part)]
    assert isinstance(scorer, GlmScorer)
    size = 2**14 if isinstance(scorer.prior, Criterion) else PAIRS
    models, weights = _thinned(fitted.posterior, size, 1e-10)
    parts = split(np.arange(len(models)), space, scorer.rough())
    return [scorer.points(unpack(models[part], space.terms), weights[part]) for part in parts]


@dataclass
class Predictor:
    """The `Predictive` of an average. It keeps what predictions share, so a second is quick."""

    fitted: Fitted
    family: Family
    n_jobs: int

    def mean(self, family: Family, X: Floats, offset: Floats) -> Floats:
        if family.conjugate:
            return X @ self.centre[1:] + self.centre[0] + offset
        return np.sum([part.mean(family, X, offset) for part in self.points], axis=0)

    def quantiles(
        self, family: Family, X: Floats, offset: Floats, weights: Floats | None, levels: list[float]
    ) -> Floats:
        if self.is_mixture:
            return self._student_quantiles(X, weights, levels) + self.mean(family, X, offset)
        ends = self.draws.quantiles(family, X, offset, weights, levels)
        if family.conjugate:  # the exact mean replaces that of the draws
            ends += self.mean(family, X, offset) - self.draws.mean(family, X, offset)
        return ends

    def _student_quantiles(self, X: Floats, weights: Floats | None, levels: list[float]) -> Floats:
        """Less the mean. The mean of a response is a response of infinite precision."""
        precision = np.full(len(X), np.inf) if weights is None else weights
        how = levels, self.backend, self.n_jobs
        result, share = self.law.quantiles(X, precision, *how)
        far = share > min(0.5, 20 * min(levels))  # there, rare models set the quantiles
        if far.any():
            result[:, far] = self.long_law.quantiles(X[far], precision[far], *how)[0]
        return result

    def _drawn(self, sample: Sample) -> DrawnPredictive:
        return DrawnPredictive(sample, self.backend, self.n_jobs, exact=False)

    # Only what follows reads the fit. It is plain data, which a saved fit holds instead.

    @cached_property
    def backend(self) -> Backend:
        return self.fitted.space.backend

    @cached_property
    def centre(self) -> Floats:
        return self.fitted.posterior.mean

    @cached_property
    def is_mixture(self) -> bool:
        """Whether intervals come from a mixture of t laws, and not from draws."""
        return isinstance(self.fitted.scorer, GaussianScorer)

    @cached_property
    def points(self) -> list[DrawnPredictive]:
        batches = points(self.fitted)
        return [self._drawn(Sample.of(self.family, mass, c, aux)) for c, aux, mass in batches]

    @cached_property
    def draws(self) -> DrawnPredictive:
        width, rng = len(self.fitted.posterior.mean), np.random.default_rng(0)
        masses = np.full(count := min(_DRAWS, 2**25 // width), 1 / count)
        # Of wide data's coefficients few are ever in a model, and a sample keeps only those.
        parts = [
            Sample.of(self.family, masses[part], *draw(self.fitted, len(masses[part]), rng))
            for part in chunks(count, width, 2**22)
        ]
        return self._drawn(Sample.joined(parts))

    @cached_property
    def law(self) -> Mixture:
        return _student_mixture(self.fitted, _MODELS)

    @cached_property
    def long_law(self) -> Mixture:
        times = np.clip(2**22 // (self.law.root.size + self.law.sample.coefficients.size), 1, 16)
        return _student_mixture(self.fitted, _MODELS * int(times))


def _thinned(posterior: Posterior, size: int, negligible: float) -> tuple[Array, Floats]:
    heavy = np.flatnonzero(posterior.weights > negligible / len(posterior.weights))
    kept, weights = thin(posterior.weights[heavy], size)
    return posterior.models[heavy[kept]], weights / weights.sum()


def _student_mixture(fitted: Fitted, size: int) -> Mixture:
    """Given a model and g, a new response follows a t law, so only those two are sampled."""
    scorer = fitted.scorer
    assert isinstance(scorer, GaussianScorer)
    models, weights = _thinned(fitted.posterior, size, 1e-7)
    chosen, fits = scorer.fit(unpack(models, fitted.space.terms))
    strata = np.clip(np.round(weights * size), 1, size // 8).astype(np.intp)
    model = np.repeat(np.arange(len(models)), strata)
    starts = (np.arange(len(models)) * (np.sqrt(5) - 1) + 1) / 2 % 1  # even, in any stretch
    place = np.arange(len(model)) - (np.cumsum(strata) - strata - starts)[model]
    kept, spread, shape, scale = scorer.components(fits, model, place / strata[model])

    reduced, (used, lift, place) = scorer.reduced, scorer.lift(chosen)
    slopes = np.zeros((len(models), lift.shape[1] + 1))  # the last takes the padding
    np.put_along_axis(slopes, place, fits.slopes, axis=1)
    estimates = slopes[:, :-1] @ lift.T + scorer.forced_parts[1][used]
    forced_root = np.zeros((len(used), len(reduced.forced_rows)))
    forced_root[np.searchsorted(used, reduced.forced_rows)] = reduced.forced_root
    noise = scale / shape * reduced.total
    forced = noise if scorer.prior.flat_on_forced else noise * spread
    # Each law costs a table, so fractional freedoms share a few: quantiles move by under 0.1%.
    freedom = np.where(2 * shape % 1, 1000 / np.maximum(np.round(500 / shape), 1), 2 * shape)
    return Mixture(
        sample=Sample((weights / strata)[model], used, kept[:, None] * estimates[model]),
        freedom=freedom,
        multiples=np.column_stack([noise, forced, scale / shape * spread]),
        forced_root=forced_root,
        lift=lift,
        model=model,
        chosen=place,
        root=fits.root,
        basis=reduced.columns[np.unique(chosen[chosen >= 0])],
    )
