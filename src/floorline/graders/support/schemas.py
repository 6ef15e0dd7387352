"""Users' JSON Schemas: checking a value against one, and making up a value that fits.

Nothing is fetched, and patterns run under the time limit. A made-up value gives `prove` a right
answer to try. It is a best effort: the caller grades what comes back.
"""

import functools
import importlib
import json
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any

from floorline.graders.support import patterns
from floorline.graders.support.gold import BadGold, resembled
from floorline.graders.support.values import shown

FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""Those that need no further package, so that every machine grades alike."""
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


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


def violation(schema: object, value: object) -> str | None:
    """What `value` does wrong, if anything. Raises BadGold for a schema that is unfit."""
    from jsonschema.exceptions import best_match

    try:
        error = best_match(validator(schema).iter_errors(value))
    except RecursionError:
        return "it is nested too deeply to check"
    return None if error is None else f"{error.json_path}: {error.message[:200]}"


def validator(schema: object) -> Any:
    return _validator(json.dumps(schema, default=str))


@functools.lru_cache(maxsize=1024)
def _validator(text: str) -> Any:
    import jsonschema
    import referencing
    from jsonschema import validators

    schema = json.loads(text)
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise BadGold(f"the schema {shown(schema)} is not a JSON Schema object")
    draft: Any = validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except jsonschema.SchemaError as error:
        raise BadGold(f"the schema is not valid at {error.json_path}: {error.message}") from None
    _vet(schema, draft)
    timed = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": functools.partial(
            _others, draft.VALIDATORS["additionalProperties"]
        ),
    }
    kind = validators.extend(draft, timed)  # type: ignore[no-untyped-call]
    checker = jsonschema.FormatChecker(FORMATS)
    return kind(schema, registry=referencing.Registry(), format_checker=checker)


def _vet(schema: dict[str, Any], draft: Any) -> None:
    """Refuse what would reach the network, run without a limit, or quietly check nothing."""
    from referencing.jsonschema import specification_with

    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    pending: list[Any] = [schema]
    used: set[str] = set()
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            part.pop("$schema", None)  # it would bring back the validator with no time limit
            _vet_part(part, schema, tuple(draft.VALIDATORS))
            used |= set(part)
            pending += specification.subresources_of(part)
    if {"patternProperties", "unevaluatedProperties"} <= used:
        raise BadGold("a schema with patternProperties cannot use unevaluatedProperties")


def _vet_part(part: dict[str, Any], whole: dict[str, Any], keywords: tuple[str, ...]) -> None:
    for key, value in part.items():
        if key in _REFERENCES and not str(value).startswith("#"):
            raise BadGold(f"the schema refers to {shown(value)}; only local references (#...) work")
        if key == "$ref" and value.startswith("#/") and pointed_at(whole, value) is None:
            raise BadGold(f"the schema refers to {shown(value)}, which is not in it")
        meant = resembled(key, keywords)
        if meant and key not in (*keywords, "minContains", "maxContains"):
            raise BadGold(f'the schema has the unknown keyword "{key}". Did you mean "{meant}"?')
    for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
        try:
            patterns.compiled(pattern)
        except ValueError as error:
            raise BadGold(str(error)) from None


def pointed_at(schema: object, reference: str) -> Any:
    """The part of a schema that a local reference names, or None."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    resource = DRAFT202012.create_resource(schema)
    try:
        return Registry[Any]().resolver_with_root(resource).lookup(reference).contents
    except (Unresolvable, ValueError, TypeError):
        return None


def _pattern(_: Any, pattern: str, value: object, __: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not patterns.search(pattern, value):
        yield ValidationError(f"{shown(value)} does not match {pattern!r}")


def _pattern_properties(checker: Any, parts: Any, value: object, _: Any) -> Iterator[Any]:
    for key, item in value.items() if isinstance(value, dict) else ():
        for pattern, part in parts.items():
            if patterns.search(pattern, key):
                yield from checker.descend(item, part, path=key, schema_path=pattern)


def _others(usual: Any, checker: Any, part: Any, value: object, schema: Any) -> Iterator[Any]:
    """`additionalProperties`, with the keys that patterns cover worked out beforehand."""
    covered = {
        key: True
        for key in (value if isinstance(value, dict) else ())
        if any(patterns.search(pattern, key) for pattern in schema.get("patternProperties", ()))
    }
    yield from usual(checker, part, value, {"properties": schema.get("properties", {}) | covered})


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
