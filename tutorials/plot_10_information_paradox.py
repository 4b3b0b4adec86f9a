"""
10. The information paradox
===========================

A predictor fits the data almost perfectly. Should the evidence for it grow without limit as the
last of the noise goes? Any classical test says yes. The simplest default prior says no, and that
is why it is not this library's default.
"""

# %%
# A tiny case, exactly
# --------------------
# Under Zellner's g-prior (tutorial 1), a model's Bayes factor against the model with no predictor,
# the *null*, depends on the data only through :math:`u = 1 - R^2`. Take five rows, two slopes and
# :math:`g = n`, and let :math:`u` vanish.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp

import refimpl as ri
from refimpl.reference.g_priors import log_bayes_factor

u, n, size = sp.Symbol("u", positive=True), sp.Integer(5), 2
factor = sp.factor(sp.exp(log_bayes_factor(n, u, n, size)))
print("Bayes factor:", factor)
for value in sp.Rational(1, 10), sp.Rational(1, 1000), 0:
    print(f"  at u = {value}: {factor.subs(u, value)}")

# %%
# The reference function
# ----------------------
# .. literalinclude:: /../refimpl/reference/g_priors.py
#    :pyobject: log_bayes_factor
#
# The prior says that slopes are about :math:`\sqrt g` standard errors from zero. A slope that is
# far larger than that surprises the model almost as much as it surprises the null, and both explain
# it by a large :math:`\sigma`. The cure is to be unsure of :math:`g`, and average the Bayes
# factor over a prior on it. Zellner and Siow's is inverse gamma, which gives the slopes the heavy
# tails of a Cauchy law.
#
# .. literalinclude:: /../refimpl/reference/g_priors.py
#    :pyobject: zellner_siow
#
# The proof
# ---------
theorem = ri.theorems.information_paradox
print(theorem.statement, theorem.proof, theorem.prove(), sep="\n\n")

# %%
# The picture
# -----------
# On the left are default priors; *local empirical Bayes* gives each model the :math:`g` that suits
# it best. On the right are the strategies of tutorial 9. Of these only usual conditioning escapes
# the cap, and conjugate KL turns toward the wrong model.
defaults = {
    "g = n": ri.priors.GPrior(),
    "g = 1000": ri.priors.GPrior(1000),
    "Zellner–Siow": ri.priors.ZellnerSiow(),
    "local empirical Bayes": ri.priors.EmpiricalBayes(),
}
names = "jeffreys", "conditioning", "kl", "kl-conjugate"
derived = {name: ri.priors.Compatible(name, g=25, d=5, a=5) for name in names}
fig, axes = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
for ax, priors in zip(axes, (defaults, derived), strict=True):
    table = ri.priors.information_paradox(priors, n=10)
    table.plot(ax=ax, logx=True, xlabel="signal / noise", ylabel="log Bayes factor")
axes[1].legend(loc="upper left", fontsize="small")

# %%
# Why it matters
# --------------
# Perfect fits are rare, but the cap bites long before. Beside one strong predictor, a weak one
# cannot pay its penalty under a fixed :math:`g`, however certain its effect is.
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(100, 2)), columns=["strong", "weak"])
y = X["strong"] + 0.01 * X["weak"] + 1e-4 * rng.normal(size=100)
uniform = ri.model_priors.Uniform()
for name in "g = n", "Zellner–Siow":
    fit = ri.bma(X, y, prior=defaults[name], model_prior=uniform)
    print(f"{name:13} P(weak is in) = {fit.inclusion['weak']:.2f}")

# %%
# Real data
# ---------
# Hald's cement data have few rows and a close fit. Here are the inclusion probabilities under a
# fixed :math:`g`, and under the `other priors on g <../priors.html>`_ in common use. The
# heavy-tailed ones agree with each other. The fixed :math:`g` can hardly tell a good model from a
# better one. PEP, whose :math:`g` has a light tail, lies between.
hald = ri.datasets.load("hald")
kinds = "GPrior", "ZellnerSiow", "HyperG", "HyperGN", "Robust", "Intrinsic", "PEP"
fits = {kind: ri.bma("y ~ .", hald, prior=getattr(ri.priors, kind)()) for kind in kinds}
print(pd.DataFrame({kind: fit.inclusion for kind, fit in fits.items()}).round(2))

# %%
# Exercises
# ---------
# 1. A huge fixed :math:`g` raises the cap. What does it cost?
# 2. How fast does the Zellner–Siow Bayes factor grow, as a power of the signal? Guess from the
#    proof, then measure it.
# 3. Usual conditioning has no cap. Show that it is no cure: let the signal grow in a predictor that
#    the submodel has too.
#
# Solutions
# ---------
# **1.** Each slope costs :math:`\sqrt{1 + g}`, so the null model wins in the end whatever the data.
# This is Lindley's paradox.
for g in 1e2, 1e8, 1e20:
    fit = ri.bma("y ~ .", hald, prior=ri.priors.GPrior(g))
    print(f"g = {g:.0e}: P(any predictor) = {fit.any_of(['x1', 'x2', 'x3', 'x4']):.3f}")

# %%
# **2.** The integrand grows like :math:`g^{(n-s-2)/2}` until :math:`g` reaches :math:`1/u`, which
# is about the squared signal. So the power is :math:`n - s - 2`.
for n, size in (10, 1), (10, 4), (30, 4):
    logs = ri.priors.information_paradox(defaults, n, size, signal=[1e4, 1e4 * np.e])
    print(f"n = {n}, s = {size}: {np.ptp(logs['Zellner–Siow']):.2f}, predicted {n - size - 2}")

# %%
# **3.** The useless predictor is carried in by the useful one.
noise = rng.normal(size=100)
for signal in 1, 1e2, 1e4:
    fit = ri.bma(
        X, signal * X["strong"] + noise, prior=derived["conditioning"], model_prior=uniform
    )
    print(f"signal {signal:6,.0f}: P(weak is in) = {fit.inclusion['weak']:.2f}")
