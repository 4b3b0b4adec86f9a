"""Sparse and 8-bit matrices give the answers of floats, without being copied as floats."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import refimpl as ri
from refimpl.averaging import engine, quadratic
from refimpl.core import compact
from refimpl.core.compact import CompactColumns
from refimpl.core.intervals import Sample
from refimpl.inputs import tables

FORMS = {
    "int8": lambda G: G,
    "bool": lambda G: G > 0,
    "frame": lambda G: pd.DataFrame(G).add_prefix("x"),
    "csr": sparse.csr_array,
    "coo matrix": lambda G: sparse.coo_matrix(G / 2),
}


def genotypes(n, p):
    rng = np.random.default_rng(0)
    G = (rng.integers(20, size=(n, p), dtype=np.int8) // 18 * rng.integers(1, 3, (n, 1))).astype(
        "i1"
    )
    G[:, 2] = 1
    return G, G[:, 1] + rng.normal(size=n)


def floats(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


@pytest.mark.parametrize("form", FORMS)
def test_every_method_gives_the_answer_of_floats(form, monkeypatch):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    G, y = genotypes(150, 6)
    X, weights = FORMS[form](G), np.arange(150) % 7

    def answers(X):
        fit = pickle.loads(pickle.dumps(ri.bma(X, y, weights=weights, include="x4")))
        binary = ri.bma(X, y > 0, family="binomial")
        yield from (fit.coef, fit.predict(X, 0.9), fit.predict(), ri.select(fit).table.elpd)
        yield ri.project(fit, ["x3", "x1"]).predict(X)
        yield from (binary.inclusion, binary.predict(X, 0.9), ri.project(binary, "x1").coef)
        yield ri.horseshoe(X, y, draws=100, rng=0).predict(X)
        yield from (ri.select(fit, cv=3).table.elpd, ri.select(binary, cv=2).table.elpd)

    for found, expected in zip(answers(X), answers(floats(X)), strict=True):
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("form", ["int8", "csr"])
def test_a_tall_matrix_is_never_copied_as_floats(form):
    share = 0.6 if pd.__version__ < "3" else 0.5  # pandas 2 makes more copies of the bytes
    G, y = genotypes(200_000, 100)
    X = FORMS[form](G)
    tracemalloc.start()
    fit = ri.bma(X, y, max_size=2, n_jobs=1)
    fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.inclusion["x1"] > 0.99
    assert peak < share * 8 * G.size


@pytest.mark.parametrize("form", ["int8", "csr"])
def test_a_horseshoe_and_its_search_make_no_copy_of_a_tall_matrix_as_floats(form):
    G, y = genotypes(100_000, 100)
    X = FORMS[form](G)
    ri.select(ri.horseshoe(G[:50, :3], y[:50], rng=0), cv=2)  # imports are not counted
    tracemalloc.start()
    fit = ri.horseshoe(X, y, n_jobs=1, rng=0)
    path = ri.select(ri.Reference.from_fit(fit, 50), cv=2, max_size=1, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.ranking == ["x1"]
    assert peak < 0.8 * 8 * G.size


@pytest.mark.parametrize(
    ("form", "family"), [("int8", "binomial"), ("csr", "binomial"), ("int8", "cox")]
)
def test_other_families_make_no_copy_of_a_tall_matrix_as_floats(form, family):
    G, y = genotypes(40_000, 300)
    X, y = FORMS[form](G), response(family, y)
    tracemalloc.start()
    fit = ri.bma(X, y, family=family, max_size=2, n_jobs=1, rng=0)
    if family != "cox":  # whose baselines take as much memory, whatever the columns
        fit.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.inclusion["x1"] > 0.99
    assert peak < 0.85 * 8 * G.size


@pytest.mark.parametrize("family", ["binomial", "negative-binomial", "categorical"])
def test_an_expansion_that_is_summed_over_rows_is_that_of_floats(family, monkeypatch):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    monkeypatch.setattr(quadratic, "_CELLS", 10_000)
    G, y = genotypes(1000, 40)
    y = y > 0 if family == "binomial" else np.digitize(y, [0, 1])
    options = {"family": family, "include": "x4", "max_size": 3, "n_jobs": 1, "rng": 0}
    found, expected = (ri.bma(X, y, **options) for X in (G, floats(G)))
    assert found.fitted.scorer.design.compact and "Gaussian expansion" in found.summary()
    assert_allclose(found.inclusion, expected.inclusion, atol=1e-5)
    assert_allclose(found.coef, expected.coef, atol=1e-4)


WIDE_FORMS = FORMS | {
    "negative": lambda G: (G * 127 - 127).astype("i1"),
    "uint8": lambda G: 255 - G.astype("u1"),
    "mostly full": lambda G: sparse.csr_array(G - 1.0),
    "duplicates": lambda G: sparse.csr_array(
        (
            np.repeat(G / 3, 2),
            np.indices(G.shape)[1].repeat(2),
            np.arange(len(G) + 1) * 2 * len(G.T),
        )
    ),
    "far origin": lambda G: sparse.csc_array(G + 1e9 * (np.arange(G.shape[1]) % 7 == 0)),
    "thin": lambda G: sparse.csr_array(G * (np.arange(len(G)) % 3 == 0)[:, None]),
}


def markers(n, p):
    """With a constant column, exact copies, and columns that x4 and x5 span."""
    G, y = genotypes(n, p)
    G[:, 6], G[:, 7], G[:, 8], G[:, 9] = G[:, 1], 2 - G[:, 1], G[:, 4], 2 - G[:, 5]
    G[:, 10] = np.r_[1 - G[0, 1] % 2, G[1:, 1]]
    return G, y + 2 * G[:, 1]


@pytest.mark.parametrize("form", WIDE_FORMS)
@pytest.mark.parametrize("forced", [(), ("x4", "x5")])
def test_a_wide_average_gives_the_answer_of_floats(form, forced, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    G, y = markers(75, 90)
    X, weights = WIDE_FORMS[form](G), np.arange(75) % 7 if forced else None
    options = {"weights": weights, "include": forced, "max_size": 2, "method": "enumerate"}
    found, expected = (ri.bma(each, y, **options) for each in (X, floats(X)))
    geometry = found.fitted.space.geometry
    assert isinstance(geometry.columns, CompactColumns)
    assert_allclose(geometry.basis, expected.fitted.space.geometry.basis, atol=1e-12)
    assert_allclose(found.inclusion, expected.inclusion, atol=1e-9)
    assert_allclose(found.coef, expected.coef, rtol=1e-7, atol=1e-9)
    for table in "credible_sets", "groups":
        pd.testing.assert_frame_equal(getattr(found, table)(), getattr(expected, table)())
    found.save(tmp_path / "fit")
    for fit in pickle.loads(pickle.dumps(found)), ri.load(tmp_path / "fit"):
        assert_allclose(fit.predict(X), expected.predict(floats(X)), atol=1e-5)


@pytest.mark.parametrize("form", ["negative", "csr", "thin"])
@pytest.mark.parametrize("columns", [300, 2500])  # with a Gram matrix, and without
def test_chains_on_a_wide_matrix_take_the_steps_that_they_take_on_floats(
    form, columns, monkeypatch
):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    G, y = markers(250, columns)
    options = {"weights": 1 + np.arange(250) % 3, "include": ["x4", "x5"], "tolerance": 0.02}
    X = WIDE_FORMS[form](G)
    found, expected = (ri.bma(each, y, rng=0, n_jobs=2, **options) for each in (X, floats(X)))
    assert found.method == "mcmc" and found.inclusion[["x1", "x6", "x7", "x10"]].sum() > 0.9
    assert_allclose(found.inclusion, expected.inclusion, atol=1e-5)
    assert_allclose(found.predict(X, 0.9), expected.predict(X, 0.9), atol=1e-4)


@pytest.mark.parametrize("form", ["int8", "csr"])
def test_the_other_methods_give_the_answer_of_floats_on_a_wide_matrix(form, monkeypatch):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    G, y = genotypes(40, 20)
    G[1:, 9], G[0, 9] = 0, 1  # so that it is constant in a fold

    def answers(X):
        fit = ri.bma(X, y, max_size=2)
        yield from (ri.select(fit, cv=3, max_size=2, rng=0).table.elpd, ri.project(fit, "x1").coef)
        yield ri.bma(X, y, max_size=1, backend="reference").inclusion
        yield ri.bma(X, y, max_size=2, prior=ri.priors.Compatible("marginal")).inclusion
        for backend in "cython", "reference":
            binary = ri.bma(X, y > 0, family="binomial", max_size=1, backend=backend)
            yield binary.effects()[["inclusion", "mean"]]
        yield ri.select(binary, cv=2, max_size=1, rng=0, backend="cython").table.elpd
        yield ri.horseshoe(X, y, draws=100, rng=0).coef

    with warnings.catch_warnings(action="ignore", category=ri.AccuracyWarning):
        for found, expected in zip(answers(FORMS[form](G)), answers(floats(G)), strict=True):
            assert_allclose(found, expected, atol=1e-6)


def response(family, y):
    """From a Gaussian one."""
    if family == "cox":
        return np.c_[np.exp(-y), np.arange(len(y)) % 4 > 0]
    if family in ("ordinal", "categorical", "negative-binomial"):
        return np.digitize(y, [0, 1])
    return y > 0.5 if family == "binomial" else y


@pytest.mark.parametrize("form", ["negative", "csr"])
@pytest.mark.parametrize("family", ["binomial", "negative-binomial", "categorical", "cox"])
@pytest.mark.parametrize("method", ["expansion", "walk"])
def test_other_families_give_the_answer_of_floats_on_a_wide_matrix(
    form, family, method, monkeypatch
):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    if method == "walk":
        monkeypatch.setattr(engine, "_by_expansion", lambda *_: None)
    G, y = genotypes(120, 130)
    X, y = WIDE_FORMS[form](G), response(family, y + G[:, 1])
    options = {"family": family, "include": "x4", "tolerance": 0.02, "max_size": 4, "rng": 0}
    options["weights"] = 1 + (np.arange(120) % 9 == 0)
    found, expected = (ri.bma(each, y, method="mcmc", **options) for each in (X, floats(X)))
    assert isinstance(found.fitted.scorer.design.columns, CompactColumns)
    assert_allclose(
        found.fitted.scorer.design.columns, expected.fitted.scorer.design.columns, 0, 1e-9
    )
    # Rounding can break a tie between rare markers either way, and then the chains part.
    assert_allclose(found.inclusion, expected.inclusion, atol=0.03)
    models = np.random.default_rng(0).random((20, len(G.T) - 2)) < 0.03
    scores = [fit.fitted.scorer.score(models) for fit in (found, expected)]
    assert_allclose(scores[0].log_marginal, scores[1].log_marginal, atol=1e-6)
    assert_allclose(scores[0].mean, scores[1].mean, atol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "student-t", "negative-binomial", "ordinal", "cox"])
def test_an_expansion_of_wide_data_agrees_with_a_list_of_the_models(family):
    G, y = genotypes(90, 100)
    y, options = response(family, y + G[:, 1] / 2), {"family": family, "max_size": 2, "rng": 0}
    found = ri.bma(G, y, method="mcmc", tolerance=0.01, **options)
    assert "Gaussian expansion" in found.summary()
    assert_allclose(
        found.inclusion, ri.bma(G, y, method="enumerate", **options).inclusion, atol=0.03
    )


@pytest.mark.parametrize(("family", "rows"), [("binomial", 90), ("cox", 90), ("cox", 400)])
def test_an_expansion_of_compact_data_with_more_rows_than_columns(family, rows, monkeypatch):
    monkeypatch.setattr(tables, "COMPACT_CELLS", 0)
    monkeypatch.setattr(quadratic, "_in_the_span", None)  # which would copy them
    G, y = genotypes(rows, 60)
    y, options = response(family, y + G[:, 1] / 2), {"family": family, "max_size": 2, "rng": 0}
    found = ri.bma(G, y, method="mcmc", tolerance=0.01, **options)
    assert "Gaussian expansion" in found.summary()
    exact = ri.bma(floats(G), y, method="enumerate", **options)
    assert_allclose(found.inclusion, exact.inclusion, atol=0.03)


def test_many_columns_do_not_chase_the_outliers_of_an_expansion():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(100, 300))
    fit = ri.bma(X, X[:, 1] + rng.standard_t(4, 100), family="student-t", tolerance=0.02, rng=0)
    assert fit.inclusion["x1"] > 0.9 and fit.inclusion.sum() < 4


@pytest.mark.parametrize("form", ["int8", "thin"])
def test_a_wide_matrix_is_never_copied_as_floats(form):
    """The sampler's caches take 70 MB whatever the data, so the matrix must be large."""
    G, y = genotypes(5000, 5100)
    X = WIDE_FORMS[form](G)
    tracemalloc.start()
    fit = ri.bma(X, y, include="x4", tolerance=0.02, n_jobs=1, rng=0)
    sets = fit.credible_sets()["terms"].tolist()
    fit.summary(), fit.predict(X[:200], 0.9), fit.predict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("x1",) in sets
    assert peak < 0.85 * 8 * G.size


