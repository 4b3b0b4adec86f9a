"""A kernel as qualities and unit features, the form in which scale cannot hide rank."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from refimpl._types import Array, Floats, Ints
from refimpl.errors import InputError
from refimpl.reference.spectral import Spectrum
from refimpl.reference.tolerance import RANK_TOLERANCE

_WELL_CONDITIONED = 1e-7  # eigenvalues of a Gram matrix above this share of the top keep 8 digits


def real_array(name: str, given: ArrayLike, dimensions: int) -> Floats:
    try:
        array = np.asarray(given)
        array = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of real numbers.") from None
    if array.ndim != dimensions:
        kind = "a matrix" if dimensions == 2 else "a vector"
        raise InputError(f"{name} has shape {array.shape}, and must be {kind}.")
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name}{where} is missing or infinite. Give finite numbers.")
    return array


def log_of(name: str, given: ArrayLike) -> Floats:
    """The logs of a vector of weights, which may be zero."""
    values = real_array(name, given, 1)
    if (values < 0).any():
        raise InputError(f"{name}[{values.argmin()}] is negative. Give numbers of at least 0.")
    with np.errstate(divide="ignore"):
        return np.log(values)


@dataclass(frozen=True, eq=False)
class Factor:
    """L_ij = q_i q_j v_i'v_j. The features have as many rows as L has rank."""

    features: Floats
    """A unit column for each item; zeros for an item that is never drawn."""
    log_quality: Floats

    @classmethod
    def of_kernel(cls, given: ArrayLike) -> Factor:
        """Pivoted Cholesky of L scaled to a unit diagonal, down to the rounding error in L."""
        L = real_array("L", given, 2)
        if L.shape[0] != L.shape[1]:
            raise InputError(
                f"L has shape {L.shape}, and a kernel is square. For a matrix of features, use "
                "LEnsemble.from_features."
            )
        single = np.asarray(given).dtype == np.float32
        noise, slack = (2e-6, 1e-3) if single else (2.3e-16 * (len(L) + 16), 1e-8)
        lengths = np.sqrt(np.maximum(L.diagonal(), 0))  # rounding may have taken a zero below 0
        unit = np.where(lengths > 0, lengths, np.abs(L.diagonal()).max(initial=0) ** 0.5 or 1)
        C = L / unit / unit[:, None]
        if (gap := np.abs(C - C.T)).max(initial=0) > slack:
            i, j = np.unravel_index(gap.argmax(), gap.shape)
            raise InputError(
                f"L is not symmetric: L[{i}, {j}] is {L[i, j]:.9g} but L[{j}, {i}] is "
                f"{L[j, i]:.9g}. If that is rounding error, pass (L + L.T) / 2."
            )
        F = C[:0]
        if C.any():
            from scipy import linalg

            R, order, rank, _ = linalg.lapack.dpstrf(C.T, tol=noise)
            F = np.tril(R.T[:, :rank])[np.argsort(order)].T
        if len(F) < len(C) and np.abs(C - F.T @ F).max() > slack:
            raise InputError(
                "L is not positive semidefinite: its smallest eigenvalue is "
                f"{np.linalg.eigvalsh(L)[0]:.3g}, so some subsets would have negative probability. "
                "Build it as V.T @ V, or pass V to LEnsemble.from_features."
            )
        return cls(*_unit_columns(F, log_of("L", lengths)))

    @classmethod
    def of_features(cls, V: Floats, log_quality: Floats) -> Factor:
        """V is overwritten."""
        V, log_quality = _unit_columns(V, log_quality)
        return cls(_independent_rows(V), log_quality)

    def columns(self, log_scale: float = 0) -> Floats:
        """F with L = F'F * exp(2 * log_scale)."""
        return self.features * np.exp(self.log_quality - log_scale)

    def log_minor(self, items: Ints) -> float:
        heights = np.abs(np.linalg.qr(self.features[:, items], mode="raw")[0].diagonal())
        if len(heights) < len(items) or (heights <= RANK_TOLERANCE).any():
            return -np.inf
        return 2 * float(np.log(heights).sum() + self.log_quality[items].sum())

    def given(self, included: Ints, excluded: Ints) -> Factor:
        """The Schur complement: what each other item adds to the span of those included."""
        Q = np.linalg.qr(self.features[:, included], mode="complete").Q
        V = Q[:, len(included) :].T @ self.features
        V[:, excluded] = V[:, np.linalg.norm(V, axis=0) <= RANK_TOLERANCE] = 0
        # Rank is judged before the residuals are scaled up, and their rounding error with them.
        return Factor(*_unit_columns(_independent_rows(V), self.log_quality))

    @cached_property
    def spectrum(self) -> Spectrum:
        """By the cheapest method that keeps the digits of the smallest eigenvalue."""
        if len(self.features) == 0:
            return Spectrum(self.features.T, np.zeros(0))
        live = self.log_quality[self.log_quality > -np.inf]
        if np.ptp(live) > np.log(1e250):
            raise InputError(
                "The items' qualities span more than 250 orders of magnitude, which is past what "
                "floats can hold. Set the negligible ones to 0."
            )
        log_scale = float(live.max() + live.min()) / 2
        F = self.columns(log_scale)
        dual = len(F) < F.shape[1]
        values, vectors = np.linalg.eigh(F @ F.T if dual else F.T @ F)
        if _is_conditioned(values):
            roots = np.sqrt(values)
            U = F.T @ (vectors / roots) if dual else vectors
        elif np.ptp(live) < np.log(1e3):
            U, roots, _ = np.linalg.svd(F.T, full_matrices=False)
        else:  # Jacobi rotations are slow, but lose nothing to qualities of any spread
            from scipy import linalg

            roots, U, _, scale, *_ = linalg.lapack.dgejsv(F.T, joba=2, jobu=0, jobv=3, jobr=0)
            roots = roots * (scale[0] / scale[1])
        U[self.log_quality == -np.inf] = 0
        return Spectrum(np.ascontiguousarray(U), 2 * np.log(roots), 2 * log_scale)


def _is_conditioned(eigenvalues: Array) -> bool:
    return bool(eigenvalues[0] > _WELL_CONDITIONED * eigenvalues[-1])


def _independent_rows(V: Array) -> Array:
    """Features with the same inner products and no more rows than their rank."""
    if not V.any():
        return V[:0]
    if len(V) <= V.shape[1] and _is_conditioned(np.linalg.eigvalsh(V @ V.T)):
        return V
    from scipy import linalg

    R, order = linalg.qr(V, mode="r", pivoting=True)
    return R[: np.sum(np.abs(R.diagonal()) > RANK_TOLERANCE)][:, np.argsort(order)]


def _unit_columns(V: Floats, log_quality: Floats) -> tuple[Floats, Floats]:
    """Move each column's length, in place, into its quality."""
    V[:, log_quality == -np.inf] = 0
    for norm in np.inf, 2:  # by the largest entry first, so that no square overflows
        lengths = np.linalg.norm(V, norm, axis=0) if len(V) else np.zeros(V.shape[1])
        V /= np.where(lengths > 0, lengths, 1)
        log_quality = log_quality + log_of("V", lengths)
    return V, log_quality
