"""Following a path such as `choices[0].text` or `hits.*.id` into JSON values."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Fold = Callable[[str], str]
"""Gives the same result for two spellings of one key."""

_STEP = re.compile(r"[^.\[\]]+")


def steps(path: str) -> list[str]:
    return _STEP.findall(path)


def key_in(mapping: Mapping[str, Any], name: str, fold: Fold | None = None) -> str:
    """`name` as the mapping spells it. Raises KeyError."""
    if name in mapping:
        return name
    if fold is not None:
        wanted = fold(name)
        for key in mapping:
            if fold(key) == wanted:
                return key
    raise KeyError(name)


def follow(
    value: Any,
    path: Sequence[str],
    fold: Fold | None = None,
    parse: Callable[[Any], Any] | None = None,
) -> Any:
    """The value at the end of `path`. Raises LookupError if it is not there.

    A step is a key, a position in a list, or `*` for each item of a list. `parse` is applied to
    every value that is stepped into.
    """
    for done, step in enumerate(path, 1):
        if parse is not None:
            value = parse(value)
        if isinstance(value, dict):
            value = value[key_in(value, step, fold)]
        elif isinstance(value, list) and step == "*":
            return [follow(item, path[done:], fold, parse) for item in value]
        elif isinstance(value, list) and step.removeprefix("-").isdecimal() and len(step) < 10:
            value = value[int(step)]
        else:
            raise LookupError(step)
    return value


def get(value: Any, *path: str, fold: Fold | None = None) -> Any:
    """The value at the end of `path`, or None if it is not there."""
    try:
        return follow(value, path, fold)
    except LookupError:
        return None


def gather(value: Any, path: str, fold: Fold | None = None) -> list[Any]:
    """Every value at `path`, leaving out what is null or not there.

    A name goes into each item of a list, so `sources.id` and `sources.*.id` say the same.
    """
    if isinstance(value, dict) and value.get(path) is not None:
        return [value[path]]
    found = [value]
    for step in steps(path):
        inside = (inner for outer in found for inner in _children(outer, step, fold))
        found = [inner for inner in inside if inner is not None]
    return found


def _children(value: Any, step: str, fold: Fold | None) -> list[Any]:
    if step == "*" and isinstance(value, dict | list):
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, list) and not step.isdecimal():
        return [get(item, step, fold=fold) for item in value if isinstance(item, dict)]
    return [get(value, step, fold=fold)]
