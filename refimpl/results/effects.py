"""Each coefficient's own posterior under a model average, and each pair of terms' jointness."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from refimpl._checks import interval_levels
from refimpl._parallel import chunks
from refimpl._types import Bools, Floats
from refimpl.averaging.space import unpack
from refimpl.core.group_predictive import without_effects
from refimpl.core.standard import standardize
from refimpl.errors import InputError
from refimpl.inputs import Design

if TYPE_CHECKING:
    from refimpl.results.averaging import Average

LEVELS = np.array([NormalDist().cdf(z) for z in np.linspace(-4, 4, 81)])
"""The levels of the quantiles that are kept. They are evenly spaced on the normal scale."""
JOINTNESS = ("correlation", "probability", "doppelhofer-weeks", "ley-steel")


@dataclass(frozen=True)
class Marginals:
    """A coefficient is zero when its term is out. Otherwise it has a law, kept as its quantiles."""

    table: pd.DataFrame
    """By coefficient: inclusion, mean, sd, mean_if_in, and `scale`, the sd of its column."""
    nonzero: Floats
    """The probability that each coefficient is not zero."""
    quantiles: Floats
    """Of each coefficient when it is not zero, at `LEVELS`."""

    @classmethod
    def of(cls, fit: Average) -> Marginals:
        """The moments are the fit's own. The quantiles come from draws, with a fixed seed."""
        table, size = _moments(fit), 0
        found: list[list[Floats]] = [[] for _ in table.index]
        for drawn in _batches(fit):
            draws = fit.design.table(*drawn)[table.index].to_numpy().T
            size += draws.shape[1]
            for k in np.flatnonzero(draws.any(axis=1)):
                found[k].append(draws[k][draws[k] != 0])
        counts = np.array([sum(map(len, own)) for own in found])
        quantiles = np.zeros((len(table), len(LEVELS)))
        for k in np.flatnonzero(counts):
            ordered = np.sort(np.concatenate(found[k]))
            quantiles[k] = np.interp(LEVELS * counts[k] - 0.5, np.arange(counts[k]), ordered)
        # A term can be in with a coefficient of zero, as the second of two exact copies is, and a
        # spike that is not a point is never zero. Otherwise the inclusion probability is the exact
        # value of what the draws estimate.
        share, exact = counts / size, table["inclusion"].to_numpy()
        agree = np.abs(share - exact) < 3 / np.sqrt(size)
        return cls(table, np.where(agree & (counts > 0), exact, share), quantiles)

    def negative(self) -> Floats:
        """The probability that each coefficient is negative."""
        return self.nonzero * [np.interp(0, row, LEVELS, 0, 1) for row in self.quantiles]

    def quantile(self, level: float) -> Floats:
        """Each coefficient's quantile, with the mass at zero counted."""
        negative, zero = self.negative(), 1 - self.nonzero
        result = np.zeros(len(zero))
        for k in np.flatnonzero((level < negative) | (level > negative + zero)):
            given_in = (level - zero[k] * (level > negative[k])) / self.nonzero[k]
            result[k] = np.interp(given_in, LEVELS, self.quantiles[k])
        return result

    def effects(self, interval: float) -> pd.DataFrame:
        if not (levels := interval_levels(interval)):
            raise InputError("Effects need an interval. Give its probability, such as 0.95.")
        return self.table[["inclusion", "mean", "sd"]].assign(
            lower=self.quantile(levels[0]),
            upper=self.quantile(levels[1]),
            mean_if_in=self.table["mean_if_in"],
            p_positive=self.nonzero - self.negative(),
        )

    def sample(self, name: str, count: int = 2000) -> tuple[Floats, float]:
        """Evenly spaced quantiles of a coefficient when it is not zero, and its mass at zero."""
        k = self.table.index.tolist().index(name)
        values = np.interp((np.arange(count) + 0.5) / count, LEVELS, self.quantiles[k])
        return values[: count * bool(self.nonzero[k])], 1 - float(self.nonzero[k])


