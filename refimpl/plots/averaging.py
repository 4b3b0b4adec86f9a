"""Plots of a model average."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from refimpl.errors import InputError
from refimpl.plots._axes import (
    BLUE,
    COLOURS,
    GREY,
    MAX_TERMS,
    ORANGE,
    label_rows,
    label_ticks,
    legend_above,
    prepare,
    share,
    shortened,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_MODELS = 15
_MAX_MEMBERS = 5
_DASHES = ("-", "--", ":", "-.")


def inclusion(
    probabilities: pd.Series,
    groups: pd.DataFrame | Sequence[Sequence[str]] = (),
    errors: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw inclusion probabilities as bars, with redundant terms side by side in a shaded band.

    Parameters
    ----------
    probabilities : pandas.Series
        The probability of each term. Up to 30 are shown.
    groups : pandas.DataFrame, or sequence of sequences of str
        Terms that stand in for each other, and so share their probability. With the table of
        ``fit.groups()``, a band is as long as the probability that any of its terms is in.
    errors : pandas.Series, optional
        The half-width of each error bar.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> import pandas as pd, refimpl as ri
    >>> ax = ri.plots.inclusion(pd.Series({"a": 0.5, "b": 0.9, "c": 0.5}), groups=[("a", "c")])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['a', 'c', 'b']
    """
    value: dict[Any, float] = probabilities.to_dict()
    if isinstance(groups, pd.DataFrame):
        legend = "any of a redundant group"
        joint = dict(zip(map(tuple, groups["terms"]), groups["any_of"], strict=True))
    else:
        legend, joint = "redundant group", dict.fromkeys(map(tuple, groups), 1.0)
    joint = {tuple(sorted(g, key=lambda n: -value[n])): p for g, p in joint.items() if len(g) > 1}
    grouped = {name for block in joint for name in block}
    blocks = [*joint, *((name,) for name in value if name not in grouped)]
    blocks.sort(key=lambda block: -min(joint.get(block, 1), sum(value[name] for name in block)))

    each = MAX_TERMS if len(value) <= MAX_TERMS else max(_MAX_MEMBERS, MAX_TERMS // len(blocks))
    names: list[str] = []
    bands = []
    for block in blocks:
        shown = block[: min(each, MAX_TERMS - len(names))]
        if shown and len(block) > 1:
            bands.append((len(names), len(shown), block))
        names += shown

    ax = prepare(ax, rows=len(names))
    heights = [value[name] for name in names]
    ax.barh(
        range(len(names)), heights, 0.7, color=[ORANGE if n in grouped else BLUE for n in names]
    )
    if errors is not None and errors.max() > 1e-3:
        ax.errorbar(heights, range(len(names)), xerr=errors[names], fmt="none", color="black", lw=1)
    for k, (start, count, block) in enumerate(bands):
        top, bottom, label = start - 0.45, start + count - 0.55, None if k else legend
        ax.axhspan(
            top, bottom, 0, joint[block], color=ORANGE, alpha=0.25, lw=0, zorder=0, label=label
        )
        if note := share(count, len(block)):
            ax.text(0.99, bottom, note, ha="right", va="bottom", size="small")
    if bands:
        legend_above(ax)
    ax.axvline(0.5, color=GREY, lw=0.8, ls=":")
    label_rows(ax, names, share(len(names), len(value)))
    ax.set(xlim=(0, 1), xlabel="Posterior inclusion probability")
    return ax


def top_models(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw which terms the likeliest models hold: a row for each term, a column for each model.

    Parameters
    ----------
    table : pandas.DataFrame
        Columns ``terms`` (tuples of names) and ``probability``. Up to 15 models are shown.
    ax : matplotlib.axes.Axes, optional
    """
    best = table.nlargest(_MAX_MODELS, "probability")
    mass: dict[str, float] = defaultdict(float)
    for terms, probability in zip(best["terms"], best["probability"], strict=True):
        for name in terms:
            mass[name] += probability
    names = sorted(mass, key=lambda name: -mass[name])[:MAX_TERMS]

    ax = prepare(ax, rows=len(names) + 1)
    for k, terms in enumerate(best["terms"]):
        rows = np.array([row for row, name in enumerate(names) if name in terms])
        ax.bar(np.full(len(rows), k), 0.85, 0.9, bottom=rows - 0.425, color=BLUE)
    label_rows(ax, names or ["(intercept only)"], share(len(names), len(mass)))
    label_ticks(ax.xaxis, [f"{probability:#.2g}" for probability in best["probability"]])
    ax.tick_params(axis="x", rotation=90 if len(best) > 6 else 0)
    ax.set(xlim=(-0.6, len(best) - 0.4), xlabel="Posterior probability of each model")
    return ax


def coefficients(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each coefficient's mean, with one and two standard deviations on either side.

    Parameters
    ----------
    table : pandas.DataFrame
        Columns ``mean`` and ``sd``, by coefficient. The 30 furthest from zero, in standard
        deviations, are shown; the intercept is not.
    ax : matplotlib.axes.Axes, optional
    """
    slopes = table.drop(index="Intercept", errors="ignore")
    strength = (slopes["mean"].abs() / slopes["sd"]).fillna(0)
    shown = slopes.loc[strength.nlargest(MAX_TERMS).index]
    mean, sd, rows = shown["mean"], shown["sd"], np.arange(len(shown))

    ax = prepare(ax, rows=len(shown), width=7.2)
    ax.axvline(0, color=GREY, lw=0.8)
    ax.hlines(rows, mean - 2 * sd, mean + 2 * sd, color=BLUE, lw=1)
    ax.hlines(rows, mean - sd, mean + sd, color=BLUE, lw=3)
    ax.plot(mean, rows, "o", color=BLUE, markerfacecolor="white", markersize=5)
    label_rows(ax, list(shown.index), share(len(shown), len(slopes), "coefficients"))
    ax.set_xlabel("Posterior mean ± 1 and 2 sd")
    # Coefficients have their own units, so some are too small to be read from the axis.
    figures = ax.secondary_yaxis("right")
    figures.set_ticks(rows, [f"{m:.3g} ± {s:.3g}" for m, s in zip(mean, sd, strict=True)])
    figures.tick_params(length=0, labelsize="small")
    figures.spines["right"].set_visible(False)
    return ax


def sensitivity(
    table: pd.DataFrame, model: Any = None, x: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one model's probability against a hyperparameter, in a colour for each strategy.

    Parameters
    ----------
    table : pandas.DataFrame
        Long, with columns ``strategy``, ``g``, ``d``, ``a``, ``model`` and ``probability``.
    model : optional
        A value of the ``model`` column. By default, the likeliest on average.
    x : {"g", "d", "a"}, optional
        By default, the one with the most values. Each setting of the others has its own line.
        A table with one setting is drawn as bars.
    ax : matplotlib.axes.Axes, optional
    """
    settings = ["g", "d", "a"]
    if model is None:
        model = table.groupby("model", sort=False)["probability"].sum().idxmax()
    model = tuple(model) if isinstance(model, list) else model
    rows = table[[value == model for value in table["model"]]]
    if rows.empty:
        raise InputError(f"The table has no model {model!r}. Pass a value of its model column.")
    if x is None:
        x = max(settings, key=lambda name: rows[name].nunique())
    if x not in settings:
        raise InputError(f"x must be 'g', 'd' or 'a', not {x!r}.")

    ax = prepare(ax)
    name = " + ".join(shortened([model] if isinstance(model, str) else model)) or "intercept only"
    label = fill(f"P({name})", 40, max_lines=4, placeholder=" …)")
    ax.set_ylabel(label, parse_math=False, usetex=False)
    ax.set_ylim(0, 1.02)
    if rows["strategy"].is_unique:
        ax.bar(range(len(rows)), rows["probability"], 0.6, color=COLOURS)
        label_ticks(ax.xaxis, rows["strategy"])
        return ax
    # A setting that follows x, as the default a follows d, makes no line of its own.
    varied = [name for name in settings if rows.groupby(x)[name].nunique().max() > 1]
    captions = [", ".join(f"{n} = {row[n]:.4g}" for n in varied) for row in rows.to_dict("records")]
    dashes = dict(zip(dict.fromkeys(captions), cycle(_DASHES)))
    rows = rows.assign(caption=captions).sort_values(x, kind="stable")
    for k, (strategy, part) in enumerate(rows.groupby("strategy", sort=False)):
        style: dict[str, Any] = {"marker": "os^vDP"[k % 6], "ms": 4, "color": COLOURS[k % 6]}
        for j, (caption, line) in enumerate(part.groupby("caption", sort=False)):
            name = "" if j else str(strategy)
            ax.plot(line[x], line["probability"], ls=dashes[str(caption)], label=name, **style)
    if rows[x].max() >= 20 * rows[x].min() > 0:
        ax.set_xscale("log")
    if 1 < len(dashes) <= len(_DASHES):
        for caption, dash in dashes.items():
            ax.plot([], [], color=GREY, ls=dash, label=caption)
    crowded = len(dashes) > len(_DASHES)
    ax.set_xlabel(f"{x} (a line for each {' and '.join(varied)})" if crowded else x)
    legend_above(ax)
    return ax
