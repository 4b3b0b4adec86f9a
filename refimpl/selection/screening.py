"""Bounds that rule candidates out of a GLM search without fitting them. They change no answer.

Take any coefficients, with gradient g and Hessian H, and let the Newton step H⁻¹g move no row's
linear predictor by more than r. For a canonical link the log-likelihood can still rise by

    at least  g'H⁻¹g / (2 + 2r/3)   and, if r ≤ 1, at most   g'H⁻¹g (1/2 + r/6 + r²/3).

The first holds because no curvature grows faster than exp(r). The second is a duality gap: the
linearised means after the step match every sufficient statistic, and r ≤ 1 keeps them in range.
"""

from __future__ import annotations

from itertools import combinations, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Bools, Floats, Ints
from refimpl.reference.glm_projection import DAMPING
from refimpl.selection.draws import Clusters

if TYPE_CHECKING:
    from refimpl.selection.glm import GlmProjector

_MAX_CONDITION = 1e9
"""Past this, rounding could spoil a bound, so the candidate is fitted."""


class Node(NamedTuple):
    """A submodel in a search, and what each candidate would add to it."""

    basis: Floats
    start: Floats
    directions: Floats
    starts: Ints

    def only(self, terms: Ints) -> Node:
        """The same submodel with some of its candidates."""
        widths = np.diff(self.starts)
        directions = self.directions[np.repeat(np.isin(np.arange(len(widths)), terms), widths)]
        return Node(self.basis, self.start, directions, np.r_[0, np.cumsum(widths[terms])])


def gain_bounds(promise: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """The two bounds, from g'H⁻¹g and r."""
    upper = promise * (1 / 2 + reach * (1 / 6 + np.minimum(reach, 1) / 3))
    return promise / (2 + reach * (2 / 3)), np.where(reach <= 1, upper, np.inf)


def over_clusters(mass: Floats, values: Floats) -> Floats:
    """Weigh together the rows of `values` that belong to each fold."""
    return np.einsum("fc,fct->ft", mass, values.reshape(*mass.shape, -1))


def contenders(mass: Floats, lower: Floats, upper: Floats, alive: Bools) -> Bools:
    """The candidates that may be best, or tied for best, in each fold."""
    best = np.where(alive, over_clusters(mass, lower), -np.inf).max(axis=1, keepdims=True)
    return alive & ~(over_clusters(mass, upper) < best - 1e-4 * np.abs(best) - 1e-10)


def score_bounds(
    projector: GlmProjector, node: Node, mu: Floats, beta: Floats
) -> tuple[Floats, Floats]:
    """Bounds on each candidate's gain, from the submodel's own fit `beta` to each row of `mu`."""
    X, U, (count, k) = node.basis, node.directions, beta.shape
    fitted, curvature = _at(projector, beta @ X)
    products = (curvature[:, None] * X).reshape(count * k, -1) @ np.vstack([X, U]).T
    H, border = np.split(products.reshape(count, k, -1), [k], axis=2)
    inverse = np.linalg.inv(damped(H))
    slopes, total = inverse @ border, curvature @ (U * U).T
    variance = total - np.einsum("mkt,mkt->mt", border, slopes)
    condition = np.einsum("mjj->m", H) * np.abs(np.einsum("mjj->m", inverse))
    trusted = variance * _MAX_CONDITION >= total * condition[:, None]
    residual = slopes.transpose(0, 2, 1).reshape(-1, k) @ X
    residual = residual.reshape(count, len(U), -1)
    residual -= U
    score = (mu - fitted) * projector.share
    score = score @ U.T - np.einsum("mk,mkt->mt", score @ X.T, slopes)
    step = trusted * score / np.maximum(variance, 1e-100)
    lower, upper = gain_bounds(score * step, np.abs(step) * np.abs(residual, out=residual).max(2))
    first = node.starts[:-1]  # a wide term gains at least what its first column does
    bounded = trusted[:, first] & (np.diff(node.starts) == 1)
    return lower[:, first], np.where(bounded, upper[:, first], np.inf)


def shared_contenders(
    projector: GlmProjector, node: Node, weights: Floats, folds: Ints, clusters: Clusters
) -> Bools:
    """Fit each candidate once for many folds, and bound how far each fold's own fit is from it.

    A fold enters only through its sufficient statistics, so its cost does not grow with the rows.
    """
    k, columns = len(node.basis), np.vstack([node.basis, node.directions])
    parts = chunks(len(projector.draws), columns.shape[1], 1 << 23)
    weighted = (columns * projector.share).T
    statistics = np.vstack([projector.means(part) @ weighted for part in parts])
    parts = chunks(len(folds), weights.shape[1], 1 << 20)
    centre = np.bincount(folds, minlength=len(weights))[None] @ weights / len(folds)
    mu = projector.pool(centre, clusters)
    mass = np.vstack([clusters.mass(weights[folds[part]]) for part in parts])
    shift = np.vstack([clusters.mean(weights[folds[part]], statistics) for part in parts])
    shift -= mu @ weighted

    start, before, _ = projector.fit(node.basis, mu, node.start)
    norms = np.einsum("ji,ji->i", node.basis, node.basis)
    lower, upper = np.empty((2, *mass.shape, len(node.starts) - 1))
    for t, (first, last) in enumerate(pairwise(node.starts + k)):
        index = np.r_[:k, first + np.flatnonzero(columns[first:last].any(axis=1))]
        padding = (0, 0), (0, len(index) - k)
        X, before_shift = columns[index], shift[..., index]
        beta, after, _ = projector.fit(X, mu, np.pad(start, padding))
        moved = np.einsum("fck,ck->fc", before_shift, beta - np.pad(start, padding))
        fitted, curvature = _at(projector, beta @ X)
        gradient = before_shift + (mu - fitted) @ weighted[:, index]
        values, vectors = np.linalg.eigh(damped(np.stack([X * w @ X.T for w in curvature])))
        trusted = values[:, 0] * _MAX_CONDITION > values[:, -1]
        values[~trusted] = 1
        promise = ((gradient.transpose(1, 0, 2) @ vectors) ** 2 / values[:, None]).sum(axis=2).T
        longest = (norms + (X[k:] ** 2).sum(axis=0)).max()
        reach = np.sqrt(promise * longest / values[:, 0])
        bounds = gain_bounds(promise + ~trusted, np.where(trusted, reach, 1e100))
        lower[..., t], upper[..., t] = (after - before + moved + bound for bound in bounds)
    alive = contenders(mass, lower, upper, np.ones((len(folds), lower.shape[2]), dtype=bool))
    # Bounds never part exact copies, which tie in every fold. The first of them is the choice.
    for first, second in combinations(np.flatnonzero(alive.any(axis=0)), 2):
        U, V = (node.directions[node.starts[t] : node.starts[t + 1]] for t in (first, second))
        if np.abs(V - V * projector.share @ U.T @ U).max() < 1e-10:
            alive[alive[:, first], second] = False
    return alive


def _at(projector: GlmProjector, eta: Floats) -> tuple[Floats, Floats]:
    """The means, and the weighted curvatures."""
    mean = projector.family.mean(eta + projector.offset)
    return mean, projector.share * (mean if projector.family.link == "log" else mean * (1 - mean))


def damped(H: Floats) -> Floats:
    """A stack of Hessians, made safe to invert as the fits make them."""
    trace = np.trace(H, axis1=1, axis2=2)[:, None, None]
    return H + (DAMPING * trace + 1e-100) * np.eye(H.shape[1])
