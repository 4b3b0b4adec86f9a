"""What every projection shares: the standardized columns, and the form of an answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from refimpl._backend import twin
from refimpl._types import Backend, Bools, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.core.standard import Scaling, standardize
from refimpl.errors import InputError
from refimpl.reference import linalg
from refimpl.reference.projection import new_directions
from refimpl.reference.tolerance import RANK_TOLERANCE
from refimpl.selection.clusters import Clusters
from refimpl.selection.draws import Draws

Subset: TypeAlias = tuple[int, ...]
"""Terms, in increasing order. Forced terms are in every submodel and are not listed."""


class ProjectedDraws(NamedTuple):
    """A row for each projected draw or cluster."""

    coefficients: Floats
    """Of the intercept and the standardized columns."""
    aux: Floats
    kl: Floats
    """The divergence that is left, averaged over the rows."""
    diverging: Bools | None = None
    """Where the divergence has converged, but a coefficient is on its way to infinity."""
    effects: Floats | None = None
    roots: Floats | None = None
    """With `effects`, as in `Draws`."""


class Candidates(NamedTuple):
    """The terms that may join a subset. Term t has `columns[starts[t]:starts[t + 1]]`."""

    terms: Ints
    columns: Ints
    starts: Ints


class Projector(ABC):
    """Projects one set of draws onto any subset of terms, on the rows of one problem."""

    columns: Floats
    """The standardized columns, of length 1 or 0, in coordinates where weights are all equal."""

    keeps_state = False
    """Whether its calls must come one after another, in a fixed order."""

    def __init__(self, problem: Problem, draws: Draws, backend: Backend) -> None:
        self.problem, self.family, self.draws, self.backend = problem, draws.family, draws, backend
        self.losses: dict[Subset, float] = {}
        """What `loss` need not compute again."""
        self._widths = np.array([len(term.columns) for term in problem.terms])
        self._free = np.array([not term.forced for term in problem.terms])
        self._children = [(j, term.parents) for j, term in enumerate(problem.terms) if term.parents]
        self._always = np.r_[0, 1 + problem.columns_of(problem.forced)]

    @cached_property
    def _standard(self) -> tuple[Floats, Scaling]:
        return standardize(self.problem.X, self.problem.weights)

    @property
    def Z(self) -> Floats:
        """The intercept and the standardized columns, on every row."""
        return self._standard[0]

    @cached_property
    def scaling(self) -> Scaling:
        return self._standard[1]

    def columns_of(self, subset: Subset) -> Ints:
        """The rows of `Z` in a submodel: the intercept, the forced terms, then the subset."""
        return np.concatenate([self._always, 1 + self.problem.columns_of(list(subset))])

    def candidates(self, subset: Subset) -> Candidates:
        """The terms that are out, and whose parents are all in."""
        out = self._free.copy()
        out[list(subset)] = False
        allowed = out.copy()
        allowed[[j for j, parents in self._children if any(out[i] for i in parents)]] = False
        terms, columns = np.flatnonzero(allowed), np.flatnonzero(np.repeat(allowed, self._widths))
        starts = np.zeros(len(terms) + 1, dtype=np.intp)
        np.cumsum(self._widths[terms], out=starts[1:])
        return Candidates(terms, 1 + columns, starts)

    def directions(self, chosen: Ints, offered: Ints, starts: Ints) -> Floats:
        """What each offered term adds to the span of the chosen `columns`, as orthonormal rows."""
        return twin(new_directions, self.backend)(self.columns, chosen, offered, starts)

    def clusters(self, count: int, rng: np.random.Generator) -> Clusters:
        """Group the draws by their predictions."""
        return (
            Clusters.one(len(self.draws))
            if count == 1
            else Clusters.find(self.points(), count, rng)
        )

    def loss(self, subset: Subset) -> float:
        """The mean divergence from the draws to their projections."""
        return self.losses.get(subset) or float(self.project_draws(subset).kl.mean())

    def project_each(self, subsets: list[Subset]) -> Iterator[ProjectedDraws]:
        """`project_draws` for each. It may be quicker for a subset that holds the one before."""
        return map(self.project_draws, subsets)

    def require_finite(self, subset: Subset, submodel: ProjectedDraws) -> None:
        """Refuse a projection whose coefficients have no finite limit."""
        if submodel.diverging is None or not submodel.diverging.any():
            return
        names = ", ".join(repr(self.problem.terms[j].name) for j in subset) or "the intercept"
        raise InputError(
            f"The projection onto {names} does not converge for {submodel.diverging.sum():,} of "
            f"{len(submodel.kl):,} draws. There is separation: the reference is certain of the "
            "response in rows that these terms split off, so a coefficient is infinite. Refit the "
            "reference with a prior that shrinks more, or leave out the term that separates."
        )

    def raw(self, subset: Subset, coefficients: Floats) -> Floats:
        """Coefficients on the columns' own scale; the shortest, if the columns are redundant."""
        index = self.columns_of(subset)
        to_raw = self.scaling[index].undo(np.eye(len(index)))
        null = self._null_space(index)
        if len(null):
            sizes, null = np.abs(null) @ np.abs(to_raw), null @ to_raw
            null[np.abs(null) <= RANK_TOLERANCE * sizes] = 0
            to_raw = linalg.residual(null.T, to_raw.T).T
        return coefficients @ np.kron(to_raw, np.eye(*self.family.eta_shape or [1]))

    def _null_space(self, index: Ints) -> Floats:
        """A row for each redundant column: the combination with earlier ones that vanishes."""
        X = self.columns[index].T
        if (np.abs(np.diagonal(np.linalg.qr(X, mode="r"))) > 1e-8).sum() == len(index):
            return np.empty((0, len(index)))
        kept = linalg.gram_schmidt(X).any(axis=0)
        null = np.eye(len(index))[~kept]
        null[:, kept] = -linalg.least_squares(X[:, kept], X[:, ~kept]).T
        # Rounding noise on a column in tiny units would swamp the true entries.
        return np.where(np.abs(null) > RANK_TOLERANCE, null, 0)

    @abstractmethod
    def points(self) -> Floats:
        """The draws as points, close together if they predict alike."""

    @abstractmethod
    def project_draws(self, subset: Subset, precise: bool = False) -> ProjectedDraws:
        """Project each draw. `precise` asks for coefficients, not only predictions, in full."""

    @abstractmethod
    def project_clusters(
        self, subset: Subset, weights: Floats, clusters: Clusters, precise: bool = False
    ) -> ProjectedDraws:
        """Project each cluster under each fold's weights; the folds vary slowest."""

    @abstractmethod
    def seconds(self, size: int) -> float:
        """Roughly what projecting one draw costs. It only sizes the tasks."""
