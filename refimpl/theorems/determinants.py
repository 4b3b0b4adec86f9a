"""Volumes, and the laws on subsets that they define.

For a set S of the p items, L_S is the matrix L with only the rows and columns in S, and det L_S is
a principal minor. The empty minor is 1. V' is the transpose of V.
"""

from collections.abc import Callable, Iterator

import numpy as np

from refimpl._types import Array
from refimpl.reference import ensembles, linalg, volume
from refimpl.theorems import AtMost, Equal, Kind, Let, Step, theorem


@theorem(Kind.EVERY_DIMENSION)
def near_copies(let: Let, *, pair_volume: Callable = volume.pair_volume) -> Iterator[Step]:
    """The minor of two items is K_jj K_kk - K_jk², which is 1 - r² for a correlation matrix. The
    pair (x, x + εz) has ε² times the minor of (x, z), so near copies are almost never both in.

    Proof. The minor is a 2 by 2 determinant of inner products, whatever the length of the vectors.
    Subtracting x from x + εz leaves it alone, and then ε comes out of one row and one column.
    """
    K, r, eps = let.kernel("k", 2), let.real("r"), let.real("eps")
    yield Equal("the minor is K_jj K_kk - K_jk²", linalg.det(K), pair_volume(K, 0, 1))
    yield Equal(
        "it is 1 - r² for correlations", pair_volume(np.array([[1, r], [r, 1]]), 0, 1), 1 - r**2
    )
    T = np.array([[1, 1], [0, eps]])  # (x, x + εz) = (x, z) T
    yield Equal(
        "a near copy scales it by ε²", pair_volume(T.T @ K @ T, 0, 1), eps**2 * pair_volume(K, 0, 1)
    )


@theorem(
    Kind.FIXED_SIZES,
    prove=[{"n": 4, "k": 2}, {"n": 3, "k": 3}],
    check=[{"n": 8, "k": 8}, {"n": 40, "k": 12}],
)
def gram_volume(
    let: Let, n: int, k: int, *, squared_volume: Callable = volume.squared_volume
) -> Iterator[Step]:
    """det(V'V) is the squared volume that the k columns of V span in n dimensions: the product of
    the squared lengths of their successive Gram–Schmidt residuals.

    Proof. Gram–Schmidt writes V = QT, where Q holds the residuals and T is triangular with ones on
    its diagonal. So det(V'V) = det(T)² det(Q'Q) = det(Q'Q). The residuals are orthogonal, so Q'Q
    is diagonal, and its entries are their squared lengths.
    """
    V = let.real("v", n, k)
    yield Equal("det(V'V) = product of squared residuals", linalg.det(V.T @ V), squared_volume(V))


@theorem(Kind.FIXED_SIZES, prove=[{"p": 3}, {"p": 4}], check=[{"p": 2}, {"p": 8}])
def normalization(
    let: Let,
    p: int,
    *,
    normalizer: Callable = ensembles.normalizer,
    probability: Callable = ensembles.probability,
) -> Iterator[Step]:
    """The principal minors of L sum to det(I + L). So for a positive semidefinite L,
    P(S) = det L_S / det(I + L) is a law on subsets: the L-ensemble.

    Proof. A determinant is linear in each column, and column j of I + L is e_j + L_j. Expanding
    all p sums gives 2^p determinants, one for each set S of columns taken from L. The unit columns
    strike out their own rows, which leaves det L_S. Each is a squared volume, so none is negative.
    """
    L = let.kernel("l", p)
    subsets = linalg.subsets(p)
    yield Equal(
        "sum of det L_S = det(I + L)", sum(linalg.minor(L, S) for S in subsets), normalizer(L)
    )
    law = [probability(L, S) for S in subsets]
    yield Equal("the probabilities sum to 1", sum(law), 1)
    if not let.symbolic:
        yield AtMost("no probability is negative", 0, law)


def _with_eigenvalues(let: Let, p: int) -> tuple[Array, Array]:
    """Any diagonalizable matrix with positive eigenvalues, and those eigenvalues."""
    if not let.symbolic:
        return (L := let.kernel("l", p)), np.linalg.eigvalsh(L)
    B, eigenvalues = let.real("b", p, p), let.positive("lambda", p)
    return B * eigenvalues @ linalg.inverse(B), eigenvalues


def _by_size(p: int, mass: Callable) -> list:
    return [sum(mass(S) for S in linalg.subsets(p) if len(S) == k) for k in range(p + 1)]


