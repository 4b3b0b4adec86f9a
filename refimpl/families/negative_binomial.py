"""Counts whose variance may exceed their mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from refimpl._types import Bools, Floats
from refimpl.families.base import Family, whole
from refimpl.families.likelihood import Derivatives, Likelihood
from refimpl.families.poisson import Poisson
from refimpl.reference.links import log_probabilities

# The only part of the log-likelihood that is not linear in the count y is
#     Σ_{k<y} log((θ + k) / (1 + k)) = ∫ (exp(−t) − exp(−θt)) [Σ_{k<y} exp(−kt)] dt/t,
# by Frullani's integral for each logarithm. The bracket is free of θ, so it is summed over the rows
# once. It is a geometric series, whose expectation comes from the count's generating function. The
# trapezoid rule in log t is good to 1e-11, and no term grows with the counts.
STEP = 0.375
NODES = np.exp(np.arange(-44, 10, STEP))
_CHANCES = -np.expm1(-NODES)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """A count with mean μ = exp(η) and variance μ + μ²/shape. Each model has its own shape.

    It is the model of Venables and Ripley's ``MASS::glm.nb``, whose θ is the shape. See Venables
    and Ripley (2002).

    Examples
    --------
    >>> float(NegativeBinomial().cdf(0, np.log(3.0), 1, 1.0))
    0.25
    """

    name = kernel = "negative-binomial"
    link = "log"
    auxiliary = ("shape",)
    discrete = True
    unit_information = 1.0
    mean_range = (0.0, np.inf)

    def log_density(self, y: Any, eta: Any, weights: Any, shape: Any) -> Floats:
        from scipy.special import gammaln

        shape = np.minimum(shape, 1e9)  # beyond it the law is Poisson's, and the gammas cancel
        ways = gammaln(y + shape) - gammaln(shape) - gammaln(y + 1)
        log_p, log_q = log_probabilities("logit", eta - np.log(shape))
        return weights * (ways + y * log_p + shape * log_q)

    def cdf(self, y: Any, eta: Any, weights: Any, shape: Any) -> Floats:
        from scipy.special import betainc

        shape = np.minimum(shape, 1e9)
        return (y >= 0) * betainc(shape, np.maximum(y, 0) + 1, shape / (shape + np.exp(eta)))

    def rules(self, y: Floats) -> Iterator[tuple[Bools, str]]:
        yield y >= 0, "a count cannot be negative."
        yield whole(y), "a count is a whole number. For positive amounts, use the gamma family."

    def events(self, y: Floats) -> list[Bools]:
        return [y > 0]

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        intercept = Poisson().start(y, weights, offset)[0]
        mean = np.exp(intercept + offset)
        excess = weights @ ((y - mean) ** 2 - mean) / (weights @ mean**2)
        return intercept, -np.log([np.clip(excess, 0.01, 10)])

    def auxiliary_prior(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """Counts show a shape only if it is not far above their mean, so the prior reaches that."""
        return np.log1p([np.average(y, weights=weights)]) / 2, np.array([3.0])

    def likelihood(self, y: Floats, weights: Floats) -> Likelihood:
        counts, which = np.unique(y, return_inverse=True)
        brackets = -np.expm1(-np.outer(counts, NODES)) / _CHANCES
        return self._summed(partial(_rows, y, weights, np.bincount(which, weights) @ brackets))

    def target(self, y: Floats, weights: Floats, eta: Floats, shape: Any) -> Floats:
        """Each row's mean, and the expected bracket of the integral above at each of its nodes."""
        mean = np.exp(eta)
        target = np.concatenate([mean, np.empty((*mean.shape[:-1], len(NODES)))], axis=-1)
        odds = mean / shape
        for node, chance in enumerate(_CHANCES, len(y)):
            target[..., node] = -np.expm1(-shape * np.log1p(chance * odds)) @ weights / chance
        return target

    def cross_entropy(self, y: Floats, weights: Floats, target: Floats) -> Likelihood:
        mean, brackets = np.split(target, [len(y)], axis=-1)
        return self._summed(partial(_rows, mean, weights, brackets))


def _rows(y: Floats, weights: Floats, brackets: Floats, eta: Floats, shape: Floats) -> Derivatives:
    """The integral does not depend on η, so each row carries an equal part of it."""
    decay, brackets = shape * NODES, brackets * (STEP / len(weights))
    change = decay * np.exp(-decay)
    pooled, slope, bend = (
        np.sum(brackets * factor, axis=-1, keepdims=True)
        for factor in (-np.expm1(-decay), change, change * (1 - decay))
    )
    log_p, log_q = log_probabilities("logit", eta - np.log(shape))
    p, q, counts, size = np.exp(log_p), np.exp(log_q), weights * y, weights * shape
    score, curvature = counts * q - size * p, (counts + size) * p * q
    mixed = curvature - size * p
    return Derivatives(
        pooled + counts * log_p + size * log_q,
        [score, slope - score + size * log_q],
        [[-curvature, mixed], [mixed, bend + size * (p + log_q) - mixed]],
    )
