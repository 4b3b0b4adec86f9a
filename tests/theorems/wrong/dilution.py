"""Plausible mistakes that the theorems of `refimpl.theorems.dilution` must refute."""

from functools import partial

import numpy as np

from refimpl.reference import averaging, dilution, ensembles, linalg


def unweighted(basis, starts, **options):
    K = basis.T @ basis
    return [ensembles.probability(K, S) for S in linalg.subsets(len(K))]


def ignoring_the_data(p, prior, bayes_factor, quantity):
    return averaging.average_over_subsets(p, prior, lambda S: 1, quantity)


def uncapped(m, p):
    return [1 / (m + 1), *((s + 1) / (m - s) for s in range(p))]


WRONG = [
    ("tree_weights", {"tree_weights": lambda pairs, heights: np.append(heights, heights[-1])}),
    (
        "copy_invariance",
        {"tree_weights": lambda pairs, heights: np.full(len(pairs) + 1, heights[-1])},
    ),
    ("dilution_mixture", {"average_over_subsets": ignoring_the_data}),
]
WRONG_ON_NUMBERS = [
    ("copy_invariance", {"dilution_prior": unweighted}),
    ("bounded_prior_odds", {"size_ratios": uncapped}),
    (
        "hedge_is_beta_binomial",
        {"hedge_ratios": lambda p, _, most: dilution.hedge_ratios(p, 99, most)},
    ),
    ("wide_sparsity", {"sparsity": lambda m, bits, p: dilution.sparsity(m, bits / np.log(2), p)}),
    ("dilution_mixture", {"dilution_prior": partial(dilution.dilution_prior, hedge=0.5)}),
    ("coding_invariance", {"term_basis": lambda X, given: dilution.term_basis(X, given[:, :1])}),
]
