"""What every averaging method returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from refimpl._parallel import require_jobs
from refimpl._types import Array, Bools, Floats, Ints, Progress
from refimpl.averaging.space import held


@dataclass(frozen=True)
class Run:
    """How to run a method; what it estimates does not depend on this."""

    n_jobs: int = -1
    progress: Progress = False
    starts: tuple[Ints, ...] = ()
    """The terms of some models of an earlier fit, from which chains start."""
    reported: bool = True
    """If not, the fit makes no remarks, and MCMC takes the coefficients' moments from one model."""

    def __post_init__(self) -> None:
        require_jobs(self.n_jobs)


@dataclass(frozen=True, kw_only=True)
class Posterior(ABC):
    """A posterior over models. Arrays by term follow `problem.candidates`."""

    method: str
    """"enumerate" or "mcmc"."""
    account: str
    """One sentence on what was done and how exact it is."""
    converged: bool = True
    inclusion: Floats
    inclusion_error: Floats
    mean: Floats
    variance: Floats
    """With `mean`, of the raw coefficients, intercept first."""
    log_evidence: float
    """The log of the sum of unnormalized prior times marginal likelihood; NaN from MCMC."""
    models: Array
    weights: Floats
    """Packed `models` with these weights, which sum to 1, are the posterior or a sample of it."""
    log_weights: Floats | None = None
    """Their log posterior probabilities plus a constant, if the method has found them."""

    @abstractmethod
    def any_of(self, terms: list[int]) -> float:
        """The probability that at least one of the terms is in."""

    @abstractmethod
    def top(self, count: int) -> tuple[Bools, Floats]:
        """The most probable models and their probabilities, best first."""

    def held(self, terms: list[int] | Ints) -> Bools:
        """Which of the terms each of `models` has."""
        return held(self.models, np.array(terms, dtype=np.intp))

    def count_held(self, terms: list[int]) -> Ints:
        return self.held(terms).sum(axis=1)
