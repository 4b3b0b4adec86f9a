"""How well projected submodels, and the reference, predict held-out responses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.families import Family
from refimpl.problem import Problem
from refimpl.selection import psis
from refimpl.selection.draws import Clusters, Draws, chunks, equal_weights
from refimpl.selection.projector import Offer, Projector, Submodel, Subset

_RULED_OUT = -25


def log_likelihood(
    family: Family, problem: Problem, rows: slice | Ints, eta: Floats, dispersion: Floats | None
) -> Floats:
    """The log density of each row's response under each draw; `eta` is rows by draws."""
    return family.log_density(problem.y[rows, None], eta, problem.weights[rows, None], dispersion)


def loo_weights(problem: Problem, family: Family, draws: Draws) -> tuple[Floats, Floats]:
    """For each row, weights on the draws that undo its response, and their Pareto k."""
    n = len(problem.y)
    weights, k = np.empty((n, len(draws))), np.empty(n)
    for rows in chunks(n, len(draws)):
        eta = np.ascontiguousarray(draws.eta(problem, rows).T)
        weights[rows], k[rows] = psis.smooth(
            -log_likelihood(family, problem, rows, eta, draws.dispersion)
        )
    return weights, k


@dataclass(frozen=True)
class Scorer:
    """Scores are two rows: each test row's log predictive density, and its predictive mean."""

    projector: Projector
    test: Problem
    Z: Floats
    """The test rows' columns, standardized as the projector's are."""
    weights: Floats | None
    """For leave-one-out, each test row's weights on the draws."""
    clusters: Clusters | None

    def reference(self, draws: Draws) -> Floats:
        """The scores of the reference itself, whose `draws` are for the test rows."""
        n, scores = len(self.test.y), []
        for rows in chunks(n, len(draws)):
            weights = equal_weights(draws) if self.weights is None else self.weights[rows]
            eta = np.ascontiguousarray(draws.eta(self.test, rows).T)
            scores.append(self._score(rows, eta, draws.dispersion, weights))
        return np.hstack(scores)

    def __call__(self, subset: Subset, rows: Ints) -> Floats:
        projector, clusters = self.projector, self.clusters
        if clusters is not None and self.weights is not None:
            width = len(projector.draws) + len(clusters) * projector.columns.shape[1]
            parts = chunks(len(rows), width, 1 << 21)
            return np.hstack([self._reprojected(subset, rows[part]) for part in parts])
        mass = equal_weights(projector.draws)
        if clusters is None:
            submodel = projector.project_draws(subset)
        else:
            submodel, mass = projector.project_clusters(subset, mass, clusters), clusters.mass(mass)
        scores = []
        for part in chunks(len(rows), len(submodel.kl), 1 << 15):
            weights = mass if self.weights is None else self.weights[rows[part]]
            eta = self.eta(subset, submodel, rows[part])
            scores.append(self._score(rows[part], eta, submodel.dispersion, weights))
        return self._checked(subset, submodel, np.hstack(scores))

    def eta(self, subset: Subset, submodel: Submodel, rows: Ints) -> Floats:
        """The linear predictor, as rows by draws."""
        eta = self.Z[self.projector.columns_of(subset)[:, None], rows].T @ submodel.coefficients.T
        eta += self.test.offset[rows, None]
        return eta

    def _reprojected(self, subset: Subset, rows: Ints) -> Floats:
        # A cluster's mean has seen every response. Reweighting projected clusters would not undo
        # that, so each row's clusters are pooled and projected anew.
        assert self.weights is not None and self.clusters is not None
        weights, shape = self.weights[rows], (len(rows), len(self.clusters))
        submodel = self.projector.project_clusters(subset, weights, self.clusters)
        Z = self.Z[self.projector.columns_of(subset)[:, None], rows]
        eta = np.einsum("kf,fck->fc", Z, submodel.coefficients.reshape(*shape, -1))
        dispersion = None if submodel.dispersion is None else submodel.dispersion.reshape(shape)
        mass = self.clusters.mass(weights)
        scores = self._score(rows, eta + self.test.offset[rows, None], dispersion, mass)
        return self._checked(subset, submodel, scores)

    def _checked(self, subset: Subset, submodel: Submodel, scores: Floats) -> Floats:
        # Under separation predictions converge although coefficients do not. Only the log density
        # of a response that they rule out depends on where the fit stopped.
        if scores[0].min() < _RULED_OUT:
            self.projector.require_settled(subset, submodel)
        return scores

    def _score(
        self, rows: slice | Ints, eta: Floats, dispersion: Floats | None, weights: Floats
    ) -> Floats:
        family = self.projector.family
        density = log_likelihood(family, self.test, rows, eta, dispersion)
        top = density.max(axis=1)
        density = np.exp(density - top[:, None])
        lpd = top + np.log(np.einsum("...s,...s->...", density, weights))
        return np.array([lpd, np.einsum("...s,...s->...", family.mean(eta), weights)])


class HeldOutGain:
    """The leave-one-out elpd of each candidate submodel, projected draw by draw.

    In the fold that leaves out row f, row i is scored with both responses undone, and row f is
    not scored. So the fold's choice owes nothing to the response on which it will be judged.
    """

    def __init__(self, projector: Projector, weights: Floats, leaves_out: Ints | None) -> None:
        self.scorer = Scorer(projector, projector.problem, projector.Z, weights, None)
        self.weights, self.leaves_out, self.folds_at_once = weights, leaves_out, len(weights)

    def __call__(self, subset: Subset, offer: Offer, folds: Ints) -> Floats:
        scorer, projector, rows = self.scorer, self.scorer.projector, np.arange(len(self.weights))
        subsets = [(*subset, term) for term in offer.terms]
        if self.leaves_out is None:
            return np.array([[scorer(larger, rows)[0].mean() for larger in subsets]])
        left_out = self.leaves_out[folds]
        outer, gains = self.weights[left_out], []
        log_total = np.log(outer @ self.weights.T + 1e-300)
        for larger in subsets:
            submodel = projector.project_draws(larger)
            eta = scorer.eta(larger, submodel, rows)
            density = log_likelihood(projector.family, scorer.test, rows, eta, submodel.dispersion)
            top = density.max(axis=1)
            density = np.exp(density - top[:, None]) * self.weights
            lpd = top + np.log(outer @ density.T + 1e-300) - log_total
            lpd[np.arange(len(folds)), left_out] = 0
            gains.append(lpd.mean(axis=1))
        return np.column_stack(gains)
