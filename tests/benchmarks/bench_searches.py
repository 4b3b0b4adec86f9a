"""Validated searches for every family and for wide factors, and exhaustive search beside leaps.

Run with --large to add a logistic horseshoe and its search on 63 rows of 2,308 columns.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import SERIAL, peak_megabytes, run_script, seconds, timed
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import refimpl as ri

LEAPS = """
data <- read.csv(commandArgs(TRUE)[1])
seconds <- system.time(fit <- leaps::regsubsets(y ~ ., data, nvmax = 10, really.big = TRUE))[[1]]
cat(seconds, names(coef(fit, 10))[-1])
"""
FAMILIES = ["binomial", "negative-binomial", "gamma", "student-t", "ordinal", "categorical", "cox"]


def simulate(family, n, p, strength=1):
    """Correlated columns with five effects."""
    rng = np.random.default_rng(0)
    X = 0.8 * rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    data, eta = pd.DataFrame(X).add_prefix("x"), strength * X[:, :5] @ [0.5, -0.5, 0.35, 0.25, -0.2]
    if family == "cox":
        time, limit = rng.exponential(np.exp(-eta)), rng.exponential(2, n)
        return "Surv(t, e) ~ .", data.assign(t=np.minimum(time, limit), e=time < limit)
    utilities = np.column_stack([0 * eta, 2 * eta, X[:, 1], -eta]) + rng.gumbel(size=(n, 4))
    responses = {
        "binomial": 2 * eta + rng.logistic(size=n) > 0,
        "negative-binomial": rng.poisson(rng.gamma(2, np.exp(1 + eta) / 2)),
        "gamma": rng.gamma(2, np.exp(eta) / 2),
        "student-t": eta + rng.standard_t(4, n) / 2,
        "ordinal": np.digitize(2 * eta + rng.logistic(size=n), [-1.5, -0.5, 0.5, 1.5]),
        "categorical": utilities.argmax(axis=1),
    }
    return "y ~ .", data.assign(y=responses[family])


def fit_and_select(family, n, p, strength=1, fitter=ri.bma):
    fitting, fit = timed(lambda: fitter(*simulate(family, n, p, strength), family=family, **SERIAL))
    spent, path = timed(lambda: ri.select(fit, **SERIAL))
    peak = (
        f"{peak_megabytes(lambda: ri.select(fit, **SERIAL)):.0f}" if "--memory" in sys.argv else ""
    )
    return (
        f"| {family} {n:,} x {p:,} | {fitting:.1f} | {spent:.1f} | {len(path.refitted)} | {peak} |"
    )


def with_a_factor(levels, n=2000):
    """The effects are large enough for the average to keep the factor at 200 levels."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 5))).add_prefix("x")
    g = rng.integers(levels, size=n)
    y = data.x0 - data.x1 / 2 + 1.5 * rng.normal(size=levels)[g] + rng.logistic(size=n) > 0
    fit = ri.bma("y ~ . - g + C(g)", data.assign(g=g, y=y), family="binomial", **SERIAL)
    X = fit.design.problem.X
    one = seconds(lambda: LogisticRegression(solver="newton-cholesky").fit(X, y))
    spent = seconds(lambda: ri.select(fit, **SERIAL), 1)
    return f"| {levels} | {spent:.2f} | {one:.4f} | {spent / one:.0f} |"


def beside_leaps(name, correlation, effects):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 50))
    for j in range(1, 50):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    y = 0.3 * X[:, : 5 * effects : 5].sum(axis=1) + rng.normal(size=500)
    estimate = np.linalg.lstsq(np.column_stack([np.ones(500), X]), y, rcond=None)[0]
    reference = ri.Reference.from_draws(X, y, np.r_[estimate, 1][None])
    ours, path = timed(
        lambda: ri.select(reference, None, max_size=10, method="exhaustive", **SERIAL)
    )
    theirs, *best = run_script("Rscript", LEAPS, pd.DataFrame(X).add_prefix("x").assign(y=y))
    assert set(best) == set(path.subsets[10])
    return f"| {name} | {ours:.3f} | {float(theirs):.1f} | {float(theirs) / ours:.0f} |"


def main():
    fit_and_select("binomial", 50, 5)  # imports are not timed
    print("A default fit and a validated search, in CPU seconds. --memory adds the peak.\n")
    print("| case | fit | search | rows refitted | peak MB |\n|---|---|---|---|---|")
    for case in [*((family, 1000, 30) for family in FAMILIES), ("binomial", 234, 17, 4)]:
        print(fit_and_select(*case), flush=True)
    if "--large" in sys.argv:
        print(fit_and_select("binomial", 63, 2308, 8, ri.horseshoe), flush=True)
    print("\nA logistic search on 2,000 rows with one factor, beside one fit by scikit-learn.\n")
    print("| levels | s | one fit, s | ratio |\n|---|---|---|---|")
    for levels in 20, 100, 200:
        print(with_a_factor(levels), flush=True)
    print("\nThe best subsets of 50 terms to size 10, on 500 rows.\n")
    print("| data | s | leaps, s | ratio |\n|---|---|---|---|")
    for case in ("ten effects", 0, 10), ("correlated", 0.7, 5), ("noise", 0, 0):
        print(beside_leaps(*case), flush=True)


if __name__ == "__main__":
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ri.AccuracyWarning),
    ):
        main()
