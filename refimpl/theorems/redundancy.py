"""What copies of a predictor do to a prior on models, and a prior to which they do nothing.

A model is a set S of terms, and P_S projects onto its columns. K is the terms' correlation matrix,
and W is diagonal with their weights w_j from the single-linkage tree.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from math import comb

import numpy as np
import sympy as sp

from refimpl._types import Floats
from refimpl.reference import dilution, distances, ensembles, linalg, linkage
from refimpl.theorems import Differ, Equal, Kind, Let, Step, theorem


def _predictors(let: Let, p: int, n: int = 12) -> Floats:
    """Correlated columns of unit length."""
    X = let.real("x", n, p) + let.real("shared", n, 1)
    return X / np.linalg.norm(X, axis=0)


@theorem(
    Kind.FIXED_SIZES,
    prove=[{"n": 3, "j": 1, "k": 1}, {"n": 3, "j": 1, "k": 2}],
    check=[{"n": 20, "j": 3, "k": 5}],
)
def model_distances(
    let: Let,
    n: int,
    j: int,
    k: int,
    *,
    subspace: Callable = distances.squared_subspace_distance,
    predictive: Callable = distances.squared_predictive_distance,
) -> Iterator[Step]:
    """The distance |P_A - P_B| / √2 between two models of j and k columns follows from their
    principal angles, with no n by n matrix. Like the predictive distance |(P_A - P_B) y| / |y|, it
    sees only their spans: a copy of a column is at distance zero.

    Proof. |P_A - P_B|² = tr P_A (I - P_B) + tr P_B (I - P_A). Each trace is the sum of the squared
    residuals of an orthonormal basis of one span on the other. In the principal bases those are
    the squared sines of the angles, and 1 for each dimension that has no partner.
    """
    A, B, y, unit = let.real("a", n, j), let.real("b", n, k), let.real("y", n), let.real("unit")
    gap = linalg.projector(A) - linalg.projector(B)
    yield Equal("the subspace distance is |P_A - P_B| / √2", subspace(A, B), np.sum(gap**2) / 2)
    yield Equal(
        "the predictive one is |(P_A - P_B) y| / |y|",
        predictive(A, B, y),
        np.sum((gap @ y) ** 2) / (y @ y),
    )
    copied = np.column_stack([A, unit * A[:, 0]])
    yield Equal("a copy is at distance zero", [subspace(A, copied), predictive(A, copied, y)], 0)


@theorem(Kind.FIXED_SIZES, prove=[{"m": 2}, {"m": 4}], check=[{"m": 5}])
def overcounting(
    let: Let,
    m: int,
    *,
    uniform_prior: Callable = dilution.uniform_prior,
    probability: Callable = ensembles.probability,
) -> Iterator[Step]:
    """With m copies of a predictor, the uniform prior gives "one of them is in" the mass 1 - 2^-m.
    An L-ensemble bars two copies together, but multiplies the odds of "one of them" by m:
    repulsion alone does not dilute.

    Proof. The uniform prior leaves each copy out with probability 1/2, independently. Under an
    L-ensemble, a set with two copies has two equal rows and no mass. Each set that held the
    predictor now comes in m versions with the same minor, and the other sets are as they were.
    """
    copies = {0, *range(3, m + 2)}
    uniform = dilution.any_of(uniform_prior(m + 2), copies)
    yield Equal("uniform: one is in with mass 1 - 2^-m", uniform, 1 - Fraction(1, 2**m))
    L, index = let.kernel("l", 3), [0, 1, 2] + [0] * (m - 1)
    before = dilution.any_of([probability(L, S) for S in linalg.subsets(3)], {0})
    law = [probability(L[np.ix_(index, index)], S) for S in linalg.subsets(m + 2)]
    after = dilution.any_of(law, copies)
    yield Equal("L-ensemble: two copies are never both in", law[0b1001], 0)
    yield Equal(
        "L-ensemble: the odds of one grow m-fold", after / (1 - after), m * before / (1 - before)
    )


@theorem(Kind.FIXED_SIZES, prove=[{"p": 3}], check=[{"p": 5}])
def dilution_mixture(
    let: Let,
    p: int,
    *,
    component: Callable = dilution.component,
    log_size_constants: Callable = dilution.log_size_constants,
) -> Iterator[Step]:
    """Let c_s = ∫ θ^s / ∏(1 + θλ) dω over 0 < ω < 1, where θ = ω / (1 - ω) and λ runs over the
    eigenvalues of W^½ K W^½. Then P(S) = c_|S| ∏ w_j det K_S is a mixture of L-ensembles and sums
    to 1. For uncorrelated predictors it is the beta-binomial(1, 1) prior.

    Proof. The L-ensemble with kernel θ W^½ K W^½ gives S the mass θ^|S| ∏ w_j det K_S / ∏(1 + θλ);
    integrate over ω. If K = I then every w and λ is 1, the integrand is ω^s (1 - ω)^(p - s), and
    its integral is 1 / ((p + 1) C(p, s)).
    """
    K, w, theta = let.kernel("k", p), let.positive("w", p), let.positive("theta")
    subsets, flat = linalg.subsets(p), [Fraction(1, (p + 1) * comb(p, s)) for s in range(p + 1)]
    mass = [np.prod(w[S]) * linalg.minor(K, S) for S in subsets]
    law = [component(theta / (1 + theta), w, K, S) for S in subsets]
    expected = [law[0] * theta ** len(S) * value for S, value in zip(subsets, mass, strict=True)]
    yield Equal("each component is proportional to θ^s ∏ w det K_S", law, expected)
    yield Equal("each component sums to 1", sum(law), 1)
    if let.symbolic:
        omega, one = let.positive("omega"), linalg.identity(p)
        laws = (sp.cancel(component(omega, one.diagonal(), one, [*range(s)])) for s in range(p + 1))
        c = [sp.integrate(integrand, (omega, 0, 1)) for integrand in laws]
    else:
        log_c = log_size_constants(np.linalg.eigvalsh(np.sqrt(np.outer(w, w)) * K), p)
        yield Equal("the mixture sums to 1", np.exp(log_c)[list(map(len, subsets))] @ mass, 1)
        c = list(np.exp(log_size_constants(np.ones(p), p)))
    yield Equal("uncorrelated predictors get the beta-binomial(1, 1)", c, flat)


@theorem(Kind.FIXED_SIZES, prove=[{"m": 2}, {"m": 3}], check=[{"m": 2}, {"m": 3}], trials=2)
def copy_invariance(
    let: Let,
    m: int,
    *,
    tree_weights: Callable = linkage.tree_weights,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    """The dilution prior dilutes: replacing a predictor by m copies changes the mass of no ball of
    models, and near copies change it little.

    Proof. The copies merge at height 0 and then climb the tree as the predictor did, so their
    weights add up to its weight. A set with two copies has no volume. The m versions of a set with
    one copy have the same volume, so their masses add up to the old one, in every component of the
    mixture. The weights are continuous in the heights except for how a total of zero is shared.
    """
    low, rise = let.positive("a"), let.positive("b")
    heights = np.array([low, low + rise]) / (1 + low + rise)
    tree = [(0, 1), (1, 2)]
    w = tree_weights(np.array(tree), heights)
    merges = np.array([(0, j) for j in range(3, m + 2)] + tree)
    shared = tree_weights(merges, np.append([0 * low] * (m - 1), heights))
    index = [0, 1, 2] + [0] * (m - 1)
    yield Equal("copies share the weight of one", shared, (w / [m, 1, 1])[index])

    K, theta, v = let.kernel("k", 3), let.positive("theta"), let.positive("w", 3)
    omega, copied, split = theta / (1 + theta), K[np.ix_(index, index)], (v / [m, 1, 1])[index]
    pooled = [0] * 8
    for S in linalg.subsets(m + 2):
        pooled[sum({1 << index[j] for j in S})] += dilution.component(omega, split, copied, S)
    law = [dilution.component(omega, v, K, S) for S in linalg.subsets(3)]
    yield Equal("so every span keeps its mass, in each component", pooled, law)
    if let.symbolic:
        return

    def balls(X: Floats, centres: Floats) -> list[float]:
        p = X.shape[1]
        law, models = dilution_prior(X, np.arange(p + 1)), [X[:, S] for S in linalg.subsets(p)]
        return [distances.ball_mass(law, models, centres[:, S], 1e-3) for S in linalg.subsets(3)]

    X = _predictors(let, 3)
    yield Equal("ball masses stay put", balls(X[:, index], X), balls(X, X))
    near = X[:, index] + 1e-6 * _predictors(let, m + 2)
    near /= np.linalg.norm(near, axis=0)
    yield Equal("and nearly so for near copies", balls(near, X), balls(X, X), atol=1e-4)


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3}], check=[{"n": 14}], trials=2)
def coding_invariance(
    let: Let,
    n: int,
    *,
    term_basis: Callable = dilution.term_basis,
    residual: Callable = linalg.residual,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    """With each term taken as an orthonormal basis of its residual on its parents, the dilution
    prior depends neither on how a factor is coded nor on the origins of an interaction's parents,
    and copies of a factor still share the mass of one.

    Proof. The prior sees a term only through its projector: ρ is tr(P_i P_j) / sqrt(d_i d_j), and
    det(U_S'U_S) is unchanged when a basis is rotated. Recoding keeps a factor's span. Moving
    origins adds multiples of 1, a and b to ab, and the residual on the parents removes them.
    """
    F, coding, one = let.real("f", n, 2), let.real("c", 2, 2), np.ones((n + 1, 1), dtype=int)
    yield Equal(
        "recoding keeps a term's projector", linalg.projector(F @ coding), linalg.projector(F)
    )
    (a, b), (s, t) = let.real("x", 2, n + 1), let.real("origin", 2)
    parents, moved = np.column_stack([one, a, b]), np.column_stack([one, a + s, b + t])
    if let.symbolic:
        yield Equal(
            "origins leave ab's residual alone", residual(parents, (a + s) * (b + t) - a * b), 0
        )
        return

    def prior(*terms: tuple[Floats, Floats]) -> Floats:
        bases = [term_basis(columns, given) for columns, given in terms]
        return dilution_prior(np.hstack(bases), np.cumsum([0] + [U.shape[1] for U in bases]))

    factor, other = np.eye(3)[np.arange(n + 1) % 3, 1:], let.real("g", n + 1, 3)
    rest = [(other, one), (a, one), (b, one)]
    law = prior((factor, one), *rest, (a * b, parents))
    changed = prior((factor @ coding + s, one), *rest, ((a + s) * (b + t), moved))
    yield Equal("coding and origins leave the prior alone", changed, law)
    raw = [prior((factor, one), *rest, (product, one)) for product in (a * b, (a + 9) * b)]
    yield Differ("which raw products do not", raw[0], raw[1])
    copied = prior((factor, one), *rest, (a * b, parents), (factor @ coding, one))
    yield Equal(
        "a copied factor shares its mass",
        dilution.any_of(list(copied), {0, 5}),
        dilution.any_of(list(law), {0}),
    )
