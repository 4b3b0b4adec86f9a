"""The prior of a generalized linear model, and the coordinates in which it is simple.

The linear predictor is measured in units in which one observation has an information of 1, and the
columns are made orthonormal. The slopes then have independent normal priors, whose precision
n / g is called the ridge.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from refimpl._types import Backend, Floats, Ints
from refimpl.core.compact import CompactColumns, CompactMatrix, residuals_of
from refimpl.core.newton import NormalPrior, Observations, expand, maximize
from refimpl.core.problem import Problem
from refimpl.core.standard import Factored, Scaling, standardize
from refimpl.errors import InputError
from refimpl.families import Family
from refimpl.priors.g_prior import GLaw

INTERCEPT_SD = 10.0
FORCED_SD = 1.25
"""Of a forced term's effect over its distinct values. On the logit scale it is 2.5."""
LARGEST_G = 16.0
"""A random g is cut off at this multiple of n. Else a separating slope would have no mean."""


@dataclass(frozen=True, eq=False)
class _Residuals:
    """Stands in for `GlmDesign.columns`, and works out only the part that is asked for."""

    X: Floats
    which: Ints
    scaling: Scaling
    overlap: Floats
    forced: Floats
    unit: float

    def __len__(self) -> int:
        return len(self.which)

    def __getitem__(self, key: Any) -> Floats:
        """Some columns over all the rows, or all the columns over a slice of the rows."""
        own, rows = key if isinstance(key, tuple) else (key, slice(None))
        raw = self.X[rows].T[self.which] if isinstance(key, tuple) else self.X[:, self.which[own]].T
        part = np.ascontiguousarray(raw)
        part -= self.scaling.centre[own, None]
        part /= self.scaling.scale[own, None]
        if len(self.forced):
            part -= self.overlap[own] @ self.forced[:, rows]
        return np.multiply(part, self.unit, out=part)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self[:, :]


@dataclass(frozen=True)
class GlmDesign:
    """Columns, one to a row, whose weighted mean square is at most one unit of η."""

    rows: Observations
    n: int
    """The number of observations, as the family counts them."""
    fixed: Floats
    """In every model: the intercept, and an orthonormal basis of the forced columns."""
    columns: Floats | _Residuals
    """What those leave of each candidate column. Sparse or 8-bit data stay as they are: wide ones
    as `CompactColumns`, here and in `short`."""
    short: Floats
    """Fewer rows with the same inner products, in that unit."""
    metric: Floats
    """One observation's information about its K linear predictors, in that unit."""
    start: Floats
    """The auxiliary parameters and the coefficients of `fixed`, near the null model's fit."""
    prior: NormalPrior
    """On those."""

    @cached_property
    def head(self) -> int:
        """The number of parameters that come before the slopes."""
        return len(self.start)

    @property
    def dispersions(self) -> int:
        """The number of auxiliary parameters, unless they are cutpoints between categories."""
        return 0 if self.rows.family.categories else self.rows.auxiliaries

    @property
    def compact(self) -> bool:
        """Whether `columns` must be read a part at a time, since no kernel can read them."""
        return isinstance(self.columns, _Residuals)

    def holding(self, chosen: Ints) -> tuple[GlmDesign, Ints]:
        """A design that holds the chosen columns as floats, and their places in it."""
        if not self.compact:
            return self, chosen
        used = np.unique(np.append(chosen[chosen >= 0], 0))[: len(self.columns)]
        part = replace(self, columns=self.columns[used], short=self.short[used])
        return part, np.where(chosen < 0, -1, used.searchsorted(chosen))

    def slope_metric(self, columns: int) -> Floats:
        """`metric` for each of so many columns."""
        size = columns * len(self.metric)
        return (np.eye(columns)[:, None, :, None] * self.metric[:, None]).reshape(size, size)

    def information(self) -> float:
        """The data's about the intercept, in observations."""
        curvature = (
            self.rows.likelihood().expand(*self.rows.split(self.fixed.T, self.start)).curvature
        )
        return float(curvature.sum() * self.fixed[0, 0] ** 2 / len(self.metric))

    def without_priors(self) -> GlmDesign:
        """For maximum likelihood. What is left keeps an auxiliary parameter on a plateau finite."""
        precision, count = np.zeros((self.head, self.head)), self.rows.auxiliaries
        precision[np.diag_indices(count)] = 1e-7
        precision[count, count] = self.prior.precision[count, count] * (
            not self.rows.family.has_intercept
        )
        return replace(self, prior=self.prior._replace(precision=precision))

    def with_slopes(self, columns: int, ridge: float) -> NormalPrior:
        """The prior of a model with so many orthonormal candidate columns."""
        head, size = self.head, self.head + columns * len(self.metric)
        centre, precision = np.zeros(size), np.zeros((size, size))
        centre[:head], precision[:head, :head] = self.prior
        precision[head:, head:] = ridge * self.slope_metric(columns) if ridge else 0
        return NormalPrior(centre, precision)


