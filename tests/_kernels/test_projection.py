"""The projection kernels and their twins, judged by fractions and by mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import refimpl as ri
from refimpl import _backend
from refimpl._kernels import projection as kernel
from refimpl._kernels.predictive_python import canonical_scores, category_scores, gaussian_scores
from refimpl.reference import links, projection
from refimpl.reference.linalg import exact, gram_schmidt

EXACT_MEAN = {
    "logit": lambda eta: 1 / (1 + mp.exp(-eta)),
    "probit": mp.ncdf,
    "cloglog": lambda eta: -mp.expm1(-mp.exp(eta)),
}


def exact_log_likelihood(link, eta, y):
    if link == "poisson":
        return y * eta - mp.exp(eta)
    failure = -mp.exp(eta) if link == "cloglog" else mp.log(EXACT_MEAN[link](-eta))
    return y * mp.log(EXACT_MEAN[link](eta)) + (1 - y) * failure


def copies(eps, n=11):
    X = np.random.default_rng(0).normal(size=(n, 5))
    X[:, 1] = 2 * X[:, 0] + eps * X[:, 1]
    return X


@pytest.mark.parametrize("twin", [projection, kernel])
@pytest.mark.parametrize("k", [0, 1, 2, 5])
@pytest.mark.parametrize("eps", [1, 1e-4, 1e-7, 0])
def test_gaussian_twins_agree_with_fractions(twin, k, eps):
    X, mu = copies(eps)[:, :k], np.random.default_rng(1).normal(size=(11, 19))
    beta, miss = projection.project_gaussian(exact(X), exact(mu))
    fast_beta, fast_miss = twin.project_gaussian(X, mu)
    beta = beta.astype(float)
    assert_allclose(fast_beta, beta, rtol=0, atol=1e-7 * np.abs(beta).max(initial=0))
    assert_allclose(fast_miss, miss.astype(float), rtol=1e-7)


@pytest.mark.parametrize(("size", "error"), [(1e-8, 1e-6), (1e-3, 1e-11), (0.2, 1e-11)])
def test_a_tiny_miss_keeps_its_digits(size, error):
    X, rng = copies(1), np.random.default_rng(1)
    mu = X @ rng.normal(size=(5, 3)) + size * rng.normal(size=(11, 3))
    miss = projection.project_gaussian(exact(X), exact(mu))[1].astype(float)
    assert_allclose(kernel.project_gaussian(X, np.asfortranarray(mu))[1], miss, rtol=error)


def test_more_columns_than_rows():
    X, mu = copies(1, n=3), np.arange(6.0).reshape(3, 2)
    assert_allclose(kernel.project_gaussian(X, mu)[0], np.linalg.pinv(X) @ mu)


@pytest.mark.parametrize("twin", [projection, kernel])
@pytest.mark.parametrize("eps", [1, 1e-7, 0])
def test_new_directions_agree_with_fractions(twin, eps):
    X = copies(eps)
    found = twin.new_directions(X.T.copy(), np.array([0]), np.arange(1, 5), np.array([0, 1, 4]))
    parts = [gram_schmidt(exact(X[:, S]))[:, 1:] for S in ([0, 1], [0, 2, 3, 4])]
    true = np.hstack(parts).T.astype(float)
    assert_allclose(found, true / (np.linalg.norm(true, axis=1)[:, None] + 1e-300), atol=1e-7)


@pytest.mark.parametrize("link", links.LINKS)
@pytest.mark.parametrize("eta", [-30, -4, -0.3, 0, 0.7, 3, 8])
def test_links_agree_with_mpmath(link, eta):
    with mp.workdps(50):
        true = list(mp.diffs(lambda t: exact_log_likelihood(link, t, mp.mpf(1) / 4), eta, 2))
    rows = links.row_terms(link, np.array(float(eta)), 0.25)
    assert_allclose(
        [rows.log_likelihood, rows.score, -rows.curvature], np.array(true, float), 1e-8, 1e-15
    )


def test_family_densities_agree_with_scipy():
    eta, get = np.array([-2.0, 0.3, 1.5]), ri.families.get_family
    assert_allclose(get("gaussian").log_density(1, eta, 4.0, 3.0), stats.norm.logpdf(1, eta, 1.5))
    assert_allclose(get("poisson").log_density(3, eta), stats.poisson.logpmf(3, np.exp(eta)))
    for family in map(get, ["binomial", "probit", "cloglog"]):
        p = [float(EXACT_MEAN[family.link](x)) for x in eta]
        assert_allclose(family.mean(eta), p)
        assert_allclose(family.linear_predictor(np.array(p)), eta)
        assert_allclose(family.log_density(0.4, eta, 5), stats.binom.logpmf(2, 5, p))
    with pytest.raises(ri.InputError, match="Unknown family 'beta'"):
        get("beta")


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("draws", [1, 2, 3, 4, 7, 64])
def test_gaussian_scores_agree_with_scipy(backend, draws):
    rng = np.random.default_rng(draws)
    mean, sigma = rng.normal(size=(5, draws)), rng.lognormal(size=draws)
    y, precision = np.array([0, 1, -3, 50, 1e4]), np.geomspace(1e-5, 1e5, 5)
    weights, which = rng.dirichlet(np.ones(draws), 3), np.array([2, 0, 0, 1, 2])
    density = stats.norm.logpdf(y[:, None], mean, sigma / np.sqrt(precision[:, None]))
    expected = logsumexp(density, axis=1, b=weights[which]), (mean * weights[which]).sum(axis=1)
    scores = _backend.twin(gaussian_scores, backend)
    assert_allclose(scores(mean, y, precision, sigma, weights, which), expected, rtol=1e-12)


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("link", ["logit", "poisson"])
@pytest.mark.parametrize("draws", [1, 2, 3, 4, 7, 64])
def test_canonical_scores_agree_with_their_definition(backend, link, draws):
    rng = np.random.default_rng(draws)
    eta = rng.normal(size=(4, draws)) + np.array([[0], [-40], [9], [2]])
    y, trials = np.array([0, 1, 0.25, 1]), np.array([1, 3, 4000, 1.0])
    weights, which = rng.dirichlet(np.ones(draws), 3), np.array([2, 0, 0, 1])
    cumulant = np.logaddexp(0, eta) if link == "logit" else np.exp(eta)
    mean = np.exp(eta - cumulant * (link == "logit"))
    density = trials[:, None] * (y[:, None] * eta - cumulant)
    expected = logsumexp(density, axis=1, b=weights[which]), (mean * weights[which]).sum(axis=1)
    scores = _backend.twin(canonical_scores, backend)
    assert_allclose(scores(link, eta, y, trials, weights, which), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("model", ["categorical", "logit", "probit"])
@pytest.mark.parametrize(("count", "draws"), [(2, 1), (3, 7), (5, 64)])
def test_category_scores_agree_with_the_family_far_into_the_tails(backend, model, count, draws):
    rng, ordered = np.random.default_rng(draws), model != "categorical"
    labels, far = range(count), 20 if model == "probit" else 150
    family = ri.families.Ordinal(model, labels) if ordered else ri.families.Categorical(labels)
    eta = rng.normal(size=(6, draws, *family.eta_shape)).T + np.array([0, 2, far, far, -far, -far])
    eta, y = np.ascontiguousarray(eta.T), np.array([1.0, 0, 0, 1, 1, count - 1])
    cuts = rng.uniform(0.1, 1, (draws, (count - 2) * ordered)).cumsum(axis=1)
    weights, which = rng.dirichlet(np.ones(draws), 3), np.array([2, 0, 0, 1, 1, 2])
    density = family.log_density(y[:, None], eta, 1, *cuts.T)
    means = np.einsum("is,isc->ci", weights[which], family.mean(eta, *cuts.T))
    found = _backend.twin(category_scores, backend)(
        model, np.atleast_3d(eta), y, cuts, weights, which
    )
    assert_allclose(found[0], logsumexp(density, axis=1, b=weights[which]), rtol=1e-11, atol=1e-13)
    assert_allclose(found[1:], means, rtol=1e-10)
