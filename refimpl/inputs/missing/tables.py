"""A design for several completed tables, whether they are imputed here or were given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from refimpl._checks import require_count
from refimpl._parallel import chunks
from refimpl._types import Bools, Floats, Ints, Progress
from refimpl.core.problem import Problem
from refimpl.errors import InputError
from refimpl.inputs.advice import spelt_for
from refimpl.inputs.columns import find_codes, holds_numbers, levels_of, numbers
from refimpl.inputs.design import Design
from refimpl.inputs.groups import code_groups
from refimpl.inputs.levels import Copies, Rows
from refimpl.inputs.messages import leave_out, listing
from refimpl.inputs.missing.joint import COPIES, JointNormal, Margin
from refimpl.inputs.parts import Code, columns_in
from refimpl.inputs.reading import design_of, read_arguments
from refimpl.inputs.tables import as_frame, positions

MAX_COLUMNS = 2000
"""The most predictors, with each level of a factor counted, among which gaps are imputed."""
MAX_IMPUTATIONS = 1000


@dataclass(frozen=True)
class Imputed:
    """The completed tables behind a design, which is that of the first."""

    law: JointNormal | None
    """For gaps in new rows; None if there are too many columns."""
    tables: Sequence[pd.DataFrame] = ()
    read: Callable[[pd.DataFrame], Design] | None = None
    incomplete: pd.DataFrame | None = None
    """The training rows, with their gaps."""

    def problem(self, first: Design, k: int) -> Problem:
        """A table's own response and columns, with the centres, knots and levels of the first."""
        if k == 0 or self.read is None:
            return first.problem
        other, layout, problem = self.read(self.tables[k]), first.layout, first.problem
        alike = other.coding.levels == first.coding.levels and other.outcome == first.outcome
        alike &= other.family.categories == first.family.categories
        if not (alike and np.array_equal(other.kept, first.kept)):
            raise InputError(
                f"Completed table {k + 1} differs from the first in the rows that can be used, or "
                "in the labels of its response. Complete every table in the same way."
            )
        learnt = (
            first.groups or layout.units or any(variable.state for variable in layout.variables)
        )
        if other.problem.column_names == problem.column_names and not learnt:
            return other.problem
        rows, terms = self.tables[k][first.kept], range(len(layout.terms))
        codes = {f: find_codes(f.column(rows), f.levels) for f in layout.factors(terms)}
        if odd := [factor.part for factor, found in codes.items() if found.min() < 0]:
            raise InputError(
                f"Completed table {k + 1} has a level of {listing(odd)} that the first lacks. Fill "
                "a factor's gaps only with levels that were observed."
            )
        X = layout.matrix(rows, terms, codes)
        own = replace(other.problem, X=X, groups=code_groups(first.groups, rows))
        return replace(own, terms=problem.terms, column_names=problem.column_names)

    def rows(
        self, frame: pd.DataFrame, needed: list[str], code: Callable[..., Rows], **given: Any
    ) -> Rows:
        """Code new rows, of which some may have gaps. Those are predicted as mixtures of copies."""
        gaps = frame.isna().to_numpy(dtype=bool)[:, positions(frame, needed)]
        if self.law is None or not gaps.any():
            return code(frame, **given)
        law, at = self.law, np.flatnonzero(gaps.any(axis=1))
        gappy = [m for m in law.margins if m.name in needed and frame[m.name].hasnans]
        base = code(frame.assign(**{m.name: m.fill(frame[m.name]) for m in gappy}), **given)

        def completions() -> Iterator[tuple[Copies, Rows]]:
            for some in (at[part] for part in chunks(len(at), COPIES * len(law.centre), 2**21)):
                owner, copies = np.repeat(some, COPIES), law.complete(frame.iloc[some], needed)
                # Where only factors have gaps, most copies are alike, and one serves for them.
                keys = [owner, *(pd.factorize(copies[m.name])[0] for m in gappy)]
                _, first, count = np.unique(keys, True, return_counts=True, axis=1)
                owner, copies = owner[first], copies.iloc[first]
                rows = code(copies, weights=base.weights[owner], offset=base.offset[owner])
                yield Copies(rows.X, owner, count / COPIES, np.ones(len(owner))), rows

        return replace(base, completions=completions)


