"""What the birth-and-death chains learn as they run, and share between rounds.

They adapt through running means alone, so the adaptation dies away.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refimpl._types import Array, Floats, Ints
from refimpl.averaging.sampling.starts import as_rows, as_sets
from refimpl.averaging.space import held

_PARTNERS = 1 / 3  # two terms whose inclusion is this correlated get a joint move
_MOST_PAIRS = 48  # at a time


@dataclass
class Experience:
    """Integrals over the time that the chains have run."""

    joint: Ints
    """The terms of each joint move, padded with -1."""
    inclusion: Floats
    births: Floats
    """By move: of its rate of birth, at a pace of 1 and its true odds."""
    exposure: Floats
    """By move: the time for which it was live."""
    time: float = 0.0

    @classmethod
    def start(cls, terms: int, joint: Ints) -> Experience:
        return cls(joint, np.zeros(terms), *np.zeros((2, terms + len(joint))))

    @property
    def probabilities(self) -> Floats:
        return np.minimum(self.inclusion / (self.time + 1e-300), 1)  # the sums can round past 1

    @property
    def flows(self) -> Floats:
        """Each move's mean rate of birth, which is the probability that its terms are in."""
        return np.where(self.exposure > 0, self.births / (self.exposure + 1e-300), 1)

    @property
    def paces(self) -> Floats:
        """Slow the terms that are often in, whose swings the control variates cancel.

        One that is nearly always in is slowed most: its rivals still get their turn.
        """
        share = self.inclusion / (self.time + 1)
        pace = np.clip(10 * (1 - share), 1 / 16, 1) / np.minimum(1 + 100 * share, 2.5)
        return np.concatenate([pace, np.append(pace, 0)[self.joint].max(axis=1)])

    def steps_in_a_unit(self, chances: Floats | float) -> float:
        """The births and deaths in a unit of time, if terms that are in have these chances."""
        return float(1 + 2 * (self.paces[: len(self.inclusion)] * chances) @ self.probabilities)

    def with_partners(self, models: Array, weights: Floats) -> Experience:
        """This, with joint moves for the terms that a sample of packed models has in together.

        They are the most correlated pairs, and each term with all of its partners.
        """
        terms = np.flatnonzero(np.abs(self.probabilities - 0.5) < 0.48)
        centred = (inside := held(models, terms)) - weights @ inside
        centred /= np.sqrt(weights @ centred**2) + 1e-9
        correlations = np.triu(centred.T * weights @ centred, 1)
        strongest = np.argsort(-correlations, axis=None, kind="stable")[:_MOST_PAIRS]
        pairs = np.column_stack(np.divmod(strongest, len(terms) or 1))
        pairs = terms[pairs[correlations.ravel()[strongest] > _PARTNERS]]
        stars = [np.unique(pairs[(pairs == term).any(axis=1)]) for term in np.unique(pairs)]
        old = as_sets(self.joint)
        new = sorted({(*one.tolist(),) for one in [*pairs, *stars]} - {*old})
        births, exposure = np.pad([self.births, self.exposure], ((0, 0), (0, len(new))))
        return Experience(as_rows(old + new), self.inclusion, births, exposure, self.time)

    def pooled(self, later: list[Experience]) -> Experience:
        """This, with all that each chain has added to its own copy."""
        sums = [
            sum(getattr(one, name) for one in later) - (len(later) - 1) * getattr(self, name)
            for name in ("inclusion", "births", "exposure", "time")
        ]
        return Experience(self.joint, *sums)

    def copy(self) -> Experience:
        sums = self.inclusion.copy(), self.births.copy(), self.exposure.copy()
        return Experience(self.joint, *sums, self.time)
