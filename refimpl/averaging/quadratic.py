"""A Gaussian problem whose posterior over models is close to that of another family's.

Near a good fit, any smooth log-likelihood is a quadratic, and a quadratic is the log-likelihood of
a linear model with a known variance.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from refimpl._kernels.mixtures_python import Conditional
from refimpl._parallel import chunks
from refimpl._types import Array, Floats, Ints
from refimpl.averaging.geometry import Reduced, reduce
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import Space, pack
from refimpl.core.compact import CompactColumns
from refimpl.core.modes import forward_selection
from refimpl.core.newton import expand
from refimpl.core.problem import Problem, Term
from refimpl.core.standard import centred_rows
from refimpl.priors.base import ResidualPrior, Setting
from refimpl.priors.g_prior import Criterion

_CELLS = 2**20  # of a compact design, that are floats at one time
_OUTLYING = 2  # the largest working residual, in sds: many columns could chase a larger one


@dataclass(frozen=True, eq=False)
class KnownVariance(ResidualPrior):
    """A scorer's prior, for a linear model whose noise has the variance 1."""

    source: GlmScorer
    information: float
    """About a typical orthonormal slope, in the unit of the ridge."""
    by_size: Floats
    """For each number of slopes, what to add to the log Bayes factor and to the gain's factor."""

    def conditional(self, setting: Setting, size: Any, u: Floats) -> Conditional:
        gain, prior = setting.total * (1 - u[:, None]) / 2, self.source.prior
        logs = self.by_size[0, size] + self.by_size[1, size] * gain
        if isinstance(prior, Criterion):
            logs = logs + gain - size * prior.penalty(self.source.design.n) / 2
        else:
            ridges, log_mass = np.swapaxes(self.source.laws(np.max(size))[np.ravel(size)], 0, 1)
            share = ridges / (ridges + self.information)
            logs = logs + log_mass + size / 2 * np.log(share) + gain * (1 - share)
        return Conditional(logs, 0, 1, 2, 1)  # only the weights are used


class _Quadratic(NamedTuple):
    """With the other parameters integrated out, the log-likelihood is that of regressing z."""

    columns: Floats
    """Of unit length, or zero."""
    owners: Ints
    z: Floats
    information: float
    as_problem: Callable[[], tuple[Problem, Reduced]]


def expand_about_a_good_fit(
    space: Space, scorer: GlmScorer
) -> tuple[Problem, Reduced, KnownVariance, Array]:
    """Expand about the null model, and then about what forward selection finds in the expansion."""
    design, K = scorer.design, len(scorer.design.metric)
    # The whole Hessian is no use past a column for each row, and not worth a copy of compact data.
    copies = isinstance(design.short, CompactColumns) or (
        design.compact and not design.rows.family.independent_rows
    )
    by_rows = K == 1 and (copies or len(design.columns) > len(design.rows.y))
    about = partial(_row_by_row, space, scorer) if by_rows else _in_the_span(space, scorer)
    model, least = np.zeros(space.terms, dtype=bool), max(3, 2 * np.log(space.terms) - 2)
    for _ in range(3):
        columns, owners, z, information, as_problem = about(*scorer.mode(model))
        order, residuals = forward_selection(columns, z, min(64, len(z)), 1 / float(z @ z + 1))
        size = np.argmin(np.sum(residuals**2, axis=1) + least * np.arange(len(residuals)))
        better = np.isin(np.arange(space.terms), owners[order[:size]])
        if (model == (model := space.with_parents(better[None])[0])).all():
            break
    prior = KnownVariance(scorer, information, np.zeros((2, len(design.columns) * K + 1)))
    return *as_problem(), prior, pack(model[None])


def _row_by_row(space: Space, scorer: GlmScorer, shared: Floats, slopes: Floats) -> _Quadratic:
    """A step of reweighted least squares, on the data's own columns, which may then stay compact.

    It holds auxiliary parameters fixed, and takes only the diagonal of the Hessian in η.
    """
    design, rows, n = scorer.design, scorer.design.rows, len(scorer.design.rows.y)
    used = np.flatnonzero(slopes)
    X = np.vstack([design.fixed, design.columns[used]]).T
    eta, free = rows.split(X, np.r_[shared, slopes[used, 0]])
    found = rows.likelihood().expand(eta, free)
    weights = np.maximum(found.curvature[:, 0], (found.score / _OUTLYING) ** 2)
    weights = np.maximum(weights, 1e-6 * weights.mean())
    information = float(weights.sum() * design.fixed[0, 0] ** 2 / design.metric[0, 0])
    # One more row, too light to move a fit, adds `size` to every residual sum of squares.
    size, light = design.n + 2 * n, 1e-24 * weights.sum()
    problem = replace(
        scorer.problem.rows(np.r_[:n, 0]),
        y=np.r_[eta - rows.offset + found.score / weights, np.sqrt(size / light)],
        weights=np.r_[weights, light],
        offset=np.zeros(n + 1),
        summarized=size,
    )
    reduced = reduce(problem, n, space.backend)
    z = reduced.response * np.sqrt(reduced.total)
    return _Quadratic(reduced.columns, space.owners, z, information, lambda: (problem, reduced))


