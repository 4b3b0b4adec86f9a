import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import refimpl as ri
from refimpl._backend import twin
from refimpl.model_priors import (
    DPP,
    Bernoulli,
    BetaBinomial,
    Dilution,
    Uniform,
    redundant_groups,
)
from refimpl.model_priors.base import Geometry
from refimpl.reference import dilution
from refimpl.reference.linalg import exact, subsets
from refimpl.reference.linkage import tree_weights
from refimpl.reference.volume import squared_volume

BACKENDS = ["cython", "reference"]


def geometry(X, widths=None, novelty=1.0):
    starts = np.cumsum([0, *(widths or [1] * X.shape[1])])
    X = X - X.mean(axis=0)
    bases = [np.linalg.qr(X[:, a:b]).Q * X[:, a:b].any() for a, b in pairwise(starts)]
    names = tuple(f"x{j}" for j in range(len(bases)))
    columns = np.ascontiguousarray(np.hstack(bases).T)
    return Geometry(names, columns, starts, novelty * np.ones(len(bases)), len(X) - 1)


def correlated(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)) + rng.normal(size=(n, 2)) @ rng.normal(size=(2, p))


def masses(prior, terms, backend="cython"):
    """Every subset's mass by brute force, as the law gives it: not normalized."""
    law, p = prior.law(terms, backend), len(terms.names)
    owner = np.repeat(np.arange(p), np.diff(terms.starts))
    result = []
    for S in subsets(p):
        inside = np.isin(np.arange(p), S)
        mass = np.exp(law.log_size[len(S)] + np.where(inside, law.log_in, law.log_out).sum())
        if law.volume:
            volume, h = squared_volume(terms.basis[:, inside[owner]]), expit(law.volume.log_odds)
            mass *= (1 - h[len(S)]) * law.volume.weights[S].prod() * volume + h[len(S)] * (
                volume > 0
            )
        result.append(mass * (1 if law.features is None else squared_volume(law.features[:, S])))
    return np.array(result)


def probabilities(prior, terms):
    mass = masses(prior, terms)
    return mass / mass.sum()


def by_size(law):
    return np.bincount([i.bit_count() for i in range(len(law))], law)


@pytest.mark.parametrize("backend", BACKENDS)
def test_hald(backend):
    terms = geometry(ri.datasets.load("hald")[["x1", "x2", "x3", "x4"]].to_numpy(float))
    weights = Dilution().law(terms, backend).volume.weights
    assert_allclose(weights, [0.6471282208, 0.5098311831] * 2, atol=1e-10)
    expected = [-1.240928134, -2.857224011, -4.5208494151, -2.9490748652]
    assert_allclose(np.log(probabilities(Dilution(), terms))[[0, 3, 10, 15]], expected, atol=1e-9)
    assert redundant_groups(terms, backend=backend) == [[1, 3]]
    assert redundant_groups(terms, 0.6, backend) == [[0, 2], [1, 3]]


@pytest.mark.parametrize("widths", [[1] * 6, [1, 3, 1, 2, 2], [2, 3, 2]])
@pytest.mark.parametrize("n", [5, 10, 30])
@pytest.mark.parametrize("hedge", [0, 0.25, 1])
def test_the_law_is_the_reference_prior(hedge, n, widths):
    novelty = np.linspace(0.1, 1, len(widths))
    terms = geometry(correlated(n, sum(widths)), widths, novelty)
    expected = dilution.dilution_prior(terms.basis, terms.starts, novelty, hedge=hedge)
    assert_allclose(probabilities(Dilution(hedge), terms), expected, rtol=1e-9)


def test_the_law_is_the_reference_prior_for_a_response_of_few_bits():
    plain = geometry(correlated(12, 8))
    expected = dilution.dilution_prior(plain.basis, plain.starts, bits=0.2 * plain.freedom)
    assert_allclose(probabilities(Dilution(), replace(plain, bits=0.2)), expected, rtol=1e-9)
    assert by_size(expected)[3:].sum() < by_size(probabilities(Dilution(), plain))[3:].sum() / 10


@pytest.mark.parametrize("eps", [1e-3, 1e-7, 0])
@pytest.mark.parametrize("seed", range(3))
def test_tree_twins_agree(seed, eps):
    X, widths = correlated(12, 30, seed), [1] * 10 + [2] * 4 + [3] * 2 + [1] * 6
    X[:, 1:4] = X[:, [0]] * [1, -3, 1e9] * (1 + eps * X[:, 1:4])
    X[:, 12:14] = X[:, 10:12] @ [[1, 2], [3, 4]] + eps * X[:, 12:14]
    X[:, 29] = 0
    terms = geometry(X, widths)
    fast, plain = (twin(tree_weights, b)(*terms.tree(b)) for b in BACKENDS)
    assert_allclose(terms.tree("cython")[1], terms.tree("reference")[1], rtol=1e-6)
    assert_allclose(fast, plain, rtol=1e-6)


