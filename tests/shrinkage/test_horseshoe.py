import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import refimpl as ri
from refimpl._backend import twin
from refimpl._kernels import horseshoe_logistic_python as logistic
from refimpl._kernels.horseshoe_model_python import ChainState, HorseshoeModel, variances
from refimpl._kernels.horseshoe_python import advance, polya_gamma
from refimpl.shrinkage import design
from refimpl.shrinkage.sampling import chains
from refimpl.shrinkage.sampling.diagnostics import diagnose


def standardized(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return (X - X.mean(0)) / X.std(0), rng


def prior_draws(p, global_scale, sigma, rng):
    count = len(sigma)
    tau = global_scale * np.abs(rng.standard_cauchy(count))
    slab2 = 2.5**2 * 4 / rng.chisquare(4, count)
    scales = (tau * sigma)[:, None] * rng.standard_cauchy((count, p))
    return rng.normal(size=(count, p)) / np.sqrt(1 / scales**2 + 1 / slab2[:, None]), tau, slab2


def assert_matches(fit, values, log_weights):
    """The chains put a half and a fifth of their draws below the oracle's quantiles."""
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    for k, name in enumerate(fit.table.index):
        order = np.argsort(values[:, k])
        cuts = values[order, k][np.searchsorted(np.cumsum(weights[order]), [0.2, 0.5])]
        error = 0.5 * np.sqrt(1 / fit.ess[name] + weights @ weights)
        assert error < 0.03
        assert_allclose((fit._pooled[:, k, None] < cuts).mean(0), [0.2, 0.5], atol=4 * error)


BACKENDS = [("cython", 40_000), pytest.param("reference", 4000, marks=pytest.mark.slow)]


@pytest.mark.parametrize(("backend", "draws"), BACKENDS)
@pytest.mark.parametrize(("n", "p"), [(8, 3), (5, 9)])
def test_gaussian_posterior_is_the_reweighted_prior(n, p, backend, draws):
    X, rng = standardized(n, p)  # with so few rows many columns are alike, and so swap
    y = X[:, 0] + rng.normal(size=n)
    y = (y - y.mean()) / y.std()
    fit = ri.horseshoe(X, y, global_scale=0.2, draws=draws, backend=backend, rng=0)
    sigma = rng.exponential(size=500_000)
    beta, tau, slab2 = prior_draws(p, 0.2, sigma, rng)
    alpha = rng.normal(size=len(tau)) / np.sqrt(n / sigma**2 + 0.01)
    log_weights = -((y - beta @ X.T) ** 2).sum(1) / (2 * sigma**2) - n * np.log(sigma)
    log_weights -= np.log(n / sigma**2 + 0.01) / 2
    assert_matches(fit, np.column_stack([alpha, beta, tau, slab2**0.5, sigma]), log_weights)


@pytest.mark.filterwarnings("ignore::refimpl.AccuracyWarning")
@pytest.mark.parametrize(
    ("backend", "draws"),
    [("cython", 4000), pytest.param("reference", 2000, marks=pytest.mark.slow)],
)
def test_the_moves_for_similar_columns_keep_the_posterior(backend, draws, monkeypatch):
    X, rng = standardized(10, 34)
    X = X[:, np.arange(34) % 3] + 0.2 * X
    y = X[:, 0] + 0.3 * rng.normal(size=10)
    fit = ri.horseshoe(X, y, draws=draws, max_sweeps=draws // 2, backend=backend, rng=0)
    monkeypatch.setattr(design, "_ALIKE", 2)
    plain = ri.horseshoe(X, y, draws=draws, rng=0)
    below = (fit._pooled < np.median(plain._pooled, axis=0)).mean(axis=0)
    assert np.all(np.abs(below - 0.5) < 2 * np.sqrt(1 / fit.ess + 1 / plain.ess))


@pytest.mark.parametrize(("n", "p", "family"), [(200, 210, "gaussian"), (300, 20, "binomial")])
def test_a_total_and_its_parts_are_found(n, p, family):
    rng = np.random.default_rng(1)
    X, rest = rng.normal(size=(n, p)), rng.normal(size=n)
    X[:, 3] = X[:, :3].sum(axis=1) + 0.1 * rest
    y = 2 * rest + rng.logistic(size=n)
    fit = ri.horseshoe(X, y if family == "gaussian" else y > 0, family=family, rng=0)
    assert_allclose(fit.coef["mean"][1:5], [-20, -20, -20, 20], rtol=0.25)


def test_a_mode_whose_noise_is_far_smaller_is_found():
    rng = np.random.default_rng(1)
    X, rest = rng.normal(size=(130, 30)), rng.normal(size=130)
    X[:, 6] = X[:, :6].sum(axis=1) + 0.05 * rest
    # Importance sampling of each mode gives this one log odds of 15.
    fit = ri.horseshoe(X, 2 * rest + rng.normal(size=130), rng=0)
    assert (fit.draws["x6"] > 10).all()


@pytest.mark.slow
def test_jumps_keep_the_posterior(monkeypatch):
    X, rng = standardized(6, 14)
    y = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=6)
    plain = ri.horseshoe(X, y, draws=8000, rng=0)
    monkeypatch.setattr(design, "find_joint_sets", lambda *_: [np.array([1, 2, 5])])
    monkeypatch.setattr(chains, "_SWEEPS_PER_JUMP", 1)
    fit = ri.horseshoe(X, y, draws=4000, rng=0)
    below = (fit._pooled < np.median(plain._pooled, axis=0)).mean(axis=0)
    assert np.all(np.abs(below - 0.5) < 1.8 * np.sqrt(1 / fit.ess + 1 / plain.ess))


def logistic_case(backend, draws, max_sweeps=None):
    X, rng = standardized(8, 3)
    offset, wins = np.tile([-0.5, 0.5], 4), np.clip(np.round(1.2 + X[:, 0]), 0, 3)
    options = {"weights": np.full(8, 3), "offset": offset, "global_scale": 0.2, "draws": draws}
    options["max_sweeps"] = max_sweeps
    fit = ri.horseshoe(X, wins / 3, family="binomial", backend=backend, rng=0, n_jobs=1, **options)
    beta, tau, slab2 = prior_draws(3, 0.2, np.ones(500_000), rng)
    alpha = rng.uniform(-4, 4, size=len(tau))
    eta = alpha[:, None] + beta @ X.T + offset
    log_weights = (wins * eta - 3 * np.logaddexp(0, eta)).sum(1) - alpha**2 / 200
    return fit, np.column_stack([alpha, beta, tau, slab2**0.5]), log_weights


@pytest.mark.parametrize(("backend", "draws"), BACKENDS)
def test_logistic_posterior_is_the_reweighted_prior(backend, draws):
    assert_matches(*logistic_case(backend, draws))


@pytest.mark.filterwarnings("ignore::refimpl.AccuracyWarning")
def test_a_poor_surrogate_still_gives_the_posterior(monkeypatch):
    def poor(plain, rng):
        centre = np.zeros(4)
        surrogate = chains._quadratic(plain.model, centre)
        return replace(plain, surrogate=surrogate, centre=centre, escapes=0.5)

    monkeypatch.setattr("refimpl.shrinkage.engine.choose_sampler", poor)
    assert_matches(*logistic_case("cython", 8000, max_sweeps=2800))


def test_an_exchange_visits_each_rival_as_often_as_its_likelihood_says():
    X, rng = standardized(6, 4)
    y = 1.0 * (X[:, 0] > 0)
    fit = ri.horseshoe(X * [1, -1, 1, 1], y, family="binomial", rng=0)
    model = fit._model._model(fit.design.problem)
    state = ChainState(2 * model.signs * np.eye(5)[1], np.ones(5), np.ones(3))
    visits = np.zeros(4)
    for _ in range(6000):
        logistic.exchange(model, state, rng)
        visits += state.beta[1:] != 0
    eta = 2 * model.signs[1:, None] * model.columns[1:]
    likelihood = np.exp((y * eta - np.logaddexp(0, eta)).sum(axis=1))
    assert_allclose(visits / 6000, likelihood / likelihood.sum(), atol=0.07)


def test_exchanges_of_rivals_keep_the_posterior():
    X, rng = standardized(6, 8)
    X, y = X * np.tile([1, -1], 4), X[:, 0] > np.median(X[:, 0])
    fit = ri.horseshoe(X, y, family="binomial", global_scale=0.2, draws=40_000, rng=0)
    beta, tau, slab2 = prior_draws(8, 0.2, np.ones(500_000), rng)
    alpha = rng.normal(0, 10, size=len(tau))
    eta = alpha[:, None] + beta @ X.T
    log_weights = (y * eta - np.logaddexp(0, eta)).sum(1)
    assert_matches(fit, np.column_stack([alpha, beta, tau, slab2**0.5]), log_weights)


def wide_logistic_case():
    """Enough columns for paths, and a global scale at which many slopes reach the slab."""
    X, rng = standardized(4, 18)
    y, offset = np.array([0, 1, 1, 0]), np.array([0.5, 0, -1, 0])
    beta, tau, slab2 = prior_draws(18, 0.2, np.ones(500_000), rng)
    alpha = rng.normal(0, 10, size=len(tau))
    eta = alpha[:, None] + beta @ X.T + offset
    log_weights = (y * eta - np.logaddexp(0, eta)).sum(1)
    options = {"family": "binomial", "offset": offset, "global_scale": 0.2, "n_jobs": 1}
    fit = ri.horseshoe(X, y, draws=40_000, rng=0, **options)
    return fit, np.column_stack([alpha, beta, tau, slab2**0.5]), log_weights


def test_a_wide_logistic_posterior_is_the_reweighted_prior():
    assert_matches(*wide_logistic_case())


@pytest.mark.parametrize("move", [logistic.follow_path, logistic.move_dense])
def test_a_move_for_wide_data_leaves_posterior_draws_as_they_were_in_law(move):
    fit = wide_logistic_case()[0]
    model, rng = fit._model._model(fit.design.problem), np.random.default_rng(1)
    state, changes = fit._posterior.states[0].clone(), []
    for _ in range(800):
        twin(advance, "cython")(model, state, 1, 10, rng)
        new = state.clone()
        for _ in range(2):
            move(model, new, rng)
        logs = [
            np.log(np.r_[s.hyper[:2], s.scales[1:].max(), s.beta @ s.beta]) for s in (state, new)
        ]
        changes.append(logs[1] - logs[0])
    changes = np.array(changes)
    assert changes[:, 0].std() > 0.5
    assert (np.abs(changes.mean(axis=0)) <= 3.5 * changes.std(axis=0) / np.sqrt(800)).all()


def changes_from_the_prior(n, p, global_scale, count, sweeps):
    """A prior draw is a posterior draw for the data that it makes, and sweeps must keep it so."""
    X, rng = standardized(n, p)
    columns, changes = np.vstack([np.ones(n), X.T]).copy(), []
    data = columns, np.zeros(n), np.ones(n), np.zeros(n), np.empty((0, 0)), 1, 0, 0.0
    partners, rivals = np.empty((p + 1, 0), dtype=np.intp), np.arange(1, p + 1)
    model = HorseshoeModel(*data, global_scale, 2.5, 4, partners, rivals, np.ones(p + 1))

    def summaries(state):
        eta, sizes = state.beta @ columns, np.sort(np.abs(state.beta[1:]))
        misfit = np.logaddexp(0, (1 - 2 * model.y) * eta).sum() + 1e-3
        positive = *state.hyper[:2], *sizes[[-1, -5, p // 2]], eta.std(), misfit
        logs = np.log([*positive, state.scales[1:].max() / state.hyper[0]])
        return np.r_[logs, state.beta[0] ** 2, (logs[0] - np.log(global_scale)) ** 2]

    for _ in range(count):
        tau, slab = global_scale * abs(rng.standard_cauchy()), 5 / np.sqrt(rng.chisquare(4))
        scales = np.r_[2, tau * np.abs(rng.standard_cauchy(p))]
        state = ChainState(np.empty(p + 1), scales, np.array([tau, slab, 1]))
        state.beta[:] = rng.normal(0, np.sqrt(variances(model, state)))
        model.y[:] = rng.logistic(size=n) < state.beta @ columns
        before = summaries(state)
        twin(advance, "cython")(model, state, 1, sweeps, rng)
        changes.append(summaries(state) - before)
    return np.array(changes)


@pytest.mark.parametrize("global_scale", [0.01, 0.3])
def test_sweeps_of_wide_data_keep_the_joint_law_of_parameters_and_data(global_scale):
    changes = changes_from_the_prior(15, 100, global_scale, 1500, 10)
    assert changes[:, 0].std() > 1
    assert (np.abs(changes.mean(axis=0)) < 3.5 * changes.std(axis=0) / np.sqrt(1500)).all()


def test_wide_separated_data_converge_in_few_sweeps():
    X, _ = standardized(30, 600)
    fit = ri.horseshoe(X, X[:, 0] > 0, family="binomial", max_sweeps=6000, rng=0)
    assert fit.coef["mean"][1:].abs().idxmax() == "x0"
    assert fit.r_hat.max() <= 1.01 and fit.ess.min() >= 400


def test_the_twins_agree():
    X, rng = standardized(30, 3)
    y = 2 * X[:, 0] + rng.normal(size=30)
    fast = ri.horseshoe(X, y, rng=0).coef
    with pytest.warns(ri.AccuracyWarning, match="mix slowly"):
        slow = ri.horseshoe(X, y, rng=0, backend="reference", max_sweeps=260, draws=400).coef
    assert_allclose((slow - fast).div(fast["sd"], axis=0), 0, atol=0.25)


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize(("trials", "eta"), [(1, 0), (1, -3), (0.5, 8), (40, 1), (1, 60)])
def test_polya_gamma_has_its_laplace_transform(trials, eta, backend):
    trials_, eta_ = np.full(40_000, float(trials)), np.full(40_000, float(eta))
    omega = twin(polya_gamma, backend)(trials_, eta_, np.random.default_rng(0))
    t = 1 / omega.mean()
    exact = (np.cosh(eta / 2) / np.cosh(np.sqrt(eta**2 / 4 + t / 2))) ** trials
    values = np.exp(-t * omega)
    assert abs(values.mean() - exact) < 4 * values.std() / 200


def test_diagnostics_of_known_chains():
    noise = np.random.default_rng(0).normal(size=(4, 5000, 4))
    for t in range(1, 5000):
        noise[:, t, 1] += 0.8 * noise[:, t - 1, 1]
    noise[0, :, 2] += 1
    noise[0, :, 3] *= 3
    r_hat, ess = diagnose(noise)
    assert_allclose(ess[:2], [20_000, 20_000 / 9], rtol=0.12)
    assert r_hat[:2].max() < 1.005 and r_hat[2:].min() > 1.08


@pytest.mark.parametrize("decimals", [15, 0])
def test_diagnostics_agree_with_arviz(decimals):
    stats = pytest.importorskip("arviz_stats.base").array_stats
    draws = np.random.default_rng(0).normal(size=(4, 603))
    draws = (draws[:, :-3] + draws[:, 1:-2] + draws[:, 2:-1]).round(decimals)
    r_hat, ess = diagnose(draws[..., None])
    assert_allclose(r_hat, stats.rhat(draws), rtol=1e-6)
    assert_allclose(ess, stats.ess(draws), rtol=0.03)


def test_wide_data_with_a_forced_term():
    X, rng = standardized(60, 200)
    y = 3 * X[:, 5] - 3 * X[:, 150] + 0.3 * X[:, 9] + rng.normal(size=60)
    fit = ri.horseshoe(X, y, include="x9", rng=0)
    assert set(fit.coef["mean"].abs().nlargest(2).index) == {"x5", "x150"}
    assert fit.coef.loc["x9", "sd"] > 2 * fit.coef["sd"].median()
    assert fit.r_hat.max() <= 1.01 and fit.ess.min() >= 400
    assert fit.draws.shape == (2000, 202) and fit.draws.columns[-1] == "sigma"


def test_units_origins_weights_and_threads():
    X, rng = standardized(200, 3)
    w, offset = 10 ** rng.uniform(-5, 5, 200), rng.normal(size=200)
    y = 1 + X @ [1, -2, 3] + offset + rng.normal(size=200) / np.sqrt(w)
    fit = ri.horseshoe(X, y, weights=w, offset=offset, rng=0, n_jobs=1)
    assert_array_equal(fit.draws, ri.horseshoe(X, y, weights=w, offset=offset, rng=0).draws)
    A = np.c_[np.ones(200), X] * np.sqrt(w)[:, None]
    exact, sd = np.linalg.lstsq(A, (y - offset) * np.sqrt(w))[0], fit.coef["sd"].to_numpy()
    assert_allclose((fit.coef["mean"] - exact) / sd, 0, atol=0.15)
    assert_allclose(fit.draws["sigma"].mean(), 1, atol=0.15)
    units = np.array([1e-12, 1, 1e12])
    moved = ri.horseshoe(X * units + [0, 1e9, 0], y + 1e9, weights=w, offset=offset, rng=0)
    assert_allclose((moved.coef["mean"][1:] * units - exact[1:]) / sd[1:], 0, atol=0.15)


def test_copies_share_their_effect():
    X, rng = standardized(80, 3)
    y = 2 * X[:, 0] + rng.normal(size=80)
    draws = ri.horseshoe(np.c_[X, X[:, 0]], y, rng=0).draws
    assert abs((draws["x0"] > draws["x3"]).mean() - 0.5) < 0.08
    assert (draws["x0"] + draws["x3"]).std() < 0.25 < draws["x0"].std()


def test_rare_events_in_many_trials():
    X, rng = standardized(40, 4)
    y = rng.binomial(10**6, expit(X[:, 0] - 9)) / 1e6
    fit = ri.horseshoe(X, y, family="binomial", weights=np.full(40, 10**6), rng=0)
    assert_allclose(fit.coef["mean"], [-9, 1, 0, 0, 0], atol=0.06)


def test_separation_gets_a_finite_answer():
    X, _ = standardized(40, 3)
    fit = ri.horseshoe(X, X[:, 0] > 0, family="binomial", rng=0)
    assert 3 < fit.draws["x0"].median() < 100
    assert_array_equal(fit.predict(interval=0.9)["mean"] > 0.5, X[:, 0] > 0)


def test_refit_sees_only_its_rows_and_survives_a_lost_level():
    X, rng = standardized(80, 2)
    y = np.where(np.arange(80) < 40, 2, -2) * X[:, 0] + rng.normal(size=80) / 3
    data = pd.DataFrame({"y": y, "x": X[:, 0], "g": ["a"] * 79 + ["b"]})
    fit = pickle.loads(pickle.dumps(ri.horseshoe("y ~ x + g", data, rng=0)))
    coefficients, sigma = fit.sample(101, rng, rows=np.arange(40))
    assert coefficients.shape == (101, 3) and np.isfinite(coefficients).all()
    assert_allclose([coefficients[:, 1].mean(), sigma.mean()], [2, 1 / 3], atol=0.15)
    assert len(np.unique(fit.sample(2500, rng)[1])) == 2500


def test_predictive_intervals_cover():
    X, rng = standardized(700, 4)
    y = X[:, 0] + rng.normal(size=700)
    band = ri.horseshoe(X[:300], y[:300], rng=0).predict(X[300:], interval=0.8)
    assert abs(((band["lower"] < y[300:]) & (y[300:] < band["upper"])).mean() - 0.8) < 0.07


def test_names_stay_text():
    X, _ = standardized(30, 3)
    fit = ri.horseshoe(pd.DataFrame(X, columns=["<b>y", "<script>", "x"]), "<b>y", rng=0)
    assert "<script>" in fit.summary() and "R-hat" in repr(fit)
    assert "<script>" not in fit._repr_html_() and "<b>y" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "Gaussian and logistic"),
        ({"family": "probit"}, "probit link"),
        ({"slab_scale": 0}, "slab_scale"),
        ({"global_scale": float("nan")}, "global_scale"),
        ({"draws": 2.5}, "whole number"),
        ({"draws": 10**9}, "fewer draws"),
        ({"max_sweeps": 30, "draws": 40}, "did not converge.*too few"),
    ],
)
def test_errors_name_the_cause(options, message):
    X, _ = standardized(30, 4)
    with pytest.raises(ri.InputError, match=message):
        ri.horseshoe(X[:, 1:], X[:, 0], rng=0, **options)


def test_a_perfect_fit_is_named_and_a_near_one_is_fitted():
    X, rng = standardized(30, 4)
    with pytest.raises(ri.InputError, match="exactly"):
        ri.horseshoe(X, X[:, 0] - X[:, 1], rng=0)
    fit = ri.horseshoe(X, X[:, 0] - X[:, 1] + 1e-8 * rng.normal(size=30), rng=0)
    assert_allclose(fit.coef["mean"], [0, 1, -1, 0, 0], atol=1e-8)
