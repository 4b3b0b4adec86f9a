"""Laplace's approximation for each of a list of generalized linear models.

A model's parameters are those of `GlmDesign.start`, and then the slopes of its candidate columns
once they are orthonormal. Its posterior is expanded about the mode under the ridge 1, which is
g = n, and that expansion gives the marginal likelihood under every other ridge. Where the ridge
moves the mode far, two more expansions are made, and the three are interpolated.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Floats, Ints
from refimpl.averaging.scoring.glm_prior import LARGEST_G, GlmDesign
from refimpl.core.newton import NormalPrior, climb, definite, expand

ANCHORS = 1 / LARGEST_G, 8.0
"""The ridges of the two further expansions."""
SENSITIVE = 0.15
"""They begin to count once the prior has this share of the precision, summed over the slopes."""
SLIGHT = 3000
"""The last is spared if its share of the weight is under this multiple of Newton's tolerance."""

NUDGE = 0.01
"""The step of a numerical derivative in a dispersion."""

_ONE = np.zeros(1, dtype=np.intp)


class LaplaceFits(NamedTuple):
    """A row for each model, padded with zeros. The last three fields may be left empty."""

    rank: Ints
    """Of its candidate columns."""
    log_marginal: Floats
    """Up to a constant. With no law of the ridge, it is the objective at the mode."""
    skew: Floats
    """How far the posterior may be from normal: the sum over rows of curvature × var(η)³."""
    shrinkage: Floats
    """The mean of a, the mean of b and the variance of a, as `other_ridges` defines them."""
    mode: Floats
    root: Floats
    """Upper triangular; root @ root.T is the inverse of the Hessian at the mode."""
    basis: Floats
    """Takes slopes to the coefficients of the chosen columns; zero for a redundant column."""


def empty_modes(design: GlmDesign, chosen: Ints, solve: bool) -> LaplaceFits:
    count, width = len(chosen), chosen.shape[1] * solve
    size = design.head * solve + width * len(design.metric)
    shapes = (), (), (3,), (size,), (size, size), (width, width)
    return LaplaceFits(np.zeros(count, dtype=np.intp), *(np.zeros((count, *s)) for s in shapes))


def fit_models(
    design: GlmDesign, chosen: Ints, laws: Floats | None, tolerance: float, solve: bool
) -> LaplaceFits:
    """Fit the candidate columns in each row of `chosen`, which is padded at its end with -1.

    `laws` is a table of `ridge_laws`; without it, the slopes' prior is flat. Without `solve`, only
    the ranks and the marginal likelihoods are wanted.
    """
    modes = empty_modes(design, chosen, solve)
    for i, row in enumerate(chosen):
        own = row[row >= 0]
        basis = fit_subsets(design.short, np.zeros(design.short.shape[1]), own[None]).root[0]
        basis = basis[:, basis.any(axis=0)]
        X, rank = np.vstack([design.fixed, basis.T @ design.columns[own]]).T, basis.shape[1]
        start, metric = design.start, design.slope_metric(rank)
        at = partial(laplace, design, X, tolerance)
        if laws is None:
            fit = at(np.pad(start, (0, len(metric))), 0.0)
            modes.log_marginal[i] = fit.value
        else:
            ridges, log_mass = laws[len(metric)]
            fixed = log_mass[1] == -np.inf
            fit = at(np.pad(start, (0, len(metric))), ridges[0] if fixed else 1.0)
            logs, a, b, sensitivity = other_ridges(fit, metric, ridges)
            share, first = 0 if fixed else np.clip(sensitivity - 1, 0, 1), logs
            for anchor in ANCHORS if share else ():
                nearness = np.clip(a / other_ridges(fit, metric, np.array([anchor]))[1], 0, 1)
                stake = share * nearness @ normalized((logs + log_mass)[None])[1][0]
                if anchor > 1 and stake < SLIGHT * tolerance:
                    break
                other = other_ridges(at(fit.mode, anchor), metric, ridges)[0]
                logs = logs + share * nearness * (other - first)
            (modes.log_marginal[i],), (weights,) = normalized((logs + log_mass)[None])
            if share and solve:
                fit = at(fit.mode, np.exp(share * weights @ np.log(ridges)))
                _, a, b, _ = other_ridges(fit, metric, ridges)
            if solve:
                modes.shrinkage[i] = weights @ a, weights @ b, weights @ (a - weights @ a) ** 2
        modes.rank[i], size = rank, len(fit.mode)
        if solve:
            axes = fit.root[design.rows.auxiliaries :].reshape(X.shape[1], len(design.metric), -1)
            variance = np.sum(np.tensordot(X, axes, 1) ** 2, axis=2)
            modes.skew[i] = _skew(design, _curvature(design, X, fit.mode), variance)
            if laws is not None and design.dispersions:
                gain, fit = _adjust_dispersions(design, X, fit, variance)
                modes.log_marginal[i] += gain
            modes.mode[i, :size], modes.root[i, :size, :size] = fit.mode, fit.root
            modes.basis[i, : len(own), :rank] = basis
    return modes


