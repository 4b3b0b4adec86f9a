"""The result of `ri.horseshoe`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from refimpl._checks import generator, require_count, require_one_of
from refimpl._types import Floats, Ints, Seed
from refimpl.core.intervals import Sample
from refimpl.core.predictive import DrawnPredictive
from refimpl.families import Family
from refimpl.inputs import Design
from refimpl.results.fit_check import Checked, PointFit
from refimpl.results.prediction import Predicts
from refimpl.results.summary import Summarized, Summary
from refimpl.shrinkage.engine import Horseshoe, HorseshoeDraws
from refimpl.shrinkage.sampling.chains import CHAINS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 20


class HorseshoeFit(Predicts, Checked, Summarized):
    """Posterior draws under the regularized horseshoe.

    Attributes
    ----------
    design : Design
    family : Family
    global_scale : float
        The scale of the prior on τ that was used.
    sweeps : int
        How many sweeps each chain ran, warm-up included.
    stored : int
        How many draws `sample` can give without running the chains again.
    """

    def __init__(
        self,
        design: Design,
        family: Family,
        model: Horseshoe,
        posterior: HorseshoeDraws,
        count: int,
    ) -> None:
        self.design, self.family = design, family
        self.global_scale, self.sweeps = model.global_scale, posterior.sweeps
        self._model, self._posterior, self._count = model, posterior, count
        self._width = 1 + design.problem.X.shape[1]
        labels = map(design.label, model.names[self._width :])
        self._names = pd.Index([*model.names[: self._width], *labels])
        self._pooled = posterior.draws.reshape(-1, posterior.draws.shape[2])
        self.stored = len(self._pooled)

    @cached_property
    def draws(self) -> pd.DataFrame:
        """Intercept, the design columns and, if Gaussian, sigma, with a row for each draw."""
        columns = [*range(self._width), *([-1] if self.family.conjugate else [])]
        rows = np.arange(self._count) * len(self._pooled) // self._count
        return pd.DataFrame(self._pooled[rows][:, columns], columns=self._names[columns])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each parameter's mean, sd, central 90% interval, R-hat and bulk ESS."""
        lower, upper = np.quantile(self._pooled, [0.05, 0.95], axis=0)
        unit = np.abs(self._pooled).max(axis=0)  # squares of raw slopes could overflow
        columns = {
            "mean": self._pooled.mean(axis=0),
            "sd": unit * (self._pooled / unit).std(axis=0, ddof=1),
            "lower": lower,
            "upper": upper,
            "r_hat": self._posterior.r_hat,
            "ess": self._posterior.ess,
        }
        return pd.DataFrame(columns, index=self._names)

    @property
    def coef(self) -> pd.DataFrame:
        """The mean and sd of the intercept and of each design column's coefficient."""
        return self.design.with_constants(self.table[["mean", "sd"]][: self._width], "coefficients")

    @property
    def r_hat(self) -> pd.Series:
        """Each parameter's rank-normalized split R-hat."""
        return pd.Series(self._posterior.r_hat, self._names, name="r_hat")

    @property
    def ess(self) -> pd.Series:
        """Each parameter's bulk effective sample size."""
        return pd.Series(self._posterior.ess, self._names, name="ess")

    def sample(
        self, count: int, rng: Seed = None, rows: Ints | None = None
    ) -> tuple[Floats, Floats | None]:
        """`count` draws of the coefficients, intercept first, and of sigma if there is one.

        With `rows`, the draws are of a new fit to those rows alone, under the same prior.
        """
        count = require_count("count", count, each=self._width)
        rng, pooled = generator(rng), self._pooled
        if rows is not None or count > len(pooled):
            again = self._model.fit(count, rng, rows, starts=self._posterior.states)
            pooled = again.draws.reshape(-1, pooled.shape[1])
        chosen = pooled[((np.arange(count) + rng.random()) * len(pooled) / count).astype(np.intp)]
        return self._split(chosen)

    def plot(self, kind: str = "residuals", ax: Axes | None = None) -> Axes:
        """Draw the "residuals"."""
        require_one_of("kind", kind, ("residuals",))
        return self._plot_residuals(ax)

    @cached_property
    def _predictive(self) -> DrawnPredictive:  # type: ignore[override]
        mass = np.full(self.stored, 1 / self.stored)
        sample = Sample.of(self.family, mass, *self._split(self._pooled))
        return DrawnPredictive(sample, self._model.backend, self._model.n_jobs, exact=False)

    def _point_fit(self) -> PointFit:
        coefficients, sigma = self._split(self._pooled)
        clear = np.count_nonzero((self.table["lower"] > 0) | (self.table["upper"] < 0))
        return PointFit.at(self.design, None, coefficients.mean(axis=0), sigma, int(clear))

    def _split(self, draws: Floats) -> tuple[Floats, Floats | None]:
        return draws[:, : self._width], draws[:, -1] if self.family.conjugate else None

    def summary(self) -> Summary:
        """The fit, its convergence and its largest coefficients."""
        problem, table = self.design.problem, self.table
        n, p = problem.X.shape
        lines = [
            f"Regularized horseshoe for {self.design.outcome} ({self.family.name}): "
            f"{n:,} rows, {p:,} columns",
            f"{CHAINS} chains of {self.sweeps:,} sweeps; largest R-hat {self.r_hat.max():.3f}, "
            f"smallest ESS {self.ess.min():,.0f}",
        ]
        lines += [*self.design.notes(), *self.check_of_fit]
        if p > _SHOWN:
            effects = (
                np.abs(table["mean"].to_numpy()[1 : 1 + p]) * self._model.units.scaling.scale[1:]
            )
            table = table.take(np.r_[0, 1 + np.argsort(-effects)[:_SHOWN], 1 + p : len(table)])
            lines.append(f"The {_SHOWN} largest standardized slopes are shown; .table has all")
        return Summary(lines, {"Parameters": table})
