"""Successes in trials, when rows vary more than the binomial law allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from refimpl._types import Bools, Floats
from refimpl.errors import Hint, InputError
from refimpl.families.base import Family, whole
from refimpl.families.binomial import Binomial
from refimpl.families.likelihood import Derivatives, Likelihood

_MOST_PRECISION = 1e6


@dataclass(frozen=True)
class BetaBinomialResponse(Family):
    """Each row's chance of success is Beta(μ × precision, (1 − μ) × precision), with μ = expit(η).

    The response and its trials are given as for `Binomial`. Two trials of one row have the
    correlation 1 / (1 + precision). Intervals and projections take longer with more trials. See
    McCullagh and Nelder (1989) on overdispersion.

    Examples
    --------
    >>> round(float(BetaBinomialResponse().cdf(0.5, 0.0, 4, 2.0)), 3)
    0.6
    """

    name = "beta-binomial"
    link = "logit"
    auxiliary = ("precision",)
    discrete = True
    has_trials = takes_labels = True
    mean_range = (0.0, 1.0)
    unit_information = 0.25

    def log_density(self, y: Any, eta: Any, weights: Any, precision: Any) -> Floats:
        from scipy.special import betaln

        (a, b), wins, losses = self._shapes(eta, precision), weights * y, weights * (1 - y)
        ways = -np.log1p(weights) - betaln(wins + 1, losses + 1)
        return ways + betaln(wins + a, losses + b) - betaln(a, b)

    def cdf(self, y: Any, eta: Any, weights: Any, precision: Any) -> Floats:
        wins = np.floor(y * weights + 1e-9)
        most = int(np.max(wins, initial=0))
        masses = enumerate(islice(self._masses(eta, weights, precision), max(most + 1, 0)))
        total = sum((mass * (k <= wins) for k, mass in masses), np.zeros_like(eta + wins))
        return np.where(wins >= weights, 1, total)

    def resolution(self, weights: Any) -> Any:
        return weights

    def events(self, y: Floats) -> list[Bools]:
        return Binomial().events(y)

    def learn(self, y: Floats, weights: Floats) -> Family:
        if not whole(weights).all() or weights.max() == 1:
            raise InputError(
                "A beta-binomial response needs each row's number of trials, some above 1, as ",
                Hint("weights"),
                ". For a yes/no response, use ",
                Hint("family", "binomial"),
                ".",
            )
        return self

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        return Binomial().start(y, weights, offset)[0], np.log([10.0])

    def auxiliary_prior(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The data show a precision only if it is not far above the number of trials."""
        return np.log([weights.mean()]), np.array([3.0])

    def sample_size(self, y: Floats, weights: Floats) -> int:
        return len(y)

    def target(self, y: Floats, weights: Floats, eta: Floats, precision: Any) -> Floats:
        """The log-likelihood holds Σ log(a + k) over k below the successes, and likewise for the
        failures. The target is each row's expected weights for those two sums, at a few nodes."""
        if not whole(weights).all():
            raise InputError("A beta-binomial projection cannot reweight its rows. Leave that out.")
        sums, trials = _summation(round(weights.max()))[1], np.rint(weights).astype(int)
        target = np.empty((*eta.shape[:-1], 2, sums.shape[1], len(y)))
        for row, count in enumerate(trials):
            (a, b), k = self._shapes(eta[..., row, None], precision), np.arange(count)
            logs = np.cumsum(np.log((count - k) * (k + a) / ((k + 1) * (count - k - 1 + b))), -1)
            logs = np.concatenate([0 * a, logs], axis=-1)
            masses = np.exp(logs - logs.max(axis=-1, keepdims=True))
            masses /= masses.sum(axis=-1, keepdims=True)
            target[..., 0, :, row] = masses @ sums[: count + 1]
            target[..., 1, :, row] = masses @ sums[count::-1]
        return target.reshape(*eta.shape[:-1], -1)

    def cross_entropy(self, y: Floats, weights: Floats, target: Floats) -> Likelihood:
        nodes, sums = _summation(round(weights.max()))
        wins, losses = np.moveaxis(target.reshape(*target.shape[:-1], 2, len(nodes), -1), -3, 0)
        trials = sums[np.rint(weights).astype(int)].T

        def terms(masses: Floats, shape: Floats) -> tuple[Floats, Floats, Floats]:
            """Σ log(shape + k), and its first two derivatives, times shape and its square."""
            sizes = shape[..., None, :] + nodes[:, None]
            part = shape[..., None, :] / sizes
            value, slope = np.sum(masses * np.log(sizes), axis=-2), masses * part
            return value, slope.sum(axis=-2), -np.sum(slope * part, axis=-2)

        def rows(eta: Floats, precision: Floats) -> Derivatives:
            (a, b), p, q = self._shapes(eta, precision), self.mean(eta), self.mean(-eta)
            (A, A1, A2), (B, B1, B2) = terms(wins, a), terms(losses, b)
            C, C1, C2 = terms(trials, np.minimum(precision, _MOST_PRECISION))
            score, slope = q * A1 - p * B1, A1 + B1 - C1
            mixed, bend = score + q * A2 - p * B2, (q - p) * score + q * q * A2 + p * p * B2
            return Derivatives(
                A + B - C, [score, slope], [[bend, mixed], [mixed, slope + A2 + B2 - C2]]
            )

        return self._summed(rows)

    def _shapes(self, eta: Any, precision: Any) -> tuple[Floats, Floats]:
        precision, eta = np.minimum(precision, _MOST_PRECISION), np.clip(eta, -200, 200)
        return precision * self.mean(eta), precision * self.mean(-eta)

    def _masses(self, eta: Any, trials: Any, precision: Any) -> Iterator[Floats]:
        """The probabilities of 0, 1, 2, ... successes, each from the one before."""
        (a, b), log = self._shapes(eta, precision), self.log_density(0, eta, trials, precision)
        for k in range(int(np.max(trials, initial=0)) + 1):
            yield np.exp(log) * (k <= trials)
            left = np.maximum(trials - k, 1)
            log = log + np.where(k < trials, np.log(left * (k + a) / ((k + 1) * (left - 1 + b))), 0)


@lru_cache(4)
def _summation(most: int) -> tuple[Floats, Floats]:
    """Nodes, and for each s up to `most` their weights in a sum of f(k) over k < s.

    Few values of k are their own nodes. For more, f is interpolated in log k at Chebyshev's points.
    """
    from numpy.polynomial.chebyshev import chebpts1, chebvander

    count = int(3 * np.log(most)) + 2
    nodes = np.arange(most, dtype=float)
    each = np.eye(min(most, 16))
    if most > 16:
        points, places = chebpts1(count), 2 * np.log(nodes[1:]) / np.log(most) - 1
        each = np.zeros((most, 1 + count))
        each[0, 0] = 1
        each[1:, 1:] = chebvander(places, count - 1) @ np.linalg.inv(chebvander(points, count - 1))
        nodes = np.r_[0, most ** ((points + 1) / 2)]
    return nodes, np.vstack([np.zeros(len(nodes)), np.cumsum(each, axis=0)])
