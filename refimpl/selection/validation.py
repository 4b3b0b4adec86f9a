"""A search on all the rows, and the same search repeated and scored in every fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from refimpl._parallel import ordered_map
from refimpl._types import Backend, Floats, Ints
from refimpl.families import Binomial, Family, Poisson
from refimpl.problem import Problem
from refimpl.selection import psis, search
from refimpl.selection.draws import Draws, equal_weights
from refimpl.selection.gaussian import GaussianProjector
from refimpl.selection.glm import GlmProjector
from refimpl.selection.projector import Projector, Subset
from refimpl.selection.scoring import HeldOutGain, Scorer, loo_weights
from refimpl.selection.search import Job, Levels, Workers

Refit: TypeAlias = Callable[[Ints, np.random.Generator], Draws]
"""Fits the reference to some rows, and returns draws that predict every row."""


def make_projector(
    problem: Problem, family: Family, draws: Draws, backend: Backend, once: bool = False
) -> Projector:
    """The projector for a family. `once` says that it will serve few projections."""
    if isinstance(family, Binomial | Poisson):
        return GlmProjector(problem, family, draws, backend)
    return GaussianProjector(problem, family, draws, backend, once)


@dataclass(frozen=True)
class Plan:
    """The options of a search."""

    max_size: int
    method: str
    criterion: str
    search_clusters: int
    eval_clusters: int | None
    validate_search: bool
    seed: int


class Tally:
    """Held-out scores, summed over the folds that tested each row."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        rows = len(problem.y)
        self.sums = np.zeros((plan.max_size + 2, 2, rows))
        """By size and then for the reference: log predictive densities and predictive means."""
        self.tested = np.zeros(rows)
        self.entered = np.zeros((plan.max_size + 1, len(problem.terms)))
        self.folds = 0
        self.doubtful = np.zeros(rows, dtype=bool)
        """The rows that importance sampling cannot leave out."""

    def add(self, rows: Ints, scores: Floats, levels: Levels) -> None:
        rows, first = np.unique(rows, return_index=True)
        self.sums[..., rows] += scores[..., first]
        self.tested[rows] += 1
        self.folds += len(levels[0][0][1])
        for size, term, count in search.entries(levels):
            self.entered[size, term] += count


