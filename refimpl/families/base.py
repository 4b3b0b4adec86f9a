"""What every family provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np

from refimpl._types import Backend, Bools, Floats
from refimpl.errors import AccuracyWarning, Hint, InputError
from refimpl.families.fit_checks import r_squared
from refimpl.families.inversion import invert
from refimpl.families.likelihood import Derivatives, Likelihood, central_differences
from refimpl.reference import links


def normal_rule(count: int, reach: float) -> tuple[Floats, Floats]:
    """The nodes and masses of a trapezoid rule for an expectation over a normal score."""
    scores = np.linspace(-reach, reach, count)
    return scores, np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()


_SCORES, _MASSES = normal_rule(25, 4.8)


class Family(ABC):
    """The law of a response, given a linear predictor η and some auxiliary parameters.

    To make your own, subclass this: set `name`, `link` and `auxiliary`, and write `log_density`
    and `cdf`. Everything else has a default, and derivatives are taken numerically. Methods
    broadcast. They take the auxiliary parameters last, one argument for each.

    Attributes
    ----------
    name : str
    link : {"identity", "log", "logit", "probit", "cloglog"}
        For another link, write `mean` and `linear_predictor` too.
    auxiliary : tuple of str
        The names of the parameters that are not coefficients, such as a shape. They are positive,
        unless `constrain` and `unconstrain` say otherwise.
    discrete : bool
        Whether the response is a whole number.
    """

    name: ClassVar[str] = "custom"
    link: str = "identity"
    auxiliary: tuple[str, ...] = ()
    discrete: ClassVar[bool] = False

    # What the engines may ask. They never ask for a family's name.
    has_trials: ClassVar[bool] = False
    """Whether y is a proportion of successes, and its weight is the number of trials."""
    takes_labels: ClassVar[bool] = False
    """Whether the response may be given as labels."""
    censored: ClassVar[bool] = False
    """Whether a row of y is a time, an event and a stratum."""
    eta_shape: tuple[int, ...] = ()
    """The trailing axis of η: (K,) if a row has K linear predictors."""
    has_intercept: ClassVar[bool] = True
    """False if adding a constant to η leaves the likelihood as it is."""
    reports_intercept: ClassVar[bool] = True
    """False if results show no intercept, or thresholds in its place."""
    categories: tuple[Any, ...] = ()
    """If there are any, y is a position among them, and `mean` gives their probabilities."""
    ordered: ClassVar[bool] = False
    """Whether the categories have an order."""
    robust: ClassVar[bool] = False
    """Whether its `row_weights` differ between rows."""
    horizon: float = np.inf
    """The data say nothing of the law of a response beyond this."""
    independent_rows: ClassVar[bool] = True
    """False if the likelihood that is fitted is not a sum over the rows."""
    unimodal: ClassVar[bool] = True
    """False if the likelihood can have several maxima, so that a fit depends on its start."""
    profiled: ClassVar[bool] = False
    """Whether the likelihood profiles the auxiliary parameters out, so that they depend on η."""
    can_average: ClassVar[bool] = True
    """False if it serves only for projection."""
    conjugate: ClassVar[bool] = False
    """Whether the closed forms of the normal linear model hold."""
    least_squares: ClassVar[bool] = False
    """Whether a projection is the least-squares fit to the reference's linear predictor."""
    fits_means: ClassVar[bool] = False
    """Whether a projection is the maximum-likelihood fit to the reference's means alone."""
    canonical: bool = False
    """Whether, besides, a row's score is its response less its mean."""
    kernel: str | None = None
    """The name of the vector kernel that computes its row terms. Without one, NumPy does."""
    unit_information: Any = None
    """One row's Fisher information about η at zero, if η has a scale that is free of units.

    With K linear predictors it is a K by K matrix.
    """
    mean_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    measures: ClassVar[tuple[str, ...]] = ("rmse", "r2")
    """The measures of held-out performance that suit it, beside the log score."""

    @property
    def label(self) -> str:
        """Its name in a summary."""
        return self.name

    # The law of one response.

    @abstractmethod
    def log_density(self, y: Any, eta: Any, weights: Any, *aux: Any) -> Floats:
        """log p(y | η), with every constant. Usually a weight w makes a row count w times."""

    def cdf(self, y: Any, eta: Any, weights: Any, *aux: Any) -> Floats:
        """The probability of a response of at most y, which may lie outside the support."""
        raise InputError(
            f"The {self.name} family has no distribution function, which projection and intervals "
            "for a new response need. Give its class the method cdf(self, y, eta, weights, *aux)."
        )

    def cdf_range(self, y: Any, eta: Any, weights: Any, *aux: Any) -> tuple[Floats, Floats]:
        """The probabilities of a response below the one observed, and of at most that."""
        upper = self.cdf(y, eta, weights, *aux)
        if not self.discrete:
            return upper, upper
        return self.cdf(y - 1 / self.resolution(weights), eta, weights, *aux), upper

    def resolution(self, weights: Any) -> Any:
        """A discrete response is a whole number divided by this."""
        return 1

    def quantile(self, q: Any, eta: Any, weights: Any, *aux: Any) -> Floats:
        """The least response whose distribution function reaches q."""
        units = self.resolution(weights)
        mean = units * self.mean(eta, *aux)
        step = np.sqrt(np.abs(mean)) if self.discrete else np.abs(mean) / 2 + 1e-3

        def cdf(count: Floats) -> Floats:
            return self.cdf(count / units, eta, weights, *aux)

        return invert(cdf, q, mean, step, self.discrete) / units

    def draw(self, rng: np.random.Generator, eta: Floats, weights: Any, *aux: Any) -> Floats:
        """A new response for each linear predictor."""
        uniform = rng.random(eta.shape[: eta.ndim - len(self.eta_shape)])
        return self.quantile(uniform, eta, weights, *aux)

    def mean(self, eta: Floats, *aux: Any) -> Floats:
        """The inverse link."""
        return links.inverse_link(self.link, eta)

    def averaged_mean(self, eta: Floats, aux: Any, shares: Floats, backend: Backend) -> Floats:
        """The mean, averaged over draws. They run along the second axis of η."""
        return np.moveaxis(self.mean(eta, *aux), 1, -1) @ shares

    def linear_predictor(self, mean: Floats) -> Floats:
        """The link."""
        return links.apply_link(self.link, mean)

    def forecasts(self, y: Any, times: tuple[float, ...] | None) -> list[tuple[Any, Family]]:
        """Sets of new rows, each with the family that predicts it. y is what is known of them."""
        if times is not None:
            raise InputError(
                f"Only a Cox model predicts at times, and this is {self.name}. Leave out ",
                Hint("times"),
                ".",
            )
        return [(slice(None), self)]

    # The responses that it accepts.

    def rules(self, y: Floats) -> Iterator[tuple[Bools, str]]:
        """For each rule about a response: the rows that keep it, and the rule in words."""
        yield from ()

    def events(self, y: Floats) -> list[Bools]:
        """Sets of rows, of each of which a fit needs one if its intercept is to be finite."""
        return []

    def with_categories(self, labels: Iterable[Any]) -> Family:
        """The same family, for these categories in this order."""
        raise InputError(
            f"The {self.name} family has no categories. Use ", Hint("family", "ordinal"), "."
        )

    def learn(self, y: Floats, weights: Floats) -> Family:
        """The family for this response, with what it must know of it, such as when events occur."""
        return self

    # What results show beside the coefficients.

    @property
    def ratio(self) -> str | None:
        """What the exponential of a slope is called, if it is a ratio."""
        kinds = {"logit": "odds", "softmax": "odds", "log": "rate", "cloglog": "hazard"}
        return f"{kinds[self.link]}_ratio" if self.link in kinds else None

    @property
    def reported(self) -> tuple[str, ...]:
        """The names of the columns of `report`."""
        return self.auxiliary

    def report(self, intercept: Floats, aux: Floats) -> Floats:
        """Draws of the auxiliary parameters, in the form that users know."""
        return np.column_stack([aux])[:, : len(self.reported)]

    def from_report(self, values: Floats) -> tuple[Any, Floats]:
        """The inverse of `report`: what to add to the intercept, and the auxiliary parameters."""
        if values.min(initial=1) <= 0:
            name = self.reported[int(values.min(axis=0).argmin())]
            raise InputError(
                f"Every draw of {name} must be positive and finite. Is it a logarithm?"
            )
        return 0.0, values

    # Checks of a fit with about this many coefficients.

    def check(self, y: Floats, eta: Floats, weights: Floats, aux: Any, parameters: float) -> str:
        """What a summary says of the fit to the training rows."""
        text = f"R² is {r_squared(y, self.mean(eta, *aux), weights):.2f}"
        if type(self).cdf is Family.cdf:
            return text
        below, above = (rows.mean() for rows in self.in_tails(y, eta, weights, aux, 0.05))
        return f"{text}; {below:.0%} of the rows lie below their 90% range and {above:.0%} above"

    def in_tails(self, y: Floats, eta: Floats, weights: Floats, aux: Any, level: float) -> Any:
        """How much of each response lies in the lower and in the upper tail of this probability.

        A discrete response is spread evenly over its `cdf_range`, as in the non-randomized PIT of
        Czado, Gneiting and Held (2009).
        """
        low, high = self.cdf_range(y, eta, weights, *aux)
        width = np.maximum(high - low, 1e-300)
        return np.clip([level - low, high - 1 + level], 0, width) / width

    def can_be_overdispersed(self, y: Floats) -> bool:
        """Whether the family fixes a variance that responses such as these could exceed."""
        return self.fits_means

    def misfit(
        self, y: Floats, eta: Floats, weights: Floats, parameters: float
    ) -> AccuracyWarning | None:
        """A warning that the family is wrong for the data, if it clearly is."""
        return None

    def row_weights(self, y: Any, eta: Any, *aux: Any) -> Floats:
        """How much a fit trusts each row. Only a robust family trusts some less."""
        return np.ones(len(y))

    # Fitting.

    def likelihood(self, y: Floats, weights: Floats) -> Likelihood:
        """The log-likelihood of observed responses."""
        numerical = type(self).derivatives is Family.derivatives
        values = partial(self._density, y, weights) if numerical else None
        return Likelihood(partial(self._at, y, weights), self.constrain, self.eta_shape, values)

    def derivatives(self, y: Any, eta: Any, weights: Any, *aux: Any) -> Derivatives:
        """`log_density` and its derivatives, in η and in the unconstrained auxiliary parameters."""
        width = int(np.prod(self.eta_shape))
        free = self.unconstrain(np.stack(np.broadcast_arrays(*aux), -1)) if aux else np.empty(0)

        def moved(step: Floats) -> Floats:
            others = np.moveaxis(self.constrain(free + step[width:]), -1, 0)
            return self.log_density(y, eta + step[:width].reshape(self.eta_shape), weights, *others)

        return central_differences(moved, width + len(aux))

    def constrain(self, free: Floats) -> Floats:
        """The auxiliary parameters, along the last axis, from their unconstrained values."""
        return np.exp(free)

    def unconstrain(self, aux: Floats) -> Floats:
        """The inverse of `constrain`."""
        return np.log(aux)

    def start(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """A rough intercept, and rough unconstrained auxiliary parameters, for the null model."""
        share = weights / weights.sum()
        return self.linear_predictor(share @ y) - share @ offset, np.zeros(len(self.auxiliary))

    def auxiliary_prior(self, y: Floats, weights: Floats, offset: Floats) -> tuple[Floats, Floats]:
        """The means and sds of weak normal priors on the unconstrained auxiliary parameters."""
        free = self.start(y, weights, offset)[1]
        return free, np.full(len(free), 10.0)

    def sample_size(self, y: Floats, weights: Floats) -> int:
        """The n of BIC, and of priors that hold one observation's worth of information."""
        return max(len(y), round(weights.sum()))

    def bits(self, y: Floats, weights: Floats) -> float:
        """About what an observation tells of an η that explains three quarters of its variance.

        That is one bit for a normal response, and half its entropy for a response of few values.
        """
        if not self.discrete:
            return 1.0
        shares = self.frequencies(y, weights) / weights.sum()
        return float(np.clip(-shares @ np.log2(shares + 1e-300) / 2, 1e-9, 1))

    def frequencies(self, y: Floats, weights: Floats) -> Floats:
        """How often an observation takes each of its values."""
        return np.bincount(np.unique(y, return_inverse=True)[1], weights).astype(float)

    # Projection.

    def target(self, y: Floats, weights: Floats, eta: Floats, *aux: Any) -> Floats:
        """What a projection needs to know of each draw of a reference, as draws by numbers.

        A cluster of draws has the mean of their targets. By default these are quantiles of each
        row's response, so that a cluster keeps its draws' own spread but not that between them.
        """
        from scipy.special import ndtr

        nodes = [self.quantile(q, eta, weights, *aux) for q in ndtr(_SCORES)]
        return np.concatenate(nodes, axis=-1, dtype=float)

    def cross_entropy(self, y: Floats, weights: Floats, target: Floats) -> Likelihood:
        """The expected log-likelihood under each `target`, whose maximum is the KL projection."""
        nodes, units = np.split(target, len(_MASSES), axis=-1), self.resolution(weights)
        nodes = [np.rint(node * units) / units for node in nodes] if self.discrete else nodes

        def rows(eta: Floats, *aux: Floats) -> Derivatives:
            sums: list[Any] = [0, 0, 0]
            for mass, node in zip(_MASSES, nodes, strict=True):
                parts = self.derivatives(node, eta, weights, *aux)
                sums = [s + mass * np.asarray(part) for s, part in zip(sums, parts, strict=True)]
            return Derivatives(*sums)

        return self._summed(rows)

    def _at(self, y: Floats, weights: Floats, eta: Floats, *aux: Floats) -> Derivatives:
        return self.derivatives(y, eta, weights, *aux)

    def _density(self, y: Floats, weights: Floats, eta: Floats, *aux: Floats) -> Floats:
        return self.log_density(y, eta, weights, *aux)

    def _summed(self, rows: Any) -> Likelihood:
        return Likelihood(rows, self.constrain, self.eta_shape)


class MeanFamily(Family):
    """A one-parameter exponential family, whose row terms `reference.links` has under `kernel`."""

    kernel: str
    fits_means = True

    @property
    def unit_information(self) -> float:
        return information_at_zero(self.kernel)

    def row_terms(self, eta: Floats, y: Any) -> links.RowTerms:
        """For a weight of one. y may be any mean: it need not be a possible response."""
        return links.row_terms(self.kernel, eta, y)

    @abstractmethod
    def saturated(self, mean: Floats) -> Floats:
        """The largest value that the log-likelihood in `row_terms` can take, if y is `mean`."""

    def derivatives(self, y: Any, eta: Any, weights: Any, *aux: Any) -> Derivatives:
        value, score, curvature, _ = self.row_terms(eta, y)
        return Derivatives(weights * value, [weights * score], [[-weights * curvature]])

    def target(self, y: Floats, weights: Floats, eta: Floats, *aux: Any) -> Floats:
        return self.mean(eta)

    def cross_entropy(self, y: Floats, weights: Floats, target: Floats) -> Likelihood:
        return self.likelihood(target, weights)


@cache
def information_at_zero(kernel: str) -> float:
    """One row's Fisher information at η = 0, in a likelihood of `reference.links`."""
    return float(links.row_terms(kernel, np.zeros(1), np.zeros(1)).information[0])


def whole(values: Floats) -> Bools:
    """Which of the values are whole numbers, but for rounding."""
    return np.abs(values - np.rint(values)) <= 1e-9
