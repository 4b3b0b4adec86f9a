r"""Default priors.

These are priors on coefficients for when nothing is known. A model has $s$ slopes and $n$ rows, and
leaves the share $u = 1 - R^2$ of the variation unexplained. The intercept has a flat prior, and the
variance $\sigma^2$ has the density $1/\sigma^2$. Forced terms have flat priors too: with $k_0$ such
columns, the intercept among them, read $n - k_0$ for $n - 1$ and $s + k_0$ for $s + 1$.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl._numerics.special import pi_like
from refimpl.reference import (
    averaging,
    compatible,
    discrepancy,
    g_priors,
    horseshoe_model,
    linalg,
    spike_slab,
)
from refimpl.reference import expected_posterior as imaginary
from refimpl.reference.elementary import exp, log
from refimpl.symbolic.calculus import integral
from refimpl.theorems import AtMost, Differ, Equal, Let, Step, _sources, theorem
from refimpl.theorems._shared import (
    SYLVESTER,
    fitted,
    log_of_factors,
    square,
)

_STEP = 0.05
_GRID = np.exp(np.arange(-70, 110, _STEP))


def _mass(let: Let, density: Any, z: Any) -> Any:
    """The integral of a density of log z: exact in a proof, and over `_GRID` in a check."""
    if let.symbolic:
        return sp.gammasimp(integral(density / z, [(z, 0, sp.oo)], "a mass"))
    return density.sum() * _STEP


def _log_mixture(law: tuple[Any, Any], u: float, n: int, size: int, forced: int = 1) -> float:
    g, log_density = law
    terms = g_priors.log_bayes_factor(g, u, n, size, forced) + log_density
    return float(np.logaddexp.reduce(terms) + np.log(_STEP))


@theorem(
    title="The g-prior's Bayes factor",
    trials=2,
    assumes=["A determinant is the product of the eigenvalues."],
    source=_sources.LIANG,
)
def g_prior_bayes_factor(
    let: Let,
    *,
    log_bayes_factor: Callable = g_priors.log_bayes_factor,
    posterior: Callable = g_priors.posterior,
    fit_subset: Callable = averaging.fit_subset,
) -> Iterator[Step]:
    r"""Let $X$ have $s$ centred columns at $n$ rows, with slopes that are
    $N(0,\ g\sigma^2 (X^\top X)^{-1})$. Give the intercept a flat prior, and $\sigma^2$ the density
    $1/\sigma^2$. With $u = 1 - R^2$, the Bayes factor against the intercept alone is
    $$\frac{(1 + g)^{(n - 1 - s)/2}}{(1 + gu)^{(n - 1)/2}},$$
    and the slopes' posterior mean is $g / (1 + g)$ times their least-squares estimate.

    Proof. Integrating the intercept out leaves the centred response $y$, in $n - 1$ dimensions. Let
    $P$ project onto $X$. Given $\sigma^2$, the response has the covariance $\sigma^2 (I + gP)$,
    with $s$ eigenvalues $\sigma^2 (1 + g)$. So its density is proportional to
    $$\sigma^{-(n-1)} (1 + g)^{-s/2} e^{-q / (2\sigma^2)},$$
    where $q = \lVert y \rVert^2 (1 + gu) / (1 + g)$. Integrating over $\sigma^2$ leaves a constant
    times $(1 + g)^{-s/2} q^{-(n-1)/2}$. Divide by the same at $g = 0$, which is the null model.
    Completing the square in the slopes gives their posterior.
    """
    free, s, forced = let.sizes("m s k0")  # the forced columns leave m of the n dimensions
    X, y, beta, g = let.real("X", free, s), let.real("y", free), let.real("b", s), let.positive("g")
    n, one = free + forced, let.identity(free)
    P = fitted(X, one)
    yield Equal("X has the eigenvalue 1 + g", (one + g * P) @ X, (1 + g) * X)
    u = square(y - P @ y) / square(y)
    shrinkage, spread, shape, scale = posterior(g, u, n, forced)
    yield Equal("the inverse covariance", (one + g * P) @ (one - spread * P), one)
    yield Equal("its quadratic form is q", y @ (one - spread * P) @ y, 2 * scale * square(y))
    completed = 2 * scale * square(y) + square(X @ beta - (1 - shrinkage) * P @ y) / spread
    yield Equal(
        "the posterior", [square(y - X @ beta) + square(X @ beta) / g, free], [completed, 2 * shape]
    )

    u, q, v = let.positive("u"), let.positive("q"), let.positive("v") if let.symbolic else _GRID
    density = exp(-free / 2 * log(2 * pi_like(q) * v) - q / (2 * v))
    sides = imaginary.log_flat_marginal(0, q, free), log(_mass(let, density, v))
    yield Equal("σ² integrates out", *map(log_of_factors, sides))
    null = imaginary.log_flat_marginal(0, q, free)
    model = imaginary.log_flat_marginal(s * log(1 + g), q * (1 + g * u) / (1 + g), free)
    sides = log_bayes_factor(g, u, n, s, forced), model - null
    yield Equal("the Bayes factor given g", *map(log_of_factors, sides))
    if let.symbolic:
        return
    values, chances = np.array([g, 5 * g]), np.array([0.3, 0.7])
    Z = np.column_stack([X, np.ones(free)])
    u = square(y - fitted(Z, y)) / square(y - y.mean())
    factors = chances * np.exp(log_bayes_factor(values, u, free, s))
    slopes = np.linalg.lstsq(Z, y)[0][:-1] * np.average(values / (1 + values), weights=factors)
    factor, found = fit_subset(X, y, list(range(s)), values, chances)
    yield Equal(
        "a law of g mixes the Bayes factor and the slopes",
        [factor, *found],
        [factors.sum(), *slopes],
    )


def _is_the_law(
    let: Let, name: str, law: Callable, least: Any, log_kernel: Callable
) -> Iterator[Step]:
    """`law(z)` gives g and the log density of log z. That must make g's density `log_kernel`."""
    z = let.positive("z")
    g, rise = law(z)[0], let.derivative(lambda z: law(z)[0], z)
    yield Equal(f"{name}: g rises linearly from its least value", g, least + z * rise)
    yield AtMost(f"{name}: g rises", 0, rise)
    slope = let.derivative(lambda z: law(z)[1] - log(z) - log_kernel(law(z)[0]), z)
    yield Equal(f"{name}: the density has the stated form", slope, 0, atol=1e-9)
    z = z if let.symbolic else _GRID
    log_density = sp.expand_log(law(z)[1], factor=True) if let.symbolic else law(z)[1]
    yield Equal(f"{name}: its mass is 1", _mass(let, exp(log_density), z), 1)


