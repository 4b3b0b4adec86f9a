"""How well marginal association scores fit a correlation matrix that may come from elsewhere.

A score is √n times a predictor's correlation with the response. In one sample the scores are about
N(R b, R), for the correlation matrix R and sparse effects b (Zou, Carbonetto, Wang and Stephens,
2022). Scores that R does not fit would be put down to large opposite effects, with false certainty.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refimpl._types import Floats
from refimpl.core.modes import forward_selection

_SLACK = 0.01  # a variance by which two samples' scores may always differ, in seeking conflicts
_MOST_EFFECTS, _MOST_CONFLICTS = 40, 12
_SMALLEST_PANEL = 100  # a matrix of m other rows inflates the noise by about 1 + Σ effects² / m
_CLEAR = 9  # a fall in deviance that chance is unlikely to give


class _SparseFit(NamedTuple):
    deviance: float
    """With a penalty for each effect."""
    inflation: float
    residual: Floats
    """Along each eigenvector."""


@dataclass(frozen=True)
class CorrelationSpectrum:
    """R's eigenvalues, in descending order and with none below zero, and its eigenvectors."""

    values: Floats
    vectors: Floats

    def conflicts(self, scores: Floats) -> dict[int, bool]:
        """The predictors whose scores conflict with the rest, and whether each seems flipped.

        The suspects are those furthest from their conditional mean given the other scores. One is
        in conflict if flipping it, or moving it to that mean, clearly improves a sparse fit.
        """
        scaled, found = self.vectors / np.sqrt(self.values + _SLACK), dict[int, bool]()
        precision = np.einsum("ij,ij->i", scaled, scaled)
        while len(found) < _MOST_CONFLICTS:
            surplus, trials = scaled @ (scores @ scaled) / precision, []
            distances = surplus**2 * precision
            for j in np.argsort(-distances, kind="stable")[: min(4, np.sum(distances > 20))]:
                # Any score can be an effect of its own, unless other predictors all but fix it.
                for k, value in enumerate(
                    [-scores[j], scores[j] - surplus[j]][: 1 + (precision[j] > 10)]
                ):
                    changed = np.where(np.arange(len(scores)) == j, value, scores)
                    trials.append(
                        (self._sparse_fit(changed).deviance + k * _CLEAR, int(j), k, changed)
                    )
            if not trials:
                break
            deviance, worst, moved, changed = min(trials, key=lambda trial: trial[0])
            if self._sparse_fit(scores).deviance - deviance < _CLEAR:
                break
            scores, found[worst] = changed, not moved
        return found

    def noise(self, scores: Floats) -> tuple[float, float]:
        """The a and s in the scores' covariance a (R + s I). They are 1 and 0 by default."""
        # A ridge is judged along the small eigenvalues, where effects leave little trace.
        fit, ridges = self._sparse_fit(scores), np.r_[0, np.geomspace(1e-12, 1, 49)]
        variances = fit.inflation * (self.values + ridges[:, None]) + 1e-14
        deviances = np.sum(np.log(variances) + fit.residual**2 / variances, axis=1)
        ridge = ridges[np.argmin(deviances + _CLEAR * (ridges > 0))]
        return self._sparse_fit(scores, ridge + 1e-14).inflation, ridge

    def _sparse_fit(self, scores: Floats, ridge: float = _SLACK) -> _SparseFit:
        """The best model on the path of forward selection, with the noise that suits it."""
        root, p = np.sqrt(self.values + ridge), len(scores)
        columns = self.vectors * (self.values / root)
        columns /= np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300
        residuals = forward_selection(columns, scores @ self.vectors / root, _MOST_EFFECTS)[1]
        squares, size = np.einsum("ij,ij->i", residuals, residuals), np.arange(1, len(residuals))
        # An effect pays for its place, as in the extended BIC, and for its size.
        costs = 4 + 2 * np.log((p - size + 1) / size) + np.log1p(np.abs(np.diff(squares)))
        penalties = np.r_[0, costs.cumsum()]
        free = np.sum(self.values / root**2)
        inflation = np.clip(squares / free, 1, 1 + (squares[0] - squares) / _SMALLEST_PANEL)
        deviances = np.array([squares, squares / inflation + free * np.log(inflation) + _CLEAR])
        deviances += penalties
        inflated, best = np.unravel_index(deviances.argmin(), deviances.shape)
        return _SparseFit(deviances.min(), inflation[best] ** inflated, residuals[best] * root)
