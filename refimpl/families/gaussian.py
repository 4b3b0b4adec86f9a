"""The normal linear model."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from refimpl._types import Floats
from refimpl.families.base import Family


@dataclass(frozen=True)
class Gaussian(Family):
    """y ∼ N(η, σ²/w), where the weight w is a precision."""

    name = "gaussian"
    auxiliary = ("sigma",)
    conjugate = least_squares = True

    def log_density(self, y: Any, eta: Any, weights: Any = 1.0, sigma: Any = None) -> Floats:
        z = (y - eta) / sigma
        return (np.log(weights / (2 * np.pi)) - weights * z * z) / 2 - np.log(sigma)

    def cdf(self, y: Any, eta: Any, weights: Any, sigma: Any) -> Floats:
        from scipy.special import ndtr

        return ndtr((y - eta) * np.sqrt(weights) / sigma)

    def quantile(self, q: Any, eta: Any, weights: Any, sigma: Any) -> Floats:
        from scipy.special import ndtri

        return eta + sigma / np.sqrt(weights) * ndtri(q)

    def in_tails(self, y: Floats, eta: Floats, weights: Floats, aux: Any, level: float) -> Any:
        """From the standardized residuals, so that a summary does not wait for SciPy to load."""
        z, edge = (y - eta) * np.sqrt(weights) / aux[0], NormalDist().inv_cdf(level)
        return z < edge, z > -edge

    def sample_size(self, y: Floats, weights: Floats) -> int:
        return len(y)
