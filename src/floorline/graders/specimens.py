"""A value that fits a pattern or a schema, made up so that `prove` has a right answer to try.

Both are best efforts: the caller grades what comes back.
"""

import importlib
import math
import re
import warnings
from typing import Any

from floorline.graders.schemas import pointed_at

_ALPHABET = "a A1-_.,:/!@#\né中"
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_FORMATS = {
    "date": "2001-02-03",
    "email": "a@example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_MOST = 10_000
_DEEPEST = 8


def matching(pattern: str) -> str:
    """A short text in which the pattern is found."""
    parser = importlib.import_module("re._parser")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _spell(parser.parse(pattern), {})
    except (re.error, RecursionError, OverflowError):
        return ""


def _spell(nodes: Any, groups: dict[int, str]) -> str:
    return "".join(_spell_node(str(kind), value, groups) for kind, value in nodes)[:_MOST]


def _spell_node(kind: str, value: Any, groups: dict[int, str]) -> str:
    if kind == "LITERAL":
        return chr(value)
    if kind in ("ANY", "NOT_LITERAL"):
        return "b" if value == ord("a") else "a"
    if kind == "IN":
        return _member([(str(kind), item) for kind, item in value])
    if kind.endswith("_REPEAT"):
        return _spell(value[2], groups) * min(int(value[0]), _MOST)
    if kind == "SUBPATTERN":
        groups[value[0]] = _spell(value[3], groups)
        return groups[value[0]]
    if kind == "BRANCH":
        return _spell(value[1][0], groups)
    return groups.get(value, "") if kind == "GROUPREF" else ""


def _member(items: list[tuple[str, Any]]) -> str:
    kind, value = items[0]
    if kind in ("LITERAL", "RANGE"):
        return chr(value if kind == "LITERAL" else value[0])
    inside = {char: any(_holds(*item, char) for item in items) for char in _ALPHABET}
    return next((char for char in _ALPHABET if inside[char] != (kind == "NEGATE")), "")


def _holds(kind: str, value: Any, char: str) -> bool:
    if kind == "CATEGORY":
        name = str(value)
        return bool(re.match(_CLASSES[name.rpartition("_")[2]], char)) != ("_NOT_" in name)
    if kind == "RANGE":
        return bool(value[0] <= ord(char) <= value[1])
    return kind == "LITERAL" and value == ord(char)


def fitting(schema: Any, whole: Any = None, depth: int = 0) -> Any:
    """A small value that the schema accepts."""
    whole = schema if whole is None else whole
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return None
    schema = _flattened(schema, whole)
    given = [schema["const"]] if "const" in schema else schema.get("enum") or schema.get("examples")
    if given:
        return given[0]
    kind = schema.get("type", "array" if "items" in schema else "object")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        parts = schema.get("properties", {})
        return {
            key: fitting(parts.get(key), whole, depth + 1) for key in schema.get("required", ())
        }
    if kind == "array":
        first = [fitting(part, whole, depth + 1) for part in schema.get("prefixItems", ())]
        more = min(int(schema.get("minItems", 0)), 100) - len(first)
        return first + ([fitting(schema.get("items"), whole, depth + 1)] * more if more > 0 else [])
    return _scalar(kind, schema)


def _flattened(schema: dict[str, Any], whole: Any) -> dict[str, Any]:
    """The schema with its reference, all of `allOf` and the first of any choice merged in."""
    merged: dict[str, Any] = {}
    pending: list[Any] = [schema]
    for _ in range(100):
        part = pending.pop() if pending else None
        if isinstance(part, dict):
            required = [*merged.get("required", ()), *part.get("required", ())]
            properties = part.get("properties", {}) | merged.get("properties", {})
            merged = part | merged | {"required": required, "properties": properties}
            pending += [
                *part.get("allOf", ()),
                *part.get("anyOf", ())[:1],
                *part.get("oneOf", ())[:1],
            ]
            pending += [pointed_at(whole, part["$ref"])] if "$ref" in part else []
    return merged


def _scalar(kind: str, schema: dict[str, Any]) -> Any:
    if kind == "string":
        text = _FORMATS.get(schema.get("format", "")) or matching(schema.get("pattern", ""))
        return text.ljust(min(int(schema.get("minLength", 0)), _MOST), text[-1:] or "a")
    if kind not in ("number", "integer"):
        return True if kind == "boolean" else None
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    low = schema.get("minimum", schema.get("exclusiveMinimum", -1 if high is None else high - 2))
    middle = low + 1 if high is None else (low + high) / 2
    step = schema.get("multipleOf", 1 if kind == "integer" else None)
    return math.ceil(middle / step) * step if step else middle
