"""The posterior of a submodel under each strategy that needs only R, D and C."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from refimpl._types import Floats
from refimpl.priors.base import Conditional
from refimpl.reference.kummer import LogKummer
from refimpl.reference.quadrature import fitted_rule
from refimpl.reference import compatible

Hyperparameters = tuple[float, float, float]

CONJUGATE: dict[str, Callable[..., compatible.Hyperparameters]] = {
    "standard": compatible.standard,
    "conditioning": compatible.conditioning,
    "jeffreys": compatible.jeffreys,
    "kl-conjugate": compatible.closest_conjugate,
}
_kummer = lru_cache(maxsize=96)(LogKummer)


def posterior(
    strategy: str, prior: Hyperparameters, n: int, k: int, r: int, R: Floats, D: Floats, C: Floats
) -> Conditional:
    """The mixture for each row of the column vectors R, D and C; `scale` is in units of y²."""
    if r and strategy == "kl":
        return _projected(prior, n, k, r, R, D, C)
    g, d, a = CONJUGATE[strategy](*prior, n, r, D) if r else prior
    g, d = np.atleast_2d(g, d)
    log_weight = compatible.log_marginal(g, d, a, n, k, R, C)
    return Conditional(log_weight, 1 / (1 + g), g / (1 + g), (d + n) / 2, (a + R + C / (1 + g)) / 2)


def _projected(
    prior: Hyperparameters, n: int, k: int, r: int, R: Floats, D: Floats, C: Floats
) -> Conditional:
    """The exact KL strategy, as a mixture over w. Given w, the prior is gNIGa with g / c for g."""
    g, d, a = prior
    N, central = (d + n) / 2, not D.any()

    def log_kummer(p: float, q: float, z: Floats) -> Floats | float:
        return 0.0 if central else _kummer(p, q)(z)

    def integrand(x: Floats) -> tuple[Floats, Floats]:
        w = np.exp(x)
        log_weight = compatible.log_kl_integrand(w, prior, n, k, r, R, D, C, log_kummer)
        return log_weight, np.log1p(g / n * w)

    low = np.log(min(1, n / (g * N))) - 2 - 60 / r
    high = np.log(4 * (r + d + 50) + 8 * (N + 50) * D.max() / (g * a))
    x, log_weight = fitted_rule(integrand, len(R), low, high)
    w = np.exp(x)
    c = 1 + g * w / n
    B = a + D / g + R / c + C / (c + g)
    if central:
        return Conditional(log_weight, c / (c + g), g / (c + g), np.array([[N]]), c * B / 2)

    # Given w, τ is a Poisson mixture of inverse gammas. The one with the same E[τ] and E[1 / τ]
    # stands for it, which leaves the coefficients' means and variances exact.
    z = D * w / (2 * g * B)
    below = np.exp(log_kummer(N - 1, r / 2, z) - log_kummer(N, r / 2, z))
    above = 1 + (z + (N - r / 2) * (1 - below)) / N  # ₁F₁ at N + 1 over that at N, by recurrence
    variance = c * B / (2 * (N - 1)) * below
    excess = below * above * (N / (N - 1)) - 1
    shape = 1 + 1 / np.maximum(excess, 1e-14)
    return Conditional(log_weight, c / (c + g), g / (c + g), shape, variance * (shape - 1))
