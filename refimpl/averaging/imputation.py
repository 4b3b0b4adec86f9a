"""The posterior given incomplete data is the mean of the posteriors given its completions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from refimpl._parallel import map_with_bar
from refimpl.averaging.engine import Choices, Fitted, average
from refimpl.averaging.pooling import pool_fits
from refimpl.averaging.posterior import Run
from refimpl.core.problem import Problem

_FEW_TERMS = 16  # so few are enumerated, exactly
_TOLERANCE = 0.01  # for each table; the tables themselves differ by far more


def average_tables(
    table: Callable[[int], Problem],
    count: int,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
) -> Fitted:
    """Fit each of `count` completed tables, and pool the fits with equal weights."""
    if count == 1:
        return average(table(0), choices, rng, run)
    if choices.tolerance is None and len(table(0).candidates) > _FEW_TERMS:
        choices = replace(choices, tolerance=min(_TOLERANCE, 0.002 * count**0.5))
    fit, tasks = partial(_fit, table, choices), list(enumerate(rng.spawn(count)))
    parts = list(map_with_bar(fit, tasks, run.n_jobs, "Fitting the tables", run.progress))
    spread = np.std([part.posterior.inclusion for part in parts], axis=0, ddof=1).max(initial=0)
    account = (
        f"Pooled over {count} completed tables, whose sampling adds a standard error of up to "
        f"{spread / count**0.5:.3f} to an inclusion probability."
    )
    return pool_fits(parts, np.ones(count), account=account)


def _fit(
    table: Callable[[int], Problem], choices: Choices, task: tuple[int, np.random.Generator]
) -> Fitted:
    return average(table(task[0]), choices, task[1], Run(n_jobs=1))
