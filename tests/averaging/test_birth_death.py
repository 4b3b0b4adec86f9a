"""The Gaussian sampler: its twin, its answers and its stated errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import refimpl as ri
from refimpl.averaging.sampling.birth_death import _BirthDeath
from refimpl.averaging.sampling.experience import Experience
from refimpl.averaging.sampling.subsets import busy_moves
from refimpl.averaging.space import pack
from refimpl.model_priors import DPP, BetaBinomial, Dilution, Uniform
from refimpl.model_priors.base import Geometry
from refimpl.priors import EmpiricalBayes

CAPPED = {"method": "mcmc", "rng": 0, "tolerance": 0.9, "max_steps": 384}


def correlated(n=40, p=8, seed=0, common=3.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + common * np.repeat(rng.normal(size=(n, p)), 4, axis=1)[:, :p]
    data = pd.DataFrame(X, columns=[f"x{j}" for j in range(p)])
    return data.assign(y=0.5 * X[:, 0] - 0.3 * X[:, 5] + rng.normal(size=n))


def awkward():
    data = correlated(p=6)
    data = data.assign(
        kind=list("abcab") * 8, twin=2 * data.x0, near=data.x5 + 1e-7 * data.x3[::-1].to_numpy()
    )
    return data.assign(part=(data.kind == "b") * 1.0, both=data.x1 + data.x2)


L = np.cov(np.random.default_rng(1).normal(size=(8, 20)))
CASES = {
    "default": ("y ~ .", correlated(), {}),
    "redundant, diluted": ("y ~ . + x0:kind", awkward(), {}),
    "redundant, uniform": ("y ~ . + x0:kind", awkward(), {"model_prior": Uniform()}),
    "forced and capped": ("y ~ . + x1:x2", correlated(), {"include": "x1", "max_size": 2}),
    "own kernel": ("y ~ .", correlated(), {"model_prior": DPP(L)}),
    "one size": ("y ~ .", correlated(), {"model_prior": DPP(L, size_prior=np.eye(9)[3])}),
    "gap in sizes": (
        "y ~ .",
        correlated(),
        {"model_prior": DPP(size_prior=np.eye(9)[[1, 4]].sum(0))},
    ),
    "few rows": ("y ~ .", correlated(n=7), {"model_prior": BetaBinomial(1, 1)}),
    "near-perfect": (
        "y ~ .",
        correlated().pipe(lambda d: d.assign(y=d.x0 + d.x7 + 1e-7 * d.y)),
        {},
    ),
}


@pytest.fixture
def darts(monkeypatch):
    """Runs this easy would never dart. This gives them an exact fit's best models to dart among."""
    advance = _BirthDeath.advance

    def among(exact):
        def darting(self, state, *rest):
            state.darts = self.darts_among(pack(exact.fitted.posterior.top(12)[0]))
            return advance(self, state, *rest)

        monkeypatch.setattr(_BirthDeath, "advance", darting)

    return among


@pytest.mark.parametrize("case", CASES)
def test_the_twins_take_the_same_steps(case, darts, monkeypatch):
    # The two trees name different leaves for a merge, and those suggest the joint moves.
    tree = Geometry.tree
    monkeypatch.setattr(Geometry, "tree", lambda self, _: tree(self, "cython"))
    formula, data, options = CASES[case]
    darts(ri.bma(formula, data, **options))
    fast, slow = (
        ri.bma(formula, data, backend=b, **options, **CAPPED) for b in ("cython", "reference")
    )
    assert_allclose(fast.inclusion, slow.inclusion, rtol=0, atol=1e-5)
    assert_array_equal(fast.fitted.posterior.models, slow.fitted.posterior.models)


@pytest.mark.parametrize("darting", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_sampling_agrees_with_enumeration(case, darting, darts):
    formula, data, options = CASES[case]
    exact = ri.bma(formula, data, **options)
    if darting:
        darts(exact)
    fit = ri.bma(formula, data, method="mcmc", rng=1, **options)
    assert fit.converged
    assert fit.inclusion_error.max() <= 0.002
    assert ((fit.inclusion - exact.inclusion).abs() <= 4.5 * fit.inclusion_error + 2e-4).all()
    assert_allclose(fit.predict(), exact.predict(), atol=0.03 * data.y.std())
    assert_allclose(fit.top_models(3)["probability"], exact.top_models(3)["probability"], atol=0.02)
    assert fit.any_of(["x0", "x2", "x3"]) == pytest.approx(
        exact.any_of(["x0", "x2", "x3"]), abs=0.02
    )


@pytest.mark.parametrize(
    "seeds", [30, pytest.param(300, marks=pytest.mark.slow)], ids=["quick", "long"]
)
def test_standard_errors_cover(seeds):
    scores = []
    for seed in range(seeds):
        data = correlated(n=60, p=16, seed=seed, common=10)
        options = {"model_prior": (Dilution(), Uniform())[seed % 2], "n_jobs": 1}
        fit = ri.bma(
            "y ~ .", data, method="mcmc", rng=seed, max_steps=60_000, tolerance=0.5, **options
        )
        scores.append(
            (fit.inclusion - ri.bma("y ~ .", data, **options).inclusion) / fit.inclusion_error
        )
    scores = np.array(scores)[np.isfinite(scores)]
    assert 0.92 < np.mean(np.abs(scores) < 1.96) < 0.995


def test_rivals_of_nearly_certain_terms_get_their_share():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(200, 18))
    X[:, 9:] = X[:, :9] + np.geomspace(0.1, 0.4, 9) * X[:, 9:]
    y = X[:, :9].sum(axis=1) + rng.normal(size=200)
    exact, fit = ri.bma(X, y).inclusion, ri.bma(X, y, method="mcmc", rng=0, tolerance=1e-3)
    assert exact.between(0.9, 0.999).sum() >= 3
    assert ((fit.inclusion - exact).abs() <= 4 * fit.inclusion_error + 1e-6).all()


