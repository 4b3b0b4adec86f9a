"""The tables and the account that `select` returns, from the arrays of its study."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from refimpl._parallel import chunks
from refimpl._types import Floats, Ints
from refimpl.api.references import Reference
from refimpl.core.problem import Problem
from refimpl.inputs.messages import listing
from refimpl.results.fit_check import PointFit
from refimpl.results.selection import ELPD_COLUMNS, Path
from refimpl.selection.scoring import psis
from refimpl.selection.scoring.measures import performance
from refimpl.selection.validation.study import Study
from refimpl.selection.validation.tally import Tally


def assemble(
    reference: Reference,
    study: Study,
    tally: Tally,
    validation: str,
    labels: pd.Index,
    kl: list[float],
    finish: Callable[..., Any],
    new_groups: tuple[bool, ...],
) -> Path:
    """`validation` names the method, and `labels` the rows that it may hold out."""
    problem, options = study.projector.problem, study.options
    names = np.array([term.name for term in problem.terms], dtype=object)
    order = list(dict.fromkeys(j for subset in study.subsets for j in subset))
    subsets = [tuple(names[j] for j in order if j in subset) for subset in study.subsets]
    entering = [
        ", ".join(term for term in after if term not in before)
        for before, after in zip([(), *subsets], subsets, strict=False)
    ]
    sizes, tested = pd.RangeIndex(len(subsets), name="size"), np.flatnonzero(tally.tested)
    scores = tally.sums[..., tested] / tally.tested[tested]
    if len(tested):
        rows = tally.problem.rows(tested)
        table = pd.DataFrame(performance(scores, rows, reference.family, study.subsets))
        if rows.groups and any(new_groups):  # the rows of a new group err together
            fewest = np.where(new_groups, rows.groups.levels, np.inf).argmin()
            labels_of_rows = rows.groups.places[:, rows.groups.blocks[fewest].columns.start]
            for name, lpd in ("elpd_se", scores[:, 0]), ("diff_se", scores[:, 0] - scores[-1, 0]):
                table[name] = np.fmax(_error_by_group(lpd, labels_of_rows), table[name])
    else:
        table = pd.DataFrame(np.nan, range(len(scores)), ELPD_COLUMNS)
    own = table.iloc[-1].drop(table.filter(like="diff").columns).rename("reference")
    table = table.iloc[:-1].set_axis(sizes).assign(kl=kl)
    table.insert(0, "term", entering)

    proportions = None
    if options.validate_search:
        shown = list(dict.fromkeys([*order, *np.argwhere(tally.entered)[:, 1].tolist()]))
        proportions = pd.DataFrame(tally.entered[1:, shown] / tally.folds, sizes[1:], names[shown])
    pareto_k = None
    refitted, unreliable = labels[tally.refitted], labels[tally.doubtful & ~tally.refitted]
    if validation == "leave-one-out":
        pareto_k = pd.Series(tally.pareto_k, labels, name="pareto_k")
    return Path(
        names[order].tolist(),
        subsets,
        table,
        own,
        pd.DataFrame(scores[:, 0].T, labels[tested], [*sizes, "reference"]),
        proportions,
        pareto_k,
        refitted,
        unreliable,
        _account(reference, study, validation)
        + _on_groups(reference, problem, validation, new_groups)
        + _doubts(reference, refitted, unreliable, tally),
        len(problem.candidates),
        finish,
    )


def _account(reference: Reference, study: Study, validation: str) -> list[str]:
    design, problem, options = reference.design, study.projector.problem, study.options
    lines = [
        f"{options.method.capitalize()} search for {design.outcome} ({reference.family.name}): "
        f"{len(problem.y):,} rows, up to {options.max_size} of {len(problem.candidates):,} terms"
    ]
    lines += design.notes() + _point_fit(reference).lines("Check of fit, for the reference")
    if problem.forced:
        lines.append(f"Always in: {listing(problem.terms[j].name for j in problem.forced)}")
    if (draws := study.projector.draws).condensed:
        lines.append(f"{len(draws)} points with the posterior's mean and covariance stand for it")
    if options.pooled:
        lines.append("With so many subsets, kl is the loss of all the draws as one cluster")
    if study.projector.keeps_state:
        lines.append("Projections are linearized; linearize=False makes them exact")
    if not validation:
        lines.append("Not validated")
    elif options.validate_search:
        lines.append(f"Validated by {validation}, with the search repeated in every fold")
    elif validation.endswith("test rows"):
        lines.append(f"Validated on {validation}")
    else:
        lines.append(f"Scored by {validation}, but the search saw every row: elpd is optimistic")
    return lines


def _error_by_group(terms: Floats, labels: Ints) -> Floats:
    """The standard error of each row's sum of `terms`, if whole groups are what is sampled."""
    sums = pd.DataFrame(terms.T - terms.mean(axis=1)).groupby(labels).sum()
    return np.sqrt(len(sums)) * sums.std().to_numpy()


def _on_groups(
    reference: Reference, problem: Problem, validation: str, new: tuple[bool, ...]
) -> list[str]:
    """Which group terms are kept, and which question the validation answers."""
    if not problem.groups:
        return []
    lines = (
        []
        if problem.terms[-1].name in problem.groups.names
        else [f"Every submodel keeps {', '.join(problem.groups.names)}"]
    )
    factors = [coding.spec.factor for coding in reference.design.groups]
    kinds = dict(zip(factors, new or [False] * len(factors), strict=True))
    levels = (f"{'new' if fresh else 'known'} levels of {name}" for name, fresh in kinds.items())
    return lines + [f"The scores are for new rows in {' and '.join(levels)}"] * bool(validation)


def _point_fit(reference: Reference) -> PointFit:
    draws, problem = reference.posterior, reference.design.problem
    if problem.groups:  # one draw, for the reason that `PointFit.at` gives
        return PointFit.of(reference.design, draws[:1].eta(problem)[:, 0], draws.aux, 0)
    mean = replace(draws[:1], values=draws.values.mean(axis=0)[None])
    columns = problem.X.shape[1]
    parts = chunks(len(problem.y), columns, 2**20)  # X may be sparse, or in 8 bits
    eta = np.concatenate([mean.eta(problem, rows)[:, 0] for rows in parts])
    size = np.count_nonzero(draws.values) / len(draws) if draws.linear else columns
    return PointFit.of(reference.design, eta, draws.aux, min(size, len(eta) / 2))


def _doubts(
    reference: Reference, refitted: pd.Index, unreliable: pd.Index, tally: Tally
) -> list[str]:
    def high(rows: pd.Index) -> str:
        return (
            f"Pareto k is above {psis.threshold(len(reference.posterior)):.2f} in "
            f"{len(rows):,} of {len(reference.design.index):,} rows ({listing(rows)})"
        )

    lines, obstacle = [], tally.obstacle
    if len(refitted):
        how = "each" if tally.refits == len(refitted) else f"them, in {tally.refits} groups"
        lines.append(f"{high(refitted)}; the reference was refitted without {how}")
    if len(unreliable):
        remedy = (
            f"The reference cannot be refitted without such a row: {obstacle}"
            if obstacle
            else "Use more draws, or give the reference a refit= function so that those rows are "
            "left out exactly."
        )
        lines.append(f"{high(unreliable)}, so their leave-one-out scores may be too good. {remedy}")
    return lines
