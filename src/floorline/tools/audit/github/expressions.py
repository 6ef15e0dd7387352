"""GitHub's `${{ }}` language, over contexts in which much is unknown."""

import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from floorline.tools.audit.expressions import (
    Expression,
    ExpressionError,
    Truth,
    Unknown,
    either,
    negated,
    truth_of,
    unknown_in,
)
from floorline.tools.audit.repo import Text, unreadable

THIS_REPO = "<this repository>"
"""Equal to any name: `github.repository == 'owner/name'` only keeps a job off forks' own CI."""

_EMBEDDED = re.compile(r"\$\{\{((?:'[^']*'|[^'}{]|\}(?!\})){0,5000}+)\}\}")
STATUS = re.compile(r"\b(?:always|success|failure|cancelled)\s*\(", re.IGNORECASE)
_LITERALS = {"true": True, "false": False, "null": None}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LONGEST = 1 << 20


class Scope(dict[str, Any]):
    """A context whose names ignore case. `missing` gives the value of a name that it lacks."""

    def __init__(
        self, values: Mapping[str, Any], missing: Callable[[str], Any] = lambda _: None
    ) -> None:
        super().__init__({name.lower(): value for name, value in values.items()})
        self.missing = missing

    def plus(self, **values: Any) -> "Scope":
        return Scope(self | values, self.missing)


def open_scope(*causes: str, **values: Any) -> Scope:
    """A context in which every other name is unknown."""
    return Scope(values, lambda _: Unknown.of(*causes))


def evaluate(text: object, scope: Scope) -> Any:
    """A value of the file with its expressions worked out. A lone one keeps its type."""
    if not isinstance(text, Text):
        return text
    if lone := _EMBEDDED.fullmatch(text.strip()):
        return _value(lone[1], text, scope)
    return _EMBEDDED.sub(lambda found: as_text(_value(found[1], text, scope)), text)


def filled(text: object, scope: Scope) -> str:
    value = as_text(evaluate(text, scope))
    return value if len(value) <= _LONGEST else str(Unknown())


def typed(text: object, scope: Scope) -> Any:
    """As `evaluate`, where a bare `true` or `false` is a boolean."""
    value = evaluate(text, scope)
    return _LITERALS.get(value.lower(), value) if isinstance(value, str) else value


def holds(condition: object, scope: Scope) -> Truth:
    """An `if:`. Unless it calls a status function, it also needs all before it to have passed."""
    passed: bool = scope["success()"]
    if not isinstance(condition, Text) or not condition.strip():
        return passed
    if not passed and not STATUS.search(condition):
        return False
    if "${{" in condition:
        return truth_of(evaluate(condition, scope))
    return truth_of(_value(condition, condition, scope))


def as_text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _value(expression: str, written: Text, scope: Scope) -> Any:
    try:
        return _GitHub(expression, scope).value()
    except ExpressionError as error:
        place = written.place
        what = f"the expression `{expression.strip()[:80]}` does not parse: {error}"
        raise unreadable(place.file, place.line, what) from None


class _GitHub(Expression):
    token = re.compile(r"'(?:[^']|'')*+'|-?\d[\w.]*|[A-Za-z_][\w-]*|&&|\|\||[=!<>]=|\S")
    comparisons = ("==", "!=", *_ORDER)

    def __init__(self, text: str, scope: Scope) -> None:
        super().__init__(text)
        self.scope = scope

    def operand(self) -> Any:
        value = self._first(self.take())
        while self.tokens[-1] in (".", "["):
            if self.take() == ".":
                value = _member(value, self.take())
            else:
                value = _member(value, "*" if self.took("*") else self.either())
                self.expect("]")
        return value

    def _first(self, word: str) -> Any:
        if word == "(":
            return self.bracketed()
        if len(word) > 1 and word[0] == "'":
            return word[1:-1].replace("''", "'")
        if re.match(r"-?\d", word):
            return _number(word)
        if not re.match(r"[A-Za-z_]", word):
            raise ExpressionError(f"a value is missing before `{word or 'the end'}`")
        if not self.took("("):
            return _LITERALS[word] if word in _LITERALS else _member(self.scope, word)
        arguments = []
        while not self.took(")"):
            arguments.append(self.either())
            self.took(",")
        return self.scope.get(f"{word.lower()}()", _called(word.lower(), arguments))

    def compare(self, left: Any, sign: str, right: Any) -> Truth:
        if sign in _ORDER:
            return unknown_in(left, right) or bool(_ORDER[sign](_number(left), _number(right)))
        return _equal(left, right) if sign == "==" else negated(_equal(left, right))


def _member(value: object, name: object) -> Any:
    if unknown := unknown_in(value, name):
        return unknown
    if isinstance(value, list):
        if isinstance(name, float):
            return value[int(name)] if 0 <= name < len(value) else None
        return value if name == "*" else [_member(item, name) for item in value]
    if not isinstance(value, dict):
        return None
    scope = value if isinstance(value, Scope) else Scope(value)
    if name == "*":
        return list(scope.values()) or scope.missing("*") or []
    key = as_text(name)
    return scope[key.lower()] if key.lower() in scope else scope.missing(key)


def _number(value: Any) -> float:
    try:
        return float(value or 0)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _equal(left: object, right: object) -> Truth:
    if unknown := unknown_in(left, right):
        return unknown
    if isinstance(left, str) and isinstance(right, str):
        return left.lower() == right.lower() or THIS_REPO in (left, right)
    return _number(left) == _number(right)


def _called(name: str, arguments: list[Any]) -> Any:
    texts = [as_text(argument) for argument in arguments]
    match name, arguments:
        case "contains", [list(items), item]:
            return either(*(_equal(each, item) for each in items))
        case "format", [_, *_]:
            return re.sub(r"\{(\d)\}", lambda n: "".join(texts[1:][int(n[1]) :][:1]), texts[0])
        case "join", [list(items), *_]:
            return (texts[1] if texts[1:] else ",").join(map(as_text, items))
        case "tojson", [value]:
            return unknown_in(value) or json.dumps(value, default=str, ensure_ascii=False)
    if unknown := unknown_in(*texts):
        return unknown
    tests = {"contains": str.__contains__, "startswith": str.startswith, "endswith": str.endswith}
    if name in tests and len(texts) == 2:
        return tests[name](texts[0].lower(), texts[1].lower())
    try:
        return json.loads(texts[0]) if name == "fromjson" and texts else Unknown()
    except (ValueError, RecursionError):
        return Unknown()
