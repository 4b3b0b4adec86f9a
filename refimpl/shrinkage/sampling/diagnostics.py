"""Rank-normalized split R-hat and bulk effective sample size, for many parameters at once.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). ArviZ has them
too, but takes 6 to 10 times as long over thousands of parameters.
"""

from functools import lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.special import ndtri

from refimpl._types import Floats, Ints

_BATCH = 32


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and ESS of each parameter, from draws laid out as chains by draws by parameters."""
    half = draws.shape[1] // 2
    r_hat, ess = np.empty((2, draws.shape[2]))
    for start in range(0, draws.shape[2], _BATCH):
        part = slice(start, start + _BATCH)
        halves = np.concatenate([draws[:, :half, part], draws[:, -half:, part]])
        values = np.ascontiguousarray(halves.reshape(-1, halves.shape[2]).T)
        order = np.argsort(values, axis=1) + np.arange(0, values.size, values.shape[1])[:, None]
        ascending, middle = values.take(order), values.shape[1] // 2
        folded = np.abs(ascending - (ascending[:, [middle - 1]] + ascending[:, [middle]]) / 2)
        # These fall and then rise, and a stable sort merges two such runs in one pass.
        turn = np.argsort(folded, axis=1, kind="stable") + order.min(axis=1, keepdims=True)
        bulk, tails = (
            _normal_scores(*ranked).reshape(len(values), -1, half)
            for ranked in ((ascending, order), (folded.take(turn), order.take(turn)))
        )
        r_hat[part], ess[part] = np.maximum(_r_hat(bulk), _r_hat(tails)), effective_size(bulk)
    return r_hat, ess


def _normal_scores(ascending: Floats, places: Ints) -> Floats:
    """The normal quantile of each rank in the sorted rows, put in its place in the flat result.

    Tied values share their mean rank.
    """
    count, scores = ascending.shape[1], np.empty(ascending.size)
    quantiles = _quantiles(count)
    scores[places] = quantiles[::2]
    tied = (ascending[:, 1:] == ascending[:, :-1]).any(axis=1)
    if tied.any():
        starts = np.flatnonzero(np.diff(ascending[tied], prepend=-np.inf) > 0)  # of each run
        lengths = np.diff(starts, append=count * tied.sum())
        scores[places[tied].ravel()] = quantiles[2 * (starts % count) + lengths - 1].repeat(lengths)
    return scores


@lru_cache(maxsize=1)
def _quantiles(count: int) -> Floats:
    """For each whole and half rank."""
    return ndtri((np.arange(2 * count - 1) / 2 + 0.625) / (count + 0.25))


def _variances(z: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate that pools them."""
    within = z.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (1 - 1 / z.shape[2]) + z.mean(axis=2).var(axis=1, ddof=1)


def _r_hat(z: Floats) -> Floats:
    within, pooled = _variances(z)
    return np.sqrt(pooled / within)


def effective_size(z: Floats) -> Floats:
    """The ESS of each mean, from parameters by chains by draws."""
    _, chains, length = z.shape
    size = next_fast_len(2 * length, real=True)
    spectrum = rfft(z - z.mean(axis=2, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = irfft(power, size)[:, : length - length % 2] / length
    within, pooled = _variances(z)
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1
    # Geyer's rule: sums of neighbouring lags are positive and falling; the rest is noise.
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    time = 2 * np.maximum(pairs, 0).sum(axis=1) - 1
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))
