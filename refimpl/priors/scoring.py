"""Fit stacks of Gaussian models at once, for priors that need more than size and residual."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.stacks_python import invert, triangulate
from refimpl._numerics.quadrature import normalized
from refimpl._types import Array, Backend, Bools, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.priors.base import Scorer, Scores
from refimpl.priors.factor import TriangularDesign

_BITS = np.array([byte.bit_count() for byte in range(256)], dtype=np.uint8)


def log_det(R: Floats) -> Floats:
    """log det R'R for a stack of triangular R."""
    return 2 * np.log(np.abs(R.diagonal(axis1=-2, axis2=-1))).sum(axis=-1)


@dataclass(frozen=True)
class ConjugateFits:
    """Mixtures of conjugate posteriors. Arrays broadcast to (models, components, ...).

    In a component σ² is inverse gamma (shape, scale), and the centred coefficients of `columns`
    are origin + basis @ inv(triangle) @ z, for independent z ~ N(centre, σ² spread).
    """

    columns: Ints
    log_weight: Floats
    triangle: Floats
    centre: Floats
    shape: Floats | float
    scale: Floats
    spread: Floats | float = 1.0
    basis: Floats | None = None
    origin: Floats | float = 0.0


class MixtureScorer(Scorer):
    """Scores and draws from the posteriors that `fit` returns."""

    batch = 1024
    effort = 1.0
    """A model's cost, in least-squares fits."""

    def __init__(self, problem: Problem, factor: TriangularDesign, backend: Backend) -> None:
        self.factor, self.backend = factor, backend
        self.widths = [len(problem.terms[j].columns) for j in problem.candidates]

    @property
    def seconds(self) -> float:
        return self.effort * (2e-6 + 2e-9 * self.factor.width**3)

    def arrange(self, models: Array) -> Ints:
        """By size, because only models of one width are fitted together."""
        return np.argsort(_BITS[models].sum(axis=1, dtype=np.uint16), kind="stable")

    @abstractmethod
    def fit(self, columns: Ints) -> ConjugateFits:
        """Fit models of one width. Each row lists a model's columns of T, the forced ones first."""

    def fit_moments(self, columns: Ints) -> ConjugateFits:
        """A posterior that need only have the total weight, means and variances of `fit`'s."""
        return self.fit(columns)

    def triangles(self, T: Floats, columns: Ints, extra: list[int]) -> Floats:
        """The factor of each model's columns and then the `extra` ones, in each of a stack of T."""
        matrices = np.ascontiguousarray(T.reshape(-1, *T.shape[-2:]).swapaxes(1, 2))
        index = np.empty((len(columns), columns.shape[1] + len(extra)), dtype=np.intp)
        index[:, : columns.shape[1]], index[:, columns.shape[1] :] = columns, extra
        return twin(triangulate, self.backend)(matrices, index % matrices.shape[1])

    def _fits(
        self, models: Bools, fit: Callable[[Ints], ConjugateFits]
    ) -> Iterator[tuple[Ints, ConjugateFits]]:
        forced = np.ones((len(models), self.factor.forced), dtype=bool)
        used = np.hstack([forced, np.repeat(models, self.widths, axis=1)])
        widths = used.sum(axis=1)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            for index in np.split(alike, range(self.batch, len(alike), self.batch)):
                yield index, fit(used[index].nonzero()[1].reshape(-1, width))

    def _on_raw_scale(self, fit: ConjugateFits) -> tuple[Floats, Floats]:
        """Each component's mean, and the matrix that takes z to the coefficients."""
        k = fit.triangle.shape[-1]
        stack = fit.triangle.reshape(-1, k, k)
        root: Floats = twin(invert, self.backend)(stack).reshape(fit.triangle.shape)
        if fit.basis is not None:
            root = fit.basis @ root
        if root.shape[1] == 1:
            mean = fit.origin + fit.centre @ root[:, 0].swapaxes(1, 2)
        else:
            mean = fit.origin + (root @ fit.centre[..., None])[..., 0]
        x_mean = self.factor.x_mean[fit.columns][:, None]
        mean[..., 0] += self.factor.y_mean - np.einsum("...i,...i", mean, x_mean)
        root[..., 0, :] -= np.einsum("...i,...ij->...j", x_mean, root)
        return mean, root

    def log_marginal(self, models: Bools) -> Floats:
        result = np.empty(len(models))
        for index, fit in self._fits(models, self.fit_moments):
            result[index] = normalized(fit.log_weight)[0]
        return result

    def score(self, models: Bools) -> Scores:
        log_marginal = np.empty(len(models))
        mean, variance = np.zeros((2, len(models), self.factor.width))
        for index, fit in self._fits(models, self.fit_moments):
            log_marginal[index], weight = normalized(fit.log_weight)
            means, root = self._on_raw_scale(fit)
            average = weight[:, None] @ means
            # With two degrees of freedom or fewer, σ² has no mean.
            noise = weight * fit.scale / np.maximum(fit.shape - 1, 1e-300)
            spread = np.broadcast_to(fit.spread, fit.centre.shape)
            spread = noise[:, None] @ spread if root.shape[1] == 1 else noise[..., None] * spread
            within = np.einsum("mcij,mcij,mcj->mi", root, root, spread)
            within[np.min(np.broadcast_to(fit.shape, weight.shape), axis=1) <= 1] = np.inf
            place = index[:, None], self.factor.order[fit.columns]
            mean[place] = average[:, 0]
            variance[place] = within + (weight[:, None] @ (means - average) ** 2)[:, 0]
        return Scores(log_marginal, mean, variance)

    def draw(self, models: Bools, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        ends = np.cumsum(counts)
        coef, sigma = np.zeros((counts.sum(), self.factor.width)), np.empty(counts.sum())
        for index, fit in self._fits(models, self.fit):
            weight = normalized(fit.log_weight)[1]
            mean, root = self._on_raw_scale(fit)
            shape, scale, _ = np.broadcast_arrays(fit.shape, fit.scale, weight)
            spread = np.broadcast_to(fit.spread, fit.centre.shape)
            for i, (count, end) in enumerate(zip(counts[index], ends[index], strict=True)):
                c = rng.choice(weight.shape[1], count, p=weight[i])
                sd = np.sqrt(scale[i, c] / rng.gamma(shape[i, c]))
                z = rng.normal(scale=sd[:, None] * np.sqrt(spread[i, c]))
                roots = root[i, c] if root.shape[1] > 1 else root[i, 0]
                draws = mean[i, c] + (roots @ z[..., None])[..., 0]
                coef[end - count : end, self.factor.order[fit.columns[i]]] = draws
                sigma[end - count : end] = sd
        return coef, sigma
