"""What a result reports of its group terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from refimpl._kernels.quantiles_python import sample_quantiles
from refimpl._parallel import chunks
from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.inputs.groups import GroupCoding
from refimpl.results.summary import Summarized, Summary

_COLUMNS = ["mean", "sd", "lower", "upper"]
_LEVELS = np.array([0.05, 0.95])


@dataclass(frozen=True, repr=False, eq=False)
class GroupEffects(Summarized):
    """The posterior of the group terms: means, sds and central 90% intervals.

    Every table has the columns ``mean``, ``sd``, ``lower`` and ``upper``, and is in the units of
    the linear predictor and of the columns as they were given.

    Attributes
    ----------
    sds : pandas.DataFrame
        The standard deviation among groups, by ``group`` and ``term``.
    correlations : pandas.DataFrame
        By ``group`` and pair of terms.
    levels : pandas.DataFrame
        Each level's own effect, by ``group``, ``term`` and ``level``.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("incidents ~ year + (1 | type)", ri.datasets.load("ships"))
    >>> fit.group_effects.levels.loc["type"].loc["Intercept", "mean"].idxmax()
    'B'
    """

    sds: pd.DataFrame
    correlations: pd.DataFrame
    levels: pd.DataFrame

    @classmethod
    def of(
        cls,
        codings: Sequence[GroupCoding],
        effects: Floats,
        roots: Floats,
        weights: Floats,
    ) -> GroupEffects:
        """From weighted draws of the effects, and of a root of their covariance."""
        if not codings:
            raise no_groups()
        sds, correlations, levels, column, first = [], [], [], 0, 0
        for coding in codings:
            group, names = coding.spec.factor, coding.columns
            root = coding.to_raw @ roots[:, column : (column := column + len(names))]
            own = effects[:, first : (first := first + coding.size)]
            sd = np.hypot.reduce(np.abs(root), axis=2)
            (i, j), root = np.triu_indices(len(names), 1), root / sd[..., None]
            pairs = [f"{names[a]}, {names[b]}" for a, b in zip(i, j, strict=True)]
            own = own.reshape(len(effects), -1, len(names))[:, :-1]
            own = (coding.to_raw @ own.swapaxes(1, 2)).reshape(len(effects), -1)
            sds.append(_table(sd, weights, group=[group], term=names))
            products = np.sum(root[:, i] * root[:, j], axis=2)
            correlations.append(_table(products, weights, group=[group], terms=pairs))
            levels.append(_table(own, weights, group=[group], term=names, level=coding.levels))
        return cls(*map(pd.concat, (sds, correlations, levels)))

    def as_estimates(self) -> GroupEffects:
        """Under BIC or AIC, each model has an estimate of the covariance, and no posterior."""
        return GroupEffects(self.sds[["mean"]], self.correlations[["mean"]], self.levels)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The sds and correlations, as a summary shows them."""
        labels = [f"sd({term} | {group})" for group, term in self.sds.index]
        labels += [f"cor({terms} | {group})" for group, terms in self.correlations.index]
        values = np.vstack([self.sds, self.correlations])
        title = "Group terms" + ", with 90% intervals" * ("lower" in self.sds)
        return {title: pd.DataFrame(values, labels, self.sds.columns)}

    def labelled_levels(self) -> pd.DataFrame:
        """`levels` with one label for each row, such as "Intercept | school = 12"."""
        labels = [f"{term} | {group} = {level}" for group, term, level in self.levels.index]
        return self.levels.set_axis(labels)

    def summary(self) -> Summary:
        """The sds and correlations, and the first few levels."""
        shown = self.labelled_levels()[self.levels.groupby(level=[0, 1]).cumcount().to_numpy() < 5]
        return Summary([], self.tables() | {f"The first of {len(self.levels):,} effects": shown})


def no_groups() -> InputError:
    return InputError(
        "This model has no group term. Add one to the formula, as in 'y ~ x + (1 | g)'."
    )


def _table(draws: Floats, weights: Floats, **labels: Sequence[object]) -> pd.DataFrame:
    values = np.empty((draws.shape[1], len(_COLUMNS)))
    for part in chunks(len(values), len(draws)):
        mean = weights @ (own := draws[:, part])
        sd = np.sqrt(weights @ (own - mean) ** 2)
        values[part] = np.transpose([mean, sd, *sample_quantiles(own.T, weights, _LEVELS)])
    index = pd.MultiIndex.from_product(list(labels.values()), names=list(labels))
    return pd.DataFrame(values, index, _COLUMNS)
