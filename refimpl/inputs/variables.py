"""Each part of a term, with what it must remember to give the same design columns on new rows.

`values` has a row for each design column. With `full`, a factor keeps its baseline level.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Array
from refimpl.errors import InputError
from refimpl.inputs.columns import codes_of, factor_levels, holds_numbers, levels_of, numbers
from refimpl.inputs.expressions import column_of, evaluate, model_matrix, needs_formulaic
from refimpl.inputs.formula import Code, Part
from refimpl.inputs.tables import require_size


@dataclass(frozen=True, eq=False)
class Variable:
    """One number for each row."""

    part: Part
    rowwise: bool = field(default=True, kw_only=True)
    """False for code like ``x - x.mean()``, which would mean something else on new rows."""

    @property
    def is_factor(self) -> bool:
        return False

    def labels(self, full: bool) -> list[str]:
        return [str(self.part)]

    def values(self, frame: pd.DataFrame, full: bool) -> Array:
        return numbers(column_of(self.part, frame))[None]

    def column(self, frame: pd.DataFrame) -> pd.Series:
        """The values of a response or an offset."""
        if len(self.labels(True)) != 1:
            raise InputError(f"{str(self.part)!r} must give one number for each row.")
        return pd.Series(self.values(frame, True)[0], frame.index, float, str(self.part))

    def require_rowwise(self) -> None:
        if not self.rowwise:
            raise InputError(
                f"{str(self.part)!r} depends on the other rows, so it cannot be computed for new "
                "ones. Use center() or scale(), which remember the fit, or make it a column."
            )


@dataclass(frozen=True, eq=False)
class Factor(Variable):
    """Labels, with an indicator for each level."""

    levels: tuple[Any, ...]

    @property
    def is_factor(self) -> bool:
        return True

    def labels(self, full: bool) -> list[str]:
        if full:
            return [f"{self.part}[{level}]" for level in self.levels]
        return [f"{self.part}[T.{level}]" for level in self.levels[1:]]

    def values(self, frame: pd.DataFrame, full: bool) -> Array:
        codes = codes_of(column_of(self.part, frame), self.levels)
        return np.arange(0 if full else 1, len(self.levels))[:, None] == codes


@dataclass(frozen=True, eq=False)
class Transform(Variable):
    """Code that formulaic evaluates, with the training knots, centres or contrasts."""

    part: Code
    spec: Any
    """Formulaic's model specification for the code alone."""
    reduced: Any
    """For a factor, the specification beside an intercept, which takes the baseline; or None."""

    @classmethod
    def learn(cls, code: Code, frame: pd.DataFrame) -> Transform:
        from formulaic import ModelSpec

        def spec(intercept: int) -> Any:
            blank = ModelSpec.from_spec(f"{intercept} + {{{code.source}}}")
            return model_matrix(code, blank, frame).model_spec

        if code.source.startswith("C(") and code.columns:
            require_size(len(frame), max(frame[name].nunique() for name in code.columns.values()))
        alone = spec(0)
        is_factor = any(kind.value == "categorical" for kind, _ in alone.encoder_state.values())
        return cls(code, alone, spec(1) if is_factor else None)

    @property
    def is_factor(self) -> bool:
        return self.reduced is not None

    def labels(self, full: bool) -> list[str]:
        spec, own = self._choose(full)
        return [name.replace(self.part.source, self.part.label) for name in spec.column_names[own]]

    def values(self, frame: pd.DataFrame, full: bool) -> Array:
        spec, own = self._choose(full)
        return np.asarray(model_matrix(self.part, spec, frame), dtype=np.float64).T[own]

    def _choose(self, full: bool) -> tuple[Any, slice]:
        alone = full or self.reduced is None
        return (self.spec, slice(None)) if alone else (self.reduced, slice(1, None))


def learn_variable(part: Part, frame: pd.DataFrame) -> Variable:
    """Decide what a column or an expression is, from the training rows."""
    variable: Variable
    if isinstance(part, Code) and (needs_formulaic(part) or np.ndim(evaluate(part, frame)) > 1):
        variable = Transform.learn(part, frame)
    elif holds_numbers(column := column_of(part, frame)):
        variable = Variable(part)
    else:
        declared = isinstance(part, Code) and isinstance(column.dtype, pd.CategoricalDtype)
        variable = Factor(part, levels_of(column) if declared else factor_levels(column))
        require_size(len(frame), len(variable.levels) - 1)
    if isinstance(part, Code) and re.search(r"\.[a-z]|\[|\b(lag|len|max|min|sum)\(", part.source):
        return replace(variable, rowwise=_is_rowwise(variable, frame))
    return variable


def _is_rowwise(variable: Variable, frame: pd.DataFrame) -> bool:
    """Whether the outer and extreme rows, each alone, keep the values they had among the rest."""
    among = variable.values(frame, True)
    rows = [0, -1, among[0].argmin(), among[0].argmax()]
    try:
        alone = np.hstack([variable.values(frame.iloc[[i]], True) for i in rows])
    except InputError:
        return False
    return np.allclose(alone, among[:, rows], rtol=1e-9, atol=1e-12 * np.abs(among).max())
