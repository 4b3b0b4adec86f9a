"""Tabulate a prior once for each fit, so that a new prior needs no new kernel."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from refimpl._types import Backend, Floats
from refimpl.errors import AccuracyWarning
from refimpl.priors.base import ResidualPrior, Setting
from refimpl.reference.table import DEGREE, Table
from refimpl.reference.tolerance import RANK_TOLERANCE

_PLACES = (chebpts1(DEGREE + 1) + 1) / 2
_TO_POWERS = np.linalg.inv(np.vander(_PLACES, increasing=True))
_RELATIVE = 2e-9  # error allowed in the three moments; the log marginal likelihood gets 1e-10


def tabulate(
    prior: ResidualPrior,
    setting: Setting,
    max_rank: int,
    least: float = 0.0,
    backend: Backend = "cython",
) -> Table:
    """Cover ranks up to `max_rank`, and residual shares down to the full model's or to `least`.

    The prior is called at a few Chebyshev points in each octave. The many small cells, which
    keep the kernel's polynomials short, are then filled from that interpolant.
    """
    freedom, pole, full = setting.n - setting.forced, prior.pole(setting), setting.full_residual
    least = least if max_rank else 1.0
    floor = min(max(max(full, least) - pole, 1e-15 * full, RANK_TOLERANCE**2), 1 - pole)
    ranks = np.arange(1, max_rank + 1)
    # Near saturation, F below 1 spans a wide range of u, and needs octaves of its own.
    multiple = 2 ** (max_rank // (freedom - max_rank + 1) + 1).bit_length() - 1
    odds = ranks / (freedom - ranks) / multiple
    ends = 1 + np.maximum((1 - pole - floor) / floor / odds, 1e-9)
    counts = np.ceil(np.log2(ends)).astype(int)
    rank_of = np.repeat(ranks, counts)
    octave = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    stretch = np.clip(ends[rank_of - 1] / 2.0**octave, 1 + 1e-12, 2)  # the last octave is partial

    def sample(points: int) -> Floats:
        v = 2.0 ** octave[:, None] * stretch[:, None] ** ((chebpts1(points) + 1) / 2)
        k = (v - 1) * odds[rank_of - 1, None]
        u = ((1 + k * pole) / (1 + k)).ravel()
        values = prior.summarise(setting, rank_of.repeat(points), u, backend)
        return values.reshape(len(octave), points, 4)

    for points in (10 if setting.n < 500 else 12, 20, 40, 80, 160):
        values = sample(points)
        series = _to_chebyshev(points) @ (values - values[:, :1])
        series[:, 0] += values[:, 0]
        allowed = _RELATIVE * np.abs(series[:, 0]) + 1e-300
        allowed[:, 0] = 1e-10 + 2e-15 * (setting.n + np.abs(series[:, 0, 0]))
        if (roughness := (np.abs(series[:, -1]) / allowed).max(initial=0)) <= 5:
            break

    # The error at a cell's edge is the largest, and halving the cells divides it by 64.
    edges = _evaluate(series, stretch, np.zeros((len(octave), 1)))
    excess = np.abs(_cells(series, stretch, 2, first=True)[:, 0, 0] - edges[:, 0]) / allowed
    bits = min(7, 2 + int(np.ceil(np.log2(excess.max(initial=1.0)) / (DEGREE + 0.5))))
    if (error := 1e-10 * max(roughness, excess.max(initial=0) / 64 ** (bits - 2))) > 1e-6:
        message = f"{prior} changes too abruptly to tabulate: errors may reach {error:.0e}."
        warnings.warn(message, AccuracyWarning, stacklevel=2)

    # One octave more than is needed catches a residual that rounding takes past the end.
    cells = _cells(series, stretch, bits)
    table = _aligned_zeros((max_rank + 1, counts.max(initial=1) + 1, 2**bits, DEGREE + 1, 4))
    table[rank_of, octave] = cells
    last = np.cumsum(counts) - 1
    table[ranks, counts, 0, 0] = series[last].sum(axis=1)
    table[0, :, :, 0] = prior.summarise(setting, np.zeros(1, np.intp), np.ones(1), backend)[0]
    table = table.reshape(max_rank + 1, -1, DEGREE + 1, 4)
    return Table(table, bits, multiple, freedom, pole, floor)


def _aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """On a cache line, so that no vector straddles two."""
    memory = np.zeros(np.prod(shape) + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: np.prod(shape)].reshape(shape)


@cache
def _to_chebyshev(points: int) -> Floats:
    return np.linalg.inv(chebvander(chebpts1(points), points - 1)).astype(float)


def _evaluate(series: Floats, stretch: Floats, offsets: Floats) -> Floats:
    """Each octave's interpolant at 1 + offsets times the octave's start."""
    x = np.minimum(2 * np.log1p(offsets) / np.log(stretch)[:, None] - 1, 1)
    return chebvander(x, series.shape[1] - 1) @ series


def _cells(series: Floats, stretch: Floats, bits: int, first: bool = False) -> Floats:
    """Polynomials for the cells of each octave, or only for its first, where they are worst."""
    starts = np.arange(1 if first else 2**bits)
    reach = np.clip((stretch[:, None] - 1) * 2**bits - starts, 1e-9, 1)[..., None]
    offsets = (starts[:, None] + reach * _PLACES) / 2**bits
    shape = (len(series), len(starts), DEGREE + 1, 4)
    values = _evaluate(series, stretch, offsets.reshape(shape[0], shape[1] * shape[2]))
    values = values.reshape(shape)
    powers = _TO_POWERS @ (values - values[:, :, :1])
    powers /= (reach ** np.arange(DEGREE + 1))[..., None]
    powers[:, :, 0] += values[:, :, 0]
    return powers
