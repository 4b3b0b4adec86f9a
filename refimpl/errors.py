"""The errors and warnings that refimpl raises on purpose."""


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the fix."""


class AccuracyWarning(UserWarning):
    """A result is less accurate than was asked for. The result says by how much."""
