"""Every kernel returns what its twin in plain Python returns.

A row of `TABLE` names a kernel and a scenario, which is any call that reaches it. The test
intercepts the kernel, and runs its twin on a copy of the same arguments.
"""

import dataclasses
import inspect
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import refimpl as ri
from refimpl import _backend, _kernels
from refimpl.core.newton import Observations, maximize


def as_it_is(kernel, *arguments):
    return kernel(*arguments)


@dataclasses.dataclass
class Row:
    scenario: Callable
    tolerance: float = 1e-8
    """As a share of an array's largest entry, or of 1 if that is more."""
    compared: Callable = as_it_is
    """From the kernel or its twin, and their arguments, to the numbers that must agree."""
    calls: int = 2
    """How many of the scenario's calls to the kernel are compared."""


def twin_of(name):
    module, function = name.split(".")
    places = (
        f"_kernels.{module}_python",
        f"reference.{module}",
        f"core.{module}",
        f"averaging.scoring.{module}",
        f"averaging.sampling.{module}",
    )
    homes = [f"refimpl.{place}" for place in places]
    modules = [import_module(home) for home in homes if find_spec(home)]
    return next(getattr(home, function) for home in modules if hasattr(home, function))


@cache
def table(family="gaussian"):
    """Correlated predictors with an exact copy, a near copy and a factor."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 60)) + rng.normal(size=60)
    eta = a - b / 2 + rng.normal(size=60)
    y = {"gaussian": eta, "poisson": rng.poisson(np.exp(eta / 2))}.get(family, 1 * (eta > 0))
    near = b + 1e-4 * rng.normal(size=60)
    columns = {"a": a, "b": b, "c": c, "again": 2 * a, "near": near, "kind": list("pqr") * 20}
    return pd.DataFrame({"y": y, **columns})


def average(family="gaussian", formula="y ~ .", **options):
    return ri.bma(formula, table(family), family=family, rng=0, n_jobs=1, **options)


def full_rank(family="gaussian", **options):
    return average(family, "y ~ a + b + c + kind", **options)


def select(family="gaussian", **options):
    return ri.select(full_rank(family), rng=0, n_jobs=1, **options)


def intervals(family="gaussian"):
    return full_rank(family).predict(table(family)[:4], interval=0.87654)


def ensemble():
    return ri.dpp.LEnsemble.from_features(np.random.default_rng(0).normal(size=(4, 6)))


def newton():
    X, y = table("poisson")[["a", "b"]].to_numpy(), table("poisson")["y"].to_numpy(float)
    maximize(Observations(ri.families.Poisson(), y, np.ones(60), np.zeros(60)), X.T, np.eye(2))


def polya_gamma():
    draw = _backend.twin(twin_of("horseshoe.polya_gamma"), "cython")
    draw(np.ones(20_000), np.full(20_000, 1.5), np.random.default_rng(0))


def sums_over_a_branch(walk, tree, limits, node):
    """The twin puts large branches off, and the kernel does not, so both are walked to the end."""
    totals, nodes = 0, [node]
    while nodes:
        sums = walk(tree, limits, nodes.pop())
        weight, mean, variance = sums.moments
        totals += np.r_[weight * np.r_[1, mean, variance + mean**2], sums.inclusion, sums.noise]
        nodes += sums.pending
    return totals


def merge_heights(single_linkage, *arguments):
    """Ties may be broken either way."""
    return single_linkage(*arguments)[1]


# Samplers use their random numbers differently from their twins, so their means are compared.
def mean_draw(sampler, *arguments):
    return sampler(*arguments).mean()


def mean_coefficients(advance, model, state, count, thin, rng):
    return advance(model, state, 600, 1, rng)[100:, : len(state.beta)].mean(axis=0)


def item_frequencies(draw, spectrum, sizes, rng):
    return np.bincount(draw(spectrum, sizes, rng)) / len(sizes)


def shares_and_looks(walk, weights, moves, rates, models, stops, stride, looks, rng):
    """Each term's share of a long walk, and the mean chance of each move that is looked at."""
    done = walk(weights._replace(cache={}), moves, rates, models.repeat(64, 0), 40, 8, looks, rng)
    chances = expit(done.near - done.logs[..., None])
    return done.visits / (done.logs.size * 32), chances.mean(axis=(0, 1))


def sampled():
    with mock.patch("refimpl.averaging.engine._by_expansion", return_value=None):
        average("binomial", method="mcmc")


