"""A theorem is one claim, run on symbols to prove it and on numbers to check it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from refimpl._checks import generator
from refimpl._types import Seed
from refimpl.errors import InputError
from refimpl.theorems._steps import Let, Step

Claim = Callable[..., Iterable[Step]]
Sizes = Sequence[Mapping[str, Any]]


class Refuted(AssertionError):
    """A step of the claim is false."""


class Undecided(AssertionError):
    """A step of the claim could be neither shown nor refuted."""


class Kind(StrEnum):
    """How much of a theorem the machine verifies."""

    EVERY_DIMENSION = "proved for every dimension"
    FIXED_SIZES = "proved at fixed sizes"
    NUMBERS_ONLY = "only checked on numbers"


@dataclass(frozen=True, repr=False)
class Report:
    """What one call of `prove` or `check` showed. Print it."""

    name: str
    verdict: str
    shown: tuple[str, ...]
    """Each step, with the dimensions at which it was shown."""
    proved: bool

    def __repr__(self) -> str:
        return "\n".join([f"{self.name}: {self.verdict}", *(f"  - {s}" for s in self.shown)])


@dataclass(frozen=True, repr=False, eq=False)
class Theorem:
    """A claim about reference functions, with the means to prove it and to check it.

    Attributes
    ----------
    name, statement, proof : str
        The proof is in words, and is for every dimension whatever the `kind`.
    kind : Kind
        Proved for every dimension, proved at fixed sizes, or only checked on numbers.
    calls : dict
        The reference functions that the claim runs, by the names that `variant` takes.
    """

    claim: Claim
    kind: Kind
    proved_at: Sizes
    checked_at: Sizes
    trials: int
    lemma: Claim | None
    swaps: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.claim.__name__

    @property
    def statement(self) -> str:
        return inspect.cleandoc(self.claim.__doc__ or "").partition("\nProof.")[0].strip()

    @property
    def proof(self) -> str:
        return inspect.cleandoc(self.claim.__doc__ or "").partition("\nProof.")[2].strip()

    @property
    def calls(self) -> dict[str, Callable[..., Any]]:
        given = {**_swappable(self.claim), **self.swaps}
        return {name: value for name, value in given.items() if callable(value)}

    def __repr__(self) -> str:
        return f"{self.name} ({self.kind})\n{self.statement}"

    def variant(self, **swaps: Any) -> Theorem:
        """The same claim about other functions, such as a wrong one or your own."""
        known = {**_swappable(self.claim), **_swappable(self.lemma)}
        if unknown := sorted(swaps.keys() - known.keys()):
            raise InputError(f"{self.name} does not use {unknown}. Swap one of {sorted(known)}.")
        return replace(self, swaps={**self.swaps, **swaps})

    def prove(self) -> Report:
        """Run the claim on symbols. Raises `Refuted` or `Undecided` unless every step is shown.

        For a theorem that only numbers support, the report says so and its `proved` is False.
        """
        if self.kind is Kind.NUMBERS_ONLY:
            return Report(self.name, f"no proof by machine; {self.kind}, by check()", (), False)
        general = "every dimension" if self.kind is Kind.EVERY_DIMENSION else "as stated"
        runs = [(self.claim, sizes, _describe(sizes) or general) for sizes in self.proved_at]
        if self.lemma:
            runs.append((self.lemma, {}, "every dimension, by a lemma that calls no array code"))
        return Report(self.name, str(self.kind), self._show(Let(), runs), True)

    def check(self, rng: Seed = None) -> Report:
        """Run the claim on random numbers. Raises `Refuted` if a step fails."""
        runs = [(self.claim, sizes, _describe(sizes)) for sizes in self.checked_at]
        shown = self._show(Let(generator(rng)), runs * self.trials)
        cases = len(runs) * self.trials
        return Report(
            self.name, f"checked on numbers, {cases} case{'s' * (cases > 1)}", shown, False
        )

    def _show(self, let: Let, runs: list[tuple[Claim, Mapping[str, Any], str]]) -> tuple[str, ...]:
        places: dict[str, dict[str, None]] = {}
        for claim, sizes, place in runs:
            swaps = {name: f for name, f in self.swaps.items() if name in _swappable(claim)}
            steps = list(claim(let, **sizes, **swaps))
            if not steps:
                raise Undecided(f"{self.name} asserts nothing{_bracket([place])}.")
            for step in steps:
                verdict = step.proved() if let.symbolic else step.holds()
                where = f"{self.name}: '{step.label}'{_bracket([place])}"
                if verdict is None:
                    raise Undecided(f"{where} is undecided: SymPy cannot settle it.")
                if not verdict:
                    sides = "" if let.symbolic else f" The sides are {step.left} and {step.right}."
                    raise Refuted(f"{where} is false.{sides}")
                places.setdefault(step.label, {})[place] = None
        return tuple(label + _bracket(list(at)) for label, at in places.items())


def theorem(
    kind: Kind,
    *,
    prove: Sizes = ({},),
    check: Sizes = ({},),
    trials: int = 5,
    lemma: Claim | None = None,
) -> Callable[[Claim], Theorem]:
    """Make a `Theorem` of a generator ``claim(let, sizes..., *, reference functions...)``.

    The claim takes its values from `let` and yields steps. Its docstring is the statement, then a
    paragraph that starts with "Proof.". Its keyword-only arguments name the reference functions
    that it calls, so that `Theorem.variant` can swap them.

    Parameters
    ----------
    kind
        A claim is proved for every dimension if it has a `lemma`, or if it takes no sizes because
        its dimensions are symbols too.
    prove, check
        The sizes at which to run the claim on symbols, and `trials` times on numbers.
    lemma
        A second generator, run on symbols only, that argues with `MatrixSymbol` or scalars.
    """
    if kind is Kind.EVERY_DIMENSION and lemma is None and all(prove):
        raise TypeError("A proof at fixed sizes needs a lemma to hold for every dimension.")
    return lambda claim: Theorem(claim, kind, prove, check, trials, lemma)


def _swappable(claim: Claim | None) -> dict[str, Any]:
    return getattr(claim, "__kwdefaults__", None) or {}


def _describe(sizes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _bracket(places: list[str]) -> str:
    return f" [{'; '.join(places)}]" if any(places) else ""
