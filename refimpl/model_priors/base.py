"""What the averaging engine needs from a prior on models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import Volume
from refimpl._kernels.linkage_python import single_linkage
from refimpl._types import Backend, Bools, Floats, Ints
from refimpl.core.compact import gram_of


@dataclass(frozen=True)
class Geometry:
    """The candidate terms as subspaces, free of units, origins and coding."""

    names: tuple[str, ...]
    columns: Floats
    """Rows `starts[j]:starts[j + 1]` are an orthonormal basis of term j, after its parents and the
    forced columns are removed, in the weighted inner product. Each has at most n entries. A term
    with nothing left has one row of zeros. It is a C-ordered array, or `CompactColumns`."""
    starts: Ints
    novelty: Floats
    """1 - R**2 of each term on the forced terms; 0 if nothing is left of it."""
    freedom: int
    """The sample size less the intercept and the forced columns."""
    bits: float = 1.0
    """What each of those observations can tell of the predictors, as `Family.bits` gives it."""
    _trees: dict[str, tuple[Ints, Floats]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def basis(self) -> Floats:
        """`columns` as the columns of an array of floats, even if they are compact."""
        return np.asarray(self.columns).T

    @cached_property
    def owners(self) -> Ints:
        """The term of each basis column."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.starts))

    @cached_property
    def gram(self) -> Floats | None:
        """The basis columns' inner products, unless they would take more than 32 MB."""
        return gram_of(self.columns) if len(self.columns) <= 2048 else None

    def tree(self, backend: Backend) -> tuple[Ints, Floats]:
        """The terms' single-linkage tree, built once: the pairs that merge, and their heights."""
        if backend not in self._trees:
            link = twin(single_linkage, backend)
            self._trees[backend] = link(self.columns, self.starts, self.gram)
        return self._trees[backend]


@dataclass(frozen=True)
class SubsetLaw:
    """The form that every model prior takes, up to a constant. Any log may be -inf.

    log P(S) = log_size[|S|] + sum(log_in[S]) + sum(log_out[not S]), plus the log of the factor in
    `volume` if there is one, plus log det(F_S' F_S) if there are `features` F.
    """

    log_size: Floats
    log_in: Floats
    log_out: Floats
    volume: Volume | None = None
    features: Floats | None = None
    """One column for each term, of unit length."""
    function: Callable[[Bools], Floats] | None = None
    """A further log for each row of a boolean matrix of models. No kernel can call it."""
    remark: str = ""
    """What a summary should say of it."""


class ModelPrior(ABC):
    """A prior on which terms are in. Subclasses are frozen dataclasses."""

    @abstractmethod
    def law(self, geometry: Geometry, backend: Backend) -> SubsetLaw: ...

    def for_copies(self, terms: tuple[str, ...], originals: list[int]) -> ModelPrior:
        """This prior on a longer list of terms, where term i is or copies `terms[originals[i]]`."""
        return self
