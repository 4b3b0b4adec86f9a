"""Average over a list of models, which a scorer fits one by one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from refimpl._parallel import map_with_bar, ordered_map
from refimpl._types import Array, Bools, Floats
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.space import Space, no_models, unpack
from refimpl.priors.base import Scorer
from refimpl.reference.moments import Moments, pool


@dataclass(frozen=True, kw_only=True)
class Listed(Posterior):
    """Holds every model, so that every question has an exact answer."""

    log_weights: Floats

    def any_of(self, terms: list[int]) -> float:
        return min(1.0, float(self.weights @ (self.count_held(terms) > 0)))

    def top(self, count: int) -> tuple[Bools, Floats]:
        cut = np.partition(self.log_weights, -min(count, len(self.weights)))[-count:].min()
        best = np.flatnonzero(self.log_weights >= cut)
        best = best[np.argsort(-self.log_weights[best], kind="stable")][:count]
        return unpack(self.models[best], len(self.inclusion)), self.weights[best]


def average_listed(space: Space, scorer: Scorer, models: Array, run: Run) -> Listed:
    """The exact posterior over packed `models`."""
    models = models[scorer.arrange(models)]
    weigh, chunks = partial(_weigh, space, scorer), split(models, space, scorer)
    each, shifts, parts = [], [], []
    for logs, shift, part in map_with_bar(weigh, chunks, run.n_jobs, "Enumerating", run.progress):
        each.append(logs)
        if part is not None:
            shifts.append(shift)
            parts.append(part)
    if not parts:
        raise no_models()
    top = max(shifts)
    scaled = zip(parts, np.exp(np.array(shifts) - top), strict=True)
    total, mean, variance = pool([part._replace(weight=part.weight * k) for part, k in scaled])
    logs = np.concatenate(each) - top - np.log(total)
    possible = logs > -np.inf
    return Listed(
        method="enumerate",
        account=f"Exact, over all {possible.sum():,} models.",
        inclusion=np.minimum(mean[: space.terms], 1),
        inclusion_error=np.zeros(space.terms),
        mean=mean[space.terms :],
        variance=variance[space.terms :],
        log_evidence=top + np.log(total),
        models=models[possible],
        weights=np.exp(logs[possible]),
        log_weights=logs[possible],
    )


def coefficient_moments(
    space: Space, scorer: Scorer, models: Array, weights: Floats, run: Run
) -> Moments:
    """The raw coefficients' moments under a weighted sample of packed models."""
    chunks = split(models, space, scorer)
    tasks = list(zip(chunks, split(weights, space, scorer), strict=True))
    return pool(list(ordered_map(partial(_moments, space.terms, scorer), tasks, run.n_jobs)))


def log_weights(space: Space, scorer: Scorer, packed: Array) -> Floats:
    """The unnormalized log posterior of packed models. Those the prior rules out are not fitted."""
    parts = []
    for chunk in split(packed, space, scorer):
        models = unpack(chunk, space.terms)
        parts.append(logs := space.log_prior(models))
        if (possible := logs > -np.inf).any():
            logs[possible] += scorer.log_marginal(models[possible])
    return np.concatenate(parts)


def split(rows: Array, space: Space, scorer: Scorer, most: int = 1024) -> list[Array]:
    """Chunks that take little memory and a fraction of a second."""
    size = int(np.clip(min(2**21 / (len(space.owners) + 1), 0.05 / scorer.seconds), 8, most))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _weigh(space: Space, scorer: Scorer, packed: Array) -> tuple[Floats, float, Moments | None]:
    """Log weights, their maximum, and under it the moments of indicators and coefficients."""
    models = unpack(packed, space.terms)
    logs = space.log_prior(models)
    possible = logs > -np.inf
    if not possible.any():
        return logs, -np.inf, None
    scores = scorer.score(models[possible])
    logs[possible] += scores.log_marginal
    if (shift := logs.max()) == -np.inf:
        return logs, shift, None
    weights = np.exp(logs[possible] - shift)
    total, mean, variance = scores.mixed(weights)
    inclusion = weights @ models[possible] / total
    return logs, shift, Moments(total, np.r_[inclusion, mean], np.r_[0 * inclusion, variance])


def _moments(terms: int, scorer: Scorer, task: tuple[Array, Floats]) -> Moments:
    return scorer.score(unpack(task[0], terms)).mixed(task[1])
