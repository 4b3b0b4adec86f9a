r"""Conjugate and compatible priors.

$\mathrm{gNIGa}(b, g, d, a)$ is the prior under which the coefficients $\beta$ of the columns $X$
are $N(b,\ g\sigma^2 (X^\top X)^{-1})$ given $\sigma^2$, and $\sigma^2$ is inverse gamma
$(d/2,\ a/2)$. A submodel keeps the $k$ columns $X_S$ and drops $r$. A strategy says which prior it
gets from the full model's.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl.reference import compatible, linalg
from refimpl.reference.elementary import exp, log
from refimpl.symbolic.calculus import integral
from refimpl.theorems import Differ, Equal, Let, Step, _sources, theorem
from refimpl.theorems._shared import (
    FULL_RANK,
    fitted,
    log_of_factors,
    square,
)


def _design(let: Let, n: int, p: int) -> Any:
    return np.column_stack([np.ones(n, dtype=int), let.real("x", n, p - 1)])


def _hyperparameters(let: Let) -> tuple[Any, ...]:
    return tuple(let.positive(name) for name in "gda")


@theorem(
    title="The conjugate posterior",
    trials=2,
    assumes=[FULL_RANK],
    source=_sources.CONSONNI_VERONESE,
)
def conjugate_posterior(let: Let, *, posterior: Callable = compatible.posterior) -> Iterator[Step]:
    r"""Let the coefficients $\beta$ of the columns $X$ be $N(b,\ g\sigma^2 (X^\top X)^{-1})$ given
    $\sigma^2$, which is inverse gamma $(d/2,\ a/2)$. Let $n$ responses have the least-squares
    estimate $\hat\beta$ and the residual sum of squares $R$, and write
    $C = \lVert X(\hat\beta - b) \rVert^2$. The posterior has the same form, with
    $$\begin{aligned} b' &= \frac{g \hat\beta + b}{1 + g}, & g' &= \frac{g}{1 + g}, \\
    d' &= d + n, & a' &= a + R + \frac{C}{1 + g}. \end{aligned}$$

    Proof. The likelihood adds $n$ to the power of $\sigma$. In the exponent, complete the square:
    the sum of $\lVert y - X\beta \rVert^2$ and $\lVert X(\beta - b) \rVert^2 / g$ is
    $R + C/(1 + g)$ plus $\lVert X(\beta - b') \rVert^2 / g'$.
    """
    n, k = let.sizes("n k")
    X, y, b, beta = let.real("X", n, k), let.real("y", n), let.real("b", k), let.real("beta", k)
    (g, d, a), fit = _hyperparameters(let), fitted(X, y)
    shrinkage, spread, shape, scale = posterior(g, d, a, n, square(y - fit), square(fit - X @ b))
    mean = fit - shrinkage * (fit - X @ b)
    exponent = a + square(y - X @ beta) + square(X @ (beta - b)) / g
    yield Equal("the exponents agree", exponent, 2 * scale + square(X @ beta - mean) / spread)
    yield Equal("the powers of σ agree", d + n, 2 * shape)


def _any_design(let: Let, *, log_marginal: Callable = compatible.log_marginal) -> Iterator[Step]:
    n, k = let.sizes("n k")
    X, y, m = let.real("X", n, k), let.real("y", n), let.real("m", n)
    g, d, a = _hyperparameters(let)
    one = let.identity(n)
    P = fitted(X, one)
    V, inverse, gap = one + g * P, one - g / (1 + g) * P, y - P @ m
    yield Equal("the columns of X have the eigenvalue 1 + g", V @ X, (1 + g) * X)
    yield Equal("residuals have the eigenvalue 1", V @ (one - P), one - P)
    yield Equal("the inverse is I − g P / (1 + g)", V @ inverse, one)
    form = square(y - P @ y) + square(P @ (y - m)) / (1 + g)
    yield Equal("the form is R + C / (1 + g)", gap @ inverse @ gap, form)
    v, q, R, C = map(let.positive, "vqRC")
    mass = integral(v ** (-(d + n) / 2 - 1) * exp(-q / (2 * v)), [(v, 0, sp.oo)], "y")
    constant = (a / 2) ** (d / 2) / sp.gamma(d / 2) / (2 * sp.pi) ** (n / 2) / (1 + g) ** (k / 2)
    density = log(constant * mass.subs(q, a + R + C / (1 + g)))
    yield Equal(
        "σ² integrates out to the formula",
        *map(log_of_factors, (log_marginal(g, d, a, n, k, R, C), density)),
    )


@theorem(
    title="The conjugate marginal likelihood",
    prove=[{"n": 3, "k": 1}, {"n": 3, "k": 2}],
    check=[{"n": 6, "k": 1}, {"n": 20, "k": 5}],
    trials=2,
    lemma=_any_design,
    assumes=["A determinant is the product of the eigenvalues."],
    source=_sources.CONSONNI_VERONESE,
)
def conjugate_marginal_likelihood(
    let: Let,
    n: int,
    k: int,
    *,
    log_marginal: Callable = compatible.log_marginal,
    distances: Callable = compatible.distances,
) -> Iterator[Step]:
    r"""Let $P$ project onto $k$ columns $X$ at $n$ rows. Given $\sigma^2$, let the means $X\beta$
    be $N(Pm,\ g\sigma^2 P)$, and let $\sigma^2$ be inverse gamma $(d/2,\ a/2)$. Write
    $R = \lVert y - Py \rVert^2$, $C = \lVert P(y - m) \rVert^2$ and $N = (d + n)/2$. Then the
    response $y$ has the density
    $$\frac{\Gamma(N)\, a^{d/2}\, [a + R + C/(1 + g)]^{-N}}
    {\Gamma(d/2)\, \pi^{n/2}\, (1 + g)^{k/2}}.$$

    Proof. Given $\sigma^2$, the response is $N(Pm,\ \sigma^2 (I + gP))$. That matrix has $k$
    eigenvalues $1 + g$, and the rest are 1. So its determinant is $(1 + g)^k$, and the quadratic
    form is $R + C/(1 + g)$. The integral over $\sigma^2$ is an inverse gamma's normalizing
    constant.
    """
    X, y, m = _design(let, n, k), let.real("y", n), let.real("m", n)
    g, d, a = _hyperparameters(let)
    P = linalg.projector(X)
    V, gap, (R, _, C) = linalg.identity(n) + g * P, y - P @ m, distances(X, y, m)
    yield Equal("det(I + gP) = (1 + g)^k", linalg.det(V), (1 + g) ** k)
    yield Equal("the form is R + C / (1 + g)", gap @ linalg.solve(V, gap), R + C / (1 + g))
    if not let.symbolic:
        from scipy.stats import multivariate_t

        density = multivariate_t(P @ m, a / d * V, d).logpdf(y)
        yield Equal("it is SciPy's multivariate t", log_marginal(g, d, a, n, k, R, C), density)


def _block_of_the_inverse(let: Let) -> Iterator[Step]:
    n, k, r = let.sizes("n k r")
    X, Z = let.real("X", n, k), let.real("Z", n, r)
    block = np.linalg.inv(X.T @ (X - fitted(Z, X)))
    below = -np.linalg.solve(Z.T @ Z, Z.T @ X @ block)
    yield Equal("the block inverts the kept rows", X.T @ (X @ block + Z @ below), let.identity(k))
    yield Equal("and clears the dropped rows", Z.T @ (X @ block + Z @ below), 0)


@theorem(
    title="The marginal prior of a submodel",
    prove=[{"n": 3}],
    check=[{"n": 9}],
    lemma=_block_of_the_inverse,
    source=_sources.CONSONNI_VERONESE,
)
def marginal_prior(let: Let, n: int, *, marginal: Callable = compatible.marginal) -> Iterator[Step]:
    r"""Let the coefficients of the columns $X$ be normal, with the covariance
    $g\sigma^2 (X^\top X)^{-1}$. With those of the dropped columns $Z$ integrated out, those of the
    kept columns $X_S$ have the covariance
    $$g\sigma^2 (X_S^\top Q_Z X_S)^{-1},$$
    where $Q_Z$ takes the residual on $Z$. So the submodel's prior changes when a dropped column is
    recentred.

    Proof. A normal's marginal keeps its block of the covariance, and that block of an inverse is
    the inverse of a Schur complement. Shifting a dropped column changes $Q_Z$.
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


@theorem(
    title="The marginal likelihood under KL projection",
    prove=[],
    check=[{"n": 7, "k": 2, "r": 3}],
    trials=2,
    source=_sources.after(_sources.CONSONNI_VERONESE),
)
def kl_marginal_likelihood(
    let: Let, n: int, k: int, r: int, *, log_kl_integrand: Callable = compatible.log_kl_integrand
) -> Iterator[Step]:
    r"""$\mathrm{gNIGa}(b, g, d, a)$ is the prior under which the coefficients $\beta$ of the
    columns $X$ are $N(b,\ g\sigma^2 (X^\top X)^{-1})$ given $\sigma^2$, and $\sigma^2$ is inverse
    gamma $(d/2,\ a/2)$. Project each draw onto a submodel that drops $r$ columns, at $n$ rows. Let
    $D$ be the squared residual of $Xb$ on the kept columns. The projected variance is
    $c\,\sigma^2$, where
    $$c = 1 + g W / n$$
    and $W$ given $\sigma^2$ is noncentral $\chi^2_r$ with the noncentrality $D / (g\sigma^2)$. The
    submodel's marginal likelihood is one integral over $W$, of a term with Kummer's function
    ${}_1F_1$.

    Proof. Let $P$ project onto the kept columns, and $Q = I - P$. Given $\sigma^2$, the parts
    $PX\beta$ and $QX\beta$ are independent, and $W = \lVert QX\beta \rVert^2 / (g\sigma^2)$. Given
    $\sigma^2$ and $W$, the response is $N(PXb,\ \sigma^2 (cI + gP))$. Write the noncentral density
    as a Poisson mixture. Each term's integral over $\sigma^2$ is a gamma function, and together
    they are the series of ${}_1F_1$.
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


@theorem(
    title="The closest conjugate prior",
    prove=[],
    check=[{"n": 7, "r": 3}],
    trials=2,
    source=_sources.CONSONNI_VERONESE,
)
def closest_conjugate_prior(
    let: Let, n: int, r: int, *, closest_conjugate: Callable = compatible.closest_conjugate
) -> Iterator[Step]:
    r"""$\mathrm{gNIGa}(b, g, d, a)$ is the prior under which the coefficients $\beta$ of the
    columns $X$ are $N(b,\ g\sigma^2 (X^\top X)^{-1})$ given $\sigma^2$, and $\sigma^2$ is inverse
    gamma $(d/2,\ a/2)$. Project it onto a submodel, so that $\sigma^2$ becomes $\tau$. The gNIGa
    prior that is closest to the result in KL divergence has
    $$\begin{aligned} g' &= g\, \mathrm{E}[\sigma^2 / \tau], \\ d' / a' &= \mathrm{E}[1 / \tau], \\
    \log(a'/2) - \psi(d'/2) &= \mathrm{E}[\log \tau], \end{aligned}$$
    where $\psi$ is the digamma function.

    Proof. With its mean fixed, gNIGa is an exponential family, and the closest member of an
    exponential family matches the means of its statistics. Two of those are $1/\tau$ and
    $\log \tau$. The third is the squared distance of the fitted values from their prior mean, over
    $\tau$. With $k$ columns its mean is $k g\, \mathrm{E}[\sigma^2 / \tau]$, and under the new
    prior it is $k g'$.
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


def _any_nested_models(
    let: Let,
    *,
    standard: Callable = compatible.standard,
    conditioning: Callable = compatible.conditioning,
    jeffreys: Callable = compatible.jeffreys,
) -> Iterator[Step]:
    n, p, k, j = let.sizes("n p k j")
    S, m, prior = let.real("S", n, k), let.real("m", n), _hyperparameters(let)
    T, halfway = S @ let.real("E", k, j), fitted(S, m)
    yield Equal("the means agree", fitted(T, halfway), fitted(T, m))
    first, second, direct = (square(x - fitted(Z, x)) for Z, x in ((S, m), (T, halfway), (T, m)))
    yield Equal("the variances that two projections add sum to that of one", first + second, direct)
    for name, strategy in (
        ("standard", standard),
        ("conditioning", conditioning),
        ("jeffreys", jeffreys),
    ):
        twice = strategy(*strategy(*prior, n, p - k, first), n, k - j, second)
        yield Equal(name, twice, strategy(*prior, n, p - j, direct))


@theorem(
    title="Nested coherence",
    prove=[{"n": 3}],
    check=[{"n": 9}],
    trials=2,
    lemma=_any_nested_models,
    source=_sources.CONSONNI_VERONESE,
)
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
    r"""Carry a conjugate prior from the full model to a submodel $S$, and from there to
    $T \subset S$. That gives the prior that going straight to $T$ gives, under the standard,
    marginal, conditioning, Jeffreys and KL strategies. Numbers show that it does not under
    conjugate KL.

    Proof. Let $m$ be the prior mean of the fitted values. A step that drops $r$ columns projects
    $m$, and loses a squared length $D$ of it. Projecting twice is projecting once, so the means
    agree. By Pythagoras' theorem the two steps' $D$ add up to that of the one step, and so do their
    $r$. The standard, conditioning and Jeffreys strategies add only multiples of $r$ and $D$ to the
    hyperparameters, which settles them. The same sum, for a draw's fitted values in place of $m$,
    shows that each draw has the same KL projection. The marginal strategy integrates coefficients
    out, and doing so in two steps is doing so in one. Conjugate KL forgets between the steps that
    the projected coefficients scale with the full model's variance, and not with the projected one.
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
