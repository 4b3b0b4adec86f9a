"""The result of `ri.select`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from refimpl.errors import AccuracyWarning, Hint, InputError
from refimpl.results.projection import Projection
from refimpl.results.saving import Saves
from refimpl.results.summary import Summarized, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ELPD_COLUMNS = ("elpd", "elpd_se", "diff", "diff_se")
_SHOWN = ("accuracy", "auc", "concordance", "rmse", "r2")


@dataclass(frozen=True, repr=False, eq=False)
class Path(Saves, Summarized):
    """The submodel of each size, and how well each predicts.

    Attributes
    ----------
    ranking : list of str
        The terms in the order in which they first enter. Forced terms are not ranked.
    subsets : list of tuple
        The terms of the submodel of each size, from 0.
    table : pandas.DataFrame
        By size: the `term` that enters; `elpd`, and its `diff` from the reference's; those of
        `rmse`, `r2`, `accuracy`, `auc` and `concordance` that suit the family, each with its
        `_diff`; the standard error of each; and `kl`, the projection loss on the training rows.
    reference : pandas.Series
        The reference's own scores on the same held-out rows.
    pointwise : pandas.DataFrame
        Each held-out row's log predictive density, by size and for the reference.
    proportions : pandas.DataFrame or None
        Sizes by terms: the share of folds in which the term entered at that size. None unless the
        search was repeated in folds.
    pareto_k : pandas.Series or None
        For leave-one-out, each row's Pareto k.
    refitted, unreliable : pandas.Index
        The rows whose k was too high: those for which the reference was refitted, and the others.
    """

    ranking: list[str]
    subsets: list[tuple[str, ...]]
    table: pd.DataFrame
    reference: pd.Series
    pointwise: pd.DataFrame
    proportions: pd.DataFrame | None
    pareto_k: pd.Series | None
    refitted: pd.Index
    unreliable: pd.Index
    _account: list[str]
    _candidates: int
    _project: Callable[..., Projection]

    def suggest_size(self, tolerance: float | None = None) -> int | None:
        """The smallest size whose elpd is within one standard error of the reference's.

        With a `tolerance`, a size also qualifies if it loses no more elpd than that. If none
        qualifies, this warns and returns None. The rules are those of Piironen et al. (2020) and
        McLatchie et al. (2025).
        """
        self._require_scores()
        if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
            raise InputError(
                f"tolerance={tolerance!r} must be the elpd that you can lose: 0 or more, such as 4."
            )
        size = self._smallest(tolerance or 0)
        if size is None:
            warnings.warn(AccuracyWarning(*self._no_size), stacklevel=2)
        return size

    def project(self, size: int | None = None, **options: Any) -> Projection:
        """Project onto the submodel of this size, or of the suggested one; see `ri.project`."""
        if size is None:
            self._require_scores()
            if (size := self._smallest(0)) is None:
                raise InputError(*self._no_size, " Or name a size.")
        if not isinstance(size, Integral) or not 0 <= size < len(self.subsets):
            raise InputError(
                f"size={size!r} is not on the path, which runs from 0 to {len(self.subsets) - 1}. "
                "For more, select again with a larger max_size."
            )
        return self._project(self.subsets[size], **options)

    def plot(self, ax: Axes | None = None, measure: str = "elpd") -> Axes:
        """Draw each size's `measure` against the reference's, and mark the suggested size."""
        from refimpl.plots import selection_path

        self._require_scores()
        return selection_path(self.table, self._smallest(0), ax, measure)

    def plot_stability(self, ax: Axes | None = None) -> Axes:
        """Draw how often each term entered at each size across the folds."""
        from refimpl.plots import ranking_stability

        if self.proportions is None:
            raise InputError("The search was not repeated in folds. Use cv and validate_search.")
        return ranking_stability(self.proportions, ax=ax)

    def summary(self) -> Summary:
        """How the search was run and validated, the suggested size, and the table."""
        if self.table["elpd"].isna().all():
            return Summary(self._account, {"Path": self.table[["term", "kl"]]})
        size = self._smallest(0)
        lines = [
            *self._account,
            f"Reference elpd {self.reference['elpd']:.2f} (se {self.reference['elpd_se']:.2f})",
            "".join(map(str, self._no_size))
            if size is None
            else f"Suggested size {size}: {', '.join(self.subsets[size]) or 'no term'}",
        ]
        shown = [name for name in _SHOWN if name in self.table][:2]
        table = self.table[["term", *ELPD_COLUMNS, *shown, "kl"]].round({"diff": 6, "diff_se": 6})
        return Summary(lines, {"Path": table.round({"kl": 12}).replace(-0.0, 0.0)})

    def _smallest(self, tolerance: float) -> int | None:
        near = self.table["diff"] + np.maximum(self.table["diff_se"], tolerance) >= 0
        # A submodel that loses nothing is the reference, whatever rounding or clusters make of it.
        return next(iter(np.flatnonzero(near | (self.table["kl"] < 1e-9)).tolist()), None)

    @property
    def _no_size(self) -> tuple[str | Hint, ...]:
        largest = len(self.subsets) - 1
        more = Hint("max_size", min(2 * largest + 1, self._candidates))
        loss = Hint("tolerance", text="tolerance in suggest_size")
        fix = ("Select with ", more) if largest < self._candidates else ("Offer more terms",)
        start = f"No size up to {largest} predicts as well as the reference. "
        return start, *fix, ", or give a larger ", loss, "."

    def _require_scores(self) -> None:
        if self.table["elpd"].isna().all():
            raise InputError(
                "Nothing was held out to judge by. Select with ", Hint("cv", "loo"), "."
            )
