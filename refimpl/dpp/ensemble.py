"""L-ensembles, with a fixed size or a prior on it, and with items held in or out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from refimpl._backend import require_backend, twin
from refimpl._checks import generator, require_count
from refimpl._kernels.spectral_python import Spectrum, draw
from refimpl._parallel import ordered_map, require_jobs
from refimpl._types import Backend, Floats, Ints, Seed
from refimpl.dpp.arrays import log_of, real_array
from refimpl.dpp.direct import few_draws
from refimpl.dpp.factor import KernelFactor
from refimpl.dpp.greedy import search_matrix
from refimpl.dpp.matrix import KernelMatrix
from refimpl.dpp.state import EnsembleState
from refimpl.errors import InputError

MOST_FOR_A_MATRIX = 20_000


class LEnsemble:
    """The law on subsets of N items with P(S) proportional to det L_S.

    It never changes: `given_size`, `with_size_prior` and `given` return new laws, which have every
    method that this one has. The laws and their algorithms follow Kulesza and Taskar (2012).

    Parameters
    ----------
    L : array of shape (N, N)
        Symmetric and positive semidefinite. It may be singular.

    Examples
    --------
    >>> import refimpl as ri
    >>> dpp = ri.dpp.LEnsemble([[1, 1, 0], [1, 1, 0], [0, 0, 1]])  # items 0 and 1 are copies
    >>> dpp.log_prob([0, 1])
    -inf
    >>> dpp.given_size(2).inclusion.round(9)
    array([0.5, 0.5, 1. ])
    """

    def __init__(self, L: ArrayLike) -> None:
        self._matrix: KernelMatrix | None = KernelMatrix(L)
        self._size: int | None = None

    @cached_property
    def state(self) -> EnsembleState:
        """The factored kernel, the size weights and the items held in or out."""
        assert self._matrix is not None
        state = EnsembleState.of(self._matrix.factor)
        return state if self._size is None else self._of(state)._state_at(self._size)

    @classmethod
    def from_features(cls, V: ArrayLike, quality: ArrayLike | None = None) -> LEnsemble:
        """The L-ensemble with L_ij = q_i q_j v_i'v_j, in memory proportional to that of V.

        Parameters
        ----------
        V : array of shape (dimensions, N)
            A column for each item, as in a design matrix. Its length multiplies the quality.
        quality : array of N numbers, optional
            Ones by default.
        """
        V = real_array("V", V, 2)
        log_quality = np.zeros(V.shape[1]) if quality is None else log_of("quality", quality)
        if len(log_quality) != V.shape[1]:
            raise InputError(
                f"quality has {len(log_quality)} values, but V has {V.shape[1]} columns. Items are "
                "the columns of V: pass V.T if yours are rows."
            )
        return cls._of(EnsembleState.of(KernelFactor.of_features(V, log_quality)))

    @classmethod
    def _of(cls, state: EnsembleState) -> LEnsemble:
        law = cls.__new__(cls)
        law.state, law._matrix, law._size = state, None, None
        return law

    @property
    def n_items(self) -> int:
        """N, the size of the ground set."""
        return len(self.state.whole.log_quality)

    @property
    def rank(self) -> int:
        """The size of the largest set with det L_S > 0, among the items not held out."""
        return len(self.state.included) + len(self.state.free.features)

    def __repr__(self) -> str:
        state, sizes = self.state, self.state.possible_sizes
        held = (("included", state.included), ("excluded", state.excluded))
        notes = "".join(f", {len(items)} {name}" for name, items in held if len(items))
        span = f"size {sizes[0]}" if len(sizes) == 1 else f"sizes {sizes[0]} to {sizes[-1]}"
        return f"<LEnsemble of {self.n_items} items, {span}{notes}>"

    def given_size(self, k: int) -> LEnsemble:
        """The k-DPP: this law given that exactly k items are drawn."""
        k = require_count("k", k, 0)
        if self._matrix is None or self._size is not None:
            return self._of(self._state_at(k))
        law = type(self).__new__(type(self))
        law._matrix, law._size = self._matrix, k
        if not self._matrix.allows(k):
            law.state = self._state_at(k)
        return law

    def _state_at(self, k: int) -> EnsembleState:
        if k > self.rank:
            raise InputError(
                f"k={k} is above the rank of the kernel, {self.rank}, so every set of {k} items "
                f"has probability zero. Use k of at most {self.rank}."
            )
        if k not in self.state.possible_sizes:
            raise InputError(f"k={k} has probability zero under {self!r}. Use a possible size.")
        log_size = np.where(np.arange(self.n_items + 1) == k, 0, -np.inf)
        return replace(self.state, log_size=log_size)

    def with_size_prior(self, size_prior: ArrayLike) -> LEnsemble:
        """Draw a size k with probability proportional to ``size_prior[k]``, then from the k-DPP.

        Sizes past the end of `size_prior`, and sizes that the kernel rules out, get probability 0.
        """
        totals = np.append(np.full(len(self.state.included), -np.inf), self.state.free.log_totals)
        log_size = log_size_weights(size_prior, totals, self.n_items)
        return self._of(replace(self.state, log_size=log_size))

    def given(self, include: Iterable[int] = (), exclude: Iterable[int] = ()) -> LEnsemble:
        """This law given that some items are in and others out. Items keep their numbers."""
        state = self.state
        included = np.union1d(state.included, self._items("include", include))
        excluded = np.union1d(state.excluded, self._items("exclude", exclude))
        if len(both := np.intersect1d(included, excluded)):
            raise InputError(f"Item {both[0]} is both included and excluded. Choose one.")
        if state.whole.log_minor(included) == -np.inf:
            raise InputError(
                f"The items {included.tolist()} are linearly dependent, so they are never drawn "
                "together. Include fewer."
            )
        free = state.whole.given(included, excluded)
        state = replace(state, free=free, included=included, excluded=excluded)
        if len(state.possible_sizes) == 0:
            raise InputError(
                f"No set of a size that {self!r} allows has those items in and out: with them the "
                f"size runs from {len(included)} to the rank, {len(included) + len(free.features)}."
            )
        return self._of(state)

    def log_prob(self, S: Iterable[int]) -> float:
        """The log probability of drawing exactly the items S; -inf if they are redundant."""
        return self.state.log_prob(self._items("S", S))

    def prob(self, S: Iterable[int]) -> float:
        """The probability of drawing exactly the items S."""
        return float(np.exp(self.log_prob(S)))

    @property
    def size_distribution(self) -> Floats:
        """The probability of each size from 0 to N."""
        free, fixed = self.state.free_sizes(self.state.free.log_totals), len(self.state.included)
        return np.pad(free, (fixed, self.n_items + 1 - fixed - len(free)))

    @property
    def inclusion(self) -> Floats:
        """The probability that each item is drawn."""
        state = self.state
        if state.log_size is None and (M := state.free.marginal_kernel) is not None:
            inclusion = M.diagonal().copy()
        else:
            U = state.spectrum.vectors
            inclusion = np.einsum("ij,ij,j->i", U, U, state.eigenvector_inclusion)
        inclusion[state.included] = 1
        return np.minimum(inclusion, 1)

    @property
    def marginal_kernel(self) -> Floats:
        """M = L (I + L)⁻¹, whose minor on T is the probability that a draw contains T."""
        state = self.state
        if state.log_size is not None:
            raise InputError(
                "With a fixed size or a size prior, no matrix gives the marginals as its minors. "
                "Use .inclusion for the probability of each item."
            )
        if self.n_items > MOST_FOR_A_MATRIX:
            raise InputError(
                f"The marginal kernel of {self.n_items} items is too large: the limit is "
                f"{MOST_FOR_A_MATRIX}. Use .inclusion for its diagonal."
            )
        if state.free.marginal_kernel is not None:
            M = state.free.marginal_kernel.copy()
        else:
            root = state.spectrum.vectors * np.sqrt(state.eigenvector_inclusion)
            M = root @ root.T
        M[state.included, state.included] = 1
        return M

    def greedy_map(self, *, backend: Backend = "cython") -> Ints:
        """A likely set: add the item of largest gain, and stop at the most probable size.

        Finding the most probable set is NP-hard, and this may miss it. The method is that of Chen,
        Zhang and Zhou (2018).
        """
        found = search_matrix(self._matrix.L, self._size, backend) if self._matrix else None
        return self.state.greedy(backend) if found is None else found

    def sample(
        self, n: int = 1, rng: Seed = None, *, backend: Backend = "cython", n_jobs: int = -1
    ) -> list[Ints]:
        """`n` independent exact draws, each a sorted array of item numbers.

        The same `rng` gives the same draws for any `n_jobs`. The backends draw from the same law,
        but not the same sets.
        """
        state, rng = self.state, generator(rng)
        require_count("n", n, 0, each=max(1, self.rank // 8))
        require_backend(backend)
        require_jobs(n_jobs)
        draws = few_draws(state, n, rng) if backend == "cython" else None
        if draws is None:
            spectrum = state.spectrum
            spectrum.cumulative  # noqa: B018  (built once, not by each worker)
            law = state.free_sizes(spectrum.log_totals)
            sizes = rng.choice(len(law), n, p=law)
            step = 1 + 2**26 // (int(sizes.max(initial=0)) + 20) ** 3  # tasks of some 10 ms
            tasks = [(sizes[i : i + step], rng.integers(2**63)) for i in range(0, n, step)]
            parts = ordered_map(partial(_draw, spectrum, backend), tasks, n_jobs)
            draws = [S for part in parts for S in part]
        return (
            [np.sort(np.append(state.included, S)) for S in draws] if len(state.included) else draws
        )

    def _items(self, name: str, given: Iterable[int]) -> Ints:
        items = np.array(list(given) if np.iterable(given) else [given])
        if items.size and (items.ndim != 1 or items.dtype.kind not in "iu"):
            raise InputError(
                f"{name} must list item numbers, such as [0, 3]. For a mask, pass "
                "np.flatnonzero(mask)."
            )
        if len(outside := items[(items < 0) | (items >= self.n_items)]):
            raise InputError(f"{name} has item {outside[0]}; items run 0 to {self.n_items - 1}.")
        if len(unique := np.unique(items)) < len(items):
            raise InputError(f"{name} lists an item twice. A subset holds each item once.")
        return unique.astype(np.intp)


def greedy_map(L: ArrayLike, k: int | None = None, *, backend: Backend = "cython") -> Ints:
    """The set of ``LEnsemble(L).given_size(k).greedy_map()``, without a copy of L.

    It reads and checks only the diagonal and parts of the rows that it takes, so it is far quicker
    for a few items of many. Without `k`, it stops where the probability would fall.

    Examples
    --------
    >>> import refimpl as ri
    >>> ri.dpp.greedy_map([[4, 3, 0], [3, 3, 0], [0, 0, 2]], 2).tolist()
    [0, 2]
    """
    k = None if k is None else require_count("k", k, 0)
    floats = isinstance(L, np.ndarray) and L.dtype.kind == "f" and L.ndim == 2
    matrix = np.asarray(L, dtype=float) if floats else real_array("L", L, 2)
    if matrix.shape[0] == matrix.shape[1]:
        found = search_matrix(matrix, k, backend)
        if found is not None:
            return found
    law = LEnsemble(L)  # which names any fault, and resolves near copies
    return (law if k is None else law.given_size(k)).greedy_map(backend=backend)


def log_size_weights(size_prior: ArrayLike, log_totals: Floats, n_items: int) -> Floats:
    """log(π(k) / e_k) for k = 0, ..., n_items, where e_k is the total of the minors of size k."""
    log_prior = log_of("size_prior", size_prior)[: len(log_totals)]
    sizes = np.flatnonzero(np.isfinite(log_prior + log_totals[: len(log_prior)]))
    if len(sizes) == 0:
        possible = np.flatnonzero(np.isfinite(log_totals))
        raise InputError(
            f"size_prior gives no mass to a possible size. Sizes run from {possible[0]} to the "
            f"rank of the kernel, {possible[-1]}, and size_prior[k] is the weight of size k."
        )
    log_size = np.full(n_items + 1, -np.inf)
    log_size[sizes] = log_prior[sizes] - log_totals[sizes]
    return log_size


def _draw(spectrum: Spectrum, backend: Backend, task: tuple[Ints, np.int64]) -> list[Ints]:
    sizes, seed = task
    items = twin(draw, backend)(spectrum, sizes, np.random.default_rng(seed))
    return [items[a:b] for a, b in pairwise([0, *sizes.cumsum().tolist()])]