class Study:
    """One reference, one plan, and the subsets that the plan finds on all the rows."""

    def __init__(
        self, projector: Projector, plan: Plan, workers: Workers, fixed: list[Subset] | None = None
    ) -> None:
        self.projector, self.plan, self.workers = projector, plan, workers
        rng = np.random.default_rng(plan.seed)
        self._search_clusters = projector.clusters(plan.search_clusters, rng)
        count = plan.eval_clusters
        self._eval_clusters = None if count is None else projector.clusters(count, rng)
        self._loo: tuple[Floats, Floats] | None = None
        self.subsets = fixed or [level[0][0] for level in self._search(None)]

    @property
    def loo(self) -> tuple[Floats, Floats]:
        """Each row's weights on the draws, and their Pareto k."""
        if self._loo is None:
            projector = self.projector
            self._loo = loo_weights(projector.problem, projector.family, projector.draws)
        return self._loo

    def _search(self, leaves_out: Ints | None) -> Levels:
        """Search on all the rows, or once for each row that is left out."""
        projector, plan, workers = self.projector, self.plan, self.workers
        if leaves_out is None:
            weights = equal_weights(projector.draws)
        else:
            weights = (
                self.loo[0] if len(leaves_out) == len(self.loo[0]) else self.loo[0][leaves_out]
            )
        if plan.method == "exhaustive":
            assert isinstance(projector, GaussianProjector)
            return search.exhaustive(projector, weights, plan.max_size, workers)
        criterion = (
            HeldOutGain(projector, self.loo[0], leaves_out)
            if plan.criterion == "cv"
            else projector.criterion(weights, self._search_clusters)
        )
        return search.forward(projector, criterion, len(weights), plan.max_size, workers)

    def _fixed(self, folds: int) -> Levels:
        return [[(subset, np.arange(folds))] for subset in self.subsets]

    def _score(self, scorer: Scorer, draws: Draws, jobs: list[Job]) -> Floats:
        scores = np.zeros((self.plan.max_size + 2, 2, len(scorer.test.y)))
        scores[-1] = scorer.reference(draws)

        def seconds(job: Job) -> float:
            return len(draws) * (self.projector.seconds(len(job[0])) + 2e-8 * len(job[1]))

        for (subset, rows), score in self.workers.map(scorer, jobs, seconds):
            scores[len(subset)][:, rows] = score
        return scores

    def held_out(self, test: Problem, draws: Draws) -> tuple[Floats, Levels]:
        """Score the subsets on rows that the reference has not seen; `draws` are for those."""
        Z = self.projector.scaling.apply(test.X)
        scorer = Scorer(self.projector, test, Z, None, self._eval_clusters)
        jobs = [job for level in self._fixed(len(test.y)) for job in level]
        return self._score(scorer, draws, jobs), self._fixed(1)

    def test(self, tally: Tally, rows: Problem, draws: Draws) -> None:
        """Validate on a test set."""
        tally.add(np.arange(len(rows.y)), *self.held_out(rows, draws))

    def leave_one_out(self, tally: Tally, refit: Refit | None) -> None:
        """Validate by importance sampling, or by `refit` where that fails."""
        projector, problem = self.projector, self.projector.problem
        doubtful, every = psis.unreliable(*self.loo), np.arange(len(problem.y))
        rows = every if refit is None else every[~doubtful]
        if len(rows):
            levels = self._search(rows) if self.plan.validate_search else self._fixed(len(rows))
            scorer = Scorer(projector, problem, projector.Z, self.loo[0], self._eval_clusters)
            jobs = [(subset, rows[folds]) for level in levels for subset, folds in level]
            tally.add(rows, self._score(scorer, projector.draws, jobs)[..., rows], levels)
        if refit is not None:
            self.cross_validate(tally, refit, [(None, every[[i]]) for i in every[doubtful]])
        tally.doubtful = doubtful

    def cross_validate(
        self, tally: Tally, refit: Refit, splits: Sequence[tuple[Ints | None, Ints]]
    ) -> None:
        """Refit, search and score for each pair of training rows (None: the rest) and test rows."""
        projector, plan = self.projector, self.plan
        fixed = None if plan.validate_search else self.subsets
        task = partial(
            _run_fold, projector.problem, projector.family, projector.backend, refit, fixed
        )
        seeds = np.random.default_rng([plan.seed, 1]).integers(2**63, size=len(splits)).tolist()
        tasks = [
            (*split, replace(plan, seed=seed)) for split, seed in zip(splits, seeds, strict=True)
        ]
        results = ordered_map(task, tasks, self.workers.n_jobs)
        for (_, test), (scores, levels) in zip(splits, results, strict=True):
            tally.add(test, scores, levels)
            self.workers.advance(len(test) * steps_per_row(plan))


def steps_per_row(plan: Plan) -> int:
    """How far a held-out row advances the progress bar: its search, then its scores."""
    return plan.max_size * plan.validate_search + plan.max_size + 1


def _run_fold(
    problem: Problem,
    family: Family,
    backend: Backend,
    refit: Refit,
    fixed: list[Subset] | None,
    task: tuple[Ints | None, Ints, Plan],
) -> tuple[Floats, Levels]:
    train, test, plan = task
    if train is None:
        train = np.delete(np.arange(len(problem.y)), test)
    draws = refit(train, np.random.default_rng([plan.seed, 2]))
    projector = make_projector(problem.rows(train), family, draws.rows(train), backend)
    return Study(projector, plan, Workers(), fixed).held_out(problem.rows(test), draws.rows(test))
