"""CSV, TSV, Excel and Parquet files as frames. The header is the row that names the target."""

from __future__ import annotations

import codecs
import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from refimpl.errors import InputError
from refimpl.inputs.cells import MISSING, Column, typed, without_missing
from refimpl.inputs.messages import listing, unknown
from refimpl.inputs.tables import require_size

MAX_FILE_BYTES = 16 * 10**9
HEADER_ROWS = 50
"""How far down the header may be."""

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t| "


@dataclass(frozen=True)
class _Cells:
    """The text under a header."""

    header: list[str]
    columns: list[Column]
    rows: np.ndarray
    """Where each row is in the file, from 1."""
    usual_decimal: str | None = "."


def read_table(
    path: str | Path,
    targets: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    na: Sequence[str] = MISSING,
) -> pd.DataFrame:
    """Read a file whose header names one of `targets`. Rows are labelled by their place in it."""
    path = Path(path)
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**9} GB. Cut it.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not content or content.isspace():
        raise InputError(f"{path} is empty.")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{path} is not a workbook, so it has no sheets. Leave out sheet=.")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(content)
    if suffix in _WORKBOOKS:
        return _frame(_read_workbook(content, targets, sheet), decimal, na)
    return _frame(_read_text(content, targets, encoding), decimal, na)


def _frame(cells: _Cells, decimal: str | None, na: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, Column] = {}
    for name, column in zip(cells.header, cells.columns, strict=True):
        if name in columns:
            raise InputError(f"More than one column is named {name!r}. Rename them.")
        if name or without_missing(column, na).null_count < len(column):
            columns[name or f"Unnamed: {len(columns)}"] = column
    frame = pa.table(typed(columns, na, decimal, cells.usual_decimal)).to_pandas()
    return frame.set_axis(cells.rows).dropna(how="all")


def _header_row(rows: Sequence[Sequence[str]], targets: Collection[str]) -> int | None:
    """The first row that names a target and is not a title much narrower than another that does."""
    widths = {
        k: sum(map(bool, row)) for k, row in enumerate(rows) if any(t in row for t in targets)
    }
    enough = max(max(widths.values(), default=0) - 1, 2)
    return next((k for k, width in widths.items() if width >= enough), None)


def _no_header(rows: Sequence[Sequence[str]], targets: Sequence[str]) -> InputError:
    if any(targets[0] in row for row in rows):
        return InputError(f"The file has no column but {targets[0]!r}. Add the predictors.")
    widest = max((sum(map(bool, row)) for row in rows), default=0)
    likely = next((row for row in rows if sum(map(bool, row)) >= max(widest - 1, 2)), [])
    return unknown("column", targets[0], filter(None, likely))


def _read_text(content: bytes, targets: Sequence[str], encoding: str) -> _Cells:
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try encoding='cp1252'.") from None
    except UnicodeError:
        raise InputError(
            f"The file is not {encoding} text. Name its encoding, such as encoding='cp1252' or "
            "encoding='utf-16', or give a workbook or a Parquet file its own suffix."
        ) from None
    data = content.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8" else text.encode()
    del text
    lines = list(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), HEADER_ROWS))
    seen: list[list[str]] = []
    for separator in _SEPARATORS:
        rows, ends = _split(lines, separator)
        k = _header_row(rows, targets)
        if k is not None:
            body = memoryview(data)[len("".join(lines[: ends[k]]).encode()) :]
            first = next((row for row in rows[k + 1 :] if any(row)), None)
            if first is None:
                raise InputError("The file has a header but no rows under it.")
            return _read_body(body, _fitted(rows[k], first, separator), separator, ends[k])
        seen += rows if separator != " " else []
    raise _no_header(seen, targets)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in some lines, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        found = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    except csv.Error:  # with the wrong separator, a wide line is one cell over csv's size limit
        found = []
    return [row for row, _ in found], [end for _, end in found]


def _fitted(header: list[str], first: list[str], separator: str) -> list[str]:
    """The header, as wide as the first row where only empty names make the difference."""
    if not any(header[len(first) :]) and not any(first[len(header) :]):
        return (header + [""] * len(first))[: len(first)]
    if len(first) == len(header) + 1 and separator != ",":
        return ["", *header]  # R's write.table gives its row names no cell in the header
    return header


def _read_body(body: memoryview, header: list[str], separator: str, above: int) -> _Cells:
    require_size(0, len(header))
    names = [str(j) for j in range(len(header))]
    blank: list[int] = []
    ragged: list[Any] = []

    def irregular(row: Any) -> str:
        if row.text.strip().strip(separator):
            ragged.append(row)
            return "error"
        blank.append(row.number - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"The file cannot be split into cells: {error}") from None
        row = ragged[0]
        raise InputError(
            f"Row {above + row.number} has {row.actual_columns} cells but the header has "
            f"{len(header)}: {listing([row.text])}. Correct or remove that row."
        ) from None
    rows = above + 1 + np.delete(np.arange(len(table) + len(blank)), blank)
    # Semicolons are the habit of places that write 1.234 for a thousand and more.
    return _Cells(header, table.columns, rows, None if separator == ";" else ".")


def _read_workbook(content: bytes, targets: Sequence[str], sheet: str | None) -> _Cells:
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(io.BytesIO(content), engine="calamine") as book:
            names = [str(name) for name in book.sheet_names]
            if sheet is not None and sheet not in names:
                raise unknown("sheet", sheet, names)
            sheets = {
                name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
                .to_numpy()
                .tolist()
                for name in (names if sheet is None else [sheet])
            }
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}.") from None
    tops = {
        name: [[str(cell).strip() for cell in row] for row in rows[:HEADER_ROWS]]
        for name, rows in sheets.items()
    }
    found = {n: k for n, top in tops.items() if (k := _header_row(top, targets)) is not None}
    if not found:
        raise _no_header([row for top in tops.values() for row in top], targets)
    if len(found) > 1:
        raise InputError(f"The sheets {listing(found)} all name the target. Choose with sheet=.")
    ((name, k),) = found.items()
    body = sheets[name][k + 1 :]
    if not body:
        raise InputError("The sheet has a header but no rows under it.")
    columns = [pa.array(list(map(_text, cells))) for cells in zip(*body, strict=True)]
    return _Cells(tops[name][k], columns, k + 2 + np.arange(len(body)))


def _text(cell: object) -> str:
    """A workbook's cell as text. The number 1.234 becomes 1.2340, which is never a thousand."""
    text = str(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _read_parquet(content: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        frame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet: {error}") from None
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
