"""The `cv` argument as pairs of training rows and test rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Ints
from refimpl.errors import Hint, InputError
from refimpl.inputs.advice import MIN_ROWS
from refimpl.inputs.design import Design
from refimpl.inputs.messages import unknown


def read_splits(
    cv: Any, groups: Any, design: Design, rng: np.random.Generator
) -> list[tuple[Ints, Ints]]:
    """Splitters and groups speak of the rows that were given; the answer, of those kept."""
    kept = design.kept
    if groups is not None and np.shape(groups) != kept.shape:
        raise InputError(
            f"groups must be an array with a label for each of the {len(kept):,} rows."
        )
    if isinstance(cv, Integral):
        labels = np.arange(len(kept)) if groups is None else np.asarray(groups)
        units = pd.factorize(labels[kept], use_na_sentinel=False)[0]
        count, what = units.max() + 1, "rows" if groups is None else "groups"
        if not 2 <= int(cv) <= count:
            raise InputError(
                Hint("cv", cv), f" folds is impossible with {count:,} {what}. Use 2 to {count}."
            )
        fold = rng.permutation(count)[units] % int(cv)
        splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(int(cv))]
    else:
        position = np.where(kept, np.cumsum(kept) - 1, -1)
        pairs = [_positions(pair, position) for pair in _pairs(cv, groups, design)]
        splits = [(train, test) for train, test in pairs if len(test)]
    if not splits or min(len(train) for train, _ in splits) < MIN_ROWS:
        raise InputError(f"Each fold needs a test row and {MIN_ROWS} training rows. Change cv.")
    if any(np.isin(test, train).any() for train, test in splits):
        raise InputError("A fold tests rows that it trains on, which validates nothing. Change cv.")
    return splits


def group_labels(design: Design, groups: Any) -> Any:
    """The labels of the rows that were given, if `groups` names the factor of a group term."""
    if not (isinstance(groups, str) and (own := design.problem.groups)):
        return groups
    factors = [coding.spec.factor for coding in design.groups]
    if groups not in factors:
        raise unknown("factor of a group term called", groups, factors)
    labels = np.full(len(design.kept), -1)
    labels[design.kept] = own.places[:, own.blocks[factors.index(groups)].columns.start]
    return labels


def _pairs(cv: Any, groups: Any, design: Design) -> list[Any]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv={cv!r} is not understood. Use 'loo', K, a splitter or None.")
    if not hasattr(cv, "split"):
        return list(cv)
    y = np.full(len(design.kept), design.problem.y[0])
    y[design.kept] = design.problem.y
    try:
        return list(cv.split(np.empty((len(y), 1)), y, groups))
    except ValueError as error:
        raise InputError(f"{type(cv).__name__} cannot split these rows: {error}") from error


def _positions(pair: Any, position: Ints) -> tuple[Ints, Ints]:
    try:
        train, test = (position[np.asarray(rows)] for rows in pair)
    except (IndexError, TypeError, ValueError):
        raise InputError(
            f"Each fold of cv must be a pair of arrays of row numbers below {len(position):,}."
        ) from None
    return train[train >= 0], test[test >= 0]
