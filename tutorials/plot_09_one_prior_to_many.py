"""
9. From one prior to many
=========================

You have thought hard about the full model and written down a prior. What does that commit you to
in a submodel? "Condition on the dropped coefficients being zero" sounds like the whole answer. But
that event has probability zero, and conditioning on it has no single meaning.
"""

# %%
# A tiny case, exactly
# --------------------
# A genotype is AA, Aa or aa. Let :math:`t` be the frequency of allele A and :math:`h` the share of
# Aa, and take the uniform prior. Random mating is the submodel :math:`h = 2t(1-t)`. We write that
# constraint twice, as a difference and as a ratio, and condition on each to get a density for
# :math:`t`. In the code, the datum is one person: ``i`` is one for AA, and ``j`` for Aa.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp

import refimpl as ri

i, j = sp.symbols("i j", integer=True)
t, h = sp.symbols("t h", positive=True)
shares = t - h / 2, h, 1 - t - h / 2
likelihood = shares[0] ** i * shares[1] ** j * shares[2] ** (1 - i - j)
data, parameters = [(i, 0, 1), (j, 0, 1 - i)], [(t, 0, 1), (h, 0, 2 * sp.Min(t, 1 - t))]
model = ri.symbolic.Model(likelihood, data, 1, parameters)

curve = 2 * t * (1 - t)
difference = model.restrict(h - curve, keep=[(t, 0, 1)])
ratio = model.restrict(h / curve - 1, keep=[(t, 0, 1)])
print("as a difference:", difference.conditional())
print("as a ratio:     ", ratio.conditional())

# %%
# The picture
# -----------
# One submodel, two priors: this is the Borel–Kolmogorov paradox. Conditioning on a curve means
# conditioning on a thin band around it, and each way of writing the constraint has its own band.
grid = np.linspace(0, 1, 201)
height, edge = 2 * grid * (1 - grid), 2 * np.minimum(grid, 1 - grid)
fig, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
bands = {"a small difference": 0.05, "a ratio near one": 0.15 * height}
for ax, (title, width) in zip(axes, bands.items(), strict=True):
    ax.fill_between(grid, edge, color="0.92")
    ax.fill_between(
        grid, np.maximum(height - width, 0), np.minimum(height + width, edge), alpha=0.5
    )
    ax.plot(grid, height, "k")
    ax.set(title=title, xlabel="allele frequency t")
axes[0].set_ylabel("share of Aa, h")

# %%
# The reference function
# ----------------------
# The cure is to let the model choose the band: take the distributions that are equally hard to
# tell from the submodel. The *Fisher information* measures that: it is the expected curvature of
# the log likelihood, and is large where a small step in the parameters is easy to detect. Let
# :math:`j` be the root of its determinant in the full model, and :math:`j^*` in the submodel.
# *Jeffreys conditioning* gives the submodel the prior
#
# .. math::
#
#    \pi^* \propto \pi \, j^* / j.
#
# .. literalinclude:: /../refimpl/reference/conditioning.py
#    :pyobject: jeffreys_conditional
#
# The constraint's form does not enter it.
print("as a difference:", difference.jeffreys())
print("as a ratio:     ", ratio.jeffreys())

# %%
# The proof
# ---------
# The theorem runs that same function on a linear model. There the full prior is
# :math:`\beta \mid \sigma^2 \sim N(b, g\sigma^2 (X^\top X)^{-1})` with
# :math:`\sigma^2 \sim \mathrm{IGa}(d/2, a/2)`, an inverse gamma law: a guess of :math:`a/d` that
# weighs as much as :math:`d` rows. The pair is written gNIGa. :math:`D` is the squared length of
# the part of :math:`Xb` that the submodel cannot fit.
theorem = ri.theorems.jeffreys_conditioning
print(theorem.statement, theorem.proof, theorem.prove(), sep="\n\n")

# %%
# Real data
# ---------
# For a linear model, these are the *strategies* that carry the full model's prior to a submodel.
#
# * ``standard`` applies the same recipe again, with the same :math:`g`, :math:`d` and :math:`a`.
# * ``marginal`` integrates the dropped coefficients out.
# * ``conditioning`` conditions on their being zero in the usual way, and ``jeffreys`` as above.
# * ``kl`` projects each draw from the prior, as tutorial 6 projects draws from a posterior.
# * ``kl-conjugate`` takes the gNIGa prior that is closest to that of ``kl``.
#
# Conditioning treats a submodel as the full model with some coefficients known. KL projection
# treats it as an approximation, whose variance must absorb what the dropped columns explained. On
# Hald's cement data, here are quantiles of each strategy's prior for :math:`\sigma` with ``x1``
# alone.
hald = ri.datasets.load("hald")
X, y = hald.drop(columns="y"), hald["y"]
priors = {s: ri.priors.Compatible(s, g=25, d=5, a=20, mean="ols") for s in ri.priors.STRATEGIES}
sigma = {
    s: prior.submodel(X, y, ["x1"]).sample(4000, rng=0)["sigma"] for s, prior in priors.items()
}
print(pd.DataFrame(sigma).quantile([0.05, 0.5, 0.95]).round(1))

# %%
# A submodel that expects more noise is less surprised by its own poor fit, so the strategies weigh
# models differently. Before trusting one number, see how it moves with the strategy and with
# :math:`g`. With the default prior mean :math:`D = 0`, so standard and Jeffreys coincide.
table = ri.sensitivity("y ~ .", hald, g=np.geomspace(2, 2000, 7), d=5, a=20, top=1)
ri.plots.sensitivity(table, model=("x1", "x2"))

# %%
# Exercises
# ---------
# 1. Replace the uniform prior on genotypes by a Dirichlet prior with every parameter equal to
#    :math:`c`. It is *proper*, with a finite integral, for every positive :math:`c`. Is its
#    Jeffreys conditional?
# 2. Centre the cement data's predictors, which changes no model's fit. Which strategies notice?
# 3. The conjugate KL prior approximates the exact one. Make it fail, by moving the prior mean far
#    from the data.
#
# Solutions
# ---------
# **1.** Not always.
c = sp.Symbol("c", positive=True)
dirichlet = ri.symbolic.Model(likelihood, data, sp.prod(shares) ** (c - 1), parameters)
proper = dirichlet.restrict(h - curve, keep=[(t, 0, 1)]).jeffreys().proper
print("proper if", sp.solve(proper, c))

# %%
# **2.** Only the marginal strategy. It keeps the law of the intercept, whose meaning depends on the
# origin of the dropped columns.
for name, prior in priors.items():
    raw, centred = (ri.bma(Z, y, prior=prior).log_marginal(["x1", "x2"]) for Z in (X, X - X.mean()))
    print(f"{name:13} {raw:8.3f} {centred:8.3f}")

# %%
# **3.** Keep a prior mean of zero, and shift the response. The approximation gives :math:`\sigma^2`
# a heavier tail than the exact prior has, so the two log marginal likelihoods part without limit.
for shift in 0, 1e3, 1e6:
    both = (ri.priors.Compatible(s, g=25, d=5, a=20, mean="zero") for s in ("kl", "kl-conjugate"))
    exact, approximate = (ri.bma(X, y + shift, prior=p).log_marginal(["x1"]) for p in both)
    print(f"shift {shift:9,.0f}: exact {exact:7.1f}, conjugate {approximate:7.1f}")
