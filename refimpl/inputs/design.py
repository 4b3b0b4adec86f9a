"""A checked `Problem`, with what it takes to label its results and to code new rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.families import Family
from refimpl.inputs.columns import is_extreme, numbers
from refimpl.inputs.groups import GroupCoding, code_groups
from refimpl.inputs.levels import RARE, Doubt, LevelPolicy, Rows, own_weights
from refimpl.inputs.matrix import Layout
from refimpl.inputs.messages import listing, unknown
from refimpl.inputs.parts import columns_in
from refimpl.inputs.response import Coding, read_weights
from refimpl.inputs.tables import (
    as_column,
    as_frame,
    as_rows,
    compact,
    complete_rows,
    frame_or_outline,
    is_labelled,
)
from refimpl.inputs.terms import Constants, find_terms
from refimpl.inputs.variables import Variable

if TYPE_CHECKING:
    from refimpl.inputs.missing.tables import Imputed

Table = TypeVar("Table", pd.Series, pd.DataFrame)


@dataclass(frozen=True, eq=False)
class Design:
    """A checked problem, with the labels and codings that tie it to the user's data."""

    problem: Problem
    index: pd.Index
    """The labels of the rows that were kept."""
    dropped: int
    """How many rows were dropped, for a missing value or a zero weight."""
    kept: np.ndarray
    """A mask over the rows that were given."""
    layout: Layout
    coding: Coding
    sources: dict[str, str | Variable | None]
    """Where "response", "weights" and "offset" came from, if given; None for an array."""
    constants: Constants = field(default_factory=Constants, kw_only=True)
    rare_rows: pd.DataFrame | None = field(default=None, kw_only=True)
    """The training rows that have a rare level, labelled by their positions."""
    remarks: tuple[str, ...] = field(default=(), kw_only=True)
    groups: tuple[GroupCoding, ...] = field(default=(), kw_only=True)
    imputed: Imputed | None = field(default=None, kw_only=True)

    @property
    def family(self) -> Family:
        """The family, with what it has learnt from the response, such as its categories."""
        return self.coding.family

    @property
    def outcome(self) -> str:
        """What is modelled: the response's name, with the label of success if it has labels."""
        return " = ".join([self.problem.response_name, *map(str, self.coding.levels[1:])])

    def without_groups(self) -> Design:
        """The design itself, for a caller that cannot take group terms."""
        if self.groups:
            raise InputError(
                f"Group terms such as {self.groups[0].spec} are fitted by ri.bma, or read from a "
                "Bambi model by Reference.from_bambi. Use one of those, or remove the term."
            )
        return self

    def with_success(self, label: object) -> Design:
        """The same design, with `label` as the success of a response that has two labels."""
        labels = [str(level) for level in self.coding.levels]
        if str(label) not in labels:
            raise unknown(f"label of {self.problem.response_name!r} called", str(label), labels)
        if str(label) == labels[-1]:
            return self
        coding = replace(self.coding, levels=self.coding.levels[::-1])
        return replace(self, coding=coding, problem=replace(self.problem, y=1 - self.problem.y))

    def label(self, parameter: str) -> str:
        """A parameter's name beside the coefficients: "y_sigma" if a predictor is "sigma"."""
        while parameter in self.problem.column_names:
            parameter = f"{self.problem.response_name}_{parameter}"
        return parameter

    def labels(self, columns: Iterable[int] | None = None) -> list[str]:
        """The names of the coefficients as the engines hold them, for all columns or for some."""
        every = self.problem.column_names
        names = ["Intercept", *(every if columns is None else (every[c] for c in columns))]
        return self.by_category(names)

    def by_category(self, names: list[str]) -> list[str]:
        """The names of some columns' coefficients: one for each linear predictor."""
        if not self.family.eta_shape:
            return names
        return [f"{name}[{category}]" for name in names for category in self.family.categories[1:]]

    @cached_property
    def coefficient_names(self) -> pd.Index:
        """`labels` for all the columns."""
        return pd.Index(self.labels())

    def table(
        self, coefficients: Floats, aux: Floats | None, columns: Collection[int] | None = None
    ) -> pd.DataFrame:
        """Draws of raw coefficients and auxiliary parameters, as users see them."""
        family, count = self.family, len(coefficients)
        values = coefficients.reshape(count, -1)
        values = values / self.units(columns) if self.layout.units else values
        others = family.report(values[:, 0], np.empty((count, 0)) if aux is None else aux)
        names = [*self.labels(columns), *map(self.label, family.reported)]
        first = int(not family.reports_intercept)
        return pd.DataFrame(np.column_stack([values[:, first:], others]), columns=names[first:])

    def in_moderate_units(self) -> Design:
        """The design with each column of extreme size divided by a power of two, which is exact.

        The variance of such a column's coefficient would leave the range of floating point.
        """
        X, units = self.problem.X, np.ones(len(self.problem.column_names))
        if isinstance(X, np.ndarray):
            for k in np.flatnonzero(is_extreme(X[:32], 1e50) | ~X[:32].any(axis=0)):
                if is_extreme(X[:, k], 1e50):
                    units[k] = 2.0 ** np.floor(np.log2(np.abs(X[:, k]).max()))
        if (units == 1).all():
            return self
        named = dict(zip(self.problem.column_names, units.tolist(), strict=True))
        problem = replace(self.problem, X=X / units)
        return replace(self, problem=problem, layout=replace(self.layout, units=named))

    def units(self, columns: Iterable[int] | None = None) -> Floats:
        """What the engines' coefficients are divided by to give the user's, in `labels`' order."""
        every = self.problem.column_names
        names = every if columns is None else (every[c] for c in columns)
        each = np.array([1.0, *(self.layout.units.get(name, 1.0) for name in names)])
        return each.repeat(len(self.labels([])))

    def term_indices(self, names: str | Iterable[str]) -> list[int]:
        """The positions of the named terms that vary, each once. "b:a" finds "a:b"."""
        known = self._positions | dict.fromkeys(self.constants.terms, -1)
        return [j for j in find_terms(names, known) if j >= 0]

    def with_constants(self, table: Table, of: str = "terms") -> Table:
        """A table whose rows are "terms" or "coefficients", with zeros for the constant ones."""
        constants: Constants = self.constants
        if not constants.terms:
            return table
        order, absent = list(constants.term_order), set(constants.terms)
        if of != "terms":
            order = self.by_category(["Intercept", *constants.column_order])
            absent = set(self.by_category(list(constants.values)))
        listed: list[str] = [name for name in order if name in absent or name in table.index]
        return table.reindex([*listed, *table.index.difference(listed, sort=False)], fill_value=0)

    def problems(self, most: int) -> list[Problem]:
        """The problem; or, if values were imputed, that of each of the first completed tables."""
        if not (self.imputed and self.imputed.tables):
            return [self.problem]
        return [self.imputed.problem(self, k) for k in range(min(most, len(self.imputed.tables)))]

    def as_data(self) -> Design:
        """The design with no code of another library in it, so that it can be saved."""
        return self

    def notes(self) -> list[str]:
        """A summary's lines on what was done with the data."""
        factors = self.layout.factors(range(len(self.layout.terms)))
        lines = list(self.remarks)
        if self.dropped:
            lines.append(f"Dropped {self.dropped:,} rows with a missing value or no weight.")
        if self.constants.terms:
            lines.append(f"Constant or aliased, so in no model: {listing(self.constants.terms)}")
        if rare := [factor.part for factor in factors if own_weights(factor).min() < 1]:
            lines.append(
                f"Predictions for levels of under {RARE} rows lean towards the other levels: "
                f"{listing(rare, 4)}"
            )
        return lines

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term.name: j for j, term in enumerate(self.problem.terms)}

    def new_rows(
        self,
        new: Any,
        *,
        terms: Sequence[int] | None = None,
        weights: Any = None,
        offset: Any = None,
        response: bool = False,
        levels: LevelPolicy | None = None,
    ) -> Rows:
        """Code `new`, or the training rows if it is None.

        With `terms`, only their variables are read, and X holds their columns in that order.
        Without `levels`, every level must be known, and `Rows.predicted` takes it as it is.
        """
        chosen = range(len(self.problem.terms)) if terms is None else terms
        if self.imputed and levels is not None:
            code = partial(replace(self, imputed=None).new_rows, terms=terms, levels=levels)
            if new is None and self.imputed.incomplete is not None:
                own = self._training_rows([], weights, offset, False)
                new, weights, offset = self.imputed.incomplete, own.weights, own.offset
            if new is not None:
                new = as_rows(new, needed := self.layout.columns_read(chosen))
                frame = as_frame(new) if is_labelled(new) else self._label(as_frame(new), needed)
                return self.imputed.rows(frame, needed, code, weights=weights, offset=offset)
        if new is None:
            rows, rare = self._training_rows(terms, weights, offset, response), self.rare_rows
            if levels is None or rare is None:
                return rows
            doubt = Doubt.find(self.layout, rare, chosen, levels)
            return replace(rows, doubt=doubt, places=rare.index.to_numpy())
        needed = self.layout.columns_read(chosen)
        new = as_rows(new, needed)
        frame = as_frame(new) if self.layout.products or self.groups else frame_or_outline(new)
        frame = frame if is_labelled(new) else self._label(frame, needed)
        X = None if self.layout.products else compact(new, frame, [(name,) for name in needed])
        given = {"weights": weights, "offset": offset}
        if weights is None and self.sources.get("weights") in frame.columns:
            given["weights"] = self.sources["weights"]
        unwanted = {role for role, source in given.items() if source is not None} | {"weights"}
        for role in self.sources:
            if role not in unwanted and (response or role not in ("response", "event")):
                given[role] = self._source_in(frame, role)
        columns = {}
        for role, source in given.items():
            if isinstance(source, Variable):
                source.require_rowwise()
                columns[role] = source.column(frame)
            elif source is not None:
                columns[role] = as_column(source, role, frame)
        complete_rows(frame, needed if X is None else [], columns.values())
        w, shift = weights_and_offset(columns, len(frame))
        y = self.coding.values(columns, w) if response or self.coding.survival else None
        found = None if levels is None else Doubt.find(self.layout, frame, chosen, levels)
        X = self.layout.matrix(frame, chosen, found.codes if found else None) if X is None else X
        return Rows(X, shift, w, y, frame.index, found, groups=code_groups(self.groups, frame))

    def _training_rows(
        self, terms: Sequence[int] | None, weights: Any, offset: Any, response: bool
    ) -> Rows:
        def column(values: Any, role: str) -> pd.Series:
            return as_column(values, role, pd.DataFrame(index=self.index))

        problem = self.problem
        problem.require_rows("Without new rows, a prediction")
        return Rows(
            problem.X if terms is None else problem.X[:, problem.columns_of(list(terms))],
            problem.offset if offset is None else numbers(column(offset, "offset")),
            problem.weights if weights is None else read_weights(column(weights, "weights")),
            problem.y if response or self.coding.survival else None,
            self.index,
            groups=problem.groups,
        )

    def _label(self, frame: pd.DataFrame, needed: list[str]) -> pd.DataFrame:
        """Name the columns of a bare array: all the predictors, or just those needed."""
        varying = self.layout.columns_read(range(len(self.problem.terms)))
        for names in (every := list(self.constants.read) or varying, varying, needed):
            if frame.shape[1] == len(names):
                return frame.set_axis(names, axis=1)
        raise InputError(
            f"The new rows have {frame.shape[1]} columns, but the fit has {len(every)}: "
            f"{listing(every)}. Pass those in that order, or a frame that names them."
        )

    def _source_in(self, frame: pd.DataFrame, role: str) -> str | Variable:
        source = self.sources[role]
        if source is None and role == "offset":
            raise InputError(
                "The fit has an offset, so new rows need one too. Pass ", Hint("offset"), "."
            )
        if source is None:
            source = self.problem.response_name
            if source in self._positions:
                raise InputError(f"The response and a predictor are both {source!r}. Rename one.")
        names = [source] if isinstance(source, str) else columns_in([source.part])
        if absent := [name for name in names if name not in frame.columns]:
            raise InputError(
                f"The new rows need the {role.split()[0]} column {listing(absent)}. Add it."
            )
        return source


def weights_and_offset(columns: dict[str, pd.Series], n: int) -> tuple[Floats, Floats]:
    return (
        read_weights(columns["weights"]) if "weights" in columns else np.ones(n),
        numbers(columns["offset"]) if "offset" in columns else np.zeros(n),
    )
