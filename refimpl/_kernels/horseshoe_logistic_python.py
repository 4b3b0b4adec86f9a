"""Moves that keep the horseshoe posterior of a logistic model, under its own likelihood.

Near separation, Pólya–Gamma variables hold the linear predictor almost still. These moves do not.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from refimpl._kernels import horseshoe_moves_python as moves
from refimpl._kernels.horseshoe_model_python import (
    ChainState,
    HorseshoeModel,
    log_prior,
    variances,
)
from refimpl._types import Floats
from refimpl.reference.links import row_terms

RIVALS_PER_EXCHANGE = 4
FIXED_UNIT, SLAB_UNIT, SCALE_UNIT = 2.5, 0.4, 1.5
"""A path measures the fixed coefficients, log c and the logs of local scales in these units."""
DISTINCT_ROWS = 1e-8
"""If a Cholesky pivot of X V X' is below this share of its diagonal entry, a row is redundant."""


class WideMoves(NamedTuple):
    """The settings of the moves for wide data."""

    moved: int
    """How many local scales move along a path: a multiple of 4."""
    leaps: int
    """The leapfrog steps of a path; 0 if the data are not wide."""
    step: float
    """The longest step."""
    dense: float
    """Above this τ / c, the slopes that reach the slab are a fair share of the rows in number."""


