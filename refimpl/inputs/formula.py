"""A formula's response, terms and offset.

The grammar is R's as formulaic reads it, and the tests hold the two together. A column's name is
never read as code: inside an expression it is replaced by an alias.
"""

from __future__ import annotations

import ast
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby

from refimpl.errors import InputError
from refimpl.inputs.messages import unknown
from refimpl.inputs.tables import MAX_COLUMNS

MAX_PRODUCTS = 2 * MAX_COLUMNS  # a:b and b:a are both formed

_SIDES = re.compile(r"((?:`[^`]*`|[^~])*)~(.*)", re.DOTALL)
_SUMMAND = re.compile(r"\s*([^`+-]*[^`+\s-])\s*(?=[+-]|$)")
_TOKEN = re.compile(r"\s*(?:`([^`]*)`|([^\W\d][\w.]*)|(\*\*|%in%|\d+|\S))")
_BRACKET = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|([(\[{])|([)\]}])""")
_WORD = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'|\^|(?<![\w.])([^\W\d][\w.]*)(?![\w.])(?!=[^=])""")
_ALIAS = re.compile(r"\b_v\d+_")


@dataclass(frozen=True)
class Code:
    """A Python expression in a formula, such as ``log(x)``."""

    label: str
    """As the user would write it."""
    source: str
    """With aliases for the column names."""
    columns: dict[str, str] = field(compare=False)
    """The column that each alias stands for."""

    def __str__(self) -> str:
        return self.label


Part = str | Code
"""A column's name, or an expression. A term is a product of parts; the intercept, of none."""
Terms = dict[frozenset[Part], tuple[Part, ...]]
"""Terms in order, each once however its parts are ordered."""
Token = str | tuple[Part]
"""An operator or a number; or a term of one part."""


@dataclass(frozen=True)
class Formula:
    response: Part
    terms: list[tuple[Part, ...]]
    offset: Code | None = None


def columns_in(parts: Iterable[Part]) -> list[str]:
    """The columns that the parts read, each once."""
    names: list[str] = []
    for part in parts:
        names.extend([part] if isinstance(part, str) else part.columns.values())
    return list(dict.fromkeys(names))


def parse(text: str, columns: list[str], dot: list[str]) -> Formula:
    """Read a formula. A "." stands for those of `dot` that the response and offset do not use."""
    sides = _SIDES.fullmatch(text)
    if not (sides and sides[1].strip() and sides[2].strip()):
        raise InputError(
            f"The formula {text!r} needs a response and predictors, as in 'y ~ a + b' or 'y ~ .'."
        )
    if sides[1].strip().startswith("cbind("):
        raise InputError("Give the successes as the response, and the trials as weights.")
    aliases = {name: f"_v{j}_" for j, name in enumerate(columns)}
    try:
        before, after = (side.strip() for side in sides.groups())
        left: list[Token] = [(before,)] if before in aliases else _tokens(before, aliases)
        right = _tokens(after, aliases)
        match [token for token in left if token not in ("(", ")")]:
            case [tuple((response,))]:
                parts = [token[0] for token in right if isinstance(token, tuple)]
            case _:
                raise InputError(
                    f"The formula {text!r} must have one response. Put arithmetic inside I(), "
                    "and a name with spaces or operators inside backticks."
                )
        taken = set(columns_in([response, *filter(_is_offset, parts)]))
        terms = _Parser(right, [name for name in dot if name not in taken], aliases).whole()
    except SyntaxError as error:
        raise InputError(f"The formula {text!r} cannot be read: {error.msg}.") from None
    offsets = [term for term in terms if any(map(_is_offset, term))]
    if any(len(term) > 1 for term in offsets):
        raise InputError("An offset cannot be part of an interaction. Add it to the formula alone.")
    return Formula(response, [term for term in terms if term not in offsets], _total(offsets))


def _is_offset(part: Part) -> bool:
    return isinstance(part, Code) and part.source.startswith("offset(")


def _total(offsets: list[tuple[Part, ...]]) -> Code | None:
    codes = [part for (part,) in offsets if isinstance(part, Code)]
    source = " + ".join("I" + code.source.removeprefix("offset") for code in codes)
    columns = {alias: name for code in codes for alias, name in code.columns.items()}
    return _labelled(source, columns) if codes else None


def _labelled(source: str, columns: dict[str, str]) -> Code:
    return Code(_ALIAS.sub(lambda alias: columns.get(alias[0], alias[0]), source), source, columns)


def _tokens(text: str, aliases: dict[str, str]) -> list[Token]:
    tokens: list[Token] = []
    end = 0
    while match := _TOKEN.match(text, end):
        # A whole summand that is a column's name, such as "weight (kg)", needs no backticks.
        summand = _SUMMAND.match(text, end) if not tokens or tokens[-1] in ("+", "-") else None
        quoted, name, symbol = match.groups()
        end = match.end()
        if summand and summand[1] in aliases and summand[1] not in ("0", "1", "."):
            tokens.append((summand[1],))
            end = summand.end()
        elif symbol == "{":
            end = _closing(text, match.start(3))
            tokens.append((_expression(text[match.end() : end - 1], aliases),))
        elif symbol:
            tokens.append("**" if symbol == "^" else symbol)
        elif name and text.startswith(("(", "["), end):
            while text.startswith(("(", "[", "."), end):
                end = _closing(text, end)
            tokens.append((_expression(text[match.start(2) : end], aliases),))
        elif (name or quoted) in aliases:
            tokens.append((name or quoted,))
        else:
            raise unknown("column", name or quoted, aliases)
    return tokens


