"""
6. Projection, and why σ² grows
===============================

You trust a large model, but must report a small one. Should you fit the small one to the data?
There is a better target. The large model has already told signal from noise, so fit the small one
to the large one's predictions. What becomes of the signal that it cannot hold?
"""

# %%
# A tiny case, exactly
# --------------------
# Call the large model the *reference*. Each draw from its posterior is a law :math:`p` for the
# responses. We measure how well a submodel's law :math:`q` stands in for it by the
# *Kullback–Leibler divergence*,
#
# .. math::
#
#    \mathrm{KL}(p \,\|\, q) = E_p \log \frac{p(y)}{q(y)}:
#
# the log density that we expect to lose by predicting with :math:`q` when :math:`p` is true. It is
# zero only if the two agree. The *projection* of a draw is the :math:`q` that makes it least.
#
# Let one draw be a line with unit noise. We drop the slope, and ask for the closest constant and
# variance.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import refimpl as ri
from refimpl.reference.linalg import exact
from refimpl.reference.projection import gaussian_kl, project_gaussian, project_variance

x = exact([0, 1, 2, 3])
mu, constant = 1 + 2 * x, exact(np.ones((4, 1)))
beta, miss = project_gaussian(constant, mu)
tau = project_variance(constant, mu, 1)
print(f"constant {beta[0]}, squared miss {miss}, variance {tau}")
print("loss if the variance stays:", gaussian_kl(mu, 1, constant @ beta, exact(1)))
print("loss if it may grow:       ", gaussian_kl(mu, 1, constant @ beta, tau))

# %%
# The reference functions
# -----------------------
# .. literalinclude:: /../refimpl/reference/projection.py
#    :pyobject: project_gaussian
#
# .. literalinclude:: /../refimpl/reference/projection.py
#    :pyobject: project_variance
#
# The coefficients are least squares with the reference's means :math:`\mu` in the place of
# :math:`y`. Their residual, written :math:`Q\mu`, is signal that the submodel can only treat as
# noise. (:math:`X^+` is the pseudo-inverse, :math:`(X^\top X)^{-1} X^\top` if the columns are
# independent.)
for theorem in ri.theorems.gaussian_projection, ri.theorems.variance_projection:
    print(theorem.statement, theorem.proof, theorem.prove(), sep="\n\n", end="\n\n")

# %%
# The picture
# -----------
# The submodel widens until it covers the line. Too narrow a model is punished far more than too
# wide a one, because the divergence asks how surprised it is by the reference's data.
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
rows, line, level = x.astype(float), mu.astype(float), np.full(4, float(beta[0]))
for mean, sd, label in (line, 1, "reference"), (level, float(tau) ** 0.5, "projection"):
    left.plot(rows, mean, label=label)
    left.fill_between(rows, mean - 2 * sd, mean + 2 * sd, alpha=0.2)
left.set(xlabel="x", ylabel="y: mean ± 2 sd")
left.legend()
variances = np.geomspace(1, 60, 200)
right.semilogx(variances, gaussian_kl(line, 1.0, level, variances), color="C1")
right.axvline(float(tau), color="k", ls=":")
right.set(xlabel="variance of the submodel", ylabel="divergence")

# %%
# Real data
# ---------
# The reference is the model average for the crime data. Projecting each of its draws gives a
# posterior for the submodel.
crime = ri.datasets.load("uscrime")
draws = ri.bma("y ~ .", crime).draws(2000, rng=0)
reference = ri.Reference.from_draws("y ~ .", crime, draws)
sub = ri.project(reference, ["Po1", "Ineq", "Ed"])
print(sub)
print("share of draws in which sigma grew:", (sub.draws.sigma >= draws.sigma).mean())

# %%
# Police spending appears twice in these data, for two years, and the reference is unsure which to
# use. So its draws of ``Po1`` have two modes. The submodel lacks the other year, and ``Po1`` stands
# in for both. Merely deleting the other columns from the draws would lose that.
fig, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
for ax, name in zip(axes, ["Po1", "sigma"], strict=True):
    bins = np.linspace(*np.quantile([draws[name], sub.draws[name]], [0.005, 0.995]), 50)
    ax.hist(draws[name], bins, alpha=0.5, label="reference")
    ax.hist(sub.draws[name], bins, alpha=0.5, label="projection")
    ax.set(xlabel=name, yticks=[])
ax.legend()

# %%
# Exercises
# ---------
# 1. Project the posterior mean in place of each draw. Which parameters come out right on average?
# 2. Put an exact copy of a column into a submodel. What coefficients does the pair get?
# 3. Suppose that only the southern states matter. How does the submodel change?
#
# Solutions
# ---------
# **1.** The coefficients, as they are linear in the draw. The variance is too small, because the
# uncertainty about the dropped terms is lost.
mean_draw = draws.mean().to_frame().T.assign(sigma=np.sqrt((draws.sigma**2).mean()))
plug_in = ri.project(ri.Reference.from_draws("y ~ .", crime, mean_draw), sub.terms)
both = {"plug-in": plug_in.draws, "draw by draw": sub.draws}
print(pd.DataFrame({k: d.assign(variance=d.sigma**2).mean() for k, d in both.items()}))
print(ri.theorems.plug_in_bias.prove())

# %%
# **2.** Half each. Every split fits equally well, and that one is the shortest.
print("constant, x, copy:", *project_gaussian(np.column_stack([constant, x, x]), mu)[0])

# %%
# **3.** The best small model depends on where it must predict. Name the rows with ``on``.
south = ri.project(reference, sub.terms, on=crime[crime.So == 1])
print(pd.DataFrame({"all states": sub.coef["mean"], "the south": south.coef["mean"]}))
