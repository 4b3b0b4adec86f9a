"""Ordered categories."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from refimpl._checks import require_one_of
from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.families.base import information_at_zero
from refimpl.families.categorical import CategoryFamily
from refimpl.families.likelihood import Derivatives
from refimpl.reference import links


@dataclass(frozen=True)
class Ordinal(CategoryFamily):
    """The cumulative model of McCullagh (1980): P(y ≤ k) = F(threshold_k − x'β).

    Results show the thresholds and no intercept, as ``MASS::polr`` does. The engines see an
    intercept, which is minus the first threshold, and cutpoints measured from that threshold.

    Parameters
    ----------
    link : {"logit", "probit"}
    categories : sequence, optional
        The labels from lowest to highest. Numbers and ordered pandas categoricals need none.

    Examples
    --------
    >>> Ordinal(categories=["low", "mid", "high"]).mean(0.0, np.log(3)).round(2).tolist()
    [0.5, 0.25, 0.25]
    """

    link: str = "logit"
    categories: tuple[Any, ...] = ()
    name = "ordinal"
    ordered = True
    reports_intercept = False

    def __post_init__(self) -> None:
        require_one_of("link", self.link, ("logit", "probit"))
        object.__setattr__(self, "categories", tuple(self.categories))

    @property
    def label(self) -> str:
        return f"{self.name} ({self.link})"

    @property
    def kernel(self) -> str:
        return f"{self.name}-{self.link}"

    @property
    def auxiliary(self) -> tuple[str, ...]:
        return tuple(f"cutpoint[{a}|{b}]" for a, b in pairwise(self.categories[1:]))

    @property
    def reported(self) -> tuple[str, ...]:
        return tuple(f"threshold[{a}|{b}]" for a, b in pairwise(self.categories))

    @property
    def unit_information(self) -> float:
        """That of a yes/no response, so that two categories give the binomial family's answer."""
        return information_at_zero(self.link)

    def linear_predictor(self, mean: Floats) -> Floats:
        """From the probabilities of the categories, of which the first is F(−η)."""
        return -links.apply_link(self.link, mean[..., 0].clip(1e-300, 1 - 1e-16))

    def report(self, intercept: Floats, aux: Floats) -> Floats:
        return np.column_stack([np.zeros(len(aux)), aux]) - intercept[:, None]

    def from_report(self, values: Floats) -> tuple[Floats, Floats]:
        if (np.diff(values) <= 0).any():
            raise InputError("The thresholds must increase in every draw. Check their order.")
        return -values[:, 0], values[:, 1:] - values[:, :1]

    def constrain(self, free: Floats) -> Floats:
        return np.cumsum(np.exp(np.clip(free, -25, 25)), axis=-1)

    def unconstrain(self, aux: Floats) -> Floats:
        return np.log(np.diff(aux, prepend=0))

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        thresholds = links.apply_link(self.link, np.cumsum(self.shares(y, weights))[:-1])
        return -thresholds[0] - np.average(offset, weights=weights), np.log(np.diff(thresholds))

    def auxiliary_prior(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        free = self.start(y, weights, offset)[1]
        return free, np.full(len(free), 2.0)

    def log_probabilities(self, eta: Floats, *cuts: Any) -> list[Floats]:
        return _between([links.log_probabilities(self.link, cut - eta) for cut in (0, *cuts)])

    def expected_rows(self, masses: list[Floats], eta: Floats, *cuts: Any) -> Derivatives:
        """Differentiate in each u_k = cutpoint_k − η, where the Hessian is tridiagonal; then sum.

        η lowers every u_k, and the j-th gap between cutpoints raises those from the j-th on.
        """
        ends = [cut - eta for cut in (0, *cuts)]
        tails = [links.log_probabilities(self.link, u) for u in ends]
        logs = _between(tails)
        slopes: list[Floats] = []  # the gradient in u
        totals: list[Floats] = []  # the sums of the Hessian's rows
        coupling: list[Any] = [0.0]  # its entries between each u and the one before
        down: Any = 0.0
        for k, (u, tail) in enumerate(zip(ends, tails, strict=True)):
            log_slope, bend = links.link_slope(self.link, u, *tail)
            up = np.exp(log_slope - logs[k])  # the density at u_k over the category below it
            if k:
                coupling.append(masses[k] * up * down)
                totals[-1] += coupling[k]
            down = np.exp(log_slope - logs[k + 1])
            raised, lowered = masses[k] * up, masses[k + 1] * down
            slopes.append(raised - lowered)
            totals.append(bend * slopes[k] - raised * up - lowered * down + coupling[k])
        gaps = [-1.0, *(b - a for a, b in pairwise((0, *cuts)))]
        first = [gap * total for gap, total in zip(gaps, _from_each_on(slopes), strict=True)]
        second: list[list[Any]] = [[None] * len(gaps) for _ in gaps]
        for j, total in enumerate(_from_each_on(totals)):
            second[j][j] = gaps[j] ** 2 * (total - coupling[j]) + (first[j] if j else 0)
            for i in range(j):
                second[i][j] = second[j][i] = gaps[i] * gaps[j] * total
        value: Any = sum(mass * log for mass, log in zip(masses, logs, strict=True))
        return Derivatives(value, first, second)


def _between(tails: list[tuple[Floats, Floats]]) -> list[Floats]:
    """The categories' log probabilities, from those of being below and above each cutpoint."""
    logs = [tails[0][0]]
    for (below, above), (below_next, above_next) in pairwise(tails):
        # F(b) − F(a) = F(b) (1 − F(a)) × (1 − the ratio of their odds), which never cancels.
        log_ratio = np.minimum(below - above - below_next + above_next, -1e-300)
        logs.append(below_next + above + np.log(-np.expm1(log_ratio)))
    return [*logs, tails[-1][1]]


def _from_each_on(parts: list[Floats]) -> list[Floats]:
    return list(accumulate(parts[::-1]))[::-1]
