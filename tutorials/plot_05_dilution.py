"""
5. Dilution, and why repulsion is not enough
============================================

A table has temperature in Celsius, and somebody adds it in Fahrenheit. No information came in.
Should temperature now be more likely to matter? Under the usual priors on models it is. A prior
*dilutes* if copies share the mass that one predictor had. We find out why repulsion does not
achieve this, and build the default prior, which does.
"""

# %%
# A tiny case, exactly
# --------------------
# Take two uncorrelated predictors and make $m$ copies of the first. What is the prior
# probability that one of the copies is in? The uniform prior counts models, and most models now
# hold a copy. An L-ensemble never takes two copies together, but each is one more way to take one.
# Giving each copy the weight $1/m$ undoes that.
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import refimpl as ri
from refimpl.reference.dilution import any_of, dilution_prior, size_ratios, uniform_prior
from refimpl.reference.ensembles import probability
from refimpl.reference.linalg import exact, identity, subsets
from refimpl.reference.linkage import single_linkage, tree_weights

table = {}
print("copies  uniform   L-ensemble  weighted")
for m in range(1, 5):
    index, copies = [0] * m + [1], set(range(m))
    K = exact(identity(2))[np.ix_(index, index)]
    w = np.array([Fraction(1, m)] * m + [1])
    laws = [[probability(L, S) for S in subsets(m + 1)] for L in (K, w[:, None] * K)]
    table[m] = [any_of(law, copies) for law in [uniform_prior(m + 1), *laws]]
    print("{:<7} {!s:9} {!s:11} {}".format(m, *table[m]))
assert all(row == [1 - 0.5**m, Fraction(m, m + 1), 0.5] for m, row in table.items())

# %%
# Only the weighted law stays put. What the other two do is :theorem:`overcounting`, whatever the
# correlations. So a prior that dilutes needs a volume, to keep copies from entering together, and
# weights, to make them share. It also needs a rule for the size of a model, and we start there.
#
# The beta-binomial prior
# -----------------------
# Let each of $p$ predictors be in with probability $\theta$, independently. A given model of $s$
# predictors then has the mass $\theta^s (1 - \theta)^{p - s}$. We do not know $\theta$, so we give
# it a uniform prior and integrate. The integral is a beta function:
#
# $$
# b_s &= \int_0^1 \theta^s (1 - \theta)^{p - s} \, d\theta \\
# &= \frac{s! \, (p - s)!}{(p + 1)!} = \frac{1}{(p + 1) \binom{p}{s}}.
# $$
#
# There are $\binom{p}{s}$ models of that size, so each of the $p + 1$ sizes is equally likely. From
# the factorials, the prior odds of adding a given predictor to a model of size $s$ are
#
# $$
# \frac{b_{s+1}}{b_s} = \frac{s + 1}{p - s}.
# $$
#
# The first predictor faces odds of $1$ to $p$, so the more candidates you try, the more evidence
# each needs. That is how this prior corrects for multiple testing.
theta, p = sp.Symbol("theta"), 4
b = [sp.integrate(theta**s * (1 - theta) ** (p - s), (theta, 0, 1)) for s in range(p + 1)]
print("mass of one model of each size:", *b)
print("odds of one more predictor:    ", *(b[s + 1] / b[s] for s in range(p)))
assert all(b[s] == 1 / ((p + 1) * sp.binomial(p, s)) for s in range(p + 1))

