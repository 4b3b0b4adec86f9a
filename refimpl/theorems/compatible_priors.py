"""The conjugate prior of a linear model, and the priors that it gives its submodels.

gNIGa(b, g, d, a) is the prior under which β given σ² is N(b, g σ² inv(X'X)), and σ² is inverse
gamma (d/2, a/2). A submodel keeps the k columns X_S and drops r. P projects onto X_S, Q = I - P,
and m = Xb. The three squared distances are R = |Qy|², D = |Qm|² and C = |P(y - m)|². A draw's KL
projection has the variance τ = σ² + |Q X β|² / n.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl.reference import compatible, linalg
from refimpl.reference.elementary import exp, log
from refimpl.symbolic.calculus import integral
from refimpl.theorems import Differ, Equal, Kind, Let, Step, theorem


def _design(let: Let, n: int, p: int) -> Any:
    return np.column_stack([np.ones(n, dtype=int), let.real("x", n, p - 1)])


def _hyperparameters(let: Let) -> tuple[Any, ...]:
    return tuple(let.positive(name) for name in "gda")


@theorem(
    Kind.FIXED_SIZES,
    prove=[{"n": 3, "k": 1}, {"n": 3, "k": 2}],
    check=[{"n": 6, "k": 1}, {"n": 20, "k": 5}],
)
def conjugate_marginal_likelihood(
    let: Let,
    n: int,
    k: int,
    *,
    log_marginal: Callable = compatible.log_marginal,
    distances: Callable = compatible.distances,
) -> Iterator[Step]:
    """Under a gNIGa(X_S⁺ m, g, d, a) prior on k columns, y has the density
    Γ(N) / Γ(d/2) π^(-n/2) (1 + g)^(-k/2) a^(d/2) [a + R + C / (1 + g)]^(-N), with N = (d + n) / 2.

    Proof. Given σ², y is N(Pm, σ² (I + gP)). That matrix has k eigenvalues 1 + g and the rest 1,
    which gives its determinant and the quadratic form R + C / (1 + g). The integral over σ² is
    an inverse gamma's normalizing constant.
    """
    X, y, m = _design(let, n, k), let.real("y", n), let.real("m", n)
    g, d, a = _hyperparameters(let)
    P = linalg.projector(X)
    V, gap, (R, _, C) = linalg.identity(n) + g * P, y - P @ m, distances(X, y, m)
    yield Equal("det(I + gP) = (1 + g)^k", linalg.det(V), (1 + g) ** k)
    yield Equal("the form is R + C / (1 + g)", gap @ linalg.solve(V, gap), R + C / (1 + g))
    if let.symbolic:
        v, R, C = (let.positive(name) for name in "vRC")
        normal = (2 * sp.pi * v) ** sp.Rational(-n, 2) * exp(-(R + C / (1 + g)) / (2 * v))
        prior = (a / 2) ** (d / 2) / sp.gamma(d / 2) * v ** (-d / 2 - 1) * exp(-a / (2 * v))
        density = log(integral(normal * prior, [(v, 0, sp.oo)], "y") / (1 + g) ** sp.Rational(k, 2))
    else:
        from scipy.stats import multivariate_t

        density = multivariate_t(P @ m, a / d * V, d).logpdf(y)
    yield Equal("σ² integrates out to the formula", log_marginal(g, d, a, n, k, R, C), density)


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3}], check=[{"n": 9}])
def marginal_prior(let: Let, n: int, *, marginal: Callable = compatible.marginal) -> Iterator[Step]:
    """With the dropped coefficients integrated out, the kept ones have the covariance
    g σ² [inv(X'X)]_SS = g σ² inv(X_S' Q X_S), where Q removes the dropped columns. So the
    submodel's prior changes when a dropped column is recentred.

    Proof. A normal's marginal keeps its block of the covariance, and that block of an inverse is
    the inverse of a Schur complement. Shifting a dropped column changes Q.
    """
    X, b, g = _design(let, n, 3), let.real("b", 3), let.positive("g")
    covariance = marginal(X, [0, 1], b, g)[1]
    left = linalg.residual(X[:, 2:], X[:, :2])
    yield Equal("the covariance", covariance @ (left.T @ left), g * linalg.identity(2))
    shifted = marginal(X + np.array([0, 0, 1]), [0, 1], b, g)[1]
    yield Differ("recentring changes the intercept's variance", shifted[0, 0], covariance[0, 0])


def _projected_grid(prior: tuple[Any, ...], n: int, r: int, D: float) -> tuple[Any, Any, Any]:
    """The projected prior straight from its definition: σ², c, and their masses on a fine grid."""
    from scipy.stats import invgamma, ncx2

    g, d, a = prior
    v, w = np.exp(np.arange(-6, 16, 0.1))[:, None], np.exp(np.arange(-22, 9, 0.1))
    mass = invgamma.pdf(v, d / 2, scale=a / 2) * v * ncx2.pdf(w, r, D / (g * v)) * w * 0.1**2
    return v, 1 + g * w / n, mass


@theorem(Kind.NUMBERS_ONLY, check=[{"n": 7, "k": 2, "r": 3}], trials=2)
def kl_marginal_likelihood(
    let: Let, n: int, k: int, r: int, *, log_kl_integrand: Callable = compatible.log_kl_integrand
) -> Iterator[Step]:
    """The KL projection of a gNIGa prior has τ = c σ², with c = 1 + g W / n and W given σ²
    noncentral χ²(r, D / (g σ²)). Its marginal likelihood is one integral over W, with a ₁F₁.

    Proof. P X β and Q X β are independent given σ², and W = |Q X β|² / (g σ²). Given σ² and W,
    y is N(Pm, σ² (c I + g P)). Write the noncentral density as a Poisson mixture; each term's
    integral over σ² is a gamma function, and together they are the series of ₁F₁.
    """
    prior = g, *_ = 1 + let.positive("g"), 4 + let.positive("d"), 3 + let.positive("a")
    R, D, C = let.positive("distances", 3)
    v, c, mass = _projected_grid(prior, n, r, D)
    spread = (2 * np.pi * v) ** n * c ** (n - k) * (c + g) ** k
    likelihood = np.exp(-(R / c + C / (c + g)) / (2 * v)) / np.sqrt(spread)
    w = np.exp(np.arange(-22, 9, 0.1))
    single = 0.1 * np.exp(log_kl_integrand(w, prior, n, k, r, R, D, C)).sum()
    yield Equal(
        "the single integral is the double one", single / (likelihood * mass).sum(), 1, 1e-8
    )


@theorem(Kind.NUMBERS_ONLY, check=[{"n": 7, "r": 3}], trials=2)
def closest_conjugate_prior(
    let: Let, n: int, r: int, *, closest_conjugate: Callable = compatible.closest_conjugate
) -> Iterator[Step]:
    """The gNIGa prior closest in KL divergence to the projected prior has g' = g E[1/c],
    d' / a' = E[1/τ] and log(a'/2) - ψ(d'/2) = E[log τ].

    Proof. With its mean fixed, gNIGa is an exponential family in |X_S β - Pm|² / τ, 1 / τ and
    log τ, and the closest member of an exponential family matches the means of its statistics.
    The first has the mean k g E[σ² / τ].
    """
    from scipy.special import digamma

    prior = g, *_ = 1 + let.positive("g"), 5 + let.positive("d"), 3 + let.positive("a")
    D = let.positive("D")
    v, c, mass = _projected_grid(prior, n, r, D)
    g_new, d, a = closest_conjugate(*prior, n, r, D)
    means = [(f * mass).sum() for f in (g / c, 1 / (c * v), np.log(c * v))]
    yield Equal(
        "the three means match", [g_new, d / a, np.log(a / 2) - digamma(d / 2)], means, 1e-8
    )


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3}], check=[{"n": 9}])
def nested_coherence(
    let: Let,
    n: int,
    *,
    standard: Callable = compatible.standard,
    conditioning: Callable = compatible.conditioning,
    jeffreys: Callable = compatible.jeffreys,
    marginal: Callable = compatible.marginal,
    closest_conjugate: Callable = compatible.closest_conjugate,
) -> Iterator[Step]:
    """Going from the full model to S and then to T ⊂ S gives the prior that going straight to T
    gives, under every strategy but conjugate KL.

    Proof. P_T P_S = P_T, so the means agree, and by Pythagoras the two steps' D add up to that of
    the one step; so do their r. That settles standard, conditioning and Jeffreys. The same sum,
    for X β in place of m, shows that each draw projects to the same τ. A block of a block of the
    covariance is a block. Conjugate KL forgets between the steps that β⊥ scales with σ², not τ.
    """
    X, b, prior = _design(let, n, 3), let.real("b", 3), _hyperparameters(let)
    m = X @ b
    m_S = m - linalg.residual(X[:, :2], m)
    steps = (X[:, :2], m), (X[:, :1], m_S), (X[:, :1], m)
    first, second, direct = (compatible.distances(Z, mean, mean)[1] for Z, mean in steps)
    twice, once = (linalg.least_squares(X[:, :1], mean) for mean in (m_S, m))
    yield Equal("the means agree", twice, once)
    yield Equal("kl: the variances added by two projections sum", first + second, direct)

    def both_ways(strategy: Callable) -> tuple[Any, Any]:
        halfway = strategy(*prior, n, 1, first)
        return strategy(*halfway, n, 1, second), strategy(*prior, n, 2, direct)

    yield Equal("standard", *both_ways(standard))
    yield Equal("conditioning", *both_ways(conditioning))
    yield Equal("jeffreys", *both_ways(jeffreys))
    # The halfway prior is that of a full model whose columns are residuals on the dropped one.
    halfway = linalg.residual(X[:, 2:], X[:, :2])
    yield Equal("marginal", *(marginal(Z, [0], b, prior[0])[1] for Z in (halfway, X)))
    if not let.symbolic:
        yield Differ("kl-conjugate is not coherent", *both_ways(closest_conjugate))
