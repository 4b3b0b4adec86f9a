"""Group terms such as ``(1 + x | school)``: what the formula says, and how rows are coded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats, Ints
from refimpl.core.groups import Groups
from refimpl.core.standard import standardize
from refimpl.errors import InputError
from refimpl.families import Family
from refimpl.inputs.columns import find_codes, levels_of, plain
from refimpl.inputs.matrix import Layout
from refimpl.inputs.messages import listing
from refimpl.inputs.parts import Part, columns_in
from refimpl.inputs.tables import complete_rows

MAX_PARAMETERS = 12
"""Of all group terms' sds and correlations, which are integrated numerically."""
MAX_DENSE = 4000
"""Of the effects of all group terms but the largest."""


@dataclass(frozen=True)
class GroupSpec:
    """A group term as it was written."""

    intercept: bool
    terms: tuple[tuple[Part, ...], ...]
    factors: tuple[str, ...]
    """The columns whose combinations of labels are the levels."""

    @property
    def factor(self) -> str:
        """What follows the bar."""
        return ":".join(self.factors)

    def __str__(self) -> str:
        left = [str(int(self.intercept)), *(":".join(map(str, term)) for term in self.terms)]
        return f"({' + '.join(left)} | {self.factor})"

    @property
    def columns(self) -> list[str]:
        """The data columns that it reads."""
        return columns_in([*chain(*self.terms), *self.factors])


@dataclass(frozen=True, eq=False)
class GroupCoding:
    """What a group term has learnt from the training rows."""

    spec: GroupSpec
    layout: Layout
    to_raw: Floats
    """The engines' columns are the raw ones times this, so raw effects are this times theirs."""
    labels: tuple[tuple[object, ...], ...]
    """Of each factor."""
    cells: Ints
    """Levels by factors: positions among `labels`."""

    @classmethod
    def learn(cls, spec: GroupSpec, frame: pd.DataFrame) -> GroupCoding:
        """Beside an intercept a column is centred, and it is always scaled."""
        layout, X, _ = Layout.learn(spec.terms, frame, drop_aliases=True)
        if spec.intercept:
            columns, scaling = standardize(X, np.ones(len(X)))
            to_raw, varies = scaling.undo(np.eye(len(columns))).T, columns.any(axis=1).all()
        else:
            sizes = np.hypot.reduce(np.abs(X), axis=0) / np.sqrt(len(X))
            to_raw, varies = np.diag(1 / np.where(sizes > 0, sizes, 1)), sizes.all()
        if not varies:
            raise InputError(f"A slope in {spec} is that of a constant column. Remove it there.")
        labels = tuple(_labels(plain(frame[name])) for name in spec.factors)
        return cls(spec, layout, to_raw, labels, np.unique(_cells(spec, labels, frame), axis=0))

    @property
    def columns(self) -> list[str]:
        names = (name for j in range(len(self.spec.terms)) for name in self.layout.labels(j))
        return ["Intercept"] * self.spec.intercept + list(names)

    @property
    def size(self) -> int:
        """The number of its effects, those of a new level among them."""
        return (len(self.cells) + 1) * len(self.to_raw)

    @property
    def levels(self) -> list[object]:
        """A level of several factors is named as in "a:b"."""
        each = [
            [own[k] for own, k in zip(self.labels, c, strict=True)] for c in self.cells.tolist()
        ]
        return [cell[0] if len(cell) == 1 else ":".join(map(str, cell)) for cell in each]

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Each row's level, or -1 if it is new."""
        known, found = (
            pd.MultiIndex.from_arrays(list(c.T))
            for c in (self.cells, _cells(self.spec, self.labels, frame))
        )
        return np.asarray(known.get_indexer(found))

    def values(self, frame: pd.DataFrame) -> Floats:
        X = self.layout.matrix(frame, range(len(self.spec.terms)))
        return np.column_stack([np.ones((len(frame), int(self.spec.intercept))), X]) @ self.to_raw


def _labels(column: pd.Series) -> tuple[object, ...]:
    labels = levels_of(column)
    if column.dtype.kind not in "iuf":
        return labels
    return tuple(int(label) if label % 1 == 0 else label for label in sorted(labels))


def _cells(spec: GroupSpec, labels: Sequence[tuple[object, ...]], frame: pd.DataFrame) -> Ints:
    pairs = zip(spec.factors, labels, strict=True)
    return np.column_stack([find_codes(plain(frame[name]), own) for name, own in pairs])


def learn_groups(
    specs: Sequence[GroupSpec], frame: pd.DataFrame, weights: Floats, family: Family
) -> tuple[GroupCoding, ...]:
    """The codings, the one with the most effects first. Refuses what the data cannot estimate."""
    codings = [GroupCoding.learn(spec, frame) for spec in specs]
    single_trials = family.has_trials and weights.max() <= 1
    seen: dict[tuple[bytes, str], GroupSpec] = {}
    for coding in codings:
        spec, factor = coding.spec, coding.spec.factor
        if len(coding.cells) == 1:
            raise InputError(
                f"{factor!r} has one level, whose effect cannot be told from the intercept. "
                f"Remove {spec} from the formula."
            )
        if len(coding.cells) == len(frame) and (family.auxiliary or single_trials):
            raise InputError(
                f"Each level of {factor!r} has one row, so its effects cannot be told from the "
                f"noise. Remove {spec} from the formula."
            )
        partition = pd.factorize(coding.codes(frame))[0].tobytes()
        for column in coding.columns:
            if (other := seen.setdefault((partition, column), spec)) is not spec:
                raise InputError(
                    f"{other} and {spec} both give the same groups of rows an effect for "
                    f"{column!r}. Remove one; '0 +' leaves an intercept out."
                )
    codings.sort(key=lambda coding: -coding.size)
    widths = np.array([len(coding.to_raw) for coding in codings])
    if (count := widths @ (widths + 1) // 2) > MAX_PARAMETERS:
        raise InputError(
            f"The group terms have {count} sds and correlations, past the limit of "
            f"{MAX_PARAMETERS}. Keep fewer slopes, or write || to leave out the correlations."
        )
    if (count := sum(own.size for own in codings[1:])) > MAX_DENSE:
        raise InputError(
            f"The group terms other than the largest have {count:,} effects, past the limit of "
            f"{MAX_DENSE:,}. Remove one of them, or merge levels."
        )
    return tuple(codings)


def split_terms(codings: Sequence[GroupCoding], names: Any) -> tuple[Any, list[int]]:
    """The names that are not of group terms, and the positions of those that are."""

    def spelling(name: object) -> str:
        return re.sub(r"^\(?([01]\+)?|\)$", "", str(name).replace(" ", "").replace("`", ""))

    if not codings or not isinstance(names, Iterable):
        return names, []
    names = [names] if isinstance(names, str) else list(names)
    known = {spelling(coding.spec): t for t, coding in enumerate(codings)}
    named = {known[spelling(name)] for name in names if spelling(name) in known}
    return [name for name in names if spelling(name) not in known], sorted(named)


def code_groups(codings: Sequence[GroupCoding], frame: pd.DataFrame) -> Groups | None:
    """The design of the effects on some rows."""
    if not codings:
        return None
    needed = list(dict.fromkeys(name for coding in codings for name in coding.spec.columns))
    if absent := [name for name in needed if name not in frame.columns]:
        raise InputError(
            f"The new rows need the column {listing(absent)} of a group term. Add it; a label "
            "that the fit has not seen stands for a new group."
        )
    complete_rows(frame, needed, [])
    return Groups.of(
        [(str(c.spec), len(c.cells), c.codes(frame), c.values(frame)) for c in codings]
    )
