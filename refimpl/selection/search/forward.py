"""`reference.search.forward_search`, for many folds at once and with their candidates together."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from itertools import starmap
from typing import Protocol

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Floats, Ints
from refimpl.selection.projection.base import Candidates, Projector, Subset
from refimpl.selection.search.folds import Job, Levels, Workers, gather


class Gain(Protocol):
    """What a forward search maximises."""

    folds_at_once: int

    def __call__(self, subset: Subset, offer: Candidates, folds: Ints) -> Floats:
        """Each fold's gain from each term. A term that cannot be the best may get -inf."""


def forward(
    projector: Projector, criterion: Gain, folds: int, size: int, workers: Workers
) -> Levels:
    """Add, in each fold, the term that gains most. Of terms that tie, the first is added."""

    def seconds(job: Job) -> float:
        return projector.seconds(len(job[0])) * len(projector.columns) * (2 + len(job[1]))

    levels: Levels = [[((), np.arange(folds))]]
    step = partial(starmap, partial(_best_terms, projector, criterion))
    for _ in range(size):
        jobs = [
            (subset, group[part])
            for subset, group in levels[-1]
            for part in chunks(len(group), 1, criterion.folds_at_once)
        ]
        reached = defaultdict(list)
        for (subset, group), best in workers.map(step, jobs, seconds):
            for term in set(best.tolist()):
                reached[tuple(sorted((*subset, term)))].append(group[best == term])
        levels.append(gather(reached))
    return levels


def _best_terms(projector: Projector, criterion: Gain, subset: Subset, folds: Ints) -> Ints:
    offer = projector.candidates(subset)
    if len(offer.terms) == 1:
        return np.repeat(offer.terms, len(folds))
    gain = criterion(subset, offer, folds)
    best = gain.max(axis=1, keepdims=True)
    return offer.terms[(gain >= best - 1e-11 * np.abs(best) - 1e-14).argmax(axis=1)]
