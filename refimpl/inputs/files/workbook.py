"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from refimpl.errors import Hint, InputError
from refimpl.inputs.files.cells import typed
from refimpl.inputs.files.header import (
    HEADER_ROWS,
    column_names,
    header_row,
    is_empty,
    no_header,
    to_frame,
)
from refimpl.inputs.messages import listing, unknown


def read_workbook(
    content: bytes,
    targets: Sequence[str],
    sheet: str | None,
    decimal: str | None,
    na: Sequence[str],
) -> pd.DataFrame:
    sheets = _sheets(content, sheet)
    tops = {
        name: [[_text(cell).strip() for cell in row] for row in rows[:HEADER_ROWS]]
        for name, rows in sheets.items()
    }
    found = {n: k for n, top in tops.items() if (k := header_row(top, targets)) is not None}
    alone = {n: k for n, top in tops.items() for k, row in enumerate(top) if {*row} & {*targets}}
    if not (found := found or alone):  # a sheet of one column is the last resort
        raise no_header([row for top in tops.values() for row in top], targets)
    if len(found) > 1:
        raise InputError(
            f"The sheets {listing(found)} all name the target. Choose one, as in ",
            Hint("sheet", next(iter(found))),
            ".",
        )
    ((name, k),) = found.items()
    header, body = tops[name][k], sheets[name][k + 1 :]
    if not body:
        raise InputError("The sheet has a header but no rows under it.")
    # Cells that are stored as numbers say nothing about the decimal mark of those stored as text.
    columns, texts = {}, {}
    for name, cells in zip(column_names(header), zip(*body, strict=True), strict=True):
        numbers = [cell if type(cell) in (int, float) else None for cell in cells]
        columns[name] = pa.array(np.array(numbers, dtype=float), from_pandas=True)
        if columns[name].null_count:
            texts[name] = pa.array(list(map(str, cells)), mask=columns[name].is_valid())
    for name, column in typed(texts, na, decimal, ".").items():
        if not is_empty(columns[name]) and column.type != pa.float64():
            column, columns[name] = column.cast(pa.string()), columns[name].cast(pa.string())
        columns[name] = column if is_empty(columns[name]) else pc.coalesce(column, columns[name])
    return to_frame(header, columns.values(), k + 2 + np.arange(len(body)))


def _sheets(content: bytes, chosen: str | None) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if chosen is not None and chosen not in book.sheet_names:
            raise unknown("sheet", chosen, book.sheet_names)
        return {
            name: _sheet(book, name).to_python(skip_empty_area=False)
            for name in (book.sheet_names if chosen is None else [chosen])
        }
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}.") from None


def _sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=False)
    except TypeError:  # an older python-calamine, which has no such option
        return book.get_sheet_by_name(name)


def _text(cell: object) -> str:
    """A cell of a header. A workbook stores the name 900 as 900.0."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
