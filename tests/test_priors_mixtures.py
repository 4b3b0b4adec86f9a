"""Mixtures of g against mpmath, which integrates each density as it is usually written."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from refimpl import InputError, priors
from refimpl.priors.base import Setting

HALF = mp.mpf(1) / 2


def beta_law(least, b):
    """The density of g = least / t at least + excess."""
    scale = 1 / (least * mp.beta(b, b))
    return least, lambda e: scale * (e / least) ** (b - 1) / (1 + e / least) ** (2 * b)


def law(prior, n, s, k):
    """The least g, and the density of the excess over it."""
    n = mp.mpf(n)
    floor = (n + 1) / (s + k)
    return {
        "ZellnerSiow": (0, lambda g: mp.sqrt(n / 2 / mp.pi) * g**-1.5 * mp.exp(-n / 2 / g)),
        "HyperG": (0, lambda g: (prior.a - 2) * HALF * (1 + g) ** (-prior.a * HALF)),
        "HyperGN": (0, lambda g: (prior.a - 2) / (2 * n) * (1 + g / n) ** (-prior.a * HALF)),
        "Robust": (floor - 1, lambda e: mp.sqrt(floor) / 2 * (floor + e) ** -1.5),
        "Intrinsic": beta_law(n / (s + k + 1), HALF),
        "PEP": beta_law(n, (n - s - k) / 2),
    }[type(prior).__name__]


@mp.workdps(30)
def exact(prior, n, s, k, u):
    """log BF and the mean and variance of 1 / (1 + g), by a fine rule in log(g - least)."""
    least, density = law(prior, n, s, k)
    m = mp.mpf(n - k)

    def at(x):
        excess = mp.exp(x)
        g = least + excess
        weight = excess * density(excess) * (1 + g) ** ((m - s) / 2) * (1 + g * u) ** (-m / 2)
        return weight, 1 / (1 + g)

    coarse = mp.arange(-75, 126, 2)
    weights = [at(x)[0] for x in coarse]
    kept = [x for x, w in zip(coarse, weights, strict=True) if w > max(weights) * 1e-16]
    low, high = kept[0] - (2 if n > 20 else 30), kept[-1] + 2
    points = [at(x) for x in mp.linspace(low, high, 3000 if prior == priors.PEP() else 600)]
    total = mp.fsum(w for w, _ in points)
    mean = mp.fdot(points) / total
    variance = mp.fsum(w * (t - mean) ** 2 for w, t in points) / total
    return float(mp.log(total * (high - low) / (len(points) - 1))), float(mean), float(variance)


def summary(prior, n, s, k, u):
    c = prior.conditional(Setting(n, k, s, s, u.min(), 1.0, 0.0), s, u)
    w = softmax(c.log_weight, axis=1)
    mean = (w * c.shrinkage).sum(axis=1)
    variance = (w * (c.shrinkage - mean[:, None]) ** 2).sum(axis=1)
    return logsumexp(c.log_weight, axis=1), mean, variance


MIXTURES = [
    priors.ZellnerSiow(),
    priors.HyperG(),
    priors.HyperGN(2.5),
    priors.Robust(),
    priors.Intrinsic(),
    priors.PEP(),
]


@pytest.mark.parametrize("prior", MIXTURES, ids=repr)
@pytest.mark.parametrize(
    ("n", "s", "k", "u"),
    [(4, 2, 1, 1e-20), (47, 1, 3, 1.0), (402, 400, 1, 1e-5), (10**5, 7, 1, 0.999)],
)
def test_agrees_with_mpmath(prior, n, s, k, u):
    log_factor, mean, variance = summary(prior, n, s, k, np.array([u]))
    want = exact(prior, n, s, k, u)
    assert_allclose(log_factor, want[0], rtol=1e-14, atol=1e-11)
    assert_allclose([mean[0], variance[0]], want[1:], rtol=1e-9)


@pytest.mark.parametrize("prior", MIXTURES, ids=repr)
@pytest.mark.parametrize(("n", "s"), [(5, 1), (100, 13), (5000, 200)])
def test_a_long_table_agrees_with_single_values(prior, n, s):
    u = np.random.default_rng(0).permutation(1 / (1 + (2 ** np.arange(0, 60, 0.1) - 1) * s / n))
    singles = np.hstack([summary(prior, n, s, 1, u[[i]]) for i in range(40)]).reshape(3, -1)
    assert_allclose(np.array(summary(prior, n, s, 1, u))[:, :40], singles, rtol=2e-9, atol=1e-300)


@pytest.mark.parametrize("prior", MIXTURES, ids=repr)
@pytest.mark.parametrize("wald", [0.0, 30.0, 2000.0])
def test_nodes_give_the_known_variance_bayes_factor(prior, wald):
    g, log_prior = prior.nodes(500, 3, wald=2000.0)
    least, density = law(prior, 500, 3, 1)

    def integrand(x):
        total = 1 + least + mp.exp(x)
        return mp.exp(x) * density(mp.exp(x)) * total**-1.5 * mp.exp(-wald / 2 / total)

    want = mp.log(0.05 * mp.fsum(map(integrand, np.arange(-60, 30, 0.05))))
    got = logsumexp(log_prior - 1.5 * np.log1p(g) - wald / 2 / (1 + g))
    assert got == pytest.approx(float(want), abs=1e-10)


@pytest.mark.parametrize(
    "make",
    [
        lambda: priors.GPrior(0),
        lambda: priors.GPrior("n"),
        lambda: priors.GPrior(np.nan),
        lambda: priors.HyperG(2),
        lambda: priors.HyperGN("3"),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
