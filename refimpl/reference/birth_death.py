"""A birth-and-death process on models whose stationary law is the posterior."""

from typing import NamedTuple

from refimpl._types import Array, Floats


class Batch(NamedTuple):
    """Sums over a stretch of one chain, each state weighted by the time spent in it."""

    steps: int
    time: float
    inclusion: Floats
    """Of each term's probability given the others, or of any other unbiased estimate of it."""
    models: Array
    weights: Floats
    """Some of the states, packed eight terms to a byte, with weights whose sum estimates `time`."""
    drift: Floats | None = None
    """Of each term's birth rate less its death rate."""
    response: Floats | None = None
    """For the followed terms: of the outer product of [is in, 1] with [probability, 1, 0], but
    with the death rates in the last column."""
