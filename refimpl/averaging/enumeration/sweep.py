"""Walk a whole tree in short tasks, and add up what they find in a fixed order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.enumeration_python import Bound, Limits, Node, Sums, Tree, walk
from refimpl._parallel import ordered_map, progress_bar
from refimpl._types import Array, Backend, Floats
from refimpl.averaging.enumeration.tree import bound_branches
from refimpl.averaging.posterior import Run
from refimpl.reference.moments import pool, thin

SAMPLE = 2**16
"""The size of the weighted sample of models. A space no larger than this is kept whole."""


@dataclass(frozen=True)
class Sweep:
    """A tree, a good model in it, and how much of it may be skipped."""

    tree: Tree
    backend: Backend
    roots: list[Node]
    favourite: int
    shift: float
    """The favourite's log weight, which is the unit of all weights."""
    known: float
    """A lower bound on the total weight."""
    allowance: Floats
    """By the number of terms left: skip a branch that is at most this share of the total."""
    bound: Bound | None
    keep: int = 100
    sample: float = SAMPLE

    def limits(self, budget: float, so_far: Sums | None = None, whole: int = 10) -> Limits:
        total = max(self.known, so_far.moments.weight if so_far else 0)
        full = so_far is not None and len(so_far.top[1]) == self.keep
        return Limits(
            shift=self.shift,
            keep=self.keep,
            bar=so_far.top[1][-1] if so_far and full else -np.inf,
            cutoff=max(total, 1e-250) / self.sample,
            sample=self.sample,
            budget=budget,
            whole=whole,
            favourite=self.favourite,
            allowance=self.allowance * total,
            bound=self.bound,
        )

    def walker(self, limits: Limits) -> Callable[[Node], Sums]:
        return partial(_walk, self.backend, self.tree, limits)

    def bare(self) -> Sweep:
        """The same sweep, for weights alone."""
        tree = replace(self.tree, functionals=self.tree.functionals[:0])
        return replace(self, tree=tree, keep=1, sample=16)


def _walk(backend: Backend, tree: Tree, limits: Limits, node: Node) -> Sums:
    return twin(walk, backend)(tree, limits, node)


class TooLong(Exception):
    """A sweep has passed its limit, which the forecast said it would not."""


def run_sweep(sweep: Sweep, run: Run, expected: float, limit: float = np.inf) -> tuple[Sums, Sweep]:
    """The sums over the whole tree, and the sweep whose unit they are in.

    Tasks come in waves. Each stops after a fixed amount of work and hands back the branches that it
    has not entered, which make the next wave. So every task is short however the weight is spread,
    and none depends on which thread finished first.
    """
    total: Sums | None = None
    nodes = sweep.roots
    narrow = len(sweep.tree.factor) <= 2 * len(sweep.tree.parents)
    least = min(4 * len(sweep.tree.factor) ** 3, 2**25)  # a task's set-up is a tenth of this
    with progress_bar(expected, "Enumerating", run.progress) as advance:
        shown = visited = 0.0
        while nodes:
            # Tasks grow once there are enough to keep every thread busy.
            size = 17 if total is None else 19 if len(nodes) < 512 else 23
            walk = sweep.walker(sweep.limits(max(2**size, least), total, size - 7 if narrow else 4))
            parts = [] if total is None else [total._replace(pending=[])]
            for part in ordered_map(walk, nodes, run.n_jobs):
                parts.append(part)
                if len(parts) > 256:
                    parts = [_merge(parts, sweep)]
                advance(step := min(part.visited, expected - shown))
                shown, visited = shown + step, visited + part.visited
                if visited > limit:
                    raise TooLong
            total = _merge(parts, sweep)
            nodes = total.pending
            best = total.top[1].max(initial=-np.inf)
            if best > sweep.shift + 250 or (not nodes and -np.inf < best < sweep.shift - 250):
                break  # weights would leave the range of floating point: start again from there
        else:
            assert total is not None
            return total, sweep
    bound = sweep.bound and bound_branches(sweep.tree, best)
    moved = replace(sweep, favourite=int(total.top[0][0]), shift=best, known=1.0, bound=bound)
    return run_sweep(moved, run, expected, limit)


def _merge(parts: list[Sums], sweep: Sweep) -> Sums:
    def joined(pairs: list[tuple[Array, Floats]]) -> tuple[Array, Floats]:
        return np.concatenate([a for a, _ in pairs]), np.concatenate([b for _, b in pairs])

    masks, logs = joined([part.top for part in parts])
    best = np.lexsort((masks, -logs))[: sweep.keep]
    sampled, weights = joined([part.sample for part in parts])
    if len(weights) > 2 * sweep.sample:
        kept, weights = thin(weights, int(sweep.sample))
        sampled = sampled[kept]
    return Sums(
        moments=pool([part.moments for part in parts]),
        inclusion=np.sum([part.inclusion for part in parts], axis=0),
        first=np.sum([part.first for part in parts], axis=0),
        spread=sum(part.spread for part in parts),
        noise=sum(part.noise for part in parts),
        top=(masks[best], logs[best]),
        sample=(sampled, weights),
        skipped=sum(part.skipped for part in parts),
        visited=sum(part.visited for part in parts),
        pending=[node for part in parts for node in part.pending],
    )


def forecast(sweep: Sweep, most: float, probes: int) -> tuple[float, float]:
    """Estimate the models that a sweep would visit, and the share of weight that it would skip.

    Goes down the tree a level at a time with a random few of each level's live branches, favouring
    those that are far from being skipped, since they hide the most work. Gives up, with an infinite
    count, once the count passes `most`.
    """
    limits = replace(sweep.limits(-1, whole=5), keep=1, cutoff=np.inf)
    rng = np.random.default_rng(0)
    walk = sweep.bare().walker(limits)
    nodes, counts, visited, skipped = sweep.roots, np.ones(len(sweep.roots)), 0.0, 0.0
    while nodes:
        parts = list(map(walk, nodes))
        visited += float(counts @ [part.visited for part in parts])
        skipped += float(counts @ [part.skipped for part in parts])
        if visited > most:
            return np.inf, 0.0
        nodes = [node for part in parts for node in part.pending]
        left = len(sweep.tree.parents) - np.array([node.depth for node in nodes], dtype=int)
        slack = np.log([node.bound + 1e-300 for node in nodes]) - np.log(
            limits.allowance[left] + 1e-300
        )
        sizes = np.exp(np.clip(0.2 * slack, 0, left * np.log(2)))
        counts = np.repeat(counts, [len(part.pending) for part in parts])
        by_size = np.argsort(slack, kind="stable")
        kept, work = thin((counts * sizes)[by_size], probes, rng.random())
        kept = by_size[kept]
        nodes, counts = [nodes[i] for i in kept], work / sizes[kept]
    return visited, skipped / (sweep.known or 1)
