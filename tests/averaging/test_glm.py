import itertools
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import refimpl as ri
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.families import get_family
from refimpl.inputs import read_design

UNIFORM = ri.model_priors.Uniform()
FAMILIES = ["logit", "probit", "cloglog", "poisson"]


def simulate(family="logit", n=90, p=4, trials=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2
    offset = rng.normal(size=n) / 3
    mean = get_family(family).mean(0.6 * X[:, 0] - 0.4 * X[:, 2] + offset)
    if family == "poisson":
        return X, rng.poisson(mean), {"offset": offset}
    weights = rng.integers(1, trials + 1, n)
    return X, rng.binomial(weights, mean) / weights, {"offset": offset, "weights": weights}


def scorer(X, y, family="logit", prior=None, backend="cython", **options):
    family = get_family(family)
    problem = read_design(X, y, family=family, **options).problem
    return GlmScorer.build(
        problem, problem.factored, family, prior or ri.priors.ZellnerSiow(), backend
    )


def every_model(p):
    return np.array(list(itertools.product([False, True], repeat=p)))[:, ::-1]


def test_pima_is_close_to_bas_whose_prior_depends_on_the_estimate():
    prior = ri.priors.GPrior()
    data = ri.datasets.load("pima")
    fit = ri.bma("type ~ .", data, family="binomial", prior=prior, model_prior=UNIFORM)
    expected = [0.42619766, 0.99999211, 0.07055075, 0.12620951, 0.61895783, 0.81287949, 0.67294908]
    assert_allclose(fit.inclusion, expected, atol=0.05)
    assert_allclose(fit.coef.loc["ped"], [1.452163464, 0.908684392], rtol=0.06)


def brute_force(X, y, family, forced=0, prior=None):
    """The manual's prior times the likelihood, on a grid: its log integral, points, masses."""
    (n, p), family = X.shape, get_family(family)
    unit, A = family.unit_information**-0.5, np.c_[np.ones(n), X - X.mean(axis=0)]
    A[:, 1 + forced :] -= (
        A[:, : 1 + forced] @ np.linalg.lstsq(A[:, : 1 + forced], A)[0][:, 1 + forced :]
    )
    centre = family.linear_predictor((y.sum() + 0.5) / (n + 1))
    g, log_mass = (prior or ri.priors.ZellnerSiow()).nodes(n, p - forced or 1, wald=100 * n)
    g = np.minimum(g, 16 * n) if len(g) > 1 else g
    gram = A[:, 1 + forced :].T @ A[:, 1 + forced :] / unit**2
    distinct, count = np.unique(np.c_[A, y], axis=0, return_counts=True)

    def log_posterior(beta):
        logs = family.log_density(distinct[:, -1], beta @ distinct[:, :-1].T, 1) @ count
        logs += stats.norm.logpdf(beta[:, 0], centre, 10 * unit)
        if forced:
            logs += stats.norm.logpdf(beta[:, 1], 0, 1.25 * unit / np.unique(X[:, 0]).std())
        slopes = beta[:, 1 + forced :]
        square = np.sum(slopes @ gram * slopes, axis=1)[:, None]
        each = log_mass - len(gram) / 2 * np.log(2 * np.pi * g) - square / (2 * g)
        return logs + special.logsumexp(each, axis=1) + np.linalg.slogdet(gram)[1] / 2

    mean, root = np.r_[centre, np.zeros(p)], np.diag(unit / np.r_[1, X.std(axis=0)])
    axis = np.linspace(-6.5, 6.5, [201, 61, 25][p])
    z = np.stack(np.meshgrid(*[axis] * (p + 1)), axis=-1).reshape(-1, p + 1)
    for _ in range(4):  # each grid follows the moments that the one before found
        beta, cell = mean + z @ root.T, (axis[1] - axis[0]) * root
        with np.errstate(over="ignore"):
            logs = log_posterior(beta)
        mass = special.softmax(logs)
        mean = mass @ beta
        root = np.linalg.cholesky((beta - mean).T * mass @ (beta - mean) + cell @ cell.T / 4)
    raw = np.linalg.lstsq(np.c_[np.ones(n), X], A)[0] @ beta.T
    return special.logsumexp(logs) + np.linalg.slogdet(cell)[1], raw.T, mass


def awkward(kind):
    """Two predictors, a response, its family and whether the first is forced."""
    rng = np.random.default_rng(1)
    n = {"small": 12, "separated": 24, "counts": 15, "regular": 150}.get(kind, 80)
    X = rng.normal(size=(n, 2)).round(1 if n < 50 else 0)
    y = rng.logistic(size=n) < 1.5 * X[:, 0]
    if kind == "separated":
        y = X[:, 0] + X[:, 1] / 2 > 0.2
    if kind == "one event":
        y = np.arange(n) == X[:, 0].argmax()
    if "counts" in kind:
        y = rng.poisson(np.exp(X[:, 0] / 2))
    if "empty" in kind:
        X[:, 0], y[:6] = np.arange(n) < 6, 0
    return X, 1.0 * y, "poisson" if "counts" in kind else "logit", int("forced" in kind)


KINDS = ["regular", "small", "separated", "one event", "empty", "forced empty", "empty counts"]


@pytest.mark.parametrize("kind", KINDS)
def test_bayes_factors_and_moments_against_brute_force(kind):
    X, y, family, forced = awkward(kind)
    fit = ri.bma(X, y, family=family, include=["x0"][:forced])
    null = brute_force(X[:, :forced], y, family, forced)[0]
    total, beta, mass = brute_force(X, y, family, forced)
    assert_allclose(fit.log_marginal(["x0", "x1"]), total - null, atol=0.15)
    found = fit.fitted.scorer.score(np.ones((1, 2 - forced), dtype=bool))
    sd = np.sqrt(mass @ (beta - mass @ beta) ** 2)
    assert np.all(np.abs(found.mean[0] - mass @ beta) < 0.25 * sd)
    assert_allclose(np.sqrt(found.variance[0]), sd, rtol=0.15)


@pytest.mark.parametrize("name", ["GPrior", "HyperG", "HyperGN", "Robust", "Intrinsic", "PEP"])
@pytest.mark.parametrize(("kind", "family"), [("separated", "probit"), ("regular", "cloglog")])
def test_every_law_of_g_against_brute_force(name, kind, family):
    (X, y, *_), prior = awkward(kind), getattr(ri.priors, name)()
    fit, null = ri.bma(X, y, family=family, prior=prior), brute_force(X[:, :0], y, family)[0]
    for j in range(2):
        total = brute_force(X[:, [j]], y, family, prior=prior)[0]
        assert_allclose(fit.log_marginal([f"x{j}"]), total - null, atol=0.15)


@pytest.mark.parametrize("kind", KINDS)
def test_coefficients_predictions_and_draws_describe_one_posterior(kind):
    X, y, family, forced = awkward(kind)
    fit = ri.bma(X, y, family=family, include=["x0"][:forced])
    draws = fit.draws(20_000, rng=0)
    assert (abs(draws.mean() - fit.coef["mean"]) < 0.08 * fit.coef["sd"]).all()
    assert_allclose(draws.std(), fit.coef["sd"], rtol=0.1)
    means = get_family(family).mean(draws.to_numpy() @ np.c_[np.ones(8), X[:8]].T)
    assert np.all(abs(fit.predict(X[:8])["mean"] - means.mean(axis=0)) < 0.06 * means.std(axis=0))


def test_probabilities_move_smoothly_through_separation():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(30, 3))
    y, row, found = X[:, 0] > 0, np.abs(X[:, 0]).argmin(), []
    for X[row, 0] in np.linspace(-2, 2, 41):
        found.append(ri.bma(X, y, family="binomial").inclusion)
    assert np.ptp(found, axis=0).max() > 0.02 and np.abs(np.diff(found, 2, axis=0)).max() < 0.03


