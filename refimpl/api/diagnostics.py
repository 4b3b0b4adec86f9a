"""Redundancy diagnostics: distances between models, the mass near one, and the effect of copies.

Each takes a fit from `refimpl.bma`. A model is a list of term names; the forced terms and each
term's parents are in it too.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from refimpl._backend import twin
from refimpl._checks import generator, require_count, require_one_of
from refimpl._types import Array, Bools, Floats, Seed
from refimpl.averaging.engine import average
from refimpl.averaging.geometry import reduce
from refimpl.averaging.listing import split
from refimpl.averaging.space import Space, padded, unpack
from refimpl.dpp import LEnsemble
from refimpl.errors import AccuracyWarning, InputError
from refimpl.model_priors import DPP, BetaBinomial, Dilution, ModelPrior, Uniform
from refimpl.problem import Problem, Term
from refimpl.reference import distances, linalg
from refimpl.reference.tolerance import RANK_TOLERANCE
from refimpl.results.averaging import Average

__all__ = ["BallMass", "ball_mass", "duplication_test", "predictive_distance", "subspace_distance"]

Model = str | Iterable[str]


class BallMass(NamedTuple):
    """The probability of the models near one model, before and after the data."""

    prior: float
    posterior: float


def subspace_distance(fit: Average, S: Model, T: Model) -> float:
    """‖P_S - P_T‖ / √2, where P projects onto a model's columns, in the Frobenius norm.

    It is 0 between copies, √(1 - r²) between two predictors, and √½ for adding one column.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> round(ri.diagnostics.subspace_distance(fit, ["x2"], ["x4"]), 3)
    0.231
    """
    return float(np.sqrt(distances.squared_subspace_distance(_span(fit, S), _span(fit, T))))


def predictive_distance(fit: Average, S: Model, T: Model) -> float:
    """‖(P_S - P_T) y‖ / ‖y - ȳ‖: how far apart two Gaussian models' least-squares fits are.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> round(ri.diagnostics.predictive_distance(fit, ["x1", "x2"], ["x1", "x4"]), 2)
    0.16
    """
    A, B, y = _span(fit, S), _span(fit, T), _response(fit)
    return float(np.sqrt(distances.squared_predictive_distance(A, B, y) * (y @ y)))


def ball_mass(
    fit: Average,
    centre: Model,
    radius: float,
    distance: Literal["subspace", "predictive"] = "subspace",
) -> BallMass:
    """The prior and posterior probability of the models within `radius` of the model `centre`.

    It lists the models that could be in the ball, and refuses more than 2**22, or fewer past 256
    terms. The posterior mass is as exact as the fit: after MCMC it is the share of the sample.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> [round(mass, 2) for mass in ri.diagnostics.ball_mass(fit, ["x1", "x2"], 0.3)]
    [0.12, 0.8]
    """
    if not isinstance(radius, Real) or not 0 <= radius < np.inf:
        raise InputError(f"radius={radius!r} cannot be used. Give a finite number of at least 0.")
    require_one_of("distance", distance, ("subspace", "predictive"))
    Q = linalg.orthogonal_basis(_span(fit, centre))
    space, scorer, posterior = fit.fitted.space, fit.fitted.scorer, fit.fitted.posterior
    y = _response(fit) if distance == "predictive" else None
    inside = _ball(space, Q / np.linalg.norm(Q, axis=0), y, float(radius))

    nearby = space
    if y is None and _each_term_adds_rank(space):  # and each extra rank adds 1/2 to d²
        small = np.arange(space.terms + 1) <= Q.shape[1] + 2 * min(radius, 1e6) ** 2 + 1e-9
        nearby = replace(space, log_size=np.where(small, space.log_size, -np.inf))
    listed = (
        nearby.listing(_most_models(space))
        if nearby.log_size.max() > -np.inf
        else posterior.models[:0]
    )
    if listed is None or np.isnan(log_total := _log_total(fit, space)):
        raise InputError(
            f"This ball needs a list of more than {_most_models(space):,} models. Fit fewer "
            "terms, or set max_size."
        )
    prior = after = 0.0
    for models in _chunks(fit, space, listed):
        models = models[inside(models)]
        logs = space.log_prior(models)
        models, logs = models[logs > -np.inf], logs[logs > -np.inf]
        prior += np.exp(logs - log_total).sum()
        if len(models) and posterior.method == "enumerate":
            after += np.exp(logs + scorer.log_marginal(models) - posterior.log_evidence).sum()
    if posterior.method != "enumerate":
        hits = [inside(models) for models in _chunks(fit, space, posterior.models)]
        after = float(posterior.weights @ np.concatenate(hits))
    return BallMass(min(1.0, float(prior)), min(1.0, float(after)))


def duplication_test(
    fit: Average,
    term: str,
    copies: int = 4,
    model_priors: ModelPrior | Iterable[ModelPrior] | None = None,
    rng: Seed = None,
) -> pd.DataFrame:
    """Refit with copies of one term, to show how far each model prior lets them move the answer.

    Parameters
    ----------
    fit, term, copies
        The fit whose data and options are used, the term to copy, and how many copies to add.
    model_priors : ModelPrior or list, optional
        By default the fit's own, and the uniform, beta-binomial, determinantal and dilution priors.
    rng : int or Generator, optional
        Seeds any fit that needs MCMC.

    Returns
    -------
    DataFrame
        A row for each model prior. ``prior`` and ``posterior`` are the term's probability as given;
        ``prior_copied`` and ``posterior_copied`` are that of the term or any copy. ``others_moved``
        is the largest change in another term's inclusion probability. A prior probability is NaN
        if it has no closed form and there are too many models to sum over.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> ri.diagnostics.duplication_test(fit, "x4").posterior_copied.round(3).tolist()
    [0.287, 0.948, 0.927, 0.637]
    """
    problem, names = _checked(fit).design.problem, fit.fitted.space.geometry.names
    chosen, copies = fit.design.term_indices(term), require_count("copies", copies)
    if len(chosen) != 1 or problem.terms[chosen[0]].forced:
        raise InputError(f"term={term!r} must name one term that is not forced.")
    if model_priors is None:
        usual = [fit.model_prior, Uniform(), BetaBinomial(), DPP(), Dilution()]
        model_priors = [usual[0], *(other for other in usual[1:] if repr(other) != repr(usual[0]))]
    elif isinstance(model_priors, str) or not isinstance(model_priors, Iterable):
        model_priors = [model_priors]
    j, p = problem.candidates.index(chosen[0]), len(names)
    copied, stream = _with_copies(problem, chosen[0], copies), generator(rng)

    def measure(data: Problem, model_prior: ModelPrior, terms: list[int]) -> tuple:
        fitted = average(data, replace(fit.choices, model_prior=model_prior), stream, fit.run)
        space, posterior = fitted.space, fitted.posterior
        if not posterior.converged:
            warnings.warn(posterior.account, AccuracyWarning, stacklevel=3)
        prior = -np.expm1(_log_total(fit, space.without(terms)) - _log_total(fit, space))
        return prior, posterior.any_of(terms), np.delete(posterior.inclusion, terms)

    labels, rows = [], []
    for one in model_priors:
        before = measure(problem, one, [j])
        extended = one.for_copies(names, [*range(p), *[j] * copies])
        after = measure(copied, extended, [j, *range(p, p + copies)])
        labels.append(repr(one))
        rows.append(
            [before[0], after[0], before[1], after[1], abs(after[2] - before[2]).max(initial=0)]
        )
    columns = ["prior", "prior_copied", "posterior", "posterior_copied", "others_moved"]
    return pd.DataFrame(rows, index=pd.Index(labels, name="model_prior"), columns=columns)


def _checked(fit: Average) -> Average:
    if not isinstance(fit, Average):
        raise InputError(f"A diagnostic takes the result of ri.bma, not a {type(fit).__name__}.")
    return fit


def _span(fit: Average, model: Model) -> Floats:
    """The model's columns in the fit's geometry, from which the forced ones are already removed."""
    problem, space = _checked(fit).design.problem, fit.fitted.space
    terms = fit.design.term_indices(model)
    terms += [parent for j in terms for parent in problem.terms[j].parents]
    return space.geometry.basis[:, np.isin(problem.candidates, terms)[space.owners]]


def _response(fit: Average) -> Floats:
    """What the forced terms leave of y, over ‖y - ȳ‖."""
    if fit.family.name != "gaussian":
        raise InputError("The predictive distance is for Gaussian fits. Use the subspace distance.")
    reduced = reduce(fit.design.problem, fit.fitted.space.backend)
    return reduced.response * np.sqrt(reduced.total / reduced.centred_total)


def _ball(space: Space, Q: Floats, y: Floats | None, radius: float) -> Callable[[Bools], Bools]:
    """A test of many models at once, from residuals alone. Q is the centre's orthonormal basis."""
    columns = np.ascontiguousarray(space.geometry.basis.T)
    kernel = twin("least_squares", space.backend)
    # The slack keeps a model that is on the boundary, or a copy at radius 0, inside.
    limit = min(radius, 1e6) ** 2 * (1 + 1e-12) + (RANK_TOLERANCE**2 if y is None else 1e-14)

    def inside(models: Bools) -> Bools:
        chosen = padded(models[:, space.owners])
        if y is not None:  # |P y - f|² = |P (y - f)|² + |(I - P) f|², for the centre's fit f
            f = Q @ (y @ Q)
            left = [kernel.fit_subsets(columns, v, chosen, False).residual for v in (y - f, f)]
            return (y - f) @ (y - f) - left[0] + left[1] <= limit
        rank = kernel.fit_subsets(columns, np.zeros(len(Q)), chosen, False).rank
        square = (rank - Q.shape[1]) / 2
        near = abs(square) <= limit
        for q in np.ascontiguousarray(Q.T):
            square[near] += kernel.fit_subsets(columns, q, chosen[near], False).residual
            near &= square <= limit
        return near

    return inside


