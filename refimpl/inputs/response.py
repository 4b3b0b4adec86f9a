"""The response and the weights, checked against the family."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import Hint, InputError, PerfectFit
from refimpl.families.base import Family, whole
from refimpl.families.categorical import CategoryFamily
from refimpl.inputs.columns import codes_of, holds_numbers, levels_of, numbers, require_rows
from refimpl.inputs.messages import listing
from refimpl.inputs.survival import SurvivalCoding

MAX_CATEGORIES = 100


def read_weights(column: pd.Series) -> Floats:
    weights = numbers(column)
    require_rows(weights >= 0, column, "weights cannot be negative.")
    return weights


@dataclass(frozen=True)
class Coding:
    """How a response becomes numbers. New rows are read as the training rows were."""

    family: Family
    levels: tuple[Any, ...] = ()
    """The labels of failure and success, if a binomial response is text."""
    counts: bool = False
    """Whether a binomial response counts successes, and so is divided by the trials."""
    survival: SurvivalCoding | None = None

    def values(self, columns: dict[str, pd.Series], weights: Floats) -> Floats:
        """The response, from the columns by their roles."""
        if self.survival:
            return self.survival.values(columns, len(weights))
        column = columns["response"]
        if labels := self.levels or self.family.categories:
            return codes_of(column, labels).astype(np.float64)
        y = numbers(column)
        for valid, rule in self.family.rules(y):
            require_rows(valid, column, rule)
        return self._proportions(y, column, weights) if self.family.has_trials else y

    def _proportions(self, y: Floats, column: pd.Series, weights: Floats) -> Floats:
        rule = (
            "a binomial response is 0 or 1, or else successes or proportions with a whole number "
            "of trials as weights."
        )
        if self.counts:
            require_rows((y >= 0) & (y <= weights) & whole(y) & whole(weights), column, rule)
            return y / np.maximum(weights, 1)
        grouped = (weights > 1) & whole(weights)
        require_rows((y >= 0) & (y <= 1) & (whole(y) | grouped), column, rule)
        return y


def read_response(
    columns: dict[str, pd.Series], weights: Floats, offset: Floats, name: str, family: Family
) -> tuple[Coding, Floats]:
    """The training response, and its coding, whose family has learnt what it needs of it."""
    column = columns["response"]
    if family.censored:
        coding = Coding(family, survival=SurvivalCoding.learn(columns))
    elif isinstance(family, CategoryFamily):
        coding = Coding(family.with_categories(_categories(column, family)))
    else:
        coding = _number_coding(column, weights, family)
    y = coding.values(columns, weights)
    _require_variation(y, offset, name, coding.family)
    return replace(coding, family=coding.family.learn(y, weights)), y


def _labels(column: pd.Series) -> tuple[Any, ...]:
    """In a categorical's own order; or else sorted, with "no" before "Yes"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return levels_of(column)
    key: Any = float if holds_numbers(column) else lambda level: str(level).casefold()
    return tuple(sorted(levels_of(column), key=key))


def _number_coding(column: pd.Series, weights: Floats, family: Family) -> Coding:
    binary = family.has_trials
    if not holds_numbers(column):
        levels = _labels(column)
        if binary and len(levels) <= 2:
            return Coding(family, levels)
        words = sum(str(level)[:1].isalpha() for level in levels)  # or else numbers in disguise
        if binary or (2 <= len(levels) <= MAX_CATEGORIES and 2 * words > len(levels)):
            several = "ordinal" if getattr(column.dtype, "ordered", False) else "categorical"
            raise InputError(
                f"The response {column.name!r} is text, not numbers, with {len(levels):,} "
                f"labels: {listing(levels, 4)}. Use ",
                Hint("family", "binomial" if len(levels) == 2 else several),
                ".",
            )
    if not binary or column.dtype.kind == "b":
        return Coding(family)
    y = numbers(column)
    if np.isin(y, (0, 1)).all() and whole(weights).all() and (weights[y == 1] > 1).any():
        raise InputError(
            f"The response {column.name!r} is all 0 and 1 and the weights give several trials, "
            "so a 1 could be one success or all of them. For one success, divide it by the "
            "trials; for all of them, make it boolean."
        )
    return Coding(family, counts=bool(y.max() > 1))


def _categories(column: pd.Series, family: Family) -> tuple[Any, ...]:
    """The categories in their order, each of which has some rows."""
    name, seen = f"The response {column.name!r}", _labels(column)
    if holds_numbers(column):
        numbers(column)  # refuses infinite ones
    if len(seen) > MAX_CATEGORIES or len(seen) == len(column):
        raise InputError(
            f"{name} has {len(seen):,} different values in {len(column):,} rows, which is too many "
            f"for categories (the limit is {MAX_CATEGORIES}). Merge some, or use another family."
        )
    by_text = {str(label): label for label in seen}  # a command line has only text
    listed = tuple(by_text.get(str(label), label) for label in family.categories)
    declared = listed or tuple(getattr(column.dtype, "categories", seen))
    in_order = family.categories or getattr(column.dtype, "ordered", False)
    if family.ordered and not (in_order or holds_numbers(pd.Series(seen))):
        raise InputError(
            f"{name} is text with no order: {listing(seen)}. List the categories from lowest to "
            "highest, in the manner of ",
            Hint("categories", list(seen), f"family=ri.families.Ordinal(categories={list(seen)})"),
            ", or use ",
            Hint("family", "categorical"),
            ".",
        )
    if unlisted := [label for label in seen if label not in declared]:
        raise InputError(f"{name} holds {listing(unlisted)}, which the categories lack. Add it.")
    if len(set(declared)) < len(declared):
        raise InputError(f"The categories {listing(declared)} hold one twice. List each once.")
    if empty := [label for label in declared if label not in seen]:
        fix = "Remove it with the column's .cat.remove_unused_categories()."
        raise InputError(
            f"{name} has an empty category: no row is {listing(empty)}, so its probability cannot "
            f"be fitted. {'Leave it out of the list.' if family.categories else fix}"
        )
    return tuple(label.item() if isinstance(label, np.generic) else label for label in declared)


def _require_variation(y: Floats, offset: Floats, name: str, family: Family) -> None:
    """Refuse a response that the intercept alone fits exactly, or only in the limit."""
    advice = "Check the column and the rows you chose."
    if family.censored:
        if not y[:, 1].any():
            raise InputError(
                f"{name!r} has no events: every time is censored. An event is coded 1. {advice}"
            )
        if (not np.ptp(y[:, 0]) and y[:, 1].all()) or not y[:, 0].any():
            raise InputError(f"Every time in {name!r} is {y[0, 0]:g}, so none is first. {advice}")
    elif len(family.categories) == 1:
        raise InputError(
            f"The response {name!r} is {family.categories[0]!r} in every row. {advice}"
        )
    elif not all(rows.any() for rows in family.events(y)):
        raise InputError(
            f"The response {name!r} is constant: it is {y[0] or 'zero'} in every row, so there is "
            f"no rate to fit. {advice}"
        )
    elif not (family.events(y) or family.discrete) and family.can_average:
        spread = np.ptp(family.linear_predictor(y) - offset)
        if spread == 0:
            less = ", less the offset," if offset.any() else ""
            raise (PerfectFit if family.conjugate else InputError)(
                f"The response {name!r}{less} is constant, so there is nothing to explain. {advice}"
            )
