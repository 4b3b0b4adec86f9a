"""Priors on the coefficients of each model."""

from refimpl.priors.base import Prior
from refimpl.priors.g_prior import AIC, BIC, GPrior
from refimpl.priors.mixtures import PEP, HyperG, HyperGN, Intrinsic, Robust, ZellnerSiow

__all__ = [
    "AIC",
    "BIC",
    "PEP",
    "GPrior",
    "HyperG",
    "HyperGN",
    "Intrinsic",
    "Prior",
    "Robust",
    "ZellnerSiow",
]
