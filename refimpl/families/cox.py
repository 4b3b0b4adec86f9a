"""Times to an event, some of them censored."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from refimpl._types import Bools, Floats
from refimpl.errors import AccuracyWarning
from refimpl.families.base import Family
from refimpl.families.baseline import Exposures, Intervals, relative_hazards, totals_by
from refimpl.families.fit_checks import p_value
from refimpl.families.risk_sets import EfronSets, RiskExpansion, risks
from refimpl.families.survival_time import SurvivalTime


@dataclass(frozen=True)
class Cox(Family):
    """Proportional hazards (Cox 1972), with Efron's (1977) rule for tied times.

    The response is written ``Surv(time, event)``, and a term ``strata(g)`` gives each level of g
    its own baseline hazard. Models are fitted and compared by the partial likelihood. Survival
    curves and held-out scores need the baseline too. Its logs on intervals of time are the
    auxiliary parameters, and a row of y holds the time, the event and the stratum.

    Examples
    --------
    >>> y = np.array([[1.0, 1, 0], [2, 1, 0], [3, 0, 0]])
    >>> float(np.exp(-Cox().likelihood(y, np.ones(3)).value(np.zeros(3), np.empty(0))).round())
    6.0
    """

    intervals: Any = field(default=None, compare=False, repr=False)
    name = kernel = "cox"
    link = "log"
    ratio = "hazard_ratio"
    censored = True
    has_intercept = reports_intercept = independent_rows = False
    profiled = True
    reported = ()
    unit_information = 1.0
    mean_range = (0.0, np.inf)
    measures = ("concordance",)

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return tuple(f"log_hazard[{j}]" for j in range(len(self.intervals or ())))

    def learn(self, y: Floats, weights: Floats) -> Cox:
        return replace(self, intervals=Intervals.of(y))

    def log_density(self, y: Any, eta: Any, weights: Any, *aux: Any) -> Floats:
        """Of an event at the time, or of surviving past it: a proper score for censored rows."""
        return weights * self.intervals.log_density(y[..., 0], y[..., 1], y[..., 2], eta, aux)

    def cdf_range(self, y: Any, eta: Any, weights: Any, *aux: Any) -> tuple[Floats, Floats]:
        reached = -np.expm1(-self.intervals.cumulative(y[..., 0], y[..., 2], eta, aux))
        return reached, np.where(y[..., 1] > 0, reached, 1.0)

    def mean(self, eta: Floats, *aux: Any) -> Floats:
        """A typical hazard, which ranks the rows of a stratum by their risk."""
        return np.exp(np.minimum(eta + relative_hazards(aux)[1], 600))

    def forecasts(self, y: Any, times: tuple[float, ...] | None) -> list[tuple[Any, Family]]:
        strata = np.unique(y[:, 2]).astype(int)
        parts = map(self.intervals.only, strata)
        laws = [SurvivalTime(intervals, own, times) for intervals, own in parts]
        if times and laws and max(times) > (horizon := min(law.horizon for law in laws)):
            message = (
                f"Follow-up ends at time {horizon:g}, so survival to {max(times):g} is "
                "extrapolated with the last hazard."
            )
            warnings.warn(AccuracyWarning(message), stacklevel=6)
        return [(y[:, 2] == stratum, law) for stratum, law in zip(strata, laws, strict=True)]

    def check(self, y: Floats, eta: Floats, weights: Floats, aux: Any, parameters: float) -> str:
        """Concordance, and the score test that the effect of η drifts with the rank of time."""
        from scipy.special import chdtrc

        likelihood, x = self.likelihood(y, weights), eta - eta.mean()
        text = f"{y[:, 1].sum():,.0f} events; the concordance is {concordance(y, eta, weights):.2f}"
        fit, rows = likelihood.expand(eta, np.empty(0)), likelihood.sets.rows
        mean, square = fit.means(np.column_stack([x, x * x]))
        information = fit.counts * (square - mean**2)
        if information.sum() < 1e-8:
            return text
        rank = np.searchsorted(np.sort(y[rows, 0]), y[rows, 0])
        rank = rank - np.average(rank, weights=information)
        score, variance = fit.counts * rank @ (x[rows] - mean), information @ rank**2
        p = chdtrc(1, score**2 / max(variance, 1e-12))
        return f"{text}; test of proportional hazards {p_value(p)}"

    def events(self, y: Floats) -> list[Bools]:
        return [y[:, 1] > 0]

    def sample_size(self, y: Floats, weights: Floats) -> int:
        """The number of events, as Volinsky and Raftery (2000) advise."""
        return max(1, round(y[:, 1].sum()), round(float(weights @ y[:, 1])))

    def constrain(self, free: Floats) -> Floats:
        return free

    def unconstrain(self, aux: Floats) -> Floats:
        return aux[..., :0]

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Any, Floats]:
        return np.float64(0), np.empty(0)

    def likelihood(self, y: Floats, weights: Floats) -> Any:
        return PartialLikelihood(y, weights, self.intervals)

    def target(self, y: Floats, weights: Floats, eta: Floats, *aux: Any) -> Floats:
        """The expected events of each row, and of each interval, during the times at risk."""
        logs, level = relative_hazards(aux)
        hazards, risk = np.exp(logs).reshape(*eta.shape[:-1], -1), np.exp(eta + level)
        sets = Exposures(self.intervals, y, weights)
        return np.concatenate([risk * sets.spread(hazards), hazards * sets.sums(risk)], axis=-1)

    def cross_entropy(self, y: Floats, weights: Floats, target: Floats) -> Any:
        sets = Exposures(self.intervals, y, weights)
        return ExpectedEvents(sets, *np.split(target, [len(y)], axis=-1))


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Cox's partial likelihood, with the methods of `Likelihood`."""

    y: Floats
    weights: Floats
    intervals: Intervals
    eta_shape = ()

    @cached_property
    def sets(self) -> EfronSets:
        return EfronSets(self.y, self.weights)

    @cached_property
    def exposures(self) -> Exposures:
        return Exposures(self.intervals, self.y, self.weights)

    def expand(self, eta: Floats, free: Floats) -> RiskExpansion:
        return RiskExpansion(self.sets, self.weights * self.y[:, 1], self.sets.counts, eta)

    def value(self, eta: Floats, free: Floats) -> Floats:
        return self.expand(eta, free).value

    def auxiliary(
        self, eta: Floats, free: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """The Breslow estimate, with Efron's risk sets, spread evenly over each interval.

        Given η, the hazard of an interval with d events has a gamma posterior of shape d. An
        interval with none gets half an event at the overall rate as its prior.
        """
        (level, _, risk, totals), intervals = risks(self.sets, eta), self.intervals
        where = self.exposures.last[self.sets.rows]
        counts = totals_by(where, len(intervals), self.sets.counts)
        hazards = totals_by(where, len(intervals), self.sets.counts / totals)
        hazards /= intervals.end - intervals.start
        if not counts.all():
            exposure = self.exposures.sums(risk)
            per_event = exposure.sum(axis=-1, keepdims=True) / max(counts.sum(), 0.5)
            hazards = np.where(counts > 0, hazards, 1 / (2 * exposure + per_event))
        if rng is not None:
            shape = np.maximum(counts, 0.5)
            hazards *= rng.gamma(shape, 1 / shape, hazards.shape)
        return np.log(hazards) - level


@dataclass(frozen=True, eq=False)
class ExpectedEvents:
    """The expected log-likelihood under a reference, at the baseline that is best for η."""

    sets: Exposures
    by_row: Floats
    by_interval: Floats
    eta_shape = ()

    def expand(self, eta: Floats, free: Floats) -> RiskExpansion:
        return RiskExpansion(self.sets, self.by_row, self.by_interval, eta)

    def value(self, eta: Floats, free: Floats) -> Floats:
        return self.expand(eta, free).value

    def auxiliary(
        self, eta: Floats, free: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        """Expected events over exposure; the overall rate where no row is at risk."""
        (level, _, _, totals), counts = risks(self.sets, eta), self.by_interval
        overall = counts.sum(axis=-1, keepdims=True) / totals.sum(axis=-1, keepdims=True)
        return np.log(np.where(counts > 0, counts / totals, overall)) - level


def concordance(y: Floats, risk: Floats, weights: Floats | None = None) -> float:
    """Harrell's C: of the pairs in a stratum whose order is known, the share `risk` gets right.

    A tie in risk counts a half. Pairs are counted a binary digit of the risk's rank at a time.

    Examples
    --------
    >>> concordance(np.array([[1.0, 1, 0], [2, 1, 0], [3, 0, 0]]), np.array([3.0, 1, 2]))
    0.6666666666666666
    """
    order = np.lexsort((-y[:, 1], y[:, 0]))
    w = np.ones(len(y)) if weights is None else weights[order]
    time, event, stratum = y[order].T
    moment = np.cumsum(np.r_[0, (np.diff(time) != 0) | (np.diff(event) != 0)])
    rank = np.unique(risk[order], return_inverse=True)[1]

    def pairs(group: Any, first: Any, second: Any) -> float:
        """The weight of the pairs within a group of an event in `first` and a later `second`."""
        keys = (stratum.astype(np.int64) * len(y) + group) * len(y)
        by_key = np.argsort(keys, kind="stable")
        totals, known = np.r_[0, np.cumsum((w * second)[by_key])], (keys + moment)[by_key]
        now, end = (np.searchsorted(known, k, "right") for k in (known, keys[by_key] + len(y) - 1))
        return float((w * event * first)[by_key] @ (totals[end] - totals[now]))

    right = pairs(rank, 1, 1) / 2
    for digit in range(int(rank.max()).bit_length()):
        higher = rank >> digit & 1
        right += pairs(rank >> (digit + 1), higher, 1 - higher)
    return right / (pairs(0, 1, 1) or np.nan)