@pytest.mark.parametrize("trouble", ["one event", "small forced level"])
def test_noise_is_not_certain_where_few_rows_decide(trouble):
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y = np.c_[np.arange(100) < 6, rng.normal(size=(100, 3))], rng.random(100) < 0.4
        if trouble == "one event":
            fit = ri.bma(X[:, 1:], np.arange(100) == 0, family="binomial")
        else:
            fit = ri.bma(X, y, family="binomial", include="x0")
        found.append(fit.inclusion[-3:])
    assert np.mean(np.array(found) > 0.9) < 0.04


@pytest.mark.parametrize("prior", [ri.priors.ZellnerSiow(), ri.priors.PEP(), ri.priors.BIC()])
def test_a_poisson_model_needs_no_residual(prior):
    table = pd.DataFrame({"a": list("uuvv"), "b": list("pqpq"), "count": [120, 30, 35, 110]})
    fit = ri.bma("count ~ a * b", table, family="poisson", prior=prior)
    assert fit.inclusion["a:b"] > 0.999
    assert_allclose(fit.predict()["mean"], table["count"], rtol=0.1)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("prior", [ri.priors.BIC(), ri.priors.AIC()])
def test_a_criterion_stops_short_of_a_saturated_fit(prior, family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(512, 11))
    y = X[:, 0] + rng.normal(size=512)
    y = y if family == "gaussian" else y > 0
    fit = ri.bma(X[:12], y[:12], family=family, prior=prior, model_prior=UNIFORM)
    assert max(map(len, fit.top_models(2000)["terms"])) == int(12 / np.log(12))
    assert "at most 4 independent columns, since" in fit.summary()
    if family == "gaussian":
        new = fit.predict(X[12:], interval=0.95)
        assert np.mean((new["lower"] < y[12:]) & (y[12:] < new["upper"])) > 0.8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("trouble", ["none", "copy", "separated", "rare level"])
