"""Projection, search and validation, on arrays."""
