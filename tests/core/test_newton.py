from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from refimpl.core.newton import NormalPrior, Observations, maximize
from refimpl.families import Categorical, Family, Ordinal, get_family
from refimpl.reference.irls import reweighted_least_squares

BACKENDS = ["cython", "reference"]


def simulate(name, n=70):
    rng, family = np.random.default_rng(0), get_family(name)
    columns = np.vstack([np.ones(n), rng.normal(size=(4, n))])
    weights, offset = rng.integers(1, 4, n) * 1.0, rng.normal(size=n) / 4
    means = family.mean(rng.normal(size=(3, 5)) / 3 @ columns + offset)
    y = rng.poisson(means[0]) if name == "poisson" else rng.random(n) < means[0]
    return columns, means, (family, y * 1.0, weights, offset)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "poisson"])
def test_newton_is_the_textbooks_reweighted_least_squares(name, backend):
    columns, means, (family, y, weights, offset) = simulate(name)
    found = maximize(
        Observations(family, y, weights, offset), columns, np.zeros((1, 5)), backend=backend
    )
    expected = reweighted_least_squares(name, columns.T, y, weights, offset)
    assert_allclose(found.parameters[0], expected, atol=1e-8)

    chosen, which = (
        np.array([[0, 3, 1], [0, 2, -1], [0, 2, 4], [0, -1, -1]]),
        np.array([2, 0, 0, 1]),
    )
    rows = Observations(family, y, weights, offset, means)
    found = maximize(rows, columns, np.zeros((4, 3)), 1e-14, chosen, which, backend=backend)
    for own, target, beta, value in zip(chosen, means[which], *found[:2], strict=True):
        X = columns[own[own >= 0]].T
        expected = reweighted_least_squares(name, X, target, weights, offset)
        assert_allclose(beta, np.pad(expected, (0, 3 - X.shape[1])), atol=1e-8)
        terms = family.row_terms(X @ expected + offset, target)
        assert_allclose(value, weights @ terms.log_likelihood, rtol=1e-12)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_prior_gives_separated_data_a_finite_maximum(backend):
    x = np.linspace(-1, 1, 20)
    rows = Observations(get_family("logit"), 1.0 * (x > 0), np.ones(20), np.zeros(20))
    assert maximize(rows, x[None], np.zeros((1, 1)), backend=backend).step[0] > 0.1
    prior = NormalPrior(np.array([0.5]), np.array([[0.3]]))
    found = maximize(rows, x[None], np.full((1, 1), -40.0), prior=prior, backend=backend)
    root = optimize.brentq(
        lambda b: abs(x) @ (1 / (1 + np.exp(b * abs(x)))) - 0.3 * (b - 0.5), 0, 9
    )
    assert_allclose(found.parameters[0], root)
    assert found.step[0] < 1e-6


def test_a_users_family_that_is_not_concave():
    class Cauchy(Family):
        auxiliary = ("scale",)

        def log_density(self, y, eta, weights, scale):
            return weights * (-np.log1p(((y - eta) / scale) ** 2) - np.log(np.pi * scale))

    y = 5 + 2 * np.random.default_rng(0).standard_cauchy(200)
    rows = Observations(Cauchy(), y, np.ones(200), np.zeros(200))
    found = maximize(rows, np.ones((1, 200)), np.array([[0.0, 0.0], [-2, 30]]), 1e-10).parameters
    assert_allclose(np.c_[found[:, 1], np.exp(found[:, 0])], [stats.cauchy.fit(y)] * 2, rtol=1e-4)


def respond(family, n, rng):
    """A design, and rows whose family has learnt its categories or its intervals of time."""
    columns = np.vstack([np.ones(n), rng.normal(size=(5, n))])
    eta, weights = columns[1] - columns[2] / 2, rng.uniform(0.5, 2, n)
    times = np.ceil(4 * rng.exponential(np.exp(-eta)))
    y = {
        "negative-binomial": rng.poisson(rng.gamma(2, np.exp(eta))),
        "gamma": rng.gamma(3, np.exp(eta)),
        "student-t": 1e3 * (eta + rng.standard_t(3, n)),
        "cox": np.c_[times, rng.random(n) < 0.7, rng.integers(3, size=n)],
    }.get(family.name, np.digitize(eta + rng.logistic(size=n), [-1.5, -0.5, 0.5, 2]))
    family = family.learn(y := 1.0 * y, weights)
    return columns, Observations(family, y, weights, rng.normal(size=n) / 5)


