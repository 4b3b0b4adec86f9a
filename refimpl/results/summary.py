"""Lines and tables that read well both as text and in a notebook."""

from __future__ import annotations

from functools import lru_cache
from html import escape

import pandas as pd

from refimpl.errors import printable

_PROBABILITIES = ("inclusion", "any_of", "probability", "purity", "se", "p_positive")


class Summary(str):
    """A string that prints without quotes, and that a notebook shows as tables."""

    lines: list[str]
    tables: dict[str, pd.DataFrame]

    def __new__(cls, lines: list[str], tables: dict[str, pd.DataFrame]) -> Summary:
        parts = [f"{title}\n{_text(table)}" for title, table in tables.items()]
        summary = super().__new__(cls, printable("\n\n".join(["\n".join(lines), *parts])))
        summary.lines, summary.tables = lines, tables
        return summary

    def __reduce__(self) -> tuple[type[Summary], tuple[list[str], dict[str, pd.DataFrame]]]:
        return Summary, (self.lines, self.tables)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = [
            f"<p><b>{escape(title)}</b></p>".replace("\n", "<br>") + _html(table)
            for title, table in self.tables.items()
        ]
        # These classes keep a notebook from reading dollar signs in names as mathematics.
        heading = "<br>".join(map(escape, self.lines))
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p>{"".join(parts)}</div>'


class Summarized:
    """A result that prints as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary()).lstrip()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def headings(*names: str) -> pd.Index:
    """Column labels. Making them anew would take pandas longer than making a small table does."""
    return _index(names).view()


_index = lru_cache(maxsize=64)(pd.Index)


def _cells(table: pd.DataFrame) -> dict[str, list[str]]:
    """The text of each column."""

    def cell(value: object, column: object) -> str:
        if not isinstance(value, float):
            return _one_line(value)
        if value != value:  # NaN, where a row has no such number
            return ""
        return f"{value:.4f}" if column in _PROBABILITIES else f"{value:#.4g}".rstrip(".")

    columns = zip(table.columns.tolist(), table.to_numpy(object).T, strict=True)
    return {_one_line(name): [cell(value, name) for value in values] for name, values in columns}


def _one_line(label: object) -> str:
    return printable(str(label)).replace("\n", "\\n")


def _text(table: pd.DataFrame) -> str:
    """Laid out as by `DataFrame.to_string`, which takes about as long as a small fit does."""
    name = [] if table.index.name is None else [table.index.name]
    labels = ["", *map(_one_line, name + table.index.tolist())]
    width = max(map(len, labels))
    lines = [label.ljust(width) for label in labels]
    for heading, cells in _cells(table).items():
        cells = [heading, *[""] * len(name), *(f" {cell}" for cell in cells)]
        width = 1 + max(map(len, cells))
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    return "\n".join(lines)


def _html(table: pd.DataFrame) -> str:
    return pd.DataFrame(_cells(table), table.index.map(_one_line)).to_html(escape=True, border=0)
