"""Projection beside bare matrix products, and validated selection beside projpred and kulprit.

projpred is timed on one search with its scoring, and that is multiplied by the folds. Set
KULPRIT_PYTHON to a Python that has kulprit to time it too. Run with --large to add 100 x 5,000
and 20,000 x 100, each in a process of its own so that its peak memory can be read.
"""

import os
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from harness import peak_megabytes, run_script, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri

PROJPRED = """
suppressMessages(library(projpred))
args <- commandArgs(TRUE)
data <- read.csv(args[1]); draws <- as.matrix(read.csv(args[2]))
terms <- setdiff(names(data), "y")
reference <- init_refmodel(
    structure(list(), class = "draws"), data, reformulate(terms, "y"), get(args[3])(),
    ref_predfun = function(fit, newdata = NULL) {
        if (is.null(newdata)) newdata <- data
        cbind(1, as.matrix(newdata[, terms])) %*% t(draws[, 1:(length(terms) + 1)])
    },
    extract_model_data = function(object, newdata = NULL, wrhs = NULL, orhs = NULL, ...) {
        if (is.null(newdata)) newdata <- data
        list(y = newdata$y, weights = rep(1, nrow(newdata)), offset = rep(0, nrow(newdata)))
    },
    dis = if (args[3] == "gaussian") draws[, "sigma"])
seconds <- system.time(varsel(reference, method = "forward", nterms_max = 20,
    nclusters = 20, ndraws_pred = 400, verbose = FALSE, seed = 1))[["user.self"]]
cat("\\n", seconds)
"""
KULPRIT = """
import sys, time, warnings, bambi, kulprit, pandas
warnings.simplefilter("ignore", FutureWarning)
data = pandas.read_csv(sys.argv[1])
model = bambi.Model("y ~ " + " + ".join(data.columns[:-1]), data)
idata = model.fit(draws=200, tune=300, chains=2, cores=1, random_seed=0, progressbar=False)
model.compute_log_likelihood(idata)
search = kulprit.ProjectionPredictive(model, idata)
start = time.process_time()
search.project(early_stop=10)
print("\\n", time.process_time() - start)
"""
FITS = [
    ("gaussian", 1500, 20, {}),
    ("gaussian", 100_000, 12, {}),
    ("gaussian", 300, 10, {"criterion": "cv"}),
    ("gaussian", 3000, 14, {"method": "exhaustive"}),
    ("binomial", 400, 12, {}),
    ("binomial", 3000, 8, {"cv": 10}),
    ("binomial", 50_000, 8, {}),
    ("probit", 20_000, 8, {}),
    ("poisson", 20_000, 8, {}),
]


def simulate(family, n, p, count=400):
    """Correlated columns, five effects, and draws from a normal approximation under a ridge."""
    rng, mean = np.random.default_rng(0), ri.families.get_family(family).mean
    X = 0.8 * rng.normal(size=(n, p)) + 0.6 * rng.normal(size=(n, 1))
    A, eta = np.column_stack([np.ones(n), X]), X[:, :5] @ [1, -1, 0.7, 0.5, -0.4]
    y = eta + rng.normal(size=n) if family == "gaussian" else 1.0 * (rng.random(n) < mean(eta))
    if p > n:
        draws = np.pad([1, -1, 0.7, 0.5, -0.4], (1, p - 5)) + rng.normal(
            0, 0.4 / p**0.5, (count, p + 1)
        )
    else:
        mode = np.zeros(p + 1)
        for _ in range(10):
            mu = mean(A @ mode)
            H = A.T * (1 if family == "gaussian" else mu * (1 - mu)) @ A + 4 * np.eye(p + 1)
            mode += np.linalg.solve(H, A.T @ (y - mu) - 4 * mode)
        draws = rng.multivariate_normal(mode, np.linalg.inv(H), count)
    data = pd.DataFrame(X).add_prefix("x")
    draws = pd.DataFrame(draws, columns=["Intercept", *data])
    if family == "gaussian":
        draws["sigma"] = np.sqrt(n / rng.chisquare(n, count))
    return data.assign(y=y), draws


def select(family, data, draws, **options):
    with warnings.catch_warnings(action="ignore", category=ri.AccuracyWarning):
        reference = ri.Reference.from_draws("y ~ .", data, draws, family)
        return ri.select(reference, n_jobs=1, progress=False, **options)