OTHERS = [
    *map(get_family, ["negative-binomial", "gamma", "student-t", "cox"]),
    *(Ordinal(link, "abcde") for link in ("logit", "probit")),
    Categorical("abcde"),
]


@pytest.mark.parametrize("family", OTHERS, ids=lambda family: family.kernel)
def test_every_familys_kernel_agrees_with_numpy(family):
    """One step from a start that is no maximum tests the gradient and the Hessian themselves."""
    rng = np.random.default_rng(0)
    columns, rows = respond(family, 131, rng)
    columns, family = columns[1 - rows.family.has_intercept :], rows.family
    intercept, free = family.start(rows.y, rows.weights, rows.offset)
    start = np.r_[free, np.ravel(intercept), np.zeros(5 * rows.predictors)]
    start = start[None, 1 - family.has_intercept :]
    fast, slow = (maximize(rows, columns, start, backend=backend) for backend in BACKENDS)
    assert_allclose(fast.parameters, slow.parameters, rtol=1e-7, atol=1e-7)

    near = slow.parameters * (1 + rng.normal(size=(3, start.size)) / 30)
    cases = [rows]
    if family.independent_rows:
        eta, free = rows.split(columns.T, near)
        targets = family.target(rows.y, rows.weights, eta, *family.constrain(free).T[..., None])
        cases.append(replace(rows, targets=(targets + targets[0]) / 2))
    for case in cases:
        assert case.compiled
        fast, slow = (maximize(case, columns, near, np.inf, backend=b) for b in BACKENDS)
        assert_allclose(fast.parameters, slow.parameters, rtol=1e-8, atol=1e-9)
        assert_allclose(fast.value, slow.value, rtol=1e-11)


@pytest.mark.parametrize("equal_weights", [True, False])
@pytest.mark.parametrize("offset", [0, 29, 800, -800])
def test_the_softmax_kernel_does_not_overflow(offset, equal_weights):
    """The strong prior leaves the log odds far from zero at the maximum."""
    columns, rows = respond(Categorical("abcde"), 331, np.random.default_rng(0))
    weights = np.full(331, 1.5) if equal_weights else rows.weights
    rows = replace(rows, weights=weights, offset=offset * np.linspace(0.5, 1, 331))
    prior = NormalPrior(np.zeros(24), 1e3 * np.eye(24))
    fast, slow = (
        maximize(rows, columns, np.zeros((1, 24)), prior=prior, backend=backend)
        for backend in BACKENDS
    )
    assert_allclose(fast.value, slow.value, rtol=1e-11)
    assert_allclose(fast.parameters, slow.parameters, atol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("strata", [1, 3, 25])
def test_a_step_of_a_cox_projection_is_that_of_its_explicit_exposures(strata, backend):
    rng, n = np.random.default_rng(strata), 90
    y = np.column_stack([rng.integers(1, 40, n), rng.random(n) < 0.7, np.arange(n) % strata]) * 1.0
    X, weights, offset = rng.normal(size=(n, 6)), rng.uniform(0.5, 2, n), rng.normal(size=n) / 3
    family = get_family("cox").learn(y, weights)
    spans = family.intervals
    exposures = np.clip(y[:, :1], spans.start, spans.end) - spans.start
    exposures *= weights[:, None] * (y[:, 2:] == spans.stratum)
    eta, log_hazards = rng.normal(size=n), rng.normal(size=len(spans))
    events = exposures * np.exp(eta[:, None] + log_hazards)
    target = family.target(y, weights, eta[None], *log_hazards[:, None, None])
    assert_allclose(target[0], np.r_[events.sum(axis=1), events.sum(axis=0)])

    shares = exposures * np.exp(offset)[:, None]
    shares /= shares.sum(axis=0)
    fitted, means = shares @ events.sum(axis=0), X.T @ shares
    hessian = X.T * fitted @ X - means * events.sum(axis=0) @ means.T
    rows = Observations(family, y, weights, offset, target)
    step = maximize(rows, X.T, np.zeros((1, 6)), 1e99, backend=backend).parameters[0]
    assert_allclose(step, np.linalg.solve(hessian, (events.sum(axis=1) - fitted) @ X))
