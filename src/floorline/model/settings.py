"""Turning a user's table into typed settings, with errors that name the key at fault."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from floorline.errors import suggest

T = TypeVar("T")

_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    "null": "",
}


class Misfit(Exception):
    """The value under `keys` is not what it should be."""

    def __init__(self, keys: Sequence[str], problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.keys = tuple(keys)
        self.problem = problem
        self.remedy = remedy

    def under(self, *keys: str) -> "Misfit":
        return Misfit((*keys, *self.keys), self.problem, self.remedy)

    def __str__(self) -> str:
        return f"{dotted(self.keys)}: {self.problem}" if self.keys else self.problem


def dotted(keys: Iterable[str]) -> str:
    """A path of keys as TOML writes it."""
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in keys)


def as_table(value: object, *keys: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Misfit(keys, f"expected a table, got {value!r}", "Write it as { key = value }.")
    return value


def refuse_unknown(table: Mapping[str, object], known: Iterable[str], *keys: str) -> None:
    names = list(known)
    for key in table:
        if key not in names:
            raise Misfit((*keys, key), f'unknown key "{key}"', suggest(key, names))


def convert(value: object, kind: type[T], *keys: str, strict: bool = True) -> T:
    """Raises Misfit. Unless `strict`, text may stand for a number or a truth value."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        _explain(value, inspect.type_info(kind), keys)
        problem, _, where = str(error).partition(" - at `$")
        raise Misfit(
            (*keys, *re.findall(r"\.(\w+)", where)),
            _in_plain_words(problem),
            "Correct the value; the manual's reference pages list what each key takes.",
        ) from None


def _in_plain_words(problem: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        words = (_WORDS.get(kind, f'"{kind}"') for kind in found[1].split(" | "))
        return " or ".join(filter(None, words))

    problem = problem.replace("Object missing required field", "missing the key")
    return re.sub(r"`([^`]*)`", spelt, problem[:1].lower() + problem[1:])


def _explain(value: object, kind: inspect.Type, keys: tuple[str, ...]) -> None:
    """Raise Misfit for an unknown key or choice, with the nearest known one."""
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            _explain(value, member, keys)
    elif isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        if value not in kind.values:
            raise Misfit(keys, f'"{value}" is not a choice', suggest(value, map(str, kind.values)))
    else:
        for key, inner, inner_kind in _members(value, kind, keys):
            _explain(inner, inner_kind, (*keys, key))


def _members(
    value: object, kind: inspect.Type, keys: tuple[str, ...]
) -> list[tuple[str, object, inspect.Type]]:
    if isinstance(kind, inspect.StructType | inspect.DataclassType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        refuse_unknown(value, fields, *keys)
        return [(key, inner, fields[key]) for key, inner in value.items()]
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return [(key, inner, kind.value_type) for key, inner in value.items()]
    if isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        return [(str(place), inner, kind.item_type) for place, inner in enumerate(value, 1)]
    return []
