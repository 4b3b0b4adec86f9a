"""How far apart two models of a fit are."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from refimpl._types import Floats
from refimpl.averaging.geometry import reduce
from refimpl.errors import InputError
from refimpl.reference import distances
from refimpl.results.averaging import Average

Model = str | Iterable[str]


def subspace_distance(fit: Average, S: Model, T: Model) -> float:
    """‖P_S - P_T‖ / √2, where P projects onto a model's columns, in the Frobenius norm.

    It is 0 between copies, √(1 - r²) between two predictors, and √½ for adding one column. It is
    found from the principal angles, as in Golub and Van Loan (2013).

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> round(ri.diagnostics.subspace_distance(fit, ["x2"], ["x4"]), 3)
    0.231
    """
    return float(np.sqrt(distances.squared_subspace_distance(span(fit, S), span(fit, T))))


def predictive_distance(fit: Average, S: Model, T: Model) -> float:
    """‖(P_S - P_T) y‖ / ‖y - ȳ‖: how far apart two Gaussian models' least-squares fits are.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"))
    >>> round(ri.diagnostics.predictive_distance(fit, ["x1", "x2"], ["x1", "x4"]), 2)
    0.16
    """
    A, B, y = span(fit, S), span(fit, T), response(fit)
    return float(np.sqrt(distances.squared_predictive_distance(A, B, y) * (y @ y)))


def checked(fit: Average) -> Average:
    if not isinstance(fit, Average):
        raise InputError(f"A diagnostic takes the result of ri.bma, not a {type(fit).__name__}.")
    return fit


def span(fit: Average, model: Model) -> Floats:
    """The model's columns in the fit's geometry, from which the forced ones are already removed."""
    problem, space = checked(fit).design.problem, fit.fitted.space
    terms = fit.design.term_indices(model)
    terms += [parent for j in terms for parent in problem.terms[j].parents]
    return space.geometry.columns[np.isin(problem.candidates, terms)[space.owners]].T


def response(fit: Average) -> Floats:
    """What the forced terms leave of y, over ‖y - ȳ‖."""
    if not fit.family.conjugate:
        raise InputError("The predictive distance is for Gaussian fits. Use the subspace distance.")
    reduced = reduce(fit.design.problem, 1, fit.fitted.space.backend)
    return reduced.response * np.sqrt(reduced.total / reduced.centred_total)
