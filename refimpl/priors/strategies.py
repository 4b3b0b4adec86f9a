"""The posterior of a submodel under each strategy that needs only R, D and C."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from refimpl._backend import twin
from refimpl._kernels import mixtures_python as mixtures
from refimpl._kernels.kummer_python import KummerTable, kummer_table
from refimpl._kernels.mixtures_python import Conditional, over_w
from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.reference import compatible
from refimpl.reference.compatible import Hyperparameters

CONJUGATE: dict[str, Callable[..., Hyperparameters]] = {
    "standard": compatible.standard,
    "conditioning": compatible.conditioning,
    "jeffreys": compatible.jeffreys,
    "kl-conjugate": compatible.closest_conjugate,
}
_kummer = lru_cache(maxsize=2)(kummer_table)


@dataclass(frozen=True)
class Strategy:
    """A strategy, and the prior on n rows and `width` columns that it carries to submodels.

    Submodels are given by the number k of columns that they keep, and by `distances`, which has
    the rows R, D and C. σ² is in units of y².
    """

    name: str
    prior: Hyperparameters
    n: int
    width: int

    def posterior(self, k: int, distances: Floats) -> Conditional:
        """Of submodels of one size."""
        if self.name == "kl" and k < self.width:
            return mixtures.given_w(*self._integral(np.full(distances.shape[1], k), distances))
        return self._conjugate(np.array([k]), distances)

    def summarise(self, k: Ints, distances: Floats, backend: Backend) -> Floats:
        """The posterior's `summary`, for submodels of any sizes."""
        result, mixed = np.empty((len(k), 4)), (k < self.width) & (self.name == "kl")
        if mixed.any():
            integral = self._integral(k[mixed], distances[:, mixed])
            result[mixed] = twin(over_w, backend)(*integral)
        plain = np.flatnonzero(~mixed)
        for rows in (plain[part] for part in chunks(len(plain), 1, 1024)):
            result[rows] = mixtures.summary(self._conjugate(k[rows], distances[:, rows]))
        return result

    def _conjugate(self, k: Ints, distances: Floats) -> Conditional:
        n, (R, D, C), r = self.n, distances[..., None], self.width - k[:, None]
        carried = CONJUGATE[self.name](*self.prior, n, r.clip(1), D) if r.any() else self.prior
        # The full model, which drops no column, keeps its own prior.
        g, d, a = (np.where(r > 0, *pair) for pair in zip(carried, self.prior, strict=True))
        log_weight = compatible.log_marginal(g, d, a, n, k[:, None], R, C)
        return Conditional(log_weight, *compatible.posterior(g, d, a, n, R, C))

    def _integral(
        self, k: Ints, distances: Floats
    ) -> tuple[Hyperparameters, int, Ints, Ints, Floats, KummerTable | None]:
        N = (self.prior[1] + self.n) / 2
        kummer = _kummer(N - 1, self.width - 1) if distances[1].any() else None
        return self.prior, self.n, k, self.width - k, distances, kummer
