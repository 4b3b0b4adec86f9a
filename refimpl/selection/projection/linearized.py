"""Projection onto thousands of subsets, for the cost of a few exact projections.

Two approximations make that possible. Only `sigma_points` are projected, and the draws are
interpolated between them. And near one submodel's fit the expected log-likelihood is quadratic, so
that projecting onto any subset that predicts much as it does is a small least-squares problem.
"""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.core.newton import NormalPrior, definite, expand, first_derivatives
from refimpl.core.problem import Problem
from refimpl.reference.projection import project_gaussian
from refimpl.selection.clusters import Clusters
from refimpl.selection.draws import Draws
from refimpl.selection.projection.base import ProjectedDraws, Projector, Subset
from refimpl.selection.projection.likelihood import LOSS_ONLY, LikelihoodProjector
from refimpl.selection.projection.sigma_points import interpolate, sigma_points

_REACH = 0.2
"""Over the root of the number of rows, how far an expansion is trusted, in its own `unit`."""
_SHARED_STEPS = 12
"""Steps that start from the pooled draws' Hessian. A point that still moves gets its own."""


class Anchor(NamedTuple):
    """The expansion about one submodel, with a row for each sigma point.

    Parameters are the auxiliary ones, and then the coordinates of η. The Hessian is root @ root.T,
    so multiplying them by that root turns the expansion into a sum of squares.
    """

    subset: frozenset[int]
    design: Floats
    """The projector's `design`, times the root."""
    fits: Floats
    """The points' parameters, times the root."""
    responses: Floats
    """The working responses, whose regression on rows of `design` is a step of Newton's method."""
    kl: float
    unit: float
    """The squared length of a step over which the Hessian changes by about its own size."""


