"""Projection in a GLM: the maximum-likelihood fit to the reference's means.

`columns` holds the submodel's linearly independent columns as rows, and `mu` a row for each draw.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from refimpl._types import Bools, Floats, Ints
from refimpl.reference.links import row_terms

MAX_ITERATIONS = 100
DAMPING = 1e-14
"""Keeps a Newton step finite. It never enters the objective, so it does not move the answer."""


def family_kl(cumulant: Callable[[Any], Any], mu: Any, theta: Any, other: Any) -> Any:
    """KL(p_θ ‖ p_other) for p_θ(y) ∝ exp(yθ − cumulant(θ)), whose mean is mu."""
    return mu * (theta - other) - cumulant(theta) + cumulant(other)


def fit_means(
    link: str,
    X: Floats,
    mu: Floats,
    weights: Floats,
    offset: Floats,
    beta: Floats,
    tolerance: float,
) -> tuple[Floats, float, float]:
    """Newton's method from `beta`: the coefficients, the log-likelihood, and the last step's size.

    For a canonical link each step is a weighted least-squares fit, hence "reweighted".
    """

    def log_likelihood(beta: Floats) -> float:
        return float(weights @ row_terms(link, offset + X @ beta, mu).log_likelihood)

    for _ in range(MAX_ITERATIONS):
        rows, before = row_terms(link, offset + X @ beta, mu), log_likelihood(beta)
        H = (X.T * (weights * rows.curvature)) @ X
        H += (DAMPING * H.trace() + 1e-300) * np.eye(len(H))
        step = np.linalg.solve(H, X.T @ (weights * rows.score))
        size = np.abs(step).max()
        step *= min(1, (4 + np.abs(beta).max()) / (size + 1e-300))
        while log_likelihood(beta + step) < before - 1e-12 * (1 + abs(before)):
            step /= 2
        beta = beta + step
        if size < tolerance:
            break
    return beta, log_likelihood(beta), size


def project_glm(
    link: str,
    columns: Floats,
    mu: Floats,
    weights: Floats,
    offset: Floats,
    start: Floats,
    tolerance: float,
) -> tuple[Floats, Floats, Floats]:
    """`fit_means` for every draw, each from its own row of `start`."""
    fits = [
        fit_means(link, columns.T, means, weights, offset, beta, tolerance)
        for means, beta in zip(mu, start, strict=True)
    ]
    beta, log_likelihood, size = map(np.array, zip(*fits, strict=True))
    return beta, log_likelihood, size


def project_extensions(
    link: str,
    columns: Floats,
    mu: Floats,
    weights: Floats,
    offset: Floats,
    start: Floats,
    tolerance: float,
    directions: Floats,
    starts: Ints,
    wanted: Bools,
) -> Floats:
    """The log-likelihood of draw s once term t is added, or -inf unless `wanted[s, t]`.

    Term t adds the rows `directions[starts[t]:starts[t + 1]]`, whose coefficients start at zero.
    """
    result = np.full(wanted.shape, -np.inf)
    for s, t in np.argwhere(wanted):
        X = np.vstack([columns, directions[starts[t] : starts[t + 1]]]).T
        beta = np.pad(start[s], (0, starts[t + 1] - starts[t]))
        result[s, t] = fit_means(link, X, mu[s], weights, offset, beta, tolerance)[1]
    return result
