"""The result of `ri.project`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from refimpl._checks import require_one_of
from refimpl._types import Backend, Floats
from refimpl.core.group_predictive import GroupPredictive
from refimpl.core.intervals import Sample
from refimpl.core.predictive import DrawnPredictive
from refimpl.errors import InputError
from refimpl.families import Family
from refimpl.inputs import Design
from refimpl.results.fit_check import Checked, PointFit
from refimpl.results.groups import GroupEffects
from refimpl.results.prediction import Predicts
from refimpl.results.saving import Saves
from refimpl.results.smooths import curve
from refimpl.results.summary import Summarized, Summary
from refimpl.selection.draws import Draws
from refimpl.selection.projection.base import ProjectedDraws

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Projection(Predicts, Checked, Saves, Summarized):
    """A submodel's posterior, inherited from a reference.

    Attributes
    ----------
    terms : list of str
        The submodel's terms, forced ones first.
    weights : numpy.ndarray
        The weight of each row of `draws`. They are equal unless the rows are clusters.
    kl_draws : numpy.ndarray
        For each draw or cluster, its divergence to the submodel, as a mean over the rows.
    kl : float
        The weighted mean of `kl_draws`: 0 if the submodel loses nothing.
    """

    _terms: list[int]

    def __init__(
        self,
        design: Design,
        family: Family,
        reference: Draws,
        terms: list[int],
        coefficients: Floats,
        submodel: ProjectedDraws,
        weights: Floats,
        backend: Backend,
    ) -> None:
        self.design, self.family, self.weights = design, family, weights
        self.terms = [design.problem.terms[j].name for j in terms]
        self.kl_draws, self.kl = submodel.kl, float(weights @ submodel.kl)
        self._reference, self._count, self._terms = reference, len(reference), terms
        self._projected = Draws(
            family, coefficients, submodel.aux, effects=submodel.effects, roots=submodel.roots
        )
        sample = Sample.of(family, weights, coefficients, submodel.aux)
        self._predictive = common = DrawnPredictive(sample, backend, -1)
        if groups := design.problem.groups:
            self._predictive = GroupPredictive(common, self._projected.effects, sum(groups.widths))

    @cached_property
    def draws(self) -> pd.DataFrame:
        """The coefficients and the family's other parameters, by draw or cluster."""
        return self._labelled(self._projected.values, self._projected.aux)

    @property
    def coef(self) -> pd.DataFrame:
        """The mean and sd of each column of `draws`. Clusters hide the spread within them."""
        values = self.draws.to_numpy()
        mean = self.weights @ values
        sd = np.hypot.reduce(np.sqrt(self.weights)[:, None] * np.abs(values - mean))
        return pd.DataFrame({"mean": mean, "sd": sd}, index=self.draws.columns)

    @cached_property
    def group_effects(self) -> GroupEffects:
        """The group terms' sds and correlations, and each level's effect."""
        draws = self._projected
        return GroupEffects.of(self.design.groups, draws.effects, draws.roots, self.weights)

    def curve(self, term: str | None = None, interval: float = 0.95) -> pd.DataFrame:
        """What the submodel has of a smooth term's line and bend; see `Average.curve`."""
        return curve(self.design, self.draws, self.weights, term, interval)

    def plot(self, ax: Axes | None = None, *, kind: str = "draws", term: str | None = None) -> Axes:
        """Draw the "draws" before and after projection, the "residuals", or a "smooth" `term`."""
        from refimpl.plots import projected_draws, smooth

        require_one_of("kind", kind, ("draws", "residuals", "smooth"))
        if kind == "smooth":
            return smooth(self.curve(term), ax=ax)
        if kind == "residuals":
            return self._plot_residuals(ax)
        if self._before is None:
            raise InputError(
                "This plot compares coefficients draw by draw. It needs a reference that has "
                "coefficients, and a projection with clusters=None."
            )
        return projected_draws(self._before, self.draws, ax=ax)

    def summary(self) -> Summary:
        """The terms, the loss and the coefficients."""
        count, total = len(self.weights), self._count
        what = f"{total:,} draws" if count == total else f"{count:,} clusters of {total:,} draws"
        groups = [str(coding.spec) for coding in self.design.groups]
        lines = [
            f"Projection for {self.design.outcome} ({self.family.name}) onto "
            f"{', '.join([*self.terms, *groups]) or 'the intercept'}",
            f"{what}; mean KL divergence {self.kl:.4g} a row",
            *self.check_of_fit,
        ]
        return Summary(
            lines, {"Coefficients": self.coef} | (self.group_effects.tables() if groups else {})
        )

    @cached_property
    def _before(self) -> pd.DataFrame | None:
        """The reference's own draws of the same parameters, if it has them draw by draw."""
        if not self._reference.linear or len(self.weights) < self._count:
            return None
        columns = np.r_[0, 1 + self.design.problem.columns_of(self._terms)]
        by_column = self._reference.values.reshape(self._count, -1, *self.family.eta_shape)
        return self._labelled(by_column[:, columns], self._reference.aux)

    def _labelled(self, coefficients: Floats, aux: Floats) -> pd.DataFrame:
        return self.design.table(coefficients, aux, self.design.problem.columns_of(self._terms))

    def _point_fit(self) -> PointFit:
        if self.design.groups:
            one, aux = self._projected[:1], self._projected.aux
            return PointFit.at(self.design, self._terms, one.values[0], aux, 0, one.effects[0])
        mean = self.weights @ self._projected.values
        return PointFit.at(self.design, self._terms, mean, self._projected.aux, len(mean))
