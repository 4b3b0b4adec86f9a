"""Each model's posterior: normal where that is accurate, and else by importance sampling.

With few rows, rare events or separation, a posterior is a cliff on one side and a plain on the
other. Its integral, its moments and its draws then come from weighted points of a t law, which is
first moved toward the posterior by matching moments. The points are fixed quasi-random ones, and
their share of an answer grows smoothly with the skew, so that an answer is a continuous function of
the data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from math import lgamma
from threading import Lock

import numpy as np

from refimpl._backend import twin
from refimpl._numerics.quadrature import normalized
from refimpl._parallel import chunks
from refimpl._types import Backend, Bools, Floats, Ints
from refimpl.averaging.scoring.glm_fits import LaplaceFits, log_likelihoods
from refimpl.averaging.scoring.glm_prior import GlmDesign

SKEWS = 3.0, 8.0
"""Up to the first skew a posterior is taken as normal, and from the second it is sampled."""
VAGUE = 0.5
"""If an unconstrained auxiliary parameter has a larger sd than this, draws are resampled."""
_ENOUGH = 50  # effective points, from which draws may be taken with replacement
_MOVES = 72
_STRETCH = 0.75  # of a direction in which the prior has all the precision
_SOBOL = Lock()  # SciPy 1.13 loads its table on first use, which is not safe among threads
_SQUARES = np.r_[0, np.geomspace(1e-8, 1e8, 600)]  # where the slopes' prior is tabulated


def sampled_share(skew: Floats, size: Ints | int) -> Floats:
    """From 0 for a posterior that is taken as normal, to 1 for one that is sampled.

    A skew that is spread over many parameters leaves each of them nearly normal.
    """
    return np.interp(skew / np.maximum(size / 12, 1), SKEWS, (0, 1))


@dataclass(frozen=True)
class Approximations:
    """A location and a scale for the posterior of each of some models, padded with zeros.

    Sampling needs models of one rank with no padding, as `by_rank` gives them.
    """

    design: GlmDesign
    ridges: Callable[[int], Floats] | None
    """Gives the table of `ridge_laws` for a number of slopes. None stands for a flat prior."""
    backend: Backend
    chosen: Ints
    rank: Ints
    basis: Floats
    mean: Floats
    root: Floats
    """root @ root.T is the covariance."""
    share: Floats
    """From 0 for a posterior that is taken as normal, to 1 for one that is sampled."""

    @classmethod
    def of(
        cls,
        design: GlmDesign,
        ridges: Callable[[int], Floats] | None,
        backend: Backend,
        chosen: Ints,
        modes: LaplaceFits,
    ) -> Approximations:
        """Laplace's, with the moments that the law of the ridge gives. It overwrites `modes`."""
        head, mean, root = design.head, modes.mode, modes.root
        share = sampled_share(modes.skew, head + modes.rank * len(design.metric)) * bool(ridges)
        if ridges is None:  # on a plateau, a normal law would reach values that the data rule out
            free = root[:, : design.rows.auxiliaries]
            free /= np.maximum(np.linalg.norm(free, axis=2, keepdims=True), 1)
        else:
            a, b, doubt = modes.shrinkage.T[..., None]
            pull = (mean[:, head:] @ design.slope_metric(chosen.shape[1]))[:, None] @ root[:, head:]
            move, length = root @ np.swapaxes(pull, 1, 2), np.sum(pull**2, axis=2)
            root[..., head:] *= np.sqrt(b)[..., None]
            # The doubt about a adds to the variance in the direction in which it moves the mean.
            root += (doubt / (np.sqrt(b + doubt * length) + np.sqrt(b)))[..., None] * move * pull
            mean -= a * move[..., 0]
        return cls(design, ridges, backend, chosen, modes.rank, modes.basis, mean, root, share)

    def only(self, index: Ints | Bools | slice) -> Approximations:
        fields = "chosen", "rank", "basis", "mean", "root", "share"
        return replace(self, **{name: getattr(self, name)[index] for name in fields})

    def by_rank(self, wanted: Bools | bool = True) -> Iterator[tuple[Ints, Approximations]]:
        """The places and the unpadded approximations of the wanted models of each rank."""
        for rank in np.unique(self.rank[wanted]):
            own = np.flatnonzero((self.rank == rank) & wanted)
            width = (self.chosen[own] >= 0).any(axis=0).sum()
            size = self.design.head + rank * len(self.design.metric)
            fields = self.chosen[own, :width], self.rank[own], self.basis[own, :width, :rank]
            moments = self.mean[own, :size], self.root[own, :size, :size], self.share[own]
            yield own, Approximations(self.design, self.ridges, self.backend, *fields, *moments)

    def correct(self, log_marginal: Floats, count: int) -> Floats:
        """Give each sampled posterior its share of the moments, and return marginal likelihoods."""
        logs = log_marginal.copy()
        for own, normal in self.by_rank(self.share > 0):
            found, sampled = normal.adapted(count).matched(count, doubt=0.1)
            share, gap = normal.share[:, None, None], (sampled.mean - normal.mean)[..., None]
            # With few points for its dimension, the estimate is too noisy to take at face value.
            trust = min(1, count / 2 / (size := gap.shape[1]) ** 2) * normal.share
            logs[own] += trust * np.nan_to_num(found - logs[own], posinf=0)
            self.mean[own, :size] += (share * gap)[..., 0]
            spread = [normal.root * np.sqrt(1 - share), sampled.root * np.sqrt(share)]
            both = np.concatenate([*spread, gap * np.sqrt(share * (1 - share))], axis=2)
            root = np.linalg.qr(np.swapaxes(both, 1, 2), mode="r")
            self.root[own, :size, :size] = np.swapaxes(root, 1, 2)
        return logs

    def draw(self, counts: Ints, effort: int, rng: np.random.Generator, paired: bool) -> Floats:
        """`counts[i]` rows of parameters from model i. Normal ones may come in opposite pairs."""
        owners, size = np.repeat(np.arange(len(counts)), counts), self.mean.shape[1]
        z, result = rng.standard_normal((len(owners), size, 1)), np.empty((len(owners), size))
        if paired:
            z[1::2] = -z[:-1:2]
        for part in chunks(len(z), size**2):
            result[part] = self.only(owners[part]).at(z[part])[..., 0]
        # A vague auxiliary parameter has a skewed posterior too, but hardly moves the coefficients.
        vague = np.sum(self.root[:, : self.design.rows.auxiliaries] ** 2, axis=2) > VAGUE**2
        share = np.where(vague.any(axis=1) & bool(self.ridges), 1, self.share)
        if (sampled := rng.random(len(owners)) < share[owners]).any():
            some, counts = np.unique(owners[sampled], return_counts=True)
            laws, skewed = self.only(some), self.share[some] > 0
            if skewed.any():
                better = laws.only(skewed).adapted(effort)
                laws.mean[skewed], laws.root[skewed] = better.mean, better.root
            result[sampled] = laws.resample(counts, rng)
        return result

    def resample(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Sampling and importance resampling, from eight or more random points for each draw."""
        size, blocks = self.mean.shape[1], (counts + 1) // 2 + 7 * (self.share > 0)
        owners = np.repeat(np.arange(len(counts)), blocks)
        z = rng.standard_normal((len(owners), size, 16))
        z /= np.sqrt(rng.chisquare(_freedom(size), (len(owners), 1, 16)) / _freedom(size))
        parts = chunks(len(z), size * (size + 16))
        logs = np.vstack([self.only(owners[part]).log_ratios(z[part]) for part in parts])
        top = np.maximum.reduceat(logs.max(axis=1), np.cumsum(blocks) - blocks)
        weights = np.exp(logs - top[owners, None])
        weights /= np.bincount(owners, weights.sum(axis=1))[owners, None]
        model = np.repeat(np.arange(len(counts)), counts)
        picks = np.searchsorted(weights.cumsum(), model + rng.uniform(1e-9, 1 - 1e-9, len(model)))
        block, place = np.divmod(picks, 16)
        picked = z[block, :, place, None]
        effective = 1 / np.bincount(owners, np.sum(weights**2, axis=1))
        for i in np.flatnonzero(effective < np.minimum(counts / 4, _ENOUGH)):
            own, law = owners == i, self.only(slice(i, i + 1))
            found = law.spread(np.hstack(list(z[own])), logs[own].ravel(), counts[i], rng)
            picked[model == i, :, 0] = found.T
        parts = chunks(len(model), size**2)
        return np.vstack([self.only(model[part]).at(picked[part])[..., 0] for part in parts])

    def spread(self, z: Floats, logs: Floats, count: int, rng: np.random.Generator) -> Floats:
        """One model's standardized draws, where a few of the points z have nearly all the weight.

        Points that fit as well as a draw might are taken without replacement, which leans toward
        the t law. If they are too few, copies of them move apart by Crank-Nicolson steps. Every
        fourth step scales all the parameters instead, since separation leaves their scale open.
        """
        size, freedom, steps = len(z), _freedom(len(z)), [0.3, 0.1]
        origin = -np.linalg.solve(self.root[0], self.mean[0])[:, None]
        plausible = np.flatnonzero(logs > logs.max() - 2 * np.sqrt(size))
        order = np.argsort(-logs[plausible] - rng.gumbel(size=len(plausible)))
        taken = np.resize(plausible[order], count)
        z, logs = z[:, taken], logs[taken]
        for move in range(_MOVES * (len(plausible) < count)):
            step, squares = steps[scales := move % 4 == 0], freedom + np.sum(z**2, axis=0)
            if scales:
                change = step * rng.normal(size=count)
                trial = origin + np.exp(change) * (z - origin)
                growth = np.log((freedom + np.sum(trial**2, axis=0)) / squares)
                lean = size * change - (freedom + size) / 2 * growth
            else:
                sds, lean = np.sqrt(squares / rng.chisquare(freedom + size, count)), 0
                trial = np.sqrt(1 - step**2) * z + step * sds * rng.normal(size=z.shape)
            found = self.log_ratios(trial[None])[0]
            moved = found - logs + lean > -rng.exponential(size=count)
            z[:, moved], logs[moved] = trial[:, moved], found[moved]
            steps[scales] = min(1, step * np.exp(2 * moved.mean() - 0.6))
        return z

    def at(self, z: Floats) -> Floats:
        """Each model's parameters at standardized points, as models by parameters by points."""
        return self.mean[..., None] + self.root @ z

    def unfold(self, parameters: Floats) -> Floats:
        """With the coefficients of the chosen columns in place of the orthonormal slopes."""
        (count, width, rank), head = self.basis.shape, self.design.head
        K, points = len(self.design.metric), parameters.shape[2]
        slopes = self.basis @ parameters[:, head:].reshape(count, rank, K * points)
        return np.concatenate([parameters[:, :head], slopes.reshape(count, width * K, points)], 1)

    def log_ratios(self, z: Floats) -> Floats:
        """The log of likelihood times prior, over the density of the standard t law at z."""
        assert self.ridges is not None
        design, head, (size, _) = self.design, self.design.head, z.shape[-2:]
        parameters = self.at(z)
        points = np.ascontiguousarray(np.swapaxes(self.unfold(parameters), 1, 2))
        find = twin(log_likelihoods, self.backend if design.rows.compiled else "reference")
        logs = find(*design.holding(self.chosen), points)
        logs[~np.isfinite(logs)] = -np.inf

        shared, slopes = parameters[:, :head] - design.prior.centre[:, None], parameters[:, head:]
        logs -= np.einsum("mip,mip->mp", shared, design.prior.precision @ shared) / 2
        metric, k = design.slope_metric(self.basis.shape[2]), size - head
        table = _log_slope_prior(self.ridges(k)[k].tobytes(), k) + np.linalg.slogdet(metric)[1] / 2
        logs += np.interp(np.einsum("mip,mip->mp", slopes, metric @ slopes), _SQUARES, table)

        half = ((freedom := _freedom(size)) + size) / 2
        logs += half * np.log1p(np.sum(z**2, axis=-2) / freedom)
        constant = lgamma(freedom / 2) - lgamma(half) + size / 2 * np.log(freedom / 2)
        return logs + constant

    def matched(self, count: int, doubt: float) -> tuple[Floats, Approximations]:
        """The log marginal likelihoods and the posterior moments, from `count` weighted points.

        The moments so far count as `doubt` points for each parameter.
        """
        size = self.mean.shape[1]
        z = t_points(size, count)
        parts = chunks(len(self.mean), count * size, 2**17)
        log_total, weights = normalized(np.vstack([self.only(p).log_ratios(z) for p in parts]))
        trust = 1 / (1 + doubt * size * np.sum(weights**2, axis=1))
        weights *= trust[:, None]
        shift = weights @ z.T
        second = np.vstack([z * weights[p, None] @ z.T for p in parts])
        second += (1 - trust + 1e-9)[:, None, None] * np.eye(size)
        root = self.root @ np.linalg.cholesky(second - shift[:, None] * shift[..., None])
        found = replace(self, mean=self.at(shift[..., None])[..., 0], root=root)
        return log_total + np.linalg.slogdet(self.root)[1] - np.log(count), found

    def adapted(self, count: int) -> Approximations:
        """The t laws from which to take `count` points."""
        return self.stretched().matched(count // 2, doubt=1 + self.mean.shape[1] // 6)[1]

    def stretched(self) -> Approximations:
        """Each direction, stretched away from the origin as far as the prior alone holds it back.

        The curvature at the mode is the cliff's, so a normal law would miss most of the plain.
        """
        assert self.ridges is not None
        head, metric = self.design.head, self.design.slope_metric(self.basis.shape[2])
        (ridges, log_mass), k = self.ridges(len(metric))[len(metric)], len(metric)
        both = np.dstack([self.mean, self.root])
        pulls = metric @ both[:, head:]
        squares = np.sum(both[:, head:] * pulls, axis=(1, 2))
        weights = _given_slopes(ridges, log_mass, k, squares)[1]
        moves = self.root @ (np.swapaxes(self.root[:, head:], 1, 2) @ pulls)
        both += _STRETCH * (weights @ ridges)[:, None, None] * moves
        return replace(self, mean=both[..., 0], root=both[..., 1:])


def _freedom(size: int) -> int:
    """Of the t law. In many dimensions, long tails would waste most of the points."""
    return 2 * (2 + size // 2)


@lru_cache(maxsize=128)
def t_points(size: int, count: int) -> Floats:
    """Sobol's points of the standard t law, each with its mirror image."""
    from scipy.special import chdtri, ndtri
    from scipy.stats.qmc import Sobol

    with _SOBOL:
        uniform = Sobol(size + 1, seed=0).random(count // 2).T + 2.0**-31
    half = ndtri(uniform[1:]) / np.sqrt(chdtri(_freedom(size), uniform[0]) / _freedom(size))
    return np.hstack([half, -half])


@lru_cache(maxsize=256)
def _log_slope_prior(law: bytes, slopes: int) -> Floats:
    ridges, log_mass = np.frombuffer(law).reshape(2, -1)
    return _given_slopes(ridges, log_mass, slopes, _SQUARES)[0]


def _given_slopes(
    ridges: Floats, log_mass: Floats, slopes: int, squares: Floats
) -> tuple[Floats, Floats]:
    """At each squared length: the slopes' log density but for the powers of 2π, and the ridges'
    probabilities given the slopes."""
    return normalized(log_mass + slopes / 2 * np.log(ridges) - np.outer(squares, ridges) / 2)
