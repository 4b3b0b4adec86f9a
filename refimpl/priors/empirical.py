"""Let the data choose g."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from refimpl._checks import require_one_of
from refimpl._types import Floats
from refimpl.priors.base import ResidualPrior, Setting
from refimpl.priors.g_prior import GPrior
from refimpl.reference.g_priors import f_statistic
from refimpl.reference.mixtures import Conditional, given_g
from refimpl.reference.tolerance import RANK_TOLERANCE

_ZERO = 1e-100
"""Stands for g = 0, at which every model is the null model."""


@dataclass(frozen=True)
class EmpiricalBayes(ResidualPrior):
    """The g-prior with the g that maximises the evidence.

    Parameters
    ----------
    scope : {"local", "global"}
        "local" gives each model its own g, max(F - 1, 0). "global" finds one g for all, which
        takes some twenty passes over the models; the fit's `prior` is then `GPrior(g)`.

    Examples
    --------
    >>> import refimpl as ri
    >>> prior = ri.priors.EmpiricalBayes("global")
    >>> round(ri.bma("y ~ .", ri.datasets.load("hald"), prior=prior).prior.g)
    202
    """

    scope: Literal["local", "global"] = "local"

    def __post_init__(self) -> None:
        require_one_of("scope", self.scope, ("local", "global"))

    def conditional(self, setting: Setting, size: Any, u: Floats) -> Conditional:
        F = f_statistic(u[:, None], setting.n, np.maximum(size, 1), setting.forced)
        return given_g(np.maximum(F - 1, _ZERO), 0, u, setting.n, size, setting.forced)

    def tuned(self, setting: Setting, average: Callable[[ResidualPrior], float]) -> ResidualPrior:
        if self.scope == "local":
            return self
        from scipy.optimize import minimize_scalar

        def prior_at(x: float) -> GPrior:
            return GPrior(max(math.expm1(x), _ZERO))

        def loss(x: float) -> float:
            return -average(prior_at(x))

        # No model's F exceeds n / u. The evidence may have several peaks, so scan before climbing.
        top = math.log(setting.n / max(setting.full_residual, RANK_TOLERANCE**2))
        grid = np.linspace(0, math.sqrt(top), 3 + int(3 * math.sqrt(top))) ** 2
        losses = [loss(x) for x in grid]
        best = int(np.argmin(losses))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found = minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-7})
        return prior_at(found.x if found.fun < losses[best] else grid[best])
