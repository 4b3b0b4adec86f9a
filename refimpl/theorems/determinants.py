"""Volumes, and the laws on subsets that they define."""

from collections.abc import Callable, Iterator

from refimpl.reference import ensembles, linalg, volume
from refimpl.theorems import AtMost, Equal, Kind, Let, Step, theorem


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
