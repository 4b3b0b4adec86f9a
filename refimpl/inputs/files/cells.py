"""Columns of text cells, as a file holds them, become numbers, booleans or labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from refimpl.errors import Hint, InputError
from refimpl.inputs.messages import either

_GROUPING = "[, '’\u00a0\u202f]"
_NUMBER = rf"^[+−-]?(([1-9]\d{{0,2}}({_GROUPING}\d{{3}})+|\d+)(\.\d*)?|\.\d+)([eE][+−-]?\d+)?$"
_TO_FLOAT = pc.CastOptions(pa.float64())

Column: TypeAlias = pa.Array | pa.ChunkedArray


def typed(
    cells: dict[str, Column], missing: Sequence[str], decimal: str | None, usual: str | None
) -> dict[str, Column]:
    """Give each column its type.

    A column that can be read with one decimal mark only is read with that one. For the others,
    such as a column of ``1,234``, the mark is `decimal`, or else the one that the rest of the file
    shows. Failing both, it is `usual` if that is the only mark in the column.
    """
    columns: dict[str, Column] = dict.fromkeys(cells)
    if (decimal or usual) == ".":  # most files: what reads as it stands needs no second look
        columns = {name: _cast(column) for name, column in cells.items()}
    text = {name: _trimmed(cells[name], missing) for name in cells if columns[name] is None}
    readings = {name: _readings(column) for name, column in text.items()}
    if any("," in found and _first(text[name], ".,") for name, found in readings.items()):
        text |= {name: _trimmed(cells[name], missing) for name in cells if name not in text}
        readings |= {name: _readings(text[name]) for name in cells if name not in readings}
    shown = (
        {decimal}
        if decimal
        else {m for found in readings.values() if len(found) == 1 for m in found}
    )
    for name, found in readings.items():
        column = text[name]
        if len(found) == 2:
            mark = next(iter(shown)) if len(shown) == 1 else _settle(name, column, shown, usual)
            columns[name] = found[mark]
        elif found and decimal and decimal not in found:
            raise InputError(
                f"Column {name!r} holds {_first(column, '.,')!r}, against ",
                Hint("decimal", decimal),
                ". Correct the column, or leave the option out.",
            )
        else:
            columns[name] = found.popitem()[1] if found else _labels(column)
    return columns


def _trimmed(column: Column, missing: Sequence[str]) -> Column:
    """Trim each cell, and make the empty ones and those in `missing` null."""
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(["", *missing])), None, column)


def _readings(column: Column) -> dict[str, Column]:
    """The column as numbers, by each decimal mark under which every cell is one."""

    def read(cells: Column, mark: str) -> Column | None:
        cells = _marks_swapped(cells) if mark == "," else cells
        numbers = _cast(cells)
        if numbers is None and pc.all(pc.match_substring_regex(cells, _NUMBER)).as_py():
            ungrouped = pc.replace_substring_regex(cells, _GROUPING, "")
            return _cast(pc.replace_substring(ungrouped, "−", "-"))
        return numbers

    marks = [mark for mark in ".," if len(column) < 1000 or read(column[:100], mark) is not None]
    return {mark: numbers for mark in marks if (numbers := read(column, mark)) is not None}


def _marks_swapped(column: Column) -> Column:
    """Commas as points and points as commas: on the bytes, as Arrow's replacing is far slower."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(map(_marks_swapped, column.chunks), column.type)
    valid, starts, text = column.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    buffers = [valid, starts, swapped]
    return pa.Array.from_buffers(column.type, len(column), buffers, offset=column.offset)


def _cast(column: Column) -> Column | None:
    try:
        return pc.call_function("cast", [column], _TO_FLOAT)
    except pa.ArrowInvalid:
        return None


def _labels(column: Column) -> Column:
    spellings = pc.unique(column).drop_null()[:10].to_pylist()
    if len(spellings) < 10 and {text.lower() for text in spellings} <= {"true", "false"}:
        return pc.equal(pc.utf8_lower(column), "true")
    return column


def _first(column: Column, marks: str) -> str | None:
    """The first cell that has one of `marks`."""
    cells = column.filter(pc.match_substring_regex(column, f"[{marks}]"))
    return cells[0].as_py() if len(cells) else None


def _settle(name: str, column: Column, shown: set[str], usual: str | None) -> str:
    """The mark for a column that reads under both, when the file does not show one."""
    if doubtful := _first(column, "," if usual and not shown else ".,"):
        raise InputError(
            f"Column {name!r} holds {doubtful!r}, where the mark could be a decimal "
            "or separate thousands. Say which is decimal: ",
            *either("decimal", ".", ","),
        )
    return "."
