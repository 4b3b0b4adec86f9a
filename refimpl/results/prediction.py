"""Predictions from weighted draws of coefficients, for a projection or a horseshoe."""

import numpy as np
import pandas as pd

from refimpl._backend import twin
from refimpl._checks import interval_levels
from refimpl._types import Backend, Floats
from refimpl.families import Family
from refimpl.inputs import Rows
from refimpl.selection.draws import Draws, chunks


def predict(
    rows: Rows, interval: float | None, family: Family, draws: Draws, mass: Floats, backend: Backend
) -> pd.DataFrame:
    """The mean, and an interval: for a new Gaussian response, or for another family's mean."""
    levels = interval_levels(interval)
    table = np.empty((len(rows.index), 1 + len(levels)))
    for part in chunks(len(table), len(draws)):
        mean = family.mean(draws.linear_eta(rows.X[part], rows.offset[part]))
        table[part, 0] = mean @ mass
        if levels and family.name == "gaussian":
            assert draws.dispersion is not None
            scale = draws.dispersion / np.sqrt(rows.weights[part, None])
            quantile, normal = (
                twin("quantiles", backend).mixture_quantile,
                np.full(len(mass), np.inf),
            )
            table[part, 1:].T[:] = [quantile(mean, scale, normal, mass, p) for p in levels]
        elif levels:
            table[part, 1:] = _quantiles(mean, mass, levels)
    return pd.DataFrame(table, rows.index, ["mean", "lower", "upper"][: table.shape[1]])


def _quantiles(values: Floats, mass: Floats, levels: list[float]) -> Floats:
    """For each row and level, the smallest value with at least that much mass at or below it."""
    order = np.argsort(values, axis=1)
    cumulative = np.cumsum(mass[order], axis=1)[:, :-1]
    below = np.column_stack([(cumulative < level).sum(axis=1) for level in levels])
    return np.take_along_axis(values, np.take_along_axis(order, below, axis=1), axis=1)
