"""The design matrix of some terms, on the training rows or on new ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import combinations, compress, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from refimpl._parallel import chunks
from refimpl._types import Array, Bools, Floats, Ints
from refimpl.errors import InputError
from refimpl.inputs.columns import numbers, require_finite
from refimpl.inputs.heredity import require_margins
from refimpl.inputs.messages import listing
from refimpl.inputs.parts import Part, columns_in
from refimpl.inputs.tables import require_size
from refimpl.inputs.variables import FactorVariable, Variable, learn_variable

_ROWS_AT_ONCE = 1 << 14

Coded = tuple[tuple[Variable, bool], ...]
"""Variables, each with whether it keeps its baseline level."""
Codes = dict[FactorVariable, Ints]
Values = Callable[[Variable, bool], Array]
"""A variable's values on some rows, computed once however many terms it is in."""


@dataclass(frozen=True)
class Product:
    """The design columns of a term: every product of one column from each of its variables."""

    coded: Coded
    labels: list[str]
    used: Bools | None = None
    """Which products are design columns, if not all are."""
    unseen: tuple[tuple[Coded, Bools], ...] = ()
    """Products that are zero in every training row, so that nothing is known of them."""

    @classmethod
    def learn(cls, coded: Coded, values: Values) -> Product:
        factors = tuple(
            (variable, True) for variable, _ in coded if isinstance(variable, FactorVariable)
        )
        if len(coded) == 1 or not factors:
            return cls(coded, _labels(coded))
        # The cells of the factors take in the baseline levels, which the term's products may not.
        empty = {of: ~_occur(of, values) for of in dict.fromkeys([factors, coded])}
        used = ~empty[coded]
        if coded == factors:  # the intercept stands for one cell
            used[used.argmax()] = False
        unseen = tuple(item for item in empty.items() if item[1].any())
        return cls(
            coded, list(compress(_labels(coded), used)), None if used.all() else used, unseen
        )

    def without_aliases(self, margins: list[Product], values: Values) -> Product:
        """Drop the columns that the margins and earlier columns span, as after an empty cell."""
        cells, empty = self.unseen[0]
        rows = _products(cells, values)[~empty].argmax(axis=1)  # one from each cell
        sample = cache(lambda variable, full: values(variable, full)[:, rows])
        blocks = [np.ones((1, len(rows))), *(each.values(sample) for each in [*margins, self])]
        basis, rank, kept = np.zeros((len(rows), len(rows))), 0, []
        for column in np.vstack(blocks):
            left = column - basis[:rank] @ column @ basis[:rank]
            kept.append(left @ left > 1e-12 * (column @ column))
            if kept[-1]:
                basis[rank], rank = left / np.linalg.norm(left), rank + 1
        kept = kept[len(kept) - len(self.labels) :]
        used = np.ones(len(kept), dtype=bool) if self.used is None else self.used.copy()
        used[used.copy()] = kept
        return replace(self, labels=list(compress(self.labels, kept)), used=used)

    def values(self, values: Values) -> Array:
        block = _products(self.coded, values)
        return block if self.used is None else block[self.used]


def _labels(coded: Coded) -> list[str]:
    each = [variable.labels(full) for variable, full in coded]
    return [":".join(reversed(names)) for names in product(*reversed(each))]


def _occur(coded: Coded, values: Values) -> Bools:
    """Which products are not zero in every row."""
    return np.asarray(_products(coded, values).any(axis=1))


def _products(coded: Coded, values: Values) -> Array:
    """A row for each product. The first variable's columns change fastest."""
    return reduce(
        lambda a, b: (b[:, None] * a).reshape(len(a) * len(b), a.shape[1]),
        (values(variable, full) for variable, full in coded),
    )


