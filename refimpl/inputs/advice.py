"""Fixes that depend on the formula or the table at hand, written so that they can be pasted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Bools
from refimpl.errors import Hint, InputError
from refimpl.inputs.messages import leave_out, listing
from refimpl.inputs.parts import Part, columns_in, written

MIN_ROWS = 4


@contextmanager
def spelt_for(source: Any, terms: Sequence[tuple[Part, ...]]) -> Iterator[None]:
    """Spell the hints to leave a column out, or to make it a factor, for a formula or a table."""
    try:
        yield
    except InputError as error:
        error.args = tuple(_spelt(part, source, terms) for part in error.args)
        raise


def _spelt(hint: Any, source: Any, terms: Sequence[tuple[Part, ...]]) -> Any:
    if getattr(hint, "option", None) not in ("exclude", "factor"):
        return hint
    names, factor = hint.value, hint.option == "factor"
    if isinstance(source, str):
        terms = [term for term in terms if {*map(str, term), *columns_in(term)} & {*names}]
        edit = " ".join(f"- {':'.join(map(written, term))}" for term in terms)
        for term in terms if factor else ():
            parts = (f"C({written(p)})" if str(p) in names else written(p) for p in term)
            edit += f" + {':'.join(parts)}"
        return Hint("formula", text=f"'{edit}' at the formula's end" if factor else f"'. {edit}'")
    if isinstance(source, pd.DataFrame):
        labels = [label for label in source.columns.tolist() if str(label) in names]
        types = dict.fromkeys(labels, "category")
        return hint._replace(text=f"X.astype({types})" if factor else f"X.drop(columns={labels})")
    return hint._replace(text="a categorical column" if factor else f"drop {listing(names)} from X")


def for_gaps(absent: Bools, names: Sequence[str], usable: Bools) -> Iterable[str | Hint]:
    """What to do about missing values.

    `absent` is rows by the predictors `names`, and `usable` marks the rows with a response. If
    dropping rows would lose over half, the advice first leaves out the columns with the most gaps,
    until four rows in five are complete.
    """
    absent, total = absent[usable], len(usable)
    order = np.argsort(absent.sum(axis=0), kind="stable")
    complete = np.r_[len(absent), (~np.logical_or.accumulate(absent[:, order], axis=1)).sum(axis=0)]
    staying = len(names)
    if 2 * complete[-1] < len(absent):
        staying = max(1, int(np.sum(complete[1:] >= 0.8 * len(absent))))
    kept = f", which keeps {complete[staying]:,} of {total:,} rows."
    drop: list[str | Hint] = [Hint("missing", "drop"), kept]
    if complete[staying] < MIN_ROWS:
        return ["Fill them in, as dropping those rows would leave too few."]
    if staying == len(names):
        return ["Fill them in, or pass ", *drop]
    gappy = [names[k] for k in order[staying:][::-1]]
    start = f"Dropping those rows would leave {complete[-1]:,}. Most gaps are in {listing(gappy)}. "
    rest: list[str | Hint] = [" and pass ", *drop] if complete[staying] < total else ["."]
    return [start, *leave_out(*gappy), *rest, " If a gap means 'none', fill it with that label."]