@theorem(
    title="Mixtures of g-priors",
    trials=2,
    source=f"{_sources.LIANG}; {_sources.BAYARRI}; {_sources.CONSONNI}",
)
def mixtures_of_g(
    let: Let,
    *,
    log_bayes_factor: Callable = g_priors.log_bayes_factor,
    f_statistic: Callable = g_priors.f_statistic,
    zellner_siow: Callable = g_priors.zellner_siow,
    hyper_g: Callable = g_priors.hyper_g,
    robust: Callable = g_priors.robust,
    intrinsic: Callable = g_priors.intrinsic,
    power_expected_posterior: Callable = g_priors.power_expected_posterior,
) -> Iterator[Step]:
    r"""Let a model have $n$ rows and $s$ slopes. The g-prior's Bayes factor is stationary at
    $g = F - 1$, where $F$ is the model's F statistic. Each of these laws of $g$ has mass 1, and so
    mixes it into a Bayes factor that depends on $n$, $s$ and $R^2$ alone. The Zellner–Siow prior
    has the density
    $$\pi(g) \propto g^{-3/2} e^{-n/(2g)}.$$
    For $a > 2$, the hyper-g prior has $\pi(g) \propto (1 + g)^{-a/2}$, and the hyper-g/n prior has
    $\pi(g) \propto (1 + g/n)^{-a/2}$. The robust prior has $\pi(g) \propto (1 + g)^{-3/2}$ where
    $1 + g > (n + 1)/(s + 1)$. The intrinsic prior has $g = n / ((s + 2) t)$, where $t$ is
    $\mathrm{Beta}(1/2,\ 1/2)$. The power-expected-posterior prior has $g = n / t$, where $t$ is
    $\mathrm{Beta}(b, b)$ and $2b = n - s - 1$.

    Proof. With $u = 1 - R^2$, the log Bayes factor has the derivative
    $$\frac{n - 1 - s}{2 (1 + g)} - \frac{(n - 1) u}{2 (1 + gu)},$$
    which is zero where $1 + g = F$. Each law's mass is a gamma or a beta integral.
    """
    spare, s, forced = let.sizes("e s k0")
    n, u, a = forced + s + spare, 1 / (1 + let.positive("t")), 3 + let.positive("a")
    peak = f_statistic(u, n, s, forced) - 1
    slope = let.derivative(lambda g: log_bayes_factor(g, u, n, s, forced), peak)
    yield Equal("the Bayes factor is stationary at g = F − 1", slope, 0, atol=1e-9)

    def over_beta(least: Any, b: Any) -> tuple[Any, Callable]:
        return least, lambda g: (b - 1) * (log(least / g) + log(1 - least / g)) - 2 * log(g)

    # Each law's function, with its least g and the log of its density up to a constant.
    half = u / (2 * u)  # exact if u is
    laws = {
        "Zellner–Siow": (zellner_siow, [n], 0, lambda g: -3 * log(g) / 2 - n / (2 * g)),
        "hyper-g": (hyper_g, [a], 0, lambda g: -a / 2 * log(1 + g)),
        "hyper-g/n": (hyper_g, [a, n], 0, lambda g: -a / 2 * log(1 + g / n)),
        "robust": (
            robust,
            [n, s, forced],
            (n + 1) / (s + forced) - 1,
            lambda g: -3 * log(1 + g) / 2,
        ),
        "intrinsic": (intrinsic, [n, s, forced], *over_beta(n / (s + forced + 1), half)),
        "power-expected-posterior": (
            power_expected_posterior,
            [n, s, forced],
            *over_beta(n, spare * half),
        ),
    }
    for name, (law, given, least, log_kernel) in laws.items():
        yield from _is_the_law(
            let, name, lambda z, law=law, given=given: law(z, *given), least, log_kernel
        )


