"""The data in the units of the prior, and the groups of columns that the sampler moves together."""

from __future__ import annotations

import numpy as np

from refimpl._parallel import chunks
from refimpl._types import Backend, Floats, Ints
from refimpl.core.problem import Problem
from refimpl.core.standard import Factored, standardize
from refimpl.shrinkage.sampling.jumps import find_joint_sets

_PARTNERS, _ALIKE = 12, 0.9
"""The most partners that a column has, and their least correlation with it."""


class PriorUnits:
    """Standardized columns, forced ones first, and a standardized response if it is Gaussian."""

    def __init__(self, problem: Problem, gaussian: bool, backend: Backend) -> None:
        forced = problem.columns_of(problem.forced)
        self.order = np.r_[0, 1 + forced, 1 + problem.columns_of(problem.candidates)]
        self.fixed, self.gaussian, self.weight = 1 + len(forced), gaussian, problem.weights.mean()
        self.scaling = problem.factored.scaling
        response = standardize((gaussian * problem.y - problem.offset)[:, None], problem.weights)[1]
        self.y_centre, self.y_scale = response.centre[1], response.scale[1] if gaussian else 1.0
        self.partners = find_partners(problem.factored.columns[self.order[1:] - 1], self.fixed)
        self.modes = find_joint_sets(problem, self.order[1:] - 1, self.fixed, gaussian, backend)

    def compress(self, data: Factored) -> tuple[Floats, Floats]:
        """Standardized columns and response, with the inner products of the rows behind `data`."""
        centres, scales = self.scaling.centre[1:], np.r_[self.scaling.scale[1:], self.y_scale]
        means = (data.means - np.r_[centres, self.y_centre]) / scales
        table = np.pad(data.columns * (data.lengths / scales)[:, None], ((1, 0), (1, 0)))
        table[:, 0] = np.r_[1, means] * np.sqrt(data.total_weight)
        return table[self.order] / np.sqrt(self.weight), table[-1] / np.sqrt(self.weight)

    def raw(self, draws: Floats) -> Floats:
        """From the sampler's coefficients, τ, c and σ to the columns of `HorseshoeDraws`."""
        beta = self.scaling.undo(draws[..., np.argsort(self.order)] * self.y_scale)
        beta[..., 0] += self.y_centre
        tau, slab, sigma = np.moveaxis(draws[..., -3:], -1, 0)
        noise = [sigma * self.y_scale * np.sqrt(self.weight)] if self.gaussian else []
        return np.dstack([beta, tau / sigma, slab, *noise])

    def likely_slowest(self, raw: Floats) -> Ints:
        """The parameters to diagnose first: if they fail, thousands of others need no diagnosis."""
        width = len(self.order)
        sizes = np.abs(raw[:, ::5, 1:width]).mean(axis=(0, 1)) * self.scaling.scale[1:]
        return np.r_[0, 1 + np.argsort(-sizes)[: width // 50], width : raw.shape[-1]]


def find_partners(columns: Floats, fixed: int) -> Ints:
    """`HorseshoeModel.partners`, from centred columns of unit length in the model's order."""
    columns, width = columns.astype(np.float32), 1 + len(columns)
    columns[: fixed - 1] = 0
    own = np.arange(width)[:, None]
    partners = own.repeat(count := min(_PARTNERS, width - 1), axis=1)
    for part in chunks(len(columns), len(columns), 1 << 22):
        likeness = np.abs(columns[part] @ columns.T)
        np.fill_diagonal(likeness[:, part], 0)
        rows = np.flatnonzero(likeness.max(axis=1) > _ALIKE)
        best = np.argpartition(likeness[rows], -count, axis=1)[:, -count:]
        at = 1 + part.start + rows
        partners[at] = np.where(likeness[rows[:, None], best] > _ALIKE, 1 + best, own[at])
    mutual = (partners[partners] == own[..., None]).any(axis=2) & (partners != own)
    first = np.argsort(~mutual, axis=1, kind="stable")[:, : mutual.sum(axis=1).max()]
    return np.take_along_axis(np.where(mutual, partners, own), first, axis=1)