def plan(model: HorseshoeModel) -> WideMoves:
    shrunk, n = len(model.columns) - model.fixed, len(model.y)
    if shrunk <= 2 * n:
        return WideMoves(0, 0, 0, 0)
    # A path costs about as much as the other moves, which pass over all the columns.
    moved, leaps = min(96, shrunk // 16 * 4), min(72, 8 + shrunk // 16)
    return WideMoves(moved, leaps, 0.8 / np.sqrt(model.trials.sum()), 0.4 * n / shrunk)


def sweep(model: HorseshoeModel, state: ChainState, rng: Generator) -> None:
    stretch(model, state, rng)
    if plan(model).leaps:
        move_dense(model, state, rng)
        follow_path(model, state, rng)
    exchange(model, state, rng)


def stretch(model: HorseshoeModel, state: ChainState, rng: Generator) -> None:
    """Multiply a logistic model's coefficients, local scales, τ and c by one factor.

    Near separation the data fix their direction but hardly their length.
    """
    rho, new = np.exp(0.3 * rng.normal()), state.clone()
    parts = new.beta, new.scales[model.fixed :], new.hyper[:2]
    for part in parts:
        part *= rho
    jacobian = sum(map(len, parts)) * np.log(rho)
    moves.accept(state, new, _log_density(model, new) - _log_density(model, state) + jacobian, rng)


def exchange(model: HorseshoeModel, state: ChainState, rng: Generator) -> None:
    """Let two rivals exchange their slopes and scales, under the logistic likelihood itself.

    Where each of several columns all but separates the outcomes, Pólya–Gamma variables would tie
    the chain to the one that it has. The r-th rival is drawn with a chance of about 1/r.
    """
    count = len(model.rivals)
    for _ in range(count // RIVALS_PER_EXCHANGE):
        pair, new = model.rivals[((count + 1) ** rng.random(2)).astype(int) - 1], state.clone()
        if np.abs(state.beta[pair]).max() > 1:
            new.beta[pair] = state.beta[pair[::-1]] * model.signs[pair].prod()
            new.scales[pair] = state.scales[pair[::-1]]
            moves.accept(state, new, _log_density(model, new) - _log_density(model, state), rng)


@np.errstate(all="ignore")  # a path that diverges is rejected
def follow_path(model: HorseshoeModel, state: ChainState, rng: Generator) -> None:
    """Hamiltonian Monte Carlo on τ, c, the fixed coefficients, and the largest scales and slopes.

    All the other scales and slopes are multiplied by the factor ρ that τ is, so together they act
    as one more column. A moving scale is ρ times the largest of theirs plus a positive gap, so the
    same columns would be chosen at the end of the path. The coordinates are the logs of the gaps,
    each slope over its prior sd, the fixed coefficients, log ρ, and the log of c's factor.
    """
    (m, leaps, step, _), k, tau = plan(model), model.fixed, state.hyper[0]
    order = moves.largest(model, state, m + 1)
    top, floor = order[k:-1], state.scales[order[-1]]
    rest = np.delete(np.arange(len(state.beta)), order[:-1])

    def at(position: Floats) -> tuple[ChainState, float, Floats]:
        """The state, the log of the Jacobian, and the gradient that steers the path."""
        log_gaps, z, fixed, (log_rho, log_kappa) = np.split(position, [m, 2 * m, 2 * m + k])
        new, rho, gaps = state.clone(), np.exp(log_rho), np.exp(SCALE_UNIT * log_gaps)
        new.hyper[:2] *= rho, np.exp(SLAB_UNIT * log_kappa)
        new.scales[top] = s = floor + gaps
        new.scales[k:] *= rho
        sd, slab = np.sqrt(variances(model, new)[top]), new.hyper[1]
        new.beta[:k], new.beta[top], new.beta[rest] = (
            FIXED_UNIT * fixed,
            sd * z,
            rho * new.beta[rest],
        )
        jacobian = np.log(rho * gaps * sd).sum() + 2 * len(rest) * log_rho
        jacobian += np.log(new.hyper[:2]).sum()
        rows = row_terms("logit", new.beta @ model.columns + model.offset, model.y)
        score = model.columns @ (model.trials * rows.score)
        pull, saturation = score * new.beta, (sd / slab) ** 2
        on_scales = pull[top] * (1 - saturation)
        on_tau = 1 - 2 / (1 + (model.global_scale / new.hyper[0]) ** 2)
        on_slab = model.slab_df * ((model.slab_scale / slab) ** 2 - 1)
        force = np.r_[
            SCALE_UNIT * (1 + gaps * (on_scales / s - 2 * s / (tau**2 + s**2))),
            score[top] * sd - z,
            FIXED_UNIT * (score[:k] - new.beta[:k] / new.scales[:k] ** 2),
            on_tau + on_scales.sum() + pull[rest].sum(),
            SLAB_UNIT * (on_slab + pull[top] @ saturation),
        ]
        return new, jacobian, force

    log_gaps = np.log(state.scales[top] - floor) / SCALE_UNIT
    z = (state.beta / np.sqrt(variances(model, state)))[top]
    position = np.r_[log_gaps, z, state.beta[:k] / FIXED_UNIT, 0, 0]
    momentum, step = rng.normal(size=len(position)), step * 4 ** -rng.random()
    new, jacobian, force = at(position)
    before = _log_density(model, state) + jacobian - momentum @ momentum / 2
    for _ in range(leaps):
        momentum += step / 2 * force
        position += step * momentum
        new, jacobian, force = at(position)
        momentum += step / 2 * force
    gain = _log_density(model, new) + jacobian - momentum @ momentum / 2 - before
    moves.accept(state, new, float(gain) if np.isfinite(gain) else -np.inf, rng)


def move_dense(model: HorseshoeModel, state: ChainState, rng: Generator) -> None:
    """Multiply τ and the local scales by ρ, with the coefficients integrated out given Xβ.

    Where many slopes reach the slab, Xβ ∼ N(0, X V X') hardly depends on τ except in its length.
    So it grows as the root of a slope's mean prior variance, which is c²τ / (c + τ).
    """
    X, ratio, rho = model.columns.T, state.hyper[0] / state.hyper[1], np.exp(1.5 * rng.normal())
    if min(ratio, rho * ratio) < plan(model).dense:
        return
    growth, new = np.sqrt(rho * (1 + ratio) / (1 + rho * ratio)), state.clone()
    new.beta[:] *= growth
    new.scales[model.fixed :] *= rho
    new.hyper[0] *= rho

    def collapsed(state: ChainState) -> float:
        root = np.linalg.qr((X * np.sqrt(variances(model, state))).T).R.T
        if (root.diagonal() ** 2 <= DISTINCT_ROWS * (root**2).sum(axis=1)).any():
            return -np.inf
        white, tau = np.linalg.solve(root, X @ state.beta), state.hyper[0]
        total = _log_likelihood(model, state) + np.log(tau / (model.global_scale**2 + tau**2))
        return total - np.log(np.abs(root.diagonal())).sum() - white @ white / 2

    if (before := collapsed(state)) == -np.inf:
        return
    moves.accept(state, new, collapsed(new) - before + len(X) * np.log(growth), rng)
    # A draw from the prior, corrected so that it has the same Xβ.
    v = variances(model, state)
    free = rng.normal(0, np.sqrt(v))
    state.beta[:] = free + v * (np.linalg.solve(X * v @ X.T, X @ (state.beta - free)) @ X)


def _log_likelihood(model: HorseshoeModel, state: ChainState) -> float:
    eta = state.beta @ model.columns + model.offset
    return float(model.trials @ (model.y * eta - np.logaddexp(0, eta)))


def _log_density(model: HorseshoeModel, state: ChainState) -> float:
    return log_prior(model, state) + _log_likelihood(model, state)
