"""What conditioning on a submodel means, in any model.

In the linear model, gNIGa(b, g, d, a) is the prior under which β given σ² is N(b, g σ² inv(X'X)),
and σ² is inverse gamma (d/2, a/2). A submodel keeps the columns X_S and drops r. D is the squared
length of the part of Xb that X_S cannot fit.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sympy as sp

from refimpl.reference import compatible, conditioning, linalg
from refimpl.symbolic import Model
from refimpl.symbolic.calculus import integral
from refimpl.theorems import AtMost, Differ, Equal, Kind, Let, Step, theorem

LINE, HALF_LINE = (-sp.oo, sp.oo), (0, sp.oo)
y, mu = sp.symbols("y mu", real=True)
v = sp.Symbol("v", positive=True)


def _normal(x: Any, mean: Any, variance: Any) -> Any:
    return sp.exp(-((x - mean) ** 2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)


def _conjugate(X: Any, beta: Any, b: Any, g: Any, d: Any, a: Any) -> Any:
    """The gNIGa(b, g, d, a) density of (β, v), up to a constant."""
    gap = X @ (np.array(beta) - b)
    return v ** (-sp.S(len(beta) + d) / 2 - 1) * sp.exp(-(a + gap @ gap / g) / (2 * v))


def _same_law(let: Let, label: str, left: Any, right: Any, variables: list[Any]) -> Step:
    """Two densities are proportional if the gradients of their logs agree."""
    logs = [sp.expand_log(sp.log(f), force=True) for f in (left, right)]
    point = {} if let.symbolic else {x: let.rng.uniform(0.1, 0.9) for x in variables}
    ours, theirs = ([f.diff(x).xreplace(point) for x in variables] for f in logs)
    return Equal(label, ours, theirs, rtol=1e-7)


def _regression(let: Let, n: int, p: int, k: int) -> tuple[Any, ...]:
    """A design with a constant, its coefficients, and a prior's mean and hyperparameters."""
    X = np.column_stack([np.ones(n, dtype=int), let.real("x", n, p - 1)])
    b, prior = let.real("b", p), tuple(let.positive(name) for name in "gda")
    D = compatible.distances(X[:, :k], X @ b, X @ b)[1]
    beta = list(sp.symbols(f"beta:{p}", real=True))
    return X, beta, b, prior, D, linalg.least_squares(X[:, :k], X @ b)


@theorem(
    Kind.FIXED_SIZES,
    prove=[{"n": 3, "p": 2, "k": 1}, {"n": 3, "p": 3, "k": 1}, {"n": 3, "p": 3, "k": 2}],
    check=[{"n": 7, "p": 4, "k": 2}],
    trials=2,
)
def jeffreys_conditioning(
    let: Let,
    n: int,
    p: int,
    k: int,
    *,
    jeffreys_conditional: Callable = conditioning.jeffreys_conditional,
    fisher_information: Callable = conditioning.fisher_information,
    jeffreys: Callable = compatible.jeffreys,
) -> Iterator[Step]:
    """The Jeffreys conditional of a prior π is π j* / j on the submodel, where j and j* are the
    square roots of the Fisher determinants of the model and of the submodel. It does not depend on
    the parametrization, and it may be improper when π is proper. In a linear model with n rows it
    takes gNIGa(b, g, d, a) on p columns to gNIGa(X_S⁺ X b, g, d, a + D/g) on k of them.

    Proof. A change of parameters multiplies π and j by the same Jacobian, so π / j is a function
    of the distribution alone, and j* dλ is a measure on the submodel alone. In the linear model
    the information is diag(X'X / σ², n / 2σ⁴), so j* / j is a constant times σ^(p - k), which
    cancels the power of σ that the dropped coefficients left in π. By Pythagoras,
    |X_S β - m|² = |X_S β - Pm|² + D, and D / g joins a. The same power of σ can make a heavy tail
    in σ² diverge.
    """
    X, beta, b, (g, d, a), D, b_S = _regression(let, n, p, k)
    row = fisher_information(_normal(y, mu, v), [(y, *LINE)], [mu, v])
    slopes = [sp.Matrix([x @ beta, v]).jacobian([*beta, v]) for x in X]
    information = sum((J.T * row * J for J in slopes), sp.zeros(p + 1))
    kept = [*beta[:k], v]
    embedding = {x: x if x in kept else sp.S.Zero for x in [*beta, v]}
    derived = jeffreys_conditional(_conjugate(X, beta, b, g, d, a), information, embedding, kept)
    closed = _conjugate(X[:, :k], beta[:k], b_S, *jeffreys(g, d, a, n, p - k, D))
    yield _same_law(let, "a linear submodel gets gNIGa(g, d, a + D/g)", derived, closed, kept)

    # N(mu, v) with v = 1 + mu, then the same model and prior in the parameters (mu, s).
    s, t = sp.symbols("s t", positive=True)
    prior = sp.exp(-let.positive("c") * mu**2 * v - let.positive("e") * v)
    before = jeffreys_conditional(prior, row, {mu: t, v: 1 + t}, [t])
    change = {v: s**2 * (1 + mu)}
    moved = fisher_information(_normal(y, t, s**2 * (1 + t)), [(y, *LINE)], [t, s]).subs(t, mu)
    moved_prior = prior.subs(change) * change[v].diff(s)
    after = jeffreys_conditional(moved_prior, moved, {mu: t, s: sp.S.One}, [t])
    yield _same_law(let, "other parameters give the same prior", before, after, [t])

    heavy = _normal(mu, 0, 1) / (2 * (1 + v) ** sp.Rational(3, 2))
    on_null = jeffreys_conditional(heavy, row, {mu: sp.S.Zero, v: v}, [v])
    masses = [
        integral(heavy, [(v, *HALF_LINE), (mu, *LINE)], "the mass"),
        1 / integral(on_null, [(v, *HALF_LINE)], "the mass"),
    ]
    yield Equal("a prior of mass 1 can have a conditional of infinite mass", masses, [1, 0])