def test_the_twins_agree(family, trouble):
    X, y, options = simulate(family, n=45, trials=1 if trouble == "separated" else 3)
    if trouble == "copy":
        X[:, 3] = X[:, 0] - X[:, 1]
    elif trouble == "separated":
        y = y * (X[:, 1] > 0) if family == "poisson" else 1 * (X[:, 1] > 0)
    elif trouble == "rare level":
        X[:, 3] = np.isin(np.arange(45), np.flatnonzero(y == 0)[:2])
    fast, slow = (
        scorer(X, y, family, backend=backend, **options).score(every_model(4))
        for backend in ("cython", "reference")
    )
    assert_allclose(fast.log_marginal, slow.log_marginal, atol=1e-6)
    assert_allclose(fast.mean, slow.mean, atol=1e-6, rtol=1e-5)
    assert_allclose(fast.variance, slow.variance, rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["GPrior", "HyperG", "HyperGN", "Robust", "Intrinsic", "PEP", "BIC", "AIC"]
)
def test_grouping_trials_and_the_order_of_models_change_nothing(name):
    X, y, options = simulate(trials=4)
    prior, trials, models = getattr(ri.priors, name)(), options["weights"], every_model(4)
    grouped = pickle.loads(pickle.dumps(scorer(X, y, prior=prior, **options))).score(models)
    single = np.concatenate([np.arange(m) < round(m * p) for m, p in zip(trials, y, strict=True)])
    long = scorer(X.repeat(trials, 0), single, prior=prior, offset=options["offset"].repeat(trials))
    alone = [long.score(model[None]) for model in models]
    assert_allclose(grouped.log_marginal, [s.log_marginal[0] for s in alone], atol=1e-6)
    assert_allclose(grouped.variance, [s.variance[0] for s in alone], rtol=1e-6)
    assert grouped.log_marginal[0] == pytest.approx(0, abs=1e-7)


def test_near_copies_far_origins_and_odd_units_against_mpmath():
    X, y, _ = simulate(n=40, p=3)
    X = np.c_[1e12 * X[:, 0], 1e-12 * (X[:, 0] + 1e-7 * X[:, 1]), X[:, 2] + 1e9]
    found = scorer(X, y, prior=ri.priors.AIC()).score(np.ones((1, 3), dtype=bool))
    with mpmath.workdps(120):
        A, beta = mpmath.matrix(np.c_[np.ones(40), X].tolist()), mpmath.zeros(4, 1)
        for _ in range(8):
            mean = [1 / (1 + mpmath.exp(-eta)) for eta in A * beta]
            inverse = (A.T * (mpmath.diag([m * (1 - m) for m in mean]) * A)) ** -1
            beta += inverse * (A.T * (mpmath.matrix(y.tolist()) - mpmath.matrix(mean)))
        fit = sum(mpmath.log(m if one else 1 - m) for m, one in zip(mean, y, strict=True))
    null = 40 * special.xlogy([y.mean(), 1 - y.mean()], [y.mean(), 1 - y.mean()]).sum()
    assert_allclose(found.log_marginal, float(fit) - null - 3, atol=1e-6)
    assert_allclose(found.mean[0], [float(b) for b in beta], rtol=1e-6)
    assert_allclose(found.variance[0], [float(inverse[j, j]) for j in range(4)], rtol=1e-6)


