"""A Gibbs sampler for the regularized horseshoe, with a Gaussian or a logistic likelihood."""

from functools import partial

import numpy as np

from refimpl._kernels import horseshoe_logistic_python as logistic
from refimpl._kernels import horseshoe_moves_python as moves
from refimpl._kernels.horseshoe_model_python import ChainState, HorseshoeModel
from refimpl._types import Floats


def advance(
    model: HorseshoeModel, state: ChainState, count: int, thin: int, rng: np.random.Generator
) -> Floats:
    """Run count × thin sweeps, and return the coefficients, τ, c and σ after every thin-th.

    The moves of a sweep come in random order, which makes a Gaussian sweep reversible.
    """
    sweep = [moves.move_each, moves.move_block, moves.move_small, moves.move_hyper]
    if model.partners.size:
        sweep += [moves.move_swaps, partial(moves.move_small, collapse=True)]
    draws, gaussian = np.empty((count, len(state.beta) + 3)), model
    for step in range(count * thin):
        if len(model.trials):
            logistic.sweep(model, state, rng)
            gaussian = augment(model, state.beta, rng)
        for k in rng.permutation(len(sweep)):
            sweep[k](gaussian, state, rng)
        draws[step // thin] = np.concatenate([state.beta, state.hyper])
    return draws


def augment(model: HorseshoeModel, beta: Floats, rng: np.random.Generator) -> HorseshoeModel:
    """Given Pólya–Gamma variables ω, a logistic likelihood is Gaussian with precisions ω."""
    root = np.sqrt(polya_gamma(model.trials, beta @ model.columns + model.offset, rng))
    y = model.trials * (model.y - 0.5) / root - model.offset * root
    return model._replace(columns=model.columns * root, y=y)


def polya_gamma(trials: Floats, eta: Floats, rng: np.random.Generator) -> Floats:
    """PG(trials, η) = Σ Gamma(trials) / (2π²(k − ½)² + η²/2), over k = 1, 2, ...

    One gamma variable with the right mean and variance stands for the terms after the twentieth.
    """
    z = np.maximum(np.abs(eta), 1e-2)
    factors = 1 / (2 * np.pi**2 * (np.arange(20)[:, None] + 0.5) ** 2 + z**2 / 2)
    t = np.tanh(z / 2)
    mean = t / (2 * z) - factors.sum(0)
    variance = (2 * t - z * (1 - t * t)) / (4 * z**3) - (factors**2).sum(0)
    head = (rng.gamma(trials, size=factors.shape) * factors).sum(0)
    return head + rng.gamma(trials * mean**2 / variance) * variance / mean