def _closing(text: str, start: int) -> int:
    """Where the first bracket from `start` on has been closed."""
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += bool(bracket[1]) - bool(bracket[2])
        if bracket[2] and not depth:
            return bracket.end()
    raise SyntaxError("a bracket is never closed")


def _expression(text: str, aliases: dict[str, str]) -> Part:
    columns: dict[str, str] = {}

    def replace(word: re.Match[str]) -> str:
        quoted, bare = word.groups()
        if word[0] == "^":  # R's power would be Python's exclusive or
            return "**"
        if quoted is not None and quoted not in aliases:
            raise unknown("column", quoted, aliases)
        # Names may hold dots, so the column is the longest name that the word starts with.
        name, attribute = quoted or bare or "", ""
        called = bool(bare) and text.startswith("(", word.end())
        while name and (name not in aliases or (called and not attribute)):
            name = name.rpartition(".")[0]
            attribute = bare[len(name) :]
        if not name or (name in ("np", "contr") and attribute):
            return word[0]
        columns[aliases[name]] = name
        return aliases[name] + attribute

    source = ast.unparse(ast.parse(f"({_WORD.sub(replace, text)})", mode="eval"))
    return columns.get(source) or _labelled(source, columns)


class _Parser:
    """Recursive descent: a method for each level of precedence, from the loosest."""

    def __init__(self, tokens: list[Token], dot: list[str], aliases: dict[str, str]) -> None:
        self.tokens, self.dot, self.aliases = deque(tokens), dot, aliases

    def whole(self) -> list[tuple[Part, ...]]:
        if "|" in self.tokens:
            raise InputError("Random effects and multi-part formulas ('|') are not supported.")
        terms = self.sum(_terms([()]))
        if self.tokens:
            raise self.unexpected()
        if terms.pop(frozenset(), None) is None:
            raise InputError("Every model has an intercept. Remove '- 1' or '0 +'.")
        return list(terms.values())

    def sum(self, terms: Terms) -> Terms:
        while True:
            minus = False
            while sign := self.take("+", "-"):
                minus ^= sign == "-"
            if number := self.take("0", "1"):
                minus, operand = minus ^ (number == "0"), _terms([()])
            else:
                operand = self.crossing()
            for key, term in operand.items():
                terms.pop(key, None) if minus else terms.setdefault(key, term)
            if not self.tokens or self.tokens[0] not in ("+", "-"):
                return terms

    def crossing(self) -> Terms:
        left = self.interaction()
        while operator := self.take("*", "/", "%in%"):
            right = self.interaction()
            if operator == "%in%":
                left, right = right, left
            if operator == "*":
                left = _terms([*left.values(), *right.values(), *_times(left, right).values()])
            else:
                outer = _terms([tuple(dict.fromkeys(p for term in left.values() for p in term))])
                left = _terms([*left.values(), *_times(outer, right).values()])
        return left

    def interaction(self) -> Terms:
        operands = [self.power()]
        while self.take(":"):
            operands.append(self.power())
        factors = []
        for operand, run in groupby(operands):
            match list(operand.values()), len(list(run)):
                case [(str(name),)], count if count > 1:  # x:x is a square
                    factors.append(_terms([(_expression(f"I(`{name}`^{count})", self.aliases),)]))
                case _, count:
                    factors += [operand] * count
        return reduce(_times, factors)

    def power(self) -> Terms:
        dot = self.tokens and self.tokens[0] == "."
        result = base = self.atom()
        if not self.take("**"):
            return base
        if len(base.keys() - {frozenset()}) == 1 and not dot:
            raise InputError("In a formula x**2 and x^2 mean x alone. For a square, write I(x**2).")
        bracket = self.take("(")
        order = self.take(*map(str, range(1, 100)))
        if not isinstance(order, str) or (bracket and not self.take(")")):
            raise self.unexpected()
        for _ in range(1, min(int(order), len(base))):
            result = _times(result, base)
        return result

    def atom(self) -> Terms:
        if self.take("."):
            return _terms((name,) for name in self.dot)
        if self.take("("):
            terms = self.sum({})
            if self.take(")"):
                return terms
        elif self.tokens and isinstance(term := self.tokens[0], tuple):
            self.tokens.popleft()
            return _terms([term])
        raise self.unexpected()

    def take(self, *symbols: str) -> Token | None:
        return self.tokens.popleft() if self.tokens and self.tokens[0] in symbols else None

    def unexpected(self) -> SyntaxError:
        if not self.tokens:
            return SyntaxError("it ends too soon")
        token = self.tokens[0]
        shown = token if isinstance(token, str) else str(token[0])
        return SyntaxError(f"{shown!r} is out of place; arithmetic goes inside I()")


def _terms(terms: Iterable[tuple[Part, ...]]) -> Terms:
    unique: Terms = {}
    for term in terms:
        unique.setdefault(frozenset(term), term)
    return unique


def _times(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > MAX_PRODUCTS:
        raise InputError(
            f"The formula expands to more products than the limit of {MAX_PRODUCTS:,}. "
            "Cross fewer variables, or to a lower order."
        )
    return _terms(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())