@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_rows_whose_information_spans_ten_orders(family):
    rng = np.random.default_rng(0)
    X, size = rng.normal(size=(60, 3)), np.round(10 ** rng.uniform(0, 10, 60))
    if family == "poisson":
        y, options = rng.poisson(size * np.exp(X[:, 0] / 2)), {"offset": np.log(size)}
    else:
        y = rng.binomial(size.astype(int), special.expit(X[:, 0] / 2)) / size
        options = {"weights": size}
    fit = ri.bma(X, y, family=family, **options)
    assert fit.inclusion["x0"] > 0.999 and fit.inclusion[1:].max() < 0.05
    assert abs(fit.coef.loc["x0", "mean"] - 0.5) < 4 * fit.coef.loc["x0", "sd"] < 1e-3


def test_a_model_counts_with_its_rank():
    X, y, options = simulate()
    X[:, 3] = 3 * X[:, 0] + 1
    found = scorer(X, y, **options).score(np.array([[1, 0, 1, 0], [1, 0, 1, 1]], dtype=bool))
    assert_allclose(found.log_marginal[0], found.log_marginal[1], atol=1e-6)
    assert_allclose(found.mean[0], found.mean[1], atol=1e-7)


@pytest.mark.parametrize("name", ["ZellnerSiow", "GPrior", "HyperG", "BIC"])
def test_separation_finds_the_separating_predictors(name):
    X = np.random.default_rng(0).normal(size=(200, 5))
    y = X[:, 0] + 0.25 * X[:, 1] > 0
    fit = ri.bma(X, y, family="binomial", prior=getattr(ri.priors, name)())
    assert fit.inclusion[:2].min() > 0.99 and fit.inclusion[2:].max() < 0.4
    assert np.isfinite(fit.coef).all(axis=None) and fit.coef["sd"].max() < 50
    assert ((fit.predict()["mean"] > 0.5) == y).mean() > 0.98
    assert "by 'x0', 'x1';" in fit.fitted.posterior.account


def test_noise_that_helps_to_separate_is_not_rewarded():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 24))
    found = scorer(X, rng.logistic(size=60) < 3 * X[:, 0])
    true, full = found.log_marginal(np.array([np.arange(24) == 0, np.ones(24, dtype=bool)]))
    assert full < true - 3


def test_a_level_of_zero_counts_has_the_limit_of_the_likelihood():
    y = np.r_[np.zeros(6), np.random.default_rng(0).poisson(3, 24)]
    data = pd.DataFrame({"y": y, "g": np.repeat(list("abbbb"), 6)})
    fit = ri.bma("y ~ g", data, family="poisson", prior=ri.priors.BIC())
    assert_allclose(fit.log_marginal(["g"]), y.sum() * np.log(30 / 24) - np.log(30) / 2)
    assert 2 < fit.coef["mean"].iloc[1] < 12
    assert_allclose(fit.predict()["mean"][[0, 29]], [0, y[6:].mean()], atol=0.1)


def test_draws_have_the_reported_moments():
    X, y, _ = simulate(n=90)
    found = scorer(X, y, prior=ri.priors.HyperG())
    models = np.array([[1, 0, 1, 0], [0, 1, 0, 0]], dtype=bool)
    scores = found.score(models)
    draws = found.draw(models, np.array([20_000, 20_000]), np.random.default_rng(0))[0]
    for i, part in enumerate(np.split(draws, 2)):
        assert np.all(np.abs(part.mean(0) - scores.mean[i]) <= 0.03 * scores.variance[i] ** 0.5)
        assert_allclose(part.var(0), scores.variance[i], rtol=0.08)


