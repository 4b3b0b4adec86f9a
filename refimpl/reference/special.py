"""Special functions of a float, a SymPy expression or an array of either."""

from typing import Any

import numpy as np

from refimpl.reference.elementary import _apply, log


def _exact(x: Any) -> bool:
    return np.asarray(x).dtype == object


def log1p(x: Any) -> Any:
    """log(1 + x), to full precision however small x is."""
    return log(1 + x) if _exact(x) else np.log1p(x)


def log_gamma(x: Any) -> Any:
    """log Γ(x)."""
    from scipy.special import gammaln

    return log(_apply("gamma", x)) if _exact(x) else gammaln(x)


def gamma_half_step(x: Any) -> Any:
    """Γ(x + 1/2) / Γ(x), to full precision however large x is."""
    from scipy.special import poch

    return _apply("gamma", (2 * x + 1) / 2) / _apply("gamma", x) if _exact(x) else poch(x, 0.5)


def pi_like(x: Any) -> Any:
    """π, exact if x is."""
    return _apply("acos", np.array(-1, dtype=object)) if _exact(x) else np.pi