def are_tables(data: Any) -> bool:
    """Whether the data are a list of tables, and not a list of rows."""
    listed = isinstance(data, list | tuple) and len(data) > 0
    return listed and (hasattr(data[0], "columns") or getattr(data[0], "ndim", 0) == 2)


def read_completed(first: Any, second: Any, *, missing: str, **options: Any) -> Design:
    """As `read_design`, where the data or X is a list of tables that were completed elsewhere."""
    is_formula = isinstance(first, str)
    given = list(second if is_formula else first)
    arguments = (first, given[0]) if is_formula else (given[0], second)
    frame, _, read = _reader(*arguments, "drop" if missing == "drop" else "error", **options)
    tables = list(map(as_frame, given))
    for k, table in enumerate(tables):
        if len(table) != len(frame) or set(table.columns) != set(frame.columns):
            raise InputError(
                f"Completed table {k + 1} does not have the rows and columns of the first. Give "
                "the same table each time, with only its gaps filled differently."
            )
        tables[k] = table.set_axis(frame.index)
    design = read(frame)
    names = design.layout.columns_read(range(len(design.layout.terms)))
    differ = np.zeros((len(frame), len(names)), dtype=bool)
    for table in tables[1:]:
        differ |= table[names].to_numpy(dtype=object) != frame[names].to_numpy(dtype=object)
    incomplete = frame.assign(**{n: frame[n].mask(differ[:, j]) for j, n in enumerate(names)})
    remark = f"The tables differ in {differ.any(axis=1).sum():,} rows of predictors."
    return _with_tables(design, tables, read, incomplete, remark)


def read_imputed(
    first: Any,
    second: Any,
    count: int,
    rng: np.random.Generator,
    how: tuple[int, Progress],
    **options: Any,
) -> Design:
    """As `read_design`, with gaps in the predictors imputed `count` times.

    A row without its response says nothing of the regression, so it is dropped and counted.
    """
    if require_count("imputations", count) > MAX_IMPUTATIONS:
        raise InputError(f"imputations={count} is over the limit of {MAX_IMPUTATIONS:,}. Lower it.")
    frame, terms, read = _reader(first, second, "drop", **options)
    gaps = {name: frame[name].isna().to_numpy() for name in columns_in(chain(*terms))}
    gaps = {name: absent for name, absent in gaps.items() if absent.any()}

    def start(usable: Bools) -> pd.DataFrame:
        """Gaps filled at random, so that the input can be checked before the long part."""
        if empty := [name for name in gaps if gaps[name][usable].all()]:
            with spelt_for(first, terms):
                cause = f"No value of {listing(empty)} is known, so none can be imputed. "
                raise InputError(cause, *leave_out(*empty), ".")
        donors = [rng.choice(np.flatnonzero(usable & ~g), g.sum()) for g in gaps.values()]
        return _from_donors(frame, gaps, donors)

    design = read(rough := start(np.ones(len(frame), dtype=bool)))
    if design.dropped:
        design = read(rough := start(design.kept))
    margins = _margins(design, rough[design.kept])
    if (width := sum(len(margin.levels) or 1 for margin in margins)) > MAX_COLUMNS:
        raise InputError(
            f"Imputation is limited to {MAX_COLUMNS:,} predictors and levels, and there are "
            f"{width:,}. Complete the table elsewhere, and pass a list of completed frames."
        )
    gaps = {m.name: gaps[m.name] & design.kept for m in margins if m.name in gaps}
    gaps, tables = {name: absent for name, absent in gaps.items() if absent.any()}, [rough]
    if gaps:
        kept = np.flatnonzero(design.kept)
        found = _chain(design, rough.iloc[kept], margins, gaps).imputations(count, rng, *how)
        tables = [_from_donors(rough, gaps, [kept[rows] for rows in donors]) for donors in found]
        design = read(tables[0])
    cells, rows = np.sum([*gaps.values()]), np.any([*gaps.values()], axis=0).sum()
    remark = f"Imputed {cells:,} values in {rows:,} rows: {listing(gaps)}." if gaps else ""
    return _with_tables(design, tables, read, frame, remark)


