"""Average another family's models by way of a Gaussian expansion.

The Gaussian kernels list or sample the expansion's models at a thousandth of the cost of fitting
them, and `reweighting` then corrects the result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Array
from refimpl.averaging.enumeration.listing import log_weights
from refimpl.averaging.geometry import Reduced
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.quadratic import KnownVariance, expand_about_a_good_fit
from refimpl.averaging.reweighting import ROUGH_SHARE, reweight
from refimpl.averaging.sampling.chains import Sampled
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import Space, pack, unpack
from refimpl.core import costs
from refimpl.core.problem import Problem
from refimpl.priors.base import Prior, Scorer
from refimpl.reference.moments import thin

GaussianEngine = Callable[
    [Problem, Reduced, Space, Prior, float, int | None], tuple[Posterior, Any]
]
"""From a problem, a prior, a tolerance and a budget of steps to a posterior and its scorer."""

CLOSE, HOPELESS = 0.15, 0.75
"""An sd of the errors in an expansion's log weights that needs no more tuning, and one that is too
large to correct."""
_PILOT_STEPS, _MOST_RUNS = 30_000, 32
_ROUGH_FITS = 4  # if an exact fit costs more than these, they make a first correction
_LARGEST = 10  # of the errors that one round of tuning tries to mend
_TILTED = 128  # the most terms whose prior odds are tuned


def average_by_expansion(
    space: Space,
    scorer: GlmScorer,
    engine: GaussianEngine,
    target: float,
    max_steps: int | None,
    run: Run,
) -> Posterior | None:
    """Tune an expansion on short runs, run it in earnest, and reweight. None if it fits badly."""
    problem, reduced, prior, centre = expand_about_a_good_fit(space, scorer)
    hopeless = HOPELESS * np.clip(target / 0.01, 1, 2)  # a loose tolerance forgives more
    surrogate, rough, spreads = replace(space, geometry=reduced.geometry), scorer.rough(), [np.inf]
    while len(spreads) < 5 and spreads[-1] > CLOSE:
        steps = min(max_steps or _PILOT_STEPS, _PILOT_STEPS)
        pilot, guide = engine(problem, reduced, surrogate, prior, 0.02, steps)
        surrogate, prior, spread = _tuned(space, rough, surrogate, guide, pilot, centre)
        if spread > max(hopeless, min(spreads) / 2):
            return None
        spreads.append(spread)

    if spread >= hopeless:
        return None
    sample = partial(engine, problem, reduced, surrogate, prior, ROUGH_SHARE * target, max_steps)
    source, doubt = (surrogate, replace(guide, prior=prior)), min(max(spreads[1:]), 2)
    runs: list[Posterior] = []
    stages = 1 + (scorer.seconds > _ROUGH_FITS * rough.seconds)
    effort, error = float(stages), np.inf
    while effort <= _MOST_RUNS:
        # More runs give the correction more models to work on, unless they list the same ones.
        while len(runs) < effort and not (runs and runs[0].method == "enumerate"):
            runs.append(sample()[0])
        if stages == 1:
            found = reweight(space, scorer, _joined(runs), source, target, run, doubt)
        else:
            found = reweight(space, rough, _joined(runs), source, target / effort**0.5, run, doubt)
            found = reweight(space, scorer, found, (space, rough), target, run)
        if _misses(found, centre):
            break
        if found.converged or not runs[0].converged:
            return replace(found, account=f"From a Gaussian expansion: {found.account}")
        before, error = error, found.inclusion_error.max()
        if error >= before or (stages == 1 and runs[0].method == "enumerate"):
            break
        effort *= 2 * (error / target) ** 2
    return None


def _misses(found: Sampled, model: Array) -> bool:
    """Whether a sample lacks a packed model that ought to have a twentieth of its weight."""
    heaviest = found.weights.argmax()
    logs = found.log_weight(np.vstack([model, found.models[heaviest]]))
    owed = logs[0] - logs[1] + np.log(found.weights[heaviest])
    return bool(owed > -3 and not (found.models == model).all(axis=1).any())


def _joined(runs: list[Posterior]) -> Posterior:
    """Independent runs as one."""
    if len(runs) == 1:
        return runs[0]
    models, which = np.unique(np.vstack([run.models for run in runs]), axis=0, return_inverse=True)
    weights = np.bincount(which.ravel(), np.concatenate([run.weights for run in runs]))
    return replace(
        runs[0],
        inclusion=np.mean([run.inclusion for run in runs], axis=0),
        inclusion_error=np.linalg.norm([run.inclusion_error for run in runs], axis=0) / len(runs),
        models=models,
        weights=weights / len(runs),
        log_weights=None,
    )


def _tuned(
    space: Space,
    scorer: Scorer,
    surrogate: Space,
    guide: GaussianScorer,
    pilot: Posterior,
    centre: Array,
) -> tuple[Space, KnownVariance, float]:
    """Regress an expansion's errors on a model's terms, size and gain, and take the fit out of it.

    That mends a term whose likelihood is far from quadratic, such as a rare level. The models are
    a sample of the pilot's, the neighbours of its best, and the `centre` of the expansion. Also
    returns the errors' sd before.
    """
    prior = guide.prior
    assert isinstance(prior, KnownVariance)
    count = int(np.clip(costs.SECONDS_FOR_REWEIGHTING / 4 / scorer.seconds, 64, 2048))
    kept, weights = thin(pilot.weights + 1e-300, count)
    best = unpack(pilot.models[[pilot.weights.argmax()]], space.terms)
    each = np.arange(space.terms)
    flips = (each[part, None] == each for part in chunks(len(each), len(each)))
    near = np.vstack([pack(space.with_parents(best ^ some)) for some in flips])
    near = near[np.argsort(-log_weights(surrogate, guide, near), kind="stable")[: 2 * count]]
    packed = np.vstack([pack(best), centre, near, pilot.models[kept]])
    exact, guess = log_weights(space, scorer, packed), log_weights(surrogate, guide, packed)
    if not (valid := np.isfinite(exact + guess))[0]:
        return surrogate, prior, np.inf
    error = np.where(valid, exact, 0) - np.where(valid, guess, 0)
    error -= error[0]

    # A model counts by the mean of its weights in the expansion and in truth.
    odds = (guess - guess[0])[: 2 + len(near)].clip(-1e6, 0) + np.log(pilot.weights.max() / 2)
    logs = np.where(valid, np.r_[odds, np.log(weights)], -np.inf)
    mass, truly = normalized(np.array([logs, logs + error]))[1]
    mass = np.minimum(mass + truly, np.maximum(mass, 0.02))
    mass, error = mass / mass.sum(), error.clip(-_LARGEST, _LARGEST)

    models = unpack(packed, space.terms)
    fits, shares = guide.fit(models, solve=False)[1], mass @ models
    terms = np.argsort(np.abs(shares - 0.5), kind="stable")[:_TILTED]
    gain = guide.setting.total * (1 - fits.residual) / 2
    sizes = np.minimum(np.arange(prior.by_size.shape[1]), fits.rank[mass > 1e-5].max(initial=0))
    sizes = (sizes - mass @ sizes[fits.rank]) / 4
    size, extra = sizes[fits.rank], (gain - mass @ gain) / 8
    A = np.c_[size, size**2, extra, extra * size, models[:, terms]]
    A, error = A - mass @ A, error - mass @ error
    fit = np.linalg.solve(A.T * mass @ A + np.eye(A.shape[1]) / (8 * count), A.T * mass @ error)

    slopes = np.clip(prior.by_size[1] + (fit[2] + fit[3] * sizes) / 8, -0.5, 0.5)
    shifts = fit[0] * sizes + fit[1] * sizes**2 - (slopes - prior.by_size[1]) * (mass @ gain)
    log_in = surrogate.log_in.copy()
    log_in[terms] += fit[4:]
    log_size = surrogate.log_size + log_in.max() * np.arange(space.terms + 1)
    return (
        replace(surrogate, log_in=log_in - log_in.max(), log_size=log_size),
        replace(prior, by_size=np.array([prior.by_size[0] + shifts, slopes])),
        float(np.sqrt(mass @ error**2)),
    )
