"""How far apart two laws on the same finite set are."""

from typing import Any

from refimpl._types import Array
from refimpl.reference.elementary import log


def kl_divergence(p: Array, q: Array) -> Any:
    """KL(p, q) = Σ p log(p / q). It is infinite if q rules out an outcome that p allows."""
    p, q = p[p != 0], q[p != 0]
    return float("inf") if (q == 0).any() else (p * (log(p) - log(q))).sum()


def intrinsic_discrepancy(p: Array, q: Array) -> Any:
    """The smaller of KL(p, q) and KL(q, p)."""
    both = kl_divergence(p, q), kl_divergence(q, p)
    if p.dtype != object:
        return min(both)
    from sympy import Min

    return Min(*both, evaluate=False)
