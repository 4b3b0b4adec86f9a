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
    specs: tuple[Any, Any]
    """Formulaic's model specifications: beside an intercept, and in full."""

    @classmethod
    def learn(cls, code: Code, frame: pd.DataFrame) -> Expression:
        from formulaic import ModelSpec

        if code.source.startswith("C("):
            require_size(len(frame), max(frame[name].nunique() for name in code.columns.values()))
        reduced, full = (
            _evaluate(code, ModelSpec.from_spec(f"{intercept} + {{{code.source}}}"), frame)
            for intercept in (1, 0)
        )
        return cls(code, (reduced.model_spec, full.model_spec))

    def labels(self, full: bool) -> list[str]:
        names = self.specs[full].column_names[0 if full else 1 :]
        return [name.replace(self.code.source, self.code.label) for name in names]

    def values(self, frame: pd.DataFrame, full: bool) -> Floats:
        matrix = _evaluate(self.code, self.specs[full], frame)
        return np.asarray(matrix, dtype=np.float64)[:, 0 if full else 1 :]

    def column(self, frame: pd.DataFrame) -> pd.Series:
        """The value of an expression that serves as a response or an offset."""
        if len(self.labels(True)) != 1:
            raise InputError(f"{self.code.label!r} must give one number for each row.")
        return pd.Series(self.values(frame, True)[:, 0], frame.index, name=self.code.label)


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
