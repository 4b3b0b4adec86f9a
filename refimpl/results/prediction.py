"""The table that every result's `predict` returns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from refimpl._checks import interval_levels, require_one_of
from refimpl._types import Floats
from refimpl.core.predictive import Predictive
from refimpl.errors import Hint, InputError
from refimpl.families import Family
from refimpl.inputs import Design, LevelPolicy, Rows
from refimpl.results.summary import headings


class Predicts:
    """What a result needs in order to predict, and the method itself."""

    design: Design
    _predictive: Predictive
    _terms: list[int] | None = None
    """The terms whose columns the coefficients are for; None for all."""

    def _unused_terms(self) -> set[int]:
        """The terms that matter so little that an unseen level of theirs is no error."""
        return set()

    def predict(
        self,
        new: Any = None,
        interval: float | None = None,
        *,
        of: str | None = None,
        times: Any = None,
        weights: Any = None,
        offset: Any = None,
        unseen: str = "error",
        rare: str = "shrink",
    ) -> pd.DataFrame:
        """The posterior mean at new rows, or at the training rows, with a central interval.

        Parameters
        ----------
        new : DataFrame or array, optional
            A projection needs only its own variables, and the offset if there is one.
        interval : float, optional
            A probability such as 0.9. It adds the columns ``lower`` and ``upper``.
        of : {"response", "mean"}, optional
            Whether the interval holds a new response, or its mean. The default is "response" for
            a Gaussian fit, and "mean" for any other.
        times : sequence of float, optional
            For a Cox model, the times at which to give the probability of survival. Without them
            its mean is the expected survival time, up to the end of follow-up.
        weights, offset : column name or array, optional
            Of the new rows. Weights are the precisions of a Gaussian response or the trials of a
            binomial one, whose interval is of the proportion.
        unseen : {"error", "average"}
            A level that the fit never saw is an error, or a mixture of the known ones.
        rare : {"shrink", "keep"}
            Whether a level of under five rows leans towards the others.

        Returns
        -------
        DataFrame
            The column ``mean``; or a column for each category or time. With an interval, those are
            grouped under ``mean``, ``lower`` and ``upper``. The interval of an ordinal response is
            two categories, and an unordered response gets the smallest ``set`` of them.
        """
        family = self.design.family
        of = of or ("response" if family.conjugate else "mean")
        require_one_of("of", of, ("response", "mean"))
        question = _Question(interval_levels(interval), of, _read_times(times, of))
        policy = LevelPolicy(unseen, rare, self._unused_terms())
        rows = self.design.new_rows(
            new, terms=self._terms, weights=weights, offset=offset, levels=policy
        )
        bounds = family.mean_range if times is None else (0.0, 1.0)
        table = rows.predicted(
            lambda some: question.answer(self._predictive, family, some), interval, bounds
        )
        return question.finish(table, family, rows.weights)


@dataclass(frozen=True)
class _Question:
    levels: list[float]
    of: str
    times: tuple[float, ...] | None

    def answer(self, predictive: Predictive, family: Family, rows: Rows) -> pd.DataFrame:
        """All that is numbers. A response in categories gets its interval from the means, later."""
        outputs = self.times or family.categories
        ends = self.levels and not (self.of == "response" and family.categories)
        names = ["mean", "lower", "upper"] if ends else ["mean"]
        values = np.empty((len(rows.X), len(names), *([len(outputs)] if outputs else [])))
        for own, law in family.forecasts(rows.y, self.times):
            X, offset = rows.columns[own], rows.offset[own]
            values[own, 0] = predictive.mean(law, X, offset)
            if ends:
                weights = rows.weights[own] if self.of == "response" else None
                found = predictive.quantiles(law, X, offset, weights, self.levels)
                values[own, 1], values[own, 2] = found
        if not outputs:
            return pd.DataFrame(values, rows.index, headings(*names))
        columns = pd.MultiIndex.from_product([names, pd.Index(outputs, tupleize_cols=False)])
        return pd.DataFrame(values.reshape(len(values), len(columns)), rows.index, columns)

    def finish(self, table: pd.DataFrame, family: Family, weights: Floats) -> pd.DataFrame:
        if not self.levels:
            return pd.DataFrame(table["mean"]) if self.times or family.categories else table
        if self.of == "mean":
            return table
        if family.categories:
            return _with_categories(table, family, self.levels)
        if family.discrete:  # mixing the levels of a factor gives ends between possible responses
            units = family.resolution(weights)
            table[["lower", "upper"]] = (
                table[["lower", "upper"]].mul(units, axis=0).round().div(units, axis=0)
            )
        return table


def _with_categories(table: Any, family: Family, levels: list[float]) -> pd.DataFrame:
    """Add the categories at two quantiles; or, if they have no order, the likeliest few."""
    p, labels = table.to_numpy(), family.categories
    if family.ordered:
        for end, level in zip(("lower", "upper"), levels, strict=True):
            codes = np.sum(np.cumsum(p[:, :-1], axis=1) < level, axis=1)
            table[end, ""] = pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True)
        return table
    order = np.argsort(-p, axis=1, kind="stable")
    ranked = np.take_along_axis(p, order, axis=1)
    needed = np.cumsum(ranked, axis=1) - ranked < levels[1] - levels[0]
    sets = [tuple(labels[c] for c in compress(*row)) for row in zip(order, needed, strict=True)]
    table["set", ""] = pd.Series(sets, table.index, object).array
    return table


def _read_times(times: Any, of: str) -> tuple[float, ...] | None:
    if times is None:
        return None
    values = np.atleast_1d(times)
    numeric = values.ndim == 1 and values.size and values.dtype.kind in "fiu"
    if not (numeric and np.isfinite(values).all() and values.min() >= 0):
        raise InputError(
            "The times must be numbers, none negative, in the units of the response, as in ",
            Hint("times", [1, 5]),
            ".",
        )
    if of == "response":
        raise InputError(
            "The interval for a survival time needs no times. Leave those out. Or use ",
            Hint("of", "mean"),
            " for an interval for each survival probability.",
        )
    return tuple(dict.fromkeys(values.tolist()))