class Laplace(NamedTuple):
    """The normal approximation to one model's posterior under one ridge."""

    ridge: float
    value: float
    mode: Floats
    root: Floats


def laplace(design: GlmDesign, X: Floats, tolerance: float, start: Floats, ridge: float) -> Laplace:
    prior = design.with_slopes(X.shape[1] - len(design.fixed), ridge)
    mode, (value,), _ = climb(design.rows, X[None], _ONE, start[None], prior, tolerance)
    return Laplace(ridge, value, mode[0], _root(design, X, mode[0], prior))


def _root(design: GlmDesign, X: Floats, mode: Floats, prior: NormalPrior) -> Floats:
    hessian = definite(expand(design.rows, X[None], _ONE, mode[None], prior)[2])[0]
    return np.linalg.inv(np.linalg.cholesky(hessian)).T.astype(float)


def other_ridges(
    fit: Laplace, metric: Floats, ridges: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """What each of some other ridges would give, if the likelihood were the quadratic of `fit`.

    The slopes' covariance S is replaced by its mean eigenvalue in a determinant, and by its value
    along the slopes elsewhere. That is exact if every row has the same curvature, and is always
    right to first order in the change of ridge.

    Returns the log marginal likelihoods; a and b, where a ridge moves the slopes by -a S slopes and
    multiplies their covariance by b; and a number that exceeds 1 if the ridge matters to the mode.
    """
    k, head = len(metric), len(fit.mode) - len(metric)
    slopes, root, change = fit.mode[head:], fit.root[head:, head:], ridges - fit.ridge
    square, pull = float(slopes @ metric @ slopes) + 1e-300, slopes @ metric @ root
    typical = min(float(np.sum(metric @ root * root)) / max(k, 1), 1 / fit.ridge)
    along = min(float(pull @ pull / square), 1 / fit.ridge)
    a, b = change / (1 + change * along), 1 / (1 + change * typical)
    volume = np.log(fit.root.diagonal()).sum() + np.linalg.slogdet(metric)[1] / 2
    logs = fit.value + volume + k / 2 * np.log(ridges * b) - a * square / 2
    return logs, a, b, along * max((k + 1) / SENSITIVE, square)


def _curvature(design: GlmDesign, X: Floats, parameters: Floats) -> Floats:
    return design.rows.likelihood().expand(*design.rows.split(X, parameters)).curvature


def _skew(design: GlmDesign, curvature: Floats, variance: Floats) -> float:
    rows, curvature = design.rows, np.abs(curvature)
    free_of_units = rows.family.unit_information is not None
    unit = 1 if free_of_units else 4 * curvature.sum() / len(design.metric) / rows.weights.sum()
    return float(np.sum(curvature * variance**3) * unit**2)


def _adjust_dispersions(
    design: GlmDesign, X: Floats, fit: Laplace, variance: Floats
) -> tuple[float, Laplace]:
    """Move from the joint mode of a dispersion to its marginal mode, and say what that gains.

    The joint mode counts no degrees of freedom for the coefficients. The marginal posterior has
    their determinant too, whose slope is the sum over rows of var(η) × that of the curvature.
    """
    count, curvature = design.dispersions, _curvature(design, X, fit.mode)
    moved = [
        _curvature(design, X, fit.mode + step) for step in NUDGE * np.eye(count, len(fit.mode))
    ]
    pull = np.sum((curvature - moved) * variance, axis=(1, 2)) / (2 * NUDGE) @ fit.root[:count]
    length = 1 / np.sqrt(1 + pull @ pull / 9)  # so that it moves by less than three sds
    mode = fit.mode + length * fit.root @ pull
    prior = design.with_slopes(X.shape[1] - len(design.fixed), fit.ridge)
    gain = float(pull @ pull * length * (1 - length / 2))
    return gain, fit._replace(mode=mode, root=_root(design, X, mode, prior))


def log_likelihoods(design: GlmDesign, chosen: Ints, points: Floats) -> Floats:
    """At each of a model's points, whose slopes are those of its chosen columns as they are."""
    rows, result = design.rows, np.empty(points.shape[:2])
    for i, row in enumerate(chosen):
        X = np.vstack([design.fixed, design.columns[row]]).T
        for part in chunks(points.shape[1], len(X)):
            with np.errstate(all="ignore"):
                result[i, part] = rows.likelihood().value(*rows.split(X, points[i, part]))
    return result
