"""Whatever holds the user's data, as a pandas frame with unique text labels."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import takewhile
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from refimpl._checks import MAX_CELLS
from refimpl.core.compact import CompactMatrix
from refimpl.errors import InputError, MissingValues
from refimpl.inputs.advice import MIN_ROWS, for_gaps
from refimpl.inputs.columns import plain
from refimpl.inputs.messages import listing, unknown

MAX_ROWS = 100_000_000
MAX_COLUMNS = 200_000
COMPACT_CELLS = 1_000_000
"""A sparse or 8-bit matrix with more cells than this is not copied as floats."""

_UNNAMED = re.compile(r"(Unnamed: 0(\.\d)?|\.\.\.1)?")


def require_size(rows: int, columns: int) -> None:
    """Refuse a design past the stated limits, before anything that large is allocated."""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells (rows times columns)"),
    ):
        if count > limit:
            raise InputError(
                f"The design would have {count:,} {unit}, and the limit is {limit:,}. "
                "Use fewer rows, terms or factor levels."
            )


def is_labelled(data: Any) -> bool:
    """Whether `data` names its columns."""
    return (
        isinstance(data, Mapping)
        or hasattr(type(data), "columns")
        or bool(getattr(getattr(data, "dtype", None), "names", None))
    )


def as_frame(data: Any) -> pd.DataFrame:
    """View `data` as a frame. The columns of a bare array are named x0, x1, ..."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif isinstance(data, pd.Series):
        frame = data.to_frame("x0" if data.name is None else data.name)
    elif not is_labelled(data):
        return _from_array(data)
    elif isinstance(data, Mapping | np.ndarray):
        try:
            frame = pd.DataFrame(data)
        except ValueError as error:
            raise InputError(f"The data are not columns of one length: {error}.") from None
    else:
        frame = from_arrow(data)
        if named := [
            name for name in frame.index.names if name in getattr(data, "column_names", ())
        ]:
            frame = frame.reset_index(named)[[*frame.columns, *named]]
    if frame.columns.inferred_type != "string":
        frame = frame.set_axis([str(label) for label in frame.columns], axis=1)
    require_unique(frame.columns)
    return frame


def require_unique(names: pd.Index) -> None:
    if not names.is_unique:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"More than one column is named {listing(repeated)}. Rename them.")


def as_rows(new: Any, names: Sequence[str]) -> Any:
    """New rows as they are, or one row, given as a dictionary or a Series, as a frame."""
    if isinstance(new, Mapping) and not any(map(np.ndim, new.values())):
        return pd.DataFrame([new])
    if isinstance(new, pd.Series) and names and all(name in new.index for name in names):
        return new.to_frame().T.infer_objects()
    return new


def _from_array(data: Any) -> pd.DataFrame:
    if hasattr(data, "toarray"):
        require_size(data.shape[0], data.shape[-1])
        data = data.toarray()
    try:
        array = np.asanyarray(data)
    except ValueError:
        raise InputError("The rows of X differ in length. Pass a rectangular array.") from None
    if array.ndim != 2:
        found = f"an array of shape {array.shape}" if array.ndim else type(data).__name__
        hint = " For one predictor, use X.reshape(-1, 1)." if array.ndim == 1 else ""
        raise InputError(f"The data must be a frame or a 2-D array, not {found}.{hint}")
    require_size(*array.shape)
    return pd.DataFrame(array, columns=[f"x{j}" for j in range(array.shape[1])], copy=False)


def _is_sparse(data: Any) -> bool:
    return hasattr(type(data), "tocsr")  # not of the object, for a frame would search its columns


def frame_or_outline(data: Any) -> pd.DataFrame:
    """`as_frame`, but of a large sparse matrix only the shape. `compact` gives its values."""
    if _is_sparse(data) and data.ndim == 2 and prod(data.shape) > COMPACT_CELLS:
        return as_frame(np.broadcast_to(np.int8(0), data.shape))
    return as_frame(data)


def compact(data: Any, frame: pd.DataFrame, terms: Sequence[tuple[Any, ...]]) -> Any:
    """A copy of the terms' columns, if they are plain, many, and sparse or in 8 bits; else None."""
    small = prod(frame.shape) <= COMPACT_CELLS
    if small or not all(len(t) == 1 and isinstance(t[0], str) for t in terms):
        return None
    columns = positions(frame, [name for (name,) in terms])
    if _is_sparse(data):
        from scipy.sparse import csr_array

        stored = csr_array(data)[:, columns]
        if stored.dtype.kind == "c" or not np.isfinite(stored.data).all():
            raise InputError(
                "X has missing, infinite or complex values. Fill them in with numbers."
            )
        stored.sum_duplicates()
        if stored.data.nbytes + stored.indices.nbytes > prod(stored.shape):
            with np.errstate(invalid="ignore"):
                if (stored.data.astype(np.int8) == stored.data).all():  # smaller and quicker
                    return CompactMatrix(stored.astype(np.int8).toarray())
        return CompactMatrix(stored)
    if set(map(str, set(frame.dtypes.iloc[columns]))) in ({"int8"}, {"uint8"}, {"bool"}):
        return CompactMatrix(frame.take(columns, axis=1).to_numpy())
    return None


