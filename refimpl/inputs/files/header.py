"""The header, which is the row that names the target, and the table under it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa

from refimpl.errors import InputError
from refimpl.inputs.files.cells import Column
from refimpl.inputs.messages import unknown
from refimpl.inputs.tables import require_unique

HEADER_ROWS = 50
"""How far down the header may be."""


def header_row(rows: Sequence[Sequence[str]], targets: Collection[str]) -> int | None:
    """The first row that names a target and is not a title much narrower than another that does."""
    widths = {
        k: sum(map(bool, row)) for k, row in enumerate(rows) if any(t in row for t in targets)
    }
    enough = max(max(widths.values(), default=0) - 1, 2)
    return next((k for k, width in widths.items() if width >= enough), None)


def no_header(rows: Sequence[Sequence[str]], targets: Sequence[str]) -> InputError:
    if any(targets[0] in row for row in rows):
        return InputError(f"The file has no column but {targets[0]!r}. Add the predictors.")
    widest = max((sum(map(bool, row)) for row in rows), default=0)
    likely = next((row for row in rows if sum(map(bool, row)) >= max(widest - 1, 2)), [])
    return unknown("column", targets[0], filter(None, likely))


def column_names(header: list[str]) -> list[str]:
    """The names, with those that pandas would give the unnamed columns."""
    taken = set(header)

    def unnamed(j: int) -> str:
        return next(n for k in count() if (n := f"Unnamed: {j}" + f".{k}" * bool(k)) not in taken)

    names = pd.Index([name or unnamed(j) for j, name in enumerate(header)])
    require_unique(names)
    return names.tolist()


def to_frame(header: list[str], columns: Collection[Column], rows: np.ndarray) -> pd.DataFrame:
    """The table without its empty rows and its empty unnamed columns."""
    kept = [pair for pair in zip(header, columns, strict=True) if pair[0] or not is_empty(pair[1])]
    table = pa.table([column for _, column in kept], column_names([name for name, _ in kept]))
    frame: pd.DataFrame = table.to_pandas().set_axis(rows)
    return frame.dropna(how="all") if all(column.null_count for _, column in kept) else frame


def is_empty(column: Column) -> bool:
    return bool(column.null_count == len(column))
