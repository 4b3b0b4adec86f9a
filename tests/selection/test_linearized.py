"""Linearized projections, beside exact ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from projection_tools import BruteForce, example, reference

import refimpl as ri
from refimpl.selection.projection.linearized import _quasi_newton
from refimpl.selection.projection.sigma_points import interpolate, sigma_points

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k is above")


@pytest.mark.parametrize("count", [1, 3, 200])
def test_sigma_points_have_the_moments_and_give_back_the_draws(count):
    draws = reference("gaussian", draws=count).posterior
    points, loadings = sigma_points(
        draws, draws.values[:, 1:], draws.values[:, :1], np.random.default_rng(0)
    )
    many, few = draws.unconstrained, points.unconstrained
    assert_allclose(few.T @ few / len(few), many.T @ many / count)
    assert_allclose(interpolate(loadings, few), many, atol=1e-12)


@pytest.mark.parametrize(("family", "clusters"), [("binomial", 1), ("cloglog", 2), ("poisson", 1)])
def test_folds_that_disagree_are_scored_as_by_exact_projections(family, clusters):
    X, y, B, options = example(family, n=500, p=7, spread=0.05)
    X[:, 6] = 2 * X[:, 1]
    B[:, 3:] += 0.05 - B[:, 3:].mean(axis=0)  # close rivals
    ref = ri.Reference.from_draws(X, y, B, **options)
    exact, quick = (ri.select(ref, search_clusters=clusters, linearize=b) for b in (False, True))
    assert exact.proportions.to_numpy().max(axis=1).min() < 1 and quick.ranking == exact.ranking
    assert_allclose(quick.proportions, exact.proportions, atol=0.15)
    assert (quick.pointwise - exact.pointwise).abs().median().max() < 1e-3
    assert (abs(quick.table.elpd - exact.table.elpd) < 0.01 + exact.table.diff_se / 2).all()


def test_a_rare_level_that_the_mean_draw_is_sure_of_is_scored_as_by_exact_projections():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 2)), np.arange(400) < 30])
    y = (X[:, :2] @ [2, 1] + rng.logistic(size=400) > 0) & (X[:, 2] == 0)
    B = rng.normal([0, 2, 1, -40], [0.1, 0.1, 0.1, 15], (400, 4))
    ref = ri.Reference.from_draws(X, y, B, family="binomial")
    exact, quick = (ri.select(ref, validate_search=False, linearize=b) for b in (False, True))
    assert_allclose(quick.table.kl, exact.table.kl, atol=0.005)
    assert_allclose(quick.table.elpd, exact.table.elpd, atol=0.2)


def test_quasi_newton_steps_find_maxima_that_the_shared_hessian_would_overshoot():
    curvatures, slope = np.array([[5, 1, 0.2], [1, 1, 1], [0.5, 9, 3]]), np.array([1.0, -2, 3])
    steps, slopes = np.empty((0, 3, 3)), np.tile(slope, (1, 3, 1))
    for _ in range(12):
        steps = np.concatenate([steps, [_quasi_newton(steps, slopes)]])
        slopes = np.concatenate([slopes, [slope - curvatures * steps.sum(axis=0)]])
    assert_allclose(steps.sum(axis=0), slope / curvatures, rtol=1e-3)


def test_predictions_units_backend_and_threads_change_nothing():
    X, y, B, options = example("binomial", n=200, spread=0.1)
    ref = ri.Reference.from_draws(X, y, B, **options)
    path = ri.select(ref, linearize=True, n_jobs=1)
    assert ri.select(ref, linearize=True, n_jobs=2).table.equals(path.table)
    twin = ri.select(ref, linearize=True, backend="reference")
    assert_allclose(twin.pointwise, path.pointwise, atol=1e-5)
    units = np.array([1e12, 1e-12, 1, 1])
    moved = ri.Reference.from_predictions(X * units + 1e5 * units, y, BruteForce(ref).mu, **options)
    assert_allclose(ri.select(moved, linearize=True).table.elpd, path.table.elpd, atol=0.02)


def test_only_long_searches_are_linearized():
    assert "linearized" not in ri.select(reference("binomial", n=200, draws=400)).summary()
    long = reference("binomial", n=1000, p=20, draws=400, spread=0.03)
    assert "linearized" in ri.select(long).summary()
