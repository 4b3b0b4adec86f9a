"""The one tolerance that decides rank."""

RANK_TOLERANCE = 1e-10
"""A centred column of unit length is redundant if its residual on others is shorter than this."""
