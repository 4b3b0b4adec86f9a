"""Model priors' set-up, the diagnostics, sensitivity and the proofs on one core, beside floors."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from harness import linear_data, peak_megabytes, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri
from refimpl.model_priors import DPP, Dilution, redundant_groups


def show(job, call, against, floor):
    cost = seconds(call, 2)
    cells = f"{1e3 * cost:.3g}", f"{peak_megabytes(call):.0f}", against, f"{cost / floor:.2g}"
    print(f"| {job} | {' | '.join(cells)} |", flush=True)


def model_priors(n, p):
    X, y = linear_data(n, p)
    X = X.cumsum(axis=1) + X  # neighbours are alike, as in a spectrum
    geometry = ri.bma(X, y, max_size=0).fitted.space.geometry
    short = X.T if n < p else X
    floor = seconds(lambda: (X.T @ X.copy(), np.linalg.eigh(short.T @ short)))
    jobs = {
        "`Dilution`": lambda: Dilution().law(replace(geometry), "cython"),  # with no cached tree
        "`DPP` with a size prior": lambda: DPP(size_prior=[1] * 9).law(geometry, "cython"),
        "`groups`": lambda: redundant_groups(geometry),
    }
    for job, call in jobs.items():
        show(f"{job}, {n:,} × {p:,}", call, "`X.T @ X` and an `eigh`", floor)


def diagnostics(n, p):
    X, y = linear_data(n, p)
    fit, floor = ri.bma(X, y, n_jobs=1), seconds(lambda: ri.bma(X, y, n_jobs=1))
    d, S = ri.diagnostics, ["x0", "x1", "x2"]
    jobs = {
        "`subspace_distance`": partial(d.subspace_distance, fit, S, ["x0", "x5"]),
        "`predictive_distance`": partial(d.predictive_distance, fit, S, ["x0", "x5"]),
        "`ball_mass`": partial(d.ball_mass, fit, S, 0.8),
        "`ball_mass`, predictive": partial(d.ball_mass, fit, S, 0.1, "predictive"),
        "`duplication_test`: 8 fits": partial(d.duplication_test, fit, "x0"),
        "`sensitivity` on 13 terms: 6 fits": partial(ri.sensitivity, X[:, :13], y, n_jobs=1),
    }
    for job, call in jobs.items():
        show(f"{job}, {n:,} × {p:,}", call, "the default fit", floor)


def proofs():
    """Each runs once, because SymPy keeps what it has worked out."""
    start = time.process_time()
    import sympy as sp

    floor = time.process_time() - start
    i, j = sp.symbols("i j", integer=True)
    t, h = sp.symbols("t h", positive=True)
    likelihood = (t - h / 2) ** i * h**j * (1 - t - h / 2) ** (1 - i - j)
    ranges = [(t, 0, 1), (h, 0, 2 * sp.Min(t, 1 - t))]
    model = ri.symbolic.Model(likelihood, [(i, 0, 1), (j, 0, 1 - i)], 1, ranges)
    mating = model.restrict(h - 2 * t * (1 - t), [(t, 0, 1)])
    strategies = mating.marginal, mating.conditional, mating.jeffreys, mating.kl
    jobs = {
        "four symbolic priors for Hardy–Weinberg": lambda: [f().prior for f in strategies],
        "`refimpl verify`": lambda: list(ri.theorems.verify()),
    }
    for job, call in jobs.items():
        cost = seconds(call, 1)
        print(f"| {job} | {1e3 * cost:.0f} | | importing SymPy | {cost / floor:.2g} |")


if __name__ == "__main__":
    print("| job | ms | MB | against | ours over its |\n|---|--:|--:|---|--:|")
    with threadpool_limits(1):
        for shape in (100, 13), (300, 5000), (1500, 1000):
            model_priors(*shape)
        for shape in (120, 14), (20_000, 20):
            diagnostics(*shape)
        proofs()
