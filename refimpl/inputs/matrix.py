"""The design matrix of some terms, on the training rows or on new ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.inputs.expressions import Expression
from refimpl.inputs.formula import Code, Part, columns_in
from refimpl.inputs.messages import listing
from refimpl.inputs.tables import positions, require_size
from refimpl.inputs.variables import (
    Factor,
    Number,
    read_variable,
    require_finite,
)

_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Product:
    """The design columns of a term: every product of one column from each of its variables."""

    variables: tuple[Number | Factor | Expression, ...]
    full: tuple[bool, ...]
    """Whether each variable keeps its baseline level."""
    baseline: int = 0
    """How many leading products the intercept stands for."""
    empty: tuple[int, ...] = ()
    """Products left out because no training row has that combination of levels."""
    cells: Product | None = None
    """The factors alone and in full, whose empty products take in the baseline levels too."""

    def all_labels(self) -> list[str]:
        each = [v.labels(full) for v, full in zip(self.variables, self.full, strict=True)]
        return [":".join(reversed(names)) for names in product(*reversed(each))]

    def labels(self) -> list[str]:
        names = [name for k, name in enumerate(self.all_labels()) if k not in self.empty]
        return names[self.baseline :]

    def values(self, frame: pd.DataFrame) -> Floats:
        if self.cells is not None:
            self.cells.values(frame)
        block, *rest = (v.values(frame, f) for v, f in zip(self.variables, self.full, strict=True))
        for other in rest:
            with np.errstate(all="ignore"):
                block = np.hstack([block * column[:, None] for column in other.T])
        if unseen := [self.all_labels()[k] for k in self.empty if block[:, k].any()]:
            raise InputError(
                f"The combination {listing(unseen)} was unseen in the fit. Remove those rows."
            )
        return (np.delete(block, self.empty, axis=1) if self.empty else block)[:, self.baseline :]


@dataclass(frozen=True)
class Layout:
    """How terms become design columns."""

    terms: Sequence[tuple[Part, ...]]
    products: dict[int, Product] = field(default_factory=dict)
    """Every term that is more than a numeric column. Those are copied in bulk."""

    @classmethod
    def learn(cls, terms: Sequence[tuple[Part, ...]], frame: pd.DataFrame) -> Layout:
        numeric = _numeric_columns(frame)
        special = [j for j, term in enumerate(terms) if len(term) > 1 or term[0] not in numeric]
        if not special:
            return cls(terms)
        variables = {
            part: Expression.learn(part, frame)
            if isinstance(part, Code)
            else read_variable(frame[part])
            for part in dict.fromkeys(part for j in special for part in terms[j])
        }
        present = {frozenset(), *map(frozenset, terms)}
        products, total = {}, len(terms) - len(special)
        for j in special:
            term = terms[j]
            # As in R: a factor loses its baseline when the term without it is in the formula.
            full = tuple(frozenset(term) - {part} not in present for part in term)
            used = tuple(variables[part] for part in term)
            total += prod(len(v.labels(f)) for v, f in zip(used, full, strict=True))
            require_size(len(frame), total)
            products[j] = Product(used, full, int(all(full) and all(map(_is_factor, used))))
        return cls(terms, {j: _without_empty_cells(p, frame) for j, p in products.items()})

    def labels(self, j: int) -> list[str]:
        """The names of a term's design columns."""
        return self.products[j].labels() if j in self.products else [str(self.terms[j][0])]

    def columns_read(self, terms: Sequence[int]) -> list[str]:
        """The data columns that some terms are computed from."""
        return columns_in([part for j in terms for part in self.terms[j]])

    def expressions(self, terms: Sequence[int]) -> list[Expression]:
        """The code that some terms are computed by."""
        used = (v for j in terms if j in self.products for v in self.products[j].variables)
        return [variable for variable in used if isinstance(variable, Expression)]

    def matrix(self, frame: pd.DataFrame, terms: Sequence[int]) -> Floats:
        """A new, finite, column-major array with the design columns of `terms`."""
        labels = [self.labels(j) for j in terms]
        names = [name for group in labels for name in group]
        require_size(len(frame), len(names))
        X = np.empty((len(frame), len(names)), order="F")
        numeric = _numeric_columns(frame)
        bulk, start = [], 0
        for j, group in zip(terms, labels, strict=True):
            if j in self.products:
                X[:, start : start + len(group)] = self.products[j].values(frame)
            elif group[0] in numeric:
                bulk.append(start)
            else:
                X[:, start : start + 1] = Number(group[0]).values(frame, False)
            start += len(group)
        if bulk:
            _copy_columns(frame, positions(frame, [names[k] for k in bulk]), X, bulk)
        with np.errstate(all="ignore"):
            suspects = np.flatnonzero(~np.isfinite(X.sum(axis=0)))
        for k in suspects:
            require_finite(X[:, k], names[k], frame.index)
        return X


def _numeric_columns(frame: pd.DataFrame) -> set[str]:
    pairs = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return {name for name, dtype in pairs if dtype.kind in "fiub"}


def _copy_columns(frame: pd.DataFrame, source: list[int], X: Floats, target: list[int]) -> None:
    """Copy a band of rows at a time, so that what pandas allocates on the way stays in cache."""
    into = slice(None) if len(target) == X.shape[1] else target
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        band = frame if len(frame) <= _ROWS_AT_ONCE else frame.iloc[rows]
        X[rows, into] = band.take(source, axis=1).to_numpy(dtype=np.float64)


def _is_factor(variable: Number | Factor | Expression) -> bool:
    return len(variable.labels(False)) < len(variable.labels(True))


def _without_empty_cells(term: Product, frame: pd.DataFrame) -> Product:
    def empty(of: Product) -> tuple[int, ...]:
        return tuple(np.flatnonzero(~of.values(frame).any(axis=0)).tolist())

    factors = tuple(filter(_is_factor, term.variables))
    if len(term.variables) == 1 or not factors:
        return term
    cells = Product(factors, (True,) * len(factors))
    cells = replace(cells, empty=empty(cells))
    return replace(
        term, empty=empty(replace(term, baseline=0)), cells=cells if cells.empty else None
    )
