"""The dilution prior, and the groups of redundant terms in its tree."""

from dataclasses import dataclass

import numpy as np

from refimpl._backend import twin
from refimpl._types import Backend, Floats, Ints
from refimpl.errors import InputError
from refimpl.model_priors._spectrum import spectrum
from refimpl.model_priors.base import Geometry, ModelPrior, SubsetLaw
from refimpl.reference.dilution import log_size_constants


@dataclass(frozen=True)
class Dilution(ModelPrior):
    """The default model prior, under which copies of a predictor share the mass of one.

    P(S) is proportional to ``c[len(S)] * prod(w[S]) * det(K[S, S])``. K is the correlation matrix
    of the terms, the weights w come from their single-linkage tree, and c makes the prior a mixture
    of L-ensembles. For uncorrelated predictors it is ``BetaBinomial(1, 1)``.
    """

    def law(self, geometry: Geometry, backend: Backend) -> SubsetLaw:
        p = len(geometry.names)
        if p == 0:
            return SubsetLaw(np.zeros(1), np.zeros(0), np.zeros(0), volume=True)
        pairs, heights = geometry.tree(backend)
        weights = twin("linkage", backend).tree_weights(pairs, heights) * geometry.novelty
        # Exact copies give the spectrum that one of them gives with their total weight.
        pooled = np.bincount(_clusters(pairs[heights == 0], p), weights, minlength=p).astype(float)
        eigenvalues, counts = spectrum(geometry, pooled)
        largest = min(int(counts.sum()), len(geometry.basis), p)
        log_size = np.full(p + 1, -np.inf)
        log_size[: largest + 1] = log_size_constants(eigenvalues, largest, counts)
        with np.errstate(divide="ignore"):
            log_in: Floats = np.log(weights)
        return SubsetLaw(log_size, log_in, np.zeros(p), volume=True)


def redundant_groups(
    geometry: Geometry, threshold: float = 0.8, backend: Backend = "cython"
) -> list[list[int]]:
    """The clusters of two or more terms that are linked by ρ >= threshold, by their first term.

    For two plain columns ρ is their squared correlation.
    """
    if not isinstance(threshold, int | float | np.number) or not 0 <= threshold <= 1:
        raise InputError(f"threshold={threshold!r} is a squared correlation. Give one from 0 to 1.")
    if len(geometry.names) < 2:
        return []
    pairs, heights = geometry.tree(backend)
    groups: dict[int, list[int]] = {}
    for term, first in enumerate(_clusters(pairs[heights <= 1 - threshold], len(geometry.names))):
        groups.setdefault(first, []).append(term)
    return [group for group in groups.values() if len(group) > 1]


def _clusters(pairs: Ints, p: int) -> Ints:
    """For each term, the first of the terms that the pairs link it to."""
    first = np.arange(p)
    while len(pairs := pairs[first[pairs[:, 0]] != first[pairs[:, 1]]]):
        np.minimum.at(first, first[pairs].max(axis=1), first[pairs].min(axis=1))
        while (first != first[first]).any():
            first = first[first]
    return first
