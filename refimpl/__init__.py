"""Bayesian variable selection when predictors are redundant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from refimpl.errors import AccuracyWarning, InputError

if TYPE_CHECKING:
    from refimpl import (
        datasets,
        dpp,
        estimators,
        families,
        model_priors,
        plots,
        priors,
        reference,
        symbolic,
        theorems,
    )
    from refimpl.api import diagnostics
    from refimpl.api.averaging import bma
    from refimpl.api.horseshoe import horseshoe
    from refimpl.api.projection import project
    from refimpl.api.references import Reference
    from refimpl.api.selection import select
    from refimpl.api.sensitivity import sensitivity

__version__ = "0.1.0"
__all__ = [
    "AccuracyWarning",
    "InputError",
    "Reference",
    "bma",
    "datasets",
    "diagnostics",
    "dpp",
    "estimators",
    "families",
    "horseshoe",
    "model_priors",
    "plots",
    "priors",
    "project",
    "reference",
    "select",
    "sensitivity",
    "symbolic",
    "theorems",
]

# Everything loads on first use, so that nobody waits for SymPy or scikit-learn to fit a model.
_API = {
    "Reference": "references",
    "bma": "averaging",
    "horseshoe": "horseshoe",
    "project": "projection",
    "select": "selection",
    "sensitivity": "sensitivity",
}


def __getattr__(name: str) -> Any:
    if name in _API:
        return getattr(import_module(f"refimpl.api.{_API[name]}"), name)
    if name in __all__:
        return import_module(f"refimpl.api.{name}" if name == "diagnostics" else f"refimpl.{name}")
    raise AttributeError(f"module 'refimpl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