@theorem(
    Kind.FIXED_SIZES,
    prove=[{"n": 3, "p": 2, "k": 1}, {"n": 3, "p": 3, "k": 2}],
    check=[{"n": 7, "p": 4, "k": 2}],
    trials=3,
)
def usual_conditioning(
    let: Let,
    n: int,
    p: int,
    k: int,
    *,
    usual_conditional: Callable = conditioning.usual_conditional,
    conditioned: Callable = compatible.conditioning,
    log_marginal: Callable = compatible.log_marginal,
) -> Iterator[Step]:
    """Given that r coefficients are zero, gNIGa(b, g, d, a) is gNIGa(X_S⁺ X b, g, d + r, a + D/g).
    The submodel's Bayes factor is then the Savage–Dickey ratio: the posterior density of those
    coefficients at zero, over their prior density there.

    Proof. Put zeros in the density. The power of σ is unchanged, so r of it passes to d, and
    Pythagoras moves D / g into a. The submodel's marginal likelihood is then p(y | φ = 0), which
    is p(y) p(φ = 0 | y) / p(φ = 0) by Bayes' rule.
    """
    X, beta, b, (g, d, a), D, b_S = _regression(let, n, p, k)
    zeros = dict.fromkeys(beta[k:], sp.S.Zero)
    derived = usual_conditional(_conjugate(X, beta, b, g, d, a), beta[k:], zeros)
    restricted = conditioned(g, d, a, n, p - k, D)
    closed = _conjugate(X[:, :k], beta[:k], b_S, *restricted)
    yield _same_law(let, "it is gNIGa(g, d + r, a + D/g)", derived, closed, [*beta[:k], v])
    if let.symbolic:
        return

    from scipy.stats import multivariate_t

    data, V = let.real("y", n), np.linalg.inv(X.T @ X)
    (R, _, C), (R_S, _, C_S) = (compatible.distances(Z, data, X @ b) for Z in (X, X[:, :k]))
    mean, scale = (b + g * V @ X.T @ data) / (1 + g), (a + R + C / (1 + g)) / (d + n)
    posterior = multivariate_t(mean[k:], scale * g / (1 + g) * V[k:, k:], d + n)
    prior = multivariate_t(b[k:], a / d * g * V[k:, k:], d)
    yield Equal(
        "the Bayes factor is the Savage–Dickey ratio",
        log_marginal(*restricted, n, k, R_S, C_S) - log_marginal(g, d, a, n, p, R, C),
        posterior.logpdf(np.zeros(p - k)) - prior.logpdf(np.zeros(p - k)),
    )


