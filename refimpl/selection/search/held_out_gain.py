"""The criterion "cv": choose terms by how well their submodels predict."""

from __future__ import annotations

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.reference.search import forward_search
from refimpl.selection.projection.base import Candidates, Projector, Subset
from refimpl.selection.scoring.held_out import HeldOutScorer


def search_by_elpd(projector: Projector, weights: Floats, size: int) -> list[int]:
    """The order of entry on all the rows, each of which has its leave-one-out `weights`."""
    scorer = HeldOutScorer(projector, projector.problem, weights, None)

    def loss(S: list[int]) -> float:
        if S[-1] not in projector.candidates(tuple(S[:-1])).terms:
            return np.inf
        elpd = next(scorer([(tuple(S), np.arange(len(weights)))]))[0].mean()
        return -elpd + 1e-12 * S[-1]  # of terms that tie, the first enters

    return forward_search(loss, len(projector.problem.terms), size)


class HeldOutGain:
    """The leave-one-out elpd of each candidate submodel, projected draw by draw.

    In the fold that leaves out row f, row i is scored with both responses left out, and row f is
    not scored. So the fold's choice owes nothing to the response on which it will be judged.
    """

    def __init__(self, projector: Projector, weights: Floats, leaves_out: Ints) -> None:
        self.scorer = HeldOutScorer(projector, projector.problem, weights, None)
        self.weights, self.leaves_out, self.folds_at_once = weights, leaves_out, len(weights)

    def __call__(self, subset: Subset, offer: Candidates, folds: Ints) -> Floats:
        scorer, rows = self.scorer, np.arange(len(self.weights))
        subsets = [(*subset, term) for term in offer.terms]
        left_out = self.leaves_out[folds]
        outer, gains = self.weights[left_out], []
        log_total = np.log(outer @ self.weights.T + 1e-300)
        for larger in subsets:
            submodel = scorer.projector.project_draws(larger)
            eta = scorer.eta(larger, submodel, rows)
            density = scorer.log_density(rows, eta, submodel.aux)
            top = density.max(axis=1)
            density = np.exp(density - top[:, None]) * self.weights
            lpd = top + np.log(outer @ density.T + 1e-300) - log_total
            lpd[np.arange(len(folds)), left_out] = 0
            gains.append(lpd.mean(axis=1))
        return np.column_stack(gains)
