"""
1. A first fit, and what a copy does to it
==========================================

Which predictors matter? Several subsets of them usually fit almost equally well, so picking one
claims more than the data know. Bayes' rule can weigh them all instead. We do that by hand, and then
find a flaw: under the usual priors, the answer changes when a column is entered twice.
"""

# %%
# A tiny case, exactly
# --------------------
# A *model* is a set :math:`S` of predictors, with an intercept. Treat it as one more unknown:
#
# .. math::
#
#    P(S \mid y) \propto \Pi(S) \, \mathrm{BF}(S).
#
# The *model prior* :math:`\Pi` says which sets are likely. The *Bayes factor* is the density of the
# data under :math:`S`, averaged over a prior on its coefficients, divided by the same for the model
# with no predictor. We take Zellner's *g-prior*, under which the :math:`s` slopes are normal around
# zero, with :math:`g` times the covariance of their least-squares estimates. Then
#
# .. math::
#
#    \mathrm{BF} = (1 + g)^{(n - 1 - s)/2} \, (1 + g u)^{-(n - 1)/2}, \qquad u = 1 - R^2.
#
# So a model gains by fitting well, and pays a factor :math:`\sqrt{1 + g}` for each slope. Here are
# five centred rows and two predictors, with every model equally likely at first.
import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import refimpl as ri
from refimpl.reference.dilution import any_of
from refimpl.reference.g_priors import log_bayes_factor
from refimpl.reference.linalg import exact, rank, residual, subsets

x0, x1 = exact([-2, -1, 0, 1, 2]), exact([1, -1, 0, -1, 1])
y = exact([-2, -2, 1, 1, 2])
g, n = sp.Integer(8), sp.Integer(len(y))


def bayes_factor(X):
    u = sp.Rational(residual(X, y) @ y / (y @ y))
    return sp.simplify(sp.exp(log_bayes_factor(g, u, n, rank(X))))


def posterior(X):
    factors = np.array([bayes_factor(X[:, S]) for S in subsets(X.shape[1])])
    return factors / factors.sum()


X = np.column_stack([x0, x1])
for S, probability in zip(subsets(2), posterior(X), strict=True):
    print(f"{S!s:7} Bayes factor {bayes_factor(X[:, S])!s:10} probability {float(probability):.3f}")

# %%
# A predictor's *inclusion probability* is the total over the models that hold it. ``ri.bma``, for
# Bayesian model averaging, gives the same in one call.
print([round(float(any_of(posterior(X), {j})), 8) for j in range(2)])

priors = {"prior": ri.priors.GPrior(8), "model_prior": ri.model_priors.Uniform()}
print(ri.bma(X.astype(float), y.astype(float), **priors).inclusion.round(8).tolist())

# %%
# The reference function
# ----------------------
# Each formula in refimpl has a *reference function*: plain Python that works on fractions and
# symbols as well as floats. This is the one that we just called. It takes logs, because Bayes
# factors soon overflow.
#
# .. literalinclude:: /../refimpl/reference/g_priors.py
#    :pyobject: log_bayes_factor
#
# A copy changes the answer
# -------------------------
# The data give ``x1`` no support. Enter it again and again, in other units. A copy improves no fit,
# so no Bayes factor changes. But more and more of the models hold a version of ``x1``, and a prior
# that counts models hands it their mass.
for m in range(1, 6):
    copied = np.column_stack([x0, *(unit * x1 for unit in range(1, m + 1))])
    chance = any_of(posterior(copied), set(range(1, m + 1)))
    print(f"{m} of them: P(some version of x1 is in) = {float(chance):.3f}")

# %%
# This is no accident of our numbers. The library holds it as a theorem, which SymPy proves when you
# ask. (An L-ensemble is a prior under which similar predictors repel; tutorial 4 builds it.)
print(ri.theorems.overcounting.statement, ri.theorems.overcounting.prove(), sep="\n\n")

