"""A search on all the rows, and the same search repeated and scored in every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from refimpl._parallel import chunks, ordered_map, progress_bar
from refimpl._types import Backend, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.selection.condense import condense, is_faithful
from refimpl.selection.draws import Draws, equal_weights
from refimpl.selection.projection import make_projector
from refimpl.selection.projection.base import Projector, Subset
from refimpl.selection.projection.groups import GroupProjector
from refimpl.selection.projection.least_squares import LeastSquaresProjector
from refimpl.selection.projection.likelihood import LikelihoodProjector
from refimpl.selection.projection.linearized import LinearizedProjector
from refimpl.selection.scoring import psis
from refimpl.selection.scoring.held_out import HeldOutScorer
from refimpl.selection.search.exhaustive import exhaustive
from refimpl.selection.search.folds import Job, Levels, Workers
from refimpl.selection.search.forward import Gain, forward
from refimpl.selection.search.group_gain import GroupGain
from refimpl.selection.search.held_out_gain import HeldOutGain, search_by_elpd
from refimpl.selection.search.least_squares_gain import LeastSquaresGain
from refimpl.selection.search.likelihood_gain import LikelihoodGain
from refimpl.selection.search.linearized_gain import LinearizedGain
from refimpl.selection.validation import refits
from refimpl.selection.validation.options import SearchOptions
from refimpl.selection.validation.tally import Tally

Refit: TypeAlias = Callable[[Ints, np.random.Generator], Draws]
"""Fits the reference to some rows, and returns draws that predict every row."""

_BLOCK_WEIGHTS = 1 << 22
"""How many importance weights are held at once, where leave-one-out can go block by block."""


class CannotRefit(InputError):
    """A model that fits all the rows has no posterior on some of them."""


Split: TypeAlias = tuple[Ints | None, Ints]
"""Training rows (None: all the others) and test rows."""
Outcome: TypeAlias = tuple[Floats, Levels] | CannotRefit


class Study:
    """One reference, one set of options, and the subsets that the search finds on all the rows."""

    def __init__(
        self,
        problem: Problem,
        draws: Draws,
        backend: Backend,
        options: SearchOptions,
        workers: Workers,
        fixed: list[Subset] | None = None,
    ) -> None:
        projector: Projector
        if options.linearize and np.isfinite(draws.values).all():
            projector = LinearizedProjector(problem, draws, backend, options.seed)
        else:
            projector = make_projector(problem, draws, backend)
        self.projector, self.options = projector, options
        self.workers = replace(workers, in_order=projector.keeps_state)
        rng = np.random.default_rng(options.seed)
        self._search_clusters = projector.clusters(options.search_clusters, rng)
        count = options.eval_clusters
        self._eval_clusters = None if count is None else projector.clusters(count, rng)
        self.subsets = fixed or [job[0] for (job,) in self._search(equal_weights(projector.draws))]
        if isinstance(projector, LinearizedProjector):  # the folds' subsets lie near these
            for subset in self.subsets:
                projector.anchor(subset)

    @cached_property
    def _single(self) -> Problem:
        """The problem with one observation to a row."""
        problem, family = self.projector.problem, self.projector.family
        return replace(problem, weights=problem.weights / psis.frequencies(problem, family))

    def _loo_weights(self, rows: Ints) -> tuple[Floats, Floats]:
        projector, n_jobs = self.projector, self.workers.n_jobs
        return psis.loo_weights(self._single, projector.draws, rows, projector.backend, n_jobs)

    @cached_property
    def _all_weights(self) -> Floats:
        return self._loo_weights(np.arange(len(self.projector.problem.y)))[0]

    def _search(self, weights: Floats, leaves_out: Ints | None = None) -> Levels:
        """Search once for each row of `weights`, which take out the responses in `leaves_out`."""
        projector, size = self.projector, self.options.max_size
        gain: Gain
        if self.options.criterion == "cv":
            if leaves_out is None:
                order = search_by_elpd(projector, self._all_weights, size)
                self.workers.advance(size)
                return [[(tuple(sorted(order[:k])), np.arange(1))] for k in range(size + 1)]
            gain = HeldOutGain(projector, self._all_weights, leaves_out)
        elif isinstance(projector, GroupProjector):
            if self.options.method == "exhaustive":
                return exhaustive(
                    projector.whitened(()), weights, size, self.options.pooled, self.workers
                )
            gain = GroupGain(projector, weights, self._search_clusters)
        elif isinstance(projector, LinearizedProjector):
            gain = LinearizedGain(projector, weights, self._search_clusters)
        elif isinstance(projector, LikelihoodProjector):
            gain = LikelihoodGain(projector, weights, self._search_clusters)
        else:
            assert isinstance(projector, LeastSquaresProjector)
            if self.options.method == "exhaustive":
                return exhaustive(projector, weights, size, self.options.pooled, self.workers)
            gain = LeastSquaresGain(projector, weights, self._search_clusters)
        return forward(projector, gain, len(weights), size, self.workers)

    def loss(self, subset: Subset) -> float:
        """The projection loss on all the rows."""
        if not self.options.pooled or self.projector.problem.groups:
            return self.projector.loss(subset)
        weights = equal_weights(self.projector.draws)
        return float(self.projector.project_clusters(subset, weights, self._search_clusters).kl[0])

    def _fixed(self, folds: int) -> Levels:
        return [[(subset, np.arange(folds))] for subset in self.subsets]

    def _score(self, scorer: HeldOutScorer, draws: Draws, levels: Levels) -> Floats:
        own = scorer.reference(draws)
        scores = np.zeros((self.options.max_size + 2, *own.shape))
        scores[-1] = own

        def seconds(job: Job) -> float:
            return len(draws) * (self.projector.seconds(len(job[0])) + 2e-8 * len(job[1]))

        # In this order, most subsets hold the one before them.
        jobs = sorted((job for level in levels for job in level), key=lambda job: job[1].min())
        for (subset, rows), score in self.workers.map(scorer, jobs, seconds):
            scores[len(subset)][:, rows] = score
        return scores

    def held_out(self, test: Problem, draws: Draws) -> tuple[Floats, Levels]:
        """Score the subsets on rows that the reference has not seen; `draws` are for those."""
        scorer = HeldOutScorer(self.projector, test, None, self._eval_clusters)
        return self._score(scorer, draws, self._fixed(len(test.y))), self._fixed(1)

    def test(self, tally: Tally, rows: Problem, draws: Draws) -> None:
        """Validate on a test set."""
        tally.add(np.arange(len(rows.y)), *self.held_out(rows, draws))

    def leave_one_out(self, tally: Tally, refit: Refit | None) -> None:
        """Validate by importance sampling, or by `refit` where that fails."""
        every, draws = np.arange(len(tally.problem.y)), len(self.projector.draws)
        blocks = chunks(len(every), draws, _BLOCK_WEIGHTS)
        family = self.projector.family
        # No draw shows the posterior without the only success, the only failure or the only count.
        sole = [rows.argmax() for rows in family.events(tally.problem.y) if rows.sum() == 1]
        for block in blocks if self.options.goes_by_blocks(family) else [slice(None)]:
            rows = every[block]
            weights, tally.pareto_k[rows] = self._loo_weights(rows)
            if refit is not None:
                tally.pareto_k[sole] = np.inf
            doubtful = tally.doubtful[rows] = psis.unreliable(weights, tally.pareto_k[rows])
            if refit is not None and doubtful.any():
                rows, weights = rows[~doubtful], weights[~doubtful]
            if len(rows):
                tally.add(rows, *self._reweighted(rows, weights))
        if refit is not None and tally.doubtful.any():
            self._refit_doubtful(tally, refit)

    def _refit_doubtful(self, tally: Tally, refit: Refit) -> None:
        """A row without which there is no posterior keeps its importance weights."""
        problem, rows = tally.problem, np.flatnonzero(tally.doubtful)
        count = self.options.max_refits or refits.default_count(len(rows), len(problem.y))
        groups = refits.group_rows(problem, self.projector.draws, rows, count)
        while groups:
            tried, groups = groups, []
            with progress_bar(len(tried), "refits", self.workers.progress) as advance:
                for group, outcome in self._folds(refit, [(None, group) for group in tried]):
                    advance(1)
                    if not isinstance(outcome, CannotRefit):
                        tally.refitted[group], tally.refits = True, tally.refits + 1
                        tally.add(group, *outcome, copies=len(group))
                    elif len(group) > 1:
                        groups += np.array_split(group, 2)
                    else:
                        tally.obstacle = str(outcome)
                        tally.add(group, *self._reweighted(group, self._loo_weights(group)[0]))

    def _reweighted(self, rows: Ints, weights: Floats) -> tuple[Floats, Levels]:
        """Search and score for each of the rows, under its leave-one-out weights."""
        projector, repeat = self.projector, self.options.validate_search
        levels = self._search(weights, rows) if repeat else self._fixed(len(rows))
        test = self._single.rows(rows)
        scorer = HeldOutScorer(projector, test, weights, self._eval_clusters)
        scores = self._score(scorer, projector.draws.rows(rows), levels)
        scores[:, 0] *= projector.problem.weights[rows] / test.weights
        return scores, levels

    def cross_validate(self, tally: Tally, refit: Refit, splits: Sequence[Split]) -> None:
        """Validate by refitting the reference in each fold."""
        for test, outcome in self._folds(refit, splits):
            if isinstance(outcome, CannotRefit):
                raise InputError(
                    "The reference fits all the rows, but not those that one fold trains on. Use ",
                    Hint("cv", "loo"),
                    f", or mend what goes wrong in that fold: {outcome}",
                )
            tally.add(test, *outcome)

    def _folds(self, refit: Refit, splits: Sequence[Split]) -> Iterator[tuple[Ints, Outcome]]:
        """Refit, search and score in each fold. Yield its test rows and what came of it."""
        projector, options = self.projector, self.options
        fixed = None if options.validate_search else self.subsets
        if projector.draws.condensed:
            refit = partial(_condensed_refit, projector.problem, refit)
        task = partial(_run_fold, projector.problem, projector.backend, refit, fixed)
        seeds = np.random.default_rng([options.seed, 1]).integers(2**63, size=len(splits)).tolist()
        tasks = [
            (*split, replace(options, seed=seed)) for split, seed in zip(splits, seeds, strict=True)
        ]
        results = ordered_map(task, tasks, self.workers.n_jobs)
        for (_, test), outcome in zip(splits, results, strict=True):
            yield test, outcome
            if not isinstance(outcome, CannotRefit):
                self.workers.advance(len(test) * options.steps_per_row)


def _condensed_refit(problem: Problem, refit: Refit, rows: Ints, rng: np.random.Generator) -> Draws:
    points = condense(draws := refit(rows, rng), rng)
    return points if is_faithful(problem, points) else draws


def _run_fold(
    problem: Problem,
    backend: Backend,
    refit: Refit,
    fixed: list[Subset] | None,
    task: tuple[Ints | None, Ints, SearchOptions],
) -> Outcome:
    train, test, options = task
    if train is None:
        train = np.delete(np.arange(len(problem.y)), test)
    try:
        draws = refit(train, np.random.default_rng([options.seed, 2]))
    except CannotRefit as error:
        return error
    study = Study(problem.rows(train), draws.rows(train), backend, options, Workers(), fixed)
    held = refits.average_unseen_levels(study.projector.problem, problem.rows(test))
    return study.held_out(held, draws.rows(test))