class LinearizedProjector(Projector):
    """It keeps the expansions that it has made, so its answers depend a little on their order."""

    keeps_state = True

    def __init__(self, problem: Problem, draws: Draws, backend: Backend, seed: int) -> None:
        super().__init__(problem, draws, backend)
        share = problem.weights / problem.weights.sum()
        self.columns, first = self.Z * np.sqrt(share), 0 if self.family.has_intercept else 1
        Q, R = np.linalg.qr(self.columns.T)
        self._basis, K = Q.T[first:] / np.sqrt(share), int(np.prod(self.family.eta_shape))
        eta, level = self._coordinates(draws, R)
        points, self.loadings = sigma_points(draws, eta, level, np.random.default_rng(seed))
        self.exact = LikelihoodProjector(problem, points, backend)
        self._first = A = self.exact.rows.auxiliaries
        self.design = np.pad(np.kron(R[first:].T, np.eye(K)), ((A, 0), (A, 0)))
        """A row for each auxiliary parameter and coefficient: what it adds to the parameters."""
        self.design[:A, :A] = np.eye(A)
        eta = self.exact.eta(points).reshape(len(points), len(share), K)
        own = (self._basis * share @ eta).reshape(len(points), -1)
        own = np.hstack([self.family.unconstrain(points.aux), own])
        self._mean = own.mean(axis=0)
        self._deviations = own - self._mean
        self._target = self.exact.compute_targets(points.mean)
        self.reach = _REACH / np.sqrt(len(share))
        self._anchors: deque[Anchor] = deque(maxlen=3 + 10**7 // (self.design.size + own.size + 1))

    def _coordinates(self, draws: Draws, R: Floats) -> tuple[Floats, Floats]:
        """Each draw's linear predictor less its level, and that level."""
        K = int(np.prod(self.family.eta_shape))
        values = draws.values.reshape(len(draws), -1, K)
        if draws.linear:
            eta = np.tensordot(values[:, 1:], R[1:, 1:] * self.scaling.scale[1:], (1, 1))
            level = values[:, 0] + np.tensordot(values, self.scaling.centre, (1, 0))
        else:
            eta = values - (level := values.mean(axis=1))[:, None]
        return eta.reshape(len(draws), -1), level

    def points(self) -> Floats:
        return interpolate(self.loadings, self._deviations[:, self._first :])

    def parameters_of(self, columns: Ints) -> Ints:
        """The rows of `design` for some columns."""
        K = self.exact.rows.predictors
        return self._first + (K * columns[:, None] + np.arange(K)).ravel()

    def rows_of(self, subset: Subset) -> Ints:
        """The rows of `design` in a submodel."""
        return np.r_[: self._first, self.parameters_of(self.columns_of(subset))]

    def solve(self, subset: Subset) -> tuple[Anchor, Floats]:
        """An expansion that reaches a subset, and the points' parameters in that submodel."""
        rows, terms = self.rows_of(subset), frozenset(subset)
        for anchor in sorted(self._anchors, key=lambda anchor: len(anchor.subset ^ terms))[:3]:
            fits = self._regress(anchor.design[rows], anchor.responses)
            steps = fits @ anchor.design[rows] - anchor.fits
            if anchor.subset == terms or np.sum(steps**2) < len(steps) * anchor.unit * self.reach:
                return anchor, fits
        anchor = self.anchor(subset)
        return anchor, self._regress(anchor.design[rows], anchor.responses)

    def _regress(self, design: Floats, responses: Floats) -> Floats:
        return twin(project_gaussian, self.backend)(design.T, responses.T)[0].T

    def anchor(self, subset: Subset) -> Anchor:
        """Project the sigma points onto a subset, and expand about them."""
        for anchor in self._anchors:
            if anchor.subset == frozenset(subset):
                return anchor
        self._anchors.appendleft(self._expand(subset))
        return self._anchors[0]

    def _expand(self, subset: Subset) -> Anchor:
        from scipy.linalg import solve_triangular

        exact, A, basis = self.exact, self._first, self.exact.basis(subset)
        turn = np.kron(basis * exact.share @ self._basis.T, np.eye(exact.rows.predictors))

        def fit(targets: Floats, start: Floats) -> Floats:
            own = np.r_[start[:A], turn @ start[A:]][None]
            own = exact.fit(basis, targets, own, LOSS_ONLY).parameters
            return np.hstack([own[:, :A], own[:, A:] @ turn])

        centre = fit(self._target, self._mean)[0]
        root, unit = self._curvature(fit(exact.centre[0], centre)[0])
        design, rows = self.design @ root, self.rows_of(subset)
        solver = self._regress(design[rows], np.eye(len(root))) @ self.design[rows]
        # This start is exact if the submodel holds the reference.
        fits, total = centre + self._deviations @ root @ solver, self.problem.weights.sum()
        pulls, losses, moving = np.empty(fits.shape), np.empty(len(fits)), np.arange(len(fits))
        steps = slopes = np.empty((0, *fits.shape))  # of the moving points, with the Hessian as I
        for attempt in range(_SHARED_STEPS + 1):
            values, gradients = self._evaluate(fits[moving], moving)
            pulls[moving] = solve_triangular(root, gradients.T, lower=True, check_finite=False).T
            slopes = np.concatenate([slopes, [pulls[moving] @ solver @ root]])
            gains = np.sum(slopes[-1] ** 2, axis=1) / 2
            losses[moving] = total * exact.saturated[moving] - values - gains
            slight = min(unit * self.reach**2, 1e-12 * total + abs(np.median(losses)) / 20)
            going = ~(gains < slight)
            moving, steps, slopes = moving[going], steps[:, going], slopes[:, going]
            if not len(moving) or attempt == _SHARED_STEPS:
                break
            if attempt < _SHARED_STEPS - 1:
                steps = np.concatenate([steps, [_quasi_newton(steps, slopes)]])
                fits[moving] += steps[-1] @ solver
            else:
                fits[moving] = fit(exact.targets(moving), centre)
        kl = max(losses.mean(), 0) / len(self.problem.y)
        return Anchor(frozenset(subset), design, fits @ root, fits @ root + pulls, kl, unit)

    def _curvature(self, centre: Floats) -> tuple[Floats, float]:
        """The root of the pooled draws' Hessian in every parameter, and the `Anchor.unit`.

        The mean draw's would not serve. It may rule out a response that other draws allow, and
        have no curvature where they have a slope.
        """
        flat = NormalPrior(0 * centre, np.zeros((len(centre),) * 2))
        rows, first = (
            replace(self.exact.rows, targets=self.exact.centre[0]),
            np.zeros(1, dtype=np.intp),
        )
        hessian = expand(rows, self._basis.T[None], first, centre[None], flat)[2]
        unit = self.problem.weights.sum()
        if self.family.unit_information is not None:
            # Where events are rare the information is slight, yet a step of 1 in η changes it much.
            unit = min(unit, 4 * np.diagonal(hessian[0])[self._first :].mean())
        return np.linalg.cholesky(definite(hessian)[0]).astype(float), unit

    @np.errstate(all="ignore")
    def _evaluate(self, fits: Floats, points: Ints) -> tuple[Floats, Floats]:
        """Some points' expected log-likelihoods, and their gradients in every parameter."""
        rows, A, basis = self.exact.rows, self._first, self._basis
        differentiate = twin(first_derivatives, self.backend if rows.compiled else "reference")
        values, gradients = np.empty(len(fits)), np.empty(fits.shape)
        for part in chunks(len(fits), self._target.size):
            own = replace(rows, targets=self.exact.targets(points[part]))
            slopes = fits[part, A:].reshape(-1, len(basis), rows.predictors).swapaxes(1, 2)
            eta = slopes.reshape(-1, len(basis)) @ basis + rows.offset
            values[part], score, gradients[part, :A] = differentiate(
                own, eta.reshape(*slopes.shape[:2], -1), fits[part, :A]
            )
            pulls = (score.reshape(eta.shape) @ basis.T).reshape(slopes.shape)
            gradients[part, A:] = pulls.swapaxes(1, 2).reshape(len(pulls), -1)
        return values, gradients

    def _project(self, subset: Subset, loadings: Floats) -> ProjectedDraws:
        (anchor, fits), A, exact = self.solve(subset), self._first, self.exact
        if self.family.profiled:
            targets, columns = exact.targets(slice(None)), self.Z[self.columns_of(subset)]
            likelihood = self.family.cross_entropy(self.problem.y, self.problem.weights, targets)
            aux = interpolate(loadings, likelihood.auxiliary(*exact.rows.split(columns.T, fits)))
        else:
            # A shape that runs off to infinity at a few points must not tilt the line for all.
            middle = np.median(fits[:, :A], axis=0) if A else np.empty(0)
            most = 1 + 2 * np.abs(self._deviations[:, :A]).max(axis=0)
            free = np.clip(fits[:, :A], middle - most, middle + most)
            aux = self.family.constrain(interpolate(loadings, free))
        kl = np.full(len(loadings), anchor.kl if anchor.subset == frozenset(subset) else np.nan)
        return ProjectedDraws(interpolate(loadings, fits[:, A:]), aux, kl)

    def project_draws(self, subset: Subset, precise: bool = False) -> ProjectedDraws:
        return self._project(subset, self.loadings)

    def project_clusters(
        self, subset: Subset, weights: Floats, clusters: Clusters, precise: bool = False
    ) -> ProjectedDraws:
        return self._project(subset, np.vstack(list(clusters.mean(weights, self.loadings))))

    def loss(self, subset: Subset) -> float:
        return self.anchor(subset).kl

    def seconds(self, size: int) -> float:
        return 1e-7


@np.errstate(all="ignore")
def _quasi_newton(steps: Floats, slopes: Floats) -> Floats:
    """Each point's next step by BFGS, from its steps so far and the gradients around them.

    The first guess at the Hessian is the identity. A step that is not finite is not taken.
    """
    falls, step, shares = -np.diff(slopes, axis=0), slopes[-1].copy(), []
    curvatures = np.sum(steps * falls, axis=2, keepdims=True)
    scaled = steps / np.where(curvatures > 0, curvatures, np.inf)
    for i in reversed(range(len(steps))):
        shares.append(np.sum(scaled[i] * step, axis=1, keepdims=True))
        step -= shares[-1] * falls[i]
    for i in range(len(steps)):
        step += shares.pop() * steps[i] - np.sum(falls[i] * step, axis=1, keepdims=True) * scaled[i]
    return np.where(np.isfinite(step), step, 0)