@dataclass(frozen=True)
class RawScale:
    """The way from coefficients of a `GlmDesign`'s columns, the fixed ones first, to raw ones."""

    places: Ints
    """Where each column's raw coefficient goes."""
    fixed: Floats
    """The raw intercept and forced coefficients, which depend on every column's."""
    factors: Floats
    """The others are multiples of their own."""

    def __call__(self, chosen: Ints, coefficients: Floats) -> tuple[Ints, Floats]:
        """For models with the candidate columns `chosen`, and a second axis of their columns.

        Padding has the place -1.
        """
        count = len(self.fixed)
        own = np.empty((len(chosen), count + chosen.shape[1]), dtype=np.intp)
        own[:, :count], own[:, count:] = np.arange(count), chosen + count * (chosen >= 0)
        flat = coefficients.reshape(*own.shape, -1)
        raw = flat * self.factors[own][..., None]
        raw[:, :count] = np.swapaxes(self.fixed.T[own], 1, 2) @ flat
        return np.where(own < 0, -1, self.places[own]), raw.reshape(coefficients.shape)


def working_problem(problem: Problem, family: Family) -> Problem:
    """A linear problem on the same columns, whose response is the null model's score residual."""
    _require_support(problem, family)
    rows = Observations(family, problem.y, problem.weights, problem.offset)
    intercept, free = family.start(problem.y, problem.weights, problem.offset)
    at_start = rows.split(np.ones((len(rows.y), 1)), np.r_[free, intercept])
    score = rows.likelihood().expand(*at_start).score.reshape(len(rows.y), -1).sum(axis=1)
    return replace(problem, y=score / problem.weights, offset=np.zeros(len(score)))


def prepare(
    problem: Problem, factored: Factored, family: Family, backend: Backend
) -> tuple[GlmDesign, RawScale]:
    """Standardize a problem, and set the priors that all its models share.

    `factored` is that of any problem with the same columns and weights.
    """
    rows = Observations(family, problem.y, problem.weights, problem.offset)
    forced, candidates = map(problem.columns_of, (problem.forced, problem.candidates))
    _require_noise(problem, family)
    (Q, R), scaling = np.linalg.qr(factored.columns[forced].T), factored.scaling
    (short, overlap), inverse = residuals_of(factored.columns, candidates, Q.T), np.linalg.inv(R)
    fixed = scaling[np.r_[0, 1 + forced]].apply(problem.X[:, forced])
    fixed[1:] = inverse.T @ fixed[1:]

    intercept, free = family.start(problem.y, problem.weights, problem.offset)
    information = np.atleast_2d(_unit_information(rows, np.r_[free, intercept], backend))
    unit, K = float(information.diagonal().mean() ** -0.5), len(information)
    start = np.r_[free, intercept / unit, np.zeros(len(forced) * K)]
    centre, sd = family.auxiliary_prior(problem.y, problem.weights, problem.offset)
    shared, precision = np.zeros((len(fixed), len(fixed))), np.zeros((len(start), len(start)))
    shared[1:, 1:] = _forced_precision(problem, fixed[1:])
    if family.unit_information is None:  # the null model's scale does not bound an effect
        shared /= 16**2
    shared[0, 0] = INTERCEPT_SD**-2 if family.has_intercept else 1e8  # else it is held at zero
    precision[len(free) :, len(free) :] = np.kron(shared, information * unit**2)
    precision[np.diag_indices(len(free))] = sd**-2.0
    prior = NormalPrior(np.r_[centre, start[len(free) :]], precision)
    columns: Any = _Residuals(
        problem.X, candidates, scaling[1 + candidates], overlap, fixed[1:], unit
    )
    if isinstance(short, CompactColumns):
        columns = short.unweighted(unit * np.sqrt(factored.total_weight))
    elif not isinstance(problem.X, CompactMatrix):
        columns = columns[:, :]
    design = GlmDesign(
        rows,
        family.sample_size(problem.y, problem.weights),
        fixed * unit,
        columns,
        short,
        information * unit**2,
        start,
        prior,
    )

    places = np.r_[0, 1 + forced, 1 + candidates]
    factors, count = unit / scaling.scale[places], len(fixed)
    lift = np.eye(count, len(places)) * factors
    lift[1:, 1:] = factors[1:count, None] * np.c_[inverse, -inverse @ overlap.T]
    lift[0] -= scaling.centre[places[:count]] @ lift
    lift[0, count:] -= (scaling.centre[places] * factors)[count:]
    lift[0] *= family.has_intercept
    return design, RawScale(places, lift, factors)