def _in_the_span(space: Space, scorer: GlmScorer) -> Callable[[Floats, Floats], _Quadratic]:
    """Expansions with the whole Hessian, in an orthonormal basis of all the columns."""
    design, K = scorer.design, len(scorer.design.metric)
    U, lengths, _ = np.linalg.svd(design.short, full_matrices=False)
    U, lengths = U[:, lengths > 1e-10], lengths[lengths > 1e-10]
    whole = design.columns if design.compact else np.asarray(design.columns)

    @lru_cache(maxsize=1)
    def basis(start: int, stop: int) -> Floats:
        return np.vstack([design.fixed[:, start:stop], (U / lengths).T @ whole[:, start:stop]]).T

    def about(shared: Floats, slopes: Floats) -> _Quadratic:
        root, z, information = _quadratic(scorer, basis, shared, (U * lengths).T @ slopes)
        columns = (U * lengths @ root.reshape(len(lengths), -1)).reshape(-1, len(z))
        unit = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-10)
        as_problem = partial(_as_problem, space, scorer, columns, z)
        return _Quadratic(unit, scorer.owners.repeat(K), z, information, as_problem)

    return about


def _quadratic(
    scorer: GlmScorer, basis: Callable[[int, int], Floats], shared: Floats, slopes: Floats
) -> tuple[Floats, Floats, float]:
    """With the other parameters integrated out, the log-likelihood is -|z - slopes @ root|² / 2.

    `basis` gives a range of the rows of the design that the parameters belong to.
    """
    design, head = scorer.design, scorer.design.head
    at, prior = np.r_[shared, slopes.ravel()][None], scorer.fitted.with_slopes(len(slopes), 0)
    gradient, H = (prior.centre - at[0]) @ prior.precision, prior.precision
    flat, n = prior._replace(precision=0 * H), len(design.rows.y)
    for part in chunks(n, at.size, _CELLS) if design.compact else [slice(0, n)]:
        X = basis(part.start, part.stop)[None]
        found = expand(design.rows.only(part), X, np.zeros(1, dtype=np.intp), at, flat)
        gradient, H = gradient + found[1][0], H + found[2][0]
    lean = np.linalg.lstsq(H[:head, :head], H[:head, head:])[0]
    values, vectors = np.linalg.eigh(H[head:, head:] - H[head:, :head] @ lean)
    values = np.maximum(values, 1e-3 * np.median(np.abs(values)) + 1e-12)
    pull = (gradient[head:] - gradient[:head] @ lean) @ vectors
    root = vectors * np.sqrt(values)
    typical = np.exp(np.log(values).mean() - np.log(np.linalg.eigvalsh(design.metric)).mean())
    return root, slopes.ravel() @ root + pull / np.sqrt(values), float(typical)


def _as_problem(
    space: Space, scorer: GlmScorer, columns: Floats, z: Floats
) -> tuple[Problem, Reduced]:
    """Artificial rows with these inner products, a residual sum of squares of n, and mean zero."""
    n = scorer.design.n * len(scorer.design.metric) + 2 * len(z)
    rows = centred_rows(np.vstack([np.c_[columns.T, z], np.r_[np.zeros(len(columns)), np.sqrt(n)]]))
    ends = np.searchsorted(scorer.owners, np.arange(space.terms + 1)) * len(scorer.design.metric)
    terms = tuple(
        Term(name, tuple(range(ends[j], ends[j + 1])), space.parents[j])
        for j, name in enumerate(space.geometry.names)
    )
    ones, names = np.ones(len(rows)), ("",) * len(columns)
    problem = Problem(rows[:, :-1], rows[:, -1], ones, 0 * ones, terms, names, summarized=n)
    return problem, reduce(problem, n + len(z), space.backend)