# %%
# Real data
# ---------
# These are crime rates in the states of the USA, with their candidate causes. In the formula, ``.``
# stands for every other column. The default priors need no tuning: Zellner–Siow is a g-prior that
# learns :math:`g` from the data, and *dilution* is a model prior that makes copies share.
crime = ri.datasets.load("uscrime")
fit = ri.bma("y ~ .", crime)
print(fit.summary())

# %%
# Three things deserve a look.
#
# * Even the top model is improbable. To report it alone would hide most of the posterior.
# * A coefficient's ``mean`` and ``sd`` are averaged over the models, and count it as zero where its
#   term is out. So the ``sd`` includes the doubt about the model.
# * ``Po1`` and ``Po2`` are police spending in two successive years. Neither is certain, yet it is
#   all but certain that one of them is in. The plot shades such a redundant group.
ax = fit.plot()
print(f"P(Po1 or Po2) = {fit.any_of(['Po1', 'Po2']):.4f}")

# %%
# Predictions are averaged over the models too. The interval is for a new response.
print(fit.predict(crime.head(3), interval=0.9))

# %%
# The picture
# -----------
# Now copy a doubtful predictor, the mean ``Time`` served in prison, under three model priors. The
# uniform prior gives each model the same mass, and the beta-binomial each model *size*. Under both,
# a clerical act turns into evidence, and it moves the other predictors too.
model_priors = {
    "uniform": ri.model_priors.Uniform(),
    "beta-binomial": ri.model_priors.BetaBinomial(),
    "dilution (the default)": ri.model_priors.Dilution(),
}
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
for label, model_prior in model_priors.items():
    chances, others = [], []
    for m in range(7):
        copies = {f"Time{i}": (i + 2) * crime.Time for i in range(m)}
        refit = ri.bma("y ~ .", crime.assign(**copies), model_prior=model_prior)
        chances.append(refit.any_of(["Time", *copies]))
        others.append(refit.inclusion.drop(["Time", *copies]))
    left.plot(chances, "o-", label=label)
    right.plot([(moved - others[0]).abs().max() for moved in others], "o-")
left.set(title="P(Time or a copy is in)", xlabel="copies added", ylim=(0, 1.03))
right.set(title="largest change in another predictor", xlabel="copies added")
fig.legend(loc="outside lower center", ncols=3)

# %%
# Nobody enters one column so many times. But data often hold several measures of one thing, and
# near copies do the same harm. Tutorials 3 to 5 build the prior that stops it.
#
# Exercises
# ---------
# 1. In the tiny case, which model wins as :math:`g` grows? Why?
# 2. Under the default priors, what happens to the inclusion probability of ``Ineq`` itself when you
#    add one copy of it? What should you report?
# 3. A common rule keeps the predictors whose inclusion probability is above one half. Use copies to
#    make it drop one that is certainly needed.
#
# Solutions
# ---------
# **1.** The empty one. A huge :math:`g` predicts huge slopes, and the data have none. A vague prior
# is not a neutral one, as tutorial 10 explains.
for large in 8, 1e4, 1e8:
    priors["prior"] = ri.priors.GPrior(large)
    best = ri.bma(X.astype(float), y.astype(float), **priors).top_models(1).iloc[0]
    print(f"g = {large:.0e}: {best.terms} with probability {best.probability:.3f}")

# %%
# **2.** It halves, since nothing tells the two apart. Report the probability of either.
twice = ri.bma("y ~ .", crime.assign(Ineq2=100 * crime.Ineq))
print(f"before: {fit.inclusion['Ineq']:.4f}")
print(f"after:  {twice.inclusion['Ineq']:.4f}, either {twice.any_of(['Ineq', 'Ineq2']):.4f}")

# %%
# **3.** With three versions, each has a third of the mass. Apply such a rule to ``groups()``, or
# choose predictors by how they predict, as tutorials 6 to 8 do.
thrice = ri.bma("y ~ .", crime.assign(Ineq2=2 * crime.Ineq, Ineq3=3 * crime.Ineq))
print(thrice.inclusion[thrice.inclusion > 0.5].index.tolist())
print(thrice.groups())
