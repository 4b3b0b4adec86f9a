"""ri.select."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from projection_tools import FAMILIES, HARD, BruteForce, example, hard_case, mixed_frame, reference
from scipy import stats
from scipy.special import log_softmax, logsumexp
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit

import refimpl as ri
from refimpl.core import costs
from refimpl.reference.linalg import exact
from refimpl.reference.projection import project_gaussian
from refimpl.reference.search import forward_search, validated_search
from refimpl.selection.scoring import psis
from refimpl.selection.search import bounds
from refimpl.selection.validation import study

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k is above")
from_draws = ri.Reference.from_draws


def flat_posterior(X, y, count=400, seed=0):
    """Exact draws under a flat prior."""
    rng, A = np.random.default_rng(seed), np.column_stack([np.ones(len(X)), X])
    beta, rss = np.linalg.lstsq(A, y, rcond=None)[:2]
    sigma = np.sqrt(rss / rng.chisquare(len(A) - len(beta), count))[:, None]
    noise = rng.normal(size=(count, len(beta))) @ np.linalg.cholesky(np.linalg.inv(A.T @ A)).T
    return np.hstack([beta + sigma * noise, sigma])


def refittable(X, y, seen=None):
    def refit(rows):
        if seen is not None:
            seen.append(rows)
        return flat_posterior(X[rows], y[rows])

    return from_draws(X, y, flat_posterior(X, y), refit=refit)


@pytest.mark.parametrize("backend", ["cython", "reference"])
def test_psis_agrees_with_arviz(backend):
    from arviz_stats.base import array_stats

    ratios = np.random.default_rng(0).normal(size=(6, 400)) * np.geomspace(0.1, 4, 6)[:, None]
    log_weights, k = array_stats.psislw(-ratios, r_eff=1)
    weights, ours = psis.smooth(ratios, backend)
    assert_allclose(ours, k, atol=1e-9)
    assert_allclose(weights, np.exp(log_weights), rtol=1e-8)
    assert not psis.unreliable(*psis.smooth(np.zeros((1, 400)))).any()
    assert psis.unreliable(*psis.smooth(np.zeros((1, 3)))).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_validated_loo_agrees_with_brute_force(family):
    ref = reference(family, n=11, p=3, spread=0.3)
    judge, path = BruteForce(ref), ri.select(ref, max_size=2, eval_clusters=1)
    rankings, lpd = zip(*(judge.validated(i, 2, True) for i in range(11)), strict=True)
    assert path.ranking == [f"x{j}" for j in judge.search(np.full(60, 1 / 60), 2)]
    assert_allclose(path.pointwise[[0, 1, 2]], lpd, atol=1e-6)
    assert_allclose(path.table.elpd_se, np.sqrt(11) * np.std(lpd, axis=0, ddof=1), atol=1e-5)
    for name, shares in path.proportions.items():
        assert_allclose(shares, np.mean(np.array(rankings) == int(name[1]), axis=0))


def test_draw_by_draw_scores_agree_with_brute_force():
    ref = reference("gaussian", n=12, p=3, spread=0.4)
    judge, path = BruteForce(ref), ri.select(ref)
    assert_allclose(
        path.pointwise[[0, 1, 2, 3]], [judge.validated(i, 3, False)[1] for i in range(12)]
    )
    assert_allclose(path.table.iloc[-1][["diff", "diff_se", "kl"]].astype(float), 0, atol=1e-10)
    assert_allclose(path.table.kl[2], path.project(2).kl)


def test_select_is_the_textbook_search():
    X, y, B, _ = example("gaussian", n=25, p=5, draws=20, spread=0.3)  # too few draws to smooth
    path = ri.select(from_draws(X, y, B))
    scores = validated_search(X, y, B[:, 0] + X @ B[:, 1:-1].T, B[:, -1] ** 2, 5)
    assert path.proportions.to_numpy().max(axis=1).min() < 1
    assert_allclose(path.pointwise.iloc[:, :-1], scores)


def test_one_cluster_is_never_scored_in_sample():
    X, y, _, _ = example("gaussian", p=10)
    path = ri.select(refittable(X, y), validate_search=False, eval_clusters=1)
    assert abs(path.table["diff"].iloc[-1]) < 1.5 and path.proportions is None


def test_the_cv_criterion_agrees_with_brute_force():
    ref = reference("gaussian", n=12, p=4, spread=0.4)
    judge, path = BruteForce(ref), ri.select(ref, criterion="cv", max_size=1)
    A = np.array([judge.loo_weights(i) for i in range(12)])
    densities = [judge.densities([j]).T for j in range(4)]
    assert path.ranking == [f"x{np.argmax([logsumexp(d, 1, A).sum() for d in densities])}"]
    for f in range(12):
        both = A * A[f] / (A @ A[f])[:, None]
        best = np.argmax([np.delete(logsumexp(d, 1, both), f).sum() for d in densities])
        assert_allclose(path.pointwise[1][f], logsumexp(densities[best][f], b=A[f]))


def test_only_a_fixed_search_gains_on_noise():
    gains = []
    for seed in range(6):
        X, y = np.split(np.random.default_rng(seed).normal(size=(80, 31)), [30], axis=1)
        ref = from_draws(X, y[:, 0], flat_posterior(X, y[:, 0], 1000))
        tables = [ri.select(ref, validate_search=v, max_size=4).table for v in (False, True)]
        gains.append([table.elpd[4] - table.elpd[0] for table in tables])
    fixed, validated = np.mean(gains, axis=0)
    assert fixed > 2 and validated < -2


@pytest.mark.parametrize(
    ("family", "n", "clusters"),
    [
        ("binomial", 60, 5),
        ("poisson", 60, 1),
        ("poisson", 300, 1),
    ],
)
def test_screening_changes_no_answer(family, n, clusters, monkeypatch):
    X, y, B, options = example(family, n=n, p=7, spread=0.05)
    X[:, 6] = 2 * X[:, 1]
    X[0, 0] = 10 + 30 * (family == "poisson")  # an ill-conditioned Hessian
    B[:, 3:] += 0.05 - B[:, 3:].mean(axis=0)  # close rivals
    ref = from_draws(X, y, B, **options)
    screened = ri.select(ref, search_clusters=clusters, max_size=5)
    monkeypatch.setattr(bounds, "contenders", lambda mass, lower, upper, alive: alive)
    everything = ri.select(ref, search_clusters=clusters, max_size=5)
    assert screened.proportions.to_numpy().max(axis=1).min() < 1
    assert screened.proportions.equals(everything.proportions)
    assert_allclose(screened.pointwise, everything.pointwise)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cloglog"])
def test_order_units_backend_and_threads_change_nothing(family):
    X, y, B, options = example(family, n=20, draws=30)
    X, ref = pd.DataFrame(X).add_prefix("x"), from_draws(X, y, B, **options)
    settings = {"search_clusters": 3, "eval_clusters": 2, "max_size": 3}
    path = ri.select(ref, n_jobs=1, **settings)
    assert ri.select(ref, n_jobs=2, **settings).table.equals(path.table)
    draws = pd.DataFrame(B, columns=["Intercept", *X, "sigma"][: B.shape[1]])
    draws = draws.assign(
        x0=draws.x0 / 1e12, x1=draws.x1 * 1e12, Intercept=draws.Intercept - 1e5 * draws.x2
    )
    X = X.assign(x0=X.x0 * 1e12, x1=X.x1 / 1e12, x2=X.x2 + 1e5).iloc[::-1, ::-1]
    moved = from_draws(X, y[::-1], draws, family, options["weights"][::-1], options["offset"][::-1])
    for other in ri.select(moved, **settings), ri.select(ref, backend="reference", **settings):
        assert other.ranking == path.ranking
        assert_allclose(other.table.elpd, path.table.elpd, atol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_copy_enters_last_but_a_near_copy_may_be_needed(family):
    X, y, B, options = example(family)
    X[:, 1] = 3 * X[:, 0]
    assert ri.select(from_draws(X, y, B, **options)).ranking[-1] == "x1"
    X[:, 1] = X[:, 0] + 1e-7 * np.random.default_rng(1).normal(size=40)
    B[:, 1:3] = [3 - 1e7, 1e7]
    path = ri.select(from_draws(X, y, B, **options), cv=None)
    assert set(path.ranking[:2]) == {"x0", "x1"}


def test_a_nonlinear_reference_keeps_what_no_term_explains():
    X, y, B, _ = example("gaussian", n=15)
    mu = B[:, :1] + B[:, 1:-1] @ np.sin(2 * X.T)
    ref = ri.Reference.from_predictions(X, y, mu, B[:, -1])
    judge, path = BruteForce(ref), ri.select(ref, eval_clusters=1)
    assert_allclose(path.pointwise.iloc[3, :-1], judge.validated(3, 4, True)[1])
    assert_allclose(path.table.kl[4], path.project(4).kl)


def test_heredity_factors_and_forced_terms():
    fit = ri.bma("y ~ a * b + c + g", mixed_frame(), include="c")
    path = ri.select(fit)
    assert sorted(path.ranking) == ["a", "a:b", "b", "g"]
    assert path.proportions["a:b"][[1, 2]].sum() == 0
    assert path.project(1).terms == ["c", path.ranking[0]]
    assert ri.select(ri.bma("y ~ a * b + g", mixed_frame(), heredity=False)).ranking[0] == "a:b"
    ref = ri.Reference.from_fit(ri.bma("y ~ .", mixed_frame()))
    judge = BruteForce(ref)
    order = forward_search(lambda S: judge.project(S, judge.mu.mean(axis=0))[1], 4, 4)
    assert ri.select(ref, cv=None).ranking == ["abcg"[j] for j in order]


@pytest.mark.parametrize("backend", ["cython", "reference"])
def test_exhaustive_search_finds_the_best_allowed_subsets(backend):
    fit = ri.bma("y ~ a * b + c + g + a:c", mixed_frame(n=30), include="c")
    ref = ri.Reference.from_fit(fit, 100)
    terms = ref.design.problem.terms
    path = ri.select(ref, method="exhaustive", backend=backend)
    for size, found in enumerate(path.subsets):
        allowed = [
            S
            for S in itertools.combinations(ref.design.problem.candidates, size)
            if all(i in S or terms[i].forced for j in S for i in terms[j].parents)
        ]
        best = min(allowed, key=lambda S: ri.project(ref, [terms[j].name for j in S]).kl)
        assert set(found) == {terms[j].name for j in best}
    assert set(path.subsets[3]) == {"a", "b", "a:b"}


def test_a_test_set_and_a_fold_score_the_projection_of_a_refit():
    X, y, _, _ = example("gaussian")
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    trained = from_draws("y ~ .", data[:30], flat_posterior(X[:30], y[:30]))
    tested = ri.select(trained, test=data[30:])
    sub = tested.project(2)
    means = (
        sub.draws.Intercept.to_numpy()
        + data[30:][sub.terms].to_numpy() @ sub.draws[sub.terms].T.to_numpy()
    )
    lpd = np.log(stats.norm.pdf(y[30:, None], means, sub.draws.sigma).mean(axis=1))
    assert_allclose(tested.pointwise[2], lpd)
    assert_allclose(tested.table.rmse[2], np.sqrt(np.mean((y[30:] - means.mean(axis=1)) ** 2)))
    folded = ri.select(refittable(X, y), cv=PredefinedSplit([-1] * 30 + [0] * 10))
    assert_allclose(folded.pointwise, tested.pointwise)
    arrays = from_draws(X[:30], y[:30], flat_posterior(X[:30], y[:30]))
    assert_allclose(ri.select(arrays, test=(X[30:], y[30:])).pointwise, tested.pointwise)


def test_splitters_and_groups_decide_what_a_refit_sees():
    X, y, _, _ = example("gaussian")
    groups = np.arange(40) // 4
    for cv in 5, GroupKFold(5):
        seen = []
        path = ri.select(refittable(X, y, seen), cv=cv, groups=groups)
        assert [set(np.bincount(groups[rows])) <= {0, 4} and len(rows) for rows in seen] == [32] * 5
        assert_allclose(path.proportions.sum(axis=1), 1)
    assert ri.select(refittable(X, y), cv=TimeSeriesSplit(3)).pointwise.index[0] == 10


def test_a_high_pareto_k_is_refitted_or_reported():
    X, y, _, _ = example("gaussian")
    y[7] += 25
    with pytest.warns(ri.AccuracyWarning, match="'7'.*refit="):
        assert 7 in ri.select(from_draws(X, y, flat_posterior(X, y))).unreliable
    path = ri.select(refittable(X, y))
    assert 7 in path.refitted and path.unreliable.empty
    exact = ri.select(refittable(X, y), cv=[(np.delete(np.arange(40), 7), [7])])
    assert_allclose(path.pointwise.loc[7], exact.pointwise.loc[7])


def test_a_refit_reweights_the_models_of_a_sampled_fit():
    X, y, _, _ = example("gaussian", n=150, p=6)
    fit, rows = ri.bma(X, y > 0, family="binomial", method="mcmc", rng=0), np.arange(3, 150)
    again = fit.refitted(1000, np.random.default_rng(0), rows).posterior
    exact = ri.bma(X[rows], y[rows] > 0, family="binomial", method="enumerate")
    assert (
        again.account.startswith("Sampled models")
        and abs(fit.inclusion - exact.inclusion).max() > 0.03
    )
    assert_allclose(again.inclusion, exact.inclusion, atol=0.02)


def test_many_doubtful_rows_share_a_few_refits():
    X, y, _, _ = example("gaussian", n=400)
    rare = np.eye(400)[:, [0, 2, 4, 6]] + np.eye(400)[:, [1, 3, 5, 7]]  # pairs that share a column
    X, seen = np.hstack([X, rare]), []
    y[:8] += np.tile([2.5, -2.5], 4)
    ref = refittable(X, y, seen)
    each = ri.select(ref)
    assert len(seen) == len(each.refitted) >= 6 and "without each" in each.summary()
    seen.clear()
    shared = ri.select(ref, max_refits=2)
    assert (
        len(seen) == 2 and shared.refitted.equals(each.refitted) and "2 groups" in shared.summary()
    )
    for rows in seen:
        assert np.isin(np.arange(8), rows).reshape(4, 2).any(axis=1).all()
    assert_allclose(shared.pointwise["reference"], each.pointwise["reference"], rtol=0.2)
    assert_allclose(shared.proportions.sum(axis=1), 1)


@pytest.mark.parametrize("fit", [ri.bma, ri.horseshoe])
def test_a_level_that_a_fold_never_sees(fit):
    data = mixed_frame(n=30)
    data.loc[0, "g"] = "z"
    path = ri.select(fit("y ~ a + g", data, rng=0), cv=3)
    assert np.isfinite(path.pointwise).all(axis=None) and path.pointwise.min(axis=None) > -30


@pytest.mark.parametrize("odd", ["a first level", "z last level"])
def test_an_unseen_level_is_not_scored_as_the_baseline(odd):
    data = mixed_frame(n=90)
    data["y"] = data.a + data.c / 3 + data.g.map({"u": -9, "v": 0, "w": 9})
    data.loc[1, "g"] = odd  # its response is that of the middle level
    path = ri.select(ri.bma("y ~ a + g", data))
    assert 1 in path.refitted and path.pointwise.loc[1, [2, "reference"]].min() > -3


def test_a_row_that_the_reference_needs_is_reweighted_and_reported():
    data = mixed_frame(n=30)
    data.loc[0, "g"] = "z"  # without this row, a forced coefficient has no posterior
    ref = ri.Reference.from_fit(ri.bma("y ~ a + g", data, include="g"))
    with pytest.warns(ri.AccuracyWarning, match="'0'.*cannot be refitted.*g.T.z"):
        path = ri.select(ref)
    assert path.unreliable.tolist() == [0] and 0 not in path.refitted
    ref.refit = None
    assert_allclose(path.pointwise.loc[0], ri.select(ref).pointwise.loc[0])
    with pytest.raises(ri.InputError, match=r"fits all the rows.*cv='loo'.*g.T.z"):
        ri.select(ri.bma("y ~ a + g", data, include="g"), cv=3)


def test_a_perfect_fit_in_one_fold_is_not_taken_for_the_whole():
    X = example("gaussian")[0]
    y = X[:, 0] - X[:, 1] + np.eye(40)[3]
    selector = ri.estimators.ProjectionSelector().fit(X, y)
    assert selector.path_.unreliable.tolist() == [3]


@pytest.mark.parametrize("options", [{}, {"eval_clusters": 2}, {"method": "exhaustive"}])
def test_blocks_of_rows_change_no_answer(options, monkeypatch):
    X, y, _, _ = example("gaussian")
    y[7] += 25
    whole = ri.select(refittable(X, y), **options)
    monkeypatch.setattr(study, "_BLOCK_WEIGHTS", 7 * 400)
    blocks = ri.select(refittable(X, y), **options)
    assert_allclose(blocks.pointwise, whole.pointwise, rtol=1e-10)
    assert_allclose(blocks.pareto_k, whole.pareto_k, rtol=1e-8)
    assert blocks.proportions.equals(whole.proportions) and blocks.refitted.equals(whole.refitted)


@pytest.mark.parametrize("kind", [*HARD, "few rows", "origin"])
def test_hard_numbers_are_ranked_and_scored_as_by_fractions(kind):
    X, noise, B, w = hard_case(kind)
    sigma = B[0, -1]
    B = B[0] + (B - B[0]) * sigma / np.sqrt(w.max()) / 8  # as close together as a posterior's
    design = exact(np.column_stack([np.ones(len(X)), X]))
    mu, root = design @ exact(B[:, :-1].T), exact(np.sqrt(w))[:, None]
    y = mu[:, 0].astype(float) + sigma * noise / np.sqrt(w)
    path = ri.select(from_draws(X, y, B, weights=w), validate_search=False, max_size=3)
    ranking = [int(name[1]) for name in path.ranking]

    def fit(S, mu):
        A = design[:, [0, *(j + 1 for j in S)]]
        beta, miss = project_gaussian(A * root, mu * root)
        return A @ beta, sigma**2 + miss.astype(float) / len(y)

    def log_density(mu, variance):
        error = (exact(y)[:, None] - mu).astype(float)
        return stats.norm.logpdf(error, 0, np.sqrt(variance / w[:, None]))

    centre = mu.sum(axis=1, keepdims=True) / 3
    for size, term in enumerate(ranking):
        losses = [fit([*ranking[:size], j], centre)[1][0] for j in range(4)]
        assert_allclose(losses[term], min(losses), rtol=1e-10)
    undo = log_softmax(-log_density(mu, sigma**2), axis=1)  # three draws are not smoothed
    for size in range(4):
        lpd = logsumexp(undo + log_density(*fit(ranking[:size], mu)), axis=1)
        assert_allclose(path.pointwise[size], lpd, rtol=1e-6, atol=1e-6)


def test_a_latent_family_is_scored_by_its_own_likelihood():
    X, y, B, _ = example("poisson")
    family = ri.families.Latent(lambda y, eta: stats.poisson.logpmf(y, np.exp(eta)), np.exp)
    latent, plain = (ri.select(from_draws(X, y, B, f)) for f in (family, "poisson"))
    assert_allclose(latent.reference, plain.reference)
    assert_allclose(latent.table.elpd.iloc[-1], plain.table.elpd.iloc[-1], atol=1e-6)
    with pytest.raises(ri.InputError, match="likelihood"):
        ri.select(from_draws(X, y, B, "latent"))


def test_separation_is_an_error_only_where_it_decides_a_score():
    X = np.linspace(-1, 1, 20)[:, None]
    certain = np.tile(X.T > 0, (30, 1))
    path = ri.select(ri.Reference.from_predictions(X, X[:, 0] > 0, certain, family="binomial"))
    assert_allclose(path.table.elpd, [20 * np.log(0.5), 0], atol=1e-9)
    with pytest.raises(ri.InputError, match="does not converge"):
        ri.select(ri.Reference.from_predictions(X, X[:, 0] > 0.3, certain, family="binomial"))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_a_single_event_is_scored_and_reported(family):
    X, y = np.random.default_rng(3).normal(size=(20, 2)), np.eye(20)[3]
    path = ri.select(ri.bma(X, y, family=family), rng=0)
    assert "refitted without each" in path.summary() and not len(path.unreliable)
    assert path.pointwise.drop(3).min(axis=None) > -5 and np.isfinite(path.pointwise).all(axis=None)
    assert path.table.kl.max() < 0.1


@pytest.mark.parametrize(("family", "draws"), [("gaussian", 3000), ("binomial", 600)])
def test_points_stand_for_many_draws_of_tall_data(family, draws):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(2000, 3)), rng.normal(0, 1.7, 2000)
    y = X @ [0.8, 0.15, 0] + noise
    fit = ri.bma(X, y if family == "gaussian" else y > 0, family=family)
    first, second = (ri.select(fit, rng=seed) for seed in (0, 1))
    assert "96 points" in first.summary() and first.pareto_k.max() < 0.02
    assert_allclose(first.table["diff"][2], second.table["diff"][2], atol=0.02)
    plain = ri.select(ri.Reference.from_fit(fit, draws))
    assert "points" not in plain.summary()
    assert_allclose(first.table["diff"], plain.table["diff"], atol=0.4)
    assert_allclose(first.pointwise, plain.pointwise, atol=0.02)


def test_condensing_can_be_asked_for_or_refused():
    X, y, _, _ = example("gaussian", n=2000, p=2)
    assert "points" not in ri.select(ri.bma(X, y), condense=False).summary()
    ref = from_draws(X[:300], y[:300], flat_posterior(X[:300], y[:300]))
    points, plain = ri.select(ref, condense=True), ri.select(ref)
    assert "96 points" in points.summary() and "points" not in plain.summary()
    assert_allclose(points.table["diff"], plain.table["diff"], atol=0.1)
    with pytest.raises(ri.InputError, match="condense=False"):
        ri.select(ri.Reference.from_predictions(X, y, [y, -y], 1.0), condense=True)


def test_folds_of_tall_data_take_points_too(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    fit = ri.bma(X, X @ [0.8, 0.1, 0] + rng.normal(size=2000))
    points = ri.select(fit, cv=3)
    monkeypatch.setattr(study, "is_faithful", lambda *arguments: False)
    gap = (points.pointwise - ri.select(fit, cv=3).pointwise).abs().max(axis=None)
    assert 0 < gap < 0.01


def test_a_row_of_high_leverage_keeps_the_draws():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=2000), np.eye(1, 2000)[0]])
    path = ri.select(ri.bma(X, X @ [1, 30] + rng.normal(size=2000)))
    assert "points" not in path.summary() and 0 in path.refitted


def test_pooled_probabilities_do_not_round_past_one():
    X, y, B, _ = example("gaussian")
    X[:5, 0], y[:5] = 20, 1
    path = ri.select(from_draws(X, y > 0, B[:, :-1], "cloglog"), eval_clusters=3)
    assert np.isfinite(path.project(2, clusters=3).kl + path.table.elpd.sum())


def test_accuracy_counts_trials():
    X, y, B, options = example("binomial", spread=0)
    path = ri.select(from_draws(X, y, B, **options), max_size=0)
    positive = B[0, 0] + X @ B[0, 1:] + options["offset"] > 0
    hits = np.where(positive, y, options["weights"] - y)
    assert_allclose(path.reference["accuracy"], hits.sum() / options["weights"].sum())


def test_the_suggested_size():
    X, y, _, _ = example("gaussian", n=300)
    path = ri.select(refittable(X, y))
    size, table = path.suggest_size(), path.table
    assert (table["diff"] + table.diff_se >= -1e-9).idxmax() == size > 1
    assert path.suggest_size(tolerance=-table["diff"][1]) == 1
    assert len(path.project().terms) == size and f"Suggested size {size}" in repr(path)
    assert f"suggested size: {size}" in path.plot().get_legend_handles_labels()[1]
    with pytest.warns(ri.AccuracyWarning, match="No size up to 1.*max_size"):
        assert ri.select(refittable(X, y), max_size=1).suggest_size() is None
    with pytest.raises(ri.InputError, match="Nothing was held out"):
        ri.select(refittable(X, y), cv=None).suggest_size()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 5}, "cannot be refitted"),
        ({"cv": 1}, "Use 2 to 40"),
        ({"cv": "kfold"}, "not understood"),
        ({"cv": [(range(20), range(19, 40))]}, "trains on"),
        ({"cv": [(range(20), [40])]}, "below 40"),
        ({"cv": GroupKFold(3)}, "groups"),
        ({"groups": np.arange(40)}, "groups needs folds"),
        ({"criterion": "aic"}, "criterion"),
        ({"max_size": -1}, "max_size"),
        ({"search_clusters": 0}, "search_clusters"),
        ({"method": "exhaustive"}, "Gaussian"),
        ({"linearize": "yes"}, "linearize"),
        ({"backend": "c"}, "backend"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ri.InputError, match=message):
        ri.select(reference("poisson"), **options)


def test_limits_are_refused_at_once():
    with pytest.raises(ri.InputError, match="at most 2,000 rows"):
        ri.select(reference("gaussian", n=2001), criterion="cv")
    with pytest.raises(ri.InputError, match="would not fit in memory"):
        ri.select(reference("gaussian", p=2000), method="exhaustive")


def test_an_exhaustive_search_is_limited_by_work_and_not_by_terms(monkeypatch):
    ref = reference("gaussian", n=150, p=100, spread=0.01)
    assert set(ri.select(ref, cv=None, method="exhaustive", max_size=3).subsets[3]) == {
        "x0",
        "x1",
        "x2",
    }
    monkeypatch.setattr(costs, "WORK_FOR_BEST_SUBSETS", 1e7)
    with pytest.raises(ri.InputError, match=r"too much work.*max_size=15"):
        ri.select(ref, cv=None, method="exhaustive")


def test_exhaustive_search_minimises_the_loss_that_it_reports(monkeypatch):
    ref = ri.Reference.from_fit(ri.bma("y ~ .", ri.datasets.load("uscrime")))
    forward, best = (ri.select(ref, cv=None, method=m) for m in ("forward", "exhaustive"))
    assert (best.table.kl <= forward.table.kl + 1e-12).all()
    monkeypatch.setattr(costs, "WORK_FOR_EVERY_DRAW", 0)
    pooled = ri.select(ref, cv=None, method="exhaustive")
    assert pooled.subsets != best.subsets
    for size in range(15):
        own, other = (path.project(size, clusters=1).kl for path in (pooled, best))
        assert_allclose(pooled.table.kl[size], own)
        assert own <= other + 1e-12 and best.table.kl[size] <= pooled.project(size).kl + 1e-12


def test_each_fold_of_an_exhaustive_search_minimises_its_own_loss():
    ref = reference("gaussian", n=12, p=4, spread=0.5)
    judge, path = BruteForce(ref), ri.select(ref, method="exhaustive", max_size=2)
    pairs = list(itertools.combinations(range(4), 2))
    losses = np.array([ri.project(ref, [f"x{j}" for j in S]).kl_draws for S in pairs])
    for i in range(12):
        a = judge.loo_weights(i)
        density = judge.densities(pairs[np.argmin(losses @ a)])[:, i]
        assert_allclose(path.pointwise[2][i], logsumexp(density, b=a))


def test_the_progress_bar_ends_full(monkeypatch):
    from tqdm import tqdm

    ends, close = [], tqdm.close
    monkeypatch.setattr(tqdm, "close", lambda bar: (ends.append(bar.total - bar.n), close(bar)))
    X, y, _, _ = example("gaussian")
    y[7] += 25
    for options in {}, {"cv": 4}, {"validate_search": False}, {"method": "exhaustive"}:
        ri.select(refittable(X, y), progress=True, **options)
    assert set(ends) == {0}


@pytest.mark.slow
@pytest.mark.parametrize("cv", ["loo", 3])
def test_a_dask_cluster_gives_the_same_path(cv):
    from distributed import Client
    from joblib import parallel_config

    fit = ri.bma("y ~ .", mixed_frame())
    cluster = Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1")
    with cluster, parallel_config(backend="dask"):
        remote = ri.select(fit, cv=cv)
    assert_allclose(remote.pointwise, ri.select(fit, cv=cv).pointwise)
