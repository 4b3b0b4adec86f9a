"""Where each fold is in a search. Folds that have reached the same subset share its work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from refimpl._parallel import ordered_map
from refimpl._types import Ints, Progress
from refimpl.core.costs import TASK_SECONDS
from refimpl.selection.projection.base import Subset

Job: TypeAlias = tuple[Subset, Ints]
"""A subset, and the folds that are at it."""
Levels: TypeAlias = list[list[Job]]
"""Where the folds are at each size, from 0."""
Batched: TypeAlias = Callable[[list[Job]], Iterable[Any]]
"""Gives an answer for each of some jobs, in their order."""


def _ignore(steps: float) -> None: ...


@dataclass(frozen=True)
class Workers:
    """Runs jobs in batches that are worth a task, and reports each fold that takes a step."""

    n_jobs: int = 1
    advance: Callable[[float], Any] = _ignore
    progress: Progress = False
    """Whether work that `advance` cannot foresee gets a bar of its own."""
    in_order: bool = False
    """Whether jobs share state, and so must all run here, one after another."""

    def map(
        self, function: Batched, jobs: list[Job], seconds: Callable[[Job], float]
    ) -> Iterator[tuple[Job, Any]]:
        batches: list[list[Job]] = []
        room = 0.0
        for job in jobs:
            if room <= 0:
                batches.append([])
                room = TASK_SECONDS
            batches[-1].append(job)
            room -= seconds(job)
        run = partial(_run_batch, function)
        results = map(run, batches) if self.in_order else ordered_map(run, batches, self.n_jobs)
        for batch, answers in zip(batches, results, strict=True):
            self.advance(sum(len(folds) for _, folds in batch))
            yield from zip(batch, answers, strict=True)


def _run_batch(function: Batched, batch: list[Job]) -> list[Any]:
    return list(function(batch))


def gather(reached: dict[Subset, list[Ints]]) -> list[Job]:
    """One job for each subset that some folds have reached."""
    return [(subset, np.concatenate(reached[subset])) for subset in sorted(reached)]


def entries(levels: Levels) -> Iterator[tuple[int, int, int]]:
    """A size, a term that is in at that size but not one size down, and in how many folds."""
    before = np.zeros(len(levels[0][0][1]), dtype=np.intp)
    for size in range(1, len(levels)):
        after = before.copy()
        for node, (subset, folds) in enumerate(levels[size]):
            after[folds] = node
            origins = before[folds].tolist()
            for origin in set(origins):
                for term in sorted(set(subset) - set(levels[size - 1][origin][0])):
                    yield size, term, origins.count(origin)
        before = after
