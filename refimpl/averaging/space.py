"""The models that may be averaged over, and their prior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import Volume, fit_subsets
from refimpl._types import Array, Backend, Bools, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.model_priors.base import Geometry, ModelPrior
from refimpl.reference.moments import thin


@dataclass(frozen=True)
class Space:
    """A model prior restricted by heredity and size. A model is a boolean mask over candidates.

    log P(S) is that of a `SubsetLaw` whose `log_out` is zero, if S has the `required` terms and its
    members' `parents`.
    """

    geometry: Geometry
    parents: tuple[tuple[int, ...], ...]
    log_size: Floats
    log_in: Floats
    """At most zero."""
    required: Bools
    volume: Volume | None
    features: Floats | None
    """A row of unit length for each term."""
    backend: Backend
    function: Callable[[Bools], Floats] | None = None
    remark: str = ""

    @classmethod
    def build(
        cls,
        problem: Problem,
        geometry: Geometry,
        model_prior: ModelPrior,
        max_size: int | None,
        backend: Backend,
    ) -> Space:
        law = model_prior.law(geometry, backend)
        place = {j: i for i, j in enumerate(problem.candidates)}
        # A term with nothing left in it never enters, and is no condition for its children.
        empty = geometry.novelty == 0
        parents = tuple(
            tuple(place[k] for k in problem.terms[j].parents if k in place and not empty[place[k]])
            for j in place
        )
        required = law.log_out == -np.inf
        log_in = np.where(empty, -np.inf, law.log_in - np.where(required, 0, law.log_out))
        top = max(log_in[log_in > -np.inf], default=0.0)
        sizes = np.arange(len(place) + 1)
        log_size = law.log_size + sizes * top
        if max_size is not None:
            log_size[sizes > max_size] = -np.inf
        if not (log_size[required.sum() :] > -np.inf).any():
            raise no_models()
        features = None if law.features is None else np.ascontiguousarray(law.features.T)
        terms = log_in - top, required, law.volume, features
        return cls(geometry, parents, log_size, *terms, backend, law.function, law.remark)

    @property
    def terms(self) -> int:
        return len(self.parents)

    @cached_property
    def max_size(self) -> int:
        return int(np.flatnonzero(self.log_size > -np.inf)[-1])

    @property
    def max_columns(self) -> int:
        """The columns of the `max_size` widest terms."""
        return int(np.sort(np.diff(self.geometry.starts))[::-1][: self.max_size].sum())

    @cached_property
    def count_bound(self) -> int:
        """The number of models, before heredity or the prior rules any out, capped at 2**200."""
        return min(2**200, sum(comb(self.terms, k) for k in range(min(self.max_size, 200) + 1)))

    @property
    def owners(self) -> Ints:
        return self.geometry.owners

    @cached_property
    def edges(self) -> Ints:
        """Rows of (child, parent)."""
        pairs = [(child, parent) for child, above in enumerate(self.parents) for parent in above]
        return np.array(pairs, dtype=np.intp).reshape(-1, 2)

    def with_parents(self, models: Bools) -> Bools:
        """The models with the required terms, and with the parents of all their terms."""
        models = models | self.required
        for child, parent in self.edges:
            models[:, parent] |= models[:, child]
        return models

    def bridged_sizes(self) -> Floats:
        """`log_size` with the sizes that it rules out as stepping stones, up to the largest.

        Gaps are filled in, and sizes below the smallest fall off so fast that no chain stays.
        """
        sizes, known = np.arange(self.terms + 1), np.flatnonzero(self.log_size > -np.inf)
        log_size = np.interp(sizes, known, self.log_size[known], right=-np.inf)
        return log_size - 500 * np.maximum(known[0] - sizes, 0)

    def without(self, terms: list[int]) -> Space:
        """The same weights on the models that have none of `terms`, and no others."""
        log_in = self.log_in.copy()
        log_in[terms] = -np.inf
        return replace(self, log_in=log_in)

    def log_prior(self, models: Bools) -> Floats:
        terms = padded(models)
        total = self.log_size[(terms >= 0).sum(axis=1)]
        total += np.append(self.log_in, 0)[terms].sum(axis=1)
        allowed = models[:, self.required].all(axis=1)
        children, parents = self.edges.T
        allowed &= (models[:, parents] | ~models[:, children]).all(axis=1)
        if self.volume:
            total += np.logaddexp(*self.log_parts(models))
        if self.features is not None:
            total += self._log_volume(self.features, terms)
        if self.function:
            allowed &= total > -np.inf
            total[allowed] += self.function(models[allowed])
        return np.where(allowed, total, -np.inf)

    def log_parts(self, models: Bools) -> Floats:
        """The logs of the two summands of `volume`: the determinant's, and the hedge."""
        assert self.volume is not None
        terms = padded(models)
        columns = terms if len(self.owners) == self.terms else padded(models, self.owners)
        return self.volume.log_parts(terms, self._log_volume(self.geometry.columns, columns))

    def hedge_share(self, packed: Array, weights: Floats) -> float:
        """The hedge's share of the weight of a sample of models."""
        if not self.volume:
            return 0.0
        kept, weights = thin(weights, 2**23 // (self.terms + 2**10))
        first, hedge = self.log_parts(unpack(packed[kept], self.terms))
        possible = hedge > -np.inf
        shares = np.exp(hedge[possible] - np.logaddexp(first, hedge)[possible])
        return float(weights[possible] @ shares / weights.sum())

    def _log_volume(self, rows: Floats, chosen: Ints) -> Floats:
        nothing = np.zeros(rows.shape[1])
        return twin(fit_subsets, self.backend)(rows, nothing, chosen, False).log_volume

    def listing(self, limit: int) -> Array | None:
        """Every model within heredity and size, packed; None if there are more than `limit`.

        Each term doubles the list by reflection, so neighbours differ little, as in a Gray code.
        """
        if self.count_bound > limit and not any(self.parents):
            return None
        parts = [pack(np.zeros((1, self.terms), dtype=bool))]
        sizes = np.zeros(int(self.max_size > 0), dtype=np.int16)
        growing, count = parts[0][: len(sizes)], 1
        for j in sorted(range(self.terms), key=lambda j: len(self.parents[j])):
            grown, larger = growing[::-1].copy(), sizes[::-1] + 1
            for k in self.parents[j]:
                fits = grown[:, k // 8] >> k % 8 & 1 > 0
                grown, larger = grown[fits], larger[fits]
            if (count := count + len(grown)) > limit:
                return None
            grown[:, j // 8] |= 1 << j % 8
            parts.append(grown)
            room = larger < self.max_size
            growing, sizes = np.concatenate([growing, grown[room]]), np.append(sizes, larger[room])
        return np.concatenate(parts)


def no_models() -> InputError:
    return InputError(
        "The model prior gives no weight to any model that max_size, heredity and the number of "
        "rows allow. Raise ",
        Hint("max_size"),
        ", or use a model prior that allows smaller models.",
    )


def padded(models: Bools, owners: Ints | None = None) -> Ints:
    """Each model's terms in ascending order, padded with -1 to the longest.

    With `owners`, it lists the items whose owner is in the model or is -1. The work does not grow
    with the number of items that are out, since wide data have thousands.
    """
    count, p = models.shape
    rows, items = np.divmod(np.flatnonzero(models), p or 1)
    if owners is not None:
        rows, terms = np.r_[np.arange(count), rows], np.r_[np.zeros(count, np.intp), items + 1]
        widths = np.bincount(owners + 1, minlength=p + 1)
        ends, widths = widths.cumsum()[terms], widths[terms]
        places = np.arange(widths.sum()) + np.repeat(ends - widths.cumsum(), widths)
        keys = np.repeat(rows, widths) * len(owners) + np.argsort(owners, kind="stable")[places]
        rows, items = np.divmod(np.sort(keys), len(owners) or 1)
    sizes = np.bincount(rows, minlength=count)
    result = np.full((count, sizes.max(initial=0)), -1, dtype=np.intp)
    result[np.arange(result.shape[1]) < sizes[:, None]] = items
    return result


def pack(models: Bools) -> Array:
    """Eight terms to a byte, which is how long lists of models are kept."""
    return np.packbits(models, axis=1, bitorder="little")


def held(packed: Array, terms: Ints) -> Bools:
    """Which of some terms each packed model has."""
    return packed[:, terms // 8] >> (terms % 8).astype(np.uint8) & 1 > 0


def unpack(packed: Array, terms: int) -> Bools:
    return np.unpackbits(packed, axis=1, count=terms, bitorder="little").view(bool)
