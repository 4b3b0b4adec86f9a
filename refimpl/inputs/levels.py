"""Predictions for rows that have a rare level of a factor, or one that the fit never saw.

Such a row is predicted as a mixture of copies of itself, one with each level of the factor. An
unseen level takes the levels in proportion to their training rows. A level of m rows keeps the
weight m / (m + 2), as if two more of its rows had been average ones: its coefficient fits those few
rows almost exactly, so it is as likely to describe an outlier as the level.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from math import prod
from statistics import NormalDist

import numpy as np
import pandas as pd

from refimpl._checks import require_one_of
from refimpl._parallel import FEW_CELLS, chunks
from refimpl._types import Floats, Ints
from refimpl.core.compact import CompactMatrix
from refimpl.core.groups import Groups
from refimpl.errors import Hint, InputError
from refimpl.inputs.columns import find_codes, unseen_levels
from refimpl.inputs.matrix import Layout
from refimpl.inputs.variables import FactorVariable

RARE = 5
"""A level is rare if it has fewer rows than this, and at most a tenth of the largest level's."""
PRIOR_ROWS = 2
MAX_COPIES = 256
"""A row with more combinations of levels than this gets a Latin hypercube sample of them."""


@dataclass(frozen=True)
class LevelPolicy:
    """What `predict` was asked to do with unseen and rare levels."""

    unseen: str = "error"
    rare: str = "shrink"
    unused: Collection[int] = ()
    """The terms that matter so little that their unseen levels are averaged in any case."""

    def __post_init__(self) -> None:
        require_one_of("unseen", self.unseen, ("error", "average"))
        require_one_of("rare", self.rare, ("shrink", "keep"))


@dataclass(frozen=True)
class Copies:
    """Copies of some rows with other levels. Each row's copies are adjacent."""

    X: Floats
    owner: Ints
    """The position of the row that each is a copy of."""
    share: Floats
    inflation: Floats
    """Multiplies the variance between a row's copies, as a new level is none of the known ones."""

    def pool(self, table: pd.DataFrame, z: float, bounds: tuple[float, float]) -> pd.DataFrame:
        """The mixtures' means, and their intervals by the law of total variance."""

        def mixed(values: pd.DataFrame) -> pd.DataFrame:
            return values.mul(self.share, axis=0).groupby(self.owner).sum()

        pooled = mixed(table)
        if "lower" in table:
            mean = table[["mean"]].to_numpy()
            between = (mean - pooled[["mean"]].loc[self.owner].to_numpy()) ** 2
            for end, sign in (("lower", -1), ("upper", 1)):
                variance = (table[[end]] - mean) ** 2 + z**2 * between * self.inflation[:, None]
                ends = pooled[["mean"]].to_numpy() + sign * mixed(variance).to_numpy() ** 0.5
                pooled.loc[:, [end]] = ends.clip(*bounds)
        return pooled


def own_weights(factor: FactorVariable) -> Floats:
    """The weight that each level's own coefficient has in a prediction."""
    m = np.array(factor.counts)
    return np.where((m < RARE) & (10 * m <= m.max()), m / (m + PRIOR_ROWS), 1)


