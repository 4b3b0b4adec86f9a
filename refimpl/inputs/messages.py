"""Phrases that the input errors share."""

from collections.abc import Iterable
from difflib import get_close_matches

from refimpl.errors import InputError


def listing(items: Iterable[object], limit: int = 8) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = [repr(str(item)[:80]) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def quoted(name: object) -> str:
    """A column's name as a formula writes it."""
    return str(name) if str(name).isidentifier() else f"`{name}`"


def leave_out(name: object) -> str:
    return f"Leave it out ('. - {quoted(name)}')"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest one that is."""
    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), list(folded), n=1)
    if close:
        hint = f"Did you mean {folded[close[0]]!r}?"
    else:
        hint = f"Choose from {listing(folded.values(), 12)}." if folded else "There are none."
    return InputError(f"There is no {kind} {name!r}. {hint}")