# %%
# Weights from a tree
# -------------------
# Real predictors are seldom exact copies, so we need weights that pass smoothly from "all one
# thing" to "unrelated". We ask three things of them.
#
# 1. A predictor that is uncorrelated with the rest gets the weight 1.
# 2. Exact copies share the weight that one of them would get.
# 3. A copy changes no other predictor's weight.
#
# Start with two predictors whose correlation is $r$. The share $r^2$ of each one's variance is
# common to both, and $1 - r^2$ is its own. Count the own part in full and split the common part:
#
# $$
# w = (1 - r^2) + \frac{r^2}{2} = 1 - \frac{r^2}{2}.
# $$
#
# Draw that as a tree of height 1. Two branches rise from the leaves to the height $1 - r^2$, where
# they join, and one branch of length $r^2$ goes on to the root. A leaf's weight is its share of the
# branches above it.
#
# The picture extends to any number of predictors. Join the nearest two clusters again and again,
# at the least distance $1 - r^2$ between their members. This is *single linkage*. Then go up from
# the leaves, and share each branch among the leaves under it, in proportion to the weight that they
# hold so far.
#
# .. literalinclude:: /../refimpl/reference/linkage.py
#    :pyobject: tree_weights
#
# Say that $a$ and $b$ join at the height $1/10$, and $c$ joins them at $1/2$. Each of $a$ and $b$
# has its own $1/10$, and half of the $4/10$ above their join, which makes $3/10$. At that height
# $c$ holds $5/10$. They share the last branch, of length $1/2$, in the ratio $3 : 3 : 5$. So $a$
# gets
#
# $$
# \frac{3}{10} + \frac{1}{2} \cdot \frac{3}{11} = \frac{24}{55}.
# $$
#
# An uncorrelated predictor joins only at the root, and keeps its whole branch of length 1. That is
# the first demand. Now copy $a$. The copy joins at height zero and adds no branch. Above that, the
# pair holds just what $a$ held, so it takes the same share of every branch, which meets the other
# two. Sharing each branch *equally* would have broken them.
heights = exact([Fraction(1, 10), Fraction(1, 2)])
trees = {
    ("a", "b", "c"): ([(0, 1), (1, 2)], heights),
    ("a", "copy of a", "b", "c"): ([(0, 1), (1, 2), (2, 3)], exact([0, *heights])),
}
fig, axes = plt.subplots(1, 2, figsize=(7, 2.8), sharey=True, layout="constrained")
for ax, (leaves, (pairs, joins)) in zip(axes, trees.items(), strict=True):
    x, level = 0, 0
    for leaf, height in enumerate(joins, 1):
        ax.plot([x, x, leaf, leaf], [level, height, height, 0], "C0")
        x, level = (x + leaf) / 2, height
    ax.plot([x, x], [level, 1], "C0")
    shares = tree_weights(np.array(pairs), joins)
    ax.set_xticks(range(len(leaves)), map("{}\n{}".format, leaves, shares))
    ax.margins(x=0.15)
axes[0].set_ylabel("height, 1 − r²")
assert list(tree_weights(np.array([(0, 1), (1, 2)]), heights) * 55) == [24, 24, 40]
assert list(shares * 55) == [12, 12, 24, 40]

# %%
# The weights add up to the total length of the branches, which counts the predictors in effect.
#
# .. theorem:: tree_weights
#
# The size constants
# ------------------
# Let $w_j$ be the weights, $m$ their sum, and $K_S$ the correlation matrix of a set $S$ of $s$
# predictors. So far we have a prior of the form
#
# $$
# \Pi_1(S) = c_s \prod_{j \in S} w_j \, \det K_S,
# $$
#
# and the constants $c_s$ are still to be chosen. Suppose that the predictors are $m$ uncorrelated
# things, each entered several times. Copies together have no volume, and the weights of each
# thing's copies sum to 1. So the models that hold a given $s$ of the things have the total mass
# $c_s$. We want that to be the beta-binomial prior on $m$ things, which sets
#
# $$
# c_0 = \frac{1}{m + 1}, \qquad \frac{c_{s+1}}{c_s} = \frac{s + 1}{m - s}.
# $$
#
# With near copies $m$ is not a whole number, and a model can have more than $m$ predictors. As $s$
# nears $m$ these odds grow without limit, and would sweep in any unrelated column. So we cap them
# at 2. Adding a predictor multiplies the mass by these odds, by its weight, and by its $1 - R^2$ on
# the predictors already in. The last two are at most 1, so the cap bounds the whole.
#
# .. literalinclude:: /../refimpl/reference/dilution.py
#    :pyobject: size_ratios
#
# .. theorem:: bounded_prior_odds
#
# With $m = 4$, the odds are those that we found above, until they reach the cap.
first, *odds = size_ratios(Fraction(4), 6)
print(f"c_0 = {first}, and the odds are", *odds)
assert [first, *odds] == [b[0], *(b[s + 1] / b[s] for s in range(3)), 2, 2, 2]

