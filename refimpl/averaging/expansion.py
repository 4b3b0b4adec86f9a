"""A Gaussian problem whose posterior over models is close to that of another family's.

Near a good fit, any smooth log-likelihood is a quadratic, and a quadratic is the log-likelihood of
a linear model with a known variance. The Gaussian kernels list or sample its models at a thousandth
of the cost of fitting them, and `reweighting` then corrects the result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from refimpl._kernels.mixtures_python import Conditional
from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Array, Floats, Ints
from refimpl.averaging.enumeration.listing import log_weights
from refimpl.averaging.geometry import Reduced, reduce
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.reweighting import ROUGH_SHARE, reweight
from refimpl.averaging.sampling.chains import Sampled
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import Space, pack, unpack
from refimpl.core import costs
from refimpl.core.modes import forward_selection
from refimpl.core.newton import expand
from refimpl.core.problem import Problem, Term
from refimpl.core.standard import centred_rows
from refimpl.priors.base import Prior, ResidualPrior, Scorer, Setting
from refimpl.priors.g_prior import Criterion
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
_CELLS = 2**20  # of a compact design, that are floats at one time
_OUTLYING = 2  # the largest working residual, in sds: many columns could chase a larger one
_TILTED = 128  # the most terms whose prior odds are tuned


@dataclass(frozen=True, eq=False)
class KnownVariance(ResidualPrior):
    """A scorer's prior, for a linear model whose noise has the variance 1."""

    source: GlmScorer
    information: float
    """About a typical orthonormal slope, in the unit of the ridge."""
    by_size: Floats
    """For each number of slopes, what to add to the log Bayes factor and to the gain's factor."""

    def conditional(self, setting: Setting, size: Any, u: Floats) -> Conditional:
        gain, prior = setting.total * (1 - u[:, None]) / 2, self.source.prior
        logs = self.by_size[0, size] + self.by_size[1, size] * gain
        if isinstance(prior, Criterion):
            logs = logs + gain - size * prior.penalty(self.source.design.n) / 2
        else:
            ridges, log_mass = np.swapaxes(self.source.laws(np.max(size))[np.ravel(size)], 0, 1)
            share = ridges / (ridges + self.information)
            logs = logs + log_mass + size / 2 * np.log(share) + gain * (1 - share)
        return Conditional(logs, 0, 1, 2, 1)  # only the weights are used


def average_by_expansion(
    space: Space,
    scorer: GlmScorer,
    engine: GaussianEngine,
    target: float,
    max_steps: int | None,
    run: Run,
) -> Posterior | None:
    """Tune an expansion on short runs, run it in earnest, and reweight. None if it fits badly."""
    problem, reduced, prior, centre = _expand_about_a_good_fit(space, scorer)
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


class _Quadratic(NamedTuple):
    """With the other parameters integrated out, the log-likelihood is that of regressing z."""

    columns: Floats
    """Of unit length, or zero."""
    owners: Ints
    z: Floats
    information: float
    as_problem: Callable[[], tuple[Problem, Reduced]]


def _expand_about_a_good_fit(
    space: Space, scorer: GlmScorer
) -> tuple[Problem, Reduced, KnownVariance, Array]:
    """Expand about the null model, and then about what forward selection finds in the expansion."""
    design, K = scorer.design, len(scorer.design.metric)
    wide = K == 1 and len(design.columns) > len(design.rows.y)
    about = partial(_row_by_row, space, scorer) if wide else _in_the_span(space, scorer)
    model, least = np.zeros(space.terms, dtype=bool), max(3, 2 * np.log(space.terms) - 2)
    for _ in range(3):
        columns, owners, z, information, as_problem = about(*scorer.mode(model))
        order, residuals = forward_selection(columns, z, min(64, len(z)), 1 / float(z @ z + 1))
        size = np.argmin(np.sum(residuals**2, axis=1) + least * np.arange(len(residuals)))
        better = np.isin(np.arange(space.terms), owners[order[:size]])
        if (model == (model := space.with_parents(better[None])[0])).all():
            break
    prior = KnownVariance(scorer, information, np.zeros((2, len(design.columns) * K + 1)))
    return *as_problem(), prior, pack(model[None])


