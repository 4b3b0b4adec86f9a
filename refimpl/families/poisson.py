"""Counts whose variance equals their mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from refimpl._types import Bools, Floats
from refimpl.errors import AccuracyWarning
from refimpl.families.base import MeanFamily, whole
from refimpl.families.fit_checks import dispersion, overdispersion


@dataclass(frozen=True)
class Poisson(MeanFamily):
    """A count with mean exp(η). A weight w makes a row count w times.

    See McCullagh and Nelder (1989).
    """

    name = kernel = "poisson"
    link = "log"
    discrete = canonical = True
    mean_range = (0.0, np.inf)

    def log_density(self, y: Any, eta: Any, weights: Any = 1.0) -> Floats:
        from scipy.special import gammaln

        return weights * (y * eta - np.exp(eta) - gammaln(y + 1))

    def cdf(self, y: Any, eta: Any, weights: Any) -> Floats:
        from scipy.special import pdtr

        return (y >= 0) * pdtr(np.maximum(y, 0), np.exp(eta))

    def check(self, y: Floats, eta: Floats, weights: Floats, aux: Any, parameters: float) -> str:
        ratio = dispersion(y, self.mean(eta), np.inf, weights, parameters)[0]
        text = super().check(y, eta, weights, aux, parameters)
        return text if np.isnan(ratio) else f"{text}; the Pearson dispersion is {ratio:,.2f}"

    def misfit(
        self, y: Floats, eta: Floats, weights: Floats, parameters: float
    ) -> AccuracyWarning | None:
        found = dispersion(y, self.mean(eta), np.inf, weights, parameters)
        return overdispersion(*found, "Poisson", "negative-binomial")

    def rules(self, y: Floats) -> Iterator[tuple[Bools, str]]:
        yield (y >= 0) & whole(y), "a Poisson response is a count: 0, 1, 2, ..."

    def events(self, y: Floats) -> list[Bools]:
        return [y > 0]

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        exposure = np.average(np.exp(offset - offset.max()), weights=weights)
        rate = (weights @ y + 0.5) / (weights.sum() + 1)
        return np.log(rate / exposure) - offset.max(), np.empty(0)

    def saturated(self, mean: Floats) -> Floats:
        return mean * np.log(mean + 1e-300) - mean
