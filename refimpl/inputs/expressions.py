"""Running the Python code in a formula."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from refimpl.errors import InputError
from refimpl.inputs.columns import holds_numbers
from refimpl.inputs.formula import Code, Part
from refimpl.inputs.messages import unknown

_FUNCTIONS: dict[str, Any] = {
    "np": np,
    "I": lambda values: values,
    "factor": lambda values: pd.Series(values).astype("category"),
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log10", "log1p", "log2", "sqrt")},
}
_CATEGORIES = ("C(", "factor(")


def needs_formulaic(code: Code) -> bool:
    """Whether the code calls anything else, such as a spline that must remember its knots."""
    tree = ast.parse(code.source, mode="eval").body
    match tree:
        case ast.Call(ast.Name("C"), [inner], []):
            tree = inner
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return bool(names - code.columns.keys() - _FUNCTIONS.keys())


def evaluate(code: Code, frame: pd.DataFrame) -> Any:
    """The value of code that does not need formulaic."""
    with _reported(code, frame):
        return eval(code.source, {"C": _FUNCTIONS["factor"], **_FUNCTIONS, **_inputs(code, frame)})


def column_of(part: Part, frame: pd.DataFrame) -> pd.Series:
    """A column of the frame, or one that is computed from it."""
    if isinstance(part, str):
        return frame[part]
    values = evaluate(part, frame)
    with _reported(part, frame):
        return pd.Series(getattr(values, "array", values), frame.index, name=part.label, copy=False)


def model_matrix(code: Code, spec: Any, frame: pd.DataFrame) -> Any:
    """Formulaic's matrix for a specification that is made of `code`."""
    from formulaic.errors import DataMismatchWarning

    data = pd.DataFrame(_inputs(code, frame), index=pd.RangeIndex(len(frame)))
    with _reported(code, frame), warnings.catch_warnings():
        # Left alone, formulaic would code an unseen level as the baseline.
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            return spec.get_model_matrix(
                data, context=_FUNCTIONS, output="numpy", na_action="ignore"
            )
        except DataMismatchWarning as warning:
            levels = re.search(r"\{.*\}", str(warning))
            raise InputError(
                f"{code.label!r} has a level unseen in the fit: "
                f"{levels[0] if levels else warning}. Recode or remove those rows."
            ) from None


@contextmanager
def _reported(code: Code, frame: pd.DataFrame) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the user's code can raise anything
        cause = error.__cause__ or error
        if isinstance(cause, NameError) and cause.name:
            raise unknown("column or function", cause.name, frame.columns) from None
        raise InputError(f"{code.label!r} cannot be computed: {cause}") from error


def _inputs(code: Code, frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Copies of the code's columns. Integers become floats, whose powers do not wrap around."""

    def plain(column: pd.Series) -> Any:
        if isinstance(column.dtype, pd.CategoricalDtype):
            return column.cat.remove_unused_categories().array
        if not holds_numbers(column):
            typed = column.dtype == "str" or column.dtype.kind in "Mm"
            return column.array if typed else column.to_numpy(dtype=object)
        if column.dtype.kind == "b" or code.source.startswith(_CATEGORIES):
            return np.array(column.tolist()) if column.dtype.kind == "O" else column.to_numpy()
        return column.to_numpy(dtype=np.float64)

    return {alias: pd.Series(plain(frame[name]), copy=True) for alias, name in code.columns.items()}