@theorem(
    title="The information paradox",
    trials=2,
    assumes=["The monotone convergence theorem."],
    source=_sources.LIANG,
)
def information_paradox(
    let: Let,
    *,
    log_bayes_factor: Callable = g_priors.log_bayes_factor,
    zellner_siow: Callable = g_priors.zellner_siow,
) -> Iterator[Step]:
    r"""Let a model have $n$ rows and $s$ slopes, and leave the share $u = 1 - R^2$ unexplained. As
    the fit becomes perfect, the Bayes factor of a g-prior with a fixed $g$ rises only to
    $$(1 + g)^{(n - 1 - s)/2}.$$
    The Zellner–Siow Bayes factor has no such cap, if the model leaves a degree of freedom.

    Proof. The Bayes factor falls with $u$, so its value at $u = 0$ is the cap. By monotone
    convergence a mixture tends to the prior mean of the cap. Under the Zellner–Siow prior the
    density of $\log g$ falls like $g^{-1/2}$, and the cap grows at least like $g^{1/2}$, so that
    mean is infinite.
    """
    (extra, s), g, u = let.sizes("e s"), let.positive("g"), let.positive("u")
    n = s + 1 + extra
    yield Equal("the cap", log_bayes_factor(g, 0 * u, n, s), (n - 1 - s) / 2 * log(1 + g))
    if let.symbolic:
        yield AtMost("the Bayes factor falls with u", log_bayes_factor(g, u, n, s).diff(u), 0)
        z = let.positive("z")
        value, log_density = zellner_siow(z, n)
        elasticity = z * (log_bayes_factor(value, 0 * u, n, s) + log_density).diff(z)
        growth = sp.cancel(elasticity.subs(z, 1 / z)).subs(z, 0)
        yield AtMost("the mean of the cap diverges: its integrand does not fall", 0, growth)
    else:
        values = [_log_mixture(zellner_siow(_GRID, n), u, n, s) for u in (1e-10, 1e-20, 1e-30)]
        yield AtMost("Zellner–Siow gains at every step toward a perfect fit", 0.3, np.diff(values))


