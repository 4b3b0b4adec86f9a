"""What work costs, in seconds of one ordinary core, and how much of it a default fit may do.

Methods are chosen and tasks are sized from these figures, and never from a clock or the backend.
So a result does not depend on the machine, on its number of threads, or on which twin ran.
"""

from typing import Any

MODELS_IN_A_TREE = {"auto": 2**31, "enumerate": 2**38}
"""The most Gaussian models that each `method` enumerates, unless `max_steps` says otherwise."""

QUICK_TREE = 2**25
"""So few take no longer than the shortest run of MCMC, so "auto" always enumerates them."""

SECONDS_FOR_A_LIST = {"auto": 20, "enumerate": 7200}
"""The same for models that are fitted one by one."""

SECONDS_FOR_REWEIGHTING = 0.1
"""The least that is spent on exact fits to correct an expansion. A list that takes up to four times
as long is fitted whole."""

SAMPLING_SECONDS = 180
"""The default budget of MCMC."""

MOMENTS_SECONDS = 1
"""The budget for fitting a sample of the models that MCMC met, for their coefficients."""

TASK_SECONDS = 0.03
"""Tasks are this short so that threads stay evenly busy, and Ctrl-C need not wait."""

ROUNDS = round(SAMPLING_SECONDS / TASK_SECONDS / 4)
"""The Gaussian sampler's budget, in tasks for each of four chains. Its tasks grow to twice the
usual length."""


def least_squares(rows: int, size: float, columns: int) -> float:
    """Fitting and scoring one Gaussian model of `size` of the columns."""
    return 3e-6 + 2e-10 * rows * size**2 + 2e-8 * columns


def birth_death_step(columns: float, rows: int, size: float) -> float:
    """One step of the birth-and-death process, in a model of `size` of the live columns.

    `rows` is 0 where the columns' inner products are at hand.
    """
    size += 2
    return 1e-9 * (300 + columns * (4 + 0.3 * size + rows / 50) + size**3 / 30)


def birth_death_restart(terms: int, columns: float, rows: int, size: float) -> float:
    """Drawing the live terms, and fitting the model among their columns."""
    return 1e-9 * (500 + 5 * terms + columns * (10 + size**2 / 8 + rows / 4))


def models_worth(sampling: float) -> float:
    """The Gaussian models that "auto" would rather enumerate than sample for so many seconds.

    An exact answer is worth twice the time, so one more term never makes a fit far quicker.
    """
    return QUICK_TREE + 2 * sampling / 5.5e-9


def glm(
    rows: int, columns: float, predictors: int, auxiliaries: int, compiled: bool
) -> tuple[float, float]:
    """Fitting one model of any other family, and evaluating its likelihood once."""
    size, kinds = columns * predictors, predictors + auxiliaries
    if not compiled:
        return 1e-3 + 1e-7 * rows * kinds**2, 3e-8 * rows * kinds**2
    fit = 2e-6 + 1e-9 * (rows * (8 * kinds + size + size**2 / 8) + size**3)
    return fit, 1e-7 + 1e-9 * (rows * (kinds + size / 10) + size**2 / 4)


def metropolis_step(fit: float, terms: int, compiled: bool) -> float:
    """One step of a walk over models that take `fit` each, in a kernel or in NumPy."""
    return fit if compiled else fit + 1e-5 + 2e-9 * terms


def whitening(effects: int, sparse: int, rows: int) -> float:
    """Factoring the precision of group effects, of which so many are the first term's."""
    dense = effects - sparse
    return 1e-4 + 2e-7 * effects + 1e-7 * rows + (4e-4 + 3e-11 * dense**3) * (dense > 0)


MODELS_ON_A_GRID = 2**28
"""The most Gaussian models that "auto" enumerates over all nodes of the group variances."""

SECONDS_FOR_A_LATTICE = 5
"""The most that is spent on one lattice of variance parameters, after the first two."""

WORK_FOR_BEST_SUBSETS = 10**11
"""The most multiplications in one exhaustive search: about 20 seconds."""

WORK_FOR_EVERY_DRAW = 2 * 10**10
"""An exhaustive search pools the draws if, with no help from bounds, they would take more."""

SECONDS_FOR_EXACT_PROJECTIONS = 2, 20
"""`select` linearizes past the first if no row has much influence, and past the second always."""


def projection(rows: int, size: Any, compiled: bool) -> Any:
    """Projecting one draw onto `size` columns by Newton's method, with a kernel or with NumPy."""
    return 2e-9 * rows * (size + size**2 / 40 + (8 if compiled else 200))


def rough_sampling(tolerance: float, stop: float) -> float:
    """Sampling about twenty terms to this standard error, with a fit for each step and a cost of
    `stop` for each of the exact fits that correct them."""
    return 1 + (10 + 10_000 * stop) * (0.002 / tolerance) ** 2
