import numpy as np
import pandas as pd
import pytest
from glm_tables import simulate
from numpy.testing import assert_allclose, assert_array_equal

import refimpl as ri
from refimpl.averaging import engine


@pytest.fixture(params=["expansion", "walk"])
def route(request, monkeypatch):
    """Where an expansion is close enough, the walk is not reached."""
    if request.param == "walk":
        monkeypatch.setattr(engine, "_by_expansion", lambda *_: None)


only_walk = pytest.mark.parametrize("route", ["walk"], indirect=True)


def binary(eta, rng):
    return rng.logistic(size=len(eta)) < eta


def redundant(rng):
    X = rng.normal(size=(150, 9))
    y = binary(X[:, 0] + X[:, 3] - X[:, 6], rng)
    X[:, 1:3] = X[:, [0]] + 0.01 * X[:, 1:3]
    X[:, 4], X[:, 7] = X[:, 3], X[:, 5] + X[:, 6]
    return (X, y), {}


def correlated(rng):
    X = rng.normal(size=(150, 9))
    for j in range(1, 9):
        X[:, j] = 0.95 * X[:, j - 1] + 0.31 * X[:, j]
    return (X, binary(2 * X[:, 1] - 2 * X[:, 6], rng)), {}


def needed_together(rng):
    X = rng.normal(size=(150, 8))
    y = binary(0.7 * X[:, 1], rng)
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    return (X, y), {"model_prior": ri.model_priors.BetaBinomial()}


def heredity(rng):
    data = pd.DataFrame(rng.normal(size=(150, 3)), columns=list("abc"))
    data = data.assign(g=rng.choice(list("uvw"), 150), y=binary(0.8 * data.a * data.b, rng))
    return ("y ~ a * b * c + a * g", data), {"max_size": 5}


def capped_copies(rng):
    options = {"model_prior": ri.model_priors.Uniform(), "max_size": 3, "include": "x8"}
    return redundant(rng)[0], options


def fixed_size(rng):
    prior = ri.model_priors.DPP(size_prior=np.arange(10) == 3)
    return correlated(rng)[0], {"model_prior": prior}


def separated(rng):
    """Laplace's approximation is poor, so the importance weights matter."""
    X = rng.normal(size=(24, 8))
    return (X, X[:, 0] + X[:, 1] - X[:, 2] + 0.4 * rng.normal(size=24) > 0), {}


DESIGNS = [redundant, correlated, needed_together, heredity, capped_copies, fixed_size, separated]


@pytest.mark.parametrize("design", DESIGNS)
def test_mcmc_agrees_with_enumeration(design, route):
    arguments, options = design(np.random.default_rng(0))
    exact = ri.bma(*arguments, family="binomial", method="enumerate", **options)
    fit = ri.bma(*arguments, family="binomial", method="mcmc", tolerance=0.005, rng=0, **options)
    assert fit.inclusion_error.max() <= 0.005
    assert np.all((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error + 1e-12)
    assert np.all((fit.coef["mean"] - exact.coef["mean"]).abs() <= 0.1 * exact.coef["sd"])


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_errors_cover_as_often_as_they_claim(design, route):
    arguments, options = design(np.random.default_rng(0))
    exact = ri.bma(*arguments, family="binomial", method="enumerate", **options).fitted
    z = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        found = ri.bma(
            *arguments, family="binomial", method="mcmc", tolerance=0.004, rng=rng, **options
        ).fitted.posterior
        z.append((found.inclusion - exact.posterior.inclusion) / (found.inclusion_error + 1e-12))
    assert np.mean(np.abs(z) < 1.96) > 0.9 and np.abs(z).max() < 5 and np.std(z) < 1.25


class PlainPoisson(ri.families.Family):
    name, link, discrete = "plain poisson", "log", True

    def log_density(self, y, eta, weights):
        return weights * (y * eta - np.exp(eta))


@only_walk
@pytest.mark.parametrize("prior", [ri.priors.ZellnerSiow(), ri.priors.BIC()], ids=repr)
@pytest.mark.parametrize(
    "family",
    ["negative-binomial", "gamma", "student-t", "ordinal", "categorical", "cox", PlainPoisson()],
    ids=lambda family: getattr(family, "name", family),
)
def test_every_family_walks_to_the_posterior_of_enumeration(family, prior, route):
    given = simulate(family if isinstance(family, str) else "poisson", 60, 5)
    options = {"family": family, "prior": prior, "rng": 0, "n_jobs": 1}
    exact = ri.bma(*given, method="enumerate", **options)
    tolerance = 0.004 if isinstance(family, str) else 0.03
    fit = ri.bma(*given, method="mcmc", tolerance=tolerance, **options)
    assert fit.converged and "chains" in fit.summary()
    assert np.all((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error)


@only_walk
def test_a_model_may_outgrow_the_room_that_a_walk_began_with(route):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(20, size=(600, 4)), columns=list("abcd"))
    eta = sum(0.3 * rng.normal(size=20)[data[name]] for name in "abcd")
    given = "y ~ .", data.astype("category").assign(y=rng.poisson(np.exp(1 + eta)))
    exact = ri.bma(*given, family="poisson", method="enumerate")
    fit = ri.bma(*given, family="poisson", method="mcmc", tolerance=0.01, rng=0)
    assert exact.inclusion.sum() > 2
    assert np.all((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error)


@only_walk
def test_costly_exact_fits_wait_until_the_chains_end(route, monkeypatch):
    monkeypatch.setattr(engine, "_FITS_AT_A_STOP", 0)
    arguments, _ = separated(np.random.default_rng(0))
    exact = ri.bma(*arguments, family="binomial", method="enumerate")
    fit = ri.bma(*arguments, family="binomial", method="mcmc", tolerance=0.01, rng=0)
    assert "Sampled models were reweighted" in fit.summary()
    assert np.all((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error)


def test_terms_without_control_variates(route):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 60))
    y = binary(1.5 * X[:, 0] + X[:, 1], rng)
    exact = ri.bma(X, y, family="binomial", max_size=2)
    fit = ri.bma(X, y, family="binomial", max_size=2, method="mcmc", tolerance=0.01, rng=0)
    assert np.all((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error)
    assert fit.top_models(2000)["probability"].sum() <= 1 + 1e-12


def test_a_spent_budget_is_said_and_threads_change_nothing(route):
    arguments, _ = correlated(np.random.default_rng(0))
    options = {"family": "probit", "method": "mcmc", "max_steps": 1000, "rng": 3}
    with pytest.warns(ri.AccuracyWarning, match="BUDGET ENDED"):
        one, two = (ri.bma(*arguments, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    assert_array_equal(one.inclusion, two.inclusion)
    assert_array_equal(one.coef, two.coef)


def test_one_candidate_or_none(route):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 1))
    y = rng.poisson(np.exp(0.2 * x[:, 0]))
    fit = ri.bma(x, y, family="poisson", method="mcmc", rng=0)
    assert_allclose(fit.inclusion, ri.bma(x, y, family="poisson").inclusion, atol=1e-4)
    assert ri.bma(x, y, family="poisson", method="mcmc", include="x0").inclusion["x0"] == 1


def test_more_columns_than_rows(route):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 70))
    y = rng.poisson(np.exp(1 + 0.6 * X[:, 7] - 0.6 * X[:, 60]))
    fit = ri.bma(X, y, family="poisson", tolerance=0.02, max_size=6, rng=0)
    assert list(fit.inclusion.index[fit.inclusion > 0.9]) == ["x7", "x60"]
