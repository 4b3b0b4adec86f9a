"""What a search would cost: whether to linearize it, and whether to refuse it at once."""

from math import comb

import numpy as np

from refimpl.core import costs
from refimpl.core.newton import Observations
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.families import Family
from refimpl.families.likelihood import by_parameter
from refimpl.selection.condense import is_faithful
from refimpl.selection.draws import Draws
from refimpl.selection.validation.options import SearchOptions

MAX_WEIGHTS = 5 * 10**8
"""Rows times draws, where leave-one-out holds all its weights at once."""
MAX_FACTORS = 10**8
"""The numbers that an exhaustive search holds: a square matrix of the columns for each size."""
MAX_NESTED_ROWS = 2_000
"""Where each leave-one-out fold runs a leave-one-out of its own."""
MAX_REFITTED_ROWS = 10_000
"""Where each leave-one-out fold fits GLMs to all the rows."""


def should_linearize(
    problem: Problem, draws: Draws, options: SearchOptions, folds: int, loo: bool
) -> bool:
    """Whether exact projections would take long; or very long, if some row has much influence."""
    family, columns, terms = draws.family, problem.X.shape[1], len(problem.candidates)
    sizes, first = np.arange(options.max_size + 1), draws[:1]
    eta = first.eta(problem).swapaxes(0, 1)
    target = family.target(problem.y, problem.weights, eta, *by_parameter(first.aux))
    rows = Observations(family, problem.y, problem.weights, problem.offset)
    searches = options.search_clusters * (1 + folds * options.validate_search)
    # Leave-one-out folds share the subsets that they reach. One in 24 may go its own way.
    subsets = [
        min(comb(terms, k), 1 + searches // 24) if loo else 1 + folds for k in sizes.tolist()
    ]
    scored = np.multiply(subsets, len(draws))
    if options.eval_clusters:
        scored = np.full(len(sizes), options.eval_clusters * (1 + folds) + len(draws))
    tried = searches * (4 if family.canonical else terms - sizes)
    if options.criterion == "cv":
        tried = scored * (terms - sizes)
    widths = rows.predictors * sizes * columns / max(terms, 1)
    each = costs.projection(target.size, widths, rows.compiled and family.fits_means)
    seconds = (scored + tried) @ each + 1e-10 * searches * len(sizes) * len(draws) * target.size
    gentle, any_data = costs.SECONDS_FOR_EXACT_PROJECTIONS
    return bool(seconds > any_data or (seconds > gentle and is_faithful(problem, draws)))


def should_pool(problem: Problem, draws: Draws, options: SearchOptions, folds: int) -> bool:
    """Whether an exhaustive search has too many subsets to project every draw onto each."""
    subsets = sum(comb(len(problem.candidates), k) for k in range(options.max_size + 1))
    each = len(draws) * (50 + folds * options.validate_search)
    return options.method == "exhaustive" and subsets * each > costs.WORK_FOR_EVERY_DRAW


def require_feasible(
    problem: Problem, family: Family, draws: int, options: SearchOptions, loo: bool
) -> None:
    n, glm = len(problem.y), not family.least_squares
    if options.method == "exhaustive":
        if glm or options.criterion != "kl" or options.search_clusters != 1:
            raise InputError(
                "An exhaustive search needs a Gaussian or latent family, criterion='kl' and "
                "search_clusters=1. Use ",
                Hint("method", "forward"),
                ".",
            )
        if (options.max_size + 2) * problem.X.shape[1] ** 2 > MAX_FACTORS:
            raise InputError(
                f"An exhaustive search of {problem.X.shape[1]:,} columns to size "
                f"{options.max_size} would not fit in memory. Use ",
                Hint("method", "forward"),
                ".",
            )
    if (
        (loo or options.criterion == "cv")
        and not options.goes_by_blocks(family)
        and n * draws > MAX_WEIGHTS
    ):
        raise InputError(
            f"Leave-one-out weighs each of {draws:,} draws for each of {n:,} rows, past the limit "
            f"of {MAX_WEIGHTS:,} weights. Use ",
            Hint("cv", 10),
            " or a test set with criterion='kl', or fewer draws (see Reference.from_fit).",
        )
    searches = loo and options.validate_search
    for applies, cause, limit in (
        (searches and options.criterion == "cv", "criterion='cv'", MAX_NESTED_ROWS),
        (
            loo and glm and options.eval_clusters and not options.linearize,
            "eval_clusters in a GLM",
            MAX_REFITTED_ROWS,
        ),
    ):
        if applies and n > limit:
            raise InputError(
                f"With {cause}, leave-one-out takes at most {limit:,} rows, and there are {n:,}. ",
                "Use a test set, or ",
                Hint("cv", 10),
                ".",
            )
