"""Projection by least squares: for a Gaussian response, or on the latent scale.

The rows are rotated once into as many coordinates as there are columns. After that no draw,
cluster or fold costs anything that grows with the number of rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from refimpl._backend import twin
from refimpl._parallel import chunks
from refimpl._types import Backend, Floats
from refimpl.core.problem import Problem
from refimpl.reference.projection import pool_draws, project_gaussian, project_normal
from refimpl.selection.clusters import Clusters
from refimpl.selection.draws import Draws
from refimpl.selection.projection.base import ProjectedDraws, Projector, Subset


class Coordinates(NamedTuple):
    """Draws or clusters, along the leading axes."""

    mean: Floats
    aux: Floats


class LeastSquaresProjector(Projector):
    """A mean of squares over the coordinates is the weighted mean of squares over the rows.

    The first coordinate is the level, so that a large one cannot leak into the slopes. The last is
    the length of what no submodel can reach.
    """

    _level = 0.0
    """What `coordinates` leave out of every draw's level."""

    def __init__(self, problem: Problem, draws: Draws, backend: Backend) -> None:
        super().__init__(problem, draws, backend)
        root, rotation = np.sqrt(problem.weights / problem.weights.sum()), None
        if draws.linear:  # the fit's own factor serves, so the design is not copied
            self.scaling, slopes = problem.factored.scaling, problem.factored.columns[:-1]
            if len(slopes) < slopes.shape[1]:
                slopes = np.transpose(np.linalg.qr(slopes.T, mode="r"))
        elif len(slopes := self.Z[1:] * root) < len(root):
            rotation, R = np.linalg.qr(slopes.T)
            slopes = R.T
        self.columns = np.zeros((1 + len(slopes), 2 + slopes.shape[1]))
        self.columns[0, 0], self.columns[1:, 1:-1] = 1, slopes
        self._unit = np.sqrt(problem.weights.mean() * self.columns.shape[1])
        if draws.linear:
            from_raw = self.columns.T * self.scaling.scale
            from_raw[0, 1:] = self.scaling.centre[1:]
            mean = (self._unit * from_raw) @ draws.values.T
        else:
            parts = chunks(len(draws), len(root), 1 << 21)
            etas = (draws.values[part] - problem.offset for part in parts)
            mean = self._unit * np.hstack([_rotate(eta, root, rotation) for eta in etas])
        self._level = mean[0, 0] / self._unit
        mean[0] -= mean[0, 0]
        self.coordinates = Coordinates(mean.T, draws.aux)

    def points(self) -> Floats:
        return self.coordinates.mean

    def pool(self, weights: Floats, clusters: Clusters) -> Coordinates:
        """Each fold's clusters. The spread of a cluster's means joins a Gaussian variance."""
        mean, aux = self.coordinates
        if not self.family.conjugate:
            return Coordinates(clusters.mean(weights, mean), clusters.mean(weights, aux))
        shifted = mean - mean[0]  # a spread is a difference of squares, which a far origin spoils
        pools = [pool_draws(shifted[c].T, aux[c, 0] ** 2, weights.T[c]) for c in clusters.members]
        centres, variances = map(np.array, zip(*pools, strict=True))
        centres = np.add(centres.transpose(2, 0, 1), mean[0], order="C")
        return Coordinates(centres, np.sqrt(variances.T)[..., None])

    def project(self, subset: Subset, targets: Coordinates) -> ProjectedDraws:
        X = self.columns[self.columns_of(subset)].T * self._unit
        mean = targets.mean.reshape(-1, len(X))
        aux = targets.aux.reshape(len(mean), -1)
        if self.family.conjugate:
            beta, variance, kl = twin(project_normal, self.backend)(X, mean.T, aux[:, 0] ** 2)
            aux = np.sqrt(variance)[:, None]
        else:
            beta, squares = twin(project_gaussian, self.backend)(X, mean.T)
            kl = squares / (2 * len(X))
        beta[0] += self._level
        return ProjectedDraws(beta.T, aux, kl)

    def project_draws(self, subset: Subset, precise: bool = False) -> ProjectedDraws:
        return self.project(subset, self.coordinates)

    def project_clusters(
        self, subset: Subset, weights: Floats, clusters: Clusters, precise: bool = False
    ) -> ProjectedDraws:
        return self.project(subset, self.pool(weights, clusters))

    def seconds(self, size: int) -> float:
        return 2e-10 * self.columns.shape[1] * (size + 5)


def _rotate(eta: Floats, root: Floats, rotation: Floats | None) -> Floats:
    """The coordinates of draws of predictions, a column to a draw. This overwrites `eta`."""
    level = eta @ root**2
    eta -= level[:, None]
    eta *= root
    if rotation is None:
        return np.vstack([level, eta.T, 0 * level])
    inside = eta @ rotation
    eta -= inside @ rotation.T
    return np.vstack([level, inside.T, np.sqrt(np.einsum("ij,ij->i", eta, eta))])
