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
# Take two uncorrelated predictors and make :math:`m` copies of the first. What is the prior
# probability that one of the copies is in? The uniform prior counts models, and most models now
# hold a copy. An L-ensemble never takes two copies together, but each is one more way to take one.
# Giving each copy the weight :math:`1/m` undoes that.
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np

import refimpl as ri
from refimpl.reference.dilution import any_of, uniform_prior
from refimpl.reference.ensembles import probability
from refimpl.reference.linalg import exact, identity, subsets
from refimpl.reference.linkage import single_linkage, tree_weights

print("copies  uniform  L-ensemble  weighted")
for m in range(1, 5):
    index, copies = [0] * m + [1], set(range(m))
    K = exact(identity(2))[np.ix_(index, index)]
    w = np.array([Fraction(1, m)] * m + [1])
    laws = [[probability(L, S) for S in subsets(m + 1)] for L in (K, w[:, None] * K)]
    print(f"{m:<7}", *(f"{any_of(law, copies)!s:9}" for law in [uniform_prior(m + 1), *laws]))

# %%
# Only the weighted law stays put. What the other two do is a theorem, whatever the correlations.
print(ri.theorems.overcounting.prove())

# %%
# Weights from a tree
# -------------------
# Real predictors are seldom exact copies, so we need weights that pass smoothly from "all one
# thing" to "unrelated". Join the predictors into a tree, nearest first, on the distance
# :math:`1 - r^2`, with the root at height one. Then let the leaves share the length of each branch
# above them. A predictor like no other has a whole branch to itself, and gets the weight one.
#
# .. literalinclude:: /../refimpl/reference/linkage.py
#    :pyobject: tree_weights
#
# Say that two leaves join low down, and a third joins them higher up. Then copy the first. The copy
# joins at height zero and adds no branch, so it can only split what its original had. Each leaf in
# the picture shows its weight.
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

# %%
# The prior
# ---------
# With :math:`K` the correlation matrix and :math:`w` the weights, the dilution prior is
#
# .. math::
#
#    \Pi(S) = c_{|S|} \prod_{j \in S} w_j \, \det K_S.
#
# The volume bars copies from entering together, and the weights make them share. The constants
# :math:`c_s` let the data choose the model's size. Recall how the *beta-binomial* prior does that:
# each predictor is in with probability :math:`\omega`, and :math:`\omega` is uniform. Here the
# weighted kernel is scaled by the odds :math:`\omega / (1 - \omega)`, and the L-ensembles are
# averaged over the same :math:`\omega`. For uncorrelated predictors the two priors are the same.
#
# .. literalinclude:: /../refimpl/reference/dilution.py
#    :pyobject: dilution_prior
print(ri.theorems.dilution_mixture.prove())
print(ri.theorems.copy_invariance.prove())
print(ri.theorems.copy_invariance.check(rng=0))

# %%
# Real data
# ---------
# In Hald's cement data ``x2`` and ``x4`` are nearly one variable, and their weights say so.
hald = ri.datasets.load("hald")
X = (hald - hald.mean()).drop(columns="y")
basis = (X / np.linalg.norm(X, axis=0)).to_numpy()
weights = tree_weights(*single_linkage(basis, np.arange(X.shape[1] + 1)))
print(dict(zip(X.columns, weights.round(3).tolist(), strict=True)))

# %%
# The data prefer ``x2``. Copy ``x4`` often enough, and every prior but one reverses that verdict.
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

# %%
# Balls of models
# ---------------
# With near copies, the probability of a single model says little: it is split among versions that
# fit almost alike. Ask instead for the mass of a *ball*: all the models whose column space is
# close to that of a given one.
#
# .. literalinclude:: /../refimpl/reference/distances.py
#    :pyobject: squared_subspace_distance
#
# Add noisy copies of ``x2``. The best model loses most of its probability, and its ball does not.
rng = np.random.default_rng(0)
noisy = hald.assign(**{f"x2_{i}": hald.x2 + rng.normal(0, 0.01, len(hald)) for i in range(3)})
for label, data in ("as given", hald), ("with near copies", noisy):
    refit = ri.bma("y ~ .", data)
    alone, ball = (ri.diagnostics.ball_mass(refit, ["x1", "x2"], r).posterior for r in (0, 0.05))
    print(f"{label:17} the model x1 + x2: {alone:.3f}   its ball: {ball:.3f}")

# %%
# The price
# ---------
# Sometimes the small difference between two similar predictors is what matters. The dilution prior
# bets against that, and needs more evidence to accept it. Here ``x0`` clearly matters, and we vary
# the :math:`t` statistic for adding a correlated ``x1``.
n = 100
Z = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 11))])).Q[:, 1:]


def pair(r, t):
    X = Z[:, :10].copy()
    X[:, 1] = r * Z[:, 0] + np.sqrt(1 - r**2) * Z[:, 1]
    return X, 10 * Z[:, 0] - t * Z[:, 1] + np.sqrt(n - 3) * Z[:, 10]


def both_in(X, y, model_prior=None):
    fit = ri.bma(X, y, model_prior=model_prior)
    return fit.inclusion[["x0", "x1"]].sum() - fit.any_of(["x0", "x1"])


ts = np.linspace(1, 7, 25)
fig, ax = plt.subplots(figsize=(6.5, 3.6), layout="constrained")
ordinary = [both_in(*pair(0.99, t), ri.model_priors.BetaBinomial()) for t in ts]
ax.plot(ts, ordinary, "k--", label="beta-binomial, r = 0.99")
for r in 0.5, 0.9, 0.99, 0.999:
    ax.plot(ts, [both_in(*pair(r, t)) for t in ts], label=f"dilution, r = {r}")
ax.set(xlabel="t statistic for adding x1", ylabel="P(both are in)")
ax.legend(loc="lower right")

# %%
# The `study of the default prior <../default-prior-study.html>`_ measures what this bet wins and
# loses in prediction.
#
# Exercises
# ---------
# 1. The beta-binomial prior corrects for the number of predictors. Work out its prior probability
#    that one of :math:`m` copies is in, and check it. Does it dilute?
# 2. You believe that the contrast between two similar predictors matters. How do you avoid paying
#    the price, without giving up the prior?
# 3. The prior is invariant to copies. Find a prior on coefficients under which the posterior is
#    not.
#
# Solutions
# ---------
# **1.** It is :math:`\int_0^1 1 - (1 - \omega)^m \, d\omega = m / (m + 1)`, so it does not.
m = 5
test = ri.diagnostics.duplication_test(fit, "x4", m - 1, ri.model_priors.BetaBinomial())
print(f"computed {test.prior_copied.item():.6f}, predicted {m / (m + 1):.6f}")

# %%
# **2.** Make the contrast a predictor. The pair spans the same space, but is no longer flat.
X, y = pair(0.999, 4)
print(f"as two similar predictors: {both_in(X, y):.2f}")
X[:, 1] -= X[:, 0]
print(f"as one and a contrast:     {both_in(X, y):.2f}")

# %%
# **3.** Any that counts the predictors, such as the benchmark :math:`g = \max(n, p^2)`.
benchmark = ri.bma("y ~ .", hald, prior=ri.priors.GPrior("benchmark"))
test = ri.diagnostics.duplication_test(benchmark, "x4", 4, ri.model_priors.Dilution())
print(test.round(3).to_string())
