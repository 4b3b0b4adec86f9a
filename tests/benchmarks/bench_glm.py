"""Binomial and Poisson averaging through `ri.bma`, beside BMS's cost for a Gaussian model.

Run with --large to add 100 x 1,000, which ends at its budget.
"""

import sys
from functools import partial

import numpy as np
from harness import bms_seconds, peak_megabytes, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri


def simulate(family, n, p, correlation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    eta = X[:, np.arange(4) * (p // 4)] @ [1, -0.8, 0.6, -0.4]
    if family == "poisson":
        return X, rng.poisson(np.exp(eta / 2))
    return X, rng.binomial(1, ri.families.get_family(family).mean(eta))


def timed(family, X, y, repeats=1):
    fits = []
    took = seconds(lambda: fits.append(ri.bma(X, y, family=family, n_jobs=1, rng=0)), repeats)
    return took, fits[0]


def beside_floor(family, n, p):
    """Newton's method needs at least one `exp` a row and one `X.T @ X` for a model's p/2 terms."""
    X, y = simulate(family, n, p, 0.3)
    took, fit = timed(family, X, y, repeats=2)
    A, eta = X[:, : p // 2 + 1].copy(), X[:, 0].copy()
    floor = seconds(lambda: [(A.T @ A, np.exp(eta)[0]) for _ in range(64)]) / 64 * 2**p
    draws = seconds(partial(fit.draws, 4000, 0))
    peak = peak_megabytes(partial(timed, family, X, y))
    return (
        f"| {family}, {n:,} x {p} | {took:.2f} | {took / floor:.1f} | {draws / took:.2f} | "
        f"{peak:.0f} |"
    )


def main():
    peer = bms_seconds(500, 12) / 2**12
    print(f"BMS enumerates Gaussian models, n = 500 and p = 12, at {peer * 1e6:.1f} µs each.\n")
    print("| enumeration, n = 500, p = 12 | correlation | µs a model | share of BMS's |")
    print("|---|---|---|---|")
    with threadpool_limits(1):
        for family, correlation in [("logit", 0), ("logit", 0.8), ("probit", 0), ("poisson", 0)]:
            data = simulate(family, 500, 12, correlation)
            each = timed(family, *data, repeats=7)[0] / 2**12
            print(f"| {family} | {correlation} | {each * 1e6:.1f} | {each / peer:.2f} |")
        print("\n| enumeration | s | over the floor | 4,000 draws, over the fit | peak MB |")
        print("|---|---|---|---|---|")
        for case in ("logit", 20_000, 10), ("cloglog", 3000, 13), ("poisson", 200_000, 7):
            print(beside_floor(*case), flush=True)
        print("\n| MCMC with the defaults | correlation | CPU seconds | largest SE |")
        print("|---|---|---|---|")
        cases = [(500, 40, 0), (500, 40, 0.9), (5000, 40, 0.5), (300, 500, 0.5)]
        for n, p, correlation in cases + [(100, 1000, 0.5)] * ("--large" in sys.argv):
            took, fit = timed("logit", *simulate("logit", n, p, correlation))
            error = fit.inclusion_error.max()
            print(f"| logit, {n:,} x {p} | {correlation} | {took:.1f} | {error:.4f} |", flush=True)


if __name__ == "__main__":
    main()
