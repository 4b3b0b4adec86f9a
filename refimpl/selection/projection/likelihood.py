"""Projection for any family: Newton's method maximises a draw's expected log-likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from refimpl._backend import twin
from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.core.newton import Maximum, NormalPrior, Observations, definite, expand, maximize
from refimpl.core.problem import Problem
from refimpl.errors import InputError
from refimpl.families.base import MeanFamily
from refimpl.families.likelihood import by_parameter
from refimpl.reference.projection import project_gaussian
from refimpl.selection.clusters import Clusters
from refimpl.selection.draws import Draws
from refimpl.selection.projection.base import ProjectedDraws, Projector, Subset

PRECISE, ORDINARY, LOSS_ONLY = 1e-24, 1e-13, 1e-8
"""Limits on the Newton decrement, for each unit of the rows' weight."""
_SETTLED = 1e-3
"""A fit whose last step is longer than this has no finite optimum."""
_LONG_STEP = 3
"""Over a step of this length in η, a quadratic is no guide to the log-likelihood."""
_MAX_STORED = 10**8
"""If the draws' targets are more numbers than this, they are computed anew when needed."""


class LikelihoodProjector(Projector):
    """A submodel is fitted on an orthonormal basis of its columns, so near copies cost no digits.

    A draw's target is what its expected log-likelihood depends on: in a GLM, its means.
    """

    def __init__(self, problem: Problem, draws: Draws, backend: Backend) -> None:
        super().__init__(problem, draws, backend)
        self.share = problem.weights / problem.weights.sum()
        self.columns = self.Z * np.sqrt(self.share)
        self.rows = Observations(self.family, problem.y, problem.weights, problem.offset)
        self._width = self.compute_targets(draws[:1]).size
        self.batches = chunks(len(draws), self._width, 1 << (21 if self.family.fits_means else 17))

    def eta(self, draws: Draws) -> Floats:
        """The reference's linear predictor, as draws by rows."""
        return np.ascontiguousarray(draws.eta(self.problem).swapaxes(0, 1))

    @np.errstate(over="ignore")
    def compute_targets(self, draws: Draws) -> Floats:
        """A row for each of any draws."""
        y, weights = self.problem.y, self.problem.weights
        targets = self.family.target(y, weights, self.eta(draws), *by_parameter(draws.aux))
        if not np.abs(targets).max() < 1e30:
            raise InputError(
                "The reference's means overflow, so no projection can converge. Either the data "
                "are too few to pin its coefficients down: refit it with a prior that shrinks "
                "more, or with fewer terms. Or its draws are not on the scale of the columns, or "
                "the offset is not a logarithm."
            )
        return targets

    @cached_property
    def _stored(self) -> Floats | None:
        if len(self.draws) * self._width > _MAX_STORED:
            return None
        return np.vstack([self.compute_targets(self.draws[part]) for part in self.batches])

    def targets(self, part: slice | Ints) -> Floats:
        """The targets of some of the draws, one to a row."""
        stored = self._stored
        return self.compute_targets(self.draws[part]) if stored is None else stored[part]

    def pool(self, weights: Floats, clusters: Clusters) -> Floats:
        """The targets of each fold's clusters, one to a row."""
        if self._stored is not None:
            pooled = clusters.mean(weights, self._stored)
        else:
            shares = clusters.mean(weights, np.eye(len(self.draws)))
            pooled = np.sum([shares[..., part] @ self.targets(part) for part in self.batches], 0)
        if self.family.fits_means:  # an average may round past the largest possible mean
            np.minimum(pooled, self.family.mean_range[1], out=pooled)
        return pooled.reshape(-1, self._width)

    def points(self) -> Floats:
        rows = np.arange(0, len(self.share), 1 + len(self.share) * len(self.draws) // 10**7)
        means = self.family.mean(self.draws.eta(self.problem, rows), *self.draws.aux.T)
        return (means.T * np.sqrt(self.share[rows])).swapaxes(0, -2).reshape(len(self.draws), -1)

    def directions(self, chosen: Ints, offered: Ints, starts: Ints) -> Floats:
        """On the rows' own scale, and so orthonormal under the weights."""
        return super().directions(chosen, offered, starts) / np.sqrt(self.share)

    @cached_property
    def centre(self) -> tuple[Floats, Floats, Floats]:
        """The mean draw's target, linear predictor less the offset, and auxiliary parameters."""
        family, target = (
            self.family,
            self.pool(np.ones((1, len(self.draws))), Clusters.one(len(self.draws))),
        )
        if family.fits_means:  # a mean of 0 or 1 would start a fit where it has no slope
            eta = family.linear_predictor(target[0].clip(1e-6, family.mean_range[1] - 1e-6))
        else:
            finite = np.nan_to_num(self.draws.values, posinf=10, neginf=-10)
            eta = self.eta(replace(self.draws, values=finite).mean)[0]
        free = family.unconstrain(self.draws.aux).mean(axis=0)
        return target, eta.reshape(len(eta), -1) - self.problem.offset[:, None], free

    def basis(self, subset: Subset) -> Floats:
        """An orthonormal basis of a submodel, a vector to a row."""
        index = self.columns_of(subset)
        basis = self.directions(index[:0], index, np.array([0, len(index)], dtype=np.intp))
        return basis[basis.any(axis=1)][0 if self.family.has_intercept else 1 :]

    def start(self, basis: Floats) -> Floats:
        """Where fits on a basis start: at the fit to all the draws pooled."""
        target, eta, free = self.centre
        start = np.r_[free, (basis * self.share @ eta).ravel()]
        return self.fit(basis, target, start[None], LOSS_ONLY).parameters

    def fit(
        self,
        columns: Floats,
        targets: Floats,
        start: Floats,
        tolerance: float = ORDINARY,
        chosen: Ints | None = None,
        which: Ints | None = None,
    ) -> Maximum:
        """`maximize` for each target, or for those that `which` lists. One start may serve all.

        The value is for each unit of the rows' weight.
        """
        rows, count = replace(self.rows, targets=targets), len(targets if which is None else which)
        start = np.broadcast_to(start, (count, start.shape[1]))
        total = rows.weights.sum()
        best = maximize(rows, columns, start, total * tolerance, chosen, which, None, self.backend)
        return best._replace(value=best.value / total)

    def first_steps(
        self, basis: Floats, targets: Floats, start: Floats, draws: slice | None = None
    ) -> Floats:
        """A scoring step for many targets from one start, where the score is linear in the mean.

        A step that is too long to trust is not taken. If that happens to any of the `draws`,
        each starts from the least-squares fit to its own η, provided that this is close.
        """
        if len(targets) < 8 or not isinstance(self.family, MeanFamily):
            return start
        ends = np.array([[0.0], [1.0]])
        rows = self.family.row_terms(start[0] @ basis + self.problem.offset, ends)
        H = basis * (self.share * np.atleast_2d(rows.information)[0]) @ basis.T
        solved = np.linalg.solve(definite(H[None])[0], basis * self.share).T
        steps = targets @ (solved * np.diff(rows.score, axis=0).T) + rows.score[0] @ solved
        long = ~(np.abs(steps).max(axis=1) < _LONG_STEP)
        starts = start + np.where(long[:, None], 0, steps)
        if draws is not None and self.draws.linear and self._stored is not None and long.any():
            eta = self._etas[draws]
            own = eta @ (basis * self.share).T
            close = (eta - own @ basis) ** 2 @ self.share < _LONG_STEP**2
            starts[close] = own[close]
        return starts

    @cached_property
    def _etas(self) -> Floats:
        return self.eta(self.draws) - self.problem.offset

    def project_draws(self, subset: Subset, precise: bool = False) -> ProjectedDraws:
        return next(self.project_each([subset], precise))

    def project_each(
        self, subsets: list[Subset], precise: bool = False
    ) -> Iterator[ProjectedDraws]:
        """A draw's start is mended by as much as it fell short in the smaller submodel before."""
        A, K = self.rows.auxiliaries, self.rows.predictors
        before, errors = np.empty((0, len(self.share))), np.zeros((len(self.draws), A))
        for smaller, subset in pairwise([(), *subsets]):
            start, fits = self.start(basis := self.basis(subset)), []
            turn = np.kron(before * self.share @ basis.T, np.eye(K))
            errors = np.hstack([errors[:, :A], errors[:, A:] @ turn]) * ({*smaller} <= {*subset})
            for part in self.batches:
                targets = self.targets(part)
                starts = self.first_steps(basis, targets, start, part)
                best = self.fit(
                    basis, targets, starts + errors[part], PRECISE if precise else ORDINARY
                )
                errors[part] = np.where(best.step[:, None] < _SETTLED, best.parameters - starts, 0)
                fits.append(self._read(basis, targets, best))
            fields = (field for field in zip(*fits, strict=True) if field[0] is not None)
            joined, before = ProjectedDraws(*map(np.concatenate, fields)), basis
            yield self._finish(subset, basis, joined, self.saturated)

    def project_clusters(
        self, subset: Subset, weights: Floats, clusters: Clusters, precise: bool = False
    ) -> ProjectedDraws:
        start, targets = self.start(basis := self.basis(subset)), self.pool(weights, clusters)
        if isinstance(self.family, MeanFamily):
            saturated = self.family.saturated(targets) @ self.share
        else:  # a mixture is no member of the family, so the divergence is that of its draws
            saturated = clusters.mean(weights, self.saturated[:, None]).ravel()
        starts = self.first_steps(basis, targets, start)
        best = self.fit(basis, targets, starts, PRECISE if precise else ORDINARY)
        return self._finish(subset, basis, self._read(basis, targets, best), saturated)

    def _read(self, basis: Floats, targets: Floats, best: Maximum) -> ProjectedDraws:
        """With coefficients of the basis, and cross-entropies in the place of divergences."""
        rows, first = replace(self.rows, targets=targets), self.rows.auxiliaries
        diverging, every = ~(best.step < _SETTLED), np.arange(len(targets))
        diverging &= bool(self.family.events(self.problem.y))  # a continuous y is never separated
        if first and diverging.any():  # an infinite shape is a limit of the family, and no fault
            flat = NormalPrior(np.zeros(size := best.parameters.shape[1]), np.zeros((size, size)))
            found = expand(rows, basis.T[None], every[diverging], best.parameters[diverging], flat)
            steps = np.linalg.solve(
                definite(found[2][:, first:, first:]), found[1][:, first:, None]
            )
            diverging[diverging] = ~(np.abs(steps).max(axis=(1, 2)) < _SETTLED)
        if self.family.profiled:
            aux = rows.likelihood(every).auxiliary(*rows.split(basis.T, best.parameters))
        else:
            aux = self.family.constrain(best.parameters[:, :first])
        return ProjectedDraws(best.parameters[:, first:], aux, -best.value, diverging)

    def _finish(
        self, subset: Subset, basis: Floats, fits: ProjectedDraws, saturated: Floats
    ) -> ProjectedDraws:
        R = basis * np.sqrt(self.share) @ self.columns[self.columns_of(subset)].T
        R = np.kron(R, np.eye(self.rows.predictors))
        coefficients = twin(project_gaussian, self.backend)(R, fits.coefficients.T)[0].T
        kl = np.maximum(saturated + fits.kl, 0) * self.problem.weights.mean()
        return fits._replace(coefficients=coefficients, kl=kl)

    @cached_property
    def saturated(self) -> Floats:
        """Each draw's expected log-likelihood under itself, for each unit of the rows' weight."""
        family, problem, values = self.family, self.problem, []
        for part in self.batches:
            draws, targets = self.draws[part], self.targets(part)
            if isinstance(family, MeanFamily):  # which needs no finite η
                values.append(family.saturated(targets) @ self.share)
            else:
                own = family.cross_entropy(problem.y, problem.weights, targets)
                value = own.value(self.eta(draws), family.unconstrain(draws.aux))
                values.append(value / problem.weights.sum())
        return np.concatenate(values)

    def seconds(self, size: int) -> float:
        return 2e-9 * len(self.share) * (size + 8)
