"""Non-Gaussian averaging through `ri.bma`: beside R's fitters and a fit of the full model."""

from functools import partial

import numpy as np
import pandas as pd
from harness import peak_megabytes, run_script, seconds, timed
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import refimpl as ri

PEERS = {
    "logit": "glm(y ~ ., binomial, d)",
    "poisson": "glm(y ~ ., poisson, d)",
    "negative-binomial": "MASS::glm.nb(y ~ ., d)",
    "gamma": 'glm(y ~ ., Gamma("log"), d)',
    "ordinal": "MASS::polr(factor(y) ~ ., d)",
    "categorical": "nnet::multinom(y ~ ., d, trace = FALSE)",
    "cox": "survival::coxph(survival::Surv(y, event) ~ ., d)",
}


def predictors(n, p, correlation, rng):
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, X[:, np.arange(4) * (p // 4)] @ [1, -0.8, 0.6, -0.4]


def simulate(family, n, p, correlation=0.3):
    """A formula and a table."""
    rng = np.random.default_rng(0)
    X, eta = predictors(n, p, correlation, rng)
    data, mean = pd.DataFrame(X).add_prefix("x"), np.exp(eta / 2)
    if family == "cox":
        times = rng.exponential(1 / mean)
        return "Surv(y, event) ~ .", data.assign(y=times, event=rng.binomial(1, 0.7, n))
    y = {
        "poisson": lambda: rng.poisson(mean),
        "negative-binomial": lambda: rng.poisson(rng.gamma(2, mean)),
        "gamma": lambda: rng.gamma(3, mean),
        "student-t": lambda: eta + 2 * rng.standard_t(3, n),
        "ordinal": lambda: np.digitize(eta + rng.logistic(size=n), [-1, 0, 1.5]),
        "categorical": lambda: np.argmax(np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(n, 3)), 1),
    }.get(family, lambda: rng.binomial(1, ri.families.get_family(family).mean(eta)))()
    return "y ~ .", data.assign(y=y)


def census(n=48_000):
    """Skewed amounts and rare indicators; 11 columns and 28 of their products make 39 terms."""
    rng = np.random.default_rng(0)
    X, eta = predictors(n, 11, 0.4, rng)
    X[:, 1], X[:, 3], X[:, 9] = np.exp(X[:, 1]), X[:, 3] > 1, X[:, 9] > 2.3
    eta += 0.2 * X[:, 1] + X[:, 3] * (0.5 + 0.1 * X[:, 0]) + 0.04 * X[:, 2] * X[:, 4] - 1.5
    formula = f"y ~ ({' + '.join(f'x{j}' for j in range(8))})^2 + x8 + x9 + x10"
    products = [X[:, i] * X[:, j] for i in range(8) for j in range(i)]
    data = pd.DataFrame(X).add_prefix("x").assign(y=1 * (rng.logistic(size=n) < eta))
    return formula, data, np.column_stack([X, *products])


def timed_fit(family, formula, data, repeats=1, **options):
    return timed(partial(ri.bma, formula, data, family=family, n_jobs=1, rng=0, **options), repeats)


def in_r(family, data, repeats):
    """The seconds that R's own fitter takes on the model with all these columns."""
    source = f"""
    d <- read.csv(commandArgs(TRUE)[1])
    once <- function() {PEERS[family]}
    invisible(once())
    cat(system.time(for (i in 1:{repeats}) once())[["user.self"]] / {repeats})
    """
    return float(run_script("Rscript", source, data)[0])


def each_model():
    print("| 500 x 12, every model | µs a model | R's fit of 6 terms, ms | R's over ours |")
    print("|---|---|---|---|")
    for family in PEERS:
        formula, data = simulate(family, 500, 12)
        each = timed_fit(family, formula, data, repeats=3, method="enumerate")[0] / 2**12
        peer = in_r(family, data.drop(columns=[f"x{j}" for j in (1, 2, 4, 5, 7, 8)]), 60)
        print(f"| {family} | {each * 1e6:.0f} | {peer * 1e3:.1f} | {peer / each:.0f} |", flush=True)


def tall():
    print("\n| tall data | seconds | largest SE | one full fit by | in such fits |")
    print("|---|---|---|---|---|")
    for formula, data, *X in (
        simulate("logit", 20_000, 15),
        simulate("logit", 20_000, 100),
        census(),
    ):
        X = X[0] if X else data.drop(columns="y").to_numpy()
        peer = seconds(partial(LogisticRegression(solver="newton-cholesky").fit, X, data["y"]))
        _tall_row("logit", formula, data, X.shape, "scikit-learn", peer)
    for family in list(PEERS)[1:]:
        formula, data = simulate(family, 20_000, 15)
        _tall_row(family, formula, data, (20_000, 15), "R", in_r(family, data, 1))


def _tall_row(family, formula, data, shape, name, peer):
    took, fit = timed_fit(family, formula, data, repeats=2)
    print(
        f"| {family}, {shape[0]:,} x {shape[1]} | {took:.2f} | {fit.inclusion_error.max():.0e} | "
        f"{name} | {took / peer:.1f} |",
        flush=True,
    )


def defaults():
    print("\n| the defaults | correlation | seconds | largest SE | peak MB |")
    print("|---|---|---|---|---|")
    cases = [(family, 1000, 30, 0.7) for family in [*PEERS, "student-t"]]
    sizes = (500, 20, 0.3), (500, 40, 0.9), (300, 500, 0.5), (100, 1000, 0.5)
    for family, n, p, correlation in cases + [("logit", *size) for size in sizes]:
        job = partial(timed_fit, family, *simulate(family, n, p, correlation))
        (took, fit), peak = job(), f"{peak_megabytes(job):.0f}" if p <= 40 else ""
        error = fit.inclusion_error.max()
        print(f"| {family}, {n:,} x {p} | {correlation} | {took:.2f} | {error:.0e} | {peak} |")


def wide():
    print(
        "\n| logit, 100 x 1,000 | seconds for each of six data sets | largest SE |\n|---|---|---|"
    )
    for effects in 0, 3:
        runs = []
        for rng in map(np.random.default_rng, range(10, 16)):
            data = pd.DataFrame(X := rng.normal(size=(100, 1000))).add_prefix("x")
            data["y"] = rng.logistic(size=100) < 1.5 * X[:, :effects].sum(axis=1)
            runs.append(timed_fit("logit", "y ~ .", data))
        times = ", ".join(f"{took:.1f}" for took, _ in runs)
        error = max(fit.inclusion_error.max() for _, fit in runs)
        print(f"| {effects} slopes of 1.5 | {times} | {error:.4f} |")


def main():
    with threadpool_limits(1):
        each_model()
        tall()
        defaults()
        wide()


if __name__ == "__main__":
    main()
