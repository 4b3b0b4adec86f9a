"""What a claim is made of: the values it is given, and the relations it asserts between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from refimpl.theorems._zero import vanishes


class Let:
    """The "let x be ..." of a claim: symbols in a proof, random floats in a check."""

    def __init__(self, rng: np.random.Generator | None = None) -> None:
        self._rng = rng

    @property
    def symbolic(self) -> bool:
        return self._rng is None

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            raise TypeError("A proof draws no random numbers. Put this under `not let.symbolic`.")
        return self._rng

    def real(self, name: str, *shape: int) -> Any:
        """Any real scalar, or an array of this shape."""
        if self.symbolic:
            return sp.symarray(name, shape, real=True)[()] if shape else sp.Symbol(name, real=True)
        return self.rng.normal(size=shape)[()]

    def positive(self, name: str, *shape: int) -> Any:
        """Any positive scalar, or an array of this shape."""
        if not self.symbolic:
            return self.rng.lognormal(sigma=0.7, size=shape)[()]
        return sp.symarray(name, shape, positive=True) if shape else sp.Symbol(name, positive=True)

    def kernel(self, name: str, p: int) -> Any:
        """Any symmetric matrix in a proof; a positive definite one in a check."""
        if self.symbolic:
            A = self.real(name, p, p)
            return np.triu(A) + np.triu(A, 1).T
        V = self.real(name, p + 2, p)
        return V.T @ V / p


@dataclass(frozen=True)
class Step:
    """A relation between two scalars or arrays. `label` says it in words, for the report.

    On floats, differences up to `atol` plus `rtol` times the largest entry count as rounding.
    """

    label: str
    left: Any
    right: Any
    rtol: float = 1e-9
    atol: float = 1e-12

    def proved(self) -> bool | None:
        """Whether it holds for all values of the symbols; None if SymPy cannot tell."""
        gaps = self._gaps()
        return False if any(gap is sp.nan for gap in gaps) else self._decide(gaps)

    def _decide(self, gaps: list[Any]) -> bool | None:
        raise NotImplementedError

    def holds(self) -> bool:
        """Whether it holds on these numbers. It never does on NaN."""
        raise NotImplementedError

    def _gaps(self) -> list[Any]:
        if isinstance(self.left, sp.MatrixExpr) and not isinstance(self.left, sp.MatrixBase):
            return [self.right - self.left]
        pairs = np.broadcast(np.array(self.left, dtype=object), np.array(self.right, dtype=object))
        return [sp.S.Zero if a == b and a is not sp.nan else sp.S(b) - sp.S(a) for a, b in pairs]

    def _excess(self) -> Any:
        """left - right, in units of the tolerance."""
        a, b = np.broadcast_arrays(np.array(self.left, float), np.array(self.right, float))
        largest = np.abs([a, b]).max(where=np.isfinite([a, b]), initial=0)
        gap = np.subtract(a, b, where=a != b, out=np.zeros(a.shape))
        with np.errstate(over="ignore"):
            return gap / max(self.atol + self.rtol * largest, np.finfo(float).tiny)


def _all(verdicts: list[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


class Equal(Step):
    """left = right, in every entry."""

    def _decide(self, gaps: list[Any]) -> bool | None:
        return _all([vanishes(gap) for gap in gaps])

    def holds(self) -> bool:
        return bool(np.all(np.abs(self._excess()) <= 1))


class Differ(Step):
    """left and right are not the same: a counter-example to their equality."""

    def _decide(self, gaps: list[Any]) -> bool | None:
        same = _all([vanishes(gap) for gap in gaps])
        return None if same is None else not same

    def holds(self) -> bool:
        excess = np.abs(self._excess())
        return bool(np.any(excess > 1) and not np.isnan(excess).any())


class AtMost(Step):
    """left <= right, in every entry. A proof needs the sign to show once the gap is factored."""

    def _decide(self, gaps: list[Any]) -> bool | None:
        signs = [(gap.is_nonnegative, gap) for gap in gaps]
        return _all([sp.factor(gap).is_nonnegative if s is None else s for s, gap in signs])

    def holds(self) -> bool:
        return bool(np.all(self._excess() <= 1))
