"""A formula's response, terms and offset.

A sum of column names is split here. Anything richer goes to formulaic's parser, with every column
name replaced by an alias first, so that no name is ever read as code.
"""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

from refimpl.errors import InputError
from refimpl.inputs.messages import unknown
from refimpl.inputs.tables import MAX_COLUMNS

_MAX_PRODUCTS = 2 * MAX_COLUMNS  # a:b and b:a are both formed
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_."
_SUMMAND = re.compile(r"\s*([+-]?)\s*(?:`([^`]*)`|([^`+-]*[^`+\s-]))\s*")
_TOKEN = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'|\^|(?<![\w.])([^\W\d][\w.]*)(?![\w.])(?!=[^=])""")
_ALIAS = re.compile(r"\b_v(\d+)_")
_REPEATED = re.compile(r"(_v\d+_)(?:\s*:\s*\1)+")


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
"""A column's name, or an expression. A term is a product of parts."""


@dataclass(frozen=True)
class Formula:
    response: Part
    terms: list[tuple[Part, ...]]
    offset: Code | None = None


def columns_in(parts: Sequence[Part]) -> list[str]:
    """The columns that the parts read, each once."""
    names: list[str] = []
    for part in parts:
        names.extend([part] if isinstance(part, str) else part.columns.values())
    return list(dict.fromkeys(names))


def parse(text: str, columns: list[str], dot: list[str]) -> Formula:
    """Read a formula. A "." stands for the columns in `dot` that the response does not use."""
    left, tilde, right = text.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise InputError(
            f"The formula {text!r} needs a response and predictors, as in 'y ~ a + b' or 'y ~ .'."
        )
    known = set(columns)
    response = left.strip().removeprefix("`").removesuffix("`")
    names = _parse_sum(right, known, [name for name in dot if name != response])
    if response in known and names is not None:
        return Formula(response, [(name,) for name in names])
    return _parse_with_formulaic(text, columns, dot)


def _parse_sum(text: str, known: set[str], dot: list[str]) -> list[str] | None:
    """The names in ``a + b`` or ``. - c``; None if there is more to it than that."""
    names: dict[str, None] = {}
    start = 0
    while start < len(text):
        match = _SUMMAND.match(text, start)
        if match is None or (start and not match[1]):
            return None
        sign, quoted, bare = match.groups()
        if bare in ("0", "1") or not (bare == "." or (quoted or bare) in known):
            return None
        for name in dot if bare == "." else [quoted or bare]:
            if sign == "-":
                names.pop(name, None)
            else:
                names[name] = None
        start = match.end()
    return list(names)


def _with_aliases(text: str, columns: list[str]) -> str:
    where = {name: j for j, name in enumerate(columns)}

    def replace(token: re.Match[str]) -> str:
        quoted, bare = token.groups()
        if token[0] == "^":  # R's power, which inside I() would be Python's exclusive or
            return "**"
        if quoted is not None and quoted not in where:
            raise unknown("column", quoted, columns)
        if quoted is not None:
            return f"_v{where[quoted]}_"
        if bare is None:
            return token[0]
        if text.startswith("(", token.end()):  # a function, or a column's method
            owner, _, method = bare.rpartition(".")
            return f"_v{where[owner]}_.{method}" if owner in where and owner != "np" else bare
        return f"_v{where[bare]}_" if bare in where else bare

    aliased = _TOKEN.sub(replace, text)
    return _REPEATED.sub(lambda run: f"I({run[1]} ** {run[0].count(':') + 1})", aliased)


