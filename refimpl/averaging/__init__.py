"""The model averaging engine, on arrays."""
