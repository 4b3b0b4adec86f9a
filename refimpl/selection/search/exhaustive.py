"""The subset of each size with the least projection loss."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import starmap

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.best_subsets_python import best_subsets
from refimpl._parallel import chunks
from refimpl._types import Floats, Ints
from refimpl.core import costs
from refimpl.errors import Hint, InputError
from refimpl.reference.linalg import residual
from refimpl.selection.clusters import Clusters
from refimpl.selection.projection.base import Subset
from refimpl.selection.projection.least_squares import LeastSquaresProjector
from refimpl.selection.search.folds import Job, Levels, Workers, gather

_FOLDS_AT_ONCE = 256


def exhaustive(
    projector: LeastSquaresProjector, weights: Floats, size: int, pooled: bool, workers: Workers
) -> Levels:
    """Each fold minimises its mean loss over the draws; or, if `pooled`, that of its mean draw."""
    search, folds = _SubsetSearch(projector, weights, size, pooled), np.arange(len(weights))
    jobs: list[Job] = [((), folds[part]) for part in chunks(len(folds), 1, _FOLDS_AT_ONCE)]
    if pooled:
        jobs = [((), fold) for fold in folds[:, None]]
    reached: list[dict[Subset, list[Ints]]] = [defaultdict(list) for _ in range(size + 1)]
    free = np.array(projector.problem.candidates, dtype=np.intp)
    seconds = 1e-4 + 1e-7 * 1.4 ** min(len(free), 50)
    each = partial(starmap, search)
    for (_, group), chosen in workers.map(each, jobs, lambda job: seconds * len(job[1])):
        workers.advance((size - 1) * len(group))
        for k, level in enumerate(reached):
            members = defaultdict(list)
            for fold, subset in zip(group, free[chosen[:, k, :k]].tolist(), strict=True):
                members[tuple(subset)].append(fold)
            for subset, some in members.items():
                level[subset].append(np.array(some))
    return [gather(level) for level in reached]


class _SubsetSearch:
    """The arguments of `best_subsets`, with the forced terms regressed out."""

    def __init__(
        self, projector: LeastSquaresProjector, weights: Floats, size: int, pooled: bool
    ) -> None:
        problem, free = projector.problem, projector.problem.candidates
        self.weights, self.size, self.pooled, self.backend = (
            weights,
            size,
            pooled,
            projector.backend,
        )
        always = projector.columns[projector.columns_of(())].T
        self.X = residual(always, projector.columns[1 + problem.columns_of(free)].T)
        self.starts = np.cumsum([0, *(len(problem.terms[j].columns) for j in free)], dtype=np.intp)
        place = {j: i for i, j in enumerate(free)}
        needs = [[place[i] for i in problem.terms[j].parents if i in place] for j in free]
        self.parents = np.full((len(free), max(map(len, needs), default=0)), -1)
        for row, own in zip(self.parents, needs, strict=True):
            row[: len(own)] = own
        mean, aux = projector.coordinates
        if pooled:
            mean = projector.pool(weights, Clusters.one(len(mean))).mean[:, 0]
        targets = residual(always, mean.T)
        unit = np.linalg.norm(targets, axis=0).max() or 1  # ties are judged on this scale
        self.targets, self.noise = targets / unit, np.empty(0)
        if projector.family.conjugate and not pooled:
            self.noise = len(targets) * (aux[:, 0] / unit) ** 2

    def __call__(self, _: Subset, folds: Ints) -> Ints:
        targets = self.targets[:, folds] if self.pooled else self.targets
        weights = np.ones((1, 1)) if self.pooled else self.weights[folds]
        chosen = twin(best_subsets, self.backend)(
            self.X,
            self.starts,
            self.parents,
            targets,
            self.noise,
            weights,
            self.size,
            costs.WORK_FOR_BEST_SUBSETS,
        )
        if chosen is None:
            raise InputError(
                f"An exhaustive search of {len(self.parents):,} terms to size {self.size} is too "
                "much work, since too many subsets fit about equally well. Use ",
                Hint("max_size", self.size // 2),
                " or ",
                Hint("method", "forward"),
                ".",
            )
        return chosen
