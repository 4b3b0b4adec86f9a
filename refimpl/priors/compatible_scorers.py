"""Compatible priors that need more of a model than its size and residual."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from refimpl._kernels.mixtures_python import Conditional
from refimpl._types import Backend, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.priors.conjugate import Stated
from refimpl.priors.factor import TriangularDesign
from refimpl.priors.scoring import ConjugateFits, MixtureScorer, log_det
from refimpl.priors.strategies import Strategy
from refimpl.reference.compatible import log_student


def marginal_priors(factor: TriangularDesign, b: Floats, columns: Ints) -> tuple[Floats, Floats]:
    """Each submodel's centred prior mean, and a wide square root of its covariance over g σ²."""
    width = factor.width
    full = np.column_stack([np.linalg.inv(factor.T[:width, :width]), b])
    dropped = np.tile(factor.x_mean, (len(columns), 1))
    np.put_along_axis(dropped, columns, 0, axis=1)
    kept = full[columns]
    kept[:, 0] -= dropped @ full  # it is the raw intercept that keeps its law
    return kept[..., -1], kept[..., :-1]


class _CompatibleScorer(MixtureScorer):
    def __init__(
        self,
        problem: Problem,
        factor: TriangularDesign,
        prior: Stated,
        strategy: str,
        backend: Backend,
    ) -> None:
        super().__init__(problem, factor, backend)
        stated, self.b = prior.on(factor, factor.width)
        self.strategy = Strategy(strategy, stated, factor.n, factor.width)
        self.effort = 2 if strategy in ("marginal", "kl", "kl-conjugate") else 1


class MarginalScorer(_CompatibleScorer):
    """Each submodel keeps its block of the full prior covariance."""

    def fit(self, columns: Ints) -> ConjugateFits:
        factor, (g, d, a) = self.factor, self.strategy.prior
        mean, root = marginal_priors(factor, self.b, columns)
        square = self.triangles(root.swapaxes(1, 2), np.arange(columns.shape[1])[None], [])[0]
        basis, design = np.sqrt(g) * square.swapaxes(1, 2), factor.T.T[columns].swapaxes(1, 2)
        # In this basis the coefficients are independent N(0, σ²), which acts as k more rows.
        count, rows, k = design.shape
        A = np.zeros((count, k + 1, rows + k)).swapaxes(1, 2)
        A[:, :rows, :k], A[:, rows:, :k] = design @ basis, np.eye(k)
        A[:, :rows, k] = factor.T[:, -1] - (design @ mean[..., None])[..., 0]
        R = self.triangles(A, np.arange(k + 1)[None], []).swapaxes(0, 1)
        triangle, centre, form = R[..., :k, :k], R[..., :k, k], R[..., k, k] ** 2
        log_weight = log_student(log_det(triangle) - factor.log_weights, form, d, a, factor.n)
        shape, scale = (d + factor.n) / 2, (a + form) / 2
        return ConjugateFits(
            columns, log_weight, triangle, centre, shape, scale, 1.0, basis[:, None], mean[:, None]
        )


class OwnMeanScorer(_CompatibleScorer):
    """The prior mean of y is a second right-hand side, which gives D and C."""

    def fit(self, columns: Ints) -> ConjugateFits:
        return self._fit(columns, self.strategy.posterior)

    def fit_moments(self, columns: Ints) -> ConjugateFits:
        return (
            self._fit(columns, self._two_points)
            if self.strategy.name == "kl"
            else self.fit(columns)
        )

    def _two_points(self, k: int, distances: Floats) -> Conditional:
        """Two components with the summary of the whole mixture, which a kernel gives quickly."""
        summary = self.strategy.summarise(np.full(distances.shape[1], k), distances, self.backend)
        log_total, first, second, noise = summary.T[..., None]
        shrinkage = first + np.sqrt(np.maximum(second - first**2, 0)) * [-1, 1]
        return Conditional(log_total + np.log([0.5, 0.5]), shrinkage, noise, 2, 1)

    def _fit(self, columns: Ints, posterior: Callable[[int, Floats], Conditional]) -> ConjugateFits:
        factor, k = self.factor, columns.shape[1]
        R = self.triangles(
            np.column_stack([factor.T, factor.T[:, :-1] @ self.b]), columns, [-1, -2]
        )
        prior, data = R[..., :k, k], R[..., :k, k + 1]
        rss, lost = (R[..., k:, k + 1] ** 2).sum(axis=-1), R[..., k, k] ** 2
        fit = posterior(k, np.array([rss, lost, ((data - prior) ** 2).sum(axis=-1)])[..., 0])
        centre = data + fit.shrinkage[..., None] * (prior - data)
        log_weight, spread = fit.log_weight + factor.log_weights / 2, fit.spread[..., None]
        return ConjugateFits(
            columns, log_weight, R[..., :k, :k], centre, fit.shape, fit.scale, spread
        )