def _forced_precision(problem: Problem, basis: Floats) -> Floats:
    """Each distinct value of a term counts once, so that a rare level has no vast prior."""
    precision, first = np.zeros((len(basis), len(basis))), 0
    for term in (problem.terms[j] for j in problem.forced):
        value = np.unique(problem.X[:, term.columns], axis=0, return_inverse=True)[1].ravel()
        weights = problem.weights / np.bincount(value, problem.weights)[value]
        own = slice(first, first := first + len(term.columns))
        spread = np.cov(basis[own], aweights=weights, ddof=0)
        precision[own, own] = len(term.columns) * spread / FORCED_SD**2
    return precision


def _require_support(problem: Problem, family: Family) -> None:
    """A family in plain Python may state no rules, but must give every response some density."""
    if family.kernel is not None or family.censored:
        return
    y, weights = problem.y, problem.weights
    with np.errstate(all="ignore"):
        intercept, free = family.start(y, weights, problem.offset)
        eta = np.add.outer(problem.offset, np.nan_to_num(intercept, posinf=0, neginf=0))
        possible = np.isfinite(family.log_density(y, eta, weights, *family.constrain(free)))
    if not possible.all():
        raise InputError(
            f"The response {problem.response_name!r} holds {y[possible.argmin()]:g}, whose log "
            f"density under the {family.name} family is not finite. Correct or remove such rows."
        )


def _require_noise(problem: Problem, family: Family) -> None:
    """Refuse a continuous response that the columns give exactly: its spread would be zero."""
    n, width = len(problem.y), problem.X.shape[1] + 1
    if family.discrete or not family.independent_rows or width > n / 2:
        return
    rows = slice(None, None, 1 + n // (8 * width + 1000))  # enough to show any noise
    eta = (family.linear_predictor(problem.y) - problem.offset)[rows]
    Z = standardize(problem.X[rows], problem.weights[rows])[0]
    miss = eta - np.linalg.lstsq(Z.T, eta, rcond=None)[0] @ Z
    if np.abs(miss).max() < 1e-10 * np.ptp(eta):
        raise InputError(
            f"The response {problem.response_name!r} has no noise: on the scale of its link, the "
            "predictors give it exactly. Leave out any predictor that was computed from it."
        )


def _unit_information(rows: Observations, start: Floats, backend: Backend) -> Floats | float:
    """The family's own or, if its linear predictor has units, that of the intercept's fit."""
    family, ones, count = rows.family, np.ones((1, len(rows.y))), rows.auxiliaries
    if (own := family.unit_information) is not None:
        return own
    centre, sd = family.auxiliary_prior(rows.y, rows.weights, rows.offset)
    flat = np.zeros(rows.predictors)
    prior = NormalPrior(np.r_[centre, flat], np.diag(np.r_[sd**-2.0, flat]))
    null = maximize(rows, ones, start[None], 1e-10, prior=prior, backend=backend).parameters
    hessian = expand(rows, ones.T[None], np.zeros(1, dtype=np.intp), null, prior)[2][0]
    return hessian[count:, count:] / family.sample_size(rows.y, rows.weights)


@lru_cache(maxsize=64)
def ridge_laws(prior: GLaw, n: int, forced: int, columns: int, most: int) -> Floats:
    """For each number of slopes up to `most`, ridges and the logs of their probabilities.

    The result has the shape (sizes, 2, nodes), and is padded with ridges of probability zero.
    """
    laws, n = [], max(n, forced + 2)
    for size in range(most + 1):
        # The laws that depend on the size are stated for models that leave a residual.
        stated = min(max(size, 1), n - forced - 1)
        g, log_mass = prior.nodes(n, stated, forced=forced, columns=columns, wald=LARGEST_G * n)
        if len(g) > 1:
            beyond = g >= LARGEST_G * n
            g = np.r_[g[~beyond], LARGEST_G * n]
            log_mass = np.r_[log_mass[~beyond], np.logaddexp.reduce(log_mass[beyond])]
        # Even with no signal, the posterior has no weight to the left of this.
        logs = log_mass - size / 2 * np.log1p(g)
        first = np.argmax(logs > logs.max() - 20)
        laws.append((n / g[first:], log_mass[first:]))
    table = np.ones((most + 1, 2, (max(len(ridges) for ridges, _ in laws) + 3) // 4 * 4))
    table[:, 1] = -np.inf
    for row, law in zip(table, laws, strict=True):
        row[:, : len(law[0])] = law
    return table
