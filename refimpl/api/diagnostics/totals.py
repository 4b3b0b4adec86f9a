"""A model prior's total weight, which a fit itself never needs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._types import Array, Bools, Floats
from refimpl.averaging.enumeration.listing import split
from refimpl.averaging.space import Space, unpack
from refimpl.dpp import LEnsemble
from refimpl.errors import AccuracyWarning
from refimpl.reference.ensembles import log_elementary_table
from refimpl.reference.linkage import clusters
from refimpl.results.averaging import Average


def log_total(fit: Average, space: Space) -> float:
    """The log of the prior's total weight: size by size if it can be, else by a list or NaN."""
    wide = space.volume and len(space.owners) > space.terms
    if (
        wide
        or space.function
        or any(space.parents)
        or space.required.any()
        or space.count_bound <= 2**18
    ):
        if (listed := space.listing(most_models(space))) is None:
            return np.nan
        parts = [np.logaddexp.reduce(space.log_prior(m)) for m in unpacked(fit, space, listed)]
        return float(np.logaddexp.reduce(parts))

    def summed(by_size: Floats, log_share: Floats | float = 0) -> float:
        return np.logaddexp.reduce(by_size + (space.log_size + log_share)[: len(by_size)])

    def minors(features: Floats, weights: Floats | float = 1) -> Floats:
        quality = np.sqrt(weights * np.exp(space.log_in))
        return LEnsemble.from_features(features, quality).state.free.log_totals

    if space.features is not None:
        return summed(minors(space.features.T))
    if not space.volume:
        return summed(log_elementary_table(space.log_in, space.max_size)[:, -1])
    first, hedge = space.volume.log_shares
    total = summed(minors(space.geometry.basis, space.volume.weights), first)
    return (
        np.logaddexp(total, summed(_independent_subsets(space), hedge))
        if hedge.max() > -np.inf
        else total
    )


def _independent_subsets(space: Space) -> Floats:
    """By size, the log weight of the models whose columns are linearly independent.

    Random orders of the distinct terms estimate the share that are. If all agree, it is exact.
    """
    (pairs, heights), rng = space.geometry.tree(space.backend), np.random.default_rng(0)
    pooled = np.bincount(clusters(pairs[heights == 0], space.terms), np.exp(space.log_in))
    distinct, columns = np.flatnonzero(pooled), space.geometry.columns
    largest, fit = min(space.max_size, len(distinct)), twin(fit_subsets, space.backend)
    lengths = np.zeros(64, dtype=int)
    for i in range(len(lengths)):
        root = fit(columns, columns[0], rng.permutation(distinct)[None, :largest]).root[0]
        lengths[i] = np.cumprod(root.diagonal() != 0).sum()
    share = np.mean(lengths[:, None] >= np.arange(lengths.max() + 1), axis=0)
    if share[-1] < 1:
        message = "Some terms are sums of others, so prior probabilities are only estimated."
        warnings.warn(message, AccuracyWarning, stacklevel=4)
    return log_elementary_table(np.log(pooled[distinct]), lengths.max())[:, -1] + np.log(share)


def most_models(space: Space) -> int:
    """The longest list to make, which takes at most 128 MB."""
    return 2**30 // max(256, space.terms)


def unpacked(fit: Average, space: Space, packed: Array) -> Iterator[Bools]:
    """The models as masks, a chunk at a time."""
    return (unpack(part, space.terms) for part in split(packed, space, fit.fitted.scorer, 8192))
