"""Mixtures of g-priors, integrated by quadrature to about twelve digits."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from refimpl._checks import require_above
from refimpl._types import Floats
from refimpl.priors.base import Conditional, Setting
from refimpl.priors.g_prior import GLaw, GPrior, given_g
from refimpl.reference.quadrature import fitted_rule, lattice, spans
from refimpl.reference import g_priors

_STRIDE = 6
"""A long table looks for the nodes that matter at one value of u in this many."""


class GMixture(GLaw):
    """A g-prior whose g has a density."""

    @abstractmethod
    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        """g as a function of z > 0, and the log density of log z."""

    @abstractmethod
    def _unit(self, n: int, size: int, forced: int) -> float:
        """dg / dz."""

    @property
    def _tail(self) -> float:
        """The density of log g falls like g**-tail."""
        return 0.5

    def _lowest(self, n: int, sharpness: float) -> float:
        """The z below which the integrand is close to a power of z."""
        return 0.03 / sharpness

    def nodes(
        self, n: int, size: int, *, forced: int = 1, columns: int = 0, wald: float = 0.0
    ) -> tuple[Floats, Floats]:
        if size == 0:  # g has nothing to scale
            return GPrior().nodes(n, size)
        sharpness = size / 2 + self._tail
        highest = 4 * max(wald / self._unit(n, size, forced), 2.0)
        left, right = math.log(self._lowest(n, sharpness)), math.log(highest)
        x, log_width = lattice(left, right, sharpness + 2, decay=0.5)
        g, log_density = self.law(np.exp(x), n, size, forced)
        return g, log_density + log_width

    def conditional(self, setting: Setting, size: int, u: Floats) -> Conditional:
        n, forced = setting.n, setting.forced
        ordered = np.sort(u)
        g, log_prior = self.nodes(n, size, forced=forced, wald=n / ordered[0])

        # The posterior of g moves right as u falls, so two values of u bracket those between them.
        long = len(g) * len(u) > 25_000
        probes = np.append(ordered[: -1 : _STRIDE if long else len(u)], ordered[-1])
        log_weight = g_priors.log_bayes_factor(g, probes[:, None], n, size, forced) + log_prior
        first, last = spans(log_weight, -2 * np.log1p(g))
        if not long:
            kept = slice(first[-1], last[0])
            return given_g(setting, size, u, g[None, kept], log_prior[kept])
        width = (last[:-1] - first[1:]).max()
        start = np.minimum(first[np.maximum(probes.searchsorted(u), 1)], len(g) - width)
        window = start[:, None] + np.arange(width)
        return given_g(setting, size, u, g[window], log_prior[window])


@dataclass(frozen=True)
class ZellnerSiow(GMixture):
    """The default prior: g is inverse gamma (1/2, n/2), so the slopes are multivariate Cauchy.

    Examples
    --------
    >>> import refimpl as ri
    >>> fit = ri.bma("y ~ .", ri.datasets.load("hald"), prior=ri.priors.ZellnerSiow())
    >>> round(fit.log_marginal(["x1", "x2"]), 4)
    15.2111
    """

    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        return g_priors.zellner_siow(z, n)

    def _unit(self, n: int, size: int, forced: int) -> float:
        return n / 2

    def _lowest(self, n: int, sharpness: float) -> float:
        return 0.01 / sharpness


@dataclass(frozen=True)
class HyperG(GMixture):
    """The hyper-g prior: g has density proportional to (1 + g)**(-a / 2).

    Parameters
    ----------
    a : float
        Above 2. With a = 4 the factor g / (1 + g) is uniform.
    """

    a: float = 3

    def __post_init__(self) -> None:
        require_above("a", self.a, 2)

    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        return g_priors.hyper_g(z, self.a, self._unit(n, size, forced))

    def _unit(self, n: int, size: int, forced: int) -> float:
        return 1

    @property
    def _tail(self) -> float:
        return self.a / 2 - 1

    def _lowest(self, n: int, sharpness: float) -> float:
        return 0.01 / sharpness / self._unit(n, 0, 1)


@dataclass(frozen=True)
class HyperGN(HyperG):
    """The hyper-g/n prior: g has density proportional to (1 + g / n)**(-a / 2).

    Unlike hyper-g, it is consistent when the null model is true.

    Parameters
    ----------
    a : float
        Above 2.
    """

    def _unit(self, n: int, size: int, forced: int) -> float:
        return n


@dataclass(frozen=True)
class Robust(GMixture):
    """The robust prior: g has density ∝ (1 + g)**(-3/2) above (n + 1) / (size + 1) - 1."""

    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        return g_priors.robust(z, n, size, forced)

    def _unit(self, n: int, size: int, forced: int) -> float:
        return (n + 1) / (size + forced)


@dataclass(frozen=True)
class Intrinsic(GMixture):
    """The intrinsic prior, from below: g = n / ((size + 2) t), with t ~ Beta(1/2, 1/2)."""

    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        return g_priors.intrinsic(z, n, size, forced)

    def _unit(self, n: int, size: int, forced: int) -> float:
        return n / (size + forced + 1)


@dataclass(frozen=True)
class PEP(GLaw):
    """The power-expected-posterior prior: g = n / t, with t ~ Beta(b, b), b = (n - size - 1) / 2.

    Its law of g narrows as n grows, so each value of u gets a quadrature rule of its own.
    """

    def law(self, z: Floats, n: int, size: int, forced: int = 1) -> tuple[Floats, Floats]:
        """g as a function of z > 0, and the log density of log z."""
        return g_priors.power_expected_posterior(z, n, size, forced)

    def nodes(
        self, n: int, size: int, *, forced: int = 1, columns: int = 0, wald: float = 0.0
    ) -> tuple[Floats, Floats]:
        def integrand(x: Floats) -> tuple[Floats, Floats]:
            g, log_density = self.law(np.exp(x), n, size, forced)
            return log_density - size / 2 * np.log1p(g), -wald / (2 + 2 * g)

        x = fitted_rule(integrand, 1, -70.0, 70.0)[0][0]
        g, log_density = self.law(np.exp(x), n, size, forced)
        return g, log_density + np.log(np.ptp(x) / (len(x) - 1))

    def conditional(self, setting: Setting, size: int, u: Floats) -> Conditional:
        n, forced = setting.n, setting.forced

        def integrand(x: Floats) -> tuple[Floats, Floats]:
            g, log_density = self.law(np.exp(x), n, size, forced)
            log_factor = g_priors.log_bayes_factor(g, u[:, None], n, size, forced)
            return log_density + log_factor, -2 * np.log1p(g)

        reach = 2 + 70 / math.sqrt(n - size - forced)
        x = fitted_rule(integrand, len(u), -reach, reach - math.log(u.min()))[0]
        g, log_density = self.law(np.exp(x), n, size, forced)
        log_width = np.log((x[:, -1:] - x[:, :1]) / (x.shape[1] - 1))
        return given_g(setting, size, u, g, log_density + log_width)
