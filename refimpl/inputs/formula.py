"""A formula's terms, and which of them are parents of which.

A sum of column names is split here. Anything richer goes to formulaic's parser, with every column
name replaced by an alias first, so that no name is ever read as code.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from refimpl.errors import InputError
from refimpl.inputs.messages import unknown

_SUMMAND = re.compile(r"\s*([+-]?)\s*(?:`([^`]*)`|([^`+-]*[^`+\s-]))\s*")
_TOKEN = re.compile(r"""`([^`]*)`|"[^"]*"|'[^']*'|\^|(?<![\w.])([^\W\d][\w.]*)(?![\w.])(?!=[^=])""")
_ALIAS = re.compile(r"\b_v(\d+)_")
_REPEATED = re.compile(r"(_v\d+_)(?:\s*:\s*\1)+")

Monomial = frozenset[tuple[str, int]]
"""A product of variables, each with its power."""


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
        if not used and "(" not in source:
            raise unknown("column", source, columns)
        return Code(_ALIAS.sub(name_of, source), source, used)

    def terms_of(side: str, available: Sequence[str] = ()) -> list[list[str]]:
        try:
            # The stand-in response is there because formulaic expands "." only beside one.
            parsed = formulaic.Formula(
                f"_ ~ {side}",
                _ordering="none",
                _context={"__formulaic_variables_available__": available},
            ).rhs  # type: ignore[attr-defined]
            return [[factor.expr for factor in term.factors] for term in parsed]
        except (FormulaicError, SyntaxError, AttributeError, ValueError) as error:
            reason = _ALIAS.sub(name_of, str(error).partition("\n")[0])
            raise InputError(f"The formula {text!r} cannot be read: {reason}") from None

    left, _, right = _with_aliases(text, columns).partition("~")
    _refuse_unsupported(left, right)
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
    offsets = [term[0] for term in found if term[0].startswith("offset(")]
    terms = [tuple(map(part, term)) for term in found if term != ["1"] and term[0] not in offsets]
    offset = part(" + ".join(f"I{source[6:]}" for source in offsets)) if offsets else None
    assert not isinstance(offset, str)
    return Formula(response, terms, offset)


def _refuse_unsupported(left: str, right: str) -> None:
    """Refuse habits from R that formulaic would read as something else."""
    if left.strip().startswith("cbind("):
        raise InputError("Give the successes as the response, and the trials as weights.")
    outside = _outside_calls(right)
    if "|" in outside:
        raise InputError("Random effects and multi-part formulas ('|') are not supported.")
    if re.search(r"_v\d+_\s*\*\*", outside):
        raise InputError("In a formula x**2 and x^2 mean x alone. For a square, write I(x**2).")


def _outside_calls(text: str) -> str:
    """The formula without the Python code in its function calls and braces."""
    kept, depth = [], 0
    for previous, character in zip(f" {text}", text, strict=False):
        if depth:
            depth += (character in "({") - (character in ")}")
        elif character == "{" or (character == "(" and previous.isalnum()):
            depth = 1
        else:
            kept.append(character)
    return "".join(kept)


def monomial(term: Sequence[Part]) -> Monomial:
    """The term as a product of powers, whatever the origin and units of each variable."""
    powers: Counter[str] = Counter()
    for part in term:
        if isinstance(part, str):
            powers[part] += 1
        else:
            powers += _powers(ast.parse(part.source, mode="eval").body, part.columns)
    return frozenset(powers.items())


def _powers(node: ast.expr, columns: dict[str, str]) -> Counter[str]:
    def power(base: ast.expr, exponent: float) -> Counter[str]:
        return Counter({name: k * int(exponent) for name, k in _powers(base, columns).items()})

    match node:
        case ast.Call(ast.Name("I" | "center" | "scale" | "standardize"), [inner]):
            return _powers(inner, columns)
        case ast.Call(ast.Attribute(attr="square"), [base]):
            return power(base, 2)
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(k) | float(k))) | ast.Call(
            ast.Attribute(attr="power"), [base, ast.Constant(int(k) | float(k))]
        ) if k in range(1, 100):
            return power(base, k)
        case ast.BinOp(
            inner, ast.Add() | ast.Sub() | ast.Mult() | ast.Div(), ast.Constant()
        ) | ast.BinOp(ast.Constant(), ast.Add() | ast.Sub() | ast.Mult(), inner):
            return _powers(inner, columns)
        case ast.BinOp(left, ast.Mult(), right):
            return _powers(left, columns) + _powers(right, columns)
    source = ast.unparse(node)
    return Counter([columns.get(source, source)])


def parents(terms: Sequence[tuple[Part, ...]]) -> list[tuple[int, ...]]:
    """For each term, the others that divide it: a and b for a:b, and x for I(x**2)."""
    found: list[tuple[int, ...]] = [()] * len(terms)
    composite = [j for j, term in enumerate(terms) if len(term) > 1 or isinstance(term[0], Code)]
    if not composite:
        return found
    monomials = [monomial(term) for term in terms]
    having: dict[Monomial, list[int]] = {}
    for j, key in enumerate(monomials):
        having.setdefault(key, []).append(j)
    for j in composite:
        choices = [[(name, k) for k in range(top + 1)] for name, top in monomials[j]]
        divisors = {frozenset(pair for pair in pick if pair[1]) for pick in product(*choices)}
        found[j] = tuple(sorted(i for d in divisors - {monomials[j]} for i in having.get(d, ())))
    return found
