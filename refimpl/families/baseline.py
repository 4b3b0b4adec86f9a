"""A baseline hazard that is constant on intervals of time. Each stratum has its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.families.risk_sets import cumulate, starts_of

_LEAST_EVENTS = 4
_MOST_INTERVALS = 40


@dataclass(frozen=True, eq=False)
class Intervals:
    """In order of stratum and then of time. A stratum's last hazard goes on past its end."""

    stratum: Ints
    start: Floats
    end: Floats

    @classmethod
    def of(cls, y: Floats) -> Intervals:
        """They end at event times, and are shorter in the tails, where few events change much."""
        order = np.lexsort((y[:, 0], y[:, 2]))
        strata, ends = [], []
        for rows in np.split(y[order], starts_of(y[order, 2])[1:-1]):
            times = rows[(rows[:, 1] > 0) & (rows[:, 0] > 0), 0]
            count = min(int(1.5 * np.sqrt(len(times))), _MOST_INTERVALS)
            shares = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
            ranks = (shares * len(times) // _LEAST_EVENTS).astype(np.intp) * _LEAST_EVENTS
            ranks = ranks[(ranks > 0) & (ranks <= len(times) - _LEAST_EVENTS)]
            ends.append(np.unique([*times[ranks - 1], *times[-1:], rows[-1, 0] or y[:, 0].max()]))
            strata.append(np.full(len(ends[-1]), int(rows[0, 2])))
        starts = [np.r_[0, own[:-1]] for own in ends]
        return cls(np.concatenate(strata), np.concatenate(starts), np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.end)

    @cached_property
    def firsts(self) -> Ints:
        """Each stratum's first interval, and then the number of intervals."""
        return starts_of(self.stratum)

    def find(self, time: Any, stratum: Any) -> Ints:
        """The interval that holds each time. Complex numbers sort by their real parts first."""
        found = np.searchsorted(self.stratum + 1j * self.end, stratum + 1j * np.asarray(time))
        return np.minimum(found, self.firsts[np.asarray(stratum, dtype=np.intp) + 1] - 1)

    def only(self, stratum: int) -> tuple[Intervals, slice]:
        """One stratum's intervals, as stratum 0, and their places among all."""
        own = slice(*self.firsts[stratum : stratum + 2])
        return Intervals(0 * self.stratum[own], self.start[own], self.end[own]), own

    def cumulative(self, time: Any, stratum: Any, eta: Any, log_hazards: Any) -> Floats:
        """The hazard's integral up to each time: minus the log of the chance of surviving it."""
        return -self.log_density(time, 0, stratum, eta, log_hazards)

    def log_density(
        self, time: Any, event: Any, stratum: Any, eta: Any, log_hazards: Any
    ) -> Floats:
        """Of an event at the time, or else of surviving past it."""
        index, (logs, level) = self.find(time, stratum), relative_hazards(log_hazards)
        eta = eta + level
        expected = self.integral(time, index, np.exp(logs)) * np.exp(np.minimum(eta, 600))
        return event * (pick(logs, index) + eta) - expected if np.any(event) else -expected

    def integral(self, time: Any, index: Ints, hazards: Floats) -> Floats:
        """Of the baseline `hazards`, up to times that lie in the intervals `index`."""
        areas = hazards * (self.end - self.start)
        before = cumulate(areas, self.firsts) - areas
        return pick(before, index) + pick(hazards, index) * (time - self.start[index])


class Exposures:
    """`AtRisk` for each row's weighted time at risk in each interval."""

    def __init__(self, intervals: Intervals, y: Floats, weights: Floats) -> None:
        self.intervals, self.time, self.weights = intervals, y[:, 0], weights
        self.last = intervals.find(self.time, y[:, 2])
        self.spent = self.time - intervals.start[self.last]
        """Each row's time in its last interval."""

    def sums(self, values: Floats) -> Floats:
        intervals, values = self.intervals, values * self.weights
        leaving = totals_by(self.last, len(intervals), values)
        ends = len(intervals) - intervals.firsts[::-1]
        passing = np.zeros(leaving.shape)
        passing[..., :-1] = cumulate(leaving[..., ::-1], ends)[..., -2::-1]
        passing[..., intervals.firsts[1:] - 1] = 0
        whole = passing * (intervals.end - intervals.start)
        return whole + totals_by(self.last, len(intervals), values * self.spent)

    def spread(self, values: Floats) -> Floats:
        return self.weights * self.intervals.integral(self.time, self.last, values[..., None, :])


def totals_by(index: Ints, count: int, values: Floats) -> Floats:
    """Along the last axis, the sum of the values that have each index below `count`."""
    rows = prod(values.shape[:-1])
    places = index + count * np.arange(rows)[:, None]
    totals = np.bincount(places.ravel(), values.ravel(), rows * count)
    return totals.reshape(*values.shape[:-1], count).astype(float, copy=False)


def relative_hazards(log_hazards: Any) -> tuple[Floats, Floats]:
    """The log hazards along a last axis, less their mean, which may be far from zero; and that."""
    logs = np.moveaxis(np.array(np.broadcast_arrays(*log_hazards)), 0, -1)
    level = logs.mean(axis=-1)
    return logs - level[..., None], level


def pick(table: Floats, index: Ints) -> Floats:
    """Entries along the last axis of the table, whose other axes broadcast with the index."""
    origins = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    return table.reshape(-1)[origins + index]
