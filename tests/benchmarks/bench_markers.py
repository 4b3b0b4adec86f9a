"""Credible sets and speed beside susieR, on its own genotypes.

The responses have one to five effects, which explain 5% to 40% of the variance.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import genotypes, peak_megabytes, run_script

import refimpl as ri

SUSIE = """
library(susieR)
arguments <- commandArgs(TRUE)
read <- function(name, rows) matrix(readBin(file.path(arguments[1], name), "double", 1e8), rows)
n <- as.integer(arguments[2])
summarized <- file.exists(file.path(arguments[1], "yty"))
X <- read("X", as.integer(arguments[3]))
Y <- read("Y", nrow(X))
for (k in seq_len(ncol(Y))) {
    seconds <- system.time(suppressMessages(fit <- if (summarized) {
        susie_suff_stat(X, Y[, k], read("yty", 1)[k], n)
    } else susie(X, Y[, k])))[["user.self"]]
    sets <- paste(sapply(fit$sets$cs, paste, collapse = ","), collapse = ";")
    cat(seconds, ":", sets, " ", sep = "")
}
"""


def susie(X, Y, yty=None, n=None):
    """For each response, the seconds and the sets."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X.T, "Y": Y, "yty": yty}.items():
            if values is not None:
                np.asarray(values, dtype=float).tofile(Path(folder, name))
        words = run_script("Rscript", SUSIE, folder, n or len(X), len(X))
    parts = [word.split(":") for word in words]
    return [
        (float(seconds), [{int(j) - 1 for j in one.split(",")} for one in sets.split(";") if one])
        for seconds, sets in parts
    ]


def ours(make, **options):
    start = time.process_time()
    sets = ri.bma(*make(), n_jobs=1, rng=0, **options).credible_sets()["terms"]
    return time.process_time() - start, [{int(term[1:]) for term in terms} for terms in sets]


def responses(X, count, seed, shares=(0.05, 0.1, 0.2, 0.4)):
    rng, made = np.random.default_rng(seed), []
    for _ in range(count):
        causal = rng.choice(X.shape[1], rng.integers(1, 6), replace=False)
        signal, share = X[:, causal] @ rng.normal(size=len(causal)), rng.choice(shares)
        made.append(
            (rng.normal(signal, signal.std() * np.sqrt(1 / share - 1)), set(causal.tolist()))
        )
    return zip(*made, strict=True)


def accuracy(title, truths, **results):
    print(f"\n| {title} | sets | true | share true | median size | effects found |")
    print("|---|--:|--:|--:|--:|--:|")
    counts = []
    for name, runs in results.items():
        pairs = [
            (one, truth) for (_, sets), truth in zip(runs, truths, strict=True) for one in sets
        ]
        counts.append(
            [
                sum(bool(one & truth) for one in sets)
                for (_, sets), truth in zip(runs, truths, strict=True)
            ]
        )
        size, found = (
            pd.Series([len(one) for one, _ in pairs]).median(),
            sum(len(one & truth) for one, truth in pairs),
        )
        true = sum(counts[-1])
        share = true / max(len(pairs), 1)
        print(f"| {name} | {len(pairs)} | {true} | {share:.1%} | {size:g} | {found} |")
    gaps = np.subtract(*counts)
    print(f"\nDifference in true sets: {gaps.sum():+d} ± {gaps.std(ddof=1) * len(gaps) ** 0.5:.1f}")


def speed(title, mine, theirs):
    a, b = (np.array([seconds for seconds, _ in runs]) for runs in (mine, theirs))
    figures = np.median(a), np.median(b), np.median(b / a), b.sum() / a.sum()
    print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |".format(title, *figures))


def cancelling(G, count):
    """Two markers in tight linkage have opposite effects, so neither shows much by itself."""
    rng, R = np.random.default_rng(1), np.corrcoef(G.T)
    pairs = rng.permutation(np.argwhere(np.triu((R > 0.9) & (R < 0.97))))[:count]
    signals = [G[:, i] / G[:, i].std() - G[:, j] / G[:, j].std() for i, j in pairs]
    return [rng.normal(s, 2.5 * s.std()) for s in signals], [set(pair.tolist()) for pair in pairs]


def weak(G, count):
    """One effect, whose t statistic is about 4.3."""
    rng = np.random.default_rng(2)
    causal = rng.choice(G.shape[1], count)
    return [rng.normal(G[:, j], 5.5 * G[:, j].std()) for j in causal], [{int(j)} for j in causal]


if __name__ == "__main__":
    G, rng = genotypes(), np.random.default_rng(0)
    ours(lambda: (G[:, :80], G[:, 0] + rng.normal(size=574)), method="mcmc")
    Y, truths = responses(G, 360, 2028)
    mine, theirs = [ours(lambda y=y: (G, y)) for y in Y], susie(G, Y)
    accuracy("360 responses", truths, refimpl=mine, susieR=theirs)
    flat = {"model_prior": ri.model_priors.BetaBinomial(), "tolerance": 0.01}
    found = [ours(lambda y=y: (G, y), **flat) for y in Y]
    accuracy("the same, under BetaBinomial()", truths, refimpl=found, susieR=theirs)
    for design in cancelling, weak:
        Y, truths = design(G, 30)
        found = [ours(lambda y=y: (G, y), tolerance=0.01) for y in Y]
        accuracy(design.__name__, truths, refimpl=found, susieR=susie(G, Y))

    print("\n| job | median seconds | susieR's | median times as fast | in total |")
    print("|---|--:|--:|--:|--:|")
    speed("574 × 1,001", mine, theirs)
    wide = np.hstack([G, *(rng.permutation(G) for _ in range(9))])
    Y, _ = responses(wide, 11, 1)
    theirs = susie(wide, Y)
    for tolerance in 0.01, None:
        found = [ours(lambda y=y: (wide, y), tolerance=tolerance) for y in Y]
        speed(f"574 × 10,010, tolerance={tolerance}", found, theirs)
    memory = peak_megabytes(lambda: ours(lambda: (wide, Y[0]), tolerance=0.01))
    # Each block of 100 markers comes from a person of its own, which gives 20,000 distinct rows.
    tall = np.hstack(
        [block[rng.integers(574, size=20_000)] for block in np.array_split(G, 10, axis=1)]
    )
    tall -= tall.mean(axis=0)
    Y = np.array([y - y.mean() for y in next(responses(tall, 21, 2, (0.005, 0.01, 0.02)))])
    XtX, Xty, yty = tall.T @ tall, Y @ tall, np.sum(Y**2, axis=1)
    found = [ours(lambda k=k: [ri.Sufficient(XtX, Xty[k], yty[k], 20_000)]) for k in range(len(Y))]
    speed("20,000 × 1,001, from X'X", found, susie(XtX, Xty, yty, 20_000))
    print(f"\nArrays peak at {memory:.0f} MB on 574 × 10,010.")
