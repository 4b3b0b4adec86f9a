"""A Metropolis move between modes, for columns that help only together.

If the response follows the gap between a total and its parts, no one of their slopes can leave zero
until the others have. This move proposes all their local scales at once.
"""

from functools import cache

import numpy as np

from refimpl._backend import twin
from refimpl._kernels import horseshoe_moves_python as moves
from refimpl._kernels.horseshoe_model_python import (
    ChainState,
    HorseshoeModel,
    log_posterior,
    variances,
)
from refimpl._kernels.linkage_python import single_linkage
from refimpl._types import Backend, Floats, Ints
from refimpl.core.modes import find_modes
from refimpl.core.problem import Problem
from refimpl.core.standard import factor_design
from refimpl.reference.horseshoe_model import log_cauchy
from refimpl.reference.linalg import residual

_SHARES = np.array([[1e-3], [0.5], [1 - 1e-3]])
"""A proposal switches on none of the columns, about half, or all."""


def find_joint_sets(
    problem: Problem, order: Ints, fixed: int, gaussian: bool, backend: Backend
) -> list[Ints]:
    """Sets of the sampler's columns that fit well together, and far less well one at a time.

    The best come first.
    """
    data = problem.factored
    if not gaussian and problem.offset.any():  # an offset moves a probability by its variance
        rate = np.average(problem.y, weights=problem.weights)
        data = factor_design(
            problem.X, problem.y - rate * (1 - rate) * problem.offset, problem.weights
        )
    table = residual(data.columns[order[: fixed - 1]].T, data.columns[[*order[fixed - 1 :], -1]].T)
    lengths = np.linalg.norm(table, axis=0)
    table = np.ascontiguousarray((table / np.where(lengths > 1e-10, lengths, np.inf)).T)
    columns, y, freedom = table[:-1], table[-1], data.rows - fixed
    if len(columns) < 2 or freedom < 4:
        return []
    pairs = twin(single_linkage, backend)(columns, np.arange(len(columns) + 1))[0]
    modes = find_modes(columns, y, freedom, pairs)
    cost = np.log(freedom * len(columns))  # roughly what the prior charges for a large slope

    def misfit(*parts: Ints) -> float:
        """A BIC of the model that has these columns."""
        return criterion(frozenset(np.concatenate(parts).tolist()))

    @cache
    def criterion(members: frozenset[int]) -> float:
        X = columns[sorted(members)].T
        left = y - X @ np.linalg.lstsq(X, y, 1e-10)[0]
        return (freedom - X.shape[1]) * np.log(left @ left + 1e-26) + cost * X.shape[1]

    def matters(members: Ints, others: Ints) -> bool:
        """Whether they rival the forward model, and gain twice what as many of their best would."""
        new = np.array(sorted({*members.tolist()} - {*others.tolist()}))
        before, after = misfit(others), misfit(others, members)
        if len(new) < 2 or after > min(before, rival + 2 * cost):
            return False
        alone = max(before - misfit(others, one) for one in new[:, None]) + cost
        return (before - after) / len(new) + cost > 2 * alone

    rival, bases = misfit(modes.forward), (modes.forward[:0], modes.forward)
    sets = [one for one in [*modes.sets, modes.forward] if any(matters(one, b) for b in bases)]
    return [fixed + one for one in sorted(sets, key=misfit)]


def jump(
    model: HorseshoeModel,
    state: ChainState,
    columns: Ints,
    rng: np.random.Generator,
    force: bool = False,
) -> None:
    """Draw each scale from its prior, or near its least-squares slope; τ, c and σ move to suit.

    The model is Gaussian. These columns' slopes and the largest others are integrated out. `force`
    switches them all on whatever the odds, which serves to start a chain.
    """
    others = state.clone()
    others.scales[columns] = 0
    block = np.union1d(moves.largest(model, others, moves.SWAPPED), columns)
    X, y = model.columns[block].T, model.y
    fit, sizes = np.linalg.lstsq(X, y, 1e-10)[0], np.zeros(len(state.beta))
    noise = np.sum((y - X @ fit) ** 2) / model.rows + 1e-24 if model.rows else 1.0
    sizes[block] = np.abs(fit) + np.sqrt(noise) / np.linalg.norm(model.columns[0])

    def log_proposal(state: ChainState) -> float:
        s = state.scales[columns]
        off = log_cauchy(s, state.hyper[0]) + np.log(2 / np.pi)
        on = np.log(np.sqrt(2 / np.pi) * sizes[columns] / s**2) - (sizes[columns] / s) ** 2 / 2
        mixed = np.logaddexp(on + np.log(_SHARES), off + np.log1p(-_SHARES))
        return np.logaddexp.reduce(mixed.sum(axis=1))

    def suited(state: ChainState) -> Floats:
        """Rough values of c and σ, from the local scales alone."""
        slopes = np.minimum(state.scales, sizes)[model.fixed :]
        slab = model.slab_scale**2 + slopes @ slopes / model.slab_df
        ridge = np.diag(np.sqrt(noise) / state.scales[block])
        R = np.linalg.qr(np.block([[X, y[:, None]], [ridge, 0 * ridge[:, :1]]]), mode="r")
        return np.array([np.sqrt(slab), abs(R[-1][-1]) if model.rows else 1])

    # More large slopes call for a larger τ, which carries the other scales and slopes with it.
    new, count, rho = state.clone(), len(columns), np.exp(rng.normal() * rng.choice([0, 1.5]))
    new.hyper[0] *= rho
    new.scales[model.fixed :] *= rho
    large = sizes[columns] / np.abs(rng.normal(size=count))
    small = new.hyper[0] * np.abs(rng.standard_cauchy(count))
    new.scales[columns] = np.where(rng.random(count) < force + rng.choice(_SHARES), large, small)
    new.hyper[1:] *= (change := suited(new) / suited(state))
    stretch = np.sqrt(variances(model, new) / variances(model, state))
    new.beta[:] *= stretch
    new.beta[block] = 0  # any value integrates out, but a large one would cost digits
    jacobian = (1 + len(sizes) - model.fixed - count) * np.log(rho) + np.log(change).sum()
    jacobian += np.log(np.delete(stretch, block)).sum()
    gain = log_posterior(model, new, block) - log_posterior(model, state, block) + jacobian
    moves.accept(
        state, new, np.inf if force else gain + log_proposal(state) - log_proposal(new), rng
    )
    moves.draw_block(model, state, block, rng)
