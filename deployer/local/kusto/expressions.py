"""The scalar expressions that the local cloud can type, and the fewer that it can compute."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from deployer.local.kusto.errors import BadSyntax, Unresolved
from deployer.local.kusto.model import Columns, Row
from deployer.local.kusto.reader import Reader, split
from deployer.local.kusto.scalars import TYPES, coerce, length_of, member, stamp

_CASTS = {f"to{name}": kind for name, kind in TYPES.items()} | {"parse_json": "dynamic"}
_NUMBERS = ("int", "long", "real")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "=~": lambda text, other: text.lower() == other.lower(),
    "contains": lambda text, part: part.lower() in text.lower(),
    "startswith": lambda text, part: text.lower().startswith(part.lower()),
    "has": lambda text, term: bool(re.search(rf"(?i)(?<![^\W_]){re.escape(term)}(?![^\W_])", text)),
}


@dataclass(frozen=True)
class Expression:
    kind: str = ""  # "" if the type is not known
    compute: Callable[[Row], Any] | None = None
    column: str = ""  # the column, if it is nothing more


def constant(kind: str, value: Any) -> Expression:
    return Expression(kind, lambda _: value)


def _applied(kind: str, function: Callable[..., Any], *operands: Expression) -> Expression:
    steps = [operand.compute for operand in operands if operand.compute]
    if len(steps) < len(operands):
        return Expression(kind)
    return Expression(kind, lambda row: function(*(step(row) for step in steps)))


@dataclass
class Compiler:
    columns: Columns
    is_bound: Callable[[str], bool]  # whether a name that is no column means something else
    now: datetime

    def compile(self, text: str) -> Expression:
        reader = Reader(text)
        try:
            expression = self._comparison(reader)
            while reader.accept("and"):
                expression = _applied("bool", lambda a, b: a and b, expression, self._comparison(reader))
        except BadSyntax:  # the grammar here is only a small part of Kusto's
            return Expression()
        return expression if reader.done else Expression()

    def column(self, name: str) -> Expression:
        return Expression(self.columns[name], operator.itemgetter(list(self.columns).index(name)), name)

    def _comparison(self, reader: Reader) -> Expression:
        left = self._path(reader)
        test = reader.accept("==", "!=", *_ORDERINGS, *_TEXT_TESTS)
        return _compared(left, test, self._path(reader)) if test else left

    def _path(self, reader: Reader) -> Expression:
        value = self._primary(reader)
        while value.kind == "dynamic" and (step := reader.accept(".", "[")):
            if step == "[":
                key = self._path(reader)
                reader.expect("]")
            else:
                key = constant("string", reader.name() if reader.peek() == "[" else reader.advance().text)
            value = _applied("dynamic", member, value, key)
        return value

    def _primary(self, reader: Reader) -> Expression:
        if literal := reader.literal():
            return constant(*literal)
        if reader.peek() == "(":
            return self.compile(reader.group())
        name = reader.name()
        if reader.peek() == "(":
            return self._call(name, split(reader.group(), ","))
        if name in self.columns:
            return self.column(name)
        if not self.is_bound(name):
            raise Unresolved(name, "scalar")
        return Expression()

    def _call(self, name: str, arguments: list[str]) -> Expression:
        if name == "now" and not arguments:
            return constant("datetime", stamp(self.now))
        if name in ("bin", "floor") and arguments:
            return Expression("datetime" if self.compile(arguments[0]).kind == "datetime" else "")
        if len(arguments) != 1 or name not in (*_CASTS, "ago", "isnotempty", "isnotnull"):
            return Expression()
        operand = self.compile(arguments[0])
        if name == "ago":
            if operand.kind != "timespan":
                return Expression("datetime")
            return _applied(
                "datetime", lambda length: length and stamp(self.now - length_of(length)), operand
            )
        if name in _CASTS:
            return _cast(operand, _CASTS[name])
        empty = (None, "") if name == "isnotempty" else (None,)
        return _applied("bool", lambda value: value not in empty, operand)


def _cast(operand: Expression, kind: str) -> Expression:
    # Other casts go through ticks or .NET's formats, which `coerce` does not follow.
    exact = operand.kind in ("string", "dynamic", kind) or {operand.kind, kind} <= {*_NUMBERS, "decimal"}
    if exact or (kind == "string" and operand.kind in ("int", "long", "guid", "datetime")):
        return _applied(kind, lambda value: coerce(value, kind), operand)
    return Expression(kind)


def _compared(left: Expression, test: str, right: Expression) -> Expression:
    kinds = {left.kind, right.kind}
    if test in _TEXT_TESTS and kinds == {"string"}:
        return _applied("bool", _TEXT_TESTS[test], left, right)
    if test in _ORDERINGS and (kinds <= set(_NUMBERS) or kinds == {"datetime"}):
        order = _ORDERINGS[test]
        return _applied("bool", lambda a, b: type(a) in _like(b) and order(a, b), left, right)
    if test in ("==", "!=") and _can_equal(kinds):
        wanted = test == "=="
        return _applied("bool", lambda a, b: (a, b) != (None, None) and (a == b) == wanted, left, right)
    return Expression("bool")


def _like(value: Any) -> tuple[type, ...]:
    """The types that can be ordered against the value. Null and NaN are ordered against no number."""
    return () if value is None else (str,) if isinstance(value, str) else (int, float)


def _can_equal(kinds: Collection[str]) -> bool:
    alike = (_NUMBERS, ("string", "guid"), ("bool",), ("datetime",), ("timespan",))
    return any(all(kind in group for kind in kinds) for group in alike)


def assignment(text: str) -> tuple[str, str]:
    """Parts `Name = expression`. The name is "" if there is none."""
    reader = Reader(text)
    if reader.token.kind == "word" or reader.peek() == "[":
        name = reader.name() if reader.peek() == "[" else reader.advance().text
        if reader.accept("="):
            return name, reader.rest()
    return "", text
