"""
11. A whole analysis: octane from a spectrum
============================================

An engine test of a gasoline's octane number is slow, and its near-infrared spectrum is quick to
take. A sensor that reads only a few wavelengths would be cheaper still. Which should it read, and
how well would it do? There are far more wavelengths than samples, and each is nearly a copy of the
next. We average, then project, then report.
"""

# %%
# A tiny case, exactly
# --------------------
# A spectrum drifts up and down as a whole from one sample to the next. Let one wavelength read the
# drift plus the concentration that we want, and another the drift alone. The two are highly
# correlated, and neither is of much use by itself. Together they are perfect.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import refimpl as ri
from refimpl.reference.linalg import exact, least_squares, subsets
from refimpl.reference.search import squared_miss

drift, concentration = exact([5, 5, -5, -5]), exact([1, -1, 1, -1])
X = np.column_stack([drift + concentration, drift])
print("squared correlation:", (X[:, 0] @ X[:, 1]) ** 2 / np.prod((X**2).sum(axis=0)))
for S in subsets(2):
    print(f"{S!s:7} misses {squared_miss(X, concentration, S)}")
print("coefficients of the pair:", *least_squares(X, concentration))

# %%
# So we must not screen wavelengths one at a time, nor throw out one of each correlated pair. And we
# should expect large coefficients of opposite signs.
#
# The reference function
# ----------------------
# What a set of wavelengths misses is the loss of tutorial 6, which the search will lower.
#
# .. literalinclude:: /../refimpl/reference/search.py
#    :pyobject: squared_miss
#
# We need two stages because "which wavelengths carry the signal?" and "which few should I read?"
# are different questions.
theorem = ri.theorems.mass_is_not_fidelity
print(theorem.statement, theorem.prove(), sep="\n\n")

# %%
# The data
# --------
# Before anything else we set some samples aside, for one check at the very end.
gasoline = ri.datasets.load("gasoline")
test = gasoline.iloc[4::5]
train = gasoline.drop(test.index)
spectra = train.drop(columns="octane")
nm = spectra.columns.str.removeprefix("nm").astype(int)
neighbours = np.diag(spectra.corr(), 1)
print(f"{len(train)} samples to fit, {len(test)} set aside, {len(nm)} wavelengths")
print(f"median correlation of neighbours: {np.median(neighbours):.4f}")

# %%
# Average
# -------
# There are too many models to list, so ``ri.bma`` samples them, and says how accurately. We accept
# a larger error than the default to keep this page quick. Leave ``tolerance`` out for a report.
fit = ri.bma("octane ~ .", train, tolerance=0.02, rng=0)
print(*fit.summary().lines, sep="\n")
print(fit.top_models(3))

# %%
# The picture
# -----------
# Each wavelength shares its probability with its neighbours, so no single one need stand out. Ask
# about bands instead. ``any_of`` takes any set, and here we slide a window along the spectrum.
window = [fit.any_of(spectra.columns[abs(nm - centre) <= 20]) for centre in nm]

fig, (top, bottom) = plt.subplots(2, figsize=(7.5, 5), sharex=True, layout="constrained")
top.plot(nm, spectra.T.to_numpy(), color="0.4", lw=0.4, alpha=0.5)
top.set(ylabel="log(1 / reflectance)")
bottom.fill_between(nm, window, alpha=0.25, lw=0, label="any wavelength within 20 nm")
bottom.vlines(nm, 0, fit.inclusion, label="this wavelength")
bottom.set(xlabel="wavelength (nm)", ylabel="probability", ylim=(0, 1.03))
bottom.legend(loc="upper left")

# %%
# Project
# -------
# The average uses a little of many wavelengths, so no cheap sensor can run it. We make it the
# reference, and search for a few that keep its predictions. The search is repeated with each sample
# left out. For a sample that moves the posterior a lot, the average is refitted too.
path = ri.select(fit, max_size=8)
print(path.summary())
ax = path.plot()

# %%
# The first wavelengths to enter are not the most probable ones: they are the best when only one or
# two are allowed. Nor do the folds agree on the later ones. Where a column of this plot is spread
# out, leaving out a single sample changes the choice.
ax = path.plot_stability()

# %%
# Report
# ------
# The sensor's posterior is the projection. Unlike a refit on the chosen columns, it keeps the
# reference's doubt about the wavelengths that were left out.
sensor = path.project()
print(sensor.summary())

# %%
# Only now do we open the samples that were set aside. The sensor is given its own columns alone.
predictions = {
    "model average": fit.predict(test, interval=0.9),
    "sensor": sensor.predict(test[sensor.terms], interval=0.9),
}
fig, axes = plt.subplots(1, 2, figsize=(7.5, 3.6), sharex=True, sharey=True, layout="constrained")
for ax, (name, p) in zip(axes, predictions.items(), strict=True):
    ax.axline((87, 87), slope=1, color="0.6", lw=1)
    ax.errorbar(test.octane, p["mean"], [p["mean"] - p.lower, p.upper - p["mean"]], fmt="o", ms=4)
    ax.set(title=name, xlabel="measured octane")
axes[0].set_ylabel("predicted, with 90% interval")


def rmse(prediction):
    return np.sqrt(np.mean((prediction - test.octane) ** 2))


for name, p in predictions.items():
    covered = test.octane.between(p.lower, p.upper).sum()
    print(f"{name:14} RMSE {rmse(p['mean']):.2f}, intervals cover {covered} of {len(test)}")
print(f"{'no spectrum':14} RMSE {rmse(train.octane.mean()):.2f}")

# %%
# A report should give the priors and the Monte Carlo error, the probable *bands*, the path with its
# standard errors, and the score on fresh samples. It should offer the sensor's wavelengths as one
# sufficient set, and not as the causes of octane.
#
# Exercises
# ---------
# 1. Keep as many wavelengths as the sensor has, but choose those most correlated with octane. How
#    well do they predict?
# 2. Move each of the sensor's wavelengths to its neighbour. What is lost?
# 3. Forward search is greedy. Project onto the most probable model instead, and compare it with the
#    set of the same size on the path.
#
# Solutions
# ---------
# **1.** Worse, as the tiny case foretold. They all come from one band, and say much the same.
screened = spectra.corrwith(train.octane).abs().nlargest(len(sensor.terms)).index.tolist()
naive = ri.project(fit, screened)
print(screened, f"KL {naive.kl:.3f}, RMSE {rmse(naive.predict(test)['mean']):.2f}")

# %%
# **2.** Little, beside what the first exercise lost. Many sets are about as good as the chosen one.
for step in -2, 0, 2:
    moved = ri.project(fit, [f"nm{int(term[2:]) + step}" for term in sensor.terms])
    print(f"{step:+} nm: KL {moved.kl:.3f}, RMSE {rmse(moved.predict(test)['mean']):.2f}")

# %%
# **3.** It is closer to the reference. The search began with the best single wavelength and cannot
# take it back, while the sampler moves among whole sets. The fresh samples need not agree: they are
# enough to expose a failure, and too few to rank close rivals.
likeliest = fit.top_models(1).terms[0]
rivals = {"likeliest": ri.project(fit, likeliest), "path": path.project(len(likeliest))}
scores = {k: [sub.terms, sub.kl, rmse(sub.predict(test)["mean"])] for k, sub in rivals.items()}
print(pd.DataFrame.from_dict(scores, "index", columns=["terms", "KL", "RMSE"]).round(3))
