"""The dilution prior, which is the sum of a determinantal part and a hedge.

The first part trusts that similar predictors are versions of one thing. The hedge allows that they
are not, and counts each distinct predictor once.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from refimpl._types import Array, Floats, Ints
from refimpl.reference.linalg import gram_schmidt, subsets
from refimpl.reference.linkage import clusters, single_linkage, tree_weights
from refimpl.reference.volume import squared_volume


def dilution_prior(
    basis: Array,
    starts: Ints,
    novelty: Any = 1,
    freedom: int | None = None,
    hedge: Any = 0.25,
    bits: float | None = None,
) -> Array:
    """The probability of every subset of terms, in the order of `subsets`.

    Columns `starts[j]:starts[j + 1]` of `basis` are an orthonormal basis of term j. `freedom` is
    the number of rows less the intercept and the forced columns. `bits` is for `sparsity`, and is
    one for each of those unless it is given.
    """
    p, (pairs, heights) = len(starts) - 1, single_linkage(basis, starts)
    w, v = term_weights(tree_weights(pairs, heights), clusters(pairs[heights == 0], p), novelty)
    m, distinct, freedom = w.sum(), round(v.sum()), freedom or len(basis) - 1
    c = np.cumprod(size_ratios(m, p)) * sparsity(m, bits or freedom, p)
    b = np.cumprod(hedge_ratios(distinct, freedom, p)) * sparsity(distinct, bits or freedom, p)
    term = np.repeat(np.arange(p), np.diff(starts))

    def mass(S: list[int]) -> Any:
        volume = squared_volume(basis[:, np.isin(term, S)])
        first, second = c[len(S)] * w[S].prod() * volume, b[len(S)] * v[S].prod() * (volume > 0)
        return (1 - hedge) * first + hedge * second

    masses = np.array([mass(S) for S in subsets(p)])
    return masses / masses.sum()


def term_weights(tree: Array, original: Ints, novelty: Any) -> tuple[Array, Array]:
    """Each term's weight w in the first part, and v in the hedge. Exact copies share both.

    `tree` has the tree weights, `original` the first of each term's exact copies, and `novelty` its
    1 - R² on the forced terms. Copies take their largest novelty, and a term with none gets zeros.
    """
    largest = 0 * tree
    np.maximum.at(largest, original, novelty)
    one = 0 * tree + np.where(largest[original] > 0, 1, 0)
    return tree * largest[original], one / np.bincount(original)[original]


def size_ratios(m: Any, p: int) -> Array:
    """The first part's c_0, and c_(s+1) / c_s for each s below p.

    They are the beta-binomial prior's odds for m predictors, but never more than 2.
    """
    odds = [(s + 1) / max(m - s, (0 * m + s + 1) / 2) for s in range(p)]
    return np.array([1 / (m + 1), *odds])


def hedge_ratios(distinct: int, freedom: int, p: int) -> Floats:
    """The same for the hedge: the beta-binomial prior on the distinct terms.

    Once those outnumber half the rows, a model also pays the expected volume of as many unrelated
    columns, which keeps wide data from filling with saturated models.
    """
    s, power = np.arange(min(distinct, p)), np.clip(2 * distinct / freedom - 1, 0, 1)
    odds = (s + 1) / (distinct - s) * np.maximum(1 - s / freedom, 0) ** power
    return np.r_[1 / (distinct + 1), odds, np.zeros(p - len(s))]


def sparsity(m: Any, bits: float, p: int) -> Array:
    """A factor for each size from 0 to p, which is 1 unless the data are wide.

    It falls steeply once naming so many of m predictors takes more bits than the response holds.
    """
    if m <= bits:
        return np.ones(p + 1, dtype=int)
    s = np.arange(p)
    naming = np.log2(np.maximum((float(m) - s) / (s + 1), 1)).cumsum()
    return np.r_[1, (bits / np.maximum(naming, bits)) ** 12]


def uniform_prior(p: int) -> list[Fraction]:
    """Every subset alike: the prior that copies distort most."""
    return [Fraction(1, 2**p)] * 2**p


def any_of(law: Sequence[Any], terms: set[int]) -> Any:
    """The probability that at least one of `terms` is in, for a law in the order of `subsets`."""
    p = len(law).bit_length() - 1
    return sum(mass for mass, S in zip(law, subsets(p), strict=True) if terms & set(S))


def term_basis(columns: Floats, given: Floats) -> Floats:
    """An orthonormal basis of what a term adds to `given`, such as the intercept and its parents.

    If there are forced terms, a second call removes them from the result.
    """
    Q = gram_schmidt(np.column_stack([given, columns]))[:, given.shape[1] :]
    Q = Q[:, Q.any(axis=0)]
    return Q / np.linalg.norm(Q, axis=0)