def _reader(
    first: Any, second: Any, missing: str, *, family: Any, weights: Any, offset: Any, **options: Any
) -> tuple[pd.DataFrame, Any, Callable[[pd.DataFrame], Design]]:
    """The frame, the terms, and a function that reads any completion of the frame."""
    frame, formula, given = read_arguments(first, second, weights, offset, family)
    source = first if isinstance(first, str) else frame[:0] if first is frame else None
    options |= {"formula": formula, "given": given, "family": family, "missing": missing}
    return frame, formula.terms, partial(_read, source, options)


def _read(source: Any, options: dict[str, Any], table: pd.DataFrame) -> Design:
    with spelt_for(source, options["formula"].terms):
        return design_of(table, None, draws_from=None, **options)


def _from_donors(frame: pd.DataFrame, gaps: dict[str, Bools], donors: list[Ints]) -> pd.DataFrame:
    table = frame.copy(deep=False)
    for (name, absent), rows in zip(gaps.items(), donors, strict=True):
        source = np.arange(len(frame))
        source[absent] = rows
        table[name] = frame[name].array.take(source)
    return table


def _margins(design: Design, rows: pd.DataFrame) -> list[Margin]:
    """A column is a factor if it holds labels, or if the formula has it as one, as in C(k)."""
    layout, every = design.layout, range(len(design.layout.terms))
    computed = columns_in(part for part in chain(*layout.terms) if isinstance(part, Code))
    counts = {n: len(f.levels) for f in layout.factors(every) for n in columns_in([f.part])}
    margins = []
    for name in layout.columns_read(every):
        column = rows[name]
        if not holds_numbers(column) or (name in counts and column.nunique() == counts[name]):
            margins.append(Margin(name, levels_of(column)))
        else:
            # Not the extremes themselves, which a saved fit would then reveal.
            limits = np.quantile(numbers(column), [0.002, 0.998]) if name in computed else None
            margins.append(Margin(name, limits=None if limits is None else (*limits.tolist(),)))
    return margins


def _chain(
    design: Design, rows: pd.DataFrame, margins: list[Margin], gaps: dict[str, Bools]
) -> Any:
    """A number's features are the formula's own, such as log(x), so that the two models agree."""
    from refimpl.inputs.missing.chained import Chain, Incomplete, response_features

    problem, own = design.problem, dict[str, list[int]]()
    for j, term in enumerate(problem.terms):
        if len(read := design.layout.columns_read([j])) == 1 and not design.layout.factors([j]):
            own.setdefault(read[0], []).extend(term.columns)
    blocks: list[Floats] = []
    columns, start = [], 0
    for margin in margins:
        blocks.append(problem.X[:, own[margin.name]] if margin.name in own else margin.encode(rows))
        if margin.name in gaps:
            found, distinct = pd.factorize(rows[margin.name])
            codes = found if margin.levels or len(distinct) <= 2 else None
            features = start + np.arange(blocks[-1].shape[1])
            columns.append(Incomplete(gaps[margin.name][design.kept], features, codes))
        start += blocks[-1].shape[1]
    return Chain.start(np.hstack(blocks), response_features(problem, design.family), columns)


def _with_tables(
    design: Design, tables: list[pd.DataFrame], read: Any, incomplete: pd.DataFrame, remark: str
) -> Design:
    some = [table[design.kept] for table in tables[: 1 + 10_000 // len(design.index)]]
    margins = _margins(design, some[0])
    wide = sum(len(margin.levels) or 1 for margin in margins) > MAX_COLUMNS
    law = None if wide else JointNormal.learn(margins, some)
    imputed = Imputed(law, tables, read, None if wide else incomplete[design.kept])
    return replace(design, imputed=imputed, remarks=(*design.remarks, *filter(None, [remark])))