@theorem(
    title="The information paradox under compatible priors",
    trials=1,
    source=_sources.CONSONNI_VERONESE,
)
def compatible_information_paradox(
    let: Let,
    *,
    standard: Callable = compatible.standard,
    conditioned: Callable = compatible.conditioning,
    jeffreys: Callable = compatible.jeffreys,
) -> Iterator[Step]:
    r"""Give a full model a conjugate prior whose mean is zero or the mean response, and carry it to
    a submodel that drops $r$ columns. Let the squared signal $t$ grow. Under the standard and
    Jeffreys strategies, the full model's Bayes factor stays bounded. Under usual conditioning it
    grows like $t^{r/2}$, but it does so too when the signal lies in the submodel. Under conjugate
    KL it tends to zero, which is checked on numbers only. If the prior mean is the least-squares
    estimate, it diverges under the first three.

    Proof. With $n$ rows, and the prior's $d$ degrees of freedom for the variance, each marginal
    likelihood is $a^{d/2}$ over the power $(d + n)/2$ of a form that is linear in $t$. Here $a$ is
    the prior's scale. So the Bayes factor grows like a power of $t$ that is a difference of these
    exponents. Conditioning adds $r$ to the submodel's $d$, wherever the signal lies. With the
    least-squares mean, the prior and the data do not conflict, so the full model's form does not
    grow at all.
    """
    (n, k, r), (g, d, a, R) = let.sizes("n k r"), map(let.positive, "gdaR")

    def log_factor(strategy: Callable, t: Any, R_S: Any, D: Any, C_S: Any, C: Any) -> Any:
        g_S, d_S, a_S = strategy(g, d, a, n, r, D * t)
        sub = compatible.log_marginal(g_S, d_S, a_S, n, k, R + R_S * t, C_S * t)
        return compatible.log_marginal(g, d, a, n, k + r, R, C * t) - sub

    def power(strategy: Callable, *where: int) -> Any:
        """The e for which the Bayes factor grows like t**e."""
        if not let.symbolic:
            return log_factor(strategy, 1e15 * np.exp(1), *where) - log_factor(
                strategy, 1e15, *where
            )
        t = let.positive("t")
        terms = sp.Add.make_args(log_factor(strategy, 1 / t, *where).diff(t))
        return -sum(sp.factor(t * term).subs(t, 0) for term in terms)

    outside, inside, least_squares = (1, 0, 0, 1), (0, 0, 1, 1), (1, 1, 0, 0)
    yield Equal("bounded", [power(standard, *outside), power(jeffreys, *outside)], 0, atol=1e-9)
    both = [power(conditioned, *outside), power(conditioned, *inside)]
    yield Equal("conditioning grows like t^(r/2), whichever model is true", both, r / 2)
    powers = [power(strategy, *least_squares) for strategy in (standard, conditioned, jeffreys)]
    yield Equal("with the least-squares mean all diverge", powers, [(d + n) / 2, n / 2, n / 2])
    if not let.symbolic:
        wrong_way = power(compatible.closest_conjugate, *outside)
        yield AtMost("conjugate KL turns toward the wrong model", wrong_way, -1e-6)


