r"""Gaussian projection.

A draw from the reference model has the means $\mu$ at $n$ rows, and the variance $\sigma^2$. To
project it is to find the closest member of a submodel, in Kullback–Leibler (KL) divergence. The
submodel has the columns $X$, the coefficients $\beta_\perp$ and the variance $\tau$.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from refimpl.reference import linalg, projection
from refimpl.reference.elementary import log
from refimpl.theorems import AtMost, Equal, Let, Step, _sources, theorem
from refimpl.theorems._shared import FULL_RANK, fitted, square


def _weighted_squares(let: Let) -> Iterator[Step]:
    n, k = let.sizes("n k")
    X, mu, d, V = let.real("X", n, k), let.real("mu", n), let.real("d", k), let.kernel("V", n)
    left, move = mu - X @ np.linalg.solve(X.T @ V @ X, X.T @ V @ mu), X @ d
    excess = (left - move) @ V @ (left - move) - left @ V @ left
    yield Equal("any other fit loses a weighted sum of squares more", excess, move @ V @ move)


@theorem(
    title="What a projection minimises",
    prove=[{"n": 3, "k": 1}],
    check=[{"n": 12, "k": 4}],
    lemma=_weighted_squares,
    assumes=[FULL_RANK],
    source=_sources.GOUTIS_ROBERT,
)
def projection_objective(
    let: Let,
    n: int,
    k: int,
    *,
    gaussian_kl: Callable = projection.gaussian_kl,
    expected_kl: Callable = projection.expected_kl,
) -> Iterator[Step]:
    r"""A draw projects to the submodel that minimises the KL divergence from it, averaged over rows
    with the weights $v_i$. At one row, the divergence from $N(\mu, \sigma^2)$ to $N(m, \tau)$ is
    $$\frac{1}{2} \left[ \log \frac{\tau}{\sigma^2}
    + \frac{\sigma^2 + (\mu - m)^2}{\tau} - 1 \right].$$
    So the best means $m$ are the least-squares fit to the means $\mu$, with the weights $v$.

    Proof. The log of the ratio of two normal densities is a quadratic in the response $y$, and
    under the reference $\mathrm{E}(y - m)^2 = \sigma^2 + (\mu - m)^2$. That gives the formula. Only
    $\sum_i v_i (\mu_i - m_i)^2$ depends on $m$, and scaling each row by the root of its weight
    makes that an ordinary sum of squares.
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


def _pythagoras(let: Let) -> Iterator[Step]:
    n, k, r = let.sizes("n k r")
    # Any matrix of rank r is the product of r independent columns and r independent rows.
    U, R, mu, b = let.real("U", n, r), let.real("R", r, k), let.real("mu", n), let.real("b", k)
    X, beta = U @ R, R.T @ np.linalg.solve(R @ R.T, np.linalg.solve(U.T @ U, U.T @ mu))
    yield Equal("X'Qμ = 0", X.T @ (mu - X @ beta), 0)
    parts = square(mu - X @ beta) + square(X @ (beta - b))
    yield Equal("|μ − Xb|² = |Qμ|² + |X(β⊥ − b)|²", square(mu - X @ b), parts)
    null = b - fitted(R.T, b)
    yield Equal("a null vector lengthens β⊥", square(beta + null), square(beta) + square(null))


