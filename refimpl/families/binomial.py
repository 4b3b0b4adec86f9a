"""Successes in a number of trials."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from refimpl._backend import twin
from refimpl._checks import require_one_of
from refimpl._kernels.predictive_python import mean_probabilities
from refimpl._types import Backend, Bools, Floats
from refimpl.errors import AccuracyWarning
from refimpl.families.base import MeanFamily, whole
from refimpl.families.fit_checks import category_check, dispersion, overdispersion
from refimpl.reference.links import log_probabilities


@dataclass(frozen=True)
class Binomial(MeanFamily):
    """The response y is the proportion of successes, and its weight w is the number of trials.

    If y is yes or no, a weight may be any positive number, and makes its row count that many times.
    See McCullagh and Nelder (1989).

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}

    Examples
    --------
    >>> float(Binomial("probit").mean(0.0))
    0.5
    """

    link: str = "logit"
    grouped: bool = field(default=True, compare=False, repr=False)
    discrete = True
    name = "binomial"
    has_trials = takes_labels = True
    mean_range = (0.0, 1.0)
    measures = ("rmse", "accuracy", "auc")

    def __post_init__(self) -> None:
        require_one_of("link", self.link, ("logit", "probit", "cloglog"))

    @property
    def kernel(self) -> str:
        return self.link

    @property
    def canonical(self) -> bool:
        return self.link == "logit"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.link})"

    def log_probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        """The logs of the probabilities of success and of failure."""
        return log_probabilities(self.link, eta)

    def log_density(self, y: Any, eta: Any, weights: Any = 1.0) -> Floats:
        from scipy.special import gammaln

        wins, losses = weights * y, weights * (1 - y)
        success, failure = self.log_probabilities(eta)
        ways = gammaln(weights + 1) - gammaln(wins + 1) - gammaln(losses + 1)
        return ways + wins * success + losses * failure

    def cdf(self, y: Any, eta: Any, weights: Any) -> Floats:
        from scipy.special import betainc

        trials = self.resolution(weights)
        wins, failure = np.floor(y * trials + 1e-9), np.exp(self.log_probabilities(eta)[1])
        inside = betainc(np.maximum(trials - wins, 1), np.maximum(wins, 0) + 1, failure)
        return np.where(wins < 0, 0, np.where(wins >= trials, 1, inside))

    def resolution(self, weights: Any) -> Any:
        return np.where(self.grouped & whole(weights), np.maximum(weights, 1), 1)

    def learn(self, y: Floats, weights: Floats) -> "Binomial":
        return replace(self, grouped=not whole(y).all() or bool((weights == 1).all()))

    def check(self, y: Floats, eta: Floats, weights: Floats, aux: Any, parameters: float) -> str:
        if whole(y).all():
            return category_check(y, np.exp(self.log_probabilities(eta)[::-1]).T, weights)
        ratio = self._dispersion(y, eta, weights, parameters)[0]
        text = super().check(y, eta, weights, aux, parameters)
        return text if np.isnan(ratio) else f"{text}; the Pearson dispersion is {ratio:,.2f}"

    def averaged_mean(self, eta: Floats, aux: Any, shares: Floats, backend: Backend) -> Floats:
        if self.link == "cloglog" or type(self).mean is not Binomial.mean:
            return super().averaged_mean(eta, aux, shares, backend)
        return twin(mean_probabilities, backend)(self.link, eta, shares)

    def can_be_overdispersed(self, y: Floats) -> bool:
        return not whole(y).all()  # a yes or no cannot vary more than its mean allows

    def misfit(
        self, y: Floats, eta: Floats, weights: Floats, parameters: float
    ) -> AccuracyWarning | None:
        if not self.can_be_overdispersed(y):
            return None
        found = self._dispersion(y, eta, weights, parameters)
        return overdispersion(*found, "binomial", "beta-binomial")

    def _dispersion(
        self, y: Floats, eta: Floats, weights: Floats, parameters: float
    ) -> tuple[float, float]:
        trials = self.resolution(weights)
        return dispersion(trials * y, trials * self.mean(eta), trials, weights / trials, parameters)

    def frequencies(self, y: Floats, weights: Floats) -> Floats:
        return np.array([weights @ y, weights @ (1 - y)])

    def events(self, y: Floats) -> list[Bools]:
        return [y > 0, y < 1]

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        rate = (weights @ y + 0.5) / (weights.sum() + 1)
        return self.linear_predictor(rate) - weights @ offset / weights.sum(), np.empty(0)

    def saturated(self, mean: Floats) -> Floats:
        return mean * np.log(mean + 1e-300) + (1 - mean) * np.log(1 - mean + 1e-300)
