"""Checks on the matrices and weights that define a law."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from refimpl._types import Floats
from refimpl.errors import InputError


def real_array(name: str, given: ArrayLike, dimensions: int) -> Floats:
    """Finite floats. The result may be the user's own array, so nothing writes to it."""
    try:
        array = np.asarray(given)
        casting: Any = "unsafe" if array.dtype == object else "same_kind"
        array = array.astype(float, casting=casting, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of real numbers.") from None
    if array.ndim != dimensions:
        kind = "a matrix" if dimensions == 2 else "a vector"
        raise InputError(f"{name} has shape {array.shape}, and must be {kind}.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{where} is missing or infinite. Give finite numbers.")
    return array


def log_of(name: str, given: ArrayLike) -> Floats:
    """The logs of a vector of weights, which may be zero."""
    values = real_array(name, given, 1)
    if (values < 0).any():
        raise InputError(f"{name}[{values.argmin()}] is negative. Give numbers of at least 0.")
    with np.errstate(divide="ignore"):
        return np.log(values)
