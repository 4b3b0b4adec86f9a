"""Decide how much of the tree of Gaussian models to skip, and forecast the work."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from refimpl._types import Bools, Ints
from refimpl.averaging.gaussian import GaussianScorer
from refimpl.averaging.posterior import Run
from refimpl.averaging.space import Space, unpack
from refimpl.averaging.sweep import SAMPLE, Sweep, TooLong, forecast, run_sweep
from refimpl.averaging.tree import (
    best_of,
    bound_branches,
    forward_path,
    grow,
    packed_models,
    tree_order,
    variance_inflation,
)
from refimpl.model_priors import redundant_groups
from refimpl.reference.enumeration import LANE_TERMS, Sums

EXACT = 1e-10
"""Skipping at most this share of the weight matches the error of the tabulated Bayes factors."""
ALWAYS_EXACT = 2**30
"""Up to this many models visited, nothing more than that is skipped."""
CERTIFIED = 1e-6


@dataclass(frozen=True)
class Plan:
    space: Space
    scorer: GaussianScorer
    sweep: Sweep
    groups: list[list[int]]
    visits: float
    """An estimate; infinite if it is past the limit that was given."""
    tolerance: float


def make_plan(
    space: Space, scorer: GaussianScorer, tolerance: float | None, limit: float, moments: bool
) -> Plan:
    """`scorer` has the strongest terms first. Without `moments`, plan for weights alone."""
    strongest, left = scorer.order, np.arange(space.terms + 1)
    groups = redundant_groups(space.geometry, backend=space.backend)
    inflation = variance_inflation(scorer.reduced, space, strongest)

    def exact_plan(doubtful: Ints, candidates: Bools) -> Plan:
        ordered = replace(scorer, order=tree_order(space, strongest, doubtful, inflation))
        tree = grow(space, ordered, groups)
        favourite, shift = best_of(candidates, tree, space, ordered)
        known, large = shift > -np.inf, space.count_bound > SAMPLE
        shift = shift if known else 0.0
        # A skipped model's share of a variance can be its weight times this much more than usual.
        least = tree.table.pole + tree.table.floor
        leverage = inflation.max(initial=1) * tree.table.freedom / least
        allowance = min(EXACT, 1e-7 / leverage) * 2.0 ** (left + LANE_TERMS - space.terms)
        allowance *= large & (left >= 4)
        bound = bound_branches(tree, shift) if large else None
        sweep = Sweep(tree, space.backend, favourite, shift, float(known), allowance, bound)
        sweep = replace(sweep, sample=SAMPLE if large else np.inf) if moments else sweep.bare()
        return Plan(space, ordered, sweep, groups, space.count_bound, EXACT)

    plan = exact_plan(strongest[::-1], forward_path(space, strongest))
    if space.count_bound <= max(SAMPLE, min(ALWAYS_EXACT, limit)):
        return plan
    if (pilot := _pilot(plan.sweep)) is not None:
        sums, unit = pilot
        doubt = np.abs(sums.inclusion / sums.moments.weight - 0.5)
        best = unpack(packed_models(sums.top[0], plan.scorer.order), space.terms)
        plan = exact_plan(plan.scorer.order[np.argsort(doubt, kind="stable")], best)
        known = sums.moments.weight * np.exp(unit - plan.sweep.shift)
        plan = replace(plan, sweep=replace(plan.sweep, known=known))
    if (visits := forecast(plan.sweep, min(ALWAYS_EXACT, limit), 32)[0]) < np.inf:
        return replace(plan, visits=visits)
    return _certified(plan, tolerance or CERTIFIED, limit)


def _pilot(sweep: Sweep) -> tuple[Sums, float] | None:
    """Sums over the heaviest branches, as many as a fraction of a second allows, and their unit."""
    found, sweep, left = None, sweep.bare(), np.arange(len(sweep.allowance))
    with suppress(TooLong):
        for share in (1e-1, 1e-3, 1e-5):
            rough = replace(sweep, allowance=np.where(left >= 2, share, 0.0))
            sums, sweep = run_sweep(rough, Run(n_jobs=1), 1, 2**23)
            if sums.moments.weight > 0:
                found, sweep = (sums, sweep.shift), replace(sweep, known=sums.moments.weight)
            if sums.visited > 2**20:
                break
    return found


def _certified(plan: Plan, tolerance: float, limit: float) -> Plan:
    """Search for the boldest allowance that is forecast to skip half of the tolerance.

    One that is safe in the worst case would skip far less. The run itself adds up what it skips.
    """
    allowance, probes = np.where(np.arange(plan.space.terms + 1) >= 2, tolerance / 2**26, 0.0), 32
    while True:
        sweep = replace(plan.sweep, allowance=allowance)
        visits, skipped = forecast(sweep, limit, probes)
        if visits * max(skipped / tolerance, 1) ** 0.2 > limit:  # skipping less costs at least this
            return replace(plan, visits=np.inf)
        if skipped > 0.6 * tolerance:
            allowance = allowance * (0.5 * tolerance / skipped) ** 1.3
        elif visits > 2**33 and probes == 32:
            probes = 128  # a long run is worth a closer look, since a miss means a second run
        else:
            return replace(plan, sweep=sweep, visits=visits, tolerance=tolerance)
