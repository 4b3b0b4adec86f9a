"""The one place that picks a reference module or its Cython twin."""

from importlib import import_module
from typing import Any

from refimpl._checks import require_one_of
from refimpl._types import Backend

_PACKAGES = {"cython": "refimpl._kernels", "reference": "refimpl.reference"}


def twin(module: str, backend: Backend) -> Any:
    """Import `module` from the chosen backend. A missing build is an error, never a fallback."""
    require_one_of("backend", backend, tuple(_PACKAGES))
    try:
        return import_module(f"{_PACKAGES[backend]}.{module}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith(_PACKAGES["cython"]):
            raise
        raise ImportError(
            "refimpl's Cython kernels are not built. Run `pip install -e .` in the checkout, or "
            "start Python outside the checkout to use a copy installed with `pip install .`."
        ) from error
