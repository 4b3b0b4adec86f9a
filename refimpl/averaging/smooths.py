"""Average over how rough each smooth term is.

The columns of a smooth are ever rougher curves. A model that has the term takes the first 1, 2, 3,
5, 8, ... of them, each number with the same prior probability. Every column costs marginal
likelihood, so a curve is shrunk the more the rougher it is: that is the penalty. The engines see
each further step as a hidden term, which needs the step before it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from refimpl._types import Backend, Bools, Floats, Ints
from refimpl.averaging.engine import Choices, Fitted, average
from refimpl.averaging.pooling import Pooled
from refimpl.averaging.posterior import Run
from refimpl.averaging.space import Space, pack, unpack
from refimpl.core.problem import Problem, Term
from refimpl.model_priors.base import Geometry, ModelPrior, SubsetLaw
from refimpl.priors.base import Scorer, Scores

_STEPS = 1, 2, 3, 5, 8, 13, 21, 34, 55
_MOST_VARIANTS = 2048


@dataclass(frozen=True)
class _Ladder:
    """A smooth's candidate, or -1 if it is forced, and the candidates of its further steps."""

    first: int
    steps: range


@dataclass(frozen=True)
class _WithSteps(ModelPrior):
    """The user's prior on the visible terms, times that of each smooth's number of steps."""

    visible: Problem
    choices: Choices
    ladders: tuple[_Ladder, ...]

    def space(self, geometry: Geometry, backend: Backend) -> Space:
        """Of the visible terms, among which a smooth stands for its first column."""
        p, starts = len(self.visible.candidates), geometry.starts
        parts = geometry.names[:p], geometry.columns[: starts[p]], starts[: p + 1]
        own = Geometry(*parts, geometry.novelty[:p], geometry.freedom, geometry.bits)
        return Space.build(
            self.visible, own, self.choices.model_prior, self.choices.max_size, backend
        )

    def law(self, geometry: Geometry, backend: Backend) -> SubsetLaw:
        space, count = self.space(geometry, backend), len(geometry.names)
        log_size = np.where(
            np.arange(count + 1) <= space.max_size + count - space.terms, 0, -np.inf
        )
        weigh = _StepsLaw(space, self.ladders)
        return SubsetLaw(log_size, np.zeros(count), np.zeros(count), function=weigh)


@dataclass(frozen=True)
class _StepsLaw:
    space: Space
    ladders: tuple[_Ladder, ...]

    def __call__(self, models: Bools) -> Floats:
        logs = self.space.log_prior(models[:, : self.space.terms])
        for ladder in self.ladders:
            logs -= (ladder.first >= 0 and models[:, ladder.first]) * np.log(len(ladder.steps) + 1)
        return logs


@dataclass(frozen=True, kw_only=True)
class Summed(Pooled):
    """The posterior of its one part, summed over the hidden terms."""

    def top(self, count: int) -> tuple[Bools, Floats]:
        best = np.argsort(-self.weights, kind="stable")[:count]
        return unpack(self.models[best], len(self.inclusion)), self.weights[best]


@dataclass(frozen=True)
class SummedScorer(Scorer):
    """A visible model is the mixture of its variants: one for each choice of its smooths' steps."""

    whole: Fitted
    ladders: tuple[_Ladder, ...]

    @property
    def seconds(self) -> float:
        return self.whole.scorer.seconds * min(6 ** len(self.ladders), _MOST_VARIANTS)

    def limit(self) -> str:
        return self.whole.scorer.limit()

    def log_marginal(self, models: Bools) -> Floats:
        return np.array([self._variants(model)[0] for model in models])

    def score(self, models: Bools) -> Scores:
        logs, variants, shares = zip(*map(self._variants, models), strict=True)
        each = [
            self.whole.scorer.score(v).mixed(s)[1:] for v, s in zip(variants, shares, strict=True)
        ]
        return Scores(np.array(logs), *map(np.array, zip(*each, strict=True)))

    def draw(
        self, models: Bools, counts: Ints, rng: np.random.Generator
    ) -> tuple[Floats, Floats | None]:
        _, variants, shares = zip(*map(self._variants, models), strict=True)
        each = np.concatenate(list(map(rng.multinomial, counts, shares)))
        return self.whole.scorer.draw(np.vstack(variants)[each > 0], each[each > 0], rng)

    def _variants(self, model: Bools) -> tuple[float, Bools, Floats]:
        """The log marginal likelihood, and the variants with their shares of it.

        With many smooths, the least likely choices for the first are dropped before the next's.
        """
        inclusion, count = self.whole.posterior.inclusion, 1
        ladders = [own for own in self.ladders if own.first < 0 or model[own.first]]
        variants = np.pad(model, (0, len(inclusion) - len(model)))[None]
        for ladder in ladders:
            variants[0, ladder.steps] = inclusion[ladder.steps] > inclusion[ladder.first] / 2
        for ladder in ladders:
            choices = np.tri(len(ladder.steps) + 1, len(ladder.steps), -1, dtype=bool)
            if len(variants) * len(choices) > _MOST_VARIANTS:
                order = np.argsort(-self.whole.scorer.log_marginal(variants), kind="stable")
                variants = variants[order[: _MOST_VARIANTS // len(choices)]]
            variants, count = np.repeat(variants, len(choices), axis=0), count * len(choices)
            variants[:, ladder.steps] = np.tile(choices, (len(variants) // len(choices), 1))
        logs = self.whole.scorer.log_marginal(variants)
        total = np.logaddexp.reduce(logs)
        return total - np.log(count), variants, np.exp(logs - np.nan_to_num(total, neginf=0))


def average_smooths(
    problem: Problem, choices: Choices, rng: np.random.Generator, run: Run
) -> Fitted:
    """Average over the visible terms and the hidden ones, and then sum the hidden ones out."""
    terms, ladders, p = list(problem.terms), [], len(problem.candidates)
    for j, term in enumerate(problem.terms):
        if term.smooth:
            ends = [*(end for end in _STEPS if 1.2 * end < len(term.columns)), len(term.columns)]
            terms[j] = replace(term, columns=term.columns[:1], smooth=False)
            above = (*term.parents, j)
            start = len(terms) - len(problem.forced)
            for low, high in pairwise(ends):
                terms.append(Term(f"{term.name}[{high}]", term.columns[low:high], above))
                above = (*above, len(terms) - 1)
            first = -1 if term.forced else problem.candidates.index(j)
            ladders.append(_Ladder(first, range(start, start + len(ends) - 1)))
    prior = _WithSteps(problem, choices, tuple(ladders))
    expanded = replace(problem, terms=tuple(terms))
    whole = average(expanded, replace(choices, model_prior=prior, max_size=None), rng, run)
    found = whole.posterior
    models = pack(unpack(found.models, whole.space.terms)[:, :p])
    keys = np.pad(models, ((0, 0), (0, 1))).view(f"V{models.shape[1] + 1}")[:, 0]
    _, distinct, which = np.unique(keys, return_index=True, return_inverse=True)
    posterior = Summed(
        method=found.method,
        account=found.account,
        converged=found.converged,
        inclusion=found.inclusion[:p],
        inclusion_error=found.inclusion_error[:p],
        mean=found.mean,
        variance=found.variance,
        log_evidence=found.log_evidence,
        models=models[distinct],
        weights=np.bincount(which, found.weights).astype(float),
        parts=(whole,),
        shares=np.ones(1),
    )
    space = prior.space(whole.space.geometry, choices.backend)
    return Fitted(space, SummedScorer(whole, prior.ladders), whole.prior, posterior)
