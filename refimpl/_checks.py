"""Checks on arguments that are single numbers or names."""

import math
from numbers import Integral, Real

from refimpl.errors import InputError


def require_above(name: str, value: object, bound: float = 0) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not bound < float(value) < math.inf
    ):
        raise InputError(f"{name}={value!r} cannot be used. Give a finite number above {bound:g}.")


def require_one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. Use one of {', '.join(map(repr, choices))}.")


def require_count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name}={value!r} must be a whole number, {least} or more.")
    return int(value)