@theorem(
    title="Gaussian projection",
    prove=[{"n": 3, "k": 2}],
    check=[{"n": 6, "k": 5}, {"n": 40, "k": 8}],
    lemma=_pythagoras,
    source=_sources.GOUTIS_ROBERT,
)
def gaussian_projection(
    let: Let, n: int, k: int, *, project: Callable = projection.project_gaussian
) -> Iterator[Step]:
    r"""Let a reference have the means $\mu$, and share its variance $\sigma^2$ with a submodel that
    has the columns $X$. The submodel is closest in KL divergence at the coefficients
    $$\beta_\perp = (X^\top X)^+ X^\top \mu,$$
    where $^+$ is the pseudo-inverse. It loses $\lVert Q\mu \rVert^2 / (2\sigma^2)$, where
    $Q\mu = \mu - X\beta_\perp$ is the residual. If columns are redundant, $\beta_\perp$ is the
    shortest of the coefficient vectors that do as well.

    Proof. The divergence to the coefficients $b$ is $\lVert \mu - Xb \rVert^2 / (2\sigma^2)$. Since
    $X^\top Q\mu = 0$, Pythagoras' theorem gives
    $$\lVert \mu - Xb \rVert^2 = \lVert Q\mu \rVert^2 + \lVert X(\beta_\perp - b) \rVert^2,$$
    which is least at $b = \beta_\perp$. Any other minimiser adds a null vector of $X$. That is
    orthogonal to $\beta_\perp$, which lies in the row space, so the sum is longer.
    """
    X, mu, b = let.real("x", n, k), let.real("mu", n), let.real("b", k)
    variance = let.positive("sigma2")
    beta, squares = project(X, mu)
    least, other = (projection.gaussian_kl(mu, variance, X @ c, variance) for c in (beta, b))
    yield Equal("X'(μ − Xβ⊥) = 0", X.T @ mu, X.T @ X @ beta)
    yield Equal("the loss is |Qμ|²/(2σ²)", least, squares / (2 * variance))
    excess = ((X @ (beta - b)) ** 2).sum() / (2 * variance)
    yield Equal("any other b loses |X(β⊥ − b)|²/(2σ²) more", other - least, excess)

    x, c = X[:, 0], let.real("c")
    shortest = np.array([1, c]) * (x @ mu / (x @ x) / (1 + c**2))
    copies, _ = project(np.column_stack([x, c * x]), mu)
    yield Equal("copies x and cx share a coefficient as 1 to c", copies, shortest)


def _best_variance(let: Let) -> Iterator[Step]:
    n, variance, t = let.sizes("n"), let.positive("sigma2"), let.positive("t")
    squares = square(let.real("Qμ", n))
    loss = (n * log(t / variance) + (n * variance + squares) / t - n) / 2
    tau = variance + squares / n
    yield Equal("the loss falls until t = τ, then rises", loss.diff(t), n * (t - tau) / (2 * t**2))
    yield Equal("its least is (n/2) log(τ/σ²)", loss.subs(t, tau), n * log(tau / variance) / 2)
    yield AtMost("σ² ≤ τ", variance, tau)
    one, x, alpha, beta = let.real("1", n), let.real("x", n), let.real("alpha"), let.real("beta")
    left = linalg.remove_direction(one, alpha * one + beta * x)
    yield Equal("a line leaves β(x − x̄)", left, beta * (x - one * (one @ x / square(one))))


@theorem(
    title="Projection of the variance",
    prove=[{"n": 3, "k": 1}],
    check=[{"n": 6, "k": 5}, {"n": 40, "k": 8}],
    lemma=_best_variance,
    assumes=["The best coefficients are those of Gaussian projection."],
    source=_sources.GOUTIS_ROBERT,
)
def variance_projection(
    let: Let, n: int, k: int, *, project_variance: Callable = projection.project_variance
) -> Iterator[Step]:
    r"""Let a reference have the means $\mu$ at $n$ rows and the variance $\sigma^2$, and let $Q\mu$
    be the residual of $\mu$ on a submodel's columns. If the submodel's variance is free, it
    projects to
    $$\tau = \sigma^2 + \lVert Q\mu \rVert^2 / n,$$
    and the loss is $(n/2) \log(\tau / \sigma^2)$. As $\tau \ge \sigma^2$ in every draw, $\tau$ is
    stochastically larger than $\sigma^2$ under any prior. The line $\alpha + \beta x$ projects onto
    the constant $\alpha + \beta \bar x$, where $\bar x$ is the mean of $x$, with
    $\tau = \sigma^2 + \beta^2 \sum_i (x_i - \bar x)^2 / n$.

    Proof. The best coefficients do not depend on the submodel's variance $t$. They leave the
    divergence
    $$\frac{n}{2} \left[ \log \frac{t}{\sigma^2} + \frac{\tau}{t} - 1 \right].$$
    Its derivative is $n (t - \tau) / (2t^2)$, which changes sign once, at $t = \tau$. There the
    last two terms cancel. For the line, $Q\mu = \beta (x - \bar x)$.
    """
    X, mu = let.real("x", n, k), let.real("mu", n)
    variance, t = let.positive("sigma2"), let.positive("t")
    beta, _, loss = projection.project_normal(X, mu, variance)
    tau = project_variance(X, mu, variance)
    least, other = (projection.gaussian_kl(mu, variance, X @ beta, v) for v in (tau, t))
    yield Equal("the loss is (n/2) log(τ/σ²)", [least, n * loss], n * log(tau / variance) / 2)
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