@dataclass(frozen=True)
class Layout:
    """How terms become design columns."""

    terms: Sequence[tuple[Part, ...]]
    products: dict[int, Product]
    """Every term that is more than a numeric column. Those are copied in bulk."""
    units: dict[str, float] = field(default_factory=dict)
    """For each design column of extreme size, the power of two that it is divided by."""

    @classmethod
    def learn(
        cls, terms: Sequence[tuple[Part, ...]], frame: pd.DataFrame, drop_aliases: bool
    ) -> tuple[Layout, Floats, Codes]:
        """The layout, and the training rows' design matrix and levels."""
        numeric = _numeric_columns(frame)
        special = [j for j, term in enumerate(terms) if len(term) > 1 or term[0] not in numeric]
        learnt = cache(lambda part: learn_variable(part, frame))
        values = _values_from(lambda variable: learnt(variable.part)[1])
        present = {frozenset(), *map(frozenset, terms)} if special else set()
        coded: dict[int, Coded] = {
            # As in R: a factor loses its baseline when the term without it is in the formula.
            j: tuple(
                (v, isinstance(v, FactorVariable) and frozenset(terms[j]) - {v.part} not in present)
                for v, _ in map(learnt, terms[j])
            )
            for j in special
        }
        width = cache(lambda v, full: len(v.labels(full)))
        widths = [prod(width(*pair) for pair in term) for term in coded.values()]
        require_size(len(frame), len(terms) - len(special) + sum(widths))
        require_margins(
            {terms[j]: [v.part for v, full in coded[j] if full] for j in coded}, present
        )
        with np.errstate(all="ignore"):
            products = {j: Product.learn(term, values) for j, term in coded.items()}
            by_parts = {frozenset(terms[j]): own for j, own in products.items()}
            for j, own in products.items() if drop_aliases else ():
                if own.unseen and all(isinstance(v, FactorVariable) for v, _ in own.coded):
                    subsets = (s for k in range(len(terms[j])) for s in combinations(terms[j], k))
                    margins = [by_parts[s] for s in map(frozenset, subsets) if s in by_parts]
                    products[j] = own.without_aliases(margins, values)
            layout = cls(terms, products)
            X = layout._matrix(frame, range(len(terms)), values, numeric)
        return layout, X, {factor: learnt(factor.part)[1] for factor in layout.factors(special)}

    @property
    def variables(self) -> list[Variable]:
        return list({v: None for product in self.products.values() for v, _ in product.coded})

    def relearn(self, frame: pd.DataFrame) -> Layout | None:
        """The same columns with the centres and knots of other rows; None if it has none."""
        fresh = cache(lambda v: learn_variable(v.part, frame)[0] if v.state else v)
        products = {
            j: replace(product, coded=tuple((fresh(v), full) for v, full in product.coded))
            for j, product in self.products.items()
        }
        return replace(self, products=products) if any(v.state for v in self.variables) else None

    def labels(self, j: int) -> list[str]:
        """The names of a term's design columns."""
        return self.products[j].labels if j in self.products else [str(self.terms[j][0])]

    def columns_read(self, terms: Sequence[int]) -> list[str]:
        """The data columns that some terms are computed from."""
        return columns_in(part for j in terms for part in self.terms[j])

    def factors(self, terms: Sequence[int]) -> list[FactorVariable]:
        """The factors of some terms, each once."""
        coded = (pair for j in terms if j in self.products for pair in self.products[j].coded)
        return list({v: None for v, _ in coded if isinstance(v, FactorVariable)})

    def only(self, terms: Sequence[int]) -> Layout:
        """The layout of some of the terms."""
        products = {k: self.products[j] for k, j in enumerate(terms) if j in self.products}
        return Layout([self.terms[j] for j in terms], products)

    def unseen_cells(
        self, frame: pd.DataFrame, terms: Sequence[int], codes: Codes
    ) -> Iterator[tuple[int, Bools, str]]:
        """Each term with a combination that no training row had, the rows that have it, and why."""
        values = _values_on(frame, codes)
        for j in sorted(self.products.keys() & terms):
            for coded, empty in self.products[j].unseen:
                if (found := _products(coded, values)[empty] != 0).any():
                    names = listing(compress(compress(_labels(coded), empty), found.any(axis=1)))
                    yield j, found.any(axis=0), f"The combination {names} was unseen in the fit."

    def matrix(
        self, frame: pd.DataFrame, terms: Sequence[int], codes: Codes | None = None
    ) -> Floats:
        """The design columns of `terms` on new rows.

        `codes` may give the factors' levels. Without it, what the fit has not seen is an error.
        """
        for j in self.products.keys() & terms:
            for variable, _ in self.products[j].coded:
                variable.require_rowwise()
        if codes is None:
            codes = {factor: factor.read(frame) for factor in self.factors(terms)}
            for _, _, message in self.unseen_cells(frame, terms, codes):
                raise InputError(message, " Remove those rows.")
        with np.errstate(all="ignore"):
            return self._matrix(frame, terms, _values_on(frame, codes), _numeric_columns(frame))

    def _matrix(
        self, frame: pd.DataFrame, terms: Sequence[int], values: Values, numeric: dict[str, int]
    ) -> Floats:
        """A new, finite, column-major array."""
        labels = [self.labels(j) for j in terms]
        names = [name for group in labels for name in group]
        require_size(len(frame), len(names))
        X = np.empty((len(frame), len(names)), order="F")
        bulk, start = [], 0
        for j, group in zip(terms, labels, strict=True):
            if j in self.products:
                X.T[start : start + len(group)] = self.products[j].values(values)
            elif group[0] in numeric:
                bulk.append(start)
            else:
                X[:, start] = numbers(frame[group[0]])
            start += len(group)
        if bulk:
            _copy_columns(frame, [numeric[names[k]] for k in bulk], X, bulk)
        for k in np.flatnonzero(~np.isfinite(X.sum(axis=0))):
            require_finite(X[:, k], names[k], frame.index)
        if self.units:
            X /= [self.units.get(name, 1) for name in names]
        return X


def _values_from(read: Callable[[Variable], Array]) -> Values:
    return cache(lambda variable, full: variable.values(read(variable), full))


def _values_on(frame: pd.DataFrame, codes: Codes) -> Values:
    return _values_from(lambda v: codes[v] if isinstance(v, FactorVariable) else v.read(frame))


def _numeric_columns(frame: pd.DataFrame) -> dict[str, int]:
    """Their names, and their places in the frame."""
    pairs = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    return {name: j for j, (name, dtype) in enumerate(pairs) if dtype.kind in "fiub"}


def _copy_columns(frame: Any, source: list[int], X: Floats, target: list[int]) -> None:
    """Copy a band of rows at a time, so that pandas never makes a second copy of them all."""
    bands = chunks(len(frame), 1, _ROWS_AT_ONCE)
    for rows in bands:
        band = (frame.iloc[rows] if bands[1:] else frame).iloc(axis=1)[_as_slice(source)]
        X[rows, _as_slice(target)] = band.to_numpy(dtype=np.float64)


def _as_slice(places: list[int]) -> slice | list[int]:
    """Adjacent places as a slice, which gives a view where a list gives a copy."""
    first, end = places[0], places[-1] + 1
    return slice(first, end) if places == list(range(first, end)) else places
