"""What each candidate would take off the loss of a least-squares projection."""

from __future__ import annotations

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.selection.clusters import Clusters
from refimpl.selection.projection.base import Candidates, Subset
from refimpl.selection.projection.least_squares import LeastSquaresProjector

_NEAR_COPY = 1e-3
"""A unit column whose squared residual is below this is orthogonalized, to keep its digits."""


class LeastSquaresGain:
    """A new direction u takes (u'μ)² off the squared residual, so no candidate is ever fitted."""

    def __init__(self, projector: LeastSquaresProjector, weights: Floats, clusters: Clusters):
        self.projector, self.mass = projector, clusters.mass(weights)
        self.targets = projector.pool(weights, clusters)
        self.folds_at_once = max(1, (1 << 19) // (len(clusters) * len(projector.columns)))

    def __call__(self, subset: Subset, offer: Candidates, folds: Ints) -> Floats:
        projector, mass = self.projector, self.mass[folds]
        chosen = projector.columns_of(subset)
        basis = projector.directions(chosen[:0], chosen, np.array([0, len(chosen)], dtype=np.intp))
        residual = self.targets.mean[folds].reshape(mass.size, -1)
        residual -= residual @ basis.T @ basis
        gain = self._explained(chosen, basis, residual, offer)
        if len(offer.terms) < len(offer.columns):
            gain = np.add.reduceat(gain, offer.starts[:-1], axis=1)
        if projector.family.conjugate:  # the loss is half the log of the projected variance
            noise = residual.shape[1] * self.targets.aux[folds].ravel() ** 2
            gain /= -(noise + np.einsum("ij,ij->i", residual, residual))[:, None]
            gain = np.log1p(np.maximum(gain, 1e-16 - 1, out=gain), out=gain)
            mass = mass / -2
        return (mass[:, None] @ gain.reshape(*mass.shape, -1))[:, 0]

    def _explained(
        self, chosen: Ints, basis: Floats, residual: Floats, offer: Candidates
    ) -> Floats:
        """(u'μ)² for each target, and each offered column's new direction u."""
        projector, widths = self.projector, np.diff(offer.starts)
        # Mostly u is not needed, only the length of the column's residual. That is found by a
        # subtraction, which fails for a near copy; and a wide term has more to be orthogonal to.
        inside = (projector.columns @ basis.T)[offer.columns]
        left = 1 - np.einsum("ij,ij->i", inside, inside)
        directions = projector.columns[offer.columns]
        directions /= np.sqrt(np.maximum(left, _NEAR_COPY))[:, None]
        hard = (widths > 1) | (left[offer.starts[:-1]] < _NEAR_COPY)
        if hard.any():
            at, starts = np.repeat(hard, widths), np.r_[0, np.cumsum(widths[hard])]
            directions[at] = projector.directions(chosen, offer.columns[at], starts)
        explained = residual @ directions.T
        return np.square(explained, out=explained)