def _two_steps(let: Let) -> Iterator[Step]:
    n, k, j = let.sizes("n k j")
    X, mu, A = let.real("X", n, k), let.real("mu", n), let.real("A", k, k)
    yield Equal("recoded columns have the same fit", fitted(X @ A, mu), fitted(X, mu))
    T, halfway = X @ let.real("E", k, j), fitted(X, mu)
    yield Equal("two steps give the fit of one", fitted(T, halfway), fitted(T, mu))
    steps = square(mu - halfway) + square(halfway - fitted(T, halfway))
    yield Equal("the squared residuals of the two steps add", steps, square(mu - fitted(T, mu)))


@theorem(
    title="Invariance and nesting",
    prove=[{"n": 3, "k": 2}],
    check=[{"n": 30, "k": 6}],
    lemma=_two_steps,
    assumes=[FULL_RANK],
    source=_sources.GOUTIS_ROBERT,
)
def nested_projection(
    let: Let, n: int, k: int, *, project: Callable = projection.project_gaussian
) -> Iterator[Step]:
    r"""Projection commutes with a change of parameters, and its loss never rises as terms are
    added. For a Gaussian response, projecting onto a set $S$ of terms and then onto $T \subset S$
    is projecting onto $T$, for the coefficients and for the variance.

    Proof. The divergence depends on the laws alone. So recoding the columns $X$ as $XA$, for an
    invertible $A$, changes the best coefficients from $\beta_\perp$ to $A^{-1} \beta_\perp$ and
    does nothing else. The residual of the means $\mu$ on $S$ is orthogonal to the columns of $T$,
    so the fit on $T$ cannot tell $\mu$ from its projection on $S$. It is also orthogonal to the
    residual of the second step, so their squares add. The variances therefore agree, and the loss
    on $T$ is the larger.
    """
    X, mu = let.real("x", n, k), let.real("mu", n)
    A = np.triu(let.real("a", k, k), 1) + np.diag(let.positive("s", k))
    (beta, first), T = project(X, mu), X[:, : k // 2]
    yield Equal("the columns XA get A⁻¹β⊥", A @ project(X @ A, mu)[0], beta, rtol=1e-7)
    (direct, whole), (stepwise, second) = project(T, mu), project(T, X @ beta)
    yield Equal("two steps give the coefficients of one", stepwise, direct)
    yield Equal("the squared residuals of the two steps add", first + second, whole)
    yield Equal("the second is a sum of squares", second, ((X @ beta - T @ direct) ** 2).sum())
    if not let.symbolic:
        added = projection.new_directions(
            X.T, np.arange(k // 2), np.arange(k // 2, k), np.array([0, k - k // 2])
        )
        yield Equal("which is the square of μ along what S adds to T", second, square(added @ mu))


def _split_at_the_mean(let: Let) -> Iterator[Step]:
    n, draws = let.sizes("n S")
    # Column s of M is a draw's means times root[s], the square root of its weight.
    M, root, m = let.real("M", n, draws), let.real("r", draws), let.real("m", n)
    centre = M @ root / square(root)
    parts = square(M - np.outer(centre, root)) + square(root) * square(centre - m)
    yield Equal(
        "squares about any means split at the cluster's", square(M - np.outer(m, root)), parts
    )


@theorem(
    title="A cluster of draws projects as one",
    prove=[{"n": 2, "draws": 3}],
    check=[{"n": 20, "draws": 15}],
    lemma=_split_at_the_mean,
    source=_sources.PIIRONEN,
)
def cluster_projection(
    let: Let, n: int, draws: int, *, pool: Callable = projection.pool_draws
) -> Iterator[Step]:
    r"""Let draw $s$ have the means $\mu_s$ at $n$ rows, the variance $\sigma_s^2$ and the weight
    $w_s$, where the weights sum to 1. The cluster projects as one draw, with the means
    $\bar\mu = \sum_s w_s \mu_s$ and the variance
    $$\sum_s w_s \left( \sigma_s^2 + \lVert \mu_s - \bar\mu \rVert^2 / n \right).$$

    Proof. The mean divergence from the draws to a submodel with the means $m$ and the variance $t$
    depends on those through $n \log t$ and the mean of
    $(n \sigma_s^2 + \lVert \mu_s - m \rVert^2) / t$. The mean of $\lVert \mu_s - m \rVert^2$ is
    that of $\lVert \mu_s - \bar\mu \rVert^2$, plus $\lVert \bar\mu - m \rVert^2$. So it is the
    divergence from the pooled draw, up to a term that no submodel can change.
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


def _linear_and_quadratic(let: Let) -> Iterator[Step]:
    n, k, draws = let.sizes("n k S")
    X, M, one = let.real("X", n, k), let.real("M", n, draws), let.real("1", draws)
    mean, count = M @ one / square(one), square(one)
    yield Equal(
        "the mean of the fits is the mean's fit", fitted(X, M) @ one / count, fitted(X, mean)
    )
    each, once, spread = (square(A - fitted(X, A)) for A in (M, mean, M - np.outer(mean, one)))
    yield Equal("the plug-in variance falls short by a sum of squares", each - count * once, spread)


@theorem(
    title="The bias of projecting the mean",
    prove=[{"n": 3, "k": 1, "draws": 2}],
    check=[{"n": 20, "k": 4, "draws": 30}],
    lemma=_linear_and_quadratic,
    assumes=[FULL_RANK],
    source=_sources.after(_sources.PIIRONEN),
)
def plug_in_bias(
    let: Let,
    n: int,
    k: int,
    draws: int,
    *,
    project_variance: Callable = projection.project_variance,
) -> Iterator[Step]:
    r"""Projecting every draw gives a posterior for the submodel, and projecting the posterior mean
    gives one point. Let the response be Gaussian, with the means $\mu$ at $n$ rows, whose posterior
    mean is $\bar\mu$. For the coefficients, that point is the mean of the projected draws. For the
    variance it is too small, by the mean of
    $$\lVert Q (\mu - \bar\mu) \rVert^2 / n,$$
    where $Q$ takes the residual on the submodel's columns.

    Proof. The projected coefficients are linear in $\mu$, so projection commutes with averaging.
    The projected variance is quadratic. The mean of $\lVert Q\mu \rVert^2$ is
    $\lVert Q\bar\mu \rVert^2$ plus the mean of $\lVert Q(\mu - \bar\mu) \rVert^2$, as the cross
    term averages to zero.
    """
    X, mu, variance = let.real("x", n, k), let.real("mu", n, draws), let.positive("sigma2", draws)
    mean = mu.sum(axis=1) / draws
    each, once = (projection.project_gaussian(X, m)[0] for m in (mu, mean))
    yield Equal("the mean of β⊥ is the mean's β⊥", each.sum(axis=1) / draws, once)
    bias = project_variance(X, mean, variance.sum() / draws)
    bias -= project_variance(X, mu, variance).sum() / draws
    lost = (linalg.residual(X, mu - mean[:, None]) ** 2).sum() / (draws * n)
    yield Equal("the plug-in variance falls short by a sum of squares", bias, -lost)
