"""Names for the types that recur in signatures."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
"""Floats, or Fractions or SymPy expressions in an object array."""

Backend: TypeAlias = Literal["cython", "reference"]
Progress: TypeAlias = bool | Literal["auto"]
Seed: TypeAlias = "int | np.random.Generator | None"
