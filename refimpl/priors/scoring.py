"""Fit stacks of Gaussian models at once, for priors that need more than size and residual."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from refimpl._types import Bools, Floats, Ints
from refimpl.errors import InputError
from refimpl.priors.base import Scorer, Scores
from refimpl.problem import Problem
from refimpl.reference.tolerance import RANK_TOLERANCE


class Factor:
    """The data as the triangular factor T of the weighted, centred [1, X, y].

    Columns are in the order intercept, forced, candidates, response. Coefficients on these columns
    are called centred: their intercept is the fit at the mean of X, less the mean of y.
    """

    def __init__(self, problem: Problem) -> None:
        forced = problem.columns_of(problem.forced)
        self.order = np.concatenate([[0], forced + 1, problem.columns_of(problem.candidates) + 1])
        self.names = [("Intercept", *problem.column_names)[j] for j in self.order]
        self.n, self.forced, self.width = len(problem.y), len(forced) + 1, len(self.order)
        self.log_weights = float(np.log(problem.weights).sum())

        shares = problem.weights / problem.weights.sum()
        self.x_mean = np.append(0, shares @ problem.X)[self.order]
        self.y_mean = float(shares @ (problem.y - problem.offset))
        self.T = np.zeros((self.width + 2, self.width + 1))  # spare rows keep every stack tall
        self.T[: min(self.n, self.width + 1)] = triangular(self.rows(problem))

    def rows(self, problem: Problem) -> Floats:
        """The matrix that T is the factor of."""
        raw = np.column_stack([np.ones(self.n), problem.X, problem.y - problem.offset])
        centred = raw[:, [*self.order, -1]] - np.append(self.x_mean, self.y_mean)
        return centred * np.sqrt(problem.weights)[:, None]

    def require_independent(self, count: int, who: str) -> None:
        """Refuse unless the first `count` columns are linearly independent."""
        T = self.T[:, :count]
        redundant = np.abs(T.diagonal()) <= RANK_TOLERANCE * np.linalg.norm(T, axis=0)
        if redundant.any():
            raise InputError(
                f"{who} needs linearly independent columns, but the design is rank-deficient: "
                f"{self.names[redundant.argmax()]!r} is a combination of the columns before it. "
                "Remove it, or use a prior that allows redundancy, such as ZellnerSiow()."
            )

    def residual(self, count: int) -> float:
        """The residual sum of squares of the first `count` columns."""
        return float(self.T[count:, -1] @ self.T[count:, -1])

    def least_squares(self, count: int) -> Floats:
        """The centred coefficients of the first `count` columns."""
        return np.asarray(np.linalg.solve(self.T[:count, :count], self.T[:count, -1]))


def require_rows(problem: Problem, spare: int, who: str) -> None:
    """Refuse unless the full model leaves `spare` degrees of freedom."""
    n, p = problem.X.shape
    if n < p + 1 + spare:
        raise InputError(
            f"{who} needs at least {p + 1 + spare} rows for {p} columns and an intercept, or the "
            f"full model is rank-deficient; there are {n}. Remove columns, or use ZellnerSiow()."
        )


def triangular(A: Floats) -> Floats:
    """R of the QR decomposition, for a matrix or a stack of them."""
    return np.asarray(np.linalg.qr(A, mode="r"))


def stacked(T: Floats, columns: Ints, extra: list[int]) -> Floats:
    """For each row of `columns`, those columns of T and then the `extra` ones."""
    index = np.column_stack([columns, np.tile(extra, (len(columns), 1))])
    return np.moveaxis(T.swapaxes(-1, -2)[..., index, :], -3, 0).swapaxes(-1, -2)


def log_det(R: Floats) -> Floats:
    """log det R'R for a stack of triangular R."""
    return 2 * np.log(np.abs(R.diagonal(axis1=-2, axis2=-1))).sum(axis=-1)


@dataclass(frozen=True)
class Posterior:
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


def ridge(
    design: Floats, response: Floats, penalized: Bools | bool = True
) -> tuple[Floats, Floats, Floats]:
    """Stacked fits in which coefficients are N(0, σ²), or flat where `penalized` is false.

    Returns the posterior's triangle and centre, and the penalized residual sum of squares.
    """
    count, rows, k = design.shape
    A = np.zeros((count, rows + k, k + 1))
    A[:, :rows, :k], A[:, :rows, k], A[:, rows:, :k] = design, response, np.eye(k) * penalized
    R = triangular(A)[:, None]
    return R[..., :k, :k], R[..., :k, k], R[..., k, k] ** 2


class MixtureScorer(Scorer):
    """Scores and draws from the posteriors that `fit` returns."""

    batch = 1024
    effort = 1.0
    """A model's cost, in least-squares fits."""

    def __init__(self, problem: Problem, factor: Factor) -> None:
        self.factor = factor
        self.widths = [len(problem.terms[j].columns) for j in problem.candidates]

    @property
    def seconds(self) -> float:
        return self.effort * (2e-6 + 2e-9 * self.factor.width**3)

    @abstractmethod
    def fit(self, columns: Ints) -> Posterior:
        """Fit models of one width. Each row lists a model's columns of T, the forced ones first."""

    def _fits(self, models: Bools) -> Iterator[tuple[Ints, Posterior]]:
        forced = np.ones((len(models), self.factor.forced), dtype=bool)
        used = np.hstack([forced, np.repeat(models, self.widths, axis=1)])
        widths = used.sum(axis=1)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            for index in np.split(alike, range(self.batch, len(alike), self.batch)):
                yield index, self.fit(used[index].nonzero()[1].reshape(-1, width))

    def _on_raw_scale(self, fit: Posterior) -> tuple[Floats, Floats]:
        """Each component's mean, and the matrix that takes z to the coefficients."""
        root = np.asarray(np.linalg.inv(fit.triangle))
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
        for index, fit in self._fits(models):
            result[index] = normalized(fit.log_weight)[0]
        return result

    def score(self, models: Bools) -> Scores:
        log_marginal = np.empty(len(models))
        mean, variance = np.zeros((2, len(models), self.factor.width))
        for index, fit in self._fits(models):
            log_marginal[index], weight = normalized(fit.log_weight)
            means, root = self._on_raw_scale(fit)
            average = weight[:, None] @ means
            # With two degrees of freedom or fewer, σ² has no mean.
            noise = weight * fit.scale / np.maximum(fit.shape - 1, 1e-300)
            spread = np.broadcast_to(noise[..., None] * fit.spread, fit.centre.shape)
            if root.shape[1] == 1:
                spread = spread.sum(axis=1, keepdims=True)
            within = np.einsum("mcij,mcj->mi", root**2, spread)
            within[np.min(np.broadcast_to(fit.shape, weight.shape), axis=1) <= 1] = np.inf
            place = index[:, None], self.factor.order[fit.columns]
            mean[place] = average[:, 0]
            variance[place] = within + (weight[:, None] @ (means - average) ** 2)[:, 0]
        return Scores(log_marginal, mean, variance)

    def draw(self, models: Bools, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        ends = np.cumsum(counts)
        coef, sigma = np.zeros((counts.sum(), self.factor.width)), np.empty(counts.sum())
        for index, fit in self._fits(models):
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


def normalized(log_weight: Floats) -> tuple[Floats, Floats]:
    """The log of each row's total weight, and the weights as shares of it."""
    peak = log_weight.max(axis=1, keepdims=True)
    weight = np.exp(log_weight - peak)
    total = weight.sum(axis=1, keepdims=True)
    return (peak + np.log(total))[:, 0], weight / total