def _each_term_adds_rank(space: Space) -> bool:
    """Whether the prior bars models with a redundant term, or there are none."""
    basis = space.geometry.basis
    return space.volume or np.linalg.matrix_rank(basis, 1e-6) == basis.shape[1]


def _most_models(space: Space) -> int:
    """The longest list to make, which takes at most 128 MB."""
    return 2**30 // max(256, space.terms)


def _chunks(fit: Average, space: Space, packed: Array) -> Iterator[Bools]:
    return (unpack(part, space.terms) for part in split(packed, space, fit.fitted.scorer))


def _log_total(fit: Average, space: Space) -> float:
    """The log of the prior's total weight: by size if it has a spectrum, else by a list or NaN."""
    basis = space.geometry.basis
    kernels = [basis] * space.volume + ([] if space.features is None else [space.features.T])
    plain = len(kernels) < 2 and all(V.shape[1] == space.terms for V in kernels)
    if not plain or any(space.parents) or space.required.any():
        if (listed := space.listing(_most_models(space))) is None:
            return np.nan
        parts = [np.logaddexp.reduce(space.log_prior(m)) for m in _chunks(fit, space, listed)]
        return float(np.logaddexp.reduce(parts))
    if kernels:
        totals = LEnsemble.from_features(kernels[0], np.exp(space.log_in / 2)).state.free.log_totals
    else:
        totals = np.append(0, np.full(space.max_size, -np.inf))
        for weight in space.log_in:
            totals[1:] = np.logaddexp(totals[1:], totals[:-1] + weight)
    return float(np.logaddexp.reduce(totals + space.log_size[: len(totals)]))


def _with_copies(problem: Problem, j: int, copies: int) -> Problem:
    term, end = problem.terms[j], problem.X.shape[1]
    columns, width = list(term.columns) * copies, len(term.columns)
    added = [
        Term(f"{term.name} (copy {i + 1})", tuple(range(start, start + width)), term.parents)
        for i, start in enumerate(range(end, end + len(columns), width))
    ]
    return replace(
        problem,
        X=np.hstack([problem.X, problem.X[:, columns]]),
        terms=(*problem.terms, *added),
        column_names=(*problem.column_names, *(problem.column_names[c] for c in columns)),
    )
