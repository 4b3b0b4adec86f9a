"""Frames, formulas, files and posterior objects become checked arrays, once."""

from refimpl.inputs.design import Design, Rows, read_design

__all__ = ["Design", "Rows", "read_design"]
