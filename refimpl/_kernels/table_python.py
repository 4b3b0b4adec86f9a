"""A model's posterior as a function of its size and residual, stored as polynomials."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from refimpl._types import Floats, Ints

DEGREE = 5


class Table(NamedTuple):
    """Four functions of a model's rank s and residual share u.

    They are the log marginal likelihood, the posterior means of the shrinkage 1/(1 + g) and of its
    square, and the multiple of inv(X'X) that is the slopes' covariance given g, averaged over g.

    Each octave of 1 + multiple * F, where F is the model's F statistic, is cut into 2**bits equal
    cells. A kernel reads the cell and the place in it from that number's bits, with no logarithm.
    """

    coefficients: Floats
    """By rank, cell, power and function."""
    bits: int
    multiple: int
    """One less than a power of two, so that F = 1 is the edge of an octave."""
    freedom: int
    """The number of rows less the number of forced columns."""
    pole: float
    floor: float
    """The table covers u down to pole + floor; a smaller u counts as that."""


def look_up(table: Table, rank: Ints, u: Floats, functions: int = 4) -> Floats:
    """The four functions, or the first few, along a last axis."""
    gap = np.maximum(u - table.pole, table.floor)
    F = (1 - table.pole - gap) * (table.freedom - rank) / (gap * np.maximum(rank, 1))
    half_mantissa, exponent = np.frexp(1 + table.multiple * np.maximum(F, 0))
    place, cell = np.modf((2 * half_mantissa - 1) * 2**table.bits)
    cells = (exponent - 1) * 2**table.bits + cell.astype(int)
    polynomials = table.coefficients[rank, cells, :, :functions]
    return polyval(place[..., None], np.moveaxis(polynomials, -2, 0), tensor=False)
