"""YAML 1.2 as plain JSON values.

Values are built from the parser's events, so that aliases and nesting can be bounded and every
member keeps its line. Keys are text. So are dates, `NO`, `on` and `007`, exactly as written.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from floorline.errors import DataError
from floorline.formats import table
from floorline.formats.jsons import Steps, repeated_key, rows_of
from floorline.formats.table import Request, Table, malformed, of_values
from floorline.formats.text import whole_characters

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan")),
    **dict.fromkeys((".inf", "+.inf", ".Inf", ".INF"), float("inf")),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), float("-inf")),
}
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[0-9][eE][-+][0-9]+)")
_CORE = "tag:yaml.org,2002:"


class Document(NamedTuple):
    """`lines` gives the line of each member by its path, such as ("jobs", "gate", "steps", 0)."""

    value: Any
    lines: dict[Steps, int]


def parse_yaml(text: str, file: str) -> Document:
    """The one document in `text`; `file` names it in errors."""
    documents = parse_all(text, file)
    if len(documents) > 1:
        raise malformed(
            "contains several YAML documents", file, "Keep one.", documents[1].lines[()]
        )
    return documents[0] if documents else Document(None, {})


def read_yaml(content: bytes, request: Request) -> Table:
    """Several documents are one row each."""
    found = parse_all(content.decode(), request.file)
    if len(found) == 1:
        return rows_of(found[0].value, request, found[0].lines.get)
    return of_values(request.file, [each.value for each in found], lambda i: found[i].lines[()])


def parse_all(text: str, file: str, builder: "type[Builder] | None" = None) -> list[Document]:
    """Every document that is not empty."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        with warnings.catch_warnings(action="ignore"):
            events = YAML(typ="safe", pure=True).parse(text)
            return list((builder or Builder)(events, file).documents())
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise malformed(
            f"is not valid YAML: {problem}",
            file,
            "Indent with spaces, and put quotes around text that contains `: ` or starts with "
            "punctuation.",
            mark.line + 1 if mark else None,
        ) from None


@dataclass
class _Anchored:
    value: Any
    values: int
    size: int
    height: int


class Builder:
    """A subclass may make values of its own kinds, and set its own limits."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self.events = events
        self.file = file
        self.anchors: dict[str, _Anchored] = {}
        self.lines: dict[Steps, int] = {}
        self.values = self.size = self.aliased_values = self.aliased_size = self.deepest = 0

    def documents(self) -> Iterator[Document]:
        for event in self.events:
            if _kind(event) == "DocumentStart":
                first = next(self.events)
                self.lines = {(): line_of(first)}
                value = self._value(first, ())
                if value is not None:
                    yield Document(value, self.lines)

    def scalar(self, event: Any) -> Any:
        return _scalar(event)

    def sequence(self, items: list[Any], event: Any) -> Any:
        return items

    def mapping(
        self, own: dict[str, Any], merged: list[Any], steps: Steps, event: Any
    ) -> dict[str, Any]:
        """`merged` are the mappings that `<<` names. The first that has a key gives its value."""
        return {key: item for source in (*reversed(merged), own) for key, item in source.items()}

    def check_limits(self, line: int) -> None:
        """Called as each value starts. The counts include all that aliases stand for."""
        if self.deepest > table.DEPTH:
            raise table.too_deep(self.file, line)
        if self.aliased_values > table.ALIASED_VALUES or self.aliased_size > table.ALIASED_BYTES:
            what = (
                f"aliases expand to more than {table.ALIASED_VALUES:,} values "
                f"or {table.ALIASED_BYTES // table.MIB} MiB"
            )
            raise table.exceeded(what, self.file, line)

    def _value(self, event: Any, steps: Steps) -> Any:
        kind = _kind(event)
        if kind == "Alias":
            return self._aliased(event, steps)
        if str(event.tag).startswith(f"{_CORE}python/"):
            raise self._malformed("contains a Python object", "Write it with safe_dump.", event)
        values, size, deepest = self.values, self.size, self.deepest
        self.values += 1
        self.deepest = len(steps) if kind == "Scalar" else len(steps) + 1
        self.check_limits(line_of(event))
        if kind == "Scalar":
            self.size += len(event.value)
            value = self.scalar(event)
        elif kind == "SequenceStart":
            value = self.sequence(self._items(steps), event)
        else:
            value = self.mapping(*self._members(steps), steps, event)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(
                value, self.values - values, self.size - size, self.deepest - len(steps)
            )
        self.deepest = max(deepest, self.deepest)
        return value

    def _aliased(self, event: Any, steps: Steps) -> Any:
        found = self.anchors.get(event.anchor)
        if found is None:
            raise self._malformed(
                f"*{event.anchor} refers to an anchor that is not yet defined",
                "Define it first, or quote it.",
                event,
            )
        self.values += found.values
        self.size += found.size
        self.aliased_values += found.values
        self.aliased_size += found.size
        self.deepest = max(self.deepest, len(steps) + found.height)
        self.check_limits(line_of(event))
        return found.value

    def _items(self, steps: Steps) -> list[Any]:
        items: list[Any] = []
        while _kind(event := next(self.events)) != "SequenceEnd":
            self.lines[*steps, len(items)] = line_of(event)
            items.append(self._value(event, (*steps, len(items))))
        return items

    def _members(self, steps: Steps) -> tuple[dict[str, Any], list[Any]]:
        own: dict[str, Any] = {}
        merged: list[Any] = []
        while _kind(event := next(self.events)) != "MappingEnd":
            key = self._key(event, steps)
            if key in own:
                raise repeated_key(key, self.file, self.lines[*steps, key], line_of(event))
            self.lines[*steps, key] = line_of(event)
            value = self._value(next(self.events), (*steps, key))
            if key == "<<" and not getattr(event, "style", None):
                merged += self._merged(value, event)
            else:
                own[key] = value
        return own, merged

    def _key(self, event: Any, steps: Steps) -> str:
        key = self._value(event, (*steps, "?"))
        if isinstance(key, dict | list):
            raise self._malformed("a key is not plain text", "Put quotes around `{{ }}`.", event)
        return whole_characters(event.value) if _kind(event) == "Scalar" else str(key)

    def _merged(self, value: Any, event: Any) -> list[Any]:
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._malformed("`<<` takes only mappings", "Alias a mapping.", event)
        return sources

    def _malformed(self, what: str, remedy: str, event: Any) -> DataError:
        return malformed(what, self.file, remedy, line_of(event))


def _kind(event: Any) -> str:
    return type(event).__name__.removesuffix("Event")


def line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(event: Any) -> Any:
    text: str = event.value
    tag = str(event.tag or "").removeprefix(_CORE)
    if (event.style or tag) and tag not in ("int", "float", "bool", "null"):
        return whole_characters(text)
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
