"""ri.project and ri.select for counts, amounts, outliers, categories, survival and a user's own."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, softmax

import refimpl as ri

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k is above")


class LogisticErrors(ri.families.Family):
    name, auxiliary = "logistic errors", ("scale",)

    def log_density(self, y, eta, weights, scale):
        z = np.abs(y - eta) / scale
        return weights * (-z - 2 * np.log1p(np.exp(-z)) - np.log(scale))

    def cdf(self, y, eta, weights, scale):
        return expit((y - eta) / scale)


FAMILIES = ["negative-binomial", "gamma", "student-t", "ordinal", "categorical", "cox", "own"]


def table(family, n=150):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    eta = (0.8 * data.a - 0.5 * data.b).to_numpy()
    if family == "cox":
        time, limit = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
        return "Surv(t, e) ~ a + b + c", data.assign(t=np.minimum(time, limit), e=time < limit)
    responses = {
        "negative-binomial": rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
        "student-t": eta + rng.standard_t(4, n) / 2,
        "ordinal": np.digitize(2 * eta + rng.logistic(size=n), [-1, 1]),
        "categorical": (np.outer(eta, [0, 2, -2]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        "own": eta + rng.logistic(size=n) / 2,
    }
    return "y ~ a + b + c", data.assign(y=responses[family])


@cache
def fit(family):
    return ri.bma(*table(family), family=LogisticErrors() if family == "own" else family, rng=0)


def reference(family, draws):
    return ri.Reference.from_fit(fit(family), draws)


LAWS = {
    "negative-binomial": lambda eta, r: stats.nbinom(r, r / (r + np.exp(eta))),
    "gamma": lambda eta, shape: stats.gamma(shape, scale=np.exp(eta) / shape),
    "student-t": lambda eta, sigma, nu: stats.t(nu, eta, sigma),
    "own": lambda eta, scale: stats.logistic(eta, scale),
}


@pytest.mark.parametrize("family", LAWS)
def test_a_shape_is_projected_as_an_optimiser_would(family):
    _, data = table(family)
    data = data[:25]
    ref, law = reference(family, 1), LAWS[family]
    before = ri.project(ref, ["a", "b", "c"]).draws.iloc[0].to_numpy()
    truth = law(before[0] + data[["a", "b", "c"]].to_numpy() @ before[1:4], *before[4:])
    if family == "negative-binomial":
        y = np.arange(400)[:, None]
        mass = truth.pmf(y)
    else:
        scores = np.linspace(-6.5, 6.5, 131)[:, None]
        y, mass = truth.ppf(stats.norm.cdf(scores)), 0.1 * stats.norm.pdf(scores)

    def log_density(law):
        return law.logpmf(y) if family == "negative-binomial" else law.logpdf(y)

    def kl(x):
        other = law(x[0] + x[1] * data.a.to_numpy(), *np.exp(x[2:]))
        return np.sum(mass * (log_density(truth) - log_density(other))) / len(data)

    best = minimize(kl, np.r_[before[:2], np.log(before[4:])], options={"gtol": 1e-8})
    sub = ri.project(ref, "a", on=data)
    assert_allclose(sub.draws.iloc[0], np.r_[best.x[:2], np.exp(best.x[2:])], rtol=0.01, atol=1e-3)
    assert_allclose(sub.kl, best.fun, rtol=2e-3)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
def test_category_probabilities_are_projected_as_an_optimiser_would(family):
    ref, a = reference(family, 1), table(family)[1].a.to_numpy()[:, None]
    truth = ref.family.mean(ref.posterior.eta(ref.design.problem)[:, 0], *ref.posterior.aux[0])

    def probabilities(x):
        if family == "ordinal":
            return np.diff(expit(x[1:3] - x[0] * a), prepend=0, append=1)
        return softmax(np.pad(x[:2] + x[2:] * a, ((0, 0), (1, 0))), axis=1)

    start = [0, -1, 1] if family == "ordinal" else np.zeros(4)
    best = minimize(
        lambda x: stats.entropy(truth, probabilities(x), axis=1).mean(), start, tol=1e-9
    )
    sub = ri.project(ref, "a")
    assert_allclose(sub.draws.iloc[0], best.x, atol=1e-5)
    assert_allclose(sub.kl, best.fun)


@pytest.mark.parametrize("family", FAMILIES)
def test_all_terms_give_back_the_draws(family):
    ref = reference(family, 5)
    full = ri.project(ref, ["a", "b", "c"])
    assert_allclose(
        full.draws, ref.design.table(ref.posterior.values, ref.posterior.aux), 1e-3, 1e-4
    )
    assert full.kl < 1e-8 and ri.project(ref, []).kl > ri.project(ref, "a", clusters=2).kl > 0
    assert len(full.plot(ax=Figure().subplots()).get_yticklabels()) == full.draws.shape[1]


@pytest.mark.parametrize("family", [*FAMILIES[:-1], pytest.param("own", marks=pytest.mark.slow)])
def test_a_linearized_path_is_the_exact_one_and_finds_the_truth(family):
    ref = reference(family, 30 if family == "own" else 100)
    ref.refit = None
    exact, quick = (ri.select(ref, linearize=choice) for choice in (False, True))
    assert exact.ranking == quick.ranking == ["a", "b", "c"] and quick.suggest_size() >= 2
    assert "linearized" in quick.summary() and "linearized" not in exact.summary()
    assert (abs(quick.table.elpd - exact.table.elpd) < 0.2 + exact.table.diff_se / 10).all()
    assert_allclose(quick.table.kl, exact.table.kl, rtol=0.1, atol=1e-6)
    for path in exact, quick:
        assert_allclose(path.pointwise[3], path.pointwise["reference"], atol=1e-3)
    measure = ref.family.measures[-1]
    assert measure in quick.plot(Figure().subplots(), measure).get_ylabel()


@pytest.mark.parametrize("family", FAMILIES[:-1])
@pytest.mark.parametrize("options", [{"cv": 3}, {"search_clusters": 2, "eval_clusters": 2}])
def test_folds_and_clusters(family, options):
    path = ri.select(reference(family, 60), **options)
    assert (
        path.ranking[:2] == ["a", "b"] and path.table["diff"][0] < -15 < -4 < path.table["diff"][2]
    )


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
@pytest.mark.parametrize("cv", ["loo", 3])
def test_a_category_that_a_fold_leaves_out(family, cv):
    formula, data = table(family, 60)
    data.loc[7, "y"] = 3
    path = ri.select(ri.Reference.from_fit(ri.bma(formula, data, family=family), 200), cv=cv)
    assert cv == 3 or 7 in path.refitted
    assert path.pointwise.loc[7].between(-20, -2).all() and path.ranking[0] == "a"
    assert path.table.accuracy[2] > 0.5


def test_a_table_of_counts_is_validated_as_its_rows_would_be():
    formula, data = table("ordinal")
    data = data.assign(a=data.a.round().clip(-1, 1), b=1 * (data.b > 0), c=1 * (data.c > 0))
    draws = ri.bma(formula, data, family="ordinal").draws(400, rng=0)
    counts = data.value_counts().rename("count").reset_index()
    long = ri.select(ri.Reference.from_draws(formula, data, draws, "ordinal"), linearize=False)
    short = ri.select(ri.Reference.from_draws(formula, counts, draws, "ordinal", "count"))
    pd.testing.assert_frame_equal(short.table.iloc[:, :-1], long.table.iloc[:, :-1], atol=1e-4)


def test_a_far_origin_changes_no_linearized_cox_score():
    formula, data = table("cox")
    ref = ri.Reference.from_fit(ri.bma(formula, data.assign(a=data.a + 1e6), family="cox"), 100)
    ref.refit = None
    assert abs(ri.select(ref, linearize=True).table["diff"][3]) < 1e-3


def test_a_cox_model_is_scored_by_the_density_of_its_held_out_times():
    formula, data = table("cox")
    ref = ri.Reference.from_fit(ri.bma(formula, data[:100], family="cox"), 50)
    path, held = ri.select(ref, test=data[100:]), data[100:]
    sub = path.project(2)
    for row in held[:6].itertuples():
        now, soon = sub.predict(held.loc[[row.Index]], times=[row.t, row.t + 1e-7]).iloc[0]
        expected = (now - soon) / 1e-7 if row.e else now
        assert_allclose(path.pointwise[2][row.Index], np.log(expected), atol=1e-3)
    assert path.table.concordance[0] == 0.5 < 0.65 < path.table.concordance[2]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_projection_does_not_depend_on_the_subset_before_it(family):
    projector = reference(family, 20).projector("cython")
    subsets = [(), (2,), (0, 2), (1,), (0, 1, 2)]
    for subset, found in zip(subsets, projector.project_each(subsets), strict=True):
        alone = projector.project_draws(subset, precise=True)
        assert_allclose(found.coefficients, alone.coefficients, atol=1e-5)
        assert_allclose(found.kl, alone.kl, atol=1e-8)
