"""Making a grader's dataclass from the options that a suite gives it."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any

from floorline.model.settings import Misfit, convert, refuse_unknown


def instance(kind: type[Any], options: Mapping[str, Any], **supplied: object) -> Any:
    """A dataclass built from options, each converted to its field's type.

    A field named in `supplied` gets that value, and is not an option.
    """
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    given = {name: value for name, value in supplied.items() if fields.pop(name, None)}
    refuse_unknown(options, fields)
    hints = typing.get_type_hints(kind, include_extras=True) if options else {}
    for name, field in fields.items():
        if name in options:
            given[name] = _option(options[name], hints[name], name)
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise Misfit([name], "this option is required", f"Add {name} = ... to the grader.")
    return kind(**given)


def _option(value: object, kind: Any, name: str) -> object:
    """`--option` cannot tell text from a number, nor one item from a list: try each reading."""
    try:
        return convert(value, kind, name)
    except Misfit:
        readings: list[object] = []
        if isinstance(value, str):
            readings = [[part.strip() for part in value.split(",")]]
        elif isinstance(value, int | float) and not isinstance(value, bool):
            readings = [str(value)]
        for reading in readings:
            try:
                return convert(reading, kind, name)
            except Misfit:
                continue
        raise
