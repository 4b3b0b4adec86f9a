"""The theorems, each stated once by calling the reference functions that it is about.

Examples
--------
>>> import refimpl as ri
>>> ri.theorems.normalization.prove().proved
True
"""

import pkgutil
from collections.abc import Iterator
from difflib import get_close_matches
from importlib import import_module

from refimpl._types import Seed
from refimpl.errors import InputError
from refimpl.theorems._core import Kind, Refuted, Report, Theorem, Undecided, theorem
from refimpl.theorems._steps import AtMost, Differ, Equal, Let, Step

__all__ = [
    "AtMost",
    "Differ",
    "Equal",
    "Kind",
    "Let",
    "Refuted",
    "Report",
    "Step",
    "Theorem",
    "Undecided",
    "catalogue",
    "theorem",
    "verify",
]


def catalogue() -> list[Theorem]:
    """Every theorem, by module and then in the order in which the module states them."""
    names = [found.name for found in pkgutil.iter_modules(__path__) if found.name[0] != "_"]
    return [
        value
        for module in (import_module(f"{__name__}.{name}") for name in names)
        for value in vars(module).values()
        if isinstance(value, Theorem) and value.claim.__module__ == module.__name__
    ]


def verify(name: str | None = None, rng: Seed = 0) -> Iterator[Report]:
    """Prove and check one theorem or all of them, yielding each report as it is ready.

    Raises `Refuted` or `Undecided` at the first theorem that fails.
    """
    entries = {entry.name: entry for entry in catalogue()}
    if name is not None and name not in entries:
        choices = ", ".join(get_close_matches(name, entries) or entries)
        raise InputError(f"There is no theorem named {name!r}. Try {choices}.")
    for entry in entries.values() if name is None else [entries[name]]:
        yield entry.prove()
        yield entry.check(rng)


def __getattr__(name: str) -> Theorem:
    for entry in [] if name.startswith("_") else catalogue():
        if entry.name == name:
            return entry
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *(entry.name for entry in catalogue())]
