"""The summary and the plots of a model average, made from its tables."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from refimpl._checks import require_one_of
from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.inputs.messages import listing, unknown
from refimpl.results.effects import coefficients_by_term
from refimpl.results.summary import Summary, headings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from refimpl.results.averaging import Average

PLOTS = ("inclusion", "positions", "models", "coefficients", "density", "residuals", "smooth")
_SHOWN = 40  # rows of the table of terms
_WIDTH = 56  # of a row's label
_MOST_BARS = 200  # with more terms than this, inclusion is drawn along the columns

Row = Sequence[Any]
"""A tuple of terms, and then some numbers."""


def summarise(fit: Average, lines: list[str], others: dict[str, pd.DataFrame]) -> Summary:
    """The credible sets, the terms, the `others`, the redundant groups and the best models."""
    tables: dict[str, pd.DataFrame] = {}
    if sets := _gathered(_rows(fit.credible_sets())):
        title = "95% credible sets, each of which holds an effect"
        tables |= _by_members(title, sets, "probability", "purity")
    terms = _term_table(fit)
    title, count = "Terms", len(fit.design.problem.terms)
    if count > _SHOWN + 10:
        terms = terms.drop(index="Intercept", errors="ignore")
        shown = max(_SHOWN, int(np.sum(terms["inclusion"] >= 0.5)))
        title = f"The {shown} likeliest of {count:,} terms"
        terms = terms.iloc[
            np.argsort(-terms["inclusion"].to_numpy().round(4), kind="stable")[:shown]
        ]
    if np.isnan(terms.to_numpy()).any():
        title += " (the table of effects has every coefficient)"
    tables |= {title: terms, **others}
    if groups := sorted(_rows(fit.groups()), key=lambda row: -row[1]):
        title = "Redundant groups, and the probability that any member is in"
        tables |= _by_members(title, groups, "any_of")
    return Summary(lines, tables | _model_table(_rows(fit.top_models(5))))


def _rows(table: pd.DataFrame) -> list[Row]:
    return table.to_numpy().tolist()


def _term_table(fit: Average) -> pd.DataFrame:
    """A row for each term. A term with several columns has no one coefficient to show."""
    design, coef, problem = fit.design, fit.coef, fit.design.problem
    labels = ["Intercept"] + [
        problem.column_names[term.columns[0]]
        if len(term.columns) == 1
        else f"{term.name} ({len(term.columns)} columns)"
        for term in problem.terms
    ]
    columns = {"inclusion": np.r_[1, fit._of_all_terms(fit._posterior.inclusion, 1)]}
    if fit.method == "mcmc":
        columns["se"] = np.r_[0, fit._of_all_terms(fit._posterior.inclusion_error, 0)]
    moments = dict(zip(coef.index.tolist(), coef.to_numpy(), strict=True))

    def of(suffix: str) -> Floats:
        return np.array([moments.get(label + suffix, (np.nan, np.nan)) for label in labels]).T

    if design.family.eta_shape:
        columns |= {f"mean[{c}]": of(f"[{c}]")[0] for c in design.family.categories[1:7]}
    else:
        columns["mean"], columns["sd"] = of("")
    first = int(not design.family.reports_intercept)
    return pd.DataFrame(
        np.transpose([*columns.values()])[first:], labels[first:], headings(*columns)
    )


def _listed(words: Sequence[str], joint: str, width: int = _WIDTH) -> str:
    """As many of the words as fit in so many characters."""
    shown = max(1, int(np.searchsorted(np.cumsum([len(w + joint) for w in words]), width)))
    return joint.join(words[:shown]) + f" and {len(words) - shown} more" * (len(words) > shown)


def _gathered(sets: list[Row]) -> list[Row]:
    """Many sets of one term take one row, so that they do not hide the sets of several."""
    alone = [row for row in sets if len(row[0]) == 1]
    if len(alone) <= 3:
        return sets
    first, *rest = (row[0][0] for row in alone)
    least = min(row[1] for row in alone)
    return [((f"each alone: {first}", *rest), least, 1.0), *sets[len(alone) :]]


def _by_members(title: str, rows: list[Row], *columns: str) -> dict[str, pd.DataFrame]:
    """The first ten rows, labelled by their terms."""
    title += f" (10 of {len(rows):,})" * (len(rows) > 10)
    return {title: _table(rows[:10], [_listed(row[0], ", ") for row in rows[:10]], *columns)}


def _table(rows: list[Row], labels: list[str], *columns: str) -> pd.DataFrame:
    return pd.DataFrame(np.array([row[1:] for row in rows]), labels, headings(*columns))


def _model_table(top: list[Row]) -> dict[str, pd.DataFrame]:
    """Models are named in full if they are short, and otherwise by how they differ."""
    models, columns = [row[0] for row in top], ("probability", "log_bayes_factor")
    labels = [" + ".join(model) or "no terms" for model in models]
    if max(map(len, labels)) <= _WIDTH:
        return {"Top models": _table(top, labels, *columns)}
    best = models[0]
    changes = [
        [f"+ {term}" for term in model if term not in best]
        + [f"- {term}" for term in best if term not in model]
        for model in models[1:]
    ]
    labels = [f"the best ({len(best)} terms)", *(_listed(change, " ") for change in changes)]
    named = wrap(f"The best: {_listed(best, ', ', 800)}", 88, break_long_words=False)
    title = "\n".join(["Top models, by how they differ from the best", *named])
    return {title: _table(top, [f"{k}. {label}" for k, label in enumerate(labels, 1)], *columns)}


def plot(fit: Average, kind: str, ax: Axes | None, term: str | None) -> Axes:
    from refimpl import plots

    require_one_of("kind", kind, PLOTS)
    if kind == "residuals":
        return fit._plot_residuals(ax)
    if kind == "smooth":
        return plots.smooth(fit.curve(term), ax=ax)
    if kind == "density":
        name = _one_coefficient(fit, term)
        return plots.density(*fit._marginals.sample(name), name, ax=ax)
    if kind == "coefficients":
        scale = fit._marginals.table["scale"].drop(fit.design.labels([]), errors="ignore")
        owners = {c: term for term, own in coefficients_by_term(fit.design).items() for c in own}
        table = fit.effects().loc[scale.index].assign(term=pd.Series(owners))
        return plots.coefficients(table, ax=ax, scale=scale)
    if kind == "models":
        return plots.top_models(fit._signed_models(15), ax=ax)
    if kind == "positions" or len(fit.inclusion) > _MOST_BARS:
        return plots.inclusion_along(fit.inclusion, fit.credible_sets(), ax=ax)
    sets = fit.credible_sets()
    return plots.inclusion(fit.inclusion, fit.groups(), fit.inclusion_error, ax=ax, sets=sets)


def _one_coefficient(fit: Average, name: str | None) -> str:
    known, by_term = fit.effects().index, coefficients_by_term(fit.design)
    if name is None:
        raise InputError(f"Name the coefficient, as in plot('density', term={known[-1]!r}).")
    if name in known:
        return name
    if name not in by_term:
        raise unknown("coefficient", name, known)
    if len(by_term[name]) > 1:
        raise InputError(f"{name!r} has several coefficients. Name one: {listing(by_term[name])}.")
    return by_term[name][0]
