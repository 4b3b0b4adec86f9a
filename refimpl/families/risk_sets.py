"""Likelihoods of the form Σ_i m_i η_i − Σ_j d_j log Σ_i A_ji exp(η_i), which couple the rows.

Cox's partial likelihood has a j for each event, and its projection has one for each interval of
time. A_ji says how far row i is at risk there.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from refimpl._types import Floats, Ints


class AtRisk(Protocol):
    """The matrix A, applied along the last axis."""

    def sums(self, values: Floats) -> Floats:
        """A times a vector over the rows."""

    def spread(self, values: Floats) -> Floats:
        """A' times a vector over the risk sets."""


class EfronSets:
    """A risk set for each event. Of d tied events, the l-th sees the others at weight 1 − l/d."""

    def __init__(self, y: Floats, weights: Floats) -> None:
        time, event, stratum = y.T
        self.weights, self.order = weights, np.lexsort((event, -time, stratum))
        time, stratum = time[self.order], stratum[self.order]
        self.strata = starts_of(stratum)
        ends = np.flatnonzero(np.r_[(np.diff(time) != 0) | (np.diff(stratum) != 0), True])
        places = np.flatnonzero(event[self.order])
        self.rows = self.order[places]
        """The row of each event."""
        self.last = ends[np.searchsorted(ends, places)]
        """In `order`, where each event's risk set ends. It starts where its stratum does."""
        self.ties = starts_of(self.last)[:-1]
        self.sizes = np.diff(self.ties, append=len(places))
        rank = np.arange(len(places)) - np.repeat(self.ties, self.sizes)
        self.fraction = rank / np.repeat(self.sizes, self.sizes)
        self.counts = self._tied(weights[self.rows]) / np.repeat(self.sizes, self.sizes)
        """d_j: the mean weight of the events that are tied with each."""

    def sums(self, values: Floats) -> Floats:
        values = values * self.weights
        totals = cumulate(values.take(self.order, -1), self.strata).take(self.last, -1)
        return totals - self.fraction * self._tied(values.take(self.rows, -1))

    def spread(self, values: Floats) -> Floats:
        placed, result = np.zeros((2, *values.shape[:-1], len(self.order)))
        placed[..., self.last] = self._tied(values)
        result[..., self.order[::-1]] = cumulate(
            placed[..., ::-1], self.strata[-1] - self.strata[::-1]
        )
        result[..., self.rows] -= self._tied(values * self.fraction)
        return result * self.weights

    def _tied(self, values: Floats) -> Floats:
        """For each event, the sum over the events at its time."""
        return np.repeat(np.add.reduceat(values, self.ties, axis=-1), self.sizes, axis=-1)


def risks(sets: AtRisk, eta: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """A level, η less that level, its exponential, and the sums of that over the risk sets.

    A constant changes nothing, and exp(η) itself could overflow.
    """
    level = eta.max(axis=-1, keepdims=True)
    eta = np.maximum(eta - level, -300)
    risk = np.exp(eta)
    return level, eta, risk, np.maximum(sets.sums(risk), 1e-150)


class RiskExpansion:
    """The value and derivatives at η, with the methods of `Expansion`."""

    eta_shape = ()

    def __init__(self, sets: AtRisk, events: Floats, counts: Floats, eta: Floats) -> None:
        self.sets, self.counts = sets, counts
        _, eta, self.risk, self.totals = risks(sets, eta)
        self.value = np.sum(events * eta, axis=-1) - np.sum(counts * np.log(self.totals), axis=-1)
        self.expected = self.risk * sets.spread(counts / self.totals)
        self.score = events - self.expected
        """The martingale residuals."""

    @property
    def curvature(self) -> Floats:
        """What `Expansion` has, but for the part that the rows of a risk set share."""
        return self.expected[..., None]

    def gradient(self, X: Floats) -> Floats:
        return (self.score[..., None, :] @ X)[..., 0, :]

    def between(self, X: Floats, Z: Floats) -> Floats:
        """The covariance of X and Z within each risk set, summed over the sets."""
        left = self.means(X)
        right = left if Z is X else self.means(Z)
        whole = (np.swapaxes(X, -1, -2) * self.expected[..., None, :]) @ Z
        return whole - (left * self.counts[..., None, :]) @ np.swapaxes(right, -1, -2)

    def cross(self, X: Floats) -> Floats:
        return np.empty((*np.shape(self.value), X.shape[-1], 0))

    def hessian(self, X: Floats) -> Floats:
        return self.between(X, X)

    def means(self, X: Floats) -> Floats:
        """Of each column of X within each risk set, as columns by sets."""
        sums = self.sets.sums(np.swapaxes(X, -1, -2) * self.risk[..., None, :])
        return sums / self.totals[..., None, :]


def starts_of(codes: Any) -> Ints:
    """Where each run of equal codes starts, and where the last one ends."""
    return np.flatnonzero(np.r_[len(codes) > 0, np.diff(codes) != 0, True])


def cumulate(values: Floats, starts: Ints) -> Floats:
    """Running sums along the last axis, which begin again at each of `starts`."""
    result = np.empty(values.shape)
    for start, end in pairwise(starts):
        np.cumsum(values[..., start:end], axis=-1, out=result[..., start:end])
    return result
