"""The probability of the models near one model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._checks import require_one_of
from refimpl._kernels.least_squares_python import Fits, fit_subsets
from refimpl._types import Bools, Floats
from refimpl.api.diagnostics.distances import Model, response, span
from refimpl.api.diagnostics.totals import log_total, most_models, unpacked
from refimpl.averaging.space import Space, padded
from refimpl.errors import InputError
from refimpl.reference import linalg
from refimpl.reference.tolerance import RANK_TOLERANCE
from refimpl.results.averaging import Average


class BallMass(NamedTuple):
    """The probability of the models near one model, before and after the data."""

    prior: float
    posterior: float


def ball_mass(
    fit: Average,
    centre: Model,
    radius: float,
    distance: Literal["subspace", "predictive"] = "subspace",
) -> BallMass:
    """The prior and posterior probability of the models within `radius` of the model `centre`.

    It lists the models that could be in the ball, and refuses more than 2**22, or fewer past 256
    terms. The posterior mass is as exact as the fit: after MCMC it is the share of the sample.
    George (2010) argues that a prior should be judged on such neighbourhoods of models.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> [round(mass, 2) for mass in ri.diagnostics.ball_mass(fit, ["x1", "x2"], 0.3)]
    [0.11, 0.84]
    """
    if not isinstance(radius, Real) or not 0 <= radius < np.inf:
        raise InputError(f"radius={radius!r} cannot be used. Give a finite number of at least 0.")
    require_one_of("distance", distance, ("subspace", "predictive"))
    Q = linalg.orthogonal_basis(span(fit, centre))
    space, scorer, posterior = fit.fitted.space, fit.fitted.scorer, fit.fitted.posterior
    Q, radius, nearby = Q / np.linalg.norm(Q, axis=0), min(float(radius), 1e6), space
    if distance == "predictive":
        y = response(fit)
        inside = _predictive_ball(space, Q @ (y @ Q), y, radius)
    else:
        inside = _subspace_ball(space, Q, radius)
        if _each_term_adds_rank(space):  # and each extra rank adds 1/2 to d²
            small = np.arange(space.terms + 1) <= Q.shape[1] + 2 * radius**2 + 1e-9
            nearby = replace(space, log_size=np.where(small, space.log_size, -np.inf))
    listed = (
        nearby.listing(most_models(space))
        if nearby.log_size.max() > -np.inf
        else posterior.models[:0]
    )
    if listed is None or np.isnan(total := log_total(fit, space)):
        raise InputError(
            f"This ball needs a list of more than {most_models(space):,} models. Fit fewer "
            "terms, or set max_size."
        )
    prior = after = 0.0
    for models in unpacked(fit, space, listed):
        models = models[inside(models)]
        logs = space.log_prior(models)
        models, logs = models[logs > -np.inf], logs[logs > -np.inf]
        prior += np.exp(logs - total).sum()
        if len(models) and posterior.method == "enumerate":
            after += np.exp(logs + scorer.log_marginal(models) - posterior.log_evidence).sum()
    if posterior.method != "enumerate":
        hits = [inside(models) for models in unpacked(fit, space, posterior.models)]
        after = float(posterior.weights @ np.concatenate(hits))
    return BallMass(min(1.0, float(prior)), min(1.0, float(after)))


def _residuals(space: Space, v: Floats, models: Bools) -> Fits:
    columns, chosen = space.geometry.columns, padded(models, space.owners)
    return twin(fit_subsets, space.backend)(columns, v, chosen, False)


def _subspace_ball(space: Space, Q: Floats, radius: float) -> Callable[[Bools], Bools]:
    """A test of many models at once, from residuals alone. Q is the centre's orthonormal basis."""
    # The slack keeps a model that is on the boundary, or a copy at radius 0, inside.
    limit = radius**2 * (1 + 1e-12) + RANK_TOLERANCE**2

    def inside(models: Bools) -> Bools:
        square = (_residuals(space, np.zeros(len(Q)), models).rank - Q.shape[1]) / 2
        near = abs(square) <= limit
        for q in np.ascontiguousarray(Q.T):
            square[near] += _residuals(space, q, models[near]).residual
            near &= square <= limit
        return near

    return inside


def _predictive_ball(space: Space, f: Floats, y: Floats, radius: float) -> Callable[[Bools], Bools]:
    """The same, by |P y - f|² = |(I - P) f|² + |P (y - f)|², where f is the centre's fit."""
    limit, rest = radius**2 * (1 + 1e-12) + 1e-14, y - f

    def inside(models: Bools) -> Bools:
        square = _residuals(space, f, models).residual
        near = square <= limit
        lost = _residuals(space, rest, models[near]).residual
        near[near] = square[near] + rest @ rest - lost <= limit
        return near

    return inside


def _each_term_adds_rank(space: Space) -> bool:
    """Whether the prior bars models with a redundant term, or there are none."""
    basis = space.geometry.basis
    return bool(space.volume) or np.linalg.matrix_rank(basis, 1e-6) == basis.shape[1]
