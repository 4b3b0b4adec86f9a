"""The errors and warnings that refimpl raises on purpose."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Hint(NamedTuple):
    """An option that a message recommends, which each interface spells in its own way.

    ``Hint("missing", "drop")`` reads ``missing='drop'`` in Python, and ``--missing drop`` on the
    command line. `text` is the Python spelling where that is not a keyword argument.
    """

    option: str
    value: object = None
    text: str = ""

    def __str__(self) -> str:
        return self.text or f"{self.option}={'' if self.value is None else repr(self.value)}"


class Message(Exception):
    """An exception whose arguments, text and hints in turn, read as one message."""

    @property
    def hints(self) -> list[Hint]:
        return [part for part in self.args if isinstance(part, Hint)]

    def render(self, spell: Callable[[Hint], str]) -> str:
        """The message, with each hint as `spell` writes it."""
        return printable("".join(spell(p) if isinstance(p, Hint) else str(p) for p in self.args))

    def __str__(self) -> str:
        return self.render(str)


class InputError(Message, ValueError):
    """The data or the options cannot be used. The message names the cause and the fix.

    Examples
    --------
    >>> print(InputError("Pass ", Hint("missing", "drop"), " to drop those rows."))
    Pass missing='drop' to drop those rows.
    """


class MissingValues(InputError):
    """Some predictors have gaps, which could be imputed."""


class PerfectFit(InputError):
    """The response is an exact linear function of `terms` and the forced ones."""

    def __init__(self, message: str, terms: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)


class AccuracyWarning(Message, UserWarning):
    """A result is less accurate than was asked for. The result says by how much."""


_CONTROL = re.compile(r"[\x00-\t\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text with its control characters escaped, so that a name cannot instruct a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
