"""Priors on coefficients for when nothing is known, and how they treat strong evidence."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl.reference import compatible, discrepancy, g_priors, linalg, spike_slab
from refimpl.reference import expected_posterior as imaginary
from refimpl.reference.elementary import exp, log
from refimpl.symbolic.calculus import integral
from refimpl.theorems import AtMost, Differ, Equal, Kind, Let, Step, theorem

_STEP = 0.05
_GRID = np.exp(np.arange(-70, 110, _STEP))


def _log_mixture(law: tuple[Any, Any], u: float, n: int, size: int, forced: int = 1) -> float:
    g, log_density = law
    terms = g_priors.log_bayes_factor(g, u, n, size, forced) + log_density
    return float(np.logaddexp.reduce(terms) + np.log(_STEP))


def _log_of_factors(x: Any) -> Any:
    return sp.log(sp.factor(x))


@theorem(Kind.EVERY_DIMENSION, trials=3)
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
    """With a flat intercept, π(σ²) ∝ 1/σ² and a g-prior on s slopes, the Bayes factor against the
    null is (1 + g)^((n-1-s)/2) (1 + g u)^(-(n-1)/2), where u = 1 - R². It is stationary at
    g = F - 1. The Zellner–Siow, hyper-g, robust, intrinsic and power-expected-posterior laws of g
    each have mass 1, so each mixes it into a Bayes factor that depends on n, s and u alone.

    Proof. Given σ², centred y has covariance σ² (I + gP), with determinant (1 + g)^s and quadratic
    form proportional to u + (1 - u) / (1 + g). Integrating σ² raises the form to -(n - 1) / 2.
    Each law's mass is a gamma or a beta integral.
    """
    s, spare, g = (let.positive(name) for name in ("s", "e", "g"))
    n, u = 1 + s + spare, 1 / (1 + let.positive("t"))
    null = imaginary.log_flat_marginal(0, u / u, n - 1)
    model = imaginary.log_flat_marginal(s * log(1 + g), u + (1 - u) / (1 + g), n - 1)
    sides = [log_bayes_factor(g, u, n, s), model - null]
    if let.symbolic:
        sides = [sp.expand_log(side.replace(sp.log, _log_of_factors)) for side in sides]
    yield Equal("the Bayes factor given g", *sides)

    peak = f_statistic(u, n, s) - 1
    if let.symbolic:
        slope = log_bayes_factor(g, u, n, s).diff(g).subs(g, peak)
    else:
        slope = log_bayes_factor(peak + 1e-20j, u, n, s).imag / 1e-20
    yield Equal("it is stationary at g = F - 1", slope, 0, atol=1e-9)

    z = sp.Symbol("z", positive=True) if let.symbolic else _GRID
    laws = {
        "Zellner–Siow": zellner_siow(z, n),
        "hyper-g": hyper_g(z, 3 + spare),
        "robust": robust(z, n, s),
        "intrinsic": intrinsic(z, n, s),
        "power-expected-posterior": power_expected_posterior(z, n + 1, s),
    }
    for name, (_, log_density) in laws.items():
        if let.symbolic:
            density = exp(sp.expand_log(log_density, factor=True)) / z
            mass = sp.gammasimp(integral(density, [(z, 0, sp.oo)], name))
        else:
            mass = exp(log_density).sum() * _STEP
        yield Equal(f"the {name} law has mass 1", mass, 1)


@theorem(Kind.EVERY_DIMENSION, trials=2)
def information_paradox(
    let: Let,
    *,
    log_bayes_factor: Callable = g_priors.log_bayes_factor,
    zellner_siow: Callable = g_priors.zellner_siow,
) -> Iterator[Step]:
    """As the fit becomes perfect, a fixed g's Bayes factor rises only to (1 + g)^((n-1-s)/2). The
    Zellner–Siow Bayes factor has no cap if the model leaves a degree of freedom.

    Proof. The Bayes factor falls with u, so its value at u = 0 is the cap, and by monotone
    convergence the mixture tends to the prior mean of the cap. The Zellner–Siow density of log g
    falls like g^(-1/2), and the cap grows at least like g^(1/2), so that mean is infinite.
    """
    s, extra, g, u = (let.positive(name) for name in ("s", "e", "g", "u"))
    n = s + 2 + extra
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


@theorem(Kind.EVERY_DIMENSION, trials=1)
def compatible_information_paradox(
    let: Let,
    *,
    standard: Callable = compatible.standard,
    conditioned: Callable = compatible.conditioning,
    jeffreys: Callable = compatible.jeffreys,
) -> Iterator[Step]:
    """Let the signal grow, with a prior mean of zero or ȳ. The full model's Bayes factor stays
    bounded under the standard and Jeffreys strategies. Under usual conditioning it diverges, but
    it does so too when the signal lies in the submodel. Under conjugate KL it tends to zero, which
    is checked on numbers only. With the least-squares mean it diverges under the first three.

    Proof. Each marginal likelihood is a power of a form that is linear in the squared signal t.
    So the Bayes factor grows like t^e, with e a difference of the exponents (d + n) / 2 and d / 2.
    Conditioning adds r to the submodel's d wherever the signal lies. With the least-squares mean
    C = 0, so the full model's form does not grow at all.
    """
    g, d, a, n, k, r, R = (let.positive(name) for name in "gdankrR")

    def log_factor(strategy: Callable, t: Any, R_S: Any, D: Any, C_S: Any, C: Any) -> Any:
        g_S, d_S, a_S = strategy(g, d, a, n, r, D * t)
        sub = compatible.log_marginal(g_S, d_S, a_S, n, k, R + R_S * t, C_S * t)
        return compatible.log_marginal(g, d, a, n, k + r, R, C * t) - sub

    def power(strategy: Callable, *where: int) -> Any:
        """The e for which the Bayes factor grows like t**e."""
        if not let.symbolic:
            return log_factor(strategy, 1e15 * np.e, *where) - log_factor(strategy, 1e15, *where)
        t = let.positive("t")
        terms = sp.Add.make_args(log_factor(strategy, 1 / t, *where).diff(t))
        return -sum(sp.factor(t * term).subs(t, 0) for term in terms)

    outside, inside, fitted = (1, 0, 0, 1), (0, 0, 1, 1), (1, 1, 0, 0)
    yield Equal("bounded", [power(standard, *outside), power(jeffreys, *outside)], 0, atol=1e-9)
    both = [power(conditioned, *outside), power(conditioned, *inside)]
    yield Equal("conditioning grows like t^(r/2), whichever model is true", both, r / 2)
    powers = [power(strategy, *fitted) for strategy in (standard, conditioned, jeffreys)]
    yield Equal("with the least-squares mean all diverge", powers, [(d + n) / 2, n / 2, n / 2])
    if not let.symbolic:
        wrong_way = power(compatible.closest_conjugate, *outside)
        yield AtMost("conjugate KL turns toward the wrong model", wrong_way, -1e-6)


@theorem(Kind.FIXED_SIZES, trials=2)
def expected_posterior_prior(
    let: Let,
    *,
    expected_posterior: Callable = imaginary.expected_posterior,
    intrinsic: Callable = g_priors.intrinsic,
) -> Iterator[Step]:
    """The expected-posterior prior ∫ π(θ | y*) m*(y*) dy* does not depend on the constant of an
    improper π. If m* is the null model's, on the fewest rows that serve, it is the intrinsic prior:
    the mixture g = n / ((s + 2) t), t ~ Beta(1/2, 1/2). Comparing every model with the full one
    instead gives other Bayes factors.

    Proof. The constant cancels in the posterior. Let the null's variance be 1. The imaginary
    residual is χ²(1), and σ² given it is that over another χ²(1), so t = σ² / (1 + σ²) is
    Beta(1/2, 1/2). The imaginary estimate adds its variance 1 to the posterior's σ², in units of
    n / (s + 2) inv(X'X). That makes g = n (1 + σ²) / ((s + 2) σ²).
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


@theorem(Kind.FIXED_SIZES, prove=[{"n": 3, "p": 2}], check=[{"n": 8, "p": 4}, {"n": 3, "p": 6}])
def spike_and_slab(
    let: Let,
    n: int,
    p: int,
    *,
    ridge_evidence: Callable = spike_slab.ridge_evidence,
    prior_variances: Callable = spike_slab.prior_variances,
) -> Iterator[Step]:
    """If β_j is N(0, v₁ σ²) for a term that is in and N(0, v₀ σ²) for one that is out, a model's
    marginal likelihood is that of a ridge regression on all p columns. With v₀ = 0 it is that of
    the included columns alone.

    Proof. Given σ², y has covariance σ² (I + X V X'), for the diagonal V of prior variances.
    Sylvester's identity turns its determinant into det(I + X'X V), and Woodbury's turns the
    quadratic form into y'(y - X β̂) for the ridge estimate β̂. Columns with no variance drop out.
    """
    X, y, v0, v1 = let.real("x", n, p), let.real("y", n), let.positive("v0"), let.positive("v1")
    included = np.arange(p) % 2 == 0
    inside, outside = X[:, included], X[:, ~included]
    for label, spike in ("a ridge regression", v0), ("a point mass drops the columns", 0 * v0):
        V = linalg.identity(n) + v1 * inside @ inside.T + spike * outside @ outside.T
        evidence = ridge_evidence(X, y, prior_variances(included, spike, v1))
        yield Equal(label, evidence, [linalg.det(V), y @ linalg.solve(V, y)])


@theorem(Kind.FIXED_SIZES, prove=[{"outcomes": 3}], check=[{"outcomes": 2}, {"outcomes": 9}])
def intrinsic_discrepancy(
    let: Let,
    outcomes: int,
    *,
    intrinsic_discrepancy: Callable = discrepancy.intrinsic_discrepancy,
    kl_divergence: Callable = discrepancy.kl_divergence,
) -> Iterator[Step]:
    """δ(p, q) = min(KL(p, q), KL(q, p)) is symmetric, and KL is not. δ is finite when one law's
    support lies inside the other's.

    Proof. Swapping p and q swaps the two arguments of the minimum. A point mass is a finite KL
    divergence from a law with full support, which is infinitely far from it.
    """
    p, q = (x / x.sum() for x in (let.positive(name, outcomes) for name in "pq"))
    yield Equal("δ is symmetric", intrinsic_discrepancy(p, q), intrinsic_discrepancy(q, p))
    yield Differ("KL is not", kl_divergence(p, q), kl_divergence(q, p))
    sure = np.eye(outcomes, dtype=int)[0].astype(p.dtype)
    yield Equal("KL from a point mass is the surprise at it", kl_divergence(sure, q), -log(q[0]))
    yield Equal("δ from a point mass is finite", intrinsic_discrepancy(q, sure), -log(q[0]))
