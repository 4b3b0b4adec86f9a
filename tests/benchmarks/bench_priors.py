"""Each prior's cost for a model through `ri.bma` on one core, as a ratio to the default's."""

import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

import refimpl as ri
from refimpl import priors


@dataclass(frozen=True)
class Counted(priors.EmpiricalBayes):
    """Global empirical Bayes that records its passes over the models."""

    passes = []  # noqa: RUF012

    def tuned(self, setting, average):
        self.passes.clear()
        return super().tuned(setting, lambda prior: self.passes.append(prior) or average(prior))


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
    "EmpiricalBayes, global": Counted("global"),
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


def nanoseconds(prior, p, signal):
    """CPU time for a model and a pass; the best of three fits, or of as many as a second allows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, p))
    y = signal * X[:, :4].sum(axis=1) + rng.normal(size=200)
    times = []
    while len(times) < 3 and sum(times) < 1:
        start = time.process_time()
        ri.bma(X, y, prior=prior, method="enumerate", n_jobs=1, progress=False)
        times.append(time.process_time() - start)
    passes = len(prior.passes) + 1 if isinstance(prior, Counted) else 1
    return min(times) / 2**p / passes * 1e9


def main(p=26, small=13):
    default = priors.ZellnerSiow()
    with threadpool_limits(1):
        base = [nanoseconds(default, p, signal) for signal in (0, 0.5)]
        print(f"Priors on the enumeration kernel: n = 200, p = {p}, for each model and pass.\n")
        print("| prior | noise: ns | ratio | four signals: ns | ratio |\n|---|--:|--:|--:|--:|")
        print(f"| ZellnerSiow | {base[0]:.2f} | 1 | {base[1]:.2f} | 1 |")
        for name, prior in TABLED.items():
            costs = [nanoseconds(prior, p, signal) for signal in (0, 0.5)]
            cells = (f"{cost:.2f} | {cost / b:.2f}" for cost, b in zip(costs, base, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)

        same = nanoseconds(default, small, 0.5)
        print(f"\nPriors fitted model by model: n = 200, p = {small}, four signals.\n")
        print("| prior | µs a model | ratio to the default's fit |\n|---|--:|--:|")
        for name, prior in scored(small).items():
            cost = nanoseconds(prior, small, 0.5)
            print(f"| {name} | {cost / 1e3:.1f} | {cost / same:.0f} |", flush=True)


if __name__ == "__main__":
    main()