# %%
# The cap has lowered the last of the beta-binomial's odds from 4 to 2. So $\Pi_1$ matches that
# prior only for the smaller sizes, and its masses need not sum to 1. We normalize once, at the end.
#
# The hedge
# ---------
# The volume bets that similar predictors are versions of one thing. Sometimes that is wrong: a year
# and its square are nearly copies, and a curve needs both. Their volume is tiny, so $\Pi_1$ would
# all but forbid the true model. The default prior therefore gives a quarter of its weight to a
# second part, the *hedge*, which counts similar predictors as distinct:
#
# $$
# \Pi(S) &\propto \tfrac34 \, \Pi_1(S) + \tfrac14 \, \Pi_2(S), \\
# \Pi_2(S) &= b_s \prod_{j \in S} v_j \, [\det K_S > 0].
# $$
#
# Here $v_j$ is 1 over the number of exact copies of predictor $j$, itself included, and $b_s$ is
# the beta-binomial mass for the distinct predictors. The bracket is 1 if the columns are linearly
# independent, and 0 if not.
#
# Wide data need two more factors. A model with nearly as many predictors as rows fits anything, and
# the hedge has no volume to hold it back. So it is charged the volume that unrelated columns would
# have. You can ignore this while the rows outnumber the predictors by more than two to one.
#
# .. theorem:: hedge_is_beta_binomial
#
# The other factor is for both parts. The beta-binomial prior gives every size the same mass, even
# sizes at which the rows cannot tell one model from the billions of others that fit as well. Pure
# noise then leaves much of the posterior there. So the prior falls steeply from the size at which
# naming a model takes more bits than the response holds.
#
# .. theorem:: wide_sparsity
#
# This is the whole prior, and its ``w``, ``v``, ``c`` and ``b`` are those of the formulas.
# ``basis`` holds the centred columns, scaled to unit length. With one column for each predictor,
# ``starts`` is $0, 1, \dots, p$. ``novelty`` is 1 unless some terms are forced into every model.
# Then it is each predictor's $1 - R^2$ on them, and multiplies its weight $w_j$.
#
# .. literalinclude:: /../refimpl/reference/dilution.py
#    :pyobject: dilution_prior
#
# .. theorem:: copy_invariance
#
# We need not know which part is right, because the data weigh them. ``fit.hedge_share`` is the
# posterior weight of the hedge.
#
# .. theorem:: dilution_mixture
#
# A factor or an interaction is one *term* of several columns, and the same construction serves.
#
# .. theorem:: coding_invariance
#
# Real data
# ---------
# In Hald's cement data ``x2`` and ``x4`` are nearly one variable, and their weights say so.
hald = ri.datasets.load("hald")
X = (hald - hald.mean()).drop(columns="y")
basis = (X / np.linalg.norm(X, axis=0)).to_numpy()
weights = tree_weights(*single_linkage(basis, np.arange(5)))
print(dict(zip(X.columns, weights.round(3).tolist(), strict=True)))

# With two more copies of x4, the prior probability of x4 or a copy stays the same.
before = any_of(dilution_prior(basis, np.arange(5)), {3})
after = any_of(dilution_prior(basis[:, [0, 1, 2, 3, 3, 3]], np.arange(7)), {3, 4, 5})
print(f"before {before:.6f}, after {after:.6f}")
assert np.allclose(weights[[1, 3]], 0.5, atol=0.05) and np.isclose(before, after)

