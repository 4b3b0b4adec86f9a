"""A regression problem as checked arrays: what the input layer hands to the engines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.core.compact import CompactMatrix
from refimpl.core.groups import Groups
from refimpl.core.standard import Factored, factor_design
from refimpl.errors import InputError


@dataclass(frozen=True)
class Term:
    """Design columns that enter and leave a model together."""

    name: str
    columns: tuple[int, ...]
    parents: tuple[int, ...] = ()
    """Every term that must be in before this one is, grandparents too; empty without heredity."""
    forced: bool = False
    """In every model. The parents of a forced term are forced."""
    smooth: bool = False
    """Whether the columns are ever rougher curves, of which an average takes the first few."""


@dataclass(frozen=True)
class Problem:
    """Finite float64 arrays. They may be the user's own, so nothing writes to them."""

    X: Floats
    """Rows by design columns, on the raw scale, without the intercept; in any memory order."""
    y: Floats
    """The response; for a binomial family, the proportion of successes."""
    weights: Floats
    """Gaussian precisions or binomial trials, all positive; ones if none were given."""
    offset: Floats
    """Added to the linear predictor; zeros if none was given."""
    terms: tuple[Term, ...]
    column_names: tuple[str, ...]
    response_name: str = "y"
    summarized: int | None = None
    """If the rows are artificial, and only have the data's sufficient statistics: the data's n."""
    groups: Groups | None = None
    """The group terms, which are in every model."""

    @property
    def n(self) -> int:
        return self.summarized or len(self.y)

    def require_rows(self, purpose: str) -> None:
        if self.summarized:
            raise InputError(
                f"{purpose} needs the rows of the data, and this fit has only their sufficient "
                "statistics. Fit the rows themselves."
            )

    @cached_property
    def candidates(self) -> list[int]:
        """The terms that are not forced. A model is a boolean mask over these."""
        return [j for j, term in enumerate(self.terms) if not term.forced]

    @property
    def forced(self) -> list[int]:
        return [j for j, term in enumerate(self.terms) if term.forced]

    def columns_of(self, terms: list[int]) -> Ints:
        return np.array([c for j in terms for c in self.terms[j].columns], dtype=np.intp)

    @cached_property
    def factored(self) -> Factored:
        """Where the Gaussian engines start: they read nothing else of the rows."""
        data = factor_design(self.X, self.y - self.offset, self.weights)
        return replace(data, rows=self.n, total_weight=self.n) if self.summarized else data

    def rows(self, index: Ints) -> Problem:
        """The same problem on some of its rows, as a fold sees it."""
        return replace(
            self,
            X=self.X.rows(index) if isinstance(self.X, CompactMatrix) else self.X[index],
            y=self.y[index],
            weights=self.weights[index],
            offset=self.offset[index],
            groups=self.groups and self.groups.rows(index),
        )
