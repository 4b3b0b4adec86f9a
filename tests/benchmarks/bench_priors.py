"""Each prior's cost for a model through `ri.bma` on one core, as a ratio to the default's."""

from functools import partial

import numpy as np
from harness import linear_data, peak_megabytes, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri
from refimpl import priors
from refimpl.priors import strategies

TABLED = {
    "GPrior": priors.GPrior(),
    "HyperG": priors.HyperG(),
    "HyperGN": priors.HyperGN(),
    "Robust": priors.Robust(),
    "Intrinsic": priors.Intrinsic(),
    "IntrinsicFromAbove": priors.IntrinsicFromAbove(),
    "PEP": priors.PEP(),
    "BIC": priors.BIC(),
    "AIC": priors.AIC(),
    "EmpiricalBayes, local": priors.EmpiricalBayes(),
    "EmpiricalBayes, global": priors.EmpiricalBayes("global"),
    **{
        f"Compatible, {strategy}, {mean}": priors.Compatible(strategy, mean=mean)
        for strategy in ("standard", "conditioning", "jeffreys", "kl", "kl-conjugate")
        for mean in ("ybar", "ols")
    },
}


def scored(p):
    own = np.full(p + 1, 0.1)
    return {
        "Compatible, marginal": priors.Compatible("marginal"),
        "Compatible, jeffreys, own mean": priors.Compatible("jeffreys", mean=own),
        "Compatible, kl-conjugate, own mean": priors.Compatible("kl-conjugate", mean=own),
        "Compatible, kl, own mean": priors.Compatible("kl", mean=own),
        "SpikeSlab": priors.SpikeSlab(1e-4, 1),
        "Donor": priors.Donor(),
        "TrainingSamples, 200": priors.TrainingSamples(),
    }


def compare(prior, p, signal):
    """Nanoseconds of CPU for a model, and the ratio to the default's, timed in turn."""
    X, y = linear_data(200, p, [signal] * 4)

    def once(prior):
        strategies._kummer.cache_clear()  # a user's fit builds its own tables
        return seconds(lambda: ri.bma(X, y, prior=prior, method="enumerate", n_jobs=1), 1)

    times = []
    while len(times) < 3 and np.sum(times) < 1:
        times.append((once(prior), once(priors.ZellnerSiow())))
    cost, default = np.min(times, axis=0)
    return cost / 2**p * 1e9, cost / default


def main(p=26, small=14):
    with threadpool_limits(1):
        compare(priors.Compatible("kl", mean="ols"), 5, 0)  # loads every module
        print(f"Priors on the enumeration kernel: n = 200, p = {p}.\n")
        print("| prior | noise: ns | ratio | four signals: ns | ratio |\n|---|--:|--:|--:|--:|")
        for name, prior in TABLED.items():
            cells = ("{:.2f} | {:.2f}".format(*compare(prior, p, signal)) for signal in (0, 0.5))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)

        print(f"\nPriors fitted model by model: n = 200, p = {small}, four signals.\n")
        print("| prior | µs a model | over one NumPy QR a model | MB |\n|---|--:|--:|--:|")
        stack = np.random.default_rng(0).normal(size=(1000, small + 2, small // 2 + 2))
        floor = seconds(lambda: np.linalg.qr(stack, mode="r")) / len(stack)
        X, y = linear_data(200, small, [0.5] * 4)
        for name, prior in scored(small).items():
            fit = partial(ri.bma, X, y, prior=prior, n_jobs=1)
            cost, peak = seconds(fit, 1) / 2**small, peak_megabytes(partial(fit, max_size=4))
            print(f"| {name} | {cost * 1e6:.1f} | {cost / floor:.1f} | {peak:.0f} |", flush=True)

        signal = np.geomspace(0.1, 1e4, 41)
        cost = seconds(lambda: priors.information_paradox(priors.ZellnerSiow(), signal=signal))
        default = seconds(lambda: ri.bma(X[:20, :1], y[:20]))
        print(f"\n`information_paradox` takes {cost / default / 41:.2f} of a fit for each signal.")


if __name__ == "__main__":
    main()