# %%
# The data prefer ``x2``, and ``x4`` is more likely out than in. Copy ``x4`` often enough, and every
# prior but one reverses that verdict.
fit = ri.bma("y ~ .", hald)
counts = range(1, 9)
tests = [ri.diagnostics.duplication_test(fit, "x4", copies) for copies in counts]
fig, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharey=True, layout="constrained")
for ax, stage in zip(axes, ("prior", "posterior"), strict=True):
    for name, first in tests[0][stage].items():
        copied = [test.loc[name, f"{stage}_copied"] for test in tests]
        ax.plot([0, *counts], [first, *copied], "o-", label=name.partition("(")[0])
    ax.set(title=stage, xlabel="copies of x4 added", ylim=(0, 1.03))
axes[0].set_ylabel("P(x4 or a copy is in)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
assert fit.inclusion["x2"] > 0.5 > tests[-1].posterior.max()
assert [name[:8] for name, p in tests[-1].posterior_copied.items() if p < 0.5] == ["Dilution"]

# %%
# Balls of models
# ---------------
# With near copies, the probability of a single model says little: it is split among versions that
# fit almost alike. Ask instead for the mass of a *ball*: all the models whose column space is
# close to that of a given one.
#
# Two single predictors with the correlation $r$ are at the distance $\sqrt{1 - r^2}$, the sine of
# the angle between them. Larger models meet at several *principal angles*: the least angle between
# a vector of one span and a vector of the other, then the least among the directions at right
# angles to those, and so on.
#
# .. literalinclude:: /../refimpl/reference/distances.py
#    :pyobject: squared_subspace_distance
#
# .. theorem:: model_distances
#
# Add noisy copies of ``x2``. The best model loses most of its probability, and the ball of radius
# 0.05 around it does not.
rng = np.random.default_rng(0)
noisy = hald.assign(**{f"x2_{i}": hald.x2 + rng.normal(0, 0.01, len(hald)) for i in range(3)})
masses = []
for label, data in ("as given", hald), ("with near copies", noisy):
    refit = ri.bma("y ~ .", data)
    alone, ball = (ri.diagnostics.ball_mass(refit, ["x1", "x2"], r).posterior for r in (0, 0.05))
    masses.append(np.array([alone, ball]))
    print(f"{label:17} the model x1 + x2: {alone:.3f}   its ball: {ball:.3f}")
assert (masses[1] / masses[0])[0] < 0.3 and (masses[1] / masses[0])[1] > 0.95

# %%
# The price
# ---------
# Sometimes the small difference between two similar predictors is what matters. The first part bets
# against that, so the dilution prior needs more evidence to accept it. The hedge limits the price.
# Here ``x0`` clearly matters, and we vary the $t$ statistic for adding a near copy ``x1``. Without
# the hedge, the evidence needed grows as the correlation $r$ nears 1. With it, the curves stay
# together.
n = 100
Z = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 11))])).Q[:, 1:]


def pair(r, t):
    X = Z[:, :10].copy()
    X[:, 1] = r * Z[:, 0] + np.sqrt(1 - r**2) * Z[:, 1]
    return X, 10 * Z[:, 0] - t * Z[:, 1] + np.sqrt(n - 3) * Z[:, 10]


def both_in(X, y, model_prior=None):
    fit = ri.bma(X, y, model_prior=model_prior)
    return fit.inclusion[["x0", "x1"]].sum() - fit.any_of(["x0", "x1"])


ts = np.linspace(1, 7, 19)
ordinary = [both_in(*pair(0.99, t), ri.model_priors.BetaBinomial()) for t in ts]
fig, axes = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
needed = {}
for ax, hedge in zip(axes, (0, 0.25), strict=True):
    ax.plot(ts, ordinary, "k--", label="beta-binomial")
    for r in 0.9, 0.99, 0.9999:
        chances = [both_in(*pair(r, t), ri.model_priors.Dilution(hedge=hedge)) for t in ts]
        needed[hedge, r] = np.interp(0.5, chances, ts)
        ax.plot(ts, chances, label=f"r = {r}")
    ax.set(title=f"Dilution(hedge={hedge})", xlabel="t statistic for adding x1")
