"""Read an argument that gives a number to each term."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from refimpl._types import Floats
from refimpl.errors import InputError

ByTerm: TypeAlias = float | Sequence[float] | Floats | Mapping[str, float]


def numbers_in(name: str, given: Any) -> Floats:
    """The values alone, so that their range can be checked before the terms are known."""
    try:
        return np.array(list(dict(given).values()) if hasattr(given, "keys") else given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}={given!r} is not a number, or one for each term.") from None


def by_term(name: str, given: Any, terms: tuple[str, ...]) -> Floats:
    """One number for all terms, one for each in order, or a dict or Series by name."""
    values = numbers_in(name, given)
    if hasattr(given, "keys"):
        return values[positions(name, list(given.keys()), terms)]
    if values.shape not in ((), (len(terms),)):
        raise InputError(
            f"{name} has {values.size} values for {len(terms)} candidate terms. Give one for "
            "each term that is not forced, in order or in a dict by name."
        )
    return np.full(len(terms), values)


def positions(name: str, labels: list[Any], terms: tuple[str, ...]) -> list[int]:
    """Where each term stands among the labels of a dict, Series or DataFrame."""
    position = {str(label): i for i, label in enumerate(labels)}
    if missing := [term for term in terms if term not in position]:
        raise InputError(
            f"{name} has no entry for the term {missing[0]!r}. Give one for each term that is "
            "not forced."
        )
    return [position[term] for term in terms]
