"""The Python code in a formula, evaluated by formulaic."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.inputs.formula import Code
from refimpl.inputs.messages import unknown
from refimpl.inputs.tables import require_size
from refimpl.inputs.variables import holds_numbers


@dataclass(frozen=True)
class Expression:
    """Code that formulaic evaluates. It remembers the training knots, centres and levels."""

    code: Code
    spec: Any
    """Formulaic's model specification for the expression alone."""
    reduced: Any = None
    """For a factor, the specification beside an intercept, which takes the baseline."""
    rowwise: bool = True
    """False for code like ``x - x.mean()``, which would mean something else on new rows."""

    @classmethod
    def learn(cls, code: Code, frame: pd.DataFrame) -> Expression:
        from formulaic import ModelSpec

        if code.source.startswith("C(") and code.columns:
            require_size(len(frame), max(frame[name].nunique() for name in code.columns.values()))

        def alone(intercept: int) -> Any:
            return _evaluate(code, ModelSpec.from_spec(f"{intercept} + {{{code.source}}}"), frame)

        matrix = alone(0)
        spec = matrix.model_spec
        is_factor = any(kind.value == "categorical" for kind, _ in spec.encoder_state.values())
        reduced = alone(1).model_spec if is_factor else None
        return cls(code, spec, reduced, _is_rowwise(code, matrix, frame))

    def require_rowwise(self) -> None:
        if not self.rowwise:
            raise InputError(
                f"{self.code.label!r} depends on the other rows, so it cannot be computed for new "
                "ones. Use center() or scale(), which remember the fit, or make it a column."
            )

    def _choose(self, full: bool) -> tuple[Any, slice]:
        alone = full or self.reduced is None
        return (self.spec, slice(None)) if alone else (self.reduced, slice(1, None))

    def labels(self, full: bool) -> list[str]:
        spec, own = self._choose(full)
        return [name.replace(self.code.source, self.code.label) for name in spec.column_names[own]]

    def values(self, frame: pd.DataFrame, full: bool) -> Floats:
        spec, own = self._choose(full)
        return np.asarray(_evaluate(self.code, spec, frame), dtype=np.float64)[:, own]

    def column(self, frame: pd.DataFrame) -> pd.Series:
        """The value of an expression that serves as a response or an offset."""
        if len(self.labels(True)) != 1:
            raise InputError(f"{self.code.label!r} must give one number for each row.")
        return pd.Series(self.values(frame, True)[:, 0], frame.index, name=self.code.label)


def _is_rowwise(code: Code, matrix: Any, frame: pd.DataFrame) -> bool:
    """Whether the first and last rows, each alone, get the values they had among the others."""
    if not re.search(r"\.[a-z]|\[|\b(lag|len|max|min|sum)\(", code.source):
        return True
    try:
        alone = [_evaluate(code, matrix.model_spec, frame.iloc[[i]]) for i in (0, -1)]
    except InputError:
        return False
    among = np.asarray(matrix, dtype=np.float64)[[0, -1]]
    return np.allclose(np.vstack(alone), among, rtol=1e-9, atol=1e-12 * np.abs(among).max())


def _evaluate(code: Code, spec: Any, frame: pd.DataFrame) -> Any:
    from formulaic.errors import DataMismatchWarning

    data = pd.DataFrame(
        {alias: _plain(frame[name], code) for alias, name in code.columns.items()},
        index=pd.RangeIndex(len(frame)),
    )
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # Left alone, formulaic would code an unseen level as the baseline.
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return spec.get_model_matrix(data, context={}, output="numpy", na_action="ignore")
        except DataMismatchWarning as warning:
            levels = re.search(r"\{.*\}", str(warning))
            raise InputError(
                f"{code.label!r} has a level unseen in the fit: "
                f"{levels[0] if levels else warning}. Recode or remove those rows."
            ) from None
        except Exception as error:  # the user's code can raise anything
            cause = error.__cause__ or error
            if isinstance(cause, NameError) and cause.name:
                raise unknown("column or function", cause.name, frame.columns) from None
            raise InputError(f"{code.label!r} cannot be computed: {cause}") from error


def _plain(column: pd.Series, code: Code) -> Any:
    """The column in NumPy's types. Integers become floats, whose powers do not wrap around."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().array
    if not holds_numbers(column):
        return column.to_numpy(dtype=object)
    if column.dtype.kind == "b" or code.source.startswith("C("):
        return np.array(column.tolist())
    return column.to_numpy(dtype=np.float64)
