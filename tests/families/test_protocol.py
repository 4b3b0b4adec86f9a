"""A family is one class, no engine asks which one it has, and bad responses are named."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulated_families import GRADES, simulate

import refimpl as ri
from refimpl.cli import main

NAMES = "|".join(ri.families.NAMED) + "|log|identity"
CLASSES = "|".join(name for name in ri.families.__all__ if name not in ("Family", "get_family"))
CLASSES += "|CategoryFamily"
ASKS = re.compile(
    rf"""family(\.\w+)? *([=!]=|(not )?in) *[(\[{{]?("({NAMES})"|({CLASSES})\()"""
    rf"|isinstance\([\w.]*family, [^)]*\b({CLASSES})\b"
)


def test_at_most_three_files_ask_which_family_they_have():
    package = Path(ri.__file__).parent
    sources = [path for path in package.rglob("*.py") if path.parent.name != "families"]
    asking = [path.name for path in sources if ASKS.search(path.read_text("utf-8"))]
    assert len(asking) <= 3, asking
    for line in ('family.link == "log"', "family in (Gaussian(),)", "isinstance(family, Cox)"):
        assert ASKS.search(line)


class PlainGamma(ri.families.Family):
    name, link, auxiliary = "plain gamma", "log", ("shape",)

    def log_density(self, y, eta, weights, shape):
        return weights * stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)

    def cdf(self, y, eta, weights, shape):
        return stats.gamma.cdf(y, shape, scale=np.exp(eta) / shape)


def test_a_family_of_ones_own_does_what_the_built_in_one_does():
    formula, data = simulate("gamma", 50, np.random.default_rng(0), 3)
    own, built_in = (ri.bma(formula, data, family=family) for family in (PlainGamma(), "gamma"))
    assert_allclose(own.inclusion, built_in.inclusion, atol=2e-3)
    assert_allclose(*(fit.predict(data, 0.9, of="response") for fit in (own, built_in)), rtol=0.05)
    draws = built_in.draws(5, rng=0)
    references = [ri.Reference.from_draws(formula, data, draws, f.family) for f in (own, built_in)]
    assert_allclose(*(ri.project(reference, ["x0"]).draws for reference in references), atol=1e-4)
    assert ri.select(references[0], cv=None).ranking == ri.select(references[1], cv=None).ranking


def test_two_categories_are_a_binomial_response_and_the_baseline_does_not_matter():
    formula, data = simulate("categorical", 200, np.random.default_rng(0))
    fits = [
        ri.bma(formula, data, family=ri.families.Categorical(order)) for order in ("abc", "cab")
    ]
    assert_allclose(fits[0].inclusion, fits[1].inclusion, atol=2e-3)
    assert_allclose(fits[0].predict(), fits[1].predict()[list("abc")], atol=0.01)
    two = data.assign(y=(data.y == "b") * 1)
    for family in ("ordinal", "categorical"):
        expected = ri.bma(formula, two, family="binomial").inclusion
        assert_allclose(ri.bma(formula, two, family=family).inclusion, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("family", "rename"),
    [
        ("negative-binomial", {"Intercept": "b_Intercept", "x0": "b_x0", "x1": "b_x1"}),
        ("negative-binomial", {"shape": "alpha"}),
        ("gamma", {"Intercept": "alpha", "x0": "beta[1]", "x1": "beta[2]", "shape": "phi"}),
        ("student-t", {"nu": "df"}),
        ("ordinal", lambda name: re.sub(r"threshold\[(.*)\]", r"\1", name)),
        (
            "ordinal",
            lambda n: f"b_Intercept[{GRADES.index(n[10:14]) + 1}]" if "|" in n else f"b_{n}",
        ),
        ("categorical", lambda name: f"b_mu{name[-2]}_{name[:-3]}"),
        ("cox", {"x0": "beta[0]", "x1": "beta[1]"}),
    ],
)
def test_draws_are_read_under_other_programs_names(family, rename):
    formula, data = simulate(family, 60, np.random.default_rng(0), 2)
    draws = ri.bma(formula, data, family=family).draws(5, rng=0)
    own, *others = (
        ri.Reference.from_draws(formula, data, table, family).posterior
        for table in (draws, draws.rename(columns=rename).iloc[:, ::-1], draws.to_numpy())
    )
    for other in others:
        assert_allclose(np.c_[other.values, other.aux], np.c_[own.values, own.aux])
    with pytest.raises(ri.InputError, match="no column for"):
        ri.Reference.from_draws(formula, data, draws.iloc[:, :-1], family)


def test_bambis_inverse_link_is_not_read_as_a_log():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=50), rng.gamma(5, 1 / 5, 50)
    draws = pd.DataFrame({"Intercept": [0.2], "x": [0.3], "alpha": [5.0]})
    draws.attrs["modeling_interface"] = "bambi"
    logs = {"x": x, "y": np.exp(0.2 + 0.3 * x) * noise}
    assert len(ri.Reference.from_draws("y ~ x", logs, draws, "gamma").posterior) == 1
    with pytest.raises(ri.InputError, match="inverse link"):
        ri.Reference.from_draws("y ~ x", {"x": x, "y": noise / (0.2 + 0.3 * x)}, draws, "gamma")


def test_fractional_weights_on_a_yes_or_no_are_likelihood_weights():
    pima, prior = ri.datasets.load("pima"), ri.priors.AIC()
    halves = pd.concat([pima, pima]).assign(w=np.repeat([0.3, 0.7], len(pima)))
    whole = ri.bma("type ~ .", pima, family="binomial", prior=prior)
    split = ri.bma("type ~ .", halves, family="binomial", weights="w", prior=prior)
    assert_allclose(split.inclusion, whole.inclusion, atol=1e-6)
    assert set(split.predict(None, 0.9, of="response")["upper"]) == {0, 1}


@pytest.mark.parametrize(
    ("family", "left", "y", "message"),
    [
        ("negative-binomial", "y", [1, -2, 0, 3, 1, 1], "'y' is -2 in row 1.*cannot be negative"),
        ("negative-binomial", "y", [1, 2.5, 0, 3, 1, 1], "is 2.5 in row 1.*whole number"),
        ("negative-binomial", "y", [0] * 6, "zero in every row"),
        ("gamma", "y", [1, 2, 0, 3, 1, 1], "is 0 in row 2.*must be positive"),
        ("gamma", "y", [2] * 6, "constant"),
        ("student-t", "y", [6, 2, 8, 2, 10, 18], "no noise"),
        ("gamma", "y", [8, 2, 16, 2, 32, 512], "no noise"),
        ("student-t", "y", [0, 0, 0, 0, 1, 2], "is 0 in 67% of the rows"),
        ("ordinal", "y", list("abcabc"), r"no order.*Ordinal\(categories=\['a', 'b', 'c'\]\)"),
        ("ordinal", "y", pd.Categorical(list("abcabc")), "no order"),
        ("ordinal", "y", pd.Categorical(list("acaaca"), list("abc"), True), "empty category.*'b'"),
        ("categorical", "y", pd.Categorical(list("acaaca"), list("abc")), "empty category.*'b'"),
        (ri.families.Ordinal(categories="ab"), "y", list("abcabc"), "'c', which the categories"),
        (PlainGamma(), "y", [1, 2, -1, 3, 1, 1], "holds -1, whose log density"),
        (PlainGamma, "y", [1] * 6, r"Write PlainGamma\(\)"),
        (type("Odd", (PlainGamma,), {"link": "inverse"})(), "y", [1] * 6, "link 'inverse'"),
        ("categorical", "y", list("aaaaaa"), "'a' in every row"),
        ("categorical", "y", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "6 different values in 6 rows"),
        ("beta-binomial", "y", [0, 1, 0, 1, 1, 0], "number of trials"),
        ("cox", "Surv(t, y)", [0] * 6, "no events"),
        ("cox", "Surv(y, e)", [1, 2, -3, 4, 5, 6], "is -3 in row 2.*cannot be negative"),
        ("cox", "Surv(t, y)", [0, 1, 2, 0, 1, 2], r"Surv\(time, y == 2\)"),
        ("cox", "Surv(t, y)", ["alive", "dead"] * 3, "y == 'dead'"),
        ("cox", "Surv(y, t, e)", [0] * 6, "right censoring"),
        ("cox", "y", [1, 2, 3, 4, 5, 6], r"Surv\(y, event\)"),
        ("gaussian", "Surv(t, e)", [0] * 6, "family='cox'"),
    ],
)
def test_a_response_that_the_family_cannot_have_is_named(family, left, y, message):
    data = {"y": y, "x": [3, 1, 4, 1, 5, 9], "t": [1, 2, 3, 4, 5, 6], "e": [1, 1, 0, 1, 0, 1]}
    with pytest.raises(ri.InputError, match=message):
        ri.bma(f"{left} ~ x", data, family=family)


def test_every_way_to_write_a_censored_response_gives_one_fit():
    _, data = simulate("cox", 60, np.random.default_rng(0))
    data = data.drop(columns="y")
    X, fit = data.filter(like="x"), ri.bma("Surv(time, event) ~ .", data, family="cox")
    assert list(fit.inclusion.index) == list(X)
    for arguments in (
        ("Surv(time, event) ~ .", data.assign(event=data.event + 1)),
        (
            "Surv(time, event=event == 'dead') ~ .",
            data.assign(event=np.where(data.event, "dead", "no")),
        ),
        (X, data[["time", "event"]]),
        (X, data[["event", "time"]].to_records(index=False)),
    ):
        assert_allclose(ri.bma(*arguments, family="cox").inclusion, fit.inclusion)


@pytest.mark.parametrize("family", ["ordinal", "categorical"])
@pytest.mark.parametrize("rare", [0, 1, 3])
@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.filterwarnings("ignore:Pareto k is above")
def test_a_category_that_a_fold_leaves_out_is_unlikely_but_not_impossible(family, rare, cv):
    formula, data = simulate("ordinal", 70, np.random.default_rng(0), 2)
    codes = data.y.cat.codes.to_numpy()
    kept = (codes != rare) | (np.arange(70) == np.argmax(codes == rare))
    path = ri.select(ri.bma(formula, data[kept], family=family), cv=cv)
    alone = path.pointwise.loc[np.argmax(codes == rare)]
    assert alone.between(-12, -2).all() and np.isfinite(path.table.elpd).all()


def test_the_command_takes_events_and_ordered_labels(tmp_path, capsys):
    def run(data, *arguments):
        data.to_csv(tmp_path / "data.csv", index=False)
        status = main(["bma", str(tmp_path / "data.csv"), "--json", *arguments])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    formula, data = simulate("ordinal", 60, np.random.default_rng(0))
    assert "--categories best fair good poor" in run(data, "--target=y", "--family=ordinal")
    found = run(data, "--target=y", "--family=ordinal", "--categories", *GRADES)
    assert_allclose(
        [*found["inclusion"].values()], ri.bma(formula, data, family="ordinal").inclusion
    )
    formula, data = simulate("cox", 60, np.random.default_rng(0))
    found = run(data, "--target=time", "--event=event", "--family=cox", "--exclude=y")
    assert_allclose([*found["inclusion"].values()], ri.bma(formula, data, family="cox").inclusion)


def test_the_estimators_take_many_classes_and_censored_times():
    formula, data = simulate("categorical", 150, np.random.default_rng(0))
    X = data.drop(columns="y").assign(constant=1.0)
    model = ri.estimators.BMAClassifier().fit(X, data.y)
    assert_allclose(model.predict_proba(X), ri.bma(formula, data, family="categorical").predict())
    assert model.coef_.shape == (3, 5) and not model.coef_[0].any() and not model.coef_[:, 4].any()
    assert (
        np.mean(
            model.predict(X) == model.classes_[np.argmax(X @ model.coef_.T + model.intercept_, 1)]
        )
        > 0.95
    )
    _, data = simulate("cox", 150, np.random.default_rng(0))
    selector = ri.estimators.ProjectionSelector(2, family="cox")
    assert selector.fit(data.filter(like="x"), data[["time", "event"]]).support_.tolist() == [
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(
    ("family", "aux", "variance"),
    [
        (ri.families.Gaussian(), [2.0], 4),
        (ri.families.Poisson(), [], np.e),
        (ri.families.NegativeBinomial(), [2.0], np.e + np.e**2 / 2),
    ],
)
def test_new_responses_have_the_mean_and_variance_of_the_family(family, aux, variance):
    eta = np.ones(20_000)
    y = family.draw(np.random.default_rng(0), eta, 1.0, *aux)
    assert y.mean() == pytest.approx(family.mean(eta, *aux)[0], abs=0.06)
    assert y.var() == pytest.approx(variance, rel=0.06)
