"""The regularized horseshoe's density.

A slope with local scale s has the prior N(0, v), where 1/v = 1/s² + 1/c². The local scales are
half-Cauchy(τ), τ is half-Cauchy(τ₀σ), the slab's c² is inverse gamma and σ is exponential(1).
"""

from typing import NamedTuple

import numpy as np

from refimpl._types import Floats, Ints


class Model(NamedTuple):
    """Standardized data and the prior's constants."""

    columns: Floats
    """The transposed design. The intercept and the forced columns come first."""
    y: Floats
    """The response less the offset; or, if there are trials, the proportion of successes."""
    trials: Floats
    """Empty for a Gaussian response."""
    offset: Floats
    gram: Floats
    """columns @ columns.T if that is worth keeping; else empty."""
    fixed: int
    """How many columns are not shrunk. Their prior is N(0, s²) for a constant s."""
    rows: int
    """The number of observations that inform σ; 0 holds σ at 1."""
    left_over: float
    """The residual sum of squares that lies outside `y`, when the rows have been compressed."""
    global_scale: float
    slab_scale: float
    slab_df: float
    partners: Ints
    """For each column, some that are much like it, padded with itself. The relation is mutual."""


class State(NamedTuple):
    """Where a chain is. The moves write to these arrays."""

    beta: Floats
    scales: Floats
    hyper: Floats
    """τ, c and σ."""

    def copy(self) -> "State":
        return State(self.beta.copy(), self.scales.copy(), self.hyper.copy())


def log_cauchy(s: Floats | float, scale: float) -> Floats:
    return np.log(scale / (scale**2 + s**2))


def variances(model: Model, state: State) -> Floats:
    shrunk = np.arange(len(state.scales)) >= model.fixed
    return 1 / (1 / state.scales**2 + shrunk / state.hyper[1] ** 2)


def log_prior(model: Model, state: State) -> float:
    """Up to a constant, as are the densities below."""
    v, (beta, scales, (tau, slab, sigma)) = variances(model, state), state
    total = -np.sum(np.log(v) + beta**2 / v) / 2 + log_cauchy(scales[model.fixed :], tau).sum()
    total += log_cauchy(tau, model.global_scale * sigma) - sigma
    df = model.slab_df
    return total - (df + 1) * np.log(slab) - df * (model.slab_scale / slab) ** 2 / 2


def conditional(model: Model, state: State, block: Ints) -> tuple[Floats, Floats]:
    """R and z such that, given the rest of a Gaussian model, R (β_new − β)[block] ∼ N(z, I)."""
    beta, sigma, v = state.beta, state.hyper[2], variances(model, state)[block]
    A = model.columns[block].T / sigma
    R = np.linalg.qr(np.vstack([A, np.diag(v**-0.5)]))[1]
    gradient = A.T @ (model.y - beta @ model.columns) / sigma - beta[block] / v
    return R, np.linalg.solve(R.T, gradient)


def log_posterior(model: Model, state: State, block: Ints | None = None) -> float:
    """Of a Gaussian model, with the coefficients in `block` integrated out."""
    sigma, residual = state.hyper[2], model.y - state.beta @ model.columns
    total = log_prior(model, state) - model.rows * np.log(sigma)
    total -= (residual @ residual + model.left_over) / (2 * sigma**2)
    if block is None:
        return total
    R, z = conditional(model, state, block)
    return total + z @ z / 2 - np.log(np.abs(R.diagonal())).sum()
