"""Means and variances of a mixture."""

from typing import NamedTuple

import numpy as np

from refimpl._types import Floats


class Moments(NamedTuple):
    """A weight, with the means and variances of some quantities under it."""

    weight: float
    mean: Floats
    variance: Floats


def mix(weights: Floats, means: Floats, variances: Floats) -> Moments:
    """The law of total variance, with a row for each component and no difference of squares."""
    live = weights > 0
    total = float(weights.sum())
    shares, means = weights[live] / (total or 1), means[live]
    mean = shares @ means
    return Moments(total, mean, shares @ (variances[live] + (means - mean) ** 2))


def pool(parts: list[Moments]) -> Moments:
    """The mixture of mixtures."""
    return mix(*map(np.array, zip(*parts, strict=True)))
