"""Determinantal point processes: laws on subsets under which similar items repel."""

from refimpl.dpp.ensemble import LEnsemble, greedy_map
from refimpl.dpp.minors import log_minors

__all__ = ["LEnsemble", "greedy_map", "log_minors"]
