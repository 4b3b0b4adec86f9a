"""Newton's method for the likelihood of any family, for many fits at once.

A fit's parameters are the family's auxiliary ones, unconstrained, and then its coefficients. With K
linear predictors, that of column j in predictor k is number jK + k among those.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.families import Family
from refimpl.families.likelihood import Likelihood

MAX_STEPS = 200
DAMPING = 1e-14
"""This share of the Hessian's diagonal is added to it, which keeps a step finite. It does not
enter the objective, so it does not move the maximum."""
ROUNDING = 1e-12
"""A change in the objective below this share of it may be rounding error."""
_ALL = slice(None)


@dataclass(frozen=True)
class Observations:
    """The rows that are fitted: to their responses, or to each of the `targets` of a projection."""

    family: Family
    y: Floats
    weights: Floats
    offset: Floats
    targets: Floats | None = None

    @property
    def predictors(self) -> int:
        """K, the number of linear predictors in a row."""
        return prod(self.family.eta_shape)

    @property
    def auxiliaries(self) -> int:
        """The number of auxiliary parameters that are fitted."""
        return 0 if self.family.profiled else len(self.family.auxiliary)

    @property
    def compiled(self) -> bool:
        """Whether a kernel has this likelihood. NumPy computes any other."""
        return self.family.kernel is not None

    @property
    def kind(self) -> tuple[int, int, bool]:
        """What decides the cost of a row."""
        return self.predictors, self.auxiliaries, self.compiled

    def likelihood(self, which: Ints | slice = _ALL) -> Likelihood:
        """With targets, it has a leading axis for those that `which` lists."""
        if self.targets is None:
            return self._observed
        return self.family.cross_entropy(self.y, self.weights, self.targets[which])

    @cached_property
    def _observed(self) -> Likelihood:
        return self.family.likelihood(self.y, self.weights)

    def only(self, part: slice) -> Observations:
        """A range of the rows, which have no targets."""
        if part.stop - part.start == len(self.y):
            return self
        return Observations(self.family, self.y[part], self.weights[part], self.offset[part])

    def split(self, X: Floats, parameters: Floats) -> tuple[Floats, Floats]:
        """Each fit's η and auxiliary parameters. X is one design, or one for each fit."""
        free, coefficients = np.split(parameters, [self.auxiliaries], axis=-1)
        coefficients = coefficients.reshape(*free.shape[:-1], X.shape[-1], self.predictors)
        eta = X @ coefficients + self.offset[:, None]
        return eta if self.family.eta_shape else eta[..., 0], free


class NormalPrior(NamedTuple):
    """On a fit's parameters. Where the precision is zero, the prior is flat."""

    centre: Floats
    precision: Floats


class Maximum(NamedTuple):
    """A row for each fit."""

    parameters: Floats
    value: Floats
    """The log-likelihood, plus the exponent of the prior."""
    step: Floats
    """The largest entry of the last step. It stays large where the maximum is at infinity."""


def maximize(
    rows: Observations,
    columns: Floats,
    start: Floats,
    tolerance: float = 1e-14,
    chosen: Ints | None = None,
    which: Ints | None = None,
    prior: NormalPrior | None = None,
    backend: Backend = "cython",
) -> Maximum:
    """Climb from each row of `start`, until the Newton decrement is below `tolerance`.

    The decrement is the squared length of a step, in standard errors. The last step is still taken.
    `columns` has a row for each column of the design. Fit i has the columns `chosen[i]`, which is
    padded at its end with -1, and the target `which[i]`: by default every column, and target i.
    """
    count, size = start.shape
    chosen = np.arange(len(columns))[None] if chosen is None else chosen
    which = np.arange(count) if which is None else which
    prior = prior or NormalPrior(np.zeros(size), np.zeros((size, size)))
    return twin(newton, backend if rows.compiled else "reference")(
        rows, np.ascontiguousarray(columns), chosen, which, start, prior, tolerance
    )


def newton(
    rows: Observations,
    columns: Floats,
    chosen: Ints,
    which: Ints,
    start: Floats,
    prior: NormalPrior,
    tolerance: float,
) -> Maximum:
    """`maximize` with every argument given. A single row of `chosen` serves every fit."""
    result = Maximum(np.array(start, dtype=float), *np.empty((2, len(start))))
    for part in chunks(len(start), len(rows.y) * (start.shape[1] + 8), 2**18):
        own = chosen if len(chosen) == 1 else chosen[part]
        X = np.swapaxes(columns[own] * (own >= 0)[..., None], 1, 2)
        found = climb(rows, X, which[part], result.parameters[part], prior, tolerance)
        result.parameters[part], result.value[part], result.step[part] = found
    return result


