"""Credible sets, as Wang, Sarkar, Carbonetto and Stephens (2020) define them, from any posterior.

`reference/credible.py` tries every family of sets. Here each set is grown from a likely term.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.posterior import Posterior
from refimpl.model_priors.base import Geometry
from refimpl.model_priors.groups import similarities

MOST_TERMS = 2000
"""Sets are sought among this many of the likeliest terms."""
_MOST_FAILURES = 40  # seeds in a row that grow into no set


class CredibleSet(NamedTuple):
    terms: list[int]
    probability: float
    purity: float


def credible_sets(
    geometry: Geometry, posterior: Posterior, level: float, purity: float
) -> list[CredibleSet]:
    """Disjoint sets that each hold a term of the model with a probability of at least `level`."""
    inclusion = posterior.inclusion * (posterior.inclusion < level)
    likely = np.argsort(-inclusion, kind="stable")[: min(MOST_TERMS, np.count_nonzero(inclusion))]
    search = _Search(geometry, posterior, level, purity, likely)
    # The first rule makes the smallest sets. The second keeps two effects out of one set.
    families = [search.family(aversion) for aversion in (0, 20)]
    best = max(families, key=_merit)
    return sorted(best, key=lambda one: (len(one.terms), -round(one.probability, 9), one.terms))


def _merit(sets: list[CredibleSet]) -> tuple[int, int, float]:
    return len(sets), -sum(len(one.terms) for one in sets), sum(one.purity for one in sets)


@dataclass(frozen=True)
class _Search:
    geometry: Geometry
    posterior: Posterior
    level: float
    purity: float
    likely: Ints
    """The terms that may share a set, the likeliest first."""
    neighbours: dict[int, Ints] = field(default_factory=dict)
    """Of the seeds so far: the likely terms that are correlated enough to join each."""

    def family(self, aversion: float) -> list[CredibleSet]:
        """Take the terms as seeds, the likeliest first, and set aside each set that grows."""
        inclusion = self.posterior.inclusion
        certain = inclusion >= self.level
        sets = [
            CredibleSet([j], float(inclusion[j]), 1.0) for j in np.flatnonzero(certain).tolist()
        ]
        unused, failures = self.likely, 0
        for seed in unused:
            if failures == _MOST_FAILURES or inclusion[unused].sum() < self.level:
                break
            failures += seed in unused
            while seed in unused and (found := self.grown(seed, unused, aversion)):
                # The seed may be an effect of its own, which borrowed a term from a purer set.
                others = [j for j in unused[np.isin(unused, found.terms)][:3] if j != seed]
                rivals = filter(None, (self.grown(j, unused, aversion) for j in others))
                sets.append(min([found, *rivals], key=lambda one: (len(one.terms), -one.purity)))
                unused, failures = unused[~np.isin(unused, sets[-1].terms)], 0
        return sets

    def grown(self, seed: int, unused: Ints, aversion: float) -> CredibleSet | None:
        if seed not in self.neighbours:  # the next seeds' come at little more cost
            seeds = unused[np.argmax(unused == seed) :][:_MOST_FAILURES]
            close = self.correlations(seeds, self.likely) >= self.purity
            self.neighbours.update(zip(seeds, (self.likely[row] for row in close), strict=True))
        free = np.bincount(unused, minlength=len(self.posterior.inclusion)) > 0
        near = self.neighbours[seed][free[self.neighbours[seed]]]
        inclusion, target = self.posterior.inclusion[near], self.level
        if inclusion.sum() < target:
            return None
        held = self.posterior.held(near)
        some = held.any(axis=1)
        sample = _Sample(inclusion, held[some], self.posterior.weights[some])
        pure = self.correlations(near, near) >= self.purity
        # The sample only estimates a probability. If the posterior has less, aim higher.
        while chosen := sample.cover(int(np.argmax(near == seed)), pure, target, aversion):
            terms = np.sort(near[chosen])
            probability = self.posterior.any_of(terms.tolist())
            if probability >= self.level:
                purity = float(min(self.correlations(terms, terms).min() - 1e-12, 1))
                return CredibleSet(terms.tolist(), probability, purity)
            target = max(target, sample.probability(chosen)) + 1e-9
        return None

    def correlations(self, some: Ints, others: Ints) -> Floats:
        return np.sqrt(similarities(self.geometry, some, others)) + 1e-12


@dataclass(frozen=True)
class _Sample:
    """Inclusion probabilities, which are known well, and models that show how the terms overlap."""

    inclusion: Floats
    held: Bools
    weights: Floats

    def probability(self, chosen: list[int]) -> float:
        surplus = np.maximum(self.held[:, chosen].sum(axis=1) - 1, 0)
        return float(self.inclusion[chosen].sum() - self.weights @ surplus)

    def cover(self, seed: int, pure: Bools, target: float, aversion: float) -> list[int]:
        """Add the term that gains most until the target is met, and then drop any that can go.

        A term's gain is its probability of being in while the set is out. With `aversion`, the
        choice discounts a term that is often in beside the set.
        """
        chosen, allowed, total = [seed], pure[seed].copy(), self.inclusion[seed]
        covered, overlap = np.zeros(len(self.weights), dtype=bool), np.zeros(len(pure))
        while total < target:
            allowed &= pure[chosen[-1]]
            allowed[chosen[-1]] = False
            fresh = self.held[:, chosen[-1]] & ~covered
            covered |= fresh
            overlap += self.weights[fresh] @ self.held[fresh]
            gains = self.inclusion - overlap
            if total + np.maximum(gains[allowed], 0).sum() < target:
                return []
            scores = gains * np.abs(gains) / (np.abs(gains) + aversion * overlap + 1e-300)
            chosen.append(int(np.argmax(np.where(allowed, scores, -np.inf))))
            total += gains[chosen[-1]]
        while len(chosen) > 1:
            held = self.held[:, chosen]
            shared = self.weights * (held.sum(axis=1) > 1)
            losses = self.inclusion[chosen] - shared @ held
            if total - losses.min() < target:
                break
            total -= losses.min()
            del chosen[int(losses.argmin())]
        return chosen