def test_near_copies_are_measured_as_fractions_measure_them():
    X = correlated(10, 3)
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    terms = geometry(X)
    pair = exact(terms.basis[:, :2])
    assert_allclose(terms.tree("cython")[1][0], float(squared_volume(pair)), rtol=1e-7)


def test_a_tree_of_several_bands_matches_scipy():
    from scipy.cluster.hierarchy import linkage

    terms = geometry(correlated(20, 700))
    distance = 1 - (terms.basis.T @ terms.basis) ** 2
    tree = linkage(distance[np.triu_indices(700, 1)], "single")
    assert_allclose(terms.tree("cython")[1], tree[:, 2], atol=1e-14)


@pytest.mark.parametrize("kind", ["markers", "spectrum", "noise", "two families", "rare", "ties"])
def test_bounds_that_rule_out_pairs_leave_the_tree_as_it_is(kind):
    from scipy.cluster.hierarchy import cophenet, linkage

    rng, p = np.random.default_rng(0), 2203
    X = rng.normal(size=(251, p))
    if kind == "spectrum":
        X = X.cumsum(axis=1).cumsum(axis=1)
    elif kind == "rare":
        X = (X > 2.3) * rng.choice([-1, 1], p) * rng.uniform(1, 2, (251, 1))
    elif kind == "ties":  # so many that the bounds are given up
        X = np.eye(p)
    elif kind != "noise":  # blocks of near copies, with a few of them far from their blocks
        X = X[:, np.arange(p) // 8] + X * rng.uniform(0, 0.15, p)
        X[:, rng.integers(1000, p, 60)] = X[:, :60] + rng.normal(size=(251, 60)) * rng.random(60)
        X += (kind == "two families") * rng.normal(size=(251, 2))[:, np.arange(p) % 2]
        X[:, 2000], X[:, 1900] = 0, -X[:, 100]
    U = X - X.mean(axis=0) * (kind != "rare")  # weighted columns do not sum to zero
    U = np.ascontiguousarray((U / (np.linalg.norm(U, axis=0) + 1e-300)).T)
    pairs, heights = Geometry(("",) * p, U, np.arange(p + 1), np.ones(p), 250).tree("cython")
    upper, links = np.triu_indices(p, 1), np.ones((p, p))
    expected = linkage(np.maximum(1 - (U @ U.T) ** 2, 0)[upper], "single")
    links[*pairs.T] = heights
    assert_allclose(heights, expected[:, 2], atol=1e-5)
    assert np.abs(cophenet(linkage(links[upper], "single")) - cophenet(expected)).max() < 1e-5


@pytest.mark.parametrize("width", [1, 2])
def test_a_smooth_spectrum_is_cut_into_the_bands_of_complete_linkage(width):
    from scipy.cluster.hierarchy import fcluster, linkage

    walks = np.random.default_rng(0).normal(size=(20, 150, width)).cumsum(axis=1)
    terms = geometry(walks[:, 10:].reshape(20, -1), [width] * 140)
    U = terms.basis.reshape(-1, 140, width)
    rho = np.sum(np.einsum("nia,njb->ijab", U, U) ** 2, axis=(2, 3)) / width
    labels = fcluster(linkage(1 - rho[np.triu_indices(140, 1)], "complete"), 0.2, "distance")
    bands = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    assert np.median(terms.tree("cython")[1]) < 0.05 and len(bands) > 5
    assert redundant_groups(terms) == sorted(band for band in bands if len(band) > 1)


@pytest.mark.parametrize(("n", "widths"), [(30, [1] * 5), (20, [1] * 300 + [2, 3] * 80)])
def test_copies_in_other_units_change_nothing(n, widths):
    X, p = correlated(n, sum(widths)), len(widths)
    last = X[:, -widths[-1] :] @ np.tril(np.full((widths[-1],) * 2, 7.0))
    copied = np.column_stack([X, 1.8 * X[:, 0] + 32, -1e-12 * X[:, 0], last])
    before = Dilution().law(geometry(X, widths), "cython")
    after = Dilution().law(geometry(copied, [*widths, 1, 1, widths[-1]]), "cython")
    assert_allclose(after.log_size, np.append(before.log_size, [-np.inf] * 3), atol=1e-11)
    shares = np.r_[3, np.ones(p - 2), 2]
    assert_allclose(
        after.log_in, (before.log_in - np.log(shares))[[*range(p), 0, 0, -1]], atol=1e-11
    )


def test_wide_data_needs_no_square_matrix_and_stops_at_the_rows():
    terms = geometry(correlated(20, 6000))
    tracemalloc.start()
    law = Dilution().law(terms, "cython")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 and np.isfinite(law.log_size).tolist() == [True] * 21 + [False] * 5980


def test_uncorrelated_predictors_get_the_beta_binomial():
    X = correlated(20, 6)
    terms = geometry(np.linalg.qr(X - X.mean(axis=0)).Q)
    usual, small = masses(BetaBinomial(), terms), [len(S) <= 4 for S in subsets(6)]
    assert_allclose(masses(Dilution(hedge=1), terms), usual, rtol=1e-12)
    assert_allclose(masses(Dilution(), terms)[small], usual[small], rtol=1e-12)


def test_a_copy_of_a_forced_term_gets_nothing_and_changes_nothing():
    X = correlated(20, 4) * [1, 1, 1, 0]
    mass = masses(Dilution(), geometry(X, novelty=np.array([1, 1, 1, 0])))
    assert_allclose(mass, np.append(masses(Dilution(), geometry(X[:, :3])), np.zeros(8)))


@pytest.mark.parametrize("prior", [Dilution(), Uniform(), BetaBinomial(), DPP(size_prior=[1])])
def test_no_candidates(prior):
    none = Geometry((), np.zeros((0, 3)), np.zeros(1, dtype=np.intp), np.zeros(0), 2)
    assert masses(prior, none).tolist() == [1] and redundant_groups(none) == []


def test_ordinary_priors_have_their_size_distributions():
    terms, sizes = geometry(correlated(9, 4)), np.arange(5)
    assert_allclose(masses(Uniform(), terms), 1 / 16)
    assert_allclose(by_size(masses(Bernoulli(0.2), terms)), stats.binom.pmf(sizes, 4, 0.2))
    assert_allclose(by_size(masses(BetaBinomial(2, 5), terms)), stats.betabinom.pmf(sizes, 4, 2, 5))
    named = Bernoulli({"x3": 0.4, "x2": 0.3, "x1": 0.2, "x0": 0.1})
    assert_allclose(masses(named, terms)[0b0011], 0.1 * 0.2 * 0.7 * 0.6)


@pytest.mark.parametrize(
    "change",
    [
        lambda dpp: dpp,
        lambda dpp: dpp.given_size(2),
        lambda dpp: dpp.with_size_prior([1, 2, 3]).given([0], [3]),
    ],
)
def test_any_process_is_a_model_prior(change):
    dpp = change(ri.dpp.LEnsemble.from_features(correlated(3, 5), [1, 2, 0, 3, 1]))
    law = probabilities(DPP(dpp), geometry(correlated(9, 5)))
    assert_allclose(law, [dpp.prob(S) for S in subsets(5)])


@pytest.mark.parametrize("size_prior", [None, [1, 0, 2, 3]])
def test_the_default_kernel_is_the_correlation_matrix(size_prior):
    X, options = correlated(9, 4), {"quality": [1, 2, 0.5, 3], "size_prior": size_prior}
    terms = geometry(X)
    labelled = pd.DataFrame(X, columns=terms.names).iloc[:, ::-1].corr()
    law = probabilities(DPP(**options), terms)
    assert_allclose(law, probabilities(DPP(np.corrcoef(X.T), **options), terms))
    assert_allclose(law, probabilities(DPP(labelled, **options), terms))


@pytest.mark.parametrize(("widths", "tolerance"), [([1, 3, 2, 1], 1e-12), ([8, 8, 8, 1], 0.03)])
def test_a_size_prior_holds_among_factors(widths, tolerance):
    terms = geometry(np.random.default_rng(0).normal(size=(2000, sum(widths))), widths)
    law = probabilities(DPP(quality=2, size_prior=[1, 2, 3, 4]), terms)
    assert_allclose(by_size(law), [0.1, 0.2, 0.3, 0.4, 0], atol=tolerance)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Bernoulli(1), "between 0 and 1"),
        (lambda: Bernoulli("half"), "not a number"),
        (lambda: Bernoulli([0.1, 0.2]), "2 values for 3"),
        (lambda: Bernoulli({"x0": 0.1}), "'x1'"),
        (lambda: BetaBinomial(0, 1), "a=0"),
        (lambda: Dilution(hedge=2), "from 0 to 1"),
        (lambda: DPP([[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: DPP(np.eye(2)), "2 items for 3"),
        (lambda: DPP(quality=-1), "negative"),
        (lambda: DPP(size_prior=[0, 0, 0, 0, 1]), "rank"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ri.InputError, match=message):
        make().law(geometry(correlated(9, 3)), "cython")


@pytest.mark.parametrize(("method", "tolerance"), [("enumerate", 1e-9), ("mcmc", 0.01)])
def test_a_conditioned_process_in_a_fit(method, tolerance):
    hald, names = ri.datasets.load("hald"), np.array(["x1", "x2", "x3", "x4"])
    dpp = ri.dpp.LEnsemble(hald[names].corr() * 1e100).with_size_prior([1, 2, 3, 4]).given([3])
    fit = ri.bma("y ~ .", hald, model_prior=DPP(dpp), method=method, rng=0)
    mass = np.array([dpp.prob(S) * np.exp(fit.log_marginal(names[S])) for S in subsets(4)])
    expected = [dilution.any_of(mass / mass.sum(), {j}) for j in range(4)]
    assert_allclose(fit.inclusion, expected, atol=tolerance)
