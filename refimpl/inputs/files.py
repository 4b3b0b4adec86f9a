"""CSV, TSV, Excel and Parquet files as frames. The header is the row that names the target."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from refimpl.errors import InputError
from refimpl.inputs.cells import Column, typed
from refimpl.inputs.messages import listing, unknown
from refimpl.inputs.tables import as_frame, require_size

MAX_FILE_BYTES = 16 * 10**9
HEADER_ROWS = 50
"""How far down the header may be."""
MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ",;\t| "
_PADDING = re.compile(r'("[^"]*")|^ +| +(?=[ \r\n]|$)', re.MULTILINE)


def read_table(
    path: str | Path,
    targets: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    na: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file whose header names one of `targets`. Rows are labelled by their place in it.

    `na` takes the place of `MISSING`. A number in it counts however it is written.
    """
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
        frame = _read_parquet(content)
    elif suffix in _WORKBOOKS:
        frame = _read_workbook(content, targets, sheet, decimal, na or MISSING)
    else:
        try:
            frame = _read_text(content, targets, encoding, decimal, na or MISSING)
        except LookupError:
            raise InputError(f"There is no encoding {encoding!r}. Try encoding='cp1252'.") from None
        except UnicodeError:
            raise InputError(
                f"The file is not {encoding} text. Name its encoding, such as encoding='cp1252' or "
                "encoding='utf-16', or give a workbook or a Parquet file its own suffix."
            ) from None
    if na:
        codes = pd.to_numeric(pd.Series(na), errors="coerce").dropna()
        coded = frame.select_dtypes("number").isin(codes.tolist())
        marked = frame.select_dtypes(exclude="number").isin(list(na))
        frame = frame.mask(pd.concat([coded, marked], axis=1)[frame.columns])
    _refuse_totals(frame)
    return frame


def _refuse_totals(frame: pd.DataFrame) -> None:
    """A spreadsheet's row of totals would pass for an observation, and decide every fit."""
    values = frame.select_dtypes("number").to_numpy(dtype=float, na_value=np.nan)
    if len(values) <= 4:
        return
    # Small whole numbers match by chance, and an identifier is not summed.
    telling = np.abs(values[-1]) > 2
    totals = np.isclose(values[-1, telling], np.nansum(values[:-1, telling], axis=0), rtol=1e-3)
    if totals.sum() >= max(2, len(totals) / 2):
        raise InputError(
            f"Row {frame.index[-1]} holds the totals of the rows above it. Remove that row."
        )


def _names(header: list[str]) -> list[str]:
    names = pd.Index([name or f"Unnamed: {j}" for j, name in enumerate(header)])
    if not names.is_unique:
        repeated = listing(names[names.duplicated()].unique())
        raise InputError(f"More than one column is named {repeated}. Rename them.")
    return names.tolist()


def _frame(header: list[str], columns: Collection[Column], rows: np.ndarray) -> pd.DataFrame:
    """The table without its empty rows and its empty unnamed columns."""
    kept = [pair for pair in zip(header, columns, strict=True) if pair[0] or not _empty(pair[1])]
    table = pa.table([column for _, column in kept], _names([name for name, _ in kept]))
    frame: pd.DataFrame = table.to_pandas().set_axis(rows)
    return frame.dropna(how="all") if all(column.null_count for _, column in kept) else frame


def _empty(column: Column) -> bool:
    return bool(column.null_count == len(column))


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


