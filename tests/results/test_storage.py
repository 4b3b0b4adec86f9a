"""A loaded fit is the fit, holds no rows, and is safe to open."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import refimpl as ri

HALD = ri.datasets.load("hald")


def table(family="gaussian", n=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n), "one": 1.0})
    data["g"], data["k"] = rng.choice(["a", "b", "é"], n), rng.integers(2, size=n)
    data["w"], eta = rng.integers(2, 6, n), 0.8 * data.x + (data.g == "b")
    data.loc[0, "g"] = "rare"
    data["y"] = {
        "binomial": np.where(eta > rng.logistic(size=n), "yes", "no"),
        "poisson": rng.poisson(np.exp(eta)),
        "negative-binomial": rng.poisson(np.exp(eta) * rng.exponential(size=n)),
        "ordinal": np.digitize(eta + rng.logistic(size=n), [-1, 1]),
        "categorical": np.array(list("pqr"))[np.digitize(eta + rng.normal(size=n), [0, 1])],
    }.get(family, np.exp(eta) * rng.gamma(3, size=n))
    return data


@pytest.fixture
def again(tmp_path):
    def again(result, rows=False, **options):
        result.save(tmp_path / "model.fit", rows=rows)
        return ri.load(tmp_path / "model.fit", **options)

    yield again
    plt.close("all")


def assert_same_predictions(fit, loaded, new, **options):
    for of in ("mean", "response"):
        asked = options | {"of": of, "unseen": "average"}
        one, other = (result.predict(new, 0.9, **asked) for result in (fit, loaded))
        assert_frame_equal(other, one, rtol=1e-9)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, change, checksum=False):
    """Apply `change` to the document and the other members. A forger would drop the checksum."""
    content = members(path)
    change(document := json.loads(content["fit.json"]), content)
    if not checksum:
        del document["checksum"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (content | {"fit.json": json.dumps(document)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    ("family", "formula", "options"),
    [
        ("gaussian", "log(y) ~ poly(x, 2) + bs(z, df=4) + g * C(k) + one", {"weights": "w"}),
        ("gaussian", "y ~ scale(x) * C(g, Sum) + z + offset(log(w))", {"include": "z"}),
        ("gaussian", "y ~ x + z + g", {"prior": ri.priors.SpikeSlab(0.001, 10)}),
        ("gaussian", "y ~ I(x * 1e200) + z", {"method": "mcmc", "tolerance": 0.05}),
        ("binomial", "y['no'] ~ x + g", {}),
        ("poisson", "y ~ x + g", {"offset": "z", "prior": ri.priors.BIC()}),
        ("negative-binomial", "y ~ x + g", {}),
        ("gamma", "y ~ x + g", {}),
        ("student-t", "y ~ x + g", {}),
        ("ordinal", "y ~ x + g", {}),
        ("categorical", "y ~ x + g", {}),
        ("cox", "Surv(y, z > 1.5) ~ x + g + strata(k)", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::refimpl.AccuracyWarning")
def test_a_loaded_average_predicts_and_reports_as_the_fit_did(again, family, formula, options):
    data = table(family)
    fit = ri.bma(formula, data, family=family, rng=0, **options)
    loaded, new = again(fit), data[:4].drop(columns="y").assign(g=["rare", "é", "new", "a"])
    assert_same_predictions(fit, loaded, new)
    assert loaded.summary() == fit.summary()
    assert_series_equal(loaded.inclusion, fit.inclusion)
    for report in ("jointness", "groups", "credible_sets", "top_models"):
        assert_frame_equal(getattr(loaded, report)(), getattr(fit, report)())
    assert_frame_equal(loaded.effects(0.8), fit.effects(0.8))
    names = fit.coef.index[(fit.coef.sd > 1e-100) & (fit.effects().inclusion > 0.2)]
    own, other = (result.draws(2000, rng=0)[names] for result in (fit, loaded))
    ends, others = own.quantile([0.1, 0.9]), other.quantile([0.1, 0.9])
    assert_allclose((others - ends) / (ends.loc[0.9] - ends.loc[0.1]), 0, atol=0.15)


@pytest.mark.parametrize("family", ["gaussian", "categorical", "cox"])
def test_a_path_and_a_projection_come_back(again, family):
    data = table(family)[1:]
    fit = ri.bma(f"{'Surv(y)' if family == 'cox' else 'y'} ~ x + z + g", data, family=family)
    path = ri.select(ri.Reference.from_fit(fit, draws=100), cv=2, rng=0)
    loaded = again(again(path))
    assert loaded.summary() == path.summary()
    assert_frame_equal(loaded.table, path.table)
    assert_frame_equal(loaded.proportions, path.proportions)
    assert loaded.plot().has_data()
    for other in (loaded.project(2), again(path.project(2))):
        assert_same_predictions(path.project(2), other, data[:3])
        assert_frame_equal(other.draws, path.project(2).draws)
        assert other.summary() == path.project(2).summary()
        assert other.plot().has_data()
    with pytest.raises(ri.InputError, match="rows=True"):
        loaded.pointwise  # noqa: B018
    assert_frame_equal(again(path, rows=True).pointwise, path.pointwise)


@pytest.mark.parametrize(
    ("family", "formula"),
    [("gaussian", "y ~ s(z) + x + (1 + scale(x) | w)"), ("poisson", "y ~ x + (1 | w)")],
)
def test_group_terms_and_smooths_come_back(again, family, formula):
    data = table(family)
    fit, new = ri.bma(formula, data, family=family, rng=0), data[:3].assign(w=[2, 3, 99], z=4)
    loaded = again(again(fit))
    assert_same_predictions(fit, loaded, new)
    assert loaded.summary() == fit.summary()
    assert_frame_equal(loaded.effects(), fit.effects())
    for name in ("sds", "levels"):
        assert_frame_equal(getattr(loaded.group_effects, name), getattr(fit.group_effects, name))
    loaded = again(fit, rows=True)
    assert_frame_equal(loaded.predict(), fit.predict())
    assert loaded.residuals().corr(fit.residuals()) > 0.9
    if "s(z)" in formula:
        assert_allclose(loaded.curve(), fit.curve(), atol=0.3)


def test_each_submodel_of_a_path_keeps_its_own_group_terms(again):
    data = table().assign(y=lambda d: d.x + 2 * np.sin(2 * d.w) + np.log(d.y))
    reference = ri.Reference.from_fit(ri.bma("y ~ x + z + (1 | w)", data), draws=50)
    path = ri.select(reference, cv=None, search_groups=True)
    loaded = again(path, rows=True)
    for size in range(4):
        assert_same_predictions(path.project(size), loaded.project(size), data[:3])
        assert loaded.project(size).summary() == path.project(size).summary()
        assert_allclose(loaded.project(size).residuals(), path.project(size).residuals())


def test_an_imputed_fit_still_takes_gaps(again):
    data = table()
    gappy = data.assign(x=data.x[10:], z=data.z[:-9], g=data.g[:-15])
    fit = ri.bma("y ~ x + log(z) + g", gappy, missing="impute", imputations=2, rng=0)
    assert_same_predictions(fit, again(fit), gappy.iloc[[1, 50, -1]])
    assert_frame_equal(again(fit, rows=True).predict(), fit.predict())


def test_sufficient_statistics_and_dates_as_levels(again):
    X, y = (HALD - HALD.mean()).drop(columns="y"), HALD.y - HALD.y.mean()
    fit = ri.bma(ri.Sufficient(X.T @ X, X.T @ y, y @ y, len(y)))
    assert_same_predictions(fit, again(fit), X)
    data = table().assign(band=lambda d: pd.cut(d.z, 3))
    data["day"] = pd.Categorical(pd.to_datetime("2020-01-01") + pd.to_timedelta(data.k, "D"))
    fit = ri.bma("y ~ band + day", data, include=["band", "day"])
    assert_frame_equal(again(fit).predict(data), fit.predict(data))


@pytest.mark.parametrize(("n", "p"), [(60, 4), (25, 60)])
def test_no_row_is_kept_unless_asked(again, tmp_path, n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = X[:, 0] * 3 + rng.normal(size=n)
    fit = ri.bma(X, y, rng=0, tolerance=0.05)
    loaded, content = again(fit), members(tmp_path / "model.fit")
    assert_same_predictions(fit, loaded, X[:3] * 3)
    stored = [np.load(io.BytesIO(data)) for name, data in content.items() if name != "fit.json"]
    assert not any(np.isin(array, np.r_[X.ravel(), y]).any() for array in stored)
    assert (b'"factor"' in content["fit.json"]) == (n > p)
    for call in (loaded.predict, loaded.residuals, lambda: ri.select(loaded)):
        with pytest.raises(ri.InputError, match="rows=True"):
            call()
    with pytest.raises(ri.InputError, match="fit them again"):
        loaded.groups(0.5)


def test_with_its_rows_a_loaded_fit_can_be_checked_and_projected(again):
    fit = ri.bma("y ~ x + z + g", table())
    loaded = pickle.loads(pickle.dumps(again(again(fit, rows=True), rows=True)))
    assert_frame_equal(loaded.predict(interval=0.9), fit.predict(interval=0.9))
    assert_allclose(loaded.residuals(), fit.residuals(), atol=0.1)
    assert_allclose(ri.project(loaded, "x").coef, ri.project(fit, "x").coef, atol=0.05)
    for kind in ("inclusion", "models", "coefficients", "density", "residuals"):
        assert loaded.plot(kind, term="x").has_data()


def test_another_process_predicts_the_same(tmp_path):
    fit = ri.bma("y ~ .", HALD)
    fit.save(tmp_path / "model.fit")
    HALD.to_csv(tmp_path / "new.csv")
    line = [sys.executable, "-m", "refimpl", "predict", tmp_path / "model.fit"]
    printed = subprocess.check_output([*line, tmp_path / "new.csv", "--interval", "0.9"])
    assert_frame_equal(pd.read_csv(io.BytesIO(printed)), fit.predict(HALD, 0.9), rtol=1e-9)


def test_code_beyond_the_safe_list_needs_trust(again):
    fit = ri.bma("y ~ x1 + np.sinc(x2)", HALD)
    with pytest.raises(ri.InputError, match=r"np\.sinc.*trusted=True"):
        again(fit)
    assert_same_predictions(fit, again(fit, trusted=True), HALD)


@pytest.mark.parametrize(
    ("code", "alias"),
    [
        ("open('ran', 'w')", "_v1_"),
        ("open('ran', 'w')", "open"),
        ("np.save('ran', 1)", "np.save"),
        ("log(_v1_.to_csv('ran'))", "_v1_"),
        ("[open('ran', 'w') for _v1_ in [1]]", "_v1_"),
    ],
)
def test_an_edited_formula_does_not_run(tmp_path, monkeypatch, code, alias):
    monkeypatch.chdir(tmp_path)
    ri.bma("y ~ log(x1)", HALD).save("model.fit")
    edit = {"code": code, "columns": [[alias, "x1"]]}
    rewrite(
        "model.fit", lambda fit, _: fit["design"]["layout"]["variables"][0]["part"].update(edit)
    )
    with pytest.raises(ri.InputError):
        ri.load("model.fit").predict(HALD)
    assert [file.name for file in tmp_path.iterdir()] == ["model.fit"]


def test_a_family_of_one_s_own_is_passed_again(again):
    family = ri.families.Latent(inverse_link=np.exp)
    draws = ri.bma("log(y) ~ .", HALD).draws(50, rng=0).drop(columns="sigma")
    submodel = ri.project(ri.Reference.from_draws("y ~ .", HALD, draws, family=family), "x1")
    with pytest.raises(ri.InputError, match="family="):
        again(submodel)
    assert_frame_equal(again(submodel, family=family).predict(HALD), submodel.predict(HALD))


def test_damaged_and_newer_files_get_clear_errors(tmp_path):
    ri.bma("y ~ .", HALD, prior=ri.priors.BIC()).save(path := tmp_path / "model.fit")
    whole = path.read_bytes()
    flipped = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    for content in (b"", whole[: len(whole) // 2], flipped, pickle.dumps(HALD), b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ri.InputError, match="damaged"):
            ri.load(path)

    def with_model(values):
        def change(document, content):
            np.save(buffer := io.BytesIO(), values)
            content["odd.npy"] = buffer.getvalue()
            document["average"]["predictive"]["mixtures"][0]["members"] = {"npy": "odd.npy"}

        return change

    for change, message in [
        (lambda document, _: document.update(version=2), "newer release.*Upgrade"),
        (lambda document, _: document.pop("design"), "damaged"),
        (with_model(np.array([[{}]])), "damaged"),
        (with_model(np.full((16, 4), 99)), "out of range"),
    ]:
        path.write_bytes(whole)
        rewrite(path, change)
        with pytest.raises(ri.InputError, match=message):
            ri.load(path)
    with pytest.raises(ri.InputError, match="No such file"):
        ri.load(tmp_path / "absent.fit")


def test_an_edit_anywhere_is_refused_unless_it_is_trusted(tmp_path):
    fit = ri.bma("y ~ x1 + scale(x2)", HALD)
    fit.save(path := tmp_path / "model.fit")
    whole = path.read_bytes()

    def double_the_means(document, content):
        name = document["average"]["mean"]["npy"]
        np.save(buffer := io.BytesIO(), 2 * np.load(io.BytesIO(content[name])))
        content[name] = buffer.getvalue()

    rewrite(path, lambda *_: None, checksum=True)  # packing it again is no edit
    assert_same_predictions(fit, ri.load(path), HALD)
    for change in [
        lambda document, _: document["design"].update(remarks=[5]),
        lambda document, _: document["average"].update(lines=[None]),
        lambda document, _: document["design"]["layout"]["variables"][0].update(suffixes=[]),
        double_the_means,
    ]:
        path.write_bytes(whole)
        rewrite(path, change, checksum=True)
        with pytest.raises(ri.InputError, match=r"edited after it was saved.*trusted=True"):
            ri.load(path)
    assert_allclose(ri.load(path, trusted=True).coef["mean"], 2 * fit.coef["mean"])


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    fit = ri.bma("y ~ .", HALD, prior=ri.priors.BIC())
    fit.save(path := tmp_path / "model.fit")
    whole = path.read_bytes()
    fit.save(path)
    assert path.read_bytes() == whole

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(ri.InputError, match="No space left"):
        ri.bma("y ~ x1", HALD).save(path)
    assert path.read_bytes() == whole
    assert list(tmp_path.iterdir()) == [path]
