"""What a column or an expression holds, and the design columns that stand for it."""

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
from refimpl.inputs.messages import listing, unknown
from refimpl.inputs.tables import require_size

MAX_TEXT_LEVELS = 50

_NUMBER = re.compile(
    r"[\s(<>=~$€£¥'+−-]*(\d[\d.,'’\s]*|[.,]\d+|inf)([eE][+-]?\d+)?[\s%$€£¥)*-]*", re.IGNORECASE
)
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d"
    r"|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([T\s:].*)?",
    re.IGNORECASE,
)
_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_TEMPORAL_OBJECTS = ("date", "datetime", "datetime64", "time", "timedelta", "timedelta64", "period")


def holds_numbers(column: pd.Series) -> bool:
    """Whether the values are real numbers or booleans, whatever type stores them."""
    if column.dtype.kind in "fiub":
        return True
    return not isinstance(column.dtype, pd.CategoricalDtype) and (
        pd.api.types.infer_dtype(column.to_numpy(dtype=object)) in _NUMERIC_OBJECTS
    )


def numbers(column: pd.Series) -> Floats:
    """A finite copy of a column that must be numeric."""
    if not holds_numbers(column):
        _refuse_disguised(column, _distinct(column), can_be_factor=False)
        raise InputError(
            f"Column {column.name!r} must hold numbers, but it holds the labels "
            f"{listing(_distinct(column), 3)}. Recode it, or choose another column."
        )
    values = column.to_numpy(dtype=np.float64, copy=True)
    require_finite(values, str(column.name), column.index)
    return values


def require_finite(values: Floats, name: str, index: pd.Index) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        row = int(finite.argmin())
        what = "undefined (NaN)" if np.isnan(values[row]) else "infinite"
        raise InputError(
            f"{name!r} is {what} in row {index[row]}, and not finite in "
            f"{np.count_nonzero(~finite):,} of {len(values):,} rows. Correct or remove those rows."
        )


def _distinct(column: pd.Series) -> list[Any]:
    try:
        return column.unique().tolist()
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {column.name!r} holds lists or other containers. Give each cell one value."
        ) from None


def _refuse_disguised(column: pd.Series, values: list[Any], *, can_be_factor: bool) -> None:
    """Refuse dates, complex numbers, and numbers stored as text."""
    name = column.name
    sample = [str(value) for value in values[:1000]]
    otherwise = f" If they are categories, write C({_quoted(name)})." if can_be_factor else ""
    kind = pd.api.types.infer_dtype(values)
    if kind == "complex":
        raise InputError(f"Column {name!r} holds complex numbers. Pass real ones.")
    if kind in _TEMPORAL_OBJECTS or 2 * sum(bool(_DATE.fullmatch(v)) for v in sample) > len(sample):
        raise InputError(
            f"Column {name!r} holds dates or times, such as {sample[0]!r}. Leave it out, or "
            f"turn it into a number such as days since the start.{otherwise}"
        )
    numeric = [value for value in sample if _NUMBER.fullmatch(value)]
    if 2 * len(numeric) > len(sample):
        odd = [v for v, x in zip(sample, pd.to_numeric(sample, "coerce"), strict=True) if x != x]
        if not odd:
            problem = "stored as text. Convert them with pandas.to_numeric."
        elif all("," in value for value in odd):
            problem = (
                f"written with commas, such as {odd[0]!r}. Read the file with "
                "decimal=',' or thousands=','."
            )
        else:
            problem = f"and also {listing(odd, 3)}. Correct those cells, or mark them as missing."
        raise InputError(f"Column {name!r} holds numbers {problem}{otherwise}")


def _quoted(name: object) -> str:
    return str(name) if str(name).isidentifier() else f"`{name}`"


def levels_of(column: pd.Series) -> tuple[Any, ...]:
    """The levels that occur: in a categorical's own order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(column.cat.remove_unused_categories().cat.categories)
    return tuple(sorted(_distinct(column), key=str))


def codes_of(column: pd.Series, levels: tuple[Any, ...]) -> np.ndarray:
    """Each row's position among `levels`."""
    codes, seen = pd.factorize(column)
    where = {level: k for k, level in enumerate(levels)}
    if unseen := [level for level in seen if level not in where]:
        raise InputError(
            f"Column {column.name!r} has the level {listing(unseen)}, unseen in the fit, whose "
            f"levels are {listing(levels)}. Recode or remove those rows."
        )
    return np.array([where[level] for level in seen], dtype=np.intp)[codes]


@dataclass(frozen=True)
class Number:
    """A numeric column."""

    name: str

    def labels(self, full: bool) -> list[str]:
        return [self.name]

    def values(self, frame: pd.DataFrame, full: bool) -> Floats:
        return numbers(frame[self.name])[:, None]


@dataclass(frozen=True)
class Factor:
    """A column of labels: one indicator for each level, less the first unless `full`."""

    name: str
    levels: tuple[Any, ...]

    def labels(self, full: bool) -> list[str]:
        if full:
            return [f"{self.name}[{level}]" for level in self.levels]
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]

    def values(self, frame: pd.DataFrame, full: bool) -> Floats:
        codes = codes_of(frame[self.name], self.levels)
        return (np.arange(0 if full else 1, len(self.levels))[:, None] == codes).T.astype(float)


def read_variable(column: pd.Series) -> Number | Factor:
    """Decide between numbers and labels, and refuse a column that is neither."""
    name = str(column.name)
    if holds_numbers(column):
        return Number(name)
    levels = levels_of(column)
    if isinstance(column.dtype, pd.CategoricalDtype):
        too_many = len(levels) > max(len(column) / 2, MAX_TEXT_LEVELS) or len(levels) == len(column)
    else:
        _refuse_disguised(column, list(levels), can_be_factor=True)
        too_many = len(levels) > min(max(len(column) / 2, 3), MAX_TEXT_LEVELS)
    if too_many:
        raise InputError(
            f"Column {name!r} has {len(levels):,} different labels in {len(column):,} rows, so it "
            f"looks like an identifier. Leave it out ('. - {_quoted(name)}'), or write "
            f"C({_quoted(name)}) to give each label a coefficient."
        )
    return Factor(name, levels)


@dataclass(frozen=True)
class Expression:
    """Code that formulaic evaluates. It remembers the training knots, centres and levels."""

    code: Code
    specs: tuple[Any, Any]
    """Formulaic's model specifications: beside an intercept, and in full."""

    @classmethod
    def learn(cls, code: Code, frame: pd.DataFrame) -> Expression:
        from formulaic import ModelSpec

        if code.source.startswith("C(") and len(code.columns) == 1:
            require_size(len(frame), frame[next(iter(code.columns.values()))].nunique())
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
