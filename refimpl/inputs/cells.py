"""Columns of text cells, as a file holds them, become numbers, booleans or labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from refimpl.errors import InputError

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")

_PLAIN_NUMBER = r"[+-]?(inf|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)"
_OTHER = {".": ",", ",": "."}
_GROUPING = " '’\u00a0\u202f"

Column: TypeAlias = pa.Array | pa.ChunkedArray


def without_missing(column: Column, missing: Sequence[str]) -> Column:
    """Trim each cell, and make the empty ones and those in `missing` null."""
    column = pc.utf8_trim_whitespace(column)
    absent = pc.is_in(column, pa.array(["", *missing]))
    return pc.if_else(absent, None, column) if pc.any(absent).as_py() else column


def typed(
    cells: dict[str, Column], missing: Sequence[str], decimal: str | None, usual: str | None
) -> dict[str, Column]:
    """Give each column its type. A number in `missing` counts however it is written."""
    codes = [float(mark) for mark in missing if re.fullmatch(_PLAIN_NUMBER, mark, re.IGNORECASE)]
    columns, plain = dict(cells), {}
    for name, column in cells.items():
        # Most columns read as numbers as they stand, and are spared the search for missing cells.
        plain[name] = None if codes else _floats(column)
        if plain[name] is None or pc.any(pc.is_nan(plain[name])).as_py():
            columns[name] = without_missing(column, missing)
            plain[name] = _floats(columns[name])
    result = _by_decimal_mark(columns, plain, decimal, usual)
    for name, column in result.items():
        if codes and pa.types.is_floating(column.type):
            result[name] = pc.if_else(pc.is_in(column, pa.array(codes)), None, column)
    return result


def _by_decimal_mark(
    columns: dict[str, Column],
    plain: dict[str, Column | None],
    decimal: str | None,
    usual: str | None,
) -> dict[str, Column]:
    """Read text as numbers where possible; `plain` has the columns that read as Python's floats.

    A column that can be read with one decimal mark only is read with that one. For the others,
    such as a column of ``1,234``, the mark is `decimal`, or else the one that the rest of the file
    shows. Failing both, it is `usual` if that is the only mark in the column.
    """
    if (decimal or usual) == "." and not any(
        plain[name] is None and _marks(column) for name, column in columns.items()
    ):
        return {n: _labels(c) if plain[n] is None else plain[n] for n, c in columns.items()}

    marks = {name: _marks(column) for name, column in columns.items()}
    shown = {decimal} if decimal else {mark for mark in marks.values() if len(mark) == 1}
    result = {}
    for name, column in columns.items():
        mark = marks[name]
        if len(mark) == 2:
            mark = next(iter(shown)) if len(shown) == 1 else _settle(name, column, shown, usual)
        elif mark and decimal and mark != decimal:
            raise InputError(
                f"Column {name!r} holds {_first(column, mark)!r}, against decimal={decimal!r}. "
                "Correct the column, or leave the option out."
            )
        if mark:
            result[name] = _floats(_normalised(column, mark))
        else:
            result[name] = _labels(column) if plain[name] is None else plain[name]
    return result


def _floats(column: Column) -> Column | None:
    try:
        if len(column) > 1000:  # a cast that fails is slow, and goes on to the last cell
            pc.cast(column[:100], pa.float64())
        return pc.cast(column, pa.float64())
    except pa.ArrowInvalid:
        return None


def _labels(column: Column) -> Column:
    lower = pc.utf8_lower(column)
    if pc.all(pc.is_in(lower, pa.array(["true", "false", None]))).as_py():
        return pc.equal(lower, "true")
    return column


def _marks(column: Column) -> str:
    """The decimal marks under which every cell is a number."""

    def fits(mark: str) -> bool:
        whole = rf"([1-9]\d{{0,2}}([{_OTHER[mark]}{_GROUPING}]\d{{3}})+|\d+)"
        number = rf"^[+−-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+−-]?\d+)?$"
        return bool(pc.all(pc.match_substring_regex(column, number)).as_py())

    return "".join(mark for mark in _OTHER if fits(mark))


def _first(column: Column, marks: str) -> str | None:
    """The first cell that has one of `marks`."""
    cells = column.filter(pc.match_substring_regex(column, f"[{marks}]"))
    return cells[0].as_py() if len(cells) else None


def _settle(name: str, column: Column, shown: set[str], usual: str | None) -> str:
    """The mark for a column that reads under both, when the file does not show one."""
    if doubtful := _first(column, "," if usual and not shown else ".,"):
        raise InputError(
            f"Column {name!r} holds {doubtful!r}, where the mark could be a decimal "
            "or separate thousands. Say which is decimal: decimal='.' or decimal=','."
        )
    return "."


def _normalised(column: Column, mark: str) -> Column:
    column = pc.replace_substring_regex(column, f"[{_OTHER[mark]}{_GROUPING}]", "")
    return pc.replace_substring(pc.replace_substring(column, "−", "-"), mark, ".")
