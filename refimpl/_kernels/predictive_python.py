"""The sums over draws in which prediction and leave-one-out spend their time."""

import numpy as np

from refimpl._types import Floats, Ints
from refimpl.reference.links import inverse_link, row_terms


def mean_probabilities(link: str, eta: Floats, weights: Floats) -> Floats:
    """For each row of η, the weighted mean over its draws of the inverse logit or probit."""
    return inverse_link(link, eta) @ weights


def mixture_scores(log_density: Floats, mean: Floats, weights: Floats) -> Floats:
    """For each row i: log Σ_s a_is p(y_i | draw s), and the predictive mean Σ_s a_is μ_is.

    A mean may have a last axis, of the probabilities of categories.
    """
    top = log_density.max(axis=1)
    total = np.einsum("...s,...s->...", np.exp(log_density - top[:, None]), weights)
    return np.vstack([top + np.log(total), (weights[:, None] @ np.atleast_3d(mean))[:, 0].T])


def gaussian_scores(
    mean: Floats, y: Floats, precision: Floats, sigma: Floats, weights: Floats, which: Ints
) -> Floats:
    """`mixture_scores` for y_i ∼ N(mean_is, σ_s²/precision_i); row i has `weights[which[i]]`."""
    variance = sigma**2 / precision[:, None]
    log_density = -(np.log(2 * np.pi * variance) + (y[:, None] - mean) ** 2 / variance) / 2
    return mixture_scores(log_density, mean, weights[which])


def canonical_scores(
    link: str, eta: Floats, y: Floats, trials: Floats, weights: Floats, which: Ints
) -> Floats:
    """The same for a logit or log link, whose score is y − μ; without the terms free of η."""
    rows = row_terms(link, eta, y[:, None])
    log_density = trials[:, None] * rows.log_likelihood
    return mixture_scores(log_density, y[:, None] - rows.score, weights[which])


def category_scores(
    model: str, eta: Floats, y: Floats, cuts: Floats, weights: Floats, which: Ints
) -> Floats:
    """The same for one observation of a category. Probabilities below 1e-250 are not resolved.

    `model` is "categorical", for which η has a last axis of log odds; or else the link of a
    cumulative model, whose cutpoints are 0 and then a row of `cuts` for each draw.
    """
    if model == "categorical":
        logits = np.pad(eta, ((0, 0), (0, 0), (1, 0)))
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        chances = odds / odds.sum(axis=2, keepdims=True)
    else:
        ends = np.pad(cuts, ((0, 0), (2, 1))) - eta
        ends[..., 0], ends[..., -1] = -np.inf, np.inf
        below, above = inverse_link(model, ends), inverse_link(model, -ends)
        # This is F(b) − F(a), in a form that keeps its digits in both tails.
        chances = below[..., 1:] * above[..., :-1] - below[..., :-1] * above[..., 1:]
    means = np.einsum("is,isc->ci", weights[which], chances)
    return np.vstack([np.log(means[y.astype(np.intp), np.arange(len(y))] + 1e-300), means])


def pareto_shapes(theta: Floats, excess: Floats) -> Floats:
    """For each row and each of its θ, the generalized Pareto shape that is likeliest given θ."""
    return np.log(1 - theta[:, :, None] * excess[:, None]).mean(axis=2)