def _read_text(
    content: bytes, targets: Sequence[str], encoding: str, decimal: str | None, na: Sequence[str]
) -> pd.DataFrame:
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), encoding, newline=""), HEADER_ROWS))
    lines[0] = lines[0].removeprefix("\ufeff")
    seen: list[list[str]] = []
    for separator in _SEPARATORS:
        rows, ends = _split(lines, separator)
        if (k := _header_row(rows, targets)) is not None:
            break
        seen += rows if separator != " " else []
    else:
        raise _no_header(seen, targets)
    header, body = rows[k], [row for row in rows[k + 1 :] if any(row)]
    if not body:
        raise InputError("The file has a header but no rows under it.")
    if separator == " " and not (all(header[1:]) and all(len(r) == len(body[0]) for r in body)):
        unpadded = _PADDING.sub(r"\1", content.decode(encoding)).encode(encoding)
        if len(unpadded) < len(content):  # columns that are lined up with spaces
            return _read_text(unpadded, targets, encoding, decimal, na)
    header = _fitted(header, body[0], separator)
    options = pyarrow.csv.ReadOptions(
        use_threads=False,  # with threads, a ragged row does not know its number
        block_size=min(max(1 << 20, 256 * max(map(len, lines))), 1 << 30),
        skip_rows=ends[k],
        column_names=_names(header),
        encoding=encoding,
    )
    cells, numbers = _read_cells(content, options, separator, na)
    # Semicolons are the habit of places that write 1.234 for a thousand and more.
    columns = typed(cells, na, decimal, None if separator == ";" else ".")
    return _frame(header, columns.values(), numbers)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in some lines, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        found = [(list(map(str.strip, row)), reader.line_num) for row in reader]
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


def _read_cells(
    content: bytes, options: Any, separator: str, na: Sequence[str]
) -> tuple[dict[str, Column], np.ndarray]:
    """The text of each column, and the number of each row in the file."""
    names, above = options.column_names, options.skip_rows
    require_size(0, len(names))
    blank: list[int] = []
    ragged: list[Any] = []

    def irregular(row: Any) -> str:
        if row.text.strip().strip(separator):
            ragged.append(row)
            return "error"
        blank.append(row.number - above - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            options,
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=irregular,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", *na],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        content.decode(options.encoding)  # a wrong encoding has its own message
        if not ragged:
            raise InputError(f"The file cannot be split into cells: {error}") from None
        row = ragged[0]
        raise InputError(
            f"Row {row.number} has {row.actual_columns} cells but the header has {len(names)}: "
            f"{listing([row.text])}. Correct or remove that row."
        ) from None
    numbers = above + 1 + np.delete(np.arange(len(table) + len(blank)), blank)
    return dict(zip(names, table.columns, strict=True)), numbers


def _read_workbook(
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
    found = {n: k for n, top in tops.items() if (k := _header_row(top, targets)) is not None}
    if not found:
        raise _no_header([row for top in tops.values() for row in top], targets)
    if len(found) > 1:
        raise InputError(f"The sheets {listing(found)} all name the target. Choose with sheet=.")
    ((name, k),) = found.items()
    header, body = tops[name][k], sheets[name][k + 1 :]
    if not body:
        raise InputError("The sheet has a header but no rows under it.")
    # Cells that are stored as numbers say nothing about the decimal mark of those stored as text.
    columns, texts = {}, {}
    for name, cells in zip(_names(header), zip(*body, strict=True), strict=True):
        numbers = [cell if type(cell) in (int, float) else None for cell in cells]
        columns[name] = pa.array(np.array(numbers, dtype=float), from_pandas=True)
        if columns[name].null_count:
            texts[name] = pa.array(list(map(str, cells)), mask=columns[name].is_valid())
    for name, column in typed(texts, na, decimal, ".").items():
        if not _empty(columns[name]) and column.type != pa.float64():
            column, columns[name] = column.cast(pa.string()), columns[name].cast(pa.string())
        columns[name] = column if _empty(columns[name]) else pc.coalesce(column, columns[name])
    return _frame(header, columns.values(), k + 2 + np.arange(len(body)))


def _sheets(content: bytes, chosen: str | None) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if chosen is not None and chosen not in book.sheet_names:
            raise unknown("sheet", chosen, book.sheet_names)
        return {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in (book.sheet_names if chosen is None else [chosen])
        }
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}.") from None


def _text(cell: object) -> str:
    """A cell of a header. A workbook stores the name 900 as 900.0."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _read_parquet(content: bytes) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pa.BufferReader(content))
        require_size(file.metadata.num_rows, file.metadata.num_columns)
        frame: pd.DataFrame = file.read().to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet: {error}") from None
    return as_frame(frame).set_axis(pd.RangeIndex(1, len(frame) + 1))
