"""Correct a posterior that a rough scorer gave, by fitting exactly the models that carry weight.

An inclusion probability is the rough one, plus the change that importance weights make to it in a
sample of models. The change is small, so a small sample finds it precisely. Heavy models are always
in the sample, and it grows until the standard errors are small enough.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from refimpl._parallel import ordered_map
from refimpl._types import Array, Bools, Floats
from refimpl.averaging.enumeration.listing import log_weights, split
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.sampling.chains import Sampled, budget_warning
from refimpl.averaging.space import Space, unpack
from refimpl.core import costs
from refimpl.priors.base import Scorer, Scores
from refimpl.reference.moments import pool

ROUGH_SHARE = 0.8
"""Of the tolerance, for the rough posterior. The rest is left for the correction."""
_FEWEST = 192
_LOOSE = 0.01  # past this tolerance, the first sample shrinks
_UNSEEN = 2e-5  # about the weight of a model that an enumeration's sample may leave out
_CELLS = 2**24  # the most coefficients that are kept, which bounds the sample


def reweight(
    space: Space,
    scorer: Scorer,
    rough: Posterior,
    source: tuple[Space, Scorer],
    target: float,
    run: Run,
    doubt: float = 0.0,
) -> Sampled:
    """`rough` is the posterior of `source`, and the result is that of `space` and `scorer`.

    A kind of model that the sample missed may weigh as much as one that it did not. The errors
    allow for its weight being wrong by `doubt` times that.
    """
    some = rough.weights > 1e-200
    packed, weights, before = rough.models[some], rough.weights[some], rough.inclusion
    models = unpack(packed, space.terms)
    shares = _shares(weights, models)
    # How far the rough sample is from its own probabilities shows what one of its points is worth.
    worth = 1.5 * np.sum((shares - before) ** 2) / (np.sum(before * (1 - before)) + 1e-300)

    # Priority sampling. A third of the effort is spread evenly over the terms, however rare they
    # are, and a third goes to light models, whose rough weights are the least to be trusted.
    appeal = weights * (1 + np.einsum("mj,j->m", models, 1 / (shares + 1e-4)) / space.terms)
    appeal += np.sqrt(weights) / np.sqrt(weights).sum()
    priority = appeal / (1 - np.random.default_rng(0).random(len(appeal)))
    order = np.argsort(-priority, kind="stable")
    most = min(
        len(order), costs.SAMPLING_SECONDS / scorer.seconds, _CELLS / (len(space.owners) + 1)
    )
    seconds = costs.SECONDS_FOR_REWEIGHTING * min(1, _LOOSE / target) ** 2
    count = max(_FEWEST, min(seconds / scorer.seconds, most))
    # A chain's sample says nothing of the weight of the models that it never met.
    unseen = target / 4 if rough.method == "mcmc" else min(_UNSEEN, target / 4)
    known = None if rough.log_weights is None else rough.log_weights[some]
    sample, exact, log_ratio, scores = order[:0], np.zeros(0), np.zeros(0), []
    while True:
        new = order[len(sample) : int(count)]
        new = new[scorer.arrange(packed[new])]
        chunks = split(packed[new], space, scorer)
        scores += list(ordered_map(partial(_score, space.terms, scorer), chunks, run.n_jobs))
        logs = np.concatenate([space.log_prior(unpack(chunk, space.terms)) for chunk in chunks])
        logs += np.concatenate([part.log_marginal for part in scores[-len(chunks) :]])
        former = log_weights(*source, packed[new]) if known is None else known[new]
        sample, exact = np.r_[sample, new], np.r_[exact, logs]
        log_ratio = np.r_[log_ratio, logs - former]

        threshold = priority[order[len(sample)]] if len(sample) < len(order) else 1e-300
        chance = np.minimum(appeal[sample], threshold) / threshold
        old = weights[sample] / chance / np.sum(weights[sample] / chance)
        masses = old * np.exp(log_ratio - log_ratio.max())
        masses /= masses.sum()
        own, inherited = (
            _variance(f, masses, old, models[sample])
            for f in (1 - chance, worth / np.maximum(old, worth + 1e-300))
        )
        own += (doubt * np.max(old * (1 - chance))) ** 2
        rest = inherited + rough.inclusion_error**2 + unseen**2
        error = np.sqrt(own + rest)
        futile = rest.max() > max(target**2, 2 * own.max()) or own.max() < (target / 8) ** 2
        if error.max() <= target or len(sample) >= int(most) or futile:
            break
        lack = own.max() / max(target**2 - rest.max(), rest.max() / 2)
        count = min(count * np.clip(1.1 * lack, 1.25, 2), most)

    inclusion = _shifted(before, _shares(old, models[sample]), _shares(masses, models[sample]))
    if scores[0].mean.size:  # else they are for a further correction, which must see their noise
        masses = _raked(masses, models[sample], inclusion)
    ends = np.cumsum([len(part.log_marginal) for part in scores])[:-1]
    mixed = zip(scores, np.split(masses, ends), strict=True)
    _, mean, variance = pool([part.mixed(share) for part, share in mixed])
    account = (
        f"{'Sampled' if rough.method == 'mcmc' else 'Enumerated'} models were reweighted by "
        f"{len(sample):,} exact fits; inclusion probabilities have a Monte Carlo standard error of "
        f"at most {error.max():.2g}."
    )
    return Sampled(
        method="mcmc",
        account=account + budget_warning(error.max(), target),
        converged=bool(error.max() <= target),
        inclusion=inclusion,
        inclusion_error=error,
        mean=mean,
        variance=variance,
        steps=len(sample),
        log_evidence=np.nan,
        models=packed[sample[masses > 0]],
        weights=masses[masses > 0],
        log_weights=exact[masses > 0],
        log_weight=partial(log_weights, space, scorer),
    )


def overlap(space: Space, scorer: Scorer, rough: Posterior, source: tuple[Space, Scorer]) -> float:
    """The share of a sample from `rough` that reweighting would leave effective."""
    models = np.random.default_rng(0).choice(rough.models, _FEWEST, p=rough.weights)
    models, copies = np.unique(models, axis=0, return_inverse=True)
    logs = log_weights(space, scorer.rough(), models)
    logs = (logs - log_weights(source[0], source[1].rough(), models))[copies.ravel()]
    ratios = np.exp(logs - logs.max()) if np.isfinite(logs.max()) else np.zeros(1)
    return float(ratios.mean() ** 2 / (np.mean(ratios**2) + 1e-300))


def _score(terms: int, scorer: Scorer, packed: Array) -> Scores:
    return scorer.score(unpack(packed, terms))


def _shares(weights: Floats, models: Bools) -> Floats:
    return np.einsum("m,mj->j", weights, models)


def _variance(factors: Floats, new: Floats, old: Floats, models: Bools) -> Floats:
    """Σ factors × [new (in - now) - old (in - was)]², for each term, by the delta method."""
    now, was = _shares(new, models), _shares(old, models)
    total = np.zeros(models.shape[1])
    for held, a, b in (models, 1 - now, 1 - was), (~models, now, was):
        xx, xy, yy = (
            _shares(factors * x * y, held) for x, y in ((new, new), (new, old), (old, old))
        )
        total += a * a * xx - 2 * a * b * xy + b * b * yy
    return np.maximum(total, 0)


def _shifted(before: Floats, was: Floats, now: Floats) -> Floats:
    """Change the odds by as much as those in the sample changed. So 0 and 1 are never passed."""
    inside = before * (now + 1e-12) / (was + 1e-12)
    return inside / (inside + (1 - before) * (1 - now + 1e-12) / (1 - was + 1e-12))


def _raked(masses: Floats, models: Bools, inclusion: Floats) -> Floats:
    """Iterative proportional fitting, so that coefficients and draws agree with `inclusion`."""
    masses, columns = masses.copy(), np.ascontiguousarray(models.T)
    for j in np.tile(np.argsort(-np.abs(inclusion - 0.5)), 3):
        if 1e-9 < (share := masses[columns[j]].sum()) < 1 - 1e-9:
            masses *= np.where(columns[j], inclusion[j] / share, (1 - inclusion[j]) / (1 - share))
    return masses / masses.sum()
