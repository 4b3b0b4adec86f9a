"""Effects, jointness, the summary and the plots of an average."""

import subprocess
import sys
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import refimpl as ri
from refimpl.results.summary import Summary

HALD = ri.datasets.load("hald")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def exact_laws(g):
    """By least squares: each model's probability, and the t law of each of its slopes."""
    X, y = (HALD - HALD.mean()).drop(columns="y").to_numpy(), (HALD.y - HALD.y.mean()).to_numpy()
    models, n, kept = np.array([*product([False, True], repeat=4)]), len(y), g / (1 + g)
    logs, centres, scales = np.zeros(16), np.zeros((16, 4)), np.ones((16, 4))
    for k, model in enumerate(models):
        inverse = np.linalg.inv(X[:, model].T @ X[:, model])
        centres[k, model] = kept * inverse @ X[:, model].T @ y
        left = y @ y - y @ X @ centres[k]
        scales[k, model] = np.sqrt(kept * left / (n - 1) * np.diag(inverse))
        logs[k] = -model.sum() / 2 * np.log1p(g) - (n - 1) / 2 * np.log(left)
    return models, np.exp(logs) / np.exp(logs).sum(), stats.t(n - 1, centres, scales)


@pytest.fixture(scope="module")
def fit():
    return ri.bma("y ~ .", HALD, prior=ri.priors.GPrior(13), model_prior=ri.model_priors.Uniform())


@pytest.mark.parametrize("interval", [0.5, 0.95])
def test_effects_are_those_of_the_exact_mixture(fit, interval):
    models, weights, law = exact_laws(13)

    def cdf(x):
        return weights @ np.where(models, law.cdf(x), x >= 0)

    effects = fit.effects(interval).drop(index="Intercept")
    for end, level in (("lower", 0.5 - interval / 2), ("upper", 0.5 + interval / 2)):
        exact = [optimize.brentq(lambda x: cdf(x)[j] - level, -9, 9) for j in range(4)]  # noqa: B023
        assert np.all(np.abs(effects[end] - exact) < 0.1 * effects["sd"])
    assert_allclose(effects["p_positive"], 1 - cdf(0), atol=0.006)
    given_in = weights @ (models * law.mean()) / (weights @ models)
    assert_allclose(effects["mean_if_in"], given_in, rtol=1e-8)
    assert_allclose(effects[["mean", "sd"]], fit.coef[1:])


def test_jointness_is_that_of_the_exact_table(fit):
    models, weights, _ = exact_laws(13)
    a, b = models[:, 1], models[:, 3]
    both, first, second, neither = (weights @ cell for cell in (a & b, a & ~b, ~a & b, ~a & ~b))
    covariance = np.cov(a, b, aweights=weights)
    expected = {
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "probability": both,
        "doppelhofer-weeks": np.log(both * neither / first / second),
        "ley-steel": both / (first + second),
    }
    for measure, value in expected.items():
        assert_allclose(fit.jointness(measure=measure).loc["x2", "x4"], value, rtol=1e-8)
    assert fit.jointness(["x4", "x2"]).index.tolist() == ["x4", "x2"]


def test_a_rare_term_keeps_its_mean_given_inclusion_under_mcmc():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2000, 12))
    y = X[:, 0] + 0.04 * X[:, 1] + rng.normal(size=2000)
    exact, sampled = (ri.bma(X, y, method=m, rng=0).effects() for m in ("enumerate", "mcmc"))
    assert exact["inclusion"].min() < 0.01
    assert_allclose(sampled["mean_if_in"], exact["mean_if_in"], atol=0.002)


def simulated(family):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=300), "z": rng.normal(size=300), "zero": 0.0})
    data["g"], eta = rng.choice(list("abc"), 300), 0.8 * data.x
    data["y"] = {
        "binomial": eta + rng.logistic(size=300) > 0,
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta)),
        "ordinal": np.digitize(eta + rng.logistic(size=300), [-1, 1]),
        "categorical": np.argmax(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(300, 3)), axis=1),
        "cox": rng.exponential(np.exp(-eta)),
    }[family]
    return ("Surv(y) ~ ." if family == "cox" else "y ~ ."), data


