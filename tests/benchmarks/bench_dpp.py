"""Exact sampling beside DPPy, and the memory of a large ground set, on one core."""

import contextlib
import io
from functools import partial

import numpy as np
from harness import peak_megabytes, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri


def rows(label, ours, theirs, sizes):
    """Time the first draw, which decomposes the kernel, and then further draws."""
    state = np.random.RandomState(0)

    def peer(dpp, k, count):
        for _ in range(count):
            if k is None:
                dpp.sample_exact(random_state=state)
            else:
                dpp.sample_exact_k_dpp(k, random_state=state)

    def own(dpp, k, count):
        return (dpp if k is None else dpp.given_size(k)).sample(count, rng=0, n_jobs=1)

    first = seconds(lambda: own(ours(), 10, 1), 2), seconds(lambda: peer(theirs(), 10, 1), 2)
    yield f"{label}: set-up and first draw", *first
    a = ours()
    for k, count in sizes:
        b = theirs()  # DPPy keeps the first size's table; the least of the repeats omits set-up
        size = f"k = {k}" if k else f"any size (mean {a.inclusion.sum():.0f})"
        mine = seconds(partial(own, a, k, 10 * count)) / (10 * count)
        yield f"{label}: a draw, {size}", mine, seconds(partial(peer, b, k, count)) / count


def main():
    from dppy.finite_dpps import FiniteDPP

    rng = np.random.default_rng(0)
    V = rng.normal(size=(1500, 1000))
    L = V.T @ V / 6000
    wide = rng.normal(size=(50, 100_000))
    print("| job | refimpl | DPPy | ratio |\n|---|---|---|---|")
    with threadpool_limits(1), contextlib.redirect_stdout(io.StringIO()):  # DPPy prints as it goes
        table = [
            *rows(
                "N = 1,000",
                lambda: ri.dpp.LEnsemble(L),
                lambda: FiniteDPP("likelihood", L=L),
                [(10, 200), (50, 50), (None, 10)],
            ),
            *rows(
                "N = 100,000, 50 features",
                lambda: ri.dpp.LEnsemble.from_features(wide),
                lambda: FiniteDPP("likelihood", L_gram_factor=wide),
                [(10, 10), (50, 3)],
            ),
        ]
    for job, ours, theirs in table:
        print(f"| {job} | {1e3 * ours:.4g} ms | {1e3 * theirs:.4g} ms | {theirs / ours:.1f} |")
    build = partial(ri.dpp.LEnsemble.from_features, wide)
    peak = peak_megabytes(lambda: build().given_size(50).sample(100, rng=0, n_jobs=1))
    print(f"\nPeak array memory at N = 100,000: {peak:.0f} MB")


if __name__ == "__main__":
    main()
