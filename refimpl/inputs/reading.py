"""A formula and its data, or X and y, become a checked `Design`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from refimpl._checks import require_one_of
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.families import Family, get_family
from refimpl.inputs.advice import MIN_ROWS, spelt_for
from refimpl.inputs.columns import is_extreme
from refimpl.inputs.design import Design, weights_and_offset
from refimpl.inputs.formula import Formula, parse
from refimpl.inputs.groups import code_groups, learn_groups
from refimpl.inputs.levels import RARE, own_weights
from refimpl.inputs.matrix import Codes, Layout
from refimpl.inputs.parts import Code, Part, columns_in
from refimpl.inputs.response import read_response, read_weights
from refimpl.inputs.survival import survival_sources
from refimpl.inputs.tables import (
    as_column,
    as_frame,
    compact,
    complete_rows,
    frame_or_outline,
    is_labelled,
    require_size,
    row_labels,
)
from refimpl.inputs.terms import named_terms
from refimpl.inputs.variables import Variable, learn_variable


def read_design(
    formula_or_X: Any,
    data_or_y: Any,
    *,
    family: str | Family = "gaussian",
    weights: Any = None,
    offset: Any = None,
    include: str | Iterable[str] = (),
    heredity: bool = True,
    missing: str = "error",
    draws_from: str | None = None,
) -> Design:
    """Check a formula and its data, or X and y, and turn them into arrays.

    `weights`, `offset` and y are each a column's name or an array. The data are copied once.
    `draws_from` names another program whose draws the design must fit. Then aliased columns stay.
    If it is "bambi", ``scale`` divides by n and not n - 1, and success is the first of two labels.

    Examples
    --------
    >>> data = {"y": [1, 3, 2, 5, 4], "x": [0, 1, 2, 3, 5], "g": list("ababa")}
    >>> read_design("y ~ x * g", data).problem.column_names
    ('x', 'g[T.b]', 'x:g[T.b]')
    """
    require_one_of("missing", missing, ("error", "drop"))
    family = get_family(family)
    frame, formula, given = read_arguments(formula_or_X, data_or_y, weights, offset, family)
    X = compact(data_or_y if isinstance(formula_or_X, str) else formula_or_X, frame, formula.terms)
    with spelt_for(formula_or_X, formula.terms):
        return design_of(frame, X, formula, given, family, include, heredity, missing, draws_from)


def design_of(
    frame: pd.DataFrame,
    X: Any,
    formula: Formula,
    given: dict[str, Any],
    family: Family,
    include: str | Iterable[str],
    heredity: bool,
    missing: str,
    draws_from: str | None,
) -> Design:
    require_size(len(frame), len(formula.terms))
    if draws_from == "bambi":
        formula = replace(formula, terms=[tuple(map(population_sd, t)) for t in formula.terms])
        given = {role: population_sd(source) for role, source in given.items()}
    codes = {role: source for role, source in given.items() if isinstance(source, Code)}
    columns = {role: as_column(v, role, frame) for role, v in given.items() if role not in codes}

    used = columns_in([*chain(*formula.terms if X is None else ()), *codes.values()])
    used = columns_in([*used, *(name for spec in formula.groups for name in spec.columns)])
    frame = frame if X is None else frame[used]
    kept = complete_rows(frame, used, columns.values(), missing)
    if "weights" in columns:
        kept[kept] = read_weights(columns["weights"][kept]) > 0
    n = int(np.count_nonzero(kept))
    if n < MIN_ROWS:
        after = f" after dropping {len(kept) - n:,}" if n < len(kept) else ""
        raise InputError(f"Too few rows: {n}{after}. A fit needs at least {MIN_ROWS}.")
    if n < len(kept):
        frame, columns = frame[kept], {role: column[kept] for role, column in columns.items()}
        X = X if X is None else replace(X, stored=X.stored[kept])

    sources: dict[str, str | Variable | None] = {
        role: source if isinstance(source, str) else None for role, source in given.items()
    }
    for role, code in codes.items():
        sources[role] = variable = learn_variable(code, frame)[0]
        columns[role] = variable.column(frame)
    w, shift = weights_and_offset(columns, n)
    coding, y = read_response(columns, w, shift, str(formula.response), family)

    if y.ndim == 1 and not family.discrete and is_extreme(y, 1e100):
        raise InputError(
            f"The squares of the response {str(formula.response)!r} are beyond floating point. "
            f"Divide it by {np.abs(y).max():.0e}."
        )

    layout, levels = Layout(formula.terms, {}), Codes()
    if X is None:
        layout, X, levels = Layout.learn(formula.terms, frame, drop_aliases=draws_from is None)
    labels = [layout.labels(j) for j in range(len(formula.terms))]
    terms, names, X, constants = named_terms(formula.terms, labels, X, include, heredity)
    if constants.terms:
        live = np.isin(constants.term_order, constants.terms, invert=True)
        _require_no_underflow(frame, compress(formula.terms, ~live))
        layout = layout.only(np.flatnonzero(live).tolist())
    groups = learn_groups(formula.groups, frame, w, coding.family) if formula.groups else ()
    problem = Problem(
        X, y, w, shift, terms, names, str(formula.response), groups=code_groups(groups, frame)
    )
    rows, rare = (frame.index, len(kept) - n, kept), _rare_rows(frame, layout, levels)
    design = Design(
        problem, *rows, layout, coding, sources, constants=constants, rare_rows=rare, groups=groups
    )
    success = formula.success
    if draws_from == "bambi" and success is None and coding.levels:
        ordered = getattr(columns["response"].dtype, "ordered", False)
        success = coding.levels[0] if ordered else min(coding.levels)
    return design if success is None else design.with_success(success)


def _rare_rows(frame: pd.DataFrame, layout: Layout, codes: Codes) -> pd.DataFrame | None:
    own = {factor: own_weights(factor) for factor in codes if min(factor.counts) < RARE}
    rare = [own[factor][codes[factor]] < 1 for factor in own if own[factor].min() < 1]
    if not rare or not all(variable.rowwise for variable in layout.variables):
        return None
    rows = np.flatnonzero(np.any(rare, axis=0))
    return frame.iloc[rows][layout.columns_read(range(len(layout.terms)))].set_axis(rows)


def _require_no_underflow(frame: pd.DataFrame, constant: Iterable[tuple[Part, ...]]) -> None:
    """Refuse a product or a power that is constant only because its columns are so small."""
    computed = [term for term in constant if len(term) > 1 or isinstance(term[0], Code)]
    sizes = frame[columns_in(chain(*computed))].select_dtypes("number").abs().max()
    if len(tiny := sizes[(sizes > 0) & (sizes < 1e-100)]):
        raise InputError(
            f"Column {tiny.index[0]!r} is so small that its products are all 0 in floating point. "
            f"Multiply it by {1 / max(tiny.iloc[0], 1e-300):.0e}."
        )


def population_sd(part: Any) -> Any:
    if not isinstance(part, Code):
        return part
    return replace(part, source=re.sub(r"\bscale\(", "standardize(", part.source))


def read_arguments(
    first: Any, second: Any, weights: Any, offset: Any, family: Family
) -> tuple[pd.DataFrame, Formula, dict[str, Any]]:
    """The frame, the formula, and the source of the response, the weights and the offset."""
    if second is None or (isinstance(first, str) and not is_labelled(second)):
        raise InputError("Pass a formula and a data frame, or the predictors X and the response y.")
    data = second if isinstance(first, str) else first
    reserved = {source for source in (second, weights, offset) if isinstance(source, str)}
    frame = as_frame(data) if reserved else frame_or_outline(data)
    if not isinstance(data, pd.DataFrame | pd.Series | Mapping):  # no row labels to disagree with
        second, weights, offset = (
            v.set_axis(frame.index) if isinstance(v, pd.Series) and len(v) == len(frame) else v
            for v in (second, weights, offset)
        )
    names = frame.columns.tolist()
    reserved |= row_labels(names)
    dot = [name for name in names if name not in reserved]
    if isinstance(first, str):
        formula = parse(first, names, dot)
        response = formula.response
    else:
        response, name = second, getattr(second, "name", second)
        formula = Formula(name if isinstance(name, str) and name else "y", [(c,) for c in dot])
    formula, outcome = survival_sources(formula, response, family)
    named = formula.response
    if (named,) in formula.terms and (
        isinstance(response, str | Code) or frame[named].equals(as_column(response, "y", frame))
    ):
        raise InputError(f"The response {str(named)!r} is also a predictor. Remove it from those.")
    if not formula.terms:
        raise InputError("There are no predictors to choose from. Add at least one.")
    if formula.offset is not None and offset is not None:
        raise InputError(
            "The offset is given twice. Keep offset() in the formula, or ", Hint("offset"), "."
        )
    given = {**outcome, "weights": weights, "offset": formula.offset or offset}
    return frame, formula, {role: v for role, v in given.items() if v is not None}
