"""The one form that every law here takes, and what follows from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refimpl._kernels.spectral_python import Spectrum
from refimpl._types import Backend, Floats, Ints
from refimpl.dpp.factor import KernelFactor
from refimpl.dpp.greedy import by_cholesky, by_gram_schmidt


@dataclass(frozen=True, eq=False)
class EnsembleState:
    """P(S) ∝ exp(log_size[|S|]) det L_S, for S with every included item and no excluded one."""

    whole: KernelFactor
    free: KernelFactor
    """The kernel of what is drawn besides the included items."""
    included: Ints
    excluded: Ints
    log_size: Floats | None
    """None leaves the size to the spectrum."""

    @classmethod
    def of(cls, factor: KernelFactor) -> EnsembleState:
        none = np.zeros(0, dtype=np.intp)
        return cls(factor, factor, none, none, None)

    @cached_property
    def _log_weights(self) -> Floats:
        """`log_size` by the number of free items, up to their rank."""
        count = len(self.free.features) + 1
        if self.log_size is None:
            return np.zeros(count)
        return self.log_size[len(self.included) :][:count]

    @property
    def possible_sizes(self) -> Ints:
        return len(self.included) + np.flatnonzero(self._log_weights > -np.inf)

    @cached_property
    def _log_normalizer(self) -> float:
        if self.log_size is None:
            return self.free.log_normalizer
        return float(np.logaddexp.reduce(self._log_weights + self.free.log_totals))

    @cached_property
    def spectrum(self) -> Spectrum:
        """Of the free items, as accurate as this law's draws need."""
        largest = self.possible_sizes[-1] - len(self.included)
        return self.free.spectrum_for(None if self.log_size is None else largest)

    def free_sizes(self, log_totals: Floats) -> Floats:
        """The law of the number of free items."""
        logs = self._log_weights + log_totals
        law = np.exp(logs - logs.max())
        return law / law.sum()

    def log_prob(self, items: Ints) -> float:
        free = items[~np.isin(items, self.included)] if len(self.included) else items
        if len(free) + len(self.included) != len(items) or len(free) >= len(self._log_weights):
            return -np.inf
        return float(
            self._log_weights[len(free)] + self.free.log_minor(free) - self._log_normalizer
        )

    @cached_property
    def eigenvector_inclusion(self) -> Floats:
        """The probability that the sampler chooses each eigenvector."""
        spectrum = self.spectrum
        if self.log_size is None:
            return np.exp(-np.logaddexp(0, -spectrum.log_values - spectrum.log_scale))
        table, wanted = spectrum.table, self.free_sizes(spectrum.log_totals)
        chosen = np.empty(len(table) - 1)
        for m in reversed(range(len(chosen))):
            # wanted[k] is the probability that k are still to come from the first m + 1.
            share = np.exp(spectrum.log_values[m] + table[: m + 1, m] - table[1 : m + 2, m + 1])
            taken = wanted[1 : m + 2] * share
            wanted[1 : m + 2] *= np.exp(table[1 : m + 2, m] - table[1 : m + 2, m + 1])
            wanted[: m + 1] += taken
            chosen[m] = taken.sum()
        return chosen

    def greedy(self, backend: Backend) -> Ints:
        """The most probable of the sets that a greedy search passes through."""
        free, most = self.free, self.possible_sizes[-1] - len(self.included)
        # Pivots only fall, so with no size prior the first below 1 ends the search.
        log_least = 0 if self.log_size is None else -np.inf
        V, scale = free.features, np.exp(free.log_quality - free.log_scale)
        least = np.exp(min(log_least - 2 * free.log_scale, 1))
        if found := by_cholesky(V * scale, True, most, least, backend):
            path, gains = found[0], found[1] + 2 * free.log_scale
        else:
            path, gains = by_gram_schmidt(V, free.log_quality, most, log_least)
        best = np.argmax(np.cumsum([0, *gains]) + self._log_weights[: len(gains) + 1])
        return np.union1d(self.included, path[:best])
