"""Means and intervals at new rows, under a posterior that is a finite mixture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.quantiles_python import mixture_quantile, predictive_scales
from refimpl._parallel import chunks, ordered_map
from refimpl._types import Backend, Floats, Ints
from refimpl.families import Family
from refimpl.reference.moments import thin

# A short mixture serves a row whose coefficients add at most this share to its variance, if it also
# gets that variance right. Its quantiles then differ by third moments, which go as the share**1.5.
_SHORT = {8: 0.01, 96: 0.06}
_VARIANCE_ERROR = 0.003


@dataclass(frozen=True)
class Sample:
    """Weighted rows of raw coefficients."""

    weights: Floats
    used: Ints
    """Which columns of [1 X] the coefficients are for; the ones come first."""
    coefficients: Floats
    """Draws by columns, and then by linear predictors if there are several."""
    aux: tuple[Floats, ...] = ()
    """The draws of each auxiliary parameter."""

    @classmethod
    def of(cls, family: Family, weights: Floats, values: Floats, aux: Floats | None) -> Sample:
        coefficients = values.reshape(len(values), -1, *family.eta_shape)
        used = np.union1d([0], np.nonzero(coefficients.any(axis=0))[0])
        others = () if aux is None else tuple(np.column_stack([aux]).T.copy())
        return cls(np.ascontiguousarray(weights), used, coefficients[:, used], others)

    @classmethod
    def joined(cls, parts: list[Sample]) -> Sample:
        """The draws of several samples, one after another."""
        used, weights = np.unique(np.hstack([p.used for p in parts])), [p.weights for p in parts]
        ends = np.cumsum([len(own) for own in weights])
        coefficients = np.zeros((ends[-1], len(used), *parts[0].coefficients.shape[2:]))
        for part, rows in zip(parts, np.split(coefficients, ends[:-1]), strict=True):
            rows[:, used.searchsorted(part.used)] = part.coefficients
        aux = map(np.hstack, zip(*(p.aux for p in parts), strict=True))
        return cls(np.hstack(weights), used, coefficients, tuple(aux))

    def in_full(self, width: int) -> tuple[Floats, Floats]:
        """The inverse of `of`: the coefficients of all `width` columns, and the other draws."""
        count = len(self.weights)
        values = np.zeros((count, width, *self.coefficients.shape[2:]))
        values[:, self.used] = self.coefficients
        return values.reshape(count, -1), np.reshape(self.aux, (len(self.aux), count)).T

    def design(self, X: Floats) -> Floats:
        design = np.ones((len(X), len(self.used)))
        design[:, 1:] = X if len(self.used) > X.shape[1] else X[:, self.used[1:] - 1]
        return design

    def eta(self, X: Floats, offset: Floats) -> Floats:
        """The linear predictor, as rows by draws."""
        eta = np.tensordot(self.design(X), self.coefficients, (1, 1))
        return eta + offset.reshape(-1, *[1] * (eta.ndim - 1)) if offset.any() else eta


@dataclass(frozen=True)
class Mixture:
    """A new Gaussian response: in each component a t law, about the fit of its coefficients.

    At a row x of the design, the squared scale is `multiples` times three numbers: 1 / precision,
    the squared length of x @ forced_root, and the leverage of x @ lift in the component's model.
    """

    sample: Sample
    freedom: Floats
    multiples: Floats
    forced_root: Floats
    lift: Floats
    model: Ints
    chosen: Ints
    root: Floats
    """With `chosen`, by model, as in `least_squares.fit_subsets`."""
    exact: bool = False
    """Whether every row gets every component."""
    basis: Floats | None = None
    """The columns that `chosen` picks from, if they are known. They give `root` again."""

    @classmethod
    def of_draws(cls, sample: Sample, sigma: Floats, exact: bool) -> Mixture:
        """Given a draw of the coefficients and sigma, only the noise is left."""
        count, nothing = len(sigma), np.zeros((len(sample.used), 0))
        model, chosen = np.zeros(count, dtype=np.intp), np.zeros((1, 0), dtype=np.intp)
        freedom, multiples = np.full(count, np.inf), np.outer(sigma**2, [1, 0, 0])
        root = np.zeros((1, 0, 0))
        return cls(sample, freedom, multiples, nothing, nothing, model, chosen, root, exact)

    def quantiles(
        self, X: Floats, precision: Floats, levels: list[float], backend: Backend, n_jobs: int
    ) -> tuple[Floats, Floats]:
        """Of the response less its mean, by level; and the coefficients' share of its variance."""
        parts = [(X[rows], precision[rows]) for rows in chunks(len(X), 1, 4096)]
        found = ordered_map(partial(self._quantiles, levels, backend), parts, n_jobs)
        table = np.hstack([np.empty((len(levels) + 1, 0)), *found])
        return table[:-1], table[-1]

    def _quantiles(
        self, levels: list[float], backend: Backend, rows: tuple[Floats, Floats]
    ) -> Floats:
        design, noise = self.sample.design(rows[0]), 1 / rows[1]
        uncertainty = self._uncertainty(design)
        variance = uncertainty + self.sample.weights @ self.multiples[:, 0] * noise
        result, left = np.empty((len(levels), len(design))), np.ones(len(design), dtype=bool)
        caution = min(1, 60 * min(levels))  # in the tails, a rare component can set a quantile
        for size, most in _SHORT.items():
            if not self.exact and caution > 0.2 and 2 * size < len(self.model):
                tried = np.flatnonzero(left & (uncertainty < caution * most * variance))
                short = self._shortened(size)
                result[:, tried], own = short._solve(design[tried], noise[tried], levels, backend)
                left[tried] = np.abs(own / variance[tried] - 1) > _VARIANCE_ERROR
        result[:, left] = self._solve(design[left], noise[left], levels, backend)[0]
        return np.vstack([result, uncertainty / variance])

    def _solve(
        self, design: Floats, noise: Floats, levels: list[float], backend: Backend
    ) -> tuple[Floats, Floats]:
        """The quantiles, and the mean of location² + scale²."""
        weights = self.sample.weights
        result = np.empty((len(levels) + 1, len(design)))
        for rows in chunks(len(design), len(weights), 2**16):
            x = design[rows]
            known = np.array([noise[rows], np.sum((x @ self.forced_root) ** 2, axis=1)])
            location = x @ self._deviations.T
            scale = twin(predictive_scales, backend)(
                self.lift.T @ x.T, known, self.chosen, self.root, self.model, self.multiples
            )
            for k, level in enumerate(levels):
                result[k, rows] = twin(mixture_quantile, backend)(
                    location, scale, self.freedom, weights, level
                )
            result[-1, rows] = location**2 @ weights + scale**2 @ weights
        return result[:-1], result[-1]

    @cached_property
    def _deviations(self) -> Floats:
        return self.sample.coefficients - self.sample.weights @ self.sample.coefficients

    def _uncertainty(self, design: Floats) -> Floats:
        """The variance of each row's fit, with each t law's squared scale for its variance."""
        between, forced, lifted = (design @ A for A in (self._between, self.forced_root, self.lift))
        return (
            np.einsum("ij,ij->i", between, between)
            + np.einsum("ij,ij->i", forced, forced) * (self.sample.weights @ self.multiples[:, 1])
            + np.abs(np.einsum("ij,ij->i", lifted @ self._within, lifted))
        )

    @cached_property
    def _between(self) -> Floats:
        """A root of the components' covariance, which itself would be too large on wide data."""
        root = self._deviations * np.sqrt(self.sample.weights)[:, None]
        return np.transpose(np.linalg.qr(root, mode="r") if len(root) > 4 * root.shape[1] else root)

    @cached_property
    def _within(self) -> Floats:
        """The mean of the covariances within the components, among the lifted columns."""
        weights, size = self.sample.weights, self.lift.shape[1] + 1
        each = np.bincount(self.model, weights * self.multiples[:, 2], len(self.root))
        inverses = self.root * each[:, None, None] @ self.root.transpose(0, 2, 1)
        cells = (self.chosen[:, :, None] + 1) * size + self.chosen[:, None] + 1
        sums = np.bincount(cells.ravel(), inverses.ravel(), size**2).astype(float)
        return sums.reshape(size, size)[1:, 1:]

    def _shortened(self, size: int) -> Mixture:
        kept, weights = thin(self.sample.weights, size)
        sample = Sample(weights / weights.sum(), self.sample.used, self.sample.coefficients[kept])
        multiples = self.multiples[kept]  # scaled so that the noise is right on average
        multiples *= self.sample.weights @ self.multiples[:, 0] / (sample.weights @ multiples[:, 0])
        return replace(
            self,
            sample=sample,
            freedom=self.freedom[kept],
            multiples=multiples,
            model=self.model[kept],
        )