def coefficients_by_term(design: Design) -> dict[str, list[str]]:
    """The names of each term's coefficients."""
    intercepts = len(design.labels([]))
    return {term.name: design.labels(term.columns)[intercepts:] for term in design.problem.terms}


def _batches(fit: Average) -> Iterator[tuple[Floats, Floats | None]]:
    """Draws, in batches that take little memory however many columns there are."""
    width, rng = 1 + len(fit.design.problem.column_names), np.random.default_rng(0)
    if fit.family.conjugate:
        every = range(int(np.clip(2**25 // width, 4000, 40_000)))
        yield from (fit.sample(len(every[part]), rng) for part in chunks(len(every), width, 2**23))
    else:  # each draw costs a pass over the rows, so those of the predictions serve
        own = without_effects(fit._predictive)
        yield (own if fit.design.groups else own.draws).sample.in_full(width)


def _moments(fit: Average) -> pd.DataFrame:
    design, problem, posterior = fit.design, fit.design.problem, fit.fitted.posterior
    if fit.family.conjugate:
        scale = problem.factored.lengths[:-1] / np.sqrt(problem.factored.total_weight)
    else:
        parts = chunks(problem.X.shape[1], len(problem.X), 2**21)  # X may be sparse, or in 8 bits
        scales = (standardize(problem.X[:, part], problem.weights)[1].scale for part in parts)
        scale = np.concatenate([[], *(some[1:] for some in scales)])
    inclusion, held = np.ones((2, len(problem.terms)))
    inclusion[problem.candidates] = held[problem.candidates] = posterior.inclusion
    if fit.method == "mcmc":  # the means are over a sample of models, which few rare terms are in
        held[problem.candidates] = sum(
            posterior.weights[part] @ unpack(posterior.models[part], len(posterior.inclusion))
            for part in chunks(len(posterior.weights), len(held), 2**20)
        )
    owner = np.repeat(range(len(held)), [len(term.columns) for term in problem.terms])
    by_column = np.vstack([[1, 1, 1], np.column_stack([inclusion[owner], held[owner], scale])])
    by_name = np.repeat(by_column, len(design.labels([])), axis=0)
    table = pd.DataFrame(by_name, design.labels(), ["inclusion", "held", "scale"])
    table["scale"] *= design.units()
    table = table.join(fit.coef, how="inner")
    return table.assign(mean_if_in=table["mean"] / table.pop("held").replace(0, np.nan))


def as_ratios(effects: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The slopes' effects as the factors by which they multiply the odds, a rate or a hazard."""
    logged = design.problem.response_name.startswith(("log(", "np.log("))
    name = design.family.ratio or ("median_ratio" if logged else None)
    if name is None:
        raise InputError(
            f"The coefficients of a {design.family.label} fit are not the logs of ratios. Leave "
            "ratios=True out, or use a logit or log link, or the response log(y)."
        )
    slopes = effects.drop(index=design.labels([]), errors="ignore").drop(columns="sd")
    with np.errstate(over="ignore"):
        for column in ("mean", "lower", "upper", "mean_if_in"):
            slopes[column] = np.exp(slopes[column])
    return slopes.rename(columns={"mean": name, "mean_if_in": f"{name}_if_in"})


def jointness(models: Bools, weights: Floats, measure: str) -> Floats:
    """For each pair of columns of `models`, a measure of their table of in and out."""
    held, out = models.astype(float), (~models).astype(float)
    both, neither = held.T * weights @ held, out.T * weights @ out
    first = held.T * weights @ out  # the row's term without the column's
    with np.errstate(divide="ignore", invalid="ignore"):
        if measure == "probability":
            return both
        if measure == "doppelhofer-weeks":
            return np.log(both * neither) - np.log(first * first.T)
        if measure == "ley-steel":
            return both / (first + first.T)
        sd = np.sqrt(np.diag(both) * np.diag(neither))
        return np.nan_to_num((both * neither - first * first.T) / np.outer(sd, sd)).clip(-1, 1)
