"""How well projected submodels, and the reference, predict held-out responses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.predictive_python import (
    canonical_scores,
    category_scores,
    gaussian_scores,
    mixture_scores,
)
from refimpl._parallel import chunks
from refimpl._types import Floats, Ints
from refimpl.core.problem import Problem
from refimpl.reference.links import row_terms
from refimpl.selection.clusters import Clusters
from refimpl.selection.draws import Draws, equal_weights, linear_predictor
from refimpl.selection.projection.base import ProjectedDraws, Projector, Subset

_RULED_OUT = -25
"""A log density below this says that a prediction has all but ruled the response out."""
_UNDERFLOW = -500
"""Below this, only a sum of logs gives the log density."""
_CELLS = 1 << 16
"""How many rows times draws are scored at a time."""


@dataclass(frozen=True)
class HeldOutScorer:
    """Scores have a column for each test row: its log predictive density, then its mean."""

    projector: Projector
    test: Problem
    weights: Floats | None
    """For leave-one-out, each test row's weights on the draws."""
    clusters: Clusters | None

    def reference(self, draws: Draws) -> Floats:
        """The scores of the reference itself, whose `draws` are for the test rows."""
        mass, blocks = equal_weights(draws), _blocks(np.arange(len(self.test.y)), len(draws))
        return np.hstack([self._score(b, draws.eta(self.test, b), draws.aux, mass) for b in blocks])

    def __call__(self, jobs: Sequence[tuple[Subset, Ints]]) -> Iterator[Floats]:
        """The scores of each subset on its own test rows."""
        projector, clusters = self.projector, self.clusters
        mass = equal_weights(projector.draws)
        if clusters is None:
            submodels = projector.project_each([subset for subset, _ in jobs])
            for (subset, rows), submodel in zip(jobs, submodels, strict=True):
                projector.losses[subset] = float(submodel.kl.mean())
                yield self._projected(subset, rows, submodel, mass)
        elif self.weights is None:
            for subset, rows in jobs:
                submodel = projector.project_clusters(subset, mass, clusters)
                yield self._projected(subset, rows, submodel, clusters.mass(mass))
        else:
            width = len(projector.draws) + len(clusters) * projector.columns.shape[1]
            for subset, rows in jobs:
                parts = chunks(len(rows), width, 1 << 21)
                yield np.hstack([self._reprojected(subset, rows[part]) for part in parts])

    def columns(self, subset: Subset, rows: Ints) -> Floats:
        """A submodel's columns on some test rows, standardized as the projector's are."""
        index = self.projector.columns_of(subset)
        return self.projector.scaling[index].apply(self.test.X[rows[:, None], index[1:] - 1])

    def eta(self, subset: Subset, submodel: ProjectedDraws, rows: Ints) -> Floats:
        """A submodel's linear predictor, as rows by draws."""
        Z, family = self.columns(subset, rows), self.projector.family
        eta = linear_predictor(family, Z, submodel.coefficients, self.test.offset[rows])
        if submodel.effects is not None and self.test.groups:
            eta += self.test.groups.eta(submodel.effects, rows)
        return eta

    def log_density(self, rows: Ints, eta: Floats, aux: Floats) -> Floats:
        """The log density of each row's response, as rows by draws."""
        y, weights = self.test.y[rows, None], self.test.weights[rows, None]
        return self.projector.family.log_density(y, eta, weights, *np.moveaxis(aux, -1, 0))

    def _projected(
        self, subset: Subset, rows: Ints, submodel: ProjectedDraws, mass: Floats
    ) -> Floats:
        scores = [
            self._score(block, self.eta(subset, submodel, block), submodel.aux, mass)
            for block in _blocks(rows, mass.size)
        ]
        return self._checked(subset, submodel, np.hstack(scores))

    def _reprojected(self, subset: Subset, rows: Ints) -> Floats:
        # A cluster's mean has seen every response. Reweighting projected clusters would not take
        # one out, so each row's clusters are pooled and projected anew.
        assert self.weights is not None and self.clusters is not None
        weights, shape = self.weights[rows], (len(rows), len(self.clusters))
        submodel = self.projector.project_clusters(subset, weights, self.clusters)
        Z = self.columns(subset, rows)
        eta = np.einsum("jf,fcjk->fck", Z, submodel.coefficients.reshape(*shape, len(Z), -1))
        eta = (eta + self.test.offset[rows, None, None]).reshape(
            *shape, *self.projector.family.eta_shape
        )
        aux = submodel.aux.reshape(*shape, submodel.aux.shape[1])
        scores = self._mixed(rows, eta, aux, self.clusters.mass(weights))
        return self._checked(subset, submodel, scores)

    def _checked(self, subset: Subset, submodel: ProjectedDraws, scores: Floats) -> Floats:
        # Under separation predictions converge although coefficients do not. Only the log density
        # of a response that they rule out depends on where the fit stopped.
        if scores[0].min() < _RULED_OUT:
            self.projector.require_finite(subset, submodel)
        return scores

    def _score(self, rows: Ints, eta: Floats, aux: Floats, mass: Floats) -> Floats:
        """Mix the draws by each row's own weights; or, if rows have none, by the one `mass`."""
        weights, which = (mass, 0 * rows) if self.weights is None else (self.weights, rows)
        family, backend = self.projector.family, self.projector.backend
        y, w = self.test.y[rows], self.test.weights[rows]
        if family.conjugate:
            return twin(gaussian_scores, backend)(eta, y, w, aux[:, 0], weights, which)
        if family.categories and family.kernel and (w == 1).all():
            model = family.link if family.ordered else family.kernel
            scores = twin(category_scores, backend)(
                model, np.atleast_3d(eta), y, aux, weights, which
            )
            if scores[0].min() > _UNDERFLOW:
                return scores
        if not (family.canonical and family.kernel):
            return self._mixed(rows, eta, aux, weights[which])
        scores = twin(canonical_scores, backend)(family.kernel, eta, y, w, weights, which)
        varying = w * row_terms(family.kernel, 0 * y, y).log_likelihood
        scores[0] += family.log_density(y, 0 * y, w) - varying  # the terms that are free of η
        return scores

    def _mixed(self, rows: Ints, eta: Floats, aux: Floats, weights: Floats) -> Floats:
        mean = self.projector.family.mean(eta, *np.moveaxis(aux, -1, 0))
        return mixture_scores(self.log_density(rows, eta, aux), mean, weights)


def _blocks(rows: Ints, draws: int) -> list[Ints]:
    return [rows[part] for part in chunks(len(rows), draws, _CELLS)]
