"""Users' JSON Schemas: nothing is fetched, and their patterns run under the time limit."""

import functools
import json
from collections.abc import Iterator
from typing import Any

from floorline.graders import patterns
from floorline.graders.asserting import BadGold, resembled
from floorline.graders.values import shown

FORMATS = ("date", "email", "ipv4", "ipv6", "uuid")
"""Those that need no further package, so that every machine grades alike."""
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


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