TABLE = {
    "birth_death.run_process": Row(partial(average, method="mcmc", max_steps=640), 1e-5, calls=1),
    "enumeration.walk": Row(partial(average, method="enumerate"), 1e-6, sums_over_a_branch),
    "glm_fits.fit_models": Row(partial(full_rank, "binomial"), 1e-5),
    "glm_fits.log_likelihoods": Row(partial(full_rank, "binomial")),
    "greedy.pivot_items": Row(lambda: ensemble().given_size(3).greedy_map()),
    "horseshoe.advance": Row(
        lambda: ri.horseshoe("y ~ a + b", table(), rng=0, n_jobs=1), 0.05, mean_coefficients
    ),
    "horseshoe.polya_gamma": Row(polya_gamma, 0.006, mean_draw),
    "least_squares.fit_subsets": Row(average, 1e-7),
    "least_squares.perturb_slopes": Row(lambda: average().draws(20, rng=0)),
    "linkage.single_linkage": Row(average, compared=merge_heights),
    "linkage.tree_weights": Row(average),
    "best_subsets.best_subsets": Row(partial(select, method="exhaustive")),
    "minors.factor": Row(full_rank),
    "minors.log_minors": Row(lambda: ri.dpp.log_minors(table()[["a", "b", "c", "again"]].corr())),
    "mixtures.over_g": Row(average),
    "mixtures.over_w": Row(partial(full_rank, prior=ri.priors.Compatible("kl", mean="ols"))),
    "mixtures.pick_g": Row(lambda: average().draws(20, rng=0)),
    "newton.first_derivatives": Row(partial(select, "poisson", linearize=True)),
    "newton.newton": Row(newton, 1e-7),
    "predictive.canonical_scores": Row(partial(select, "binomial")),
    "predictive.category_scores": Row(partial(select, "categorical")),
    "predictive.gaussian_scores": Row(select),
    "predictive.mean_probabilities": Row(lambda: average("probit").predict(), 1e-12),
    "predictive.pareto_shapes": Row(select),
    "projection.new_directions": Row(partial(select, "binomial")),
    "projection.project_gaussian": Row(partial(select, "poisson")),
    "projection.project_normal": Row(lambda: ri.project(average(), ["a", "again"], rng=0)),
    "quantiles.mixture_quantile": Row(intervals, 1e-6),
    "quantiles.predictive_scales": Row(intervals),
    "quantiles.sample_quantiles": Row(partial(intervals, "binomial")),
    "spectral.draw": Row(lambda: ensemble().sample(2000, rng=0), 0.06, item_frequencies),
    "stacks.invert": Row(partial(full_rank, prior=ri.priors.Compatible("marginal"))),
    "stacks.triangulate": Row(partial(full_rank, prior=ri.priors.Compatible("marginal"))),
    "walks.walk": Row(sampled, 0.04, shares_and_looks, calls=1),
}


class Compared(BaseException):
    """Ends a scenario once enough calls have been compared."""


def assert_same(fast, slow, tolerance, where="the result"):
    if dataclasses.is_dataclass(slow):
        fast, slow = dataclasses.astuple(fast), dataclasses.astuple(slow)
    if isinstance(slow, tuple | list):
        names = getattr(slow, "_fields", range(len(slow)))
        for name, ours, theirs in zip(names, fast, slow, strict=True):
            assert_same(ours, theirs, tolerance, f"{where}[{name!r}]")
    elif slow is None:
        assert fast is None, where
    else:
        fast, slow = np.asarray(fast, float), np.asarray(slow, float)
        scale = np.abs(slow).max(where=np.isfinite(slow), initial=1)
        assert_allclose(fast, slow, rtol=0, atol=tolerance * scale, err_msg=where)


@pytest.mark.parametrize("name", TABLE)
def test_a_kernel_agrees_with_its_twin(name, monkeypatch):
    row, slow, find, calls = TABLE[name], twin_of(name), _backend._kernel, []
    fast = find(slow)
    signature = inspect.signature(slow)
    assert list(inspect.signature(fast).parameters) == list(signature.parameters)

    def intercept(*arguments, **keywords):
        given = signature.bind(*arguments, **keywords).args
        calls.append([row.compared(f, *deepcopy(given)) for f in (fast, slow)])
        if len(calls) == row.calls:
            raise Compared
        return fast(*given)

    monkeypatch.setattr(_backend, "_kernel", lambda f: intercept if f is slow else find(f))
    with warnings.catch_warnings(action="ignore", category=ri.AccuracyWarning), suppress(Compared):
        row.scenario()
    assert calls, f"The scenario never reaches {name}."
    for results in calls:
        assert_same(*results, row.tolerance)


def test_every_kernel_has_a_row():
    sources = list(Path(_kernels.__file__).parent.glob("[a-z]*.pyx"))
    kernels = {
        f"{source.stem}.{name}"
        for source in sources
        for name in re.findall(r"^(?:cp)?def ([a-z]\w*)", source.read_text("utf-8"), re.MULTILINE)
    }
    assert kernels == set(TABLE)
