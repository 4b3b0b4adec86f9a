"""The mathematics in plain Python: one short function for each result."""