@dataclass(frozen=True)
class Doubt:
    """The levels of some rows, and how far each is trusted."""

    layout: Layout
    frame: pd.DataFrame
    terms: Sequence[int]
    codes: dict[FactorVariable, Ints]
    """For an unseen level, the code of the commonest one."""
    trust: dict[FactorVariable, Floats]
    """For each factor that is in doubt, the weight of each row's own level."""

    @classmethod
    def find(
        cls, layout: Layout, frame: pd.DataFrame, terms: Sequence[int], policy: LevelPolicy
    ) -> Doubt:
        strict = [j for j in terms if j not in policy.unused] if policy.unseen == "error" else []
        fix = " Pass ", Hint("unseen", "average"), " to average over the known levels."
        codes, trust, needed = {}, {}, set(layout.factors(strict))
        for factor in layout.factors(terms):
            found = find_codes(column := factor.column(frame), factor.levels)
            if factor in needed and (found < 0).any():
                raise InputError(unseen_levels(column, found, factor.levels), *fix)
            own = own_weights(factor) if policy.rare == "shrink" else np.ones(len(factor.levels))
            codes[factor] = np.where(found < 0, np.argmax(factor.counts), found)
            trust[factor] = np.append(own, 0)[found]
        for j, rows, message in layout.unseen_cells(frame, terms, codes):
            factors = layout.factors([j])
            rows &= np.all([trust[factor] > 0 for factor in factors], axis=0)
            if j in strict and rows.any():
                raise InputError(message, *fix)
            trust[factors[-1]][rows] = 0
        return cls(layout, frame, terms, codes, {f: t for f, t in trust.items() if (t < 1).any()})

    def copies(self) -> Iterator[Copies]:
        """The copies of the rows in doubt, a few rows at a time."""
        if not self.trust:
            return
        weights = np.column_stack(list(self.trust.values()))
        own = np.column_stack([self.codes[factor] for factor in self.trust])
        rows, mixture = np.flatnonzero((weights < 1).any(axis=1)), cache(self._mixture)
        width = sum(len(self.layout.labels(j)) for j in self.terms)
        for some in (rows[part] for part in chunks(len(rows), width, FEW_CELLS)):
            mixtures = [mixture(tuple(own[i]), tuple(weights[i])) for i in some]
            levels, share, inflation = map(np.concatenate, zip(*mixtures, strict=True))
            owner = np.repeat(some, [len(parts[1]) for parts in mixtures])
            codes = {factor: found[owner] for factor, found in self.codes.items()}
            codes.update(zip(self.trust, levels.T, strict=True))
            frame = self.frame.iloc[owner]
            for _, unknown, message in self.layout.unseen_cells(frame, self.terms, codes):
                share[unknown] = 0
                if not np.bincount(owner, share)[some].all():
                    raise InputError(message, " No other level can stand in. Remove those rows.")
            share /= np.bincount(owner, share)[owner]
            yield Copies(self.layout.matrix(frame, self.terms, codes), owner, share, inflation)

    def _mixture(self, own: tuple[int], trust: tuple[float]) -> tuple[Ints, Floats, Floats]:
        """One row's combinations of levels, their shares, and the inflation of their variance."""
        laws, inflation = [], 1.0
        for factor, level, weight in zip(self.trust, own, trust, strict=True):
            usual = np.array(factor.counts) / sum(factor.counts)
            laws.append((1 - weight) * usual + weight * (np.arange(len(usual)) == level))
            if weight == 0 and len(usual) > 1:
                # If levels' effects have variance v, their weighted variance estimates
                # (1 - sum of squared weights) v, and a new one misses their mean by (1 + that) v.
                inflation = max(inflation, (1 + usual @ usual) / (1 - usual @ usual))
        possible = [np.flatnonzero(law) for law in laws]
        if prod(map(len, possible)) <= MAX_COPIES:
            levels = np.stack(np.meshgrid(*possible, indexing="ij"), -1).reshape(-1, len(laws))
            share = reduce(np.kron, [law[law > 0] for law in laws])
        else:
            rng, share = np.random.default_rng(0), np.full(MAX_COPIES, 1 / MAX_COPIES)
            points = share.cumsum() - share / 2
            drawn = [rng.permutation(np.searchsorted(law.cumsum(), points)) for law in laws]
            levels = np.column_stack(drawn)
        return levels, share, np.full(len(share), inflation)


@dataclass(frozen=True)
class Rows:
    """Rows to predict or score, coded as the training rows were."""

    X: Floats
    offset: Floats
    weights: Floats
    y: Floats | None
    index: pd.Index
    doubt: Doubt | None = None
    places: Ints | None = None
    """Where the rows of `doubt` are among these, if they are only some of them."""
    completions: Callable[[], Iterator[tuple[Copies, Rows]]] | None = None
    """Yields completed copies of the rows that have missing values, a few rows at a time."""
    groups: Groups | None = None

    @property
    def columns(self) -> Floats:
        """X, followed by what a `GroupPredictive` needs if there are group terms."""
        return (
            np.hstack([self.X, self.groups.places, self.groups.values]) if self.groups else self.X
        )

    def predicted(
        self,
        predict: Callable[[Rows], pd.DataFrame],
        interval: float | None,
        bounds: tuple[float, float],
    ) -> pd.DataFrame:
        """What `predict` gives, with a mixture for each row in doubt. `bounds` limit a mean."""
        if isinstance(self.X, CompactMatrix):  # it has no factors, and is too large to be copied
            return pd.concat([predict(self._part(p)) for p in chunks(*self.X.shape, 2**21)])
        table = predict(replace(self, doubt=None))
        z = NormalDist().inv_cdf(0.5 + (interval or 0) / 2)
        for copies in self.doubt.copies() if self.doubt else ():
            at = copies.owner if self.places is None else self.places[copies.owner]
            rows = replace(self._part(at, copies.X), index=pd.RangeIndex(len(at)))
            table.iloc[np.unique(at)] = copies.pool(predict(rows), z, bounds).to_numpy()
        for copies, rows in self.completions() if self.completions else ():
            each = rows.predicted(predict, interval, bounds)
            table.iloc[np.unique(copies.owner)] = copies.pool(each, z, bounds).to_numpy()
        return table

    def _part(self, at: slice | Ints, X: Floats | None = None) -> Rows:
        y, X = None if self.y is None else self.y[at], self.X[at] if X is None else X
        groups = self.groups and self.groups.rows(at)
        return Rows(X, self.offset[at], self.weights[at], y, self.index[at], groups=groups)
