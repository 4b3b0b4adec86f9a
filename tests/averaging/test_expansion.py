"""A Gaussian expansion, reweighted by exact fits, against the fit of every model."""

import numpy as np
import pytest
from glm_tables import simulate
from numpy.testing import assert_allclose

import refimpl as ri
from refimpl.averaging import expansion
from refimpl.averaging.reweighting import reweight
from refimpl.core import costs

FAMILIES = ["logit", "poisson", "negative-binomial", "gamma", "student-t"]
FAMILIES += ["ordinal", "categorical", "cox"]


@pytest.fixture(autouse=True)
def few_exact_fits(monkeypatch):
    monkeypatch.setattr(costs, "SECONDS_FOR_REWEIGHTING", 1e-4)


@pytest.mark.parametrize("prior", [ri.priors.ZellnerSiow(), ri.priors.BIC()], ids=repr)
@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_within_its_stated_error_of_enumeration(family, prior):
    given = simulate(family, 400, 9)
    options = {"family": family, "prior": prior, "rng": 0, "n_jobs": 1}
    exact, found = ri.bma(*given, method="enumerate", **options), ri.bma(*given, **options)
    assert "Gaussian expansion" in found.summary() and found.converged
    assert (abs(found.inclusion - exact.inclusion) < 4 * found.inclusion_error + 1e-4).all()
    assert (abs(found.coef - exact.coef).max(axis=1) <= 0.1 * exact.coef["sd"] + 1e-3).all()
    tops = (fit.top_models(3)["probability"] for fit in (found, exact))
    assert_allclose(*tops, atol=0.005)
    assert_allclose(found.any_of(["x2", "x4"]), exact.any_of(["x2", "x4"]), atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_the_stated_errors_are_the_actual_ones(method):
    scores = []
    for seed in range(6):
        given = simulate("logit", 150, 9, seed)
        exact = ri.bma(*given, family="logit", method="enumerate", n_jobs=1)
        found = ri.bma(*given, family="logit", method=method, tolerance=0.006, rng=seed, n_jobs=1)
        scores += list((found.inclusion - exact.inclusion) / (found.inclusion_error + 2e-5))
    assert 0.1 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_a_rare_level_that_the_expansion_misjudges_is_found():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(1000) < 14, rng.normal(size=(1000, 7))]
    y = (rng.logistic(size=1000) < X[:, 1] + 1) & (X[:, 0] == 0)
    found, exact = (ri.bma(X, y, family="logit", method=m, rng=0) for m in ("auto", "enumerate"))
    assert "Gaussian expansion" in found.summary() and exact.inclusion["x0"] > 0.999
    assert_allclose(found.inclusion, exact.inclusion, atol=1e-3)


def test_rare_events_are_corrected_in_two_stages(monkeypatch):
    rng, efforts = np.random.default_rng(0), []
    X = rng.random((300, 10)) < 0.06
    y = rng.logistic(size=300) < X[:, :3] @ [3, -3, 2] - 2.5

    def watched(space, scorer, *rest):
        efforts.append(scorer.effort)
        return reweight(space, scorer, *rest)

    monkeypatch.setattr(expansion, "reweight", watched)
    found, exact = (ri.bma(X, y, family="logit", method=m, rng=0) for m in ("auto", "enumerate"))
    assert found.converged and efforts[0] == 0 < efforts[1]
    assert (abs(found.inclusion - exact.inclusion) < 4 * found.inclusion_error).all()


def test_separated_data_on_which_the_expansion_is_poor():
    X = np.random.default_rng(0).normal(size=(40, 11))
    fit = ri.bma(X, X[:, :3].sum(axis=1) > 0, family="logit", rng=0, n_jobs=1)
    exact = ri.bma(X, X[:, :3].sum(axis=1) > 0, family="logit", method="enumerate", n_jobs=1)
    assert (abs(fit.inclusion - exact.inclusion) <= 4 * fit.inclusion_error + 1e-4).all()


@pytest.mark.parametrize("family", ["student-t", "categorical"])
def test_signals_so_strong_that_the_quadratic_misleads(family):
    rng = np.random.default_rng(1)
    X = rng.exponential(size=(40, 4)) + rng.exponential(size=(40, 1))
    y = 30 * X[:, 0] + 5 * X[:, 1] + X[:, 0] * X[:, 2] + rng.standard_cauchy(40)
    y = y if family == "student-t" else np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    exact = ri.bma(X, y, family=family, method="enumerate")
    found = ri.bma(X, y, family=family, method="mcmc", tolerance=0.02, max_steps=10**5, rng=0)
    assert found.converged and exact.inclusion["x0"] > 0.99
    assert (abs(found.inclusion - exact.inclusion) <= 4 * found.inclusion_error + 1e-3).all()


@pytest.mark.parametrize("family", ["logit", "gamma"])
def test_a_rough_list_is_reweighted_to_the_exact_one(family, monkeypatch):
    given = simulate(family, 30, 7)
    exact = ri.bma(*given, family=family, method="enumerate", n_jobs=1)
    seconds = exact.fitted.scorer.rough().seconds * 2**9
    monkeypatch.setattr("refimpl.averaging.expansion.HOPELESS", 0)
    monkeypatch.setattr(costs, "rough_sampling", lambda *_: seconds)
    found = ri.bma(*given, family=family, n_jobs=1)
    assert "Enumerated models were reweighted" in found.summary()
    assert_allclose(found.inclusion, exact.inclusion, atol=1e-3)
    assert_allclose(found.coef, exact.coef, atol=0.02)
