"""The prior of stochastic search variable selection."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from refimpl._checks import require_above
from refimpl._types import Backend, Ints
from refimpl.core.problem import Problem
from refimpl.errors import InputError
from refimpl.priors.base import Prior, Scorer
from refimpl.priors.factor import TriangularDesign
from refimpl.priors.scoring import ConjugateFits, MixtureScorer, log_det
from refimpl.reference.expected_posterior import log_flat_marginal
from refimpl.reference.spike_slab import prior_variances

MAX_COLUMNS = 500


@dataclass(frozen=True)
class SpikeSlab(Prior):
    """Independent slopes: N(0, v1 σ²) for a term that is in, and N(0, v0 σ²) for one that is out.

    The variances refer to the columns as given, so put those on comparable scales. The intercept
    and forced terms have flat priors, and π(σ²) ∝ 1 / σ².

    It is the conjugate form in George and McCulloch (1997).

    Parameters
    ----------
    v0, v1 : float
        The spike's variance, which may be 0, and the slab's, which is larger.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"), prior=ri.priors.SpikeSlab(1e-4, 1))
    >>> fit.top_models(1)["terms"].item()
    ('x1', 'x2')
    """

    v0: float
    v1: float

    def __post_init__(self) -> None:
        if self.v0 != 0:
            require_above("v0", self.v0)
        require_above("v1", self.v1, self.v0)

    def scorer(self, problem: Problem, backend: Backend) -> Scorer:
        if problem.X.shape[1] > MAX_COLUMNS:
            raise InputError(f"SpikeSlab takes at most {MAX_COLUMNS} columns. Use ZellnerSiow().")
        return _SpikeSlab(problem, self, backend)


class _SpikeSlab(MixtureScorer):
    effort = 4

    def __init__(self, problem: Problem, prior: SpikeSlab, backend: Backend) -> None:
        factor = TriangularDesign(problem)
        factor.require_independent(factor.forced, "A flat prior on the forced terms")
        super().__init__(problem, factor, backend)
        self.batch, k = 1 + 2**16 // factor.width**2, factor.width
        # Each column stands twice, scaled by the sd of the spike and by that of the slab. Its
        # coefficient is then N(0, σ²), which acts as one more row, unless it is forced.
        self.sds = np.sqrt(prior_variances(np.arange(2 * k) >= k, prior.v0, prior.v1))
        rows = np.vstack([factor.T, np.eye(k + 1)[factor.forced : k]])
        self.T = np.column_stack([rows[:, :k], rows])
        self.T[: len(factor.T), :-1] *= self.sds
        self.null = 0.0
        self.null = self.fit(np.arange(factor.forced)[None]).log_weight.item()

    def fit(self, columns: Ints) -> ConjugateFits:
        k, freedom = self.factor.width, self.factor.n - self.factor.forced
        every = np.broadcast_to(np.arange(k), (len(columns), k))
        scaled = every.copy()
        np.put_along_axis(scaled, columns, columns + k, axis=1)
        R = self.triangles(self.T, scaled, [-1])
        triangle, centre, form = R[..., :k, :k], R[..., :k, k], R[..., k, k] ** 2
        log_weight = log_flat_marginal(log_det(triangle), form, freedom) - self.null
        basis = np.eye(k) * self.sds[scaled][:, None, None]
        return ConjugateFits(every, log_weight, triangle, centre, freedom / 2, form / 2, 1.0, basis)