axes[0].set_ylabel("P(both are in)")
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
assert needed[0, 0.9999] - needed[0, 0.9] > 1 and needed[0.25, 0.9999] - needed[0.25, 0.9] < 0.3
assert min(needed.values()) > np.interp(0.5, ordinary, ts)

# %%
# The hedge has a price of its own. It tells exact copies from near ones, so the prior is **not**
# continuous as near copies become exact. Here is the prior probability of ``x4`` or one of four
# copies, as the noise in the copies vanishes. Only the first part passes smoothly to its limit.
noise = rng.normal(size=(len(hald), 4))
chances = {}
for size in 1e-2, 1e-4, 0:
    columns = np.column_stack([basis, basis[:, [3]] + size * (noise - noise.mean(axis=0))])
    columns /= np.linalg.norm(columns, axis=0)
    laws = (dilution_prior(columns, np.arange(9), hedge=hedge) for hedge in (0, 0.25))
    chances[size] = [any_of(law, {3, 4, 5, 6, 7}) for law in laws]
    print("noise {:<7} first part {:.3f}   with the hedge {:.3f}".format(size, *chances[size]))
assert abs(chances[1e-4][0] - chances[0][0]) < 1e-3 and chances[1e-4][1] > chances[0][1] + 0.04

# %%
# The hedge is also one switch for all the predictors. Once the data need some near copies together,
# ``fit.hedge_share`` is large, and other near copies count as they do under the beta-binomial
# prior. The manual's page on :doc:`the dilution prior </dilution>` gives the measured gains and
# losses.
#
# Exercises
# ---------
# 1. The beta-binomial prior corrects for the number of predictors. Work out its prior probability
#    that one of $m$ copies is in, and check it. Does it dilute?
# 2. You believe that the contrast between two similar predictors matters. How do you avoid paying
#    the price, without giving up the prior?
# 3. The prior is invariant to copies. Find a prior on coefficients under which the posterior is
#    not.
#
# Solutions
# ---------
# **1.** It is $\int_0^1 [1 - (1 - \theta)^m] \, d\theta = m / (m + 1)$, so it does not.
m = 5
test = ri.diagnostics.duplication_test(fit, "x4", m - 1, ri.model_priors.BetaBinomial())
print(f"computed {test.prior_copied.item():.6f}, predicted {m / (m + 1):.6f}")
assert np.isclose(test.prior_copied.item(), m / (m + 1))

# %%
# **2.** Make the contrast a predictor. The pair spans the same space, but is no longer flat.
X, y = pair(0.999, 3.5)
similar = both_in(X, y)
X[:, 1] -= X[:, 0]
print(f"as two similar predictors: {similar:.2f}")
print(f"as one and a contrast:     {both_in(X, y):.2f}")
assert both_in(X, y) > similar + 0.1

# %%
# **3.** Any that counts the predictors, such as the benchmark $g = \max(n, p^2)$.
benchmark = ri.bma("y ~ .", hald, prior=ri.priors.GPrior("benchmark"))
test = ri.diagnostics.duplication_test(benchmark, "x4", 4, ri.model_priors.Dilution())
print(test.round(3).T)
assert np.allclose(test.prior, test.prior_copied)
assert abs(test.posterior - test.posterior_copied).item() > 0.01

# %%
# Further reading
# ---------------
# :cite:t:`george2010` states the aim of dilution, and proposes the determinant of the correlation
# matrix as one way toward it. :cite:t:`scott2010` explain how the beta-binomial prior corrects for
# multiple testing. The tree weights are those that :cite:t:`gerstein1994` gave to related protein
# sequences.
