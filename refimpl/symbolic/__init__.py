"""Derive a submodel's prior in SymPy, for a likelihood and a prior of your own."""

from refimpl.symbolic.calculus import NoClosedForm
from refimpl.symbolic.model import Model, Submodel

__all__ = ["Model", "NoClosedForm", "Submodel"]
