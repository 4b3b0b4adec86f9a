"""Projection of a Gaussian reference onto a submodel.

A draw from the reference has means μ at the n rows, and variance σ². The submodel has columns X,
coefficients β⊥ and variance τ. X⁺ is the pseudo-inverse, and Qμ is the residual of μ on X.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl.reference import linalg, projection
from refimpl.reference.elementary import log
from refimpl.theorems import AtMost, Equal, Kind, Let, Step, theorem


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3, "k": 1}], check=[{"n": 12, "k": 4}])
def projection_objective(
    let: Let,
    n: int,
    k: int,
    *,
    gaussian_kl: Callable = projection.gaussian_kl,
    expected_kl: Callable = projection.expected_kl,
) -> Iterator[Step]:
    """A draw projects to the submodel that minimises KL(reference ‖ submodel), averaged over rows
    with weights v. For normal laws the divergence at a row is
    (log(τ/σ²) + (σ² + (μ − m)²)/τ − 1)/2, so the best means m are the least-squares fit to μ with
    weights v.

    Proof. The log of the ratio of two normal densities is a quadratic in y, and under the reference
    E(y − m)² = σ² + (μ − m)². That gives the formula. Only Σ v (μ − m)² depends on m, and scaling
    each row by the root of its weight makes it an ordinary sum of squares.
    """
    X, mu, root = let.real("x", n, k), let.real("mu", n), let.positive("root", n)
    sd, tau, m = let.positive("sigma"), let.positive("tau"), let.real("m", 1)

    def log_ratio(z: Any) -> Any:
        return (log(tau / sd**2) - z**2 + (mu[0] + sd * z - m[0]) ** 2 / tau) / 2

    # A quadratic's mean under the standard normal law is the mean of its values at -1 and 1.
    mean = (log_ratio(-1) + log_ratio(1)) / 2
    yield Equal("the formula is the mean log ratio", gaussian_kl(mu[:1], sd**2, m, tau), mean)

    beta, _ = projection.project_gaussian(root[:, None] * X, root * mu)
    move, v = X @ let.real("d", k), root**2
    best, other = (expected_kl(mu, sd**2, X @ beta + d, tau, v) for d in (0, move))
    excess = v @ move**2 / (2 * tau * v.sum())
    yield Equal("any other fit loses a weighted sum of squares more", other - best, excess)


def _projector_algebra(let: Let) -> Iterator[Step]:
    n, k = sp.symbols("n k", integer=True, positive=True)
    X, mu, b = sp.MatrixSymbol("X", n, k), sp.MatrixSymbol("mu", n, 1), sp.MatrixSymbol("b", k, 1)
    beta = sp.Inverse(X.T * X) * X.T * mu
    miss, move = mu - X * beta, X * (beta - b)
    yield Equal("X'Qμ = 0", X.T * miss, sp.ZeroMatrix(k, 1))
    total = (mu - X * b).T * (mu - X * b)
    yield Equal("|μ − Xb|² = |Qμ|² + |X(β⊥ − b)|²", total, miss.T * miss + move.T * move)


@theorem(
    Kind.EVERY_DIMENSION,
    prove=[{"n": 3, "k": 2}],
    check=[{"n": 6, "k": 5}, {"n": 40, "k": 8}],
    lemma=_projector_algebra,
)
def gaussian_projection(
    let: Let, n: int, k: int, *, project: Callable = projection.project_gaussian
) -> Iterator[Step]:
    """With a common variance σ², the submodel on k columns X that is closest to the means μ has
    β⊥ = (X'X)⁺X'μ, and loses |Qμ|²/(2σ²), where Q = I − X(X'X)⁺X'. If columns are redundant, β⊥ is
    the shortest of the coefficient vectors that do as well.

    Proof. The divergence to coefficients b is |μ − Xb|²/(2σ²). Split μ − Xb into Qμ and X(β⊥ − b).
    As X'Q = 0 the two are orthogonal, so their squared lengths add, and the second is least, at
    zero, for b = β⊥. Any other minimiser adds a null vector of X. That is orthogonal to β⊥, which
    lies in the row space, so the sum is longer.
    """
    X, mu, b = let.real("x", n, k), let.real("mu", n), let.real("b", k)
    variance = let.positive("sigma2")
    beta, miss = project(X, mu)
    least, other = (projection.gaussian_kl(mu, variance, X @ c, variance) for c in (beta, b))
    yield Equal("X'(μ − Xβ⊥) = 0", X.T @ mu, X.T @ X @ beta)
    yield Equal("the loss is |Qμ|²/(2σ²)", least, miss / (2 * variance))
    excess = ((X @ (beta - b)) ** 2).sum() / (2 * variance)
    yield Equal("any other b loses |X(β⊥ − b)|²/(2σ²) more", other - least, excess)

    x, c = X[:, 0], let.real("c")
    shortest = np.array([1, c]) * (x @ mu / (x @ x) / (1 + c**2))
    copies, _ = project(np.column_stack([x, c * x]), mu)
    yield Equal("copies x and cx share a coefficient as 1 to c", copies, shortest)


def _best_variance(let: Let) -> Iterator[Step]:
    n, variance, tau, miss = (let.positive(name) for name in ("n", "sigma2", "tau", "miss"))
    loss = (n * sp.log(tau / variance) + (n * variance + miss) / tau - n) / 2
    best = variance + miss / n
    slope = n * (tau - best) / (2 * tau**2)
    yield Equal("the loss falls until τ = σ² + |Qμ|²/n, then rises", loss.diff(tau), slope)
    yield Equal(
        "its least is (n/2) log(τ/σ²)", loss.subs(tau, best), n * sp.log(best / variance) / 2
    )
    yield AtMost("σ² ≤ τ", variance, best)


@theorem(
    Kind.EVERY_DIMENSION,
    prove=[{"n": 3, "k": 1}],
    check=[{"n": 6, "k": 5}, {"n": 40, "k": 8}],
    lemma=_best_variance,
)
def variance_projection(
    let: Let, n: int, k: int, *, project_variance: Callable = projection.project_variance
) -> Iterator[Step]:
    """If the submodel's variance is free, it projects to τ = σ² + |Qμ|²/n, and the loss is
    (n/2) log(τ/σ²). As τ ≥ σ² in every draw, τ is stochastically larger than σ² under any prior.
    The line α + βx projects onto a constant as α⊥ = α + βx̄ and τ = σ² + β² Σ(x − x̄)²/n.

    Proof. The best coefficients do not depend on the variance t, and leave the divergence
    (n log(t/σ²) + (nσ² + |Qμ|²)/t − n)/2. Its derivative is n(t − τ)/(2t²), which changes sign
    once, at τ; there the last two terms cancel. For the line, Qμ = β(x − x̄).
    """
    X, mu = let.real("x", n, k), let.real("mu", n)
    variance, t = let.positive("sigma2"), let.positive("t")
    fitted, tau = X @ projection.project_gaussian(X, mu)[0], project_variance(X, mu, variance)
    least, other = (projection.gaussian_kl(mu, variance, fitted, v) for v in (tau, t))
    yield Equal("the loss is (n/2) log(τ/σ²)", least, n * log(tau / variance) / 2)
    if let.symbolic:
        yield Equal("the slope in t is n(t − τ)/(2t²)", other.diff(t), n * (t - tau) / (2 * t**2))
    else:
        yield AtMost("no other variance loses less", least, other)
        yield AtMost("σ² ≤ τ", variance, tau)

    x, alpha, beta = X[:, 0], let.real("alpha"), let.real("beta")
    line, mean, ones = alpha + beta * x, x.sum() / n, np.ones_like(X[:, :1])
    yield Equal("α⊥ = α + βx̄", projection.project_gaussian(ones, line)[0], alpha + beta * mean)
    spread = beta**2 * ((x - mean) ** 2).sum() / n
    yield Equal(
        "τ = σ² + β² Σ(x − x̄)²/n", project_variance(ones, line, variance), variance + spread
    )


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3, "k": 2}], check=[{"n": 30, "k": 6}])
def nested_projection(
    let: Let, n: int, k: int, *, project: Callable = projection.project_gaussian
) -> Iterator[Step]:
    """Projection commutes with a change of parameters, and its loss never rises as terms are added.
    For a Gaussian response, projecting onto S and then onto T ⊂ S is projecting onto T, for the
    coefficients and for the variance.

    Proof. The divergence depends on the laws alone, so recoding the columns as XA changes the best
    coefficients to A⁻¹β⊥ and nothing else. The residual on S is orthogonal to the columns of T,
    so the fit on T cannot tell μ from its projection on S. It is also orthogonal to the second
    residual, so the squared misses add: the variances agree, and the miss on T is the larger.
    """
    X, mu = let.real("x", n, k), let.real("mu", n)
    A = np.triu(let.real("a", k, k), 1) + np.diag(let.positive("s", k))
    (beta, first), T = project(X, mu), X[:, : k // 2]
    yield Equal("the columns XA get A⁻¹β⊥", A @ project(X @ A, mu)[0], beta, rtol=1e-7)
    (direct, whole), (stepwise, second) = project(T, mu), project(T, X @ beta)
    yield Equal("two steps give the coefficients of one", stepwise, direct)
    yield Equal("the squared misses of the two steps add", first + second, whole)
    yield Equal("the second is a sum of squares", second, ((X @ beta - T @ direct) ** 2).sum())


@theorem(Kind.FIXED_SIZES, prove=[{"n": 2, "draws": 3}], check=[{"n": 20, "draws": 15}])
def cluster_projection(
    let: Let, n: int, draws: int, *, pool: Callable = projection.pool_draws
) -> Iterator[Step]:
    """A weighted cluster of draws projects as one draw. That draw has the cluster's mean μ̄, and for
    its variance the mean of σ² plus the mean over rows of Var μ. Projection adds |Qμ̄|²/n to that.

    Proof. The mean divergence from the draws to N(m, t) depends on (m, t) through n log t and the
    mean of (nσ² + |μ − m|²)/t. The mean of |μ − m|² is that of |μ − μ̄|², plus |μ̄ − m|². So it is
    the divergence from the pooled draw, up to a term that no submodel can change.
    """
    mu, variance = let.real("mu", n, draws), let.positive("sigma2", draws)
    weights, m, t = let.positive("w", draws), let.real("m", n), let.positive("t")
    centre, pooled = pool(mu, variance, weights)

    def gap(m: Any, t: Any) -> Any:
        each = projection.gaussian_kl(mu, variance, m[:, None], t)
        return each @ weights / weights.sum() - projection.gaussian_kl(centre, pooled, m, t)

    label = "the cluster's loss and the pooled draw's differ by a constant"
    if let.symbolic:
        yield Equal(label, [gap(m, t).diff(x) for x in (*m, t)], 0)
    else:
        yield Equal(label, gap(m, t), gap(centre, pooled))


@theorem(
    Kind.FIXED_SIZES, prove=[{"n": 3, "k": 1, "draws": 2}], check=[{"n": 20, "k": 4, "draws": 30}]
)
def plug_in_bias(
    let: Let,
    n: int,
    k: int,
    draws: int,
    *,
    project_variance: Callable = projection.project_variance,
) -> Iterator[Step]:
    """Projecting every draw gives a posterior for the submodel; projecting the posterior mean gives
    one point. For Gaussian coefficients that point is the posterior's mean. For the variance it is
    too small, by the mean of |Q(μ − μ̄)|²/n.

    Proof. β⊥ is linear in μ, so it commutes with averaging. τ is quadratic: the mean of |Qμ|² is
    |Qμ̄|² plus the mean of |Q(μ − μ̄)|², as the cross term averages to zero.
    """
    X, mu, variance = let.real("x", n, k), let.real("mu", n, draws), let.positive("sigma2", draws)
    mean = mu.sum(axis=1) / draws
    each, once = (projection.project_gaussian(X, m)[0] for m in (mu, mean))
    yield Equal("the mean of β⊥ is the mean's β⊥", each.sum(axis=1) / draws, once)
    bias = project_variance(X, mean, variance.sum() / draws)
    bias -= project_variance(X, mu, variance).sum() / draws
    lost = (linalg.residual(X, mu - mean[:, None]) ** 2).sum() / (draws * n)
    yield Equal("the plug-in variance falls short by a sum of squares", bias, -lost)