@pytest.mark.parametrize("backend", ["cython", "reference"])
def test_draws_of_a_separated_model_follow_its_posterior(backend):
    x = np.linspace(-1, 1, 30)[:, None]
    _, beta, mass = brute_force(x, 1.0 * (x[:, 0] > 0), "logit")
    found = scorer(x, x[:, 0] > 0, backend=backend)
    slopes = found.draw(np.array([[True]]), np.array([4000]), np.random.default_rng(0))[0][:, 1]
    cuts = np.quantile(slopes, [0.02, 0.2, 0.5, 0.9])
    assert_allclose(
        mass @ (beta[:, 1:] < cuts), [0.02, 0.2, 0.5, 0.9], atol=0.05
    )  # the grid is coarse
    assert slopes.min() > 0  # the normal approximation has about 2% below


def test_copies_of_a_few_points_spread_over_a_separated_posterior():
    x, rng = np.linspace(-1, 1, 30)[:, None], np.random.default_rng(0)
    _, beta, mass = brute_force(x, 1.0 * (x[:, 0] > 0), "logit")
    found = scorer(x, x[:, 0] > 0)
    [(_, law)] = found._by_rank(np.array([[True]]))
    law, z = law.adapted(512), rng.normal(size=(2, 3))
    z = law.spread(z, law.log_ratios(z[None])[0], 4000, rng)
    slopes = found._on_raw_scale(law, law.at(z[None]))[1][0, 1, 0]
    levels = [0.02, 0.2, 0.5, 0.9]
    assert_allclose(mass @ (beta[:, 1:] < np.quantile(slopes, levels)), levels, atol=0.05)


def test_draws_of_many_skewed_parameters_do_not_collapse_onto_a_few_points():
    rng, level = np.random.default_rng(0), np.arange(750) % 150
    y = 2.5 * rng.normal(size=150)[level] + rng.logistic(size=750) > 0
    fit = ri.bma("y ~ C(level)", {"y": y, "level": level}, family="binomial")
    draws = fit.draws(500, rng=0)
    assert len(draws.drop_duplicates()) > 450
    assert_allclose(draws.std(), fit.coef["sd"], rtol=0.35)


def test_bic_reaches_the_maximum_with_an_outlying_row():
    X, y, _ = simulate()
    X[np.flatnonzero(y == 1)[0], 0] = 1e4
    found = scorer(X, y, prior=ri.priors.BIC()).score(np.array([[1, 0, 0, 0]], dtype=bool))
    A = np.c_[np.ones(90), X[:, 0]]
    root = optimize.root(lambda beta: (y - special.expit(A @ beta)) @ A, [0, 0.5], tol=1e-12).x
    assert_allclose(found.mean[0, :2], root, rtol=1e-6)


def test_errors_name_the_cause():
    X, y, options = simulate("poisson")
    with pytest.raises(ri.InputError, match=r"every row|never varies"):
        ri.bma(X, 0 * y, family="poisson", **options)
    with pytest.raises(ri.InputError, match="SpikeSlab is a prior for Gaussian"):
        ri.bma(X, y, family="poisson", prior=ri.priors.SpikeSlab(0.01, 10))


def test_zero_counts_beside_huge_ones():
    y = np.r_[np.zeros(6), np.random.default_rng(0).poisson(1e6, 24)]
    data = pd.DataFrame({"y": y, "g": np.repeat(list("abbbb"), 6)})
    fit = ri.bma("y ~ g", data, family="poisson")
    assert_allclose(fit.predict()["mean"][[0, 29]], [0, y[6:].mean()], atol=0.1, rtol=1e-6)
    assert "separated or nearly so, for example by 'g'" in fit.summary()


@pytest.mark.parametrize("seed", range(30))
def test_warm_starts_change_nothing_on_small_awkward_data(seed):
    rng = np.random.default_rng(seed)
    n, family = rng.integers(8, 30), FAMILIES[seed % 4]
    X, offset = rng.standard_t(2, size=(n, 5)), rng.normal(size=n) * (seed % 3)
    X[:, 4] = np.arange(n) < 2
    mean = get_family(family).mean(np.clip(3 * X[:, 0] + offset, -4, 4))
    y = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean)
    found, models = scorer(X, y, family, offset=offset), every_model(5)
    warm, cold = found.score(models), [found.score(model[None]) for model in models]
    assert_allclose(warm.log_marginal, [s.log_marginal[0] for s in cold], atol=1e-5)
    assert_allclose(warm.variance, [s.variance[0] for s in cold], rtol=1e-3)