@theorem(Kind.FIXED_SIZES, prove=[{"p": 2}, {"p": 3}], check=[{"p": 7}])
def minors_by_size(
    let: Let,
    p: int,
    *,
    elementary_symmetric: Callable = ensembles.elementary_symmetric,
    log_elementary_table: Callable = ensembles.log_elementary_table,
) -> Iterator[Step]:
    """The principal minors of size k sum to e_k(λ), the elementary symmetric polynomial of the
    eigenvalues.

    Proof. By normalization, det(I + tL) is the sum of t^|S| det L_S. It is also the product of
    1 + tλ over the eigenvalues. Compare the coefficients of t^k.
    """
    L, eigenvalues = _with_eigenvalues(let, p)
    totals = _by_size(p, lambda S: linalg.minor(L, S))
    yield Equal("minors of size k sum to e_k", totals, elementary_symmetric(eigenvalues))
    if not let.symbolic:
        table = log_elementary_table(np.log(eigenvalues * 1e200), p)
        expected = np.log(totals) + np.arange(p + 1) * np.log(1e200)
        yield Equal("the log recursion holds where e_k overflows", table[:, -1], expected, 1e-12)


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3, "p": 3}], check=[{"n": 9, "p": 6}])
def quality_diversity(
    let: Let, n: int, p: int, *, quality_kernel: Callable = ensembles.quality_kernel
) -> Iterator[Step]:
    """If L_ij = q_i q_j v_i'v_j, then det L_S is the product of q_j² over S, times det(V_S'V_S).
    With unit vectors the first factor is the items' quality and the second their diversity.

    Proof. L_S = D V_S'V_S D, where D is diagonal with the qualities, and determinants multiply.
    """
    V, q = let.real("v", n, p), let.positive("q", p)
    L, subsets = quality_kernel(V, q), linalg.subsets(p)[1:]
    yield Equal(
        "det L_S = quality² × squared volume",
        [linalg.minor(L, S) for S in subsets],
        [np.prod(q[S] ** 2) * volume.squared_volume(V[:, S]) for S in subsets],
    )


@theorem(Kind.FIXED_SIZES, prove=[{"p": 2}, {"p": 3}], check=[{"p": 6}])
def size_prior(
    let: Let,
    p: int,
    *,
    sized_probability: Callable = ensembles.sized_probability,
    size_distribution: Callable = ensembles.size_distribution,
) -> Iterator[Step]:
    """Given its size k, an L-ensemble is the k-DPP det L_S / e_k(λ). Any law π on sizes goes on top
    as P(S) = π(|S|) det L_S / e_|S|(λ). Without one, the size is a sum of independent
    Bernoulli(λ / (1 + λ)) variables, so the spectrum sets it.

    Proof. The minors of size k sum to e_k, which gives the first two claims. The generating
    function of the size is det(I + tL) / det(I + L), the product of (1 + tλ) / (1 + λ), and each
    factor is that of one coin.
    """
    (L, eigenvalues), pi = _with_eigenvalues(let, p), let.positive("pi", p + 1)
    sizes = _by_size(p, lambda S: sized_probability(L, eigenvalues, pi, S))
    yield Equal("under a size prior π, size k has mass π(k)", sizes, pi)
    sizes = _by_size(p, lambda S: ensembles.probability(L, S))
    yield Equal("without one, the size is a sum of coins", sizes, size_distribution(eigenvalues))


@theorem(Kind.FIXED_SIZES, prove=[{"p": 2}, {"p": 3}], check=[{"p": 6}])
def repulsion(
    let: Let, p: int, *, marginal_kernel: Callable = ensembles.marginal_kernel
) -> Iterator[Step]:
    """With the marginal kernel M = L (I + L)⁻¹, a draw contains T with probability det M_T. So any
    two items repel: P(both) = P(i) P(j) - M_ij².

    Proof. Expanding by columns as for normalization, the minors of the sets that contain T sum to
    det(L + J), where J is diagonal with ones outside T. Divide by det(I + L). As (I + L)⁻¹ = I - M,
    that leaves det(M + J(I - M)), whose rows outside T are those of I and in T are those of M.
    """
    L, subsets = let.kernel("l", p), linalg.subsets(p)
    M, law = marginal_kernel(L), [ensembles.probability(L, S) for S in subsets]
    contains = [sum(law[i] for i in range(2**p) if i & t == t) for t in range(2**p)]
    yield Equal("P(S contains T) = det M_T", contains, [linalg.minor(M, T) for T in subsets])
    yield Equal(
        "P(i) P(j) - P(both) is a square", contains[1] * contains[2] - contains[3], M[0, 1] ** 2
    )