def climb(
    rows: Observations, X: Floats, which: Ints, start: Floats, prior: NormalPrior, tolerance: float
) -> Maximum:
    """Newton's method, which halves a step until it gains. X is a stack of one design or of all."""
    parameters, size = np.array(start), np.full(len(start), np.inf)
    value, gradient, hessian = expand(rows, X, which, parameters, prior)
    active, previous = np.arange(len(start)), np.full(len(start), np.inf)
    for _ in range(MAX_STEPS):
        step = np.linalg.solve(definite(hessian[active]), gradient[active, :, None])[..., 0]
        decrement = np.sum(step * gradient[active], axis=1)
        size[active], noise = np.abs(step).max(axis=1, initial=0), ROUNDING * (1 + np.abs(value))
        stalled = (0.9 * previous[active] < decrement) & (decrement < 1e3 * noise[active])
        done = (decrement < tolerance) | stalled
        parameters[active[done]] += step[done]
        value[active[done]] += decrement[done] / 2
        previous[active], active, step = decrement, active[~done], step[~done]
        if not len(active):
            break
        reach = 4 + np.abs(parameters[active]).max(axis=1)
        trying, step = active, step * np.minimum(1, reach / size[active])[:, None]
        while len(trying):
            trial = parameters[trying] + step
            found = expand(rows, X if len(X) == 1 else X[trying], which[trying], trial, prior)
            gains = found[0] >= (value - noise)[trying]
            moved = trying[gains]
            parameters[moved] = trial[gains]
            value[moved], gradient[moved], hessian[moved] = (part[gains] for part in found)
            lost = ~gains & ~(np.abs(step).max(axis=1) > 1e-16)
            active = np.setdiff1d(active, trying[lost])
            trying, step = trying[~gains & ~lost], step[~gains & ~lost] / 2
    return Maximum(parameters, value, size)


def expand(
    rows: Observations, X: Floats, which: Ints, parameters: Floats, prior: NormalPrior
) -> tuple[Floats, Floats, Floats]:
    """The objective, its gradient and minus its Hessian. The value is -inf where they overflow."""
    with np.errstate(all="ignore"):
        expansion = rows.likelihood(which).expand(*rows.split(X, parameters))
        pull = (parameters - prior.centre) @ prior.precision
        value = expansion.value - np.sum(pull * (parameters - prior.centre), axis=1) / 2
        gradient = np.roll(expansion.gradient(X), rows.auxiliaries, axis=-1) - pull
        hessian = np.roll(expansion.hessian(X), rows.auxiliaries, axis=(-2, -1)) + prior.precision
        finite = np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
    gradient[~finite], hessian[~finite] = np.nan, np.eye(parameters.shape[1])
    return np.where(finite, value, -np.inf), gradient, hessian


def first_derivatives(
    rows: Observations, eta: Floats, free: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each target's log-likelihood, and its derivatives in η and in the auxiliary parameters.

    `eta` and its derivative are laid out as targets by linear predictors by rows.
    """
    shaped = np.moveaxis(eta, 1, 2) if rows.family.eta_shape else eta[:, 0]
    found = rows.likelihood().expand(shaped, free)
    score = np.moveaxis(np.atleast_3d(found.score), 2, 1)
    return found.value, score, found.gradient(np.ones((len(rows.y), 1)))[:, rows.predictors :]


def definite(hessians: Floats) -> Floats:
    """Levenberg and Marquardt's damping: enlarge each diagonal until the matrix is definite."""
    diagonal = np.abs(np.diagonal(hessians, axis1=1, axis2=2)) + 1e-280
    damping = diagonal[:, None] * np.eye(hessians.shape[1])
    try:
        np.linalg.cholesky(damped := hessians + DAMPING * damping)
        return damped
    except np.linalg.LinAlgError:
        scaled = hessians / np.sqrt(diagonal[:, None]) / np.sqrt(diagonal[..., None])
        least = np.linalg.eigvalsh(scaled)[:, :1, None]
        return hessians + (DAMPING + 2 * np.maximum(DAMPING - least, 0)) * damping