@pytest.mark.parametrize(("form", "family"), [("int8", "binomial"), ("csr", "cox")])
@pytest.mark.parametrize("method", ["expansion", "walk"])
def test_other_families_read_a_wide_matrix_a_part_at_a_time(form, family, method, monkeypatch):
    sizes, dense = [], compact._dense
    monkeypatch.setattr(compact, "_dense", lambda x: sizes.append(np.prod(x.shape)) or dense(x))
    if method == "walk":
        monkeypatch.setattr(engine, "_by_expansion", lambda *_: None)
    G, y = genotypes(1000, 4500)
    X, y = WIDE_FORMS[form](G), response(family, y + G[:, 1])
    fit = ri.bma(X, y, family=family, tolerance=0.05, n_jobs=1, rng=0)
    fit.summary(), fit.predict(X[:50]), fit.credible_sets()
    assert fit.inclusion["x1"] > 0.9
    assert max(sizes) < G.size / 4


def test_draws_that_are_made_in_batches_keep_their_columns():
    rng, family = np.random.default_rng(0), ri.families.NegativeBinomial()
    values = rng.normal(size=(9, 30)) * (rng.random((9, 30)) < 0.1)
    weights, aux = rng.random(9), rng.random((9, 1))
    batches = [Sample.of(family, weights[k], values[k], aux[k]) for k in (slice(4), slice(4, 9))]
    joined = Sample.joined(batches)
    assert len(joined.used) < 30 and (joined.weights == weights).all()
    for found, expected in zip(joined.in_full(30), (values, aux), strict=True):
        assert (found == expected).all()
