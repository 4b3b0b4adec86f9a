r"""The dilution prior.

A model is a set $S$ of $s$ terms, out of $p$. The dilution prior is a sum of two parts,
$$\begin{aligned} \Pi(S) \propto {} & (1 - \varepsilon)\, c_s \prod_{j \in S} w_j \det K_S \\
& + \varepsilon\, b_s \prod_{j \in S} v_j\, [\det K_S > 0]. \end{aligned}$$
$K$ is the terms' correlation matrix, and $K_S$ its rows and columns in $S$. The weights $w_j$ come
from the terms' single-linkage tree, and their sum $m$ is the effective number of predictors. The
second part is the hedge, with $\varepsilon = 1/4$. In it $v_j$ is 1 over the number of exact copies
of term $j$, itself included. The constants $c_s$ and $b_s$ depend on a model's size alone.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import sympy as sp

from refimpl._types import Array, Floats
from refimpl.reference import averaging, dilution, distances, linalg, linkage
from refimpl.symbolic.calculus import integral
from refimpl.theorems import AtMost, Differ, Equal, Let, Step, _sources, theorem
from refimpl.theorems._shared import DETERMINANT_LEMMA, FULL_RANK, SCHUR, SYLVESTER, fitted, square


def _predictors(let: Let, p: int, n: int = 12) -> Floats:
    """Correlated columns of unit length."""
    X = let.real("x", n, p) + let.real("shared", n, 1)
    return X / np.linalg.norm(X, axis=0)


@theorem(
    title="Tree weights",
    prove=[{"p": 4}],
    check=[{"p": 4}, {"p": 6}],
    trials=2,
    source=_sources.GERSTEIN,
)
def tree_weights(
    let: Let,
    p: int,
    *,
    tree_weights: Callable = linkage.tree_weights,
    single_linkage: Callable = linkage.single_linkage,
) -> Iterator[Step]:
    r"""Join $p$ predictors by single linkage on the distances $1 - r^2$, where $r$ is a
    correlation, and put the tree's root at height 1. Going up from the leaves, share the length of
    each branch among the leaves under it, in proportion to the weight that they hold so far. The
    weights $w_j$ sum to
    $$m = 1 + h_1 + \dots + h_{p-1},$$
    where the $h_i$ are the heights of the merges. So $m$ is $p$ for uncorrelated predictors, and 1
    for exact copies: it is an effective number of predictors. Two predictors alone get $1 - r^2/2$
    each.

    Proof. Every branch is shared out once, so the weights sum to the total length of the tree. One
    line runs from height 0 to the root, and each merge ends another at its own height. Two leaves
    each have a branch of length $1 - r^2$, and halve the remaining $r^2$.
    """
    climbed = np.cumsum(let.positive("h", p))
    heights, chain = climbed[:-1] / climbed[-1], np.array([(j, j + 1) for j in range(p - 1)])
    w = tree_weights(chain, heights)
    yield Equal("the weights sum to the tree's length", w.sum(), 1 + heights.sum())
    yield Equal(
        "a pair gets 1 − r²/2 each", tree_weights(chain[:1], heights[:1]), (1 + heights[0]) / 2
    )
    held = heights[1] + heights[0]  # by the first two leaves, when the third joins them
    yield Equal("shares keep their proportions", (w[0] + w[1]) / w[2], held / heights[1])
    if let.symbolic:
        return
    from scipy.cluster.hierarchy import fcluster
    from scipy.cluster.hierarchy import linkage as agglomerate

    terms = [np.linalg.qr(_predictors(let, 1 + (j + 1) // 2 % 3))[0] for j in range(p)]
    apart = [
        1 - np.trace(U @ U.T @ V @ V.T) / np.sqrt(U.shape[1] * V.shape[1])
        for U, V in combinations(terms, 2)
    ]
    tree = agglomerate(apart, "single")
    pairs, heights = single_linkage(np.hstack(terms), np.cumsum([0, *(U.shape[1] for U in terms)]))
    yield Equal(
        "the distances", [linkage.dissimilarity(*pair) for pair in combinations(terms, 2)], apart
    )
    yield Equal("the merges are SciPy's, for terms of any width", heights, tree[:, 2])
    labels = list(fcluster(tree, 2, "maxclust"))
    yield Equal(
        "and so are the clusters", linkage.clusters(pairs[:-1], p), [*map(labels.index, labels)]
    )


def _any_number_of_copies(
    let: Let, *, tree_weights: Callable = linkage.tree_weights
) -> Iterator[Step]:
    n, p, k = let.sizes("n p k")
    share = tree_weights(np.array([[0, 1]]), np.array([sp.S.Zero]))
    yield Equal("a merge at height 0 adds no weight", share, sp.S.Half)
    x, W, w, t = let.real("x", n), let.real("W", n, p), let.positive("w"), let.positive("t")
    yield Equal("a second copy adds no volume", linalg.remove_direction(x, x), 0)
    # det(I + t W W') generates the weighted volumes of the other terms, by size.
    others = let.identity(n) + t * W @ W.T
    none, whole, part = (np.linalg.det(others + t * c * np.outer(x, x)) for c in (0, w, w / k))
    yield Equal("k versions with the weight w/k have the old mass", k * (part - none), whole - none)


@theorem(
    title="The dilution prior is invariant to exact copies",
    prove=[{"k": 2}, {"k": 3}],
    check=[{"k": 2}, {"k": 3}],
    trials=1,
    lemma=_any_number_of_copies,
    assumes=[
        "Exact copies are equally far from every other term, so they climb the tree together.",
        "The normalization theorem.",
        SYLVESTER,
        DETERMINANT_LEMMA,
    ],
    source=_sources.after(_sources.GEORGE),
)
def copy_invariance(
    let: Let,
    k: int,
    *,
    tree_weights: Callable = linkage.tree_weights,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    r"""Replace a predictor by $k$ exact copies. Then the models with any one column space keep
    their total mass, under each part of the dilution prior, and so under their sum. Near copies are
    not covered: the hedge counts them as distinct, so the prior is not continuous at exact copies.

    Proof. The copies merge at height 0 of the tree, and then climb it as the predictor did. So each
    has $1/k$ of its weight $w_j$, and by definition $1/k$ of its $v_j$. The totals of both weights
    stay, and so do the size constants. A set with two copies has no volume, and no mass in either
    part. A set that held the predictor now comes in $k$ versions with the same size and volume,
    each with $1/k$ of the old mass.
    """
    low, rise = let.positive("a"), let.positive("b")
    heights, tree = np.array([low, low + rise]) / (1 + low + rise), [(0, 1), (1, 2)]
    merges = np.array([(0, j) for j in range(3, k + 2)] + tree)
    w, index = tree_weights(np.array(tree), heights), [0, 1, 2] + [0] * (k - 1)
    shared = tree_weights(merges, np.append([0 * low] * (k - 1), heights))
    yield Equal("copies share the weight of one", shared, (w / [k, 1, 1])[index])

    K, pooled = let.kernel("k", 3), [0] * 8
    for S in linalg.subsets(k + 2):
        mass = np.prod(shared[S]) * linalg.minor(K, [index[j] for j in S])
        pooled[sum({1 << index[j] for j in S})] += mass
    before = [np.prod(w[S]) * linalg.minor(K, S) for S in linalg.subsets(3)]
    yield Equal("so each span keeps its weighted volume", pooled, before)
    if let.symbolic:
        return

    def balls(X: Floats, hedge: float) -> list[float]:
        p = X.shape[1]
        law = dilution_prior(X, np.arange(p + 1), freedom=4, hedge=hedge)
        models, centres = ([X[:, S] for S in linalg.subsets(q)] for q in (p, 3))
        return [distances.ball_mass(law, models, centre, 1e-3) for centre in centres]

    novelty, original = np.array([0.2, 0.5, 0.4, 0]), np.array([0, 1, 0, 3])
    weights = dilution.term_weights(np.array([0.4, 0.8, 0.4, 1]), original, novelty)
    yield Equal("copies share both weights", weights, [[0.16, 0.4, 0.16, 0], [0.5, 1, 0.5, 0]])
    X = _predictors(let, 3)
    for name, hedge in ("the first part", 0), ("the hedge", 1), ("their sum", 0.25):
        yield Equal(
            f"ball masses stay put under {name}", balls(X[:, index], hedge), balls(X, hedge)
        )
    near = X[:, index] + 1e-6 * _predictors(let, k + 2)
    near /= np.linalg.norm(near, axis=0)
    yield Differ("near copies do move the hedge", balls(near, 1), balls(X, 1), atol=0.01)


def _three_factors(let: Let) -> Iterator[Step]:
    n, s = let.sizes("n s")
    m, u, X = let.positive("m"), let.real("u", n), let.real("X", n, s)
    for excess in m, 0:  # the two cases of the maximum
        yield AtMost(
            "the ratio of size constants is at most 2", (s + 1) / ((s + 1) / 2 + excess), 2
        )
    height = u @ u - u @ X @ np.linalg.solve(X.T @ X, u @ X)
    yield Equal("the ratio of volumes is |u|² less a square", height, u @ u - square(fitted(X, u)))


@theorem(
    title="Prior odds are at most 2",
    prove=[],
    check=[{"p": 5}],
    trials=2,
    lemma=_three_factors,
    assumes=[
        SCHUR,
        "A leaf's shares of the branches above it add up to at most the root's height, 1.",
    ],
    source=_sources.after(_sources.SCOTT_BERGER),
)
def bounded_prior_odds(
    let: Let,
    p: int,
    *,
    size_ratios: Callable = dilution.size_ratios,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    r"""Let the size constants of the dilution prior's first part have $c_0 = 1/(m + 1)$ and
    $$\frac{c_{s+1}}{c_s} = \frac{s + 1}{\max(m - s,\ (s + 1)/2)},$$
    where $m$ is the effective number of predictors. These are the beta-binomial prior's odds for
    $m$ predictors, capped at 2, and wide data only lower them. Under that part no term has prior
    odds above 2, whatever other terms are in.

    Proof. Adding term $j$ to a set $S$ of size $s$ multiplies its mass by $c_{s+1}/c_s$, by the
    tree weight $w_j$, and by $\det K_{S \cup j} / \det K_S$. The first is at most 2, because of the
    maximum. The second is a sum of shares of the branches above leaf $j$, whose lengths add up to
    1. The third is the squared residual of a unit vector on the others, which is at most 1.
    """
    odds = [1 / (p + 1), *(min(comb(p, s) / comb(p, s + 1), 2) for s in range(p))]
    yield Equal("the ratios are the beta-binomial's, capped", size_ratios(float(p), p), odds)
    X = _predictors(let, p, n=40)
    X[:, 1:3] = np.linalg.qr(X)[0][:, 3:5] / 10 + X[:, :1]  # two near copies of the first
    law = dilution_prior(X / np.linalg.norm(X, axis=0), np.arange(p + 1), hedge=0)
    odds = [law[i | 1 << j] / law[i] for i in range(2**p) for j in range(p)]
    yield AtMost("no term has odds above 2", odds, 2)


def _beta_integral(let: Let) -> Iterator[Step]:
    n, s, out = let.sizes("n s q")
    theta, p = let.positive("theta"), s + out

    def mass(s: Any, p: Any) -> Any:
        z = theta / (1 + theta)  # the odds run over the half line
        return integral(theta**s / (1 + theta) ** p * z.diff(theta), [(theta, 0, sp.oo)], "a mass")

    yield Equal("base case: the null model", sp.gammasimp(mass(0, p)), 1 / (p + 1))
    odds = sp.gammasimp(mass(s + 1, p) / mass(s, p))
    yield Equal("induction step: the odds of one more term", odds, (s + 1) / (p - s))
    one = let.identity(n)
    left = np.trace((one - fitted(let.real("X", n, s), one)) @ (one / n))
    yield Equal("a random unit vector keeps 1 − s/n on s columns", left, 1 - s / n)


@theorem(
    title="The hedge is the beta-binomial prior",
    prove=[],
    check=[{"p": 4}],
    trials=2,
    lemma=_beta_integral,
    source=_sources.after(_sources.SCOTT_BERGER),
)
def hedge_is_beta_binomial(
    let: Let,
    p: int,
    *,
    hedge_ratios: Callable = dilution.hedge_ratios,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    r"""Let there be $p$ distinct terms, and $\nu$ rows less the intercept and the forced columns.
    While $p \le \nu/2$, the hedge is the beta-binomial(1, 1) prior, however correlated the terms: a
    model of $s$ terms has the mass
    $$\int_0^1 \theta^s (1 - \theta)^{p - s}\, d\theta = \frac{1}{(p + 1) \binom{p}{s}}.$$
    With more terms that mass is multiplied by $V_s^f$, where $f = \min(2p/\nu - 1,\ 1)$ and
    $V_s = \prod_{i < s} (1 - i/\nu)$ is the expected squared volume of $s$ unrelated unit columns.

    Proof. The integral is the beta function $B(s + 1,\ p - s + 1)$. It is $1/(p + 1)$ at $s = 0$,
    and each further term multiplies it by $(s + 1)/(p - s)$, which are the ratios that the hedge
    multiplies up. A unit vector $u$ in a random direction has $\mathrm{E}\, u u^\top = I/\nu$, so
    its squared residual on $i$ other columns has the mean
    $\operatorname{tr}(I - P)/\nu = 1 - i/\nu$, where $P$ projects onto them. That does not depend
    on those columns, so the means multiply.
    """
    flat = np.array([1 / ((p + 1) * comb(p, s)) for s in range(p + 1)])
    law = dilution_prior(_predictors(let, p, n=2 * p + 1), np.arange(p + 1), hedge=1)
    yield Equal("the hedge is beta-binomial", law, flat[list(map(len, linalg.subsets(p)))])
    X = _predictors(let, p, n=p + 3)
    stated, default = (dilution_prior(X, np.arange(p + 1), freedom=f) for f in (p + 2, None))
    yield Equal("the intercept takes one row", default, stated)
    for freedom, power in (2 * p, 0), (p + 2, (p - 2) / (p + 2)), (p - 1, 1):
        volume = np.cumprod([1, *(1 - i / freedom for i in range(p))])
        masses = np.cumprod(hedge_ratios(p, freedom, p + 2))
        yield Equal("on few rows it pays the volume", masses, [*flat * volume**power, 0, 0])


def _noise_has_no_evidence(let: Let) -> Iterator[Step]:
    y, (spread, null, rest) = sp.Symbol("y", real=True), let.positive("s", 3)
    noise, signal = (sp.exp(-(y**2) / (2 * v)) / sp.sqrt(2 * sp.pi * v) for v in (1, 1 + spread))
    odds = rest * signal / (null * noise)
    mean = integral(odds * noise, [(y, -sp.oo, sp.oo)], "the mean odds")
    yield Equal("along each direction, the posterior odds have the prior's mean", mean, rest / null)


@theorem(
    title="Noise seldom fills the large models of wide data",
    prove=[],
    check=[{"m": 1000, "bits": 50}, {"m": 9, "bits": 4}],
    trials=1,
    lemma=_noise_has_no_evidence,
    assumes=["Markov's inequality.", "The priors on the slopes are proper."],
    source=_sources.after(_sources.VERZELEN),
)
def wide_sparsity(
    let: Let, m: int, bits: int, *, sparsity: Callable = dilution.sparsity
) -> Iterator[Step]:
    r"""Naming $s$ of $m$ predictors takes $\ell_s = \log_2 \binom{m}{s}$ bits, for $s \le m/2$.
    Let the response hold $h$ bits, and multiply the beta-binomial prior by
    $$a_s = \min(1,\ h/\ell_s)^{12},$$
    which stays at its least value past $m/2$. If the response is pure noise, then the posterior
    odds of the sizes from $k$ up, against the null model, have the mean $\sum_{s \ge k} a_s$. So
    they pass $t$ times that with a probability of at most $1/t$. Without the factor the mean is
    the number of those sizes.

    Proof. A Bayes factor is a ratio of two densities of the data, so its mean under the
    denominator is 1. The posterior odds therefore have the prior odds as their mean. The
    beta-binomial prior gives every size the mass of the null model, which leaves the sum of the
    $a_s$. The rest is Markov's inequality.
    """
    naming = np.array([comb(m, min(s, m // 2)) for s in range(m + 1)], dtype=float)
    factors = sparsity(m, bits, m)
    yield Equal("the factors", np.log(factors), -12 * np.log(np.maximum(np.log2(naming) / bits, 1)))
    yield Equal("there is none if every model can be named", sparsity(m, m, m), 1)
    # On orthogonal columns with unit noise, a model's Bayes factor is a product.
    z = let.rng.normal(size=(4000, 9))
    single, sizes = np.exp(z**2 / 22) / np.sqrt(1.1), np.arange(10)
    by_size = np.mean([np.poly(-row) for row in single], axis=0) / [comb(9, s) for s in sizes]
    large = sparsity(9, 4, 9) * (sizes >= 3)
    yield Equal("on noise the odds have that mean", by_size @ large / large.sum(), 1, atol=0.02)


def _any_number_of_models(let: Let) -> Iterator[Step]:
    models = let.sizes("M")
    first, second, one, values = (let.real(name, models) for name in ("π1", "π2", "1", "q"))
    B = let.kernel("B", models)  # diagonal, with the Bayes factors
    evidence, mean = (lambda prior: prior @ B @ one), (lambda prior: prior @ B @ values)
    mixed = sum(evidence(part) * (mean(part) / evidence(part)) for part in (first, second))
    whole = mean(first + second) / evidence(first + second)
    yield Equal("the parts mix by evidence", whole, mixed / (evidence(first) + evidence(second)))


@theorem(
    title="The posterior mixes the two parts by their evidence",
    prove=[{"p": 2}],
    check=[{"p": 4}],
    trials=2,
    lemma=_any_number_of_models,
    source=_sources.after(_sources.HOETING),
)
def dilution_mixture(
    let: Let,
    p: int,
    *,
    average_over_subsets: Callable = averaging.average_over_subsets,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    r"""Let a prior on models be the sum $\pi_1 + \pi_2$ of two parts, as the dilution prior is, and
    let $B(S)$ be the Bayes factor of the model $S$. The posterior is the mixture of the two parts'
    posteriors, weighted by their evidence $Z_i = \sum_S \pi_i(S) B(S)$:
    $$\Pi(S \mid y) = \frac{Z_1\, \Pi_1(S \mid y) + Z_2\, \Pi_2(S \mid y)}{Z_1 + Z_2}.$$
    So the data $y$ decide how far similar predictors count as versions of one thing.

    Proof. By Bayes' rule $\pi_i(S) B(S) = Z_i\, \Pi_i(S \mid y)$. Add the two, and divide by the
    total $Z_1 + Z_2$.
    """
    models, (factors, values) = linalg.subsets(p), let.positive("b", 2, 2**p)

    def mean(prior: Array) -> Array:
        of_model = (lambda S, x=x: x[models.index(S)] for x in (prior, factors, values))
        return average_over_subsets(p, *of_model)

    first, second = let.positive("pi", 2, 2**p)
    yield Equal("a posterior mean", mean(first), first * factors @ values / (first @ factors))
    mixed = first @ factors * mean(first) + second @ factors * mean(second)
    yield Equal("the parts mix", mean(first + second), mixed / ((first + second) @ factors))
    if let.symbolic:
        return
    X, starts, novelty = _predictors(let, p), np.arange(p + 1), let.rng.uniform(size=p)
    w = linkage.tree_weights(*linkage.single_linkage(X, starts)) * novelty
    c = np.cumprod(dilution.size_ratios(w.sum(), p))
    first = np.array([c[len(S)] * w[S].prod() * linalg.minor(X.T @ X, S) for S in models])
    total = 3 * first + [1 / ((p + 1) * comb(p, len(S))) for S in models]
    law = dilution_prior(X, starts, novelty)
    yield Equal("the dilution prior is such a sum", law, total / total.sum())


def _any_coding(let: Let) -> Iterator[Step]:
    n, d, k = let.sizes("n d k")
    F, C, one = let.real("F", n, d), let.real("C", d, d), let.identity(n)
    yield Equal("recoding keeps a term's projector", fitted(F @ C, one), fitted(F, one))
    parents, move = let.real("Z", n, k), let.real("A", k, d)
    moved, recoded = F + parents @ move, parents @ let.real("B", k, k)
    residuals = moved - fitted(recoded, moved), F - fitted(parents, F)
    yield Equal("adding multiples of its parents keeps its residual", *residuals)


@theorem(
    title="The dilution prior is invariant to coding",
    prove=[{"n": 3}],
    check=[{"n": 14}],
    trials=1,
    lemma=_any_coding,
    assumes=[FULL_RANK],
    source=_sources.after(_sources.GEORGE),
)
def coding_invariance(
    let: Let,
    n: int,
    *,
    term_basis: Callable = dilution.term_basis,
    residual: Callable = linalg.residual,
    dilution_prior: Callable = dilution.dilution_prior,
) -> Iterator[Step]:
    r"""Let each term be an orthonormal basis $U_j$ of its residual on its parents, which for a
    product $ab$ are $a$, $b$ and the intercept. Then the dilution prior depends neither on how a
    factor is coded, nor on the origins of an interaction's parents. Copies of a factor still share
    the mass of one.

    Proof. The prior sees a term of $d_j$ columns only through its projector $P_j = U_j U_j^\top$.
    The tree is built on $\operatorname{tr}(P_i P_j) / \sqrt{d_i d_j}$, and a set's volume does not
    change when a basis is rotated. Recoding keeps a factor's span, and so its projector. Moving the
    origins adds multiples of 1, $a$ and $b$ to $ab$, and the residual on the parents removes them.
    """
    F, coding, one = let.real("f", n, 2), let.real("c", 2, 2), np.ones((n + 1, 1), dtype=int)
    yield Equal(
        "recoding keeps a term's projector", linalg.projector(F @ coding), linalg.projector(F)
    )
    (a, b), (s, t) = let.real("x", 2, n + 1), let.real("origin", 2)
    parents, moved = np.column_stack([one, a, b]), np.column_stack([one, a + s, b + t])
    if let.symbolic:
        yield Equal(
            "origins leave ab's residual alone", residual(parents, (a + s) * (b + t) - a * b), 0
        )
        return

    def prior(*terms: tuple[Floats, Floats]) -> Floats:
        bases = [term_basis(columns, given) for columns, given in terms]
        return dilution_prior(np.hstack(bases), np.cumsum([0] + [U.shape[1] for U in bases]))

    factor, other = np.eye(3)[np.arange(n + 1) % 3, 1:], let.real("g", n + 1, 3)
    rest = [(other, one), (a, one), (b, one)]
    law = prior((factor, one), *rest, (a * b, parents))
    changed = prior((factor @ coding + s, one), *rest, ((a + s) * (b + t), moved))
    yield Equal("coding and origins leave the prior alone", changed, law)
    raw = [prior((factor, one), *rest, (product, one)) for product in (a * b, (a + 9) * b)]
    yield Differ("which raw products do not", raw[0], raw[1])
    copied = prior((factor, one), *rest, (a * b, parents), (factor @ coding, one))
    yield Equal(
        "a copied factor shares its mass",
        dilution.any_of(list(copied), {0, 5}),
        dilution.any_of(list(law), {0}),
    )