@pytest.mark.parametrize(
    ("family", "ratio"),
    [
        ("binomial", "odds_ratio"),
        ("poisson", "rate_ratio"),
        ("gamma", "mean_ratio"),
        ("ordinal", "odds_ratio"),
        ("categorical", "odds_ratio"),
        ("cox", "hazard_ratio"),
    ],
)
def test_every_family_has_its_report(family, ratio):
    fit = ri.bma(*simulated(family), family=family)
    name = "x[1]" if family == "categorical" else "x"
    ratios = fit.effects(0.99, ratios=True)
    assert ratios.loc[name, "lower"] < np.exp(0.8) < ratios.loc[name, "upper"]
    assert_allclose(ratios.loc[name, ratio], np.exp(fit.coef.loc[name, "mean"]))
    assert not ratios.index.str.startswith("Intercept").any()
    assert fit.effects().index.equals(fit.coef.index)
    assert "g (2 columns)" in fit.summary()
    for kind in ("inclusion", "positions", "models", "coefficients", "density"):
        assert fit.plot(kind, term=name).has_data()


def test_ratios_need_a_log_scale(fit):
    with pytest.raises(ri.InputError, match="not the logs of ratios"):
        fit.effects(ratios=True)
    assert "median_ratio" in ri.bma("log(y) ~ .", HALD).effects(ratios=True)


def test_a_factor_takes_one_line_and_long_models_show_how_they_differ():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(600, 9))).add_prefix("a_rather_long_name_")
    data["town"] = [f"t{k}" for k in rng.integers(40, size=600)]
    data["y"] = data.iloc[:, :7].sum(axis=1) + data.town.str[1:].astype(int) + rng.normal(size=600)
    sets, terms, models = ri.bma("y ~ .", data).summary().tables.values()
    assert len(sets) == 1
    assert sets.index[0].startswith("each alone: ")
    assert len(terms) == 11
    assert terms.loc["town (39 columns)", "inclusion"] > 0.99
    labels = {label[3:] for label in models.index}
    assert {"+ a_rather_long_name_7", "+ a_rather_long_name_8"} < labels


def test_the_plots_do_not_depend_on_units():
    def means(data):
        return ri.bma("y ~ .", data).plot("coefficients").lines[-1].get_xdata()

    assert_allclose(means(HALD.assign(x2=HALD.x2 * 1000)), means(HALD), rtol=1e-6)


def test_the_plot_of_models_shows_each_model_s_own_signs(fit):
    ax = fit.plot("models")
    rows = [label.get_text() for label in ax.get_yticklabels()]
    for line, sign in zip(ax.lines, (1, -1), strict=True):
        for k, row in line.get_xydata().astype(int):
            terms = list(fit.top_models(15)["terms"][k])
            slopes = np.linalg.lstsq(HALD[terms].assign(one=1), HALD.y, rcond=None)[0]
            assert np.sign(slopes[terms.index(rows[row])]) == sign


def test_a_density_has_its_mass_at_zero(fit):
    curve, spike = fit.plot("density", term="x3").lines
    assert_allclose(spike.get_ydata(), [0, 1 - fit.inclusion["x3"]])
    assert_allclose(curve.get_ydata().max(), fit.inclusion["x3"])
    with pytest.raises(ri.InputError, match="term='x4'"):
        fit.plot("density")


def test_credible_sets_lead_the_plot_of_inclusion():
    values = pd.Series(0.001, range(10_000)).add_prefix("$m^")
    values.iloc[[70, 71, 9000]] = 0.5, 0.48, 0.9
    sets = pd.DataFrame({"terms": [("$m^70", "$m^71")], "probability": [0.98]})
    ax = ri.plots.inclusion_along(values, sets)
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[-1].get_xydata(), [[70, 0.5], [71, 0.48]])
    labels = ri.plots.inclusion(values, sets=sets).get_yticklabels()
    assert [label.get_text() for label in labels[:3]] == ["$m^70", "$m^71", "$m^9000"]


def test_priors_are_compared_one_at_a_time(fit):
    table = ri.compare_priors("y ~ .", HALD, prior=ri.priors.GPrior(13))
    assert table.shape == (4, 8)
    assert_allclose(table["Uniform()"], fit.inclusion)
    assert_allclose(table["BIC()"], ri.bma("y ~ .", HALD, prior=ri.priors.BIC()).inclusion)


@pytest.mark.parametrize("name", [None, "size"])
def test_a_summary_lays_a_table_out_as_pandas_does(name):
    index = pd.Index(["a long label", "b"], name=name)
    table = pd.DataFrame({"term": ["x", "y:z"], "inclusion": [0.5, np.nan], "m": [-1e9, 2]}, index)
    cells = {"term": ["x", "y:z"], "inclusion": ["0.5000", ""], "m": ["-1.000e+09", "2.000"]}
    expected = pd.DataFrame(cells, index).to_string()
    assert Summary(["first"], {"Title": table}) == f"first\n\nTitle\n{expected}"


def test_a_gaussian_summary_does_not_wait_for_scipy():
    code = (
        "import sys, refimpl as ri; ri.bma('y ~ .', ri.datasets.load('hald')).summary();"
        "sys.exit('scipy.special' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
