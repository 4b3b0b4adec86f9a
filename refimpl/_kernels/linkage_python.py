"""The textbook's single-linkage tree, with the arguments of its kernel."""

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.reference import linkage


def single_linkage(
    columns: Floats, starts: Ints, gram: Floats | None = None
) -> tuple[Ints, Floats]:
    """`columns` has a row for each. Only the kernel needs their inner products, `gram`."""
    return linkage.single_linkage(np.transpose(columns), starts)
