"""Statistics that say whether a family suits the data. Each takes one fitted value for each row."""

from typing import Any

import numpy as np

from refimpl._types import Floats
from refimpl.errors import AccuracyWarning, Hint


def r_squared(y: Floats, mean: Floats, weights: Floats) -> float:
    """The share of the weighted variance of y that the fitted means remove."""
    centred = y - np.average(y, weights=weights)
    unit = np.abs(centred).max() or 1  # keeps the squares within the range of floating point
    return float(
        1 - weights @ ((y - mean) / unit) ** 2 / (weights @ (centred / unit) ** 2 or np.nan)
    )


def category_check(y: Floats, probabilities: Floats, weights: Floats) -> str:
    """Accuracy, and Hosmer and Lemeshow's comparison of counts in up to ten groups of rows."""
    from scipy.special import chdtrc

    count, weights = probabilities.shape[1], weights / weights.mean()
    seen = y[:, None] == np.arange(count)
    right = np.average(probabilities.argmax(axis=1) == y, weights=weights)
    text = (
        f"the likeliest category is right in {right:.0%} of the rows, and the commonest in "
        f"{(weights @ seen).max() / len(y):.0%}"
    )
    risk = probabilities @ np.arange(count)
    groups = min(10, int(seen.sum(axis=0).min()) // 3)
    edges = np.quantile(risk, np.linspace(0, 1, groups + 1)[1:-1])
    member = np.searchsorted(edges, risk)[:, None] == np.arange(groups)
    member = member[:, member.any(axis=0)].T
    if len(member) < 3:
        return text
    gap, variance = member * weights @ (seen - probabilities), member * weights**2 @ probabilities
    p = chdtrc((len(member) - 2) * (count - 1), np.sum(gap**2 / np.maximum(variance, 1e-12)))
    return f"{text}; Hosmer-Lemeshow {p_value(p)}"


def dispersion(
    counts: Floats, mean: Floats, trials: Any, weights: Floats, parameters: float
) -> tuple[float, float]:
    """Pearson's statistic over its degrees of freedom, and a z-score for extra variance.

    The counts are binomial, or Poisson if the trials are infinite. The score is Dean's (1992), for
    a random intercept in each row. Unlike Pearson's, it is not swayed by rows of tiny mean.
    """
    rate, freedom = mean / trials, weights.sum() - parameters
    if freedom < 1:
        return np.nan, np.nan
    variance, miss = np.maximum(mean * (1 - rate), 1e-300), counts - mean
    excess = miss**2 * weights.sum() / freedom - variance - (1 - 2 * rate) * miss
    spread = np.sqrt(2 * weights @ (variance**2 * (1 - 1 / trials)))
    return float(weights @ (miss**2 / variance) / freedom), float(weights @ excess / spread)


def overdispersion(ratio: float, z: float, name: str, instead: str) -> AccuracyWarning | None:
    """A warning if the variance is clearly, and materially, more than the family allows."""
    if not (ratio > 1.25 and z > 3):
        return None
    return AccuracyWarning(
        f"The response is overdispersed: its variance is {ratio:,.1f} times what the {name} family "
        "allows, so terms look more certain than they are. Use ",
        Hint("family", instead),
        ".",
    )


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
