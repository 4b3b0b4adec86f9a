"""What a refit leaves out: which rows share one, and how a level that it never sees is scored.

Rows that share a refit are left out together, as in a fold of K-fold validation. That hardly
changes their scores if they are few and say little about each other. Outliers that would have
excused each other score worse.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from refimpl._types import Ints
from refimpl.core.problem import Problem
from refimpl.core.standard import standardize
from refimpl.selection.draws import Draws

FEWEST, MOST, SHARE = 3, 10, 0.02
"""By default there are this many refits, and between those as few as leave out this share each."""


def default_count(doubtful: int, rows: int) -> int:
    return int(np.clip(np.ceil(doubtful / (SHARE * rows)), FEWEST, MOST))


def group_rows(problem: Problem, draws: Draws, rows: Ints, count: int) -> list[Ints]:
    """At most `count` groups of equal size. Each row joins the one that is least like it."""
    if len(rows) <= count:
        return list(rows[:, None])
    # Two rows bear on each other as far as their log-likelihoods covary over the posterior.
    ranks = draws.log_likelihood(problem, rows).argsort(axis=1).argsort(axis=1) / len(draws) - 0.5
    labels, sizes = np.empty(len(rows), dtype=np.intp), np.zeros(count, dtype=np.intp)
    for i in range(len(rows)):
        likeness = np.bincount(labels[:i], (ranks[:i] @ ranks[i]) ** 2, count).astype(float)
        labels[i] = np.where(sizes < len(rows) / count, likeness, np.inf).argmin()
        sizes[labels[i]] += 1
    return [rows[labels == label] for label in np.flatnonzero(sizes)]


def average_unseen_levels(train: Problem, test: Problem) -> Problem:
    """Give a test row the average level of a factor, if no training row has the row's own.

    Its column is constant in the training rows, so the row would otherwise be taken for one of the
    baseline level. It shows as a part of the row that the term's training rows do not span.
    """
    wide = [list(term.columns) for term in train.terms if len(term.columns) > 1]
    X = np.array(test.X) if wide else test.X
    for columns in wide:
        Z, scaling = standardize(train.X[:, columns], train.weights)
        values, vectors = np.linalg.eigh(Z[1:] @ Z[1:].T)
        unseen = vectors[:, values <= 1e-12 * values[-1]].T @ scaling.apply(X[:, columns])[1:]
        X[np.ix_(np.abs(unseen).max(axis=0, initial=0) > 1e-3, columns)] = scaling.centre[1:]
    return replace(test, X=X)
