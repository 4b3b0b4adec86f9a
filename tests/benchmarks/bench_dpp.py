"""Everything in `ri.dpp` on one core, beside DPPy or a floor."""

import contextlib
import io
from functools import partial

import numpy as np
from harness import peak_megabytes, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri


def ours(dpp, k, count):
    return (dpp if k is None else dpp.given_size(k)).sample(count, rng=0, n_jobs=1)


def theirs(dpp, k, count):
    state = np.random.RandomState(0)
    for _ in range(count):
        if k is None:
            dpp.sample_exact(random_state=state)
        else:
            dpp.sample_exact_k_dpp(k, random_state=state)


def row(job, call, against, cost, count=1):
    time = seconds(call, 2) / count
    cells = f"{1e3 * time:.3g}", f"{peak_megabytes(call):.0f}", against, f"{1e3 * cost:.3g}"
    return f"| {job} | {' | '.join(cells)} | {cost / time:.3g} |"


def rows(build, peer, gram):
    """`build` and `peer` make a new law, so every job but the further draws includes set-up."""
    for k in 10, 50, None:
        size = f"k = {k}" if k else "any size"
        cost = seconds(lambda k=k: theirs(peer(), k, 1), 2)
        yield row(f"first draw, {size}", lambda k=k: ours(build(), k, 1), "DPPy", cost)
        a, b = build(), peer()  # the least of the repeats omits their set-up
        cost = seconds(partial(theirs, b, k, 2)) / 2
        yield row(f"each of 1,000, {size}", partial(ours, a, k, 1000), "DPPy", cost, 1000)

    def floor(function):
        return seconds(lambda: function(gram()), 2)

    def cholesky(G):
        return np.linalg.cholesky(G + np.eye(len(G)))

    yield row("`log_prob`", lambda: build().log_prob([0, 3]), "a Cholesky", floor(cholesky))
    yield row("`greedy_map`", lambda: build().greedy_map(), "a Cholesky", floor(cholesky))
    yield row("`given`", lambda: build().given([0], [1]), "`eigh`", floor(np.linalg.eigh))
    yield row("`inclusion`", lambda: build().inclusion, "`eigh`", floor(np.linalg.eigh))
    cost = floor(np.linalg.eigvalsh)
    yield row("`size_distribution`", lambda: build().size_distribution, "`eigvalsh`", cost)
    if build().n_items <= 1000:
        cost = seconds(lambda: peer().compute_K(), 2)
        yield row("`marginal_kernel`", lambda: build().marginal_kernel, "DPPy", cost)


def numpy_loop(L, k):
    rows, left = np.zeros((k, len(L))), L.diagonal().copy()
    for i in range(k):
        j = left.argmax()
        rows[i] = (L[j] - rows[:i, j] @ rows[:i]) / np.sqrt(left[j])
        left -= rows[i] ** 2


def greedy():
    """From a matrix to the greedy set, beside a pivoted Cholesky loop that checks nothing."""
    rng = np.random.default_rng(0)
    F, x = rng.normal(size=(2000, 2000)), rng.random((2000, 8))
    F *= (rng.uniform(1, 1.3, 2000) / np.linalg.norm(F, axis=1))[:, None]
    squares = (x**2).sum(axis=1)
    kernels = {"random": F @ F.T, "Gaussian": np.exp(2 * x @ x.T - squares - squares[:, None])}
    print("| `greedy_map`, N = 2,000 | k | the function, ms | through a law | a NumPy loop |")
    print("|---|--:|--:|--:|--:|")
    for name, L in kernels.items():
        for k in 1, 10, 50, 200, 500, 1000:
            alone = seconds(partial(ri.dpp.greedy_map, L, k), 5)
            whole = seconds(lambda L=L, k=k: ri.dpp.LEnsemble(L).given_size(k).greedy_map(), 5)
            times = alone, whole, seconds(partial(numpy_loop, L, k), 5)
            print(f"| {name} | {k} | {' | '.join(f'{1e3 * t:.3g}' for t in times)} |", flush=True)


def main():
    with threadpool_limits(1):
        greedy()
    from dppy.finite_dpps import FiniteDPP

    rng = np.random.default_rng(0)
    V, x = rng.normal(size=(1500, 1000)), rng.random((1000, 3))
    kernels = {
        "N = 100": V[:150, :100].T @ V[:150, :100] / 600,
        "N = 1,000": V.T @ V / 6000,
        "N = 1,000, a Gaussian kernel": np.exp(-20 * ((x[:, None] - x) ** 2).sum(axis=2)),
    }
    cases = {
        name: (partial(ri.dpp.LEnsemble, L), partial(FiniteDPP, "likelihood", L=L), L.copy)
        for name, L in kernels.items()
    }
    wide = rng.normal(size=(50, 100_000))
    cases["N = 100,000 with 50 features"] = (
        partial(ri.dpp.LEnsemble.from_features, wide),
        partial(FiniteDPP, "likelihood", L_gram_factor=wide),
        lambda: wide @ wide.T,
    )
    print("Floors act on L, or form the features' Gram matrix and act on that.")
    for name, case in cases.items():
        with threadpool_limits(1), contextlib.redirect_stdout(io.StringIO()):  # DPPy prints
            table = list(rows(*case))
        print(f"\n| {name} | ms | MB | against | its ms | its over ours |")
        print("|---|--:|--:|---|--:|--:|", *table, sep="\n", flush=True)


if __name__ == "__main__":
    main()
