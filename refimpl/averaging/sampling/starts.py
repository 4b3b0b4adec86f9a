"""Where every sampler's chains start, and which terms it moves together."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.enumeration.listing import log_weights
from refimpl.averaging.posterior import Run
from refimpl.averaging.sampling.constraints import allowed_models, tied_sets
from refimpl.averaging.space import Space, no_models, pack
from refimpl.core.modes import find_modes
from refimpl.priors.base import Scorer

_MOST_VARIANTS = 32  # of one term's moves with some of its parents


class Outset(NamedTuple):
    starts: Bools
    """A model for each chain. They differ, so that chains which cannot mix will disagree."""
    joint: Ints
    """A row for each set of terms that enter and leave together, padded with -1."""


def plan_chains(
    space: Space, scorer: Scorer, response: Floats, rng: np.random.Generator, run: Run
) -> Outset:
    """Start from each known mode and from a random model. `response` guides the search for modes.

    Every mode that is found has a chain in it or a move to it, so a run cannot settle without it.
    """
    geometry = space.geometry
    pairs = geometry.starts[geometry.tree(space.backend)[0]]
    modes = find_modes(geometry.columns, response, geometry.freedom, pairs, geometry.gram)
    sets = [np.unique(space.owners[members]) for members in modes.sets]
    joint = {tuple(terms) for terms in sets if len(terms) > 1}
    for child in np.unique(space.edges[:, 0]):
        joint |= {(*absent, child) for absent in _absent_sets(space, space.parents[child])}

    known = allowed_models(space, rng) if space.function else np.zeros((0, space.terms), bool)
    if len(known):
        joint |= tied_sets(space, known)

    any_size = replace(
        space, log_size=np.where(np.arange(space.terms + 1) > space.max_size, -np.inf, 0)
    )

    def allowed(terms: Ints) -> Bools:
        """The model of as many of the first terms as can be fitted."""
        while True:
            model = space.with_parents(np.isin(np.arange(space.terms), terms)[None])
            if log_weights(any_size, scorer, pack(model))[0] > -np.inf:
                return model[0]
            if not len(terms) and not len(known):
                raise no_models()
            if not len(terms):  # the prior's function has ruled them all out
                return known[
                    (log_weights(space, scorer, pack(known)) + rng.gumbel(size=len(known))).argmax()
                ]
            terms = terms[: len(terms) * 2 // 3]

    alone = space.with_parents(masks([np.zeros(0, dtype=np.intp), *sets], space.terms))
    best = np.flatnonzero(alone[log_weights(space, scorer, pack(alone)).argmax()])
    random = rng.permutation(np.flatnonzero(space.log_in > -np.inf))[
        : 64 if space.terms <= 200 else 8
    ]
    starts = [space.owners[modes.forward], space.owners[modes.backward], best, random]
    starts[1 : 1 + len(run.starts)] = run.starts
    return Outset(np.array([allowed(terms) for terms in starts]), as_rows(sorted(joint)))


def _absent_sets(space: Space, parents: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The sets of a term's parents that a model can lack while it has the rest of them."""
    present: list[set[int]] = [set()]
    for parent in sorted(parents, key=lambda k: len(space.parents[k])):
        present += [some | {parent} for some in present if some >= set(space.parents[parent])]
        del present[_MOST_VARIANTS:]
    return [tuple(sorted(set(parents) - some)) for some in present if len(some) < len(parents)]


def as_rows(sets: list[tuple[int, ...]]) -> Ints:
    """Sets of terms as rows, padded with -1."""
    rows = np.full((len(sets), max([2, *map(len, sets)])), -1, dtype=np.intp)
    for row, terms in zip(rows, sets, strict=True):
        row[: len(terms)] = terms
    return rows


def as_sets(rows: Ints) -> list[tuple[int, ...]]:
    """The inverse of `as_rows`."""
    return [tuple(row[row >= 0].tolist()) for row in rows]


def masks(sets: list[Ints], terms: int) -> Bools:
    result = np.zeros((len(sets), terms), dtype=bool)
    for row, members in zip(result, sets, strict=True):
        row[members] = True
    return result
