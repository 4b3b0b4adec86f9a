"""A Gibbs sampler for the regularized horseshoe.

A slope with local scale s has the prior N(0, v), where 1/v = 1/s² + 1/c². The local scales are
half-Cauchy(τ), τ is half-Cauchy(τ₀σ), the slab's c² is inverse gamma and σ is exponential(1).
Every move below is reversible.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from refimpl._types import Floats

PIVOT_TOLERANCE = 1e-12
"""A block whose Cholesky factor would lose more digits than this is left to the other moves."""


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


class State(NamedTuple):
    """Where a chain is. The moves write to these arrays."""

    beta: Floats
    scales: Floats
    hyper: Floats
    """τ, c and σ."""


def polya_gamma(trials: Floats, eta: Floats, rng: np.random.Generator) -> Floats:
    """PG(trials, η) = Σ Gamma(trials) / (2π²(k − ½)² + η²/2), over k = 1, 2, ...

    One gamma variable with the right mean and variance stands for the terms after the twentieth.
    """
    z = np.maximum(np.abs(eta), 1e-2)
    factors = 1 / (2 * np.pi**2 * (np.arange(20)[:, None] + 0.5) ** 2 + z**2 / 2)
    t = np.tanh(z / 2)
    mean = t / (2 * z) - factors.sum(0)
    variance = (2 * t - z * (1 - t * t)) / (4 * z**3) - (factors**2).sum(0)
    head = (rng.gamma(trials, size=factors.shape) * factors).sum(0)
    return head + rng.gamma(trials * mean**2 / variance) * variance / mean


def _variances(model: Model, scales: Floats, slab: float) -> Floats:
    shrunk = np.arange(len(scales)) >= model.fixed
    return 1 / (1 / scales**2 + shrunk / slab**2)


def _log_cauchy(s: Floats | float, scale: float) -> Floats:
    return np.log(scale / (scale**2 + s**2))


def _next_scale(a: float, b: float, s: float, hyper: Floats, rng: np.random.Generator) -> float:
    """A Metropolis step on one local scale, whose slope has the likelihood exp(bβ − aβ²/2)."""
    tau, slab, _ = hyper
    # Half of the proposals come from the prior, and half have the size that the data suggest.
    wide = np.sqrt(b * b + a) / a if a > 0 else tau
    pair = np.array([s, abs(rng.standard_cauchy()) * rng.choice([tau, wide])])
    v = 1 / (1 / pair**2 + 1 / slab**2)
    log_marginal = (b * b * v / (1 + a * v) - np.log1p(a * v)) / 2
    proposal = np.logaddexp(_log_cauchy(pair, tau), _log_cauchy(pair, wide))
    before, after = log_marginal + _log_cauchy(pair, tau) - proposal
    return pair[int(after - before > -rng.exponential())]


def _move_each(model: Model, X: Floats, y: Floats, state: State, rng: np.random.Generator) -> None:
    """Draw each local scale with its slope integrated out, and then the slope."""
    beta, scales, (_, slab, sigma) = state
    for j in map(int, rng.permutation(np.arange(model.fixed, len(beta)))):
        x, beta[j] = X[:, j], 0
        a, b = x @ x / sigma**2, x @ (y - X @ beta) / sigma**2
        scales[j] = _next_scale(a, b, scales[j], state.hyper, rng)
        precision = a + 1 / scales[j] ** 2 + 1 / slab**2
        beta[j] = rng.normal(b / precision, precision**-0.5)


def _move_block(model: Model, X: Floats, y: Floats, state: State, rng: np.random.Generator) -> None:
    """Draw together the coefficients whose scales the data can see."""
    beta, scales, (_, slab, sigma) = state
    block = scales > sigma / np.linalg.norm(X[:, 0]) / 2
    block[: model.fixed] = True
    v, A = _variances(model, scales, slab)[block], X[:, block] / sigma
    factor = np.linalg.qr(np.vstack([A, np.diag(v**-0.5)]))[1]
    gradient = A.T @ (y - X @ beta) / sigma - beta[block] / v
    whitened = np.linalg.solve(factor.T, gradient) + rng.normal(size=len(v))
    beta[block] += np.linalg.solve(factor, whitened)


def _move_small(model: Model, X: Floats, y: Floats, state: State, rng: np.random.Generator) -> None:
    """Multiply τ by ρ, carrying with it the scales below a threshold t, and their slopes."""
    beta, scales, (tau, slab, sigma) = state
    t = sigma / np.linalg.norm(X[:, 0]) * np.exp(rng.uniform(-0.5, 1.5))
    small = (scales < t) & (np.arange(len(beta)) >= model.fixed)
    rho = np.exp(rng.normal() * 2.5 / np.sqrt(1 + len(beta) - model.fixed - small.sum()))
    # s / (t − s) is multiplied by ρ, so no scale crosses the threshold.
    moved = np.where(small, rho * scales / (1 + (rho - 1) * np.minimum(scales / t, 1)), scales)
    slopes = beta * np.sqrt(_variances(model, moved, slab) / _variances(model, scales, slab))

    def log_density(beta: Floats, scales: Floats, tau: float) -> float:
        prior = _log_cauchy(scales[model.fixed :], tau).sum()
        prior += _log_cauchy(tau, model.global_scale * sigma)
        return prior - np.sum((y - X @ beta) ** 2) / (2 * sigma**2)

    jacobian = np.log(rho) + np.log((moved / scales)[small] ** 2 / rho).sum()
    gain = log_density(slopes, moved, rho * tau) - log_density(beta, scales, tau)
    if gain + jacobian > -rng.exponential():
        beta[:], scales[:], state.hyper[0] = slopes, moved, rho * tau


def _slice(log_density: Callable[[float], float], x: float, rng: np.random.Generator) -> float:
    """A slice-sampling step on log x."""
    level = log_density(x) + np.log(x) - rng.exponential()
    low = -4 * rng.uniform()
    high = low + 4
    while True:
        step = rng.uniform(low, high)
        if log_density(x * np.exp(step)) + np.log(x) + step >= level:
            return x * np.exp(step)
        low, high = (step, high) if step < 0 else (low, step)


def _move_hyper(model: Model, X: Floats, y: Floats, state: State, rng: np.random.Generator) -> None:
    """Draw τ, c and σ, each given everything else."""
    beta, scales, hyper = state
    rss = np.sum((y - X @ beta) ** 2) + model.left_over

    def log_density(tau: float, slab: float, sigma: float) -> float:
        v = _variances(model, scales, slab)
        total = -np.sum(np.log(v) + beta**2 / v) / 2 + _log_cauchy(scales[model.fixed :], tau).sum()
        total += _log_cauchy(tau, model.global_scale * sigma)
        total -= (model.slab_df + 1) * np.log(slab)
        total -= model.slab_df * model.slab_scale**2 / (2 * slab**2)
        return total - sigma - model.rows * np.log(sigma) - rss / (2 * sigma**2)

    for k in rng.permutation(3 if model.rows else 2):

        def along(x: float, k: int = k) -> float:
            return log_density(*np.where(np.arange(3) == k, x, hyper))

        hyper[k] = _slice(along, hyper[k], rng)


def _stretch(model: Model, state: State, rng: np.random.Generator) -> None:
    """Multiply a logistic model's coefficients and scales by one factor.

    Near separation the data fix their direction but hardly their length.
    """
    beta, scales, (tau, slab, _) = state

    def log_density(rho: float) -> float:
        eta = rho * beta @ model.columns + model.offset
        total = model.trials @ (model.y * eta - np.logaddexp(0, eta))
        total += _log_cauchy(rho * tau, model.global_scale)
        total -= model.slab_df * (model.slab_scale / (rho * slab)) ** 2 / 2
        total -= np.sum((rho * beta / scales)[: model.fixed] ** 2) / 2
        return total + (model.fixed + 1 - model.slab_df) * np.log(rho)

    rho = np.exp(0.3 * rng.normal())
    if log_density(rho) - log_density(1) > -rng.exponential():
        beta *= rho
        scales[model.fixed :] *= rho
        state.hyper[:2] *= rho


def advance(model: Model, state: State, count: int, thin: int, rng: np.random.Generator) -> Floats:
    """Run count × thin sweeps, and return the coefficients, τ, c and σ after every thin-th.

    The moves of a sweep come in random order, which makes a Gaussian sweep reversible.
    """
    moves = [_move_each, _move_block, _move_small, _move_hyper]
    X, y = model.columns.T, model.y
    draws = np.empty((count, len(state.beta) + 3))
    for sweep in range(count * thin):
        if len(model.trials):
            _stretch(model, state, rng)
            # Given Pólya–Gamma variables ω, a logistic likelihood is Gaussian with precisions ω.
            eta = state.beta @ model.columns + model.offset
            root = np.sqrt(polya_gamma(model.trials, eta, rng))
            X = (model.columns * root).T
            y = model.trials * (model.y - 0.5) / root - model.offset * root
        for k in rng.permutation(len(moves)):
            moves[k](model, X, y, state, rng)
        draws[sweep // thin] = np.concatenate([state.beta, state.hyper])
    return draws
