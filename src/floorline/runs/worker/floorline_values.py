"""The JSON form of what a Python target returns. Part of the worker: standard library only."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

DEEPEST = 100
ENVELOPE = "floorline_record"
_USAGE = ("output", "error", "cost", "tokens", "extra")
_TEXT_LIKE = ("decimal", "uuid", "fractions", "ipaddress")
encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def plain(value: Any, depth: int = 0) -> Any:
    """The JSON value that an object stands for. NaN becomes text, since null means no output."""
    if depth > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep, or contains itself")
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if value - value == 0 else encode(float(value))
    if type(value) in (list, tuple):
        return [plain(item, depth + 1) for item in value]
    if type(value) is dict:
        return {_key(plain(k, depth + 1)): plain(v, depth + 1) for k, v in value.items()}
    if isinstance(value, (set, frozenset)):  # their own order changes from run to run
        return sorted((plain(item, depth + 1) for item in value), key=encode)
    return plain(_simpler(value), depth + 1)


def _key(key: Any) -> str:
    return key if isinstance(key, str) else encode(key)


def _simpler(value: Any) -> Any:
    from collections.abc import Iterable, Mapping
    from enum import Enum

    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (str, int)):
        return json.loads(encode(value))
    if isinstance(value, (bytes, bytearray)):
        return value.decode("utf-8")
    if kind.__module__ in _TEXT_LIKE:
        return str(value)
    names = _field_names(kind)
    if names is not None:
        return {name: getattr(value, name) for name in names}
    for method in ("model_dump", "tolist", "to_dict", "dict", "_asdict", "isoformat", "as_posix"):
        if callable(getattr(kind, method, None)):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return gathered(value)
    if kind.__name__ == "SimpleNamespace":
        return vars(value)
    raise TypeError(f"{kind.__name__} has no JSON form")


def _field_names(kind: Any) -> list[str] | None:
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__]
    return getattr(kind, "__struct_fields__", None)


def gathered(items: Iterable[Any]) -> list[Any]:
    from itertools import islice

    taken = list(islice(items, 1_000_001))
    if len(taken) > 1_000_000:
        raise ValueError("it has more than 1,000,000 items")
    return taken


def listed(value: Any) -> list[Any] | None:
    """The items of a list, an array or a series, or the rows of a data frame. Else None."""
    from collections.abc import Sequence

    kind = type(value)
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):
        if callable(getattr(kind, method, None)):
            items = getattr(value, method)()
            return items if isinstance(items, list) else None
    if hasattr(kind, "columns") and hasattr(kind, "to_dict"):
        return list(value.to_dict("records"))
    is_whole = isinstance(value, (str, bytes, bytearray)) or hasattr(kind, "_fields")
    return list(value) if isinstance(value, Sequence) and not is_whole else None


def as_record(result: Any) -> dict[str, Any]:
    """A target reports its own usage by returning a `floorline.Record`, or one in an envelope."""
    value = plain(result)
    if type(result).__module__ == "floorline.model.cases":
        value = {ENVELOPE: value}
    if type(value) is dict and list(value) == [ENVELOPE]:
        return {name: value[ENVELOPE].get(name) for name in _USAGE}
    return {"output": value}
