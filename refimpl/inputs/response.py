"""The response and the weights, checked against the family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Bools, Floats
from refimpl.errors import InputError, PerfectFit
from refimpl.inputs.columns import codes_of, holds_numbers, levels_of, numbers
from refimpl.inputs.messages import listing


def _require(valid: Bools, column: pd.Series, rule: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"Column {column.name!r} is {column.iloc[row]} in row {column.index[row]}, but {rule}"
        )


def _whole(values: Floats) -> Bools:
    return np.abs(values - np.rint(values)) <= 1e-9


def read_weights(column: pd.Series, family: str) -> Floats:
    weights = numbers(column)
    _require(weights >= 0, column, "weights cannot be negative.")
    if family == "binomial":
        _require(_whole(weights), column, "binomial weights are whole numbers of trials.")
    return weights


@dataclass(frozen=True)
class Coding:
    """How a response column becomes numbers. New rows are read as the training rows were."""

    family: str
    levels: tuple[Any, ...] = ()
    """The labels of failure and success, if a binomial response is text."""
    counts: bool = False
    """Whether a binomial response counts successes, and so is divided by the trials."""

    @classmethod
    def learn(cls, column: pd.Series, weights: Floats, family: str) -> Coding:
        if not holds_numbers(column):
            levels = levels_of(column)
            if not isinstance(column.dtype, pd.CategoricalDtype):  # "no" comes before "Yes"
                levels = tuple(sorted(levels, key=lambda level: str(level).casefold()))
            if family == "binomial" and len(levels) <= 2:
                return cls(family, levels)
            if family == "binomial" or len(levels) == 2:
                fix = "Recode it to two." if family == "binomial" else "Use family='binomial'."
                raise InputError(
                    f"The response {column.name!r} is text, not numbers, with {len(levels):,} "
                    f"labels: {listing(levels, 4)}. {fix}"
                )
        if family != "binomial" or column.dtype.kind == "b":
            return cls(family)
        y = numbers(column)
        if np.isin(y, (0, 1)).all() and (weights[y == 1] > 1).any():
            raise InputError(
                f"The response {column.name!r} is all 0 and 1 and the weights give several trials, "
                "so a 1 could be one success or all of them. For one success, divide it by the "
                "trials; for all of them, make it boolean."
            )
        return cls(family, counts=bool(y.max() > 1))

    def values(self, column: pd.Series, weights: Floats) -> Floats:
        if self.levels:
            return codes_of(column, self.levels).astype(np.float64)
        y = numbers(column)
        if self.family == "poisson":
            _require((y >= 0) & _whole(y), column, "a Poisson response is a count: 0, 1, 2, ...")
        if self.family != "binomial":
            return y
        rule = (
            "a binomial response is 0 or 1, or else successes or proportions with the number of "
            "trials as weights."
        )
        if self.counts:
            _require((y >= 0) & (y <= weights) & _whole(y), column, rule)
            return y / np.maximum(weights, 1)
        _require((y >= 0) & (y <= 1) & (_whole(y) | (weights > 1)), column, rule)
        return y


def require_varying_response(y: Floats, offset: Floats, name: str, family: str) -> None:
    """Refuse a response that the intercept alone fits exactly, or only in the limit."""
    if family == "gaussian":
        y = y - offset
    if y.min() < y.max():
        return
    if family == "poisson" and y[0] == 0:
        raise InputError(f"The response {name!r} is zero in every row: there is no rate to fit.")
    if family == "gaussian" or (family == "binomial" and y[0] in (0, 1)):
        less = ", less the offset," if family == "gaussian" and offset.any() else ""
        raise (PerfectFit if family == "gaussian" else InputError)(
            f"The response {name!r}{less} is constant, so there is nothing to explain. "
            "Check the column and the rows you chose."
        )