def test_the_cache_of_gram_rows_changes_nothing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3001))  # too wide for every row to have a slot of its own
    options = {"model_prior": BetaBinomial(1, 500), "max_steps": 4000, "tolerance": 0.9, "rng": 0}
    one, two = (ri.bma(X, X[:, 0] + X[:, 1] / 9 + X[::-1, 2], n_jobs=n, **options) for n in (1, 2))
    assert_array_equal(one.inclusion, two.inclusion)


def test_global_empirical_bayes_finds_a_small_g():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(10_000, 18))
    y, prior = 0.03 * X[:, :3].sum(axis=1) + rng.normal(size=10_000), EmpiricalBayes("global")
    exact, fit = (ri.bma(X, y, prior=prior, method=m, rng=0) for m in ("enumerate", "mcmc"))
    assert fit.prior.g == pytest.approx(exact.prior.g, rel=0.05)
    assert_allclose(fit.inclusion, exact.inclusion, atol=0.01)


def test_a_short_budget_is_reported():
    with pytest.warns(ri.AccuracyWarning, match="BUDGET ENDED"):
        fit = ri.bma("y ~ .", correlated(), method="mcmc", max_steps=1000, rng=0)
    assert not fit.converged
    assert "BUDGET ENDED" in fit.summary()


def test_threads_do_not_change_a_bit():
    one, two = (ri.bma("y ~ .", correlated(), method="mcmc", rng=3, n_jobs=n) for n in (1, 2))
    assert_array_equal(one.inclusion, two.inclusion)
    assert_array_equal(one.coef, two.coef)


def test_wide_data_with_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 600))
    y = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=80)
    plain, copied = ri.bma(X, y, rng=0), ri.bma(np.c_[X, 1 - 2 * X[:, 0], X[:, 0] / 7], y, rng=0)
    assert plain.method == "mcmc"
    assert plain.top_models(1)["terms"][0] == ("x0", "x1", "x2")
    assert_allclose(plain.coef["mean"][1:4], 1, atol=0.2)
    assert_allclose(copied.inclusion[["x0", "x600", "x601"]], 1 / 3, atol=0.007)
    assert_allclose(copied.inclusion[1:600], plain.inclusion[1:], atol=0.01)
    assert copied.groups()["any_of"].tolist() == [pytest.approx(1, abs=1e-3)]


def test_a_perfect_fit_in_wide_data_is_named():
    X = np.random.default_rng(0).normal(size=(40, 100))
    with pytest.raises(ri.InputError, match="exact linear function of 'x3', 'x8'"):
        ri.bma(X, X[:, 3] - X[:, 8], rng=0)


def test_learnt_moves_and_darts_keep_the_posterior(monkeypatch):
    learnt, learn, confer = [], Experience.with_partners, _BirthDeath.confer
    # A run this easy would not trouble to learn, so it is told that it has far to go.
    monkeypatch.setattr(
        _BirthDeath, "confer", lambda self, states, _, sample: confer(self, states, np.inf, sample)
    )
    monkeypatch.setattr(
        Experience, "with_partners", lambda *given: learnt.append(learn(*given)) or learnt[-1]
    )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.02 * X[:, 2]  # a total stands in for its two parts
    y = X[:, 0] + 0.78 * X[:, 1] + rng.normal(size=300)
    exact, fit = ri.bma(X, y), ri.bma(X, y, method="mcmc", rng=0, tolerance=0.001)
    assert [0, 1] in [row[row >= 0].tolist() for row in learnt[-1].joint]
    assert ((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error + 1e-5).all()


def test_a_probability_that_rounds_past_one_leaves_every_chance_positive():
    known = Experience.start(3, np.zeros((0, 2), dtype=np.intp))
    known.time, known.inclusion = 1.0, np.array([1 + 2**-52, 0.3, 0.4])
    assert (busy_moves(known, np.zeros(0, dtype=np.intp))[0].chances > 0).all()
