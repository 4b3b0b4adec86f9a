"""Quantiles of mixtures of Student's t laws, which is what predictive distributions are."""

import numpy as np

from refimpl._types import Floats


def mixture_quantile(
    location: Floats, scale: Floats, freedom: Floats, weights: Floats, probability: float
) -> Floats:
    """For each row, the quantile of Σ weights[k] · t(freedom[k], location[k], scale[k]).

    `location` and `scale` are rows by components. Infinite freedom is the normal law. The weights
    sum to 1. The answer lies among the components' own quantiles, and bisection finds it.
    """
    from scipy.special import stdtr, stdtrit

    own = location + scale * stdtrit(freedom, probability)
    low, high = own.min(axis=1), own.max(axis=1)
    for _ in range(50):
        middle = (low + high) / 2
        below = stdtr(freedom, (middle[:, None] - location) / scale) @ weights < probability
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
