"""What the plots share: colours, new axes, and names as tick labels."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAX_TERMS = 30
MAX_CHARACTERS = 32
_HALF = MAX_CHARACTERS // 2
_WORD = re.compile(r"\[[^]]*\]|[^\W_]+")

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
BLUE, ORANGE, GREEN, RED = COLOURS[:4]
GREY = "#777777"


def prepare(ax: Axes | None, *, rows: int = 11, width: float = 6.4) -> Axes:
    """The caller's axes, or new ones tall enough for `rows` labels."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, 1.4 + 0.23 * max(rows, 4)), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def shortened(names: Iterable[object]) -> list[str]:
    """Long names without the words that they share, cut in the middle, and numbered if alike."""
    texts = [" ".join(str(name).split()) for name in names]
    families = defaultdict(set)
    for text in texts:
        if len(text) > MAX_CHARACTERS:
            families[text[:_HALF]].add(text)
    brief = {text: _own_words(text, family) for family in families.values() for text in family}
    cut = [brief.get(text, text) for text in texts]
    cut = [t if len(t) <= MAX_CHARACTERS else f"{t[: _HALF - 1]}…{t[-_HALF:]}" for t in cut]
    alike = Counter(short for short, _ in set(zip(cut, texts, strict=True)))
    return [f"{short} ({k + 1})" if alike[short] > 1 else short for k, short in enumerate(cut)]


def _own_words(text: str, family: set[str]) -> str:
    """The start of `text`, and the words that set it apart from names that start as it does."""
    shared = set.intersection(*(set(_WORD.findall(other)) for other in family))
    cut = max((word.end() for word in _WORD.finditer(text) if word.end() < _HALF), default=0)
    words = _WORD.findall(text[cut:])
    if shared.issuperset(words):
        return text
    runs = groupby(words, shared.__contains__)
    return " ".join([text[:cut], *("…" if common else " ".join(run) for common, run in runs)])


def label_ticks(axis: Axis, names: Iterable[object], at: Sequence[float] | None = None) -> None:
    """Put names on an axis as plain text, never as mathematics or TeX."""
    labels = shortened(names)
    axis.set_ticks(range(len(labels)) if at is None else at, labels, parse_math=False, usetex=False)


def label_rows(ax: Axes, names: Sequence[object], note: str = "") -> None:
    """Name the rows of a plot from the top down."""
    label_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.set_ylabel(note)


def share(shown: int, total: int, things: str = "terms") -> str:
    """A note for a plot that leaves something out."""
    return f"{shown} of {total:,} {things}" if shown < total else ""


def legend_above(ax: Axes, columns: int = 3) -> None:
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
    )