def _parse_with_formulaic(text: str, columns: list[str], dot: list[str]) -> Formula:
    import formulaic
    from formulaic.errors import FormulaicError

    def name_of(alias: re.Match[str]) -> str:
        return columns[int(alias[1])]

    def part(source: str) -> Part:
        if alias := _ALIAS.fullmatch(source):
            return name_of(alias)
        used = {alias[0]: name_of(alias) for alias in _ALIAS.finditer(source)}
        return Code(_ALIAS.sub(name_of, source), source, used)

    def terms_of(side: str, available: Sequence[str] = ()) -> list[list[str]]:
        try:
            # The stand-in response is there because formulaic expands "." only beside one.
            parsed = formulaic.Formula(
                f"_ ~ {side}",
                _ordering="none",
                _context={"__formulaic_variables_available__": available},
            ).rhs
            return [[factor.expr for factor in term.factors] for term in parsed]
        except (FormulaicError, SyntaxError, AttributeError, ValueError) as error:
            reason = _ALIAS.sub(name_of, str(error).partition("\n")[0])
            raise InputError(f"The formula {text!r} cannot be read: {reason}") from None

    left, _, right = _with_aliases(text, columns).partition("~")
    if left.strip().startswith("cbind("):
        raise InputError("Give the successes as the response, and the trials as weights.")
    for side in (left, right):
        _check_operators(_outside_calls(side), columns, len(dot))
    responses = [term for term in terms_of(left) if term != ["1"]]
    if len(responses) != 1 or len(responses[0]) != 1:
        raise InputError(
            f"The formula {text!r} must have one response. Put arithmetic inside I(), and "
            "a name with spaces or operators inside backticks."
        )
    response = part(responses[0][0])
    free = set(dot).difference(columns_in([response]))
    in_offset = "".join(re.findall(r"\boffset\((?:[^()]|\([^()]*\))*\)", right))
    free.difference_update(map(name_of, _ALIAS.finditer(in_offset)))
    found = terms_of(right, [f"_v{j}_" for j, name in enumerate(columns) if name in free])
    if ["1"] not in found:
        raise InputError("Every model has an intercept. Remove '- 1' or '0 +' from the formula.")
    offsets = [source for term in found for source in term if source.startswith("offset(")]
    if any([source] not in found for source in offsets) or len(set(offsets)) < len(offsets):
        raise InputError("An offset cannot be part of an interaction. Add it to the formula alone.")
    terms = [tuple(map(part, term)) for term in found if term != ["1"] and term[0] not in offsets]
    offset = part(" + ".join(f"I{source[6:]}" for source in offsets)) if offsets else None
    assert not isinstance(offset, str)
    return Formula(response, terms, offset)


def _outside_calls(text: str) -> str:
    """The formula with "?" for each function call or pair of braces."""
    kept, depth = "", 0
    for character in text:
        if depth:
            depth += (character in "({") - (character in ")}")
        elif character == "{" or (character == "(" and kept[-1:].isalnum()):
            kept, depth = f"{kept.rstrip(_NAME_CHARACTERS)}?", 1
        else:
            kept += character
    return kept


def _check_operators(outline: str, columns: list[str], dot: int) -> None:
    """Refuse what formulaic would ignore, read as something else, or take hours to expand."""
    if "|" in outline:
        raise InputError("Random effects and multi-part formulas ('|') are not supported.")
    if re.search(r"_v\d+_\s*\*\*", outline):
        raise InputError("In a formula x**2 and x^2 mean x alone. For a square, write I(x**2).")
    outline = _ALIAS.sub("?", outline).replace("%in%", ":")
    if stray := re.search(r"[^\W\d][\w.]*", outline):
        raise unknown("column", stray[0], columns)

    def count(expression: str) -> int:
        def power(text: str) -> int:
            base, *exponents = [int(digits) for digits in re.findall(r"\d+", text)] or [1]
            return base ** min(prod(exponents), 64)

        return sum(
            prod(1 + prod(map(power, crossed.split(":"))) for crossed in summand.split("*")) - 1
            for summand in re.split("[-+/]", expression)
        )

    sizes = outline.replace("**", "^").replace(".", f" {dot} ").replace("?", " 1 ")
    while group := re.search(r"\(([^()]*)\)", sizes):
        sizes = sizes.replace(group[0], f" {min(count(group[1]), _MAX_PRODUCTS + 1)} ")
    if count(sizes) > _MAX_PRODUCTS:
        raise InputError(
            f"The formula expands to more products than the limit of {_MAX_PRODUCTS:,}. "
            "Cross fewer variables, or to a lower order."
        )
