"""Model averaging from the definitions, in 60-digit arithmetic, sharing no code with the engine."""

from itertools import product
from types import SimpleNamespace

import mpmath as mp
import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.linalg import orth

import refimpl as ri


def average(problem, prior, model_prior, max_size=None, copies=1):
    """Inclusion probabilities, coefficients' means and sds, and each model's probability.

    The data are `copies` copies of the problem's rows.
    """
    with mp.workdps(60):
        n, y = (
            len(problem.y),
            [mp.mpf(a) - b for a, b in zip(problem.y, problem.offset, strict=True)],
        )
        columns = [[mp.mpf(1)] * n, *([mp.mpf(v) for v in x] for x in problem.X.T), y]
        weighted = [[w * v for w, v in zip(problem.weights, x, strict=True)] for x in columns]
        gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
        gram, n = gram * copies, n * copies
        forced = [0, *(problem.columns_of(problem.forced) + 1).tolist()]
        null = regress(gram, forced)
        weigh = prior_weights(problem, model_prior, copies)
        rows, most = {}, n
        if isinstance(prior, ri.priors.BIC):  # its limit on size
            most = max(n - regress(gram, list(range(gram.rows - 1))).rank, int(n / np.log(n)))
        for flags in product([0, 1], repeat=len(problem.candidates)):
            model = tuple(j for j, flag in zip(problem.candidates, flags, strict=True) if flag)
            needed = {k for j in model for k in problem.terms[j].parents}
            if needed - {*model, *problem.forced} or len(model) > (max_size or len(flags)):
                continue
            fit = regress(gram, forced + (problem.columns_of(list(model)) + 1).tolist())
            if fit.rank - null.rank <= most and fit.rank < n and (weight := weigh(model)) > 0:
                rows[model] = posterior(fit, null, n, prior, weight)
        total = sum(row.weight for row in rows.values())
        mean = sum(row.weight * row.mean for row in rows.values()) / total
        square = sum(row.weight * (row.variance + row.mean**2) for row in rows.values()) / total
        models = {model: float(row.weight / total) for model, row in rows.items()}
        return SimpleNamespace(
            inclusion=np.array(
                [
                    term.forced or sum(w for model, w in models.items() if j in model)
                    for j, term in enumerate(problem.terms)
                ],
                dtype=float,
            ),
            mean=mean.astype(float),
            sd=np.sqrt((square - mean**2).astype(float)),
            models=models,
        )


def regress(gram, columns):
    """By the sweep operator, which passes over a column that the earlier ones determine."""
    index = [*columns, gram.rows - 1]
    A = np.array([[gram[i, j] for j in index] for i in index], dtype=object)
    beta, inverse = np.full((2, gram.rows - 1), mp.mpf(0))
    kept = []
    for k, column in enumerate(columns):
        centred = gram[column, column] - (gram[0, column] ** 2 / gram[0, 0] if k else 0)
        if A[k, k] > 1e-20 * centred:
            row, pivot = A[k].copy(), A[k, k]
            A = A - np.outer(row, row) / pivot
            A[k], A[:, k], A[k, k] = row / pivot, row / pivot, -1 / pivot
            kept.append(k)
    for k in kept:
        beta[columns[k]], inverse[columns[k]] = A[k, -1], -A[k, k]
    return SimpleNamespace(rank=len(kept), rss=A[-1, -1], beta=beta, inverse=inverse)


def posterior(fit, null, n, prior, weight):
    s, u, N = fit.rank - null.rank, fit.rss / null.rss, n - null.rank
    if isinstance(prior, ri.priors.BIC):
        weight = weight * u ** (-mp.mpf(n) / 2) * mp.mpf(n) ** (-mp.mpf(s) / 2)
        variance = fit.inverse * fit.rss / (N - s)
        return SimpleNamespace(weight=weight, mean=fit.beta, variance=variance)
    if isinstance(prior, ri.priors.GPrior):
        g, log_mass = np.array([float(n)]), 0
    else:  # Zellner-Siow, by a dense trapezoid rule in log g
        g = np.exp(np.arange(-8, 110, 0.1))
        log_mass = np.log(0.1 * np.sqrt(n / 2 / np.pi / g)) - n / 2 / g
    logs = log_mass - s / 2 * np.log1p(g) - N / 2 * np.log((1 / g + float(u)) / (1 / g + 1))
    shares, lost = np.exp(logs - logs.max()), 1 / (1 + g)
    weight, shares = weight * mp.exp(logs.max()) * shares.sum(), shares / shares.sum()
    sigma2 = float(null.rss) * (float(u) + lost * float(1 - u)) / (N - 2)
    step, shrinkage = fit.beta - null.beta, shares @ lost
    variance = (fit.inverse - null.inverse) * (shares @ (sigma2 * (1 - lost)))
    variance += null.inverse * (shares @ sigma2) + step**2 * (shares @ (lost - shrinkage) ** 2)
    return SimpleNamespace(weight=weight, mean=fit.beta - step * shrinkage, variance=variance)


