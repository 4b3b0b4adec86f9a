"""The public functions: each checks its input, runs an engine and labels the result."""