def from_arrow(data: Any) -> pd.DataFrame:
    """A polars or Arrow table. Long columns are viewed and not copied."""
    if not hasattr(data, "to_pandas"):
        raise InputError(
            f"A {type(data).__name__} cannot be read as a table in memory. "
            "Collect it, or convert it to a pandas frame."
        )
    frame: pd.DataFrame = data.to_pandas(split_blocks=len(data) > 10_000)
    # Unless it is ordered, or pandas or R wrote it, a dictionary has its labels as they appeared.
    notes = getattr(getattr(data, "schema", None), "metadata", None) or {}
    written = json.loads(notes.get(b"pandas", "{}")).get("columns", ())
    declared = {column["name"] for column in written if column["pandas_type"] == "categorical"}
    for name, dtype in frame.dtypes.items():
        if name in declared:  # Parquet gives back a categorical of numbers as plain numbers
            frame[name] = frame[name].astype("category")
        elif isinstance(dtype, pd.CategoricalDtype) and not (dtype.ordered or b"r" in notes):
            order = dtype.categories.sort_values().tolist()
            if len(order) == 2 and isinstance(order[0], str):  # as a response, "no" before "Yes"
                order.sort(key=str.casefold)
            frame[name] = frame[name].cat.reorder_categories(order)
    return frame


def row_labels(names: list[str]) -> set[str]:
    """The columns that hold the unnamed row labels which R and pandas write to files."""
    stored = (name for name in names if name.startswith("__index_level_"))
    return {*takewhile(_UNNAMED.fullmatch, names[:3]), *stored}


def positions(frame: pd.DataFrame, names: Sequence[str]) -> list[int]:
    """Where each named column is."""
    where = {name: j for j, name in enumerate(frame.columns.tolist())}
    try:
        return [where[name] for name in names]
    except KeyError as error:
        raise unknown("column", error.args[0], where) from None


def as_column(values: Any, role: str, frame: pd.DataFrame) -> pd.Series:
    """One value for each row of `frame`, from a column's name or from an array."""
    if isinstance(values, str):
        if values not in frame.columns:
            raise unknown(f"{role} column", values, frame.columns)
        return plain(frame[values])
    if hasattr(values, "to_pandas") and not hasattr(values, "dims"):  # from polars or Arrow
        import pyarrow as pa

        table = values.to_frame() if hasattr(values, "to_frame") else values
        table = from_arrow(table if is_labelled(table) else pa.table({role: table}))
        values = table.iloc[:, 0].array if table.shape[1] == 1 else table
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if not isinstance(values, pd.Series | pd.Categorical):
        values = np.asanyarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
    if values.shape != (len(frame),):
        raise InputError(
            f"The {role} must have one value for each of the {len(frame):,} rows, "
            f"but its shape is {values.shape}."
        )
    if not isinstance(values, pd.Series):
        return pd.Series(values, index=frame.index, name=role, copy=False)
    if not values.index.equals(frame.index) and values.index.isin(frame.index).all():
        raise InputError(
            f"The {role} has the row labels of the data in another order. Align it with "
            ".loc[data.index], or pair the rows by position with .to_numpy()."
        )
    name = role if values.name is None else str(values.name)
    return plain(values.set_axis(frame.index).rename(name))


def complete_rows(
    frame: pd.DataFrame, names: Sequence[str], others: Iterable[pd.Series], missing: str = "new"
) -> np.ndarray:
    """Mark the rows with no missing value in the predictors `names`, nor in `others`.

    Any other row is an error, unless `missing` is "drop" and enough are left. "new" is for rows
    that are to be predicted.
    """
    absent, places = (frame if names else frame[[]]).isna().to_numpy(bool), positions(frame, names)
    gaps = {str(column.name): np.asarray(column.array.isna()) for column in others}
    usable = ~reduce(np.logical_or, gaps.values(), np.zeros(len(frame), dtype=bool))
    complete = usable & ~absent[:, places].any(axis=1) if absent.any() else usable
    if complete.all() or (missing == "drop" and complete.sum() >= MIN_ROWS):
        return complete
    absent = absent[:, places]
    gaps = dict(zip(names, absent.T, strict=True)) | gaps
    fix = ["Fill in or remove those rows."] if missing == "new" else for_gaps(absent, names, usable)
    imputable = absent[usable].any() and not absent[usable].all(axis=0).any()
    raise (MissingValues if imputable else InputError)(
        f"Values are missing in {listing(name for name in gaps if gaps[name].any())}: "
        f"{np.count_nonzero(~complete):,} of {len(frame):,} rows, the first being row "
        f"{frame.index[int(complete.argmin())]}. ",
        *fix,
    )