def prior_weights(problem, model_prior, copies=1):
    p = len(problem.candidates)
    if isinstance(model_prior, ri.model_priors.Uniform):
        return lambda model: 1
    if isinstance(model_prior, ri.model_priors.BetaBinomial):
        return lambda model: 1 / mp.binomial(p, len(model))
    return dilution_weights(problem, model_prior.hedge, copies)


def dilution_weights(problem, hedge, copies):
    root, terms = np.sqrt(problem.weights)[:, None], problem.candidates
    centred = (problem.X - np.average(problem.X, axis=0, weights=problem.weights)) * root
    centred /= np.linalg.norm(centred, axis=0)

    def without(A, others):
        Q = orth(centred[:, problem.columns_of(list(others))]) if others else A[:, :0]
        return A - Q @ (Q.T @ A)

    U, novelty = [], []
    for term in (problem.terms[j] for j in terms):
        left = without(orth(without(centred[:, term.columns], term.parents)), problem.forced)
        U.append(orth(left))
        novelty.append(np.sum(left**2) / left.shape[1])
    widths, p = np.array([u.shape[1] for u in U]), len(U)
    rho = np.array([[np.sum((a.T @ b) ** 2) for b in U] for a in U])
    rho /= np.sqrt(np.outer(widths, widths))
    distance = 1 - rho
    for i, j in product(np.flatnonzero(widths == 1), repeat=2):
        distance[i, j] = np.sum((U[i] - U[j] @ (U[j].T @ U[i])) ** 2)
    distance[distance < 1e-20] = 0
    w, leaves, heights = np.zeros(p), [[j] for j in range(p)], [0.0] * p

    def share(node, height):
        held = w[leaves[node]]
        w[leaves[node]] += (height - heights[node]) * (
            held / held.sum() if held.any() else 1 / len(held)
        )

    for a, b, height, _ in linkage(distance[np.triu_indices(p, 1)]):
        share(int(a), height)
        share(int(b), height)
        leaves.append(leaves[int(a)] + leaves[int(b)])
        heights.append(height)
    share(len(leaves) - 1, 1)
    same = (distance == 0) | np.eye(p, dtype=bool)
    w *= (same * np.array(novelty)).max(axis=1)
    v, m = 1 / same.sum(axis=1), w.sum()
    distinct = round(v.sum())
    freedom = copies * len(problem.y) - 1 - len(problem.columns_of(problem.forced))
    power = min(1, max(0, 2 * distinct / freedom - 1))

    def first(s):
        return mp.fprod(min(2, (i + 1) / (m - i)) if m > i else 2 for i in range(s)) / (m + 1)

    def second(s):
        expected_volume = mp.fprod(max(0, 1 - i / freedom) for i in range(s))
        return mp.beta(s + 1, distinct - s + 1) * expected_volume**power

    def sparse(count, s):
        ways = max(mp.binomial(count, k) for k in range(min(s, int(count)) + 1))
        return (freedom / max(freedom, mp.log(ways, 2))) ** 12

    def weigh(model):
        chosen = [terms.index(j) for j in model]
        lengths = (
            np.linalg.svd(np.hstack([U[i] for i in chosen]), compute_uv=False)
            if chosen
            else np.ones(1)
        )
        if len(lengths) < widths[chosen].sum() or lengths.min() <= 1e-11:
            return 0
        volume, s = np.prod(w[chosen]) * np.prod(lengths) ** 2, len(chosen)
        parts = first(s) * sparse(m, s) * volume, second(s) * sparse(distinct, s)
        return (1 - hedge) * parts[0] + hedge * parts[1] * np.prod(v[chosen])

    return weigh
