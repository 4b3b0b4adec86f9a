"""Labelled results."""
