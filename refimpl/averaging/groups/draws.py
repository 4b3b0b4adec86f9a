"""Joint draws of the coefficients, the variance parameters and the group effects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from refimpl._types import Floats
from refimpl.averaging.engine import Fitted
from refimpl.averaging.enumeration.listing import split
from refimpl.averaging.pooling import Pooled
from refimpl.averaging.space import unpack

if TYPE_CHECKING:
    from refimpl.averaging.groups.base import MixedModel
    from refimpl.averaging.groups.engine import GroupScorer


class JointDraws(NamedTuple):
    """A row for each draw."""

    coefficients: Floats
    aux: Floats
    effects: Floats
    roots: Floats
    """Of the covariance of one level's effects, with a block for each term."""
    theta: Floats
    unit: Floats
    """What the sds in θ are multiples of."""


def draw_jointly(
    fitted: Fitted, count: int, rng: np.random.Generator, centred: bool = False
) -> JointDraws:
    """Independent draws. A level that has no rows gets its effects from their population.

    `centred` shifts them to the posterior means, so that a prediction has less Monte Carlo error.
    """
    parts, each = list(_grouped_parts(fitted)), []
    counts = rng.multinomial(count, [share for share, _, _ in parts])
    for own, (_, part, scorer) in zip(counts, parts, strict=True):
        if own:
            coefficients, aux, theta = _draw_nodes(part, scorer, own, rng)
            coefficients += centred * (part.posterior.mean - coefficients.mean(axis=0))
            each.append(_with_effects(scorer.mixed, coefficients, aux, theta, rng, centred))
    shuffle = rng.permutation(count)
    return JointDraws(*(np.concatenate(field)[shuffle] for field in zip(*each, strict=True)))


def smooth_roots(fitted: Fitted, draws: JointDraws, rng: np.random.Generator) -> Floats:
    """Draws like `draws.roots`, but from the fine lattices, whose quantiles the few nodes lack.

    The unit keeps its regression on θ.
    """
    parts = [(share, scorer) for share, _, scorer in _grouped_parts(fitted)]
    points = np.vstack([scorer.fine.points for _, scorer in parts])
    ends = np.cumsum(np.concatenate([share * scorer.fine.shares for share, scorer in parts]))
    places = (rng.permutation(len(draws.unit)) + 0.5) / len(draws.unit)
    used, which = np.unique(np.searchsorted(ends, places * ends[-1]), return_inverse=True)
    slopes = np.linalg.lstsq(draws.theta - draws.theta.mean(axis=0), np.log(draws.unit), 1e-6)[0]
    unit = draws.unit * np.exp((points[used][which] - draws.theta) @ slopes)
    roots = np.array([parts[0][1].mixed.groups.root(theta) for theta in points[used]])
    return roots[which] * unit[:, None, None]


def _grouped_parts(fitted: Fitted, share: float = 1) -> Iterator[tuple[float, Fitted, GroupScorer]]:
    """The fits with group terms that a posterior is a sum of, each with its share."""
    from refimpl.averaging.groups.engine import GroupScorer

    if isinstance(fitted.scorer, GroupScorer):
        yield share, fitted, fitted.scorer
    elif isinstance(pooled := fitted.posterior, Pooled):
        for own, part in zip(pooled.shares, pooled.parts, strict=True):
            yield from _grouped_parts(part, share * own)


def _draw_nodes(
    fitted: Fitted, scorer: GroupScorer, count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    space, models, weights = fitted.space, fitted.posterior.models, fitted.posterior.weights
    counts = rng.multinomial(count, weights / weights.sum())
    drawn = [
        scorer.nodes.draw_nodes(unpack(models[some], space.terms), counts[some], rng)
        for some in split(np.flatnonzero(counts), space, scorer.nodes.rough(), 8192)
    ]
    return map(np.concatenate, zip(*drawn, strict=True))


def _with_effects(
    mixed: MixedModel,
    coefficients: Floats,
    aux: Floats,
    theta: Floats,
    rng: np.random.Generator,
    centred: bool,
) -> JointDraws:
    """Given the other parameters the effects are normal, with a mean that is linear in β."""
    problem, groups, unit = mixed.problem, mixed.groups, mixed.unit(aux)
    effects, excess = np.empty((len(theta), groups.size)), np.zeros(groups.size)
    nodes, which = np.unique(theta, axis=0, return_inverse=True)
    for k, node in enumerate(nodes):
        own = np.flatnonzero(which.ravel() == k)
        centre = coefficients[own].mean(axis=0)
        precision, weights, weighted = mixed.working(node, centre)
        columns = np.column_stack([weights, problem.X * weights[:, None]])
        sums = groups.transposed @ np.column_stack([weighted - columns @ centre, columns])
        moves = np.column_stack([np.ones(len(own)), centre - coefficients[own]])
        noise = rng.standard_normal((groups.size, len(own))) * unit[own]
        excess += groups.times(precision.root, precision.backward(noise.sum(axis=1)))
        noise += precision.forward(sums) @ moves.T
        effects[own] = groups.times(precision.root, precision.backward(noise)).T
    effects -= centred * excess / len(theta)
    roots = np.array([groups.root(node) for node in nodes])[which.ravel()] * unit[:, None, None]
    return JointDraws(coefficients, aux, effects, roots, theta, unit)
