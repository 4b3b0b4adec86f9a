"""Checks on the arguments of the results' methods."""

from numbers import Real

from refimpl.errors import InputError


def interval_levels(interval: float | None) -> list[float]:
    """The probabilities at the ends of a central interval; none for no interval."""
    if interval is None:
        return []
    if not isinstance(interval, Real) or not 0 < interval < 1:
        raise InputError(f"interval={interval!r} must lie between 0 and 1, such as 0.95.")
    return [(1 - interval) / 2, (1 + interval) / 2]