@theorem(title="Expected-posterior and intrinsic priors", trials=1, source=_sources.CONSONNI)
def expected_posterior_prior(
    let: Let,
    *,
    expected_posterior: Callable = imaginary.expected_posterior,
    intrinsic: Callable = g_priors.intrinsic,
) -> Iterator[Step]:
    r"""Let imaginary data $y^*$ have the density $m^*$, and let $\pi(\theta \mid y^*)$ be their
    posterior under a prior $\pi$. The expected-posterior prior
    $$\int \pi(\theta \mid y^*)\, m^*(y^*)\, dy^*$$
    does not depend on the constant of an improper $\pi$. If $m^*$ is the null model's, on the
    fewest rows that serve, this is the intrinsic prior. For $s$ slopes and $n$ real rows it is the
    mixture of g-priors with $g = n / ((s + 2) t)$, where $t$ is $\mathrm{Beta}(1/2,\ 1/2)$.
    Comparing every model with the full one instead gives other Bayes factors.

    Proof. The constant cancels in the posterior. Let the null model's variance be 1. On $s + 2$
    rows the imaginary residual is $\chi^2_1$, and given it the variance $\sigma^2$ is that over
    another $\chi^2_1$. So $t = \sigma^2 / (1 + \sigma^2)$ is $\mathrm{Beta}(1/2,\ 1/2)$. The
    imaginary estimate adds its variance 1 to the posterior's $\sigma^2$, in units of
    $(X^\top X)^{-1} n / (s + 2)$ for the real columns $X$. That makes
    $$g = \frac{n (1 + \sigma^2)}{(s + 2)\, \sigma^2}.$$
    """
    y, theta = sp.symbols("y theta", real=True)
    z, w = sp.symbols("z w", positive=True)  # z is 1 / σ², and w is the squared residual
    c, n, s, precision = (let.positive(name) for name in "cnsp")
    point = {z: precision, theta: let.real("x")}

    def normal(x: Any, variance: Any) -> Any:
        return sp.exp(-(x**2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)

    line = [(theta, -sp.oo, sp.oo)], normal(y, 1), [(y, -sp.oo, sp.oo)]
    of_mean = expected_posterior(normal(y - theta, 1 / z), c, *line).subs(point)
    wanted = normal(theta, 1 + 1 / z).subs(point)
    yield Equal("a mean gets N(0, 1 + σ²), whatever the constant", of_mean, wanted)

    squared = sp.sqrt(z / (2 * sp.pi * w)) * sp.exp(-z * w / 2)
    half_line = [(z, 0, sp.oo)], squared.subs(z, 1), [(w, 0, sp.oo)]
    of_log_z = (z * expected_posterior(squared, c / z, *half_line)).subs(point)
    g, log_density = intrinsic(precision, n, s)
    yield Equal("1 / σ² gets the intrinsic law", of_log_z**2, exp(2 * log_density))
    yield Equal("g is a slope's variance over σ²", g, n / (s + 2) * (1 + 1 / precision) * precision)
    if not let.symbolic:
        u, full = np.cumprod(let.rng.uniform(0.2, 0.8, 2))
        below = [_log_mixture(intrinsic(_GRID, 12, k), x, 12, k) for k, x in ((1, u), (3, full))]
        above = _log_mixture(intrinsic(_GRID, 12, 2, 2), full / u, 12, 2, 2)
        yield Differ("from above is not from below", above, below[1] - below[0])


@theorem(
    title="A donor's prior, transferred",
    prove=[],
    check=[{"n": 9, "size": 3, "forced": 2}],
    trials=2,
    source=_sources.after(_sources.CONSONNI),
)
def donor_prior(
    let: Let,
    n: int,
    size: int,
    forced: int,
    *,
    transferred: Callable = imaginary.transferred,
    log_marginal: Callable = imaginary.log_two_g_marginal,
) -> Iterator[Step]:
    r"""Let a donor model of $k$ columns have a g-prior, and a variance that is inverse gamma
    $(d/2,\ a/2)$. Let it generate $k + s + 1$ imaginary rows for a recipient with $s$ more columns,
    whose design is that of the $n$ real rows. Write $z$ for the donor's variance over the
    recipient's. Given $z$, the recipient's expected-posterior prior is conjugate. Across the
    donor's columns its $g$ is
    $$g_1 = \frac{n (1 + z)}{k + s + 1},$$
    along them it is $g_1 + gz$, and its variance is inverse gamma $(d/2,\ a/(2z))$.

    Proof. Take the recipient's variance as the unit. The imaginary estimate has the sampling
    variance $z$, and the posterior adds 1. Fewer rows than the real ones scale both by
    $n / (k + s + 1)$. The donor's own coefficients add $gz$ along its columns. The recipient's
    variance is the donor's over $z$, and $z$ is a ratio of two $\chi^2_1$ variables, which is
    independent of the donor's variance.
    """
    from scipy.stats import f, multivariate_t

    (z, g, d, a), y = let.positive("z", 4), let.real("y", n)
    along, across, scale, log_density = transferred(z, g, a, n, size, forced)
    noise = (1 + z) * n / (forced + size + 1)
    yield Equal("the variances add", [along, across, scale * z], [noise + g * z, noise, a])
    yield Equal("z is a ratio of two χ²", log_density, np.log(z * f.pdf(z, 1, 1)))
    V = np.diag(np.repeat([1 + along, 1 + across, 1], [forced, size, n - forced - size]))
    squares = [square(part) for part in np.split(y, [forced, forced + size])]
    found = log_marginal(along, across, d, scale, n, size, forced, squares)
    yield Equal(
        "given z, y is multivariate t", found, multivariate_t(0 * y, scale / d * V, d).logpdf(y)
    )


def _woodbury(let: Let) -> Iterator[Step]:
    n, p = let.sizes("n p")
    X, y, V = let.real("X", n, p), let.real("y", n), let.kernel("V", p)
    slopes = V @ np.linalg.solve(let.identity(p) + X.T @ X @ V, X.T @ y)
    covariance = let.identity(n) + X @ V @ X.T
    yield Equal("the ridge residual is y over the covariance", covariance @ (y - X @ slopes), y)


@theorem(
    title="Spike and slab",
    prove=[{"n": 3, "p": 2}],
    check=[{"n": 8, "p": 4}, {"n": 3, "p": 6}],
    lemma=_woodbury,
    assumes=[SYLVESTER],
    source=_sources.GEORGE_MCCULLOCH,
)
def spike_and_slab(
    let: Let,
    n: int,
    p: int,
    *,
    ridge_evidence: Callable = spike_slab.ridge_evidence,
    prior_variances: Callable = spike_slab.prior_variances,
) -> Iterator[Step]:
    r"""Let a slope be $N(0,\ v_1 \sigma^2)$ if its term is in, and $N(0,\ v_0 \sigma^2)$ if it is
    out. Then a model's marginal likelihood is that of a ridge regression on all the columns $X$.
    With $v_0 = 0$ it is that of the included columns alone.

    Proof. Let $V$ be diagonal, with each slope's $v_0$ or $v_1$. Given $\sigma^2$, the response $y$
    has the covariance $\sigma^2 (I + XVX^\top)$. Sylvester's identity turns its determinant into
    $\det(I + X^\top X V)$. Woodbury's turns the quadratic form into $y^\top (y - X\hat\beta)$, for
    the ridge estimate
    $$\hat\beta = V (I + X^\top X V)^{-1} X^\top y.$$
    Columns with no variance drop out.
    """
    X, y, v0, v1 = let.real("x", n, p), let.real("y", n), let.positive("v0"), let.positive("v1")
    included = np.arange(p) % 2 == 0
    inside, outside = X[:, included], X[:, ~included]
    for label, spike in ("a ridge regression", v0), ("a point mass drops the columns", 0 * v0):
        V = linalg.identity(n) + v1 * inside @ inside.T + spike * outside @ outside.T
        evidence = ridge_evidence(X, y, prior_variances(included, spike, v1))
        yield Equal(label, evidence, [linalg.det(V), y @ linalg.solve(V, y)])


@theorem(
    title="The regularized horseshoe",
    prove=[{"p": 1}],
    check=[{"p": 4}],
    trials=2,
    source=_sources.PIIRONEN_HORSESHOE,
)
def regularized_horseshoe(
    let: Let,
    p: int,
    *,
    slope_variance: Callable = horseshoe_model.slope_variance,
    log_horseshoe: Callable = horseshoe_model.log_horseshoe,
) -> Iterator[Step]:
    r"""Give a slope the prior $N(0, v)$, where its local scale $s$ is half-Cauchy with the global
    scale $\tau$, the slab has the scale $c$, and
    $$v = \frac{c^2 s^2}{c^2 + s^2}.$$
    Given $s$, this is the horseshoe's $N(0, s^2)$ times the slab's $N(0, c^2)$, renormalized. Small
    slopes are shrunk as by the horseshoe, and no slope has a variance above $c^2$.

    Proof. Multiplying two centred normal densities adds their precisions, so $1/v = 1/s^2 + 1/c^2$.
    """
    s, (tau, c) = let.positive("s", p), let.positive("c", 2)
    v = slope_variance(s, c)
    yield Equal("the precisions add", v, c**2 * s**2 / (c**2 + s**2))
    yield AtMost("the slab caps the variance", v, c**2)
    if not let.symbolic:
        from scipy.stats import halfcauchy, norm

        beta = let.real("beta", p)
        logs = halfcauchy.logpdf(s, scale=tau) + norm.logpdf(beta, scale=np.sqrt(v))
        constant = p * np.log(2 / np.pi / np.sqrt(2 * np.pi))
        yield Equal("the density is SciPy's", log_horseshoe(beta, s, tau, c) + constant, logs.sum())


@theorem(
    title="The intrinsic discrepancy",
    prove=[{"outcomes": 3}],
    check=[{"outcomes": 2}, {"outcomes": 9}],
    source=_sources.BERNARDO_RUEDA,
)
def intrinsic_discrepancy(
    let: Let,
    outcomes: int,
    *,
    intrinsic_discrepancy: Callable = discrepancy.intrinsic_discrepancy,
    kl_divergence: Callable = discrepancy.kl_divergence,
) -> Iterator[Step]:
    r"""For two laws $p$ and $q$, the KL divergence $\mathrm{KL}(p, q) = \sum_i p_i \log(p_i / q_i)$
    is not symmetric. The intrinsic discrepancy
    $$\delta(p, q) = \min(\mathrm{KL}(p, q),\ \mathrm{KL}(q, p))$$
    is. It is finite when one law's support lies inside the other's.

    Proof. Swapping $p$ and $q$ swaps the two arguments of the minimum. A point mass is a finite KL
    divergence from a law with full support, which is infinitely far from it.
    """
    p, q = (x / x.sum() for x in (let.positive(name, outcomes) for name in "pq"))
    yield Equal("δ is symmetric", intrinsic_discrepancy(p, q), intrinsic_discrepancy(q, p))
    yield Differ("KL is not", kl_divergence(p, q), kl_divergence(q, p))
    sure = np.eye(outcomes, dtype=int)[0].astype(p.dtype)
    yield Equal("KL from a point mass is the surprise at it", kl_divergence(sure, q), -log(q[0]))
    yield Equal("δ from a point mass is finite", intrinsic_discrepancy(q, sure), -log(q[0]))