def projection(n, p, k):
    data, draws = simulate("gaussian", n, p, 4000)
    A, B = np.column_stack([np.ones(n), data.iloc[:, :-1]]), draws.to_numpy()[:, :-1].T.copy()
    Q, R = np.linalg.qr(A[:, : k + 1])
    terms, solver = data.columns[:k].tolist(), np.linalg.solve(R, Q.T)

    def products():
        mu = A @ B
        return A[:, : k + 1] @ (solver @ mu)

    fresh = [ri.Reference.from_draws("y ~ .", data, draws) for _ in range(10)]
    reference = fresh[0]
    first = seconds(lambda: ri.project(fresh.pop(), terms).draws, 10)
    later, bare = seconds(lambda: ri.project(reference, terms).draws, 10), seconds(products, 10)
    return (
        f"| {n:,} x {p} onto {k} | {1e3 * bare:.2f} | {1e3 * first:.2f} | {first / bare:.2f} | "
        f"{1e3 * later:.2f} | {later / bare:.2f} |"
    )


def beside_projpred(family, n, p):
    data, draws = simulate(family, n, p)
    ours = seconds(lambda: select(family, data, draws, max_size=20, search_clusters=20), 1)
    one = float(run_script("Rscript", PROJPRED, data, draws, family)[-1])
    return (
        f"| {family} {n} x {p} | {ours:.2f} | {one:.1f} | {n * one:,.0f} | {n * one / ours:,.0f} |"
    )


def beside_kulprit(python):
    data, draws = simulate("gaussian", 100, 20)
    one = seconds(lambda: select("gaussian", data, draws, max_size=10, validate_search=False), 3)
    every = seconds(lambda: select("gaussian", data, draws, max_size=10), 3)
    theirs = float(run_script(python, KULPRIT, data)[-1])
    print("\nGaussian 100 x 20, to 10 terms. kulprit searches once.\n")
    print("| search | s | kulprit s | ratio |\n|---|---|---|---|")
    print(f"| once | {one:.3f} | {theirs:.1f} | {theirs / one:,.0f} |")
    print(f"| in every fold | {every:.3f} | | {theirs / every:,.0f} |")


def from_a_fit(family, n, p, options):
    """Beside one `exp` for each row, size and of a thousand draws."""
    data = simulate("gaussian" if family == "gaussian" else "binomial", n, p, 1)[0]
    fit = ri.bma("y ~ .", data, family=family, rng=0)
    job, zeros = partial(ri.select, fit, n_jobs=1, progress=False, **options), np.zeros(10_000)
    floor = seconds(lambda: [np.exp(zeros)[0] for _ in range(100)]) * n * (p + 1) / 1000
    spent, said = seconds(job, 1), ", ".join(f"{key}={value}" for key, value in options.items())
    return (
        f"| {family} {n:,} x {p} | {said} | {spent:.2f} | {spent / floor:.2f} | "
        f"{peak_megabytes(job):.0f} |"
    )


def large(family, n, p):
    data, draws = simulate(family, n, p)
    with threadpool_limits(1):
        spent = seconds(lambda: select(family, data, draws, max_size=20), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"| {family} {n:,} x {p:,} | {spent:.1f} | {peak:,.0f} |"


def main():
    if "--large" in sys.argv:  # first, because a child inherits its parent's peak
        print("Validated leave-one-out to 20 terms, 400 draws.\n")
        print("| case | s | peak MB |\n|---|---|---|")
        for family in "gaussian", "binomial":
            for size in (100, 5000), (20_000, 100):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    print(pool.submit(large, family, *size).result(), flush=True)
        print()
    select("binomial", *simulate("binomial", 30, 5))  # imports are not timed, here or in the peers
    with threadpool_limits(1):
        print("Projecting 4,000 draws, in CPU ms. The bare products give the draws' means, their")
        print("coefficients and their fitted values. A reference's first call sets up the rest.\n")
        print("| case | bare products | first call | ratio | later calls | ratio |")
        print("|---|---|---|---|---|---|")
        for case in (47, 15, 5), (500, 50, 10), (5000, 100, 20), (100, 1000, 20):
            print(projection(*case), flush=True)
        print("\n`select` on a `bma` fit, beside one `exp` a row, size and of 1,000 draws.\n")
        print("| case | options | s | over the floor | peak MB |\n|---|---|---|---|---|")
        for case in FITS:
            print(from_a_fit(*case), flush=True)
        print(
            "\nValidated leave-one-out to 20 terms: 400 draws, 20 search clusters, CPU seconds.\n"
        )
        print("| case | s | projpred, one search | times the folds | ratio |")
        print("|---|---|---|---|---|")
        for case in ("gaussian", 500, 50), ("binomial", 200, 30):
            print(beside_projpred(*case), flush=True)
        if python := os.environ.get("KULPRIT_PYTHON"):
            beside_kulprit(python)


if __name__ == "__main__":
    main()
