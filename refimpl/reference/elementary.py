"""Elementary functions of a float, a Fraction, a SymPy expression or an array of them."""

from typing import Any

import numpy as np


def log(x: Any) -> Any:
    """The natural logarithm."""
    return _apply("log", x)


def exp(x: Any) -> Any:
    """The exponential."""
    return _apply("exp", x)


def sqrt(x: Any) -> Any:
    """The square root."""
    return _apply("sqrt", x)


def _apply(name: str, x: Any) -> Any:
    if np.asarray(x).dtype != object:
        return getattr(np, name)(x)
    import sympy  # exact values stay exact; floats never wait for this import

    return np.frompyfunc(getattr(sympy, name), 1, 1)(x)
