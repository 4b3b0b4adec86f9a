"""The errors and warnings that refimpl raises on purpose."""


class InputError(ValueError):
    """The data or the options cannot be used. The message names the cause and the fix."""


class PerfectFit(InputError):
    """The response is an exact linear function of `terms` and the forced ones."""

    def __init__(self, message: str, terms: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)


class AccuracyWarning(UserWarning):
    """A result is less accurate than was asked for. The result says by how much."""
