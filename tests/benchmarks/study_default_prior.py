"""Held-out log score under the dilution, beta-binomial and uniform model priors.

Prints the two tables of docs/default-prior-study.md. Everything is seeded.
"""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import logsumexp

import refimpl as ri

PRIORS = [ri.model_priors.Dilution(), ri.model_priors.BetaBinomial(), ri.model_priors.Uniform()]
DRAWS, FOLDS = 4000, 10
ROWS, TEST_ROWS, PREDICTORS, REPLICATES = 50, 100, 16, 100


def log_scores(formula, data, family, held, seed):
    """Priors by held rows: the log predictive density, from a fit to the other rows."""
    options = {"family": family, "tolerance": 0.02 if data.shape[1] > 30 else None, "n_jobs": 1}
    scores = np.full((len(PRIORS), held.sum()), np.nan)
    # With more columns than rows, the uniform prior fills every model up and takes far too long.
    for k, prior in enumerate(PRIORS if data.shape[1] < len(data) else PRIORS[:2]):
        fit = ri.bma(formula, data[~held], model_prior=prior, rng=seed, **options)
        rows = fit.design.new_rows(data[held], response=True)
        beta, sigma = fit.sample(DRAWS, np.random.default_rng(seed))
        eta = beta[:, 0] + rows.X @ beta[:, 1:].T
        densities = fit.family.log_density(rows.y[:, None], eta, sigma=sigma)
        scores[k] = logsumexp(densities, axis=1) - np.log(DRAWS)
    return scores


def real_data():
    """Name, formula, frame, family, and the number of times that the folds are drawn."""
    load = ri.datasets.load
    gasoline = load("gasoline")
    coarse = gasoline[["octane", *gasoline.columns.drop("octane")[::20]]]
    yield "`hald`", "y ~ .", load("hald"), "gaussian", 5
    yield "`uscrime`", "y ~ .", load("uscrime"), "gaussian", 5
    yield "`birthwt`", "bwt ~ .", load("birthwt"), "gaussian", 5
    yield "`pima`", "type ~ .", load("pima"), "binomial", 5
    yield "`fls`", "y ~ .", load("fls"), "gaussian", 1
    yield "`gasoline`, every 20th wavelength", "octane ~ .", coarse, "gaussian", 5
    yield "`gasoline`", "octane ~ .", gasoline, "gaussian", 1


def cross_validated(parallel, formula, data, family, repeats):
    """Priors by rows: each row's score when it is held out, averaged over the repeats."""
    rng = np.random.default_rng(0)
    folds = [rng.permutation(len(data)) % FOLDS for _ in range(repeats)]
    masks = [fold == k for fold in folds for k in range(FOLDS)]
    jobs = (delayed(log_scores)(formula, data, family, held, i) for i, held in enumerate(masks))
    scores = np.zeros((len(PRIORS), len(data)))
    for held, part in zip(masks, parallel(jobs), strict=True):
        scores[:, held] += part / repeats
    return scores


def near(x, r, count, rng):
    """Columns of unit variance that have correlation r with x."""
    return r * x[:, None] + np.sqrt(1 - r**2) * rng.normal(size=(len(x), count))


# Each design takes independent standard normal columns, may change them, and returns the mean.
def copied_decoy(X, rng):
    X[:, 6:] = near(X[:, 5], 0.99, 10, rng)
    return 0.5 * X[:, :4].sum(axis=1)


def copied_signal(X, rng):
    X[:, 8:] = near(X[:, 0], 0.99, 8, rng)
    return X[:, 0]


def blocks(X, rng):
    for first in range(0, PREDICTORS, 4):
        X[:, first + 1 : first + 4] = near(X[:, first], 0.95, 3, rng)
    return 0.7 * (X[:, 0] + X[:, 4])


def nothing(X, rng):
    return np.zeros(len(X))


def sparse(X, rng):
    return 0.7 * X[:, :2].sum(axis=1)


def dense(X, rng):
    return 0.4 * X.sum(axis=1)


def half(X, rng):
    return 0.35 * X[:, :8].sum(axis=1)


def contrast(X, rng):
    X[:, 1:2] = near(X[:, 0], 0.99, 1, rng)
    return X[:, 0] + 4 * (X[:, 0] - X[:, 1])


def noisy_measures(X, rng):
    cause = rng.normal(size=len(X))
    X[:, :8] = near(cause, 0.9, 8, rng)
    return 3 * cause


DESIGNS = [copied_decoy, copied_signal, blocks, nothing, sparse, dense, half]
DESIGNS += [contrast, noisy_measures]


def replicate(design, seed):
    """Each prior's mean score on fresh rows, for one simulated data set."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS + TEST_ROWS, PREDICTORS))
    y = design(X, rng) + rng.normal(size=len(X))
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    return log_scores("y ~ .", data, "gaussian", data.index >= ROWS, seed).mean(axis=1)


def row(name, scores):
    """Dilution's score for 100 rows, and its lead over each rival with the paired error."""
    leads = 100 * (scores[0] - scores[1:])
    errors = leads.std(axis=1, ddof=1) / np.sqrt(leads.shape[1])
    cells = [
        "not run" if np.isnan(lead) else f"{lead:+.2f} ± {se:.2f}"
        for lead, se in zip(leads.mean(axis=1), errors, strict=True)
    ]
    return f"| {name} | {100 * scores[0].mean():.1f} | {' | '.join(cells)} |"


def header(first):
    return (
        f"| {first} | dilution | lead over beta-binomial | lead over uniform |\n|---|---|---|---|"
    )


def main():
    with Parallel(n_jobs=-1) as parallel:
        print(header("data"))
        for name, formula, data, family, repeats in real_data():
            scores = cross_validated(parallel, formula, data, family, repeats)
            print(row(f"{name} ({len(data)} × {data.shape[1] - 1})", scores), flush=True)
        print("\n" + header("design"))
        for design in DESIGNS:
            scores = parallel(delayed(replicate)(design, seed) for seed in range(REPLICATES))
            print(row(design.__name__.replace("_", " "), np.transpose(scores)), flush=True)


if __name__ == "__main__":
    main()