@theorem(Kind.FIXED_SIZES, trials=3)
def borel_kolmogorov(
    let: Let, *, usual_conditional: Callable = conditioning.usual_conditional
) -> Iterator[Step]:
    """Usual conditioning depends on how the constraint is written. For centred, jointly normal
    (α, β) with correlation ρ, α given β = 0 is N(0, σ_α² (1 - ρ²)); given β / α = 0 it has that
    density times |α|, renormalized.

    Proof. Conditioning on h = 0 is the limit of conditioning on |h| < ε, a band whose width is
    proportional to 1 / |∂h/∂β|. For h = β that is constant, and for h = β / α it is |α|.
    """
    alpha, beta = sp.Symbol("alpha", positive=True), sp.Symbol("beta", real=True)
    variance, slope, noise = let.positive("s"), let.real("c"), let.positive("e")
    joint = _normal(alpha, 0, variance) * _normal(beta, slope * alpha, noise)
    rho_squared = slope**2 * variance / (slope**2 * variance + noise)
    normal = _normal(alpha, 0, variance * (1 - rho_squared))
    plain, ratio = (usual_conditional(joint, [h], {beta: 0}) for h in (beta, beta / alpha))
    yield _same_law(let, "given β = 0, α is normal", plain, normal, [alpha])
    yield _same_law(let, "given β / α = 0, it has a factor |α|", ratio, alpha * normal, [alpha])


@theorem(Kind.FIXED_SIZES, trials=1)
def nuisance_coherence(
    let: Let,
    *,
    usual_conditional: Callable = conditioning.usual_conditional,
    closest_conjugate: Callable = compatible.closest_conjugate,
) -> Iterator[Step]:
    """Under usual conditioning, the submodel's law of y is the same whether a nuisance parameter
    is integrated out before the strategy is applied or after. The other five strategies lack this.

    Proof. Either order gives p(y | φ = 0), by Fubini's theorem. For the others take y ~ N(μ, σ²),
    a gNIGa(0, g, d, a) prior and the submodel μ = 0. With σ² integrated out first, the submodel
    has no parameter left, so any strategy gives p(y | μ = 0): a t law with d + 1 degrees of freedom
    and variance a / (d - 1). Applied first, standard, marginal and Jeffreys give the variance
    a / (d - 2), and KL gives (1 + g) a / (d - 2). Conjugate KL gives a t law with fewer than d
    degrees of freedom, as mixing σ² with c widens the gap in Jensen's inequality that sets them.
    """
    g, d, a = sp.Symbol("g", positive=True), 4, sp.Symbol("a", positive=True)
    point = {} if let.symbolic else {x: let.positive(x.name) for x in (g, a, y)}
    prior = _conjugate(np.ones((1, 1), dtype=int), [mu], 0, g, d, a)
    model = Model(_normal(y, mu, v), [(y, *LINE)], prior, [(mu, *LINE), (v, *HALF_LINE)])
    before = model.integrate_out(v).likelihood.subs(mu, 0)
    null = model.restrict(mu, [(v, *HALF_LINE)])
    conditioned = usual_conditional(prior, [mu], {mu: 0})
    after = Model(null.likelihood, model.data, conditioned, null.parameters).predictive()
    yield Equal("conditioning commutes with it", before.subs(point), after.subs(point))

    def mean(f: Any, of: Model) -> Any:
        return integral(f * of.prior, of.parameters, "a mean").subs(point)

    variance = (a / (d - 1)).subs(point)
    yield Equal(
        "integrated first, y has variance a / (d - 1)", mean(v, null.conditional()), variance
    )
    yield Differ("marginal, here also standard, does not", mean(v, null.marginal()), variance)
    yield Differ("Jeffreys conditioning does not", mean(v, null.jeffreys()), variance)
    reordered = Model(model.likelihood, model.data, prior, model.parameters[::-1])
    yield Differ("KL projection does not", mean(null.projection()[v], reordered), variance)
    if not let.symbolic:
        freedom = closest_conjugate(point[g], d, point[a], 1, 1, 0.0)[1]
        yield AtMost("conjugate KL has at most d degrees of freedom, not d + 1", freedom, d)
