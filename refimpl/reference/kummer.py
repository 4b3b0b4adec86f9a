"""Kummer's function on a log scale, for parameters and arguments that overflow SciPy's."""

from __future__ import annotations

import math

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from refimpl._types import Floats
from refimpl.reference.special import log_rising, stirling_error

_DEGREE = 11
_POINTS = chebyshev.chebpts1(_DEGREE + 1)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_POINTS, _DEGREE))


class LogKummer:
    """z -> log ₁F₁(p; q; z) - z, for positive p and q, and z ≥ 0.

    Between the reach of the power series and that of the asymptotic one it is a table in log z.
    """

    def __init__(self, p: float, q: float) -> None:
        self.p, self.q = p, q
        self.low = 0.1 * min(q / p, 1)
        cells = math.ceil(math.log(2e4 * max(p, q, 1) ** (4 / 3) / self.low))
        self.high = self.low * math.exp(cells)
        z = self.low * np.exp(np.arange(cells) + (_POINTS[:, None] + 1) / 2)
        values = _poisson_mean(p, q, z[..., None])
        self.powers = _TO_POWERS @ (values - values[0])
        self.powers[0] += values[0]

    def __call__(self, z: Floats) -> Floats:
        result = np.empty_like(z)
        small, large = z < self.low, z > self.high * (1 - 1e-9)
        between = ~(small | large)
        result[small] = self._series(z[small])
        result[between] = self._table(z[between])
        result[large] = self._asymptote(z[large])
        return result

    def _series(self, z: Floats) -> Floats:
        j = np.arange(12)
        terms = np.cumprod((self.p + j) / (self.q + j) / (j + 1))
        return np.log1p(z * polynomial.polyval(z, terms)) - z

    def _table(self, z: Floats) -> Floats:
        position = np.log(z / self.low)
        cell = position.astype(np.intp)
        x, total = 2 * (position - cell) - 1, np.zeros_like(z)
        for row in self.powers[::-1]:  # Horner's rule in place, three times as fast as polyval
            total *= x
            total += row.take(cell)
        return total

    def _asymptote(self, z: Floats) -> Floats:
        p, q = self.p, self.q
        correction = (p - q) * (p - 1) / z * (1 - (2 * p - q - 2) / (2 * z))
        return math.lgamma(q) - math.lgamma(p) + (p - q) * np.log(z) + correction


def _poisson_mean(p: float, q: float, z: Floats) -> Floats:
    """log E[(p)_j / (q)_j] for j Poisson with mean z: a sum over the j near the largest term.

    The terms are smooth in j, so when many matter, evenly spaced ones stand for the rest.
    """
    peak = ((z - q) + np.sqrt((z - q) ** 2 + 4 * p * z)) / 2
    reach = 8 * np.sqrt(peak + 1) + 8
    first = np.floor(np.maximum(peak - reach, 0))
    stride = np.ceil((peak + reach - first) / 56)
    j = first + stride * np.arange(56)
    some = np.maximum(j, 1)
    poisson = some - z - some * np.log1p((some - z) / z) - np.log(2 * np.pi * some) / 2
    terms = poisson - stirling_error(some) + log_rising(q + j, p - q) - log_rising(q, p - q)
    terms = np.where(j == 0, -z, terms)
    largest = terms.max(axis=-1)
    return largest + np.log((stride * np.exp(terms - largest[..., None])).sum(axis=-1))
