"""Data on which a default fit could be confidently wrong, each with the right answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, softmax
from scipy.stats import entropy

import refimpl as ri
from refimpl.averaging.sampling import birth_death


def respond(eta, family, rng):
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    return rng.logistic(size=len(eta)) < 1.5 * eta


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_noise_stays_out_beside_powers_that_are_all_needed(method):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, 300)
    X = np.column_stack([age[:, None] ** np.arange(1, 5), rng.normal(size=(300, 6))])
    y = 2 * np.polynomial.Chebyshev.basis(4)((age - 45) / 25) + rng.normal(size=300)
    fit = ri.bma(X, y, method=method, rng=0)
    assert fit.inclusion[:4].min() > 0.99 and fit.inclusion[4:].mean() < 0.25
    assert fit.hedge_share > 0.99 and "need similar predictors together" in fit.summary()


def test_the_hedge_share_is_its_part_of_the_evidence():
    hald = ri.datasets.load("hald")
    fits = [ri.bma("y ~ .", hald, model_prior=ri.model_priors.Dilution(h)) for h in (0, 1, 0.25)]
    first, second, both = (fit.inclusion.to_numpy() for fit in fits)
    share = fits[2].hedge_share
    assert both == pytest.approx((1 - share) * first + share * second)
    assert both == pytest.approx([0.9902, 0.7476, 0.1334, 0.2988], abs=5e-5)


@pytest.mark.parametrize(
    ("family", "rows", "cut"), [("gaussian", 47, 0), ("binomial", 100, 0), ("binomial", 100, 1.3)]
)
def test_wide_noise_does_not_fill_the_models(family, rows, cut):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(rows, 1000)), rng.normal(size=rows)
    fit = ri.bma(X, y if family == "gaussian" else y > cut, family=family, rng=0, tolerance=0.02)
    assert fit.converged and fit.inclusion.sum() < 3
    # The sizes at which any response can be fitted need no visit, since the prior is so small.
    sizes = np.arange(1001)
    ways = gammaln(1001) - gammaln(sizes + 1) - gammaln(1001 - sizes)
    by_size = softmax(fit.fitted.space.log_size + ways)
    assert by_size[23:].sum() < 1e-3


def test_clear_evidence_overcomes_the_sparsity_of_wide_data():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(60, 200))
    y = X[:, :20] @ 0.75 ** np.arange(20) + 1e-4 * rng.normal(size=60)
    assert ri.bma(X, y, rng=0, tolerance=0.02).inclusion[:20].min() > 0.99


def test_trials_hold_the_same_bits_in_groups_as_one_by_one():
    binomial, wins = ri.families.Binomial(), np.array([1, 0, 3])
    grouped = binomial.bits(wins / 8, np.full(3, 8.0))
    assert grouped == pytest.approx(binomial.bits(1.0 * (np.arange(24) < 4), np.ones(24)))
    assert grouped == pytest.approx(entropy([4, 20], base=2) / 2)


@pytest.mark.parametrize(("family", "columns"), [("gaussian", 50), ("binomial", 20)])
def test_a_product_is_found_though_its_parents_do_nothing(family, columns):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(500, columns))).add_prefix("x")
    data["y"] = respond(data.x0 * data.x1, family, rng)
    fit = ri.bma("y ~ .^2", data, family=family, rng=0, tolerance=0.02)
    assert fit.inclusion[["x0", "x1", "x0:x1"]].min() > 0.99


@pytest.mark.parametrize(("family", "slope"), [("gaussian", 0.3), ("binomial", 0.46)])
def test_a_doubtful_product_gets_its_exact_probability(family, slope):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(400, 8))).add_prefix("x")
    data["y"] = respond(slope * data.x0 * data.x1, family, rng)
    options = {"family": family, "max_size": 4, "rng": 0, "tolerance": 0.01}
    exact, fit = (ri.bma("y ~ .^2", data, method=m, **options) for m in ("enumerate", "mcmc"))
    assert 0.02 < exact.inclusion["x0:x1"] < 0.98
    assert ((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error + 1e-3).all()


@pytest.mark.parametrize(
    ("family", "n", "p"), [("gaussian", 600, 300), ("gaussian", 200, 1500), ("binomial", 200, 250)]
)
def test_a_total_and_its_parts_are_found(family, n, p):
    rng = np.random.default_rng(1)
    X, rest = rng.normal(size=(n, p)), rng.normal(size=n)
    X[:, 3] = X[:, :3].sum(axis=1) + 0.3 * rest
    fit = ri.bma(X, respond(2 * rest, family, rng), family=family, rng=0, tolerance=0.02)
    assert fit.inclusion[:4].min() > 0.99


def test_two_modes_that_exclude_each_other_share_the_probability():
    rng = np.random.default_rng(0)
    X, rest = rng.normal(size=(200, 22)), rng.normal(size=200)
    X[:, 2], X[:, 5] = X[:, 0] + X[:, 1] + 0.05 * rest, X[:, 3] - X[:, 4] + 0.04 * rest
    y = rest + rng.normal(size=200)
    exact, fit = (ri.bma(X, y, method=m, rng=0) for m in ("enumerate", "mcmc"))
    assert 0.1 < exact.inclusion["x2"] < 0.9
    assert ((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error + 1e-4).all()


def test_running_on_subsets_of_the_terms_keeps_the_posterior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 700))
    X[:, 1:40] += 2 * X[:, [0]]
    y = 0.9 * X[:, 0] + 0.55 * X[:, 100] + rng.normal(size=60)
    exact, fit = (ri.bma(X, y, max_size=2, method=m, rng=0) for m in ("enumerate", "mcmc"))
    assert ((fit.inclusion - exact.inclusion).abs() <= 4.5 * fit.inclusion_error + 1e-4).all()


@pytest.mark.parametrize("method", ["enumerate", "mcmc"])
def test_factors_that_share_a_level_can_both_enter(method):
    rng = np.random.default_rng(0)
    garage = rng.random(300) < 0.8
    data = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    for name in "kind", "finish":
        data[name] = np.where(garage, rng.choice(list("uvw"), 300), "no garage")
    data["y"] = rng.normal(1.0 * (data.kind == "u") + (data.finish == "v") + 0.15 * data.a)
    fit = ri.bma("y ~ .", data, method=method, rng=0)
    assert fit.inclusion[["kind", "finish"]].min() > 0.999 and "share a level" in fit.summary()
    copied = ri.bma("y ~ .", data.assign(again=2 * data.a), method=method, rng=0)
    assert copied.any_of(["a", "again"]) == pytest.approx(fit.inclusion["a"], abs=0.01)


@pytest.mark.parametrize("model_prior", [ri.model_priors.Dilution(), ri.model_priors.Uniform()])
def test_regressing_out_the_certain_terms_keeps_the_posterior(model_prior, monkeypatch):
    resting, run = [], birth_death._BirthDeath.run

    def counted(self, state, target, moves, *rest):
        resting.append((1 - moves.chances[1, state.model]).sum())
        return run(self, state, target, moves, *rest)

    monkeypatch.setattr(birth_death._BirthDeath, "run", counted)
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 12)) + rng.normal(size=(400, 1))).add_prefix("x")
    data["y"] = rng.normal(data.x0 * data.x1 + 0.12 * data.iloc[:, 2:6].sum(axis=1))
    for name in "abcde":
        data[name] = pd.Categorical(codes := rng.integers(20, size=400))
        data["y"] += rng.normal(size=20)[codes]
    data["rival"] = data.x0 + 0.05 * rng.normal(size=400)
    options = {"model_prior": model_prior, "rng": 0, "tolerance": 0.005}
    exact, fit = (ri.bma("y ~ . + x0:x1", data, method=m, **options) for m in ("enumerate", "mcmc"))
    assert np.sum(resting) > 3 * len(resting)
    assert ((fit.inclusion - exact.inclusion).abs() <= 4 * fit.inclusion_error + 1e-4).all()
