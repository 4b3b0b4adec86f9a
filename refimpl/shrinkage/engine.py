"""The regularized horseshoe: standardize, run chains until they agree, and return to raw units."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from refimpl._kernels.horseshoe_model_python import ChainState, HorseshoeModel
from refimpl._parallel import progress_bar
from refimpl._types import Backend, Floats, Ints, Progress
from refimpl.core.problem import Problem
from refimpl.errors import AccuracyWarning, InputError
from refimpl.shrinkage.design import PriorUnits
from refimpl.shrinkage.sampling.chains import (
    CHAINS,
    Chains,
    Sampler,
    choose_sampler,
    gaussian_model,
    work,
)
from refimpl.shrinkage.sampling.diagnostics import diagnose


class Convergence(NamedTuple):
    """What the worst parameter must reach, and how many draws of each chain judge it."""

    r_hat: float
    ess: float
    length: int


GOOD, USABLE = Convergence(1.01, 400, 500), Convergence(1.05, 100, 100)


@dataclass(frozen=True)
class HorseshoeDraws:
    """Columns: the intercept, the design's, τ, c and, for a Gaussian response, σ; in raw units."""

    draws: Floats
    """Chains by draws by columns."""
    r_hat: Floats
    ess: Floats
    sweeps: int
    """How many each chain ran, warm-up included."""
    states: Sequence[ChainState]
    """Where they stopped."""


@dataclass(frozen=True, eq=False)
class Horseshoe:
    """A problem with its prior. The prior's units come from all rows, whichever are fitted."""

    problem: Problem
    units: PriorUnits
    global_scale: float
    slab_scale: float
    slab_df: float
    max_sweeps: int | None
    backend: Backend
    n_jobs: int

    def fit(
        self,
        count: int,
        rng: np.random.Generator,
        rows: Ints | None = None,
        progress: Progress = False,
        starts: Sequence[ChainState] = (),
    ) -> HorseshoeDraws:
        """At least `count` draws. A refit on some `rows` is one of many, so it settles for less.

        Chains that go on from the `starts` of an earlier fit need little warm-up.
        """
        units = self.units
        model = self._model(self.problem if rows is None else self.problem.rows(rows))
        sampler = choose_sampler(Sampler(model, self.backend, units.modes), rng)
        target = GOOD if rows is None else USABLE
        length = max(target.length, -(-count // CHAINS))
        budget = self.max_sweeps or max(int(np.clip(4e10 / work(model), 2e4, 1e6)), 20 * length)
        chains = Chains(sampler, rng, self.n_jobs, starts)
        warm_up, thin = min(50 if starts else length // 2 + 100, budget // 2), 1
        length = min(length, max(budget - warm_up, -(-count // CHAINS)))
        with progress_bar(warm_up + length, "horseshoe", progress) as tick:
            draws = units.raw(chains.run(warm_up + length, thin, tick)[:, warm_up:])
        while True:
            if units.gaussian and np.median(draws[..., -1]) < 1e-12 * units.y_scale:
                raise InputError(
                    f"The predictors fit {self.problem.response_name!r} exactly, so its noise has "
                    "no posterior. Remove the columns from which the response was computed."
                )
            # Double the spacing, and let the oldest fifth of the draws join the warm-up.
            kept, thin = draws[:, length // 5 :][:, ::-2][:, ::-1], 2 * thin
            more = length - kept.shape[1]
            spent = chains.sweeps + more * thin > budget
            if spent or self._may_meet(target, draws):
                posterior = HorseshoeDraws(draws, *diagnose(draws), chains.sweeps, chains.states)
                if _meets(target, posterior.r_hat, posterior.ess):
                    return posterior
                if spent:
                    return self._fall_short(posterior)
            with progress_bar(more, f"horseshoe, 1 sweep in {thin} kept", progress) as tick:
                draws = np.concatenate([kept, units.raw(chains.run(more, thin, tick))], axis=1)

    def _may_meet(self, target: Convergence, draws: Floats) -> bool:
        """Of many parameters, those that are likely to be slowest are diagnosed first."""
        few = draws.shape[2] < 50
        return few or _meets(target, *diagnose(draws[..., self.units.likely_slowest(draws)]))

    @property
    def names(self) -> list[str]:
        """What the columns of a posterior hold."""
        hyper = ["global_scale", "slab_scale", *(["sigma"] if self.units.gaussian else [])]
        return ["Intercept", *self.problem.column_names, *hyper]

    def _model(self, problem: Problem) -> HorseshoeModel:
        units, n, none = self.units, len(problem.y), np.empty((0, 0))
        prior = self.global_scale, self.slab_scale, self.slab_df, units.partners
        y, trials, offset = np.array([problem.y, problem.weights, problem.offset + units.y_centre])
        if not units.gaussian:
            columns = units.scaling.apply(problem.X)[units.order]
            scores = columns @ (trials * (y - np.average(y, weights=trials)))
            rivals = units.fixed + np.argsort(-np.abs(scores[units.fixed :]), kind="stable")
            data = columns, y, trials, offset, none, units.fixed, 0, 0.0
            return HorseshoeModel(*data, *prior, rivals, np.copysign(1.0, scores))
        # A residual of the size of rounding errors keeps σ off zero in a perfect fit.
        data = none, y, trials, offset, none, units.fixed, n, n * 1e-30
        model = HorseshoeModel(*data, *prior, np.arange(0), np.empty(0))
        return gaussian_model(model, *units.compress(problem.factored))

    def _fall_short(self, posterior: HorseshoeDraws) -> HorseshoeDraws:
        worst = np.argsort(-posterior.r_hat)[:3]
        facts = ", ".join(
            f"{self.names[j]!r} (R-hat {posterior.r_hat[j]:.3f}, ESS {posterior.ess[j]:.0f})"
            for j in worst
        )
        fix = f"Raise max_sweeps above {2 * posterior.sweeps:,}"
        if _meets(USABLE, posterior.r_hat, posterior.ess):
            message = f"The horseshoe's chains mix slowly, most of all for {facts}. {fix}."
            warnings.warn(message, AccuracyWarning, stacklevel=4)
            return posterior
        raise InputError(
            f"The horseshoe did not converge in {posterior.sweeps:,} sweeps: {self._cause(worst)}. "
            f"The chains disagree most on {facts}. {fix}, or simplify the model."
        )

    def _cause(self, worst: Ints) -> str:
        columns, names = self.problem.factored.columns[:-1], self.problem.column_names
        if self.max_sweeps is not None and self.max_sweeps < 2000:
            return f"max_sweeps={self.max_sweeps} is too few"
        for j in (j - 1 for j in worst if 0 < j <= len(names)):
            likeness = np.abs(columns @ columns[j]) * (np.arange(len(names)) != j)
            if likeness.max() > 0.95:
                return f"{names[j]!r} and {names[likeness.argmax()]!r} stand in for each other"
        if not self.units.gaussian:
            return "the outcomes are rare or nearly separated, or rival sets of predictors fit them"
        return "rival sets of predictors fit the response about equally well"


def _meets(target: Convergence, r_hat: Floats, ess: Floats) -> bool:
    return bool(r_hat.max() <= target.r_hat and ess.min() >= target.ess)