def _row_by_row(space: Space, scorer: GlmScorer, shared: Floats, slopes: Floats) -> _Quadratic:
    """A step of reweighted least squares, on the data's own columns, which may then stay compact.

    It holds auxiliary parameters fixed, and takes only the diagonal of the Hessian in η.
    """
    design, rows, n = scorer.design, scorer.design.rows, len(scorer.design.rows.y)
    used = np.flatnonzero(slopes)
    X = np.vstack([design.fixed, design.columns[used]]).T
    eta, free = rows.split(X, np.r_[shared, slopes[used, 0]])
    found = rows.likelihood().expand(eta, free)
    weights = np.maximum(found.curvature[:, 0], (found.score / _OUTLYING) ** 2)
    weights = np.maximum(weights, 1e-6 * weights.mean())
    information = float(weights.sum() * design.fixed[0, 0] ** 2 / design.metric[0, 0])
    # One more row, too light to move a fit, adds `size` to every residual sum of squares.
    size, light = design.n + 2 * n, 1e-24 * weights.sum()
    problem = replace(
        scorer.problem.rows(np.r_[:n, 0]),
        y=np.r_[eta - rows.offset + found.score / weights, np.sqrt(size / light)],
        weights=np.r_[weights, light],
        offset=np.zeros(n + 1),
        summarized=size,
    )
    reduced = reduce(problem, n, space.backend)
    z = reduced.response * np.sqrt(reduced.total)
    return _Quadratic(reduced.columns, space.owners, z, information, lambda: (problem, reduced))


def _in_the_span(space: Space, scorer: GlmScorer) -> Callable[[Floats, Floats], _Quadratic]:
    """Expansions with the whole Hessian, in an orthonormal basis of all the columns."""
    design, K = scorer.design, len(scorer.design.metric)
    U, lengths, _ = np.linalg.svd(design.short, full_matrices=False)
    U, lengths = U[:, lengths > 1e-10], lengths[lengths > 1e-10]
    whole = design.columns if design.compact else np.asarray(design.columns)

    @lru_cache(maxsize=1)
    def basis(start: int, stop: int) -> Floats:
        return np.vstack([design.fixed[:, start:stop], (U / lengths).T @ whole[:, start:stop]]).T

    def about(shared: Floats, slopes: Floats) -> _Quadratic:
        root, z, information = _quadratic(scorer, basis, shared, (U * lengths).T @ slopes)
        columns = (U * lengths @ root.reshape(len(lengths), -1)).reshape(-1, len(z))
        unit = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-10)
        as_problem = partial(_as_problem, space, scorer, columns, z)
        return _Quadratic(unit, scorer.owners.repeat(K), z, information, as_problem)

    return about


def _quadratic(
    scorer: GlmScorer, basis: Callable[[int, int], Floats], shared: Floats, slopes: Floats
) -> tuple[Floats, Floats, float]:
    """With the other parameters integrated out, the log-likelihood is -|z - slopes @ root|² / 2.

    `basis` gives a range of the rows of the design that the parameters belong to.
    """
    design, head = scorer.design, scorer.design.head
    at, prior = np.r_[shared, slopes.ravel()][None], scorer.fitted.with_slopes(len(slopes), 0)
    gradient, H = (prior.centre - at[0]) @ prior.precision, prior.precision
    flat, n = prior._replace(precision=0 * H), len(design.rows.y)
    for part in chunks(n, at.size, _CELLS) if design.compact else [slice(0, n)]:
        X = basis(part.start, part.stop)[None]
        found = expand(design.rows.only(part), X, np.zeros(1, dtype=np.intp), at, flat)
        gradient, H = gradient + found[1][0], H + found[2][0]
    lean = np.linalg.lstsq(H[:head, :head], H[:head, head:])[0]
    values, vectors = np.linalg.eigh(H[head:, head:] - H[head:, :head] @ lean)
    values = np.maximum(values, 1e-3 * np.median(np.abs(values)) + 1e-12)
    pull = (gradient[head:] - gradient[:head] @ lean) @ vectors
    root = vectors * np.sqrt(values)
    typical = np.exp(np.log(values).mean() - np.log(np.linalg.eigvalsh(design.metric)).mean())
    return root, slopes.ravel() @ root + pull / np.sqrt(values), float(typical)


def _as_problem(
    space: Space, scorer: GlmScorer, columns: Floats, z: Floats
) -> tuple[Problem, Reduced]:
    """Artificial rows with these inner products, a residual sum of squares of n, and mean zero."""
    n = scorer.design.n * len(scorer.design.metric) + 2 * len(z)
    rows = centred_rows(np.vstack([np.c_[columns.T, z], np.r_[np.zeros(len(columns)), np.sqrt(n)]]))
    ends = np.searchsorted(scorer.owners, np.arange(space.terms + 1)) * len(scorer.design.metric)
    terms = tuple(
        Term(name, tuple(range(ends[j], ends[j + 1])), space.parents[j])
        for j, name in enumerate(space.geometry.names)
    )
    ones, names = np.ones(len(rows)), ("",) * len(columns)
    problem = Problem(rows[:, :-1], rows[:, -1], ones, 0 * ones, terms, names, summarized=n)
    return problem, reduce(problem, n + len(z), space.backend)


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
    flips = (each[part, None] == each for part in chunks(len(each), len(each), _CELLS))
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
